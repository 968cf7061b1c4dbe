"""The case in hand: a box of intervals, narrowed by facts about signs."""

from dataclasses import dataclass, replace
from fractions import Fraction

from derivs.formula.balls import ORDERINGS, Missing, evaluate, holds, sign_of, to_fraction
from derivs.formula.domain import Domain
from derivs.formula.graph import TRUE, Node, build
from derivs.formula.points import Coordinates, sample_points
from derivs.prove.instances import Instance
from derivs.prove.positivity import ANY, NONZERO, NULL, Range, Signs, signs_of, times
from derivs.prove.ring import Generator, Poly, Ring, fraction, primitive
from derivs.prove.spans import Span, span, span_of

_POOL, _GLANCES = 12, 10
_NEVER_ZERO = ("exp", "erfc", "besselk", "gamma")


@dataclass(frozen=True)
class Fact:
    poly: Poly
    signs: Signs
    node: Node
    # False for what follows from the box or the generators, such as erfc(x) < 2.
    is_stated: bool


class Region:
    def __init__(self, ring: Ring, domain: Domain) -> None:
        self.ring, self.whole = ring, domain
        self.facts: list[Fact] = []
        self.instance = Instance(domain)
        self.outer_box = {name: span_of(interval) for name, interval in domain.intervals.items()}
        self._stated: dict[str, Signs] = {}
        self._ranges: dict[Generator, Range] = {}
        self._points: list[Coordinates] | None = None
        self._searched = False

    def add(self, poly: Poly, signs: Signs, is_stated: bool = True) -> None:
        signs, poly = times(signs, signs_of(poly.leading_coefficient())), primitive(poly)
        key = str(poly)
        self._stated[key] = self.stated(key) & signs
        self.facts.append(Fact(poly, self._stated[key], self.ring.node(poly), is_stated))
        if is_stated:
            self._ranges, self._points, self._searched = {}, None, False

    def stated(self, key: str) -> Signs:
        return self._stated.get(key, ANY)

    def condition(self, poly: Poly, signs: Signs) -> Node:
        """That the polynomial has one of the signs, as a person would write it."""
        if signs == ANY:
            return TRUE
        ring = self.ring
        moving = [g for g in ring.used(poly) if g.variables or g.kind == "count"]
        groups = ring.grouped(poly, moving)
        rest = sum((c for monomial, c in groups if monomial.is_one()), 0 * poly)
        left = poly - rest
        if not left.is_zero() and len(left) == 1:
            scale = left.leading_coefficient()
        else:
            left, scale = sum((m * c for m, c in _signed(poly) if c > 0), 0 * poly), 1
        signs = times(signs, signs_of(scale))
        sides = ring.node(left / scale), ring.node((left - poly) / scale)
        for op, wanted in ORDERINGS.items():
            if signs == wanted:
                return build(op, *sides)
        return build("le" if 0 in signs else "lt", *sides[::-1])

    @property
    def domain(self) -> Domain:
        facts = [self.condition(f.poly, f.signs) for f in self.facts if f.is_stated]
        return replace(self.whole, assumptions=(*self.whole.assumptions, *facts))

    def box(self) -> dict[str, Span]:
        ranges = {g.node.value: self.range(g) for g in self.ring.of_kind("variable")}
        return self.outer_box | {name: (r.low, r.high) for name, r in ranges.items()}

    def range(self, g: Generator) -> Range:
        if g not in self._ranges:
            limits = self.outer_range(g, self.outer_box if g.kind == "variable" else self.box())
            for fact in self.facts:
                if fact.poly.total_degree() == 1 and (rest := fact.poly % g.poly).is_constant():
                    end = -fraction(rest.leading_coefficient() / fact.poly.leading_coefficient())
                    limits = Range(
                        limits.low if -1 in fact.signs else max(limits.low, end),
                        limits.high if 1 in fact.signs else min(limits.high, end),
                        limits.missed if 0 in fact.signs else limits.missed | {end},
                    )
            self._ranges[g] = limits
        return self._ranges[g]

    def outer_range(self, g: Generator, box: dict[str, Span]) -> Range:
        low, high = span(g.node, box)
        if g.kind == "variable":
            interval = self.whole.intervals[g.node.value]
            ends = ((low, interval.includes_low), (high, interval.includes_high))
            return Range(low, high, frozenset(end for end, included in ends if not included))
        if g.kind in ("besselk", "root"):
            low = max(low, Fraction(0))
        missed = [0, 2] if g.kind == "erfc" else [0] if g.kind in _NEVER_ZERO else []
        return Range(low, high, frozenset(map(Fraction, missed)))

    def points(self, search: bool = False) -> list[Coordinates]:
        """Some points of the case. With `search`, take trouble to find them in a small one."""
        if self._points is None or (search and len(self._points) < 3 and not self._searched):
            domain = Instance(self.domain).domain
            if search:
                self._points, self._searched = list(sample_points(domain, 4)), True
            else:
                box = Domain(domain.intervals)
                pool = [*sample_points(box, _POOL), *sample_points(box, _POOL, 1, extreme=True)]
                self._points = [p for p in pool if all(holds(c, p) for c in domain.assumptions)]
        return self._points

    def seen_signs(self, poly: Poly) -> Signs:
        node, seen = self.instance.formula(self.ring.node(poly)), set()
        points = self.points()
        for point in points[: _GLANCES // 2] + points[_GLANCES // 2 :][::-1][:_GLANCES]:
            if not isinstance(value := evaluate(node, point), Missing):
                seen.add(sign_of(value) or 0)
            if seen >= NONZERO:
                break
        return frozenset(seen) - NULL

    def typical(self, node: Node) -> Fraction | None:
        """Roughly the value at some point of the case."""
        for point in self.points(search=True)[:3]:
            value = evaluate(self.instance.formula(node), point)
            if not isinstance(value, Missing) and abs(value) < 10**9:
                return to_fraction(value + 2**40) - 2**40
        return None


def _signed(poly: Poly) -> list[tuple[Poly, object]]:
    return [(poly.context().term(1, powers), c) for powers, c in poly.terms()]
