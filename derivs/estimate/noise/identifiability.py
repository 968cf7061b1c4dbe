"""Finds the parameters whose effect the others or the learned densities undo, or all but undo."""

import numpy as np
from scipy import linalg

from derivs.data.tables import Array
from derivs.estimate.noise.marginal import Marginal

_SINGULAR = 1e-9  # an eigenvalue of the information, at a unit diagonal
_CHANCE_ROWS = 5  # rows' worth of information that a learned density makes up
# Normal sources can be turned into each other, and a climb finds the turn that looks least normal.
_NORMAL_CHANCE_ROWS, _MOST_CHANCE = 300, 0.2
_NORMAL = 20  # Jarque and Bera's statistic
_LEAST_RESIDUAL = 1e-4  # of the sources' motion, once each source has explained its own
_LEAST_SHARE = 0.05  # of a parameter in a direction


def unidentified(
    marginal: Marginal, theta: Array, information: Array, covariance: Array
) -> list[int]:
    """`information` is about θ and the densities, and `covariance` is θ's part of its inverse."""
    size, own = len(theta), np.abs(information.diagonal()[: len(theta)])
    efficient = linalg.pinvh(covariance * np.sqrt(np.outer(own, own)), rtol=0)
    least = _CHANCE_ROWS / marginal.problem.rows if marginal.splines else _SINGULAR
    if sum(_looks_normal(marginal.modes(theta)[k]) for k in marginal.splines) > 1:
        least = min(_NORMAL_CHANCE_ROWS / marginal.problem.rows, _MOST_CHANCE)
    tests = [efficient - least * np.eye(size)]
    if marginal.splines:
        tests.append(_beyond_reshaping(marginal, theta))
    loose = own < 1e-99
    for values, vectors in map(np.linalg.eigh, tests):
        loose |= (np.abs(vectors[:, values < -(_SINGULAR**2)]) > _LEAST_SHARE).any(axis=1)
    return np.flatnonzero(loose).tolist()


def _looks_normal(values: Array) -> bool:
    z = (values - values.mean()) / values.std()
    return bool(len(z) * (np.mean(z**3) ** 2 / 6 + (np.mean(z**4) - 3) ** 2 / 24) < _NORMAL)


def _beyond_reshaping(marginal: Marginal, theta: Array) -> Array:
    """Negative where each source's motion depends on itself alone, and only reshapes its density.

    A spline cannot follow such a motion exactly, so the information would not show it.
    """
    whole = residual = np.zeros((len(theta), len(theta)))
    pairs = zip(marginal.modes(theta), np.nan_to_num(marginal.modes.motions(theta)), strict=True)
    for k, (modes, motion) in enumerate(pairs):
        rest = motion = motion / modes.std()
        if k in marginal.splines:
            located = marginal.splines[k].locate(modes)
            basis = marginal.splines[k].basis_sums(located, np.ones(len(modes)), len(modes))
            rest = motion - motion @ basis.T @ linalg.pinvh(basis @ basis.T) @ basis
        whole, residual = whole + motion @ motion.T, residual + rest @ rest.T
    scale = np.sqrt(whole.diagonal()) + 1e-150
    still = np.diag(whole.diagonal() == 0)
    return (residual - _LEAST_RESIDUAL * whole) / np.outer(scale, scale) + still
