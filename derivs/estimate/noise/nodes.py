"""Places Gauss-Hermite nodes along one source, for a normal law cut off at the source's ends.

Each node keeps its quantile, so it moves smoothly with the law, and never leaves the interval.
Larger rules stretch the law's tails by sinh, and so converge where a row's own tails are long.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from inspect import signature
from typing import Any

import numpy as np
from scipy import special

from derivs.data.tables import Array
from derivs.formula.functions import Phi, absolute, exp, log, phi, sqrt
from derivs.formula.functions.calls import horner
from derivs.formula.graph import Node, build, symbol, where
from derivs.native.kernel import Kernel

_FARTHEST = 30  # deviations outside the interval, beyond which its mass would underflow
_NO_END = 10**6  # deviations
# Abramowitz and Stegun's formula 26.2.23, for a first normal quantile.
_ABOVE = [*map(Fraction, ("2.515517", "0.802853", "0.010328"))]
_BELOW = [*map(Fraction, ("1", "1.432788", "0.189269", "0.001308"))]
# The quantile t lies sinh(κt)/κ deviations from the mean. These are κ, up to so many nodes.
_STRETCHES = {4: 0.001, 5: 0.05, 9: 0.2, 28: 0.3, math.inf: 0.5}
_MOST_GAUSS = 28
_FARTHEST_QUANTILE = 9


def fused(formulas: Callable[..., Sequence[Node]]) -> Kernel:
    """A function of graphs, as one pass over arrays."""
    arguments = [*signature(formulas).parameters]
    return Kernel(formulas(*map(symbol, arguments)), arguments, threads=1)


def asinh(x: Node) -> tuple[Node, Node]:
    """Quickly, with no care for the digits of a small value. Also the inverse of its slope."""
    size = log(absolute(x) + (root := sqrt(1 + x * x)))
    return where(x < 0, -size, size), root


@fused
def _cut(mean: Node, deviation: Node, low: Node, high: Node, stretch: Node) -> list[Node]:
    """Where the mean is taken to be, and what `_node` needs of the ends."""
    reach = _FARTHEST * deviation
    clipped = where(mean < low - reach, -_FARTHEST, where(mean > high + reach, _FARTHEST, 0))
    near = build("min", build("max", mean, low - reach), high + reach)
    start = build("max", (low - near) / deviation, -_NO_END)
    stop = build("min", (high - near) / deviation, _NO_END)
    (a, a_root), (b, b_root) = asinh(stretch * start), asinh(stretch * stop)
    a, b = a * (1 / stretch), b * (1 / stretch)
    # Φ keeps its digits in the lower tail.
    a_tail, b_tail = Phi(-absolute(a)), Phi(-absolute(b))
    before, after = where(a < 0, a_tail, 1 - a_tail), where(b > 0, b_tail, 1 - b_tail)
    mass = where(a > 0, a_tail - b_tail, where(b < 0, b_tail - a_tail, 1 - a_tail - b_tail))
    falls = phi(a) / (a_root * deviation), phi(b) / (b_root * deviation)
    return [clipped, near, before, after, mass, start, stop, *falls]


@fused
def _node(
    deviation: Node,
    near: Node,
    before: Node,
    after: Node,
    mass: Node,
    start: Node,
    stop: Node,
    start_fall: Node,
    stop_fall: Node,
    below: Node,
    above: Node,
    log_weight: Node,
    stretch: Node,
) -> list[Node]:
    """Its value and log-weight, their slopes by the mean, and those by the deviation.

    The ends lie `start` and `stop` deviations from the mean, and cut off the masses `before` and
    `after`. As the mean grows, the mass below each end has its fall.
    """
    under, over = before + below * mass, after + above * mass
    tail = build("min", under, over)
    root = sqrt(-2 * log(tail))
    rough = horner(_ABOVE, root) / horner(_BELOW, root) - root
    newton = (Phi(rough) - tail) / phi(rough)
    size = rough - newton / (1 + rough * newton / 2)  # Halley's step
    t = where(under < over, size, -size)
    rising = exp(stretch * t)
    sinh, cosh = (rising - 1 / rising) / 2, (rising + 1 / rising) / 2
    distance = sinh * (1 / stretch)

    def slopes(first: Node, last: Node) -> tuple[Node, Node]:
        motion = -(above * first + below * last) * (1 / phi(t))
        growth = (t + stretch * sinh / cosh) * motion + (first - last) * (1 / mass)
        return deviation * cosh * motion, growth

    by_mean = slopes(start_fall, stop_fall)
    by_deviation = slopes(start * start_fall, stop * stop_fall)
    return [
        *(near + deviation * distance, log_weight + t * t / 2 + log(mass * deviation * cosh)),
        *(by_mean[0] + 1, by_mean[1]),
        *(by_deviation[0] + distance, by_deviation[1] + 1 / deviation),
    ]


@cache
def _rule(count: int) -> list[list[float]]:
    """For each node: the mass below and above it, and the logarithm of its weight."""
    if count <= _MOST_GAUSS:
        points, weights = np.polynomial.hermite_e.hermegauss(count)
    else:
        # Gauss's nodes would go on spreading out, and these go on resolving finer detail.
        points, step = np.linspace(-_FARTHEST_QUANTILE, _FARTHEST_QUANTILE, count, retstep=True)
        weights = step * np.exp(-(points**2) / 2)
    return np.column_stack([special.ndtr(points), special.ndtr(-points), np.log(weights)]).tolist()


class Nodes:
    """`values` and `log_weights` integrate ds. They hold each law's first node, then the second."""

    def __init__(self, mean: Array, deviation: Array, low: Any, high: Any, count: int) -> None:
        stretch = next(x for most, x in _STRETCHES.items() if count <= most)
        self._clipped, *cut = _cut(mean, deviation, low, high, stretch)
        nodes = [_node(deviation, *cut, *node, stretch) for node in _rule(count)]
        self.values, self.log_weights = (np.concatenate([x[i] for x in nodes]) for i in (0, 1))
        self._slopes = [node[2:] for node in nodes]
        self._law = cut[0], deviation, *cut[4:6]

    def pull(self, by_values: Array, by_log_weights: Array) -> tuple[Array, Array]:
        """From slopes by the values and log-weights, to those by the mean and the deviation."""
        by_mean = by_deviation = np.zeros(size := len(self._clipped))
        pairs = zip(by_values.reshape(-1, size), by_log_weights.reshape(-1, size), strict=True)
        for pair, slopes in zip(pairs, self._slopes, strict=True):
            by_mean, by_deviation = _pulled(by_mean, by_deviation, *pair, *slopes)
        return by_mean * (self._clipped == 0), by_deviation + by_mean * self._clipped

    def pull_ends(self, by_values: Array, by_log_weights: Array) -> tuple[Array, Array]:
        """And to those by the low and the high end, as the nodes shift and scale with all four."""
        (near, deviation, start, stop), shape = self._law, (-1, len(self._clipped))
        by_mean, by_deviation = self.pull(by_values, by_log_weights)
        offsets, by_values = self.values.reshape(shape) - near, by_values.reshape(shape)
        shift = by_values.sum(axis=0) - by_mean
        scale = (by_values * offsets + by_log_weights.reshape(shape)).sum(axis=0) / deviation
        by_high = (scale - by_deviation - start * shift) / (stop - start)
        return shift - by_high, by_high


@fused
def _pulled(
    by_mean: Node, by_deviation: Node, u: Node, v: Node, a: Node, b: Node, c: Node, d: Node
) -> list[Node]:
    return [by_mean + u * a + v * b, by_deviation + u * c + v * d]
