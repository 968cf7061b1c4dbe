"""Writes linear recurrences as banded triangular systems, for targets whose loops are slow."""

from derivs.formula.arrays.axes import fresh
from derivs.formula.degrees import degree
from derivs.formula.graph import ZERO, Node, rewrite, substitute, with_args
from derivs.formula.memo import Memo
from derivs.lower.tensors.entrywise import Leaves, Slopes
from derivs.lower.tensors.sequences import varies_with_time
from derivs.lower.tensors.sizes import form_of
from derivs.lower.tensors.sources import (
    TIME,
    inner_parts,
    parts,
    tensor,
    view,
    views_in,
)

# The longest lag, and so the width of a band.
WIDEST = 64


def with_banded_systems(root: Node) -> Node:
    return rewrite(root, lambda node: _as_system(node) if node.op == "member" else node)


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
    weights = Slopes(body, Leaves({}), lags.__contains__).first
    formulas = (constant, *(weight for _, weight in weights))
    return Node("banded", tuple(map(for_all_steps, formulas)), tuple(lags[x] for x, _ in weights))
