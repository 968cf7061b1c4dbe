"""Keeps the fit of a mixing honest when its data show noise that the model does not declare.

Sources that end sharply rule noise out, at almost no cost. Otherwise the intervals allow for every
level that the data do, and a failure that noise would explain says so.
"""

import math
from collections.abc import Sequence

import numpy as np

from derivs.data.tables import Array
from derivs.estimate.messages.failures import FitError, refusal
from derivs.estimate.messages.wording import Wording
from derivs.estimate.noise.edges import broadening, highest_level
from derivs.estimate.problem import Problem
from derivs.estimate.solution import Solution
from derivs.model.noise import MAX_NOISY_SOURCES

# A bias grows as the square of the sources' blur, and a standard error falls as the rows' root.
# The product of the two is a risk, which is about the bias in standard errors.
_LEAST_RISK = 0.15
_CLEAR_RISK = 0.8  # which exact sources with soft ends seldom reach
_FEWEST_ROWS = 200  # with fewer, the ends of exact sources look blurred too
_TAIL = 0.5  # a blur, beyond which a source has tails and no ends
_HIGHEST_LEVEL = 0.4
_BROADENED = 3.0  # standard errors
_EVIDENCE = 6.0  # nats
_SLIGHT, _NOTABLE = 0.9, 1.0  # standard errors
_MANY_ROWS = 5  # that only noise explains, beyond which setting them aside biases the rest
_SLACK = 2  # by which one observation may be noisier than the sharpest end allows
_NOISY_SHARE = 0.9  # of the rows that fail


def with_allowance(words: Wording, whole: Problem, solution: Solution) -> Solution:
    """`whole` has the rows that were set aside too."""
    problem, theta, aside = solution.problem, solution.peak.theta, solution.aside
    if not _can_be_noisy(problem):
        return solution
    level, blur = highest_level(problem, theta)
    has_ends = blur < _TAIL
    if has_ends and _risk(problem, blur) < _LEAST_RISK:
        return solution
    if not has_ends and not (problem.model.densities and broadening(problem, theta) > _BROADENED):
        return solution
    # Few fits come here, and this takes long to load.
    from derivs.estimate.noise import supposed
    from derivs.estimate.noise.levels import widest

    problem.stage.text = "allowing for noise"
    level = min(level, _HIGHEST_LEVEL)
    if len(aside) >= _MANY_ROWS and _are_noisy(whole, theta, level, aside.tolist()):
        cause = f"the {len(aside):,} rows to set aside are only just off, so all rows are noisy"
        remedy = f"Leaving them out would bias the estimate. {_how_to_declare(problem)}"
        raise refusal(words, "noise", theta, cause, remedy, aside.tolist())
    scan = supposed.scan(problem, theta, level)
    is_evident = scan is not None and scan.values.max() > scan.values[0] + _EVIDENCE
    if scan is None or not (has_ends or is_evident):
        return solution
    reach, errors = scan.reach(scan.thetas[0]), problem.errors(solution.peak.covariance)
    # Noise also scatters the exact fit, so it may lie far from even the first refit.
    allowance, notes = widest(reach, scan.reach(np.append(theta, 0)))[:, :-1], solution.warnings
    if not is_evident and _risk(problem, blur) < _CLEAR_RISK:
        # So little blur cannot move it further. A refit that does has wandered along a ridge.
        allowance = allowance.clip(-_SLIGHT * errors, _SLIGHT * errors)
    if (worst := np.abs(allowance / errors).max()) > _NOTABLE:
        highest = scan.thetas[0, -1] + reach[1, -1]
        note = (
            f"The data look noisy, by up to {highest:.0%} of each observation's spread, which "
            f"would bias the estimate by up to {worst:.1f} standard errors. The intervals allow "
            f"for that. {_how_to_declare(problem)}"
        )
        notes = [*notes, note]
    return solution._replace(warnings=notes, allowance=allowance)


def blame_noise(error: FitError, problem: Problem, theta: Array) -> None:
    """Give a failure the reason "noise", if the noise that the sources' ends allow explains it."""
    if error.reason not in ("unexplained", "edge") or not _can_be_noisy(problem):
        return
    level, blur = highest_level(problem, theta)
    if error.reason == "edge":
        is_noisy = blur < _TAIL and _risk(problem, blur) > _CLEAR_RISK
    else:
        failing = np.flatnonzero(np.isposinf(problem.tightness(theta))).tolist()
        is_noisy = blur < _TAIL and _are_noisy(problem, theta, level, failing)
    if is_noisy:
        error.reason, error.cause = "noise", f"the data look noisy, and {error.cause}"
        error.remedy = f"{_how_to_declare(problem)} If most rows are exact: {error.remedy}"


def _can_be_noisy(problem: Problem) -> bool:
    model = problem.model
    is_mixing = 0 < len(model.sources) <= MAX_NOISY_SOURCES and not model.forms
    return is_mixing and problem.rows >= _FEWEST_ROWS


def _risk(problem: Problem, blur: float) -> float:
    return blur**2 * math.sqrt(problem.rows)


def _are_noisy(problem: Problem, theta: Array, level: float, rows: Sequence[int]) -> bool:
    from derivs.estimate.noise import supposed

    return (
        bool(rows)
        and supposed.explains(problem, theta, _SLACK * level, rows).mean() >= _NOISY_SHARE
    )


def _how_to_declare(problem: Problem) -> str:
    names = problem.model.observations
    law = f"{names[0]}=normal({names[0]}, SD)"
    return (
        f'Declare the noise under [noise], or with --noise "{law}" for each observation, at your '
        f'instrument\'s level. For shares of a count it is "{",".join(names)}=frequencies(SHOTS)".'
    )
