"""Removes sensor noise from signals that are predictable in time.

Hidden signals v follow a vector autoregression, and the sensors read f(A v) plus white Gaussian
noise. With f linearised about the current v, the posterior has a banded precision matrix.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from derivs.bss import starts
from derivs.estimate.optimise.descent import Array

Response = Callable[[Array], tuple[Array, Array]]  # mixtures -> exact readings and their slopes

MOST_SIGNALS = 16  # the work grows as their cube
_SAMPLES_PER_TAP = 10
_BLOCK, _MARGIN = 4096, 256  # samples
_STEPS = 8  # of Gauss-Newton, halved so that they cannot swing about a square's zero
_RIDGE = 1e-3  # a precision for what nothing else fixes; the signals have about unit variance
_ROUNDING = 1e-13  # added to the diagonal, relatively, to keep the precision positive definite
_LEAST_SPARE = 0.05  # of the readings, taken to be left over for judging the noise
_LEAST_NOISE = 1e-7  # of the largest reading; less would be lost to rounding


def can_smooth(signals: Array, order: int) -> bool:
    count, samples = signals.shape
    return order > 0 and count <= MOST_SIGNALS and samples >= _SAMPLES_PER_TAP * count * (order + 1)


@dataclass(frozen=True, eq=False)
class Smoother:
    response: Response
    mixing: Array  # (sensors, signals)
    noise: Array  # (sensors, 1): standard deviations
    taps: Array  # take the signals to white errors of prediction

    def smooth(self, x: Array, v: Array) -> Array:
        """The likeliest signals behind the readings x, from the rough ones v."""
        parts = []
        for first in range(0, x.shape[1], _BLOCK):
            lead = min(first, _MARGIN)
            where = slice(first - lead, first + _BLOCK + _MARGIN)
            part = mean = v[:, where]
            for _ in range(_STEPS):
                before, mean = mean, self._posterior(x[:, where], part)[0]
                if np.allclose(mean, before):  # as at once for linear sensors
                    break
                part = (part + mean) / 2
            parts.append(mean[:, lead : lead + _BLOCK])
        return np.hstack(parts)

    def errors(self, x: Array, v: Array, rng: np.random.Generator) -> Array:
        """A draw of the errors that remain in the smoothed signals v, over the first samples."""
        x, v = x[:, :_BLOCK], v[:, :_BLOCK]
        return _deviation(self._posterior(x, v)[1], rng).reshape(-1, len(v)).T

    def improved(
        self, x: Array, v: Array, rounds: int, rng: np.random.Generator, learn_noise: bool = False
    ) -> tuple[Self, Array]:
        """Stochastic EM: a smoother refitted to draws of the signals, and the smoothed signals."""
        smoother = self
        for _ in range(rounds):
            mean, factor = smoother._posterior(x, v)
            deviation = _deviation(factor, rng).reshape(-1, len(v)).T
            v = (v + mean) / 2
            noise = smoother._noise(x, mean, deviation) if learn_noise else self.noise
            taps = starts.prediction_error(mean + deviation, len(self.taps) - 1)
            smoother = replace(self, noise=noise, taps=taps)
        return smoother, v

    def _noise(self, x: Array, mean: Array, deviation: Array) -> Array:
        """MacKay's update: the residuals' squares, over the readings that the fit leaves spare."""
        readings, slopes = self.response(self.mixing @ mean)
        used = ((slopes * (self.mixing @ deviation) / self.noise) ** 2).mean(axis=1)
        variances = ((x - readings) ** 2).mean(axis=1) / np.maximum(1 - used, _LEAST_SPARE)
        return np.maximum(np.sqrt(variances), _LEAST_NOISE * x.std(axis=1))[:, None]

    def _posterior(self, x: Array, v: Array) -> tuple[Array, Array]:
        """The mean, and the banded Cholesky factor of the precision, sample after sample."""
        count, samples = v.shape
        order = len(self.taps) - 1
        u = self.mixing @ v
        readings, slopes = self.response(u)
        noise = np.maximum(self.noise, _LEAST_NOISE * np.abs(x).max(axis=1, keepdims=True))
        gains = self.mixing[..., None] * slopes[:, None] / noise[..., None]
        target = np.einsum("jit,jt->ti", gains, (x - readings + slopes * u) / noise)

        band = np.zeros((count * (order + 1), samples, count))
        row = np.hstack([*self.taps[::-1]])
        prior = _lower_band(row.T @ row).reshape(len(band), order + 1, 1, count)
        for lag in range(order + 1 if samples > order else 0):
            band[:, lag : samples - order + lag] += prior[:, lag]
        for d in range(count):
            band[d, :, : count - d] += np.einsum("jit,jit->ti", gains[:, d:], gains[:, : count - d])
        band[0] += _RIDGE + _ROUNDING * band[0]
        factor = linalg.cholesky_banded(band.reshape(len(band), -1), lower=True)
        mean = linalg.cho_solve_banded((factor, True), target.ravel())
        return mean.reshape(samples, count).T, factor


def _lower_band(matrix: Array) -> Array:
    """Row d is the d-th diagonal below the main one, filled up with zeros."""
    columns = np.arange(len(matrix))
    return np.vstack([matrix, 0 * matrix])[columns[:, None] + columns, columns]


def _deviation(factor: Array, rng: np.random.Generator) -> Array:
    """A draw with zero mean and the precision that this is the factor of."""
    white = rng.standard_normal((factor.shape[1], 1))
    return linalg.lapack.dtbtrs(factor, white, uplo="L", trans="T")[0]
