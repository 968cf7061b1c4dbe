"""Builds the arrays that a recurrence defines, and checks that it does define them."""

from collections.abc import Callable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import product

from derivs.errors import InputError, at
from derivs.formula.arrays.axes import (
    Shape,
    array,
    entry,
    opened,
    shape,
    shape_text,
    tabulated,
)
from derivs.formula.arrays.subscripts import (
    Affine,
    affine,
    guarded_nodes,
    inequalities,
    inside,
    settled,
    truth,
)
from derivs.formula.functions import equal
from derivs.formula.graph import TRUE, Node, where

# Lowers the members of a recurrence, given what stands for each in the others' formulas.
Lowering = Callable[[Mapping[str, Node]], list[Node]]


def with_exceptions(general: Node, exceptions: Sequence[tuple[Node, Node]]) -> Node:
    """An array, but for some entries along its first axis, given as (subscript, value)."""
    (t, *others), body = opened(general)
    for subscript, value in exceptions:
        if shape(value) not in ((), shape(general)[1:]):
            raise InputError(
                f"its start is {shape_text(shape(value))}, "
                f"but its other terms are {shape_text(shape(general)[1:])}",
                "Give them one shape.",
            )
        chosen = entry(value, others) if shape(value) else value
        body = where(equal(t, subscript), chosen, body)
    return array(body, [t, *others])


def solved(
    terms: Mapping[str, Sequence[Shape]], sizes: Sequence[Node], lowering: Lowering, place: str
) -> list[Node]:
    """The arrays that a recurrence defines. `terms` has the shapes that each one's terms may have.

    Its length is the one size with which the shapes in its formulas fit.
    """
    found, errors = [], []
    for size, rests in product(sizes, product(*terms.values())):
        shapes = [(size, *rest) for rest in rests]
        try:
            arrays = lowering(dict(zip(terms, _members("earlier", (), shapes), strict=True)))
        except InputError as error:
            errors.append(error)
            continue
        if [shape(member) for member in arrays] == shapes:
            found.append(tuple(arrays))
    if errors and not found:
        raise errors[0]
    with at(place):
        if len(found) != 1:
            raise InputError(
                "nothing tells how many terms this recurrence has, or of what shape",
                "Let it use an entry of an array of that length, or declare one size only."
                if found
                else "Give its start and its other terms one shape, and declare a size.",
            )
        order_of(found[0], list(terms))
    return _members("recurrence", found[0], [shape(member) for member in found[0]])


def holds_own_terms(root: Node) -> bool:
    """Whether a formula is part of a recurrence that is still being lowered."""
    return bool(_references(root))


def _members(op: str, arrays: tuple[Node, ...], shapes: Sequence[Shape]) -> list[Node]:
    def member(k: int) -> Node:
        return tabulated(shapes[k], lambda *at: Node(op, arrays, k, at))

    return [member(k) for k in range(len(shapes))]


def order_of(arrays: tuple[Node, ...], names: Sequence[str] = ()) -> tuple[list[int], bool]:
    """The order of the members within a step, and whether the steps run backwards.

    Each term must follow from terms that exist and come before it, all in one direction.
    """
    # Only what a user wrote is checked for its start. A rewritten test may look before it.
    is_written, names = bool(names), names or [f"member {k + 1}" for k in range(len(arrays))]
    directions: set[bool] = set()
    same_term: dict[int, set[int]] = {k: set() for k in range(len(arrays))}
    for k, member in enumerate(arrays):
        (t, *_), body = opened(member)
        for used, facts in _references(body):
            [first, *_], size = used.indices, t.value[1]
            lag = affine(first - t) or Affine()
            is_earlier, is_later = truth(first < t, facts), truth(first > t, facts)
            if lag == Affine():
                same_term[k].add(used.value)
            elif is_earlier or is_later:
                directions.add(bool(is_earlier))
            else:
                directions |= {True, False}
            if is_written and settled(inside(first, size), facts) is not TRUE:
                raise InputError(
                    f"the recurrence for `{names[k]}` has no start, or too few",
                    f'Give each term that has none to follow from, as in `"{names[k]}[1]" = ...`.',
                )
    try:
        order = list(TopologicalSorter(same_term).static_order())
    except CycleError:
        directions |= {True, False}
    if len(directions) > 1:
        raise InputError(
            f"a term of `{names[0]}` depends on itself",
            "Let each term use earlier ones only, or later ones only.",
        )
    return order, False in directions


def _references(root: Node) -> list[tuple[Node, list[Affine]]]:
    """Each use of the recurrence's own terms, with what is known of the subscripts there."""
    guarded = guarded_nodes(root, lambda node: () if node.op == "recurrence" else node.args)
    return [(node, inequalities(guard)) for node, guard in guarded if node.op == "earlier"]
