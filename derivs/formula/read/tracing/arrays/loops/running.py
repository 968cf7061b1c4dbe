"""Runs a loop over a size on a symbol for its index, once for each way through its body.

What the body changes holds an unknown meanwhile, so one step is seen whatever came before it.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from derivs.formula.arrays.axes import array, entrywise, fresh, shape
from derivs.formula.arrays.subscripts import Affine, affine, settled, tidied
from derivs.formula.graph import TRUE, ZERO, Node, is_integer, where
from derivs.formula.read.tracing.arrays.array import Array, numbers
from derivs.formula.read.tracing.arrays.loops.repeating import after_all_steps
from derivs.formula.read.tracing.arrays.loops.state import Spent, State
from derivs.formula.read.tracing.arrays.parts import whole_number
from derivs.formula.read.tracing.tracer import MAX_BRANCHES, current_run, refuse

# The outcome of each test on one way through the body.
Way = dict[Node, bool]


@dataclass(frozen=True)
class Steps:
    """An iterable of any length, with an item for each position from `start` up to `stop`."""

    start: Node
    stop: Node
    item: Callable[[Array], Any]

    def __iter__(self) -> Iterator[Any]:
        refuse("it loops over a size in a way that derivs does not know")


def iterable(function: Any, *args: Any, **options: Any) -> Any:
    """`range`, `zip` and `enumerate`, for any length."""
    if function is range and len(args) < 3 and any(isinstance(x, Array) for x in args):
        start, stop = (ZERO, *map(whole_number, args))[-2:]
        return Steps(start, stop, lambda k: k)
    parts = [*filter(None, map(_steps, args))]
    if not parts or len(parts) < len(args) or len({(p.start, p.stop) for p in parts}) > 1:
        return function(*args, **options)
    start, stop = parts[0].start, parts[0].stop
    if function is enumerate and len(parts) == 1 and not options:
        return Steps(start, stop, lambda k: (k - Array(start), parts[0].item(k)))
    if function is zip:
        return Steps(start, stop, lambda k: tuple(part.item(k) for part in parts))
    return function(*args, **options)


def _steps(items: Any) -> Steps | None:
    if isinstance(items, Array) and items.sizes and not is_integer(items.sizes[0]):
        return Steps(ZERO, items.sizes[0], items.__getitem__)
    return items if isinstance(items, Steps) else None


class Loop:
    """The code sets its `names` to `values` before each step, and its `targets` too at the end."""

    def __init__(
        self,
        items: Any,
        used: Sequence[str],
        targets: Sequence[str] = (),
        names: Sequence[str] = (),
    ) -> None:
        self.items, self.used, self.targets, self.names = items, used, targets, names
        self.steps, self.values = _steps(items), list[Any]()
        self.is_symbolic = self.steps is not None
        self.frame = sys._getframe(1)
        # The ways through the body, each with what was seen at its end.
        self.ways: list[tuple[Way, dict[Any, Any]]] = []

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items) if self.steps is None else self._on_a_symbol(self.steps)

    def _on_a_symbol(self, steps: Steps) -> Iterator[Any]:
        run = current_run.get()
        self.index, position, self.guard = _index_for(steps)
        outer = run.taken, run.script, run.writes
        known = run.taken | {self.guard: True}
        state = State(self.frame, self.used, self.names)
        run.open_loops += 1
        scripts: list[list[bool]] = [[]]
        while scripts:
            script = scripts.pop()
            run.taken, run.script, run.writes = dict(known), [*known.values(), *script], {}
            self.values = state.unknown()
            yield steps.item(Array(position))
            if state.finds_more(run.writes):
                scripts, self.ways = [[]], []
                continue
            way = {test: outcome for test, outcome in run.taken.items() if test not in known}
            scripts += [[*[*way.values()][:k], False] for k in range(len(script), len(way))]
            self.ways.append((way, state.now()))
            if len(self.ways) > MAX_BRANCHES:
                refuse("it branches or loops on its arguments too often")
        run.taken, run.script, run.writes = outer
        self.values = [*(Spent() for _ in self.targets), *state.ended(self._results(state))]
        run.open_loops -= 1

    def _results(self, state: State) -> dict[Any, Array]:
        lists, changes = {}, {}
        for key, own in state.carried.items():
            ends = [seen[key] for _, seen in self.ways]
            if own and all(isinstance(x, Node) and shape(x) == shape(own.old) for x in ends):
                changes[key] = own, self._merged(ends)
            elif state.was_empty(key) and all(type(x) is list and len(x) == 1 for x in ends):
                lists[key] = self.stacked([x[0] for x in ends])
        unknowns = [own.name for own in state.carried.values() if own]
        found = after_all_steps(changes, unknowns, self.index, self.guard)
        return lists | {key: Array(node) for key, node in found.items()}

    def stacked(self, items: Sequence[Any]) -> Array:
        """A list with an item from each step. It is given the item for each way."""
        if self.guard is not TRUE:
            refuse("it makes a list from a part of a range")
        return Array(array(self._merged([*map(numbers, items)]), [self.index]))

    def _merged(self, ends: Sequence[Node]) -> Node:
        def merged(ways: list[tuple[Way, Node]], depth: int) -> Node:
            if len(ways) == 1:
                return ways[0][1]
            test = [*ways[0][0]][depth]
            sides = ([w for w in ways if w[0][test] is side] for side in (True, False))
            return entrywise(partial(where, test), *(merged(side, depth + 1) for side in sides))

        return merged([(way, end) for (way, _), end in zip(self.ways, ends, strict=True)], 0)


def entered(items: Any, used: Sequence[str]) -> Loop:
    loop = Loop(items, used)
    loop.frame = sys._getframe(1)
    current_run.get().comprehensions.append(loop)
    return loop


def gathered(items: Any) -> Any:
    """A comprehension over a size is an array."""
    loop = current_run.get().comprehensions.pop()
    if not loop.is_symbolic:
        return items
    items = list(items)
    if len(items) != len(loop.ways):
        refuse("it changes an array inside a comprehension")
    return loop.stacked(items)


def _index_for(steps: Steps) -> tuple[Node, Node, Node]:
    """An index over a whole axis, the position that it stands for, and where it is in range."""
    start, stop = affine(steps.start), affine(steps.stop)
    if start is None or stop is None or not start.is_nonnegative(current_run.get().facts):
        refuse("it loops from a position that may be negative")
    longest = stop
    while longest.indices:
        i, k = next(iter(longest.indices.items()))
        end = (affine(i.value[1]) if k > 0 else None) or Affine((), 1)
        longest += (end - Affine(((i, 1),))) * k
    # As `range(1, n + 1)` runs over an axis of size n, and `range(n - 1)` over a part of it.
    skipped = 0 if start.multiples else max(0, min(start.constant, longest.constant))
    size = longest - min(longest.constant, skipped)
    if not (size - 1).is_nonnegative():
        refuse("it loops over a range whose length may be negative")
    position = tidied((i := fresh(size.node)) + (skipped - 1))
    return i, position, settled((position >= steps.start) & (position < steps.stop))
