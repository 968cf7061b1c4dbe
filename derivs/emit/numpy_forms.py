"""Rewrites tensors for NumPy, where each operation is a call and a pass over memory."""

from collections import Counter

from derivs.formula.arrays.axes import fresh
from derivs.formula.functions import absolute, cosh, exp, log1p, sinh
from derivs.formula.graph import (
    ONE,
    UNDEFINED,
    Node,
    build,
    has_minus,
    multiply_all,
    postorder,
    rewrite,
    substitute,
    with_args,
)
from derivs.formula.memo import Memo
from derivs.lower.routine import MINUS_INFINITY
from derivs.lower.tensors.banded import with_banded_systems
from derivs.lower.tensors.products import spelt_factors
from derivs.lower.tensors.sources import axes_of, is_plain, opened, parts, size_of, tensor, view

# From here on, log cosh has the slope 1 in floating point.
_STRAIGHT = 40


def for_numpy(root: Node) -> Node:
    root = rewrite(rewrite(with_banded_systems(root), _as_gram), _without_branches)
    return _as_products(_with_merged_sums(rewrite(root, _shorter)))


def _as_gram(node: Node) -> Node:
    """Xᵀ·diag(w)·X, of which only half need be computed."""
    _, axes, summed, _ = parts(node)
    if not node.args[1:] or len(summed) != 1 or node.args[0].free & node.args[1].free != {*summed}:
        return node
    for weighted, other in (node.args, node.args[::-1]):
        first, second = ([i for i in axes_of(x) if i in axes] for x in (weighted, other))
        if not first or [*map(size_of, first)] != [*map(size_of, second)]:
            return node
        renamed = dict(zip(second, first, strict=True))
        left = Counter(spelt_factors(weighted))
        row = Counter(substitute(factor, renamed) for factor in spelt_factors(other))
        weights = [*(left - row).elements()]
        if row <= left and weights and all(w.free <= {*summed} for w in weights):
            rows, weight = tensor(other, [*summed, *second]), tensor(multiply_all(weights), summed)
            return tensor(view(Node("gram", (rows, weight)), first + second), axes)
    return node


def _shorter(node: Node) -> Node:
    """With no pass over a whole array for a sign, a floor, or the 1 above a sigmoid."""
    match node.op, node.args:
        case "add", (a, b) if a.op == "neg":
            return b - a.args[0]
        case "mul", (a, b) if b.op == "div" and b.args[0] is ONE and b.args[1].op == "add":
            return a / b.args[1] if a.free == b.free and ONE in b.args[1].args else node
        case "view", (source,) if parts(source).kind == "max" and parts(source).body.op == "max":
            terms, floor = parts(source).body.args
            if floor.op == "number":
                return build("max", with_args(node, [with_args(source, [terms])]), floor)
        case "view", (source,) if parts(source).kind == "sum" and parts(source).summed:
            body = parts(source).body
            if body.op == "sub" and body.args[0].op == "neg":
                return -with_args(node, [with_args(source, [body.args[1] - body.args[0]])])
    return node


def _without_branches(node: Node) -> Node:
    """`np.where` costs more than an exponential. An overflow here leads to the right 0."""
    match node.op, node.args:
        case "sigmoid", (x,):
            return 1 / (1 + exp(-x))
        case "softplus", (x,):
            return build("max", x, 0) + log1p(exp(-absolute(-x if has_minus(x) else x)))
        case "sech2", (x,):
            return (1 / cosh(x)) ** 2
        case "logcosh", (x,):
            near = build("min", absolute(x), _STRAIGHT)
            return log1p(2 * sinh(near / 2) ** 2) + (absolute(x) - near)
        case "where", (test, value, missing) if missing in (UNDEFINED, MINUS_INFINITY):
            return Node("only_if", node.args) if not test.free and value.op != "number" else node
    return node


def _with_merged_sums(root: Node) -> Node:
    """A sum of sums is one sum, unless the inner one is needed too."""
    uses = _uses(root)

    def visit(old: Node, args: list[Node]) -> Node:
        node = with_args(old, args)
        body, axes, summed, kind = parts(node)
        if not summed or not is_plain(body) or uses[old.args[0]] + uses[old.args[0].args[0]] > 2:
            return node
        inner = parts(body.args[0])
        if not inner.summed or "max" in (kind, inner.kind) or body.args[0].args[1:]:
            return node
        more = [fresh(size_of(i)) for i in inner.summed]
        return tensor(opened(body, more), axes, [*summed, *more])

    return Memo(visit)(root)


def _as_products(root: Node) -> Node:
    """The sum of a product needs no array for the product."""
    uses = _uses(root)

    def visit(old: Node, args: list[Node]) -> Node:
        node = with_args(old, args)
        body, _, summed, kind = parts(node)
        if not summed or kind != "sum" or body.op != "mul" or args[1:] or uses[old.args[0]] > 1:
            return node
        is_whole = all(factor.free == {*node.indices} for factor in body.args)
        return Node("tensor", body.args, node.value, node.indices) if is_whole else node

    return Memo(visit)(root)


def _uses(root: Node) -> Counter[Node]:
    return Counter(arg for node in postorder(root) for arg in node.args)
