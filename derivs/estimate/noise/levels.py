"""Finds how far an estimate moves over the levels of noise that the data allow.

A learned density absorbs blur, so the data mainly bound the level from above, and its best value
would mislead. The fit is repeated at rising levels instead, until the likelihood has fallen.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from derivs.data.tables import Array
from derivs.estimate.noise.summits import Summit

_FALL = 12.0  # nats below the best, at which a level is ruled out
_LEARNED_FALL = 40.0  # more noise needs sharper densities, which their penalty counts against it
_ROUGH_GAIN = 0.1  # nats


class Scan(NamedTuple):
    """The log-likelihood and θ, in a row for each level."""

    values: Array
    thetas: Array
    fall: float

    def reach(self, origin: Array) -> Array:
        """How far below and above `origin` θ goes at the levels that are not ruled out."""
        margins = self.values - (self.values.max() - self.fall)
        found = [origin, *self.thetas[margins >= 0]]
        for i in np.flatnonzero((margins[:-1] >= 0) != (margins[1:] >= 0)):
            share = margins[i] / (margins[i] - margins[i + 1])
            found.append(self.thetas[i] + share * (self.thetas[i + 1] - self.thetas[i]))
        return np.array([np.min(found, axis=0), np.max(found, axis=0)]) - origin


def widest(first: Array, second: Array) -> Array:
    """The reach that holds both."""
    return np.array([np.minimum(first, second)[0], np.maximum(first, second)[1]])


def scanned(summit: Summit, levels: Sequence[int], factors: Iterable[float]) -> Scan:
    """From the summit on, with the parameters at `levels` multiplied by each factor in turn."""
    path, first = [summit], summit.theta[levels]
    fall = _LEARNED_FALL if summit.marginal.splines else _FALL
    for factor in factors:
        point = path[-1].point.copy()
        point[levels] = factor * first
        if not (start := Summit.at(summit.marginal, point)):
            break
        path.append(start.climbed(_ROUGH_GAIN, held=levels))
        if path[-1].value < max(top.value for top in path) - fall:
            break
    values = [top.value - top.marginal.barrier(top.point) for top in path]
    return Scan(np.array(values), np.array([top.theta for top in path]), fall)
