"""Generated source for array likelihoods, against NumPy and finite differences."""

from ctypes import c_double, c_ssize_t
from itertools import product

import numpy as np
import pytest
from array_models import CASES, awkward, differences, garch, hidden_markov, kalman, normal, softmax
from emit_targets import c_library, jax, module, truth

import derivs

ROWS = 70


def joined(parts, *first):
    return np.concatenate([np.reshape(part, (*first, -1)) for part in parts], axis=-1)


def assert_right(case, hessian_at, scores):
    """`hessian_at` gives the value, the gradient and the Hessian, and takes a flat vector."""
    true = differences(case.truth, case.vector)
    value, gradient, hessian = hessian_at(case.vector)
    assert value == pytest.approx(case.truth(case.vector).mean(), rel=1e-11)
    assert scores == pytest.approx(true, rel=1e-6, abs=1e-8)
    assert gradient == pytest.approx(true.mean(axis=0), rel=1e-6, abs=1e-8)
    move = np.random.default_rng(0).normal(size=len(gradient)) / 3
    along = differences(lambda step: hessian_at(case.vector + step * move)[1], np.zeros(1))
    assert hessian @ move == pytest.approx(along[:, 0], rel=1e-6, abs=1e-8)


@pytest.mark.parametrize(("make", "target"), [*((make, "numpy") for make in CASES), (garch, "jax")])
def test_python(make, target):
    case = make(np.random.default_rng(1), ROWS)
    wrap = jax().jit if target == "jax" else lambda function: function
    functions = module(case.model, target)
    second, by_row = (
        wrap(functions[x]) for x in ("loglik_and_hessian", "sample_loglik_and_gradient")
    )

    def hessian_at(vector):
        value, gradient, blocks = second(**case.data, **case.named(vector))
        rows = zip(blocks, case.theta.values(), strict=True)
        return float(value), joined(gradient), np.vstack([joined(r, np.size(x)) for r, x in rows])

    assert_right(case, hessian_at, joined(by_row(**case.data, **case.theta)[1], ROWS))


def test_jax_differentiates_the_value_itself():
    case = awkward(np.random.default_rng(2), 9)
    value = module(case.model, "jax")["loglik"]
    gradient = jax().jit(jax().grad(lambda theta: value(**case.data, **theta)))(case.theta)
    true = differences(case.truth, case.vector).mean(axis=0)
    assert joined(gradient[name] for name in case.theta) == pytest.approx(true, rel=1e-6)


def test_numpy_keeps_both_tails_without_branches():
    terms = ["log(1 + exp(z))", "1/(1 + exp(-z))", "log(cosh(z))", "1 - tanh(z)^2"]
    kernels = {f"f{k}": term for k, term in enumerate(terms)}
    arrays = module(derivs.Model(sizes=["n"], parameters={"z": "real[n]"}, kernels=kernels))
    z = np.array([-1000, -300, -39, -1e-9, 0, 0.07, 41, 300, 1000])
    for name, term in kernels.items():
        true = truth(derivs.Model(data={"z": "real"}), term, {"z": z})
        np.testing.assert_allclose(arrays[name](z), true, rtol=1e-13)


def test_a_weighted_square_with_weights_of_any_sign():
    keys = {"sizes": ["n", "p"], "parameters": {"X": "real[n, p]", "w": "real[n]"}}
    square = module(derivs.Model(**keys, kernels={"f": "X.T @ diag(w) @ X"}))["f"]
    rows, w = np.random.default_rng(0).normal(size=(9, 40)), np.arange(9.0)
    for x, weights in product((rows, rows[:, :3]), (w, -w, w - 4, 0 * w)):
        assert square(x, weights) == pytest.approx(x.T * weights @ x)


@pytest.mark.parametrize("assume", [[], ["b[1] > mean(y) - 2"]])
def test_a_mean_over_many_samples(assume):
    """A condition on all the samples need not hold for each block of them."""
    keys = {"sizes": ["p"], "data": {"x": "real[p]", "y": "real"}, "parameters": {"b": "real[p]"}}
    model = derivs.Model(**keys, assume=assume, loglik="-(y - x @ b)^2/2")
    second, n, b = module(model)["loglik_and_hessian"], 20_001, np.array([1.0, 2.0])
    x, y = np.random.default_rng(0).normal(size=(n, 2)), np.linspace(0, 5, n)
    gaps = y - x @ b
    value, (gradient,), ((hessian,),) = second(x, y, b)
    assert value == pytest.approx(-gaps @ gaps / (2 * n), rel=1e-12)
    assert gradient == pytest.approx(gaps @ x / n, rel=1e-12)
    assert hessian == pytest.approx(-x.T @ x / n, rel=1e-12)
    y[-1] = np.nan
    value, (gradient,), _ = second(x, y, b)
    assert value == -np.inf and np.isnan(gradient).all()


@pytest.mark.parametrize("shape", [(2, 7), (9, 4), (1, 2)])
@pytest.mark.parametrize("weight", ["a", "a*r[t]"])
def test_linear_recurrences(shape, weight):
    define = {"h[1]": "a", "h[2]": "1", "h[t]": f"r[t - 1]^2 + {weight}*h[t - 1] - h[t - 2]/3"}
    keys = {"sizes": ["T"], "data": {"r": "real[T]"}, "parameters": {"a": "real"}, "define": define}
    first = module(derivs.Model(**keys, loglik="-sum(h[t]^2, t)"))["loglik_and_gradient"]
    r = np.random.default_rng(0).normal(size=shape)

    def true(a):
        h = [np.full(len(r), a), np.ones(len(r))]
        for t in range(2, shape[1]):
            h.append(r[:, t - 1] ** 2 + a * (r[:, t] if "r" in weight else 1) * h[-1] - h[-2] / 3)
        return -np.square(h).sum() / len(r)

    value, (slope,) = first(r, 0.4)
    assert [value, slope] == pytest.approx([true(0.4), true(0.4 + 1e-20j).imag * 1e20], rel=1e-12)


def test_generated_functions_check_shapes():
    case = softmax(np.random.default_rng(3), 5)
    with pytest.raises(ValueError, match=r"W has the shape \(1, 4\), where \(3, 4\) belongs"):
        module(case.model)["loglik"](**case.data, W=np.ones((1, 4)))


@pytest.mark.parametrize(
    ("make", "sizes"),
    [(softmax, (4, 3)), (normal, (3,)), (hidden_markov, (2, 5)), (awkward, (4,)), (kalman, (6,))],
)
def test_c(make, sizes, tmp_path):
    case = make(np.random.default_rng(4), ROWS)
    library, count = c_library(case.model, tmp_path), len(case.vector)

    def call(function, vector, *results):
        given = [*case.data.values(), *case.named(vector).values(), *results]
        passed = [x.ctypes if x.ndim else c_double(x) for x in given]
        assert function(*map(c_ssize_t, (ROWS, *sizes)), *passed) == 0
        return results

    def hessian_at(vector):
        results = np.empty(1), np.empty(count), np.empty((count, count))
        return call(library.model_loglik_and_hessian, vector, *results)

    results = np.empty(ROWS), np.empty(ROWS * count)
    scores = call(library.model_sample_loglik_and_gradient, case.vector, *results)[1]
    ends = ROWS * np.cumsum([np.size(x) for x in case.theta.values()])[:-1]
    assert_right(case, hessian_at, joined(np.split(scores, ends), ROWS))
