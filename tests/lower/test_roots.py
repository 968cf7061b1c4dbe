"""Likelihoods with an unknown, against SciPy's root finder and finite differences."""

import numpy as np
import pytest
from array_models import differences
from emit_targets import module
from scipy import optimize, special

import derivs


def model(equation, domain):
    return derivs.Model(
        data={"x": "(0, oo)", "y": "real"},
        parameters={"e": "[0, 1)", "b": "real"},
        unknowns={"u": domain},
        equations={"only": equation},
        loglik="-(y - sin(u))^2",
    )


def kepler(x, e, b):
    return optimize.brentq(lambda u: u - e * np.sin(u) - b * x, -1e4, 1e4, xtol=1e-15)


@pytest.mark.parametrize(
    ("equation", "domain", "root"),
    [
        ("u - e*sin(u) = b*x", "real", np.vectorize(kepler)),
        ("x*exp(b) + e = u*exp(u)", "(0, oo)", lambda x, e, b: special.lambertw(x * np.exp(b) + e)),
    ],
)
def test_values_and_derivatives(equation, domain, root):
    data = {"x": np.geomspace(1e-9, 30, 11), "y": np.linspace(-1, 1, 11)}
    loglik, theta = derivs.likelihood(model(equation, domain), data), np.array([0.6, -0.7])

    def truth(at):
        return -np.mean((data["y"] - np.sin(root(data["x"], *at).real)) ** 2)

    value, gradient, hessian = loglik(theta, hessian=True)
    assert value == pytest.approx(truth(theta), rel=1e-13)
    assert gradient == pytest.approx(differences(truth, theta), rel=1e-7)
    assert hessian == pytest.approx(differences(lambda at: loglik(at, True)[1], theta), rel=1e-7)


def test_no_root_gives_no_likelihood():
    data = {"x": [1.0], "y": [0.0]}
    loglik = derivs.likelihood(model("exp(u) + e = b*x", "real"), data)
    assert loglik.value([[0.5, 1.5], [0.5, 0.2]]) == pytest.approx([0, -np.inf])


X = np.linspace(-1, 2, 9)
SCALARS = {"data": {"x": "real"}, "parameters": {"a": "(0, oo)"}}


def solving(unknowns, *equations, **keys):
    named = {f"equation_{k}": text for k, text in enumerate(equations)}
    return derivs.Model(**SCALARS | keys, unknowns=unknowns, equations=named)


@pytest.mark.parametrize(
    ("model", "truth"),
    [
        # A profile, whose equation turns; a chosen branch; a pole; one unknown after another.
        (
            solving(
                {"s": "(0, oo)"},
                "partial(mean(l), s) = 0",
                define={"l": "-log(s) - (x - a)^2/(2*s^2)"},
                loglik="l",
            ),
            lambda a: -np.log(np.mean((X - a) ** 2)) / 2 - 1 / 2,
        ),
        (
            solving({"u": "real"}, "u^2 = a + x^2", assume=["u < 0"], loglik="u"),
            lambda a: -np.sqrt(a + X**2),
        ),
        (solving({"u": "real"}, "1/(u - x) = a", loglik="u^2"), lambda a: (X + 1 / a) ** 2),
        (
            solving({"v": "real", "u": "(0, oo)"}, "sinh(v) = u*x", "u*exp(u) = a", loglik="v"),
            lambda a: np.arcsinh(special.lambertw(a).real * X),
        ),
        # It is undefined from just beyond its root.
        (
            solving({"u": "real"}, "log(exp(log(x - u))) = -4*a", loglik="u"),
            lambda a: X - np.exp(-4 * a),
        ),
        # A system.
        (
            solving({"p": "(0, oo)", "q": "(0, oo)"}, "q*p^a = exp(9*x)", "q = p^2", loglik="p"),
            lambda a: np.exp(9 * X / (2 + a)),
        ),
    ],
)
def test_equations_that_are_not_plainly_monotone(model, truth):
    loglik, theta = derivs.likelihood(model, {"x": X}), np.array([1.3])

    def mean(at):
        return np.mean(truth(at[0]))

    value, gradient, hessian = loglik(theta, hessian=True)
    assert value == pytest.approx(mean(theta), rel=1e-12)
    assert gradient == pytest.approx(differences(mean, theta), rel=1e-7)
    bend = differences(lambda at: differences(mean, at, 1e-3), theta, 1e-3)
    assert hessian == pytest.approx(bend, rel=1e-6)
    assert loglik(-theta, hessian=True)[0] == -np.inf


def test_a_vector_of_unknowns():
    keys = {"sizes": ["p"], "data": {"x": "real[p]"}, "parameters": {"W": "real[p, p]"}}
    network = solving({"z": "(-1, 1)[p]"}, "z = tanh(W @ z + x)", **keys, loglik="z @ x")
    x, theta = X[:8].reshape(4, 2) / 9, np.array([0.3, -0.2, 0.1, 0.4])

    def truth(at):
        z = x
        for _ in range(80):
            z = np.tanh(z @ at.reshape(2, 2).T + x)
        return np.sum(z * x) / 4

    loglik = derivs.likelihood(network, {"x": x})
    value, gradient = loglik(theta)
    assert [value, *gradient] == pytest.approx([truth(theta), *differences(truth, theta)], rel=1e-8)
    with pytest.raises(derivs.InputError, match="several solutions for `z`"):
        loglik(3 * np.eye(2).ravel())


@pytest.mark.parametrize(
    ("unknowns", "equations", "message"),
    [
        ({"u": "real"}, ["u^2 = a + x^2"], "several solutions"),
        # It rises wherever it is defined.
        ({"u": "real"}, ["u - 1/u = a*x"], "several solutions"),
        ({"u": "real", "v": "real"}, ["u^2 + v^2 = -a", "u = x + v"], "found no solution"),
    ],
)
def test_a_doubtful_solution_is_an_error(unknowns, equations, message):
    with pytest.raises(derivs.InputError, match=message):
        derivs.likelihood(solving(unknowns, *equations, loglik="u"), {"x": X}).value([1.0])


def test_kernels_solve_unless_they_are_given_the_unknown():
    lambert = solving({"w": "(0, oo)"}, "w*exp(w) = a + x")
    slope, w = derivs.kernel(lambert, "total(w, a)"), special.lambertw(2 + X).real
    true = pytest.approx(w / (2 + X) / (1 + w), rel=1e-13)
    assert slope(x=X, a=2) == true
    assert slope(x=X, a=2, w=w) == true
    assert module(lambert)["unknowns"](X, 2.0)[0] == pytest.approx(w, rel=1e-13)


def test_a_recurrence_whose_rewritten_step_keeps_a_condition():
    steps = {"h[1]": "1", "h[t]": "exp(log(h[t - 1])) + x[t]"}
    sums = derivs.Model(sizes=["n"], parameters={"x": "real[n]"}, define=steps)
    terms = derivs.kernel(sums, "h")([0, 1, -5, 9])
    np.testing.assert_array_equal(terms, [1, 2, -3, np.nan])
