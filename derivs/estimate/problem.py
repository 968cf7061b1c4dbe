"""Evaluates the log-likelihood of a data set, and which rows it explains, at any θ."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from derivs.compiled.inversion import Inverter
from derivs.compiled.likelihoods import Likelihood, likelihood
from derivs.data.tables import Array, Columns
from derivs.estimate.accuracy import gauge
from derivs.estimate.programs import Programs
from derivs.estimate.progress import Stage
from derivs.estimate.regression import Blocks
from derivs.estimate.restatement import entry_names
from derivs.native.bound_data import MEMORY

_BLOCK = 1 << 16  # rows whose scores are held at once


class Local(NamedTuple):
    """A log-likelihood, summed over the rows, and its derivatives at one point."""

    value: float
    gradient: Array
    hessian: Array


# Gives None where the log-likelihood does not exist.
Surface = Callable[[Array], Local | None]


class Problem:
    """In `arrays`, a matrix holds a column for each entry of an array.

    If θ is whitened, `basis` takes it to the parameters as they were declared.
    """

    def __init__(
        self, programs: Programs, arrays: Columns, stage: Stage, basis: Array | None = None
    ) -> None:
        self.programs, self.arrays, self.stage, self.basis = programs, arrays, stage, basis
        # How much of the whole table the rows are, and so how much of the prior counts.
        self.share = 1.0
        self.model, self.box = programs.model, programs.box
        self.rows = len(next(iter(arrays.values())))
        # About how many terms the log-likelihood sums, which sets the scale of a climb's steps.
        self.bulk = self.rows

    @cached_property
    def columns(self) -> Columns:
        """Those of the model's observations and data, in its order."""
        found = dict(self.arrays)
        for name, array in self.arrays.items():
            if array.ndim == 2:
                found |= zip(entry_names(name, array.shape[1]), array.T, strict=True)
        return {name: found[name] for name in (*self.model.observations, *self.model.data)}

    @cached_property
    def inverter(self) -> Inverter:
        return Inverter(self.model, self.columns)

    @cached_property
    def is_concave(self) -> bool:
        """Whether that is proved, in the parameters or after a change of variable."""
        if not self.programs.concave_if:
            return self.programs.concave_if is not None
        breaches = self.programs.concavity_breaches
        return not breaches(*(self.columns[name] for name in breaches.names))

    def declared(self, theta: Array) -> Array:
        return theta if self.basis is None else self.basis @ theta

    def whitened(self, declared: Array) -> Array:
        """The θ of these declared parameters."""
        return (
            declared
            if self.basis is None
            else np.asarray(np.linalg.solve(self.basis, declared), float)
        )

    def errors(self, covariance: Array | None) -> Array:
        """The standard errors of the declared parameters."""
        assert covariance is not None
        if self.basis is None:
            return np.sqrt(covariance.diagonal())
        return np.sqrt((self.basis @ covariance * self.basis).sum(axis=1))

    def take(self, rows: np.ndarray) -> "Problem":
        arrays = {name: array[rows] for name, array in self.arrays.items()}
        part = self._on(arrays)
        part.share = self.share * len(rows) / self.rows
        return part

    def without(self, rows: np.ndarray) -> "Problem":
        rest = self.take(np.delete(np.arange(self.rows), rows))
        rest.share = self.share
        return rest

    def sample(self, size: int) -> "Problem":
        """About `size` rows, the same on every run; or itself, if it has few more."""
        return self if self.rows <= 2 * size else self.take(self.sampled_rows(size))

    def sampled_rows(self, size: int) -> np.ndarray:
        return _sampled(self.rows, size)

    def sources(self, theta: Array) -> dict[str, Array]:
        return self.inverter.anywhere(theta) if self.model.sources else {}

    def values(self, theta: Array) -> dict[str, Any]:
        point = dict(zip(self.model.parameters, theta.tolist(), strict=True))
        return {**self.columns, **self.sources(theta), **point}

    def blocks(self, theta: Array) -> Iterator[dict[str, Any]]:
        self.stage.tick()
        values = self.values(theta)
        for first in range(0, self.rows, _BLOCK):
            rows = slice(first, first + _BLOCK)
            yield {name: v[rows] if np.ndim(v) else v for name, v in values.items()}

    def misfit(self, theta: Array) -> tuple[float, float]:
        """How many rows θ does not explain, and how far they are from it in all."""
        if not self.box.holds(theta):
            return np.inf, np.inf
        count, distance = self.programs.misfit(*self._arguments(theta))
        return count, distance

    def explains(self, theta: Array) -> bool:
        return self.misfit(theta)[0] == 0

    def tightness(self, theta: Array) -> Array:
        """For each row, infinity if it fails, and otherwise a rank of how nearly it does."""
        fails, *row_margins = self.programs.row_margins(*self._arguments(theta))
        tightness = np.full(self.rows, -1e300)
        for margin in row_margins:
            known = margin[np.isfinite(margin)]
            spread = np.median(np.abs(known - np.median(known))) if len(known) else 0.0
            tightness = np.fmax(tightness, -np.abs(margin) / spread) if spread > 0 else tightness
        return np.where(fails == 0, tightness, np.inf)

    def terms(self, theta: Array) -> Array:
        """Each row's log-likelihood."""
        if self._regression:
            return self._regression.terms(theta)
        return self.programs.row_loglik(*self._arguments(theta))[0]

    def scores(self, theta: Array) -> Iterator[Array]:
        """Each row's gradient, in blocks shaped (parameters, rows)."""
        if self._regression:
            return self._regression.scores(theta)
        return (np.array(self.programs.scores(*block.values())) for block in self.blocks(theta))

    def evaluate(self, theta: Array) -> Local | None:
        """The `Surface` to climb, for a model with nothing to learn."""
        if not self.programs.has_kinks:
            return self.exact(theta)
        # The Hessian misses what happens at a kink; the scores' outer product does not.
        first = self.slope(theta)
        return first and finite(*first, -self.information(theta, is_weighted=True))

    def information(self, theta: Array, is_weighted: bool) -> Array:
        """The scores' outer product. A row of weight w is w rows, each with 1/w of its score."""
        scores, weight = self.scores(theta), self.programs.weight
        if is_weighted and weight:
            roots = np.sqrt(np.abs(weight(*self._arguments(theta))[0]))
            scores = (np.nan_to_num(block / roots[rows]) for rows, block in located(scores))
        penalty = self.programs.penalty
        return outer_product(scores) - (self.share * penalty(theta)[2] if penalty else 0)

    def slope(self, theta: Array) -> tuple[float, Array] | None:
        """The value and the gradient, by the quickest way."""
        if not self._has_quicker_slope:
            local = self.exact(theta)
            return local and local[:2]
        if not self._allows(theta):
            return None
        value, gradient = self._first_order(theta)
        if penalty := self.programs.penalty:
            more = penalty(theta)
            value, gradient = value + self.share * more[0], gradient + self.share * more[1]
        return (value, gradient) if math.isfinite(value + gradient.sum()) else None

    def exact(self, theta: Array) -> Local | None:
        is_allowed = self._allows(theta, is_guarded=self.programs.inverts_itself)
        local = self._second_order(theta) if is_allowed else None
        if local and (penalty := self.programs.penalty):
            parts: Any = zip(local, penalty(theta), strict=True)
            return finite(*(own + self.share * more for own, more in parts))
        return local

    def rounding_error(self, theta: Array) -> float:
        """About how far the log-likelihood is off, or 0 if it keeps its digits or has sources."""
        if self.model.sources:
            return 0.0
        if self._regression:
            return self.rows * self._regression.rounding_error(theta)
        return self.rows * gauge(self.programs.pieces)(self.values(theta), self.rows)

    def thorough(self) -> "Problem":
        return Problem(self.programs.thorough, self.arrays, self.stage, self.basis)

    def meets_assumptions(self, theta: Array) -> bool:
        if not self.box.holds(theta):
            return False
        return not (
            self.model.domain.assumptions and self.programs.breaches(*self._arguments(theta))[0]
        )

    @property
    def _has_quicker_slope(self) -> bool:
        """With few parameters the Hessian costs little, and saves compiling another kernel."""
        return self._regression is not None or self.programs.has_kinks

    def _first_order(self, theta: Array) -> tuple[float, Array]:
        if self._regression:
            return self._regression.first_order(theta)
        value, *slopes = self.programs.first_order(*self._arguments(theta))
        return value, np.array(slopes)

    def _second_order(self, theta: Array) -> Local | None:
        size, rows = len(theta), self.rows
        if self._regression:
            return finite(*self._regression.second_order(theta))
        if self.model.sources and self.programs.pieces.hessian_factors:
            return finite(*self._likelihood.second_order(theta))
        sources = {} if self.programs.inverts_itself else self.sources(theta)
        means = self.programs.second_order(*self._packed, *sources.values(), *theta.tolist())
        if not math.isfinite(rows * sum(means)):
            return None
        sums = np.multiply(means, rows)
        return Local(rows * means[0], sums[1 : size + 1], sums[size + 1 :].reshape(size, size))

    def _on(self, arrays: Columns) -> Self:
        return type(self)(self.programs, arrays, self.stage, self.basis)

    def _allows(self, theta: Array, is_guarded: bool = False) -> bool:
        self.stage.tick()
        if is_guarded:
            return self.box.holds(theta)
        return self.explains(theta) if self.model.sources else self.meets_assumptions(theta)

    def _arguments(self, theta: Array) -> list[Any]:
        return [*self._packed, *self.sources(theta).values(), *theta.tolist()]

    @cached_property
    def _packed(self) -> list[Array]:
        """The columns as kernels read them fastest, unless there is no room for copies."""
        columns = list(self.columns.values())
        fits = 8 * self.rows * len(columns) <= MEMORY
        return list(map(np.ascontiguousarray, columns)) if fits else columns

    @cached_property
    def _regression(self) -> Blocks | None:
        regression, threads = self.programs.regression, self.programs.threads
        return Blocks(regression, self.arrays, self.columns, threads) if regression else None

    @cached_property
    def _likelihood(self) -> Likelihood:
        return likelihood(self.model, self.columns, reduction="sum", threads=self.programs.threads)


