"""Compiles tensors to machine code that serves all sizes."""

import ctypes
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from derivs.formula.functions import unfold
from derivs.formula.graph import SAMPLES, Node, postorder, replace_all, together
from derivs.lower.tensors.banded import with_filters
from derivs.lower.tensors.schedule import scheduled
from derivs.lower.tensors.sizes import value_of
from derivs.lower.tensors.sources import labelled, shape_of, size_of, size_order, tensor, view
from derivs.native.arrays import writing
from derivs.native.arrays.frames import Layout
from derivs.native.arrays.packing import Packed
from derivs.native.arrays.workspace import Workspace
from derivs.native.llvm import targets
from derivs.native.llvm.ir import Module
from derivs.native.operations import NATIVE
from derivs.native.program import Machine

# With fewer samples than this, loops run along the longest axis.
FEWEST_ROWS = 8

# The size that loops run along, and the sizes of 1 that need no loops.
Rows = tuple[Node | None, frozenset[Node]]

_RUN = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class TensorProgram:
    def __init__(
        self,
        outputs: tuple[Node, ...],
        rows: Node | None,
        ones: frozenset[Node],
        packed: frozenset[Node],
        machine: Machine,
    ) -> None:
        """`packed` variables come as `Packed` has them, and `ones` are sizes that are 1."""
        root = with_filters(unfold(together(outputs), NATIVE), rows)
        copies = {
            node: _copied(node)
            for node in postorder(root)
            if node.op == "variable" and rows in shape_of(node) and node not in packed
        }
        outputs = replace_all(root, copies).args
        self.layout = Layout(
            scheduled(outputs, rows), rows, ones, packed, [*map(shape_of, outputs)]
        )
        self.target, self.workers = targets.choose(machine.target), machine.workers
        writing.write(module := Module(self.target), self.layout, self.workers)
        self._engine = targets.load(str(module), self.target)
        # It takes a frame.
        self.code = self._engine.get_function_address("run")

    def workspace(self, sizes: Mapping[Node, int]) -> Workspace:
        return Workspace(self.layout, sizes, self.target, self.workers)


_compiled = lru_cache(maxsize=128)(TensorProgram)


class Run(NamedTuple):
    """A program, and a workspace that is ready for it."""

    program: TensorProgram
    workspace: Workspace

    def __call__(self) -> None:
        _RUN(self.program.code)(self.workspace.frame.ctypes.data)


class Runner:
    """Tensors at fixed sizes. Several threads may run it, each in a workspace of its own."""

    def __init__(
        self,
        outputs: tuple[Node, ...],
        sizes: Mapping[Node, int],
        machine: Machine,
        data: Mapping[Node, np.ndarray | Packed] | None = None,
        rows: Rows | None = None,
    ) -> None:
        """`data` are the variables that all runs share."""
        self.sizes, (axes, self._variables) = sizes, _axes_and_variables(outputs)
        given = {x: data[x] for x in self._variables if x in data} if data else {}
        packed = frozenset(x for x, array in given.items() if isinstance(array, Packed))
        self._program = _compiled(outputs, *(rows or choose_rows(axes, sizes)), packed, machine)
        in_panels = self._program.layout.in_panels
        self._data = {
            x: a if isinstance(a, np.ndarray) else a.first_panel if x in in_panels else a.columns
            for x, a in given.items()
        }
        self._idle: list[Workspace] = []

    def run(self, inputs: Mapping[Node, np.ndarray], outputs: Sequence[np.ndarray]) -> None:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = self._program.workspace(self.sizes)
        self._ready(workspace, inputs, outputs)()
        self._idle.append(workspace)

    def fixed(self, inputs: Mapping[Node, np.ndarray], outputs: Sequence[np.ndarray]) -> Run:
        """A run on these very arrays, for one thread at a time. The caller keeps them alive."""
        return self._ready(self._program.workspace(self.sizes), inputs, outputs)

    def _ready(
        self, workspace: Workspace, inputs: Mapping[Node, np.ndarray], outputs: Sequence[np.ndarray]
    ) -> Run:
        for source in self._variables:
            workspace.attach(source, inputs[source] if source in inputs else self._data[source])
        for k, array in enumerate(outputs):
            workspace.attach(k, array)
        workspace.prepare()
        return Run(self._program, workspace)


@lru_cache(maxsize=128)
def _axes_and_variables(outputs: tuple[Node, ...]) -> tuple[set[Node], list[Node]]:
    order = postorder(*outputs)
    axes = {size_of(i) for node in order if node.op == "tensor" for i in node.indices}
    return axes, [node for node in order if node.op == "variable"]


def choose_rows(axes: Iterable[Node], sizes: Mapping[Node, int]) -> Rows:
    candidates = sorted(set(axes), key=size_order)
    if SAMPLES in candidates and sizes[SAMPLES] >= FEWEST_ROWS:
        return SAMPLES, frozenset()
    ones = frozenset([SAMPLES] * (sizes.get(SAMPLES) == 1))
    others = (size for size in candidates if size not in ones)
    return max(others, key=lambda size: value_of(size, sizes), default=None), ones


def as_floats(array: np.ndarray) -> np.ndarray:
    """As compiled code can read it; in place if possible."""
    return array if array.dtype == np.float64 and array.flags.aligned else array.astype(float)


def _copied(variable: Node) -> Node:
    axes = labelled("axis", shape_of(variable))
    return tensor(Node("spread", (view(variable, axes),)), axes)
