"""The identities that hold among atoms: of inverses, powers, steps, recurrences and assumptions."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from derivs.formula.arrays.axes import array, entry, fresh, shape
from derivs.formula.arrays.subscripts import affine, inside, tidied
from derivs.formula.graph import ONE, ZERO, Node, all_of, build, names, postorder, where
from derivs.model.calculus.array_rules import unfolded
from derivs.prove.arrays.branches import made_total, own_condition
from derivs.prove.arrays.normal.form import NormalForm
from derivs.prove.arrays.normal.labelling import Factor
from derivs.prove.arrays.normal.terms import INDICATORS, UNIT, Atom, Poly, Term, added
from derivs.prove.arrays.scalars import is_named
from derivs.prove.signals import Stuck

# A heavier atom is the first to go. A recurrence outweighs its formula, and a lag adds to that.
_RECURRENCE_WEIGHT, _LAG_WEIGHT = 4, 0.25


@dataclass(frozen=True)
class Identity:
    """A polynomial that is 0 at every value of its indices, but for the `fixed` ones."""

    poly: Poly
    patterns: list[list[Factor]]
    fixed: dict[int, int]
    # For M·inv(M) - I, the indices of the row and the column.
    ends: tuple[int, ...] = ()


class Identities:
    def __init__(self, normal: NormalForm, known: Iterable[Node] = ()) -> None:
        """`known` are more formulas that are 0."""
        self.normal = normal
        self._of_atom: dict[int, list[Identity]] = {}
        self._lags: dict[int, int] = {}
        self._shifts: dict[Term, list[Poly]] = {}
        self._units: dict[int, bool] = {}
        self._inverses: list[Atom] = []
        self.recurrences: set[int] = set()
        equations = [a.args[0] - a.args[1] for a in normal.facts.assumptions if a.op == "eq"]
        self._assumed = [self._identity(zero) for zero in (*equations, *known) if names(zero)]

    def meet(self, poly: Poly) -> None:
        for term in poly:
            for number, _, _ in self.normal.factors(term):
                atom = self.normal.atoms[number]
                if atom.kind == "inverse" and atom not in self._inverses:
                    self._inverses.append(atom)
                    self.meet(atom.args[0])
                elif atom.kind == "recurrence":
                    self.recurrences.add(number)

    def of(self, atoms: Iterable[int]) -> list[Identity]:
        return [identity for atom in sorted(atoms) for identity in self._of(atom)] + self._assumed

    def of_inverses(self, size: Node) -> Iterator[Identity]:
        for atom in self._inverses:
            if len(atom.slots) == atom.own == 2 and shape(atom.node.args[0])[0] is size:
                yield from (identity for identity in self._of(atom.number) if identity.ends)

    def is_unit(self, number: int) -> bool:
        if number not in self._units:
            atom = self.normal.atoms[number]
            is_plain = atom.kind in ("symbol", "exp", "function", "call", "det")
            self._units[number] = is_plain and 0 not in self.normal.facts.signs(atom.node)
        return self._units[number]

    def weight(self, number: int) -> float:
        own = _RECURRENCE_WEIGHT if self.normal.atoms[number].kind == "recurrence" else 1
        return own + _LAG_WEIGHT * self._lag(number)

    def _lag(self, number: int) -> int:
        """The largest shift among the atom's subscripts."""
        if number not in self._lags:
            atom = self.normal.atoms[number]
            inner = (f for arg in atom.args for term in arg for f in self.normal.factors(term))
            forms = map(affine, atom.node.indices if atom.kind in _SUBSCRIPTED else ())
            own = [abs(form.constant) for form in forms if form and form.indices]
            within = [] if atom.kind == "recurrence" else [self._lag(f[0]) for f in inner]
            self._lags[number] = max([*own, *within], default=0)
        return self._lags[number]

    def _of(self, number: int) -> list[Identity]:
        if number not in self._of_atom:
            self._of_atom[number] = list(self._new(self.normal.atoms[number]))
        return self._of_atom[number]

    def _new(self, atom: Atom) -> Iterator[Identity]:
        normal = self.normal
        if atom.kind == "inverse":
            [matrix], (row, column) = atom.node.args, atom.node.indices
            size = shape(matrix)[0]
            k = fresh(size)
            for start, piece in normal.pieces(size) or [(ZERO, size)]:
                own = () if piece is ONE else (normal.formal("end", piece),)
                end = tidied(start + (normal.indices[own[0]] if own else ONE))
                products = [
                    (row, Node("inverse", (matrix,), indices=(row, k)) * entry(matrix, [k, end])),
                    (
                        column,
                        entry(matrix, [end, k]) * Node("inverse", (matrix,), indices=(k, column)),
                    ),
                ]
                for other, term in products:
                    zero = build("sum", term, indices=(k,)) - build("delta", other, end)
                    is_plain = piece is size and other.op == "index"
                    yield self._identity(zero, (normal.number(other), *own) if is_plain else ())
        elif atom.kind == "base" and any(atom.args[0]):
            yield from self._of_base(atom)
        elif atom.kind == "step":
            form = tidied(normal.node(atom.args[0]))
            steps = where(form >= 0, 1, 0) + where(form <= 0, 1, 0)
            yield self._identity(steps - 1 - build("delta", form, 0))
        elif atom.kind == "recurrence":
            node = atom.node
            member = unfolded(Node(node.op, node.args, 0))[node.value]
            exists = all_of(map(inside, node.indices, shape(member)))
            zero = made_total(where(exists, node - entry(member, node.indices), 0), normal.facts)
            yield self._identity(zero)

    def _of_base(self, atom: Atom) -> Iterator[Identity]:
        """p^e·p = p^(e + 1), for each exponent e from -1 to 0 that is in use."""
        normal = self.normal
        powers = (f[2] for component in normal.components for f in component if f[0] == atom.number)
        fractions = {0, *(power % 1 for power in powers), *normal.roots.get(atom.number, ())}
        for exponent in fractions:
            low, high = (
                normal.assembled([(atom.number, atom.slots, e)]) for e in (exponent - 1, exponent)
            )
            yield self._from_poly(added(normal.multiply(low, atom.args[0]), high, -1))

    def _identity(self, zero: Node, ends: tuple[int, ...] = ()) -> Identity:
        return self._from_poly(self.normal.tidied(self.normal.of(zero)), ends)

    def _from_poly(self, poly: Poly, ends: tuple[int, ...] = ()) -> Identity:
        normal, free = self.normal, self.normal.free_in(poly)
        fixed = {i: i for i in free if is_named(normal.indices[i])}
        patterns = []
        for term in poly:
            factors = normal.factors(term)
            if factors and normal.free_in({term: UNIT}) | fixed.keys() == free:
                # The rarest atoms are matched first, and those that may be divided by last.
                patterns.append(sorted(factors, key=lambda f: (self.is_unit(f[0]), -f[0])))
        return Identity(poly, patterns, fixed, ends)

    def shifts(self, term: Term) -> list[Poly]:
        """The changes of a summed index that its subscripts and powers suggest."""
        if term not in self._shifts:
            normal = self.normal
            factors = normal.factors(term)
            self._shifts[term] = found = []
            summed = (atom for atom, subs, _ in factors if min(subs, default=0) < 0)
            if any(normal.atoms[atom].kind == "equal" for atom in summed):
                # A relation may have put a delta under a sum, which a new reading carries out.
                read = normal.tidied(normal.of(normal.term_node(term)))
                found.append(added(read, {term: UNIT}, -1))
            for i in sorted(normal.sizes(factors)):
                own = [atom for atom, subs, _ in factors if i in subs]
                if any(self._lag(atom) or self._counts(atom) for atom in own):
                    found += self._changes(factors, i)
        return self._shifts[term]

    def _counts(self, number: int) -> bool:
        """Whether an index is a number in it, as in r^t and x[n - t], and not just tested."""
        atom = self.normal.atoms[number]
        inner = (f for arg in atom.args for term in arg for f in self.normal.factors(term))
        is_entered = atom.kind not in (*INDICATORS, "recurrence")
        return atom.kind == "index" or (is_entered and any(self._counts(f[0]) for f in inner))

    def _changes(self, factors: list[Factor], i: int) -> Iterator[Poly]:
        normal = self.normal
        sizes = normal.sizes(factors)
        own = normal.formal("shifted", sizes.pop(i))
        opened = [(a, tuple(own if k == i else k for k in subs), e) for a, subs, e in factors]
        t, body = normal.indices[own], normal.node(normal.assembled(opened, sizes))
        # Past an end an entry is ours to choose, but 1/t has no value there.
        if any(t in postorder(own_condition(node)) for node in postorder(body)):
            return
        zeros = [_shifted(body, t, 1), _shifted(body, t, -1)]
        zeros += [_reflected(body, t, centre) for centre in _centres(body, t)]
        if all(
            normal.atoms[a].kind in ("index", *INDICATORS) for a, subs, _ in factors if i in subs
        ):
            # A sum of powers of t comes of the differences of the next power.
            zeros.append(_shifted(body * t, t, -1))
        for zero in zeros:
            with suppress(Stuck):
                yield normal.tidied(normal.of(zero))


