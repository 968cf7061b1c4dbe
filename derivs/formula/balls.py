"""Certified evaluation: a graph and an exact point in, an Arb ball that holds the value out."""

import math
import operator
from collections.abc import Mapping
from fractions import Fraction

from flint import arb, ctx, fmpq

from derivs.formula.functions import FUNCTIONS, unfold
from derivs.formula.graph import Node, fold, plain

_ARITHMETIC = {
    **{op: getattr(operator, op) for op in ("add", "sub", "mul", "neg", "pow")},
    **{"div": operator.truediv, "pi": arb.pi},
}


def evaluate(root: Node, point: Mapping[str, Fraction], precision: int = 128) -> arb:
    def ball(node: Node, args: list[arb]) -> arb:
        if node.op in ("number", "symbol"):
            value = node.value if node.op == "number" else point[node.value]
            return arb(fmpq(value.numerator, value.denominator))
        operation = FUNCTIONS[node.op].ball if node.op in FUNCTIONS else _ARITHMETIC.get(node.op)
        return operation(*args) if operation and all(a.is_finite() for a in args) else arb("nan")

    with ctx.workprec(precision):
        return fold(unfold(plain(root)), ball)


def to_float(constant: Node) -> float:
    """The float nearest to a formula with no variables; NaN if it is undefined."""
    value = evaluate(constant, {}, 256)
    return float(value) if value.is_finite() else math.nan
