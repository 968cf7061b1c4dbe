"""Finds how many sources some channels hold, and the principal components that carry them."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from derivs.bss.system import mixing_matrix
from derivs.errors import InputError
from derivs.estimate.optimise.descent import Array

_EMPTY = 1e-11  # a variance of standardised channels that rounding to 7 digits can leave
_ROUNDING = 3.0  # a variance within so many times that of rounding is empty too
_FINE = 0.015  # of a channel's range; values on a coarser grid may be exact
_DIGITS = (4, 5, 6)  # significant ones, as programs print them
_AUDIBLE = 1.5  # times the variance of the declared noise
_SEEN = 5000  # samples that grids and shapes are judged on
_ON_GRID = 0.01  # of a step
_FEWEST_IN_FLOOR = 3  # one or two weak components are common in a plain mixture
_LEAST_GAP, _UNLIKELY_GAP = 2.0, 1e4
_CHANCE = 1e-4  # of taking white Gaussian noise for a signal
_FAINT = 0.03  # of one channel's variance, summed over the channels
_MISFIT = 1e-3  # a variance that the errors of compensators can leave
_CLEAR = 10.0  # a ratio of variances
_FEWEST_FOUND = 2  # sources; a weak second one is not taken for noise


class Components(NamedTuple):
    basis: Array  # (kept, channels); takes the channels to signals of unit variance
    noise: Array | None = None  # each channel's, if the components left out show it


def principal(x: Array, count: int | None, rounding: Array, noise: Array | None) -> Components:
    """`count` components of standardised x. By default, all but the empty ones and the noise.

    `rounding` and the declared `noise` are each channel's standard deviations.
    """
    variances, directions = _spectrum(x)
    is_full = variances > np.maximum(_EMPTY, _ROUNDING * directions**2 @ rounding**2)
    variances, directions = variances[is_full], directions[is_full]
    refuse_above(count, len(variances), len(x))
    basis = directions / np.sqrt(variances)[:, None]
    if count is None:
        counts = _before_gaps(variances)
        if noise is not None:
            is_heard = variances > _AUDIBLE * directions**2 @ noise**2
            counts.insert(0, 1 + int(max(np.flatnonzero(is_heard), default=0)))
        floors = (k for k in counts if k < len(basis) and _is_noise(basis[k:] @ x[:, :_SEEN]))
        count = next(floors, len(basis))
    if count == len(x):
        return Components(np.eye(count))
    if count == len(basis) or not _is_noise(basis[count:] @ x[:, :_SEEN]):
        return Components(basis[:count])
    shares = directions[count:] ** 2
    levels = np.sqrt(variances[count:] @ shares / (shares.sum(axis=0) + _EMPTY))
    return Components(basis[:count], levels)


def rounding_errors(x: Array) -> Array:
    """Each channel's standard deviation from rounding to a grid, or to a few significant digits."""
    rows = x[:, :_SEEN]
    steps = np.array([[_grid_step(row), _digit_step(row)] for row in rows])
    steps[steps > _FINE * np.ptp(rows, axis=1, keepdims=True)] = 0
    return steps.max(axis=1) / np.sqrt(12)  # the errors are uniform within a step


def strongest_left_out(x: Array, sources: Array) -> Array:
    """The strongest component of x that the sources leave, as a row; none if it is slight."""
    x = stats.zscore(x, axis=1)
    rest = x - np.linalg.lstsq(sources.T, x.T)[0].T @ sources
    variances, directions = _spectrum(rest)
    return directions[: int(variances[0] > _MISFIT)] @ rest


def of_compensated(z: Array, count: int | None) -> Array:
    """The basis of `count` components of centred z. By default, all but those of misfit alone."""
    spreads = z.std(axis=1)
    variances, directions = _spectrum(z / spreads[:, None])
    count = count or max(int(np.sum(variances > _MISFIT)), _FEWEST_FOUND)
    return directions[:count] / np.sqrt(np.maximum(variances[:count, None], _EMPTY)) / spreads


def refuse_above(count: int | None, rank: int, channels: int) -> None:
    if count is not None and count > rank:
        cause = f"it is {count}, above the rank of the {channels} channels, which is {rank}"
        raise InputError(cause, f"Give at most {rank}, or omit it.", "n_components")


def above_errors(u: Array, errors: Array) -> int:
    """How many directions of u stand clear of a draw of its errors."""
    ratios = np.linalg.eigvals(np.linalg.solve(np.cov(errors), np.cov(u))).real
    return max(int(np.sum(ratios > _CLEAR)), _FEWEST_FOUND)


def faint_noises(unmixing: Array, x: Array) -> list[int]:
    """The outputs that are faint and white. If Gaussian too, they are a floor too small to show."""
    y = unmixing @ x
    energies = (mixing_matrix(unmixing, x) ** 2).sum(axis=0) * y.var(axis=1)
    noises = [int(i) for i in np.flatnonzero(energies < _FAINT) if _is_white(y[[i], :_SEEN])]
    return noises if len(y) - len(noises) >= _FEWEST_FOUND else []


def _spectrum(x: Array) -> tuple[Array, Array]:
    """The principal variances, largest first, and their directions as rows."""
    variances, directions = np.linalg.eigh(x @ x.T / x.shape[1])
    return variances[::-1], directions.T[::-1]


def _grid_step(values: Array) -> float:
    """The spacing of a grid that the values lie on, or else 0."""
    gaps = np.sort(np.diff(np.unique(values)))
    if not len(gaps):
        return 0.0
    return float(gaps[0]) if _are_whole(gaps[: len(gaps) // 2 + 1] / gaps[0]) else 0.0


def _digit_step(values: Array) -> float:
    """The root mean square worth of the last digit, if the values have few; or else 0."""
    values = np.abs(values[np.abs(values) > np.finfo(float).tiny])
    if not len(values):
        return 0.0
    units = 10 ** np.floor(np.log10(values))
    for digits in _DIGITS:
        if _are_whole(values / units * 10 ** (digits - 1)):
            return float(np.hypot.reduce(units) / np.sqrt(len(units)) / 10 ** (digits - 1))
    return 0.0


def _are_whole(numbers: Array) -> bool:
    return bool(np.abs(numbers - numbers.round()).max() < _ON_GRID)


def _before_gaps(variances: Array) -> list[int]:
    """The counts of components that stand clear of the rest, the clearest first.

    The weakest components of many sources look Gaussian too. But the chance that a random
    mixing leaves k of them below a gap g falls about as g^(−k²/2).
    """
    counts = np.arange(1, len(variances) - _FEWEST_IN_FLOOR + 1)
    gaps = variances[counts - 1] / variances[counts]
    is_clear = gaps > np.maximum(_LEAST_GAP, _UNLIKELY_GAP ** (2 / (len(variances) - counts) ** 2))
    return counts[is_clear][np.argsort(-gaps[is_clear])].tolist()


def _is_white(rows: Array) -> bool:
    rows = stats.zscore(rows, axis=1)
    correlations = np.vecdot(rows[:, 1:], rows[:, :-1]) / rows.shape[1]
    return bool(rows.shape[1] * correlations @ correlations < stats.chi2.isf(_CHANCE, len(rows)))


def _is_noise(rows: Array) -> bool:
    """Whether they are white, and Gaussian by the test of Jarque and Bera."""
    statistic = stats.jarque_bera(rows, axis=1).statistic.sum()
    return _is_white(rows) and bool(statistic < stats.chi2.isf(_CHANCE, 2 * len(rows)))