def _shifted(body: Node, t: Node, side: int) -> Node:
    """Σ f(t ± 1) - Σ f(t) is a difference of two ends."""
    size, whole = t.value[1], array(body, [t])
    k = fresh(size)
    first, past = (ONE, size + 1) if side > 0 else (size, ZERO)
    moved = build("sum", entry(whole, [tidied(k + side)]) - entry(whole, [k]), indices=(k,))
    return moved + entry(whole, [first]) - entry(whole, [tidied(past)])


def _reflected(body: Node, t: Node, centre: Node) -> Node:
    """Σ f(t) = Σ f(c - t), over the t for which c - t is in range too."""
    size, whole = t.value[1], array(body, [t])
    k = fresh(size)
    both = entry(whole, [k]) - entry(whole, [tidied(centre - k)])
    return build("sum", where(inside(tidied(centre - k), size), both, 0), indices=(k,))


def _centres(body: Node, t: Node) -> list[Node]:
    """The c of each subscript c - t."""
    subscripts = (s for node in postorder(body) if node.op in _SUBSCRIPTED for s in node.indices)
    forms = (affine(s + t) for s in subscripts if t in s.free and s.free <= body.free)
    return [*dict.fromkeys(form.node for form in forms if form and t not in form.indices)]


_SUBSCRIPTED = ("symbol", "call", "inverse", "recurrence")
