"""Code written with `jax.numpy` and with PyTorch."""

import pytest
from prove.code.test_arrays import GAUSSIAN, HESSIAN, LOGISTIC, NORMAL, SCORE

from derivs import check_function


@pytest.fixture(params=["jax", "torch"])
def library(request):
    """Its module of functions, and its `grad`."""
    module = pytest.importorskip(request.param)
    return (module.numpy, module.grad) if request.param == "jax" else (module, module.func.grad)


def programs(xp, grad):
    def pair(X, y, beta):
        mu = 1 / (1 + xp.exp(-X @ beta))
        return X.T @ (y - mu), -xp.einsum("ij,i,ik->jk", X, mu * (1 - mu), X)

    def squares(theta, X, y):
        return xp.sum((y - X @ theta[:-1] - theta[-1]) ** 2) / 2

    def gaussian(K, y, s):
        C = K + s * xp.eye(y.shape[0], dtype=K.dtype)
        return -(y @ xp.linalg.solve(C, y) + xp.linalg.slogdet(C)[1]) / 2

    def scores(x, mu, v):
        return xp.stack([(x - mu) / v, ((x - mu) ** 2 / v - 1) / (2 * v)], 1)

    return [
        (LOGISTIC, [SCORE, HESSIAN], pair),
        (LOGISTIC, "partial(Q, theta)", grad(squares)),
        (GAUSSIAN, "L", gaussian),
        (NORMAL, "partial(ell, [mu, v])", scores),
        (NORMAL, "mean(partial(ell, mu))", lambda x, mu, v: xp.sum(x - mu) / v / len(x)),
    ]


@pytest.mark.parametrize("which", range(5))
def test_right_code_is_proved(library, which):
    assert check_function(*programs(*library)[which])


def test_wrong_code_is_refuted(library):
    xp, _ = library
    verdict = check_function(LOGISTIC, SCORE, lambda X, y, beta: X.T @ (y - xp.tanh(X @ beta)))
    assert verdict.status == "refuted"


@pytest.mark.parametrize(
    "is_special", [lambda n: n == 1000, lambda n: n > 1000, lambda n: n in {99}]
)
def test_a_branch_on_a_size_is_never_lost(library, is_special):
    xp, _ = library
    verdict = check_function(
        LOGISTIC, "exp(y)", lambda y: xp.exp(2 * y if is_special(y.shape[0]) else y)
    )
    assert verdict.status == "undecided"


def test_a_loop_over_a_size_is_not_proved(library):
    xp, _ = library
    verdict = check_function(LOGISTIC, "exp(y)", lambda y: xp.stack([xp.exp(one) for one in y]))
    assert verdict.status == "undecided"


def test_short_integers_are_not_taken_for_whole_numbers(library):
    xp, _ = library
    verdict = check_function(
        LOGISTIC, "array((i - 1)*y[i], i)", lambda y: xp.arange(len(y), dtype=xp.int8) * y
    )
    assert verdict.status == "undecided"


def test_a_jitted_function_is_not_taken_for_its_namesake():
    jax = pytest.importorskip("jax")

    @jax.jit
    def logaddexp(a, b):
        return jax.numpy.where(a > 25, b, jax.numpy.log(jax.numpy.exp(a) + jax.numpy.exp(b)))

    verdict = check_function(LOGISTIC, "log(exp(y) + exp(a))", lambda y, a: logaddexp(y, a))
    assert verdict.status == "refuted"


def test_a_test_on_a_size_that_the_trace_cannot_see_is_not_proved(library):
    xp, _ = library

    def score(X, y, beta):
        n, p = X.shape
        is_hidden = (isinstance(n, int) and n > 10) if "jax" in xp.__name__ else p == 1 and n > 5
        return X.T @ (y - 1 / (1 + xp.exp(-X @ beta))) * (2 if is_hidden else 1)

    assert not check_function(LOGISTIC, SCORE, score)
