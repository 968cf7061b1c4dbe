"""Says why a fit found no maximum."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from derivs.data.tables import Array
from derivs.errors import DerivsError
from derivs.estimate.messages.undefined import failing_term
from derivs.estimate.messages.wording import Wording, joined
from derivs.estimate.optimise.flaws import Flaw
from derivs.estimate.optimise.peaks import Peak
from derivs.estimate.search.runaways import limits

_SET_ASIDE = "--set-aside {0:g} (in Python, set_aside={0:g})"
_SPARE_SHARE = 3  # times the share that fails, as the one to suggest
_VANISHED = 1e-10  # the size of a scale that only rounding keeps from 0


class FitError(DerivsError):
    """The likelihood has no maximum that could be trusted.

    `reason` is "unexplained", "edge", "boundary", "flat", "stalled" or "noise". `stopped_at` is
    where the search ended, not an estimate. `rows` are those that no value explains, counted from
    0, and `intervals` say where the likelihood exists, for a fit that ended on their edge.
    """

    reason: Flaw
    stopped_at: Mapping[str, Any]
    rows: Sequence[int] = ()
    intervals: Mapping[str, tuple[float, float]]


def failure(words: Wording, peak: Peak, aside: np.ndarray, budget: int) -> FitError:
    problem, table = words.problem, words.table
    rows: list[int] = []
    intervals: dict[str, tuple[float, float]] = {}
    reason = peak.flaw or "stalled"
    ends = limits(problem, peak) if reason in ("flat", "stalled", "boundary") else {}
    if ends and (reason != "boundary" or np.isinf(list(ends.values())).any()):
        reason = "flat"
    match reason:
        case "unexplained":
            rows, cause, remedy = _unexplained(words, peak, aside, budget)
        case "edge":
            intervals, where = words.region(peak)
            cause = (
                f"the likelihood has no interior maximum: it exists for {where}, "
                f"and rises up to the edge ({words.point(peak.theta)})"
            )
            option = _SET_ASIDE.format(min(0.4, max(0.01, _SPARE_SHARE * budget / table.rows)))
            remedy = (
                "No standard error holds there, though exact data do keep the parameters in this "
                f"region or its mirror image. If a few rows are off, try {option}."
            )
        case "boundary":
            box, names = problem.box, words.names
            nearer = np.where(peak.theta - box.low < box.high - peak.theta, box.low, box.high)
            place = ", ".join(f"{names[i]} = {nearer[i]:g}" for i in peak.culprits)
            rise = "is highest" if peak.is_level else "keeps rising"
            cause = f"the likelihood {rise} at the boundary {place}, where no standard error holds"
            remedy = f"Widen the domain, or fix {words.parameters(list(peak.culprits))}."
        case "flat":
            cause, remedy = _running(words, ends) if ends else _flat(words, peak)
        case _:
            cause, remedy = _stalled(words, peak, aside)
    error = FitError(cause, " ".join([*words.ambiguity(peak), remedy]), table.origin)
    error.reason, error.rows, error.intervals = reason, table.as_given(rows), intervals
    error.stopped_at = words.layout.named(words.layout.flat(problem.declared(peak.theta)))
    return error


def refusal(
    words: Wording, reason: Flaw, theta: Array, cause: str, remedy: str, rows: Sequence[int] = ()
) -> FitError:
    error = FitError(cause, remedy, words.table.origin)
    error.reason, error.rows, error.intervals = reason, words.table.as_given(rows), {}
    error.stopped_at = words.layout.named(words.layout.flat(theta))
    return error


def collinear(words: Wording, culprits: list[int]) -> FitError:
    why = "their columns are collinear" if culprits[1:] else "its column is 0 in every row"
    return refusal(
        words,
        "flat",
        words.problem.programs.centre,
        f"the data do not determine {words.parameters(culprits)}: {why}, "
        "so the likelihood is flat that way",
        "Leave one column out, or fix its coefficient.",
    )


def _unexplained(
    words: Wording, peak: Peak, aside: np.ndarray, budget: int
) -> tuple[list[int], str, str]:
    problem, count = words.problem, words.table.rows
    kept, failing = np.delete(np.arange(count), aside), np.isposinf(problem.tightness(peak.theta))
    rows = sorted([*aside.tolist(), *kept[failing].tolist()])
    cause = (
        f"no parameter value was found that explains every row: at best "
        f"({words.point(peak.theta, problem.programs.limiters)}), {len(rows):,} of {count:,} "
        f"{'fails' if len(rows) == 1 else 'fail'}: {words.rows(rows)}"
    )
    first = int(failing.argmax())
    if term := failing_term(problem, peak.theta, first, words.layout.label_of):
        cause += f". In {words.table.place(int(kept[first]))}, {term}"
    share = float(f"{_SPARE_SHARE * len(rows) / count:.0e}")
    if share >= 0.5:
        return rows, cause, "Check the data against the model and its domains."
    option = _SET_ASIDE.format(share)
    return rows, cause, f"Correct them, or allow {'more' if budget else 'such rows'}: {option}."


def _flat(words: Wording, peak: Peak) -> tuple[str, str]:
    problem, culprits = words.problem, list(peak.culprits)
    if problem.basis is not None:
        culprits = np.flatnonzero(problem.basis[:, culprits].any(axis=1)).tolist()
    cause = (
        f"the data do not determine {words.parameters(culprits)}: the likelihood is flat that way"
    )
    remedy = "Look for parameters that act only together, and for collinear columns"
    if problem.programs.learned:
        return cause, (
            f"{remedy}. A learned density absorbs its source's location and scale, and normal "
            "sources cannot be told apart: fix a parameter, or declare a density."
        )
    return cause, f"{remedy} or ones that separate the outcomes perfectly."


def _running(words: Wording, ends: Mapping[int, float]) -> tuple[str, str]:
    spelt = {i: f"{end:g}".replace("inf", "oo") for i, end in ends.items()}
    course = joined([f"{words.names[i]} -> {end}" for i, end in spelt.items()])
    cause = (
        f"the data do not determine {words.parameters(list(ends))}: "
        f"the likelihood keeps rising as {course}"
    )
    remedy = "Fit the law that the model tends to there, fix a parameter, or add a penalty."
    if words.problem.programs.predictors and not words.problem.box.ends[list(ends)].any():
        remedy = (
            "Look for columns that separate the outcomes perfectly. "
            "Leave them out, or add a penalty."
        )
    return cause, remedy


def _stalled(words: Wording, peak: Peak, aside: np.ndarray) -> tuple[str, str]:
    where = words.point(peak.theta)
    if peak.loglik == -np.inf and not words.problem.programs.learned:
        scores = np.hstack(list(peak.scores(peak.theta)))
        for index, row in np.argwhere(~np.isfinite(scores))[:1].tolist():
            place = words.table.place(int(np.delete(np.arange(words.table.rows), aside)[row]))
            return (
                f"`loglik` has no finite slope by {words.names[index]} in {place}, at {where}",
                "Write that row's case as a branch of its own, or remove the row.",
            )
    cause = f"the search did not converge (it stopped at {where})"
    if vanished := np.flatnonzero(words.problem.box.room(peak.theta) < _VANISHED).tolist():
        return cause, (
            "If the model fits the data exactly, the likelihood rises without end as "
            f"{words.parameters(vanished)} reaches the end of its domain: fix it."
        )
    return (
        cause,
        "Check that the likelihood is smooth and bounded, or give starting values.",
    )
