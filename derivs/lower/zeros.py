"""Rewrites a formula so that its derivatives meet no 0·∞ at an exact zero.

At x = 0, sqrt(c·x) is 0 for every c, yet the chain rule multiplies the root's infinite slope by 0.
So where an argument is pinned to a singular point, it is stepped off that point, and the result
is masked. The mask is a factor and no branch, so that sums are still regrouped.
"""

from collections.abc import Collection
from functools import partial, reduce

from derivs.formula.functions import FUNCTIONS, equal, log
from derivs.formula.graph import (
    FALSE,
    HALF,
    ONE,
    TRUE,
    ZERO,
    Node,
    build,
    contains,
    is_integer,
    is_per_sample,
    names,
    replace_all,
    rewrite,
    where,
    with_args,
)
from derivs.formula.memo import Memo
from derivs.formula.operations import CONDITIONS, SUMS
from derivs.lower.stable.monomials import Monomial
from derivs.lower.stable.rewriting import Stable
from derivs.model.calculus import differentiation

# Where the slope is infinite, and where the value is, each with a step into the domain.
_STEEP = {
    **dict.fromkeys(("sqrt", "cbrt", "pow", "hypot"), ((0, 1),)),
    **dict.fromkeys(("asin", "acos"), ((1, -1), (-1, 1))),
    "acosh": ((1, 1),),
}
_LOGARITHMS = {"log": (0, 1), "log1p": (-1, 1), "log1mexp": (0, -1)}
_ZERO_AT_ZERO = ("neg", "div", "abs", "sqrt", "cbrt", "expm1", "log1p", "tanh", "erf")


def slope(node: Node, index: int) -> Node:
    if node.op == "pow" and index == 1 and node.args[0].op != "number":
        # 0^h is 0 for every h > 0.
        base = node.args[0]
        return node * log(base + where(_vanishes(base), 1, 0))
    return differentiation.slope(node, index)


derivative = partial(differentiation.derivative, slope=slope)
gradient = partial(differentiation.gradient, slope=slope)


def lowered(root: Node) -> Node:
    return rewrite(root, lambda node: equal(*node.args, 0) if node.op == "vanishes" else node)


