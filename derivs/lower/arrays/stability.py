"""Rewrites array formulas so that they keep their digits, and are NaN where they are undefined.

Each entrywise part goes through the scalar passes. Products, determinants and sums of exponentials
are first written with one exponential outside, which those passes cancel against a logarithm or
another such factor. That gives log-sum-exp and softmax.
"""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property

from derivs.formula.arrays.axes import array
from derivs.formula.domain import Interval
from derivs.formula.functions import absolute, exp, log
from derivs.formula.graph import (
    HALF,
    ONE,
    TRUE,
    ZERO,
    Node,
    add_all,
    build,
    contains,
    fold,
    is_integer,
    names,
    plain,
    postorder,
    rewrite,
    where,
    with_args,
)
from derivs.formula.memo import Memo
from derivs.formula.operations import BINDERS, SUMS
from derivs.lower import zeros
from derivs.lower.guards import Guards
from derivs.lower.stable.monomials import Monomial
from derivs.lower.stable.thorough import whole
from derivs.lower.tensors.entrywise import NOT_NEGATIVE, POSITIVE, Leaves, Scalar, with_leaves
from derivs.lower.tensors.sources import in_order, size_of
from derivs.lower.zeros import Zeros

# A last pass over a stable scalar formula.
Finish = Callable[[Scalar, Node], Node]

# No derivative passes through these.
CONSTANT_OPERATIONS = ("peak", "det_sign", "requires", "definite")
_OF_ARRAYS = ("inverse", "logdet", "det_sign", "definite", "recurrence")
_LOGARITHMS = ("log", "log1p", "log2", "log10")
# Below every exponent that matters, and finite.
_LOWEST = -(10**300)


def requires(condition: Node) -> Node:
    """A factor of 1, or NaN where the condition fails."""
    return ONE if condition is TRUE else Node("requires", (condition,))


class Stability:
    def __init__(self, intervals: Mapping[str, Interval]) -> None:
        self.leaves = Leaves(intervals)
        self._shifted: set[Node] = set()

    def __call__(
        self, root: Node, finish: Finish = lambda _, formula: formula, is_term: bool = False
    ) -> Node:
        return _Pass(self.leaves, self._shifted, _to_shift(root), finish, is_term).formula(root)

    def weighted(self, root: Node, moving: Collection[str]) -> Node:
        """Likewise for a likelihood's term, with 0 for data of 0 times log 0."""
        return self(root, lambda scalar, f: _zeros(scalar, moving).weighted(f), is_term=True)

    def derivative(self, root: Node, rates: Mapping[str, Node]) -> Node:
        """The chain rule on the stable form."""
        masked = self(plain(root), lambda scalar, f: _zeros(scalar, rates).masked(f))
        slope = zeros.derivative(masked, rates, slope=_slope)
        if not contains(slope, "sign"):
            return slope
        return self(slope, lambda scalar, f: scalar.ties.one_sided(f, _moving(scalar, rates)))


def _slope(node: Node, index: int) -> Node:
    return ZERO if node.op in CONSTANT_OPERATIONS else zeros.slope(node, index)


def _moving(scalar: Scalar, variables: Collection[str]) -> list[str]:
    def moves(leaf: Node) -> bool:
        return contains(leaf, "earlier") or any(name in variables for name in names(leaf))

    return scalar.moving(moves)


def _zeros(scalar: Scalar, variables: Collection[str]) -> Zeros:
    return Zeros(scalar.stable, [*variables, *_moving(scalar, variables)])


