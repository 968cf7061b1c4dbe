"""An independent truth for graphs: mpmath, on the real numbers only."""

import operator
from fractions import Fraction

import mpmath

mp = mpmath.mp.clone()
mp.dps = 120
TINY = mp.mpf(10) ** -60

ARITHMETIC = {op: getattr(operator, op) for op in ("add", "sub", "mul", "neg")}
ARITHMETIC |= {"abs": abs, "max": max, "min": min}
SPECIAL = {"sigmoid": lambda x: 1 / (1 + mp.exp(-x)), "softplus": lambda x: mp.log1p(mp.exp(x))}
DOMAINS = {
    **dict.fromkeys(("log", "loggamma"), lambda x: side(x) > 0),
    "sqrt": lambda x: side(x) >= 0,
    "asin": lambda x: side(1 - x * x) >= 0,
    "atanh": lambda x: side(1 - x * x) > 0,
    "tan": lambda x: side(mp.cos(inexact(x))) != 0,
}


class Unsure(Exception):
    """Rounding could decide a branch, or a number is too large to handle."""


class NoValue(Exception):
    pass


def inexact(x):
    return mp.convert(x)


def side(x):
    if not isinstance(x, Fraction) and abs(x) < TINY:
        raise Unsure
    return (x > 0) - (x < 0)


def real_value(node, point):
    """A Fraction while the arithmetic is rational, else an mpf; None where undefined."""
    try:
        return _value(node, point)
    except NoValue:
        return None


def differ(a, b):
    return abs(inexact(a) - inexact(b)) > mp.sqrt(TINY) * (1 + abs(inexact(a)))


def _value(node, point):
    op = node.op
    if op in ("number", "symbol"):
        return node.value if op == "number" else point[node.value]
    if op == "where":
        return _value(node.args[1 if _value(node.args[0], point) else 2], point)
    args = [_value(a, point) for a in node.args]
    if not all(isinstance(a, Fraction) for a in args):
        args = [inexact(a) for a in args]
    if any(abs(a) > 10**4 for a in args):
        raise Unsure
    if op in ("lt", "le", "eq", "ne"):
        return getattr(operator, op)(side(args[0] - args[1]), 0)
    if op in ("abs", "max", "min"):
        side(args[0] - sum(args[1:]))
    if op in ARITHMETIC:
        return ARITHMETIC[op](*args)
    if op == "sign":
        return Fraction(side(args[0]))
    if op == "div":
        return args[0] / _checked(args[1], side(args[1]) != 0)
    if op == "pow":
        base, exponent = args[0], node.args[1].value
        _checked(base, exponent > 0 or side(base) != 0)
        if exponent.denominator == 1:
            return base**exponent.numerator
        return _checked(inexact(base), side(base) >= 0) ** inexact(exponent)
    if op == "pi":
        return +mp.pi
    _checked(args[0], DOMAINS.get(op, lambda x: True)(args[0]))
    return (SPECIAL.get(op) or getattr(mp, op))(inexact(args[0]))


def _checked(value, is_defined):
    if not is_defined:
        raise NoValue
    return value
