"""Integrals with no closed form, against mpmath."""

import mpmath as mp
import numpy as np
import pytest
from emit_targets import module

import derivs

KEYS = {"data": {"y": "count"}, "parameters": {"a": "real", "s": "(0, oo)"}}
MODEL = derivs.Model(**KEYS)
A, S = 0.3, 0.8


@pytest.mark.parametrize(
    ("formula", "true"),
    [
        (
            "partial(integral(exp(sin(a*u))/sqrt(u), u, 0, s), a)",
            lambda: mp.quad(lambda u: mp.exp(mp.sin(A * u)) * mp.cos(A * u) * mp.sqrt(u), [0, S]),
        ),
        (
            "integral(exp(s*u^3)/(2 + sin(u)), u, a, -oo)",
            lambda: mp.quad(lambda u: mp.exp(S * u**3) / (2 + mp.sin(u)), [A, -1, -9]),
        ),
        # A kink, a peak between the nodes, and tails that do not converge.
        ("integral(exp(abs(sin(u) - a))*s, u, 0, 1)", lambda: np.nan),
        ("integral(exp(-(u - 1000)^4*s)*sin(u^2 + a), u, -oo, oo)", lambda: np.nan),
        ("integral(atan(a*u)/sqrt(s + u^2 + cos(u)^2), u, -oo, oo)", lambda: np.nan),
        # It turns upwards only far out; it is undefined on the last 0.05% of the range.
        ("integral(exp(-s*u^2 + a*u^4/10^4), u, -oo, oo)", lambda: np.nan),
        ("integral(sqrt(0.9995 - u)*cos(sin(a*u + s)), u, 0, 1)", lambda: np.nan),
    ],
)
def test_kernels(formula, true):
    function = module(derivs.Model(**KEYS, kernels={"k": formula}))["k"]
    found = [derivs.kernel(MODEL, formula)(a=A, s=S), function(a=A, s=S)]
    assert found == pytest.approx([float(true())] * 2, rel=1e-12, nan_ok=True)


def test_a_likelihood_with_a_random_effect():
    loglik = "log(integral(phi(u)*exp(y*(a + s*u) - exp(a + s*u)), u, -oo, oo))"
    counts = [0.0, 3.0, 20.0]
    likelihood = derivs.likelihood(derivs.Model(**KEYS, loglik=loglik), {"y": counts})
    value, gradient, hessian = likelihood([A, S], hessian=True)
    u, y = np.linspace(-12, 12, 4001), np.array(counts)[:, None]
    rate = np.exp(A + S * u)
    terms = np.exp(y * np.log(rate) - rate - u**2 / 2) * (24 / 4000) / np.sqrt(2 * np.pi)
    weights = terms / terms.sum(axis=1, keepdims=True)
    slope = (weights * (y - rate)).sum(axis=1)
    bend = (weights * ((y - rate) ** 2 - rate)).sum(axis=1) - slope**2
    true = np.log(terms.sum(axis=1)), slope, (weights * (y - rate) * u).sum(axis=1), bend
    assert [value, *gradient, hessian[0, 0]] == pytest.approx(np.mean(true, axis=1), rel=1e-10)
