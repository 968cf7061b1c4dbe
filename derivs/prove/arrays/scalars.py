"""Puts questions on entries to the scalar algebra, to which an entry or a sum is a variable."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice, product
from typing import Self

from derivs.formula.arrays.axes import array, entry, tabulated
from derivs.formula.arrays.subscripts import affine, gap, inequalities, inside, settled, truth
from derivs.formula.balls import ORDERINGS
from derivs.formula.domain import WHOLE, Domain, Interval
from derivs.formula.floats import exact
from derivs.formula.graph import (
    COUNT,
    ONE,
    TRUE,
    UNDEFINED,
    ZERO,
    Node,
    all_of,
    build,
    contains,
    free_in,
    names,
    number,
    postorder,
    symbol,
    with_args,
)
from derivs.formula.memo import Memo
from derivs.formula.operations import BINDERS, COMPARISONS
from derivs.formula.points import inner_ends, simplest_between
from derivs.prove.algebra.cases import Unproved, Void, prove, with_restarts
from derivs.prove.algebra.evaluation import Evaluator, primitives
from derivs.prove.algebra.positivity import (
    ANY,
    NULL,
    Signs,
)
from derivs.prove.algebra.ring import Choices
from derivs.prove.signals import Empty, Split, Stuck, Undefined

_MOST_INSTANCES = 12
_OPAQUE = ("inverse", "det", "logdet", "recurrence", "earlier", "index", "size", "count", "delta")
_KINKED = ("abs", "atan2", "undefined")


class Scalars(ABC):
    def __init__(self, domain: Domain, deadline: float | None) -> None:
        """An assumption holds at each value of its free indices, but for those with names."""
        self.domain, self.deadline = domain, deadline
        self.assumptions = list(_parts(primitives(exact(a)) for a in domain.assumptions))
        self.inequalities = inequalities(a for a in self.assumptions if not _universal(a))
        self._nonzero = {gap(a) for a in self.assumptions if a.op == "ne" and not _universal(a)}

    @abstractmethod
    def signs(self, node: Node) -> Signs:
        """Those that could not be ruled out where the formula is defined."""

    @abstractmethod
    def _by_form(self, node: Node) -> Signs:
        """Likewise, with no help from the scalar algebra at the top."""

    def decides(self, test: Node) -> bool | None:
        """Whether a comparison of subscripts holds, if the assumptions settle that."""
        if test.op not in (*COMPARISONS, "delta") or (form := gap(test)) is None:
            return None
        if test.op in ("eq", "ne", "delta") and not self._nonzero.isdisjoint([form, form * -1]):
            return test.op == "ne"
        return truth(test, self.inequalities)

    @cached_property
    def _unassuming(self) -> Self:
        return type(self)(replace(self.domain, assumptions=()), self.deadline)

    def assuming(self, conditions: Iterable[Node]) -> Self:
        assumptions = (*self.domain.assumptions, *conditions)
        return type(self)(replace(self.domain, assumptions=assumptions), self.deadline)

    def holds(self, condition: Node, guard: Sequence[Node] = ()) -> bool:
        """Whether a condition is true wherever it is defined and the guard is true."""
        if condition is TRUE or condition in guard:
            return True
        if condition.op == "and":
            return all(self.holds(part, guard) for part in condition.args)
        if condition.op == "or" and self.holds(condition.args[0], guard):
            return True
        if condition.op in COMPARISONS:
            if truth(condition, self.inequalities + inequalities(guard)):
                return True
            difference = condition.args[0] - condition.args[1]
            if self.signs(difference) <= ORDERINGS[condition.op]:
                return True
            if not guard and not contains(difference, "where", *_KINKED):
                return False
        tests, domain = self.scalars(*guard, ~condition)
        try:
            narrow = replace(domain, assumptions=(*domain.assumptions, *tests))
            return prove(UNDEFINED, UNDEFINED, narrow, self.deadline) is Void.EMPTY
        except Unproved:
            return False

    def vanishes(self, node: Node) -> bool:
        """Whether the scalar algebra shows a formula to be 0 wherever it is defined."""
        [formula], domain = self.scalars(node)
        try:
            return isinstance(prove(formula, 0 * formula, domain, self.deadline), list)
        except Unproved:
            return False

    def scalars(self, *roots: Node) -> tuple[list[Node], Domain]:
        """The formulas with a variable for each entry and each sum, and the domain of those."""
        intervals: dict[str, Interval] = {}
        judge = self

        def visit(node: Node, args: list[Node]) -> Node:
            if not is_opaque(node):
                return with_args(node, args)
            intervals[name := f"#{len(intervals)}"] = Interval()
            intervals[name] = judge._interval(node)
            return ZERO if judge._by_form(node) == NULL else symbol(name)

        scalar = Memo(visit, lambda node: () if is_opaque(node) else node.args)
        formulas = [scalar(root) for root in roots]
        # What only the assumptions hold is judged without them, or the work would never end.
        judge = self._unassuming if self.assumptions else self
        assumptions = [scalar(condition) for condition in self._instances(list(scalar.known))]
        return formulas, Domain(intervals, tuple(assumptions), ranges=self.domain.ranges)

    def _instances(self, nodes: list[Node]) -> Iterator[Node]:
        """The assumptions on the variables in these nodes, at the subscripts that they have."""
        leaves = [node for node in nodes if is_opaque(node)]
        used = set(names(*leaves))
        subscripts = [s for n in leaves if n.op not in BINDERS for s in n.indices]
        subscripts += sorted(free_in(leaves), key=repr)
        for assumption in self.assumptions:
            own = names(assumption)
            if own and used.isdisjoint(own):
                continue
            universal = _universal(assumption)
            options = ([s for s in dict.fromkeys(subscripts) if _fits(s, i)] for i in universal)
            # An entry past the end can copy the last, unless the assumption minds its place.
            minds_place = not set(universal).isdisjoint(postorder(assumption))
            for chosen in islice(product(*options), _MOST_INSTANCES):
                instance = entry(array(assumption, universal), chosen)
                exist = map(inside, chosen, (i.value[1] for i in universal))
                guard = settled(all_of(exist), self.inequalities) if minds_place else TRUE
                yield instance if guard is TRUE else ~guard | instance

    def _interval(self, node: Node) -> Interval:
        if node.op in ("index", "size", "count") or node is COUNT:
            return Interval(ONE, None, True, is_whole=True)
        if node.op == "delta":
            return WHOLE["binary"]
        declared = self._declared(node)
        if declared != Interval():
            return declared
        signs = self._by_form(node)
        low, high = (None if side in signs else ZERO for side in (-1, 1))
        if signs == NULL:
            return Interval()
        return Interval(low, high, low is not None and 0 in signs, high is not None and 0 in signs)

    def _declared(self, node: Node) -> Interval:
        if node.op == "call" and not any(node.value[1]):
            return self.domain.ranges.get(node.value[0], Interval())
        return (
            self.domain.intervals.get(node.value, Interval()) if node.op == "symbol" else Interval()
        )

    def _by_algebra(self, node: Node) -> Signs:
        [formula], domain = self.scalars(node)
        choices = Choices(self.deadline)

        def signs() -> Signs:
            algebra = Evaluator(domain, choices)
            algebra.assume(domain.assumptions, splitting=False)
            return algebra.signs.of(algebra.evaluate(formula))

        try:
            return with_restarts(signs)
        except (Empty, Split, Stuck, Undefined):
            return ANY

    def is_analytic(self, node: Node) -> bool:
        """Whether a formula has no kink, and no variable that is whole or that an equation ties."""
        tied = set(names(*(a for a in self.assumptions if contains(a, "eq"))))
        return tied.isdisjoint(names(node)) and not any(
            inner.op in _KINKED
            or (inner.op == "where" and names(inner.args[0]))
            or (_is_root(inner) and 0 in self.signs(inner.args[0]))
            or (inner.op == "symbol" and self._declared(inner).is_whole)
            for inner in postorder(node)
        )

    def plain_points(self, node: Node) -> Iterator[dict[str, Node]]:
        """Values of the variables that can be written down at every size."""
        for is_sparse in (False, True):
            values = {}
            for k, name in enumerate(names(node)):
                interval, sizes = (
                    self.domain.intervals.get(name, Interval()),
                    self.domain.form(name).shape,
                )
                # Each variable gets a value of its own, so that no difference of two is 0.
                low, high = inner_ends(interval)
                middle = simplest_between(low, high)
                value = number(middle + ((middle + 1 if high is None else high) - middle) / (k + 2))
                is_free = interval == Interval()
                if is_free and len(sizes) == 2 and sizes[0] is sizes[1]:
                    values[name] = tabulated(sizes, lambda i, j, c=value: c * build("delta", i, j))
                else:
                    chosen = ZERO if is_sparse and is_free and sizes else value
                    values[name] = tabulated(sizes, lambda *_, c=chosen: c)
            yield values


def is_opaque(node: Node) -> bool:
    if node.op == "call":
        return bool(node.indices) or any(arg.op == "array" for arg in node.args)
    return node.op == "symbol" or node.op in _OPAQUE or node.op in BINDERS


def _is_root(node: Node) -> bool:
    return node.op == "sqrt" or (node.op == "pow" and not affine(node.args[1]))


def _parts(conditions: Iterable[Node]) -> Iterator[Node]:
    for condition in conditions:
        yield from _parts(condition.args) if condition.op == "and" else [condition]


def _universal(assumption: Node) -> list[Node]:
    """The indices at all of whose values it holds."""
    found = [i for i in assumption.free if not is_named(i)]
    return sorted(found, key=repr)


def is_named(i: Node) -> bool:
    """Whether an index is free in the claim, and not one that a sum or an assumption runs over."""
    return isinstance(i.value[0], str) and not i.value[0].startswith("#")


def is_axis(i: Node) -> bool:
    """Whether an index stands for an axis of the claim's sides."""
    return str(i.value[0]).startswith("axis ")


def _fits(subscript: Node, i: Node) -> bool:
    return all(other.value[1] is i.value[1] for other in subscript.free)
