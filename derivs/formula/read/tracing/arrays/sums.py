"""NumPy's reductions and products, for stand-ins."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from derivs.formula.arrays.axes import array, entry, entrywise, fresh, opened, shape, summed
from derivs.formula.arrays.subscripts import affine, as_number, tidied
from derivs.formula.graph import ONE, SAMPLES, TRUE, Node, build, call, multiply_all, where
from derivs.formula.read.tracing.arrays.array import Array, as_array, is_truth, node_of, numbers
from derivs.formula.read.tracing.arrays.shapes import sizes_of
from derivs.formula.read.tracing.rules import require_double
from derivs.formula.read.tracing.tracer import refuse

# It takes an entry, and an index to bind.
Reduction = Callable[[Node, Node], Node]
Labels = Sequence[Hashable]


def over(op: str, body: Node, i: Node) -> Node:
    """Over a slice such as `x[1:]`, it runs over the later part of the whole axis."""
    size = i.value[1]
    if size is ONE:
        return entry(array(body, [i]), [ONE])
    form = affine(size)
    if form is not None and form.constant < 0:
        whole = fresh((form - form.constant).node)
        term = entry(array(body, [i]), [tidied(whole + form.constant)])
        body, i = where(whole > -form.constant, term, int(op == "prod")), whole
    return summed(body, i) if op == "sum" else build(op, body, indices=(i,))


_sum = partial(over, "sum")


def _mean(body: Node, i: Node) -> Node:
    size = i.value[1]
    return build("mean", body, indices=(i,)) if size is SAMPLES else _sum(body, i) / as_number(size)


def _extreme(name: str, body: Node, i: Node) -> Node:
    """An arbitrary function stands for it, which is enough where it cancels, as in a softmax."""
    return call(f"#{name}", [array(body, [i])])


def _reduced(reduction: Reduction) -> Callable[..., Array]:
    def rule(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Array:
        require_double(dtype)
        axes, body = opened(numbers(a))
        chosen = range(len(axes)) if axis is None else normalize_axis_tuple(axis, len(axes))
        body = reduce(reduction, (axes[k] for k in chosen), body)
        kept = (fresh(ONE) if k in chosen else i for k, i in enumerate(axes))
        return Array(array(body, [i for i in kept if keepdims or i in axes]))

    return rule


mean, prod = _reduced(_mean), _reduced(partial(over, "prod"))
largest, least = _reduced(partial(_extreme, "max")), _reduced(partial(_extreme, "min"))


def total(a: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Array:
    found = as_array(a)
    if found.mask is not TRUE and axis is None and not keepdims:
        found = Array(entrywise(lambda test, x: where(test, x, 0), found.mask, _all_of(found)))
    return _reduced(_sum)(found, axis, dtype, keepdims)


def _all_of(selection: Array) -> Node:
    return numbers(Array(selection.node))


def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return mean(a, axis)
    if sizes_of(weights) == sizes_of(a):
        return total(as_array(a) * weights, axis) / total(weights, axis)
    return tensordot(a, weights, ([axis], [0])) / total(weights)


def variance(a: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Any:
    squares = (a - mean(a, axis, keepdims=True)) ** 2
    if not ddof:
        return mean(squares, axis, keepdims=keepdims)
    count = total(Array(entrywise(lambda _: ONE, node_of(a))), axis, keepdims=keepdims)
    return total(squares, axis, keepdims=keepdims) / (count - ddof)


def cumsum(a: Any, axis: int | None = None) -> Array:
    axes, body = opened(numbers(a))
    if axis is None and len(axes) > 1:
        refuse("it merges or splits the axes of an array")
    inner = axes[axis or 0]
    axes[axis or 0] = last = fresh(inner.value[1])
    return Array(array(_sum(where(inner <= last, body, 0), inner), axes))


def contracted(operands: Sequence[Any], labels: Sequence[Labels], kept: Labels) -> Array:
    """The product, summed over each label that is not kept. An axis of one entry broadcasts."""
    if all(is_truth(node_of(operand)) for operand in operands):
        refuse("it multiplies arrays of truth values")
    nodes = [*map(numbers, operands)]
    axes = [list(zip(own, shape(x), strict=True)) for own, x in zip(labels, nodes, strict=True)]
    indices: dict[Hashable, Node] = {}
    for label, size in sorted((pair for own in axes for pair in own), key=lambda p: p[1] is ONE):
        if size not in (indices.setdefault(label, fresh(size)).value[1], ONE):
            raise ValueError("the sizes of a product do not match")
    body = multiply_all(
        entry(node, [ONE if size is ONE else indices[label] for label, size in own])
        for node, own in zip(nodes, axes, strict=True)
    )
    body = reduce(_sum, (i for label, i in indices.items() if label not in kept), body)
    return Array(array(body, [indices[label] for label in kept]))


def einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Array:
    return contracted(operands, *einsum_labels(subscripts, [len(sizes_of(a)) for a in operands]))


def einsum_labels(subscripts: str, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
    """Those of each operand's axes, and of the result's. Numbers label the axes of `...`."""
    inputs, arrow, output = subscripts.replace(" ", "").replace("...", ".").partition("->")
    terms = inputs.split(",")
    if not arrow:
        output = "." + "".join(sorted(x for x in inputs if x.isalpha() and inputs.count(x) == 1))
    spare = [rank - len(term.replace(".", "")) for rank, term in zip(ranks, terms, strict=True)]

    def labels(term: str, count: int) -> Labels:
        return [label for x in term for label in (range(-count, 0) if x == "." else x)]

    return [*map(labels, terms, spare)], labels(output, max(spare))


def matmul(a: Any, b: Any) -> Array:
    left, right = (len(sizes_of(x)) > 1 for x in (a, b))
    rows, columns = "i" * left, "k" * right
    return einsum(f"...{rows}j,...j{columns}->...{rows}{columns}", a, b)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    left, right = ([(side, k) for k in range(len(sizes_of(x)))] for side, x in enumerate((a, b)))
    pairs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    for i, j in zip(*([p] if isinstance(p, int) else p for p in pairs), strict=True):
        right[j] = left[i]
    return contracted(
        [a, b], [left, right], [x for x in left + right if (x in left) != (x in right)]
    )


def dot(a: Any, b: Any) -> Any:
    if not (sizes_of(a) and sizes_of(b)):
        return as_array(a) * b
    return tensordot(a, b, ([-1], [-min(2, len(sizes_of(b)))]))
