"""Orders peaks, and tells which are the same and which tie."""

from dataclasses import replace

import numpy as np

from derivs.estimate.optimise.peaks import Peak
from derivs.estimate.problem import Problem

WEAK_POLE = 40.0  # more than log(1/distance) reaches in floating point
_CONTESTED_LEAD = 10  # nats
_SAME_HEIGHT = 1e-3  # nats, for peaks that are located only roughly
_SAME_SMOOTH_HEIGHT = 1e-6
_ROUNDING = 1e-12  # of a height, relative to it
_SAME_PLACE = 0.5  # standard errors
_SAME_BLIND_PLACE = 4.0
_SAME_SOURCE = 10  # rows times the shortfall of a correlation from 1
_UNMOVED_SOURCE = 0.9  # a correlation
_BLIND_TIE = 5  # nats
_BLIND_TIE_PER_ROW = 0.01


def rank(peak: Peak) -> tuple[int, bool, float]:
    """A climb that never levelled off met a pole, whose height says nothing about the estimate.

    But a pole at an edge is weak: what stands far above it belongs to the hill that it is on.
    """
    if peak.flaw == "edge":
        return 0, False, WEAK_POLE - peak.loglik
    return (
        peak.unexplained,
        not peak.is_level,
        -peak.loglik - _SAME_SMOOTH_HEIGHT * (peak.flaw is None),
    )


def distinct(problem: Problem, peaks: list[Peak]) -> list[Peak]:
    """The best first, each with the arrivals of all that are the same."""
    kept: list[Peak] = []
    for peak in sorted(peaks, key=rank):
        for i, other in enumerate(kept):
            if is_same(problem, other, peak):
                kept[i] = replace(other, arrivals=other.arrivals + peak.arrivals)
                break
        else:
            kept.append(peak)
    return kept


def is_same(problem: Problem, best: Peak, other: Peak) -> bool:
    if best.covariance is None:
        is_alike = best.loglik == other.loglik or abs(best.loglik - other.loglik) < _SAME_HEIGHT
        return is_alike and (best.flaw, best.unexplained) == (other.flaw, other.unexplained)
    reach = _SAME_BLIND_PLACE if problem.programs.learned else _SAME_PLACE
    return bool((np.abs(best.theta - other.theta) < reach * np.diag(best.covariance) ** 0.5).all())


def is_contested(problem: Problem, peaks: list[Peak]) -> bool:
    """Whether the best peak leads by so little that it may be fitted to noise."""
    best = peaks[0]
    return any(
        p.loglik > best.loglik - _CONTESTED_LEAD and not is_tie(problem, best, p) for p in peaks[1:]
    )


def is_tie(problem: Problem, best: Peak, other: Peak, slack: float = 0.0) -> bool:
    """Whether two maxima are equally good, as far as they can be compared."""
    if best.flaw or other.flaw:
        return False
    gap = abs(best.loglik - other.loglik)
    if not problem.programs.learned:
        same = _SAME_HEIGHT if best.is_corner else _SAME_SMOOTH_HEIGHT
        return gap < same + slack + _ROUNDING * abs(best.loglik)
    # Densities learned twice may differ. What ties is the same sources, in any order or sign.
    learned = problem.programs.learned
    ours, theirs = ([problem.sources(p.theta)[name] for name in learned] for p in (best, other))
    likeness = np.corrcoef(ours, theirs)[: len(learned), len(learned) :]
    if not (np.abs(likeness).max(axis=1) > 1 - _SAME_SOURCE / problem.rows).all():
        return bool(gap < 1)
    is_rearranged = (np.diag(likeness) < _UNMOVED_SOURCE).any() and not problem.model.densities
    return bool(is_rearranged or gap < _BLIND_TIE + _BLIND_TIE_PER_ROW * problem.rows)
