"""Finds where a routine loses more digits than the rounding of its inputs explains."""

import math
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from derivs.compiled.accuracy.audit import NEGLIGIBLE, TOLERANCE, Audit, is_doubtful, sizes
from derivs.compiled.accuracy.draws import Ends, hard_points, ordinary_points
from derivs.compiled.accuracy.rounding import EPSILON, Rounded
from derivs.compiled.accuracy.tensor_audit import TensorAudit
from derivs.data.tables import Array
from derivs.formula.domain import Domain, Interval
from derivs.formula.graph import Node
from derivs.lower.tensors.sizes import sizes_in, value_of
from derivs.lower.tensors.sources import shape_of

# Every node, at the points where some output has an unexplained error.
Harm = dict[Node, Rounded]

_POINTS = 1024
# A survey of tensors takes fewer points, where it would compute more entries than this.
_WORK, _FEWEST_POINTS = 2**20, 8
# The inputs are moved so often, and by this share, to see what their rounding explains.
NUDGES, _NUDGE = 3, 2.0**-40
_WHOLE = 2**20
# An error is explained if it is within this multiple of that.
_EXPLAINED = 256
# Of the points with no finite bound, so many are held against exact values.
_CONFIRMED = 8
# Of tensors, no more entries than this are computed for that.
_EXACT_WORK = 2**13
# Entries off the diagonal that leave most small matrices positive definite.
_OFF_DIAGONAL = (-0.1, 0.1)


def survey(audit: Audit, intervals: Mapping[str, Interval]) -> Harm:
    return _harm(audit, [intervals.get(x, Interval()).bounds for x in audit.names], _POINTS)


def survey_of_tensors(audit: TensorAudit, unrounded: TensorAudit, domain: Domain) -> Harm:
    small = _Miniature(audit, unrounded)
    ends = [
        _ends(x.value[0], at, domain) for x, k in small.places.items() for at in np.ndindex(k.shape)
    ]
    points = _WORK // audit.rounding.work(small.lengths)
    return _harm(small, ends, min(max(points, _FEWEST_POINTS), _POINTS))


def nudged(inputs: Array, rng: np.random.Generator) -> Array:
    """Small whole numbers stay, since they are exact and may choose a branch."""
    is_exact = (inputs == inputs.round()) & (abs(inputs) < _WHOLE)
    return np.where(is_exact, inputs, inputs * (1 + _NUDGE * rng.normal(size=inputs.shape)))


def is_explained(errors: Array, changes: Array) -> Any:
    """By the rounding of the inputs. The nudges' changes lie along the last axis but one."""
    return errors <= _EXPLAINED * EPSILON / _NUDGE * sizes(changes).max(axis=-2)


def _ends(name: str, entry: tuple[int, ...], domain: Domain) -> Ends:
    if domain.form(name).is_definite:
        return (0, math.inf) if entry[-1] == entry[-2] else _OFF_DIAGONAL
    return domain.intervals.get(name, Interval()).bounds


def _harm(audit: "Audit | _Miniature", ends: Sequence[Ends], size: int) -> Harm:
    if not ends:
        return {}

    def named(points: Array) -> dict[str, Array]:
        return dict(zip(audit.names, points, strict=True))

    rng = np.random.default_rng(0)
    points = hard_points(ordinary_points(ends, size, rng), ends, rng)
    values, errors = audit.bounds(named(points))
    doubtful = is_doubtful(values, errors)
    if not (suspects := doubtful.any(axis=0)).any():
        return {}
    points, values, errors, doubtful = (x[:, suspects] for x in (points, values, errors, doubtful))
    moved = audit.bounds(named(nudged(np.repeat(points[:, None], NUDGES, axis=1), rng)))[0]
    with np.errstate(all="ignore"):
        doubtful &= ~is_explained(errors, moved - values[:, None])
    harmed = (doubtful & (errors < np.inf)).any(axis=0)
    unbounded = np.flatnonzero(doubtful.any(axis=0) & ~harmed)
    # A result may well overflow, or be infinite, in truth.
    exact = values.copy()
    audit.mend(named(points), exact, errors, unbounded[:_CONFIRMED])
    is_right = np.isclose(values, exact, TOLERANCE, NEGLIGIBLE, equal_nan=True)
    harmed[unbounded] = np.any(~is_right & np.isfinite(exact))
    return audit.of_each_node(named(points[:, harmed])) if harmed.any() else {}


class _Miniature:
    """Tensors at small sizes, as an `Audit` with a name for each entry of the variables."""

    def __init__(self, audit: TensorAudit, unrounded: TensorAudit) -> None:
        self._audit, self._unrounded, rounding = audit, unrounded, audit.rounding
        axes = [size for node in rounding.order for size in shape_of(node)]
        every = (dict.fromkeys(sizes_in([*audit.outputs, *axes]), n) for n in count(3))
        self.lengths = next(own for own in every if all(value_of(n, own) > 0 for n in axes))
        numbers = count()
        self.places = {
            x: np.fromiter(numbers, int, math.prod(shape)).reshape(shape)
            for x in rounding.variables
            for shape in [[value_of(size, self.lengths) for size in shape_of(x)]]
        }
        self.names = [*map(str, range(next(numbers)))]

    def bounds(self, given: Mapping[str, Array]) -> tuple[Array, Array]:
        results, shape = self._audit.bounds(self._arrays(given), self.lengths), given["0"].shape
        values, errors = (
            np.concatenate([x.reshape(-1, *shape) for x in own])
            for own in zip(*results, strict=True)
        )
        return values, errors

    def mend(self, given: Mapping[str, Array], values: Array, _: Array, samples: Any) -> None:
        arrays = self._arrays(given)
        for i in samples[: _EXACT_WORK // self._audit.rounding.work(self.lengths)]:
            found = self._unrounded.mended({x: a[..., i] for x, a in arrays.items()}, self.lengths)
            values[:, i] = np.concatenate([*map(np.ravel, found)])

    def of_each_node(self, given: Mapping[str, Array]) -> Harm:
        """At each point, its entry with the largest relative error."""
        found = {}
        for node, result in self._audit.rounding.walk(self._arrays(given), self.lengths):
            if node.op != "loop":
                own = np.broadcast_arrays(*result, given["0"])[:2]
                values, errors = (x.reshape(-1, x.shape[-1]) for x in own)
                with np.errstate(all="ignore"):
                    worst = np.nan_to_num(errors / sizes(values)).argmax(axis=0)[None]
                found[node] = Rounded(
                    *(np.take_along_axis(x, worst, 0)[0] for x in (values, errors))
                )
        return found

    def _arrays(self, given: Mapping[str, Array]) -> dict[Node, Array]:
        points = np.array([*given.values()]).reshape(len(given), -1)
        return {x: points[k] for x, k in self.places.items()}
