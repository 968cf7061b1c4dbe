"""Rewrites finished routines into equal forms that compute better."""

import math
from fractions import Fraction

from derivs.formula.balls import to_float
from derivs.formula.functions import FUNCTIONS, absolute, cosh, exp, log, sinh
from derivs.formula.functions.bessel import LOW_ORDERS, scaled_bessel_i
from derivs.formula.functions.exponentials import log_one_minus_square
from derivs.formula.graph import (
    UNDEFINED,
    Node,
    build,
    is_integer,
    number,
    postorder,
    rewrite,
    where,
    with_args,
)
from derivs.formula.memo import Memo

# Up to the first, rounding cannot lift sinh/cosh above 1. Up to the second, sinh² is finite.
_BELOW_ONE, _FINITE_SQUARE = Fraction(37, 2), 350


def factored(root: Node) -> Node:
    """1 − x² as (1 − x)·(1 + x), which keeps its digits where x is near 1.

    This comes after all differentiation, since the derivative of that product cancels near 0.
    """

    def rule(node: Node) -> Node:
        match node.op, [_exact_root(-a if node.op == "log1p" else a) for a in node.args]:
            case "sub", [Node() as a, Node() as b]:
                return (a - b) * (a + b)
            case "add", _ if node.args[0].op == "neg":
                return node.args[1] - node.args[0].args[0]
            case "log1p", [Node(op="symbol") as x]:
                return log_one_minus_square(x)
        return node

    return rewrite(root, rule)


def balanced(root: Node) -> Node:
    """x·(r·r), with r = 1/(1 + c·x), as (x·r)·r, which does not underflow at a large x."""

    def rule(node: Node) -> Node:
        if node.op != "mul" or node.args[1].op != "mul":
            return node
        x, (a, r) = node.args[0], node.args[1].args
        is_square = r.op == "div" and r.args[1].op == "add" and r in (a, *a.args)
        return x * a * r if is_square and x in postorder(r) else node

    return rewrite(root, rule)


def beside_sinh(root: Node) -> Node:
    """Where sinh u is needed anyway, tanh u and log cosh u take no exponential of their own."""
    known = {node.args[0] for node in postorder(root) if node.op == "sinh"}

    def visit(old: Node, args: list[Node]) -> Node:
        if old.op not in ("tanh", "logcosh") or old.args[0] not in known:
            return with_args(old, args)
        [u] = args
        size = absolute(u)
        if old.op == "tanh":
            return where(size > _BELOW_ONE, where(u < 0, -1, 1), sinh(u) / cosh(u))
        return where(size > _FINITE_SQUARE, size - log(2), build("log1p", sinh(u) ** 2) / 2)

    return Memo(visit)(root) if known else root


def spelt_out(root: Node) -> Node:
    """In the functions that NumPy and SciPy have, with each constant as one number."""

    def visit(old: Node, args: list[Node]) -> Node:
        node = with_args(old, args)
        row = FUNCTIONS.get(node.op)
        if row and row.recipe and not row.terms and (row.prefers_recipe or not row.numpy):
            return spell(row.recipe(*node.args))
        is_constant = node.op == "pi" or (args and all(a.op == "number" for a in args))
        if is_constant and node.op in (*FUNCTIONS, "pi", "pow"):
            value = to_float(node)
            return number(Fraction(value)) if math.isfinite(value) else node
        return node

    spell = Memo(visit)
    return spell(root)


def tidied(root: Node) -> Node:
    """For machine code: with exact numbers for floats, and with |u| and u² shared between u and −u.

    The recipes for f(u) and f(−u) then compute one exponential. Bessel's I of a low order is spelt
    out, since SciPy's runs one number at a time.
    """
    first_seen: dict[frozenset[Node], Node] = {}

    def unsigned(u: Node) -> Node:
        u = u.args[0] if u.op == "neg" else u
        if u.op not in ("add", "sub"):
            return u
        a, b = u.args[0], u.args[1] if u.op == "add" else -u.args[1]
        opposite = frozenset((-a, -b))
        return first_seen.setdefault(opposite if opposite in first_seen else frozenset((a, b)), u)

    def rule(node: Node) -> Node:
        if node.op == "float" and not math.isinf(node.value):
            return UNDEFINED if math.isnan(node.value) else number(Fraction(node.value))
        if node.op == "exp" and (u := node.args[0]).op == "mul":
            x = u.args[1]
            return exp(-rule(absolute(x))) if u is where(x > 0, -1, 1) * x else node
        if node.op == "besselie" and node.args[0] in LOW_ORDERS:
            return scaled_bessel_i(int(node.args[0].value), node.args[1])
        if node.op == "abs" or (node.op == "pow" and node.args[1] is number(2)):
            return with_args(node, [unsigned(node.args[0]), *node.args[1:]])
        return node

    return rewrite(root, rule)


def _exact_root(square: Node) -> Node | None:
    """The variable or the whole number of which this is the square."""
    if is_integer(square) and square.value > 0:
        root = math.isqrt(int(square.value))
        return number(root) if root**2 == square.value else None
    if square.op in ("pow", "mul") and (x := square.args[0]).op == "symbol":
        return x if square in (x**2, x * x) else None
    return None
