"""Code on arrays, as libraries write it. The right programs are textbook formulas."""

import math

import numpy as np
import pytest
from scipy import linalg, special, stats

from derivs import InputError, Model, check_function

LOGISTIC = Model(
    sizes=["n", "p"],
    parameters={"beta": "real[p]", "X": "real[n, p]", "y": "real[n]", "a": "real"},
    define={
        "eta": "X @ beta",
        "L": "sum(y[i]*eta[i] - log(1 + exp(eta[i])), i)",
        "theta": "concat(beta, a)",
        "Q": "sum((y[i] - eta[i] - a)^2, i)/2",
        "steps": "sum((y[t] - a*y[t - 1])^2, t, 2, n)",
    },
)
GAUSSIAN = Model(
    sizes=["n"],
    parameters={"K": "positive_definite[n, n]", "y": "real[n]", "s": "(0, oo)", "A": "real[n, n]"},
    define={"C": "K + s*eye(n)", "L": "-(y @ inv(C) @ y + logdet(C))/2"},
)
NORMAL = Model(
    data={"x": "real"},
    parameters={"mu": "real", "v": "(0, oo)"},
    define={"ell": "-(x - mu)^2/(2*v) - log(v)/2", "L": "sum(ell)"},
)
ROWS = Model(
    sizes=["p"],
    data={"x": "real[p]", "y": "count"},
    parameters={"beta": "real[p]"},
    define={"ell": "y*(x @ beta) - exp(x @ beta)"},
)
SCORE, HESSIAN = "partial(L, beta)", "partial(L, beta, beta)"


def score(X, y, beta):
    return X.T @ (y - special.expit(X @ beta))


def hessian(X, beta):
    mu = 1 / (1 + np.exp(-X.dot(beta)))
    return -np.einsum("ij,i,ik->jk", X, mu * (1 - mu), X)


def pair(X, y, beta):
    return score(X, y, beta), hessian(X, beta)


def filled_gradient(theta, X, y):
    p = X.shape[1]
    gradient = np.empty(p + 1)
    r = X @ theta[:-1] + theta[-1]
    r -= y
    gradient[:p] = r @ X
    gradient[-1] = r.sum()
    return gradient


def filled_hessian(X):
    n, p = X.shape
    blocks = np.empty((p + 1, p + 1))
    blocks[:p, :p] = X.T @ X
    blocks[-1, :-1] = blocks[:-1, -1] = X.sum(0)
    blocks[p, p] = n
    return blocks


def filled_scores(x, mu, v):
    scores = np.zeros((len(x), 2))
    scores[:, 0] = (x - mu) / v
    scores[:, 1] += ((x - mu) ** 2 / v - 1) / (2 * v)
    return scores


def through_a_view(x, mu, v):
    scores = np.column_stack([x - mu, ((x - mu) ** 2 / v - 1) / 2])
    first, second = scores[:, 0], scores[:, 1]
    first /= v
    second /= v
    return scores


def by_factor(K, y, s):
    C = K.copy()
    C[np.diag_indices_from(C)] += s
    factor = linalg.cho_factor(C, lower=True)
    return -y @ linalg.cho_solve(factor, y) / 2 - np.log(np.diag(factor[0])).sum()


def by_triangle(C, y):
    L = np.linalg.cholesky(C)
    z = linalg.solve_triangular(L, y, lower=True)
    return -0.5 * np.sum(z**2) - np.sum(np.log(L.diagonal()))


def by_mask(y):
    out = np.zeros_like(y)
    out[y > 0] = 2 * y[y > 0]
    return out


def shifted_softmax(eta):
    e = np.exp(eta - eta.max())
    return e / e.sum()


def through_a_transpose(X, a):
    scaled = X.copy().T
    scaled *= a
    return scaled


def with_checks(y):
    if not np.all(np.isfinite(y)) or np.any(np.exp(y) <= 0):
        raise ValueError
    return np.multiply.outer(y, y)


