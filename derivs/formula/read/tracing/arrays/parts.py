"""Reads and writes the part of an array formula that positions and slices pick."""

from __future__ import annotations

from typing import Any

import numpy as np

from derivs.formula.arrays import matrices
from derivs.formula.arrays.axes import Shape, entry, entrywise, shape, tabulated
from derivs.formula.arrays.subscripts import affine, as_number, inequalities, settled, tidied
from derivs.formula.graph import (
    ONE,
    SAMPLES,
    TRUE,
    Node,
    build,
    replace_all,
    where,
)
from derivs.formula.read.tracing.tracer import (
    Tracer,
    current_run,
    lift,
    refuse,
)


class Part:
    """What whole numbers, slices, `None` and `...` pick from an array of these sizes."""

    def __init__(self, whole: Shape, key: Any) -> None:
        items = list(key) if isinstance(key, tuple) else [key]
        if not any(item is ... for item in items):
            items.append(...)
        missing = len(whole) - sum(item is not None and item is not ... for item in items)
        if missing < 0:
            raise IndexError("too many indices")
        items = [x for item in items for x in ([slice(None)] * missing if item is ... else [item])]
        self.whole, self.sizes, self.reversed = whole, list[Node](), set[int]()
        # For each axis of the whole: the entries before the part, and the part's axis along it.
        self.starts: list[tuple[Node, int | None]] = []
        for item in items:
            if item is None:
                self.sizes.append(ONE)
                continue
            size = whole[len(self.starts)]
            if not isinstance(item, slice):
                self.starts.append((_position(item, size), None))
                continue
            if item.start is None and item.stop is None and item.step == -1:
                self.reversed.add(len(self.sizes))
            elif item.step not in (None, 1):
                refuse("it takes a slice with a step")
            start = _position(0 if item.start is None else item.start, size)
            stop = size if item.stop is None else _position(item.stop, size)
            if settled(stop <= size) is not TRUE:
                refuse("it takes a slice that may reach past the end")
            self.starts.append((start, len(self.sizes)))
            self.sizes.append(matrices.as_size(stop - start))

    def _turned(self, k: int, i: Node) -> Node:
        return tidied(self.sizes[k] + 1 - i) if k in self.reversed else i

    def read(self, node: Node) -> Node:
        def one(*at: Node) -> Node:
            steps = (
                (start, ONE if k is None else self._turned(k, at[k])) for start, k in self.starts
            )
            return entry(node, [tidied(step + start) for start, step in steps])

        return tabulated(self.sizes, one)

    def written(self, old: Node, new: Node) -> Node:
        new = broadcast(new, tuple(self.sizes))

        def one(*at: Node) -> Node:
            inner, tests = [ONE] * len(self.sizes), []
            for i, (start, k) in zip(at, self.starts, strict=True):
                if k is None:
                    tests.append(build("eq", i, tidied(start + 1)))
                else:
                    inner[k] = self._turned(k, tidied(i - start))
                    tests += [i > start, i <= tidied(start + self.sizes[k])]
            # What is left of the old entry is settled, so that nothing stays of a filled `empty`.
            result = entry(new, inner)
            for k, test in reversed([*enumerate(tests)]):
                left = settled(entry(old, at), inequalities([*tests[:k], ~test]))
                result = where(settled(test), result, left)
            return result

        return tabulated(self.whole, one)


def _position(item: Any, size: Node) -> Node:
    """How many entries come before it. A negative one counts from the end."""
    form = affine(whole_number(item))
    if form is not None and form.is_nonnegative(current_run.get().facts if form.indices else ()):
        return form.node
    if form is None or not (form * -1 - 1).is_nonnegative():
        refuse("it uses a position whose sign depends on the sizes")
    return tidied(size + form.node)


def in_sizes(node: Node) -> Node:
    return replace_all(node, {as_number(SAMPLES): SAMPLES})


def whole_number(thing: Any) -> Node:
    """A size or a position, as the code gave it."""
    if isinstance(thing, Node):
        return thing
    is_whole = isinstance(thing, Tracer | int | np.integer) and not isinstance(thing, bool)
    if not is_whole or (form := affine(in_sizes(lift(thing).node))) is None:
        refuse("it picks entries by an array or by a value")
    return form.node


def broadcast(node: Node, sizes: Shape) -> Node:
    while len(shape(node)) > len(sizes) and shape(node)[0] is ONE:
        node = Part(shape(node), 0).read(node)
    result = entrywise(lambda x, _: x, node, tabulated(sizes, lambda *_: ONE))
    if shape(result) != sizes:
        raise ValueError("could not broadcast")
    return result
