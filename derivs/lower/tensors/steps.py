"""The steps in which a target with loops computes tensors, and the buffers between them.

A buffer is named by the node whose values it holds, or for an output by its number.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from derivs.formula.arrays.axes import Shape
from derivs.formula.graph import Node
from derivs.lower.tensors.sources import axes_of, parts, shape_of, size_of, size_order

Buffer: TypeAlias = Node | int

SOURCES = ("variable", "tensor", "factored", "of_matrix", "member", "previous", "banded")


class Access(NamedTuple):
    buffer: Buffer
    subscripts: tuple[Node, ...]


def access(node: Node) -> Access:
    """Where a view, or a part of a formula that was stored, is read."""
    if node.op == "view":
        return Access(node.args[0], node.indices)
    return Access(node, tuple(axes_of(node)))


@lru_cache(maxsize=4096)
def buffer_shape(node: Node) -> Shape:
    """Factors are stored for each matrix, in a layout that is the target's own."""
    if node.op == "factored":
        return shape_of(node.args[0])[:-2]
    return shape_of(node) if node.op in SOURCES else tuple(map(size_of, axes_of(node)))


class Store(NamedTuple):
    target: Access
    value: Node
    # With any, the target takes the sum or the maximum over them.
    summed: tuple[Node, ...] = ()
    kind: str = "sum"


@dataclass(frozen=True, eq=False)
class Nest:
    """Loops over the indices, around one body that computes the nodes in order."""

    indices: tuple[Node, ...]
    nodes: list[Node]
    stores: list[Store]

    @property
    def reads(self) -> list[Node]:
        """The views, and the parts of formulas that other nests stored."""
        own = set(self.nodes)
        values = [*(a for node in self.nodes for a in node.args), *(s.value for s in self.stores)]
        return [node for node in dict.fromkeys(values) if node not in own]


def in_loop_order(indices: Iterable[Node], rows: Node | None) -> tuple[Node, ...]:
    return tuple(
        sorted(indices, key=lambda i: (size_of(i) is rows, size_order(size_of(i)), i.value[0]))
    )


def as_nest(product: Node, rows: Node | None) -> Nest:
    body, axes, summed, _ = parts(product)
    return Nest(
        in_loop_order(product.indices, rows), [body], [Store(Access(product, axes), body, summed)]
    )


@dataclass(frozen=True, eq=False)
class Call:
    """A product of two buffers, a factorisation, something found from factors, or a filter."""

    node: Node


@dataclass(frozen=True, eq=False)
class Recurrence:
    """The steps, once for each value of `TIME`."""

    loop: Node
    steps: list[Nest | Call]

    @property
    def members(self) -> dict[Buffer, Node]:
        """The buffer that each `previous` reads."""
        own = (Node("member", (self.loop,), k) for k in range(len(self.loop.args)))
        return {Node("previous", value=(node.value, shape_of(node))): node for node in own}


@dataclass(frozen=True, eq=False)
class Blocks:
    """The steps, for one block of rows after another. Each has one index that counts the rows."""

    steps: list[Nest | Call]
    # The buffers that hold only one block, and those that add up all rows.
    local: list[Node]
    totals: list[Node]


Step: TypeAlias = Nest | Call | Recurrence | Blocks


def simple_steps(steps: Sequence[Step]) -> Iterator[tuple[Nest | Call, Blocks | None]]:
    """Each with the pass that it belongs to."""
    for step in steps:
        if isinstance(step, Blocks | Recurrence):
            yield from ((own, step if isinstance(step, Blocks) else None) for own in step.steps)
        else:
            yield step, None
