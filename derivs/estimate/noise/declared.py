"""Fits a model that declares its noise, or says why its data do not agree with that."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from derivs.compiled.coordinates import Box
from derivs.data.tables import Array, Table, is_inside
from derivs.errors import InputError, at
from derivs.estimate.messages import failures, warnings
from derivs.estimate.messages.wording import Wording
from derivs.estimate.noise.levels import scanned, widest
from derivs.estimate.noise.marginal import WILD
from derivs.estimate.noise.search import Found, search
from derivs.estimate.noise.summits import Summit
from derivs.estimate.prepare.task import Task
from derivs.estimate.problem import Problem
from derivs.estimate.simulation.laws import evaluate
from derivs.estimate.solution import Solution
from derivs.formula.graph import contains, names
from derivs.model.noise import Measurement

_TRIMMINGS = 4
_LOWER, _HIGHER = 0.6 ** np.arange(1, 6), 1.4 ** np.arange(1, 16)  # factors of a level
_ROUNDED_SUM = 2e-4  # by which shares that were rounded may sum to more than 1


class Denoised(Problem):
    """Its sources are their means given each row's measurements, at the estimate."""

    def __init__(self, summit: Summit) -> None:
        problem = summit.marginal.problem
        super().__init__(problem.programs, problem.arrays, problem.stage)
        self._summit = summit

    def sources(self, theta: Array) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            blocks = [rows.sources for rows in self._summit.marginal.rows(self._summit.point)]
        box = Box.of(self.model.sources.values())[:, None]
        return dict(zip(self.model.sources, np.hstack(blocks).clip(box.low, box.high), strict=True))


def solve_noisy(task: Task, given: Mapping[str, float], near: Array | None) -> Solution:
    whole = problem = task.problem
    for source, density in whole.model.densities.items():
        if contains(density, "Heaviside", "sign"):
            cause = "it may jump, and the quadrature over noise needs a continuous density"
            remedy = "Make the ends of its support those of the source's domain."
            raise InputError(cause, remedy, f"[densities] {source}")
    with at(task.table.origin):
        for measurement in whole.model.noise:
            _check(measurement, whole, task.table)
    budget, aside = int(task.options.set_aside * whole.rows + 1e-9), np.zeros(0, int)
    for turn in range(_TRIMMINGS + 1):
        words = Wording(problem, task.layout, task.table)
        found = _searched(words, given, near)
        misses = found.summit.marginal.modes.misses(found.summit.theta)
        if not len(wild := np.flatnonzero(~(misses < WILD))):
            break
        rows = np.delete(np.arange(whole.rows), aside)
        if len(aside) >= budget or turn == _TRIMMINGS:
            raise _unexplained(words, found, np.union1d(aside, rows[wild]).tolist())
        # The wildest go first, since they may have dragged the estimate away from others.
        aside = np.union1d(aside, rows[wild[np.argsort(-misses[wild])][: budget - len(aside)]])
        problem = whole.without(aside)
    # A measurement past the mixing's range would seem to have many sources.
    words = Wording(found.summit.marginal.modes.exact(found.summit.theta), task.layout, task.table)
    _require_maximum(words, found, aside, budget)
    notes = warnings.about_rivals(words, found.peak, found.ties, found.rivals)
    if len(aside):
        notes.append(f"{len(aside):,} of {whole.rows:,} rows set aside: {words.rows([*aside])}.")
    allowance = _over_levels(found.summit)
    if allowance.any():
        notes.append(
            "A learned density absorbs noise, so the data only bound its level. The intervals "
            "cover every level that fits, and the standard errors do not. Fix the level if you can."
        )
    return Solution(Denoised(found.summit), found.peak, found.ties, aside, notes, allowance)


def _require_maximum(words: Wording, found: Found, aside: np.ndarray, budget: int) -> None:
    vague = [i for i in found.summit.marginal.kernels.levels if i in found.peak.culprits]
    if vague and words.problem.programs.learned:
        cause = (
            f"the data do not determine {words.parameters(vague)}: learned densities absorb noise"
        )
        remedy = (
            "Fix the level, declare the densities, or declare no noise and get wider intervals."
        )
        raise failures.refusal(words, "flat", found.peak.theta, cause, remedy)
    if found.peak.flaw == "edge":
        cause = "the noise is so faint that the estimate rests on a few rows at a domain's end"
        remedy = "No standard error holds there. Widen that domain, or give more rows."
        raise failures.refusal(words, "edge", found.peak.theta, cause, remedy)
    if not (found.has_enough_nodes or found.summit.unidentified or found.peak.flaw == "boundary"):
        cause = "the estimate still moves as the quadrature grows, up to the most nodes allowed"
        remedy = "The noise is too strong for this mixing, or a density is too rough."
        raise failures.refusal(words, "stalled", found.peak.theta, cause, remedy)
    if found.peak.flaw:
        raise failures.failure(words, found.peak, aside, budget)


def _over_levels(summit: Summit) -> Array:
    """How far θ may move down and up, if a level was estimated beside a learned density."""
    if not (summit.marginal.splines and (levels := summit.marginal.kernels.levels)):
        return np.zeros((2, summit.size))
    reaches = [scanned(summit, levels, way).reach(summit.theta) for way in (_LOWER, _HIGHER)]
    return widest(*reaches)


def _searched(words: Wording, given: Mapping[str, float], near: Array | None) -> Found:
    problem = words.problem
    found = search(problem, given, near)
    if near is not None and (found is None or found.peak.flaw):
        found = search(problem, given, None)
    if found is None:
        cause = "the likelihood exists at none of the starting values"
        remedy = "Check [noise] and the domains against the data, or give starting values."
        raise failures.refusal(words, "stalled", problem.programs.centre, cause, remedy)
    return found


def _unexplained(words: Wording, found: Found, rows: list[int]) -> failures.FitError:
    theta = found.summit.theta
    cause = (
        f"the declared noise does not explain every row: at best ({words.point(theta)}), "
        f"{len(rows):,} of {words.table.rows:,} would need far more: {words.rows(rows)}"
    )
    remedy = "Check the noise's level and the domains. If a few rows are off, try --set-aside."
    return failures.refusal(words, "unexplained", theta, cause, remedy, rows)


def _check(measurement: Measurement, problem: Problem, table: Table) -> None:
    """The measured values, and the levels that the data give."""
    columns = problem.columns
    for name in measurement.observations:
        if (row := _first(~is_inside(columns[name], measurement.support))) is not None:
            cause = f"{columns[name][row]:g} is not a value that `{measurement.law}` gives"
            remedy = f"Those lie in {measurement.support}."
            raise InputError(cause, remedy, f"{table.place(row)}, column `{name}`")
    for (name, interval), argument in zip(
        measurement.ranges.items(), measurement.arguments, strict=True
    ):
        used = set(names(argument))
        if used <= columns.keys() and used.isdisjoint(problem.model.observations):
            values = evaluate(argument, columns) + np.zeros(table.rows)
            if (row := _first(~is_inside(values, interval))) is not None:
                with at(table.place(row)), at(measurement.place):
                    raise measurement.out_of_range(name, values[row])
    if measurement.is_of_shares:
        total = np.sum([columns[name] for name in measurement.observations], axis=0)
        if (row := _first(total > 1 + _ROUNDED_SUM)) is not None:
            listed = ", ".join(measurement.observations)
            cause = f"the frequencies {listed} sum to {total[row]:g}, which is more than 1"
            remedy = "Give each as a share of the shots, and leave the last outcome out."
            raise InputError(cause, remedy, table.place(row))


def _first(flags: Any) -> int | None:
    return int(flags.argmax()) if flags.any() else None
