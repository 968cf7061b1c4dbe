"""Searches for the peaks of a marginal likelihood, from no starting value.

Many starts are weighed on a sample of the rows, and the best climb there. The tops that could win
climb again on all the rows.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from derivs.compiled.coordinates import Box
from derivs.data.tables import Array
from derivs.estimate.noise.edges import spreads
from derivs.estimate.noise.kernels import kernels_for
from derivs.estimate.noise.marginal import Marginal
from derivs.estimate.noise.rules import with_enough_nodes
from derivs.estimate.noise.summits import NEAR, Summit, certified
from derivs.estimate.optimise.peaks import Peak
from derivs.estimate.problem import Problem
from derivs.estimate.search.starts import plainest
from derivs.estimate.search.ties import plainest_first

_WEIGHED_ROWS, _SAMPLE_ROWS = 200, 600
_ROWS_PER_PARAMETER = 50
_STARTS, _STARTS_PER_PARAMETER = 8, 4
_CLIMBS, _MOST_CLIMBS = 3, 10
_AGREEING = 2  # climbs that must reach the best top
_CONTENDERS = 3
_LAYOUTS = 12  # the most times that a climb lays its splines out anew
_ROUGH_GAIN = 0.3  # nats
_TIE, _LEARNED_TIE = 0.02, 1.0  # nats
_SAME_HEIGHT = 1e-6  # nats for each row
_FIRST_PRECISION = 100  # of a measurement, times its column's variance: 20 dB
_FINEST_SEARCH = 300  # beyond which the search blurs the likelihood
_SHARPENING = 30  # the factor by which a climb takes that back
_LEVELS = np.linspace(-25, 25, 51)  # free coordinates to try for a noise level


class Found(NamedTuple):
    summit: Summit
    peak: Peak
    ties: list[Peak]
    rivals: list[Peak]
    has_enough_nodes: bool


def search(problem: Problem, given: Mapping[str, float], near: Array | None) -> Found | None:
    """None if the likelihood exists at no start. One climb will do from `near` an estimate."""
    sample = problem.sample(max(_SAMPLE_ROWS, _ROWS_PER_PARAMETER * len(problem.box.low)))
    problem.stage.text = "searching a sample of the rows"
    plain = _with_levels(sample, plainest(problem, given), given) if near is None else near
    power = min(1.0, _FINEST_SEARCH / np.nanmax([*_precisions(sample, plain), 1.0]))
    starts = [plain] * (near is not None or bool(given))
    if near is None:
        starts += _starts(sample.sample(_WEIGHED_ROWS), plain, power)
    tops: list[Summit] = []
    for count, theta in enumerate(starts, 1):
        tops += map(_sober, filter(None, [follow(sample, theta, power)]))
        tops.sort(key=lambda top: -top.value)
        if count >= _CLIMBS and sum(_is_image(tops[0], top) for top in tops) >= _AGREEING:
            break
    problem.stage.text = f"climbing on all {problem.rows:,} rows"
    finished = filter(None, (_finished(problem, top, plain, given) for top in _contenders(tops)))
    if not (found := sorted(finished, key=lambda one: -one.peak.loglik)):
        return None
    gap = _LEARNED_TIE if problem.programs.learned else _TIE
    level = [f for f in found if not f.peak.flaw and f.peak.loglik > found[0].peak.loglik - gap]
    if not level:
        return found[0]
    chosen = plainest_first(problem, [one.peak for one in level], given)[0]
    best = next(one for one in level if one.peak is chosen)
    others = [one for one in found if not best.summit.is_near(one.summit.theta)]
    ties = [peak for one in others if one in level for peak in (one.peak, *one.ties)]
    rivals = [one.peak for one in others if one not in level]
    return best._replace(ties=best.ties + ties, rivals=rivals)


def follow(problem: Problem, theta: Array, power: float = 1.0) -> Summit | None:
    """Roughly the top above θ. The sources move with θ, so their splines are laid out anew."""
    summit = None
    for _ in range(_LAYOUTS):
        if not (start := laid(problem, theta, power)):
            break
        summit = start.climbed(_ROUGH_GAIN, rounds=2)
        if summit.is_near(theta) or summit.marginal.suits(summit.theta):
            break
        theta = summit.theta
    return summit


def _sober(top: Summit) -> Summit:
    """Where noise hides a source, its learned density can gain by a spike on each node."""
    other = top.marginal.splines and top.with_counts([n + 1 for n in top.marginal.counts])
    return other if other and other.value < top.value - NEAR else top


def laid(problem: Problem, theta: Array, power: float = 1.0) -> Summit | None:
    if not problem.box.holds(theta):
        return None
    marginal = Marginal(problem, theta, power)
    return Summit.at(marginal, marginal.start)


def _starts(problem: Problem, plain: Array, power: float) -> list[Array]:
    """The most promising of some scattered ones."""
    box, rng = problem.box, np.random.default_rng(0)
    size = len(plain)
    shifts = rng.logistic(size=(_STARTS + _STARTS_PER_PARAMETER * size, size))
    is_level = np.isin(np.arange(size), kernels_for(problem.model).levels)
    drawn = box.point(np.where(box.ends == 2, 0, box.free(plain)) + shifts * ~is_level)
    # A positive parameter may be in the observations' units, or in their inverse.
    is_scale = (box.low == 0) & (box.high == np.inf) & ~is_level
    units = [x for x in spreads(problem) if x > 0 and is_scale.any()]
    scaled = [np.where(is_scale, x**k, plain) for x in units for k in (1, -1)]
    found = filter(None, (laid(problem, theta, power) for theta in (plain, *scaled, *drawn)))
    return [start.theta for start in sorted(found, key=lambda start: -start.value)][:_MOST_CLIMBS]


def _with_levels(problem: Problem, theta: Array, given: Mapping[str, float]) -> Array:
    """A noise level starts at a tenth of its observations' spread."""
    for index in kernels_for(problem.model).levels:
        if [*problem.model.parameters][index] not in given:
            trials = np.tile(theta, (len(_LEVELS), 1))
            trials[:, index] = problem.box[index].point(_LEVELS)
            ratios = np.array([_precisions(problem, trial) for trial in trials]) / _FIRST_PRECISION
            theta = trials[np.nan_to_num(np.log(ratios) ** 2, nan=1e6).sum(axis=1).argmin()]
    return theta


