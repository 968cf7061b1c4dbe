"""Lays out the buffers of a compiled routine for given sizes, and fills its frame."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from derivs.errors import LimitError
from derivs.formula.graph import Node
from derivs.lower.tensors.products import mirror_image
from derivs.lower.tensors.sizes import value_of
from derivs.lower.tensors.sources import shape_of, size_of
from derivs.lower.tensors.steps import Blocks, Buffer, Call, Nest, simple_steps
from derivs.native.arrays import filters, matrices, products
from derivs.native.arrays.frames import PANEL, Layout, padded
from derivs.native.arrays.library import Axis, Use
from derivs.native.arrays.nests import cost
from derivs.native.arrays.packing import LINE, aligned_zeros, row_stride, spacing
from derivs.native.arrays.writing import operands
from derivs.native.llvm.targets import Target
from derivs.native.runtime import threads
from derivs.native.schedule import PIECE_WORK

# Lengths are counted in floats. A block should stay in a near cache, and must in an outer one.
NEAR_LENGTH, BLOCK_LENGTH, MOST_ROWS = 2**15, 2**18, 512
# Longer data do not stay in the cores' own caches from call to call.
CACHED_LENGTH = 2**18
# From so much work on, a second thread repays the hand-over.
SHARED_WORK = PIECE_WORK // 3
# The most for all pieces' totals together, and for a whole workspace.
MOST_TOTALS, MOST_LENGTH = 2**20, 2**31
# A piece does so much work at least for each of its totals, which another core must fetch and add.
TOTAL_WORK = 400
# Roughly the instructions of a call of LAPACK on a small matrix.
MATRIX_COST = 4000


class Workspace:
    """One caller at a time may use it. `attach` every variable and output, then `prepare`."""

    def __init__(
        self, layout: Layout, sizes: Mapping[Node, int], target: Target, workers: int
    ) -> None:
        self.layout, self.sizes, self.target = layout, sizes, target
        self.frame = np.zeros(max(len(layout.words), 1), np.int64)
        self.strides: dict[Buffer, tuple[int, ...]] = {}
        self._held: dict[Hashable, Any] = {}
        self._is_stale = True
        for atom, size in sizes.items():
            self._set(size, "size", atom)
        for variable in layout.in_panels:
            self._set(self._spacing(variable), "spacing", variable)
        passes = [step for step in layout.steps if isinstance(step, Blocks)]
        self.rows = 1 if layout.rows is None else value_of(layout.rows, sizes)
        self.block = self._block_rows(passes)

        # The offset of each buffer: first the local ones, once for each thread.
        local = list(dict.fromkeys(node for step in passes for node in step.local))
        offsets, end = self._placed(local, 0)
        self._set(end, "scratch length")
        self._set(self.block, "block")
        end, starts = end * workers, []
        for step in passes:
            own, after = self._placed(step.totals, end)
            starts.append(end)
            offsets, end = (
                offsets | own,
                end + (after - end) * self._cut(step, after - end, workers),
            )
        buffers = (key[1] for key in layout.words if key[0] == "address")
        own, end = self._placed([b for b in buffers if _is_ours(b) and b not in offsets], end)
        if end > MOST_LENGTH:
            raise LimitError(
                f"the formula needs {8 * end / 2**30:.0f} GB for its intermediate arrays",
                "Use smaller arrays.",
            )
        self._memory = aligned_zeros(end)
        first = self._memory.ctypes.data
        for buffer, offset in (offsets | own).items():
            self._set(first + 8 * offset, "address", buffer)
        for step, start in zip(passes, starts, strict=True):
            self._set(first + 8 * start, "totals", step)

    def attach(self, buffer: Buffer, array: np.ndarray) -> None:
        """The array is of aligned floats. Only its address is kept."""
        self._set(array.ctypes.data, "address", buffer)
        strides = tuple(stride // 8 for stride in array.strides)
        if self.strides.get(buffer) != strides:
            self._set_strides(buffer, strides)
            self._is_stale |= isinstance(buffer, Node)

    def prepare(self) -> None:
        """Choose a routine for each call, by the sizes and strides that it meets."""
        if not self._is_stale:
            return
        for step, within in simple_steps(self.layout.steps):
            if isinstance(step, Call):
                finders = {"tensor": self._product, "banded": self._filter}
                find = finders.get(step.node.op, self._of_matrix)
                self._held[step] = use = find(step.node, within)
                self._set(use.routine, "routine", step)
                self._set(use.words, "words", step)
                self._set(use.stop, "stop", step)
        self._is_stale = False

    def _set(self, value: int | np.ndarray, *key: Hashable) -> None:
        if isinstance(value, np.ndarray):
            self._held[key], value = value, value.ctypes.data
        if key in self.layout.words:
            self.frame[self.layout.words[key]] = value

    def _set_strides(self, buffer: Buffer, strides: Sequence[int]) -> None:
        self.strides[buffer] = tuple(strides)
        for axis, stride in enumerate(strides):
            self._set(stride, "stride", buffer, axis)

    def _length(self, size: Node) -> int:
        return value_of(size, self.sizes)

    def _entry_length(self, buffer: Node) -> int:
        if buffer.op != "factored":
            return 1
        return matrices.record_length(self._length(shape_of(buffer.args[0])[-1]))

    def _row_length(self, buffer: Buffer) -> int:
        return math.prod(map(self._length, self.layout.beside_rows(buffer)))

    def _block_rows(self, passes: Sequence[Blocks]) -> int:
        """Few enough to stay in a near cache, but more if each block adds to many totals."""

        def length(buffers: Iterable[Node]) -> int:
            return sum(self._row_length(x) * self._entry_length(x) for x in buffers)

        # A block of the data is read more than once, so it counts too.
        width = length(self.layout.packed) + max((length(s.local) for s in passes), default=0)
        totals = max((length(step.totals) for step in passes), default=0)
        fitting = min(max(NEAR_LENGTH, PANEL * totals), BLOCK_LENGTH) // max(width, 1)
        return min(max(fitting // PANEL * PANEL, PANEL), MOST_ROWS, padded(self.rows))

    def _placed(self, buffers: Iterable[Any], end: int) -> tuple[dict[Buffer, int], int]:
        offsets: dict[Buffer, int] = {}
        for buffer in buffers:
            sizes, rows = self.layout.shape(buffer), self.layout.rows
            strides, length = [0] * len(sizes), self._entry_length(buffer)
            for axis in sorted(range(len(sizes)), key=lambda k: (sizes[k] is not rows, -k)):
                strides[axis], own = length, self._length(sizes[axis])
                if sizes[axis] is rows:
                    own = self.block if buffer in self.layout.local else padded(own)
                    own = row_stride(own) if length == 1 else own
                length *= own
            self._set_strides(buffer, strides)
            self._set(length, "length", buffer)
            offsets[buffer], end = end, end + length + -length % LINE
        return offsets, end

    def _cut(self, step: Blocks, totals: int, workers: int) -> int:
        """Into pieces of whole panels, each worth a thread's while."""
        panels, work = padded(self.rows) // PANEL, sum(map(self._work, step.steps))
        count = max(work // max(PIECE_WORK, TOTAL_WORK * totals), 2 if work >= SHARED_WORK else 1)
        count = min(count, panels, MOST_TOTALS // max(totals, 1), threads.MOST_PIECES)
        count = 1 << count.bit_length() - 1 if count else 1
        bounds = np.arange(count + 1) * panels // count * PANEL
        self._set(np.minimum(bounds, self.rows), "bounds", step)
        self._set(count, "pieces", step)
        self._set(totals, "totals length", step)
        if count > 1:
            threads.start(workers)
        return count

    def _work(self, step: Nest | Call) -> int:
        if isinstance(step, Call) and step.node.op != "tensor":
            return MATRIX_COST * self.rows
        indices = step.indices if isinstance(step, Nest) else step.node.indices
        each = 2 + sum(map(cost, step.nodes)) if isinstance(step, Nest) else 1
        return each * math.prod(self._length(size_of(i)) for i in indices)

    def _product(self, node: Node, within: Blocks | None) -> Use:
        strides = [
            dict(zip(at, self.strides[buffer], strict=True)) for buffer, at in operands(node)
        ]
        holders = {
            i: "".join(x for x, own in zip("abc", strides, strict=True) if i in own)
            for i in node.indices
        }

        def axis(i: Node) -> Axis:
            a, b, c = (own.get(i, 0) for own in strides)
            return Axis(self._length(size_of(i)), (a, b, c))

        def without(row: Node | None, order: Sequence[Node] = node.indices) -> products.Product:
            groups = (
                [i for i in order if holders[i] == x and i is not row]
                for x in ("abc", "ac", "bc", "ab")
            )
            return products.Product(*([*map(axis, group)] for group in groups))

        if within is None and (use := products.by_blas(without(None), self.target)):
            return use
        for i in node.indices:
            if size_of(i) is self.layout.rows and all(own.get(i, 1) == 1 for own in strides):
                paired = mirror_image(node) if holders[i] == "ab" else None
                adds = within is not None and node in within.totals
                a, b, _ = (buffer for buffer, _ in operands(node))
                distant = "a" * self._is_distant(a) + "b" * self._is_distant(b)
                # From a panel to the next, an operand moves by so many floats for each row.
                row = Axis(axis(i).length, (self._spacing(a), self._spacing(b), 1))
                product = without(i, paired or node.indices)
                return products.of_rows(
                    product,
                    row,
                    holders[i],
                    self.target,
                    adds,
                    bool(paired),
                    distant * (not paired),
                )
        return products.of_scalars(without(None), self.target)

    def _spacing(self, buffer: Buffer) -> int:
        return spacing(self._row_length(buffer)) if buffer in self.layout.in_panels else 1

    def _is_distant(self, buffer: Buffer) -> bool:
        length = math.prod(map(self._length, self.layout.shape(buffer)))
        return buffer in self.layout.in_panels and length > CACHED_LENGTH

    def _filter(self, node: Node, _: Blocks | None) -> Use:
        strides = (self.strides[buffer] for buffer, _ in operands(node))
        each = zip(shape_of(node), *strides, strict=True)
        time, *batch = (Axis(self._length(size), (a, b, c)) for size, a, b, c in each)
        return filters.filter_use(batch, time.length, node.value == (-1,), self.target)

    def _of_matrix(self, node: Node, within: Blocks | None) -> Use:
        factored = node if node.op == "factored" else node.args[0]
        batch = self.layout.shape(factored)
        buffers = [buffer for buffer, _ in operands(node)]
        # Strides are padded to two axes after the batch. One right side has the second alone.
        strides = [self.strides[buffer] for buffer in buffers]
        strides = [(*own[: len(batch)], *(0, 0, *own[len(batch) :])[-2:]) for own in strides]
        operand = node.args[-1] if node.args[-1].op == "tensor" else factored.args[0]
        last = [1, *map(self._length, shape_of(operand)[len(batch) :])][-2:]
        lengths = [*map(self._length, batch), *last]
        axes = [Axis(length, (a, b, c)) for length, a, b, c in zip(lengths, *strides, strict=True)]
        row = axes.pop(batch.index(self.layout.rows)) if within else Axis(1, (0, 0, 0))
        kind = node.op if node is factored else node.value
        return matrices.matrix_use(kind, factored.value, axes[:-2], row, axes[-2:], self.target)


def _is_ours(buffer: Any) -> bool:
    return isinstance(buffer, Node) and buffer.op != "variable"
