"""Supposes noise where none is declared: normal, and the same share of each column's spread."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from derivs.data.tables import Array
from derivs.estimate.noise.edges import spreads
from derivs.estimate.noise.levels import Scan, scanned
from derivs.estimate.noise.marginal import WILD
from derivs.estimate.noise.modes import Modes
from derivs.estimate.noise.search import laid
from derivs.estimate.problem import Problem
from derivs.estimate.programs import Programs
from derivs.model.model import Model

_LEVEL = "noise__level"
_FIRST_SHARE = 0.1  # of the highest level that the sources' ends allow
_FACTORS = (3, 6, 9, 13)
_GUIDING_ROWS = 1000
_SAMPLE_ROWS, _ROWS_PER_EXTRA_ROW = 10_000, 50


def scan(problem: Problem, theta: Array, level: float) -> Scan | None:
    """From next to no noise, up to about `level`. The level is the last parameter."""
    sample = problem.sample(_SAMPLE_ROWS + problem.rows // _ROWS_PER_EXTRA_ROW)
    if not (start := laid(_noisy(sample, problem), np.append(theta, _FIRST_SHARE * level))):
        return None
    return scanned(start.climbed(held=[len(theta)]), [len(theta)], _FACTORS)


def explains(problem: Problem, theta: Array, level: float, rows: Sequence[int]) -> np.ndarray:
    """For each of these rows, whether noise at this level could have taken it out of range."""
    # The others only guide the search for each row's sources.
    others = problem.sampled_rows(_GUIDING_ROWS)
    part, point = problem.take(np.concatenate([others, rows])), np.append(theta, level)
    return Modes(_noisy(part, problem), point).misses(point)[len(others) :] < WILD


def _noisy(part: Problem, whole: Problem) -> Problem:
    pairs = zip(whole.model.observations, spreads(whole), strict=True)
    columns = {_spread_of(name): np.full(part.rows, spread) for name, spread in pairs}
    return Problem(_programs(whole.programs), {**part.columns, **columns}, part.stage)


def _spread_of(observation: str) -> str:
    return f"{observation}__spread"


@lru_cache(maxsize=32)
def _programs(exact: Programs) -> Programs:
    keys, observations = exact.model.keys, exact.model.observations
    tables = {
        "parameters": keys["parameters"] | {_LEVEL: "(0, oo)"},
        "data": keys["data"] | dict.fromkeys(map(_spread_of, observations), "(0, oo)"),
        "noise": {x: f"normal({x}, {_LEVEL}*{_spread_of(x)})" for x in observations},
    }
    return Programs(Model(**keys | tables), exact.threads)
