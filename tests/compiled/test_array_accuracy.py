"""Tensors, sums and rows keep their digits where no rewrite foresees the loss."""

import pickle

import mpmath
import numpy as np
import pytest
from array_models import CASES, mixture

import derivs
from derivs.compiled.accuracy import regions
from derivs.compiled.accuracy.exact_tensors import ExactTensors
from derivs.compiled.accuracy.tensor_audit import TensorAudit
from derivs.compiled.kernels import pieces
from derivs.lower.routine import flat

# It tends to 1/6, and has no digit left below 1e-8.
LOSSY = "({0} - sin({0}))/({0})^3"


def lossy(z, order=0):
    with mpmath.workdps(150):
        return np.vectorize(
            lambda z: float(mpmath.diff(lambda u: (u - mpmath.sin(u)) / u**3, z, order, h=1e-40))
        )(z)


def design(rows=60):
    x = np.random.default_rng(0).uniform(0.5, 1, (rows, 3))
    x[17] *= 1e-9
    return x


@pytest.mark.parametrize("make", CASES)
def test_both_slow_evaluations_agree_with_machine_code(make):
    case = make(np.random.default_rng(0), 2)
    loglik = derivs.likelihood(case.model, case.data)
    value, gradient = loglik(case.theta)
    audit = TensorAudit([*flat(pieces(case.model).of_arrays("loglik_and_gradient").unrounded)])
    arrays = case.data | case.theta
    given = {x: np.asarray(arrays[x.value[0]], float) for x in audit.rounding.variables}
    lengths = loglik._data.flattened([case.theta[x] for x in case.model.parameters])[1]
    results, exact = audit.mended(given, lengths), ExactTensors(given, lengths)
    in_balls = [
        exact(x, at)
        for x, own in zip(audit.outputs, results, strict=True)
        for at in np.ndindex(own.shape)
    ]
    for found in (np.hstack([*map(np.ravel, results)]), in_balls):
        assert found == pytest.approx([value, *gradient], rel=1e-10, abs=1e-13)


def test_a_regression_and_its_rows():
    model = derivs.Model(
        sizes=["p"],
        data={"x": "real[p]"},
        parameters={"b": "real[p]"},
        loglik=LOSSY.format("x @ b"),
    )
    x = design()
    loglik = derivs.likelihood(model, {"x": x})
    for b in np.outer([1, 1e-5], [0.3, 0.5, 0.2]):
        value, gradient, hessian = loglik(b, hessian=True)
        each, slopes, bends = (lossy(x @ b, order) for order in range(3))
        assert value == pytest.approx(each.mean(), rel=1e-9)
        assert gradient == pytest.approx(slopes @ x / len(x), rel=1e-9)
        assert hessian == pytest.approx(x.T * bends @ x / len(x), rel=1e-9)
        values, scores = loglik.by_row(b)
        assert values == pytest.approx(each, rel=1e-9)
        assert scores == pytest.approx(x * slopes[:, None], rel=1e-9)


def test_a_loss_inside_a_recurrence_or_between_two_sums():
    model = derivs.Model(
        sizes=["T"],
        data={"r": "real[T]"},
        parameters={"c": "real"},
        define={"h[1]": "c", "h[t]": "h[t - 1]*r[t]"},
        loglik="(sum(h[t], t) - sum(sin(h[t]), t))/c^3",
    )
    r = np.random.default_rng(0).uniform(0.9, 1.1, 40)
    value = derivs.likelihood(model, {"r": [r]}).value([1e-9])
    assert value == pytest.approx((1 + np.sum(np.cumprod(r[1:]) ** 3)) / 6, rel=1e-9)


def test_kernels_of_arrays():
    model = derivs.Model(sizes=["n", "p"], parameters={"X": "real[n, p]", "b": "real[p]"})
    x, b, each = design(), np.array([0.3, 0.5, 0.2]), LOSSY.format("X @ b")
    kernel = derivs.kernel(model, [each, f"X.T @ ({each})", f"logdet(X.T @ diag({each}) @ X)"])
    for scale in (1, 1e-7):
        true = lossy(x @ b * scale)
        expected = true, true @ x, np.linalg.slogdet(x.T * true @ x)[1]
        for got, wanted in zip(kernel(x, b * scale), expected, strict=True):
            assert got == pytest.approx(wanted, rel=1e-9)
    assert pickle.loads(pickle.dumps(kernel))(x, b)[0][17] == pytest.approx(1 / 6)


def test_scalars_with_sums_and_by_row():
    term = LOSSY.format("a*x")
    model = derivs.Model(data={"x": "(0, oo)"}, parameters={"a": "(0, oo)"}, loglik=term)
    x = design()[:, 0]
    total, share = derivs.kernel(model, [f"sum({term})", f"{term}/mean({term})"])(
        x.reshape(2, -1), 1
    )
    assert total == pytest.approx(lossy(x).sum(), rel=1e-9)
    assert share.ravel() == pytest.approx(lossy(x) / lossy(x).mean(), rel=1e-9)
    variance = derivs.kernel(model, "mean(x^2) - mean(x)^2")
    assert variance(1e9 + np.arange(3.0)) == pytest.approx(2 / 3, rel=1e-9)
    values, scores = derivs.likelihood(model, {"x": x}).by_row([1.0])
    assert np.c_[values, scores] == pytest.approx(np.c_[lossy(x), x * lossy(x, 1)], rel=1e-9)


def test_an_overflow_is_mended_unless_it_fills_an_integral(monkeypatch):
    keys = {"sizes": ["p"], "data": {"x": "real[p]"}, "parameters": {"b": "real[p]"}}
    data = {"x": np.ones((3, 1))}
    ratio = derivs.Model(**keys, loglik="sinh(x @ b)/(cosh(x @ b) + sin(x @ b))")
    assert derivs.likelihood(ratio, data).value([900.0]) == 1
    monkeypatch.delattr(TensorAudit, "mended")
    blurred = derivs.Model(**keys, loglik="log(integral(exp(-exp(x @ b + u))*phi(u), u, -oo, oo))")
    assert derivs.likelihood(blurred, data).value([900.0]) == -np.inf


def test_a_walk_among_ordinary_arrays_needs_few_audits_and_no_mending(monkeypatch):
    rng, audits, move = np.random.default_rng(0), [], regions.Region._moves_to
    monkeypatch.setattr(regions.Region, "_moves_to", lambda *a: audits.append(a) or move(*a))
    monkeypatch.delattr(TensorAudit, "mended")
    case = mixture(rng, 200)
    loglik = derivs.likelihood(case.model, case.data)
    for theta in rng.normal(case.vector, 0.05, (200, len(case.vector))):
        loglik(theta)
    assert 0 < len(audits) < 5