class _Pass:
    def __init__(
        self, leaves: Leaves, shifted: set[Node], to_shift: set[Node], finish: Finish, is_term: bool
    ) -> None:
        self.is_term = is_term
        self.leaves, self.shifted, self.to_shift, self.finish = leaves, shifted, to_shift, finish
        self._leaf = Memo[Node](lambda node, _: self._rewritten(node), lambda _: ())
        self._is_guarded = True

    @cached_property
    def _searching(self) -> "_Pass":
        """A peak only gives a start, and the search for one may pass where it is undefined."""
        inner = _Pass(self.leaves, self.shifted, self.to_shift, self.finish, self.is_term)
        inner._is_guarded, inner._searching = False, inner
        return inner

    def formula(self, body: Node) -> Node:
        scalar, value, guard = self._stable(with_leaves(body, self._leaf))
        return scalar.restored(self.finish(scalar, value)) * guard

    def _stable(self, body: Node) -> tuple[Scalar, Node, Node]:
        """The stable form, and a factor that is NaN where only that form is defined."""
        scalar = Scalar(body, self.leaves)
        aligned = rewrite(scalar.ties.aligned(scalar.formula), _exponential_outside)
        value = whole(aligned, scalar.stable, thorough=True, summed=self.is_term)
        if not self._is_guarded:
            return scalar, value, ONE
        guards = Guards(scalar.stable)
        guarded = guards.applied(value, guards.needs(scalar.formula))
        return (
            scalar,
            value,
            requires(TRUE if guarded is value else scalar.restored(guarded.args[0])),
        )

    def _rewritten(self, node: Node) -> Node:
        match node.op:
            case "sum" | "mean":
                total = self._sum(
                    with_leaves(node.args[0], self._leaf), node, node in self.to_shift
                )
                return total if node.op == "sum" else total / size_of(node.indices[0])
            case "prod":
                return self._product(with_leaves(node.args[0], self._leaf), node)
            case "det":
                matrix = self._leaf(node.args[0])
                return build("det_sign", matrix) * exp(build("logdet", matrix))
            case "derivative":
                start = self.formula(_at_start(node))
                return with_leaves(node.args[0], self._leaf) * requires(build("not_nan", start))
            case "array":
                return with_args(node, [self.formula(node.args[0])])
            case "peak":
                return with_args(node, [self._searching.formula(node.args[0])])
            case op if op in _OF_ARRAYS:
                return with_args(node, [*map(self._leaf, node.args)])
        return node

    def _sum(self, body: Node, like: Node, shift: bool = False) -> Node:
        scalar, value, guard = self._stable(body)
        test, term = TRUE, value
        if value.op == "where" and value.args[2] is ZERO:
            test, term, _ = value.args
        growing, weight = _parted(term)
        exponent = scalar.restored(scalar.stable(log(growing.node())))
        if not shift or exponent.free.isdisjoint(like.indices) or _key(like) in self.shifted:
            return self._closed(scalar, value, guard, like)
        test = scalar.restored(test)
        top = Node(
            "peak", (where(test, build("max", exponent, _LOWEST), _LOWEST),), None, like.indices
        )
        weight = scalar.restored(weight)
        # The peak has no bound index free, so it can stand inside the sum as it is.
        scalar, value, _ = self._stable(where(test, weight * exp(exponent - top), 0))
        self.shifted.add(_key(total := self._closed(scalar, value, guard, like)))
        return exp(top) * total

    def _closed(self, scalar: Scalar, value: Node, guard: Node, like: Node) -> Node:
        body = scalar.restored(self.finish(scalar, value)) * guard
        total = build("sum", body, indices=like.indices)
        if scalar.stable.declared.not_negative(value):
            is_positive = scalar.stable.declared.positive(value)
            self.leaves.known[total] = POSITIVE if is_positive else NOT_NEGATIVE
        return total

    def _product(self, factor: Node, like: Node) -> Node:
        scalar, value, _ = self._stable(factor)
        if scalar.stable.declared.not_negative(value):
            return exp(self._sum(log(factor), like))
        negatives = self._sum(where(factor < 0, 1, 0), like)
        return where((-1) ** negatives > 0, 1, -1) * exp(self._sum(log(absolute(factor)), like))


def _exponential_outside(node: Node) -> Node:
    """√(a·exp(u)) as √a·exp(u/2), since a determinant overflows long before its logarithm."""
    if node.op != "sqrt" and (node.op != "pow" or is_integer(node.args[1])):
        return node
    growing, rest = _parted(node.args[0])
    if not growing.powers:
        return node
    size = add_all(k * factor.args[0] for factor, k in growing.powers.items())
    return with_args(node, [rest, *node.args[1:]]) * exp(size * (*node.args, HALF)[1])


def _parted(term: Node) -> tuple[Monomial, Node]:
    """A product's exponentials, and the rest."""
    whole = Monomial.of(term)
    growing = Monomial(powers={f: k for f, k in whole.powers.items() if f.op == "exp"})
    return growing, whole.times(growing, -1).node()


def _key(node: Node) -> Node:
    """The same for formulas that differ only in the names of their indices."""
    return array(node, in_order(node, node.free))


def _at_start(record: Node) -> Node:
    """What a derivative is the derivative of."""
    step = Node("step", value=record.value)

    def is_step(node: Node) -> bool:
        return node is step or (node.op == "mul" and node.args[0] is step)

    return fold(record.args[1], lambda n, args: ZERO if is_step(n) else with_args(n, args))


def _to_shift(root: Node) -> set[Node]:
    """The sums under a logarithm, or in a quotient by a sum. Shifting any other gains nothing."""
    order = postorder(root)
    has_sum: set[Node] = set()
    for node in order:
        if node.op in SUMS or not has_sum.isdisjoint(node.args):
            has_sum.add(node)
    wanted: set[Node] = set()
    for node in reversed(order):
        starts = node.op in (*_LOGARITHMS, "prod") or (node.op == "div" and node.args[1] in has_sum)
        passes = node in wanted and node.op != "exp" and node.op not in BINDERS - SUMS
        if starts or passes:
            wanted.update(node.args)
    return wanted
