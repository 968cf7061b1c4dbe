"""A log-likelihood and a start in; the top of that hill out, with proof that it is a maximum.

SciPy's exact trust-region method climbs in coordinates that keep each parameter in its domain.
It is rescaled by the Hessian's diagonal every few steps, so the data's units do not matter.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy import optimize

from derivs.estimate.coordinates import Box
from derivs.estimate.problem import Local, Problem, Surface
from derivs.estimate.tables import Array

Flaw = Literal["unexplained", "edge", "boundary", "flat", "stalled"]

_ROUNDS, _STEPS = 25, 12
_SINGULAR = 1e-13  # an eigenvalue of the Hessian, scaled to a unit diagonal
_PROBE = 0.01  # standard errors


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


def climb(problem: Problem, theta: Array) -> Peak:
    """The peak above `theta`, for a model with nothing to learn."""
    surface, box = problem.evaluate, problem.box
    theta, local, is_level = ascend(surface, box, theta, problem.rows)
    if local is None:
        return Peak(theta, -np.inf, surface, problem.scores, flaw="stalled", is_level=False)
    if problem.programs.has_kinks:
        theta, local = _crawl(surface, box, theta, local)
        covariance = _certify_corner(surface, theta, local)
        is_level = is_level or covariance is not None
    elif (covariance := _certify(surface, theta, local)) is not None:
        theta = theta + covariance @ local.gradient
    if covariance is not None:
        return Peak(theta, local.value, surface, problem.scores, covariance)
    flaw, culprits = diagnose(surface, box, theta, local, is_level)
    return Peak(theta, local.value, surface, problem.scores, None, flaw, culprits, is_level)


def ascend(
    surface: Surface,
    box: Box,
    theta: Array,
    rows: int,
    moving: Sequence[int] | None = None,
    tolerance: float = 1e-8,
) -> tuple[Array, Local | None, bool]:
    """Climb until a Newton step would gain less than `tolerance`, and say whether that came."""
    chosen = list(range(len(theta)) if moving is None else moving)
    local = surface(theta)
    if local is None or not chosen:
        return theta, local, local is not None
    for _ in range(_ROUNDS):
        hill = _Hill(surface, box, theta, local, rows, chosen, tolerance)
        before, (theta, local) = local.value, hill.climb()
        if hill.is_level or local.value - before <= (1e-4 if hill.is_walled else tolerance):
            break
    return theta, local, hill.is_level


class _Hill:
    """The mean log-likelihood, negated, in free coordinates scaled at `theta`."""

    def __init__(
        self,
        surface: Surface,
        box: Box,
        theta: Array,
        local: Local,
        rows: int,
        chosen: list[int],
        tolerance: float,
    ) -> None:
        self.surface, self.box, self.rows, self.chosen = surface, box[chosen], rows, chosen
        self.theta, self.origin = theta, self.box.free(theta[chosen])
        self.tolerance = tolerance + 1e-14 * abs(local.value)
        self.scale = np.ones(len(chosen))
        widest = np.where(self.box.ends > 0, 3.0, 1e3 * (1 + np.abs(self.origin)))
        curvature = np.abs(np.diag(self._in_free(theta, local).hessian))
        self.scale = np.minimum(widest, 1 / np.sqrt(curvature))
        self.best, self.is_level, self.is_walled = (theta, local), False, False
        self.last = (0 * self.scale).tobytes(), _tipped(self._in_free(theta, local))

    def climb(self) -> tuple[Array, Local]:
        try:
            self._stop_if_level(self.last[1])
            optimize.minimize(
                lambda step: self._at(step).value,
                0 * self.scale,
                method="trust-exact",
                jac=lambda step: self._at(step).gradient,
                hess=lambda step: self._at(step).hessian,
                options={"maxiter": _STEPS, "gtol": 0.0, "max_trust_radius": 1e6},
            )
        # SciPy raises the last of these when its subproblem runs out of iterations.
        except (StopIteration, ValueError, UnboundLocalError):
            pass
        return self.best

    def _at(self, step: Array) -> Local:
        if (key := step.tobytes()) != self.last[0]:
            theta = self.theta.copy()
            theta[self.chosen] = self.box.point(self.origin + self.scale * step)
            local = self.surface(theta)
            free = local and self._in_free(theta, local)
            if not (local and free and np.abs(free.hessian).max() < 1e100):
                free, self.is_walled = Local(np.inf, 0 * self.scale, np.eye(len(step))), True
            elif local.value >= self.best[1].value:
                self.best = theta, local
                self._stop_if_level(free)
            self.last = key, _tipped(free)
        return self.last[1]

    def _in_free(self, theta: Array, local: Local) -> Local:
        first, second = self.box.slopes(theta[self.chosen])
        gradient, factor = local.gradient[self.chosen], first * self.scale
        hessian = local.hessian[np.ix_(self.chosen, self.chosen)] * np.outer(factor, factor)
        hessian += np.diag(gradient * second * self.scale**2)
        return Local(-local.value / self.rows, gradient * factor / -self.rows, hessian / -self.rows)

    def _stop_if_level(self, free: Local) -> None:
        values, vectors = np.linalg.eigh(free.hessian)
        gain = np.sum((free.gradient @ vectors) ** 2 / np.maximum(np.abs(values), _SINGULAR)) / 2
        # At a saddle the gain is small too, but there is a way down.
        if gain * self.rows < self.tolerance and values[0] > -1e-6:
            self.is_level = True
            raise StopIteration


def _tipped(free: Local) -> Local:
    """Exactly on a saddle, as symmetric starts are, SciPy needs to be told which way to fall."""
    if np.abs(free.gradient).max() > 1e-6:
        return free
    values, vectors = np.linalg.eigh(free.hessian)
    return (
        free._replace(gradient=free.gradient + 1e-3 * vectors[:, 0]) if values[0] < -1e-3 else free
    )


def principal_axes(information: Array) -> tuple[Array, Array]:
    """The eigenvalues at a unit diagonal, and as columns the steps of one standard error."""
    scale = np.sqrt(np.abs(np.diag(information)))
    scale = np.where(scale > 1e-150, scale, 1.0)
    values, vectors = np.linalg.eigh(information / np.outer(scale, scale))
    return values, vectors / np.sqrt(np.maximum(np.abs(values), _SINGULAR)) / scale[:, None]


def _certify(surface: Surface, theta: Array, local: Local) -> Array | None:
    """The covariance, if the likelihood is a downward bowl around `theta`.

    Gradient and Hessian alone can be fooled: along a curved ridge, or on the way to infinity, both
    vanish together. There the Hessian is quite another a few Newton steps away.
    """
    values, axes = principal_axes(-local.hessian)
    newton = local.gradient @ axes
    if values[0] <= _SINGULAR or newton @ newton > 1e-5 + 1e-12 * abs(local.value):
        return None
    reach = max(30 * float(np.linalg.norm(newton)), 1e-4)
    step = reach * axes @ np.random.default_rng(0).uniform(0.5, 1.5, len(theta))
    for probe in (surface(theta + step), surface(theta - step)):
        if probe is None or not np.isfinite(curvature := -axes.T @ probe.hessian @ axes).all():
            return None
        if np.abs(np.linalg.eigvalsh(curvature) - 1).max() > 0.75:
            return None
    return axes @ axes.T


def _crawl(surface: Surface, box: Box, theta: Array, local: Local) -> tuple[Array, Local]:
    """Finish without derivatives, which jump at a kink."""

    def cost(step: Array) -> float:
        return -found.value if (found := surface(theta + axes @ step)) else 1e300

    zero = np.zeros(len(theta))
    for _ in range(_ROUNDS):
        axes = principal_axes(-local.hessian)[1]
        simplex = np.vstack([zero, 0.3 * np.eye(len(theta))])
        options = {"initial_simplex": simplex, "xatol": 1e-4, "fatol": 1e-6, "adaptive": True}
        theta = theta + axes @ optimize.minimize(cost, zero, (), "Nelder-Mead", options=options).x
        before, local = local.value, surface(theta) or local
        if local.value - before < 1e-4:
            break
    return theta, local


def _certify_corner(surface: Surface, theta: Array, local: Local) -> Array | None:
    """The covariance, if the likelihood falls away from `theta` about as fast as that says."""
    values, axes = principal_axes(-local.hessian)
    for step in (*axes.T, *-axes.T):
        near, far = surface(theta + _PROBE * step), surface(theta + 2 * step)
        if not near or near.value > local.value + 1e-4 or (far and far.value > local.value - 0.05):
            return None
    return axes @ axes.T if values[0] > _SINGULAR else None


def diagnose(
    surface: Surface, box: Box, theta: Array, local: Local, is_level: bool
) -> tuple[Flaw, list[int]]:
    """Why `theta` is not a maximum, and the parameters concerned."""
    values, axes = principal_axes(-local.hessian)
    errors, room = np.linalg.norm(axes, axis=1), box.room(theta)
    if idle := np.flatnonzero((local.gradient == 0) & (local.hessian == 0).all(axis=0)).tolist():
        return "flat", idle
    outwards = np.where(theta - box.low <= room, -local.gradient, local.gradient)
    nearness = 1e-2 if is_level else np.where(box.ends == 2, 1e-3, 1e-6)
    is_near = room < np.minimum(box.high - box.low, 1) * nearness
    is_pressed = (outwards * errors > 1e-2) | (room < 2 * _PROBE * errors) & (values[0] > 1e-8)
    if pinned := np.flatnonzero(is_near & (is_pressed | (room < 1e-6) & (outwards > 0))).tolist():
        return "boundary", pinned
    if not is_level:
        reach = np.minimum(room / 2, 1e-2 * (np.abs(theta) + 1e-3))
        steps = np.diag(np.sign(local.gradient) * reach)
        if blocked := [i for i, step in enumerate(steps) if surface(theta + step) is None]:
            return "edge", blocked
    if is_level or np.abs(values).min() <= _SINGULAR:
        return "flat", loose_parameters(-local.hessian, theta)
    return "stalled", np.flatnonzero(np.abs(local.gradient) * errors > 1e-3).tolist()


def loose_parameters(information: Array, theta: Array) -> list[int]:
    """The parameters that take part in the weakest directions."""
    values, axes = principal_axes(information)
    shares = np.abs(axes * np.sqrt(np.abs(np.diag(information)))[:, None])
    weakest = np.abs(values) <= max(1e-6, np.abs(values).min())
    vague = np.linalg.norm(axes, axis=1) > 30 * np.maximum(np.abs(theta), 1)
    if values.min() > 1e-6 and vague.any():
        return np.flatnonzero(vague).tolist()
    in_weakest = (shares > 0.05 * shares.max(axis=0))[:, weakest].any(axis=1)
    return np.flatnonzero(in_weakest | (np.diag(information) == 0)).tolist()
