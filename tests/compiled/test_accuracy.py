"""Hard points hold in every target, and what no rewrite foresees is mended in machine code."""

import json
import pickle
from pathlib import Path

import mpmath
import numpy as np
import pytest
from emit_targets import module, truth

import derivs
from derivs.compiled.accuracy import audit, regions
from derivs.compiled.accuracy.alarms import Mending

CASES = json.loads((Path(__file__).parents[1] / "cases" / "tails.json").read_text())
# No rewrite knows that this tends to 1/6.
UNFORESEEN = "(a*x - sin(a*x))/(a*x)^3"
MODEL = derivs.Model(data={"x": "(0, oo)"}, parameters={"a": "(0, oo)"}, loglik=UNFORESEEN)


def flat(results):
    return np.hstack([np.ravel(part) for part in results])


def mean_and_derivatives(x, a):
    def mean(a):
        return sum((a * t - mpmath.sin(a * t)) / (a * t) ** 3 for t in x.tolist()) / len(x)

    with mpmath.workdps(120):
        return np.array([*mpmath.diffs(mean, mpmath.mpf(a), 2)], float)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_hard_points_hold(case):
    model = derivs.Model(**{key: case[key] for key in ("data", "parameters", "loglik")})
    generated, count = module(model)["loglik_and_hessian"], len(case["data"])
    for point in case["points"]:
        at = np.array(point["at"], float)
        columns = dict(zip(case["data"], at[:count, None], strict=True))
        native = derivs.likelihood(model, columns)(at[count:], hessian=True)
        for results in (native, generated(*columns.values(), *at[count:])):
            assert np.all(abs(flat(results) - point["truth"]) <= point["tolerance"]), point["at"]


def test_kernel_mends_hard_samples_among_ordinary_ones():
    x = np.array([[2.0, 1e-9, 0.5], [1e-3, 1e-200, 30.0]])
    formulas = ["x + a", UNFORESEEN]
    kernel = pickle.loads(pickle.dumps(derivs.kernel(MODEL, formulas)))
    for formula, values in zip(formulas, kernel(x=x, a=0.7), strict=True):
        expected = truth(MODEL, formula, {"x": x.ravel(), "a": 0.7})
        np.testing.assert_allclose(values.ravel(), expected, rtol=1e-9)
    assert derivs.kernel(MODEL, UNFORESEEN)(1e-30, 1.0) == pytest.approx(1 / 6, rel=1e-14)
    assert np.isnan(derivs.kernel(MODEL, UNFORESEEN)(np.nan, 1.0))


def test_a_formula_that_keeps_its_digits_is_not_checked():
    for formula in ("-log(a) - (x - 1)^2/(2*a^2)", "exp(a*x)", "x/a - 1"):
        assert not isinstance(derivs.kernel(MODEL, formula), Mending)


def test_likelihood_is_right_on_leaving_and_regaining_its_trusted_box():
    x = np.random.default_rng(0).uniform(0.5, 2, 40)
    loglik = derivs.likelihood(MODEL, {"x": x})
    for a in (1.0, 1e-7, 1.1, 1e-3, 0.02):
        got = flat(loglik(np.array([a]), hessian=True))
        np.testing.assert_allclose(got, mean_and_derivatives(x, a), rtol=1e-9, atol=1e-12)
    assert pickle.loads(pickle.dumps(loglik)).value([1e-9]) == pytest.approx(1 / 6)


def test_likelihood_mends_one_hard_sample_among_many():
    x = np.random.default_rng(0).uniform(0.5, 2, 100)
    x[37] = 1e-10
    got = flat(derivs.likelihood(MODEL, {"x": x})([1.0], hessian=True))
    np.testing.assert_allclose(got, mean_and_derivatives(x, 1.0), rtol=1e-9)


def test_a_walk_among_ordinary_parameters_needs_few_audits_and_no_exact_values(monkeypatch):
    rng, audits, trust = np.random.default_rng(0), [], regions.Region._moves_to
    monkeypatch.setattr(regions.Region, "_moves_to", lambda *a: audits.append(a) or trust(*a))
    monkeypatch.delattr(audit.Audit, "mend")
    model = derivs.Model(
        data={"y": "real"},
        parameters={"m": "real", "s": "(0, oo)"},
        loglik="-log(s) - 3*log(1 + ((y - m)/s)^2)",
    )
    loglik = derivs.likelihood(model, {"y": rng.normal(size=500)})
    for theta in rng.normal([0, 1], 0.15, (300, 2)):
        loglik(theta)
    assert 0 < len(audits) < 5


def test_entries_of_a_hessian_that_vanish_by_chance_cost_no_audits(monkeypatch):
    rng, audits, trust = np.random.default_rng(0), [], regions.Region._moves_to
    monkeypatch.setattr(regions.Region, "_moves_to", lambda *a: audits.append(a) or trust(*a))
    model = derivs.Model(
        sizes=["p", "K"],
        data={"x": "real[p]"},
        parameters={"mu": "real[K, p]", "L": "real[K, p, p]"},
        define={"S[k]": "L[k] @ L[k].T", "q[k]": "(x - mu[k]) @ inv(S[k]) @ (x - mu[k])"},
        loglik="log(sum(exp(-q[k]/2)/sqrt(det(S[k])), k))",
    )
    mu, roots = 2 * rng.normal(size=(3, 4)), np.eye(4) + rng.normal(size=(3, 4, 4)) / 12
    loglik = derivs.likelihood(model, {"x": np.repeat(mu, 20, axis=0) + rng.normal(size=(60, 4))})
    for _ in range(20):
        loglik({"mu": mu, "L": roots * np.exp(rng.normal(size=roots.shape) / 5)}, hessian=True)
    assert 0 < len(audits) < 3


