"""Defines tensors, the form in which array formulas are computed.

A source is an array with no free index: a variable, a `tensor`, a result of a factored matrix or a
member of a recurrence. Scalar formulas read sources through `view`s, and a view outside its source
is 0. Equal tensors are one object whatever their indices were called, so each is computed once.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from derivs.formula.arrays.axes import Shape
from derivs.formula.graph import (
    SAMPLES,
    Node,
    index,
    multiply_all,
    postorder,
    substitute,
    with_args,
)
from derivs.formula.memo import Memo
from derivs.formula.write.text import to_text

# The step that a recurrence has reached. Like a size, it is one whole number for all entries.
TIME = Node("size", value="#time")


class Parts(NamedTuple):
    body: Node
    axes: tuple[Node, ...]
    summed: tuple[Node, ...]
    # How the `summed` indices are taken: "sum" or "max".
    kind: str


def variable(name: str, sizes: Shape) -> Node:
    return Node("variable", value=(name, sizes))


def tensor(
    body: Node, axes: Sequence[Node], summed: Sequence[Node] = (), kind: str = "sum"
) -> Node:
    """The array over `axes`. With no index at all, it is just the scalar."""
    if not axes and not summed:
        return body
    indices = in_order(body, [*axes, *summed])
    return Node("tensor", (body,), (kind, tuple(map(indices.index, axes))), tuple(indices))


def parts(node: Node) -> Parts:
    if node.op != "tensor":
        return Parts(node, (), (), "sum")
    kind, places = node.value
    axes = tuple(node.indices[k] for k in places)
    return Parts(
        multiply_all(node.args), axes, tuple(i for i in node.indices if i not in axes), kind
    )


def view(source: Node, subscripts: Iterable[Node] = ()) -> Node:
    return Node("view", (source,), indices=tuple(subscripts))


def stored(body: Node, summed: Sequence[Node] = (), kind: str = "sum") -> Node:
    """The formula, or its sum, as a plain view of a source."""
    if not summed and (is_plain(body) or not body.free):
        return body
    axes = in_order(body, body.free.difference(summed))
    return view(tensor(body, axes, summed, kind), axes)


def opened(read: Node, summed: Sequence[Node] = ()) -> Node:
    """A tensor's formula at a plain view's subscripts, with these for the indices that it sums."""
    own = parts(read.args[0])
    pairs = zip(own.axes + own.summed, (*read.indices, *summed), strict=True)
    return substitute(own.body, {old: new for old, new in pairs if old is not new})


def size_of(i: Node) -> Node:
    size: Node = i.value[1]
    return size


def shape_of(source: Node) -> Shape:
    match source.op, source.value:
        case (("variable" | "previous"), (_, sizes)):
            return tuple(sizes)
        case "banded", _:
            return shape_of(source.args[0])
        case "gram", _:
            return 2 * shape_of(source.args[0])[1:]
        case "member", k:
            scan = source.args[0]
            return (scan.value[1], *shape_of(scan.args[k])[scan.op == "scan" :])
        case "of_matrix", ("solution" | "transposed_solution"):
            return shape_of(source.args[1])
        case "of_matrix", kind:
            sizes = shape_of(source.args[0].args[0])
            return sizes if kind == "inverse" else sizes[:-2]
    return tuple(map(size_of, parts(source).axes))


def labelled(prefix: str, sizes: Shape) -> list[Node]:
    """Indices for some axes, which no tensor binds."""
    return [index(f"{prefix}{k}", size) for k, size in enumerate(sizes)]


def is_whole_axis(subscript: Node, size: Node) -> bool:
    return subscript.op == "index" and size_of(subscript) is size


def is_plain(node: Node) -> bool:
    """Whether it views a whole source, with its axes in any order."""
    return (
        node.op == "view"
        and len(set(node.indices)) == len(node.indices)
        and all(map(is_whole_axis, node.indices, shape_of(node.args[0])))
    )


@lru_cache(maxsize=256)
def size_order(size: Node) -> tuple[bool, str]:
    return size is not SAMPLES, to_text(size)


def in_order(body: Node, indices: Iterable[Node]) -> list[Node]:
    """By size, and those of one size as they appear in the formula."""
    indices = list(indices)
    found: dict[Node, int] = {}
    stack = [body] * (len({*map(size_of, indices)}) < len(indices))
    while stack:
        if (node := stack.pop()).op == "index":
            found.setdefault(node, len(found))
        elif not node.free <= found.keys():
            stack += reversed(node.args + node.indices)
    return sorted(indices, key=lambda i: (size_order(size_of(i)), found.get(i, len(found))))


def axes_of(node: Node) -> list[Node]:
    """The free indices of a part of a tensor's formula, in the order of the tensor's own."""
    return sorted(node.free, key=lambda i: (size_order(size_of(i)), i.value[0]))


def inner_parts(node: Node) -> tuple[Node, ...]:
    """For a walk over one scalar formula, which does not enter the sources."""
    return () if node.op == "view" else node.args


@dataclass(frozen=True)
class Having:
    """The nodes that pass a test, as those at which a `postorder` stops."""

    test: Callable[[Node], bool]

    def __contains__(self, node: object) -> bool:
        return isinstance(node, Node) and self.test(node)


def views_in(*bodies: Node) -> list[Node]:
    inner = postorder(*bodies, known=Having(lambda node: node.op == "view"))
    reached = (arg for node in inner for arg in node.args)
    return [node for node in dict.fromkeys([*bodies, *reached]) if node.op == "view"]


def joins_samples(*bodies: Node) -> bool:
    """Whether an entry for one sample depends on the others, or on their number."""
    return any(SAMPLES in (node, *map(size_of, parts(node).summed)) for node in postorder(*bodies))


def with_views(body: Node, change: Callable[[Node], Node]) -> Node:
    def visit(node: Node, args: list[Node]) -> Node:
        return change(node) if node.op == "view" else with_args(node, args)

    return Memo(visit, inner_parts)(body)


def depending_on(is_cause: Callable[[Node], bool], *closed: str) -> Memo[bool]:
    """Tells whether a node holds a cause, other than inside the `closed` operations."""
    return Memo(
        lambda node, inner: is_cause(node) or any(inner),
        lambda node: () if node.op in closed else node.args,
    )
