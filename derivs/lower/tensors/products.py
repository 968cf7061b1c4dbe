"""Splits scalar formulas into factors, one for each set of indices, and joins them again."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import permutations

from derivs.formula.graph import (
    ONE,
    ZERO,
    Node,
    add_all,
    free_in,
    has_minus,
    substitute,
    terms,
    where,
)
from derivs.formula.memo import Memo
from derivs.lower.tensors.sources import is_plain, opened, parts, size_of

# A symmetry is sought among so many indices on each side, and so many factors.
MOST_MIRRORED, MOST_SPELT = 4, 64


def factors_of(root: Node) -> list[Node]:
    """A delta stays a factor of its own. A product whose factors are all alike stays whole."""
    return list(_factors_of(root))


@lru_cache(maxsize=4096)
def _factors_of(root: Node) -> tuple[Node, ...]:
    def visit(node: Node, inner: list[list[Node]]) -> list[Node]:
        if not inner:
            return [node]
        if node.op == "neg":
            return merged([-ONE, *inner[0]])
        found = merged(inner[0] + (inner[1] if node.op == "mul" else [*map(_inverted, inner[1])]))
        return found if len(found) > 1 else [node]

    return tuple(Memo(visit, lambda n: n.args if n.op in ("mul", "div", "neg") else ())(root))


def merged(factors: Iterable[Node]) -> list[Node]:
    """Those with the same indices multiplied together."""
    groups: dict[object, list[Node]] = {}
    for factor in factors:
        groups.setdefault(factor if factor.op == "delta" else factor.free, []).append(factor)
    joined = (group[0] if group[0] is key else _quotient(group) for key, group in groups.items())
    return [factor for factor in joined if factor is not ONE]


def product(factors: Iterable[Node]) -> Node:
    """Those with fewer indices first, so that their product is taken only once."""
    result = ONE
    for factor in sorted(merged(factors), key=lambda f: len(f.free)):
        if factor is ZERO:
            return ZERO
        result *= factor
    return result


def mirror_image(node: Node) -> list[Node] | None:
    """For a product such as XᵀWX: its indices, ordered so that each side's match the other's."""
    a, b = node.args
    left, right = (
        [i for i in node.indices if i in own.free - other.free] for own, other in ((a, b), (b, a))
    )
    if not 0 < len(left) == len(right) <= MOST_MIRRORED:
        return None
    factors = spelt_factors(a * b)
    for partners in permutations(right):
        if [*map(size_of, left)] == [*map(size_of, partners)]:
            swap = dict(zip([*left, *partners], [*partners, *left], strict=True))
            if Counter(substitute(f, swap) for f in factors) == Counter(factors):
                return [*(i for i in node.indices if i not in swap), *left, *partners]
    return None


def spelt_factors(root: Node) -> list[Node]:
    """Down to those that are no products, through entrywise tensors too."""
    found: list[Node] = []
    stack = [root]
    while stack and len(found) < MOST_SPELT:
        node = stack.pop()
        if is_plain(node) and node.args[0].op == "tensor" and not parts(node.args[0]).summed:
            stack.append(opened(node))
        elif node.op == "mul":
            stack += node.args
        else:
            found.append(node)
    return found + stack


def _is_reciprocal(node: Node) -> bool:
    return node.op == "div" and node.args[0] is ONE


def _inverted(node: Node) -> Node:
    return node.args[1] if _is_reciprocal(node) else 1 / node


def _quotient(factors: Sequence[Node]) -> Node:
    # A tensor's indices are named as they appear, so its computed part should come first.
    result = ONE
    for factor in sorted(factors, key=lambda f: (_is_reciprocal(f), f.op == "view")):
        result = result / factor.args[1] if _is_reciprocal(factor) else result * factor
    return result


def collected(node: Node) -> Node:
    """a·x + b·x as (a + b)·x, and likewise for a branch, where x has indices that a and b lack."""
    if node.op == "where":
        return _out_of_branch(node)
    if node.op not in ("add", "sub") or len(node.free) < 2:
        return node
    rows = [
        factors_of(weight * term) for weight, term in terms(node, lambda n: n.free != node.free)
    ]
    for factor, count in Counter(f for row in rows for f in dict.fromkeys(row)).items():
        rests = [[f for f in row if f is not factor] for row in rows if factor in row]
        if count > 1 and not factor.free <= free_in(f for rest in rests for f in rest):
            together = product([*factors_of(collected(add_all(map(product, rests)))), factor])
            others = add_all(product(row) for row in rows if factor not in row)
            return collected(together + others)
    return node


def _out_of_branch(node: Node) -> Node:
    test, *branches = node.args
    rows = [factors_of(branch) for branch in branches if branch is not ZERO]
    for factor in rows[0] if rows else ():
        # A factor that is computed may be undefined where its branch is not taken.
        size = -factor if has_minus(factor) else factor
        is_finite = size.op == "delta" or (size.op == "view" and size.args[0].op == "variable")
        if all(factor in row for row in rows) and (is_finite or len(rows) == 2):
            rests = [product(f for f in factors_of(b) if f is not factor) for b in branches]
            if not factor.free <= free_in([test, *rests]):
                return product([*factors_of(_out_of_branch(where(test, *rests))), factor])
    return node
