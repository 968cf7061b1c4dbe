"""Certified signs: a rational function in, the signs that it may take in the case out.

Every rule only ever rules signs out. Sample points are used to stop trying, never to conclude.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import reduce
from itertools import chain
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
from derivs.prove.region import Fact
from derivs.prove.ring import Generator, Poly, Ratio
from derivs.prove.signals import Empty, Split, Stuck, check_time
from derivs.prove.slopes import by_slope
from derivs.prove.spans import INF, Span, signs_in, span

if TYPE_CHECKING:
    from derivs.prove.algebra import Algebra

# Bounds on the search behind one question.
_EFFORT, _DEPTH, _BOXES, _LARGEST = 45, 6, 100, 300
_WAVES, _MOST_ZEROS = ("sin", "cos"), 9


class SignOracle:
    def __init__(self, algebra: Algebra) -> None:
        self.algebra, self.ring, self.region = algebra, algebra.ring, algebra.region
        self._known: dict[str, Signs] = {}
        # For each factor, how many facts there were and how much room to search, at the last try.
        self._tried: dict[str, tuple[int, int]] = {}
        self._open: list[str] = []
        self._allowance, self._effort = _EFFORT // (1 + 2 * algebra.depth), 0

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
        now = (self.region.stated_count, -len(self._open))
        if len(known) > 1 and key not in self._open and self._tried.get(key, (-1, 0)) < now:
            self._open.append(key)
            try:
                known = self._known[key] = self._narrowed(factor, known)
            finally:
                self._open.pop()
            if self._effort > 0 or (self._allowance and not self._open):
                self._tried[key] = now
        if not known:
            raise Empty
        return known

    def assume(self, value: Ratio, wanted: Signs) -> None:
        """Take a sign as a fact, with no search, if it comes down to an inequality on one factor."""
        allowance, self._allowance = self._allowance, 0
        try:
            self.test(value, wanted)
        except Split as split:
            possible = [part for part in split.parts if self._allows(value, split, part, wanted)]
            if len(possible) == 1 and possible[0] != NULL:
                self.region.add(split.polynomial, possible[0])
        finally:
            self._allowance = allowance

    def _allows(self, value: Ratio, split: Split, part: Signs, wanted: Signs) -> bool:
        constant, factors = value.factors()
        each = (
            raised(part, n) if f == split.polynomial else self.of_power(f, n) for f, n in factors
        )
        return bool(product([signs_of(constant), *each]) & wanted)

    def contradicts_itself(self) -> bool:
        """Whether some fact is ruled out by the others, so that the case is empty."""
        try:
            for fact in reversed(self.region.facts):
                self._open = [str(fact.poly)]
                if fact.is_stated and not self._narrowed(fact.poly, fact.signs, settle_for=0):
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
        used, outermost = ring.used(p), len(self._open) == 1
        if outermost:
            self._effort = self._allowance
        if generator := ring.as_generator(p):
            yield self._of_generator(generator)
            yield region.range(generator).signs
            if generator.kind == "variable" and not region.ties(generator):
                return
        elif not ring.variables(p):
            yield self._of_constant(ring.node(p))
        if not generator:
            if used[0].kind in _WAVES and p - used[0].poly in (1, -1):
                yield from self._of_shifted_wave(p, used[0])
                return
            yield on_ranges(ring, p, {g: region.range(g) for g in used})
            if any(g.kind != "variable" for g in used):
                yield termwise(p, {g: self.of_factor(g.poly) for g in used})
        if (simpler := same_sign(self.algebra, p)) is not None:
            yield self.of(simpler)
        self._effort -= 1
        if self._effort < 0 or len(self._open) > _DEPTH or len(p) > _LARGEST:
            return
        if region.seen_signs(p) >= NONZERO:
            return
        for rule in (self._from_formulas, self._by_facts, self._by_algebra, self._by_norm):
            if outermost:
                self._effort = self._allowance
            yield from rule(p, used)
        if outermost and not self.algebra.depth:
            yield self.by_bisection(ring.node(p))
        if (
            outermost
            and region.points()
            and any(g.kind != "variable" and g.variables for g in used)
        ):
            yield from by_slope(self.algebra, p)

    def _of_constant(self, node: Node) -> Signs:
        for precision in (128, 2048):
            value = evaluate(node, {}, precision)
            if not isinstance(value, Missing) and (sign := sign_of(value)) is not None:
                return frozenset([sign])
        return ANY

    def _of_generator(self, g: Generator) -> Signs:
        match g.kind:
            case "exp" | "erfc" | "besselk" | "pi":
                return POSITIVE
            case "name":
                return self.of(g.args[0])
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
        turns = self._half_turns(kind, angle)
        low, high = span(turns.node, self.region.box())
        # Only a fact that ties variables together can confine the angle more than the box does.
        tied = any(f.is_stated and len(self.ring.variables(f.poly)) > 1 for f in self.region.facts)
        guesses = [(low + high) / 2] if high - low <= 1.5 else []
        if tied:
            typical = self.region.typical(turns.node)
            guesses = (
                [low + Fraction(1, 9), high - Fraction(1, 9)] if typical is None else [typical]
            )
        for k in dict.fromkeys(math.floor(guess) for guess in guesses if abs(guess) < INF):
            above, below = self.of(turns - k), self.of(k + 1 - turns)
            if above | below <= NONNEGATIVE:
                return times(times(above, below), NEGATIVE if k % 2 else POSITIVE)
        return ANY

    def _sharp_range(self, g: Generator) -> Range:
        limits = self.region.range(g)
        missed = {x for x in {0, *limits.reached_ends} & {-1, 0, 1} if self._misses(g, x)}
        signs = self.of_factor(g.poly)
        low = limits.low if -1 in signs else max(limits.low, Fraction(0))
        high = limits.high if 1 in signs else min(limits.high, Fraction(0))
        return Range(low, high, limits.missed | missed)

    def _misses(self, g: Generator, value: Fraction | int) -> bool:
        return 0 not in self.of(self.ring.ratio(g.poly) - value)

    def _from_formulas(self, p: Poly, used: list[Generator]) -> Iterator[Signs]:
        """Expanding hides that a formula is a sum of squares, say, but its graph still shows it."""
        values = self.algebra.values
        for node, value in list(values.items()):
            if value is None or not node.args or not (value.num % p).is_zero() or value.is_zero:
                continue
            rest = self.ring.quotient(value.num / p, value.den)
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

    def _by_norm(self, p: Poly, used: list[Generator]) -> Iterator[Signs]:
        """Where a and b differ in sign, a + b has the sign of the larger."""
        if (halves := self.ring.halves(p)) is None or halves[0].is_zero():
            return
        first, second = map(self.of_poly, halves)
        yield plus(first, second)
        larger = self.of_poly(self.ring.norm(*halves))
        yield frozenset(
            (a or b) if a * b >= 0 else a * n
            for a in first
            for b in second
            for n in larger
            if (a and b) or n == abs(a) - abs(b)
        )

    def _of_shifted_wave(self, p: Poly, g: Generator) -> Iterator[Signs]:
        """cos(x) + 1 is 2 cos(x/2)^2, and so on. It is zero only where sin(x) is."""
        side = POSITIVE if p == g.poly + 1 else NEGATIVE
        other = self.ring.generators[self.ring.generators.index(g) + (1 if g.kind == "sin" else -1)]
        yield side | (self.of_factor(other.poly) & NULL)
        yield side | (NULL if -min(side) in self.of_factor(g.poly) else side)
        angle = g.args[0] - (self.algebra.pi / 2 if g.kind == "sin" else 0)
        yield side | (self._of_wave("cos" if side == POSITIVE else "sin", angle / 2) & NULL)

    def _by_algebra(self, p: Poly, used: list[Generator]) -> Iterator[Signs]:
        if len(p) > 1 and any(g.kind != "variable" for g in used):
            yield on_ranges(self.ring, p, {g: self._sharp_range(g) for g in used})
        for g in used:
            if p.degrees()[g.index] == 2 and len(used) > 1:
                c, b, a = self.ring.coefficients(p, g)
                if not b.is_zero() and 0 not in (lead := self.of_poly(a)):
                    yield times(lead, plus(NONNEGATIVE, self.of_poly(4 * a * c - b * b)))

    def _by_facts(self, p: Poly, used: list[Generator]) -> Iterator[Signs]:
        """With a fact f, write scale * p = quotient * f + rest."""
        ring = self.ring
        for fact in chain(self._bounds_on_formulas(used), reversed(self.region.facts)):
            if fact.signs >= NONZERO or fact.poly == p or self._effort < 0:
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

    def _bounds_on_formulas(self, used: list[Generator]) -> Iterator[Fact]:
        """Expanding hides that cos(a - b) <= 1, or that exp(-(a - b)^2) is."""
        values = self.algebra.values
        for node, value in list(values.items()):
            if node.op not in ("sin", "cos", "exp") or value is None:
                continue
            inside, argument = self.ring.used(value.num, value.den), values[node.args[0]]
            if argument and len(inside) > 1 and all(g in used for g in inside):
                gaps = [(1 - value, NONNEGATIVE), (1 + value, NONNEGATIVE)]
                for gap, signs in [(value - 1, self.of(argument))] if node.op == "exp" else gaps:
                    yield Fact(gap.num, times(signs, self.of_poly(gap.den)), is_stated=False)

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
        stated = [(self.ring.node(f.poly), f.signs) for f in self.region.facts if f.is_stated]
        facts = [(fact, signs) for fact, signs in stated if variables & set(names(fact))]
        moving = names(node, *(fact for fact, _ in facts))
        if not 0 < len(moving) <= 3 or contains(node, "call", "mean", "sum"):
            return signs_in(span(node, self.region.box()))
        found: Signs = frozenset()
        boxes = [(self.region.box(), 0)]
        for _ in range(_BOXES):
            if not boxes or found >= NONZERO:
                break
            box, depth = boxes.pop(0)
            if all(signs_in(span(fact, box)) & signs for fact, signs in facts):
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
        # A split on x is of more use than one on exp(x) - 1 or sin(x), and may settle it.
        try:
            for simpler in chain([same_sign(self.algebra, factor)], self._wave_zeros(factor)):
                if simpler is not None:
                    self.strict(simpler)
        except Split as earlier:
            return earlier
        cases = [signs & part for part in (*parts, ANY.difference(*parts)) if signs & part]
        return Split(factor, cases) if len(cases) > 1 else Stuck("a sign cannot be settled")

    def _wave_zeros(self, factor: Poly) -> Iterator[Ratio]:
        """The angle less each zero, for a sine or cosine with this factor and only a few zeros."""
        values = self.algebra.values
        waves = [(g.kind, g.args[0], g.poly) for g in self.ring.used(factor) if g.kind in _WAVES]
        for node, value in list(values.items()):
            if node.op in _WAVES and value is not None and (angle := values[node.args[0]]):
                waves.append((node.op, angle, value.num))
        for kind, angle, poly in waves:
            plain = all(g.kind in ("variable", "pi") for g in self.ring.used(angle.num, angle.den))
            if plain and poly and (poly % factor).is_zero():
                turns = self._half_turns(kind, angle)
                low, high = span(turns.node, self.region.box())
                if high - low <= _MOST_ZEROS:
                    yield from (turns - k for k in range(math.ceil(low), math.floor(high) + 1))

    def _half_turns(self, kind: str, angle: Ratio) -> Ratio:
        return angle / self.algebra.pi + (Fraction(1, 2) if kind == "cos" else 0)


def _halves(bounds: Span) -> list[Span]:
    low, high = bounds
    if low > -INF and high < INF:
        middle = (low + high) / 2
    elif low > -INF or high < INF:
        middle = low + abs(low) + 1 if low > -INF else high - abs(high) - 1
    else:
        middle = Fraction(0)
    return [(low, middle), (middle, high)]
