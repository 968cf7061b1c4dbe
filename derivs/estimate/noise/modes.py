"""Finds each row's mode, under a guide that is fixed at the first θ."""

import copy
from typing import Any

import numpy as np

from derivs.compiled.coordinates import Box
from derivs.data.tables import Array
from derivs.estimate.noise.kernels import kernels_for
from derivs.estimate.problem import Problem

_STEPS = 60
_FIRST_WIDENING = 5  # of the guide, before any mode is known
_NORMAL_QUARTILES = 1.349
# These are in a source's spreads.
_INSIDE = 1e-3  # by which a start keeps from an end
_FAR = 3  # from the middle
_SLACK = 1  # by which a learned source may leave its domain
_TRIED_ROWS = 64
_MOST_DISTORTION = 5  # of the Jacobian, from the middle of a source to beyond its end
_BLURRED, _FEW_ROWS = 3, 100  # deviations from an end, and rows within them


class Modes:
    """Each search starts from the modes at the first θ, so no call depends on another."""

    _last: tuple[list[float], Array]

    def __init__(self, problem: Problem, theta: Array, power: float = 1.0) -> None:
        self.problem, self.power, self._kernels = problem, power, kernels_for(problem.model)
        self.columns = [np.ascontiguousarray(x) for x in problem.columns.values()]
        self.box = Box.of(problem.model.sources.values())
        rough = self._solved(theta, self._exact_sources(theta))
        self._middle, self._spread = _middles_and_spreads(rough)
        self.box = self._loosened(theta, rough)
        self._anchor(theta, rough)

    def __call__(self, theta: Array) -> Array:
        """Shaped (sources, rows)."""
        if self._last[0] != theta.tolist():
            self._last = theta.tolist(), self._solved(theta, self._first)
        return self._last[1]

    @property
    def guide(self) -> list[float]:
        table = np.column_stack([self._middle, self._spread, self.box.low, self.box.high])
        return [self.power, *table.ravel().tolist()]

    def anchored(self, theta: Array) -> "Modes":
        """With each row's best mode at θ to start from."""
        other = copy.copy(self)
        other._anchor(theta, self(theta))
        return other

    def take(self, rows: np.ndarray) -> "Modes":
        other = copy.copy(self)
        other.problem, other.columns = self.problem.take(rows), [x[rows] for x in self.columns]
        other._first = self._first.take(rows, axis=1)
        other._last = self._last[0], self._last[1].take(rows, axis=1)
        return other

    def motions(self, theta: Array) -> Array:
        """ds/dθ, with the exact observations held: (sources, parameters, rows)."""
        rates = self._kernels.rates(*self._arguments(theta))
        return np.reshape(rates, (-1, len(theta), self.problem.rows))

    def misses(self, theta: Array) -> Array:
        """How many nats each row's measurements lose at its mode."""
        return self._kernels.misses(*self._arguments(theta))[0]

    def exact(self, theta: Array) -> Problem:
        """With the observations that the modes mix to."""
        problem, found = self.problem, self._kernels.exact(*self._arguments(theta))
        columns = dict(zip(problem.model.observations, found, strict=True))
        return Problem(problem.programs, {**problem.arrays, **columns}, problem.stage)

    def faint_ends(self, theta: Array) -> list[int]:
        """The sources with an end that the noise takes a few rows across, and no more."""
        layout = self._kernels.layout(*self._arguments(theta), *self.guide)
        deviations = np.array([layout[k * (k + 3) // 2] for k in range(len(self._first))])
        gaps = np.abs(self(theta) - np.array([self.box.low, self.box.high])[..., None])
        counts = (gaps < _BLURRED * deviations).sum(axis=-1)
        return np.flatnonzero(((counts > 0) & (counts < _FEW_ROWS)).any(axis=0)).tolist()

    def _arguments(self, theta: Array) -> list[Any]:
        return [*self(theta), *self.columns, *theta.tolist()]

    def _anchor(self, theta: Array, starts: Array) -> None:
        """Noise with long tails gives a far row a second mode, among the typical sources."""
        found = self._solved(theta, starts)
        distances = np.abs((found.T - self._middle) / self._spread).max(axis=1)
        if len(far := np.flatnonzero(distances > _FAR)):
            others = self._solved(theta, found[:, np.full(len(far), distances.argmin())], far)
            is_higher = self._heights(theta, others, far) > self._heights(theta, found[:, far], far)
            found[:, far[is_higher]] = others[:, is_higher]
        self._first, self._last = found, (theta.tolist(), found)

    def _heights(self, theta: Array, modes: Array, rows: Any = ...) -> Array:
        known = [*(column[rows] for column in self.columns), *theta.tolist(), *self.guide]
        return self._kernels.step(*modes, *known, np.zeros(modes.shape[1]))[-1]

    def _solved(self, theta: Array, starts: Array, rows: Any = ...) -> Array:
        known: list[Any] = [*(x[rows] for x in self.columns), *theta.tolist(), *self.guide]
        active, found = np.arange(starts.shape[1]), np.array(starts, order="C")
        modes, rate = [*found], np.ones(len(active))
        for _ in range(_STEPS):
            *modes, rate, _ = self._kernels.step(*modes, *known, rate)
            # Finished rows stay put, so they are taken out only once that pays.
            if 4 * np.count_nonzero(going := rate > 0) <= len(active):
                found[:, active] = modes
                active, rate, *modes = (x[going] for x in (active, rate, *modes))
                known = [x[going] if np.ndim(x) else x for x in known]
                if not len(active):
                    break
        found[:, active] = modes
        return found

    def _exact_sources(self, theta: Array) -> Array:
        """Or typical ones, in a row that has none. It also sets a first, wide guide."""
        box, found, guides = self.box, [], []
        for k, values in enumerate(self.problem.inverter.anywhere(theta).values()):
            inside = values[(values > box.low[k]) & (values < box.high[k])]
            middle, spread = _middles_and_spreads(inside) if len(inside) > 1 else (box.centre[k], 0)
            spread = spread or min(box.high[k] - box.low[k], 1.0)
            guides.append((middle, _FIRST_WIDENING * spread))
            ends = box.low[k] + _INSIDE * spread, box.high[k] - _INSIDE * spread
            found.append(np.where(np.isfinite(values), values.clip(*ends), middle))
        self._middle, self._spread = np.array(guides).T
        heights = self._heights(theta, starts := np.array(found))
        is_sound = np.isfinite(heights)
        typical = np.argsort(np.where(is_sound, -heights, np.inf))[is_sound.sum() // 4]
        return np.where(is_sound, starts, starts[:, [typical]])

    def _loosened(self, theta: Array, modes: Array) -> Box:
        """With more room for each learned source, wherever the mixing carries on past an end.

        An end gives a spline a sharp edge for nothing, and θ would move the sources up to it.
        """
        rng, ends = np.random.default_rng(0), np.array([self.box.low, self.box.high])
        rows = rng.integers(self.problem.rows, size=_TRIED_ROWS)
        is_high = rng.random((len(modes), _TRIED_ROWS)) < 0.5
        corners = np.where(is_high, modes.max(axis=1)[:, None], modes.min(axis=1)[:, None])
        known = [*(column[rows] for column in self.columns), *theta.tolist()]

        def jacobians(k: int, value: float) -> Array:
            sources = [*corners[:k], np.full(_TRIED_ROWS, value), *corners[k + 1 :]]
            return self._kernels.jacobian(*sources, *known)[0]

        is_learned = np.isin([*self.problem.model.sources], self.problem.programs.learned)
        for side, k in zip(*np.nonzero(np.isfinite(ends) & is_learned), strict=True):
            tried = ends[side, k], ends[side, k] + (2 * side - 1) * _SLACK * self._spread[k]
            ratios = np.array([jacobians(k, x) for x in tried]) / jacobians(k, self._middle[k])
            if (np.abs(np.log(ratios)) < np.log(_MOST_DISTORTION)).all():
                ends[side, k] = tried[1]
        return Box(*ends)


def _middles_and_spreads(sources: Array) -> tuple[Any, Any]:
    first, middle, third = np.quantile(sources, [0.25, 0.5, 0.75], axis=-1)
    return middle, (third - first) / _NORMAL_QUARTILES
