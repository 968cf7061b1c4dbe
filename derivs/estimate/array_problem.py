"""Evaluates a likelihood by its array kernels, where writing it out entry by entry would not do.

That is so for a long recurrence, a large matrix to invert, or a mixing of arrays.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from derivs.compiled.kernels import kernel
from derivs.compiled.likelihoods import Likelihood, likelihood, unchecked_sum
from derivs.data.tables import Array, Columns
from derivs.estimate.problem import Local, Problem, finite
from derivs.estimate.programs import Programs
from derivs.estimate.progress import Stage
from derivs.estimate.restatement import restated
from derivs.estimate.structure.margins import has_kinks
from derivs.estimate.structure.series import steps
from derivs.formula.domain import Interval
from derivs.formula.graph import ZERO, Node, symbol
from derivs.model.model import Model

# Differences are taken over this share of a standard error, and may miss by so many nats.
_STEP, _GAP = 1e-3, 1e-7


class ArrayPrograms(Programs):
    """Its `model` has only the free entries, and no formula to draw conclusions from."""

    def __init__(
        self,
        whole: Model,
        free: Mapping[str, Interval],
        threads: int | None,
        prior: Node,
        is_thorough: bool = False,
    ) -> None:
        super().__init__(restated(ZERO, {}, free), threads, prior, is_thorough)
        self.whole, self.has_kinks = whole, has_kinks(whole)
        self.concave_if = None

    @cached_property
    def step_scores(self) -> Any:
        """For a log-likelihood that sums over a series, the slopes of each step's term."""
        if (terms := steps(self.whole)) is None:
            return None
        slopes = [Node("partial", (terms, symbol(name))) for name in self.whole.parameters]
        return kernel(self.whole, slopes, threads=self.threads)


class Embedding(NamedTuple):
    """The flat vector of the parameters is `offset + selection @ theta`."""

    sizes: dict[str, int]
    shapes: dict[str, tuple[int, ...]]
    offset: Array
    selection: Array


class ArrayProblem(Problem):
    programs: ArrayPrograms

    def __init__(
        self, programs: ArrayPrograms, arrays: Columns, stage: Stage, embedding: Embedding
    ) -> None:
        super().__init__(programs, arrays, stage)
        self.embedding, self.bulk = embedding, max(array.size for array in arrays.values())

    @cached_property
    def columns(self) -> Columns:
        """The cells of each array, for the scales that they suggest."""
        return {name: array.ravel() for name, array in self.arrays.items()}

    def misfit(self, theta: Array) -> tuple[float, float]:
        count = np.isinf(self.tightness(theta)).sum() if self.box.holds(theta) else np.inf
        return count, count

    def tightness(self, theta: Array) -> Array:
        return np.where(np.isfinite(self.terms(theta)), 0, np.inf)

    def terms(self, theta: Array) -> Array:
        return self._likelihood.by_row(self._flat(theta))[0]

    def scores(self, theta: Array) -> Iterator[Array]:
        """Those of a single series are for each of its steps."""
        flat, (sizes, shapes, _, selection) = self._flat(theta), self.embedding
        if self.rows > 1 or (by_step := self.programs.step_scores) is None:
            yield selection.T @ self._likelihood.by_row(flat)[1].T
            return
        parts = np.split(flat, np.cumsum([np.prod(shape, dtype=int) for shape in shapes.values()]))
        values = {
            name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=False)
        }
        known: dict[str, Any] = {x: array[0] for x, array in self.arrays.items()} | values | sizes
        slopes = by_step(*(known[name] for name in by_step.names))
        yield selection.T @ np.hstack([np.reshape(s, (len(s), -1)) for s in slopes]).T

    def rounding_error(self, theta: Array) -> float:
        """Derivatives that agree with differences keep their digits. Others meet the checks."""
        rough = None if self.programs.is_thorough else self._second_order(theta)
        if rough is None:
            return 0.0
        scales = 1 / np.sqrt(np.where(bends := abs(rough.hessian.diagonal()), bends, 1))
        step = _STEP * scales * np.cos(np.arange(len(theta)))
        (up, rising), (down, falling) = map(self._first_order, (theta + step, theta - step))
        misses = scales * (rising - falling - 2 * rough.hessian @ step)
        if abs(np.append(misses, up - down - 2 * rough.gradient @ step)).max() < _GAP:
            return 0.0
        true = self.thorough()._second_order(theta) or rough
        error = abs(true.value - rough.value) + scales @ abs(true.gradient - rough.gradient)
        error += scales @ abs(true.hessian - rough.hessian) @ scales
        return float(error) if error > _GAP else 0.0

    def thorough(self) -> "ArrayProblem":
        old = self.programs
        programs = ArrayPrograms(old.whole, old.model.parameters, old.threads, old.prior, True)
        return ArrayProblem(programs, self.arrays, self.stage, self.embedding)

    def _first_order(self, theta: Array) -> tuple[float, Array]:
        value, gradient = self._likelihood(self._flat(theta))
        return value, gradient @ self.embedding.selection

    def _second_order(self, theta: Array) -> Local | None:
        value, gradient, hessian = self._likelihood.second_order(self._flat(theta))
        selection = self.embedding.selection
        return finite(value, gradient @ selection, selection.T @ hessian @ selection)

    @property
    def _has_quicker_slope(self) -> bool:
        return True

    def _on(self, arrays: Columns) -> Self:
        return type(self)(self.programs, arrays, self.stage, self.embedding)

    def _flat(self, theta: Array) -> Array:
        return self.embedding.offset + self.embedding.selection @ theta

    @cached_property
    def _likelihood(self) -> Likelihood:
        whole, sizes, threads = self.programs.whole, self.embedding.sizes, self.programs.threads
        if not self.programs.is_thorough:
            return unchecked_sum(whole, self.arrays, sizes, threads)
        return likelihood(whole, self.arrays, reduction="sum", sizes=sizes, threads=threads)
