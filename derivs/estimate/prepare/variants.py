"""Makes the options of a fit part of its model, and keeps the programs of each such variant.

A fixed parameter is a column of data, a weight is a factor of the log-likelihood, and an infinite
cell chooses a branch.
"""

from functools import lru_cache
from typing import Any

from derivs.errors import InputError, at
from derivs.estimate.array_problem import ArrayPrograms
from derivs.estimate.prepare.ends import with_limits
from derivs.estimate.prepare.entries import Entries
from derivs.estimate.programs import Programs
from derivs.estimate.restatement import restated
from derivs.formula.domain import Interval
from derivs.formula.graph import ZERO, Node, symbol
from derivs.model.model import Model

WEIGHT = "frequency__weight"
_MOST_WRITTEN_OUT = 40  # entries of array parameters, unless they are those of a regression


@lru_cache(maxsize=32)
def programs_for(
    entries: Entries,
    fixed: tuple[str, ...],
    is_weighted: bool,
    ends: tuple[tuple[str, int], ...],
    prior: Node,
    threads: int | None,
) -> Programs:
    with at(entries.model.place):
        if model := entries.scalar_model:
            if fixed or is_weighted or ends:
                model = _of_scalars(model, fixed, is_weighted, ends)
            programs = Programs(model, threads, prior)
            if programs.learned and prior is not ZERO:
                raise InputError("a learned density takes no penalty or prior", "Declare it.")
            is_large = len(model.parameters) > _MOST_WRITTEN_OUT and not programs.regression
            if entries.scalar_model is entries.model or ends or not is_large:
                return programs
        free = {name: i for name, i in entries.parameters.items() if name not in fixed}
        return ArrayPrograms(_of_arrays(entries.model, is_weighted), free, threads, prior)


def _of_arrays(model: Model, is_weighted: bool) -> Model:
    """It takes its arrays whole."""
    if unknown := [source for source in model.sources if source not in model.densities]:
        cause = f"`{unknown[0]}` has no density, and none is learned in a mixing of arrays"
        raise InputError(cause, "Declare it under [densities], or give each entry a name.")
    if not (is_weighted or model.columns):
        return model
    keys: dict[str, Any] = model.keys | {"columns": {}}
    if is_weighted:
        keys["loglik"] = symbol(WEIGHT) * model.entries.reading("loglik", "").node
        keys["data"] = keys["data"] | {WEIGHT: "(0, oo)"}
    return Model(**keys)


def _of_scalars(
    model: Model, fixed: tuple[str, ...], is_weighted: bool, ends: tuple[tuple[str, int], ...]
) -> Model:
    free = {name: interval for name, interval in model.parameters.items() if name not in fixed}
    data = model.data | {name: model.parameters[name] for name in fixed}
    if model.sources:
        tables = {"data": data, "parameters": free}
        return Model(
            **model.keys | {k: {x: str(i) for x, i in t.items()} for k, t in tables.items()}
        )
    term = with_limits(model, ends)
    if is_weighted:
        term, data = symbol(WEIGHT) * term, data | {WEIGHT: Interval(ZERO)}
    return restated(term, data, free, model.domain.assumptions)
