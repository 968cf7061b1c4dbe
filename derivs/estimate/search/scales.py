"""Brings scale parameters to the magnitude of the data, which Newton's steps reach only slowly."""

import numpy as np

from derivs.data.tables import Array
from derivs.estimate.optimise.ascent import ascend
from derivs.estimate.problem import Problem

_FACTOR = 8.0
_MOST_FACTORS = 100
_ROUNDS = 4
_MOST_SCALES = 4
_ROUGH_GAIN = 1  # nats


def rescaled(problem: Problem, theta: Array) -> Array:
    """By turns, multiply each positive parameter while that gains, and fit the others to it."""
    box = problem.box
    is_scale = (box.low == 0) & (box.high == np.inf)
    if not 0 < np.count_nonzero(is_scale) <= _MOST_SCALES:
        return theta
    scales, others = np.flatnonzero(is_scale).tolist(), np.flatnonzero(~is_scale).tolist()
    for _ in range(_ROUNDS):
        before = theta
        for index in scales:
            theta = _multiplied(problem, theta, index)
        if theta is before:
            break
        theta = ascend(problem.evaluate, box, theta, problem.bulk, others, _ROUGH_GAIN)[0]
    return theta


def _multiplied(problem: Problem, theta: Array, index: int) -> Array:
    if (best := problem.slope(theta)) is None:
        return theta
    factor = _FACTOR if best[1][index] > 0 else 1 / _FACTOR
    for _ in range(_MOST_FACTORS):
        trial = theta.copy()
        trial[index] *= factor
        if (found := problem.slope(trial)) is None or found[0] < best[0] + _ROUGH_GAIN:
            break
        theta, best = trial, found
    return theta
