"""Evaluates the likelihood of a model with arrays, on flat vectors of its parameters."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from derivs.compiled.accuracy.tensor_audit import TensorAudit
from derivs.compiled.accuracy.tensor_regions import Excerpt, TensorLikelihood
from derivs.compiled.shapes import (
    Sizes,
    fixed_sizes,
    given_sizes,
    lengths_of,
    require_assumed,
    require_symmetric,
    sizes_for_length,
)
from derivs.data.tables import Array, Columns
from derivs.errors import InputError
from derivs.formula.graph import ONE, SAMPLES, ZERO, Node, where
from derivs.lower.routine import Routine, flat
from derivs.lower.tensors.sizes import sizes_in
from derivs.lower.tensors.sources import labelled, stored, variable, view
from derivs.model.model import Model
from derivs.native.arguments import real_array
from derivs.native.arrays.bound_data import BoundData
from derivs.native.arrays.door import copying
from derivs.native.program import Machine

# Machine code counts the entries of theta that are outside the trusted box, which costs least.
_ENTRIES = Node("size", value="#entries")
_BOXED = [variable(name, (_ENTRIES,)) for name in ("#theta", "#low", "#high")]


def _beyond_box() -> Node:
    at = labelled("entry", (_ENTRIES,))
    theta, low, high = (view(x, at) for x in _BOXED)
    return stored(where((low <= theta) & (theta <= high), 0, 1), at)


class ArrayData:
    """A data set, with the sizes that it and a vector of parameters fix."""

    def __init__(
        self,
        model: Model,
        columns: Columns,
        sizes: Mapping[str, int],
        machine: Machine,
        is_checked: bool,
    ) -> None:
        self.model, self.shapes = model, {x: model.shape_of(x) for x in model.parameters}
        self._columns = {x: (SAMPLES, *model.shape_of(x)) for x in columns}
        self._actual = {name: column.shape for name, column in columns.items()}
        self._given = given_sizes(model, sizes)
        self.sizes = fixed_sizes(self._columns, self._actual, self._given)
        require_assumed(model, self.sizes)
        for name, column in columns.items():
            if (form := model.domain.form(name)).is_symmetric:
                require_symmetric(name, column)
            if form.is_definite and np.linalg.eigvalsh(column).min() <= 0:
                raise InputError(f"`{name}` is not positive definite", "Correct the data.")
        data = {variable(x, self._columns[x]): column for x, column in columns.items()}
        self.bound = BoundData(data, self.sizes, machine)
        self.ends = {variable(x, self.shapes[x]): model.parameters[x].bounds for x in self.shapes}
        self.excerpt = Excerpt(data, self.sizes, [*self.ends]) if is_checked else None

    def flattened(self, values: Sequence[Any]) -> tuple[Array, Sizes]:
        """One vector from a value for each parameter."""
        arrays = {x: real_array(x, value) for x, value in zip(self.shapes, values, strict=True)}
        actual = self._actual | {name: array.shape for name, array in arrays.items()}
        sizes = fixed_sizes(self._columns | self.shapes, actual, self._given)
        return np.concatenate([[], *(array.ravel() for array in arrays.values())]), sizes

    def sizes_for(self, length: int) -> Sizes:
        return sizes_for_length(self.shapes, length, self.sizes)


class Evaluation:
    """One routine at fixed sizes: from a vector of parameters to one vector of all its results."""

    def __init__(self, routine: Routine, data: ArrayData, sizes: Sizes, is_by_row: bool) -> None:
        require_assumed(data.model, sizes)
        _require_fixed(routine, sizes)
        self._variables = [variable(name, shape) for name, shape in data.shapes.items()]
        self._shapes = [lengths_of(shape, sizes) for shape in data.shapes.values()]
        self._parts = [
            slice(*ends) for ends in pairwise([0, *accumulate(map(math.prod, self._shapes))])
        ]
        self._count, self._order = sum(map(math.prod, self._shapes)), len(routine.results) - 1
        beyond = ZERO if not data.excerpt else _beyond_box() if self._count else ONE
        outputs = (*flat(routine.outputs), beyond)
        self._runner = data.bound.runner(outputs, sizes | {_ENTRIES: self._count})
        self._checked: Any = data.excerpt and TensorLikelihood(
            TensorAudit([*flat(routine.unrounded)]),
            data.ends,
            sizes,
            data.excerpt,
            data.bound.arrays,
        )
        self._rows = sizes[SAMPLES] if is_by_row else 0
        self._idle: list[Callable[[Array], Array]] = []

    def function(self) -> Callable[[Array], Array]:
        """Several threads may call it."""
        return self._by_row if self._rows else self._door(self._beside_others)

    def _by_row(self, theta: Array) -> Array:
        given, results = np.array(theta, float), np.empty((self._rows, 1 + self._count))
        self._runner.run(self._inputs(given), [*self._outputs(results), beyond := np.empty(())])
        return self._checked(given, results) if beyond else results

    def _door(self, fallback: Any) -> Callable[[Array], Array]:
        """It holds its own vectors and workspace, so that a call need only copy in and out."""
        given = np.empty(self._count)
        results = np.empty(sum(self._count**k for k in range(self._order + 1)) + 1)
        outputs = [*self._outputs(results[:-1]), results[-1, ...]]
        run = self._runner.fixed(self._inputs(given), outputs)
        return copying(
            run, given, results, self._checked and partial(self._checked, given), fallback
        )

    def _beside_others(self, theta: Array) -> Array:
        try:
            door = self._idle.pop()
        except IndexError:
            door = self._door(None)
        # Floats with a stride of one float, even if there are none.
        results = door(np.append(theta, 0.0)[:-1].astype(float, copy=False))
        self._idle.append(door)
        return results

    def _inputs(self, theta: Array) -> dict[Node, Array]:
        each = zip(self._variables, self._parts, self._shapes, strict=True)
        inputs = {x: theta[part].reshape(shape) for x, part, shape in each}
        box = self._checked.region.box if self._checked else ()
        return inputs | dict(zip(_BOXED, (theta, *box), strict=False))

    def _outputs(self, results: Array) -> list[Array]:
        """Views of the results: the value, each part of the gradient, each block of the Hessian."""
        rows, parts = results.shape[:-1], list(zip(self._parts, self._shapes, strict=True))
        views = [results[..., 0]]
        if self._order:
            views += [results[..., 1:][..., part].reshape(rows + shape) for part, shape in parts]
        if self._order == 2:
            matrix = results[1 + self._count :].reshape(self._count, self._count)
            views += [matrix[i, j].reshape(one + other) for i, one in parts for j, other in parts]
        return views


_sizes_in = lru_cache(maxsize=128)(sizes_in)


def _require_fixed(routine: Routine, sizes: Sizes) -> None:
    for size in _sizes_in(tuple(flat(routine.outputs))):
        if size not in sizes:
            raise InputError(f"no array fixes the size `{size.value}`", "Give it in `sizes`.")
