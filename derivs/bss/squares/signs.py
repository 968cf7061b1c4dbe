"""Recovers smooth signals u, shaped (sensors, samples), from their magnitudes |u|.

The right signs are those that make the signals most predictable.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from derivs.bss import starts
from derivs.bss.squares import beam
from derivs.bss.system import convolve, convolve_back, innovate, lagged
from derivs.estimate.optimise.descent import Array

Rule = Callable[[Array, Array], Array]  # (predictor, one sensor's magnitudes) -> its signal

_BLOCK, _MARGIN = 256, 40
_ROUNDS = 6
_AGREED = 0.95  # a correlation
_JOINT_BITS = 6  # past signs that a search of all the sensors together keeps
_MOST_IN_BEAM = 16  # sensors
_SAMPLES_PER_TAP = 4  # that a joint predictor needs
_DOUBT, _MOST_DOUBTS = 8.0, 10  # nats; samples
# Predictors to start from: ever smoother signals, and two oscillations.
_PRIORS = ([1.0], [2.0, -1.0], [3.0, -3.0, 1.0], [4.0, -6.0, 4.0, -1.0], [1.7, -0.9], [1.1, -0.9])


def greedy(predictor: Array, magnitudes: Array) -> Array:
    """The paper's rule (15): each sample takes the sign of its prediction."""
    weights, signal = predictor.tolist(), magnitudes[:2].tolist()
    for magnitude in magnitudes[2:].tolist():
        known = weights if len(signal) >= len(weights) else _PRIORS[min(len(signal), 4) - 1]
        prediction = sum(w * past for w, past in zip(known, reversed(signal), strict=False))
        signal.append(magnitude if prediction >= 0 else -magnitude)
    return np.array(signal)


def search(predictor: Array, magnitudes: Array) -> Array:
    """The signs of least total prediction error."""
    taps = np.append(1, -predictor).reshape(-1, 1, 1)
    return _with_start(predictor, _best_flips(taps, magnitudes[None], [[0]])[0])


def _with_start(predictor: Array, u: Array) -> Array:
    """Nothing predicts the first samples, so take their signs from a search backwards in time."""
    head, taps = u[:_MARGIN], np.append(1, -predictor).reshape(-1, 1, 1)
    head = _best_flips(taps, head[None, ::-1], [[0]])[0, ::-1]
    first = len(predictor)
    return np.append(head[:first] * np.copysign(1, head[first:] @ u[first:_MARGIN]), u[first:])


RULES: dict[str, Rule] = {"search": search, "greedy": greedy}


@dataclass(frozen=True, eq=False)
class SignModel:
    """How the sensors' signals go on. Taps take all the signals to white errors of prediction."""

    rule: Rule
    predictors: Array  # (sensors, order), each sensor on its own
    taps: Array | None = None  # to refine the signs with
    short_taps: Array | None = None  # to search several sensors at once with

    def restore(self, magnitudes: Array) -> Array:
        """The signals. One overall sign is unknowable; the first sensor's mean is made positive."""
        u = np.array(list(map(self.rule, self.predictors, magnitudes)))
        if self.taps is not None and self.short_taps is not None and u.shape[1] >= len(self.taps):
            u = self._refined(self.taps, self.short_taps, u)
        return u if u[0].sum() >= 0 else -u

    def _refined(self, taps: Array, short_taps: Array, u: Array) -> Array:
        def energy(v: Array) -> float:
            return float(np.sum(convolve(taps, v) ** 2))

        # Either start can leave a sensor upside down for a stretch.
        u = _aligned(taps, u)
        u = min(_in_turn(taps, u), _in_turn(taps, _together(short_taps, u)), key=energy)
        for j, predictor in enumerate(self.predictors):
            mended = u.copy()
            mended[j] = _with_start(predictor, u[j])
            if energy(mended[:, :_MARGIN]) < energy(u[:, :_MARGIN]) + 2 * _DOUBT:
                u = mended
        return u

    def turns(self, u: Array) -> Array:
        """The times from which the signals may be upside down."""
        if self.taps is None or len(u) > _MOST_IN_BEAM:
            return np.array([])
        return beam.best_signs(self.taps, np.abs(u), np.zeros_like(u)).turns

    def doubtful(self, u: Array) -> list[tuple[int, int]]:
        """The sensors and times whose sign alone could be flipped at least cost."""
        if self.taps is None:
            return []
        errors = convolve(self.taps, u)
        energy = convolve_back(self.taps**2, np.ones_like(errors))
        costs = 2 * u * (u * energy - convolve_back(self.taps, errors))
        cheapest = np.argsort(np.where(u == 0, np.inf, costs), axis=None)[:_MOST_DOUBTS]
        return [divmod(int(i), u.shape[1]) for i in cheapest if costs.flat[i] < _DOUBT]


