"""Polynomials whose variables are sums of products of atoms, such as Σ_i X[i, j]·exp(u[i]).

A term is a product of components. A component is one atom, or a connected product summed over its
own indices. Components are numbered as they are met, so equal terms are equal tuples.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

from flint import fmpq

from derivs.formula.graph import Node, index
from derivs.prove.arrays.normal.labelling import Exponent, Factor, labelled
from derivs.prove.signals import Stuck, check_time

MAX_INDICES = 64
_MOST_TERMS = 100_000

# Pairs of a component's number and its exponent, in order.
Term = tuple[tuple[int, Exponent], ...]
Poly = dict[Term, fmpq]

UNIT = fmpq(1)
# Their values are 0 and 1.
INDICATORS = ("delta", "equal", "step", "test")


@dataclass(frozen=True, eq=False)
class Atom:
    """A function of indices that the normal form does not look into."""

    kind: str
    # All that tells it from others, but for its arguments.
    head: Hashable
    number: int
    # The formal index of each slot. The first `own` are subscripts; the others occur in `args`.
    slots: tuple[int, ...]
    own: int
    symmetries: tuple[tuple[int, ...], ...]
    args: tuple[Poly, ...]
    spell: Callable[[], Node]

    @cached_property
    def node(self) -> Node:
        return self.spell()


def constant(value: fmpq | int) -> Poly:
    return {(): fmpq(value)} if value else {}


def scaled(poly: Poly, scale: fmpq | int) -> Poly:
    return {term: c * scale for term, c in poly.items()} if scale else {}


def add_to(total: Poly, poly: Poly, scale: fmpq | int = 1) -> Poly:
    for term, c in poly.items():
        if value := total.get(term, 0) + c * scale:
            total[term] = value
        else:
            total.pop(term, None)
    return total


def added(a: Poly, b: Poly, scale: fmpq | int = 1) -> Poly:
    return add_to(dict(a), b, scale)


def divided(poly: Poly, powers: Mapping[int, Exponent]) -> Poly:
    """By powers of components."""

    def quotient(term: Term) -> Term:
        own = dict(term)
        pairs = ((k, own.get(k, 0) - powers.get(k, 0)) for k in sorted(own.keys() | powers.keys()))
        return tuple(pair for pair in pairs if pair[1])

    return {quotient(term): c for term, c in poly.items()}


def whole(exponent: Exponent) -> Exponent:
    return exponent.numerator if exponent.denominator == 1 else exponent


class Terms(ABC):
    def __init__(self, deadline: float | None) -> None:
        self.deadline = deadline
        self.atoms: list[Atom] = []
        self.components: list[tuple[Factor, ...]] = []
        # For each component: its free indices, and its atom unless it is a sum.
        self.free: list[frozenset[int]] = []
        self.lone: list[Atom | None] = []
        self.indices: list[Node] = []
        self._index_numbers: dict[Node, int] = {}
        self._component_numbers: dict[tuple[Factor, ...], int] = {}
        self._sums: dict[tuple[Term, int], Poly] = {}
        self._renamed: dict[tuple[object, ...], Poly] = {}

    @abstractmethod
    def count(self, size: Node) -> Poly:
        """A size, as a number."""

    @abstractmethod
    def respelled(self, atom: Atom, subs: tuple[int, ...], power: Exponent) -> Poly | None:
        """A power of an atom with free subscripts, if their coinciding makes it something else."""

    def number(self, i: Node) -> int:
        if i not in self._index_numbers:
            self._index_numbers[i] = len(self.indices)
            self.indices.append(i)
        return self._index_numbers[i]

    def size(self, i: int) -> Node:
        size: Node = self.indices[i].value[1]
        return size

    def formal(self, label: int | str, size: Node) -> int:
        return self.number(index(f"#formal {label}", size))

    def free_in(self, *polys: Poly) -> set[int]:
        return {i for poly in polys for term in poly for c, _ in term for i in self.free[c]}

    def symmetries(self, atom: int) -> tuple[tuple[int, ...], ...]:
        return self.atoms[atom].symmetries

    def sizes(self, factors: Iterable[Factor]) -> dict[int, Node]:
        """The size of each summed index."""
        pairs = (zip(subs, self.atoms[atom].slots, strict=True) for atom, subs, _ in factors)
        return {i: self.size(slot) for pair in pairs for i, slot in pair if i < 0}

    def factors(self, term: Term, below: int = 0) -> list[Factor]:
        """The term as one product, whose summed indices are all less than `below`."""
        found: list[Factor] = []
        for number, power in term:
            component = self.components[number]
            if self.lone[number]:
                found.append((*component[0][:2], power))
                continue
            least = min(i for _, subs, _ in component for i in subs)
            for _ in range(int(power)):
                found += [
                    (atom, tuple([i + below if i < 0 else i for i in subs]), own)
                    for atom, subs, own in component
                ]
                below += least
        return found

    def multiply(self, a: Poly, b: Poly) -> Poly:
        check_time(self.deadline)
        if len(a) * len(b) > _MOST_TERMS:
            raise Stuck("the algebra grows too large")
        total: Poly = {}
        for left, x in a.items():
            for right, y in b.items():
                term, is_plain = self._merged(left, right)
                if not is_plain:
                    add_to(total, self.assembled(self.factors(term)), x * y)
                elif value := total.get(term, 0) + x * y:
                    total[term] = value
                else:
                    del total[term]
        return total

    def product(self, polys: Iterable[Poly]) -> Poly:
        factors = iter(polys)
        return reduce(self.multiply, factors, next(factors, {(): UNIT}))

    def _merged(self, left: Term, right: Term) -> tuple[Term, bool]:
        if not left or not right:
            return left or right, True
        powers, is_plain = dict(left), True
        for number, power in right:
            if number not in powers:
                powers[number] = power
                continue
            powers[number] = total = whole(powers[number] + power)
            if not total:
                del powers[number]
            elif atom := self.lone[number]:
                is_plain &= self._kept_power(atom, total) == total
        return tuple(sorted(powers.items())), is_plain

    def _kept_power(self, atom: Atom, power: Exponent) -> Exponent:
        """What stays of a power. A base is multiplied out for the rest."""
        if atom.kind == "base" and (power >= 1 or not any(atom.args[0])):
            return power - math.floor(power)
        return 1 if atom.kind in INDICATORS else power % 2 if atom.kind == "parity" else power

    def summed(self, poly: Poly, i: int) -> Poly:
        total: Poly = {}
        for term, c in poly.items():
            inside = tuple(pair for pair in term if i in self.free[pair[0]])
            if (inside, i) not in self._sums:
                factors = _renamed(self.factors(inside, -1), {i: -1})
                self._sums[inside, i] = self.assembled(factors, {-1: self.size(i)})
            outside = tuple(pair for pair in term if i not in self.free[pair[0]])
            add_to(total, self.multiply({outside: c}, self._sums[inside, i]))
        return total

    def renamed(self, poly: Poly, new: Mapping[int, int]) -> Poly:
        if all(old == i for old, i in new.items()):
            return poly
        total: Poly = {}
        for term, c in poly.items():
            parts = []
            for pair in term:
                key = (pair, *[new.get(i, i) for i in self.free[pair[0]]])
                if key not in self._renamed:
                    self._renamed[key] = self.assembled(_renamed(self.factors((pair,)), new))
                parts.append(self._renamed[key])
            add_to(total, self.product(parts), c)
        return total

    def tidied(self, poly: Poly) -> Poly:
        """With the two indices of each delta made one, in the rest of its term."""
        total: Poly = {}
        for term, c in poly.items():
            has_delta = any((atom := self.lone[k]) and atom.kind == "delta" for k, _ in term)
            add_to(total, self.assembled(self.factors(term)) if has_delta else {term: UNIT}, c)
        return total

    def instantiated(
        self, poly: Poly, new: Mapping[int, int], rest: list[Factor], sizes: Mapping[int, Node]
    ) -> Poly:
        """The sum over `sizes` of the rest times the polynomial, with `new` for its indices."""
        total: Poly = {}
        for term, c in poly.items():
            factors = _renamed(self.factors(term, min(sizes, default=0)), new)
            add_to(total, self.assembled(rest + factors, sizes), c)
        return total

    def assembled(self, factors: list[Factor], sizes: Mapping[int, Node] | None = None) -> Poly:
        """A product, summed over its negative subscripts and over the others among `sizes`."""
        sizes = self.sizes(factors) | dict(sizes or {})
        if len(sizes) > MAX_INDICES:
            raise Stuck(f"a term has more than {MAX_INDICES} summed indices")
        powers: dict[tuple[int, tuple[int, ...]], Exponent] = {}
        for number, subs, power in self._without_deltas(factors, sizes):
            if len(orders := self.atoms[number].symmetries) > 1:
                subs = min(tuple([subs[k] for k in order]) for order in orders)
            powers[number, subs] = whole(powers.get((number, subs), 0) + power)
        merged = [(number, subs, power) for (number, subs), power in powers.items() if power]
        for k, (number, subs, power) in enumerate(merged):
            atom = self.atoms[number]
            kept = self._kept_power(atom, power)
            if other := self._rewritten(atom, subs, power, kept, sizes):
                rest = merged[:k] + merged[k + 1 :] + other[2]
                return self.instantiated(other[0], other[1], rest, sizes)
            merged[k] = number, subs, kept
        merged = [factor for factor in merged if factor[2]]
        unused = sizes.keys() - {i for _, subs, _ in merged for i in subs}
        result = {self._term(merged): UNIT}
        return self.product([result, *(self.count(sizes[i]) for i in unused)]) if unused else result

    def _rewritten(
        self,
        atom: Atom,
        subs: tuple[int, ...],
        power: Exponent,
        kept: Exponent,
        sizes: Mapping[int, Node],
    ) -> tuple[Poly, dict[int, int], list[Factor]] | None:
        """What a factor must give way to: a polynomial, its indices' values, and other factors."""
        inner = subs[atom.own :]
        if len(set(inner)) < len(inner) or atom.kind in ("delta", "equal", "step"):
            # A summed index is spelled as the formal of the first slot that holds it.
            free = tuple(i if i >= 0 else atom.slots[subs.index(i)] for i in subs)
            if len(set(free)) < len(set(subs)):
                free = tuple(atom.slots[subs.index(i)] for i in subs)
            if (poly := self.respelled(atom, free, power)) is not None:
                return poly, dict(zip(free, subs, strict=True)), []
        if atom.kind == "base" and kept != power:
            [base], count = atom.args, int(power - kept)
            whole_part = self.product([base] * count) if count > 0 else constant(base[()] ** count)
            stays = [(atom.number, subs, kept)] * bool(kept)
            return whole_part, dict(zip(atom.slots, subs, strict=True)), stays
        return None

    def _without_deltas(self, factors: list[Factor], sizes: dict[int, Node]) -> list[Factor]:
        """A delta takes a summed index with it. One between free indices stays."""
        deltas = [factor for factor in factors if self.atoms[factor[0]].kind == "delta"]
        if not deltas:
            return factors
        leader: dict[int, int] = {}

        def find(i: int) -> int:
            return find(leader[i]) if i in leader else i

        kinds = {}
        for number, subs, _ in deltas:
            kept, gone = sorted(map(find, subs), key=lambda i: (i < 0, i))
            if kept != gone:
                leader[gone], kinds[gone] = kept, number
                sizes.pop(gone, None)
        rest = [factor for factor in factors if self.atoms[factor[0]].kind != "delta"]
        staying = [(kinds[i], (find(i), i), 1) for i in leader if i >= 0]
        return _renamed(rest, {i: find(i) for i in leader}) + staying

    def _term(self, factors: list[Factor]) -> Term:
        groups: list[tuple[set[int], list[Factor]]] = []
        powers: dict[int, Exponent] = {}
        for factor in factors:
            if not (summed := {i for i in factor[1] if i < 0}):
                powers[self._component(((*factor[:2], 1),))] = factor[2]
                continue
            joined = [factor]
            for group in [group for group in groups if not summed.isdisjoint(group[0])]:
                groups.remove(group)
                summed |= group[0]
                joined += group[1]
            groups.append((summed, joined))
        for _, group_factors in groups:
            number = self._component(labelled(group_factors, self.symmetries)[0])
            powers[number] = powers.get(number, 0) + 1
        return tuple(sorted(powers.items()))

    def _component(self, factors: tuple[Factor, ...]) -> int:
        if factors not in self._component_numbers:
            check_time(self.deadline)
            self._component_numbers[factors] = len(self.components)
            subs = {i for _, own, _ in factors for i in own}
            self.components.append(factors)
            self.free.append(frozenset(i for i in subs if i >= 0))
            self.lone.append(self.atoms[factors[0][0]] if min(subs, default=0) >= 0 else None)
        return self._component_numbers[factors]


def _renamed(factors: Sequence[Factor], new: Mapping[int, int]) -> list[Factor]:
    return [(atom, tuple([new.get(i, i) for i in subs]), power) for atom, subs, power in factors]
