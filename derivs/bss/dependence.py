"""Tests whether separated sources, shaped (sources, samples), still depend on each other."""

from functools import lru_cache

import numpy as np
from scipy import stats

from derivs.bss.system import lagged
from derivs.estimate.optimise.descent import Array

_ENOUGH = 8192  # samples to measure a correlation on
_RANKED = 5000  # samples for the rank test; more would find dependence too slight to matter
FEWEST_RANKED = 200
_DEGREE = 10  # of the polynomials in the ranks
_CHANCE = 0.01  # that independent sources reach the rank test's bound
_CLOSEST_PAIRS = 3  # only these are compared with their own shifts
_NEAR_SHIFTS = 0.05  # the share of the shifts, each way, that may keep some of the dependence
_MARGIN = 1.15  # on the rank test's bound
_RANK_BLUR, _SIZE_BLUR = 0.2, 0.4  # in standard deviations, each way; they hide a leak of −20 dB
_BLUR_SEED = 0x9E3779B9  # not one that a simulated source is likely to share
_DEPENDENT = 0.18  # a correlation of values or sizes
_LEAST_ECHO, _SAME_TONE = 0.1, 0.5  # correlations at a delay
_SAME_JUMPS = 0.5  # a correlation of their sizes
_PERIODIC = 0.8  # an autocorrelation, one period on
_SAMPLES_PER_LAG = 10
_SURE_OF_ECHO = 6.0  # standard deviations, for the best of many delays
_DOMINANT = 0.8  # of a channel's variance
_SKEWED, _BODY = 0.5, 3.0  # a skewness; within so many standard deviations
_SURE = 5.0  # standard deviations


def are_dependent(y: Array, innovations: Array | None = None) -> bool:
    """Whether one source tells enough of another, now or later, to show a poor separation.

    Slow drifts can be alike by accident, so the rank test must hold of any `innovations` too.
    """
    ranked = [y] if innovations is None else [y, innovations]
    values = np.tanh(_blurred(y, _SIZE_BLUR))
    return (
        vary_together(y, _DEPENDENT)
        or _have_echoes(values)
        or _have_echoes(values * values)
        or _share_a_tone(y)
        or (innovations is not None and _jump_together(y, innovations))
        or all(rank_dependence(_blurred(rows, _RANK_BLUR)) > _MARGIN for rows in ranked)
    )


def vary_together(y: Array, least: float) -> bool:
    """Whether the values or sizes of two sources correlate, now or within two samples."""
    now, *past = lagged(np.tanh(_blurred(y, _SIZE_BLUR)), 3)
    return are_correlated([now, now * now, *past], least, _SURE)


def _blurred(y: Array, width: Array | float) -> Array:
    """Standardised, plus noise: else the least leak would show in a source with a sharp peak."""
    y = y[:, :_ENOUGH]
    y = (y - y.mean(axis=1, keepdims=True)) / (y.std(axis=1, keepdims=True) + np.finfo(float).tiny)
    return y + width * np.random.default_rng(_BLUR_SEED).uniform(-1, 1, y.shape)


def rank_dependence(y: Array) -> float:
    """The dependence of the closest pair of sources, as a multiple of what chance reaches.

    It sums the squared correlations of Legendre polynomials in the two sources' ranks. Chance
    is read from circular shifts, which keep each source's own course in time.
    """
    y = y[:, :_RANKED]
    sources, count = y.shape
    if sources < 2 or count < FEWEST_RANKED:
        return 0.0
    features = _polynomials(count)[y.argsort().argsort()].swapaxes(1, 2)
    rows = features.reshape(-1, count)
    sums = ((rows @ rows.T) ** 2).reshape(sources, _DEGREE, sources, -1).sum(axis=(1, 3))
    pairs = np.transpose(np.triu_indices(sources, 1))
    one, many = stats.chi2.isf([_CHANCE, _CHANCE / len(pairs)], _DEGREE**2)
    near = int(_NEAR_SHIFTS * count)
    ratios = []
    for a, b in pairs[np.argsort(-sums[*pairs.T])[:_CLOSEST_PAIRS]]:
        first, second = np.fft.rfft(features[[a, b]])
        shifted = (np.fft.irfft(first[:, None] * second.conj(), count) ** 2).sum(axis=(0, 1))
        ratios.append(sums[a, b] / np.quantile(shifted[near:-near], 1 - _CHANCE))
    return float(max(ratios) * one / many)


