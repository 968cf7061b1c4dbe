"""Code that loops over a size. The right programs are textbook formulas."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

from derivs import Model, check_function

MODEL = Model(
    sizes=["n", "p"],
    parameters={"beta": "real[p]", "X": "real[n, p]", "y": "real[n]", "a": "real"},
    define={
        "L": "sum(y[i]*(X @ beta)[i] - exp((X @ beta)[i]), i)",
        "h[1]": "y[1]",
        "h[t]": "y[t] + a*h[t - 1]",
    },
)
SCORE, HESSIAN, TOTAL = "partial(L, beta)", "partial(L, beta, beta)", "sum(y[i], i)"


def by_entries(X, y, beta):
    n, p = X.shape
    score = np.zeros(p)
    for i in range(n):
        eta = 0.0
        for j in range(p):
            eta += X[i, j] * beta[j]
        for j in range(p):
            score[j] += (y[i] - math.exp(eta)) * X[i][j]
    return score


def by_rows(X, y, beta):
    return sum((count - np.exp(row @ beta)) * row for row, count in zip(X, y, strict=True))


def by_columns(X, y, beta):
    score = []
    for column in X.T:
        score.append(column @ (y - np.exp(X @ beta)))
    return np.array(score)


def by_triangle(X, beta):
    p = len(beta)
    hessian = np.empty((p, p))
    for i in range(p):
        for j in range(p):
            if j > i:
                continue
            hessian[i, j] = -np.sum(np.exp(X @ beta) * X[:, i] * X[:, j])
    upper = np.triu_indices(p, k=1)
    hessian[upper] = hessian.T[upper]
    return hessian


def mirrored(X):
    gram = np.empty((X.shape[1], X.shape[1]))
    for i, column in enumerate(X.T):
        for j in range(i + 1):
            gram[i, j] = gram[j, i] = column @ X[:, j]
    return gram


def filtered(y, a):
    h, slope = y.copy(), np.zeros(len(y))
    for t in range(1, len(y)):
        h[t] += a * h[t - 1]
        slope[t] = h[t - 1] + a * slope[t - 1]
    return 2 * h @ slope


def product(y):
    result = 1
    for t in range(2, len(y) + 1):
        result *= 1 + y[t - 1] ** 2
    return result


@pytest.mark.parametrize(
    ("formula", "function"),
    [
        (SCORE, by_entries),
        (SCORE, by_rows),
        (SCORE, by_columns),
        (HESSIAN, by_triangle),
        ("X.T @ X", mirrored),
        ("partial(h @ h, a)", filtered),
        ("prod(1 + y[t]^2, t, 2, n)", product),
    ],
)
def test_a_right_loop_is_proved(formula, function):
    assert check_function(MODEL, formula, function)


def diagonal_twice(X):
    gram = np.zeros((X.shape[1], X.shape[1]))
    for i, column in enumerate(X.T):
        for j in range(i + 1):
            gram[i, j] += column @ X[:, j]
            gram[j, i] += column @ X[:, j]
    return gram


def wrapping_round(y):
    return sum(y[t] * y[t - 1] for t in range(len(y)))


@pytest.mark.parametrize(
    ("formula", "function"),
    [("X.T @ X", diagonal_twice), ("sum(y[t]*y[t - 1], t, 2, n)", wrapping_round)],
)
def test_a_wrong_loop_is_refuted(formula, function):
    assert check_function(MODEL, formula, function).status == "refuted"


def leaving(y):
    total = 0
    for k, term in enumerate(y):
        if k > 100:
            break
        total += term
    return total


def counting(y):
    total = steps = 0
    for term in y:
        total += term if steps < 100 else 0
        steps = steps + 1
    return total


@dataclass(slots=True)
class Counter:
    steps: int = 0


def counting_in_an_object(y):
    total, seen = 0, Counter()
    for term in y:
        seen.steps += 1
        total += term if seen.steps < 100 else 0
    return total


def counting_down(y):
    left = iter(range(100))
    return sum(term * (next(left, None) is not None) for term in y)


@pytest.mark.parametrize("function", [leaving, counting, counting_in_an_object, counting_down])
def test_a_loop_that_goes_wrong_only_after_many_steps_is_not_proved(function):
    assert check_function(MODEL, TOTAL, function).status == "undecided"
