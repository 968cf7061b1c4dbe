"""Finds the parameters at which a compiled likelihood keeps its digits, and mends it at others.

Machine code runs unchecked inside a trusted box of parameters. A call from outside audits some
samples, at that point and around it, and the box moves if they pass. If they fail at the point
itself, a more thorough likelihood takes over. If that fails too, every sample is audited, and
those with the largest errors are computed exactly.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from derivs.compiled.accuracy.audit import NEGLIGIBLE, TOLERANCE, Audit, sizes
from derivs.compiled.accuracy.draws import Ends, hard_points
from derivs.data.tables import Array, Columns
from derivs.native.bound_data import parameter_vector

Function = Callable[[Any], Array]

# A change in the mean log-likelihood that counts as none. A derivative's error counts as none if
# it makes no more when the parameters move by their own size, or by 1.
_NO_CHANGE = 5e-13
# The samples that stand for the data: each column's extremes, and so many more.
_SPREAD = 8
# The boxes that are tried reach so far, as a share of each parameter's size.
_REACHES = (4.0, 1.0, 2.0**-3, 2.0**-10)
# A parameter that may be 0 is taken to have at least this size, in the first of those boxes.
_LEAST_SIZE = 0.25
POINTS = 24
_BLOCK = 2**14  # rows


class Region:
    """`passes` takes a theta in each column, and tells which keep their digits."""

    def __init__(
        self, ends: Sequence[Ends], passes: Callable[[Array], Any], points: int = POINTS
    ) -> None:
        self._low, self._high = np.array(ends).reshape(-1, 2).T
        self._passes, self._points = passes, points
        # The lowest and the highest trusted theta. Machine code reads them.
        self.box = np.repeat([[np.inf], [-np.inf]], len(ends), axis=1)

    def trusts(self, theta: Array) -> bool:
        """Outside the domain, machine code is right to give no likelihood."""
        is_allowed = np.all((self._low <= theta) & (theta <= self._high) & np.isfinite(theta))
        if not is_allowed or np.all((self.box[0] <= theta) & (theta <= self.box[1])):
            return True
        with np.errstate(all="ignore"):
            return self._moves_to(theta)

    def _moves_to(self, theta: Array) -> bool:
        """Move the box to the widest around theta that passes, if any does."""
        rng, shape = np.random.default_rng(0), (len(theta), self._points)
        for box in self._boxes(theta):
            points = box[0][:, None] + np.diff(box, axis=0).T * rng.random(shape)
            corners = np.where(rng.random(shape) < 0.5, *box[:, :, None])
            points = hard_points(np.where(np.arange(shape[1]) % 2, points, corners), box.T, rng)
            points[:, 0] = theta
            passes = self._passes(points)
            if not passes[0]:
                return False
            if passes.all():
                self.box[:] = box
                return True
        self.box[:] = theta
        return True

    def _boxes(self, theta: Array) -> Iterator[Array]:
        """From the widest down, each first with the old one. They keep off the domain's ends."""
        below, above = theta - self._low, self._high - theta
        for reach in _REACHES:
            size = np.maximum(abs(theta), _LEAST_SIZE * (reach / _REACHES[0]) ** 2)
            step, share = reach * size, reach / (1 + reach)
            step = np.minimum(step, reach * np.minimum(below, above))
            low, high = (
                theta - np.minimum(step, share * below),
                theta + np.minimum(step, share * above),
            )
            if np.all(self.box[0] <= self.box[1]):
                yield np.array([np.minimum(self.box[0], low), np.maximum(self.box[1], high)])
            yield np.array([low, high])


def no_change(points: Array, order: int) -> Array:
    """The errors that count as none: for the value and each derivative, at each point."""
    scales = 1 / np.maximum(abs(points), 1)
    each = [np.ones((1, points.shape[1])), scales][: order + 1]
    if order == 2:
        each.append((scales[:, None] * scales).reshape(-1, points.shape[1]))
    return _NO_CHANGE * np.vstack(each) + NEGLIGIBLE


