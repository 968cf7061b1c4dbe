"""Learns a separating system from raw signals, and states it in their units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from derivs.bss import attempts, identifiability, inputs, rank
from derivs.bss.attempts import Attempt
from derivs.bss.search import Progress, Structure, amended
from derivs.bss.splines import Compensator
from derivs.bss.system import mixing_taps
from derivs.estimate.optimise.descent import Array

SAMPLES_PER_PARAMETER = 10


class Learned(NamedTuple):
    compensators: list[Compensator]
    means: Array
    taps: Array
    mixing: Array  # (channels, sources), of a system without filters
    predictors: Array
    noise: Array | None  # each channel's, where spare channels show it
    doubts: list[str]


def usable(x: Array, structure: Structure) -> tuple[Array, list[str]]:
    """The samples to learn from, and any doubts about those left out."""
    kept, doubts = inputs.trustworthy(x, structure.nonlinear)
    if kept.shape[1] < SAMPLES_PER_PARAMETER * (structure.lags + structure.order):
        kept, doubts = x, []
    inputs.refuse_wide(kept)
    return kept, doubts


def learn(
    x: Array,
    structure: Structure,
    rng: np.random.Generator,
    progress: Progress,
    choose_order: bool = False,
    doubtful_signs: Sequence[tuple[int, int]] = (),
    declared_noise: Array | None = None,
) -> Learned:
    """The system that separates x. `doubtful_signs` are channels and times that may be negated."""
    standard, means, spreads = inputs.standardise(x)
    if structure.nonlinear:
        rank.refuse_above(structure.sources, len(x), len(x))
        basis, noise = rank.Components(np.eye(len(x)))
    else:
        rounding = rank.rounding_errors(x) / spreads
        declared = None if declared_noise is None else declared_noise / spreads
        basis, noise = rank.principal(standard, structure.sources, rounding, declared)
    is_whole = len(basis) == len(x)
    signals = standard if is_whole else basis @ standard
    orders = attempts.lower_orders(structure.order)
    if choose_order:
        orders = attempts.chosen_orders(signals, structure.nonlinear)
    structures = [structure._replace(order=order) for order in orders]
    attempt = attempts.best_attempt(signals, structures, rng, progress)
    # One wrong sign, however small the sample, blurs a density's edge.
    if doubtful_signs and is_whole:
        flips = {(j, t): (-x[j, t] - means[j]) / spreads[j] for j, t in doubtful_signs}
        attempt = attempt._replace(candidates=[amended(attempt.candidates[0], standard, flips)])
    attempt = attempt.behind(basis)
    if not structure.nonlinear and structure.sources is None and noise is None:
        attempt, noise = _without_noise(attempt, standard)

    system, open_questions = identifiability.settle(
        attempt.candidates, standard, attempt.is_dependent, attempt.tie
    )
    system = identifiability.in_standard_form(system, standard)
    order = max(structure.order, system.predictors.shape[1])
    predictors = np.pad(system.predictors, [(0, 0), (0, order - system.predictors.shape[1])])
    needed = SAMPLES_PER_PARAMETER * structure._replace(order=order).parameters(len(signals))
    doubts = []
    if (count := x.shape[1]) < needed:
        doubts.append(f"{count} samples are too few to trust: this model needs {needed}")
    doubts += (inputs.crowding(x) if structure.nonlinear else []) + open_questions
    compensators = list(map(Compensator.in_units, system.compensators, means, spreads))
    units = np.ones(len(x)) if structure.nonlinear else spreads
    mixing = mixing_taps(system.taps, system.compensate(standard))[0] * units[:, None]
    noise = None if noise is None else noise * spreads
    return Learned(compensators, means, system.taps / units, mixing, predictors, noise, doubts)


def _without_noise(attempt: Attempt, x: Array) -> tuple[Attempt, Array | None]:
    """Without the outputs that are sensor noise, and its level if there are any."""
    best = attempt.candidates[0]
    system, unmixing = best.system, best.system.taps[0]
    if noises := rank.faint_noises(unmixing, x):
        gaussian = identifiability.gaussian_sources(best, system.innovations(x))
        noises = [i for i in noises if i in gaussian]
    if not noises:
        return attempt, None
    system = system.only(np.setdiff1d(range(len(unmixing)), noises))
    rows = unmixing[noises]
    level = np.mean((rows @ x).std(axis=1) / np.linalg.norm(rows, axis=1))
    return attempt._replace(candidates=[best._replace(system=system)]), np.full(len(x), level)
