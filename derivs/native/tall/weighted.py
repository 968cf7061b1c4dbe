"""Computes Aᵀ diag(w) B for tall matrices, of any strides.

BLAS needs a weighted copy for that, and runs far below its peak on so few columns. Here a panel of
B's rows is weighted while it is packed, and a tile of the result stays in registers.
"""

import numpy as np

from derivs.native.llvm.ir import ZERO, Function, integer
from derivs.native.llvm.vectors import Lanes, Vector, fma
from derivs.native.tall.columns import Array, Separate
from derivs.native.tall.operands import Listed, Strided, compiled, floats

Tall = Array | Separate

_PANEL = 96  # rows
_VECTORS = 3  # across a tile
_PADDING = 8  # a multiple of every tile's height and every vector's length


def weighted_product(left: Tall, weights: Array, right: Tall, target: str | None = None) -> Array:
    """If `left` is `right`, the result is symmetric and takes half the work."""
    (rows, height), width = left.shape, right.shape[1]
    assert len(weights) == right.shape[0] == rows
    if height == 1:
        return ((weights * np.ravel(left)) @ right)[None]
    if width == 1:
        return ((weights * np.ravel(right)) @ left)[:, None]
    # The result and its padding, then the packed panel and room to align it.
    room = np.zeros((height + _PADDING + _PANEL + 1, width + -width % _PADDING))
    (a, kind_of_a), (b, kind_of_b) = _operand(left), _operand(right)
    run = compiled(_Writer, 4, target, kind_of_a, kind_of_b)
    run(a, np.ascontiguousarray(weights, float), b, room)
    return room[:height, :width]


def _operand(matrix: Tall) -> tuple[np.ndarray, type]:
    if isinstance(matrix, Separate):
        return matrix.addresses, Listed
    return np.asarray(matrix, float), Strided


class _Writer:
    def __init__(self, f: Function, left_kind: type[Strided], right_kind: type[Strided]) -> None:
        left, weights, right, result = f.args
        self.f, self.left, self.right = f, left_kind(f, left), right_kind(f, right)
        self.weights, self.result = floats(f, weights), Strided(f, result)
        self.is_symmetric, target = f.test("eq", left, right), f.module.target
        self.lanes, self.one = Lanes(f, target.width), Lanes(f)
        self.height = 8 if target.registers == 32 else 4
        end = self._entry(f.binary("add", self.left.columns, integer(_PADDING + 1)), ZERO)
        aligned = f.binary("and", f.cast(end, "i64", "ptrtoint"), integer(-8 * _PADDING))
        self.packed = f.cast(aligned, "double*", "inttoptr")
        self._write()

    def _write(self) -> None:
        f, width, rows, columns = self.f, self.lanes.width, self.right.rows, self.right.columns
        with f.loop(ZERO, rows, _PANEL) as first:
            count = f.smaller(f.binary("sub", rows, first), integer(_PANEL))
            self._pack(first, count)
            with f.loop(ZERO, self.left.columns, self.height) as i:
                start = f.select(self.is_symmetric, i, ZERO)
                left_over = f.binary("add", f.binary("sub", columns, start), integer(width - 1))
                wide = f.binary("sdiv", left_over, integer(_VECTORS * width))
                middle = f.binary("add", start, f.binary("mul", wide, integer(_VECTORS * width)))
                for vectors, ends in ((_VECTORS, (start, middle)), (1, (middle, columns))):
                    with f.loop(*ends, vectors * width) as j:
                        self._add_tile(first, count, i, j, vectors)
        with f.when(self.is_symmetric), f.loop(ZERO, columns) as i, f.loop(ZERO, i) as j:
            f.store(f.load(self._entry(j, i)), self._entry(i, j))

    def _pack(self, first: str, count: str) -> None:
        """In strips one vector wide. Their padding stays 0."""
        f, right, width = self.f, self.right, self.lanes.width
        is_adjacent = f.test("eq", right.across, integer(8))
        whole = f.select(is_adjacent, f.binary("and", right.columns, integer(-width)), ZERO)
        weights = f.offset(self.weights, first)
        for lanes, ends in ((self.lanes, (ZERO, whole)), (self.one, (whole, right.columns))):
            with f.loop(*ends, lanes.width) as j:
                column, strip = right.below(right.column(j), first), self._strip(j)
                with f.repeat(ZERO, count) as row:
                    cells = lanes.load(right.below(column, row))
                    place = f.binary("mul", row, integer(width))
                    lanes.store(cells * lanes.spread(f.load(weights, row)), strip, place)

    def _add_tile(self, first: str, count: str, i: str, j: str, vectors: int) -> None:
        f, left, lanes, width = self.f, self.left, self.lanes, self.lanes.width
        own = [f.binary("add", i, integer(k)) for k in range(self.height)]
        # A tile at the edge repeats the last column, into the result's padding.
        last = f.binary("sub", left.columns, integer(1))
        columns = [left.below(left.column(f.smaller(k, last)), first) for k in own]
        strip, sums = self._strip(j), list(lanes.vector(0.0).parts * (self.height * vectors))
        with f.repeat(ZERO, count, 1, sums) as row:
            start = f.offset(strip, f.binary("mul", row, integer(width)))
            cells = [lanes.load(start, v * _PANEL * width) for v in range(vectors)]
            for k, column in enumerate(columns):
                factor = lanes.spread(f.load(left.below(column, row)))
                for n, cell in enumerate(cells, k * vectors):
                    sums[n] = fma(factor, cell, Vector(lanes, (sums[n],))).parts[0]
        for n, total in enumerate(sums):
            place = f.offset(self._entry(own[n // vectors], j), n % vectors * width)
            lanes.store(lanes.load(place) + Vector(lanes, (total,)), place)

    def _strip(self, j: str) -> str:
        """Where the packed column j starts."""
        f = self.f
        lane = f.binary("and", j, integer(self.lanes.width - 1))
        strip = f.binary("mul", f.binary("sub", j, lane), integer(_PANEL))
        return f.offset(f.offset(self.packed, strip), lane)

    def _entry(self, i: str, j: str) -> str:
        return self.f.offset(self.result.below(self.result.column(ZERO), i), j)
