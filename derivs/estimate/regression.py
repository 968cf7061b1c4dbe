"""Evaluates a likelihood through its linear predictors and their design matrices.

A small kernel gives each row's derivatives by the predictors, and matrix products do the rest. So
nothing that is compiled grows with the number of covariates.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import combinations_with_replacement
from operator import matmul
from typing import Any

import numpy as np

from derivs.compiled.kernels import Pieces, pieces
from derivs.data.tables import Array, Columns
from derivs.estimate.accuracy import gauge
from derivs.estimate.restatement import entry_name, restated
from derivs.estimate.structure.margins import mentions
from derivs.estimate.structure.predictors import Predictors
from derivs.formula.domain import Interval
from derivs.formula.graph import (
    ONE,
    ZERO,
    Node,
    build,
    names,
    postorder,
    replace_all,
    symbol,
    together,
)
from derivs.formula.operations import CONDITIONS
from derivs.model.model import Model
from derivs.native.kernel import Kernel
from derivs.native.operations import cost
from derivs.native.runtime import cores
from derivs.native.tall.columns import Separate
from derivs.native.tall.weighted import Tall, weighted_product

_BLOCK_CELLS = 1 << 18  # of a design matrix, which then stays in the cache
_BLOCK_ROWS = 1024, 16_384  # the fewest and the most
_MOST_KEPT = 1 << 28  # cells; a larger design is gathered again at each pass
_DEAR = 16  # instructions, from which a part of the data alone is computed once
_SHARED_CELLS = 5e6  # of a gradient's pass, from which it pays for its threads
_COLUMNS_PER_PASS = 16  # a Hessian costs as much as another gradient for every so many
_SHARES = 16  # of a pass, for its threads


class Design:
    """The slopes of a predictor. Called on the data and a range of rows, it gives their matrix."""

    def __init__(self, slopes: Sequence[Node]) -> None:
        self._computed = [s for s in dict.fromkeys(slopes) if s.op != "symbol" and s is not ONE]
        self._kernel = Kernel(self._computed, names(*self._computed), threads=1)
        self._slopes, self.width = slopes, len(slopes)

    def __call__(
        self, arrays: Columns, columns: Columns, rows: slice, room: Array | None = None
    ) -> Tall:
        """A matrix or contiguous columns that the data hold are not copied. Others go in `room`."""
        count = rows.stop - rows.start
        values: dict[Node, Any] = {ONE: 1.0}
        if self._computed:
            inputs = (columns[name][rows] for name in self._kernel.names)
            values |= zip(self._computed, self._kernel(*inputs), strict=True)
        parts, is_by_column = [], True
        for slopes, name, own in self._runs:
            if name is None:
                parts.append(np.full(count, values[slopes[0]]))
            elif name in arrays and arrays[name].shape[1:] == (len(own),):
                parts.append(arrays[name][rows])
                is_by_column = False
            else:
                parts += [columns[column][rows] for column in own]
        if is_by_column and parts[1:] and {part.strides for part in parts} == {(8,)}:
            return Separate(parts)
        if is_by_column:
            return np.concatenate(parts, out=room).reshape(-1, count).T
        if len(parts) == 1:
            return parts[0]
        out = None if room is None else room.reshape(count, -1)
        return np.concatenate([part.reshape(count, -1) for part in parts], axis=1, out=out)

    @cached_property
    def _runs(self) -> list[tuple[list[Node], str | None, list[str]]]:
        """The slopes in groups, with the array whose entries they may be, and their names.

        Columns that are no array's entries make a group too, whose array is "".
        """
        runs: list[tuple[list[Node], str | None]] = []
        for slope in self._slopes:
            name, (own, last) = slope.value, runs[-1] if runs else ([], None)
            if slope.op != "symbol":
                runs.append(([slope], None))
            elif name.endswith(first := entry_name("", 0)):
                runs.append(([slope], name.removesuffix(first)))
            elif last == "" or (last and name == entry_name(last, len(own))):
                own.append(slope)
            else:
                runs.append(([slope], ""))
        return [(own, name, [slope.value for slope in own]) for own, name in runs]


class Regression:
    """What does not depend on the rows. A parameter outside the predictors is one by itself."""

    def __init__(self, model: Model, found: Predictors, is_thorough: bool = False) -> None:
        self._is_thorough = is_thorough
        used = set(names(found.term))
        lone = {name: interval for name, interval in model.parameters.items() if name in used}
        data = {name: interval for name, interval in model.data.items() if name in used}
        inner = dict.fromkeys(found.slopes, Interval()) | lone
        self._model = restated(found.term, data or model.data, inner)
        self.data, self.size = list(self._model.data), len(model.parameters)
        self.is_lone = [name in lone for name in inner]
        slopes = [*found.slopes.values(), *({name: ONE} for name in lone)]
        place = {name: i for i, name in enumerate(model.parameters)}
        self.lone = {place[name] for name in lone}
        self.places = [_as_slice([place[name] for name in own]) for own in slopes]
        distinct = list(dict.fromkeys(tuple(own.values()) for own in slopes))
        self.designs = [Design(own) for own in distinct]
        self.design_of = [distinct.index(tuple(own.values())) for own in slopes]
        self.width = sum(map(len, distinct))

    @property
    def pieces(self) -> Pieces:
        return pieces(self._model, self._is_thorough)

    @cached_property
    def terms(self) -> Kernel:
        return self._kernel([self.pieces.loglik])

    @cached_property
    def constants(self) -> Kernel | None:
        """The dear parts of a row's term that hold data alone, such as log(y!)."""
        return Kernel(list(self._constants), self.data, threads=1) if self._constants else None

    @cached_property
    def first_order(self) -> Kernel:
        """The sum of the terms, then each row's slope by each predictor."""
        own = self.pieces
        return self._kernel([build("sum", own.loglik), *own.gradient])

    @cached_property
    def second_order(self) -> Kernel:
        """Likewise, and then each row's second derivative for each of the `pairs`."""
        own = self.pieces
        bends = [own.hessian[k][m] for k, m in self.pairs]
        return self._kernel([build("sum", own.loglik), *own.gradient, *bends])

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        hessian = self.pieces.hessian
        every = combinations_with_replacement(range(len(hessian)), 2)
        return [(k, m) for k, m in every if hessian[k][m] is not ZERO]

    def _kernel(self, outputs: Sequence[Node]) -> Kernel:
        arguments = [*self.data, *(x.value for x in self._constants.values())]
        outputs = replace_all(together(outputs), self._constants).args
        return Kernel(outputs, [*arguments, *self._model.parameters], threads=1)

    @cached_property
    def _constants(self) -> dict[Node, Node]:
        moves = mentions(self._model.parameters)
        parts = (arg for node in postorder(self.pieces.loglik) if moves(node) for arg in node.args)
        found = [x for x in dict.fromkeys(parts) if not moves(x) and x.op not in CONDITIONS]
        dear = [x for x in found if names(x) and sum(map(cost, postorder(x))) > _DEAR]
        return {part: symbol(f"#constant{k}") for k, part in enumerate(dear)}


