"""Factors matrices, and finds determinants, solutions and inverses from the factors.

A symmetric matrix gets Cholesky's factor if it has one, and any other gets LU. What needs the
inverse of a singular matrix is NaN. LAPACK, which takes all but small matrices, reads by columns,
so it sees each one transposed.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from derivs.native.arrays.library import (
    Axis,
    Use,
    Words,
    fortran,
    letter,
    routine,
    table_fields,
    tables,
    use,
)
from derivs.native.arrays.small_matrices import SmallMatrix
from derivs.native.llvm.ir import ONE, ZERO, Function, integer
from derivs.native.llvm.targets import Target
from derivs.native.llvm.vectors import Lanes, Mask, Vector, where
from derivs.native.math.elementary import log, sign

# A record holds these numbers, then the pivots, the factors, and room for one more matrix.
_NUMBERS = ("logdet", "det_sign", "definite")
# The strides of the rows, and of the last two axes, in the operand `b` and the result `c`.
_FIELDS = [*table_fields("batch"), "size", "count", *(f"{x}.{k}" for x in "abc" for k in "rij")]
# A matrix is transposed in strips of this width, which stay in the cache.
_STRIP = 16
# From this size on, a matrix goes to LAPACK.
LAPACK_FROM = 20


def record_length(size: int) -> int:
    return len(_NUMBERS) + size + 2 * size**2


def matrix_use(
    kind: str,
    is_symmetric: bool,
    batch: Sequence[Axis],
    row: Axis,
    last: Sequence[Axis],
    target: Target,
) -> Use:
    """The buffer `a` has the records. `last` are the two axes of each matrix or right side."""
    factors = SmallMatrix if last[1].length < LAPACK_FROM else _Lapack
    if kind == "factored":
        kernel = routine(_write_factoring, target, factors, is_symmetric)
    elif kind in _NUMBERS:
        kernel = routine(_write_number, target, _NUMBERS.index(kind))
    elif kind == "inverse":
        kernel = routine(_write_inverse, target, factors)
    else:
        kernel = routine(_write_solve, target, factors, kind == "transposed_solution")
    fields = tables("batch", batch) | {"count": last[0].length, "size": last[1].length}
    for name, axis in zip("rij", (row, *last), strict=True):
        fields |= {f"{x}.{name}": stride for x, stride in zip("abc", axis.strides, strict=True)}
    return use(kernel, _FIELDS, fields, 1)


class _Lapack:
    """As `SmallMatrix`."""

    def __init__(self, f: Function, entries: str, pivots: str, size: str) -> None:
        self.f, self.entries, self.pivots, self.size = f, entries, pivots, size
        self._info = f.allocate("i32", 1)

    def cholesky(self) -> Mask:
        self._call("dpotrf", letter("L"), self.size, self.entries, self.size)
        return Mask(Lanes(self.f), (self.f.test("eq", self.f.load(self._info), "i32 0"),))

    def lu(self) -> None:
        self._call("dgetrf", self.size, self.size, self.entries, self.size, self.pivots)

    def solve_by_cholesky(self, sides: str, count: str) -> None:
        size = self.size
        self._call("dpotrs", letter("L"), size, count, self.entries, size, sides, size)

    def solve_by_lu(self, sides: str, count: str, is_transposed: bool) -> None:
        how, size = letter("T" if is_transposed else "N"), self.size
        self._call("dgetrs", how, size, count, self.entries, size, self.pivots, sides, size)

    def invert(self, factor: str) -> None:
        """From a copy of Cholesky's factor, in its lower triangle.

        As `dpotri`, but the factor is inverted in panels. OpenBLAS takes it column by column.
        """
        f, size, lower, no = self.f, self.size, letter("L"), letter("N")
        width = f.binary("add", f.binary("sdiv", size, integer(16)), integer(_STRIP))

        def at(row: str, column: str) -> str:
            return f.offset(f.offset(factor, f.binary("mul", column, size)), row)

        with f.repeat(ZERO, size, width) as done:
            end = f.binary("sub", size, done)
            first = f.binary("sub", end, own := f.smaller(width, end))
            self._call("dtrtri", lower, no, own, at(first, first), size)
            for side, weight, corner in (("L", -1.0, end), ("R", 1.0, first)):
                how = letter(side), lower, no, no, done, own, f"double {weight}"
                fortran(f, "dtrmm", *how, at(corner, corner), size, at(end, first), size)
        self._call("dlauum", lower, size, factor, size)

    def _call(self, name: str, *args: str) -> None:
        fortran(self.f, name, *args, self._info)


_Factors: TypeAlias = type[SmallMatrix] | type[_Lapack]


class _Record:
    def __init__(self, w: Words, pointers: dict[str, str], factors: _Factors) -> None:
        f, self.w, self.pointers, self.size = w.f, w, pointers, w["size"]
        self.f, self.one = f, Lanes(f)
        after = f.offset(pointers["a"], len(_NUMBERS))
        self.pivots, self.factors = f.cast(after, "i32*"), f.offset(after, self.size)
        self.matrix = factors(f, self.factors, self.pivots, self.size)
        self.room = f.offset(self.factors, f.binary("mul", self.size, self.size))

    def number(self, name: str) -> Vector:
        return self.one.load(self.pointers["a"], _NUMBERS.index(name))

    def set(self, name: str, value: Vector | float) -> None:
        self.one.store(value, self.pointers["a"], _NUMBERS.index(name))

    def entry(self, buffer: str, i: str, j: str) -> str:
        f, w = self.f, self.w
        row = f.offset(self.pointers[buffer], f.binary("mul", i, w[f"{buffer}.i"]))
        return f.offset(row, f.binary("mul", j, w[f"{buffer}.j"]))

    def own(self, matrix: str, i: str, j: str) -> str:
        return self.f.offset(self.f.offset(matrix, self.f.binary("mul", i, self.size)), j)

    def each(self, rows: str, move: Callable[[str, str], None]) -> None:
        with self.f.repeat(ZERO, rows) as i, self.f.repeat(ZERO, self.size) as j:
            move(i, j)

    def each_below(self, move: Callable[[str, str], None]) -> None:
        """For j >= i, which LAPACK sees as the lower triangle."""
        with self.f.repeat(ZERO, self.size) as i, self.f.repeat(i, self.size) as j:
            move(i, j)

    @contextmanager
    def when(self, test: Mask) -> Iterator[None]:
        with self.f.when(test.parts[0]):
            yield

    def solve(self, count: str, is_transposed: bool) -> None:
        """Overwrite `count` right sides in the spare room."""
        is_definite = self.number("definite") > 0
        with self.when(is_definite):
            self.matrix.solve_by_cholesky(self.room, count)
        with self.when(~is_definite):
            self.matrix.solve_by_lu(self.room, count, not is_transposed)

    def unless_singular(self, pointer: str) -> Vector:
        return where(self.number("logdet").is_finite(), self.one.load(pointer), math.nan)


@contextmanager
def _each_record(f: Function, factors: _Factors = SmallMatrix) -> Iterator[_Record]:
    w = Words(f, _FIELDS)
    with f.repeat(ZERO, w["batch"]) as k, f.repeat(w.start, w.stop) as row:
        first = {x: f.offset(getattr(w, x), w.offset(f"batch.{x}", k)) for x in "abc"}
        own = {x: f.offset(first[x], f.binary("mul", row, w[f"{x}.r"])) for x in "abc"}
        yield _Record(w, own, factors)


def _write_factoring(f: Function, factors: _Factors, is_symmetric: bool) -> None:
    with _each_record(f, factors) as r:

        def copy(i: str, j: str) -> None:
            f.store(f.load(r.entry("b", i, j)), r.own(r.factors, i, j))

        r.set("definite", 0.0)
        if is_symmetric:
            r.each_below(copy)
            r.set("definite", where(r.matrix.cholesky(), 1, 0))
        is_definite = r.number("definite") > 0
        with r.when(~is_definite):
            r.each(r.size, copy)
            r.matrix.lu()
        totals = ["double 0.0", "double 1.0"]
        with f.repeat(ZERO, r.size, 1, totals) as i:
            pivot, (logs, signs) = r.one.load(r.own(r.factors, i, i)), map(r.one.spread, totals)
            partner = f.cast(f.load(r.pivots, i), "i64", "sext")
            is_swap = Mask(r.one, (f.test("ne", partner, f.binary("add", i, ONE)),)) & ~is_definite
            signs = signs * sign(pivot) * where(is_swap, -1, 1)
            totals[:] = [*(logs + r.one.outlined("log", log, abs(pivot))).parts, *signs.parts]
        logdet = r.one.spread(totals[0]) * where(is_definite, 2, 1)
        r.set("logdet", logdet)
        r.set("det_sign", r.one.spread(totals[1]))
        # A matrix that holds NaN may pass as definite.
        r.set("definite", where(is_definite & logdet.is_finite(), 1, 0))
        with r.when(is_definite & ~logdet.is_finite()), f.repeat(ZERO, r.size) as i:
            f.store(f.cast(f.binary("add", i, ONE), "i32", "trunc"), r.pivots, i)


def _write_number(f: Function, place: int) -> None:
    with _each_record(f) as r:
        f.store(f.load(r.pointers["a"], place), r.pointers["c"])


def _write_solve(f: Function, factors: _Factors, is_transposed: bool) -> None:
    with _each_record(f, factors) as r, f.repeat(ZERO, r.w["count"], r.size) as first:
        count = f.smaller(f.binary("sub", r.w["count"], first), r.size)

        def given(buffer: str, i: str, j: str) -> str:
            return r.entry(buffer, f.binary("add", first, i), j)

        r.each(count, lambda i, j: f.store(f.load(given("b", i, j)), r.own(r.room, i, j)))
        r.solve(count, is_transposed)
        r.each(
            count,
            lambda i, j: r.one.store(r.unless_singular(r.own(r.room, i, j)), given("c", i, j)),
        )


def _write_inverse(f: Function, factors: _Factors) -> None:
    with _each_record(f, factors) as r:
        is_definite = r.number("definite") > 0

        def unit(i: str, j: str) -> None:
            f.store(f.cast(f.test("eq", i, j), "double", "uitofp"), r.own(r.room, i, j))

        def copy(i: str, j: str) -> None:
            f.store(f.load(r.own(r.factors, i, j)), r.own(r.room, i, j))

        with r.when(is_definite):
            if isinstance(r.matrix, _Lapack):
                r.each_below(copy)
                r.matrix.invert(r.room)
            else:
                r.each(r.size, unit)
                r.matrix.solve_by_cholesky(r.room, r.size)
            with f.repeat(ZERO, r.size, _STRIP) as first, f.repeat(first, r.size) as j:
                last = f.smaller(f.binary("add", first, integer(_STRIP)), f.binary("add", j, ONE))
                with f.repeat(first, last) as i:
                    f.store(value := f.load(r.own(r.room, i, j)), r.entry("c", i, j))
                    f.store(value, r.entry("c", j, i))
        with r.when(~is_definite):
            r.each(r.size, unit)
            r.matrix.solve_by_lu(r.room, r.size, is_transposed=False)
            r.each(
                r.size,
                lambda i, j: r.one.store(
                    r.unless_singular(r.own(r.room, i, j)), r.entry("c", i, j)
                ),
            )