@lru_cache(maxsize=1)
def _polynomials(count: int) -> Array:
    """Orthonormal over `count` ranks, and shaped (ranks, degrees)."""
    table = np.polynomial.legendre.legvander(np.linspace(-1, 1, count), _DEGREE)
    return np.linalg.qr(table).Q[:, 1:].astype(np.float32)


def fill_two(z: Array, y: Array) -> Array:
    """Which of the outputs y make up most of two channels of z, or more."""
    shares = np.corrcoef(z, y)[: len(z), len(z) :] ** 2
    return (shares > _DOMINANT).sum(axis=0) > 1


def are_skewed(y: Array) -> Array:
    """In their bodies: a few spikes skew any sample."""
    return np.abs(stats.skew(_blurred(y, 0.0).clip(-_BODY, _BODY), axis=1)) > _SKEWED


def are_correlated(features: list[Array], least: float, deviations: float) -> bool:
    """Whether features of two sources correlate by `least`, and beyond chance.

    Each feature has a row for each source. Chance reaches so many standard `deviations`.
    """
    rows = np.vstack(features)
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + np.finfo(float).tiny
    source = np.arange(len(rows)) % len(features[0])
    found = np.abs(rows @ rows.T) * (source != source[:, None])
    if found.max() < least:
        return False
    return bool(np.any(found > np.maximum(deviations * _chance(rows), least)))


def _have_echoes(rows: Array) -> bool:
    """Whether two rows correlate beyond chance at some delay."""
    if rows.shape[1] < FEWEST_RANKED:
        return False
    latest = rows.shape[1] // _SAMPLES_PER_LAG
    bounds = np.maximum(_SURE_OF_ECHO * _chance(rows), _LEAST_ECHO)
    return bool(np.any(_closest(rows, np.arange(-latest, latest + 1)) > bounds))


def _jump_together(y: Array, innovations: Array) -> bool:
    """Whether two sources take large steps at the same times, as mixed sawtooth waves do."""
    shares = innovations.std(axis=1, keepdims=True) / y.std(axis=1, keepdims=True)
    steps = np.tanh(shares * _blurred(innovations, _SIZE_BLUR / (shares + np.finfo(float).eps)))
    return are_correlated([steps * steps], _SAME_JUMPS, _SURE)


def _share_a_tone(y: Array) -> bool:
    """Whether two periodic sources are alike at some delay. Chance would excuse any likeness."""
    own = autocorrelations(y)
    has_swung = np.logical_or.accumulate(own < 0, axis=1)
    periodic = y[(has_swung & (own > _PERIODIC)).any(axis=1)]
    return bool(np.any(_closest(periodic, slice(None)) > _SAME_TONE))


def _closest(rows: Array, lags: Array | slice) -> Array:
    """Below the diagonal, each pair's largest correlation at these circular lags."""
    rows = _blurred(rows, 0.0)
    count, spectra = rows.shape[1], np.fft.rfft(rows)
    found = np.zeros((len(rows), len(rows)))
    for i in range(1, len(rows)):
        correlations = np.fft.irfft(spectra[:i] * spectra[i].conj(), count) / count
        found[i, :i] = np.abs(correlations[:, lags]).max(axis=1)
    return found


def _chance(rows: Array) -> Array:
    """The standard deviation of each pair's correlation, by Bartlett's formula."""
    own = autocorrelations(rows)
    return np.sqrt(np.maximum(1 + 2 * own @ own.T, 1) / rows.shape[1])


def autocorrelations(rows: Array) -> Array:
    """At lags 1, 2 and so on, along the last axis."""
    rows = rows[..., :_ENOUGH] - rows[..., :_ENOUGH].mean(axis=-1, keepdims=True)
    count = rows.shape[-1]
    covariances = np.fft.irfft(np.abs(np.fft.rfft(rows, 2 * count)) ** 2)[..., : count // 8]
    return covariances[..., 1:] / (covariances[..., :1] + np.finfo(float).tiny)
