"""The stand-in for an array whose sizes are symbols. It holds an expanded formula."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from derivs.formula.arrays import matrices
from derivs.formula.arrays.axes import Shape, entry, entrywise, opened, shape, tabulated
from derivs.formula.arrays.subscripts import as_number, settled
from derivs.formula.graph import (
    TRUE,
    Node,
    build,
    is_integer,
    names,
    where,
)
from derivs.formula.operations import CONDITIONS
from derivs.formula.read.tracing.arrays.parts import Part, broadcast, in_sizes, whole_number
from derivs.formula.read.tracing.tracer import (
    Tracer,
    current_run,
    dispatch,
    forward,
    lift,
    refuse,
    value,
)

_LARGEST_LIST = 144
# As an index, this picks the diagonal of a matrix.
DIAGONAL = object()


@dataclass(frozen=True)
class View:
    """An array that shares its memory with another, and so changes with it."""

    read: Callable[[], Node]
    write: Callable[[Array], None] | None = None


@dataclass(frozen=True)
class Triangle:
    """As an index, this picks what `triu_indices` or `tril_indices` would."""

    is_upper: bool
    size: Any
    k: int = 0

    def mask(self, sizes: Shape) -> Array:
        def test(i: Node, j: Node) -> Node:
            within = (i <= (end := whole_number(self.size))) & (j <= end)
            return settled(within) & (i + self.k <= j if self.is_upper else j <= i + self.k)

        return Array(tabulated(sizes, test))


def _in_place(ufunc: np.ufunc) -> Any:
    def update(self: Array, other: Any) -> Array:
        result = dispatch(ufunc, self, other)
        if not self.sizes:
            return result
        if self.mask is TRUE:
            self[...] = result
        else:
            self.store(result.node)
        return self

    return update


class Array(Tracer):
    """With a `mask`, it stands for just the entries at which that array of conditions holds."""

    device = "cpu"
    births = count()

    def __init__(self, content: Node | View, mask: Node = TRUE) -> None:
        self.held, self.mask, self.per_sample = content, mask, False
        self.birth = next(self.births)

    def store(self, node: Node) -> None:
        """A loop around this write must know of it."""
        current_run.get().writes.setdefault(id(self), (self, self.node))
        self.held = node

    @property
    def node(self) -> Node:
        return self.held if isinstance(self.held, Node) else self.held.read()

    @property
    def sizes(self) -> Shape:
        return shape(self.node)

    __iadd__, __isub__, __imul__ = map(_in_place, (np.add, np.subtract, np.multiply))
    __itruediv__, __ipow__ = map(_in_place, (np.divide, np.power))
    __iand__, __ior__ = map(_in_place, (np.bitwise_and, np.bitwise_or))
    __imatmul__ = _in_place(np.matmul)
    prod, max, min, cumsum = map(forward, (np.prod, np.max, np.min, np.cumsum))
    trace, diagonal, swapaxes = map(forward, (np.trace, np.diagonal, np.swapaxes))
    T, mT = property(forward(np.transpose)), property(forward(np.matrix_transpose))

    def reshape(self, *sizes: Any, **options: Any) -> Any:
        return dispatch(np.reshape, self, sizes[0] if len(sizes) == 1 else sizes, **options)

    def transpose(self, *axes: Any) -> Any:
        return dispatch(np.transpose, self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self) -> Any:
        return self.ravel().copy()

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *args: Any, out: Any = None, **options: Any
    ) -> Any:
        if method == "outer" and out is None:
            first, second = map(as_array, args)
            return ufunc(first[(..., *[None] * len(second.sizes))], second, **options)
        if out is None:
            return super().__array_ufunc__(ufunc, method, *args, **options)
        if not isinstance(out[0], Array):
            refuse(f"`{ufunc.__name__}` writes into an array that is not traced")
        test = options.pop("where", True)
        result = super().__array_ufunc__(ufunc, method, *args, **options)
        out[0][...] = np.where(test, result, out[0])
        return out[0]

    def __bool__(self) -> bool:
        if self.sizes:
            refuse("it takes a whole array for one truth value")
        node = self.node
        return bool(Tracer(node if names(node) else settled(in_sizes(node))))

    def __len__(self) -> int:  # type: ignore[override]
        if not is_integer(length := node_of(self).indices[0].value[1]):
            refuse("it needs the length of an array as a plain number")
        return int(length.value)

    def __iter__(self) -> Iterator[Array]:  # type: ignore[override]
        if not is_integer(self.sizes[0]):
            refuse("it loops over an axis of any size")
        return (self[k] for k in range(len(self)))

    def __index__(self) -> int:  # type: ignore[override]
        refuse("it loops over a size, or needs one as a plain number")

    def __getitem__(self, key: Any) -> Array:
        if key is DIAGONAL:
            return Array(matrices.diag(node_of(self)))
        if isinstance(key, Triangle):
            key = key.mask(self.sizes)
        if _is_mask(key):
            return Array(node_of(self), self._mask(key))
        if listed := _listed(key):
            return as_array([self[one] for one in listed])
        part = Part(shape(node_of(self)), key)
        if not part.sizes:
            return Array(part.read(self.node))
        return Array(View(lambda: part.read(self.node), lambda new: self.__setitem__(key, new)))

    def __setitem__(self, key: Any, new: Any) -> None:
        if isinstance(key, Triangle):
            key = key.mask(self.sizes)
        if listed := _listed(key):
            values = Array(broadcast(numbers(new), self[key].sizes))
            for one, given in zip(listed, values, strict=True):
                self[one] = given
            return
        old = node_of(self)
        if key is DIAGONAL:
            diagonal = broadcast(numbers(new), shape(old)[:1])
            changed = tabulated(shape(old), partial(_with_diagonal, old, diagonal))
        elif _is_mask(key):
            mask, given = self._mask(key), as_array(new)
            if given.sizes and given.mask is not mask:
                refuse("it assigns one selection of entries to another")
            changed = entrywise(where, mask, numbers(Array(given.node)), old)
        else:
            changed = Part(shape(old), key).written(old, numbers(new))
        if is_truth(old):
            refuse("it writes into an array of truth values")
        if isinstance(self.held, Node):
            self.store(_written_out(changed))
        elif self.held.write is None:
            refuse("it writes into a diagonal, or into an array whose entries repeat")
        else:
            self.held.write(Array(changed))

    def _mask(self, key: Array) -> Node:
        if key.sizes != self.sizes:
            refuse("it selects rows by a condition")
        return node_of(key)


def _with_diagonal(old: Node, diagonal: Node, i: Node, j: Node) -> Node:
    """What is added to a diagonal stays a term of its own, which shows a matrix to be definite."""
    new, before = entry(diagonal, [i]), entry(old, [i, i])
    if new.op == "add" and new.args[0] is before:
        return entry(old, [i, j]) + build("delta", i, j) * new.args[1]
    return where(build("eq", i, j), new, entry(old, [i, j]))


def _written_out(node: Node) -> Node:
    """A small array of fixed sizes as a list of its entries, with no trace of earlier ones."""
    sizes = shape(node)
    if (
        not sizes
        or not all(map(is_integer, sizes))
        or math.prod(s.value for s in sizes) > _LARGEST_LIST
    ):
        return node
    return matrices.literal(*(_written_out(row.node) for row in Array(node)))


def _is_mask(key: Any) -> bool:
    return isinstance(key, Array) and is_truth(key.node)


def _listed(key: Any) -> list[tuple[int, ...]]:
    """The positions that vectors of whole numbers pick, as those of `triu_indices` do."""
    parts = key if isinstance(key, tuple) else (key,)
    are_vectors = (isinstance(p, np.ndarray) and p.ndim == 1 and p.dtype.kind == "i" for p in parts)
    return [*zip(*parts, strict=True)] if all(are_vectors) else []


def as_length(size: Node) -> Any:
    """A size, as the code sees it."""
    return int(size.value) if is_integer(size) else Array(as_number(size))


def as_array(thing: Any) -> Array:
    if isinstance(thing, Array):
        return thing
    if isinstance(thing, np.ndarray) and thing.ndim:
        if thing.size > _LARGEST_LIST:
            refuse("it computes with a large array of its own")
        thing = thing.tolist()
    if isinstance(thing, list | tuple):
        return Array(matrices.literal(*map(numbers, thing)))
    return Array(lift(thing).node)


def node_of(thing: Any) -> Node:
    if (found := as_array(thing)).mask is not TRUE:
        refuse("it does more with a selection of entries than sum it or put it back")
    return found.node


def is_truth(node: Node) -> bool:
    return opened(node)[1].op in CONDITIONS


def numbers(thing: Any) -> Node:
    """With 1 and 0 for truth values."""
    node = node_of(thing)
    return entrywise(lambda x: value(Tracer(x)), node) if is_truth(node) else node


def on_entries(rule: Callable[..., Any]) -> Callable[..., Array]:
    """A rule for numbers, on each entry of arrays that broadcast."""

    def lifted(*args: Any, **options: Any) -> Array:
        given: dict[Any, Any] = {**dict(enumerate(args)), **options}
        kinds = Tracer | np.ndarray | list | tuple
        arrays = {key: as_array(x) for key, x in given.items() if isinstance(x, kinds)}
        masks = {each.mask for each in arrays.values() if each.sizes}
        if len(masks) > 1:
            refuse("it mixes different selections of entries")

        def one(*nodes: Node) -> Node:
            own = given | dict(zip(arrays, map(Tracer, nodes), strict=True))
            named = {key: own[key] for key in options}
            return lift(rule(*(own[k] for k in range(len(args))), **named)).node

        return Array(entrywise(one, *(each.node for each in arrays.values())), *masks)

    return lifted
