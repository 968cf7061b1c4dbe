"""Derivatives at exact zeros and ties, against mpmath's differences of the same function."""

import mpmath as mp
import numpy as np
import pytest
from emit_targets import TARGETS, run

import derivs

POSITIVE = "(0, oo)"
# At a = 0.75, b = 0.5 and x = 0, each is smooth in a and b.
SMOOTH = {
    "a*x^b + a*b": lambda a, b, x: a * x**b + a * b,
    "b/(1 + (x/a)^b)": lambda a, b, x: b / (1 + (x / a) ** b),
    "exp(a + sqrt(a*x + b*x^2))": lambda a, b, x: mp.exp(a + mp.sqrt(a * x + b * x**2)),
    "a*b + cbrt(1 - exp(-a*x))": lambda a, b, x: a * b + mp.cbrt(1 - mp.exp(-a * x)),
    "a*b + hypot(a*x, b*x)": lambda a, b, x: a * b + mp.hypot(a * x, b * x),
    "a^2 + sqrt(max(0, b - a))": lambda a, b, x: a**2 + mp.sqrt(max(0, b - a)),
    "a*b*asin(min(1, a + b))": lambda a, b, x: a * b * mp.asin(min(1, a + b)),
    "abs(2*a - 3*b)^2": lambda a, b, x: (2 * a - 3 * b) ** 2,
    "abs(2*a - 3*b)*abs(6*b - 4*a)": lambda a, b, x: 2 * (2 * a - 3 * b) ** 2,
    "min(abs(u), 1)*(abs(u) - min(abs(u), 1)/2)": lambda a, b, x: (a - b - 0.25) ** 2 / 2,
    "max(u, 0)^2 + min(u, 0)^2": lambda a, b, x: (a - b - 0.25) ** 2,
    "max(u, 0) + log1p(exp(-abs(u)))": lambda a, b, x: mp.log1p(mp.exp(a - b - 0.25)),
    "Piecewise((u, u > 0), (0, True)) + min(0, u)": lambda a, b, x: a - b - 0.25,
    "sign(u)*(exp(abs(u)) - exp(-abs(u)))": lambda a, b, x: 2 * mp.sinh(a - b - 0.25),
    "a + abs(u)^(b + 4)": lambda a, b, x: a + abs(a - b - 0.25) ** (b + 4),
}
ORDERS = {"a": (1, 0), "b": (0, 1), "a, a": (2, 0), "a, b": (1, 1), "b, b": (0, 2)}
VARIABLES = {
    "parameters": {"a": POSITIVE, "b": POSITIVE},
    "data": {"x": "[0, oo)"},
    "define": {"u": "a - b - 1/4"},
}


def slopes(formula, x):
    with mp.workdps(30):
        return [
            float(mp.diff(lambda a, b: SMOOTH[formula](a, b, mp.mpf(x)), (0.75, 0.5), order))
            for order in ORDERS.values()
        ]


@pytest.mark.parametrize("target", TARGETS)
def test_kernels_of_smooth_functions(target, tmp_path):
    # JAX compiles slowly, and a mixed derivative goes through both steps.
    orders = [3] if target == "jax" else range(len(ORDERS))
    kernels = {
        f"k{i}_{j}": f"partial({formula}, {by})"
        for i, formula in enumerate(SMOOTH)
        for j, by in enumerate(ORDERS)
        if j in orders
    }
    model = derivs.Model(**VARIABLES, kernels=kernels)
    found = run(target, model, {"a": 0.75, "b": 0.5, "x": np.array([0.0, 2.0])}, tmp_path)
    for i, formula in enumerate(SMOOTH):
        for row, x in enumerate((0, 2)):
            values = [found[f"k{i}_{j}"][row] for j in orders]
            assert values == pytest.approx(np.take(slopes(formula, x), orders), abs=1e-12), (
                formula,
                x,
            )


@pytest.mark.parametrize("formula", SMOOTH)
def test_likelihoods_of_smooth_functions(formula):
    model = derivs.Model(**VARIABLES, loglik=f"x + {formula}")
    likelihood = derivs.likelihood(model, {"x": [0.0, 2.0]})
    a, b, aa, ab, bb = np.add(slopes(formula, 0), slopes(formula, 2)) / 2
    _, gradient, hessian = likelihood.second_order([0.75, 0.5])
    assert gradient == pytest.approx([a, b], abs=1e-12)
    assert hessian == pytest.approx(np.array([[aa, ab], [ab, bb]]))


