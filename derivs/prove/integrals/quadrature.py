"""Certified values of integrals at an exact point: Arb's quadrature, with the tails bounded."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from fractions import Fraction
from typing import Any

from flint import acb, arb

from derivs.errors import InputError
from derivs.formula.balls import (
    ORDERINGS,
    Missing,
    evaluate,
    holds,
    sign_of,
    to_fraction,
    working_precision,
)
from derivs.formula.domain import Domain, Interval
from derivs.formula.functions import definedness, unfold
from derivs.formula.graph import (
    ONE,
    ZERO,
    Node,
    contains,
    factors,
    number,
    postorder,
    symbol,
    with_args,
)
from derivs.formula.intervals import Intervals, box_of
from derivs.formula.laws.integrals import INFINITY, integrand_at, is_infinite
from derivs.formula.laws.pruning import Tests
from derivs.formula.operations import COMPARISONS, CONDITIONS
from derivs.formula.variables import assign
from derivs.model.calculus.differentiation import derivative
from derivs.model.integration.closed_forms import closed_form
from derivs.prove.integrals.majorants import majorants

PRECISION = 96
_TOLERANCE, _MOST_EVALUATIONS = 2.0**-40, 6000
# How far out a tail is cut off, and how close to an end that may be singular, in powers of two.
_REACHES = (4, 6, 9, 14, 24, 40)
_INNER, _MARGIN = 64, Fraction(1, 2**20)
_SMALL_TAIL = 1e-12
_SUMMED_TERMS, _MOST_TERMS = 30, 600
_NAN = acb("nan")


def _right(z: acb) -> acb:
    """Clear of the cuts, and of the reals at which a root or a logarithm is undefined."""
    return z if z.real > 0 else _NAN


def _power(base: acb, exponent: acb) -> acb:
    n = exponent.real.unique_fmpz() if exponent.is_exact() else None
    return _right(base) ** exponent if n is None else base**n if n else 0 / base + 1


_ANALYTIC: dict[str, Callable[..., acb]] = {
    **{"add": acb.__add__, "sub": acb.__sub__, "mul": acb.__mul__, "div": acb.__truediv__},
    **{"neg": acb.__neg__, "pow": _power, "exp": acb.exp, "sin": acb.sin, "cos": acb.cos},
    **{"erf": acb.erf, "erfc": acb.erfc, "tanh": acb.tanh},
    "log": lambda z: _right(z).log(),
    "sqrt": lambda z: _right(z).sqrt(),
    "gamma": lambda z: _right(z).gamma(),
    "loggamma": lambda z: _right(z).lgamma(),
    "polygamma": lambda order, z: _right(z).polygamma(order),
    "besseli": lambda order, z: _right(z).bessel_i(order),
    "atan": lambda z: z.atan() if abs(z.imag) < 1 or not z.real.contains(0) else _NAN,
}


def value_of(integral: Node, point: Mapping[str, Fraction]) -> arb | None:
    """None unless it certainly converges, to a value in the ball."""
    integral = assign(integral, {name: number(x) for name, x in point.items()})
    if integral.op != "integral" or integral.free:
        return None
    with working_precision(PRECISION):
        total = _series(integral) if integral.value else _integral(integral)
        return total if total is not None and total.is_finite() else None


def inner_part(integral: Node) -> Node:
    """The integral or series over a finite range inside its own, which needs no bound on a tail."""
    body, low, high = integral.args
    margin = 0 if integral.value else _MARGIN
    start = low + margin if not is_infinite(low) else (ZERO if high is INFINITY else high) - _INNER
    stop = high - margin if high is not INFINITY else (ZERO if is_infinite(low) else low) + _INNER
    return with_args(integral, [body, start, stop])


def _integral(integral: Node) -> arb | None:
    f = _Integrand(integral)
    ends = [_ball(end) for end in integral.args[1:]]
    if not (way := 1 if ends[0] < ends[1] else -1 if ends[0] > ends[1] else 0):
        return None
    limits, error = [], arb(0)
    for end, ball, inwards in zip(integral.args[1:], ends, (way, -way), strict=True):
        if not is_infinite(end) and f(acb(ball), True).is_finite():
            limits.append(ball)
            continue
        other = next((x for x in ends if x is not ball and x.is_finite()), arb(0))
        for reach in _REACHES:
            if is_infinite(end):
                cut = number(round(to_fraction(other)) - inwards * 2**reach)
            else:
                cut = end + inwards * Fraction(1, 2 ** (2 * reach))
            if (bound := _tail(integral, cut, end)) is None or bound < _SMALL_TAIL:
                break
        if bound is None:
            return None
        limits.append(_ball(cut))
        error += bound
    if sign_of(limits[1] - limits[0]) != way:
        return None
    inside = acb.integral(
        f,
        limits[0],
        limits[1],
        abs_tol=_TOLERANCE,
        rel_tol=_TOLERANCE,
        eval_limit=_MOST_EVALUATIONS,
        use_heap=True,
    )
    return inside.real + arb(0, error.upper()) if inside.is_finite() else None


def _series(integral: Node) -> arb | None:
    _, low, high = integral.args
    if low.op != "number" or not (high is INFINITY or high.op == "number"):
        return None
    first, error = int(low.value), arb(0)
    last = first + _SUMMED_TERMS if high is INFINITY else int(high.value)
    if last - first > _MOST_TERMS:
        return None
    if high is INFINITY:
        if (bound := _tail(integral, number(last + 1), high)) is None:
            return None
        error = arb(0, bound.upper())
    return sum((_ball(integrand_at(integral, number(k))) for k in range(first, last + 1)), error)


def _tail(integral: Node, cut: Node, end: Node) -> arb | None:
    """A bound on the part between a cut and an end."""
    part = with_args(integral, [integral.args[0], cut, end])
    for majorant in majorants(part, {}):
        # The majorant may have values where the integrand has none.
        checked = Node("where", (definedness(part.args[0]), majorant, Node("undefined")))
        found = closed_form(with_args(part, [checked, cut, end]), Domain())
        if found is not None and not isinstance(
            bound := evaluate(found, {}, 4 * PRECISION), Missing
        ):
            return abs(bound)
    # Some functions have no known slope.
    with suppress(InputError):
        return _by_decay(integral, cut, end) if is_infinite(end) else None
    return None


def _by_decay(integral: Node, cut: Node, end: Node) -> arb | None:
    """If log|f| falls by c or more in each unit past the cut, the tail is at most |f(cut)|/c."""
    body = integrand_at(integral, symbol("#t"))
    if contains(unfold(body), "where", "atan2", "integral"):
        return None
    tail = {
        "#t": Interval(cut, None, True) if end is INFINITY else Interval(None, cut, False, True)
    }
    rate = ZERO
    for power, factor in factors(body):
        is_exp = factor.op == "exp"
        slope = derivative(factor.args[0] if is_exp else factor, {"#t": ONE})
        rate += power * (slope if is_exp else slope / factor)
    least = Intervals(box_of(tail))(-rate if end is INFINITY else rate).low
    if least <= 0 or not all(Tests(Domain(tail)).truth(definedness(x)) for x in (body, rate)):
        return None
    # A series has its first term too.
    return abs(_ball(integrand_at(integral, cut) * (1 / number(least) + int(bool(integral.value)))))


def _ball(constant: Node) -> arb:
    if is_infinite(constant):
        return arb("inf" if constant is INFINITY else "-inf")
    value = evaluate(constant, {}, PRECISION)
    return arb("nan") if isinstance(value, Missing) else value


class _Integrand:
    """On complex balls. It is finite only where it is defined and, if Arb asks, analytic."""

    def __init__(self, integral: Node) -> None:
        [self.t] = integral.indices
        self.body = unfold(integral.args[0], keep=_ANALYTIC)
        inside = postorder(self.body)
        fixed = [a for n in inside if self.t in n.free for a in n.args if not a.free]
        self.constants = {a: _constant(a) for a in [*fixed, *[self.body] * (not self.body.free)]}
        self.order = [node for node in inside if self.t in node.free]

    def __call__(self, z: acb, must_be_analytic: bool) -> acb:
        values: dict[Node, Any] = dict(self.constants)
        for node in self.order:
            args = [values.get(arg, _NAN) for arg in node.args]
            values[node] = z if node is self.t else _operation(node.op, args, must_be_analytic)
        return values[self.body]


def _constant(node: Node) -> Any:
    return holds(node, {}, PRECISION) if node.op in CONDITIONS else acb(_ball(node))


def _operation(op: str, args: list[Any], must_be_analytic: bool) -> Any:
    """A condition is None where it may go either way."""
    if op == "where":
        test, a, b = args
        if test is None:
            return _NAN if must_be_analytic else a.union(b)
        return _NAN if isinstance(test, acb) else a if test else b
    if any(isinstance(a, acb) and not a.is_finite() for a in args):
        return _NAN
    if op in COMPARISONS:
        side = sign_of((args[0] - args[1]).real)
        return side in ORDERINGS[op] if side else None
    if op in ("and", "or"):
        return op == "or" if (op == "or") in args else None if None in args else op == "and"
    if op == "not":
        return None if args[0] is None else not args[0]
    return _ANALYTIC[op](*args) if op in _ANALYTIC else _NAN
