"""Multiplies two buffers and sums over their shared indices.

Within a block of rows, small kernels keep a tile of the result in registers. Large whole matrices
go to BLAS.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from derivs.native.arrays.library import (
    Axis,
    Use,
    Words,
    fortran,
    routine,
    table_fields,
    tables,
    use,
)
from derivs.native.arrays.nests import across_lanes, in_panel
from derivs.native.llvm.ir import ONE, ZERO, Function
from derivs.native.llvm.targets import Target
from derivs.native.llvm.vectors import Lanes, Vector, fma, where

# From so many multiplications on, a product of whole matrices goes to BLAS.
BLAS_FROM = 20**3
# Registers of rows in a tile that runs along them.
VECTORS = 4

_FIELDS = [*table_fields("batch", "left", "right", "inner"), "row.a", "row.b", "row.c"]
_BLAS_FIELDS = [*table_fields("batch"), "m", "n", "k", "lda", "ldb", "ldc", "transa", "transb"]


class Product(NamedTuple):
    """c = Σ a·b. `left` are the axes of a and c alone, and `right` those of b and c alone."""

    batch: list[Axis]
    left: list[Axis]
    right: list[Axis]
    inner: list[Axis]


def of_rows(
    product: Product,
    row: Axis,
    holders: str,
    target: Target,
    adds: bool,
    is_gram: bool,
    distant: str,
) -> Use:
    """With vectors along an axis whose stride is 1 in each of its `holders`, such as "bc".

    The strides of the `row` are the spacings of panels. The `distant` operands come from memory,
    and not from a cache.
    """
    batch, left, right, inner = product
    registers = _free_registers(target)
    if holders == "ab":
        most = math.isqrt(registers)
        height = _tile(left, most if right else 2 * most)
        width = height if is_gram else _tile(right, min(registers // height, 2 * most))
        kernel = routine(_write_across_rows, target, height, width, adds, is_gram, distant)
        fields = (
            tables("left", left, height) | tables("right", right, width) | tables("batch", batch)
        )
        return _use(kernel, fields | tables("inner", inner), row)
    if holders == "ac":
        return _for_each_row(Product(batch, right, left, inner), row, target, "b", holders, distant)
    return _for_each_row(product, row, target, "a", holders, distant)


def of_scalars(product: Product, target: Target) -> Use:
    return _for_each_row(product, Axis(1, (0, 0, 0)), target, "a", "", "")


def _for_each_row(
    product: Product, row: Axis, target: Target, weights: str, holders: str, distant: str
) -> Use:
    """The `weights` operand has the product's `left` axes."""
    batch, tiled, others, inner = product
    height = _tile(tiled, _free_registers(target) // VECTORS)
    is_distant = "ab".replace(weights, "") in distant
    kernel = routine(_write_along_rows, target, height, weights, holders, is_distant)
    fields = tables("batch", batch + others) | tables("left", tiled, height)
    return _use(kernel, fields | tables("inner", inner), row)


def _use(kernel: int, fields: dict[str, Any], row: Axis) -> Use:
    spacings = {f"row.{x}": spacing for x, spacing in zip("abc", row.strides, strict=True)}
    return use(kernel, _FIELDS, fields | spacings, row.length)


def _free_registers(target: Target) -> int:
    """Those for a tile, beside the few for the operands."""
    return target.registers - 6


def by_blas(product: Product, target: Target) -> Use | None:
    """None unless it is a large product of matrices that BLAS can read where they lie."""
    batch, left, right, inner = product
    if not len(left) == len(right) == len(inner) == 1 or _count(left + right + inner) < BLAS_FROM:
        return None
    # BLAS wants the result's first axis adjacent. Otherwise it takes the transposed product.
    is_swapped = left[0].strides[2] != 1
    (m, first), (n, second) = [(left[0], 0), (right[0], 1)][:: -1 if is_swapped else 1]
    [k], fields = inner, {"m": m.length, "n": n.length, "k": inner[0].length}
    for name, buffer, rows, columns in (("a", first, m, k), ("b", second, k, n), ("c", 2, m, n)):
        is_transposed = rows.strides[buffer] != 1
        near, far = (columns, rows) if is_transposed else (rows, columns)
        if near.strides[buffer] != 1 or far.strides[buffer] < near.length:
            return None
        if is_transposed and name == "c":
            return None
        fields |= {f"ld{name}": far.strides[buffer], f"trans{name}": ord("NT"[is_transposed])}
    return use(
        routine(_write_blas, target, is_swapped), _BLAS_FIELDS, fields | tables("batch", batch), 1
    )


def _count(axes: Sequence[Axis]) -> int:
    return math.prod(axis.length for axis in axes)


def _tile(axes: Sequence[Axis], most: int) -> int:
    """The length that wastes least, if each tile costs one entry more than it has."""
    return min(range(1, most + 1), key=lambda length: -(-_count(axes) // length) * (length + 1))


def _write_blas(f: Function, is_swapped: bool) -> None:
    w = Words(f, _BLAS_FIELDS)
    with f.repeat(ZERO, w["batch"]) as k:
        a, b, c = (f.offset(getattr(w, x), w.offset(f"batch.{x}", k)) for x in "abc")
        a, b = (b, a) if is_swapped else (a, b)
        flags = (f.cast(w[name], "i8", "trunc") for name in ("transa", "transb"))
        sizes = w["m"], w["n"], w["k"]
        fortran(
            f,
            "dgemm",
            *flags,
            *sizes,
            "double 1.0",
            a,
            w["lda"],
            b,
            w["ldb"],
            "double 0.0",
            c,
            w["ldc"],
        )


def _ahead(w: Words, operand: str, pointer: str, half: int) -> str:
    """A pointer into this block, as one into a half of the next, which moves half as fast.

    The kernel along the rows fetches the first half and the one across them the second, so that
    memory is busy during both.
    """
    f, spacing = w.f, w[f"row.{operand}"]
    first, following = (
        f.cast(f.offset(getattr(w, operand), f.binary("mul", row, spacing)), "i64", "ptrtoint")
        for row in (w.start, w.stop)
    )
    offset = f.binary("sub", f.cast(pointer, "i64", "ptrtoint"), first)
    offset = f.binary("add", offset, f.binary("sub", following, first)) if half else offset
    return f.cast(f.binary("add", following, f.binary("ashr", offset, ONE)), "double*", "inttoptr")


def _write_along_rows(
    f: Function, height: int, weights: str, holders: str, is_distant: bool
) -> None:
    """c[m, row] = Σ weights[m, k]·other[k, row], for a tile of m and some vectors of rows."""
    w, other = Words(f, _FIELDS), "ab".replace(weights, "")
    lanes = Lanes(f, f.module.target.width, VECTORS) if holders else Lanes(f)
    with f.repeat(ZERO, w["batch"]) as batch, f.repeat(w.start, w.stop, len(lanes)) as row:
        base = {x: f.offset(getattr(w, x), w.offset(f"batch.{x}", batch)) for x in "abc"}
        base |= {x: f.offset(base[x], in_panel(f, row, w[f"row.{x}"])) for x in holders}
        with f.repeat(ZERO, w["left"], height) as m:
            own = [
                f.offset(base[weights], w.offset(f"left.{weights}", m, i)) for i in range(height)
            ]
            sums = list(lanes.vector(0.0).parts * height)
            tile = [slice(i * lanes.registers, (i + 1) * lanes.registers) for i in range(height)]
            with f.repeat(ZERO, w["inner"], 1, sums) as k:
                column = f.offset(base[other], w.offset(f"inner.{other}", k))
                values, place = lanes.load(column), w.offset(f"inner.{weights}", k)
                for line in range(0, len(lanes) // 2 if is_distant else 0, 8):
                    f.prefetch(_ahead(w, other, column, 0), line, level=2)
                for pointer, part in zip(own, tile, strict=True):
                    is_vector = weights in holders
                    weight = (
                        lanes.load(pointer, place)
                        if is_vector
                        else lanes.spread(f.load(pointer, place))
                    )
                    sums[part] = fma(weight, values, Vector(lanes, tuple(sums[part]))).parts
            for i, part in enumerate(tile):
                lanes.store(Vector(lanes, tuple(sums[part])), base["c"], w.offset("left.c", m, i))


def _write_across_rows(
    f: Function, height: int, width: int, adds: bool, is_gram: bool, distant: str
) -> None:
    """c[m, n] = Σ a[m, k, row]·b[n, k, row], by tiles. If it is symmetric, half of them serve."""
    w, lanes, one = Words(f, _FIELDS), Lanes(f, f.module.target.width), Lanes(f)
    # The last vector is masked, since its padding may hold anything.
    last = f.binary("and", f.binary("sub", w.stop, "i64 1"), f"i64 {-len(lanes)}")
    left = f.cast(f.binary("sub", w.stop, last), "double", "sitofp")
    is_row = lanes.positions() < lanes.spread(left)
    pairs = [(i, j) for i in range(height) for j in range(width)]

    def at(operand: str, row: str) -> str:
        return in_panel(f, row, w[f"row.{operand}"])

    def loaded(operand: str, columns: list[str], row: str) -> list[Vector]:
        return [lanes.load(column, at(operand, row)) for column in columns]

    def add(sums: list[str], a: list[Vector], b: list[Vector]) -> None:
        sums[:] = [
            fma(a[i], b[j], Vector(lanes, (total,))).parts[0]
            for (i, j), total in zip(pairs, sums, strict=True)
        ]

    with f.repeat(ZERO, w["batch"]) as batch, f.repeat(ZERO, w["left"], height) as m:
        base = {x: f.offset(getattr(w, x), w.offset(f"batch.{x}", batch)) for x in "abc"}
        end = f.binary("add", m, "i64 1") if is_gram else w["right"]
        with f.repeat(ZERO, end, width) as n:
            sums = list(lanes.vector(0.0).parts * len(pairs))
            with f.repeat(ZERO, w["inner"], 1, sums) as k:
                a, b = (
                    [f.offset(start, w.offset(f"{side}.{x}", at, i)) for i in range(count)]
                    for x, side, at, count in (("a", "left", m, height), ("b", "right", n, width))
                    for start in [f.offset(base[x], w.offset(f"inner.{x}", k))]
                )
                fetched = [
                    (x, _ahead(w, x, column, 1))
                    for x, own in (("a", a), ("b", b))
                    for column in own * (x in distant)
                ]
                with f.loop(w.start, last, len(lanes), sums) as row:
                    for x, pointer in fetched:
                        f.prefetch(pointer, f.binary("lshr", at(x, row), ONE), level=2)
                    add(sums, loaded("a", a, row), loaded("b", b, row))
                ends = loaded("a", a, last), loaded("b", b, last)
                add(sums, *([where(is_row, value, 0) for value in own] for own in ends))

            def place(row: tuple[str, int], column: tuple[str, int]) -> str:
                return f.offset(
                    f.offset(base["c"], w.offset("left.c", *row)), w.offset("right.c", *column)
                )

            # A tile at an edge repeats its last entries, so all are read before any is written.
            places = [place((m, i), (n, j)) for i, j in pairs]
            totals = [across_lanes(Vector(lanes, (total,))) for total in sums]
            if adds:
                totals = [total + one.load(p) for total, p in zip(totals, places, strict=True)]
            for (i, j), total, pointer in zip(pairs, totals, places, strict=True):
                one.store(total, pointer)
                if is_gram:
                    one.store(total, place((n, j), (m, i)))
