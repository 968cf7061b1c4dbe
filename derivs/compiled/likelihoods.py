"""Compiles the mean log-likelihood of a data set as a function of the parameters."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, cast

import numpy as np

from derivs.compiled.accuracy.regions import audited
from derivs.compiled.array_likelihoods import ArrayData, Evaluation
from derivs.compiled.inversion import Inverter
from derivs.compiled.kernels import Graphs, checked, pieces
from derivs.compiled.shapes import Sizes, given_sizes
from derivs.data.samples import read_data
from derivs.data.tables import Array, Columns
from derivs.errors import InputError, at
from derivs.formula.graph import (
    FALSE,
    UNDEFINED,
    ZERO,
    Node,
    all_of,
    build,
    contains,
    plain,
    postorder,
    together,
    where,
)
from derivs.formula.operations import SUMS
from derivs.lower.arrays.roots import solution
from derivs.lower.catalogue import LIKELIHOODS, has_array_likelihood
from derivs.lower.derivation import Derivation
from derivs.lower.routine import MINUS_INFINITY, flat
from derivs.model.file import ModelLike, load
from derivs.model.model import Model
from derivs.native.arguments import in_order, real_array
from derivs.native.bound_data import MEMORY, parameter_vector
from derivs.native.kernel import Kernel
from derivs.native.program import Machine

_BLOCK = 4096  # rows
_FLOAT = np.dtype(float)
# Each sample's results count as a further order, as does why unknowns have no values.
_ROUTINES = (*LIKELIHOODS, "sample_loglik_and_gradient", "failure")
_BY_ROW, _FAILURE = len(LIKELIHOODS), len(LIKELIHOODS) + 1


def likelihood(
    model: ModelLike,
    data: Any,
    *,
    reduction: str = "mean",
    sizes: Mapping[str, int] | None = None,
    cpu: str | None = None,
    threads: int | None = None,
) -> "Likelihood":
    """`data` is a mapping of column name to array, a data frame or a path.

    >>> normal = Model(data={"x": "real"}, parameters={"mu": "real"}, loglik="-(x - mu)^2/2")
    >>> likelihood(normal, {"x": [1.0, 3.0]})([1.0])
    (-1.0, array([1.]))

    `reduction` is "mean" or "sum". `sizes` gives those that neither the data nor theta fix.
    """
    model = load(model)
    if reduction not in ("mean", "sum"):
        raise InputError(f"there is no reduction {reduction!r}", 'Use "mean" or "sum".')
    with at(model.place):
        _refuse_unknowns(model)
    columns, machine = read_data(model, data).columns, Machine(cpu, threads)
    rows = len(next(iter(columns.values())))
    scale = rows if reduction == "sum" else 1
    if has_array_likelihood(model):
        return _OfArrays(
            model,
            rows,
            scale,
            ArrayData(
                model, columns, sizes or {}, machine, is_checked=solution(model).is_lost is FALSE
            ),
        )
    given_sizes(model, sizes or {})
    if sum(column.nbytes for column in columns.values()) <= MEMORY:
        # Kernels are bound when first needed, by when the caller may have reused its arrays.
        columns = {name: column.copy() for name, column in columns.items()}
    return _OfScalars(model, rows, scale, columns, (cpu, threads))


def unchecked_sum(
    model: Model, columns: Columns, sizes: Mapping[str, int], threads: int | None
) -> "Likelihood":
    """For a search among arrays, which passes wild points and checks only where it ends."""
    with at(model.place):
        _refuse_unknowns(model)
    data = ArrayData(model, columns, sizes, Machine(None, threads), is_checked=False)
    rows = len(next(iter(columns.values())))
    return _OfArrays(model, rows, rows, data)


class Likelihood(ABC):
    """Call it with theta, the parameters in declared order, for (value, gradient).

    An array's entries come row by row. A matrix with a theta in each row gives results for each.
    Where the likelihood does not exist the value is −inf, and its derivatives are NaN.
    """

    def __init__(self, model: Model, rows: int, scale: int) -> None:
        self.model, self.parameters = model, tuple(model.parameters)
        self._rows, self._scale = rows, scale
        # For each shape of theta, the function that gave its value and gradient last.
        self._usual: dict[tuple[int, ...], Callable[[Array], Array]] = {}

    def __call__(self, theta: Any, hessian: bool = False) -> tuple[Any, ...]:
        if hessian:
            return self.second_order(theta)
        # An optimiser's usual call takes no detour.
        is_floats = type(theta) is np.ndarray and theta.dtype is _FLOAT
        if is_floats and (usual := self._usual.get(theta.shape)):
            results = usual(theta)
            return results.item(0), results[1:]
        results = self._run(1, theta)
        return _values(results), results[..., 1:]

    def value(self, theta: Any) -> Any:
        return _values(self._run(0, theta))

    def second_order(self, theta: Any) -> tuple[Any, Array, Array]:
        """The value, the gradient and the Hessian."""
        results = self._run(2, theta)
        size = math.isqrt(results.shape[-1] - 1)
        hessian = results[..., size + 1 :].reshape(*results.shape[:-1], size, size)
        return _values(results), results[..., 1 : size + 1], hessian

    def by_row(self, theta: Any) -> tuple[Array, Array]:
        """Each sample's log-likelihood, and a matrix with its gradient, or score, in each row."""
        results = self._run(_BY_ROW, theta)
        return results[..., 0], results[..., 1:]

    def __repr__(self) -> str:
        listed = ", ".join(self.parameters) or "no parameters"
        return f"<likelihood of {listed} on {self._rows} samples>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_usual": {}}

    def _run(self, order: int, theta: Any) -> Array:
        if _has_names(theta):
            values = in_order(self.parameters, (), {str(k): v for k, v in theta.items()})
            vector, function = self._for_values(order, values)
        else:
            vector = real_array("theta", theta)
            if vector.ndim > 2 or (vector.ndim == 2 and not len(vector)):
                remedy = "Give one vector, or a matrix with one in each row."
                raise InputError(f"theta has shape {vector.shape}", remedy)
            function = self._for_shape(order, vector.shape[-1:])
        if self._scale != 1 and order != _BY_ROW:
            function = partial(_scaled, function, self._scale)
        if vector.ndim == 2:
            return np.array([*map(function, np.ascontiguousarray(vector, float))])
        results = function(vector)
        if order == 1 and type(theta) is np.ndarray:
            self._usual[vector.shape] = function
        return results

    @abstractmethod
    def _for_shape(self, order: int, shape: tuple[int, ...]) -> Callable[[Array], Array]:
        """The function from such a theta to one vector of all the results."""

    @abstractmethod
    def _for_values(
        self, order: int, values: Sequence[Any]
    ) -> tuple[Array, Callable[[Array], Array]]:
        """The theta that has these parameters, and that function."""


