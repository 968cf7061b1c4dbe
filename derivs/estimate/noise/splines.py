"""Learns a source's log-density as a penalised cubic spline.

The knots are even in asinh of the standardised source, so that a long tail takes few of them.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from derivs.data.tables import Array
from derivs.estimate.noise.nodes import asinh, fused
from derivs.formula.functions.calls import horner
from derivs.formula.graph import ONE, Node, build, where

SIZE = 20  # coefficients
_CELLS = SIZE - 3
_MARGIN = 0.1  # of the values' range, on each side
_CORE = 2  # interquartile ranges, within which the knots are nearly even
_NEWTON_STEPS = 30
_LONGEST_STEP = 3.0
_LEAST_GAIN = 0.1  # nats

# From the coefficients to those of 1, t, t² and t³ in each cell: (power, cell, coefficient).
_POWERS = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]])
_PIECES = np.stack([_POWERS / 6 @ np.eye(4, SIZE, cell) for cell in range(_CELLS)], axis=1)
_THIRD_DIFFERENCES = np.diff(np.eye(SIZE), 3, axis=0)
# The second term holds the coefficients' mean, which the normalisation leaves free.
PENALTY = _THIRD_DIFFERENCES.T @ _THIRD_DIFFERENCES + 1 / SIZE**2

# Gauss-Legendre points in every cell, for the mass.
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(6)
_GRID = (np.arange(_CELLS)[:, None] + (_POINTS + 1) / 2).ravel()
_BASIS = np.einsum("tp,pck->ctk", np.vander((_POINTS + 1) / 2, 4, True), _PIECES).reshape(-1, SIZE)


@fused
def _placed(value: Node, middle: Node, scale: Node, origin: Node, width: Node) -> list[Node]:
    warped, root = asinh((value - middle) * (1 / scale))
    place = (warped - origin) * (1 / width)
    inside = where(place > 0, build("min", place, _CELLS - ONE / 10**9), 0)
    return [inside, 1 / (scale * width * root)]


@fused
def _cubic(a: Node, b: Node, c: Node, d: Node, t: Node, rate: Node) -> list[Node]:
    return [a + t * (b + t * (c + t * d)), (b + t * (2 * c + 3 * t * d)) * rate]


@fused
def _shares(t: Node, weight: Node) -> list[Node]:
    """The four basis functions that reach into a cell, weighted."""
    return [horner([Fraction(x, 6) for x in own], t) * weight for own in _POWERS.T.tolist()]


class Located(NamedTuple):
    """Values as a cell, the place t within it, and how fast t grows with the value."""

    cell: np.ndarray
    place: Array
    rate: Array


class Spline:
    """A family of densities from `low` to `high`, laid out around some values in a domain."""

    def __init__(self, values: Array, low: float, high: float) -> None:
        first, self._middle, third = np.quantile(values, [0.25, 0.5, 0.75])
        self._scale = _CORE * (third - first) or values.std()
        ends = self._warped(np.array([values.min(), values.max()]))
        ends += _MARGIN * (ends[1] - ends[0]) * np.array([-1, 1])
        self.low, self.high = np.clip(self._middle + self._scale * np.sinh(ends), low, high)
        self._origin, end = self._warped(np.array([self.low, self.high]))
        self._width = (end - self._origin) / _CELLS
        stretch = self._scale * self._width * np.cosh(self._origin + self._width * _GRID)
        self._log_weights = np.log(np.tile(_WEIGHTS / 2, _CELLS) * stretch)

    def locate(self, values: Array) -> Located:
        place, rate = _placed(values, self._middle, self._scale, self._origin, self._width)
        cell = place.astype(np.intp)
        return Located(cell, place - cell, rate)

    def mass(self, coefficients: Array) -> tuple[float, Array, Array]:
        """The logarithm of the mass, and its gradient and Hessian."""
        heights = _BASIS @ coefficients + self._log_weights
        shares = np.exp(heights - heights.max())
        total = shares.sum()
        mean = shares @ _BASIS / total
        bend = (_BASIS.T * shares) @ _BASIS / total - np.outer(mean, mean)
        return heights.max() + np.log(total), mean, bend

    def fitted(self, values: Array) -> Array:
        """The coefficients that suit exact values, roughly."""
        sums = basis_sums(self.locate(values), np.ones(len(values)), 1)[:, 0]
        coefficients = np.zeros(SIZE)
        for _ in range(_NEWTON_STEPS):
            _, mean, bend = self.mass(coefficients)
            gradient = sums - len(values) * mean - PENALTY @ coefficients
            step = np.linalg.solve(len(values) * bend + PENALTY, gradient)
            coefficients += step / max(1, np.abs(step).max() / _LONGEST_STEP)
            if not step @ gradient > _LEAST_GAIN:
                break
        return coefficients

    def _warped(self, values: Array) -> Array:
        return np.arcsinh((values - self._middle) / self._scale)


def heights(located: Located, coefficients: Array) -> tuple[Array, Array]:
    """The spline, and its slope by the source."""
    cell, t, rate = located
    return _cubic(*(row.take(cell, mode="wrap") for row in _PIECES @ coefficients), t, rate)


def basis_sums(located: Located, weights: Array, rows: int) -> Array:
    """Each basis function, summed with weights over the nodes of each row: (SIZE, rows)."""
    bins = (located.cell.reshape(-1, rows) * rows + np.arange(rows)).ravel()
    total = np.zeros(SIZE * rows)
    for offset, shares in enumerate(_shares(located.place, weights)):
        np.add.at(total[offset * rows :], bins, shares)
    return total.reshape(SIZE, rows)
