"""A model and its data in, the mean log-likelihood as a compiled function of the parameters out."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from derivs.emit.catalogue import LIKELIHOODS
from derivs.emit.derivation import Derivation
from derivs.emit.routine import flat
from derivs.errors import InputError, at
from derivs.estimate.kernels import pieces
from derivs.estimate.tables import Array, Columns, read_columns
from derivs.formula.graph import plain, postorder
from derivs.model.file import ModelLike, load
from derivs.model.model import Model
from derivs.native.arguments import in_order, real_array
from derivs.native.kernel import Kernel


def likelihood(
    model: ModelLike, data: Any, *, cpu: str | None = None, threads: int | None = None
) -> "Likelihood":
    """`data` is a mapping of column name to array, a data frame or a path.

    >>> normal = Model(data={"x": "real"}, parameters={"mu": "real"}, loglik="-(x - mu)^2/2")
    >>> likelihood(normal, {"x": [1.0, 3.0]})([1.0])
    (-1.0, array([1.]))
    """
    model = load(model)
    with at(model.place):
        _refuse_unknowns(model)
    columns = read_columns(data, [*model.observations, *model.data]).columns
    return Likelihood(model, columns, cpu, threads)


class Likelihood:
    """Call it with theta, the parameters in declared order, for (value, gradient).

    Where the likelihood does not exist the value is NaN or −inf, and its derivatives are NaN.
    """

    def __init__(
        self, model: Model, columns: Columns, cpu: str | None, threads: int | None
    ) -> None:
        self.model, self.parameters = model, tuple(model.parameters)
        self._columns, self._options = columns, (cpu, threads)
        # For each order of derivative, theta to one vector of all the results.
        self._orders: dict[int, Callable[[Any], Array]] = {}

    def __call__(self, theta: Any, hessian: bool = False) -> tuple[Any, ...]:
        if hessian:
            return self.second_order(theta)
        results = self._run(1, theta)
        return results.item(0), results[1:]

    def value(self, theta: Any) -> float:
        return self._run(0, theta).item(0)

    def second_order(self, theta: Any) -> tuple[float, Array, Array]:
        """The value, the gradient and the Hessian, from one pass over the data."""
        results, size = self._run(2, theta), len(self.parameters)
        return results.item(0), results[1 : size + 1], results[size + 1 :].reshape(size, size)

    def __repr__(self) -> str:
        rows = len(next(iter(self._columns.values())))
        return f"<likelihood of {', '.join(self.parameters) or 'no parameters'} on {rows} samples>"

    def _run(self, order: int, theta: Any) -> Array:
        if type(theta) is not np.ndarray and _has_names(theta):
            theta = in_order(self.parameters, (), {str(k): v for k, v in theta.items()})
        results = (self._orders.get(order) or self._compiled(order))(theta)
        # A density that is infinite at a sample gives no likelihood.
        return results if results.item(0) != math.inf else np.full_like(results, np.nan)

    def _compiled(self, order: int) -> Callable[[Any], Array]:
        model = self.model
        traced = pieces(model).own(LIKELIHOODS[order if self.parameters else 0])
        compiled = Kernel(list(flat(traced.outputs)), traced.arguments, *self._options)
        if model.sources and not model.inverse:
            self._orders[order] = _Inverting(model, self._columns, compiled)
        else:
            self._orders[order] = compiled.bind(self._columns)
        return self._orders[order]


class _Inverting:
    """Finds the sources by Newton's method, then runs a kernel that takes them."""

    def __init__(self, model: Model, columns: Columns, compiled: Kernel) -> None:
        self.model, self.columns, self.compiled = model, columns, compiled

    def __call__(self, theta: Any) -> Array:
        from derivs.estimate.inversion import Inverter

        model, vector = self.model, np.atleast_1d(real_array("theta", theta))
        if vector.shape != (len(model.parameters),):
            raise InputError(
                f"theta has shape {vector.shape}, not ({len(model.parameters)},)",
                f"Give a value for each parameter, in order: {', '.join(model.parameters)}.",
            )
        # A fresh start each time: the result must not depend on the calls before it.
        sources = Inverter(model, self.columns)(vector).values()
        results = np.array(self.compiled(*sources, *(self.columns[x] for x in model.data), *vector))
        return results if all(np.isfinite(s).all() for s in sources) else results * np.nan


def _has_names(theta: Any) -> bool:
    """A mapping, or a pandas Series that is not merely numbered."""
    return hasattr(theta, "items") and not all(isinstance(k, int) for k, _ in theta.items())


def _refuse_unknowns(model: Model) -> None:
    if not model.sources and model.keys["loglik"] is None:
        raise InputError("the model has no likelihood", "Give it `loglik`, or a [mixing].")
    undeclared = [source for source in model.sources if source not in model.densities]
    for source in Derivation(model).moved(undeclared):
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
