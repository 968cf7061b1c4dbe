"""Shows that a polynomial is 0 by showing that what it sums is, with the scalar algebra.

That brings in the identities of functions, and every split into cases. Terms are grouped by their
frame: the factors that no function holds. The frame names the summed indices in each group.
"""

from collections import Counter
from functools import reduce
from itertools import islice, permutations, product
from operator import or_

from derivs.formula.balls import fraction
from derivs.formula.domain import Interval
from derivs.formula.graph import Node, add_all, index, multiply_all, names, number
from derivs.prove.arrays.normal.form import NormalForm
from derivs.prove.arrays.normal.labelling import Factor, Labels, labelled
from derivs.prove.arrays.normal.terms import Atom, Poly
from derivs.prove.arrays.scalars import is_opaque

# A term is averaged over the ways to name its summed indices, up to this many.
_MOST_NAMINGS = 24
_MOST_TERMS = 600
_FRAMING = ("symbol", "inverse", "det", "call", "recurrence", "delta")


def summands_vanish(normal: NormalForm, poly: Poly) -> bool:
    if len(poly) > _MOST_TERMS:
        return False
    products = [(normal.factors(term), c) for term, c in poly.items()]
    held = _held(normal, {factor[0] for factors, _ in products for factor in factors})
    groups: dict[tuple[Factor, ...], list[tuple[list[Factor], list[Labels], Node]]] = {}
    for factors, c in products:
        frame, labels = labelled([f for f in factors if f[0] not in held], normal.symmetries)
        others = [factor for factor in factors if factor[0] in held]
        groups.setdefault(frame, []).append((others, labels, number(fraction(c))))
    if any(all(not others for others, _, _ in group) for group in groups.values()):
        return False
    by_size = sorted(groups.values(), key=len)
    return all(normal.facts.vanishes(_summand(normal, group)) for group in by_size)


def _held(normal: NormalForm, used: set[int]) -> set[int]:
    """The atoms that the scalar algebra may know something about."""
    assumed = set(names(*normal.facts.assumptions))

    def is_known(atom: Atom) -> bool:
        if atom.kind == "symbol":
            name = atom.node.value
            return name in assumed or normal.facts.domain.intervals.get(name, Interval()).is_whole
        return atom.kind not in _FRAMING or (atom.kind == "call" and not is_opaque(atom.node))

    held = [own for own in used if is_known(normal.atoms[own])]
    for own in held:
        atom = normal.atoms[own]
        args = atom.args if atom.kind not in _FRAMING or is_known(atom) else ()
        inner = (normal.lone[k] for arg in args for term in arg for k, _ in term)
        held += [a.number for a in dict.fromkeys(inner) if a and a.number not in held]
    return {own for own in held if normal.atoms[own].kind != "delta"}


def _summand(normal: NormalForm, group: list[tuple[list[Factor], list[Labels], Node]]) -> Node:
    """Each term is padded to the same sums, and averaged over the names of their indices."""
    loose = [
        {i: size for i, size in normal.sizes(factors).items() if i not in labels[0]}
        for factors, labels, _ in group
    ]
    room = reduce(or_, (Counter(sizes.values()) for sizes in loose))
    terms = []
    for (factors, labels, c), sizes in zip(group, loose, strict=True):
        own = normal.sizes(factors)
        places = [[i for i in sizes if sizes[i] is size] for size in room]
        spreads = (
            permutations(range(room[size]), len(each))
            for size, each in zip(room, places, strict=True)
        )
        namings = list(islice(product(labels, product(*spreads)), _MOST_NAMINGS))
        share = (
            c
            / len(namings)
            / multiply_all(
                size ** (room[size] - len(each)) for size, each in zip(room, places, strict=True)
            )
        )
        for framed, spread in namings:
            label = {i: f"#frame {k}" for i, k in framed.items()}
            label |= {
                i: f"#loose {k}"
                for each, ks in zip(places, spread, strict=True)
                for i, k in zip(each, ks, strict=True)
            }
            summed = {i: index(label[i], size) for i, size in own.items()}
            terms.append(share * multiply_all(normal.factor_node(f, summed) for f in factors))
    return add_all(terms)