class CheckedProblem(Problem):
    """Its rows are computed exactly where they lose digits, which is slow."""

    def terms(self, theta: Array) -> Array:
        return self._likelihood.by_row(theta)[0]

    def scores(self, theta: Array) -> Iterator[Array]:
        yield self._likelihood.by_row(theta)[1].T

    def _first_order(self, theta: Array) -> tuple[float, Array]:
        value, gradient = self._likelihood(theta)
        return value, gradient

    def _second_order(self, theta: Array) -> Local | None:
        return finite(*self._likelihood.second_order(theta))


def outer_product(blocks: Iterable[Array]) -> Array:
    """Summed over the rows, from blocks shaped (parameters, rows)."""
    return np.sum([block @ block.T for block in blocks], axis=0)


def located(blocks: Iterable[Array]) -> Iterator[tuple[slice, Array]]:
    """Each block of scores, with the rows that it holds."""
    first = 0
    for block in blocks:
        yield slice(first, first + block.shape[1]), block
        first += block.shape[1]


@lru_cache(maxsize=8)
def _sampled(rows: int, size: int) -> np.ndarray:
    return np.unique(np.random.default_rng(0).integers(rows, size=size))


def finite(value: float, gradient: Array, hessian: Array) -> Local | None:
    is_finite = math.isfinite(value + gradient.sum() + hessian.sum())
    return Local(value, gradient, hessian) if is_finite else None
