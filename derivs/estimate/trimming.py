"""A problem that some rows spoil in; as few rows as will mend it, if they are set aside, out.

The value that explains the most rows is not the estimate: it is stretched towards the bad ones.
So the choice of rows follows the estimate, and a row comes back once it fits.
"""

import math

import numpy as np

from derivs.estimate.peaks import Peak
from derivs.estimate.problem import Problem
from derivs.estimate.search import admitted, follow, search
from derivs.estimate.tables import Array

_MOVES = 30


def _most_spare(problem: Problem) -> int:
    # Cutting more sound rows would leave a sharp edge that holds the estimate where it is.
    return max(4, int(math.sqrt(problem.rows) / 2))


def away_from_poles(problem: Problem, theta: Array) -> tuple[list[Peak], int]:
    """Blind maxima without the rows next to a pole, and how many rows those are.

    A learned density cannot follow such rows. They still bound the estimate: a peak counts only
    if they allow it, or a point near it.
    """
    order, spare = np.argsort(-problem.strain(theta)), _most_spare(problem)
    start = dict(zip(problem.model.parameters, theta, strict=True))
    for count in (spare, min(5 * spare, problem.rows // 5)):
        peaks = search(problem.without(order[:count]), start)
        if not peaks[0].flaw:
            return [p for peak in peaks if not (p := admitted(problem, peak)).flaw], count
    return [], 0


def rows_to_set_aside(whole: Problem, theta: Array, budget: int) -> tuple[np.ndarray, Array]:
    """At most `budget` rows, in order, and the parameter values at which they were chosen."""
    aside, spare, arrivals = np.zeros(0, int), 0, 0
    found: tuple[np.ndarray, Peak] | None = None
    for _ in range(_MOVES):
        strain = whole.strain(theta)
        failing = np.count_nonzero(strain == np.inf)
        if failing > budget:
            break
        # Spare rows, which pass only just, make room to move.
        aside = np.sort(np.argsort(-strain)[: min(failing + spare, budget)])
        peak = follow(whole.without(aside), theta)
        if peak.flaw is None:
            found, arrivals = (aside, peak), arrivals + 1
        if arrivals == 2 or peak.flaw in ("flat", "boundary", "unexplained"):
            break
        theta, spare = peak.theta, min(3 * spare + 1, _most_spare(whole)) if peak.flaw else 0
    return (aside, theta) if found is None else _without_overbearing(whole, *found, budget)


def _without_overbearing(
    whole: Problem, aside: np.ndarray, peak: Peak, budget: int
) -> tuple[np.ndarray, Array]:
    """Add the rows that each move the estimate far more than a sound row could."""
    for _ in range(_MOVES):
        pulls = peak.pulls()
        worst = np.argsort(-pulls)[: budget - len(aside)]
        worst = worst[pulls[worst] > max(0.1, 50 * len(peak.theta) / whole.rows)]
        if not len(worst):
            break
        more = np.union1d(aside, np.delete(np.arange(whole.rows), aside)[worst])
        if (better := follow(whole.without(more), peak.theta)).flaw:
            break
        aside, peak = more, better
    return aside, peak.theta
