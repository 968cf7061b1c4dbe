"""Climbs a marginal likelihood, and certifies its top.

θ and the learned densities climb together, steered by the outer product of the rows' scores.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from derivs.data.tables import Array
from derivs.estimate.noise.identifiability import unidentified
from derivs.estimate.noise.marginal import Marginal, Sums
from derivs.estimate.optimise.axes import principal_axes, standard_axes
from derivs.estimate.optimise.descent import descend
from derivs.estimate.optimise.flaws import diagnose
from derivs.estimate.optimise.peaks import Peak
from derivs.estimate.problem import Local

GAIN = 0.05  # nats, at which a climb with a learned density ends
_DECLARED_GAIN = 1e-4
_ROUNDS, _STEPS = 8, 8
_RIDGE = 1e-10
_BOUNDED_REACH, _COEFFICIENT_REACH = 1.0, 5.0  # of one step
_ENOUGH_ROWS, _LEVEL = 10, 0.975
# These are in standard errors.
NEAR = 3
_PROBE = 0.2
_NEWTON = 0.5  # the last step, which is taken on trust
_UNFORETOLD = 0.2  # nats for each of them, by which a slope may belie the values


class Remainder(NamedTuple):
    """What finer rules add to a log-likelihood near its top."""

    value: float
    gradient: Array


class Summit:
    """A point of a marginal likelihood, at or on the way to a maximum."""

    def __init__(self, marginal: Marginal, point: Array, sums: Sums) -> None:
        self.marginal, self.point, self.sums = marginal, point, sums
        self.size, self.theta = marginal.size, point[: marginal.size]
        self.value, self.gradient = sums.value, sums.gradient

    @staticmethod
    def at(marginal: Marginal, point: Array) -> "Summit | None":
        return (sums := marginal(point)) and Summit(marginal, point, sums)

    @cached_property
    def information(self) -> Array:
        matrix = self.sums.information + self.marginal.penalty(self.point).information
        return matrix + np.diag(_RIDGE * np.abs(matrix.diagonal()) + 1e-100)

    @cached_property
    def axes(self) -> Array:
        """Steps of one rough standard error in θ, with the densities following."""
        columns: Any = np.linalg.solve(self.information, np.eye(len(self.point), self.size))
        return columns @ principal_axes(columns[: self.size])[1]

    @property
    def covariance(self) -> Array:
        """A rough one."""
        return self.axes[: self.size] @ self.axes[: self.size].T

    @cached_property
    def unidentified(self) -> list[int]:
        return unidentified(self.marginal, self.theta, self.information, self.covariance)

    @cached_property
    def widening(self) -> Array:
        """Student's factor for each standard error that rests on few rows.

        Those do where the noise blurs only a few rows across the end of a source's domain.
        """
        if not self.marginal.modes.faint_ends(self.theta):
            return np.ones(self.size)
        influence = self.axes[: self.size] @ self.axes.T
        squares = np.hstack([influence @ x.scores for x in self.marginal.rows(self.point)]) ** 2
        rows = squares.sum(axis=1) ** 2 / (squares**2).sum(axis=1)
        return np.fmax(special.stdtrit(rows, _LEVEL) / special.stdtrit(_ENOUGH_ROWS, _LEVEL), 1)

    def is_near(self, theta: Array) -> bool:
        return bool((np.abs(self.theta - theta) < NEAR * self.covariance.diagonal() ** 0.5).all())

    def climbed(
        self, gain: float = 0.0, rounds: int = _ROUNDS, held: Sequence[int] = ()
    ) -> "Summit":
        """The parameters that are `held` stay as they are."""
        gain = gain or (GAIN if self.marginal.splines else _DECLARED_GAIN)
        summit = self
        for _ in range(rounds):
            before, summit = summit, summit._round(gain, held)
            if summit.value - before.value < gain:
                break
        return summit

    def with_counts(self, counts: Sequence[int]) -> "Summit | None":
        if tuple(counts) == self.marginal.counts:
            return self
        return Summit.at(self.marginal.with_counts(counts), self.point)

    def _round(self, gain: float, held: Sequence[int]) -> "Summit":
        box, size, best = self.marginal.problem.box, self.size, self
        is_held = np.isin(np.arange(size), held)

        def slopes(theta: Array) -> Array:
            return np.concatenate([box.slopes(theta)[0] * ~is_held, np.ones(len(start) - size)])

        def loss(free: Array) -> tuple[float, Array]:
            nonlocal best
            theta = np.where(is_held, self.theta, box.point(free[:size]))
            point = np.concatenate([theta, free[size:]])
            found = self if free is start else Summit.at(self.marginal, point)
            if found is None:
                return np.inf, free
            best = found if found.value > best.value else best
            return -found.value, -found.gradient * slopes(found.theta)

        start = np.concatenate([box.free(self.theta), self.point[size:]])
        factor, reach = slopes(self.theta), np.full(len(start), _COEFFICIENT_REACH)
        reach[:size] = np.where(box.ends > 0, _BOUNDED_REACH, np.inf)
        # A parameter that presses on an end would otherwise take all of each step.
        bend = self.information * np.outer(factor, factor) + np.diag(reach**-2 * 1e-2)
        bend[:size, :size] += np.diag(np.abs(self.gradient * factor / reach)[:size] + is_held)
        inverse = np.linalg.inv(bend)
        gradient = self.gradient * factor
        if gradient @ inverse @ gradient > 2 * gain:
            descend(loss, start, inverse.dot, _STEPS, gain, reach, gain)
        return best


def certified(summit: Summit, remainder: Remainder | None) -> Peak:
    """The peak in θ, with the densities profiled out."""
    size, box = summit.size, summit.marginal.problem.box
    remainder = remainder or Remainder(0.0, 0 * summit.gradient)
    rough = _Profile(summit, summit.axes @ summit.axes[:size].T, remainder)
    failed = Peak(summit.theta, summit.value + remainder.value, rough, rough.scores)
    if summit.unidentified:
        return replace(failed, flaw="flat", culprits=summit.unidentified)
    is_widened = summit.widening.max() > 1
    # The few rows may lean on an edge that the learned density has made up.
    if is_widened and summit.marginal.splines.keys() & summit.marginal.modes.faint_ends(
        summit.theta
    ):
        return replace(failed, flaw="edge")
    if (columns := _inverse_hessian(summit)) is not None:
        profile = _Profile(summit, columns, remainder)
        own, local = summit.gradient @ columns, profile.local(summit)
        step = columns[:size] @ local.gradient
        if -own @ local.hessian @ own < _NEWTON**2 and box.holds(summit.theta + step):
            covariance = _sandwich(summit, columns) if summit.marginal.splines else columns[:size]
            covariance = covariance * np.outer(summit.widening, summit.widening)
            height = local.value + step.dot(local.gradient) / 2
            return Peak(summit.theta + step, height, profile, profile.scores, covariance)
    flaw, culprits = diagnose(rough, box, summit.theta, rough.local(summit), is_level=True)
    if flaw != "boundary" and is_widened:
        flaw = "edge"
    return replace(failed, flaw=flaw, culprits=culprits)


def _sandwich(summit: Summit, columns: Array) -> Array:
    """θ's covariance, for a learned density is never quite right."""
    # Each coefficient both takes up some of the scores' spread, and adds to that of the estimate.
    freedom = (1 + len(summit.point) / summit.marginal.problem.rows) ** 2
    return freedom * columns.T @ summit.information @ columns


