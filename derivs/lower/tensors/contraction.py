"""Carries out a sum over indices as products of two tensors at a time, in the cheapest order."""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import cache, lru_cache
from itertools import combinations
from typing import TypeAlias

from derivs.formula.arrays.axes import fresh
from derivs.formula.arrays.subscripts import gap, inside, settled, tidied
from derivs.formula.graph import (
    ONE,
    SAMPLES,
    ZERO,
    Node,
    add_all,
    free_in,
    substitute,
    terms,
    where,
)
from derivs.lower.tensors.products import factors_of, merged, product
from derivs.lower.tensors.sources import (
    is_plain,
    is_whole_axis,
    opened,
    parts,
    size_of,
    stored,
    view,
)
from derivs.lower.tensors.symmetry import is_symmetric

# One order serves all sizes. It is the best for these.
NOMINAL_SAMPLES, NOMINAL_SIZE = 10_000, 30
# An entrywise product costs so many times as much, for each term, as a matrix product.
ENTRYWISE = 4
# Every order of so many factors is tried. Of more, the cheapest pairs are joined first.
MOST_ORDERED = 7
# A product that is already a tensor is taken apart only for such a gain, since others may use it.
LEAST_GAIN = 3

Indices: TypeAlias = frozenset[Node]
# A factor's place, or two such trees to multiply.
Tree: TypeAlias = "int | tuple[Tree, Tree]"


def contracted(body: Node, summed: Sequence[Node]) -> Node:
    """The sum of a scalar formula over these indices."""
    if not summed or body is ZERO:
        return body
    factors, left = _without_deltas(factors_of(body), list(summed))
    if ZERO in factors:
        return ZERO
    outside = [f for f in factors if f.free.isdisjoint(left)]
    outside += [size_of(i) for i in left if i not in free_in(factors)]
    inner = [f for f in factors if not f.free.isdisjoint(left)]
    left = [i for i in left if i in free_in(inner)]
    if len(inner) == 1:
        return product([*outside, *factors_of(_by_terms(inner[0], left))])
    return product([*outside, *factors_of(_of_product(inner, left))]) if inner else product(outside)


def _by_terms(total: Node, summed: list[Node]) -> Node:
    """Terms stay in one sum, where they cancel best, unless they are matrix products or sparse."""
    together: list[Node] = []
    apart: list[Node] = []
    for weight, term in terms(total, lambda node: node.free != total.free):
        factors = factors_of(term)
        is_outer = term.free == total.free and all(f.free != total.free for f in factors)
        is_sparse = any(_solved(f, i) is not None for f in factors for i in summed)
        (apart if is_outer or is_sparse else together).append(weight * term)
    if not apart:
        return stored(total, summed)
    return add_all(contracted(term, summed) for term in [add_all(together), *apart])


def _solved(factor: Node, i: Node) -> Node | None:
    """The one value of an index that a delta leaves."""
    if factor.op != "delta" or i not in factor.free or not (form := gap(factor)):
        return None
    return form.solved(i)


def _without_deltas(factors: list[Node], summed: list[Node]) -> tuple[list[Node], list[Node]]:
    choices = [(f, i, v) for f in factors for i in summed if (v := _solved(f, i)) is not None]
    if not choices:
        return factors, summed
    # Renaming an index costs nothing, where any other value takes a shifted copy.
    delta, i, value = max(choices, key=lambda c: is_whole_axis(c[2], size_of(c[1])))
    rest = [f for f in factors if f is not delta]
    deltas = [settled(substitute(f, {i: value})) for f in rest if f.op == "delta"]
    held = [f for f in rest if f.op != "delta" and i in f.free]
    others = [f for f in rest if f.op != "delta" and i not in f.free]
    if is_whole_axis(value, size_of(i)):
        moved = [substitute(f, {i: value}) for f in held]
    elif held:
        reads = (substitute(stored(f), {i: value}) for f in held)
        moved = [view(read.args[0], map(tidied, read.indices)) for read in reads]
    else:
        moved = [where(inside(value, size_of(i)), 1, 0)]
    return _without_deltas(merged([*others, *moved, *deltas]), [k for k in summed if k is not i])


