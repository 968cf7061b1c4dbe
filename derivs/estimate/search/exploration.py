"""Climbs from a few starts, and from many once there is evidence of several peaks."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, cycle

import numpy as np

from derivs.data.tables import Array
from derivs.estimate.optimise.ascent import ascend
from derivs.estimate.optimise.peaks import Peak, arrives, climb, nowhere
from derivs.estimate.problem import Problem
from derivs.estimate.search.feasibility import centre, enter
from derivs.estimate.search.ranking import distinct, is_same, is_tie
from derivs.estimate.search.refinement import blind, fit_densities, refine
from derivs.estimate.search.scales import rescaled
from derivs.estimate.search.starts import FEW_TRIES, MANY_TRIES, Starts
from derivs.estimate.search.strategies import STRATEGIES, scattered

_FEWEST_STARTS, _MANY_STARTS, _MOST_STARTS, _MOST_BLIND_STARTS = 4, 48, 160, 8
_STARTS_IF_NEARLY_CONCAVE = 2
_STARTS_IF_UNEXPLAINED = 8
_STARTS_IF_ASTRAY = 12  # if a climb failed, or found a tie
_STARTS_IF_NOT_LEVEL = 16
_STARTS_AFTER_GAIN = 32
_GAIN = 0.01  # nats, by which a peak must beat the best to prolong the search
_MIRROR_DEFICIT = 2  # nats below the best peak, within which a mirror image climbs
_SAME_START = 5  # the region's width is this many times their distance
_JITTER = 0.4  # of the region's width


class Exploration:
    def __init__(
        self, problem: Problem, given: Mapping[str, float], has_evidence: bool = False
    ) -> None:
        self.problem, self.starts = problem, Starts(problem, given)
        # A wave has a peak at every frequency.
        self.has_evidence = has_evidence or bool(problem.programs.phases)
        self.peaks: list[Peak] = []
        self._climbed: list[Array] = []

    def run(self) -> list[Peak]:
        """The distinct peaks, the best first."""
        problem, starts, last_gain = self.problem, self.starts, 0
        problem.stage.text = f"start 1, on {problem.rows:,} rows"
        self.from_plainest()
        for count, strategy in enumerate(chain([scattered], cycle(STRATEGIES)), 1):
            if count >= self._starts_needed(last_gain):
                break
            problem.stage.text = f"start {count + 1}, on {problem.rows:,} rows"
            before = self.peaks[0].loglik
            if not (start := strategy(starts, self.peaks)):
                start = scattered(starts, self.peaks)
            tries = FEW_TRIES if count < _FEWEST_STARTS else MANY_TRIES
            self._climb_from(start.theta, tries, start.is_rough)
            last_gain = count if self.peaks[0].loglik > before + _GAIN else last_gain
        if not (self.peaks[0].flaw or problem.is_concave):
            self._mirror()
            self._relabel()
        return self.peaks

    def from_plainest(self) -> list[Peak]:
        theta = self.starts.plain
        if self.problem.is_concave or (self.problem.programs.regression and not self.starts.given):
            theta = rescaled(self.problem, theta)
        self._climb_from(theta, 0, is_rough=not self.starts.given)
        if self.starts.given and self.peaks[0].loglik == -np.inf and not self.problem.model.sources:
            self._add(
                refine(self.problem, self.starts.improved(self.starts.plain, 0, self.starts.given))
            )
        return self.peaks

    def _starts_needed(self, last_gain: int) -> int:
        problem, (best, *others) = self.problem, self.peaks
        if problem.is_concave:
            return 1 if best.is_level else _FEWEST_STARTS
        if problem.programs.learned:
            is_sure = best.unexplained or not (best.flaw or self._rivals())
            return _FEWEST_STARTS if is_sure else _MOST_BLIND_STARTS
        if best.loglik == -np.inf:
            return _STARTS_IF_UNEXPLAINED
        if problem.model.sources:
            if not best.is_level:
                return _STARTS_IF_NOT_LEVEL
            return _MANY_STARTS if best.flaw or self._rivals() else _FEWEST_STARTS
        if not best.flaw and any(p.flaw == "stalled" and p.loglik > best.loglik for p in others):
            return _MOST_STARTS
        if self.has_evidence or best.flaw or any(peak.is_level for peak in self._rivals()):
            return min(max(_MANY_STARTS, last_gain + _STARTS_AFTER_GAIN), _MOST_STARTS)
        if others:
            return _STARTS_IF_ASTRAY
        return _STARTS_IF_NEARLY_CONCAVE if problem.programs.is_nearly_concave else _FEWEST_STARTS

    def _rivals(self) -> list[Peak]:
        best, *others = self.peaks
        return [p for p in others if not (p.unexplained or is_tie(self.problem, best, p))]

    def _add(self, peak: Peak) -> None:
        self.peaks = distinct(self.problem, [*self.peaks, peak])

    def _climb_from(self, theta: Array, tries: int, is_rough: bool) -> None:
        """Bring a start to where the likelihood exists, and climb, unless that has been done."""
        problem, starts, programs = self.problem, self.starts, self.problem.programs
        if not problem.model.sources:
            theta = starts.improved(theta, tries) if is_rough else theta
            # While all agree, a climb need only show that it agrees too.
            if len(self.peaks) == 1 and not (best := self.peaks[0]).flaw:
                theta, is_there = arrives(problem, theta, best)
                if is_there:
                    return self._add(replace(best, arrivals=1))
            return self._add(refine(problem, theta))
        theta, unexplained = enter(problem, theta, passes=1 if programs.learned else 3)
        if unexplained and not programs.learned:
            return self._add(nowhere(problem, theta, unexplained))
        if unexplained:
            return self._add(blind(problem, theta))
        theta, widths = centre(problem, theta)
        if programs.learned:
            if not any((np.abs(theta - x) <= widths / _SAME_START).all() for x in self._climbed):
                self._add(peak := blind(problem, theta))
                self._climbed += [] if peak.flaw else [theta]
            return None
        if tries > FEW_TRIES:
            shifted = theta + widths * starts.rng.uniform(-_JITTER, _JITTER, len(theta))
            theta = shifted if problem.explains(shifted) else theta
        theta = starts.improved(theta, tries) if is_rough else theta
        return self._add(climb(problem, fit_densities(problem, theta)))

    def _mirror(self) -> None:
        """Climb from the best peak with a sign changed, wherever that might do as well."""
        problem, best = self.problem, self.peaks[0]
        for signs in problem.programs.sign_changes:
            image = replace(best, theta=best.theta * signs)
            if not problem.box.holds(image.theta) or any(
                peak.flaw is None and is_same(problem, peak, image) for peak in self.peaks
            ):
                continue
            found = None if problem.programs.learned else problem.slope(image.theta)
            if found and found[0] > best.loglik - _MIRROR_DEFICIT:
                self._add(climb(problem, image.theta))
            elif signs[problem.programs.mixers].tolist() == [-1] and problem.explains(image.theta):
                self._climb_from(image.theta, FEW_TRIES, is_rough=True)

    def _relabel(self) -> None:
        """Look for a tie near the given values, where parameters have traded places."""
        problem, wanted, given = self.problem, self.starts.plain, self.starts.given
        if not given or len(self.peaks) == 1 or problem.model.sources:
            return
        theta, others = self.peaks[0].theta.copy(), list(range(len(wanted)))
        for index in given:
            alike = [i for i in others if _has_same_domain(problem, i, index)]
            nearest = min(alike, key=lambda i: abs(theta[i] - wanted[index]))
            theta[[index, nearest]] = theta[[nearest, index]]
            others.remove(index)
        theta = self.starts.projected(theta)[1]
        self._add(
            refine(problem, ascend(problem.evaluate, problem.box, theta, problem.bulk, others)[0])
        )


def _has_same_domain(problem: Problem, i: int, j: int) -> bool:
    box = problem.box
    return bool(box.low[i] == box.low[j] and box.high[i] == box.high[j])
