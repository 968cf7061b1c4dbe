"""Holds the rounding errors of tensors against the tolerance, and mends the entries that fail.

Terms are mended before they are summed or spread over an axis, so NumPy still does the bulk of the
work. Only what cancels after that is computed exactly from the inputs up.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from derivs.compiled.accuracy.audit import NEGLIGIBLE, TOLERANCE, is_doubtful, settled, sizes
from derivs.compiled.accuracy.exact_tensors import ExactTensors
from derivs.compiled.accuracy.rounding import Rounded
from derivs.compiled.accuracy.tensor_rounding import TensorRounding, spread
from derivs.data.tables import Array
from derivs.formula.graph import SAMPLES, Node, is_per_sample, rewrite, together
from derivs.formula.operations import CONDITIONS, SUMS
from derivs.formula.variables import with_columns
from derivs.lower.tensors.sizes import value_of
from derivs.lower.tensors.sources import axes_of, parts, shape_of, stored, tensor, variable, view

Given = Mapping[Node, Array]
Lengths = Mapping[Node, int]


class TensorAudit:
    """The outputs are sources, before constants were rounded and functions were spelt out."""

    def __init__(self, outputs: Sequence[Node]) -> None:
        self.outputs = outputs

    @classmethod
    def of_scalars(cls, outputs: Sequence[Node], columns: Collection[str]) -> "TensorAudit":
        """For formulas of scalars with sums over the samples."""

        def rule(node: Node) -> Node:
            if node.op == "symbol":
                return view(variable(node.value, (SAMPLES,) * is_per_sample(node)), node.indices)
            if node.op not in SUMS:
                return node
            return stored(node.args[0], node.indices) / (SAMPLES if node.op == "mean" else 1)

        root = rewrite(with_columns(together(outputs), columns), rule)
        return cls([tensor(x, axes_of(x)) for x in root.args])

    @cached_property
    def rounding(self) -> TensorRounding:
        return TensorRounding(self.outputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorAudit, (self.outputs,)

    def bounds(self, given: Given, lengths: Lengths, *mend: Any) -> list[Rounded]:
        """The variables and the results have a last axis for the points."""
        wanted, points = set(self.outputs), max((x.shape[-1] for x in given.values()), default=1)
        found = {n: x for n, x in self.rounding.walk(given, lengths, *mend) if n in wanted}
        shapes = ([value_of(size, lengths) for size in shape_of(x)] for x in self.outputs)
        return [spread(found[x], own, points) for x, own in zip(self.outputs, shapes, strict=True)]

    def mended(self, given: Given, lengths: Lengths, floors: Sequence[Any] = ()) -> list[Array]:
        """The results at one point. Each may have a floor, below which an error counts as none."""
        floors = floors or [NEGLIGIBLE] * len(self.outputs)
        given = {x: np.asarray(given[x], float) for x in self.rounding.variables}
        exact, at_point = ExactTensors(given, lengths), {x: a[..., None] for x, a in given.items()}

        def failures(results: list[Rounded]) -> list[Any]:
            pairs = zip(results, floors, strict=True)
            return [~(e <= TOLERANCE * sizes(v) + np.expand_dims(f, -1)) for (v, e), f in pairs]

        def mend(user: Node, node: Node, result: Rounded) -> Rounded:
            is_summed = bool(parts(user).summed)
            is_reused = user.op in ("factored", "of_matrix") or node.free < user.free
            if not is_summed and (not is_reused or user.op == "view" or node.op in CONDITIONS):
                return result
            if node.op == "factored" or not np.any(doubtful := is_doubtful(*result)):
                return result
            return _exactly(exact, node, result, doubtful, is_summed)

        results = self.bounds(at_point, lengths)
        if any(map(np.any, failures(results))):
            results = self.bounds(at_point, lengths, mend)
            each = zip(self.outputs, results, failures(results), strict=True)
            results = [_exactly(exact, *own, is_summed=False) for own in each]
        return [result.value[..., 0].copy() for result in results]


def _exactly(
    exact: ExactTensors, node: Node, result: Rounded, chosen: Any, is_summed: bool
) -> Rounded:
    """One term that is no float in truth settles its sum, and spares the others like it."""
    values, errors = (np.array(x, float, ndmin=1) for x in np.broadcast_arrays(*result))
    lost = ~np.isfinite(values)
    for group in (chosen & lost, chosen & ~lost):
        for *entry, _ in np.argwhere(group).tolist():
            at = (*entry, 0)
            values[at], errors[at] = settled(values[at], errors[at], exact(node, at[:-1])), 0
            if is_summed and len(node.free) == 1 and not np.isfinite(values[at]):
                return Rounded(values, errors)
    return Rounded(values, errors)