@pytest.mark.parametrize("shape", [0.5, 1, 2.5])
def test_a_tail_is_constant_at_the_end_of_its_support(shape):
    def chance(a, b):
        return mp.log(mp.gammainc(a, 0, 1 / b, regularized=True))

    loglik = "log(gammainc(a, (x + 1)/b) - gammainc(a, x/b)) + log(1 - betainc(a, b, x/(1 + b)))"
    found = derivs.likelihood(derivs.Model(**VARIABLES, loglik=loglik), {"x": [0.0]})
    _, gradient, hessian = found.second_order([shape, 2.0])
    true = [float(mp.diff(chance, (shape, 2), order)) for order in ORDERS.values()]
    assert [*gradient, *hessian[0], hessian[1, 1]] == pytest.approx(true)


def test_a_mask_lapses_when_its_zero_moves():
    model = derivs.Model(parameters={"c": "real", "x": "real"})
    assert derivs.kernel(model, "partial((c*x)^(5/2), c, x)")(c=2.0, x=0.0) == 0
    assert not np.isfinite(derivs.kernel(model, "partial(sqrt(c*x), c, x)")(c=2.0, x=0.0))
    assert not np.isfinite(derivs.kernel(model, "partial(sqrt(c*x), c)")(c=0.0, x=2.0))


@pytest.mark.parametrize(
    ("loglik", "y", "t", "p", "expected"),
    [
        ("y*log(p*t) - p*t", [0, 3], [0, 2], 0.5, (-1, 4, -12)),
        ("y*log(1 - exp(-p*t)) - p", [0, 0], [0, 2], 0.5, (-1, -2, 0)),
        ("y*log(p) + (t - y)*log(1 - p)", [0, 0], [1, 2], 0, (0, -3, -3)),
        ("log(p^y*(1 - p)^(t - y))", [1, 2], [1, 2], 1, (0, 3, -3)),
        ("t*(log(y) + y*log(p*y) - p)", [0, 1], [0, 2], 1, (-2, 0, -2)),
    ],
)
def test_data_of_zero_times_log_zero(loglik, y, t, p, expected):
    data = {"y": np.array(y, float), "t": np.array(t, float)}
    model = derivs.Model(
        loglik=loglik, data=dict.fromkeys("yt", "[0, oo)"), parameters={"p": "[0, 1]"}
    )
    value, gradient, hessian = derivs.likelihood(model, data).second_order([p])
    assert 2 * np.array([value, gradient[0], hessian[0, 0]]) == pytest.approx(expected)
    kernel = derivs.kernel(model, ["loglik()", "partial(loglik(), p)", "partial(loglik(), p, p)"])
    assert 2 * np.array(kernel(**data, p=float(p))) == pytest.approx(expected)


def test_a_negative_rate_explains_no_count():
    model = derivs.Model(
        loglik="y*log(a + x) - a - x", data={"y": "[0, oo)", "x": "real"}, parameters={"a": "real"}
    )
    assert not np.isfinite(derivs.likelihood(model, {"y": [0, 1], "x": [0, 2]}).value([-0.5]))


def test_a_hill_curve_with_a_placebo_group():
    dose = np.repeat([0, 0.2, 1, 5, 25], 400)
    chance = dose**0.7 / (2**0.7 + dose**0.7)
    cured = 1.0 * (np.random.default_rng(3).uniform(size=len(dose)) < chance)
    model = derivs.Model(
        loglik="y*log(p) + (1 - y)*log(1 - p)",
        define={"p": "(x/K)^h/(1 + (x/K)^h)"},
        data={"x": "[0, oo)", "y": "[0, 1]"},
        parameters={"K": POSITIVE, "h": POSITIVE},
    )
    # The placebo group adds exactly 0.
    treated = derivs.fit(model, {"x": dose[400:], "y": cured[400:]})
    fit = derivs.fit(model, {"x": dose, "y": cured})
    assert fit.params == pytest.approx(treated.params, rel=1e-5)
    assert fit.stderr == pytest.approx(treated.stderr, rel=1e-4)
    assert fit.params == pytest.approx({"K": 2, "h": 0.7}, rel=0.2)


@pytest.mark.parametrize("constant", ["atanh(1)", "log(0)"])
def test_a_branch_with_an_undefined_constant_has_no_slope(constant):
    model = derivs.Model(parameters={"x": "real", "y": "real"})
    slope = derivs.kernel(model, f"partial(Piecewise((x, y < 2), ({constant}, True)), x)")
    assert slope(x=1.0, y=1.0) == 1 and np.isnan(slope(x=1.0, y=3.0))