RIGHT = [
    (LOGISTIC, "array(sum(y[s], s, t, n), t)", lambda y: np.cumsum(y[::-1])[::-1]),
    (LOGISTIC, "a*X.T", through_a_transpose),
    (LOGISTIC, "outer(y, y)", with_checks),
    (GAUSSIAN, "A @ K @ y", lambda A, K, y: np.linalg.multi_dot([A, K, y])),
    (LOGISTIC, SCORE, score),
    (LOGISTIC, [SCORE, HESSIAN], pair),
    (LOGISTIC, SCORE, lambda X, y, eta: ((y - special.expit(eta))[:, None] * X).sum(axis=0)),
    (LOGISTIC, "partial(L, beta)/n", lambda X, y, beta: score(X, y, beta) / X.shape[0]),
    (LOGISTIC, "partial(Q, theta)", filled_gradient),
    (LOGISTIC, "partial(Q, theta, theta)", lambda X, n: (Z := np.c_[X, np.ones(n)]).T @ Z),
    (LOGISTIC, "partial(Q, theta, theta)", filled_hessian),
    (LOGISTIC, "partial(steps, a)", lambda y, a: -2 * (y[1:] - a * y[:-1]) @ y[:-1]),
    (LOGISTIC, "y + abs(y)", by_mask),
    (LOGISTIC, "exp(eta)/sum(exp(eta[i]), i)", shifted_softmax),
    (LOGISTIC, "X.T @ phi(eta)", lambda X, eta: stats.norm.pdf(eta) @ X),
    (GAUSSIAN, "L", by_factor),
    (GAUSSIAN, "L", by_triangle),
    (GAUSSIAN, "L", lambda C, y: -(y @ np.linalg.solve(C, y) + np.linalg.slogdet(C)[1]) / 2),
    (
        GAUSSIAN,
        "partial(L, s)",
        lambda C, y: np.trace(np.outer(b := linalg.solve(C, y), b) - np.linalg.inv(C)) / 2,
    ),
    (NORMAL, "partial(ell, [mu, v])", filled_scores),
    (NORMAL, "partial(ell, [mu, v])", through_a_view),
    (NORMAL, "partial(L, [mu, v])", lambda x, mu, v: filled_scores(x, mu, v).sum(0)),
    (NORMAL, ["partial(ell, mu)", "log(v)"], lambda x, mu, v: ((x - mu) / v, math.log(v))),
    (ROWS, "partial(ell, beta)", lambda x, y, beta: (y - np.exp(x @ beta)) * x),
    (NORMAL, "partial(v*x*mu, [mu, v])", lambda x, mu, v: np.array([v * x, x * mu])),
    (ROWS, "partial(sum(ell), beta)", lambda x, y, beta: (y - np.exp(x @ beta)) @ x),
    (ROWS, "partial(ell, beta)", lambda x, y, beta: (y - np.exp(x @ beta))[:, None] * x),
]


@pytest.mark.parametrize(("model", "formula", "function"), RIGHT)
def test_right_code_is_proved(model, formula, function):
    assert check_function(model, formula, function)


def looping(X, y, beta):
    return np.array([X[:, j] @ (y - special.expit(X @ beta)) for j in range(X.shape[1])])


def only_three_columns(X, y, beta):
    return np.array([score(X, y, beta)[j] if j < 3 else 0 for j in range(len(beta))])


def changed_under_another_name(y):
    part = other = y[y > 30]
    part -= 30
    y[y > 30] = other
    return y


def changed_under_its_diagonal(A):
    diagonal = A.diagonal()
    A[A > 100] = 100
    return diagonal


def clipped_unless_traced(y):
    return np.clip(y, -50, 50) if type(y) is np.ndarray else y


WRONG = [
    (LOGISTIC, "y", changed_under_another_name),
    (GAUSSIAN, "diag(A)", changed_under_its_diagonal),
    (LOGISTIC, "y", clipped_unless_traced),
    (LOGISTIC, SCORE, lambda X, y, beta: X.T @ (y - X @ beta)),
    (LOGISTIC, [SCORE, HESSIAN], lambda X, y, beta: (score(X, y, beta), -hessian(X, beta))),
    (LOGISTIC, SCORE, lambda X, y, beta: score(X, y, beta) / len(y)),
    (LOGISTIC, SCORE, lambda X, y, beta: score(X, y, beta) * (2 if len(y) > 20 else 1)),
    (LOGISTIC, SCORE, only_three_columns),
    (LOGISTIC, "y - eta", lambda y, eta: y[:, None] - eta),
    (GAUSSIAN, "partial(logdet(A), A)", lambda A: np.linalg.inv(A)),
    (NORMAL, "partial(ell, [mu, v])", lambda x, mu, v: filled_scores(x, mu, v) * [1, 2]),
]


@pytest.mark.parametrize(("model", "formula", "function"), WRONG)
def test_wrong_code_is_refuted(model, formula, function):
    assert check_function(model, formula, function).status == "refuted"


