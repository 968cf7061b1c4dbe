"""How to compute a function in floating point, where what it means would overflow or cancel.

A function's name in, a formula in plainer functions out. A target uses these for the functions
that it lacks. Related recipes share their exponential, so a fused kernel computes it once.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import reduce
from itertools import zip_longest
from math import factorial

from derivs.formula.functions import (
    absolute,
    erfc,
    erfcx,
    exp,
    expm1,
    log,
    log1p,
    mills,
    sqrt,
)
from derivs.formula.graph import HALF, ONE, PI, UNDEFINED, Node, build, number, where

# From this many standard deviations on, a continued fraction of this depth is exact in float64.
_FAR, _DEPTH = 6, 23


def _horner(coefficients: Sequence[int | Fraction], x: Node) -> Node:
    return reduce(lambda rest, c: c + x * rest, coefficients[-2::-1], number(coefficients[-1]))


def _sigmoid(x: Node) -> Node:
    small = exp(-absolute(x))
    return where(x >= 0, 1, small) * (1 / (1 + small))


def _softplus(x: Node) -> Node:
    return where(x >= 0, x, 0) + log1p(exp(-absolute(x)))


def _logaddexp(x: Node, y: Node) -> Node:
    return where(x >= y, x, y) + log1p(exp(-absolute(x - y)))


def _log_complement(rounded: Node, exact: Node, small: Node) -> Node:
    """log(1 − small) with one logarithm; `rounded` is 1 − small, accurate as it is if `exact`."""
    return log(rounded) + where(exact, 0, (1 - rounded) - small)


def _log1mexp(x: Node) -> Node:
    return _log_complement(-expm1(x), x > -HALF, exp(x))


def log_one_minus_square(x: Node) -> Node:
    return _log_complement((1 - x) * (1 + x), x**2 > HALF, x**2)


def coarse_logcosh(x: Node) -> Node:
    """Accurate in absolute terms, but not relative to its small values near 0."""
    return absolute(x) + log(1 + exp(-2 * absolute(x))) - log(2)


def _logcosh(x: Node) -> Node:
    series = [Fraction(*c) for c in ((1, 2), (-1, 12), (1, 45), (-17, 2520), (31, 14175))]
    return where(absolute(x) < ONE / 16, x**2 * _horner(series, x**2), coarse_logcosh(x))


def _sech2(x: Node) -> Node:
    small = exp(-2 * absolute(x))
    return 4 * small * (1 / (1 + small)) ** 2


def _normal_tail(x: Node) -> tuple[Node, Node]:
    """Φ(−|x|); and Φ(x), which on the left is divided by exp(−x²/2) so as not to underflow."""
    scaled = erfcx(absolute(x) * sqrt(HALF)) / 2
    tail = scaled * exp(-(x**2) / 2)
    return tail, where(x < 0, scaled, 1 - tail)


def _log_normal_cdf(x: Node) -> Node:
    tail, cdf = _normal_tail(x)
    return log(cdf) + where(x < 0, -(x**2) / 2, (1 - cdf) - tail)


def _inverse_mills(x: Node) -> Node:
    return where(x < 0, 1, exp(-(x**2) / 2)) / (sqrt(2 * PI) * _normal_tail(x)[1])


def _fraction(t: Node, first: int, last: int) -> Node:
    """Laplace's first/(t + (first + 1)/(t + ...)), as a ratio of polynomials in 1/t².

    From 1 on, it is φ/Φ at −t, less t.
    """
    above, below = [1], [1]
    for k in range(last, first, -1):
        above, below = below, [b + k * a for b, a in zip_longest(below, [0, *above], fillvalue=0)]
    inverse = 1 / t
    return first * inverse * _horner(above, inverse**2) / _horner(below, inverse**2)


def _mills_slope(x: Node) -> Node:
    return -mills(x) * where(x < -_FAR, _fraction(-x, 1, _DEPTH), x + mills(x))


def _mills_bend(x: Node) -> Node:
    # This one cancels sooner, so the fraction starts nearer and goes deeper.
    third = _fraction(-x, 3, 4 * _DEPTH)
    second = 2 / (third - x)
    far = mills(x) / (second - x) ** 2 * second * (third - second)
    return where(x < -Fraction(5, 2), far, mills(x) * ((x + mills(x)) * (x + 2 * mills(x)) - 1))


def _erfcx(x: Node) -> Node:
    t = sqrt(2) * x
    return where(t < _FAR, exp(x**2) * erfc(x), sqrt(2 / PI) / (t + _fraction(t, 1, _DEPTH)))


def scaled_bessel_i(order: int, x: Node) -> Node:
    """exp(−|x|)·I(order, x) from orders 0 and 1. Near 0, where that cancels, by its series."""
    lower, far = build("besselie", 0, x), build("besselie", 1, x)
    for k in range(1, order):
        lower, far = far, lower - 2 * k * far / x
    series = [Fraction(1, factorial(k) * factorial(k + order)) for k in range(24)]
    near = (x / 2) ** order * _horner(series, x**2 / 4) * exp(-absolute(x))
    return where(absolute(x) < 8, near, far)


def _logit(x: Node) -> Node:
    return where(absolute(x - HALF) < ONE / 4, 2 * build("atanh", 2 * x - 1), log(x / (1 - x)))


RECIPES: dict[str, Callable[..., Node]] = {
    "sigmoid": _sigmoid,
    "softplus": _softplus,
    "logaddexp": _logaddexp,
    "logit": _logit,
    "log1mexp": _log1mexp,
    "logcosh": _logcosh,
    "sech2": _sech2,
    "Phi": lambda x: erfc(-x * sqrt(HALF)) / 2,
    "logPhi": _log_normal_cdf,
    "inverse_mills": _inverse_mills,
    "mills_slope": _mills_slope,
    "mills_bend": _mills_bend,
    "erfcx": _erfcx,
    "loggamma": lambda x: where(x >= 0, build("lgamma", x), UNDEFINED),
}
