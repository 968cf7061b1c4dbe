"""Writes linear recurrences as banded triangular systems, which a target may solve faster."""

from derivs.formula.arrays.axes import fresh
from derivs.formula.degrees import degree
from derivs.formula.graph import ONE, ZERO, Node, postorder, rewrite, substitute, with_args
from derivs.formula.memo import Memo
from derivs.formula.operations import OPERATIONS
from derivs.lower.tensors.finishing import inlined
from derivs.lower.tensors.sequences import varies_with_time
from derivs.lower.tensors.sizes import form_of
from derivs.lower.tensors.sources import (
    TIME,
    Having,
    inner_parts,
    parts,
    shape_of,
    tensor,
    view,
    views_in,
)

# The longest lag, and so the width of a band.
WIDEST = 64

_VIEWS = Having(lambda node: node.op == "view")


def with_banded_systems(root: Node) -> Node:
    return rewrite(root, lambda node: _as_system(node) if node.op == "member" else node)


def with_filters(root: Node, length: Node | None) -> Node:
    """Only the recurrences of this length that look back one step."""

    def rule(node: Node) -> Node:
        if node.op != "member" or shape_of(node)[0] is not length or length in shape_of(node)[1:]:
            return node
        system = _as_system(node)
        if system is node or system.value not in ((1,), (-1,)):
            return node
        # Where data restart the series, a weight of 0 would carry an earlier NaN along.
        branches = (x for x in postorder(system.args[1], known=_VIEWS) if x.op == "where")
        return node if views_in(*(branch.args[0] for branch in branches)) else system

    return rewrite(rewrite(root, rule), inlined)


def _as_system(member: Node) -> Node:
    """The member as it is, unless each entry is linear in its own earlier terms alone."""
    [loop], in_step = member.args, varies_with_time()
    body, axes, summed, _ = parts(loop.args[0])
    lags = {}
    for read in (read for read in views_in(body) if in_step(read.args[0])):
        if read.args[0].op != "previous" or read.indices[1:] != axes:
            return member
        lag = form_of(TIME) - form_of(read.indices[0])
        if lag.multiples or not 0 < (-1) ** loop.value[0] * lag.constant <= WIDEST:
            return member
        lags[read] = lag.constant
    degrees = Memo[float](lambda node, inner: node in lags or degree(node, inner), inner_parts)
    if loop.args[1:] or summed or degrees(body) != 1:
        return member
    t = fresh(loop.value[1])

    def for_all_steps(formula: Node) -> Node:
        def visit(node: Node, args: list[Node]) -> Node:
            if node.op == "view":
                return view(node.args[0], (substitute(i, {TIME: t}) for i in node.indices))
            return t if node is TIME else with_args(node, args)

        return tensor(Memo(visit, inner_parts)(formula), [t, *axes])

    def without_lags(node: Node, args: list[Node]) -> Node:
        if node.op == "view":
            return ZERO if node in lags else node
        return ZERO if node.op == "mul" and ZERO in args else with_args(node, args)

    constant = Memo(without_lags, inner_parts)(body)
    formulas = (constant, *(_weight(body, read) for read in lags))
    return Node("banded", tuple(map(for_all_steps, formulas)), tuple(lags.values()))


def _weight(body: Node, read: Node) -> Node:
    """That of one view in a formula of degree 1, in the formula's own operations."""

    def visit(node: Node, weights: list[Node]) -> Node:
        if all(weight is ZERO for weight in weights):
            return ONE if node is read else ZERO
        if node.op == "mul":
            a, b = node.args
            return a * weights[1] if weights[0] is ZERO else weights[0] * b
        linear_in = OPERATIONS[node.op].linear_in
        return with_args(
            node, [weights[k] if k in linear_in else a for k, a in enumerate(node.args)]
        )

    return Memo(visit, inner_parts)(body)
