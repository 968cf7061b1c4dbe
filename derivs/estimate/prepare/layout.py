"""Translates between the parameters as the user declared them and the vector that is fitted."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any, TypeVar

import numpy as np

from derivs.data.tables import Array
from derivs.errors import InputError, at, did_you_mean
from derivs.estimate.array_problem import Embedding
from derivs.estimate.prepare.entries import Entries
from derivs.estimate.values import read_value

_LISTED = 20
_T = TypeVar("_T")


class Layout:
    """The flat vector holds the parameters in declared order, each row by row.

    The fitted one leaves out the `fixed` entries, and those below a symmetric matrix's diagonal.
    """

    def __init__(
        self, entries: Entries, columns: Mapping[str, list[str]], fixed: Mapping[str, Any] | None
    ) -> None:
        self.entries, self._columns = entries, columns
        self.fixed = self.read(fixed, "fixed")
        self.free = [name for name in entries.parameters if name not in self.fixed]

    @cached_property
    def places(self) -> np.ndarray | slice:
        """Where each entry of the flat vector is, among the free values and then the fixed."""
        if self.entries.flat == self.free:
            return slice(None)
        order = {name: i for i, name in enumerate([*self.free, *self.fixed])}
        return np.array([order[name] for name in self.entries.flat])

    def flat(self, free: Array) -> Array:
        return (
            np.append(free, list(self.fixed.values()))[self.places]
            if self.fixed
            else free[self.places]
        )

    def spread(self, free: Array, filler: float = 0.0) -> Array:
        """Along the first axis, with the filler for each fixed entry."""
        if self.fixed:
            free = np.concatenate([free, np.full((len(self.fixed), *free.shape[1:]), filler)])
        return free[self.places]

    def gathered(self, slopes: Array) -> Array:
        """From slopes by the flat vector, along the last axis, those by the free entries."""
        if isinstance(self.places, slice):
            return slopes
        total = np.zeros((len(self.free) + len(self.fixed), *slopes.T.shape[1:]))
        np.add.at(total, self.places, slopes.T)
        return total[: len(self.free)].T

    @cached_property
    def embedding(self) -> Embedding:
        entries, size = self.entries, len(self.free)
        shapes = {name: entries.shapes[name] for name in entries.model.parameters}
        offset, selection = self.flat(np.zeros(size)), self.spread(np.eye(size))
        return Embedding(entries.named_sizes, shapes, offset, selection)

    def named(self, flat: Array) -> dict[str, Any]:
        """A number for each scalar parameter, and an array for each other."""
        model, found, first = self.entries.model, {}, 0
        if not model.forms:
            return dict(zip(model.parameters, flat.tolist(), strict=True))
        for name in model.parameters:
            shape = self.entries.shapes[name]
            last = first + math.prod(shape)
            found[name] = flat[first:last].reshape(shape).copy() if shape else flat.item(first)
            first = last
        return found

    @cached_property
    def labels(self) -> list[str]:
        """For the flat vector. An entry is named after its column, if that has a name."""
        return [x for name in self.entries.model.parameters for x in self._spelt(name, True)]

    @cached_property
    def label_of(self) -> dict[str, str]:
        """For each scalar variable, of the data too."""
        entries, model = self.entries, self.entries.model
        return {
            name: label
            for variable in (model.variables if entries.scalar_model else model.parameters)
            for name, label in zip(
                entries.names(variable)[::-1], self._spelt(variable, True)[::-1], strict=True
            )
        }

    def find(self, key: object) -> list[str]:
        """The scalar variables that a parameter's name stands for, or a row's, or an entry's."""
        entries, parameters = self.entries, self.entries.model.parameters
        if isinstance(key, str) and key in parameters:
            return entries.names(key)
        if key in self.labels:
            return [entries.flat[self.labels.index(key)]]
        name, _, inner = str(key).replace(" ", "").partition("[")
        if name in parameters and inner.endswith("]"):
            axes = self._axes(name, True)
            chosen = list(map(_places, inner[:-1].split(",", len(axes) - 1), axes))
            if chosen and all(chosen):
                grid = np.reshape(entries.names(name), entries.shapes[name])
                return list(grid[np.ix_(*chosen)].ravel().tolist())
        listed = ", ".join(self.labels[:_LISTED]) + ", ..." * (len(self.labels) > _LISTED)
        hint = did_you_mean(str(key), [*self.labels, *parameters])
        raise InputError(f"`{key}` is not a parameter", f"{hint}The parameters are: {listed}.")

    def with_labels(self, read: Callable[[Any], _T], formula: Any) -> _T:
        """Read a formula as it stands, or else with its entries named as in `labels`."""
        try:
            return read(formula)
        except InputError:
            if not isinstance(formula, str):
                raise
        numbered = [x for name in self.entries.model.parameters for x in self._spelt(name, False)]
        spellings = dict(zip(self.labels, numbered, strict=True))
        return read(re.sub(r"\w+\[[^]]*]", lambda m: spellings.get(m[0], m[0]), formula))

    def read(self, given: Mapping[str, Any] | None, option: str) -> dict[str, float]:
        """The value of each scalar variable. One number may stand for a whole array."""
        if given is None:
            return {}
        values: dict[str, float] = {}
        with at(option):
            if not isinstance(given, Mapping):
                raise InputError("the values have no names", "Give a mapping of name to value.")
            for key, written in given.items():
                names, cells = self.find(key), np.ravel(np.array(written, object))
                if np.ndim(written) and len(cells) != len(names):
                    raise InputError(f"`{key}` is given {len(cells)} values", "Give one number.")
                for name, cell in zip(names, np.resize(cells, len(names)), strict=True):
                    number = read_value(str(key), cell, self.entries.parameters[name])
                    if values.setdefault(name, number) != number:
                        cause = f"`{self.label_of[name]}` is given two different values"
                        raise InputError(cause, "Give it one; a symmetric matrix must be so.")
        return values

    def _spelt(self, variable: str, by_columns: bool) -> list[str]:
        axes = self._axes(variable, by_columns)
        return [f"{variable}[{', '.join(x)}]" for x in product(*axes)] if axes else [variable]

    def _axes(self, variable: str, by_columns: bool) -> list[Sequence[str]]:
        model, shape = self.entries.model, self.entries.shapes[variable]
        axes: list[Sequence[str]] = []
        for size, length in zip(model.shape_of(variable), shape, strict=True):
            known = {tuple(v) for x, v in self._columns.items() if model.shape_of(x) == (size,)}
            is_named = by_columns and len(known) == 1 and _are_names(*known)
            axes.append(known.pop() if is_named else [str(k + 1) for k in range(length)])
        return axes


def _places(subscript: str, labels: Sequence[str]) -> list[int]:
    """Those along an axis that a number, a label or `:` picks."""
    found = [k for k, x in enumerate(labels) if subscript in (str(k + 1), x.replace(" ", ""), ":")]
    return found if subscript == ":" else found[:1]


def _are_names(labels: tuple[str, ...]) -> bool:
    """A data frame's default labels count from 0, and would be taken for subscripts."""
    return len(set(labels)) == len(labels) and not any(label.isdecimal() for label in labels)