def _of_product(factors: list[Node], summed: list[Node]) -> Node:
    cost, tree = _best_order(factors, summed)
    for k, factor in enumerate(factors):
        if not is_plain(factor) or factor.args[0].op != "tensor":
            continue
        own = parts(factor.args[0])
        if own.kind != "sum" or len(factors_of(own.body)) < 2:
            continue
        inner = [fresh(size_of(i)) for i in own.summed]
        wider = merged([*factors[:k], *factors_of(opened(factor, inner)), *factors[k + 1 :]])
        before = cost + _volume([*own.axes, *own.summed])
        if (
            len(wider) <= MOST_ORDERED
            and LEAST_GAIN * _best_order(wider, summed + inner)[0] < before
        ):
            return contracted(product(wider), summed + inner)
    return _built(tree, factors, summed)


def _built(tree: Tree, factors: list[Node], summed: list[Node]) -> Node:
    def build(tree: Tree) -> Node:
        own = set(_places(tree))
        elsewhere = free_in(f for k, f in enumerate(factors) if k not in own)
        operands = [factors[tree]] if isinstance(tree, int) else [*map(build, tree)]
        taken = [i for i in summed if i in free_in(operands) and i not in elsewhere]
        if not taken:
            return operands[0] * (operands[1] if operands[1:] else ONE)
        if len(operands) == 1:
            return stored(operands[0], taken)
        # One order of the operands and of their axes, so that equal products are one tensor.
        reads = (_summed_last(stored(operand), taken) for operand in operands)
        a, b = sorted(
            reads,
            key=lambda read: (-len(read.free), read.op != "view" or read.args[0].op != "of_matrix"),
        )
        return stored(a * b, taken)

    return build(tree)


def _summed_last(read: Node, summed: list[Node]) -> Node:
    """A view of a symmetric matrix, with the summed one of its two axes last."""
    if read.op != "view" or len(read.indices) < 2:
        return read
    *others, i, j = read.indices
    is_turned = i in summed and j not in summed and is_symmetric(read.args[0])
    return view(read.args[0], [*others, j, i]) if is_turned else read


def _places(tree: Tree) -> Iterator[int]:
    if isinstance(tree, int):
        yield tree
    else:
        for branch in tree:
            yield from _places(branch)


def _volume(indices: Collection[Node]) -> int:
    return math.prod(
        NOMINAL_SAMPLES
        if size is SAMPLES
        else int(size.value)
        if size.op == "number"
        else NOMINAL_SIZE
        for size in map(size_of, indices)
    )


def _best_order(factors: list[Node], summed: list[Node]) -> tuple[int, Tree]:
    return _ordered(tuple(f.free for f in factors), free_in(factors).difference(summed))


@lru_cache(maxsize=1024)
def _ordered(factors: tuple[Indices, ...], kept: Indices) -> tuple[int, Tree]:
    volume = cache(_volume)

    @cache
    def result(group: frozenset[int]) -> Indices:
        """The indices that a product of some factors still has."""
        needed = kept.union(*(own for k, own in enumerate(factors) if k not in group))
        return needed & frozenset().union(*(factors[k] for k in group))

    def step(one: frozenset[int], other: frozenset[int]) -> int:
        a, b = result(one), result(other)
        is_matrix_product = a - b and b - a and result(one | other) != a | b
        return volume(a | b) * (1 if is_matrix_product else ENTRYWISE)

    # The cost, the depth and the tree.
    best: dict[frozenset[int], tuple[int, int, Tree]] = {
        frozenset([k]): (0, 0, k) for k in range(len(factors))
    }

    def join(one: frozenset[int], other: frozenset[int]) -> None:
        a, b, whole = best[one], best[other], one | other
        # At equal cost the shallower tree wins, since other sums are likelier to share its parts.
        rank = a[0] + b[0] + step(one, other), 1 + max(a[1], b[1])
        if whole not in best or rank < best[whole][:2]:
            best[whole] = *rank, (a[2], b[2])

    units = list(best)
    while len(units) > MOST_ORDERED:
        one, other = min(combinations(units, 2), key=lambda pair: step(*pair))
        join(one, other)
        units = [unit for unit in units if unit not in (one, other)] + [one | other]
    for count in range(2, len(units) + 1):
        for first, *others in combinations(units, count):
            whole = first.union(*others)
            for size in range(count - 1):
                for partners in combinations(others, size):
                    join(one := first.union(*partners), whole - one)
    cost, _, tree = best[frozenset(range(len(factors)))]
    return cost, tree
