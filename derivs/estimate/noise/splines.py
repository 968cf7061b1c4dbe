"""Learns a source's log-density as a penalised cubic spline.

The knots are even in asinh of the standardised source, so that a long tail takes few of them.
"""

from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

from derivs.data.tables import Array
from derivs.estimate.noise.nodes import asinh, fused
from derivs.formula.functions.calls import horner
from derivs.formula.graph import ONE, Node, build, where

_LEAST_SIZE, _ROWS_FOR_MORE = 20, 10_000  # coefficients, which then grow as a root of the rows
_ROOT = 4
_MARGIN = 0.1  # of the values' range, on each side
_DRIFT = 0.3  # cells, by which the values' extremes may move
_CORE = 2  # interquartile ranges, within which the knots are nearly even
_NEWTON_STEPS = 30
_LONGEST_STEP = 3.0
_LEAST_GAIN = 0.1  # nats

# From a cell's four coefficients to six times those of 1, t, t² and t³.
_POWERS = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]])
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(6)


class _Tables(NamedTuple):
    pieces: Array  # from the coefficients to each cell's cubic: (power, cell, coefficient)
    penalty: Array
    grid: Array  # Gauss-Legendre points in every cell, for the mass
    basis: Array  # at those points


@cache
def _tables(size: int) -> _Tables:
    cells, places = np.arange(size - 3), (_POINTS + 1) / 2
    pieces = np.stack([_POWERS / 6 @ np.eye(4, size, cell) for cell in cells.tolist()], axis=1)
    differences = np.diff(np.eye(size), 3, axis=0)
    # The second term holds the coefficients' mean, which the normalisation leaves free.
    penalty = differences.T @ differences + 1 / size**2
    basis = np.einsum("tp,pck->ctk", np.vander(places, 4, True), pieces).reshape(-1, size)
    return _Tables(pieces, penalty, (cells[:, None] + places).ravel(), basis)


@fused
def _placed(
    value: Node, middle: Node, scale: Node, origin: Node, width: Node, cells: Node
) -> list[Node]:
    warped, root = asinh((value - middle) * (1 / scale))
    place = (warped - origin) * (1 / width)
    inside = where(place > 0, build("min", place, cells - ONE / 10**9), 0)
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
        self.size = round(_LEAST_SIZE * max(1, len(values) / _ROWS_FOR_MORE) ** (1 / _ROOT))
        self._pieces, self.penalty, grid, self._basis = _tables(self.size)
        self._cells = self.size - 3
        first, self._middle, third = np.quantile(values, [0.25, 0.5, 0.75])
        self._scale = _CORE * (third - first) or values.std()
        ends = self._warped(np.array([values.min(), values.max()]))
        self._extremes = ends.copy()
        ends += _MARGIN * (ends[1] - ends[0]) * np.array([-1, 1])
        self.low, self.high = np.clip(self._middle + self._scale * np.sinh(ends), low, high)
        self._origin, end = self._warped(np.array([self.low, self.high]))
        self._width = (end - self._origin) / self._cells
        stretch = self._scale * self._width * np.cosh(self._origin + self._width * grid)
        self._log_weights = np.log(np.tile(_WEIGHTS / 2, self._cells) * stretch)

    def suits(self, values: Array) -> bool:
        moves = self._warped(np.array([values.min(), values.max()])) - self._extremes
        return bool(np.abs(moves).max() < _DRIFT * self._width)

    def locate(self, values: Array) -> Located:
        place, rate = _placed(
            values, self._middle, self._scale, self._origin, self._width, float(self._cells)
        )
        cell = place.astype(np.intp)
        return Located(cell, place - cell, rate)

    def mass(self, coefficients: Array) -> tuple[float, Array, Array]:
        """The logarithm of the mass, and its gradient and Hessian."""
        heights = self._basis @ coefficients + self._log_weights
        shares = np.exp(heights - heights.max())
        total = shares.sum()
        mean = shares @ self._basis / total
        bend = (self._basis.T * shares) @ self._basis / total - np.outer(mean, mean)
        return heights.max() + np.log(total), mean, bend

    def fitted(self, values: Array) -> Array:
        """The coefficients that suit exact values, roughly."""
        sums = self.basis_sums(self.locate(values), np.ones(len(values)), 1)[:, 0]
        coefficients = np.zeros(self.size)
        for _ in range(_NEWTON_STEPS):
            _, mean, bend = self.mass(coefficients)
            gradient = sums - len(values) * mean - self.penalty @ coefficients
            step = np.linalg.solve(len(values) * bend + self.penalty, gradient)
            coefficients += step / max(1, np.abs(step).max() / _LONGEST_STEP)
            if not step @ gradient > _LEAST_GAIN:
                break
        return coefficients

    def heights(self, located: Located, coefficients: Array) -> tuple[Array, Array]:
        """The spline, and its slope by the source."""
        cell, t, rate = located
        return _cubic(
            *(row.take(cell, mode="wrap") for row in self._pieces @ coefficients), t, rate
        )

    def basis_sums(self, located: Located, weights: Array, rows: int) -> Array:
        """Each basis function, summed with weights over the nodes of each row: (size, rows)."""
        bins = (located.cell.reshape(-1, rows) * rows + np.arange(rows)).ravel()
        total = np.zeros(self.size * rows)
        for offset, shares in enumerate(_shares(located.place, weights)):
            np.add.at(total[offset * rows :], bins, shares)
        return total.reshape(self.size, rows)

    def _warped(self, values: Array) -> Array:
        return np.arcsinh((values - self._middle) / self._scale)