def _precisions(problem: Problem, theta: Array) -> list[float]:
    """Each observation's variance over that of its noise, roughly."""
    columns = [*problem.columns.values()]
    found = kernels_for(problem.model).precisions(*columns, *theta.tolist())
    pairs = zip(found, columns, strict=False)
    return [np.median(np.nan_to_num(own)) * column.var() for own, column in pairs]


def _is_image(summit: Summit, other: Summit) -> bool:
    """Whether it is the same top, or a mirror image that is as high."""
    mirrored = np.copysign(other.theta, summit.theta)
    is_as_high = abs(summit.value - other.value) < NEAR
    return summit.is_near(other.theta) or (is_as_high and summit.is_near(mirrored))


def _contenders(tops: list[Summit]) -> list[Summit]:
    kept: list[Summit] = []
    images: list[Array] = []
    for top in tops:
        is_high = top.value > tops[0].value - top.marginal.problem.rows**0.5 / 2
        if is_high and not any(top.is_near(image) for image in images):
            kept.append(top)
            images += [top.theta, *(signs * top.theta for signs in _symmetries(top))]
    return kept[:_CONTENDERS]


def _symmetries(summit: Summit) -> Iterator[Array]:
    """The changes of sign that leave the likelihood as it is."""
    problem, power = summit.marginal.problem.sample(_WEIGHED_ROWS), summit.marginal.power
    if own := laid(problem, summit.theta, power):
        for signs in problem.programs.sign_changes:
            twin = not summit.is_near(signs * own.theta) and laid(problem, signs * own.theta, power)
            if twin and abs(twin.value - own.value) < _SAME_HEIGHT * problem.rows:
                yield signs


def _finished(
    problem: Problem, top: Summit, plain: Array, given: Mapping[str, float]
) -> Found | None:
    """On all the rows, from the plainest of the top's mirror images."""
    symmetries, power = [*_symmetries(top)], top.marginal.power
    rough = Peak(top.theta, top.value, problem.evaluate, problem.scores, top.covariance)
    theta = plainest_first(problem, [rough, *map(rough.reflected, symmetries)], given)[0].theta
    theta = _off_the_ends(problem.box, theta, top.covariance.diagonal() ** 0.5, plain)
    while True:
        if not (summit := follow(problem, theta, power := min(1.0, _SHARPENING * power))):
            return None
        if power == 1:
            break
        theta = summit.theta
    summit, remainder = with_enough_nodes(summit)
    peak = certified(summit, remainder)
    ties = [] if peak.flaw else [*map(peak.reflected, symmetries)]
    return Found(summit, replace(peak, arrivals=_AGREEING), ties, [], remainder is not None)


def _off_the_ends(box: Box, theta: Array, errors: Array, plain: Array) -> Array:
    """A sample may drive a parameter so near an end that more rows could not pull it back."""
    push = np.fmax(np.minimum(errors / 2, box.room(plain)) - box.room(theta), 0)
    return theta + np.where(theta - box.low < box.high - theta, push, -push)
