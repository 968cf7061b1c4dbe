"""Integrates each row's sources out, by quadrature around the row's mode.

A point is θ followed by the coefficients of each learned density. The gradient is that of the
quadrature itself, so it holds the motion of the nodes, which follow the mode.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from derivs.compiled.coordinates import Box
from derivs.data.tables import Array
from derivs.estimate.noise import splines
from derivs.estimate.noise.kernels import kernels_for
from derivs.estimate.noise.nodes import Nodes
from derivs.estimate.problem import Problem

WILD = 25.0  # nats that no noise makes a row lose: 7 deviations of a normal one
_FIRST_NODES, _LONE_NODES = 3, 27  # for each of several sources, and for an only one
_BLOCK = 1 << 15  # nodes of all the rows that are integrated together
_MODE_STEPS = 60
_FIRST_WIDENING = 5  # of the guide, before any mode is known
_FAR = 3  # spreads from the middle
_BLURRED, _FEW_ROWS = 3, 100  # deviations from an end, and rows within them
_LEVEL_BARRIER = 2.0  # nats for each unit of its logarithm
_INSIDE = 1e-3  # spreads, by which a start keeps from an end
_NORMAL_QUARTILES = 1.349
_NOTHING = -1e99  # a logarithm below this marks a node where the integrand does not exist


class Rows(NamedTuple):
    """A block of rows: their log-likelihoods, scores as (point, rows), and mean sources."""

    values: Array
    scores: Array
    sources: Array


class Sums(NamedTuple):
    """The penalised log-likelihood, its gradient, and the outer product of the centred scores."""

    value: float
    gradient: Array
    information: Array


class Marginal:
    """The likelihood near a θ, which sets the guide to the modes and the splines' ranges."""

    def __init__(self, problem: Problem, theta: Array, power: float = 1.0) -> None:
        """The law of the noise is raised to the `power`."""
        self.problem, self.size, self.power = problem, len(theta), power
        # Once so large an array is freed, malloc keeps the blocks' memory and spares its faults.
        np.empty(32 * _BLOCK)
        self.kernels = kernels_for(problem.model)
        sources = len(problem.model.sources)
        self.counts = (_FIRST_NODES if sources > 1 else _LONE_NODES,) * sources
        self._columns = [np.ascontiguousarray(x) for x in problem.columns.values()]
        self._constants = self.kernels.constant(*self._columns)[0] + np.zeros(problem.rows)
        self._box = Box.of(problem.model.sources.values())
        rough = self._solved(theta, *self._exact_sources(theta))
        self._guide = [power, *_guide(rough)]
        self._first = modes = self._highest(theta, rough)
        self._last = theta.tolist(), modes
        self.splines = {
            k: splines.Spline(modes[k], self._box.low[k], self._box.high[k])
            for k, name in enumerate(problem.model.sources)
            if name in problem.programs.learned
        }
        self._barred = [i for i in self.kernels.levels if self.splines and problem.box.low[i] == 0]
        fitted = (spline.fitted(modes[k]) for k, spline in self.splines.items())
        self.start = np.concatenate([theta, *fitted])

    def with_counts(self, counts: Sequence[int]) -> "Marginal":
        other = copy.copy(self)
        other.counts = tuple(counts)
        return other

    def anchored(self, theta: Array) -> "Marginal":
        """With each row's best mode at θ to start from."""
        other = copy.copy(self)
        other._first = self._highest(theta, self.modes(theta))
        other._last = theta.tolist(), other._first
        return other

    def sample(self, size: int) -> "Marginal":
        """On about so many of the rows, with the same guide and splines."""
        if self.problem.rows <= 2 * size:
            return self
        rows, other = self.problem.sampled_rows(size), copy.copy(self)
        other.problem, other._columns = self.problem.take(rows), [x[rows] for x in self._columns]
        other._first, other._constants = [x[rows] for x in self._first], self._constants[rows]
        other._last = [], []
        return other

    def __call__(self, point: Array) -> Sums | None:
        """None where the likelihood does not exist."""
        problem, theta = self.problem, point[: self.size]
        if not problem.box.holds(theta) or np.any(self._breaks_assumptions(theta)):
            return None
        value, gradient = float(self._constants.sum()), np.zeros(len(point))
        squares = np.zeros((len(point), len(point)))
        for rows in self.rows(point):
            value += rows.values.sum()
            gradient += rows.scores.sum(axis=1)
            squares += rows.scores @ rows.scores.T
        information = squares - np.outer(gradient, gradient) / problem.rows
        penalty = self.penalty(point)
        found = Sums(value + penalty.value, gradient + penalty.gradient, information)
        return found if math.isfinite(found.value + information.sum()) else None

    def penalty(self, point: Array) -> Sums:
        """What is added once, with its negated Hessian as the information."""
        if prior := self.problem.programs.penalty:
            share, (value, gradient, hessian) = self.problem.share, prior(point)
            return Sums(share * value, share * gradient, -share * hessian)
        gradient, information = -self._roughness @ point, self._roughness.copy()
        value = gradient.dot(point) / 2 + self.barrier(point)
        gradient[self._barred] += _LEVEL_BARRIER / point[self._barred]
        information[self._barred, self._barred] += _LEVEL_BARRIER / point[self._barred] ** 2
        return Sums(value, gradient, information)

    def barrier(self, point: Array) -> float:
        """A learned density could absorb all the blur. This keeps the noise's level off zero."""
        return _LEVEL_BARRIER * float(np.log(point[self._barred]).sum())

    def rows(self, point: Array) -> Iterator[Rows]:
        self.problem.stage.tick()
        theta, *own = np.split(point, range(self.size, len(point), splines.SIZE))
        coefficients = dict(zip(self.splines, own, strict=True))
        masses = [self.splines[k].mass(c) for k, c in coefficients.items()]
        log_mass = sum(mass[0] for mass in masses)
        centre = np.concatenate([0 * theta, *(mass[1] for mass in masses)])[:, None]
        modes, size = self.modes(theta), max(1, _BLOCK // math.prod(self.counts))
        for first in range(0, self.problem.rows, size):
            block = slice(first, first + size)
            known = [*(column[block] for column in self._columns), *theta.tolist()]
            rows = self._integrated([mode[block] for mode in modes], known, coefficients)
            yield Rows(rows.values - log_mass, rows.scores - centre, rows.sources)

    def modes(self, theta: Array) -> list[Array]:
        """Each search starts from the modes at the first θ, so no call depends on another."""
        if self._last[0] != theta.tolist():
            self._last = theta.tolist(), self._solved(theta, self._first, self._guide)
        return self._last[1]

    def _highest(self, theta: Array, starts: list[Array]) -> list[Array]:
        """Noise with long tails gives a far row a second mode, among the typical sources."""
        found = np.array(self._solved(theta, starts, self._guide))
        middle, spread = np.reshape(self._guide[1:], (-1, 2)).T[:, :, None]
        distances = np.abs((found - middle) / spread).max(axis=0)
        if len(far := np.flatnonzero(distances > _FAR)):
            typical = found[:, np.full(len(far), distances.argmin())]
            others = np.array(self._solved(theta, [*typical], self._guide, far))
            own, other = (
                self._heights(theta, x, self._guide, far) for x in (found[:, far], others)
            )
            found[:, far] = np.where(other > own, others, found[:, far])
        return [*found]

    def _heights(self, theta: Array, modes: Any, guide: list[float], rows: Any = ...) -> Array:
        columns = (column[rows] for column in self._columns)
        return self.kernels.step(
            *modes, *columns, *theta.tolist(), *guide, np.zeros(len(modes[0]))
        )[-1]

    def _solved(
        self, theta: Array, modes: list[Array], guide: list[float], rows: Any = ...
    ) -> list[Array]:
        known: list[Any] = [*(x[rows] for x in self._columns), *theta.tolist(), *guide]
        active, found = np.arange(len(modes[0])), np.array(modes)
        rate = np.ones(len(active))
        for _ in range(_MODE_STEPS):
            *modes, rate, _ = self.kernels.step(*modes, *known, rate)
            # Finished rows stay put, so they are taken out only once that pays.
            if 4 * np.count_nonzero(going := rate > 0) <= len(active):
                found[:, active] = modes
                active, rate, *modes = (x[going] for x in (active, rate, *modes))
                known = [x[going] if np.ndim(x) else x for x in known]
                if not len(active):
                    break
        found[:, active] = modes
        return [*found]

    def motions(self, theta: Array) -> Array:
        """ds/dθ at the modes, with the exact observations held: (sources, parameters, rows)."""
        rates = self.kernels.rates(*self.modes(theta), *self._columns, *theta.tolist())
        return np.reshape(rates, (-1, len(theta), self.problem.rows))

    def faint_ends(self, theta: Array) -> bool:
        """Whether the noise takes a few rows, and no more, across some end of a source's domain."""
        modes = self.modes(theta)
        layout = self.kernels.layout(*modes, *self._columns, *theta.tolist(), *self._guide)
        for k, values in enumerate(modes):
            deviation = layout[k * (k + 3) // 2]
            for end in (self._box.low[k], self._box.high[k]):
                if 0 < np.count_nonzero(np.abs(values - end) < _BLURRED * deviation) < _FEW_ROWS:
                    return True
        return False

    def exact(self, theta: Array) -> Problem:
        """With the observations that the modes mix to."""
        problem = self.problem
        found = self.kernels.exact(*self.modes(theta), *self._columns, *theta.tolist())
        columns = dict(zip(problem.model.observations, found, strict=True))
        return Problem(problem.programs, {**problem.arrays, **columns}, problem.stage)

    def misses(self, theta: Array) -> Array:
        """How many nats each row's measurements lose at its mode."""
        return self.kernels.misses(*self.modes(theta), *self._columns, *theta.tolist())[0]

    @cached_property
    def _roughness(self) -> Array:
        zeros = np.zeros((self.size, self.size))
        return linalg.block_diag(zeros, *[splines.PENALTY] * len(self.splines))

    def _breaks_assumptions(self, theta: Array) -> Array:
        return self.kernels.breaches(*self._columns, *theta.tolist())[0]

    def _exact_sources(self, theta: Array) -> tuple[list[Array], list[float]]:
        """Or typical ones, in a row that has none. Also a wide guide."""
        box, found, guide = self._box, [], [self.power]
        for k, values in enumerate(self.problem.inverter.anywhere(theta).values()):
            inside = values[(values > box.low[k]) & (values < box.high[k])]
            middle, spread = _guide([inside]) if len(inside) > 1 else (box.centre[k], 0.0)
            spread = spread or min(box.high[k] - box.low[k], 1.0)
            guide += [middle, _FIRST_WIDENING * spread]
            ends = box.low[k] + _INSIDE * spread, box.high[k] - _INSIDE * spread
            found.append(np.where(np.isfinite(values), values.clip(*ends), middle))
        heights = self._heights(theta, found, guide)
        is_sound = np.isfinite(heights)
        typical = np.argsort(np.where(is_sound, -heights, np.inf))[is_sound.sum() // 4]
        return [np.where(is_sound, values, values[typical]) for values in found], guide

    def _integrated(self, modes: list[Array], known: list[Any], learned: dict[int, Array]) -> Rows:
        """Arrays are flat, as kernels like them: each source's nodes repeat all that is before."""
        layout, rows = iter(self.kernels.layout(*modes, *known, *self._guide)), len(modes[0])
        levels: list[Nodes] = []
        slopes: list[list[Array]] = []
        located, own_slopes, end_slopes = {}, {}, {}
        total = np.zeros(rows)
        for k, count in enumerate(self.counts):
            deviation, mean = next(layout), next(layout)
            slopes.append([next(layout) for _ in levels])
            for slope, earlier in zip(slopes[k], levels, strict=True):
                mean = _plus(_times(earlier.values, slope), mean)
            ends = self.splines[k] if k in learned else self._box[k]
            low, high = float(ends.low), float(ends.high)
            if kernel := self.kernels.ends.get(k):
                before = (_repeated(x, len(mean)) for x in (*(n.values for n in levels), *known))
                low, high, *end_slopes[k] = kernel(*before, low, high)
            levels.append(nodes := Nodes(mean, _repeated(deviation, len(mean)), low, high, count))
            total = _plus(nodes.log_weights, total)
            if k in learned:
                located[k] = self.splines[k].locate(nodes.values)
                height, own_slopes[k] = splines.heights(located[k], learned[k])
                total += height
        arguments = [*(nodes.values for nodes in levels), *known, self.power]
        height, *partials = self.kernels.integrand(*(_repeated(x, len(total)) for x in arguments))
        total += height
        top = total.reshape(-1, rows).max(axis=0)
        weights = np.exp(_plus(total, -top), out=total)
        mass = _summed(rows, weights)
        weights = _times(weights, 1 / mass)
        pairs = zip(levels, partials, strict=False)
        by_values = [_summed(len(nodes.values), weights, partial) for nodes, partial in pairs]
        direct = [_summed(rows, weights, partial) for partial in partials[len(levels) :]]
        pulls: list[Array] = []
        own_scores, means = [], []
        for k, nodes in reversed([*enumerate(levels)]):
            if k in learned:
                by_values[k] += weights * own_slopes[k]
                own_scores.append(splines.basis_sums(located[k], weights, rows))
            means.append(_summed(rows, weights, nodes.values))
            by_mean, by_deviation = nodes.pull(by_values[k], weights)
            found = [_summed(rows, by_deviation), _summed(rows, by_mean)]
            for j, earlier in enumerate(levels[:k]):
                by_own = _summed(len(earlier.values), by_mean)
                found.append(_summed(rows, by_own, earlier.values))
                by_values[j] += _times(by_own, slopes[k][j])
            if k in end_slopes:
                by_low, by_high = nodes.pull_ends(by_values[k], weights)
                lows, highs = np.split(np.array(end_slopes[k]), 2)
                totals = [*by_values[:k], *direct]
                for own, more in zip(totals, by_low * lows + by_high * highs, strict=True):
                    own += _summed(len(own), more)
            pulls, weights = found + pulls, _summed(len(by_mean), weights)
        moved = self.kernels.through_layout(*modes, *known, *self._guide, *pulls)
        scores = np.vstack([np.add(direct, moved), *own_scores[::-1]])
        return Rows(
            np.where(top > _NOTHING, top + np.log(mass), -np.inf), scores, np.array(means[::-1])
        )


def _repeated(value: Any, size: int) -> Any:
    is_short = isinstance(value, np.ndarray) and len(value) < size
    return np.concatenate([value] * (size // len(value))) if is_short else value


def _plus(long: Array, short: Array) -> Array:
    return (long.reshape(-1, len(short)) + short).ravel()


def _times(long: Array, short: Array) -> Array:
    return (long.reshape(-1, len(short)) * short).ravel()


def _summed(size: int, *factors: Array) -> Array:
    """Their product, added up over all that repeats after `size`."""
    return np.einsum(
        ",".join(["ij"] * len(factors)) + "->j", *(x.reshape(-1, size) for x in factors)
    )


def _guide(sources: Sequence[Array]) -> list[float]:
    """The middle and the spread of each."""
    quartiles = np.quantile(sources, [0.25, 0.5, 0.75], axis=1)
    spreads = (quartiles[2] - quartiles[0]) / _NORMAL_QUARTILES
    return np.column_stack([quartiles[1], spreads]).ravel().tolist()