class Zeros:
    """For derivatives by the `moving` variables, of formulas that are already stable."""

    def __init__(self, stable: Stable, moving: Collection[str]) -> None:
        self.stable, self.moving = stable, set(moving)
        self._moves = Memo[bool](
            lambda node, inner: any(inner) or (node.op == "symbol" and node.value in self.moving)
        )
        self._states = Memo(self._state)

    def masked(self, root: Node) -> Node:
        """With no infinite slope where an argument is pinned."""
        return Memo(self._masked)(rewrite(root, self._released))

    def weighted(self, root: Node) -> Node:
        """With 0 for data of 0 times log 0."""

        def rule(node: Node) -> Node:
            if node.op != "mul":
                return node
            a, b = node.args
            return self._weighted_by(b, a) * self._weighted_by(a, b)

        return rewrite(root, rule)

    def _released(self, node: Node) -> Node:
        """The mask of an earlier derivative lapses if what it held fixed moves now."""
        if node.op == "vanishes" and not self.moving.isdisjoint(node.value):
            return FALSE
        if node.op in ("and", "or") and FALSE in node.args:
            return (_both if node.op == "and" else _either)(*node.args)
        return node

    def _masked(self, old: Node, args: list[Node]) -> Node:
        node = with_args(old, args)
        if old.op in FUNCTIONS and FUNCTIONS[old.op].ends and self._moves(old.args[-1]):
            return self._off_ends(old, args)
        if old.op not in _STEEP or not self._moves(old):
            return node
        if old.op == "pow" and (is_integer(old.args[1]) or not self._moves(old.args[0])):
            return node
        u, mask, filled = args[0], ONE, ZERO
        for point, step in _STEEP[old.op]:
            pinned = self._zero(old.args[0] - point)
            if old.op == "hypot":
                pinned = _both(pinned, self._zero(old.args[1]))
            if pinned is FALSE:
                continue
            u += where(pinned, step, 0)
            if old.op == "pow" and not self._is_positive(exponent := args[1]):
                mask = where(pinned & (exponent > 0), 0, 1) / where(pinned & (exponent < 0), 0, 1)
            else:
                mask *= where(pinned, 0, 1)
            if point:
                filled += where(pinned, build(old.op, point), 0)
        return mask * with_args(old, [u, *args[1:]]) + filled

    def _off_ends(self, old: Node, args: list[Node]) -> Node:
        """A law's tail is constant at an end of the support, where its density may be infinite."""
        x, mask, filled = args[-1], ONE, ZERO
        for end, value in FUNCTIONS[old.op].ends:
            if (pinned := self._zero(old.args[-1] - end)) is not FALSE:
                x, mask = x + where(pinned, HALF - end, 0), mask * where(pinned, 0, 1)
                filled += where(pinned, value, 0) if value else ZERO
        return mask * with_args(old, [*args[:-1], x]) + filled

    def _is_positive(self, exponent: Node) -> bool:
        # A mean log-likelihood is NaN outside the declared domain anyway.
        stable = self.stable
        return (stable.declared if stable.logs.summed else stable.always).positive(exponent)

    def _weighted_by(self, other: Node, root: Node) -> Node:
        """A factor, with its logarithms kept finite where the data in the other factor are 0."""
        weights = [
            factor
            for factor, power in Monomial.of(other).powers.items()
            if power > 0 and is_per_sample(factor) and not self._moves(factor)
            if self._may_be_zero(factor)
        ]

        def finite(node: Node, args: list[Node]) -> Node:
            if node.op not in _LOGARITHMS:
                return with_args(node, [*args, *node.args[len(args) :]])
            [u], (point, step) = node.args, _LOGARITHMS[node.op]
            if not self._may_be_zero(u - point):
                return node
            unused = reduce(_either, map(self._zero, weights))
            if self.stable.logs.summed and not is_per_sample(u):
                # It stays outside the sum, which is infinite unless every sample leaves it unused.
                unused = _vanishes(build("sum", where(unused, 0, 1)))
            inside = u >= point if step > 0 else u <= point
            if self.stable.logs.summed and self.stable.declared.not_negative(step * (u - point)):
                inside = TRUE
            return build(node.op, u + where(unused & inside, step, 0))

        return Memo(finite, _finite_parts)(root) if weights else root

    def _zero(self, u: Node) -> Node:
        return self._states(u)[1]

    def _may_be_zero(self, u: Node) -> bool:
        return 0 in self.stable.declared(u).signs

    def _state(self, node: Node, args: list[tuple[Node, Node]]) -> tuple[Node, Node]:
        """Conditions under which a small move leaves it constant, and leaves it 0."""
        if node.op in CONDITIONS:
            return FALSE, FALSE
        # A product is split even if it is fixed, since only some factors may stay so.
        if not self._moves(node) and node.op != "mul":
            still, zero = TRUE, TRUE if node is ZERO else _vanishes(node, *names(node))
        else:
            still, zero = self._of_operation(node, [a for a, _ in args], [b for _, b in args])
        return still, zero if self._may_be_zero(node) else FALSE

    def _of_operation(self, node: Node, stills: list[Node], zeros: list[Node]) -> tuple[Node, Node]:
        if node.op == "symbol" or node.op in SUMS:
            return FALSE, FALSE
        if (tests := self._choice(node)) is not None:
            still, zero = (_either(*map(_both, tests, each[-2:])) for each in (stills, zeros))
            return still, zero
        is_pole = node.op == "div" and stills[1] is zeros[1]
        still = FALSE if is_pole else reduce(_both, stills)
        if node.op in ("sign", "Heaviside"):
            still = ~_vanishes(node.args[0])
        if node.op == "pow":
            base, exponent = node.args
            zero = zeros[0] if self._is_positive(exponent) else _both(zeros[0], exponent > 0)
            is_one = FALSE if self._moves(base) else self._zero(base - 1)
            return reduce(_either, (still, zero, is_one, zeros[1])), zero
        if node.op == "mul" or node.op in _ZERO_AT_ZERO:
            zero = _either(*zeros) if node.op == "mul" else zeros[0]
            return _either(still, zero), zero
        # Often the very zeros that keep it still keep it off 0, as in 1 − c·x.
        known = [a for a, s, z in zip(node.args, stills, zeros, strict=True) if s is z]
        known += still.args if still.op == "vanishes" else ()
        if still is FALSE or not self._may_be_zero(
            self.stable(replace_all(node, dict.fromkeys(known, ZERO)))
        ):
            return still, FALSE
        return still, _both(still, _vanishes(node))

    def _choice(self, node: Node) -> tuple[Node, Node] | None:
        """When it is its first alternative, and when its second."""
        if node.op in ("max", "min"):
            a, b = node.args if node.op == "max" else node.args[::-1]
            return a > b, ~(a >= b)
        if node.op != "where":
            return None
        test = node.args[0]
        is_thin = self._moves(test) and contains(test, "eq", "ne")
        return (FALSE, FALSE) if is_thin else (test, ~test)


def _finite_parts(node: Node) -> tuple[Node, ...]:
    """The leading arguments that make a node infinite if they are."""
    if node.op == "div" or (node.op == "pow" and is_integer(node.args[1])):
        return node.args[:1]
    return node.args if node.op in ("add", "sub", "neg", "mul", "abs", "where") else ()


def _vanishes(u: Node, *fixed: str) -> Node:
    return Node("vanishes", (u,), fixed)


def _both(a: Node, b: Node) -> Node:
    return FALSE if FALSE in (a, b) else a if a is b else a & b


def _either(a: Node, b: Node) -> Node:
    if TRUE in (a, b):
        return TRUE
    return a if b is FALSE or a is b else b if a is FALSE else a | b
