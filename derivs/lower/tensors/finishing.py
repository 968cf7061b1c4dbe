"""Readies differentiated tensors for a target: loops for recurrences, and solves for inverses."""

from collections import Counter

from derivs.formula.graph import SAMPLES, Node, postorder, rewrite, with_args
from derivs.formula.memo import Memo
from derivs.lower import zeros
from derivs.lower.tensors.sequences import stepwise
from derivs.lower.tensors.sources import (
    in_order,
    is_plain,
    parts,
    size_of,
    tensor,
    view,
)


def finished(root: Node) -> Node:
    root = rewrite(zeros.lowered(root), lambda n: stepwise(n) if n.op == "scan" else n)
    return rewrite(_with_solves(root), lambda node: _as_product(inlined(node)))


def _as_product(node: Node) -> Node:
    """A product of matrices or vectors, marked by having its two factors as arguments."""
    body, _, summed, kind = parts(node)
    if not summed or kind != "sum" or body.op != "mul" or body.free != {*node.indices}:
        return node
    a, b = body.args
    is_product = a.free != b.free and {*summed} <= a.free & b.free
    return Node("tensor", (a, b), node.value, node.indices) if is_product else node


def inlined(node: Node) -> Node:
    """A view of an entrywise tensor, at that tensor's own indices, is its formula.

    Loops then share what their formulas share.
    """
    if node.op != "view" or node.args[0].op != "tensor":
        return node
    body, axes, summed, _ = parts(node.args[0])
    return body if not summed and axes == node.indices and body.free == node.free else node


def _with_solves(root: Node) -> Node:
    """An inverse times a vector is a solve. So is one times a matrix, if it is needed no more."""
    order = postorder(root)
    found = {node: use for node in order if (use := _use_of_inverse(node))}
    uses = Counter(arg for node in order for arg in node.args if arg.op == "view")
    uses.subtract(inverse for inverse, _, _ in found.values())
    needed = {read.args[0] for read, count in uses.items() if count}

    def visit(old: Node, args: list[Node]) -> Node:
        node = with_args(old, args)
        if old not in found or (found[old][2] and found[old][0].args[0] in needed):
            return node
        if not (use := _use_of_inverse(node)):
            return node
        inverse, right, columns = use
        [factored], (*batch, i, j), [k] = inverse.args[0].args, inverse.indices, parts(node).summed
        kind = "solution" if k is j or factored.value else "transposed_solution"
        solved = Node("of_matrix", (factored, tensor(right, [*batch, *columns, k])), kind)
        return tensor(view(solved, [*batch, *columns, i if k is j else j]), parts(node).axes)

    return Memo(visit)(root)


def _use_of_inverse(node: Node) -> tuple[Node, Node, list[Node]] | None:
    """For a product with an inverse: that, the right side, and the index of its columns if any."""
    body, _, summed, _ = parts(node)
    if body.op != "mul" or len(summed) != 1 or not all(map(is_plain, body.args)):
        return None
    for inverse, right in (body.args, body.args[::-1]):
        source, own = inverse.args[0], inverse.indices[-2:]
        if source.op == "of_matrix" and source.value == "inverse":
            columns = in_order(right, right.free - inverse.free)
            # One small inverse serves all the samples best.
            is_few = len(columns) < 2 and SAMPLES not in map(size_of, columns)
            if is_few and right.free.intersection(own) == {*summed}:
                return inverse, right, columns
    return None
