"""Finds which parameters run to an end of their domain, where a likelihood has no maximum.

Where a search ends, rounding error may hide that. So this climbs again from within, and stops at
ever smaller gains. A parameter that settles moves less each time. One that runs away does not.
"""

from collections.abc import Iterator

import numpy as np

from derivs.data.tables import Array
from derivs.estimate.optimise.ascent import ascend
from derivs.estimate.optimise.peaks import Peak
from derivs.estimate.problem import Problem
from derivs.estimate.search.feasibility import enter
from derivs.estimate.search.scales import rescaled
from derivs.estimate.search.starts import Starts

_GAINS = 1e-2, 2e-4, 4e-6  # nats
_SHORTFALL = 0.05  # nats, by which the new climb may end below the peak
_STEADY = 0.4  # the least ratio of the second move to the first
_LEAST_MOVE = 0.05  # relative to the parameter, or to its distance from an end
_DRAWN_STARTS, _TRIES = 2, 6


def limits(problem: Problem, peak: Peak) -> dict[int, float]:
    """The end that each declared parameter runs to, of those that do."""
    # These are not climbed on the problem's own surface.
    if problem.programs.learned or problem.model.noise or not np.isfinite(peak.loglik):
        return {}
    for theta in _starts(problem, peak):
        theta, points = theta if problem.slope(theta) else enter(problem, theta)[0], []
        for gain in _GAINS:
            theta, local, _ = ascend(problem.evaluate, problem.box, theta, problem.bulk, None, gain)
            points.append(problem.box.free(problem.declared(theta)))
        is_as_high = local and local.value > peak.loglik - _SHORTFALL
        if is_as_high and (found := _ends(problem, *points)):
            return found
    return {}


def _starts(problem: Problem, peak: Peak) -> Iterator[Array]:
    starts = Starts(problem, {})
    yield np.where(np.isin(np.arange(len(peak.theta)), peak.culprits), starts.plain, peak.theta)
    yield rescaled(problem, starts.plain)
    for _ in range(_DRAWN_STARTS):
        yield starts.improved(starts.plain, _TRIES)


def _ends(problem: Problem, first: Array, second: Array, third: Array) -> dict[int, float]:
    box, early, late = problem.box, second - first, third - second
    # A slow climb along a curved ridge keeps its pace in a scale, but not in its logarithm.
    paces = np.where(box.ends > 0, np.expm1(np.abs(late)) / -np.expm1(-np.abs(early)), late / early)
    is_steady = (early * late > 0) & (paces > _STEADY)
    is_leaving = np.where(box.ends > 0, np.abs(late), late / third) > _LEAST_MOVE
    ends = np.where(late > 0, box.high, box.low)
    return {i: float(ends[i]) for i in np.flatnonzero(is_steady & is_leaving).tolist()}
