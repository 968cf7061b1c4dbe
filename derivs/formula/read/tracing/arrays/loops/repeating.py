"""What all the steps of a loop come to: a sum, a product, a filled array or a recurrence."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from derivs.formula.arrays.axes import array, entry, opened, shape, tabulated
from derivs.formula.arrays.subscripts import (
    affine,
    gap,
    guarded_nodes,
    inequalities,
    inside,
    settled,
    truth,
    without_dead_branches,
)
from derivs.formula.functions import equal
from derivs.formula.graph import (
    FALSE,
    ONE,
    ZERO,
    Node,
    build,
    names,
    postorder,
    replace_all,
    substitute,
    symbol,
    where,
    with_args,
)
from derivs.formula.read.tracing.arrays.sums import over

# The operations through which a sum or a product passes, and the arguments that may hold it.
_PASSES = {
    "sum": {"add": ([0], [1]), "sub": ([0],), "where": ([1, 2],)},
    "prod": {"mul": ([0], [1]), "div": ([0],), "where": ([1, 2],)},
}


@dataclass(frozen=True)
class Carried:
    """A value that one step hands to the next: the name of its unknown, and its first value."""

    name: str
    old: Node


def after_all_steps(
    changes: Mapping[Any, tuple[Carried, Node]], unknowns: Collection[str], i: Node, guard: Node
) -> dict[Any, Node]:
    """Each value, from what the step at index i makes of it. One with no formula is left out."""
    updates = {key: _Update(own, new, i, guard) for key, (own, new) in changes.items()}
    found: dict[Any, Node] = {}
    # One may read another, which must then be worked out first.
    for key, update in [*updates.items()] * len(updates):
        is_ready = key not in found and {*unknowns} & {*names(update.body)} <= {update.own.name}
        if is_ready and (result := update.result()) is not None:
            found[key] = result
            for other in updates.values():
                other.body = update.as_read(other.body, partial(entry, result))
    return found


class _Update:
    """The formula for an entry after one step, in which `before` is that entry before it."""

    def __init__(self, own: Carried, new: Node, i: Node, guard: Node) -> None:
        self.own, self.i = own, i
        self.axes, body = opened(new)
        self.before = symbol(own.name, *self.axes)
        self.body = self._with_own_entry(without_dead_branches(where(guard, body, self.before)))
        tests = {
            test: step
            for test in postorder(self.body)
            if test.op == "eq" and test.free <= self.body.free and test.free & {*self.axes}
            if (form := gap(test)) and (step := form.solved(i)) is not None
        }
        rest = without_dead_branches(settled(replace_all(self.body, dict.fromkeys(tests, FALSE))))
        # The only steps that change the entry, if its subscripts tell them.
        self.steps = [*dict.fromkeys(tests.values())] if rest is self.before else None

    def result(self) -> Node | None:
        known = {*postorder(self.body)}
        # An inner recurrence would take a reference to an earlier term for its own.
        if self.own.name in names(*(x for x in known if x.op == "recurrence")):
            return None
        body = self.as_read(self.body, lambda at: Node("earlier", (), 0, at), self.before)
        is_alone = all(x is self.before for x in postorder(body) if self._is_own(x))
        found = (self._accumulated if self.steps is None else self._filled)(body)
        if found is None or not is_alone:
            return None
        old = entry(self.own.old, self.axes)
        whole = array(without_dead_branches(substitute(found, {self.before: old})), self.axes)
        if not any(x.op == "earlier" for x in postorder(body, known=known)):
            return whole
        return tabulated(shape(whole), lambda *at: Node("recurrence", (whole,), 0, at))

    def as_read(
        self, body: Node, final: Callable[[tuple[Node, ...]], Node], kept: Node | None = None
    ) -> Node:
        """If rows are written in order, a step sees those above as final and the rest as old."""
        if not self.steps or self.steps[1:]:
            return body
        if (lead := affine(self.steps[0] - self.axes[0])) is None or lead.multiples:
            return body
        seen: dict[Node, set[bool | None]] = {}
        for x, guard in guarded_nodes(body):
            if self._is_own(x) and x is not kept:
                is_above = x.indices[0] + lead.constant < self.i
                seen.setdefault(x, set()).add(truth(is_above, inequalities(guard)))
        values = {x: final(x.indices) for x in seen if seen[x] == {True}}
        values |= {x: entry(self.own.old, x.indices) for x in seen if seen[x] == {False}}
        return replace_all(body, values)

    def _is_own(self, node: Node) -> bool:
        return node.op == "symbol" and node.value == self.own.name

    def _with_own_entry(self, body: Node, guard: Sequence[Node] = ()) -> Node:
        """In `g[j] += f`, the entry that is read is the one that is written."""
        if body.op == "where":
            test, a, b = body.args
            sides = (self._with_own_entry(x, (*guard, t)) for x, t in ((a, test), (b, ~test)))
            return where(test, *sides)
        facts, at = inequalities(guard), self.axes
        same = (
            x
            for x in filter(self._is_own, postorder(body))
            if all(truth(equal(*pair), facts) for pair in zip(x.indices, at, strict=True))
        )
        return substitute(body, dict.fromkeys(same, self.before))

    def _filled(self, body: Node) -> Node | None:
        before = self.before

        def after(step: Node, value: Node) -> Node:
            taken = substitute(settled(substitute(body, {self.i: step})), {before: value})
            return where(inside(step, self.i.value[1]), taken, value)

        match self.steps:
            case []:
                return before
            case [step]:
                return after(step, before)
            case [a, b]:
                in_turn = where(a < b, after(b, after(a, before)), after(a, after(b, before)))
                return where(equal(a, b), after(a, before), in_turn)
        return None

    def _accumulated(self, body: Node) -> Node | None:
        for op, join in (("sum", "add"), ("prod", "mul")):
            if (term := self._term(op, body)) is not None:
                return build(join, self.before, over(op, term, self.i))
        return None

    def _term(self, op: str, body: Node) -> Node | None:
        """What a step adds to the value, or multiplies it by, if that is all that it does."""
        if body is self.before:
            return ZERO if op == "sum" else ONE
        holding = [k for k, arg in enumerate(body.args) if self.own.name in names(arg)]
        if holding not in _PASSES[op].get(body.op, ()):
            return None
        inner = [self._term(op, x) if k in holding else x for k, x in enumerate(body.args)]
        parts = [x for x in inner if x is not None]
        return with_args(body, parts) if len(parts) == len(inner) else None
