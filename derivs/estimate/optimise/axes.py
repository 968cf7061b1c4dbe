"""Finds the coordinates in which a curvature is the same in every direction."""

import numpy as np
from scipy.linalg import lapack

from derivs.data.tables import Array
from derivs.estimate.optimise.ascent import SINGULAR


def principal_axes(information: Array) -> tuple[Array, Array]:
    """The eigenvalues at a unit diagonal, and as columns the steps of one standard error."""
    scale = np.sqrt(np.abs(np.diag(information)))
    scale = np.where(scale > 1e-150, scale, 1.0)
    values, vectors = np.linalg.eigh(information / np.outer(scale, scale))
    return values, vectors / np.sqrt(np.maximum(np.abs(values), SINGULAR)) / scale[:, None]


def standard_axes(hessian: Array) -> Array | None:
    """As columns, steps of one standard error that whiten the Hessian, if it is definite."""
    factor, failure = lapack.dpotrf(-hessian.T, lower=True, overwrite_a=True)
    return None if failure else lapack.dtrtri(factor, lower=True, overwrite_c=True)[0].T
