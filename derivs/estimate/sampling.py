"""A log-density known up to a constant in, draws from it out, by inverting its distribution.

`log_density(points)` takes points shaped (densities, nodes): one density for all rows, or one for
each row. Both samplers also return the log of each density's total mass.
"""

import math
from collections.abc import Callable

import numpy as np

from derivs.errors import InputError
from derivs.estimate.coordinates import Box
from derivs.estimate.tables import Array

LogDensity = Callable[[Array], Array]

_REACH = 60.0  # the grid spans e^-60 to e^60
_ROUNDS = 60
_MOST_NODES = 1 << 23
_NO_MASS = "Check that it is a whole density for these values, with every term that holds it."


def draw_continuous(
    log_density: LogDensity, box: Box, densities: int, levels: Array
) -> tuple[Array, Array]:
    """The quantiles at `levels`, on a grid that is refined where the density changes most."""
    size, tolerance = (1 << 17, 1e-3) if densities == 1 else (256, 0.03)

    def point(t: Array) -> Array:
        return box.point(t) if box.ends[0] else np.sinh(t)

    def evaluate(t: Array) -> Array:
        x = point(t)
        logs = log_density(x) + np.log(box.slopes(x)[0] if box.ends[0] else np.cosh(t))
        return np.where(np.isfinite(logs), logs, -np.inf)

    # Dense near the centre, where most densities live.
    t = np.tile(np.sinh(np.linspace(-1, 1, size) * math.asinh(_REACH)), (densities, 1))
    logs, splits = evaluate(t), size // 8
    for _ in range(_ROUNDS):
        heights, peak = _heights(logs)
        widths = np.diff(t)
        masses = widths * (heights[:, 1:] + heights[:, :-1]) / 2
        errors = widths * np.abs(np.diff(heights))
        if (errors.sum(axis=1) < tolerance * masses.sum(axis=1)).all():
            break
        worst = np.argpartition(errors, -splits)[:, -splits:]
        left, width = (np.take_along_axis(a, worst, 1) for a in (t, widths))
        new = np.hstack([left + width * share for share in (0.25, 0.5, 0.75)])
        t, logs = np.hstack([t, new]), np.hstack([logs, evaluate(new)])
        order = np.argsort(t, kind="stable")
        t, logs = (np.take_along_axis(a, order, 1) for a in (t, logs))
    else:
        raise InputError("its density is too rough to sample", "Give it a law.")
    if (heights[:, [0, -1]].max(axis=1) > 1e-4 * masses.sum(axis=1)).any():
        raise InputError("its density has no finite mass", _NO_MASS)
    row, cell, share = _locate(masses, levels)
    return point(t[row, cell] + share * widths[row, cell]), peak + np.log(masses.sum(axis=1))


def draw_discrete(
    log_density: LogDensity, values: tuple[float, float], densities: int, levels: Array
) -> tuple[Array, Array]:
    """The same for whole numbers from `values[0]` to `values[1]`."""
    reach = 32
    while reach * densities <= _MOST_NODES:
        middle = min(max(0, values[0]), values[1])
        counts = np.arange(max(values[0], middle - reach), min(values[1], middle + reach) + 1.0)
        logs = log_density(np.tile(counts, (densities, 1)))
        heights, peak = _heights(np.where(np.isfinite(logs), logs, -np.inf))
        cut = [end for end in (0, -1) if counts[end] != values[end]]
        if (heights[:, cut] * reach < 1e-7).all():
            return counts[_locate(heights, levels)[1]], peak + np.log(heights.sum(axis=1))
        reach *= 4
    raise InputError("its probabilities do not die away", _NO_MASS)


def _heights(logs: Array) -> tuple[Array, Array]:
    peak = logs.max(axis=1)
    if not np.isfinite(peak).all():
        raise InputError("its density is zero or undefined everywhere", _NO_MASS)
    return np.exp(logs - peak[:, None]), peak


def _locate(masses: Array, levels: Array) -> tuple[np.ndarray, np.ndarray, Array]:
    """The density and the cell in which each level falls, and how far into that cell."""
    totals = np.cumsum(masses, axis=1)
    targets = levels * totals[:, -1]
    if len(masses) == 1:
        row, cell = np.zeros(len(levels), int), np.searchsorted(totals[0], targets)
    else:
        row, cell = np.arange(len(levels)), (totals < targets[:, None]).sum(axis=1)
    return row, cell, 1 - (totals[row, cell] - targets) / masses[row, cell]
