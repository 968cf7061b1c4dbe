"""Searches for the separating system of least loss, from many rough starts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from derivs.bss import dependence, starts
from derivs.bss.curvature import Curvature
from derivs.bss.splines import FIRST_STIFFNESS, Compensator
from derivs.bss.system import Loss, Prior, System, compensate, innovate, lagged
from derivs.estimate.blind.densities import Density, learn_density
from derivs.estimate.optimise.descent import Array, descend

Progress = Callable[[float], None]  # takes the fraction done

_EXCERPT = 5000  # samples that the starts are tried on
_LONE_EXCERPT = 20_000  # for white linear mixtures, whose one start can afford more
_RUNS = 8  # of consecutive samples in that excerpt, where their order matters
_FIRST_FREEDOM = 6.0
_ALIKE = 0.98  # two separations are one if their sources correlate this well
_RELATED = 0.85  # and of one family if this well
_SETTLED = 0.998  # a pass that leaves the sources this alike is the last
_CONTENDS = 120.0  # nats behind the best
# Rounds, survivors and their margin. After one round the right start can still look wrong.
_STAGES = ((2, 6, np.inf), (2, 4, np.inf), (2, 3, _CONTENDS))
# The wider search's stages: the densities' freedom, the survivors and how alike they may be.
_SOFTENINGS = ((100.0, 6, _ALIKE), (40.0, 4, _ALIKE), (15.0, 2, _RELATED))
_CONTENDS_WIDELY = 250.0
_WARINESS = 60.0  # nats for each unit of log det of the compensated channels' correlations
_RATIO_PRICE = 150.0  # nats, on outputs that may be a sum and a ratio of the sources
_WIDER_SEARCHES = 2  # each starts from the last one's best and its rival
_SAMPLES_PER_FREEDOM = 5
_PASSES = 4  # of the polish, at most
_STEPS = 16  # in a round
_TOLERANCE = 0.01  # nats that a step must gain
_LONG = 100_000  # values
_SHARP = 8.0  # the information of a density about its location; a Gaussian has 1
_MOST_ALONE = 16  # sources; a step for one of them reads every channel
_NEGLIGIBLE_LINEAR, _NEGLIGIBLE_BENT = 2e-5, 5e-7  # more nats for each value beyond those
_SCANT = 4  # values for each parameter
_DENSITY = 6  # parameters of a plain density
_BENDS = 14  # about how many of a compensator's parameters the data fix


class Structure(NamedTuple):
    nonlinear: bool = False
    lags: int = 1
    order: int = 0
    sources: int | None = None  # None to find how many

    def parameters(self, channels: int) -> int:
        """About how many numbers a fit takes from the data."""
        return channels * (channels * self.lags + self.order + _DENSITY + _BENDS * self.nonlinear)


class Candidate(NamedTuple):
    system: System
    prior: Prior
    loss: float = np.inf


def unreported(done: float) -> None:
    """Progress that nobody follows."""


def separate(
    x: Array, structure: Structure, rng: np.random.Generator, progress: Progress
) -> list[Candidate]:
    """The distinct separations that contend, best first. Linear systems need x standardised."""
    part = _part(x, structure)
    rough = (_candidate(part, structure, *start) for start in _starts(part, structure, rng))
    if is_scant(x, structure):
        return [_improved(next(rough), x, rounds=1)]
    candidates = list(rough)
    for stage, (rounds, most, margin) in enumerate(_STAGES):
        if len(candidates) > 1:
            for i, candidate in enumerate(candidates):
                progress(0.6 * (stage + i / len(candidates)) / len(_STAGES))
                candidates[i] = _improved(candidate, part, rounds)
            candidates = _distinct(candidates, part, margin)[:most]
    polished = _polished(candidates, x, part, lambda done: progress(0.6 + 0.4 * done))
    return _distinct(polished, part, _CONTENDS)


def is_scant(x: Array, structure: Structure) -> bool:
    """Whether the data are so few that a long search would only fit noise."""
    return x.size < _SCANT * structure.parameters(len(x))


def search_wider(
    found: list[Candidate], x: Array, structure: Structure, rng: np.random.Generator
) -> list[Candidate]:
    """The best of each family, among `found` and what peaked and skewed mixtures lead to.

    A bell-shaped density pulls the compensators of such mixtures into a false optimum, and a
    sharp one holds them where they start. So densities are learned at once, with their edges
    kept soft at first.
    """
    part = _part(x, structure)

    def start(z: Array) -> Candidate:
        compensators = tuple(map(Compensator.through, part, z))
        taps = next(_filters(compensate(compensators, part), structure, rng))
        return _candidate(part, structure, compensators, taps)

    def polished(candidates: list[Candidate], on: Array) -> list[Candidate]:
        return [_wary(candidate, part) for candidate in _polished(candidates, on, part, unreported)]

    first, is_long = [_wary(candidate, part) for candidate in found], part is not x
    found = polished(found[:1], part) if is_long else first  # losses compare on the same samples
    families, others = found, list(map(start, starts.peaked_mixtures(part, rng)))
    for _ in range(_WIDER_SEARCHES):
        best = families[0].system
        candidates = [start(starts.remixed(best.compensate(part), best.taps[0], rng)), *others]
        found = found + polished(_sharpened(candidates, part, _SOFTENINGS), part)
        # Undo a ratio's logarithms. The softest edges would let this start slide back.
        for ratio in [c.system for c in found if may_be_ratio(c, part)][:1]:
            positive = start(starts.one_sided(ratio.compensate(part)))
            found += polished(_sharpened([positive], part, _SOFTENINGS[-1:]), part)
        families = _families(found, part)
        others = families[1:2]
    return _families(first + polished(families[:2], x), part) if is_long else families


def _families(candidates: list[Candidate], x: Array) -> list[Candidate]:
    """The best of each, with a price on a sum and a ratio, which fit about as well as the sources.

    Within a family that price would only favour a worse fit that escapes it.
    """
    bests = _distinct(candidates, x, _CONTENDS_WIDELY, _RELATED)
    priced = [c._replace(loss=c.loss + _RATIO_PRICE * may_be_ratio(c, x)) for c in bests]
    return sorted(priced, key=lambda candidate: candidate.loss)


def may_be_ratio(candidate: Candidate, x: Array) -> bool:
    """Whether the outputs may be a sum and a ratio, which are independent for gamma sources.

    Logarithms as compensators give those. One output then fills two channels, and one is skewed.
    """
    z, y = candidate.system.compensate(x), candidate.system.sources(x)
    return bool(dependence.fill_two(z, y).any() and dependence.are_skewed(y).any())


def _wary(candidate: Candidate, x: Array) -> Candidate:
    """With a price on compensated channels that are alike: small bends then fake independence."""
    price = -_WARINESS * np.linalg.slogdet(np.corrcoef(candidate.system.compensate(x))).logabsdet
    return candidate._replace(loss=candidate.loss + price)


def _sharpened(
    candidates: list[Candidate], x: Array, stages: Sequence[tuple[float, int, float]]
) -> list[Candidate]:
    """The best few, after descents on ever sharper densities."""
    for freedom, most, alike in stages:
        freedom = min(freedom, x.shape[1] / _SAMPLES_PER_FREEDOM)
        softened = (_with_densities(candidate, x, freedom) for candidate in candidates)
        candidates = [_wary(_judged(_improved(c, x, rounds=3)), x) for c in softened]
        candidates = _distinct(candidates, x, _CONTENDS_WIDELY, alike)[:most]
    return candidates


def _polished(
    candidates: list[Candidate], x: Array, part: Array, progress: Progress
) -> list[Candidate]:
    polished = []
    for i, candidate in enumerate(candidates):
        is_linear, order = not candidate.system.compensators, candidate.system.predictors.shape[1]
        for done in range(_PASSES):
            progress((i + done / _PASSES) / len(candidates))
            before = candidate.system.sources(part)
            candidate = _relearned(candidate, part if is_linear and not order else x)
            if is_linear and x.size > _LONG:
                candidate = _in_groups(candidate, x)
            else:
                candidate = _improved(candidate, x, rounds=5, adapt=True)
            if _likeness(before, candidate.system.sources(part)) > _SETTLED:
                break
        polished.append(_judged(_tamed(candidate, x)))
    return polished


def amended(best: Candidate, x: Array, changes: dict[tuple[int, int], float]) -> Candidate:
    """Try other values for some samples of x, and refit with each that lowers the loss."""
    best = _improved(best, x, rounds=1)
    for where, value in changes.items():
        other = x.copy()
        other[where] = value
        if (trial := _improved(best, other, rounds=1)).loss < best.loss - 1:
            best, x = _improved(_relearned(trial, other), other, rounds=5), other
    return _judged(best)


def excerpt(x: Array, runs: int, size: int = _EXCERPT) -> Array:
    """Evenly spaced runs of consecutive samples, joined. All of x if it is short."""
    if x.shape[1] <= size:
        return x
    length = size // runs
    firsts = np.linspace(0, x.shape[1] - length, runs).astype(int)
    part = x[:, (firsts[:, None] + np.arange(length)).ravel()]
    # A channel that is silent in every run has to be seen whole.
    return part if np.linalg.matrix_rank(np.diff(part) / x.std(axis=1)[:, None]) == len(x) else x


def _part(x: Array, structure: Structure) -> Array:
    if structure.lags > 1 or structure.order:
        return excerpt(x, _RUNS)
    size = _EXCERPT if structure.nonlinear else _LONE_EXCERPT
    return excerpt(x, size, size)


def _starts(
    x: Array, structure: Structure, rng: np.random.Generator
) -> Iterator[tuple[tuple[Compensator, ...], Array]]:
    marginals: list[tuple[Compensator, ...]] = [()]
    if structure.nonlinear:
        marginals = [tuple(Compensator.towards(row, law) for row in x) for law in starts.MARGINALS]
    for compensators in marginals:
        for taps in _filters(compensate(compensators, x), structure, rng):
            yield compensators, taps


def _filters(z: Array, structure: Structure, rng: np.random.Generator) -> Iterator[Array]:
    """Rough separating taps for z, the likeliest first."""
    if structure.order:
        yield starts.by_spectra(z, structure.order)[None]
        z = innovate(starts.fit_predictor(z, structure.order), z)
    for response in starts.whitenings(z, structure.lags):
        yield starts.by_shapes(z, starts.rotation(rng, len(z)) @ response, structure.lags)
        if structure.nonlinear and structure.lags == 1 and len(z) > 1:
            yield starts.rotation(rng, len(z)) @ response


def _candidate(
    x: Array, structure: Structure, compensators: tuple[Compensator, ...], taps: Array
) -> Candidate:
    system = System(compensators, taps, np.zeros((len(x), 0)), (Density.neutral(),) * len(x))
    predictors = [starts.fit_predictor(y, structure.order) for y in system.sources(x)]
    system = replace(system, predictors=np.array(predictors))
    system = replace(system, taps=taps / system.innovations(x).std(axis=1)[:, None])
    stiffness = np.full(len(compensators), FIRST_STIFFNESS)
    freedom = min(_FIRST_FREEDOM, x.shape[1] / _SAMPLES_PER_FREEDOM)
    return Candidate(system, Prior(stiffness, np.zeros((len(taps), len(x), 1)), freedom))


def _in_groups(candidate: Candidate, x: Array) -> Candidate:
    """Improve a linear system on long data: sources with sharp edges first, and then the rest.

    An edge needs many steps, and hardly ties its source to the others. The rest need few.
    """
    system, prior, _ = candidate
    pairs = zip(system.densities, system.innovations(x[:, :_LONE_EXCERPT]), strict=True)
    is_sharp = np.array([np.mean(d.terms(e).slope ** 2) * e.var() > _SHARP for d, e in pairs])
    sharp, blunt = np.flatnonzero(is_sharp), np.flatnonzero(~is_sharp)
    for group in filter(len, [*(sharp[:, None] if len(x) <= _MOST_ALONE else [sharp]), blunt]):
        own = replace(prior, tap_precision=prior.tap_precision[:, group])
        held = np.delete(system.taps, group, axis=1)
        found = _improved(Candidate(system.only(group), own), x, rounds=5, adapt=True, held=held)
        system = system.with_sources(group, found.system)
        prior = replace(prior, freedom=found.prior.freedom)
    loss = Loss(system, x, prior)
    return Candidate(system, prior, loss(loss.start)[0])


def _improved(
    candidate: Candidate, x: Array, rounds: int, adapt: bool = False, held: Array | None = None
) -> Candidate:
    """Descend in rounds, each with a fresh curvature and, to `adapt`, a better prior."""
    system, prior, _ = candidate
    # On long data the last few nats are negligible; compensators need more of them than B.
    per_value = _NEGLIGIBLE_BENT if system.compensators else _NEGLIGIBLE_LINEAR
    tolerance = _TOLERANCE + per_value * max(x.size - _LONG, 0)
    for _ in range(rounds):
        loss = Loss(system, x, prior, held)
        curvature = Curvature(loss)
        if adapt:
            loss.prior = prior = curvature.better_prior()
            curvature = Curvature(loss) if system.compensators else curvature
        guess = curvature if held is None else curvature.coupled
        found = descend(loss, loss.start, guess, _STEPS, tolerance, loss.longest_step)
        system = loss.result(found.point)
        if found.gain < _STEPS * 2 * tolerance:
            break
    return Candidate(system, prior, found.loss)


def _relearned(candidate: Candidate, x: Array) -> Candidate:
    """With knots and densities chosen afresh."""
    system, prior, _ = candidate
    if system.compensators:
        compensators = tuple(map(Compensator.reknotted, system.compensators, x))
        moved = Candidate(replace(system, compensators=compensators), prior)
        system = _improved(moved, x, rounds=1).system
    return _with_densities(Candidate(system, prior), x, prior.freedom)


def _with_densities(candidate: Candidate, x: Array, freedom: float) -> Candidate:
    """With densities learned afresh. The more `freedom`, the softer their edges."""
    system, prior, _ = candidate
    pairs = zip(system.innovations(x), system.densities, strict=True)
    densities = tuple(learn_density(e, freedom, start) for e, start in pairs)
    return Candidate(replace(system, densities=densities), replace(prior, freedom=freedom))


def _tamed(candidate: Candidate, x: Array) -> Candidate:
    """Once a rare sample counts as an outlier, nothing stops its compensator's end running off."""
    system = candidate.system
    compensators = tuple(g.tamed() for g in system.compensators)
    if compensators == system.compensators:
        return candidate
    straight = candidate._replace(system=replace(system, compensators=compensators))
    return min(candidate, _improved(straight, x, rounds=5), key=lambda c: c.loss)