class Blocks:
    """A regression on one data set. The number of threads never changes a result."""

    def __init__(
        self,
        regression: Regression,
        arrays: Columns,
        columns: Columns,
        threads: int | None,
    ) -> None:
        self.regression, self._data, self._threads = regression, (arrays, columns), threads
        rows = len(next(iter(arrays.values())))
        step = min(max(_BLOCK_CELLS // regression.width, _BLOCK_ROWS[0]), _BLOCK_ROWS[1])
        step = -(-rows // -(-rows // step))
        self._ranges = [slice(first, min(first + step, rows)) for first in range(0, rows, step)]
        self._cells = rows * regression.width
        # Memory is taken only where it is written, and more cheaply in one piece.
        is_kept = self._cells <= _MOST_KEPT
        self._rooms = [np.empty(rows * d.width) if is_kept else None for d in regression.designs]
        self._kept: dict[int, tuple[list[Tall], list[Array]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Blocks, (self.regression, *self._data, self._threads)

    def first_order(self, theta: Array) -> tuple[float, Array]:
        sums = partial(self._sums, self.regression.first_order, theta)
        value, *parts = self._summed(sums, self._cells)
        return value, self._gradient(parts)

    def second_order(self, theta: Array) -> tuple[float, Array, Array]:
        regression, places = self.regression, self.regression.places
        work = self._cells * (1 + regression.size / _COLUMNS_PER_PASS)
        value, *parts = self._summed(partial(self._sums, regression.second_order, theta), work)
        hessian = np.zeros((regression.size, regression.size))
        for (k, m), block in zip(regression.pairs, parts[len(places) :], strict=True):
            hessian[_crossed(places[k], places[m])] += block
            if k != m:
                hessian[_crossed(places[m], places[k])] += block.T
        return value, self._gradient(parts), hessian

    def scores(self, theta: Array) -> Iterator[Array]:
        """Each row's gradient, in blocks shaped (parameters, rows)."""
        regression = self.regression
        for rows in self._ranges:
            designs, (_, *slopes) = self._run(regression.first_order, theta, rows)
            scores = np.zeros((regression.size, rows.stop - rows.start))
            for place, design, slope in zip(regression.places, designs, slopes, strict=True):
                scores[place] += np.transpose(design) * slope
            yield scores

    def terms(self, theta: Array) -> Array:
        kernel = self.regression.terms
        return np.concatenate([self._run(kernel, theta, rows)[1][0] for rows in self._ranges])

    def rounding_error(self, theta: Array) -> float:
        """Of a row's term, on average over the first block."""
        own, rows = self.regression.pieces, self._ranges[0]
        order, arguments = self.regression.terms.names, self._inputs(theta, rows)[1]
        return gauge(own)(dict(zip(order, arguments, strict=True)), rows.stop)

    def _summed(self, sums: Callable[[slice], list[Any]], work: float) -> list[Any]:
        def share(ranges: list[slice]) -> list[Any]:
            return _added(map(sums, ranges))

        if work < _SHARED_CELLS:
            return share(self._ranges)
        shares = [self._ranges[k::_SHARES] for k in range(min(_SHARES, len(self._ranges)))]
        if (workers := self._threads or cores.available()) == 1:
            return _added(map(share, shares))
        with ThreadPoolExecutor(workers, initializer=partial(np.seterr, all="ignore")) as pool:
            return _added(pool.map(share, shares))

    def _sums(self, kernel: Kernel, theta: Array, rows: slice) -> list[Any]:
        """The value, each predictor's gradient, and each pair's Hessian if the kernel has bends."""
        designs, (value, *slopes) = self._run(kernel, theta, rows)
        sums = [value, *map(matmul, slopes, designs)]
        if bends := slopes[len(designs) :]:
            pairs = zip(self.regression.pairs, bends, strict=True)
            sums += [weighted_product(designs[k], bend, designs[m]) for (k, m), bend in pairs]
        return sums

    def _gradient(self, parts: list[Array]) -> Array:
        gradient = np.zeros(self.regression.size)
        for place, part in zip(self.regression.places, parts, strict=False):
            gradient[place] += part
        return gradient

    def _run(self, kernel: Kernel, theta: Array, rows: slice) -> tuple[list[Tall], Any]:
        designs, arguments = self._inputs(theta, rows)
        return designs, kernel(*arguments)

    def _inputs(self, theta: Array, rows: slice) -> tuple[list[Tall], list[Any]]:
        regression = self.regression
        designs, data = self._kept.get(rows.start) or self._gather(rows)
        predictors = [
            theta[place].item() if is_lone else design @ theta[place]
            for place, design, is_lone in zip(
                regression.places, designs, regression.is_lone, strict=True
            )
        ]
        return designs, [*data, *predictors]

    def _gather(self, rows: slice) -> tuple[list[Tall], list[Array]]:
        regression, columns = self.regression, self._data[1]
        matrices = []
        for design, room in zip(regression.designs, self._rooms, strict=True):
            cells = slice(rows.start * design.width, rows.stop * design.width)
            matrices.append(design(*self._data, rows, None if room is None else room[cells]))
        data = [np.ascontiguousarray(columns[name][rows]) for name in regression.data]
        data += regression.constants(*data) if regression.constants else ()
        found = [matrices[i] for i in regression.design_of], data
        if self._cells <= _MOST_KEPT:
            self._kept[rows.start] = found
        return found


def _added(parts: Iterator[list[Any]]) -> list[Any]:
    total = next(parts)
    for part in parts:
        for i, term in enumerate(part):
            total[i] += term
    return total


def _as_slice(places: list[int]) -> Any:
    step = places[1] - places[0] if places[1:] else 1
    is_even = places == list(range(places[0], places[-1] + 1, step))
    return slice(places[0], places[-1] + 1, step) if is_even else np.array(places)


def _crossed(rows: Any, columns: Any) -> Any:
    has_slice = isinstance(rows, slice) or isinstance(columns, slice)
    return (rows, columns) if has_slice else np.ix_(rows, columns)
