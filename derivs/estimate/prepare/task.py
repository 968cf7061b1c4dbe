"""Puts a model, its data and the options together as the problem to maximise."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from derivs.data.samples import read_data
from derivs.data.tables import Array, Table
from derivs.errors import InputError, LimitError, at
from derivs.estimate.array_problem import ArrayProblem, ArrayPrograms
from derivs.estimate.prepare.ends import has_limit, singular_at_zero
from derivs.estimate.prepare.entries import Entries, entries_for
from derivs.estimate.prepare.layout import Layout
from derivs.estimate.prepare.options import Options
from derivs.estimate.prepare.variants import WEIGHT, programs_for
from derivs.estimate.problem import Problem
from derivs.estimate.progress import Stage
from derivs.estimate.restatement import INFINITE
from derivs.estimate.structure.margins import KINKS, declared
from derivs.formula.arrays.axes import shape
from derivs.formula.graph import ZERO, Node, contains, names, number, plain, replace_all, symbol
from derivs.lower.tensors.sizes import sizes_in
from derivs.model.model import Model

_MOST_COPIED = 1 << 17  # bytes
_MOST_REPEATED = 10_000_000  # rows
_MARKS = 16  # rows that are remembered of data that are not copied


class Task:
    table: Table
    layout: Layout

    def __init__(
        self,
        model: Model,
        data: Any,
        options: Options,
        start: Any = None,
        like: "Task | None" = None,
    ) -> None:
        """With `like`, the new data are laid out as that task's were."""
        self.model, self.options = model, options
        with at(model.place):
            _check_model(model, tuple(options.fixed) if isinstance(options.fixed, Mapping) else ())
        leeway, levels = options.leeway(model.variables), like.table.levels if like else None
        table = read_data(model, data, leeway, None, options.columns, levels, options.weights)
        if model.sources and options.weights is not None:
            table = _repeated(table, options.weights)
        self.table = table
        # A result reads its data again later, by when a loop may have reused the arrays.
        is_small = sum(column.nbytes for column in table.columns.values()) <= _MOST_COPIED
        if is_small:
            table.columns.update({name: column.copy() for name, column in table.columns.items()})
        self._marks = None if is_small else _marks(table)
        if like:
            self.layout = like.layout_for(table)
        else:
            entries = entries_for(model, table, options.sizes, options.fixed, start)
            self.layout = Layout(entries, table.labels, options.fixed)
        if not self.layout.free:
            raise InputError("no parameter is left to estimate", "Leave one free.", "fixed")
        self.problem = self._problem()

    def _problem(self) -> Problem:
        model, table, options, layout = self.model, self.table, self.options, self.layout
        with at(table.origin):
            ends = _ends(layout.entries, table)
        is_weighted = options.weights is not None and not model.sources
        programs = programs_for(
            layout.entries, tuple(layout.fixed), is_weighted, ends, self._prior(), options.threads
        )
        arrays = {name: table.columns[name] for name in (*model.observations, *model.data)}
        if is_weighted:
            arrays[WEIGHT] = table.columns[str(options.weights)]
        if isinstance(programs, ArrayPrograms):
            return ArrayProblem(programs, arrays, Stage(options.progress), layout.embedding)
        arrays |= {x: a.reshape(table.rows, -1) for x, a in arrays.items() if a.ndim > 2}
        arrays |= {x: np.clip(arrays[x], -INFINITE, INFINITE) for x, sign in ends if sign}
        arrays |= {name: np.full(table.rows, value) for name, value in layout.fixed.items()}
        return Problem(programs, arrays, Stage(options.progress))

    @property
    def weights(self) -> Array | None:
        """None for a mixing, whose rows are repeated instead."""
        name = self.options.weights
        return None if name is None or self.model.sources else self.table.columns[name]

    def starting_values(self, start: Any) -> dict[str, float]:
        """Those of the free parameters."""
        given = self.layout.read(start, "start")
        return {name: value for name, value in given.items() if name not in self.layout.fixed}

    def check_unchanged(self) -> None:
        if self._marks is not None and self._marks != _marks(self.table):
            raise InputError("the data were overwritten after the fit", "Give `fit` a copy.")

    def layout_for(self, table: Table) -> Layout:
        """For new data. Their arrays must be like ours, but a series may have another length."""
        model, changed = self.model, set[Node]()
        for name in [x for x, array in table.columns.items() if array.ndim > 1]:
            ours, theirs = self.table.columns[name].shape[1:], table.columns[name].shape[1:]
            if ours != theirs:
                axes = zip(model.shape_of(name), ours, theirs, strict=True)
                changed.update(own := sizes_in(size for size, a, b in axes if a != b))
                shared = sizes_in(size for x in model.parameters for size in model.shape_of(x))
                if not own or not changed.isdisjoint(shared):
                    cause = f"each row of `{name}` has the shape {theirs}, not {ours} as fitted"
                    raise InputError(cause, "Give the same columns.", table.origin)
            if (labels := self.table.labels.get(name)) and table.labels.get(name, labels) != labels:
                cause = f"`{name}` does not have the columns {', '.join(labels):.200}, as fitted"
                raise InputError(cause, "Give the same, in the same order.", table.origin)
        if not changed:
            return self.layout
        named = self.layout.entries.named_sizes
        sizes = {name: n for name, n in named.items() if model.sizes[name] not in changed}
        return Layout(entries_for(model, table, sizes), self.table.labels, self.options.fixed)

    def _prior(self) -> Node:
        """What the options add to the log-likelihood, in the free parameters."""
        total, entries = ZERO, self.layout.entries

        def read(formula: Any) -> Node:
            return _read_prior(entries, self.model.read_value(formula))

        for option, sign in (("prior", 1), ("penalty", -1)):
            if (formula := getattr(self.options, option)) is not None:
                with at(option):
                    total += sign * self.layout.with_labels(read, formula)
        if total is ZERO:
            return total
        values = {symbol(x): number(Fraction(v)) for x, v in self.layout.fixed.items()}
        return replace_all(total, values)


