"""Finds the maximum of a task's likelihood, or raises the reason why there is none."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from derivs.data.tables import Array
from derivs.errors import InputError, at
from derivs.estimate.messages import failures, warnings
from derivs.estimate.messages.wording import Wording
from derivs.estimate.noise.undeclared import blame_noise, with_allowance
from derivs.estimate.optimise.peaks import Peak
from derivs.estimate.prepare.task import Task
from derivs.estimate.prepare.whitening import MOST_INFLATION, Collinear, whitened
from derivs.estimate.problem import CheckedProblem, Problem
from derivs.estimate.search.ranking import distinct
from derivs.estimate.search.refinement import refine
from derivs.estimate.search.stages import climb_concave, search
from derivs.estimate.search.ties import tied
from derivs.estimate.search.trimming import away_from_poles, rows_to_set_aside
from derivs.estimate.solution import Solution

_FEWEST_BLIND_ROWS = 50
_MOST_REPEATS = 10  # of one row, or this share of all the rows if that is more
_MOST_REPEATED_SHARE = 0.04
_ROWS_FOR_REPEATS = 5000
_FEW_ROWS = 20_000
_FEW_CELLS = 9000  # of a design, which BLAS gives to one thread anyway
_MOST_ROUNDING = 0.1  # nats
_MOST_EXACT_ROWS, _MOST_EXACT_PEAKS = 2000, 3
_NO_ROWS = np.zeros(0, int)


def solve(task: Task, given: dict[str, float], near: Array | None = None) -> Solution:
    """One climb will do for a concave likelihood, or from `near` an earlier estimate."""
    problem = task.problem
    if problem.programs.learned:
        with at(task.table.origin):
            _check_learnable(problem)
    with np.errstate(all="ignore"), problem.stage, one_blas_thread(problem):
        if problem.model.noise:
            from derivs.estimate.noise.declared import solve_noisy

            return solve_noisy(task, given, near)
        try:
            return _accurate(task, *_conditioned(problem, given, near), given, near)
        except Collinear as found:
            words = Wording(problem, task.layout, task.table)
            raise failures.collinear(words, found.args[0]) from None


def _conditioned(
    plain: Problem, given: dict[str, float], near: Array | None
) -> tuple[Problem, Peak | None]:
    """The problem in coordinates that suit it, and its peak if one climb finds that.

    That climb is the best test of the design. On many rows, a glance may save a futile one.
    """
    is_dear = plain.rows > _FEW_ROWS and (near is not None or plain.is_concave)
    problem = whitened(plain, is_glance=True) if is_dear else plain
    peak = _one_climb(problem, given, near)
    is_doubtful = problem is plain and (peak is None or peak.inflation > MOST_INFLATION)
    if is_doubtful and (problem := whitened(plain)) is not plain:
        peak = _one_climb(problem, given, near)
    return problem, peak


def _accurate(
    task: Task, problem: Problem, peak: Peak | None, given: dict[str, float], near: Array | None
) -> Solution:
    """Search unless one climb found the `peak`. Start again if the best point has lost digits."""
    peaks = [peak] if peak else search(problem, given)
    error = problem.rounding_error(peaks[0].theta)
    if error and not problem.programs.is_thorough:
        problem = problem.thorough()
        return _accurate(task, problem, _one_climb(problem, given, near), given, near)
    if error and problem.rows <= _MOST_EXACT_ROWS and peaks[0].flaw in (None, "stalled"):
        exact = CheckedProblem(problem.programs, problem.arrays, problem.stage, problem.basis)
        best = [peaks[0], *(p for p in peaks[1:_MOST_EXACT_PEAKS] if not p.flaw)]
        better = [replace(refine(exact, p.theta), arrivals=p.arrivals) for p in best]
        if not (better := distinct(exact, better))[0].flaw:
            problem, peak, peaks, error = exact, peak and better[0], better, 0.0
    if peak:
        words = Wording(problem, task.layout, task.table)
        found = with_allowance(words, problem, Solution(problem, peak, [], _NO_ROWS, []))
    else:
        found = _judged(task, problem, peaks, given, min(error, _MOST_ROUNDING))
    if error > _MOST_ROUNDING:
        found.warnings.append(warnings.about_rounding(error))
    return found


def one_blas_thread(problem: Problem) -> AbstractContextManager[Any]:
    """BLAS's threads wait for each other, which is slow on a busy machine. Ours do not."""
    is_large = problem.rows * len(problem.box.low) > _FEW_CELLS
    uses_blas = (problem.programs.regression and is_large) or problem.model.sources
    return _libraries().limit(limits=1) if uses_blas else nullcontext()


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _one_climb(problem: Problem, given: dict[str, float], near: Array | None) -> Peak | None:
    if near is not None:
        peak = refine(problem, problem.whitened(near))
    elif problem.is_concave:
        peak = climb_concave(problem, given)
    else:
        return None
    return None if peak.flaw else peak


def _judged(
    task: Task, whole: Problem, peaks: list[Peak], given: dict[str, float], rounding: float
) -> Solution:
    problem, aside = whole, _NO_ROWS
    budget = int(task.options.set_aside * whole.rows + 1e-9)
    if budget and peaks[0].flaw in ("unexplained", "edge"):
        aside, theta = rows_to_set_aside(whole, peaks[0].theta, budget)
        if len(aside):
            problem = whole.without(aside)
            start = zip(whole.model.parameters, problem.declared(theta), strict=True)
            peaks = search(problem, dict(start))
    is_blocked = problem.programs.learned and peaks[0].flaw in ("edge", "stalled")
    rescued, spared = away_from_poles(problem, peaks[0].theta) if is_blocked else ([], 0)
    peaks, words = rescued or peaks, Wording(problem, task.layout, task.table)
    if peaks[0].flaw:
        error = failures.failure(words, peaks[0], aside, budget)
        blame_noise(error, problem, peaks[0].theta)
        raise error
    best, *ties = tied(problem, peaks, given, rounding)
    rivals = [] if problem.is_concave else [p for p in peaks if p is not best and p not in ties]
    found = warnings.about_rivals(words, best, ties, rivals)
    if len(aside):
        found.append(warnings.about_rows_set_aside(words, aside.tolist()))
    if rescued:
        found.append(warnings.about_rows_near_a_pole(words, best, spared))
    return with_allowance(words, whole, Solution(problem, best, ties, aside, found))


def _check_learnable(problem: Problem) -> None:
    source = problem.programs.learned[0]
    if problem.rows < _FEWEST_BLIND_ROWS:
        raise InputError(
            f"{problem.rows} rows are too few to learn the density of `{source}`",
            f"Give at least {_FEWEST_BLIND_ROWS}, or declare it under [densities].",
        )
    if problem.model.noise:
        return  # counts repeat by their nature
    sample = problem.sample(_ROWS_FOR_REPEATS)
    repeats = np.unique(list(sample.columns.values()), axis=1, return_counts=True)[1].max()
    # A learned density would put a spike on such an atom, wherever the parameters are.
    if repeats > max(_MOST_REPEATS, _MOST_REPEATED_SHARE * sample.rows):
        raise InputError(
            f"{repeats / sample.rows:.0%} of the rows are one and the same, "
            f"so `{source}` has no density to learn",
            "Remove filler rows, or declare a density for each source.",
        )
