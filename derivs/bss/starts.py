"""Finds rough separating filters for compensated signals, by fixed-point methods."""

import numpy as np
from scipy import special, stats

from derivs.bss.system import convolve, frequencies, lagged
from derivs.estimate.optimise.descent import Array

# Quantile functions of unit variance that a mixture may follow before its distortion.
MARGINALS = (
    special.ndtri,
    lambda ranks: special.logit(ranks) * np.sqrt(3) / np.pi,
    lambda ranks: np.arcsin(2 * ranks - 1) / np.sqrt(np.pi**2 / 4 - 2),
    None,  # the readings' own
)
_PEAKEDNESS = 1.5  # the power of a logistic variable that stands for a peaked mixture
_SKEW = 0.5  # the log of the factor by which one of its tails grows and the other shrinks
_SKEW_PATTERNS = 4
_REMIXES, _SHUFFLES = 10, 4
_STEPS = 30  # of FastICA, at most
_LEAST_TURN = 0.01  # a smaller step of FastICA is the last
_RIDGE = 1e-3
_LEAST_EIGENVALUE = 1e-14  # as a share of the largest


def peaked_mixtures(x: Array, rng: np.random.Generator) -> list[Array]:
    """Values that mixtures of spiky or skewed sources may take, in sets shaped like x."""
    logistic = special.logit((np.arange(x.shape[1]) + 0.5) / x.shape[1])
    peaked = np.sign(logistic) * np.abs(logistic) ** _PEAKEDNESS
    patterns = {(0,) * len(x)}
    while len(patterns) <= min(_SKEW_PATTERNS, 2 ** len(x)):
        patterns.add(tuple(rng.choice([-1, 1], len(x))))
    return [peaked * np.exp(np.outer(p, _SKEW * np.tanh(2 * peaked))) for p in sorted(patterns)]


def one_sided(z: Array) -> Array:
    """Values that mixtures of positive sources may take, if z is about their logarithm."""
    exponential = -np.log((np.arange(z.shape[1]) + 0.5) / z.shape[1])
    return np.outer(np.copysign(1, -stats.skew(z, axis=1)), exponential)


def remixed(z: Array, unmixing: Array, rng: np.random.Generator) -> Array:
    """z, bent to the marginal laws that it would have if its sources were independent.

    Each round shuffles the sources, mixes them again, and takes the values rank by rank.
    """
    ranks = z.argsort().argsort()
    for _ in range(_REMIXES):
        unmixing = inverse_root(np.cov(unmixing @ z, bias=True)) @ unmixing
        unmixing = by_shapes(z, unmixing[None], 1, steps=1)[0]
        shuffled = rng.permuted(np.tile(unmixing @ z, _SHUFFLES), axis=1)
        values = np.sort(np.linalg.solve(unmixing, shuffled)).reshape(*z.shape, -1).mean(axis=2)
        z = np.take_along_axis(values, ranks, axis=1)
    return z


def fit_predictor(signals: Array, order: int) -> Array:
    """The linear predictor that fits all the rows of `signals` best."""
    now, *past = (window.ravel() for window in lagged(signals, order + 1))
    return np.linalg.lstsq(np.reshape(past, (order, len(now))).T, now)[0]


def prediction_gains(z: Array, order: int) -> Array:
    """The nats that predicting the rows of z jointly gains, at each order from 0 up."""
    now, *past = lagged(z, order + 1)
    parts = np.asarray(np.linalg.qr(np.vstack([*past, now]).T, mode="r"))[:, -len(z) :]
    parts = parts.reshape(order + 1, len(z), len(z))
    errors = np.cumsum((parts.swapaxes(1, 2) @ parts)[::-1], axis=0)[::-1]
    logs = np.linalg.slogdet(errors + _LEAST_EIGENVALUE * errors[0]).logabsdet
    return now.shape[1] / 2 * (logs[0] - logs)


def gaussianised(x: Array) -> Array:
    """Each row with its ranks kept and a normal law: the same whatever its distortion."""
    return special.ndtri((stats.rankdata(x, axis=1) - 0.5) / x.shape[1])


def inverse_root(covariance: Array) -> Array:
    """The symmetric whitening matrix; also of a stack of Hermitian matrices."""
    values, vectors = np.linalg.eigh(covariance)
    values = np.maximum(values, _LEAST_EIGENVALUE * values.max())
    return (vectors / np.sqrt(values)[..., None, :]) @ vectors.conj().swapaxes(-1, -2)


