"""The logarithm of a Bessel function at a large argument, and the terms that cancel its growth."""

from collections.abc import Sequence
from itertools import combinations

from derivs.formula.functions import absolute, log, log1p
from derivs.formula.graph import ONE, PI, ZERO, Node, build, contains, is_integer, where
from derivs.lower.stable.expansions import expanded
from derivs.lower.stable.monomials import Monomial
from derivs.lower.stable.switches import LARGE

# Hankel's series is exact in float64 with so many terms, from 40 + 4·order² on.
_TERMS, _EDGE = 14, 40
_MOST = 10**9


def peeled(bessel: Node) -> tuple[Node, Node]:
    """It as exp(size)·rest. Far out, the derivatives of the scaled function would cancel."""
    (order, x), is_i = bessel.args, bessel.op == "besseli"
    size = absolute(x) if is_i and is_integer(order / 2) else x
    is_far, series = size > _EDGE + 4 * order**2, ZERO
    for k in range(_TERMS, 0, -1):
        series = (
            (4 * order**2 - (2 * k - 1) ** 2) / (-8 * k if is_i else 8 * k) * (1 + series) / size
        )
    far = log1p(series) - (log(size) + log(2 * PI if is_i else 2 / PI)) / 2
    growth = absolute(x) if is_i else -x
    return growth + where(is_far, far, 0), where(is_far, ONE, build(f"{bessel.op}e", order, x))


def with_same_sign(product: Node) -> Node:
    """For a test of its sign alone. SciPy's scaled functions are NaN past 10⁹."""
    parts = Monomial.of(product)
    for factor, power in dict(parts.powers).items():
        if factor.op in ("besselie", "besselke"):
            order, x = factor.args
            nearer = build(factor.op, order, build("max", build("min", x, _MOST), -_MOST))
            parts = parts.times(Monomial.of(nearer / factor), power)
            product = parts.node()
    return product


def completed(parts: Sequence[Node]) -> list[Node]:
    """The terms, with a large |x| taken together with what it nearly cancels.

    That is a square, as in Rice's law, or x times a cosine, as in von Mises's.
    """
    for growth in parts:
        size = -growth if growth.op == "neg" else growth
        if size.op != "abs" or not any(contains(term, "besselie") for term in parts):
            continue
        x, others = size.args[0], [term for term in parts if term is not growth]
        signed = (1 if size is growth else -1) * where(x > 0, 1, -1) * x
        for group in (*combinations(others, 1), *combinations(others, 2)):
            if (whole := _with_growth(group, signed, x)) is not None:
                rest = [term for term in others if term not in group]
                return [*rest, where(size > LARGE, whole, sum(group, growth))]
    return list(parts)


def _with_growth(group: Sequence[Node], signed: Node, x: Node) -> Node | None:
    found = [part for term in group for part in expanded(term).values()]
    if len(found) == 2 and Monomial.of(x**2) == Monomial.of(4 * found[0].node() * found[1].node()):
        first = found[0].node()
        return first * (1 + Monomial.of(signed / (2 * first)).node()) ** 2
    if len(group) == 1:
        ratio = Monomial.of(group[0] / x)
        if abs(ratio.coefficient) == 1 and [(f.op, n) for f, n in ratio.powers.items()] == [
            ("cos", 1)
        ]:
            turned, wave = Monomial.of(signed / x).node() > 0, ratio.node()
            return x * where(turned, 1 + wave, -(1 - wave))
    return None