@lru_cache(maxsize=32)
def _check_model(model: Model, fixed: tuple[str, ...]) -> None:
    if not model.parameters:
        raise InputError("the model has no parameters", "Declare them under [parameters].")
    if counts := [
        x for x, interval in model.parameters.items() if interval.is_whole and x not in fixed
    ]:
        cause = f"the parameter `{counts[0]}` is a whole number, which cannot be fitted"
        raise InputError(cause, "Fix it, or give its value under [define].")
    if any(contains(f, "call") for f in (*model.mixing.values(), *declared(model))):
        raise InputError("the likelihood holds an arbitrary function", "Define it in [define].")


def _repeated(table: Table, name: str) -> Table:
    """Densities are learned, noise is judged and rows are set aside one observation at a time."""
    counts = table.columns[name]
    with at(table.origin):
        for row in np.flatnonzero(counts % 1)[:1].tolist():
            cause = f"the weight {counts[row]:g} is not a whole number, as a mixing model needs"
            raise InputError(cause, "Give counts.", f"{table.place(row)}, column `{name}`")
        if counts.sum() > _MOST_REPEATED:
            cause = f"the weights of a mixing model add up to more than {_MOST_REPEATED:,}"
            raise LimitError(cause, "Fit a sample.", f"column `{name}`")
    return table.taken(np.repeat(np.arange(table.rows), counts.astype(int)))


def _marks(table: Table) -> list[bytes]:
    rows = slice(None, None, table.rows // _MARKS + 1)
    return [column[rows].tobytes() for column in table.columns.values() if column.dtype != object]


def _ends(entries: Entries, table: Table) -> tuple[tuple[str, int], ...]:
    """Each column and sign for which the likelihood must be taken to its limit."""
    model, columns = entries.scalar_model or entries.model, table.columns
    is_written = entries.scalar_model is not None and not model.sources
    zeros = singular_at_zero(model) if is_written else []
    ends = [(name, 0) for name in zeros if name in columns and not columns[name].all()]
    given = table.by_label() | columns if table.infinite else {}
    for name, row in table.infinite.items():
        own = [(name, sign) for sign in (-1, 1) if sign * np.inf in given.get(name, ())]
        if not all(is_written and name in model.data and has_limit(model, *x) for x in own):
            raise InputError(
                "`inf` is not a finite number, and the likelihood has no known limit there",
                "Correct it, or remove the row.",
                f"{replace(table, kept=None).place(row)}, column `{name}`",
            )
        ends += own
    return tuple(ends)


@lru_cache(maxsize=32)
def _read_prior(entries: Entries, written: Node) -> Node:
    model = entries.model
    node = plain(model.calculus.expand(written))
    if stray := [name for name in names(node) if name not in model.parameters]:
        raise InputError(f"it depends on `{stray[0]}`", "Use only the parameters.")
    if shape(node) or node.free or contains(node, "call"):
        raise InputError("it is not one known number", "Sum it, as in `sum(beta[j]^2, j)`.")
    if contains(node := entries.written_out(node), *KINKS):
        cause = "it has a kink, where the estimate may rest and no standard error holds"
        raise InputError(cause, "Use a smooth one, such as `sqrt(b^2 + 0.0001)` for `abs(b)`.")
    return node
