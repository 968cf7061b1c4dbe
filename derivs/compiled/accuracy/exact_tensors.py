"""Evaluates single entries of tensors in ball arithmetic, and only what those need."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from flint import arb, arb_mat

from derivs.compiled.accuracy.exact import PRECISIONS, on_reals, rounded
from derivs.formula.balls import Missing, evaluate, working_precision
from derivs.formula.graph import UNDEFINED, Node, symbol, with_args
from derivs.formula.memo import Memo
from derivs.formula.operations import CONDITIONS, CONSTANTS
from derivs.lower.tensors.entrywise import is_leaf
from derivs.lower.tensors.sequences import varies_with_time
from derivs.lower.tensors.sizes import value_of
from derivs.lower.tensors.sources import TIME, axes_of, parts, shape_of, size_of

# A place along each axis, counted from 0.
Entry = tuple[int, ...]
Ball = Any  # or `Missing`


class ExactTensors:
    """Call it with a source or a part of a formula, and one of its entries."""

    def __init__(self, given: Mapping[Node, np.ndarray], lengths: Mapping[Node, int]) -> None:
        self._each = [_Balls(given, lengths, precision) for precision in PRECISIONS]

    def __call__(self, node: Node, entry: Entry) -> float | Missing:
        for balls in self._each:
            with working_precision(balls.precision):
                if (result := rounded(balls.entry(node, entry, 0))) is not Missing.UNKNOWN:
                    return result
        return Missing.UNKNOWN


class _Balls:
    def __init__(
        self, given: Mapping[Node, np.ndarray], lengths: Mapping[Node, int], precision: int
    ) -> None:
        self.given, self.lengths, self.precision = given, lengths, precision
        self._in_step = varies_with_time()
        self._known: dict[tuple[Node, Entry, int], Any] = {}
        # For each recurrence, its terms by member and entry. The last that began is running.
        self._tables: dict[Node, dict[tuple[int, Entry], Ball]] = {}
        self._running: list[dict[tuple[int, Entry], Ball]] = []

    def entry(self, node: Node, entry: Entry, time: int) -> Ball:
        if node.op == "variable":
            value = float(self.given[node][entry])
            return arb(value) if math.isfinite(value) else Missing.UNDEFINED
        if (key := (node, entry, time * self._in_step(node))) not in self._known:
            self._known[key] = self._found(node, entry, time)
        return self._known[key]

    def _found(self, node: Node, entry: Entry, time: int) -> Ball:
        match node.op:
            case "tensor":
                return self._tensor(node, entry, time)
            case "factored":
                return self._matrix(node.args[0], entry, time)
            case "of_matrix":
                return self._of_matrix(node, entry, time)
            case "member":
                return self._table(node.args[0])[node.value, entry]
            case "previous":
                return self._running[-1].get((node.value[0], entry), arb(0))
        at = self._at(_axes(node), entry, time)
        formula, leaves = _cut(node)
        point = {str(k): _as_argument(self._part(leaf, at)) for k, leaf in enumerate(leaves)}
        return evaluate(formula, point, self.precision)

    def _at(self, axes: Sequence[Node], entry: Entry, time: int) -> dict[Node, int]:
        return {**self.lengths, TIME: time, **{i: k + 1 for i, k in zip(axes, entry, strict=True)}}

    def _part(self, node: Node, at: Mapping[Node, int]) -> Ball:
        match node.op:
            case "index" | "size" | "count":
                return arb(at[node])
            case "delta":
                return arb(int(value_of(node.args[0], at) == value_of(node.args[1], at)))
            case "view":
                entry = tuple(value_of(i, at) - 1 for i in node.indices)
                pairs = zip(entry, shape_of(node.args[0]), strict=True)
                exists = all(0 <= k < value_of(size, at) for k, size in pairs)
                return self.entry(node.args[0], entry, at[TIME]) if exists else arb(0)
        return self.entry(node, tuple(at[i] - 1 for i in _axes(node)), at[TIME])

    def _entries(self, sizes: Sequence[Node]) -> Iterator[Entry]:
        return product(*(range(value_of(size, self.lengths)) for size in sizes))

    def _tensor(self, node: Node, entry: Entry, time: int) -> Ball:
        _, axes, summed, kind = parts(node)
        terms: list[Ball] = []
        for rest in self._entries([*map(size_of, summed)]):
            at = self._at(axes + summed, entry + rest, time)
            factors = [self._part(arg, at) for arg in node.args]
            if missing := _missing(factors):
                return missing
            terms.append(math.prod(factors))
        # A peak is only a shift, or a start, so it need not hold the true one.
        return sum(terms) if kind == "sum" else max(term.mid() for term in terms)

    def _matrix(self, source: Node, batch: Entry, time: int) -> Any:
        size = value_of(shape_of(source)[-1], self.lengths)
        cells = [
            self.entry(source, batch + at, time) for at in self._entries(shape_of(source)[-2:])
        ]
        return _missing(cells) or _Matrix(arb_mat(size, size, cells))

    def _of_matrix(self, node: Node, entry: Entry, time: int) -> Ball:
        factored, kind = node.args[0], node.value
        matrix = self.entry(factored, entry[: len(shape_of(factored.args[0])) - 2], time)
        if isinstance(matrix, Missing):
            return matrix
        if kind == "definite":
            return arb(int(np.linalg.eigvalsh(np.array(matrix.cells.tolist(), float))[0] > 0))
        if matrix.inverse is None:
            return Missing.UNDEFINED if matrix.det.is_zero() else Missing.UNKNOWN
        if kind in ("logdet", "det_sign"):
            return abs(matrix.det).log() if kind == "logdet" else matrix.det.sgn()
        if kind == "inverse":
            return matrix.inverse[entry[-2:]]
        *others, i = entry
        right = [self.entry(node.args[1], (*others, k), time) for k in range(matrix.cells.nrows())]
        places = ((i, k) if kind == "solution" else (k, i) for k in range(len(right)))
        return _missing(right) or sum(
            map(arb.__mul__, map(matrix.inverse.__getitem__, places), right)
        )

    def _table(self, loop: Node) -> dict[tuple[int, Entry], Ball]:
        if loop not in self._tables:
            table = self._tables.setdefault(loop, {})
            self._running.append(table)
            for t in range(value_of(loop.value[1], self.lengths))[:: -1 if loop.value[0] else 1]:
                table |= {
                    (k, (t, *entry)): self._settled(self.entry(term, entry, t + 1))
                    for k, term in enumerate(loop.args)
                    for entry in self._entries(shape_of(term))
                }
            self._running.pop()
        return self._tables[loop]

    def _settled(self, ball: Ball) -> Ball:
        """Radii grow exponentially along a recurrence, even where errors die out."""
        is_sharp = isinstance(ball, arb) and ball.rel_accuracy_bits() > self.precision - 40
        return ball.mid() if is_sharp else ball


class _Matrix:
    def __init__(self, cells: Any) -> None:
        self.cells, self.det = cells, cells.det()
        try:
            self.inverse = cells.inv()
        except ZeroDivisionError:
            self.inverse = None


def _missing(balls: Sequence[Ball]) -> Missing | None:
    return next((kind for kind in Missing if any(ball is kind for ball in balls)), None)


def _as_argument(ball: Ball) -> Any:
    return (
        UNDEFINED if ball is Missing.UNDEFINED else arb.nan() if ball is Missing.UNKNOWN else ball
    )


@lru_cache(maxsize=4096)
def _axes(node: Node) -> list[Node]:
    return axes_of(node)


@lru_cache(maxsize=1024)
def _cut(root: Node) -> tuple[Node, list[Node]]:
    """The formula with a symbol for each leaf, and for each part that serves several entries."""
    leaves: list[Node] = []

    def is_cut(node: Node) -> bool:
        return is_leaf(node) or (node.free != root.free and node.op not in CONDITIONS | CONSTANTS)

    def visit(node: Node, args: list[Node]) -> Node:
        if not is_cut(node):
            return on_reals(with_args(node, args))
        leaves.append(node)
        return symbol(str(len(leaves) - 1))

    return Memo(visit, lambda node: () if is_cut(node) else node.args)(root), leaves