class _OfArrays(Likelihood):
    def __init__(self, model: Model, rows: int, scale: int, data: ArrayData) -> None:
        super().__init__(model, rows, scale)
        self._data = data
        self._sizes: dict[tuple[int, ...], Sizes] = {}
        self._evaluations: dict[tuple[int, frozenset[object]], Callable[[Array], Array]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_evaluations": {}}

    def _for_shape(self, order: int, shape: tuple[int, ...]) -> Callable[[Array], Array]:
        if shape not in self._sizes:
            self._sizes[shape] = self._data.sizes_for(math.prod(shape))
        return self._evaluation(order, self._sizes[shape])

    def _for_values(
        self, order: int, values: Sequence[Any]
    ) -> tuple[Array, Callable[[Array], Array]]:
        vector, sizes = self._data.flattened(values)
        return vector, self._evaluation(order, sizes)

    def _evaluation(self, order: int, sizes: Sizes) -> Callable[[Array], Array]:
        if (key := (order, frozenset(sizes.items()))) not in self._evaluations:
            with at(self.model.place):
                routine = pieces(self.model).of_arrays(_ROUTINES[order])
            evaluation = Evaluation(routine, self._data, sizes, order == _BY_ROW)
            function = evaluation.function()
            if order != _FAILURE and solution(self.model).has_several is not FALSE:
                function = partial(self._if_solved, function, sizes)
            self._evaluations[key] = function
        return self._evaluations[key]

    def _if_solved(self, function: Callable[[Array], Array], sizes: Sizes, theta: Array) -> Array:
        """−inf must not stand for a likelihood that is ambiguous, or that may well exist."""
        results = function(theta)
        failure = np.isneginf(results[..., 0]).any() and self._evaluation(_FAILURE, sizes)(theta)[0]
        if not failure:
            return results
        found = "there are several solutions" if failure > 0 else "the search found no solution"
        listed = ", ".join(f"`{name}`" for name in self.model.unknowns)
        raise InputError(
            f"{found} for {listed} at theta = {theta}",
            "Narrow the domains of the unknowns to the solution that you mean.",
            self.model.place,
        )


class _OfScalars(Likelihood):
    def __init__(self, model: Model, rows: int, scale: int, columns: Columns, options: Any) -> None:
        super().__init__(model, rows, scale)
        self._columns, self._options = columns, options
        self._orders: dict[int, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_orders": {}}

    def _for_shape(self, order: int, shape: tuple[int, ...]) -> Callable[[Array], Array]:
        return self._compiled(order)

    def _for_values(
        self, order: int, values: Sequence[Any]
    ) -> tuple[Array, Callable[[Array], Array]]:
        return parameter_vector(self.parameters, values), self._compiled(order)

    def _compiled(self, order: int) -> Callable[[Any], Array]:
        if order in self._orders:
            return self._orders[order]
        model, columns = self.model, self._columns
        if order == _BY_ROW:
            self._orders[order] = _ByRow(model, columns, self._options)
        elif order == 2 and pieces(model).hessian_factors:
            self._orders[order] = _ByMatrices(model, self._compiled(1), columns, self._options)
        else:
            which = LIKELIHOODS[order if self.parameters else 0]
            self._orders[order] = _of_all_samples(model, which, columns, self._options)
        return self._orders[order]


def _of_all_samples(
    model: Model, which: str, columns: Columns, options: Any, thorough: bool = False
) -> Callable[[Any], Array]:
    graphs = (pieces(model, thorough=True) if thorough else pieces(model)).own(which)
    compiled = _compiled(options, graphs)
    if model.sources and not model.inverse:
        return partial(_after_inverting, model, columns, compiled)
    terms = model.densities.values() if model.sources else [model.calculus.sample_loglik]
    if not model.parameters or contains(together(terms), *SUMS):
        return cast(Any, compiled.bind(columns))
    ends = [interval.bounds for interval in model.parameters.values()]
    better = None if thorough else partial(_of_all_samples, model, which, columns, options, True)
    return audited(compiled.bind(columns), graphs.audit, columns, ends, better)


def _compiled(options: Any, graphs: Graphs) -> Kernel:
    return Kernel(list(flat(graphs.outputs)), graphs.arguments, *options)


def _values(results: Array) -> Any:
    return results.item(0) if results.ndim == 1 else results[:, 0]


def _scaled(function: Callable[[Array], Array], scale: int, theta: Array) -> Array:
    return function(theta) * scale


class _ByRow:
    """Each sample's value and gradient, in the rows of a matrix."""

    def __init__(self, model: Model, columns: Columns, options: Any) -> None:
        self.model, self.columns = model, columns
        own = pieces(model, thorough=True).own(_ROUTINES[_BY_ROW])
        support = all_of(
            [*model.domain.ends([*model.parameters, *model.sources]), *model.domain.assumptions]
        )

        def supported(outputs: Any) -> tuple[Node, ...]:
            value, slopes = outputs
            exists = build("is_finite", value) & support
            return where(exists, value, MINUS_INFINITY), *(
                where(exists, x, UNDEFINED) for x in slopes
            )

        arguments = (*model.sources, *columns, *model.parameters)
        graphs = Graphs(arguments, supported(own.outputs), supported(own.unrounded))
        self.kernel = checked(graphs, model, partial(_compiled, options))

    def __call__(self, theta: Any) -> Array:
        vector = parameter_vector(tuple(self.model.parameters), theta)
        sources = Inverter(self.model, self.columns)(vector) if self.model.sources else {}
        return np.array(self.kernel(*sources.values(), *self.columns.values(), *vector)).T


def _after_inverting(model: Model, columns: Columns, compiled: Kernel, theta: Any) -> Array:
    vector = parameter_vector(tuple(model.parameters), theta)
    # A fresh start each time: the result must not depend on the calls before it.
    sources = Inverter(model, columns)(vector).values()
    results = np.array(compiled(*sources, *(columns[x] for x in model.data), *vector))
    is_solved = all(np.isfinite(s).all() for s in sources)
    return results if is_solved else np.append(-np.inf, results[1:] * np.nan)


class _ByMatrices:
    """The Hessian of a large regression as the mean of DᵀWD, where compiling each entry is slow."""

    def __init__(
        self, model: Model, first_order: Callable[[Any], Array], columns: Columns, options: Any
    ) -> None:
        factors: Any = pieces(model).hessian_factors
        weights, design = factors.outputs
        self.first_order, self.columns = first_order, columns
        self.parameters = [name for name in factors.arguments if name not in columns]
        self.pairs = [
            (k, m) for k, row in enumerate(weights) for m, w in enumerate(row) if w is not ZERO
        ]
        self.moving = [[j for j, slope in enumerate(row) if slope is not ZERO] for row in design]
        own = (tuple(w[k][m] for k, m in self.pairs) for w in (weights, factors.unrounded[0]))
        self.weights = checked(Graphs(factors.arguments, *own), model, partial(_compiled, options))
        self.design = [
            Kernel([row[j] for j in moving], list(columns), *options)
            for row, moving in zip(design, self.moving, strict=True)
        ]

    def __call__(self, theta: Any) -> Array:
        first, size = self.first_order(theta), len(self.parameters)
        vector, hessian = parameter_vector(self.parameters, theta), np.zeros((size, size))
        rows = len(next(iter(self.columns.values())))
        if not math.isfinite(first[0]):
            return np.append(first, hessian + np.nan)
        for start in range(0, rows, _BLOCK):
            block = [column[start : start + _BLOCK] for column in self.columns.values()]
            design = [np.array(slopes(*block)) for slopes in self.design]
            with np.errstate(all="ignore"):
                for (k, m), weight in zip(self.pairs, self.weights(*block, *vector), strict=True):
                    place = np.ix_(self.moving[k], self.moving[m])
                    hessian[place] += (design[k] * weight) @ design[m].T
        return np.append(first, (hessian + hessian.T) / (2 * rows))


def _has_names(theta: Any) -> bool:
    """A mapping, or a pandas Series that is not merely numbered."""
    return hasattr(theta, "items") and not all(isinstance(k, int) for k, _ in theta.items())


@lru_cache(maxsize=32)
def _refuse_unknowns(model: Model) -> None:
    if model.noise:
        cause = "it declares [noise], which only `fit` integrates out"
        raise InputError(cause, "Use `model.with_noise({})` for the likelihood of exact data.")
    if not model.sources and not model.entries.tables["loglik"]:
        raise InputError("the model has no likelihood", "Give it `loglik`, or a [mixing].")
    solution(model)
    undeclared = [source for source in model.sources if source not in model.densities]
    for source in (
        undeclared if has_array_likelihood(model) else Derivation(model).moved(undeclared)
    ):
        raise InputError(
            f"the parameters move the source `{source}`, whose density is not declared",
            "Declare it under [densities], or let `derivs.fit` learn it.",
        )
    term = [*model.mixing.values(), *model.densities.values()] or [model.calculus.sample_loglik]
    for node in postorder(*map(plain, term)):
        if node.op == "call":
            raise InputError(
                f"the likelihood holds the arbitrary function `{node.value[0]}`",
                "Give its formula under [define].",
            )
