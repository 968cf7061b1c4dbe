"""Restores the signs of noisy or many sensors by a beam search, with a Kalman filter on each path.

A root's error does not depend on its sign, so all the paths share one covariance and gain.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from derivs.estimate.optimise.descent import Array

_PATHS = 48
_BLOCK, _MARGIN = 128, 32  # samples; overlapping blocks are searched side by side
_BATCH = 256  # blocks
_REMEMBERED = 4  # samples; of the paths that agree on their signs, only the best goes on
_MOST_BITS = 62
_CLEAR_LEAD = 4.0  # nats; a path that leads its mirror image by so much is wrong once in 50
_LEAST = 1e-12  # a variance that keeps the filter's rounding errors harmless
_UNKNOWN = 1e6  # the variance of a sample beyond the ends, where the signals have about 1


class Signed(NamedTuple):
    u: Array
    cost: float  # minus the log-likelihood, given the first few samples
    turns: Array  # the times from which the opposite of every sign fits about as well


def best_signs(taps: Array, roots: Array, variances: Array) -> Signed:
    """The signed `roots` that are likeliest.

    `taps` whiten the true signals, which have about unit variance. The roots measure their
    magnitudes with errors of the given `variances`.
    """
    sensors, samples = roots.shape
    blocks = -(-samples // _BLOCK)
    padding = [(0, 0), (_MARGIN, blocks * _BLOCK - samples + _MARGIN)]
    padded = np.pad(roots, padding), np.pad(variances + _LEAST, padding, constant_values=_UNKNOWN)
    windows = [sliding_window_view(a, _BLOCK + 2 * _MARGIN, axis=1)[:, ::_BLOCK].T for a in padded]
    batches = [slice(first, first + _BATCH) for first in range(0, blocks, _BATCH)]
    found = [_search(taps, *(window[:, batch] for window in windows)) for batch in batches]
    u, costs, leads = (np.concatenate(parts, axis=1) for parts in zip(*found, strict=True))
    # A block may come out upside down: turn it like the last.
    agreement = (u[_BLOCK:, :-1] * u[: 2 * _MARGIN, 1:]).sum(axis=(0, 2))
    u[:, 1:] *= np.cumprod(np.where(agreement < 0, -1, 1))[:, None]
    u, costs, leads = (
        a[_MARGIN:-_MARGIN].T.reshape(sensors, -1)[:, :samples] for a in (u, costs, leads)
    )
    # Where the signals begin, every path ties with its mirror image.
    first = roots.any(axis=0).argmax() + len(taps) + _REMEMBERED
    turns = first + np.flatnonzero(leads[:, first:].min(axis=0) < _CLEAR_LEAD) - _REMEMBERED
    return Signed(u, float(costs[:, len(taps) - 1 :].sum()), turns)


def _search(taps: Array, roots: Array, variances: Array) -> tuple[Array, Array, Array]:
    """The best path's values, costs and leads. All are shaped (times, blocks, sensors)."""
    times, blocks, sensors = roots.shape
    size = sensors * (len(taps) - 1)
    root = np.linalg.inv(taps[0])
    transition = np.eye(size, k=-sensors)
    transition[:sensors] = -root @ np.hstack([*taps[1:]])
    news = np.zeros((size, size))
    news[:sensors, :sensors] = root @ root.T
    mask = (1 << min(_REMEMBERED * sensors, _MOST_BITS)) - 1

    covariance = np.tile(np.eye(size), (blocks, 1, 1))
    means, totals = np.zeros((blocks, _PATHS, size)), np.full((blocks, _PATHS), np.inf)
    totals[:, 0] = 0
    histories = np.zeros((blocks, _PATHS), dtype=np.int64)
    each, trail = np.arange(blocks)[:, None], []
    for t in range(times):
        means, covariance = means @ transition.T, transition @ covariance @ transition.T + news
        covariance = (covariance + covariance.swapaxes(1, 2)) / 2
        for j in range(sensors):
            spread = covariance[:, j, j, None] + variances[t, :, j, None]
            gain = covariance[:, j] / spread
            covariance = covariance - gain[:, :, None] * covariance[:, j, None]
            # Half the branches take the root as it is, and the rest negate it, unless 0.
            reading, predictions = roots[t, :, j, None], means[..., j]
            errors = np.hstack([reading - predictions, -reading - predictions])
            costs = (errors * errors / spread + np.log(spread)) / 2
            totals = np.hstack([totals, np.where(reading > 0, totals, np.inf)]) + costs
            # A path and its mirror image are one: a bit says if a sign differs from the newest.
            histories = np.hstack([histories << 1, histories << 1 | 1]) & mask
            kept, leads = _survivors(totals, histories, mask)
            totals, histories = totals[each, kept], histories[each, kept]
            means = means[each, kept % _PATHS] + errors[each, kept][..., None] * gain[:, None]
            trail.append((kept.astype(np.int16), np.array([costs[each, kept], leads], np.float32)))

    u, costs, leads = roots.copy(), np.empty(roots.shape), np.empty(roots.shape)
    path, each = totals.argmin(axis=1), each[:, 0]
    for step in reversed(range(times * sensors)):
        (t, j), (kept, own) = divmod(step, sensors), trail[step]
        costs[t, :, j], leads[t, :, j] = own[:, each, path]
        is_negated, path = np.divmod(kept[each, path], _PATHS)
        u[t, :, j] *= 1 - 2 * is_negated
    return u, costs, leads


def _survivors(totals: Array, histories: Array, mask: int) -> tuple[Array, Array]:
    """The cheapest branches of each block, and their leads over their mirror images.

    Of the branches with one history or its mirror image, one is kept as long as there are others.
    """
    each, keys = np.arange(len(totals))[:, None], np.minimum(histories, histories ^ mask)
    order = np.lexsort((totals, keys))
    totals, keys, histories = totals[each, order], keys[each, order], histories[each, order]
    leads = np.full(totals.shape, np.inf)
    is_mirrored = (histories[:, 1:] == histories[:, :-1] ^ mask) & np.isfinite(totals[:, 1:])
    np.subtract(totals[:, 1:], totals[:, :-1], out=leads[:, :-1], where=is_mirrored)
    totals[:, 1:][keys[:, 1:] == keys[:, :-1]] = np.inf
    kept = np.argpartition(totals, _PATHS)[:, :_PATHS]
    return order[each, kept], leads[each, kept]
