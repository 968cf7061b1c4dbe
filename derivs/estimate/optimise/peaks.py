"""Climbs to a peak, and certifies it as a maximum or names its flaw."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from derivs.data.tables import Array
from derivs.estimate.optimise.approach import approach, is_large
from derivs.estimate.optimise.ascent import GAIN, SINGULAR, ascend, crawl
from derivs.estimate.optimise.axes import principal_axes, standard_axes
from derivs.estimate.optimise.flaws import Flaw, diagnose
from derivs.estimate.optimise.kinks import standard_steps
from derivs.estimate.problem import Local, Problem, Surface

_ROUNDS = 25
_CLOSE = 2e-6  # nats for each parameter, from which a Hessian is as good as at the top
_CLOSE_DRIFT = 2e-3  # of the curvature from there to the top, beyond which it was not
_ROUGH_GAIN = 0.1  # nats
_ARRIVED = 0.5  # standard errors
_PROBE = 0.01  # standard errors
_KINK_GAIN = 1e-4  # nats, below which a climb at a kink has ended
_LEAST_KINK_FALL = 0.05  # nats, at two standard errors
_SIMPLEX = 0.3, 1e-4  # its size and its precision, in standard errors
_CALLS_PER_PARAMETER = 200
_WIDE_PROBE = 0.1  # standard errors
_NARROW_PROBE = 0.001
_LEAST_FALL = 0.2  # as a share of what the covariance promises
_MOST_FALL = 200
_FALL_SLACK = 0.1
_NOISY_FALL = 0.5  # the logarithm of the most that a fall may be off by
_NEWTON_DECREMENT = 5e-6  # squared and for each parameter, at a maximum
_NEWTON_STEPS, _FEWEST_NEWTON_STEPS = 30, 8  # how far away the Hessian must foretell the gradient
_LEAST_REACH, _WHOLE_REACH = 1e-4, 0.5  # standard errors
_CURVATURE_SLACK = 0.5
_ROUNDING = 1e-12  # of the decrement, relative to the log-likelihood
_HARMLESS_KINK = 1e-6  # nats that a smooth climb may lose


@dataclass(frozen=True, eq=False)
class Peak:
    """Where a climb ended. It is a maximum, with a covariance, only if it has no flaw."""

    theta: Array
    loglik: float
    surface: Surface
    scores: Callable[[Array], Iterable[Array]]
    covariance: Array | None = None
    flaw: Flaw | None = None
    # The parameters that the flaw concerns.
    culprits: Sequence[int] = field(default_factory=list)
    # Whether the likelihood levelled off there, as it does not at a pole.
    is_level: bool = True
    unexplained: int = 0
    # Whether it is a kink, whose covariance comes from the scores and not the Hessian.
    is_corner: bool = False
    # The most that collinearity multiplies a parameter's variance by.
    inflation: float = math.inf
    # How many climbs ended here.
    arrivals: int = 1

    def influences(self) -> Array:
        """How far each row alone moves a maximum, in squared standard errors (Cook's distance)."""
        covariance = np.asarray(self.covariance)
        return np.concatenate([(s * (covariance @ s)).sum(axis=0) for s in self.scores(self.theta)])

    def reflected(self, signs: Array) -> "Peak":
        """The twin of a maximum, for a likelihood that these changes of sign leave as it is."""
        turn = np.outer(signs, signs)

        def surface(theta: Array) -> Local | None:
            local = self.surface(signs * theta)
            return local and Local(local.value, signs * local.gradient, turn * local.hessian)

        def scores(theta: Array) -> Iterable[Array]:
            return (signs[:, None] * block for block in self.scores(signs * theta))

        covariance = turn * np.asarray(self.covariance)
        return Peak(signs * self.theta, self.loglik, surface, scores, covariance)


def climb(problem: Problem, theta: Array) -> Peak:
    """The peak above `theta`, for a model with nothing to learn."""
    if not problem.programs.has_kinks:
        if is_large(problem):
            gain = _CLOSE * len(theta)
            return _climb_smooth(problem, approach(problem, theta, gain), gain)
        return _climb_smooth(problem, theta)
    theta, local, is_level = ascend(problem.evaluate, problem.box, theta, problem.bulk)
    if local is None:
        return nowhere(problem, theta)
    theta, local = past_kinks(problem.evaluate, theta, list(range(len(theta))), problem.slope)
    if (covariance := _certify_corner(problem, theta, local)) is None:
        return _flawed(problem, problem.evaluate, theta, local, is_level)
    # The kinks may be harmless here, or only in how the formula is spelt.
    smooth = _climb_smooth(problem, theta)
    if smooth.loglik > local.value - _HARMLESS_KINK and _falls_as_promised(smooth):
        return smooth
    return Peak(theta, local.value, problem.evaluate, problem.scores, covariance, is_corner=True)


def nowhere(problem: Problem, theta: Array, unexplained: int = 0) -> Peak:
    """The end of a search that found no likelihood at all."""
    flaw: Flaw = "unexplained" if unexplained else "stalled"
    return Peak(
        theta, -np.inf, problem.evaluate, problem.scores, None, flaw, [], False, unexplained
    )


def arrives(problem: Problem, theta: Array, peak: Peak) -> tuple[Array, bool]:
    """Climb most of the way, and say whether that came so near a known maximum as to end there."""
    if is_large(problem):
        theta = approach(problem, theta, _ROUGH_GAIN)
    else:
        theta = ascend(problem.evaluate, problem.box, theta, problem.bulk, None, _ROUGH_GAIN)[0]
    distances = np.abs(theta - peak.theta) / np.sqrt(np.asarray(peak.covariance).diagonal())
    return theta, bool(distances.max() < _ARRIVED)


def _climb_smooth(problem: Problem, theta: Array, gain: float = GAIN) -> Peak:
    theta, local, is_level = ascend(problem.exact, problem.box, theta, problem.bulk, None, gain)
    if local is None:
        return nowhere(problem, theta)
    if (axes := standard_axes(local.hessian)) is not None:
        covariance = axes @ axes.T
        step = covariance @ local.gradient
        inflation = -(covariance.diagonal() * local.hessian.diagonal()).min()
        top, height = theta + step, local.value + step.dot(local.gradient) / 2
        is_inside = SINGULAR * inflation < 1 and problem.box.holds(top)
        drift = _drift(problem, theta, local, axes) if is_inside else math.inf
        if drift < (_CLOSE_DRIFT if gain > GAIN else math.inf):
            return Peak(top, height, problem.exact, problem.scores, covariance, inflation=inflation)
        if gain > GAIN and is_level and is_inside and problem.slope(top):
            return _climb_smooth(problem, top)
    return _flawed(problem, problem.exact, theta, local, is_level)


def _flawed(problem: Problem, surface: Surface, theta: Array, local: Local, is_level: bool) -> Peak:
    flaw, culprits = diagnose(surface, problem.box, theta, local, is_level)
    return Peak(theta, local.value, surface, problem.scores, None, flaw, culprits, is_level)


def spurious(problem: Problem, peak: Peak) -> Peak | None:
    """The peak as a flawed one, if the likelihood's values belie its derivatives there.

    On the way to infinity, as for Student's degrees of freedom, rounding error swamps them both.
    """
    if peak.flaw or peak.is_corner or problem.model.sources:
        return None
    # Where rounding error is large but the peak is real, it shows at one standard error.
    if (np.abs(np.log(_falls(peak, 1))) < _NOISY_FALL).all():
        return None
    # A curved ridge is steep too, but not so close by.
    is_off = (_falls(peak, _WIDE_PROBE) < _LEAST_FALL) | (_falls(peak, _NARROW_PROBE) > _MOST_FALL)
    if not (belied := np.flatnonzero(is_off.any(axis=1))).size:
        return None
    return replace(peak, covariance=None, flaw="flat", culprits=belied.tolist(), is_level=False)


def _falls_as_promised(peak: Peak) -> bool:
    return not peak.flaw and bool((np.abs(_falls(peak, 1).mean(axis=1) - 1) < _FALL_SLACK).all())


def _falls(peak: Peak, reach: float) -> Array:
    """The fall at `reach` standard errors each way, as a share of what the covariance promises.

    Row i moves parameter i, and the others follow. NaN is where there is no likelihood.
    """
    covariance = np.asarray(peak.covariance)
    steps = reach * covariance / np.sqrt(np.diag(covariance))[:, None]
    probes = [[peak.surface(peak.theta + way * step) for way in (1, -1)] for step in steps]
    heights = np.array([[probe.value if probe else np.nan for probe in pair] for pair in probes])
    return (peak.loglik - heights) / (reach**2 / 2)


def _drift(problem: Problem, theta: Array, local: Local, axes: Array) -> float:
    """The share by which the curvature changes in a Newton step. It is infinite if this is no bowl.

    Gradient and Hessian alone can be fooled: along a flat ridge, or on the way to infinity, both
    vanish together. There the Hessian does not foretell the gradient a few Newton steps away.
    """
    newton = local.gradient @ axes
    decrement = newton.dot(newton)
    if decrement > _NEWTON_DECREMENT * len(theta) + _ROUNDING * abs(local.value):
        return math.inf
    lengths = np.abs(newton)
    longest = lengths.max()
    # A move along hundreds of axes at once must still be short in all.
    farthest = max(_FEWEST_NEWTON_STEPS * longest, _WHOLE_REACH / math.sqrt(len(theta)))
    reach = min(max(_NEWTON_STEPS * longest, _LEAST_REACH), farthest)
    move = reach * _askew(len(theta))
    for way in (move,) if problem.is_concave else (move, -move):
        if not (probe := problem.slope(theta + axes @ way)):
            return math.inf
        misses = np.abs((newton - probe[1] @ axes) / way - 1)
        if not misses.max() < _CURVATURE_SLACK:
            return math.inf
    return float(2 * misses.dot(lengths**3) / (reach * decrement)) if decrement else 0.0


@cache
def _askew(size: int) -> Array:
    """A direction that has a share of every axis, and that no symmetry singles out."""
    return np.random.default_rng(0).uniform(0.5, 1.5, size)


def past_kinks(
    surface: Surface,
    theta: Array,
    moving: Sequence[int],
    slope: Callable[[Array], tuple[float, Array] | None] | None = None,
) -> tuple[Array, Local]:
    """Finish a climb without derivatives, which jump at a kink. `slope` is a quicker `surface`."""

    def cost(step: Array) -> float:
        return -found[0] if (found := (slope or surface)(theta + axes @ step)) else 1e300

    local, axes = surface(theta), np.zeros((len(theta), len(moving)))
    assert local is not None
    for _ in range(_ROUNDS):
        axes[moving] = principal_axes(-local.hessian[np.ix_(moving, moving)])[1]
        theta = theta + axes @ crawl(
            cost, np.zeros(len(moving)), *_SIMPLEX, _CALLS_PER_PARAMETER * len(moving)
        )
        before, local = local.value, surface(theta) or local
        if local.value - before < _KINK_GAIN:
            break
    return theta, local


def _certify_corner(problem: Problem, theta: Array, local: Local) -> Array | None:
    """The covariance, if the likelihood falls away from `theta` about as fast as that says."""
    values, axes = principal_axes(problem.information(theta, is_weighted=False))
    if values[0] <= SINGULAR:
        return None
    steps = standard_steps(problem, theta, axes)
    for axis, step in zip((*axes.T, *-axes.T), (*steps.T, *-steps.T), strict=True):
        near, far = problem.slope(theta + _PROBE * axis), problem.slope(theta + 2 * step)
        if (
            not near
            or near[0] > local.value + _KINK_GAIN
            or (far and far[0] > local.value - _LEAST_KINK_FALL)
        ):
            return None
    return steps @ steps.T