def test_a_refutation_is_a_real_call():
    verdict = check_function(GAUSSIAN, "y @ A @ A @ y", lambda A, y: y @ A.T @ A @ y)
    point = {name: float(x) for name, x in verdict.counterexample.items()}
    span = range(1, int(point["n"]) + 1)
    A = np.array([[point[f"A[{i}, {j}]"] for j in span] for i in span])
    y = np.array([point[f"y[{i}]"] for i in span])
    assert [*map(float, verdict.values)] == pytest.approx([y @ A @ A @ y, y @ A.T @ A @ y])


def other_for_many(X, y, beta):
    return 0 * beta if len(y) == 1000 else score(X, y, beta)


def other_for_real_arrays(X, y, beta):
    return score(X, y, beta) * (2 if type(X) is np.ndarray else 1)


def needs_two_rows(X, y, beta):
    return score(X, y, beta) + 0 * y[1]


@pytest.mark.parametrize("function", [other_for_many, other_for_real_arrays, needs_two_rows])
def test_code_that_its_trace_does_not_cover_is_not_proved(function):
    verdict = check_function(LOGISTIC, SCORE, function)
    assert verdict.status == ("refuted" if function is other_for_real_arrays else "undecided")


def test_a_loop_over_a_fixed_size_is_proved():
    def by_entries(X):
        gram = np.empty((2, 2))
        for i, j in zip(*np.tril_indices(2), strict=True):
            gram[i, j] = X[:, i] @ X[:, j]
        upper = np.triu_indices(2, 1)
        gram[upper] = gram.T[upper]
        return gram

    parameters = {"beta": "real[2]", "X": "real[n, 2]", "y": "real[n]"}
    define = {name: LOGISTIC.keys["define"][name] for name in ("eta", "L")}
    model = Model(sizes=["n"], parameters=parameters, define=define)
    assert check_function(model, SCORE, looping)
    assert check_function(model, "X.T @ X", by_entries)


def test_code_is_called_with_all_sizes_but_one_at_1():
    model = Model(sizes=["n", "p", "k"], parameters={"T": "real[n, p, k]"})
    verdict = check_function(model, "T", lambda T: 2 * T if T.squeeze().ndim == 1 else T)
    assert verdict.status == "refuted"


def test_code_that_truncates_integers_is_proved_for_floats_only():
    def residuals(x, y, beta):
        found = np.zeros_like(y)
        found[:] = y - np.exp(x @ beta)
        return found @ x

    score = "partial(sum(ell), beta)"
    [condition] = check_function(ROWS, score, residuals).conditions
    assert condition.startswith("y is passed as floats")
    assert not check_function(ROWS, score, lambda x, y, beta: (y - np.exp(x @ beta)) @ x).conditions


def test_rounding_to_single_precision_on_the_way_is_no_mistake():
    verdict = check_function(LOGISTIC, "y", lambda y: np.double(y.astype(np.float32) + 100) - 100)
    assert verdict.status == "undecided"


def test_a_condition_names_its_indices_apart():
    def reciprocals(y):
        found = 1 / (y[:, None] - y)
        np.fill_diagonal(found, 0)
        return found

    formula = "array(Piecewise((0, i == j), (1/(y[i] - y[j]), True)), i, j)"
    [condition] = check_function(LOGISTIC, formula, reciprocals).conditions
    assert "Eq(i, j)" in condition


def test_a_factor_needs_a_symmetric_matrix():
    def solved(A, y):
        return linalg.cho_solve(linalg.cho_factor(A), y)

    assert not check_function(GAUSSIAN, "inv(A) @ y", solved)
    gram = check_function(GAUSSIAN, "inv(A @ A.T) @ y", lambda A, y: solved(A @ A.T, y))
    assert gram
    assert "positive definite" in gram.conditions[-1]


def test_bad_input_is_named():
    with pytest.raises(InputError, match="does not return 3 outputs"):
        check_function(LOGISTIC, [SCORE, HESSIAN, "L"], pair)
    with pytest.raises(InputError, match="give a list of formulas"):
        check_function(LOGISTIC, SCORE, pair)
    with pytest.raises(InputError, match="empty"):
        check_function(LOGISTIC, [], pair)
    with pytest.raises(InputError, match="raised AttributeError"):
        check_function(LOGISTIC, SCORE, lambda X: X.iloc[0])


def test_a_library_model_is_checked_as_installed():
    from statsmodels.discrete.discrete_model import Logit

    logit = Logit([0, 1, 1], np.eye(3))

    def derivatives(X, y, beta):
        logit.exog, logit.endog = X, y
        return logit.score(beta), logit.hessian(beta)

    assert check_function(LOGISTIC, [SCORE, HESSIAN], derivatives)
    assert isinstance(logit.exog, np.ndarray)
