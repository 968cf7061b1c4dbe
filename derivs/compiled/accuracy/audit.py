"""Holds a routine's rounding errors against the tolerance, and mends the samples that fail."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from derivs.compiled.accuracy.exact import Exact
from derivs.compiled.accuracy.rounding import Rounded, Rounding
from derivs.data.tables import Array
from derivs.formula.balls import Missing
from derivs.formula.graph import Node, names

# The relative error that a result may have.
TOLERANCE = 2.0**-31
# An error this small counts as none, since floats lose digits just below it.
NEGLIGIBLE = 1e-300
_ROUGH = 1e-6


class Audit:
    """`outputs` are as machine code computes them, and `unrounded` before any approximation."""

    def __init__(self, outputs: Sequence[Node], unrounded: Sequence[Node]) -> None:
        self.outputs, self.unrounded = outputs, unrounded
        self.names = names(*outputs, *unrounded)

    @cached_property
    def rounding(self) -> Rounding:
        return Rounding(self.outputs)

    @cached_property
    def _exact(self) -> Exact:
        return Exact(self.unrounded)

    def __reduce__(self) -> tuple[Any, ...]:
        return Audit, (self.outputs, self.unrounded)

    def bounds(self, given: Mapping[str, Any]) -> tuple[Array, Array]:
        """The values and their errors, with the outputs along a new first axis."""
        shape = np.broadcast_shapes(*map(np.shape, given.values()))
        results = np.empty((2, len(self.outputs), *shape))
        for i, rounded in enumerate(self.rounding(given)):
            results[0, i], results[1, i] = rounded
        return results[0], results[1]

    def of_each_node(self, given: Mapping[str, Any]) -> dict[Node, Rounded]:
        points = next(iter(given.values()))
        found = self.rounding.of_each_node(given).items()
        return {node: Rounded(*np.broadcast_arrays(*own, points)[:2]) for node, own in found}

    def mend(self, given: Mapping[str, Any], values: Array, errors: Array, samples: Any) -> None:
        """Put the exact results of these samples into their columns, whose errors become 0."""
        done: dict[tuple[float, ...], list[float | Missing]] = {}
        columns = [np.broadcast_to(given[name], values.shape[1:]) for name in self.names]
        for i in samples:
            if (sample := tuple(float(column[i]) for column in columns)) not in done:
                done[sample] = self._exact(dict(zip(self.names, sample, strict=True)))
            for k, exact in enumerate(done[sample]):
                values[k, i] = settled(values[k, i], errors[k, i], exact)
            errors[:, i] = 0


def settled(value: float, error: float, exact: float | Missing) -> float:
    """The exact result. The value stays where the formula is undefined, as at a limit.

    Where balls cannot tell, it stays if six digits are certain or it has overflowed.
    """
    if not isinstance(exact, Missing):
        return exact
    is_lost = exact is Missing.UNKNOWN and error > _ROUGH * (_ROUGH + abs(value))
    return np.nan if is_lost else value


def is_doubtful(values: Array, errors: Array) -> Any:
    return errors > TOLERANCE * sizes(values) + NEGLIGIBLE


def sizes(values: Array) -> Array:
    return np.where(np.isfinite(values), abs(values), 0.0)