def learn_signs(magnitudes: Array, order: int, rule: Rule) -> tuple[SignModel, Array]:
    """The model, and the signals that it was fitted to."""

    def predictors(u: Array) -> Array:
        return np.array([starts.fit_predictor(row, order) for row in u])

    alone = np.array([_alone(row, order) for row in magnitudes])
    if (
        rule is greedy
        or len(alone) == 1
        or alone.shape[1] < _SAMPLES_PER_TAP * len(alone) * (order + 1)
    ):
        return SignModel(rule, predictors(alone)), alone
    alone *= np.where(np.diff(alone) @ np.diff(alone[0]) < 0, -1, 1)[:, None]
    short = min(order, max(_JOINT_BITS // len(alone), 2))
    # A sensor that hears several tones is hard to predict alone, so start afresh too.
    plain = [[search(np.array(prior), row) for row in magnitudes] for prior in _PRIORS[1::3]]
    begun = [_alternate(_together, u, short)[0] for u in (alone, *map(np.array, plain))]
    found = [_alternate(_in_turn, u, order) for u in (*begun, alone)]
    # The whitening gain at lag 0 is the inverse of the prediction error.
    u, taps = max(found, key=lambda one: np.linalg.slogdet(one[1][0]).logabsdet)
    return SignModel(rule, predictors(u), taps, starts.prediction_error(u, short)), u


def agree(u: Array, other: Array) -> bool:
    """Whether two restorations have the same signs wherever these matter."""
    return bool(np.all(np.abs(np.vecdot(u, other)) >= _AGREED * np.vecdot(u, u)))


def _alternate(step: Rule, u: Array, order: int) -> tuple[Array, Array]:
    """Fit taps to the signals and signs to the taps, until nothing moves."""
    for _ in range(2 * _ROUNDS):
        taps = starts.prediction_error(u, order)
        before, u = u, step(taps, u)
        if np.array_equal(before, u):
            break
    return u, taps


def unpredictability(predictors: Array, u: Array) -> Array:
    """Each sensor's prediction error, as a share of its power."""
    return (innovate(predictors, u) ** 2).mean(axis=-1) / (u**2).mean(axis=-1)


def _alone(magnitudes: Array, order: int) -> Array:
    """Alternate between signs and predictor, from each prior, and keep the best."""
    found, seen = [], set()
    for prior in _PRIORS if len(magnitudes) > _MARGIN else _PRIORS[1:2]:
        predictor = np.array(prior)
        for _ in range(_ROUNDS):
            u = search(predictor, magnitudes)
            if (pattern := np.signbit(u * u[np.argmax(magnitudes)]).tobytes()) in seen:
                break
            seen.add(pattern)
            predictor = starts.fit_predictor(u, order)
            found.append((float(unpredictability(predictor, u)), u))
    u = min(found, key=lambda pair: pair[0])[1]
    if u[1:] @ u[:-1] < 0:  # flipping every other sign is as predictable; take the smoother
        u[::2] *= -1
    return u


def _aligned(taps: Array, u: Array) -> Array:
    """With whole sensors flipped so that they agree as they did when `taps` were fitted."""
    parts = np.array([convolve(taps[:, :, [j]], u[[j]]).ravel() for j in range(len(u))])
    gram = parts @ parts.T
    scale = np.sqrt(np.diag(gram)) + np.finfo(float).tiny ** 0.5
    direction = np.linalg.eigh(gram / scale / scale[:, None]).eigenvectors[:, 0]
    return u * np.where(direction < 0, -1, 1)[:, None]


def _together(taps: Array, u: Array) -> Array:
    """The best signs of all the sensors at once or, if they are too many, by a beam search."""
    if len(u) * (len(taps) - 1) <= _JOINT_BITS:  # the work doubles with each
        return _best_flips(taps, u, [[j] for j in range(len(u))])
    if len(u) <= _MOST_IN_BEAM:
        u = beam.best_signs(taps, np.abs(u), np.zeros_like(u)).u
    return _in_turn(taps, u)


def _in_turn(taps: Array, u: Array) -> Array:
    """Flip each sensor's signs given the others', then those of all the sensors at once."""
    everyone = list(range(len(u)))
    for _ in range(_ROUNDS):
        before = u
        for group in [*([j] for j in everyone), everyone]:
            u = _best_flips(taps, u, [group])
        if np.array_equal(before, u):
            break
    return u


def _best_flips(taps: Array, u: Array, groups: list[list[int]]) -> Array:
    """u, with each group of sensors flipped at the times that leave the least energy in taps * u.

    Overlapping blocks are searched side by side, so that the loop over time is short.
    """
    order, samples = len(taps) - 1, u.shape[1]
    if samples <= order:
        return u
    members = np.array([np.isin(np.arange(len(u)), group) for group in groups], dtype=float)
    fixed = 1 - members.sum(axis=0)
    lags = zip(taps, lagged(u, order + 1), strict=True)
    parts = [(tap * member) @ window for tap, window in lags for member in members]
    terms = np.array([*parts, convolve(taps * fixed, u)]).T
    blocks = -(-samples // _BLOCK)
    span = min(_BLOCK, samples)
    margin = _MARGIN if blocks > 1 else 1
    padding = (margin + order, blocks * span - samples + margin)
    terms = np.pad(terms, [padding, (0, 0), (0, 0)])
    windows = sliding_window_view(terms, span + 2 * margin, axis=0)[::span]
    flips = _viterbi(windows.transpose(3, 0, 1, 2), len(groups))

    # With nothing fixed to follow, a block may come out upside down: turn it like the last.
    if not fixed.any():
        energy = np.pad(members @ u**2, [(0, 0), (margin, padding[1])])
        overlaps = sliding_window_view(energy, 2 * margin, axis=1)[:, span::span][:, : blocks - 1]
        agreement = flips[:, :-1, span:] * flips[:, 1:, : 2 * margin] * overlaps
        flips[:, 1:] *= np.cumprod(np.where(agreement.sum(axis=(0, 2)) < 0, -1, 1))[:, None]
        flips *= np.copysign(1, flips.sum())
    signs = flips[..., margin:-margin].reshape(len(groups), -1)[:, :samples]
    return u * (members.T @ signs + fixed[:, None])


def _viterbi(terms: Array, groups: int) -> Array:
    """The signs ε that minimise Σ_t |Σ_k Σ_g ε[g, t − k] terms[t, k, g] + rest[t]|².

    `terms` is (times, blocks, outputs, lags × groups + 1), with the rest last.
    The result is (groups, blocks, times).
    """
    times, blocks, outputs, width = terms.shape
    choices, states = 2**groups, 2 ** (width - 1 - groups)
    # A branch has a bit for each sign, the newest lowest. Its low bits are the next state.
    patterns = 1.0 - 2 * (np.arange(choices * states) >> np.arange(width)[:, None] & 1)
    cost = np.zeros((blocks, states))
    oldest = np.zeros((times, blocks, states), dtype=np.int8)
    for t in range(times):
        errors = terms[t].reshape(-1, width) @ patterns
        errors *= errors
        branches = errors.reshape(blocks, outputs, -1).sum(axis=1) + cost.repeat(choices, axis=1)
        cost = branches[:, :states]
        for choice in range(1, choices):
            other = branches[:, choice * states : (choice + 1) * states]
            np.copyto(oldest[t], choice, where=other < cost)
            cost = np.minimum(cost, other)
    state, each = cost.argmin(axis=1), np.arange(blocks)
    path = np.empty((blocks, times), dtype=int)
    for t in reversed(range(times)):
        path[:, t] = state
        state = (state + np.intp(states) * oldest[t, each, state]) >> groups
    return 1.0 - 2 * (path >> np.arange(groups)[:, None, None] & 1)
