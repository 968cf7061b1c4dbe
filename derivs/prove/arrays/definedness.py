"""Where the sides of a claim exist, and what else their formulas take for granted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from derivs.formula.arrays.axes import shape
from derivs.formula.arrays.subscripts import guarded_nodes, inside, settled
from derivs.formula.domain import Domain
from derivs.formula.functions import equal, unequal
from derivs.formula.graph import (
    SAMPLES,
    TRUE,
    ZERO,
    Node,
    all_of,
    contains,
    index,
    names,
    plain,
    substitute,
    where,
    with_args,
)
from derivs.formula.memo import Memo
from derivs.formula.operations import BINDERS, COMPARISONS
from derivs.model.calculus.array_rules import unfolded
from derivs.prove.algebra.positivity import NONNEGATIVE
from derivs.prove.arrays.branches import Guard, own_condition
from derivs.prove.arrays.facts import Facts
from derivs.prove.arrays.scalars import is_named
from derivs.prove.signals import Stuck


@dataclass(frozen=True)
class Need:
    """A condition that an operation has, where the guard holds."""

    condition: Node
    guard: Guard

    @property
    def statement(self) -> Node:
        return ~all_of(self.guard) | self.condition if self.guard else self.condition

    @property
    def nonzero(self) -> Node | None:
        return self.condition.args[0] if self.condition.op == "ne" else None


class Definedness:
    """Raises `Stuck` unless two sides exist together, but for a null set or some sizes."""

    def __init__(self, pair: Node, facts: Facts) -> None:
        self.facts = facts
        self._at_rest = Memo(_at_rest, lambda n: n.args[:1] if n.op == "derivative" else n.args)
        # What is 0 where a derivative meets a kink.
        self.kinks: list[Need] = []
        # The same, at the subscripts and sizes that reach the kink, and 0 at the others.
        self.kink_sites: list[Node] = []
        sides = [self._needs(side, on_path=True) for side in pair.args]
        for own, other in (sides, sides[::-1]):
            for need in own:
                if not self._is_almost_sure(need) and not self._follows(need, other):
                    raise Stuck("one side may be undefined where the other is defined")
        self.needs = list(dict.fromkeys(sides[0] + sides[1] + self.kinks))
        # The chain rule can divide by what the claim does not, as it does for `det`.
        formulas = self._needs(plain(pair), on_path=False)
        self.doubts = [need for need in formulas if not self._follows(need, self.needs)]

    def _needs(self, root: Node, on_path: bool) -> list[Need]:
        needs: dict[Need, None] = {}
        for node, tests in guarded_nodes(root, _parts):
            if on_path and (edge := _edge(node)) is not None and contains(edge, "step"):
                # The proof leaves out this kink at every entry, not only at the claim's own.
                edge = self._at_rest(edge)
                own = {i: index(f"#{i.value[0]}", i.value[1]) for i in edge.free if is_named(i)}
                kink = unequal(substitute(edge, own), 0)
                if not self.facts.holds(kink):
                    self.kinks.append(Need(kink, ()))
                    self.kink_sites.append(where(all_of(t for t in tests if not names(t)), edge, 0))
            if (condition := own_condition(node)) is not TRUE:
                need = Need(self._at_rest(condition), tuple(map(self._at_rest, tests)))
                if need not in needs and not self.facts.holds(need.condition, need.guard):
                    needs |= dict.fromkeys(self._parts_of(need))
        return list(needs)

    def _parts_of(self, need: Need) -> Iterator[Need]:
        """What is never negative is positive unless 0, and a product is 0 only if a factor is."""
        condition, value = need.condition, need.nonzero
        is_positive = condition.op == "lt" and condition.args[0] is ZERO
        if is_positive and self.facts.signs(condition.args[1]) <= NONNEGATIVE:
            value = condition.args[1]
        if value is None:
            yield need
            return
        for part in (Need(unequal(factor, 0), need.guard) for factor in _zero_factors(value)):
            yield from [part] * (not self.facts.holds(part.condition, part.guard))

    def _is_almost_sure(self, need: Need) -> bool:
        """An analytic function is 0 almost nowhere, or at all points of some sizes."""
        value = need.nonzero
        return value is not None and value is not ZERO and self.facts.is_analytic(value)

    def _follows(self, need: Need, others: Sequence[Need]) -> bool:
        if need in others or Need(need.condition, ()) in others:
            return True
        if need.nonzero is not None and need.nonzero.op == "det":
            return False
        known = [other.statement for other in others if not contains(other.condition, "det")]
        return bool(known) and self.facts.assuming(known).holds(need.condition, need.guard)


def _parts(node: Node) -> Sequence[Node]:
    if node.op == "derivative":
        return node.args[1:]
    return unfolded(Node(node.op, node.args, 0)) if node.op == "recurrence" else node.args


def _at_rest(node: Node, args: list[Node]) -> Node:
    """The value of a part of a derivative's path at step 0."""
    if node.op == "derivative" or (node.op in ("add", "sub") and _is_move(node.args[1])):
        return args[0]
    return ZERO if node.op == "step" else with_args(node, args)


def _is_move(node: Node) -> bool:
    return (node.args[0] if node.op == "mul" else node).op == "step"


def _edge(node: Node) -> Node | None:
    if node.op in COMPARISONS:
        return node.args[1] - node.args[0]
    return node.args[0] if node.op in ("abs", "atan2") else None


def _zero_factors(node: Node) -> list[Node]:
    is_power = node.op == "pow" and node.args[1].op == "number" and node.args[1].value > 0
    if is_power or node.op in ("sqrt", "abs", "neg", "div"):
        return _zero_factors(node.args[0])
    return [f for arg in node.args for f in _zero_factors(arg)] if node.op == "mul" else [node]


def facts_of(domain: Domain, deadline: float | None, *more: Node) -> Facts:
    assumed = (_where_entries_exist(condition, domain) for condition in domain.assumptions)
    return Facts(replace(domain, assumptions=(*assumed, *more)), deadline)


def _where_entries_exist(assumption: Node, domain: Domain) -> Node:
    """`y[t] > y[t - 1]` says nothing at t = 1, though y[0] would have a sign."""
    if assumption.op == "and":
        return all_of(_where_entries_exist(part, domain) for part in assumption.args)
    if not (exists := existence(assumption, domain, assumption.free)):
        return assumption
    if assumption.op == "eq":
        return equal(where(all_of(exists), assumption.args[0] - assumption.args[1], 0), 0)
    return ~all_of(exists) | assumption


def existence(root: Node, domain: Domain, free: frozenset[Node]) -> list[Node]:
    """The conditions on free indices and sizes under which each entry in a formula exists."""
    found = []
    for node, guard in guarded_nodes(
        root, lambda n: () if n.op == "recurrence" else n.args[n.op == "derivative" :]
    ):
        if node.op in BINDERS or not node.indices or guard:
            continue
        if node.op in ("inverse", "recurrence"):
            sizes = shape(node.args[node.value or 0])
            pairs = zip(node.indices, sizes, strict=True)
        else:
            sizes = domain.form(node.value if node.op == "symbol" else node.value[0]).shape
            sizes = (SAMPLES,) * (node.op == "symbol" and len(node.indices) > len(sizes)) + sizes
            pairs = zip(node.indices, sizes, strict=False)
        found += [inside(s, size) for s, size in pairs if s.free <= free]
        found += [settled(size >= 1) for size in sizes]
    return [condition for condition in dict.fromkeys(found) if condition is not TRUE]
