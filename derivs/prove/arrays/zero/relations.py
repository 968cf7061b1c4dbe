"""Reduces a polynomial by multiples of identities, such as M·inv(M) − I and p·(1/p) − 1.

Wherever a term of an identity occurs in a term of the polynomial, the identity times the rest of
that term is 0. Exact elimination on those relations does the rest, so a poor match costs only time.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from derivs.formula.graph import Node
from derivs.prove.arrays.normal.form import NormalForm
from derivs.prove.arrays.normal.labelling import Factor
from derivs.prove.arrays.normal.terms import Poly, Term, add_to, scaled
from derivs.prove.arrays.zero.identities import Identities, Identity
from derivs.prove.signals import check_time

Assignment = dict[int, int]


@dataclass(frozen=True)
class Reach:
    """How far one search goes."""

    relations: int
    # How much heavier than the polynomial's heaviest a new term may be.
    slack: int = 0
    # Whether a match may divide by factors that are never 0.
    divides: bool = False
    # Whether M·inv(M) may be put where no part of it stands.
    inserts: bool = False
    # Whether a recurrence may be put in for what drives it, beside the terms of its adjoint.
    pairs: bool = False


class Span:
    def __init__(self, normal: NormalForm, identities: Identities) -> None:
        self.normal, self.identities = normal, identities
        # Each row is 0, and its key is its heaviest term, with the coefficient 1.
        self._rows: dict[Term, Poly] = {}
        self._ranks: dict[Term, tuple[float, Term]] = {}

    def reduced(self, poly: Poly, reach: Reach) -> Poly:
        """An equal polynomial, with its heaviest terms gone as far as the search finds a way."""
        rest = self._remainder(poly)
        heaviest = max((self._rank(term)[0] for term in poly), default=0) + reach.slack
        waiting, budget = deque(poly | rest), reach.relations
        queued = set(waiting)
        visited: set[Term] = set()
        while rest and budget > 0 and waiting:
            urgent = [term for term in rest if term not in visited]
            term = max(urgent, key=self._rank) if urgent else waiting.popleft()
            if term in visited:
                continue
            visited.add(term)
            for relation in self._relations(term, reach, term in poly):
                budget -= 1
                if relation and max(self._rank(t)[0] for t in relation) <= heaviest:
                    waiting += [t for t in relation if t not in queued]
                    queued.update(relation)
                    if self._add(relation) in rest and not (rest := self._remainder(rest)):
                        break
        return rest

    def _rank(self, term: Term) -> tuple[float, Term]:
        if term not in self._ranks:
            factors = self.normal.factors(term)
            weight = sum(
                abs(float(power)) * self.identities.weight(atom) for atom, _, power in factors
            )
            self._ranks[term] = float(weight), term
        return self._ranks[term]

    def _add(self, relation: Poly) -> Term | None:
        row = dict(relation)
        while row:
            lead = max(row, key=self._rank)
            if lead not in self._rows:
                self._rows[lead] = scaled(row, 1 / row[lead])
                return lead
            add_to(row, self._rows[lead], -row[lead])
        return None

    def _remainder(self, poly: Poly) -> Poly:
        rest = dict(poly)
        while leads := [term for term in rest if term in self._rows]:
            check_time(self.normal.deadline)
            lead = max(leads, key=self._rank)
            add_to(rest, self._rows[lead], -rest[lead])
        return rest

    def _relations(self, term: Term, reach: Reach, is_given: bool) -> Iterator[Poly]:
        normal = self.normal
        factors = normal.factors(term)
        sizes = normal.sizes(factors)
        atoms = {atom for atom, _, _ in factors}
        if reach.pairs and is_given:
            atoms |= self.identities.recurrences
        identities = self.identities.of(atoms)
        for identity in identities:
            for pattern in identity.patterns:
                for images, rest in self._matches(identity, pattern, factors, reach.divides):
                    taken = {images[i] for i in images if i < 0}
                    new = {i: image for i, image in images.items() if i >= 0}
                    left = {i: size for i, size in sizes.items() if i not in taken}
                    yield normal.instantiated(identity.poly, new, rest, left)
        yield from self.identities.shifts(term)
        if reach.inserts and is_given:
            yield from self._insertions(factors, sizes)

    def _matches(
        self, identity: Identity, pattern: list[Factor], factors: list[Factor], divides: bool
    ) -> Iterator[tuple[Assignment, list[Factor]]]:
        """The images of the pattern's indices, and what is left of the product without it."""
        seen = set()
        for images, rest in self._embeddings(pattern, factors, identity.fixed, divides):
            inner = [image for i, image in images.items() if i < 0]
            outer = {image for i, image in images.items() if i >= 0}
            outer.update(i for _, subs, _ in rest for i in subs)
            is_closed = len(set(inner)) == len(inner) and all(
                i < 0 and i not in outer for i in inner
            )
            key = (tuple(rest), *(images[i] for i in sorted(images) if i >= 0))
            if is_closed and key not in seen:
                seen.add(key)
                yield images, rest

    def _embeddings(
        self, pattern: Sequence[Factor], factors: list[Factor], images: Assignment, divides: bool
    ) -> Iterator[tuple[Assignment, list[Factor]]]:
        if not pattern:
            yield images, factors
            return
        (atom, subs, power), *later = pattern
        is_found = False
        for k, (other, theirs, held) in enumerate(factors):
            if other != atom or held * power < 0 or held * held < power * power:
                continue
            rest = factors[:k] + [(atom, theirs, held - power)] * (held != power) + factors[k + 1 :]
            for order in self.normal.symmetries(atom):
                more = dict(images)
                if all(
                    more.setdefault(i, theirs[m]) == theirs[m]
                    for i, m in zip(subs, order, strict=True)
                ):
                    is_found = True
                    yield from self._embeddings(later, rest, more, divides)
        if (
            divides
            and not is_found
            and all(i in images for i in subs)
            and self.identities.is_unit(atom)
        ):
            divisor = (atom, tuple(images[i] for i in subs), -power)
            yield from self._embeddings(later, [*factors, divisor], images, divides)

    def _insertions(self, factors: list[Factor], sizes: dict[int, Node]) -> Iterator[Poly]:
        normal, new = self.normal, min(sizes, default=0) - 1
        for k, (number, subs, power) in enumerate(factors):
            atom = normal.atoms[number]
            for slot in range(atom.own if atom.kind in ("symbol", "inverse", "call") else 0):
                size = normal.size(atom.slots[slot])
                moved = (number, (*subs[:slot], new, *subs[slot + 1 :]), 1)
                rest = [*factors[:k], moved, (number, subs, power - 1), *factors[k + 1 :]]
                for identity in self.identities.of_inverses(size) if power >= 1 else ():
                    for ends in ((new, subs[slot]), (subs[slot], new)):
                        images = dict(zip(identity.ends, ends, strict=True))
                        yield normal.instantiated(identity.poly, images, rest, sizes | {new: size})
