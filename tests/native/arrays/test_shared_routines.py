"""Filters, factorisations and the door, through `kernel` and `likelihood`, against NumPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from array_models import logistic

import derivs
from derivs.native.arrays.matrices import LAPACK_FROM
from derivs.native.llvm.targets import runnable

MODEL = derivs.Model(
    sizes=["n"],
    parameters={"a": "real[n]", "b": "real[n]", "A": "real[n, n]"},
    define={
        "h[1]": "b[1]",
        "h[t]": "a[t]*h[t - 1] + b[t]",
        "g[n]": "b[n]",
        "g[t]": "b[t] - g[t + 1]*(-a[t])",
        "r[1]": "b[1]",
        "r[t]": "Piecewise((b[t], a[t] > 1), (a[t]*r[t - 1], True))",
    },
)


def stepwise(a, b):
    terms = b[:1].tolist()
    for weight, constant in zip(a[1:].tolist(), b[1:].tolist(), strict=True):
        terms.append(weight * terms[-1] + constant)
    return np.array(terms)


@pytest.mark.parametrize("cpu", sorted({next(iter(runnable())), [*runnable()][-1]}))
def test_a_filter_gives_what_single_steps_give(cpu):
    both, rng = derivs.kernel(MODEL, ["h", "g"], cpu=cpu), np.random.default_rng(0)
    spike = np.eye(30)[15]
    series = [rng.normal(size=(2, n)) for n in (1, 8, 9, 64, 203)]
    # Products of the weights overflow or underflow, and the terms do not.
    series += [(np.full(30, 1e40), spike * 1e-300), (np.full(30, 1e-42), spike * 1e300)]
    series += [(np.ones(30), np.where(spike, np.nan, 1)), (1 - spike, np.ones(30))]
    for a, b in series:
        true = stepwise(a, b), stepwise(a[::-1], b[::-1])[::-1]
        np.testing.assert_allclose(both(a=a, b=b), true, rtol=1e-12)


def test_a_series_that_restarts_forgets_an_undefined_term():
    terms = derivs.kernel(MODEL, "r")(a=[0, 0.5, 2, 0.5], b=[np.nan, 0, 6, 0])
    np.testing.assert_array_equal(terms, [np.nan, np.nan, 6, 3])


@pytest.mark.parametrize("size", [1, 2, LAPACK_FROM - 1, LAPACK_FROM, 61])
def test_small_and_large_matrices(size):
    rng = np.random.default_rng(size)
    a, b = rng.normal(size=(size, size)), rng.normal(size=size)
    a[0, 0] *= size == 1
    for text, matrix in (("A", a), ("A + A.T", a + a.T), ("A @ A.T", a @ a.T)):
        formulas = [f"inv({text})", f"det({text})", f"inv({text}) @ b", f"b @ inv({text})"]
        found, inverse = derivs.kernel(MODEL, formulas)(A=a, b=b), np.linalg.inv(matrix)
        true = inverse, np.linalg.det(matrix), inverse @ b, b @ inverse
        for one, other in zip(found, true, strict=True):
            np.testing.assert_allclose(one, other, rtol=1e-7)


def test_calls_from_several_threads_and_with_other_vectors():
    case = logistic(np.random.default_rng(0), 3000)
    loglik = derivs.likelihood(case.model, case.data)
    thetas = np.asfortranarray(case.vector + np.linspace(0, 0.01, 200)[:, None])
    with ThreadPoolExecutor(4) as pool:
        values = [*pool.map(loglik.value, [*thetas, *thetas.copy("C")])]
    assert values == pytest.approx([case.truth(theta).mean() for theta in thetas] * 2, rel=1e-12)
    fixed = derivs.Model(sizes=["p"], data={"x": "real[p]"}, loglik="-x @ x")
    assert derivs.likelihood(fixed, {"x": [[1, 2]]}).value([]) == -5
