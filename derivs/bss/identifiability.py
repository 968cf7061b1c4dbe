"""Says what the data leave undetermined about a fitted system."""

from dataclasses import replace

import numpy as np
from scipy import optimize, stats
from scipy.sparse.csgraph import connected_components

from derivs.bss import dependence, starts
from derivs.bss.search import Candidate, excerpt
from derivs.bss.splines import Compensator
from derivs.bss.system import System, convolve, innovate, mixing_taps
from derivs.estimate.optimise.descent import Array

_CHANCE = 1e-5  # of taking equal spectra for different ones
_PLAIN = 0.08  # nats a sample: a shape this far from Gaussian counts, however slow the signal
_UNMIXED = 0.98  # of the energy
_RARE, _SPIKY = 500, 0.25  # one sample in so many; the share of the variance that those hold
_FITTED = 9.0  # nats that a density gains on Gaussian values by chance
_AMPLE, _SAMPLES_PER_LAG = 8, 10  # the highest order that spectra are compared at
_SLOW = 2.0  # a redundancy that a Markov order would remove


def settle(
    candidates: list[Candidate], x: Array, is_dependent: bool, tie: float
) -> tuple[System, list[str]]:
    """The best system, with what the data cannot fix set by convention, and the doubts.

    A rival within `tie` nats of the best casts doubt.
    """
    system, _, loss = candidates[0]
    lags, order = len(system.taps), system.predictors.shape[1]
    z = system.compensate(x)
    y = convolve(system.taps, z)
    e = innovate(system.predictors, y)
    gaussian = gaussian_sources(candidates[0], e)
    doubts = []
    if lags > 1 and len(gaussian):
        doubts.append(
            "a source looks Gaussian, so it cannot be identified: the phase of its filter is open"
        )
    ample = _ample_order(y[gaussian], order)
    for group in _of_one_spectrum(y, gaussian, ample) if lags == 1 else []:
        system = _nearest_the_sensors(system, z, group, ample)
        advice = "" if order else " If they differ in spectrum, set a Markov order."
        doubts.append(
            f"{len(group)} sources look Gaussian{' with one spectrum' if order else ''}, so they "
            f"cannot be identified: any rotation of them fits as well, and the one nearest the "
            f"sensors was taken.{advice}".rstrip(".")
        )
    if not doubts and system.compensators and _has_unmixed_source(system, z):
        doubts.append(
            "a source reaches one sensor alone, unmixed, so it cannot be identified: "
            "any increasing function of it fits as well"
        )
    if not doubts and system.compensators and has_spikes(y):
        doubts.append(
            "a few samples hold much of a source's variance. Unless the sources really are spiky, "
            "a compensator has stretched them and the separation has failed: try another seed"
        )
    can_bend = bool(system.compensators) and lags == 1 and len(y) == len(z)
    if not doubts and can_bend and np.any(dependence.fill_two(z, y) & dependence.are_skewed(y)):
        doubts.append(
            "the sources cannot be identified with confidence: a skewed one makes up most of two "
            "channels, so the outputs may be a sum and a ratio of the true sources"
        )
    if not doubts and is_dependent:
        doubts.append(
            "the sources found still depend on each other, so they may not be separated: the "
            "sensors may be noisy, or distort, delay or filter in a way that this model does "
            "not undo"
        )
    rivals = candidates[1:]
    if system.compensators:  # spikes are the mark of faked independence
        rivals = [rival for rival in rivals if not has_spikes(rival.system.sources(x))]
    if not doubts and rivals:
        redundancy = min(map(_redundancy, e))
        if rivals[0].loss < loss + tie * redundancy:
            remedy = (
                "A Markov order" if redundancy > _SLOW and lags == 1 and not order else "More data"
            )
            doubts.append(
                "the sources cannot be identified with confidence: a different separation fits "
                f"almost as well. {remedy} may settle it"
            )
    return system, doubts


def gaussian_sources(candidate: Candidate, e: Array) -> Array:
    """Those whose learned density gains no more over a Gaussian than fitting it would."""
    verdicts = []
    for density, row in zip(candidate.system.densities, e, strict=True):
        gaussian = -len(row) / 2 * np.log(2 * np.pi * np.e * row.var())
        gain = density.terms(row).log_density - gaussian
        chance = _FITTED + candidate.prior.freedom / 2
        is_slight = gain < _PLAIN * len(row) and gain < chance * _redundancy(row)
        verdicts.append(gain < chance or is_slight)
    return np.flatnonzero(verdicts)