def _likeness(y: Array, other: Array, reach: int = 0) -> float:
    """How well the worst of the sources y correlates with its match, delayed up to `reach`."""
    y, other = (s / np.linalg.norm(s, axis=1, keepdims=True) for s in (y, other))
    middle = y[:, reach : y.shape[1] - reach]
    matches = np.abs([middle @ window.T for window in lagged(other, 2 * reach + 1)])
    return float(matches.max(axis=(0, 2)).min() * y.shape[1] / middle.shape[1])


def _judged(candidate: Candidate) -> Candidate:
    """With the loss by which different separations compare.

    Wild compensators can fake independence almost perfectly: those of two uniform sources, for
    one. So a pliant prior pays its Occam factor, and sharp edges, which are evidence, go free.
    """
    system, prior, loss = candidate
    edges = sum(density.penalty(prior.freedom)[0] for density in system.densities)
    occam = -_BENDS / 2 * np.log(prior.stiffness).sum()
    return candidate._replace(loss=float(loss - edges + occam))


def _distinct(
    candidates: list[Candidate], x: Array, margin: float, alike: float = _ALIKE
) -> list[Candidate]:
    """The best of each family of like separations, within `margin` of the best of all."""
    ranked = sorted(candidates, key=lambda candidate: candidate.loss)
    kept: list[tuple[Candidate, Array]] = []
    for candidate in ranked:
        y = candidate.system.sources(x)
        reach = len(candidate.system.taps) // 2
        is_new = all(_likeness(y, other, reach) < alike for _, other in kept)
        if is_new and candidate.loss <= ranked[0].loss + margin:
            kept.append((candidate, y))
    return [candidate for candidate, _ in kept]
