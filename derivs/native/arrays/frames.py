"""Names the words of a frame, from which compiled code reads every size, address and stride.

The code then serves all sizes. A buffer's axes of rows come last and are padded, so that loops can
run along them in whole vectors.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field

from derivs.formula.arrays.axes import Shape
from derivs.formula.graph import Node
from derivs.lower.tensors.sources import is_plain
from derivs.lower.tensors.steps import Blocks, Buffer, Call, Nest, Step, buffer_shape, simple_steps

# Rows are packed in panels of so many, and padded to a whole one. Every vector's length divides it.
PANEL = 32


@dataclass
class Layout:
    steps: list[Step]
    # The size that counts the rows, and the sizes that are known to be 1.
    rows: Node | None
    ones: Collection[Node]
    # The variables that come with their rows last and padded.
    packed: Collection[Node]
    outputs: Sequence[Shape]
    # The place of each word, by what it holds.
    words: dict[tuple[Hashable, ...], int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        passes = [step for step in self.steps if isinstance(step, Blocks)]
        self.local = {node for step in passes for node in step.local}
        # Those of the packed variables that no step needs in whole columns.
        self.in_panels = set(self.packed)
        for step, within in simple_steps(self.steps):
            for read in step.reads if isinstance(step, Nest) else step.node.args:
                if read.op == "view" and not (
                    is_plain(read) and (within or type(step) is not Call)
                ):
                    self.in_panels.discard(read.args[0])

    def word(self, *key: Hashable) -> int:
        return self.words.setdefault(key, len(self.words))

    def shape(self, buffer: Buffer) -> Shape:
        return self.outputs[buffer] if isinstance(buffer, int) else buffer_shape(buffer)

    def is_callers(self, buffer: Buffer) -> bool:
        """Whether it is the caller's own array, with any strides and no padding."""
        return isinstance(buffer, int) or (buffer.op == "variable" and buffer not in self.packed)

    def beside_rows(self, buffer: Buffer) -> Shape:
        return tuple(size for size in self.shape(buffer) if size is not self.rows)

    def unit_axis(self, buffer: Buffer) -> int | None:
        """The axis of rows whose stride is 1."""
        found = [k for k, size in enumerate(self.shape(buffer)) if size is self.rows]
        is_own = (
            isinstance(buffer, Node) and buffer.op != "factored" and not self.is_callers(buffer)
        )
        return found[-1] if found and is_own else None


def padded(length: int) -> int:
    return -(-length // PANEL) * PANEL
