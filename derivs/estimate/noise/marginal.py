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

from derivs.data.tables import Array
from derivs.estimate.noise.kernels import kernels_for
from derivs.estimate.noise.modes import Modes
from derivs.estimate.noise.nodes import Nodes
from derivs.estimate.noise.splines import Spline
from derivs.estimate.problem import Problem

WILD = 25.0  # nats that no noise makes a row lose: 7 deviations of a normal one
_FIRST_NODES, _LONE_NODES = 3, 27  # for each of several sources, and for an only one
_BLOCK = 1 << 15  # nodes of all the rows that are integrated together
_LEVEL_BARRIER = 2.0  # nats for each unit of its logarithm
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
        self.modes = Modes(problem, theta, power)
        self._constants = self.kernels.constant(*self.modes.columns)[0] + np.zeros(problem.rows)
        modes, box = self.modes(theta), self.modes.box
        self.splines = {
            k: Spline(modes[k], box.low[k], box.high[k])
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
        other = copy.copy(self)
        other.modes = self.modes.anchored(theta)
        return other

    def suits(self, theta: Array) -> bool:
        """Whether there are splines, and the sources at θ lie on them as they did at first."""
        modes = self.modes(theta)
        return bool(self.splines) and all(x.suits(modes[k]) for k, x in self.splines.items())

    def sample(self, size: int) -> "Marginal":
        """On about so many of the rows, with the same guide and splines."""
        if self.problem.rows <= 2 * size:
            return self
        rows, other = self.problem.sampled_rows(size), copy.copy(self)
        other.modes, other._constants = self.modes.take(rows), self._constants[rows]
        other.problem = other.modes.problem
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
        theta, *own = np.split(
            point, np.cumsum([self.size, *(x.size for x in self.splines.values())])[:-1]
        )
        coefficients = dict(zip(self.splines, own, strict=True))
        masses = [self.splines[k].mass(c) for k, c in coefficients.items()]
        log_mass = sum(mass[0] for mass in masses)
        centre = np.concatenate([0 * theta, *(mass[1] for mass in masses)])[:, None]
        modes, size = self.modes(theta), max(1, _BLOCK // math.prod(self.counts))
        for first in range(0, self.problem.rows, size):
            block = slice(first, first + size)
            known = [*(column[block] for column in self.modes.columns), *theta.tolist()]
            rows = self._integrated(modes[:, block], known, coefficients)
            yield Rows(rows.values - log_mass, rows.scores - centre, rows.sources)

    @cached_property
    def _roughness(self) -> Array:
        zeros = np.zeros((self.size, self.size))
        return linalg.block_diag(zeros, *(x.penalty for x in self.splines.values()))

    def _breaks_assumptions(self, theta: Array) -> Array:
        return self.kernels.breaches(*self.modes.columns, *theta.tolist())[0]

    def _integrated(self, modes: Array, known: list[Any], learned: dict[int, Array]) -> Rows:
        """Arrays are flat, as kernels like them: each source's nodes repeat all that is before."""
        layout, rows = iter(self.kernels.layout(*modes, *known, *self.modes.guide)), len(modes[0])
        levels: list[Nodes] = []
        slopes: list[list[Array]] = []
        located, own_slopes, end_slopes = {}, {}, {}
        total = np.zeros(rows)
        for k, count in enumerate(self.counts):
            deviation, mean = next(layout), next(layout)
            slopes.append([next(layout) for _ in levels])
            for slope, earlier in zip(slopes[k], levels, strict=True):
                mean = _plus(_times(earlier.values, slope), mean)
            ends = self.splines[k] if k in learned else self.modes.box[k]
            low, high = float(ends.low), float(ends.high)
            if kernel := self.kernels.moving_ends.get(k):
                before = (_repeated(x, len(mean)) for x in (*(n.values for n in levels), *known))
                low, high, *end_slopes[k] = kernel(*before, low, high)
            levels.append(nodes := Nodes(mean, _repeated(deviation, len(mean)), low, high, count))
            total = _plus(nodes.log_weights, total)
            if k in learned:
                located[k] = self.splines[k].locate(nodes.values)
                height, own_slopes[k] = self.splines[k].heights(located[k], learned[k])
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
                own_scores.append(self.splines[k].basis_sums(located[k], weights, rows))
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
        moved = self.kernels.through_layout(*modes, *known, *self.modes.guide, *pulls)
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
