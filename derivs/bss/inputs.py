"""Checks a user's signals, and shapes them as (channels, samples)."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from derivs.errors import InputError, LimitError
from derivs.estimate.optimise.descent import Array

FEWEST_SAMPLES = 10
MOST_CHANNELS = 256
_SILENCE = 16  # samples for which every channel stands still
_GLITCH = 100  # times as far out as the usual extremes
_PER_GLITCH, _MOST_GLITCHES = 100, 10  # samples for each glitch that can be found; glitches
_LEAST_KEPT = 1 / 20  # of the samples
_CROWDED = 0.25  # of a channel, filled by one value
_LOUDEST = 2.0  # times a channel's spread; a louder noise is a mistake of units
_USED = 1e-4  # a weight in a linear combination
_MEDIAN_OF = 1000  # samples
_DEPENDENT = 1e-6  # of a channel's spread is left by the others; above float32's rounding


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise InputError(f"it is {value!r}", f"Give a whole number from {least} to {most}.", name)
    return int(value)


def number_or_auto(name: str, value: Any, least: int, most: int) -> int | None:
    """None for "auto"."""
    is_auto = isinstance(value, str) and value == "auto"
    return None if is_auto else whole_number(name, value, least, most)


def source_count(value: Any) -> int | None:
    return None if value is None else whole_number("n_components", value, 1, MOST_CHANNELS)


def noise_levels(estimator: BaseEstimator, noise: Any, x: Array) -> Array | None:
    """The declared standard deviation of each channel's noise."""
    if noise is None:
        return None
    channels = len(x)
    remedy = "Give the noise's standard deviation, in the readings' units: one, or one a channel."
    try:
        levels = np.ravel(noise)
    except ValueError:
        levels = np.array([])
    if levels.dtype.kind not in "iuf" or len(levels) == 0:
        raise InputError(f"it is {noise!r}", remedy, "noise")
    if len(levels) not in (1, channels):
        raise InputError(f"there are {len(levels)} levels for {channels} channels", remedy, "noise")
    for level in levels[~(np.isfinite(levels) & (levels > 0))]:
        raise InputError(
            f"a level must be positive and finite, and one is {level}", remedy, "noise"
        )
    levels, spreads = levels * np.ones(channels), standardise(x)[2]
    for index in np.flatnonzero(levels > _LOUDEST * spreads):
        cause = f"it is {levels[index]:g}, but {channel(estimator, index)} varies by only"
        raise InputError(f"{cause} {spreads[index]:.3g}", remedy, "noise")
    return levels


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    try:
        return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
    except ValueError:
        remedy = "Give a whole number from 0 to 2^32 - 1, a NumPy generator or None."
        raise InputError(f"it is {random_state!r}", remedy, "random_state") from None


def channel(estimator: BaseEstimator, index: int | np.integer) -> str:
    names = getattr(estimator, "feature_names_in_", None)
    return f"X[:, {index}]" if names is None else f"column `{names[index]}`"


def read_signals(estimator: BaseEstimator, table: Any, fitting: bool) -> Array:
    try:
        if np.ma.is_masked(table):
            table = table.astype(float).filled(np.nan)
        table = validate_data(
            estimator, table, reset=fitting, dtype=np.float64, ensure_all_finite=False
        )
    except ValueError as error:
        raise InputError(str(error).rstrip(".")) from None
    x = np.ascontiguousarray(table.T)
    remedy = "Fill the gap or drop the sample."
    refuse_samples(estimator, ~np.isfinite(x), "is missing or infinite (NaN or inf)", remedy)
    if not fitting:
        return x
    if x.shape[1] < FEWEST_SAMPLES:
        raise InputError(
            f"there are fewer than {FEWEST_SAMPLES} samples (n_samples = {x.shape[1]})",
            "Give one row for each sample and one column for each channel.",
        )
    if len(x) > MOST_CHANNELS:
        raise LimitError(
            f"there are {len(x)} channels, and the limit is {MOST_CHANNELS}",
            "Give one row for each sample, or reduce the channels first, as with PCA.",
        )
    for index in np.flatnonzero(x.min(axis=1) == x.max(axis=1)):
        raise InputError("it is constant", "Drop this channel.", channel(estimator, index))
    return x


def refuse_samples(estimator: BaseEstimator, is_bad: Any, fault: str, remedy: str) -> None:
    if is_bad.any():
        sample, index = np.argwhere(is_bad.T)[0]
        cause = f"sample {sample + 1} of {is_bad.shape[1]} {fault}"
        raise InputError(cause, remedy, channel(estimator, index))


