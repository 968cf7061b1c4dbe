"""Bounds the noise in data that were fitted as exact, by how sharply their sources end.

Normal noise of deviation σ keeps any two quantiles at least as far apart as its own are.
"""

from functools import lru_cache
from statistics import NormalDist

import numpy as np

from derivs.compiled.kernels import pieces
from derivs.data.tables import Array
from derivs.estimate.problem import Problem
from derivs.estimate.programs import Programs
from derivs.formula.functions import sqrt
from derivs.formula.graph import ONE, ZERO, add_all, symbol
from derivs.formula.variables import as_written
from derivs.model.calculus import linear
from derivs.model.calculus.differentiation import derivative
from derivs.native.kernel import Kernel

_RANKS = ((1, 12), (4, 30), (15, 80))  # from an end, of the quantiles that are compared
_ROWS_PER_RANK = 3
_MOST_ROWS = 100_000


def spreads(problem: Problem) -> list[float]:
    """Each observation's deviation, unless a few wild rows or long tails make most of that."""
    columns = problem.sample(_MOST_ROWS).columns
    found = []
    for name in problem.model.observations:
        first, third = np.quantile(columns[name], [0.25, 0.75])
        found.append(float(min(columns[name].std(), third - first or np.inf)))
    return found


def highest_level(problem: Problem, theta: Array) -> tuple[float, float]:
    """The most noise that the ends allow, as a share of each observation's spread.

    Also how much that would blur the sources, as a share of theirs.
    """
    problem = problem.sample(_MOST_ROWS)
    values, level, gain = problem.values(theta), np.inf, 0.0
    blurs = _blurs(problem.programs)(*values.values(), *spreads(problem))
    for name, blur in zip(problem.model.sources, blurs, strict=True):
        is_known = np.isfinite(values[name] + blur)
        source, blur = values[name][is_known], np.broadcast_to(blur, problem.rows)[is_known]
        if not (ranks := [r for r in _RANKS if _ROWS_PER_RANK * r[1] <= len(source)]):
            continue
        ends = [_smallest(sign * source, ranks[-1][1]) for sign in (1, -1)]
        for first, last in ranks:
            low, high = (NormalDist().inv_cdf(rank / len(source)) for rank in (first, last))
            for rows in (end[first - 1 : last] for end in ends):
                level = min(level, np.ptp(source[rows]) / (high - low) / np.median(blur[rows]))
        gain = max(gain, np.median(blur) / source.std())
    return float(level), float(level * gain)


def _smallest(values: Array, count: int) -> np.ndarray:
    """Their rows, in order."""
    rows = np.argpartition(values, count)[:count]
    return rows[np.argsort(values[rows])]


def broadening(problem: Problem, theta: Array) -> float:
    """The score test for noise on a source with a declared density, in standard errors."""
    problem = problem.sample(_MOST_ROWS)
    bends = _bends(problem.programs)(*problem.values(theta).values())
    return max((np.nansum(x) / np.sqrt(np.nansum(np.square(x)) + 1e-300) for x in bends), default=0)


@lru_cache(maxsize=32)
def _bends(programs: Programs) -> Kernel:
    """p″/p of each declared density p, which is how fast its logarithm grows as it is blurred."""
    found = []
    for source, density in programs.model.densities.items():
        slope = derivative(as_written(density), {source: ONE})
        found.append(slope * slope + derivative(slope, {source: ONE}))
    return programs.kernel(found)


@lru_cache(maxsize=32)
def _blurs(programs: Programs) -> Kernel:
    """Each source's deviation, if each observation had noise as large as its spread."""
    matrix = pieces(programs.model).jacobian_matrix
    sizes = [symbol(f"#spread{i}") for i in range(len(matrix))]
    moves = [
        linear.solve(matrix, [size if other is size else ZERO for other in sizes]) for size in sizes
    ]
    blurs = (sqrt(add_all(move * move for move in own)) for own in zip(*moves, strict=True))
    return programs.kernel(blurs, [size.value for size in sizes])