def test_a_kernel_of_sums_turns_to_the_thorough_formula_before_exact_values(monkeypatch):
    monkeypatch.delattr(Mending, "_with_sums")
    model = derivs.Model(data={"y": "count"}, parameters={"r": "(0, oo)"})
    term = "loggamma(y + r) - loggamma(r) + r*log(r/(r + 2)) + y*log(2/(r + 2))"
    kernel, y = derivs.kernel(model, f"sum({term})"), np.arange(6.0)
    for r in (2.5, 1e12):
        true = np.sum(truth(model, term, {"y": y, "r": r}))
        assert kernel(y=y, r=r) == pytest.approx(true, rel=1e-9)


@pytest.mark.parametrize(
    ("formula", "points"),
    [
        ("Phi(x + q) - Phi(x)", [(1.0, 1e-12), (-20.0, 1e-9), (0.3, 0.04), (0.3, 0.5)]),
        ("1 - (1 - q)^a", [(0.0, 1e-20), (0.0, 0.05), (0.0, 0.9)]),
        ("log(1 - (1 - Phi(x))^a)", [(-60.0, 0.5), (-0.3, 0.5), (2.0, 0.5)]),
        ("log(1 - (1 - exp(-abs(x) - q))^a)", [(900.0, 0.5), (0.2, 0.5), (0.1, 0.1)]),
        ("loggamma(1/q + a) - loggamma(1/q)", [(0.0, 1e-15), (0.0, 0.04), (0.0, 0.3)]),
    ],
)
def test_generated_source_keeps_the_digits_of_small_differences(formula, points):
    model = derivs.Model(
        data={"x": "real", "q": "[0, 1]"},
        parameters={"a": "(0, oo)"},
        kernels={"f": f"{formula} + 0*(x + q + a)"},
    )
    x, q = np.array(points).T
    expected = truth(model, formula, {"x": x, "q": q, "a": 2.5})
    np.testing.assert_allclose(module(model)["f"](x, q, 2.5), expected, rtol=1e-12)


def test_generated_source_keeps_the_digits_of_a_beta_binomial_law():
    law = "log(binomial(n, y)*beta(y + a, n - y + b)/beta(a, b))"
    keys = {"data": {"y": "count", "n": "count"}, "parameters": dict.fromkeys("ab", "(0, oo)")}
    generated = module(derivs.Model(**keys, loglik=law))["loglik_and_gradient"]
    points = [
        (3, 9, 2, 1.5),
        (0, 900, 1e-9, 3),
        (0, 9e9, 0.1, 3),
        (1100, 8e12, 5, 4e10),
        (1e12, 3e12, 1e13, 3e13),
    ]
    with mpmath.workdps(80):
        for point in points:
            y, n, *theta = map(mpmath.mpf, point)

            def term(a, b, y=y, n=n):
                return mpmath.log(
                    mpmath.binomial(n, y) * mpmath.beta(y + a, n - y + b) / mpmath.beta(a, b)
                )

            true = [float(mpmath.diff(term, theta, order)) for order in ((0, 0), (1, 0), (0, 1))]
            assert flat(generated(*point)) == pytest.approx(true, rel=1e-9, abs=1e-11)


@pytest.mark.parametrize(
    ("term", "true"),
    [
        ("-log(1 + y^m)", -2000 * np.log(1e9)),
        ("log((3 - m/1000)^y/2^y)", -1e9 * np.log(2)),
        ("log(1/y + (2001 - m/2)*exp(m/2))", 1000 + np.log(1001)),
        ("log(1/(m*(Phi(1/m - 40) - Phi(-40))))", None),
    ],
)
def test_generated_regressions_are_rewritten_as_scalar_likelihoods_are(term, true):
    model = derivs.Model(
        sizes=["p"],
        data={"y": "(0, oo)", "x": "(0, oo)[p]"},
        parameters={"b": "(0, oo)[p]"},
        define={"m": "x @ b"},
        loglik=term,
    )
    with mpmath.workdps(50):
        gap = mpmath.ncdf(mpmath.mpf(1) / 2000 - 40) - mpmath.ncdf(-40)
        true = true or -float(mpmath.log(2000 * gap))
    assert module(model)["loglik"]([1e9], [[1, 1]], [500, 1500]) == pytest.approx(true, rel=1e-9)


def test_the_logarithm_of_a_power_keeps_its_sign():
    model = derivs.Model(data={"x": "real", "k": "real"}, kernels={"f": "log(x^k*(x - 1))"})
    found = module(model)["f"]([-2, -2, 3, 0], [3, 2, 2000, 1])
    np.testing.assert_allclose(found, [np.log(24), np.nan, 2000 * np.log(3) + np.log(2), -np.inf])


def test_the_entries_of_arrays_are_rewritten_too():
    [case] = [case for case in CASES if case["name"] == "nbin"]
    model = derivs.Model(
        sizes=["p"],
        data={"y": "count[p]"},
        parameters=case["parameters"],
        loglik=f"sum({case['loglik'].replace('y', 'y[j]')}, j)",
    )
    for point in case["points"]:
        y, *theta = point["at"]
        got = flat(derivs.likelihood(model, {"y": [[y, y]]})(theta, hessian=True)) / 2
        assert np.all(abs(got - point["truth"]) <= point["tolerance"]), point["at"]


def test_joining_logarithms_keeps_a_weight_of_zero():
    model = derivs.Model(
        data={"y": "[0, 1]", "x": "[0, oo)"},
        parameters={"a": "(0, oo)"},
        loglik="(1 - y)*(log(x) + log(a) - log(a + 2)) - a",
    )
    assert module(model)["loglik"](np.ones(1), np.zeros(1), 3.0) == -3
