"""Checks a separation's result, and tries other starts and Markov orders while it fails."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from derivs.bss import dependence, identifiability, inputs, rank, search, starts
from derivs.bss.search import Candidate, Progress, Structure
from derivs.bss.splines import Compensator
from derivs.bss.system import System
from derivs.estimate.optimise.descent import Array

_TIE, _WIDE_TIE = 5.0, 60.0  # nats; the second where the first search was misled
_SUSPECT = 0.9  # a rank dependence that calls for the wider search
_CORRELATED, _SURE = 0.1, 2.5  # a correlation of two sources; standard deviations
PLAIN_ORDER = 2  # tells most spectra apart, and is little misled by noise
_HIGHEST_CHOSEN = 8
_WORTHWHILE = 0.02  # nats a sample that more lags must gain
_WEIGHT_PRICE = 1.5  # nats; chance gains a half
_SAMPLES_PER_WEIGHT = 10
_RUNS = 4  # of consecutive samples, that a long record is judged on


class Attempt(NamedTuple):
    candidates: list[Candidate]  # the best first
    is_dependent: bool
    tie: float = _TIE  # a rival within so many nats casts doubt

    def behind(self, basis: Array, compensators: tuple[Compensator, ...] = ()) -> "Attempt":
        """For the channels themselves, where this attempt separated `basis` times g(x)."""

        def widened(system: System) -> System:
            if len(basis) == basis.shape[1]:
                return system
            return replace(system, compensators=compensators, taps=system.taps @ basis)

        candidates = [c._replace(system=widened(c.system)) for c in self.candidates]
        return self._replace(candidates=candidates)


def chosen_orders(x: Array, nonlinear: bool) -> list[int]:
    """The Markov orders worth trying on centred x, the most promising first."""
    part = search.excerpt(x, _RUNS)
    if part.shape[1] < dependence.FEWEST_RANKED + len(x):
        return [0]
    part = starts.gaussianised(part) if nonlinear else part
    y = starts.by_spectra(part, _HIGHEST_CHOSEN) @ part
    gains = np.max([starts.prediction_gains(row, _HIGHEST_CHOSEN) for row in y[:, None]], axis=0)
    # Schwarz's criterion, where the turn that brought out the best signal has parameters too.
    orders, count = np.arange(len(gains)), part.shape[1]
    prices = (orders + len(x) * (orders > 0)) * np.log(count) / 2 + orders * _WORTHWHILE * count
    if not (best := int(np.argmax(gains - prices))):
        return [0]
    return [*lower_orders(max(best, PLAIN_ORDER)), 0]


def chosen_lags(x: Array, least: int, most: int) -> int:
    """Enough taps to reach the latest echo each way, by the order of a joint predictor."""
    part = search.excerpt(x, runs=1)
    reach = min(most // 2, part.shape[1] // (_SAMPLES_PER_WEIGHT * len(x)))
    if reach <= least // 2:
        return least
    gains = starts.prediction_gains(starts.gaussianised(part), reach)
    order = np.argmax(gains - _WEIGHT_PRICE * len(x) ** 2 * np.arange(len(gains)))
    return max(2 * int(order) + 1, least)


def lower_orders(order: int) -> list[int]:
    """`order`, and those to fall back on.

    A long predictor removes so much of a smooth source that its errors are mostly sensor noise,
    and the fit then separates the noise.
    """
    if order <= PLAIN_ORDER:
        return [order]
    return [order, *lower_orders(max(order // 2, PLAIN_ORDER))]


def best_attempt(
    x: Array, structures: Sequence[Structure], rng: np.random.Generator, progress: Progress
) -> Attempt:
    """The first of the `structures` to give independent sources; else the least correlated."""
    failures: list[tuple[float, Attempt]] = []
    for structure in structures:
        attempt = _attempt(x, structure, rng, search.unreported if failures else progress)
        if len(structures) == 1:
            return attempt
        best = attempt.candidates[0]
        y = best.system.sources(x)
        if not structure.order:  # the last resort; any rotation of Gaussians would pass here
            if attempt.is_dependent or len(identifiability.gaussian_sources(best, y)) > 1:
                break
            return attempt
        is_correlated = dependence.are_correlated([y], _CORRELATED, _SURE)
        if not (is_correlated or attempt.is_dependent):
            return attempt
        failures.append((np.abs(np.triu(np.corrcoef(y), 1)).max() * is_correlated, attempt))
    return min(failures, key=lambda failure: failure[0])[1]


def _attempt(
    x: Array, structure: Structure, rng: np.random.Generator, progress: Progress
) -> Attempt:
    part = search.excerpt(x, _RUNS)

    def sources(candidate: Candidate) -> Array:
        return candidate.system.sources(part)

    found, tie = search.separate(x, structure, rng, progress), _TIE
    if structure.nonlinear and structure.lags == 1:
        # With more sensors than sources, the best compensators flatten z into their subspace.
        z = found[0].system.compensate(x)
        if len(basis := rank.of_compensated(z, structure.sources)) < len(z):
            linear = _attempt(
                basis @ z, structure._replace(nonlinear=False), rng, search.unreported
            )
            return linear.behind(basis, found[0].system.compensators)
        y = sources(found[0])
        is_suspect = dependence.rank_dependence(y) > _SUSPECT or identifiability.has_spikes(y)
        is_suspect = is_suspect or search.may_be_ratio(found[0], part)
        if is_suspect and not (search.is_scant(x, structure) or inputs.crowding(x)):
            found, tie = search.search_wider(found, x, structure, rng), _WIDE_TIE
    innovations = found[0].system.innovations(part) if structure.order else None
    return Attempt(found, dependence.are_dependent(sources(found[0]), innovations), tie)
