"""Approximates a loss's inverse Hessian by blocks, and updates the prior.

Near separation the innovations are independent, so the Hessian nearly splits into one block
for all the compensators, and blocks for each source's taps, predictor and density.
"""

import itertools

import numpy as np
from scipy import optimize

from derivs.bss.system import Loss, Prior, convolve, innovate, lagged
from derivs.estimate.optimise.descent import Array

_ROWS, _POINTS = 2500, 1000  # enough samples for a guess: of the system, and of a density
_STIFFNESS = (3e-3, 1e3)  # the least and the most
_LEAST_FIXED, _LEAST_BENDS = 1e-6, 0.1  # taps and bends that the data are taken to fix
_MOST_FREEDOM = 0.25  # for each sample
_MOST_TIED = 0.97  # two Gaussian sources reach 1, and may turn freely
_RIDGE, _TINY = 1e-11, 1e-9  # relative and absolute guards against division by zero


class Curvature:
    """Call it to multiply by the guess.

    The likelihood leaves the variances of z and e open, so its steps keep them.
    """

    def __init__(self, loss: Loss) -> None:
        self._loss, system = loss, loss.system
        self._rows = np.arange(0, loss.count, -(-loss.count // _ROWS))
        z = system.compensate(loss.x)
        y = convolve(system.taps, z)
        self._informations = np.empty(len(y))  # of each source's innovations about their location
        self._tap_variances = np.empty_like(system.taps)
        self._tap_curvatures: list[Array] = []
        blocks = [self._source_block(i, z, y[i]) for i in range(len(y))]
        self._freedom = 0.0
        self._stiffness = loss.prior.stiffness.copy()
        if system.compensators:
            blocks.insert(0, self._compensator_block(z))
        ends = np.cumsum([len(block) for block in blocks])
        self._blocks = [(slice(end - len(b), end), b) for end, b in zip(ends, blocks, strict=True)]

    def __call__(self, gradient: Array) -> Array:
        return np.concatenate([block @ gradient[where] for where, block in self._blocks])

    def coupled(self, gradient: Array) -> Array:
        """For a linear system, with the term of log|det B| that ties each pair of sources.

        Without it, steps that turn two nearly Gaussian sources are many times too short.
        """
        unmixing, step = self._loss.system.taps[0], self(gradient)
        rows = np.add.outer(
            [where.start for where, _ in self._blocks], np.arange(unmixing.shape[1])
        )
        pulls = gradient[rows] @ unmixing.T  # by how much of source j is added to source i
        own = np.array([np.vecdot(unmixing @ h, unmixing) for h in self._tap_curvatures])
        means = np.sqrt(own * own.T)
        ties = np.minimum(self._loss.count / means, _MOST_TIED)
        np.fill_diagonal(ties, 0)
        step[rows] += (ties * (ties * pulls / own - pulls.T / means) / (1 - ties**2)) @ unmixing
        return step

    def better_prior(self) -> Prior:
        """One step towards the prior of greatest marginal likelihood: MacKay's fixed point.

        A prior variance becomes the sum of squares over the count of parameters that data fix.
        """
        system, prior = self._loss.system, self._loss.prior
        lags, sources, _ = system.taps.shape
        fixed = np.maximum(
            (1 - prior.tap_precision * self._tap_variances).sum(axis=2), _LEAST_FIXED
        )
        power = (system.taps**2).sum(axis=2) / fixed
        precision = np.zeros_like(prior.tap_precision)
        sides = (slice(lags // 2 + 1, None), slice(lags // 2 - 1, None, -1)) if lags > 1 else ()
        for side, i in itertools.product(sides, range(sources)):
            # The taps' variance may only fall away from lag 0.
            fit = optimize.isotonic_regression(
                power[side, i], weights=fixed[side, i], increasing=False
            )
            precision[side, i, 0] = 1 / (fit.x + _TINY)
        freedom = self._freedom + fixed.sum() / sources + system.predictors.shape[1]
        return Prior(self._stiffness, precision, min(freedom, self._loss.count * _MOST_FREEDOM))

    def _gram(self, design: Array) -> Array:
        return design @ design.T * (self._loss.count / len(self._rows))

    def _source_block(self, i: int, z: Array, y: Array) -> Array:
        system, prior = self._loss.system, self._loss.prior
        predictor, density = system.predictors[i], system.densities[i]
        e = innovate(predictor, y)
        pulls = density.terms(e).slope ** 2
        self._informations[i] = information = max(pulls.mean(), len(e) / (e @ e))
        points, sizes = _sample(e, odds=pulls + information)  # few values may lie on a sharp edge
        windows = lagged(innovate(predictor, z), len(system.taps))
        gram = self._gram(np.vstack([window[:, self._rows] for window in windows]))
        precision = np.diag(np.repeat(prior.tap_precision[:, i, 0], len(z)))
        self._tap_curvatures.append(information * gram + precision)
        covariance = _inverse(self._tap_curvatures[-1])
        self._tap_variances[:, i] = np.diag(covariance).reshape(-1, len(z))
        past = np.array([window[self._rows] for window in lagged(y, len(predictor) + 1)])[1:]
        return _diagonal(
            _holding(covariance, gram @ system.taps[:, i].reshape(-1, 1)),
            _inverse(information * self._gram(past)),
            _inverse(density.curvature(points, sizes, prior.freedom)),
        )

    def _compensator_block(self, z: Array) -> Array:
        loss, system, rows = self._loss, self._loss.system, self._rows
        order = system.predictors.shape[1]
        impulse = np.pad(system.taps, [(order, order), (0, 0), (0, 0)])
        filters = innovate(system.predictors, impulse.T).T  # from z straight to e
        # With random signs, the square of a sum over the sources is the sum of their squares.
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(rows), len(z)))
        weights = signs * np.sqrt(self._informations) @ filters
        forms = list(map(np.multiply, loss.prior.stiffness, loss.roughness))
        designs, held, own = [], [], []
        for j, compensation in enumerate(loss.compensations):
            slopes = np.exp(system.compensators[j].log_slopes)
            designs.append(
                compensation.sensitivity(slopes, rows + len(filters) - 1, weights[..., j])
            )
            held.append(compensation.variance_gradient(slopes, z[j])[:, None])
            own.append(compensation.log_slope_curvature(slopes) + forms[j])
        through_densities = self._gram(np.hstack(designs).T)
        covariance = _holding(_inverse(through_densities + _diagonal(*own)), _diagonal(*held))

        self._freedom = float(np.vdot(through_densities, covariance)) / len(z)
        start = 0
        for j, (g, form) in enumerate(zip(system.compensators, forms, strict=True)):
            where = slice(start, start := start + len(form))
            bends = (
                max(len(form) - 2 - float(np.vdot(form, covariance[where, where])), 0)
                + _LEAST_BENDS
            )
            self._stiffness[j] *= bends / (abs(g.log_slopes @ form @ g.log_slopes) + _TINY)
        self._stiffness = self._stiffness.clip(*_STIFFNESS)
        return covariance


def _sample(values: Array, odds: Array) -> tuple[Array, Array]:
    """Some of the values, drawn systematically by their odds, and how many each stands for."""
    totals = odds.cumsum()
    step = totals[-1] / _POINTS
    chosen = totals.searchsorted(step * (np.arange(_POINTS) + 0.5))
    return values[chosen], step / odds[chosen]


def _diagonal(*blocks: Array) -> Array:
    """As scipy.linalg.block_diag, which takes longer than all the rest on small blocks."""
    matrix = np.zeros(tuple(np.sum([block.shape for block in blocks], axis=0)))
    row = column = 0
    for block in blocks:
        height, width = block.shape
        matrix[row : row + height, column : column + width] = block
        row, column = row + height, column + width
    return matrix


def _inverse(matrix: Array) -> Array:
    return np.linalg.inv(matrix + np.diag(_RIDGE * np.diag(matrix) + _TINY))


def _holding(covariance: Array, constraints: Array) -> Array:
    """The covariance given that no step has a part along a column of `constraints`."""
    moved = covariance @ constraints
    return covariance - moved @ np.linalg.solve(constraints.T @ moved, moved.T)
