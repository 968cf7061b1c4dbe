"""Certified signs: a rational function in, the signs that it may take in the case out.

Every rule only ever rules signs out. Sample points are used to stop trying, never to conclude.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import reduce
from typing import TYPE_CHECKING

from derivs.formula.balls import Missing, evaluate, sign_of
from derivs.formula.graph import Node, contains, is_integer, names
from derivs.prove.monotone import same_sign
from derivs.prove.positivity import (
    ANY,
    NEGATIVE,
    NONNEGATIVE,
    NONZERO,
    NULL,
    POSITIVE,
    Range,
    Signs,
    on_ranges,
    plus,
    product,
    raised,
    signs_of,
    termwise,
    times,
)
from derivs.prove.ring import Generator, Poly, Ratio
from derivs.prove.signals import Empty, Split, Stuck, check_time
from derivs.prove.spans import INF, Span, signs_in, span

if TYPE_CHECKING:
    from derivs.prove.algebra import Algebra

# Bounds on the search behind one question.
_EFFORT, _DEPTH, _BOXES, _LARGEST = 120, 6, 150, 300


class SignOracle:
    def __init__(self, algebra: Algebra) -> None:
        self.algebra, self.ring, self.region = algebra, algebra.ring, algebra.region
        self._known: dict[str, Signs] = {}
        # Factors on which every rule has been tried, since the last new fact.
        self._tried: dict[str, int] = {}
        self._open: list[str] = []
        self._effort = 0

    def of(self, value: Ratio) -> Signs:
        constant, factors = value.factors()
        return product([signs_of(constant), *(self.of_power(f, n) for f, n in factors)])

    def of_poly(self, poly: Poly) -> Signs:
        return self.of(self.ring.ratio(poly))

    def of_power(self, factor: Poly, power: int) -> Signs:
        if power < 0 and power % 2 == 0:
            return POSITIVE
        signs = raised(self.of_factor(factor), power)
        if not signs:
            raise Empty
        return signs

    def of_factor(self, factor: Poly) -> Signs:
        key = str(factor)
        known = self._known.get(key, ANY) & self.region.stated(key)
        if len(known) > 1 and key not in self._open and key not in self._tried_now():
            if not self._open:
                self._effort = _EFFORT
            self._open.append(key)
            try:
                known = self._known[key] = self._narrowed(factor, known)
            finally:
                self._open.pop()
            if not self._open:
                self._tried[key] = len(self.region.facts)
        if not known:
            raise Empty
        return known

    def _tried_now(self) -> list[str]:
        return [key for key, facts in self._tried.items() if facts == len(self.region.facts)]

    def contradicts_itself(self) -> bool:
        """Whether some fact is ruled out by the others, so that the case is empty."""
        try:
            for fact in reversed(self.region.facts):
                self._open, self._effort = [str(fact.poly)], _EFFORT
                if not self._narrowed(fact.poly, fact.signs, settle_for=0):
                    return True
        except Empty:
            return True
        finally:
            self._open = []
        return False

    def _narrowed(self, factor: Poly, known: Signs, settle_for: int = 1) -> Signs:
        for signs in self._rules(factor):
            known &= signs
            if len(known) <= settle_for:
                break
        return known

    def _rules(self, p: Poly) -> Iterator[Signs]:
        ring, region = self.ring, self.region
        check_time(ring.choices.deadline)
        used = ring.used(p)
        if generator := ring.as_generator(p):
            yield region.range(generator).signs
            yield self._of_generator(generator)
        elif not ring.variables(p):
            yield self._of_constant(ring.node(p))
        if not generator:
            ranges = {g: region.range(g) for g in used}
            yield on_ranges(ring, p, ranges)
            if any(g.kind != "variable" for g in used):
                yield termwise(p, {g: self.of_factor(g.poly) for g in used})
        if (simpler := same_sign(self.algebra, p)) is not None:
            yield self.of(simpler)
        self._effort -= 1
        if self._effort < 0 or len(self._open) > _DEPTH or len(p) > _LARGEST:
            return
        if region.seen_signs(p) >= NONZERO:
            return
        yield from self._from_formulas(p)
        yield self._by_norm(p)
        yield from self._by_discriminant(p, used)
        if any(g.kind != "variable" for g in used) and not generator:
            yield on_ranges(ring, p, {g: self._sharp_range(g) for g in used})
        yield from self._by_facts(p, used)
        if len(self._open) == 1:
            yield self.by_bisection(ring.node(p))

    def _of_constant(self, node: Node) -> Signs:
        for precision in (128, 2048):
            value = evaluate(node, {}, precision)
            if not isinstance(value, Missing) and (sign := sign_of(value)) is not None:
                return frozenset([sign])
        return ANY

    def _of_generator(self, g: Generator) -> Signs:
        match g.kind:
            case "root":
                return NONNEGATIVE & self.of(g.args[0])
            case "sin" | "cos":
                return self._of_wave(g.kind, g.args[0])
            case "gamma":
                return POSITIVE if self.of(g.args[0]) <= NONNEGATIVE else NONZERO
            case "polygamma" if g.detail % 2:
                return POSITIVE
            case "polygamma" if g.detail and self.of(g.args[0]) <= NONNEGATIVE:
                return NEGATIVE
            case "besseli" if g.args[0].rational in (0, 1):
                return self.of(g.args[1]) if g.args[0].rational else POSITIVE
            case "besseli" if self.of(g.args[0] + 1) <= NONNEGATIVE:
                return POSITIVE if self.of(g.args[1]) == POSITIVE else ANY
            case "mean":
                return self._of_mean(g.args[0])
        return ANY

    def _of_mean(self, term: Ratio) -> Signs:
        signs = self.of(term)
        return plus(signs, signs)

    def _of_wave(self, kind: str, angle: Ratio) -> Signs:
        turns = angle / self.algebra.pi + (Fraction(1, 2) if kind == "cos" else 0)
        low, high = span(turns.node, self.region.box())
        inner = self.region.typical(turns.node) if high - low > 1.5 else (low + high) / 2
        if inner is None:
            return ANY
        k = math.floor(inner)
        above, below = self.of(turns - k), self.of(k + 1 - turns)
        if not above | below <= NONNEGATIVE:
            return ANY
        return times(times(above, below), NEGATIVE if k % 2 else POSITIVE)

    def _sharp_range(self, g: Generator) -> Range:
        limits = self.region.range(g)
        missed = {x for x in {0, *limits.reached_ends} & {-1, 0, 1} if self._misses(g, x)}
        signs = self.of_factor(g.poly)
        low = limits.low if -1 in signs else max(limits.low, Fraction(0))
        high = limits.high if 1 in signs else min(limits.high, Fraction(0))
        return Range(low, high, limits.missed | missed)

    def _misses(self, g: Generator, value: Fraction | int) -> bool:
        return 0 not in self.of(self.ring.ratio(g.poly) - value)

    def _from_formulas(self, p: Poly) -> Iterator[Signs]:
        """Expanding hides that a formula is a sum of squares, say, but its graph still shows it."""
        values = self.algebra.values
        for node, value in list(values.items()):
            if value is None or not node.args or not (value.num % p).is_zero() or value.is_zero:
                continue
            rest = Ratio(self.ring, value.num / p, value.den)
            if not (rest.num % p).is_zero() and (whole := self._by_shape(node)) != ANY:
                others = self.of(rest)
                yield frozenset(s for s in ANY if times(frozenset([s]), others) & whole)

    def _by_shape(self, node: Node) -> Signs:
        args = [a for a in map(self.algebra.values.get, node.args) if a is not None]
        if len(args) < len(node.args):
            return ANY
        match node.op:
            case "add" | "sub":
                first = self.of(args[0])
                second = args[1] if node.op == "add" else -args[1]
                return ANY if first >= NONZERO else plus(first, self.of(second))
            case "mul" | "div":
                return product(map(self.of, args))
            case "pow" if is_integer(node.args[1]):
                return raised(self.of(args[0]), int(node.args[1].value))
            case "sin" | "cos":
                return self._of_wave(node.op, args[0])
            case "mean" | "sum":
                return self._of_mean(args[0])
            case "erfc" | "besselk":
                return POSITIVE
            case "besseli" if self.of(args[0] + 1) <= NONNEGATIVE:
                return POSITIVE if self.of(args[1]) == POSITIVE else ANY
        return ANY

    def _by_norm(self, p: Poly) -> Signs:
        """Where a and b differ in sign, a + b has the sign of the larger."""
        if (halves := self.ring.halves(p)) is None or halves[0].is_zero():
            return self._by_circle(p)
        first, second = map(self.of_poly, halves)
        if not any(a * b < 0 for a in first for b in second):
            return plus(first, second)
        larger = self.of_poly(self.ring.norm(*halves))
        return frozenset(
            (a or b) if a * b >= 0 else a * n
            for a in first
            for b in second
            for n in larger
            if (a and b) or n == abs(a) - abs(b)
        )

    def _by_circle(self, p: Poly) -> Signs:
        """1 ± sin is zero only where the cosine is."""
        for cosine in self.ring.of_kind("cos"):
            if any(p == cosine.args[1].num + end for end in (1, -1)):
                return NONZERO if 0 not in self.of_factor(cosine.poly) else ANY
        return ANY

    def _by_discriminant(self, p: Poly, used: list[Generator]) -> Iterator[Signs]:
        for g in used:
            if p.degrees()[g.index] == 2 and len(used) > 1:
                c, b, a = self.ring.coefficients(p, g)
                if not b.is_zero() and 0 not in (lead := self.of_poly(a)):
                    yield times(lead, plus(NONNEGATIVE, self.of_poly(4 * a * c - b * b)))

    def _by_facts(self, p: Poly, used: list[Generator]) -> Iterator[Signs]:
        """With a fact f, write scale * p = quotient * f + rest."""
        ring = self.ring
        for fact in reversed(self.region.facts):
            if fact.signs >= NONZERO or fact.poly == p:
                continue
            divisions = [(ring.unit, *divmod(p, fact.poly))]
            for g in used:
                if fact.poly.degrees()[g.index] == 1:
                    divisions.append(self._eliminated(p, fact.poly, g))
            for i, (scale, quotient, rest) in enumerate(divisions):
                if quotient.is_zero() or self._effort < 0 or divisions[i] in divisions[:i]:
                    continue
                if 0 not in (scaling := self.of_poly(scale)):
                    part = times(self.of_poly(quotient), fact.signs)
                    if not part >= NONZERO:
                        yield times(scaling, plus(part, self.of_poly(rest)))

    def _eliminated(self, p: Poly, linear: Poly, g: Generator) -> tuple[Poly, Poly, Poly]:
        b, a = self.ring.coefficients(linear, g)
        coefficients = self.ring.coefficients(p, g)
        degree, multiply = len(coefficients) - 1, self.ring.multiply
        if degree > 8:
            return self.ring.unit, 0 * p, p
        scale = reduce(multiply, [a] * degree)
        rest = sum(
            reduce(multiply, [-b] * k + [a] * (degree - k), c) for k, c in enumerate(coefficients)
        )
        return scale, (multiply(scale, p) - rest) / linear, rest

    def by_bisection(self, node: Node) -> Signs:
        variables = set(names(node))
        facts = [f for f in self.region.facts if f.is_stated and variables & set(names(f.node))]
        moving = names(node, *(fact.node for fact in facts))
        if not 0 < len(moving) <= 3 or contains(node, "call", "mean", "sum"):
            return signs_in(span(node, self.region.box()))
        found: Signs = frozenset()
        boxes = [(self.region.box(), 0)]
        for _ in range(_BOXES):
            if not boxes or found >= NONZERO:
                break
            box, depth = boxes.pop(0)
            if all(signs_in(span(fact.node, box)) & fact.signs for fact in facts):
                signs = signs_in(span(node, box))
                if len(signs) == 1:
                    found |= signs
                    continue
                name = moving[depth % len(moving)]
                boxes += [({**box, name: half}, depth + 1) for half in _halves(box[name])]
        return found.union(*(signs_in(span(node, box)) for box, _ in boxes))

    def test(self, value: Ratio, wanted: Signs) -> bool:
        """Whether the sign is among those `wanted`, all through the case; or else a `Split`."""
        signs = self.of(value)
        if signs <= wanted or not signs & wanted:
            return signs <= wanted
        constant, factors = value.factors()
        each = [(f, n, self.of_power(f, n)) for f, n in factors]
        unsure = [row for row in each if len(row[2]) > 1]
        if wanted in (NULL, NONZERO):
            raise self.split(next(f for f, _, s in unsure if 0 in s), NULL)
        factor, power, _ = unsure[0]
        if len(unsure) > 1:
            raise self.split(factor, *([NULL] if power % 2 == 0 else [NULL, POSITIVE]))
        rest = product([signs_of(constant), *(s for _, _, s in each if len(s) == 1)])
        raise self.split(
            factor,
            frozenset(s for s in ANY if times(raised(frozenset([s]), power), rest) <= wanted),
        )

    def strict(self, value: Ratio) -> int:
        """The one sign that the value has all through the case; or else a `Split`."""
        return 0 if self.test(value, NULL) else 1 if self.test(value, POSITIVE) else -1

    def split(self, factor: Poly, *parts: Signs) -> Exception:
        signs = self.of_factor(factor)
        # A split on x is of more use than one on exp(x) - 1, and may settle it.
        if (simpler := same_sign(self.algebra, factor)) is not None:
            try:
                self.strict(simpler)
            except Split as earlier:
                return earlier
        cases = [signs & part for part in (*parts, ANY.difference(*parts)) if signs & part]
        return Split(factor, cases) if len(cases) > 1 else Stuck("a sign cannot be settled")


def _halves(bounds: Span) -> list[Span]:
    low, high = bounds
    if low > -INF and high < INF:
        middle = (low + high) / 2
    elif low > -INF or high < INF:
        middle = low + abs(low) + 1 if low > -INF else high - abs(high) - 1
    else:
        middle = Fraction(0)
    return [(low, middle), (middle, high)]
