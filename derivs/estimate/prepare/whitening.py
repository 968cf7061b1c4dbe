"""Restates a regression in orthogonal columns, when its own are nearly collinear.

A Hessian squares the condition number of its design, so Julian dates or high powers would leave it
no digits. A QR factorisation of the design does not, and the fit then runs on Q.
"""

from functools import lru_cache

import numpy as np
from scipy import linalg

from derivs.data.tables import Array
from derivs.estimate.optimise.axes import standard_axes
from derivs.estimate.problem import Problem
from derivs.estimate.programs import Programs
from derivs.estimate.restatement import entry_name, restated
from derivs.estimate.structure.predictors import written_out
from derivs.formula.domain import Interval
from derivs.formula.graph import names, replace_all, symbol

MOST_INFLATION = 1e6  # of a variance, by collinearity, before the design is whitened
_COLLINEAR = 1e-13  # the share of a column that the others leave unexplained
_INVOLVED = 1e-6  # the least share of a column in a collinear set
_SAMPLE_ROWS, _ROWS_PER_COLUMN = 300, 2


class Collinear(Exception):
    """Its argument lists the parameters whose columns are, to the last digit."""


def whitened(problem: Problem, is_glance: bool = False) -> Problem:
    """The same likelihood in coordinates that suit it, which are mostly its own.

    A glance passes over the columns that are 0 in a sample of the rows, as a rare level's are.
    """
    found = problem.programs.predictors
    if not found:
        return problem
    order = list(problem.model.parameters)
    basis, changed = np.eye(len(order)), {}
    for name, is_free in _free_coefficients(problem.programs).items():
        sample = problem.sample(max(_SAMPLE_ROWS, _ROWS_PER_COLUMN * len(is_free)))
        rough = _design(sample, name)
        if not _is_inflated(rough[:, rough.any(axis=0)] if is_glance else rough):
            continue
        design, places = _design(problem, name), [order.index(x) for x in found.slopes[name]]
        if sample is problem or _is_inflated(design):
            changed[name], block = _orthogonal(design, is_free, places)
            # A coefficient that two predictors share keeps its row of the identity in both.
            basis[np.ix_(places, places)] = block
    if not changed:
        return problem
    programs = _in_columns(problem.programs, tuple(changed))
    kept = {name: problem.columns[name] for name in programs.model.data if name in problem.columns}
    columns = {_columns_name(name): matrix for name, matrix in changed.items()}
    return Problem(programs, kept | columns, problem.stage, basis)


def _design(problem: Problem, predictor: str) -> Array:
    design = problem.programs.designs[predictor]
    return np.asarray(design(problem.arrays, problem.columns, slice(0, problem.rows)))


def _is_inflated(design: Array) -> bool:
    gram = design.T @ design
    if not (gram.size and np.isfinite(gram.sum())):
        return False
    axes = standard_axes(-gram)
    return axes is None or (gram.diagonal() * (axes * axes).sum(axis=1)).max() > MOST_INFLATION


def _orthogonal(design: Array, is_free: np.ndarray, places: list[int]) -> tuple[Array, Array]:
    """New columns, and the matrix that takes their coefficients to the old ones.

    The free coefficients absorb what they can of the other columns, whose own stay as they are.
    """
    free, bound = np.flatnonzero(is_free), np.flatnonzero(~is_free)
    sizes = np.linalg.norm(design[:, free], axis=0)
    sizes[sizes == 0] = 1
    q, r, pivots = linalg.qr(design[:, free] / sizes, mode="economic", pivoting=True)
    free, sizes = free[pivots], sizes[pivots]
    if (rank := int((np.abs(r.diagonal()) > _COLLINEAR).sum())) < len(free):
        shares = linalg.solve_triangular(r[:rank, :rank], r[:rank, rank:])
        involved = [*free[:rank][np.abs(shares).max(axis=1) > _INVOLVED], *free[rank:]]
        raise Collinear(sorted(places[i] for i in involved))
    inverse = linalg.solve_triangular(r, np.eye(rank)) / sizes[:, None]
    columns, basis = np.array(design, order="F"), np.eye(len(is_free))
    root, explained = np.sqrt(len(design)), q.T @ design[:, bound]
    columns[:, free], columns[:, bound] = root * q, design[:, bound] - q @ explained
    basis[np.ix_(free, free)], basis[np.ix_(free, bound)] = root * inverse, -inverse @ explained
    return columns, basis


@lru_cache(maxsize=32)
def _free_coefficients(programs: Programs) -> dict[str, np.ndarray]:
    """For each predictor that has some, which coefficients are unbounded and act nowhere else."""
    model, found = programs.model, programs.predictors
    assert found is not None
    uses = found.uses
    uses.update(names(programs.prior, *model.domain.assumptions))
    masks = {
        name: np.array([uses[x] == 1 and model.parameters[x] == Interval() for x in slopes])
        for name, slopes in found.slopes.items()
    }
    return {name: mask for name, mask in masks.items() if mask.any()}


@lru_cache(maxsize=32)
def _in_columns(programs: Programs, changed: tuple[str, ...]) -> Programs:
    """The programs of a model in which these predictors have columns of their own."""
    model, found = programs.model, programs.predictors
    assert found is not None
    slopes = dict(found.slopes)
    for name in changed:
        columns = (symbol(entry_name(_columns_name(name), j)) for j in range(len(slopes[name])))
        slopes[name] = dict(zip(slopes[name], columns, strict=True))
    term = replace_all(found.term, {symbol(name): written_out(own) for name, own in slopes.items()})
    used = [x for x in names(term, *model.domain.assumptions) if x not in model.parameters]
    data = {name: model.data.get(name, Interval()) for name in used}
    inner = restated(term, data, model.parameters, model.domain.assumptions)
    return Programs(inner, programs.threads, programs.prior)


def _columns_name(predictor: str) -> str:
    return f"{predictor}_columns"
