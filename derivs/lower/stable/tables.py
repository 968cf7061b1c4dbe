"""Log-gamma functions of a two-by-two table, as in the beta-binomial and hypergeometric laws.

Those of the margins, less those of the cells and the total, are huge and cancel. What is left is
the deviance from independence, whose terms have one sign.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import permutations

from derivs.formula.functions import absolute, log
from derivs.formula.functions.calls import horner
from derivs.formula.functions.gammas import stirling_rest
from derivs.formula.graph import Node, add_all, all_of, build, where
from derivs.lower.stable.expansions import CONSTANT, Polynomial, collected, less, summed
from derivs.lower.stable.gammas import Gamma, by_sign
from derivs.lower.stable.switches import CLOSE, LARGE, TINY

# (log(1 + x) − x)/x², for x below `CLOSE`.
_EXCESS = [Fraction(-((-1) ** j), j + 2) for j in range(13)]
# Up to so many times `LARGE`, the terms keep their digits in pairs.
_SCALE = 100


def as_table(parts: Sequence[Node]) -> tuple[Node, Node] | None:
    """A test that the total is large, and the sum for that case."""
    margins, below = by_sign(parts)
    if (len(margins), len(below)) != (4, 5):
        return None
    for total, *cells in permutations(below):
        groups = [cells, cells[:2], cells[2:], cells[::2], cells[1::2]]
        sums = [total, *(m for own in groups[1:] for m in margins if _adds_up(m, own))]
        if _adds_up(total, cells) and len({*sums}) == len(sums) == len(groups):
            break
    else:
        return None
    n, *sizes = (add_all(cell.argument for cell in own) for own in groups)
    a, b, c, d = values = [cell.argument for cell in cells]
    # By so much the first cell exceeds what its row and its column predict.
    surplus = a * (d / n) - b * (c / n)
    rest = [term for term in parts if term not in {g.term for g in margins + below}]
    for k, cell in enumerate(values):
        ratio = sizes[k // 2] / cell * (sizes[2 + k % 2] / n)
        x = (surplus if k in (1, 2) else -surplus) / cell
        near = cell * x * x * horner(_EXCESS, x)
        rest += [where(absolute(x) < CLOSE, near, cell * build("log_excess", ratio)), -_rest(cell)]
    for gamma, size, own in zip(sums, (n, *sizes), groups, strict=True):
        step = summed(_excess(gamma, own))
        rest.append(gamma.multiple.node() * (_rest(size) - _gap(gamma.argument, step)))
    return all_of([n / _SCALE > LARGE, *(g.argument > TINY for g in margins + below)]), add_all(
        rest
    )


def _excess(gamma: Gamma, cells: Sequence[Gamma]) -> Polynomial:
    return less(collected(x for cell in cells for x in cell.parts.values()), gamma.parts)


def _adds_up(gamma: Gamma, cells: Sequence[Gamma]) -> bool:
    """Whether its argument is the cells' sum, but for a whole number from 0 up."""
    excess = _excess(gamma, cells)
    step = excess[CONSTANT].coefficient if CONSTANT in excess else 0
    return excess.keys() <= {CONSTANT} and step in range(len(cells))


def _gap(x: Node, step: Node) -> Node:
    return add_all(log(x + k) for k in range(int(step.value)))


def _rest(x: Node) -> Node:
    """log Γ(x) − x·log(x) + x."""
    return where(x > LARGE, stirling_rest(x), build("lgamma", x) - x * log(x) + x)
