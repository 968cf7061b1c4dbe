"""Graphs as Python functions that run machine code."""

import math
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

from derivs.formula.graph import Node
from derivs.native import program
from derivs.native.arguments import flatten, in_order
from derivs.native.bound import Bound
from derivs.native.doors import CallDoor
from derivs.native.schedule import together


class Kernel:
    """Compute `outputs` in one pass, from arguments that are given by position or by name.

    One node gives one result, and a sequence gives a tuple. Arguments broadcast as NumPy's do, and
    sums run over the whole broadcast shape. A result has that shape too, unless it holds a sum and
    no array outside of one. Code is compiled at the first call with each pattern of scalars and
    arrays, for the `target` named (by default, this CPU). `threads` never changes a result.
    """

    def __init__(
        self,
        outputs: Node | Sequence[Node],
        names: Sequence[str],
        target: str | None = None,
        threads: int | None = None,
    ) -> None:
        self._bare = isinstance(outputs, Node)
        self._root = together([outputs] if isinstance(outputs, Node) else outputs)
        self.names, self._machine = tuple(names), program.Machine(target, threads)
        self._pick: Callable[[dict[str, Any]], tuple[Any, ...]] = (
            itemgetter(*names) if len(names) > 1 else lambda named: (named[names[0]],)
        )
        self._doors: dict[frozenset[str], Callable[..., Any]] = {}
        self._ways: tuple[Callable[..., Any], ...] = ()

    def __call__(self, /, *values: Any, **named: Any) -> Any:
        # Every line here counts: a whole call on floats takes as long as a dozen of them.
        if named:
            try:
                whole = not values and len(named) == len(self.names)
                values = self._pick(named) if whole else in_order(self.names, values, named)
            except KeyError:
                values = in_order(self.names, values, named)
        for door in self._ways:
            if (result := door(*values)) is not None:
                return result
        return self._general(in_order(self.names, values, {}))

    def _general(self, values: Sequence[Any]) -> Any:
        flat, shape = flatten(self.names, values)
        arrays = frozenset(n for n, v in zip(self.names, flat, strict=True) if type(v) is not float)
        code = program.compiled(
            self._root.args, self.names, arrays, CallDoor(self._bare), self._machine
        )
        if arrays not in self._doors:
            self._doors = self._doors | {arrays: code.door}
            self._ways = tuple(self._doors.values())
        results = code.run(flat, math.prod(shape))
        if len(shape) > 1:
            results = [r if isinstance(r, float) else r.reshape(shape) for r in results]
        return results[0] if self._bare else tuple(results)

    def bind(self, data: Mapping[str, Any]) -> Bound:
        """Fix some arguments to a data set, leaving a function of a vector of the others."""
        return Bound(self._root, self.names, data, self._machine)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_pick", "_doors", "_ways")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Kernel.__init__(self, state["_root"].args, state["names"])
        vars(self).update(state)
