"""Shows that a formula in indices is 0 by its normal form, and the relations among its atoms."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import combinations, islice

from derivs.formula.arrays.axes import entry
from derivs.formula.graph import (
    Node,
    free_in,
    index,
    is_integer,
    postorder,
)
from derivs.prove.arrays.branches import made_total
from derivs.prove.arrays.facts import Facts
from derivs.prove.arrays.normal.form import NormalForm
from derivs.prove.arrays.normal.terms import Poly, add_to, added
from derivs.prove.arrays.scalars import is_axis
from derivs.prove.arrays.zero.identities import Identities
from derivs.prove.arrays.zero.relations import Reach, Span
from derivs.prove.arrays.zero.summands import summands_vanish
from derivs.prove.signals import Stuck

SHORT, NEAR = Reach(60), Reach(300)
FAR, FARTHEST = Reach(1500, 1, divides=True), Reach(2500, 4, divides=True, inserts=True)
ADJOINT = Reach(400, 8, pairs=True)
_MOST_PAIRS = 12


class Reduction:
    def __init__(
        self, facts: Facts, kinks: Sequence[Node] = (), known: Sequence[Node] = ()
    ) -> None:
        """`kinks` are 0 where a derivative may not exist, and `known` are 0 everywhere."""
        self.facts, self.kinks, self.known = facts, kinks, known
        self.normal = NormalForm(facts)
        self._differences: dict[Node, Poly] = {}
        self._summands: dict[frozenset[object], bool] = {}

    @cached_property
    def span(self) -> Span:
        return Span(self.normal, Identities(self.normal, self.known))

    def prepare(self, root: Node) -> None:
        """Look over the whole formula, so that its parts are written alike."""
        normal = self.normal
        normal.find_breaks(root)
        # Only a null set may be left out. On a wider kink the sides must agree as elsewhere.
        for kink in filter(normal.is_generic, self.kinks):
            normal.never_zero.add(normal.test_atom(normal.tidied(normal.of(kink)))[0].key)
        # A root fixes the sign of its base, and a denominator then follows it.
        for node in postorder(root):
            if node.op == "sqrt" or (node.op == "pow" and not is_integer(node.args[1])):
                with suppress(Stuck):
                    normal.of(node)

    def vanishes_on_a_diagonal(self, poly: Poly) -> bool:
        normal = self.normal
        pairs = combinations(normal.free_in(poly), 2)
        same = ((i, j) for i, j in pairs if normal.size(i) is normal.size(j))
        return any(not normal.renamed(poly, {i: j}) for i, j in same)

    def difference(self, pair: Node) -> Poly:
        """That of two formulas with no derivative's record, times its outer denominators."""
        if pair not in self._differences:
            normal, (left, right) = self.normal, pair.args
            poly = normal.tidied(normal.of(made_total(left - right, self.facts)))
            self._differences[pair] = normal.tidied(normal.cleared(poly)[0])
        return self._differences[pair]

    def reduces(self, poly: Poly, reach: Reach) -> bool:
        if self._vanishes(poly):
            return True
        self.span.identities.meet(poly)
        return self._vanishes(self.span.reduced(poly, reach))

    def _vanishes(self, poly: Poly) -> bool:
        if poly and (key := frozenset(poly.items())) not in self._summands:
            self._summands[key] = summands_vanish(self.normal, poly)
        return not poly or self._summands[key]

    def with_equal_atoms_merged(self, poly: Poly) -> Poly:
        """Atoms are one if the relations show that their arguments are."""
        normal = self.normal
        first: dict[int, int] = {}
        used = sorted({factor[0] for term in poly for factor in normal.factors(term)})
        atoms = [normal.atoms[k] for k in used if len(normal.atoms[k].args) == 1]
        for a, b in islice(
            (p for p in combinations(atoms, 2) if p[0].head == p[1].head), _MOST_PAIRS
        ):
            if a.number not in first and not self.span.reduced(
                added(a.args[0], b.args[0], -1), NEAR
            ):
                first.setdefault(b.number, a.number)
        total: Poly = {}
        for term, c in poly.items() if first else ():
            factors = [(first.get(k, k), subs, power) for k, subs, power in normal.factors(term)]
            add_to(total, normal.assembled(factors), c)
        return total if first else poly

    def multiples(self, poly: Poly) -> Iterator[Poly]:
        """The polynomial times a matrix whose inverse stands on one of the claim's axes."""
        normal, seen = self.normal, set()
        for k, subs, _ in (factor for term in poly for factor in normal.factors(term)):
            atom = normal.atoms[k]
            if atom.kind != "inverse" or len(atom.slots) != 2 or atom.own != 2:
                continue
            for side, i in enumerate(subs):
                if i >= 0 and self._is_whole_axis(normal.indices[i]) and (k, side, i) not in seen:
                    seen.add((k, side, i))
                    axis, new = normal.indices[i], index("axis beside", normal.size(i))
                    factor = normal.of(entry(atom.node.args[0], [new, axis][:: 1 - 2 * side]))
                    yield normal.tidied(normal.summed(normal.multiply(poly, factor), i))

    def _is_whole_axis(self, i: Node) -> bool:
        return is_axis(i) and i not in free_in(self.facts.assumptions)
