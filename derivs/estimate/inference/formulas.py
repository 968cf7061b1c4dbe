"""Evaluates formulas at a fit's estimate: predictions, and functions of the parameters."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from derivs.compiled.inversion import Inverter
from derivs.compiled.kernels import kernel
from derivs.data.samples import read_data
from derivs.data.tables import Array, Table
from derivs.errors import InputError
from derivs.estimate.prepare.layout import Layout
from derivs.estimate.prepare.task import Task
from derivs.formula.graph import SAMPLE, Node, is_per_sample, names, plain, symbol
from derivs.formula.variables import free_column, sums_over_samples
from derivs.model.model import Model


def estimated(task: Task, table: Table, flat: Array, formula: Any) -> tuple[Array, Array]:
    """A formula's value, and along a last axis its slope by each entry of the flat vector."""
    model, shapes = task.model, task.layout.entries.shapes
    written, whole = task.layout.with_labels(partial(_read, model), formula)
    if is_per_sample(whole):
        cause = f"it has a value for each row, since it holds `{free_column(whole)}`"
        raise InputError(cause, "Take its mean, or use `predict`.")
    if sums_over_samples(whole) and task.weights is not None:
        raise InputError("a sum over the rows would ignore their weights", "Use `predict`.")
    used = set(names(whole))
    moving = [x for x in model.parameters if x in used or not used.isdisjoint(model.sources)]
    kind = "total" if model.sources else "partial"
    slopes = [Node(kind, (written, symbol(name))) for name in moving]
    value, *found = map(np.asarray, _run(task.layout, table, flat, (written, *slopes)))
    known = dict(zip(moving, found, strict=True))
    parts = [known.get(x, np.zeros(value.shape + shapes[x])) for x in model.parameters]
    return value, np.concatenate([part.reshape(*value.shape, -1) for part in parts], axis=-1)


def predicted(task: Task, table: Table, flat: Array, formula: Any, data: Any = None) -> Array:
    """A formula in each row of `data`, or else of the table. A row that was left out has NaN."""
    model = task.model
    written, whole = task.layout.with_labels(partial(_read, model), formula)
    if not is_per_sample(whole):
        raise InputError("it is the same in every row", "Use `estimate` for it.")
    if data is not None:
        needed = set(names(whole)) & model.per_sample
        leeway = task.options.leeway(model.variables)._replace(infinite=False)
        wanted = None if needed & model.sources.keys() else needed
        table = read_data(model, data, leeway, wanted, levels=task.table.levels)
    return table.with_gaps(_run(task.layout_for(table), table, flat, (written,))[0])


def _read(model: Model, formula: Any) -> tuple[Node, Node]:
    written = model.read_value(formula)
    whole = plain(model.calculus.expand(written))
    if model.noise and (hidden := [x for x in names(whole) if x in model.sources]):
        cause = f"noise hides the source `{hidden[0]}`"
        raise InputError(cause, "`sources` holds its mean in each row.")
    if whole.free - {SAMPLE}:
        raise InputError("it has a free index", "Give a number for it, or leave it out.")
    return written, whole


def _run(layout: Layout, table: Table, flat: Array, formulas: tuple[Node, ...]) -> Any:
    model, entries = layout.entries.model, layout.entries
    compiled = _compiled(model, formulas)
    values = {**table.columns, **layout.named(flat), **entries.named_sizes}
    needs_sources = not model.sources.keys().isdisjoint(compiled.names)
    if needs_sources and entries.scalar_model:
        columns = {x: table.columns[x] for x in (*model.observations, *model.data)}
        values |= Inverter(model, columns).anywhere(flat)
    elif needs_sources:
        for source, formula in model.keys["inverse"].items():
            inverse = _compiled(model, (model.read_value(formula),))
            (values[source],) = inverse(*(values[name] for name in inverse.names))
    return compiled(*(values[name] for name in compiled.names))


@lru_cache(maxsize=64)
def _compiled(model: Model, formulas: tuple[Node, ...]) -> Any:
    return kernel(model, formulas)
