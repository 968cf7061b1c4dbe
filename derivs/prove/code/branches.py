"""Lists the branches of formulas, and finds points on every side of their conditions."""

import math
import time
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from derivs.formula.domain import Domain, Interval
from derivs.formula.functions import requirement, unfold
from derivs.formula.graph import TRUE, ZERO, Node, build, contains, names, plain, postorder, where
from derivs.formula.operations import SUMS
from derivs.formula.points import boundaries
from derivs.prove.code.calling import Floats
from derivs.prove.code.rounding import FloatProgram
from derivs.prove.decision import Decision, decide

# Far enough for `exp` to overflow, and near enough for libraries to keep their accuracy.
TAILS = (0, 0.0013, 31.7, 811.3)
_KINKED = ("max", "min", "abs", "sign")
_MOST_LINES, _MOST_CELLS, _MOST_CROSSINGS = 48, 100, 24
# Each round cuts the step across a seam into this many, until the floats run out.
_PARTS, _ROUNDS = 32, 14
_SIZES = np.concatenate([np.geomspace(1.3e-15, 1.3e15, 121), np.arange(1, 41) / 4])
# Untidy, since truncation to integers does not show at whole numbers.
_DEPTHS = (0.381966011, 0.071349877)


def branches(root: Node) -> list[Node]:
    """For each side of each choice or kink, the condition under which the result depends on it."""
    reach, found = {root: TRUE}, []
    for node in reversed(postorder(root)):
        ways = [reach[node]] * len(node.args)
        if node.op == "where":
            ways[1:] = reach[node] & node.args[0], reach[node] & ~node.args[0]
            found += ways[1:]
        elif node.op in _KINKED:
            left, right = (*node.args, ZERO)[:2]
            found += reach[node] & (left < right), reach[node] & (left > right)
        for arg, way in zip(node.args, ways, strict=True):
            known = reach.get(arg, way)
            reach[arg] = way if known is way else TRUE if TRUE in (known, way) else known | way
    return list(dict.fromkeys(found))


def settle(conditions: Sequence[Node], domain: Domain, seconds: float) -> Iterator[Decision]:
    """A job for the worker: prove that each condition never holds, or find where it does."""
    deadline = time.monotonic() + seconds
    for condition in conditions:
        count = where(condition, 1, 0)
        yield decide(
            build("sum", count) if contains(count, *SUMS) else count, ZERO, domain, deadline
        )


def around_seams(roots: Sequence[Node], domain: Domain, starts: Sequence[Floats]) -> list[Floats]:
    """Points in each cell that the formulas' comparisons and domains cut out, and on the seams.

    It moves one variable at a time, from the starts and then from each new cell that it meets.
    """
    cells = _Cells(roots, domain)
    found: dict[bytes, list[Floats]] = {}
    lines: set[tuple[object, ...]] = set()
    queue = list(starts[:1])
    for base in chain(queue, starts[1:3]):
        for name in cells.variables:
            line = (name, *(x for other, x in base.items() if other != name))
            if line in lines or len(lines) >= _MOST_LINES:
                continue
            lines.add(line)
            for cell, values in cells.along(base, name):
                if cell not in found and len(found) < _MOST_CELLS:
                    found[cell] = [{**base, name: x} for x in values]
                    queue += found[cell][:1] * (len(values) > 1)
    return [point for points in found.values() for point in points]


def spread_over(interval: Interval, sizes: Any) -> list[float]:
    """The values of the interval that lie at these distances from 0 and from its ends."""
    low, high = interval.bounds
    anchors = [x for x in (0.0, low, high) if math.isfinite(x)]
    values = [float(x + way * size) for size in sizes for x in anchors for way in (1, -1)]
    values = [float(round(x)) for x in values] if interval.is_whole else values
    ends = [low] * interval.includes_low + [high] * interval.includes_high
    return [x for x in dict.fromkeys(values) if low < x < high or x in ends]


class _Cells:
    """Two points are in one cell if each comparison and each requirement comes out alike."""

    def __init__(self, roots: Sequence[Node], domain: Domain) -> None:
        inside = postorder(*(unfold(plain(root)) for root in roots))
        gaps = [gap for gap in boundaries(*inside) if names(gap)]
        needs = [need for need in dict.fromkeys(map(requirement, inside)) if names(need)]
        self._domain, self._program = domain, FloatProgram([domain.hull, *gaps, *needs])
        self.variables = names(*gaps, *needs)

    def along(self, base: Floats, name: str) -> Iterator[tuple[bytes, list[float]]]:
        """The cells of the domain that a line meets, the nearest first, with values in each."""
        start = base[name]
        line = np.unique([*spread_over(self._domain.intervals[name], [0, *_SIZES]), *base.values()])
        for _ in range(_ROUNDS):
            signs, changes = self._signs(base, name, line)
            nearest = sorted(changes, key=lambda i: abs(line[i] - start))[:_MOST_CROSSINGS]
            steps = [np.linspace(line[i - 1], line[i], _PARTS + 1) for i in nearest]
            if len(finer := np.unique(np.concatenate([line, *steps]))) == len(line):
                break
            line = finer
        signs, changes = self._signs(base, name, line)
        runs = [(i, line[i], line[j - 1]) for i, j in pairwise([0, *changes, len(line)])]
        for i, low, high in sorted(runs, key=lambda run: abs(np.clip(start, *run[1:]) - start)):
            if signs[0, i]:
                values = _within(float(low), float(high), start)
                if name in self._domain.whole_names:
                    values = [float(np.clip(np.rint(values[0]), np.ceil(low), np.floor(high)))]
                yield signs[:, i].tobytes(), values

    def _signs(self, base: Floats, name: str, line: Any) -> tuple[Any, list[int]]:
        values = np.array(
            np.broadcast_arrays(line, *self._program({**base, name: line}))[1:], float
        )
        signs = np.nan_to_num(np.sign(values), nan=2).astype(np.int8)
        return signs, list(np.flatnonzero((signs[:, 1:] != signs[:, :-1]).any(axis=0)) + 1)


def _within(low: float, high: float, start: float) -> list[float]:
    """Values a little way in from the end that is nearer to the start, or the start's own."""
    if high - low <= _PARTS * math.ulp(high):
        return [min((low, high, (low + high) / 2), key=lambda x: len(repr(x)))]
    near = min(max(start, low), high)
    way, room = (1, high - near) if high - near > near - low else (-1, near - low)
    return [near + way * depth * min(room, max(1, abs(near))) for depth in _DEPTHS]
