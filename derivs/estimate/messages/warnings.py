"""Warns of what a user should act on before quoting an estimate."""

import numpy as np

from derivs.estimate.messages.wording import Wording
from derivs.estimate.optimise.peaks import Peak
from derivs.estimate.problem import Problem
from derivs.estimate.search.ranking import WEAK_POLE

_MANY_PEAKS = 3
_CLOSE_RIVAL = 2  # nats
_HIGHER = 0.1  # nats
_HIGH_INFLUENCE = 0.3  # squared standard errors
_FEW_ROWS, _FEW_SHARE = 5, 0.02


def about_rivals(words: Wording, best: Peak, ties: list[Peak], rivals: list[Peak]) -> list[str]:
    found, problem = [], words.problem
    if ties:
        more = f", and {len(ties) - 1} more" if ties[1:] else ""
        found.append(
            f"Solutions tie: the data fit equally well at {words.point(ties[0].theta)}{more}. "
            "Narrow a domain, or give a starting value, to choose."
        )
    if close := [p for p in rivals if p.is_level and p.loglik > best.loglik - _CLOSE_RIVAL]:
        found.append(
            f"The likelihood is nearly as high (by {best.loglik - close[0].loglik:.2g}) at "
            f"{words.point(close[0].theta)}, which the standard errors do not allow for."
        )
    maxima = [peak for peak in rivals if peak.flaw is None]
    if len(maxima) >= _MANY_PEAKS and sum(peak.arrivals for peak in (best, *ties)) == 1:
        found.append(
            "The likelihood has many peaks, and only one start reached this one, so a higher one "
            "may remain. If you know roughly where the estimate lies, give starting values."
        )
    if maxima and not problem.model.sources and _rests_on_few_rows(problem, best, maxima[0]):
        found.append(
            "This peak rests on a few rows, as when a mixture gives them a component of their "
            "own. Narrow the domains to rule it out."
        )
    # A mixing's likelihood often has a weak pole at its edge, which is no news.
    lead = WEAK_POLE / 2 if problem.model.sources else _HIGHER
    if higher := [p for p in rivals if not p.is_level and p.loglik > best.loglik + lead]:
        found.append(
            f"The likelihood is higher at {words.point(higher[0].theta)}, where it has no "
            "maximum. This is the best interior maximum."
        )
    return found + words.ambiguity(best)


def _rests_on_few_rows(problem: Problem, best: Peak, rival: Peak) -> bool:
    """Whether a few rows decide the estimate, and without them the next peak would win."""
    count = min(_FEW_ROWS, int(_FEW_SHARE * problem.rows))
    leads = np.sort(problem.terms(best.theta) - problem.terms(rival.theta))
    if not count or leads[:-count].sum() > 0:
        return False
    return bool(np.count_nonzero(best.influences() > _HIGH_INFLUENCE) > 1)


def about_rows_set_aside(words: Wording, aside: list[int]) -> str:
    return (
        f"{len(aside):,} of {words.table.rows:,} rows set aside: {words.rows(aside)}. "
        "This assumes that the others are exact. If all are noisy, the estimate can be off by "
        "many standard errors."
    )


def about_rows_near_a_pole(words: Wording, peak: Peak, count: int) -> str:
    return (
        f"The {count} rows nearest to a pole of the likelihood only bound the estimate: every row "
        f"is explained for {words.region(peak)[1]}. The standard errors and the "
        "log-likelihood come from the other rows."
    )


def about_clusters(groups: int, parameters: int) -> list[str]:
    note = (
        f"There are only {groups} clusters, for {parameters} parameters, so the clustered errors "
        "may be far too small. They need many more clusters than parameters."
    )
    return [note] if groups <= parameters else []


def about_rounding(error: float) -> str:
    return (
        f"Rounding moves the log-likelihood by up to about {error:.2g}, and may move the estimate. "
        "Rewrite `loglik` so that no large terms cancel."
    )
