"""Follows the profile likelihood from a doubtful peak, to see if it is flat, rises or falls."""

from dataclasses import replace

import numpy as np

from derivs.data.tables import Array
from derivs.estimate.optimise.ascent import ascend
from derivs.estimate.optimise.axes import principal_axes, standard_axes
from derivs.estimate.optimise.peaks import Peak, climb
from derivs.estimate.problem import Local, Problem

_RESTARTS = 5
_SLOW_GAIN = 0.01  # nats, below which a climb is not resumed
_FALL = 0.02  # nats, from which a profile is not flat
_PROFILE_GAIN = 1e-5  # nats, at which a climb to the profile stops
_STEPS = 12  # each doubles or halves a parameter
_SURE_STEPS = 2  # over which a profile must stay level
_SUDDEN_FALL = 50  # nats in one step
_FALLS = 0.1, 5.0  # nats at one standard error, between which that describes a maximum
_NOISY_DECREMENT = 0.05  # squared standard errors
_MOST_PROFILED = 30  # parameters


def examined(problem: Problem, peak: Peak) -> Peak:
    """A maximum after all, or the peak with the flaw that its profile shows."""
    for _ in range(_RESTARTS):
        if peak.is_level or peak.loglik == -np.inf:
            break
        further = climb(problem, peak.theta)
        if not further.loglik > peak.loglik + _SLOW_GAIN * bool(further.flaw):
            break
        peak = further
    if peak.flaw not in ("flat", "stalled") or (local := problem.evaluate(peak.theta)) is None:
        return peak
    if (covariance := _if_profiles_fall(problem, peak, local)) is not None:
        return replace(peak, covariance=covariance, flaw=None, culprits=[], is_level=True)
    axes = principal_axes(-local.hessian)[1]
    covariance = axes @ axes.T
    sizes = np.where(problem.box.ends > 0, problem.box.room(peak.theta), np.abs(peak.theta))
    suspects = [i for i in peak.culprits or range(len(sizes)) if sizes[i] > 0]
    if not suspects or not local.hessian.any(axis=0).all():
        return peak
    index = max(suspects, key=lambda i: covariance[i, i] / sizes[i] ** 2)
    ridge = covariance[index] / covariance[index, index]
    falls = [_falls(problem, peak, index, ridge, factor) for factor in (2.0, 0.5)]
    if all(falls):
        return replace(peak, flaw="stalled")
    return replace(peak, flaw="flat", culprits=peak.culprits or [index]) if any(falls) else peak


def _if_profiles_fall(problem: Problem, peak: Peak, local: Local) -> Array | None:
    """The covariance, if each parameter's profile falls on both sides about as it says."""
    size = len(peak.theta)
    if problem.programs.has_kinks or size > _MOST_PROFILED:
        return None
    if (axes := standard_axes(local.hessian)) is None:
        return None
    if np.sum((local.gradient @ axes) ** 2) > _NOISY_DECREMENT:
        return None
    covariance = axes @ axes.T
    for index in range(size):
        step = covariance[index] / np.sqrt(covariance[index, index])
        for way in (step, -step):
            height, _ = _profile(problem, index, [peak.theta + way])
            if not _FALLS[0] < local.value - height < _FALLS[1]:
                return None
    return covariance


def _falls(problem: Problem, peak: Peak, index: int, ridge: Array, factor: float) -> bool:
    """Whether the profile does, as one parameter is scaled again and again."""
    box, points = problem.box, [peak.theta]
    is_low = peak.theta - box.low <= box.high - peak.theta
    anchors = np.where(box.ends == 0, 0, np.where(is_low, box.low, box.high))
    for _ in range(_STEPS):
        theta = points[-1]
        move = (factor - 1) * (theta - anchors)
        alone = theta + move * (np.arange(len(theta)) == index)
        if not box.holds(alone):
            break
        guesses = [alone, theta + move, theta + move[index] * ridge]
        if points[1:]:
            guesses.append(theta + factor * (theta - points[-2]))
            guesses.append(box.point(2 * box.free(theta) - box.free(points[-2])))
        for guess in guesses:
            guess[index] = alone[index]
        height, top = _profile(problem, index, guesses)
        # Far out, rounding error spoils a profile that has been level until then.
        if height < peak.loglik - _FALL:
            is_spoilt = len(points) > _SURE_STEPS and height < peak.loglik - _SUDDEN_FALL
            return not is_spoilt
        points.append(top)
    return False


def _profile(problem: Problem, index: int, guesses: list[Array]) -> tuple[float, Array]:
    """The most that the others reach with one parameter held, from the best of the guesses."""
    heights = [found[0] if (found := problem.slope(guess)) else -np.inf for guess in guesses]
    others = [i for i in range(len(guesses[0])) if i != index]
    start = guesses[int(np.argmax(heights))]
    theta, local, _ = ascend(
        problem.evaluate, problem.box, start, problem.bulk, others, _PROFILE_GAIN
    )
    return local.value if local else -np.inf, theta