def audited(
    bound: Any,
    audit: Audit,
    columns: Columns,
    ends: Sequence[Ends],
    thorough: Callable[[], Function] | None,
) -> Function:
    """From theta to the mean's value and derivatives, as `bound` gives them where it can."""
    rows = RowByRow(audit, bound.parameters, columns)
    region = Region(ends, rows.passes)
    run, region.box = bound.within(_Outside(bound, region, rows, thorough and cache(thorough)))
    return run


@dataclass
class _Outside:
    bound: Any
    region: Region
    rows: "RowByRow"
    thorough: Callable[[], Function] | None
    # Once that has found a likelihood, it takes every call that comes here.
    successor: Function | None = None

    def __call__(self, theta: Any) -> Array:
        if self.successor:
            return self.successor(theta)
        vector = parameter_vector(self.bound.parameters, theta)
        if self.region.trusts(vector):
            return self.bound(vector)
        if self.thorough is None:
            with np.errstate(all="ignore"):
                return self.rows.mended(vector)
        results = self.thorough()(vector)
        if np.isfinite(results[0]):
            self.successor = self.thorough()
        return results


class RowByRow:
    """Audits a likelihood of scalars, in which each sample stands alone."""

    def __init__(self, audit: Audit, parameters: Sequence[str], columns: Columns) -> None:
        self._audit, self._parameters, self._columns = audit, parameters, columns
        rows = probes([*columns.values()])
        self._probes = {name: column[rows].astype(float) for name, column in columns.items()}
        self._rows = len(next(iter(columns.values())))
        self._order = (len(audit.outputs) > 1) + (len(audit.outputs) > 1 + len(parameters))

    def passes(self, points: Array) -> Any:
        given = dict(zip(self._parameters, points[:, :, None], strict=True))
        values, errors = self._audit.bounds(self._probes | given)
        allowed = TOLERANCE * sizes(values).mean(axis=2) + no_change(points, self._order)
        return np.all(errors.mean(axis=2) <= allowed, axis=0)

    def mended(self, theta: Array) -> Array:
        parameters = dict(zip(self._parameters, theta, strict=True))
        totals, floors = [], no_change(theta[:, None], self._order)
        for start in range(0, self._rows, _BLOCK):
            block = {x: c[start : start + _BLOCK].astype(float) for x, c in self._columns.items()}
            values, errors = self._audit.bounds(block | parameters)
            for samples in _worst(values, errors, floors):
                self._audit.mend(block | parameters, values, errors, samples)
                if np.any(~np.isfinite(values[0]) & (errors[0] == 0)):
                    break
            if not np.isfinite(values[0]).all():
                value = np.nan if np.isnan(values[0]).any() else -np.inf
                return np.append(value, np.full(len(values) - 1, np.nan))
            totals.append((values / self._rows).sum(axis=1))
        return np.sum(totals, axis=0)


def _worst(values: Array, errors: Array, floors: Array) -> Iterator[Array]:
    """The samples to mend, worst first, until the errors that are left pass."""
    batch = 1
    yield np.array([], int)
    while errors.any():
        # A value with no digit right must not widen the tolerance.
        known = (np.maximum(sizes(values) - errors, 0) / values.shape[1]).sum(axis=1, keepdims=True)
        shares = errors / (TOLERANCE * known + floors)
        if np.all(shares.mean(axis=1) <= 1):
            return
        worst = shares.max(axis=0)
        samples = np.argsort(-worst, kind="stable")[:batch]
        yield samples[worst[samples] > 0]
        batch *= 4


def probes(columns: Sequence[Array]) -> Any:
    count = len(columns[0])
    rows = [*np.linspace(0, count - 1, _SPREAD).astype(int)]
    for column in columns:
        starts = range(0, count, _BLOCK)
        found = np.array([k + _extremes(column[k : k + _BLOCK]) for k in starts]).ravel()
        rows += [*found[_extremes(column[found])]]
    return np.arange(count) if count <= len(rows) + 2 * _SPREAD else np.unique(rows)


def _extremes(column: Array) -> Any:
    """The places of the least value, of the greatest, and of the one that is nearest to 0."""
    size = abs(column.astype(float))
    size[size == 0] = np.inf
    return np.array([column.argmin(), column.argmax(), size.argmin()])
