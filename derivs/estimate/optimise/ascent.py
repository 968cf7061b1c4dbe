"""Maximises a log-likelihood locally, from one start.

Newton's steps are taken for as long as they deliver. Otherwise a trust region guards them, in
coordinates that keep each parameter in its domain. These are scaled by the Hessian's diagonal,
so the data's units do not matter.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import lapack

from derivs.compiled.coordinates import Box
from derivs.data.tables import Array
from derivs.estimate.problem import Local, Surface

SINGULAR = 1e-13  # an eigenvalue of the Hessian, scaled to a unit diagonal
_STEPS = 200
_PATIENCE = 12  # steps, after which a climb must have gained something
GAIN = 1e-8  # nats
_GAIN_AT_EDGE = 1e-4
_ROUNDING = 1e-14  # of a log-likelihood, relative to it
_NEWTON_ROOM = 0.5  # the share of the way to an end of the domain that a Newton step may go
_NEWTON_SHARES = 1.0, 0.4  # of its step, which are tried in turn
_WIDEST_BOUNDED_SCALE = 3.0  # in free coordinates
_WIDEST_RELATIVE_SCALE = 1e3
_SCALE_GROWTH = 2  # at most, in one step
_POOR, _GOOD = 0.1, 0.5  # shares of the gain that a step promised
_SHRINK, _GROW = 4, 2.5  # factors of the radius
_RADII = 1e-14, 1e6
_RADIUS_SLACK = 1.1
_DAMPING_ROUNDS = 20
_NEGATIVE_CURVATURE = 1e-6  # beyond which a level point is a saddle
_NUDGE = 1e-6  # off a saddle, relative to its curvature


def ascend(
    surface: Surface,
    box: Box,
    theta: Array,
    rows: int,
    moving: Sequence[int] | None = None,
    tolerance: float = GAIN,
) -> tuple[Array, Local | None, bool]:
    """Climb until a Newton step would gain less than `tolerance`, and say whether that came.

    If only some parameters are `moving`, the derivatives that it returns are by those.
    """
    if moving is not None:
        return _ascend_in(list(moving), surface, box, theta, rows, tolerance)
    if (local := surface(theta)) is None or not len(theta):
        return theta, local, local is not None
    climb = _Climb(surface, box, theta, local, rows, tolerance)
    before, is_smooth = local.value, True
    for count in range(1, _STEPS + 1):
        is_smooth = (is_smooth and climb.newton_step()) or climb.guarded_step()
        if climb.is_level or climb.radius < _RADII[0]:
            break
        if count % _PATIENCE == 0:
            if climb.local.value - before <= (_GAIN_AT_EDGE if climb.met_edge else tolerance):
                break
            before, climb.met_edge = climb.local.value, False
    return climb.theta, climb.local, climb.is_level


def _ascend_in(
    moving: list[int], surface: Surface, box: Box, theta: Array, rows: int, tolerance: float
) -> tuple[Array, Local | None, bool]:
    block = np.ix_(moving, moving)

    def placed(part: Array) -> Array:
        whole = theta.copy()
        whole[moving] = part
        return whole

    def section(part: Array) -> Local | None:
        local = surface(placed(part))
        return local and Local(local.value, local.gradient[moving], local.hessian[block])

    part, local, is_level = ascend(section, box[moving], theta[moving], rows, None, tolerance)
    return placed(part), local, is_level


def newton_step(gradient: Array, hessian: Array, ridge: float = SINGULAR) -> Array | None:
    """The step to the top of the quadratic, if that has one."""
    # Transposed, it is in the order that LAPACK works on in place.
    bend = (hessian * _negated_with_ridge(len(gradient), ridge)).T
    _, step, failure = lapack.dposv(bend, gradient, lower=True, overwrite_a=True)
    return None if failure else step


@cache
def _negated_with_ridge(size: int, ridge: float) -> Array:
    # Without the ridge, rounding error would decide how far a step goes along a flat direction.
    return -(1 + ridge * np.eye(size))


class _Climb:
    def __init__(
        self, surface: Surface, box: Box, theta: Array, local: Local, rows: int, tolerance: float
    ) -> None:
        self.surface, self.box, self.rows, self.tolerance = surface, box, rows, tolerance
        self.theta, self.local = theta, local
        self.is_level = self.met_edge = False
        self.radius = 1.0
        self._scale: Any = np.inf
        self._model: _Quadratic | None = None

    def newton_step(self) -> bool:
        """Whether it was taken, or is too small to be needed."""
        local = self.local
        if (step := newton_step(local.gradient, local.hessian)) is None:
            return False
        if self._is_negligible(gain := step.dot(local.gradient) / 2):
            return True
        if not self.box.holds(self.theta + step / _NEWTON_ROOM):
            return False
        for share in _NEWTON_SHARES:
            if (trial := self.surface(theta := self.theta + share * step)) is None:
                break
            if trial.value - local.value >= _POOR * gain * share * (2 - share):
                self.theta, self.local, self._model = theta, trial, None
                return True
        return False

    def guarded_step(self) -> bool:
        """Try one step within the radius. Returns whether it was a good one, and not cut short."""
        model = self._model = self._model or self._quadratic()
        # At a saddle the gain is small too, but there is a way up.
        if not model.is_saddle and self._is_negligible(self.rows * model.newton_gain):
            return True
        step, curvatures, promised = model.step(self.radius)
        length, promised = math.sqrt(step.dot(step)), self.rows * promised
        theta, trial = self._trial(model, step)
        if trial and trial.value - self.local.value < _GOOD * promised:
            # Along a curved ridge a straight step falls off the side. This climbs back onto it.
            back = model.across(step, curvatures, trial.gradient * self.box.slopes(theta)[0])
            if back.dot(back) < length**2:
                other, second = self._trial(model, step + back)
                if second and second.value > trial.value:
                    theta, trial = other, second
        gain = trial.value - self.local.value if trial else -np.inf
        is_whole = length < self.radius / _RADIUS_SLACK
        if not gain > _POOR * promised:
            self.radius = min(self.radius, length) / _SHRINK
        elif gain > _GOOD * promised:
            self.radius = min(max(self.radius, _GROW * length), _RADII[1])
        if trial and gain > 0:
            self.theta, self.local, self._model = theta, trial, None
        return is_whole and gain > _GOOD * promised

    def _is_negligible(self, gain: float) -> bool:
        self.is_level = gain < self.tolerance + _ROUNDING * abs(self.local.value)
        return self.is_level

    def _trial(self, model: "_Quadratic", step: Array) -> tuple[Array, Local | None]:
        theta = self.box.point(model.origin + model.axes @ step)
        trial = self.surface(theta)
        self.met_edge |= trial is None
        return theta, trial

    def _quadratic(self) -> "_Quadratic":
        box, (_, gradient, hessian) = self.box, self.local
        origin, (first, second) = box.free(self.theta), box.slopes(self.theta)
        bend = (hessian * first * first[:, None] + np.diag(gradient * second)) / -self.rows
        widest = np.where(
            box.ends > 0,
            _WIDEST_BOUNDED_SCALE / max(self.radius, 1),
            _WIDEST_RELATIVE_SCALE * (1 + np.abs(origin)),
        )
        # A diagonal entry may pass through 0, which says nothing about the parameter's scale.
        natural = np.minimum(np.abs(bend.diagonal()) ** -0.5, _SCALE_GROWTH * self._scale)
        self._scale = np.minimum(natural, _WIDEST_RELATIVE_SCALE * (1 + np.abs(origin)))
        return _Quadratic(origin, np.minimum(widest, natural), gradient * first, bend, self.rows)


class _Quadratic:
    """The mean log-likelihood near `origin`, along the scaled Hessian's eigenvectors."""

    def __init__(
        self, origin: Array, scale: Array, gradient: Array, bend: Array, rows: int
    ) -> None:
        values, vectors, _ = lapack.dsyevd(bend * scale * scale[:, None])
        self.origin, self.axes, self.rows = origin, vectors * scale[:, None], rows
        self.values = np.where(np.abs(values) < SINGULAR, SINGULAR, values)
        self.slopes = gradient @ self.axes / rows
        self.is_saddle = self.values[0] < -_NEGATIVE_CURVATURE
        self.newton_gain = self.slopes.dot(self.slopes / np.abs(self.values)) / 2

    def step(self, radius: float) -> tuple[Array, Array, float]:
        """The best within the radius, as Moré and Sorensen find it.

        Also returns the damped curvatures that give it, and its gain.
        """
        slopes, least = self.slopes.copy(), min(self.values[0], 0.0)
        slopes[0] = math.copysign(max(abs(slopes[0]), -least * radius * _NUDGE), slopes[0])
        curvatures = self.values - least
        curvatures += max((np.abs(slopes) / radius - curvatures).max(), 1e-300)
        for _ in range(_DAMPING_ROUNDS):
            step = slopes / curvatures
            square = step.dot(step)
            if not (excess := math.sqrt(square) / radius) > _RADIUS_SLACK:
                break
            curvatures = curvatures + (excess - 1) * square / step.dot(step / curvatures)
        return step, curvatures, step.dot(self.slopes - self.values * step / 2)

    def across(self, step: Array, curvatures: Array, gradient: Array) -> Array:
        """The best move at right angles to `step`, from where the gradient is the one given."""
        move, along = gradient @ self.axes / (self.rows * curvatures), step / curvatures
        return move - along * (step.dot(move) / step.dot(along))


def crawl(
    cost: Callable[[Array], float], start: Array, size: float, precision: float, most: int
) -> Array:
    """A minimum by at most `most` values alone, from a simplex of the given size."""
    # Few fits come here, and this takes long to load.
    from scipy import optimize

    options: Any = {"initial_simplex": start + size * np.eye(len(start) + 1, len(start), -1)}
    options |= {"xatol": precision, "fatol": np.inf, "maxfev": most, "adaptive": len(start) > 2}
    return optimize.minimize(cost, start, method="Nelder-Mead", options=options).x
