"""Multiplies by a matrix whose columns are separate arrays, without copying them together."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from derivs.native.arrays.nests import across_lanes
from derivs.native.llvm.ir import ZERO, Function, integer
from derivs.native.llvm.vectors import Lanes, Vector, fma
from derivs.native.tall.operands import Listed, compiled, floats

Array = NDArray[np.float64]

_GROUP = 8  # columns that are read side by side


class Separate:
    """The columns must be contiguous vectors of float64, all of one length."""

    # So that NumPy leaves `vector @ self` to us.
    __array_ufunc__ = None

    def __init__(self, columns: Sequence[Array], target: str | None = None) -> None:
        self._columns, self._target = tuple(columns), target
        self.shape = len(columns[0]), len(columns)
        self.addresses = np.fromiter(map(id, self._columns), np.int64, len(columns))

    def __reduce__(self) -> tuple[object, ...]:
        return Separate, (self._columns, self._target)

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        return np.array(self._columns).T

    def __matmul__(self, vector: Array) -> Array:
        assert vector.shape == self.shape[1:]
        result, run = np.zeros(self.shape[0]), compiled(_write_combination, 3, self._target)
        run(self.addresses, np.ascontiguousarray(vector, float), result)
        return result

    def __rmatmul__(self, vector: Array) -> Array:
        assert vector.shape == self.shape[:1]
        result, run = np.zeros(self.shape[1]), compiled(_write_dots, 3, self._target)
        run(self.addresses, np.ascontiguousarray(vector, float), result)
        return result


def _write_combination(f: Function) -> None:
    matrix, vector, result = Listed(f, f.args[0]), floats(f, f.args[1]), floats(f, f.args[2])
    for j, columns, lanes, rows in _parts(matrix):
        factors = [lanes.spread(f.load(f.offset(vector, j), k)) for k in range(len(columns))]
        with f.loop(*rows, lanes.width) as row:
            total = lanes.load(result, row)
            for factor, column in zip(factors, columns, strict=True):
                total = fma(factor, lanes.load(column, row), total)
            lanes.store(total, result, row)


def _write_dots(f: Function) -> None:
    matrix, vector, result = Listed(f, f.args[0]), floats(f, f.args[1]), floats(f, f.args[2])
    for j, columns, lanes, rows in _parts(matrix):
        sums, one, place = (
            list(lanes.vector(0.0).parts * len(columns)),
            Lanes(f),
            f.offset(result, j),
        )
        with f.loop(*rows, lanes.width, sums) as row:
            factor = lanes.load(vector, row)
            for k, column in enumerate(columns):
                sums[k] = fma(factor, lanes.load(column, row), Vector(lanes, (sums[k],))).parts[0]
        for k, total in enumerate(sums):
            part = Vector(lanes, (total,))
            one.store(one.load(place, k) + (part if lanes == one else across_lanes(part)), place, k)


def _parts(matrix: Listed) -> Iterator[tuple[str, list[str], Lanes, tuple[str, str]]]:
    """Groups of columns and then single ones, each by vectors of rows and then by single rows."""
    f = matrix.f
    for group, ends in _whole_then_single(f, matrix.columns, _GROUP):
        with f.loop(*ends, group) as j:
            columns = [matrix.column(f.binary("add", j, integer(k))) for k in range(group)]
            for width, rows in _whole_then_single(f, matrix.rows, f.module.target.width):
                yield j, columns, Lanes(f, width), rows


def _whole_then_single(f: Function, count: str, step: int) -> list[tuple[int, tuple[str, str]]]:
    whole = f.binary("and", count, integer(-step))
    return [(step, (ZERO, whole)), (1, (whole, count))]
