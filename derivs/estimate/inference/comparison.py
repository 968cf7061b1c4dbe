"""Tests a fit against a smaller one, by the ratio of their likelihoods."""

from typing import NamedTuple

import numpy as np

from derivs.data.tables import Table
from derivs.errors import InputError
from derivs.estimate.prepare.task import Task

_ROUNDING = 1e-3  # nats by which the smaller fit may seem better


class Comparison(NamedTuple):
    """Twice the gain in log-likelihood, its degrees of freedom, and the chance of one as large."""

    statistic: float
    df: int
    p_value: float


class Fitted(NamedTuple):
    task: Task
    table: Table
    loglik: float


def likelihood_ratio(larger: Fitted, smaller: Fitted) -> Comparison:
    from scipy.special import chdtrc

    for task, _, _ in (larger, smaller):
        programs = task.problem.programs
        if programs.learned or programs.penalty or task.options.cluster is not None:
            cause = "the test does not hold with a learned density, a penalty, a prior or clusters"
            raise InputError(cause, "Judge the extra parameters by their intervals.")
    if difference := _difference(larger, smaller):
        raise InputError(f"the fits are on different rows: {difference}", "Fit both to the same.")
    sizes = len(larger.task.layout.free), len(smaller.task.layout.free)
    if sizes[0] <= sizes[1]:
        cause = f"the other fit has {sizes[1]} free parameters, and this one {sizes[0]}"
        raise InputError(cause, "Call `compare` on the larger fit.")
    if (gain := larger.loglik - smaller.loglik) < -_ROUNDING:
        cause = f"the smaller fit is better, by {-gain:.3g}, so it is no special case of this one"
        raise InputError(cause, "Check that both likelihoods keep the same constants.")
    statistic, df = 2 * max(gain, 0.0), sizes[0] - sizes[1]
    return Comparison(statistic, df, float(chdtrc(df, statistic)))


def _difference(a: Fitted, b: Fitted) -> str:
    if a.table.rows != b.table.rows:
        return f"one has {a.table.rows:,} and the other {b.table.rows:,}"
    weights = [x.table.columns.get(x.task.options.weights or "", 1) for x in (a, b)]
    if np.any(weights[0] != weights[1]):
        return "their weights differ"
    ours, theirs = _by_name(a.table), _by_name(b.table)
    for name in [name for name in ours if name in theirs]:
        if ours[name].dtype == theirs[name].dtype and not np.array_equal(ours[name], theirs[name]):
            return f"the column `{name}` differs"
    if a.table.given == b.table.given and np.any(a.table.kept != b.table.kept):
        return "they leave out different ones"
    return ""


def _by_name(table: Table) -> dict[str, np.ndarray]:
    """Arrays with no names for their columns are alike only if they have one shape."""
    plain = {name: array for name, array in table.columns.items() if name not in table.labels}
    return table.by_label() | {f"{x}{list(a.shape[1:]) or ''}": a for x, a in plain.items()}
