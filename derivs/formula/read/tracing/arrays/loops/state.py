"""Finds what the body of a loop changes, and puts unknowns in its place."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from inspect import getclosurevars
from itertools import count
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from derivs.formula.arrays.axes import shape, tabulated
from derivs.formula.graph import TRUE, UNDEFINED, Node, symbol
from derivs.formula.read.tracing.arrays.array import Array, is_truth, numbers
from derivs.formula.read.tracing.arrays.loops.repeating import Carried
from derivs.formula.read.tracing.arrays.parts import broadcast
from derivs.formula.read.tracing.tracer import Tracer, refuse

_DEEPEST_OBJECT = 4
_unknowns = count()


class Spent(Tracer):
    """What a name holds if it has no formula. A step may set it, and then use it."""

    def __init__(self) -> None:
        pass

    @property
    def node(self) -> Node:
        refuse("a loop over a size leaves a value that is no sum, product or filled array")


class State:
    """The loop in this frame reads the `used` names, and may assign the other `names`."""

    def __init__(self, frame: FrameType, used: Sequence[str], names: Sequence[str]) -> None:
        self.frame, self.began = frame, next(Array.births)
        self.before = {name: frame.f_locals.get(name, Spent()) for name in names}
        self.first = {name: _node(value) for name, value in self.before.items()}
        self.objects = [frame.f_locals.get(name, frame.f_globals.get(name)) for name in used]
        self.contents = _contents(self.objects)
        # By a name, or by the identity of an array that is written into. None if it is no number.
        self.carried: dict[Any, Carried | None] = {}
        self.arrays: dict[int, tuple[Array, Carried]] = {}

    def unknown(self) -> list[Any]:
        """Start a step: the values for the names."""
        for written, own in self.arrays.values():
            written.held = _unknown(own)
        return [*map(self._at_start, self.before)]

    def _at_start(self, name: str) -> Any:
        if type(self.before[name]) is list:
            return [] if self.was_empty(name) else Spent()
        if name not in self.carried:
            return self.before[name]
        return Array(_unknown(own)) if (own := self.carried[name]) else Spent()

    def was_empty(self, key: Any) -> bool:
        return type(self.before.get(key)) is list and not self.before[key]

    def finds_more(self, writes: Mapping[int, tuple[Array, Node]]) -> bool:
        """Whether the step changed something that it did not take for unknown."""
        if _contents(self.objects) != self.contents:
            refuse("a loop over a size changes a list, an iterator or an object")
        known = len(self.carried)
        for key, (written, old) in writes.items():
            if written.birth < self.began and key not in self.carried:
                self.carried[key] = own = _carried(old)
                self.arrays[key] = written, own
        for name, value in self.before.items():
            if (after := self.frame.f_locals.get(name)) is not value and name not in self.carried:
                first = self.first[name]
                # A sum of arrays may start from the number 0.
                if first is not None and not shape(first) and (new := _node(after)) is not None:
                    first = broadcast(first, shape(new))
                self.carried[name] = None if first is None else _carried(first)
        return len(self.carried) > known

    def now(self) -> dict[Any, Any]:
        """What is carried, as formulas, which no later step can change."""
        found: dict[Any, Any] = {key: written.node for key, (written, _) in self.arrays.items()}
        for name in self.carried.keys() & self.before.keys():
            value = self.frame.f_locals.get(name)
            found[name] = (
                [Array(numbers(x)) for x in value] if type(value) is list else _node(value)
            )
        return found

    def ended(self, results: Mapping[Any, Array]) -> list[Any]:
        """End the loop: the values for the names."""
        for key, (written, own) in self.arrays.items():
            written.held = own.old
            lost = broadcast(UNDEFINED, shape(own.old))
            written.store(results[key].node if key in results else lost)
        return [
            results.get(name, Spent()) if name in self.carried else value
            for name, value in self.before.items()
        ]


def _node(value: Any) -> Node | None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    is_array = isinstance(value, Array) and value.mask is TRUE and not is_truth(value.node)
    return numbers(value) if is_number or is_array else None


def _carried(old: Node) -> Carried:
    return Carried(f"#carried {next(_unknowns)}", old)


def _unknown(own: Carried) -> Node:
    return tabulated(shape(own.old), partial(symbol, own.name))


def _contents(thing: Any, depth: int = _DEEPEST_OBJECT) -> Any:
    """Enough of what Python's own objects hold to see a change. An iterator always changes."""
    if isinstance(thing, Iterator):
        return object()
    if isinstance(thing, np.ndarray):
        return thing.tobytes()
    if isinstance(thing, int | float | str):
        return repr(thing)
    if not depth or isinstance(thing, Tracer | type | ModuleType):
        return id(thing)
    if isinstance(thing, FunctionType):
        seen = getclosurevars(thing)
        thing = {**seen.nonlocals, **seen.globals}
    attributes = getattr(thing, "__dict__", {}).values()
    return [_contents(part, depth - 1) for part in (*attributes, *gc.get_referents(thing))]
