"""Rewrites the branches of a formula, so that the normal form can take them apart."""

from collections.abc import Callable

from derivs.formula.arrays.axes import entry, shape, tabulated
from derivs.formula.arrays.subscripts import affine, guard_inside, tidied
from derivs.formula.functions import requirement
from derivs.formula.functions.calls import equal, unequal
from derivs.formula.graph import (
    FALSE,
    HALF,
    ONE,
    TRUE,
    Node,
    all_of,
    build,
    contains,
    is_integer,
    names,
    postorder,
    rewrite,
    substitute,
    where,
    with_args,
)
from derivs.formula.memo import Memo
from derivs.model.calculus.unrolling import along_path
from derivs.prove.arrays.facts import Facts

Guard = tuple[Node, ...]

_SAFE_AT_ONE = ("div", "pow", "log", "sqrt")
# A formula with one of these can be 0 at every point, for some index or size.
_SELDOM_PLAIN = ("index", "size", "count", "sum", "mean", "det", "recurrence", "earlier")


def under_guards(root: Node, rule: Callable[[Node, Guard], Node]) -> Node:
    """Apply a rule from the leaves up. A branch that its guard rules out is dropped."""
    done: dict[tuple[Node, Guard], Node] = {}

    def visit(node: Node, guard: Guard) -> Node:
        if (node, guard) not in done:
            done[node, guard] = rebuilt(node, guard)
        return done[node, guard]

    def rebuilt(node: Node, guard: Guard) -> Node:
        if node.op != "where":
            inner, old = guard_inside(node, guard)
            result = with_args(node, [visit(arg, inner) for arg in node.args])
            return rule(substitute(result, old) if old else result, guard)
        test, a, b = visit(node.args[0], guard), *node.args[1:]
        if test.op == "ne":
            test, a, b = equal(*test.args), b, a
        if test in guard or ~test in guard:
            return visit(a if test in guard else b, guard)
        return where(test, visit(a, (*guard, test)), visit(b, (*guard, ~test)))

    return visit(root, ()) if contains(root, "where") else root


def with_branches_outside(root: Node) -> Node:
    """An arbitrary function of a branch is a branch of its values, of which more may be known."""

    def lifted(node: Node) -> Node:
        for k, arg in enumerate(node.args if node.op == "call" else ()):
            if arg.op == "where":
                calls = (
                    with_args(node, [*node.args[:k], x, *node.args[k + 1 :]]) for x in arg.args[1:]
                )
                return where(arg.args[0], *map(lifted, calls))
        return node

    if not contains(root, "where") or not contains(root, "call"):
        return root
    return under_guards(rewrite(root, lifted), lambda node, _: node)


def with_other_ties(root: Node) -> Node:
    """Derivatives in which `max` and `min` take the slope of their second argument at a tie.

    Either slope is right almost everywhere: arguments that tie all over a region move alike there.
    """

    def swapped(node: Node) -> Node:
        return with_args(node, node.args[::-1]) if node.op in ("max", "min") else node

    def visit(node: Node, args: list[Node]) -> Node:
        if node.op != "derivative":
            return with_args(node, args)
        path = rewrite(node.args[1], swapped)
        return node if path is node.args[1] else along_path(node, path)

    return Memo(visit, lambda node: () if node.op == "derivative" else node.args)(root)


def own_condition(node: Node) -> Node:
    """That under which one operation is defined, given that its arguments are."""
    if node.op in ("inverse", "logdet"):
        return unequal(Node("det", node.args), 0)
    if node.op == "pow" and (count := affine(node.args[1])):
        return TRUE if (count - 1).is_nonnegative() else unequal(node.args[0], 0)
    return requirement(node)


def made_total(root: Node, facts: Facts) -> Node:
    """An equal formula in which no branch is undefined just because it is not taken."""
    has_jumps = any(node.op == "where" and names(node.args[0]) for node in postorder(root))

    def total(node: Node, guard: Guard) -> Node:
        condition = own_condition(node) if guard else TRUE
        if condition is TRUE or condition is FALSE or facts.holds(condition):
            return node
        if not has_jumps and _seldom_fails_outside(condition, guard, facts):
            return node
        args, value = list(node.args), ONE if node.op in _SAFE_AT_ONE else HALF
        for k in {"div": [1], "pow": [0]}.get(node.op, range(len(args))):
            if args[k].op != "number":
                args[k] = _harmless(args[k], value, all_of(guard))
        return with_args(node, args)

    return under_guards(root, total)


def _seldom_fails_outside(condition: Node, guard: Guard, facts: Facts) -> bool:
    """Whether it fails only on a null set, across which continuity carries a proof."""
    # Past the end of a range, entries are ours to choose, so no plain formula need be 0 there.
    is_range = all(len(test.free) <= 1 and not names(test) for test in guard)
    nodes = postorder(condition)
    is_plain = (
        not contains(condition, *_SELDOM_PLAIN)
        and all(_is_lag(subscript) for node in nodes for subscript in node.indices)
        and len({i.value[1] for i in condition.free}) == len(condition.free)
    )
    return is_range and is_plain and condition.op == "ne" and facts.is_analytic(condition)


def _is_lag(subscript: Node) -> bool:
    """Whether it is an index plus a number."""
    return any(is_integer(tidied(subscript - i)) for i in subscript.free)


def _harmless(argument: Node, value: Node, is_taken: Node) -> Node:
    """The argument where its branch is taken, and elsewhere a value or the identity."""
    return tabulated(
        shape(argument),
        lambda *at: where(is_taken, entry(argument, at), build("delta", *at) if at else value),
    )
