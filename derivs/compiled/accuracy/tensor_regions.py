"""Audits a likelihood of tensors around theta on an excerpt of the data, and mends it on all."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from derivs.compiled.accuracy.audit import TOLERANCE, sizes
from derivs.compiled.accuracy.draws import Ends
from derivs.compiled.accuracy.regions import POINTS, Region, no_change, probes
from derivs.compiled.accuracy.survey import NUDGES, is_explained, nudged
from derivs.compiled.accuracy.tensor_audit import Given, Lengths, TensorAudit
from derivs.compiled.accuracy.tensor_rounding import TensorRounding
from derivs.data.tables import Array
from derivs.formula.graph import SAMPLES, Node
from derivs.lower.tensors.sizes import sizes_in, value_of
from derivs.lower.tensors.sources import shape_of

# An audit of a box takes fewer points, where it would compute more entries than this.
_WORK, _FEWEST_POINTS = 2**19, 3
# Of more columns than this, only the extremes of all together are looked for.
_WIDE = 4
# The share of its neighbours that an entry of the Hessian may be off by.
_BESIDE = TOLERANCE / 16
_MOST_LOST = 1000  # entries of one array in the excerpt


class Excerpt:
    """A few entries along each axis that the data have and the parameters lack."""

    def __init__(self, data: Given, lengths: Lengths, parameters: Sequence[Node]) -> None:
        shapes = [size for x in data for size in shape_of(x)]
        fixed = [*(n for x in parameters for n in shape_of(x)), *(n for n in shapes if n.args)]
        self.data, self.lengths = dict(data), dict(lengths)
        # The most terms that one sample's log-likelihood may have.
        self.bulk = 1
        for size in (size for size in sizes_in(shapes) if size not in sizes_in(fixed)):
            axes = [(x, k) for x in data for k, own in enumerate(shape_of(x)) if own is size]
            kept = probes([c for x, k in axes for c in _columns(self.data[x], k)])
            for x, k in axes:
                self.data[x] = self.data[x][(slice(None),) * k + (kept,)]
            self.lengths[size] = len(kept)
            self.bulk = max(self.bulk, 1 if size is SAMPLES else lengths[size])
        self.data = {x: array.astype(float)[..., None] for x, array in self.data.items()}


class TensorLikelihood:
    """The outputs are the value, a gradient for each parameter, and the blocks of the Hessian."""

    def __init__(
        self,
        audit: TensorAudit,
        parameters: Mapping[Node, Ends],
        lengths: Lengths,
        excerpt: Excerpt,
        data: Callable[[], Given],
    ) -> None:
        self._audit, self._lengths, self._excerpt, self._data = audit, lengths, excerpt, data
        shapes = [[value_of(size, lengths) for size in shape_of(x)] for x in parameters]
        edges = [0, *accumulate(map(math.prod, shapes))]
        own = [np.arange(*ends).reshape(n) for ends, n in zip(pairwise(edges), shapes, strict=True)]
        self._inputs, count = dict(zip(parameters, own, strict=True)), edges[-1]
        self._order = (len(audit.outputs) > 1) + (len(audit.outputs) > 1 + len(own))
        # Where each output lies among all the results.
        self._places = [np.array(0), *(1 + k for k in own if self._order)]
        if self._order == 2:
            self._places += [np.add.outer(1 + count * (1 + i), j) for i in own for j in own]
        ends = [pair for pair, k in zip(parameters.values(), own, strict=True) for _ in k.flat]
        self._few = {**lengths, **excerpt.lengths}
        points = _WORK // audit.rounding.work(self._few)
        self.region = Region(ends, self._passes, min(max(points, _FEWEST_POINTS), POINTS))

    def __call__(self, theta: Array, results: Array) -> Array:
        """What machine code gave, mended if need be. It may have a row for each sample."""
        if self.region.trusts(theta) or (results.ndim == 1 and self._is_lost(theta, results[0])):
            return results
        given = {**self._data(), **{x: theta[k] for x, k in self._inputs.items()}}
        floors = self._excerpt.bulk * no_change(theta[:, None], self._order)[:, 0]
        if self._order and results.ndim == 1:
            [value] = TensorAudit(self._audit.outputs[:1]).mended(given, self._lengths, [floors[0]])
            if not np.isfinite(value):
                return np.append(value, results[1:] * np.nan)
        found = self._audit.mended(given, self._lengths, [floors[k] for k in self._places])
        for places, values in zip(self._places, found, strict=True):
            results[..., places] = values
        return results

    def _is_lost(self, theta: Array, value: float) -> bool:
        """Whether there is no value, and too many terms are in doubt to look for one.

        An optimiser's wild step must not cost a ball for each node of each sample's integral.
        """
        if np.isfinite(value):
            return False
        given = self._excerpt.data | {x: theta[k, None] for x, k in self._inputs.items()}
        walk = TensorRounding(self._audit.outputs[:1]).walk(given, self._few)
        doubts = (np.isinf(x.error).sum() for node, x in walk if node.op != "loop")
        return bool(max(doubts) > _MOST_LOST)

    def _passes(self, points: Array) -> Any:
        """An error that the rounding of the inputs explains is no reason for the slow way."""
        given = self._excerpt.data | {x: points[k] for x, k in self._inputs.items()}
        values, errors = self._bounds(given, points.shape[1])
        floors = no_change(points, self._order) + self._among_neighbours(values, errors)
        fails = ~(errors <= TOLERANCE * sizes(values) + floors)
        if len(chosen := np.flatnonzero(fails.any(axis=(0, 1)))):
            again, rng = np.tile(chosen, NUDGES), np.random.default_rng(0)
            moved = {x: nudged(a.take(again, axis=-1, mode="clip"), rng) for x, a in given.items()}
            changes = self._bounds(moved, len(again))[0] - values[..., again]
            changes = changes.reshape(*values.shape[:2], NUDGES, -1)
            fails[..., chosen] &= ~is_explained(errors[..., chosen], changes)
        return ~fails.any(axis=(0, 1))

    def _among_neighbours(self, values: Array, errors: Array) -> Array:
        """Errors that count as none in the Hessian, of whose many entries some vanish by chance.

        They are small beside the entry's block, and beside the diagonal in its row and column.
        """
        scales, known = np.zeros(values.shape), np.fmax(sizes(values) - errors, 0)
        if self._order == 2:
            for places in self._places[1 + len(self._inputs) :]:
                scales[:, places.ravel()] = known[:, places.ravel()].max(axis=1, keepdims=True)
            count = sum(own.size for own in self._inputs.values())
            roots = np.sqrt(known[0, 1 + count :: count + 1])
            crossed = (roots[:, None] * roots).reshape(count**2, -1)
            scales[0, 1 + count :] = np.minimum(scales[0, 1 + count :], crossed)
        return _BESIDE * scales

    def _bounds(self, given: Given, points: int) -> Array:
        """The values and the errors, each by row, result and point."""
        results = self._audit.bounds(given, self._few)
        found = np.empty((2, results[0].value.size // points, self._places[-1].max() + 1, points))
        for places, (values, errors) in zip(self._places, results, strict=True):
            found[0][:, places], found[1][:, places] = values, errors
        return found


def _columns(array: Array, axis: int) -> list[Array]:
    if array.size > _WIDE * array.shape[axis]:
        others = tuple(k for k in range(array.ndim) if k != axis)
        return [array.min(axis=others), array.max(axis=others)]
    return [*np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])]
