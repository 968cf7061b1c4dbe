"""Writes a model's unknowns as formulas.

A search, as a recurrence, comes near the solution. From that start, held constant, each step of
Newton's method makes one more derivative right. So the implicit function theorem needs no rule.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple

from derivs.errors import InputError
from derivs.formula.arrays.axes import entrywise, shape
from derivs.formula.arrays.matrices import concat
from derivs.formula.graph import (
    FALSE,
    ONE,
    TRUE,
    UNDEFINED,
    ZERO,
    Node,
    names,
    plain,
    postorder,
    where,
)
from derivs.formula.variables import assign
from derivs.lower.arrays.searches import Equations, by_bisection, by_newton
from derivs.model.calculus.linear import blocks
from derivs.model.model import Model

NEWTON_STEPS = 2


class Solution(NamedTuple):
    # NaN where no solution was found in the domain, and where several were.
    values: Mapping[str, Node]
    has_several: Node
    # That Newton's method found none, which does not show that there is none.
    is_lost: Node


@lru_cache(maxsize=32)
def solution(model: Model) -> Solution:
    _refuse_unsolvable(model)
    values: dict[str, Node] = {}
    several, lost, all_exist = [], [], TRUE
    for unknowns, residual in _in_order(model):
        # An assumption chooses among the solutions, once all its unknowns have values.
        later = model.unknowns.keys() - {*unknowns, *values}
        rules = [
            assign(rule, values)
            for rule in map(plain, model.domain.assumptions)
            if later.isdisjoint(names(rule)) and not {*unknowns}.isdisjoint(names(rule))
        ]
        equations = Equations(model, unknowns, assign(residual, values), rules)
        search = by_newton if shape(residual) else by_bisection
        start, is_found, are_several = search(equations)
        root, slopes = start, equations.fixed_slopes(start)
        for _ in range(NEWTON_STEPS):
            root = entrywise(Node.__sub__, root, equations.step(root, slopes))
        exists = is_found & ~are_several & equations.is_settled(start, root)
        values |= equations.parts(entrywise(Node.__mul__, root, where(exists, 1, UNDEFINED)))
        several += [are_several] * (are_several is not FALSE)
        lost += [all_exist & ~is_found] * (search is by_newton)
        all_exist &= exists
    return Solution(values, *(reduce(or_, own) if own else FALSE for own in (several, lost)))


def _in_order(model: Model) -> Iterator[tuple[list[str], Node]]:
    """The fewest unknowns at a time that some equations fix, and those joined."""
    unknowns, residuals = [*model.unknowns], [*map(plain, model.domain.equations)]
    groups = [(unknowns, residuals)] * bool(unknowns)
    if len(unknowns) == len(residuals):
        held = [[ONE if x in names(g) else ZERO for x in unknowns] for g in residuals]
        finer = [([unknowns[k] for k in c], [residuals[k] for k in r]) for r, c in blocks(held)]
        pairs = ((concat(*map(model.calculus.variable, x)), concat(*g)) for x, g in finer)
        groups = finer if all(shape(x) == shape(g) for x, g in pairs) else groups
    for own, equations in groups:
        is_one_number = len(own) == 1 and not model.shape_of(own[0])
        yield own, equations[0] if is_one_number and not shape(equations[0]) else concat(*equations)


def _refuse_unsolvable(model: Model) -> None:
    if model.unknowns and model.sources:
        raise InputError(
            "derivs cannot solve for unknowns beside a mixing", "Define them by formulas."
        )
    for whole in (*map(model.calculus.variable, model.unknowns), *model.domain.equations):
        if len(shape(whole)) > 1:
            raise InputError(
                "derivs cannot solve for a matrix, or with an equation of matrices",
                "Give the rows or the entries names of their own.",
            )
    for node in postorder(*map(plain, model.domain.equations)):
        if node.op == "recurrence" and (held := [x for x in names(node) if x in model.unknowns]):
            raise InputError(
                f"derivs cannot solve for `{held[0]}`, which a recurrence holds",
                "Declare it under [parameters].",
            )
