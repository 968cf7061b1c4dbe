"""Rewrites tensors for NumPy, where each operation is a call and a pass over memory."""

from collections import Counter

from derivs.emit.numpy_series import with_series_at_once
from derivs.formula.arrays.axes import fresh
from derivs.formula.functions import cosh, exp, log1p
from derivs.formula.graph import (
    ONE,
    SAMPLES,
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
from derivs.lower.tensors.products import spelt_factors
from derivs.lower.tensors.sources import axes_of, is_plain, opened, parts, size_of, tensor, view

# Entrywise operations that only NumPy has, each as a helper of that name.
HELPERS = ("only_if", "unless_infinite", "log_cosh")
_MODERATE = 16


def for_numpy(root: Node) -> Node:
    root = _with_common_factors(rewrite(with_series_at_once(root), _as_gram))
    root = rewrite(rewrite(root, _without_branches), _shorter)
    return rewrite(_as_products(_with_merged_sums(root)), _with_small_signs)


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


def _with_common_factors(root: Node) -> Node:
    """a·c + b·c as (a + b)·c, and a product's constant factor taken after its sum."""
    uses = _uses(root)

    def visit(old: Node, args: list[Node]) -> Node:
        node = with_args(old, args)
        if node.op in ("add", "sub") and node.free and all(uses[x] == 1 for x in old.args):
            return _factored(node)
        if node.op == "view" and node.args[0].op == "tensor" and node.args[0].args[1:]:
            (c, a), (d, b) = map(_constant_and_rest, node.args[0].args)
            return c * d * with_args(node, [with_args(node.args[0], [a, b])])
        return node

    return Memo(visit)(root)


def _factored(total: Node) -> Node:
    (c, a), (d, b) = map(_constant_and_rest, total.args)
    if c is d is not ONE:
        return c * build(total.op, a, b)
    sign, a = (-1, -total.args[0]) if has_minus(total.args[0]) else (1, total.args[0])
    b = total.args[1]
    for weight, factor in (a.args, a.args[::-1]) if a.op == b.op == "mul" else ():
        for other, twin in (b.args, b.args[::-1]):
            if factor is twin or (factor.op == twin.op == "mul" and factor.args == twin.args[::-1]):
                return build(total.op, sign * weight, other) * factor
    return total


def _constant_and_rest(product: Node) -> tuple[Node, Node]:
    """The constant is 1/n or a moderate number, which is not what keeps the rest in range."""
    if product.op != "mul":
        return ONE, product
    a, b = product.args
    if _is_constant(a):
        return a, b
    return (
        (a.args[0], a.args[1] * b) if a.op == "mul" and _is_constant(a.args[0]) else (ONE, product)
    )


def _is_constant(node: Node) -> bool:
    if node.op == "number":
        return bool(1 / _MODERATE <= node.value <= _MODERATE)
    return node is 1 / SAMPLES


def _with_small_signs(node: Node) -> Node:
    """The minus of a product goes to its smaller factor. `build` would move it out again."""
    if node.op == "neg" and node.args[0].op in ("mul", "div"):
        a, b = node.args[0].args
        if b.free < a.free:
            return Node(node.args[0].op, (a, -b))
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
            return Node("unless_infinite", (log1p(exp(x)), x))
        case "sech2", (x,):
            return (1 / cosh(x)) ** 2
        case "logcosh", (x,):
            return Node("log_cosh", (x,))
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
