"""Gives each source enough nodes that finer rules leave the top of the likelihood where it is.

A rule can agree with the next and yet miss a long tail. So each source is first held against three
times its nodes, on a sample of the rows. All the rows then check the choice against the next rule.
"""

import math
from collections.abc import Sequence

import numpy as np

from derivs.data.tables import Array
from derivs.estimate.noise.summits import Remainder, Summit

_COUNTS = (3, 5, 9, 15, 27, 45, 81, 135, 243, 405, 729)
_ROUNDS = 20
_MOST_COUNT, _MOST_NODES = _COUNTS[-3], 4000  # the second is for one row
_SAMPLE_ROWS, _ROWS_PER_SAMPLED_ROW = 500, 16
_ROUGH = 0.2  # the error of the rows' scores, as a share of their spread
# These two are moves of the top, in standard errors.
_SAMPLED_MOVE = 0.5
_STILL = 1.0  # which can be added without a climb
_MOVE_BY_MASS = 3  # for each nat that is missed, over the root of the rows
_CHANCE = 2  # deviations of a sample's mean
_CHEAP, _CHEAP_ERROR = 60_000, 0.1  # nodes of all the rows, below which less error is allowed
_MINOR = 0.25  # of the error allowed
_LEAST_CHECK, _MOST_CHECK = 9, 250  # nodes for a source, if a row then has no more than that


def with_enough_nodes(summit: Summit) -> tuple[Summit, Remainder | None]:
    """Also what the next rule adds, or None if the most nodes allowed are too few."""
    counts, rows = summit.marginal.counts, summit.marginal.problem.rows
    for _ in range(_ROUNDS):
        if summit.unidentified or max(counts) > _MOST_COUNT or math.prod(counts) >= _MOST_NODES:
            break
        is_cheap = rows * math.prod(counts) < _CHEAP and max(counts) < _MOST_COUNT
        errors = _errors(summit, counts) / (_CHEAP_ERROR if is_cheap else 1)
        if (is_coarse := ~(errors < 1)).any():
            counts = _finer(counts, is_coarse)
            continue
        if not (start := summit.with_counts(counts)):
            break
        summit = start.climbed()
        if not summit.is_near(start.theta):
            summit = Summit.at(summit.marginal.anchored(summit.theta), summit.point) or summit
            continue
        if not (finer := summit.with_counts(_check(counts, errors))):
            break
        more = Remainder(finer.value - summit.value, finer.gradient - summit.gradient)
        if np.abs(more.gradient @ summit.axes).max() < _STILL:
            return summit, more
        counts = _finer(counts, errors == errors.max())
    return summit, None


def _check(counts: Sequence[int], errors: Array) -> tuple[int, ...]:
    """The rule that all the rows are held against."""
    matters = errors >= min(_MINOR, errors.max())
    finer = _finer(counts, matters)
    ample = tuple(np.maximum(finer, _LEAST_CHECK * matters).tolist())
    return ample if math.prod(ample) <= _MOST_CHECK else finer


def _finer(counts: Sequence[int], steps: np.ndarray) -> tuple[int, ...]:
    return tuple(_COUNTS[_COUNTS.index(n) + int(k)] for n, k in zip(counts, steps, strict=True))


def _errors(summit: Summit, counts: Sequence[int]) -> Array:
    """That of each source's nodes, as a share of what is allowed."""
    rows = summit.marginal.problem.rows
    sample = summit.marginal.sample(max(_SAMPLE_ROWS, rows // _ROWS_PER_SAMPLED_ROW))

    def terms(rule: Sequence[int]) -> Array:
        """Each row's value, in the units of its scores, and those scores."""
        blocks = sample.with_counts(rule).rows(summit.point)
        return np.hstack([[x.values / math.sqrt(rows), *summit.axes.T @ x.scores] for x in blocks])

    own, found = terms(counts), []
    for steps in 2 * np.eye(len(counts)):
        changes = terms(_finer(counts, steps)) - own
        roughness = changes.std(axis=1) * math.sqrt(rows)
        doubt = _CHANCE * roughness * math.sqrt(rows / sample.problem.rows - 1)
        moves = np.abs(changes.mean(axis=1)) * rows - doubt
        # Mass that the nodes miss biases the top, even before any node is far enough to tell.
        move = np.max([_MOVE_BY_MASS * moves[0], *moves[1:]])
        found.append(np.maximum(roughness.max() / _ROUGH, move / _SAMPLED_MOVE))
    return np.array(found)
