"""Collects the maxima that tie with the best, and chooses among them."""

from collections.abc import Mapping
from functools import partial, reduce

import numpy as np

from derivs.data.tables import Array
from derivs.estimate.optimise.peaks import Peak
from derivs.estimate.problem import Problem
from derivs.estimate.search.ranking import is_same, is_tie

_TWIN_ROWS = 1000
_SAME_SOURCE = 1e-6  # of its spread
_CLEAR_LEAD = 2  # standard errors
_SAME_PHASE = 1.0  # radians
_SAME_DISTANCE = 0.01


def tied(
    problem: Problem, peaks: list[Peak], given: Mapping[str, float], rounding: float
) -> list[Peak]:
    """The best peak and its equals, the one to report first. Each may be off by `rounding`."""
    found = [peaks[0], *(p for p in peaks[1:] if is_tie(problem, peaks[0], p, 2 * rounding))]
    return plainest_first(problem, found + _missed_twins(problem, found), given)


def plainest_first(problem: Problem, found: list[Peak], given: Mapping[str, float]) -> list[Peak]:
    best = reduce(partial(_plainer, problem, given), found)
    return [best, *(peak for peak in found if peak is not best)]


def _plainer(problem: Problem, given: Mapping[str, float], a: Peak, b: Peak) -> Peak:
    """The one nearer the given values; or else the slower wave, the smaller, the positive one."""
    first, second = problem.declared(a.theta), problem.declared(b.theta)
    errors = np.minimum(problem.errors(a.covariance), problem.errors(b.covariance))
    chosen = [list(problem.model.parameters).index(name) for name in given]
    distances = [np.abs(x[chosen] - list(given.values())) / errors[chosen] for x in (first, second)]
    if abs(lead := np.linalg.norm(distances[1]) - np.linalg.norm(distances[0])) > _SAME_DISTANCE:
        return a if lead > 0 else b
    if abs(slower := _phase_range(problem, b) - _phase_range(problem, a)) > _SAME_PHASE:
        return a if slower > 0 else b
    for leads in (np.abs(second) - np.abs(first), first - second):
        if (clear := leads[np.abs(leads) > _CLEAR_LEAD * errors]).size:
            return a if clear[0] > 0 else b
    return a


def _phase_range(problem: Problem, peak: Peak) -> float:
    """On evenly spaced data, a wave ties with its faster aliases."""
    phases = problem.programs.phases.values()
    return float(sum(np.ptp(phase(**problem.values(peak.theta))[0]) for phase in phases))


def _missed_twins(problem: Problem, tied: list[Peak]) -> list[Peak]:
    """Mirror images of a blind maximum, which tie even if a second learning went astray."""
    if problem.model.densities or not problem.programs.learned:
        return []
    best = tied[0]
    return [
        twin
        for twin in map(best.reflected, problem.programs.sign_changes)
        if not any(is_same(problem, peak, twin) for peak in tied)
        and _only_flips_sources(problem.sample(_TWIN_ROWS), best.theta, twin.theta)
        and problem.explains(twin.theta)
    ]


def _only_flips_sources(problem: Problem, theta: Array, image: Array) -> bool:
    ours, theirs = problem.sources(theta), problem.sources(image)
    return all(
        min(np.abs(values - sign * theirs[name]).max() for sign in (1, -1))
        <= _SAME_SOURCE * values.std()
        for name, values in ours.items()
    )
