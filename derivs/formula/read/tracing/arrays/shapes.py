"""NumPy's functions that make arrays, join them and move their axes, for stand-ins."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from derivs.formula.arrays import matrices
from derivs.formula.arrays.axes import Shape, entry, shape, tabulated
from derivs.formula.graph import ONE, Node, build, number
from derivs.formula.read.tracing.arrays.array import (
    DIAGONAL,
    Array,
    View,
    as_array,
    as_length,
    node_of,
    numbers,
)
from derivs.formula.read.tracing.arrays.parts import broadcast, whole_number
from derivs.formula.read.tracing.rules import require_double
from derivs.formula.read.tracing.tracer import refuse


def sizes_of(thing: Any) -> Shape:
    return shape(node_of(thing))


def lengths(thing: Any) -> tuple[Any, ...]:
    return tuple(map(as_length, sizes_of(thing)))


def given_shape(listed: Any) -> Shape:
    return tuple(map(whole_number, listed if isinstance(listed, list | tuple) else [listed]))


def same(a: Any, dtype: Any = None, **_: Any) -> Array:
    require_double(dtype)
    found = as_array(a)
    is_converted = dtype is not None and numbers(found) is not found.node
    return Array(numbers(found)) if is_converted else found


def copied(
    a: Any, dtype: Any = None, copy: Any = True, order: Any = None, device: Any = None
) -> Array:
    found = same(a, dtype)
    # NumPy has names for the three values of `copy` too.
    is_copied = copy is True or getattr(copy, "name", "") == "ALWAYS"
    return Array(found.node, found.mask) if is_copied else found


def full(shape: Any, fill_value: Any, dtype: Any = None, **_: Any) -> Array:
    require_double(dtype)
    return Array(broadcast(numbers(fill_value), given_shape(shape)))


def full_like(a: Any, fill_value: Any, dtype: Any = None) -> Array:
    return full(sizes_of(a), fill_value, dtype)


def eye(size: Any, dtype: Any = None) -> Array:
    if isinstance(dtype, Array | int):
        refuse("it makes an identity that need not be square")
    require_double(dtype)
    return Array(matrices.eye(whole_number(size)))


def arange(stop: Any) -> Array:
    return Array(tabulated([whole_number(stop)], lambda i: i - 1))


def rearranged(a: Any, sizes: Shape, places: Sequence[int | None]) -> Array:
    """A view of these sizes. Each axis of `a` goes to its place, or has one entry to repeat."""
    found = as_array(a)

    def one(*at: Node) -> Node:
        return entry(node_of(found), [ONE if k is None else at[k] for k in places])

    def write(new: Array) -> None:
        back = [places.index(k) if k in places else None for k in range(len(sizes))]
        found[...] = rearranged(new, found.sizes, back)

    is_repeated = any(size is not ONE for k, size in enumerate(sizes) if k not in places)
    return Array(View(lambda: tabulated(sizes, one), None if is_repeated else write))


def transpose(a: Any, axes: Sequence[int] | None = None) -> Array:
    sizes = sizes_of(a)
    order = range(len(sizes))[::-1] if axes is None else normalize_axis_tuple(axes, len(sizes))
    return rearranged(a, tuple(sizes[k] for k in order), [*map(order.index, range(len(sizes)))])


def swapaxes(a: Any, first: int, second: int) -> Array:
    order = [*range(len(sizes_of(a)))]
    order[first], order[second] = order[second], order[first]
    return transpose(a, order)


def reshape(a: Any, shape: Any) -> Array:
    """Only axes of one entry may come or go."""
    old, new = sizes_of(a), list(given_shape(shape))
    long = [size for size in old if size is not ONE]
    if number(-1) in new:
        k = new.index(number(-1))
        others = [size for size in new if size not in (ONE, new[k])]
        new[k] = ONE if len(others) == len(long) else long[sum(s is not ONE for s in new[:k])]
    places = [k for k, size in enumerate(new) if size is not ONE]
    if [new[k] for k in places] != long:
        refuse("it merges or splits the axes of an array")
    return rearranged(a, tuple(new), [None if size is ONE else places.pop(0) for size in old])


def squeeze(a: Any, axis: Any = None) -> Array:
    sizes = sizes_of(a)
    axes = range(len(sizes)) if axis is None else normalize_axis_tuple(axis, len(sizes))
    return reshape(a, [size for k, size in enumerate(sizes) if size is not ONE or k not in axes])


def expand_dims(a: Any, axis: int) -> Array:
    sizes = list(sizes_of(a))
    sizes.insert(normalize_axis_index(axis, len(sizes) + 1), ONE)
    return reshape(a, sizes)


def at_least(count: int) -> Callable[[Any], Array]:
    def padded(a: Any) -> Array:
        missing = count - len(sizes_of(a))
        return reshape(a, (ONE,) * missing + sizes_of(a)) if missing > 0 else as_array(a)

    return padded


def concatenate(arrays: Sequence[Any], axis: int = 0) -> Array:
    joined = matrices.concat(*(numbers(swapaxes(a, 0, axis)) for a in arrays))
    return copied(swapaxes(Array(joined), 0, axis))


def stack(arrays: Sequence[Any], axis: int = 0) -> Array:
    return concatenate([expand_dims(a, axis) for a in arrays], axis)


def hstack(arrays: Sequence[Any]) -> Array:
    parts = [*map(at_least(1), arrays)]
    return concatenate(parts, int(len(parts[0].sizes) > 1))


def vstack(arrays: Sequence[Any]) -> Array:
    return concatenate([*map(at_least(2), arrays)])


def column_stack(arrays: Sequence[Any]) -> Array:
    return concatenate([reshape(a, (-1, 1)) if len(sizes_of(a)) < 2 else a for a in arrays], 1)


def block(rows: list[Any]) -> Array:
    if not isinstance(rows[0], list):
        return hstack(rows)
    return vstack([concatenate([*map(at_least(2), row)], 1) for row in rows])


def diag(a: Any) -> Array:
    return diagonal(a) if len(sizes_of(a)) == 2 else Array(matrices.diag(numbers(a)))


def diagonal(a: Any) -> Array:
    return Array(View(lambda: matrices.diag(numbers(a))))


def replaced(a: Array, key: Any, new: Any) -> Array:
    changed = copied(a)
    changed[key] = new
    return changed


def fill_diagonal(a: Array, val: Any) -> None:
    a[DIAGONAL] = val


def triangle(op: str) -> Callable[..., Array]:
    def kept(a: Any, k: int = 0) -> Any:
        def test(i: Node, j: Node) -> Node:
            return build("le", j, i + k) if op == "tril" else build("le", i + k, j)

        return np.where(Array(tabulated(sizes_of(a), test)), a, 0)

    return kept