class _Profile:
    """The `Surface` in θ. It takes θ's columns of the inverse of the negated Hessian."""

    def __init__(self, summit: Summit, columns: Array, remainder: Remainder) -> None:
        self._summit, self._hessian = summit, -linalg.pinvh(columns[: summit.size], rtol=0)
        # How the whole point follows θ.
        self._ridge = -columns @ self._hessian
        self._rise, self._tilt = remainder.value, remainder.gradient @ self._ridge

    def __call__(self, theta: Array) -> Local | None:
        found = Summit.at(self._summit.marginal, self._point(theta))
        if found and found.marginal.splines:
            found = found.climbed(held=range(len(theta)))
        return self.local(found) if found else None

    def local(self, summit: Summit) -> Local:
        value = summit.value + self._rise + self._tilt @ (summit.theta - self._summit.theta)
        return Local(value, summit.gradient @ self._ridge + self._tilt, self._hessian)

    def scores(self, theta: Array) -> Iterator[Array]:
        """Less what the densities' scores explain."""
        blocks = self._summit.marginal.rows(self._point(theta))
        return (self._ridge.T @ rows.scores for rows in blocks)

    def _point(self, theta: Array) -> Array:
        point = self._summit.point + self._ridge @ (theta - self._summit.theta)
        return np.concatenate([theta, point[len(theta) :]])


def _inverse_hessian(summit: Summit) -> Array | None:
    """θ's columns of it, negated, from probes along θ and where the densities then lag."""
    size, directions = summit.size, summit.axes
    if summit.marginal.problem.programs.has_kinks:
        # The gradient jumps as nodes cross a kink, and the scores' outer product does not.
        return directions @ directions[:size].T
    if (bends := _bends(summit, directions)) is None:
        return None
    if summit.marginal.splines:
        own = summit.information[size:, size:]
        lags: Any = np.linalg.solve(own, bends[size:])
        lags = np.vstack([np.zeros((size, size)), lags @ principal_axes(lags.T @ own @ lags)[1]])
        if (more := _bends(summit, lags)) is None:
            return None
        directions, bends = np.hstack([directions, lags]), np.hstack([bends, more])
    curvature = directions.T @ bends
    if (axes := standard_axes(-(curvature + curvature.T) / 2)) is None:
        return None
    return directions @ axes @ (directions[:size] @ axes).T


def _bends(summit: Summit, directions: Array) -> Array | None:
    """How the gradient falls along each. None if the values belie it, as they do at a jump."""
    found = []
    for direction in directions.T:
        # One row may change its mode on the way, but hardly one on each side.
        for reach in (_PROBE, -_PROBE):
            if probe := summit.marginal(summit.point + reach * direction):
                foretold = reach * (probe.gradient + summit.gradient) @ direction / 2
                if abs(probe.value - summit.value - foretold) < _UNFORETOLD * _PROBE:
                    found.append((summit.gradient - probe.gradient) / reach)
                    break
        else:
            return None
    return np.array(found).T
