"""Writes a model's arrays out at given sizes, with a scalar variable for each entry."""

import math
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from derivs.compiled.shapes import fixed_sizes, given_sizes, lengths_of, require_assumed
from derivs.data.tables import Table
from derivs.errors import InputError, LimitError
from derivs.estimate.restatement import entry_name, restated
from derivs.estimate.structure.margins import declared
from derivs.formula.arrays.axes import shape
from derivs.formula.domain import Interval
from derivs.formula.graph import SAMPLES, TRUE, ZERO, Node, postorder, rewrite, symbol
from derivs.formula.write.text import to_text
from derivs.lower.catalogue import has_array_likelihood
from derivs.lower.tensors.sizes import sizes_in
from derivs.model.calculus import linear, unrolling
from derivs.model.model import Model

MAX_PARAMETERS = 5000
_LARGEST_MATRIX = 3  # whose determinant or inverse is written out
_LONGEST_SERIES = 20  # the axis of a recurrence, or one of the data alone, that is written out


class Entries:
    """A symmetric matrix has a variable for each entry on or above its diagonal."""

    def __init__(self, model: Model, sizes: Mapping[Node, int]) -> None:
        self.model, self.sizes = model, sizes
        for name in model.variables:
            for size in sizes_in(model.shape_of(name)):
                if size not in sizes:
                    cause = f"nothing says what the size `{to_text(size)}` of `{name}` is"
                    raise InputError(cause, "Give it, as in sizes={'k': 3} or --size k=3.")
        self.named_sizes = {x: sizes[size] for x, size in model.sizes.items() if size in sizes}
        self.shapes = {name: lengths_of(model.shape_of(name), sizes) for name in model.variables}
        if empty := [name for name, lengths in self.shapes.items() if min(lengths, default=1) < 1]:
            raise InputError(f"`{empty[0]}` would have no entries", "Check the sizes.")
        if (count := sum(math.prod(self.shapes[x]) for x in model.parameters)) > MAX_PARAMETERS:
            cause = f"there are {count:,} parameters, and the most is {MAX_PARAMETERS:,}"
            raise LimitError(cause, "Use fewer columns or levels.")
        # The variable at each place of the flat vector of parameters.
        self.flat = [x for name in model.parameters for x in self.names(name)]
        self.parameters = self._intervals(model.parameters)
        self._unrolled = unrolling.Unrolled(model.domain, sizes)

    def names(self, variable: str) -> list[str]:
        """Those of its entries, row by row."""
        return [self._name(variable, place) for place in np.ndindex(self.shapes[variable])]

    @cached_property
    def scalar_model(self) -> Model | None:
        """None if the likelihood is better left to the kernels of arrays."""
        model = self.model
        if not has_array_likelihood(model):
            return model
        definite = [x for x in model.parameters if model.domain.form(x).is_definite]
        own = sizes_in(size for name in model.parameters for size in model.shape_of(name))
        if (
            model.sources
            or any(self.shapes[name][0] > _LARGEST_MATRIX for name in definite)
            or any(n > _LONGEST_SERIES for size, n in self.sizes.items() if size not in own)
            or not self._is_small(*declared(model), *model.domain.assumptions)
        ):
            return None
        rules = [x for rule in model.domain.assumptions for x in self.instances(rule)]
        for name in definite:
            matrix = np.reshape([*map(symbol, self.names(name))], self.shapes[name])
            minors = (matrix[:k, :k].tolist() for k in range(2, len(matrix) + 1))
            rules += [linear.determinant(minor) > 0 for minor in minors]
        term, data = self.written_out(declared(model)[0]), self._intervals(model.data)
        return restated(term, data, self.parameters, [x for x in rules if x is not TRUE])

    def written_out(self, formula: Node) -> Node:
        """An expanded scalar formula, in the entries."""
        if not self._is_small(formula):
            cause = f"it has an open size, or inverts a matrix of more than {_LARGEST_MATRIX} rows"
            raise LimitError(cause, "Write it in another way.")
        for found in self.instances(formula):
            return found
        raise InputError("a subscript lies outside its array", "Check the sizes.")

    def instances(self, formula: Node) -> list[Node]:
        """At each value of its free indices."""
        return [rewrite(node, self._renamed) for _, node in self._unrolled.instances(formula)]

    def _is_small(self, *formulas: Node) -> bool:
        if any(size not in self.sizes for size in unrolling.sizes_in(self.model.domain, *formulas)):
            return False
        most = dict.fromkeys(("det", "logdet", "inverse"), _LARGEST_MATRIX)
        most["recurrence"] = _LONGEST_SERIES
        return all(
            lengths_of(shape(node.args[0]), self.sizes)[0] <= most[node.op]
            for node in postorder(*formulas)
            if node.op in most
        )

    def _name(self, variable: str, place: tuple[int, ...]) -> str:
        if not place:
            return variable
        is_symmetric = self.model.domain.form(variable).is_symmetric
        flat = np.ravel_multi_index(sorted(place) if is_symmetric else place, self.shapes[variable])
        if (name := entry_name(variable, int(flat))) in self.model.scope.roles:
            raise InputError(f"the name `{name}` is reserved", "Rename it.")
        return name

    def _intervals(self, table: Mapping[str, Interval]) -> dict[str, Interval]:
        found = {x: interval for name, interval in table.items() for x in self.names(name)}
        for name in table:
            if self.model.domain.form(name).is_definite:
                diagonal = self.names(name)[:: self.shapes[name][0] + 1]
                found |= dict.fromkeys(diagonal, Interval(ZERO))
        return found

    def _renamed(self, node: Node) -> Node:
        """`x[2]` is no name that a model may declare."""
        if node.op != "symbol" or node.value not in self._spellings:
            return node
        return symbol(self._spellings[node.value], *node.indices)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        model = self.model
        return {
            unrolling.entry_name(name, tuple(k + 1 for k in place)): self._name(name, place)
            for name in (*model.parameters, *model.data)
            for place in np.ndindex(self.shapes[name])
        }


def entries_for(
    model: Model, table: Table, sizes: Mapping[str, Any] | None, *values: Mapping[str, Any] | None
) -> Entries:
    """At the `sizes` given, those of the data's arrays, and those of arrays among the `values`."""
    shapes = {x: array.shape[1:] for x, array in table.columns.items() if array.ndim > 1}
    for mapping in values:
        for name, value in mapping.items() if isinstance(mapping, Mapping) else ():
            if name in model.parameters and (lengths := np.array(value, object).shape):
                shapes[name] = lengths
    if not isinstance(sizes, Mapping | None):
        raise InputError("they have no names", "Give a mapping of name to number.", "sizes")
    given = {x: int(n) if str(n).isdecimal() else n for x, n in (sizes or {}).items()}
    return _entries(model, tuple(shapes.items()), tuple(given_sizes(model, given).items()))


@lru_cache(maxsize=32)
def _entries(
    model: Model,
    shapes: tuple[tuple[str, tuple[int, ...]], ...],
    given: tuple[tuple[Node, int], ...],
) -> Entries:
    sizes = fixed_sizes({x: model.shape_of(x) for x, _ in shapes}, dict(shapes), dict(given))
    sizes.pop(SAMPLES, None)
    require_assumed(model, sizes)
    return Entries(model, sizes)