def trustworthy(x: Array, distorted: bool) -> tuple[Array, list[str]]:
    """x without the samples that no source made, silences and glitches, and any doubts."""
    changes = np.flatnonzero(np.append(True, (x[:, 1:] != x[:, :-1]).any(axis=0)))
    lengths = np.diff(changes, append=x.shape[1])
    keep = np.repeat(lengths < _SILENCE, lengths)
    keep[changes] = True
    if keep.sum() < x.shape[1] * _LEAST_KEPT:  # then the signals are steps, not silences
        keep[:] = True
    doubts = []
    distances = np.abs(x - np.median(x[:, :: 1 + x.shape[1] // _MEDIAN_OF], axis=1, keepdims=True))
    rank = 2 + min(x.shape[1] // _PER_GLITCH, _MOST_GLITCHES)
    usual = distances.max(axis=1, keepdims=True)
    suspects = (distances >= usual / _GLITCH).sum(axis=1) < rank  # spares the rest a slow partition
    usual[suspects] = np.partition(distances[suspects], -rank, axis=1)[:, [-rank]]
    wild = ((distances / _GLITCH > usual) & (usual > 0)).any(axis=0)
    keep &= ~wild
    if distorted and wild.any():
        # A distortion that stretches the usual extremes stretches the rarest far more.
        typical = np.median(distances, axis=1, keepdims=True)
        stretch = np.divide(usual, typical, out=np.ones_like(usual), where=typical > 0)
        wild &= (distances > np.maximum(_GLITCH, stretch**2) * usual).any(axis=0)
    if wild.any():
        doubts.append(
            f"{wild.sum()} of the samples, first sample {wild.argmax() + 1}, lie over {_GLITCH} "
            "times as far out as the rest, and were left out of the fit"
        )
    kept = x if keep.all() else np.ascontiguousarray(x[:, keep])
    is_enough = (
        kept.shape[1] >= max(FEWEST_SAMPLES, x.shape[1] * _LEAST_KEPT)
        and np.ptp(kept, axis=1).all()
    )
    return (kept, doubts) if is_enough else (x, [])


def crowding(x: Array) -> list[str]:
    """A doubt if one reading fills so much of a channel that no compensator can spread it out."""
    share = max(np.unique_counts(row).counts.max() for row in x) / x.shape[1]
    if share < _CROWDED:
        return []
    return [
        f"one value fills {share:.0%} of a channel, as if it were clipped or coarsely quantised, "
        "so its distortion cannot be undone"
    ]


def standardise(x: Array) -> tuple[Array, Array, Array]:
    """The channels at zero mean and unit variance, whatever their units; the means and spreads."""
    means = x.mean(axis=1, keepdims=True)
    x = x - means
    peaks = np.maximum(x.max(axis=1), -x.min(axis=1))[:, None]
    x /= peaks
    spreads = np.sqrt(np.vecdot(x, x) / x.shape[1])[:, None]
    x /= spreads
    return x, means[:, 0], (peaks * spreads)[:, 0]


def refuse_wide(x: Array) -> None:
    if x.shape[1] <= len(x):
        raise InputError(
            f"there are {len(x)} channels but only {x.shape[1]} samples",
            "Give one row for each sample and one column for each channel.",
        )


def refuse_dependent(estimator: BaseEstimator, x: Array, most: int = MOST_CHANNELS) -> None:
    """Raise if a channel follows from one other, or is a combination of up to `most`."""
    x = standardise(x)[0]
    gram = x @ x.T / x.shape[1]
    for index in range(1, len(x)):
        weights = np.linalg.lstsq(gram[:index, :index], gram[:index, index])[0]
        used = [channel(estimator, j) for j in np.flatnonzero(np.abs(weights) > _USED)]
        if 1 - weights @ gram[:index, index] < _DEPENDENT**2 and len(used) <= most:
            verb = "duplicates" if len(used) == 1 else "is a linear combination of"
            cause = f"it {verb} {', '.join(used)}"
            raise InputError(cause, "Drop this channel.", channel(estimator, index))
    for earlier in range(len(x) - 1):
        steps = np.diff(x[earlier + 1 :, np.argsort(x[earlier])])
        for later in np.flatnonzero((steps.min(axis=1) >= 0) | (steps.max(axis=1) <= 0)):
            cause = f"it duplicates {channel(estimator, earlier)}, up to a distortion"
            raise InputError(cause, "Drop this channel.", channel(estimator, earlier + 1 + later))