def _redundancy(row: Array) -> float:
    """How many correlated samples say as much about shape as one independent sample."""
    return float(1 + 2 * np.sum(np.abs(dependence.autocorrelations(row)) ** 3))


def has_spikes(y: Array) -> bool:
    """Compensators that only fake independence throw the extreme samples far out."""
    energy = np.sort((y - y.mean(axis=1, keepdims=True)) ** 2)
    largest = energy[:, y.shape[1] - y.shape[1] // _RARE :]
    return bool(np.any(largest.sum(axis=1) > _SPIKY * energy.sum(axis=1)))


def _ample_order(y: Array, order: int) -> int:
    """A Markov order, raised until it whitens y. Coloured errors make equal spectra look unlike."""
    if not order or len(y) < 2:
        return order
    y = excerpt(y, runs=1)
    lags = np.arange(min(_AMPLE, y.shape[1] // _SAMPLES_PER_LAG) + 1)
    gains = np.array([starts.prediction_gains(row, lags[-1]) for row in y[:, None]])
    return max(order, int((gains - lags * np.log(y.shape[1])).argmax(axis=1).max()))


def _of_one_spectrum(y: Array, sources: Array, order: int) -> list[Array]:
    """The groups of two or more `sources` that one predictor serves as well as their own."""
    if len(sources) < 2:
        return []

    def log_error(rows: Array) -> float:
        return np.log(innovate(starts.fit_predictor(rows, order), rows).var(axis=1)).sum()

    own = [log_error(y[[i]]) for i in sources]
    # The fit has turned the pair to where their spectra differ most, hence twice the order.
    limit = stats.chi2.isf(_CHANCE, 2 * order) if order else np.inf
    alike = np.eye(len(sources), dtype=bool)
    for a, b in zip(*np.triu_indices(len(sources), 1), strict=True):
        alike[a, b] = y.shape[1] * (log_error(y[sources[[a, b]]]) - own[a] - own[b]) < limit
    count, labels = connected_components(alike, directed=False)
    return [group for label in range(count) if len(group := sources[labels == label]) > 1]


def _nearest_the_sensors(system: System, z: Array, group: Array, order: int) -> System:
    """Turn `group` so that its innovations correlate most with the sensors' own."""
    rows = system.taps[0, group]
    news = innovate(starts.fit_predictor(rows @ z, order), z)
    covariance = news @ news.T
    rows = starts.inverse_root(rows @ covariance @ rows.T) @ rows
    correlations = rows @ covariance / np.sqrt(np.diag(covariance))
    sensors = np.argsort(-(correlations**2).sum(axis=0))[: len(group)]
    left, _, right = np.linalg.svd(correlations[:, sensors])
    taps = system.taps.copy()
    taps[0, group] = (left @ right).T @ rows
    return replace(system, taps=taps)


def _has_unmixed_source(system: System, z: Array) -> bool:
    spreads = convolve(system.taps, z).std(axis=1)
    energy = (mixing_taps(system.taps, z) * spreads / z.std(axis=1)[:, None]) ** 2
    of_sensor, of_source = energy.sum(axis=(0, 2))[:, None], energy.sum(axis=(0, 1))
    return bool(np.any(energy > _UNMIXED * np.maximum(of_sensor, of_source)))


def in_standard_form(system: System, x: Array) -> System:
    """With z and y of unit variance, and source i loudest, and upright, at sensor i."""
    z = system.compensate(x)
    spreads = z.std(axis=1)
    taps = system.taps / convolve(system.taps, z).std(axis=1)[:, None] * spreads
    mixing = mixing_taps(taps, z / spreads[:, None])
    sensors, sources = optimize.linear_sum_assignment((mixing**2).sum(axis=0), maximize=True)
    responses = mixing[:, sensors, sources]
    signs = np.where(responses.max(axis=0) >= -responses.min(axis=0), 1, -1)
    return System(
        tuple(map(Compensator.standardised, system.compensators, x)),
        taps[:, sources] * signs[:, None],
        system.predictors[sources],
        densities=(),  # they were those of the old scales
    )