def rotation(rng: np.random.Generator, size: int) -> Array:
    return np.linalg.qr(rng.standard_normal((size, size))).Q


def by_spectra(z: Array, order: int) -> Array:
    """The matrix that decorrelates z at once and, as far as it can, at lags up to `order`."""
    white = inverse_root(z @ z.T / z.shape[1])
    now, *past = lagged(white @ z, order + 1)
    matrices = np.array([now @ window.T + window @ now.T for window in past])
    # The combination of lags in which the sources differ most.
    traceless = matrices - np.trace(matrices, axis1=1, axis2=2)[:, None, None] * np.eye(
        len(z)
    ) / len(z)
    widest = np.linalg.svd(traceless.reshape(order, -1), full_matrices=False).Vh[0]
    return np.linalg.eigh(widest.reshape(len(z), -1)).eigenvectors.T @ white


def whitenings(z: Array, lags: int) -> list[Array]:
    """Frequency responses that whiten z: of minimum, maximum and zero phase."""
    if lags == 1:
        return [inverse_root(z @ z.T / z.shape[1])[None]]
    causal, anticausal = (
        np.fft.rfft(prediction_error(signal, lags // 2), frequencies(lags), axis=0)
        for signal in (z, z[:, ::-1])
    )
    zero_phase = inverse_root(np.linalg.inv(causal.conj().swapaxes(1, 2) @ causal))
    return [causal, anticausal.conj(), zero_phase]


def prediction_error(z: Array, order: int) -> Array:
    """Causal taps that take z to its errors of joint prediction, whitened."""
    now, *past = lagged(z, order + 1)
    design = np.vstack(past)
    coefficients = np.linalg.lstsq(design @ design.T, design @ now.T)[0].T
    error = now - coefficients @ design
    taps = np.hstack([np.eye(len(z)), -coefficients]).reshape(len(z), -1, len(z)).swapaxes(0, 1)
    return inverse_root(error @ error.T / error.shape[1]) @ taps


def by_shapes(z: Array, response: Array, lags: int, steps: int = _STEPS) -> Array:
    """Taps that make the outputs as far from Gaussian as a lossless turn of `response` can.

    FastICA's symmetric iteration, at each frequency, with each output's own contrast.
    """
    size = frequencies(lags)
    shifts = np.arange(lags) - lags // 2
    turns = np.arange(-(lags // 3), lags // 3 + 1)
    for _ in range(steps):
        y = convolve(np.fft.irfft(response, size, axis=0)[shifts], z)
        contrast, gain = _contrast(y)
        middle = contrast[:, turns[-1] : y.shape[1] - turns[-1]]
        update = np.zeros((size, len(z), len(z)))
        update[turns] = [middle @ w.T / w.shape[1] for w in lagged(y, len(turns))]
        # The diagonal is the same in expectation as this, and cannot change sign.
        np.fill_diagonal(update[0], gain)
        left, _, right = np.linalg.svd(np.fft.rfft(update, axis=0) if lags > 1 else update)
        turn = left @ right
        response = turn @ response
        if np.abs(turn - np.eye(len(z))).mean(axis=0).max() < _LEAST_TURN:
            break
    taps = np.fft.irfft(response, size, axis=0)
    peaks = (taps**2).sum(axis=2).argmax(axis=0)
    return np.stack([taps[(shifts + peak) % size, i] for i, peak in enumerate(peaks)], axis=1)


def _contrast(y: Array) -> tuple[Array, Array]:
    """The non-Gaussian part of each row's score, by score matching, and minus its mean slope."""
    y = (y - y.mean(axis=1, keepdims=True)) / y.std(axis=1, keepdims=True)
    bump = np.exp(-y * y / 2)
    features = np.stack([bump, y * bump], axis=1)
    means = features.mean(axis=2)
    along_y = np.vecdot(features, y[:, None]) / y.shape[1]
    slopes = np.stack([-means[:, 1], means[:, 0] - along_y[:, 1]], axis=1) - along_y
    features -= means[..., None] + along_y[..., None] * y[:, None]
    gram = features @ features.swapaxes(1, 2) / y.shape[1] + _RIDGE * np.eye(2)
    weights = np.linalg.solve(gram, slopes[..., None]).swapaxes(1, 2)
    return -(weights @ features)[:, 0], np.vecdot(weights[:, 0], slopes)
