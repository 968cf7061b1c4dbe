"""Finds the noise in squared readings, and recovers the mixtures from under it.

The readings x are scaled to a mean of 1, so that the mixtures u have about unit variance.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import signal

from derivs.bss import starts
from derivs.bss.smoothing import Smoother
from derivs.bss.squares import beam, signs
from derivs.estimate.optimise.descent import Array

LOUDEST = 0.4  # of the readings' spread; a higher floor is taken for rough sources
_ROUNDS, _LAST_ROUNDS = 12, 40  # of EM
_SEARCHES = 4  # for the signs from one start, at most
_STRETCHES = 3  # of the record; each gives a start
_EVIDENT = 10.0  # nats by which one account of the readings must beat another


class Found(NamedTuple):
    cost: float
    smoother: Smoother
    u: Array


def floor(x: Array) -> Array:
    """Each channel's noise at most: the level of the top quarter of its spectrum."""
    powers = signal.periodogram(x, window="blackmanharris")[1]
    return np.sqrt(powers[:, -(powers.shape[1] // 4 + 1) :].mean(axis=1, keepdims=True) / 2)


def restore(smoother: Smoother, x: Array) -> Array:
    """The mixtures. One overall sign is unknowable; the first sensor's mean is made positive."""
    u = smoother.smooth(x, _signed(smoother, x).u)
    return u if u[0].sum() >= 0 else -u


def turns(smoother: Smoother, x: Array) -> Array:
    """The times from which the mixtures may be upside down."""
    return _signed(smoother, x).turns


def learn(
    x: Array, u: Array, order: int, noise: Array | None, rng: np.random.Generator
) -> tuple[Smoother | None, bool]:
    """A smoother for x, unless it is better taken as exact; and whether the signs are in doubt.

    u is the roots of x, with the signs that were found without regard to noise.
    """
    taps = starts.prediction_error(u, order)
    is_free = noise is None
    levels = floor(x) if noise is None else noise
    if is_free and np.any(levels > LOUDEST * x.std(axis=1, keepdims=True)):
        return None, False
    smoother, u = Smoother(_square, np.eye(len(x)), levels, taps).improved(
        x, u, _ROUNDS, rng, is_free
    )
    exact = (x.shape[1] - order) * (len(x) / 2 - np.linalg.slogdet(taps[0]).logabsdet)
    if is_free and _signed(smoother, x).cost > exact - _EVIDENT:
        return None, False

    def searched(start: Smoother) -> Found:
        found = Found(np.inf, start, u)
        for _ in range(_SEARCHES):
            roots, cost, _ = _signed(found.smoother, x)
            if cost > found.cost - _EVIDENT:
                return found._replace(cost=min(cost, found.cost))
            found = Found(cost, *found.smoother.improved(x, roots, _ROUNDS, rng, is_free))
        return found

    # Where a sensor is upside down for a stretch, the taps suit neither way: learn on parts.
    draw = u[:, : len((errors := smoother.errors(x, u, rng)).T)] + errors
    parts = [starts.prediction_error(part, order) for part in np.array_split(draw, _STRETCHES, 1)]
    found = [searched(replace(smoother, taps=taps)) for taps in (smoother.taps, *parts)]
    best, *rivals = sorted(found, key=lambda one: one.cost)
    is_doubtful = any(
        r.cost < best.cost + _EVIDENT and not signs.agree(best.u, r.u) for r in rivals
    )
    return best.smoother.improved(x, best.u, _LAST_ROUNDS, rng, is_free)[0], is_doubtful


def _square(u: Array) -> tuple[Array, Array]:
    return u * u, 2 * u


def _signed(smoother: Smoother, x: Array) -> beam.Signed:
    """A root's error is σ/2|u|, and near zero it has a variance of about σ/2."""
    x, noise = x.clip(0), smoother.noise
    return beam.best_signs(smoother.taps, np.sqrt(x), noise**2 / (4 * x + 2 * noise))
