"""The ways to propose a start, given the peaks that are known. They share one interface."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from derivs.data.tables import Array
from derivs.estimate.array_problem import ArrayProblem
from derivs.estimate.optimise.peaks import Peak
from derivs.estimate.search.scans import scanned as scan
from derivs.estimate.search.starts import Starts

_JUMP_FROM_WITHIN = 2  # in free coordinates, so that a jump leaves an end
_JUMP_SIZES = [1, 3]
_MOST_JUMPS = 5
_HALVINGS = 8  # of a jump to where there is no likelihood
_REDRAWN_SHARE = 0.5
_LEADERS = 4  # the peaks that a scan may start from


class Start(NamedTuple):
    theta: Array
    # Whether to try other values for its parameters before the climb.
    is_rough: bool = True


# Gives None where it does not apply.
Strategy = Callable[[Starts, list[Peak]], Start | None]


def scattered(starts: Starts, peaks: list[Peak]) -> Start:
    return Start(starts.scattered())


def near(starts: Starts, peaks: list[Peak]) -> Start | None:
    """A jump from the best peak by about as much as a single row could tell."""
    peak, problem, box, rng = peaks[0], starts.problem, starts.box, starts.rng
    if problem.programs.learned or peak.unexplained or (local := peak.surface(peak.theta)) is None:
        return None
    reach = np.sqrt(problem.bulk / np.abs(local.hessian.diagonal()))
    reach = np.nan_to_num(reach / box.slopes(peak.theta)[0], posinf=1.0)
    free = box.free(peak.theta)
    free = np.where(box.ends == 2, np.clip(free, -_JUMP_FROM_WITHIN, _JUMP_FROM_WITHIN), free)
    reach = np.where(box.ends > 0, np.minimum(reach, 1), reach) * rng.choice(_JUMP_SIZES)
    # Many jumps at once would add up to far more.
    reach *= min(1, np.sqrt(_MOST_JUMPS / len(free)))
    jump = reach * rng.normal(size=len(free))
    # Array kernels have no margins that would lead a start back, say to a definite matrix.
    for _ in range(_HALVINGS if isinstance(problem, ArrayProblem) else 0):
        if problem.slope(box.point(free + jump)):
            break
        jump /= 2
    return Start(box.point(free + jump), is_rough=False)


def scanned(starts: Starts, peaks: list[Peak]) -> Start | None:
    """A good peak with one parameter moved to another hill, and each other to its best place."""
    programs, rng = starts.problem.programs, starts.rng
    if starts.problem.model.sources or programs.regression or not (order := starts.drawn()):
        return None
    peak = peaks[int(rng.random() ** 2 * min(len(peaks), _LEADERS))]
    is_fresh = rng.random() < _REDRAWN_SHARE
    theta = _redrawn(starts, peak) if is_fresh else peak.theta
    places = {*programs.phases, *(index for index, _ in programs.centres)}
    order.sort(key=lambda index: index not in places)
    for index in order:
        theta = scan(starts, theta, index, is_leaving=index == order[0] and not is_fresh)
    return Start(theta, is_rough=False)


def _redrawn(starts: Starts, peak: Peak) -> Array:
    """With about half of its parameters drawn afresh, and those that it left open."""
    theta = peak.theta.copy()
    for index in starts.drawn():
        if index in peak.culprits or starts.rng.random() < _REDRAWN_SHARE:
            theta[index] = starts.draw(index)
    return theta


# After the plainest start and a scattered one, these take turns.
STRATEGIES: list[Strategy] = [scattered, near, scanned]
