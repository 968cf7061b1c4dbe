"""Holds a data set for routines of tensors, in the layout that their loops read fastest.

What depends on the data alone is computed once, if it is dear and fits in memory.
"""

import math
from collections.abc import Mapping
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np

from derivs.formula.graph import Node, postorder, replace_all, together
from derivs.formula.operations import CONDITIONS
from derivs.lower.tensors.sequences import varies_with_time
from derivs.lower.tensors.sizes import sizes_in, value_of
from derivs.lower.tensors.sources import (
    Having,
    axes_of,
    depending_on,
    parts,
    shape_of,
    tensor,
    variable,
    view,
)
from derivs.lower.tensors.steps import SOURCES
from derivs.native.arrays.nests import cost
from derivs.native.arrays.packing import Packed
from derivs.native.arrays.program import Runner, as_floats, choose_rows
from derivs.native.bound_data import LOAD, MEMORY
from derivs.native.program import Machine


class BoundData:
    def __init__(
        self, data: Mapping[Node, np.ndarray], sizes: Mapping[Node, int], machine: Machine
    ) -> None:
        self.machine, self._sizes, self._data = machine, sizes, list(data)
        self._rows = choose_rows([size for x in data for size in shape_of(x)], sizes)
        self._room = MEMORY - 8 * sum(array.size for array in data.values())
        # The variables that stand for tensors of the data, by those tensors.
        self._kept: dict[Node, Node] = {}
        self._arrays: dict[Node, np.ndarray | Packed] = {}
        # Two threads that compile at once must not give one name to two tensors.
        self._numbers = count()
        self._is_copied = self._room >= 0
        for source, array in data.items():
            self._hold(source, array)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled array loses its layout, so the data are packed again."""
        return type(self), (self.arrays(), self._sizes, self.machine)

    def arrays(self) -> dict[Node, np.ndarray]:
        held = ((x, self._arrays[x]) for x in self._data)
        return {x: array.unpacked() if isinstance(array, Packed) else array for x, array in held}

    def runner(self, outputs: tuple[Node, ...], sizes: Mapping[Node, int]) -> Runner:
        root = together(outputs)
        found = self._worth_keeping(root, sizes)
        if new := [source for source in dict.fromkeys(found.values()) if source not in self._kept]:
            results = [np.empty([value_of(size, sizes) for size in shape_of(x)]) for x in new]
            self._runner(tuple(new), sizes).run({}, results)
            for source, array in zip(new, results, strict=True):
                self._hold(own := variable(f"#kept{next(self._numbers)}", shape_of(source)), array)
                self._kept[source], self._room = own, self._room - array.nbytes
        kept = {node: view(self._kept[source], axes_of(node)) for node, source in found.items()}
        return self._runner(replace_all(root, kept).args if kept else outputs, sizes)

    def _runner(self, outputs: tuple[Node, ...], sizes: Mapping[Node, int]) -> Runner:
        return Runner(outputs, sizes, self.machine, self._arrays, self._rows)

    def _hold(self, source: Node, array: np.ndarray) -> None:
        """A copy, so that the caller may reuse its array. A larger data set is read in place."""
        axes = [k for k, size in enumerate(shape_of(source)) if size is self._rows[0]]
        if not self._is_copied:
            self._arrays[source] = as_floats(array)
        elif len(axes) == 1:
            self._arrays[source] = Packed(array, axes[0])
        else:
            self._arrays[source] = np.array(array, float)

    def _worth_keeping(self, root: Node, sizes: Mapping[Node, int]) -> dict[Node, Node]:
        """The dear parts that there is room for."""
        found, room = {}, self._room
        for node, source in _dear_parts(root, frozenset(self._arrays)).items():
            if self._sizes.keys() >= {*sizes_in([source])}:
                size = 8 * math.prod(value_of(x, sizes) for x in shape_of(source))
                if source in self._kept or size <= room:
                    found[node], room = source, room - size * (source not in self._kept)
        return found


@lru_cache(maxsize=64)
def _dear_parts(root: Node, data: frozenset[Node]) -> dict[Node, Node]:
    """The largest parts without parameters that are dear, each with its tensor."""
    moves = depending_on(lambda node: node.op == "variable" and node not in data)
    in_step = varies_with_time()

    def is_fixed(node: Node) -> bool:
        is_value = node.op not in (*SOURCES, *CONDITIONS, "loop", "tuple")
        return is_value and not moves(node) and not in_step(node)

    reached = (arg for node in postorder(root, known=Having(is_fixed)) for arg in node.args)
    fixed = dict.fromkeys(filter(is_fixed, reached))
    return {node: tensor(node, axes_of(node)) for node in fixed if _is_dear(node)}


def _is_dear(root: Node) -> bool:
    order = postorder(root)
    if any(node.op in ("loop", "factored") or parts(node).summed for node in order):
        return True
    return sum(cost(node) for node in order if node.free and node.op != "view") > LOAD
