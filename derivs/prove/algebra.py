"""Exact evaluation: a graph in, its value all through one case out, as a rational function.

Where the value depends on a sign that the case leaves open, evaluation asks for a `Split`. The
zeros of a denominator are instead set aside, as a condition, if they have measure zero.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import lru_cache
from typing import Any

from derivs.formula.balls import ORDERINGS
from derivs.formula.domain import Domain
from derivs.formula.functions import sign, unfold
from derivs.formula.graph import (
    COMPARISONS,
    ONE,
    PI,
    ZERO,
    Node,
    build,
    call,
    contains,
    plain,
    rewrite,
)
from derivs.prove import powers, seams, special, sums, trigonometry
from derivs.prove.conditions import comparison
from derivs.prove.instances import COUNT
from derivs.prove.positivity import NONNEGATIVE, NONZERO, NULL, POSITIVE, Signs, signs_of, times
from derivs.prove.region import Region
from derivs.prove.ring import Choices, Generator, Poly, Ratio, Ring, fraction
from derivs.prove.signals import Empty, Split, Stuck, Undefined, check_time
from derivs.prove.signs import SignOracle
from derivs.prove.thinness import rarely_zero

_SHORT = 8
_KEPT = ("abs", "asinh", "atan2", "erfc")


@lru_cache(maxsize=256)
def primitives(root: Node) -> Node:
    """The formula in the operations that the algebra knows."""
    return unfold(rewrite(root, _without_sign), _KEPT)


def _without_sign(node: Node) -> Node:
    """The slope of log|u| is written sign(u) u'/|u|. As u'/u it needs no split."""
    if node.op != "div" or node.args[1].op != "abs":
        return node
    above, [u] = node.args[0], node.args[1].args
    first, rest = above.args if above.op == "mul" else (above, ONE)
    return rest / u if first is sign(u) else node


class Algebra:
    def __init__(
        self, domain: Domain, choices: Choices, thin: bool = False, depth: int = 0
    ) -> None:
        self.depth = depth
        self.ring = Ring(choices, len(domain.intervals))
        self.region = Region(self.ring, domain)
        self.signs = SignOracle(self)
        # Whether the case has measure zero.
        self.thin = thin
        # None is the value of what is undefined.
        self.values: dict[Node, Ratio | None] = {}
        # Polynomials at whose zeros a side is undefined. The case no longer holds those points.
        self.set_aside: list[Poly] = []
        # Whether some value is that of a derivative which may not exist.
        self.doubtful = False
        self._tentative = False
        self._results: dict[tuple[Any, ...], Ratio] = {}
        self.pi = self.ring.ratio(self.ring.adjoin("pi", PI).poly)

    def subproblem(self, domain: Domain) -> Algebra:
        return Algebra(domain, self.ring.choices, depth=self.depth + 1)

    def evaluate(self, root: Node) -> Ratio:
        return self.value(primitives(root))

    def assume(self, assumptions: Iterable[Node], splitting: bool = True) -> None:
        """Narrow the case. Without `splitting`, what would need a split is left out."""
        for condition in map(primitives, assumptions):
            try:
                if condition.op in COMPARISONS:
                    left, right = map(self.value, condition.args)
                    self.signs.assume(left - right, frozenset(ORDERINGS[condition.op]))
                if splitting and not self.truth(condition):
                    raise Empty
            except Undefined:
                raise Empty from None
            except Split:
                if splitting:
                    raise
        self.set_aside = []

    @contextmanager
    def supposing(self, poly: Poly, signs: Signs) -> Iterator[None]:
        """Work in a part of the case, and then forget all that was learned there."""
        parts = (self, self.ring, self.region, self.signs)
        saved = [
            {k: copy.copy(v) if isinstance(v, list | dict) else v for k, v in vars(part).items()}
            for part in parts
        ]
        try:
            self.region.add(poly, signs)
            if signs == NULL:
                self.values, self._results = {}, {}
                self._relate(poly)
            yield
        finally:
            for part, state in zip(parts, saved, strict=True):
                vars(part).update(state)

    def _relate(self, zero: Poly) -> None:
        halves = self.ring.halves(zero)
        norm = self.ring.norm(*halves) if halves else None
        self.ring.relate(zero)
        if norm is not None and not norm.is_constant():
            self._relate(norm)

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """Evaluate what a side may be defined without, so that no point may be set aside."""
        before, self._tentative = self._tentative, True
        try:
            yield
        finally:
            self._tentative = before

    def value(self, root: Node) -> Ratio:
        values, stack = self.values, [root]
        while stack:
            node = stack[-1]
            if node in values:
                stack.pop()
                continue
            try:
                needed = self._needs(node)
                if any(a in values and values[a] is None for a in needed):
                    raise Undefined
                if (waiting := next((a for a in needed if a not in values), None)) is not None:
                    stack.append(waiting)
                else:
                    values[node] = self._operation(node, [values[a] for a in needed])
            except Undefined:
                values[node] = None
        if (result := values[root]) is None:
            raise Undefined
        return result

    def truth(self, condition: Node) -> bool:
        op = condition.op
        if op in COMPARISONS:
            left, right = map(self.value, condition.args)
            return self.signs.test(left - right, frozenset(ORDERINGS[op]))
        if op == "not":
            return not self.truth(condition.args[0])
        if op not in ("and", "or"):
            return op == "true"
        # One operand can settle it, even where the other is undefined.
        decisive, undefined = op == "or", False
        with self.tentatively():
            for operand in condition.args:
                try:
                    if self.truth(operand) == decisive:
                        return decisive
                except Undefined:
                    undefined = True
        if undefined:
            raise Undefined
        return not decisive

    def vanishes(self, value: Ratio) -> bool:
        """Whether the value is shown to be zero. Roots can hide a zero, which squaring finds."""
        poly = self.ring.reduce(value.num)
        if poly.is_zero():
            return True
        if self.ring.halves(poly) is None or self.region.seen_signs(poly):
            return False
        for factor, _ in self.ring.factor(poly)[1]:
            if self.region.seen_signs(factor) or not (halves := self.ring.halves(factor)):
                continue
            a, b = map(self.ring.ratio, halves)
            if self.vanishes(self.ring.ratio(self.ring.norm(*halves))):
                if not self.signs.of(a) >= NONZERO and not self.signs.of(b) >= NONZERO:
                    opposed = (self.signs.of(a) | self.signs.of(-b)) - NULL
                    if len(opposed) <= 1:
                        return True
                if self.signs.strict(a) * self.signs.strict(b) <= 0:
                    return True
        return False

    def find(self, kind: str, *args: Ratio, detail: Any = None) -> Generator | None:
        """The generator with these arguments, however they are written."""
        # Roots and logarithms are of single factors, and meet their hidden relations elsewhere.
        deep = kind not in ("root", "log", "name")
        for g in self.ring.of_kind(kind):
            pairs = zip(g.args, args, strict=True)
            if (detail is None or g.detail == detail) and all(
                a.is_same(b) or (deep and self.vanishes(a - b)) for a, b in pairs
            ):
                return g
        return None

    def generator(self, op: str, *args: Ratio) -> Ratio:
        g = self.find(op, *args) or self.ring.adjoin(op, build(op, *(a.node for a in args)), *args)
        return self.ring.ratio(g.poly)

    def condition(self, poly: Poly, signs: Signs) -> Node:
        """That the polynomial has one of the signs; a long one is given as the user wrote it."""
        for node, value in self.values.items() if len(poly) > _SHORT else ():
            if value is not None and len(value.num) == len(poly) and value.den.is_one():
                scale = value.num.leading_coefficient() / poly.leading_coefficient()
                if value.num == poly * scale and not contains(written := plain(node), "step"):
                    return comparison(written, ZERO, times(signs, signs_of(scale)))
        return self.region.condition(poly, signs)

    def is_per_sample(self, g: Generator) -> bool:
        if g.kind == "variable":
            return g.node.value in self.region.whole.per_sample
        return g.kind != "mean" and any(map(self.differs_by_sample, g.args))

    def differs_by_sample(self, value: Ratio) -> bool:
        return bool(self.region.whole.per_sample) and any(
            map(self.is_per_sample, self.ring.used(value.num, value.den))
        )

    def _needs(self, node: Node) -> tuple[Node, ...]:
        match node.op:
            case "where":
                return (node.args[1 if self.truth(node.args[0]) else 2],)
            case "derivative":
                return (node.args[1],)
            case "log" if node.args[0].op == "abs":
                return node.args[0].args
            case "atan2":
                return (seams.spelled_out(node),)
        return node.args

    def _operation(self, node: Node, args: list[Any]) -> Ratio:
        if node.op in ("where", "atan2"):
            return args[0]
        if node.op == "derivative":
            return seams.derivative(self, node)
        if node.op == "log" and node.args[0].op == "abs":
            return powers.log_size(self, self._nonzero(args[0]))
        # The path of a derivative repeats its function, with `x + step` for `x`.
        key = (node.op, node.value, *args)
        if key not in self._results:
            check_time(self.ring.choices.deadline)
            self._results[key] = self.apply(node.op, *args, detail=node.value)
        return self._results[key]

    def apply(self, op: str, *args: Ratio, detail: Any = None) -> Ratio:
        ring = self.ring
        match op, args:
            case "number", _:
                return ring.constant(detail)
            case "symbol", _:
                return self._variable(detail)
            case "pi", _:
                return self.pi
            case "step", _:
                return ring.zero
            case "undefined", _:
                raise Undefined
            case "add", (a, b):
                return a + b
            case "sub", (a, b):
                return a - b
            case "neg", (a,):
                return -a
            case "mul", (a, b):
                return self._named(a) * self._named(b)
            case "div", (a, b):
                return a / self._nonzero(b)
            case "pow", (a, b):
                return self._power(a, b)
            case "sqrt", (a,):
                return self._power(a, ring.constant(Fraction(1, 2)))
            case "abs", (a,):
                return powers.size(self, a)
            case "exp", (a,):
                return powers.exp(self, a)
            case "log", (a,):
                return powers.log_size(self, self._positive(a))
            case (("cos" | "sin"), (a,)):
                return trigonometry.cos_sin(self, a)[op == "sin"]
            case "atan", (a,):
                return trigonometry.atan(self, a)
            case "asin", (a,):
                for room in (1 - a, 1 + a):
                    self._require(room, NONNEGATIVE)
                return trigonometry.asin(self, a)
            case "asinh", (a,):
                return powers.log_size(self, a + powers.size_power(self, a * a + 1, Fraction(1, 2)))
            case "erf", (a,):
                return 1 - special.erfc(self, a)
            case "erfc", (a,):
                return special.erfc(self, a)
            case "gamma", (a,):
                return special.gamma(self, self._off_poles(a))
            case "loggamma", (a,):
                return powers.log_size(self, special.gamma(self, self._positive(a)))
            case "polygamma", (order, a) if order.rational is not None:
                return special.polygamma(self, int(order.rational), self._off_poles(a))
            case "besselk", (order, a):
                return special.bessel(self, op, order, self._positive(a))
            case "besseli", (order, a):
                self._bessel_domain(order, a)
                return special.bessel(self, op, order, a)
            case "mean", (a,):
                return sums.mean(self, a)
            case "sum", (a,):
                count = self.find("count") or ring.adjoin("count", COUNT)
                return sums.mean(self, a) * ring.ratio(count.poly)
            case "call", _:
                g = self.find("call", *args, detail=detail)
                node = call(detail[0], [a.node for a in args], detail[1])
                return ring.ratio((g or ring.adjoin("call", node, *args, detail=detail)).poly)
        raise Stuck(f"the algebra does not know `{op}`")

    def _variable(self, name: str) -> Ratio:
        if g := self.find("variable", detail=name):
            return self.ring.ratio(g.poly)
        g = self.ring.adjoin("variable", Node("symbol", value=name), detail=name)
        x, interval = self.ring.ratio(g.poly), self.region.whole.intervals[name]
        for end, included, side in (
            (interval.low, interval.includes_low, 1),
            (interval.high, interval.includes_high, -1),
        ):
            if end is not None:
                gap = (x - self.evaluate(end)) * side
                if self.signs.of_poly(gap.den) == POSITIVE:
                    self.region.add(gap.num, NONNEGATIVE if included else POSITIVE, False)
        return x

    def _named(self, value: Ratio) -> Ratio:
        """In a coarse attempt, a short sum of variables is one generator in a product."""
        ring = self.ring
        if not ring.choices.coarse or not 1 < len(value.num) <= 100 or not value.den.is_one():
            return value
        if any(g.kind != "variable" for g in ring.used(value.num)):
            return value
        lead = fraction(value.num.leading_coefficient())
        unit = value / lead
        g = self.find("name", unit) or ring.adjoin("name", unit.node, unit)
        return ring.ratio(g.poly) * lead

    def _require(self, value: Ratio, signs: Signs) -> Ratio:
        if not self.signs.test(value, signs):
            raise Undefined
        return value

    def _nonzero(self, value: Ratio) -> Ratio:
        for factor, _ in self.ring.factor(value.num)[1]:
            signs = self.signs.of_factor(factor)
            open_question = 0 in signs and signs != NULL and not self._tentative
            if open_question and (self.thin or rarely_zero(self, factor)):
                self.set_aside.append(factor)
                self.region.add(factor, signs - NULL)
        return self._require(value, NONZERO)

    def _positive(self, value: Ratio) -> Ratio:
        if -1 not in self.signs.of(value):
            self._nonzero(value)
        return self._require(value, POSITIVE)

    def _off_poles(self, value: Ratio) -> Ratio:
        if -1 not in self.signs.of(value):
            return self._nonzero(value)
        if not self.signs.test(value, POSITIVE):
            self._nonzero(self._half_turns(value)[1])
        return value

    def _half_turns(self, value: Ratio) -> trigonometry.Turn:
        """Its sine is zero where the value is whole, and its cosine is then (-1)^value."""
        return trigonometry.cos_sin(self, self.pi * value)

    def _power(self, base: Ratio, exponent: Ratio) -> Ratio:
        amount = exponent.rational
        if amount is not None and amount <= 0:
            self._nonzero(base)
        if amount is not None and amount.denominator == 1:
            return (self._named(base) if abs(amount) > 8 else base) ** amount.numerator
        if amount is not None and amount.denominator <= powers.HIGHEST_ROOT:
            return powers.size_power(self, self._require(base, NONNEGATIVE), amount)
        if self.signs.test(base, POSITIVE):
            return powers.positive_power(self, base, exponent)
        if self.signs.test(base, NULL):
            self._require(exponent, POSITIVE)
            return self.ring.zero
        parity, off_whole = self._half_turns(exponent)
        self._require(off_whole, NULL)
        return parity * powers.positive_power(self, base, exponent)

    def _bessel_domain(self, order: Ratio, x: Ratio) -> None:
        if order.rational is not None and order.rational.denominator == 1:
            return
        if not self.signs.test(x, POSITIVE) and not (
            self.signs.test(x, NULL) and self.signs.test(order, POSITIVE)
        ):
            self._require(self._half_turns(order)[1], NULL)
