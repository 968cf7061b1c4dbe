"""The last steps before printing: graphs in, equal graphs that compute better out."""

import math
import random
from fractions import Fraction
from itertools import count

from derivs.emit.recipes import log_one_minus_square
from derivs.emit.routine import Nested, flat, together
from derivs.emit.stable import Stable
from derivs.formula.balls import Missing, evaluate
from derivs.formula.domain import Domain, Interval
from derivs.formula.graph import (
    SUMS,
    UNDEFINED,
    Node,
    build,
    contains,
    is_integer,
    names,
    number,
    postorder,
    rewrite,
    substitute,
    symbol,
    with_args,
)
from derivs.formula.text_printer import to_text
from derivs.model.calculus import density_name
from derivs.model.compact import compact
from derivs.model.model import Model

_ALGEBRAIC = {
    "symbol",
    "number",
    "pi",
    "add",
    "sub",
    "neg",
    "mul",
    "pow",
    "div",
    "sqrt",
    "sin",
    "cos",
}
_COSTS = {"symbol": 0, "number": 0, "neg": 0, "div": 4, "sqrt": 6, "sin": 15, "cos": 15}
_LARGEST = 400
_TRIALS, _WORSE = 12, 16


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


def tidied(traced: Node) -> Node:
    """Traced source with exact numbers again, and with |u| and u² shared between u and −u.

    The recipes for f(u) and f(−u) then compute one exponential.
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
        if node.op == "abs" or (node.op == "pow" and node.args[1] is number(2)):
            return with_args(node, [unsigned(node.args[0]), *node.args[1:]])
        return node

    return rewrite(traced, rule)


def _exact_root(square: Node) -> Node | None:
    """The variable or the whole number of which this is the square."""
    if is_integer(square) and square.value > 0:
        root = math.isqrt(int(square.value))
        return number(root) if root**2 == square.value else None
    if square.op in ("pow", "mul") and (x := square.args[0]).op == "symbol":
        return x if square in (x**2, x * x) else None
    return None


def shortened(value: Node, stable: Stable, domain: Domain, effort: int = 2000) -> Node:
    """The cancelled and factored form, if that is cheaper and no less accurate."""
    if contains(value, *SUMS):

        def inside(node: Node) -> Node:
            is_innermost = node.op in SUMS and not contains(node.args[0], *SUMS)
            # Regrouping does most of the work under a sum, so a search there would not repay.
            return (
                build(node.op, shortened(node.args[0], stable, domain, 0)) if is_innermost else node
            )

        return rewrite(value, inside)
    order = postorder(value)
    if not 10 < len(order) < _LARGEST or not {node.op for node in order} <= _ALGEBRAIC:
        return value
    # With no domain to go by, it finds a form that is equal wherever the formula is defined.
    short = stable(compact(value, Domain(), effort))
    if _cost(short) > 0.9 * _cost(value):
        return value
    # A ball of 53 bits bounds the rounding error, and does so alike on every machine.
    draw = random.Random(0)
    for _ in range(_TRIALS):
        point = {x: _somewhere(domain.intervals.get(x, Interval()), draw) for x in names(value)}
        before, after = (evaluate(form, point, 53) for form in (value, short))
        if isinstance(before, Missing):
            continue
        if isinstance(after, Missing) or after.rad() > _WORSE * before.rad() + abs(before) / 2**50:
            return value
    return short


def _cost(root: Node) -> int:
    return sum(_COSTS.get(node.op, 1) for node in postorder(root))


def _somewhere(interval: Interval, draw: random.Random) -> Fraction:
    """A float inside the interval, often close to an end, to 0 or to 1."""
    low, high = interval.bounds
    share = draw.choice([1e-7, 1 - 1e-7, 0.5 + 1e-7, draw.random(), draw.random()])
    if math.isfinite(high - low):
        return Fraction(low + share * (high - low))
    far = share / (1 - share)
    if math.isfinite(low) or math.isfinite(high):
        return Fraction(low + far if math.isfinite(low) else high - far)
    return Fraction(draw.choice([-far, far]))


def with_supplied(outputs: Nested, model: Model) -> tuple[Nested, dict[str, str], frozenset[str]]:
    """Turn each value of an arbitrary function into an argument.

    Also gives each new argument's meaning as text, and those that vary from sample to sample.
    """
    densities = {density_name(source): source for source in model.sources}
    taken = {*model.scope.roles, *model.kernels}
    meanings: dict[str, str] = {}
    varying = set()
    replacements = {}
    for node in postorder(*flat(outputs)):
        if node.op != "call":
            continue
        function, orders = node.value
        is_score = function in densities and any(orders)
        if is_score:
            function, orders = f"score_{densities[function]}", (orders[0] - 1,)
        if len(orders) > 1:
            name = f"{function}_{''.join(map(str, orders))}" if any(orders) else function
        else:
            name = ("", "d", f"d{orders[0]}")[min(orders[0], 2)] + function
        name = next(n for n in (name + f"_{i}" * (i > 1) for i in count(1)) if n not in taken)
        taken.add(name)
        replacements[node] = -symbol(name) if is_score else symbol(name)
        meanings[name] = _meaning(node, is_score, densities.get(node.value[0]))
        if model.per_sample.intersection(names(node)):
            varying.add(name)
    outputs = together(lambda root: substitute(root, replacements), outputs)
    used = set(names(*flat(outputs)))
    return outputs, {n: text for n, text in meanings.items() if n in used}, frozenset(varying)


def _meaning(node: Node, is_score: bool, source: str | None) -> str:
    # In a likelihood the argument is the whole inverse, which is better called by its name.
    if source and any(a.args for a in node.args) and len(postorder(node)) > _LARGEST // 40:
        node = with_args(node, [symbol(source)])
    return to_text(-node if is_score else node)
