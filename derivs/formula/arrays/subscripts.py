"""Arithmetic on subscripts and sizes, which are whole numbers: `t - 1`, `n + p`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, count
from operator import attrgetter

from derivs.formula.graph import (
    COUNT,
    FALSE,
    ONE,
    SAMPLES,
    TRUE,
    ZERO,
    Node,
    add_all,
    free_in,
    index,
    is_integer,
    names,
    number,
    rewrite,
    substitute,
    terms,
    where,
)
from derivs.formula.operations import BINDERS, COMPARISONS


@dataclass(frozen=True)
class Affine:
    """A constant plus multiples of indices and sizes."""

    multiples: tuple[tuple[Node, int], ...] = ()
    constant: int = 0

    @staticmethod
    def of(multiples: Mapping[Node, int], constant: int = 0) -> Affine:
        kept = [(node, k) for node, k in multiples.items() if k]
        kept.sort(key=lambda pair: (pair[1] < 0, pair[0].op, repr(pair[0])))
        return Affine(tuple(kept), constant)

    def __add__(self, other: Affine | int) -> Affine:
        if isinstance(other, int):
            return Affine(self.multiples, self.constant + other)
        total = Counter(dict(self.multiples))
        total.update(dict(other.multiples))
        return Affine.of(total, self.constant + other.constant)

    def __mul__(self, k: int) -> Affine:
        return Affine.of({node: k * m for node, m in self.multiples}, k * self.constant)

    def __sub__(self, other: Affine | int) -> Affine:
        return self + other * -1

    @property
    def indices(self) -> dict[Node, int]:
        return {node: k for node, k in self.multiples if node.op == "index"}

    @property
    def node(self) -> Node:
        return add_all(k * node for node, k in self.multiples) + number(self.constant)

    def solved(self, i: Node) -> Node | None:
        """The value of the index at which this is 0, if that is always a whole number."""
        k = self.indices.get(i, 0)
        return (Affine(((i, 1),)) - self * k).node if abs(k) == 1 else None

    def is_nonnegative(self, facts: Sequence[Affine] = ()) -> bool:
        """Whether it is certainly at least 0, given that the facts are."""
        used = (chosen for k in range(3) for chosen in combinations(facts, k))
        return any(sum((f * -1 for f in chosen), self)._least() >= 0 for chosen in used)

    def _least(self) -> float:
        rest = self
        for i, k in self.indices.items():
            end = Affine((), 1) if k > 0 else affine(i.value[1])
            if end is None:
                return -float("inf")
            rest += (end - Affine(((i, 1),))) * k
        if any(k < 0 for _, k in rest.multiples):
            return -float("inf")
        return rest.constant + sum(k for _, k in rest.multiples)


@lru_cache(maxsize=4096)
def affine(root: Node) -> Affine | None:
    """None if the formula holds anything but whole multiples of indices and sizes."""
    total = Affine()
    for weight, term in terms(root):
        if is_integer(term):
            total += weight * int(term.value)
        elif term.op in ("index", "size", "count") or term is COUNT:
            total += Affine(((SAMPLES if term is COUNT else term, weight),))
        elif term.op == "mul" and any(map(is_integer, term.args)):
            k, rest = sorted(term.args, key=is_integer, reverse=True)
            if (inner := affine(rest)) is None:
                return None
            total += inner * (weight * int(k.value))
        else:
            return None
    return total


def tidied(subscript: Node) -> Node:
    """The one way to write a subscript or a size, so that `is` compares them."""
    return subscript if not subscript.args or not (form := affine(subscript)) else form.node


def as_number(size: Node) -> Node:
    """A size or a subscript, as a factor in a formula."""
    return rewrite(size, lambda node: COUNT if node is SAMPLES else node)


def inside(subscript: Node, size: Node) -> Node:
    """The condition that an entry exists."""
    if subscript.op == "index" and subscript.value[1] is size:
        return TRUE
    return settled((subscript >= 1) & (subscript <= size))


def inequalities(conditions: Iterable[Node]) -> list[Affine]:
    """Forms that are at least 0 where the conditions hold."""
    forms: list[Affine] = []
    nonzero: list[Affine] = []
    stack = [(condition, True) for condition in conditions]
    while stack:
        node, holds = stack.pop()
        if node.op == "not":
            stack.append((node.args[0], not holds))
        elif node.op == ("and" if holds else "or"):
            stack += [(arg, holds) for arg in node.args]
        elif node.op in ("lt", "le") and (room := gap(node)):
            forms.append(room - (node.op == "lt") if holds else room * -1 - (node.op == "le"))
        elif node.op in ("eq", "ne") and (room := gap(node)):
            (forms if holds == (node.op == "eq") else nonzero).extend([room, room * -1])
    # What is at least 0, and not 0, is at least 1: `t != 1` and `t != 2` leave t >= 3.
    while (room := next((r for r in nonzero if r.is_nonnegative(forms)), None)) is not None:
        nonzero.remove(room)
        forms.append(room - 1)
    return forms


@lru_cache(maxsize=4096)
def gap(comparison: Node) -> Affine | None:
    """The right side less the left, if both are whole forms."""
    left, right = map(affine, comparison.args)
    return None if left is None or right is None else right - left


def truth(comparison: Node, facts: Sequence[Affine] = ()) -> bool | None:
    """Whether a comparison of subscripts holds, or None if that depends on their values."""
    room = gap(comparison)
    return None if room is None else _truth(comparison.op, room, tuple(facts))


@lru_cache(maxsize=4096)
def _truth(op: str, room: Affine, facts: tuple[Affine, ...]) -> bool | None:
    above, below = (room - 1).is_nonnegative(facts), (room * -1 - 1).is_nonnegative(facts)
    at_least, at_most = room.is_nonnegative(facts), (room * -1).is_nonnegative(facts)
    if op in ("lt", "le"):
        holds, fails = (above, at_most) if op == "lt" else (at_least, below)
        return holds if holds or fails else None
    if not (above or below or (at_least and at_most)):
        return None
    return (above or below) == (op == "ne")


def settled(root: Node, facts: Sequence[Affine] = ()) -> Node:
    """The formula with tidy subscripts, and without the tests on them that have one outcome."""

    def settle(node: Node) -> Node:
        if node.op in COMPARISONS or node.op == "delta":
            if (holds := truth(node, facts)) is None:
                return node
            return (ZERO, ONE)[holds] if node.op == "delta" else (FALSE, TRUE)[holds]
        if node.op == "and" and FALSE in node.args:
            return FALSE
        if node.op == "not" and node.args[0] in (TRUE, FALSE):
            return FALSE if node.args[0] is TRUE else TRUE
        if node.indices and node.op not in BINDERS:
            return Node(node.op, node.args, node.value, tuple(map(tidied, node.indices)))
        return node

    return rewrite(root, settle)


def without_dead_branches(root: Node, guard: tuple[Node, ...] = ()) -> Node:
    """A tree of branches, without those that the tests on subscripts above them rule out."""
    if root.op != "where":
        return root
    test, a, b = root.args
    if test.op == "and":
        return without_dead_branches(where(test.args[0], where(test.args[1], a, b), b), guard)
    own = TRUE if test in guard else FALSE if ~test in guard else settled(test, inequalities(guard))
    if own is TRUE or own is FALSE:
        return without_dead_branches(a if own is TRUE else b, guard)
    a, b = without_dead_branches(a, (*guard, test)), without_dead_branches(b, (*guard, ~test))
    return a if a is b and not names(test) else where(test, a, b)


def guarded_nodes(
    root: Node, parts: Callable[[Node], Sequence[Node]] = attrgetter("args")
) -> list[tuple[Node, tuple[Node, ...]]]:
    """Each node with the conditions under which it counts, once for each set of those."""
    found: dict[tuple[Node, tuple[Node, ...]], None] = {}
    # The last item has the recurrences around the node, since their parts may hold them again.
    stack: list[tuple[Node, tuple[Node, ...], tuple[object, ...]]] = [(root, (), ())]
    while stack:
        node, guard, around = stack.pop()
        if (node, guard) in found:
            continue
        found[node, guard] = None
        if node.op == "where":
            test, a, b = node.args
            ways = [(b, _also(guard, ~test)), (a, _also(guard, test)), (test, guard)]
            stack += [(*way, around) for way in ways]
        elif node.op != "recurrence" or node.args not in around:
            inner = guard_inside(node, guard)[0]
            around += (node.args,) * (node.op == "recurrence")
            stack += [(part, inner, around) for part in reversed(parts(node))]
    return list(found)


def guard_inside(node: Node, guard: tuple[Node, ...]) -> tuple[tuple[Node, ...], dict[Node, Node]]:
    """The guard with new names for the indices that the node binds anew, and their old names."""
    if node.op not in BINDERS:
        return guard, {}
    taken = free_in(guard)
    old: dict[Node, Node] = {}
    for i in node.indices:
        if i in taken:
            unused = (index(f"#outer {k}", i.value[1]) for k in count())
            old[next(j for j in unused if j not in taken and j not in old)] = i
    new = {i: j for j, i in old.items()}
    return tuple(substitute(test, new) for test in guard) if new else guard, old


def _also(guard: tuple[Node, ...], test: Node) -> tuple[Node, ...]:
    return guard if test in guard else (*guard, test)
