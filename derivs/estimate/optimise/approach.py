"""Brings a large regression close to its peak without the Hessian of all its rows.

That Hessian costs as much as many gradients. A sample's is nearly as good a guide.
"""

import numpy as np
from scipy.linalg import blas, lapack

from derivs.data.tables import Array
from derivs.estimate.optimise.ascent import ascend
from derivs.estimate.optimise.descent import descend
from derivs.estimate.problem import Problem

_LEAST_WORK = 1e6  # rows times parameters squared
_CHEAP_WORK = 4e5  # likewise, of a sample
_FEWEST_ROWS, _ROWS_PER_COLUMN = 400, 4  # of the sample that finds the way
_GUIDE_ROWS_PER_COLUMN = 60  # of the one whose Hessian guides the steps on all the rows
_GUIDE_SHARES = 1 / 32, 1 / 4  # of the table: the least and the most
_ROUGH_GAIN = 3  # nats for each parameter, of which a sample's noise makes a half
_STEPS = 40
_MARGIN = 10  # since falling short costs a second Hessian


def is_large(problem: Problem) -> bool:
    work = problem.rows * len(problem.box.low) ** 2
    return work >= _LEAST_WORK and problem.programs.regression is not None


def approach(problem: Problem, theta: Array, gain: float) -> Array:
    """A point from which about `gain` is left, or else `theta`."""
    size, (least, most) = len(theta), (share * problem.rows for share in _GUIDE_SHARES)
    assert problem.programs.regression is not None
    width = max(design.width for design in problem.programs.regression.designs)
    first = max(_FEWEST_ROWS, _ROWS_PER_COLUMN * width)
    second = max(int(min(max(_GUIDE_ROWS_PER_COLUMN * width, least), most)), 2 * first)
    # A guide that costs little finds the way too.
    first = second if second * size**2 < _CHEAP_WORK else first
    guide = problem.sample(second)
    scout, rough = guide.sample(first) if first < second else guide, _ROUGH_GAIN * size
    start, local, is_level = ascend(scout.exact, scout.box, theta, scout.bulk, None, rough)
    if local is None or not is_level:
        return theta
    hessian = local.hessian / scout.rows
    if guide is not scout and guide is not problem:
        if (found := _descended(guide, start, hessian, size)) is not None:
            start = found
        if (local := guide.exact(start)) is None:
            return theta
        hessian = local.hessian / guide.rows
    # A sample may have led away from a peak that rests on other rows.
    if not problem.is_concave and _height(problem, theta) > _height(problem, start):
        start = theta
    found = _descended(problem, start, hessian, gain / _MARGIN)
    # A sample that misses a rare level is no guide.
    if found is None and (local := problem.exact(start)):
        found = _descended(problem, start, local.hessian / problem.rows, gain / _MARGIN)
    return theta if found is None else found


def _descended(problem: Problem, start: Array, mean_hessian: Array, gain: float) -> Array | None:
    factor, failure = lapack.dpotrf(mean_hessian.T * -problem.rows, lower=True, overwrite_a=True)
    if failure:
        return None

    def point(whitened: Array) -> Array:
        return start + blas.dtrsv(factor, whitened, lower=True, trans=True)

    def loss(whitened: Array) -> tuple[float, Array]:
        if (found := problem.slope(point(whitened))) is None:
            return np.inf, 0 * whitened
        return -found[0], blas.dtrsv(factor, -found[1], lower=True)

    found = descend(loss, 0 * start, np.asarray, _STEPS, 0, np.inf, gain)
    end = point(found.point)
    return end if np.isfinite(found.loss) and problem.box.holds(end) else None


def _height(problem: Problem, theta: Array) -> float:
    found = problem.slope(theta)
    return found[0] if found else -np.inf
