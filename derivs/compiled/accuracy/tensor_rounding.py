"""Evaluates tensors in NumPy, with a running bound on each entry's rounding error.

Every array has a last axis for independent points. Linear algebra counts as backward stable: a sum
of the inputs' entries, a factorisation and a recurrence pass errors on, and do not amplify them.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np

from derivs.compiled.accuracy.audit import TOLERANCE, sizes
from derivs.compiled.accuracy.rounding import EPSILON, Rounded, Rounding, operation
from derivs.formula.functions import FUNCTIONS
from derivs.formula.graph import Node, postorder, symbol
from derivs.lower.finishing import spelt_out, tidied
from derivs.lower.tensors.sequences import varies_with_time
from derivs.lower.tensors.sizes import form_of, sizes_in, value_of
from derivs.lower.tensors.sources import (
    TIME,
    Having,
    axes_of,
    is_plain,
    parts,
    shape_of,
    size_of,
)

# It may improve an argument's result before a node uses it.
Mend = Callable[[Node, Node, Rounded], Rounded]

# A relative error this small is not carried into a recurrence's next step.
_SETTLED = 2.0**-40
# The length of the last axis.
POINTS = Node("size", value="#points")


class TensorRounding:
    def __init__(self, outputs: Sequence[Node]) -> None:
        self.outputs, every = outputs, postorder(*outputs)
        self.variables = [node for node in every if node.op == "variable"]
        self.in_step = in_step = varies_with_time()
        self.order = [node for node in every if not in_step(node)]
        outside = Having(lambda node: not in_step(node))
        self._steps = {n: postorder(*n.args, known=outside) for n in every if n.op == "loop"}
        self._uses = Counter(arg for node in every for arg in node.args) + Counter(outputs)
        self._of_inputs = {*sizes_in(n for x in self.variables for n in shape_of(x))}
        self._of_inputs.update(n for x in self.variables for n in shape_of(x))

    def work(self, lengths: Mapping[Node, int]) -> int:
        """About how many entries one point takes."""
        spaces = (parts(n).axes if n.op == "tensor" else n.free for n in self.order)
        return sum(math.prod(value_of(size_of(i), lengths) for i in own) for own in spaces)

    def walk(
        self,
        given: Mapping[Node, Any],
        lengths: Mapping[Node, int],
        mend: Mend = lambda _, __, result: result,
    ) -> Iterator[tuple[Node, Any]]:
        """Each node outside the steps of recurrences, with its result."""
        live: dict[Node, Any] = {x: Rounded(given[x], 0.0) for x in self.variables}
        uses = self._uses.copy()
        lengths = {**lengths, POINTS: max((x.shape[-1] for x in given.values()), default=1)}
        for node in self.order:
            with np.errstate(all="ignore"):
                if node.op != "loop":
                    live |= {arg: mend(node, arg, live[arg]) for arg in node.args}
                if node.op != "variable":
                    live[node] = self._result(node, live, lengths)
            yield node, live[node]
            uses.subtract(node.args)
            for arg in node.args:
                if not uses[arg]:
                    live.pop(arg, None)

    def _result(self, node: Node, live: dict[Node, Any], lengths: Mapping[Node, int]) -> Any:
        if node.op == "loop":
            return self._recurrence(node, live, lengths)
        args = [live[arg] for arg in node.args]
        match node.op:
            case "size" | "count" | "index":
                return Rounded(
                    1.0 * np.asarray(_places(node, axes_of(node), lengths))[..., None], 0.0
                )
            case "view":
                return _viewed(node, args[0], lengths)
            case "tensor":
                return self._tensor(node, args, lengths)
            case "factored":
                return args[0]
            case "of_matrix":
                return _of_matrix(node.value, *args)
            case "member":
                return args[0][node.value]
        axes = axes_of(node)
        args = [aligned(x, axes_of(arg), axes) for arg, x in zip(node.args, args, strict=True)]
        if node.op == "delta":
            return Rounded(1.0 * (args[0].value == args[1].value), 0.0)
        if node.op not in FUNCTIONS:
            return operation(node, args)
        formal = (a if a.op == "number" else symbol(str(k)) for k, a in enumerate(node.args))
        recipe = _as_compiled(Node(node.op, tuple(formal)))
        return recipe.of_rounded({str(k): x for k, x in enumerate(args)})[0]

    def _tensor(self, node: Node, args: list[Rounded], lengths: Mapping[Node, int]) -> Rounded:
        _, axes, summed, kind = parts(node)
        owns = [axes_of(arg) for arg in node.args]
        if not args[1:]:
            owns, whole = [[*axes, *summed]], aligned(args[0], owns[0], [*axes, *summed])
            args = [spread(whole, [value_of(size_of(i), lengths) for i in owns[0]])]
        if not summed:
            return args[0]
        if kind == "max":
            return Rounded(args[0].value.max(axis=tuple(range(len(axes), len(owns[0])))), 0.0)
        labels = [[*map(node.indices.index, own), len(node.indices)] for own in (*owns, axes)]

        def total(*factors: Any) -> Any:
            pairs = (part for pair in zip(factors, labels, strict=False) for part in pair)
            return np.einsum(*pairs, labels[-1], optimize=bool(args[1:]))

        return _summed(total, args, all(size_of(i) in self._of_inputs for i in summed))

    def _recurrence(
        self, loop: Node, outer: dict[Node, Any], lengths: Mapping[Node, int]
    ) -> list[Rounded]:
        members = (shape_of(Node("member", (loop,), k)) for k in range(len(loop.args)))
        shapes = [[value_of(size, lengths) for size in shape] for shape in members]
        tables = [Rounded(*np.zeros((2, *shape, lengths[POINTS]))) for shape in shapes]
        for t in range(1, shapes[0][0] + 1)[:: -1 if loop.value[0] else 1]:
            live, now = dict(outer), {**lengths, TIME: t}
            for node in self._steps[loop]:
                is_table = node.op == "previous"
                live[node] = tables[node.value[0]] if is_table else self._result(node, live, now)
            for table, (value, error) in zip(tables, map(live.__getitem__, loop.args), strict=True):
                is_settled = error < _SETTLED * abs(value)
                table.error[t - 1] = np.where(is_settled, EPSILON * abs(value), error)
                table.value[t - 1] = value
        return tables


def aligned(x: Rounded, own: Sequence[Node], axes: Sequence[Node]) -> Rounded:
    """With these axes, of which those that it lacks have the length 1."""
    if own == axes:
        return x
    order = [*(own.index(i) for i in axes if i in own), len(own)]
    picks = tuple(slice(None) if i in own else None for i in axes)
    return Rounded(*(part.transpose(order)[picks] if np.ndim(part) else part for part in x))


def spread(x: Rounded, shape: Sequence[int], points: int = 1) -> Rounded:
    whole = (*shape, max(points, *np.shape(x.value)[-1:], 1))
    return Rounded(*(np.broadcast_to(part, whole) for part in x))


def _places(subscript: Node, axes: Sequence[Node], lengths: Mapping[Node, int]) -> Any:
    """Its values, counted from 1, over the axes."""
    ranges: Any = np.ix_(*(np.arange(1, value_of(size_of(i), lengths) + 1) for i in axes))
    return value_of(form_of(subscript), {**lengths, **dict(zip(axes, ranges, strict=True))})


def _viewed(read: Node, source: Rounded, lengths: Mapping[Node, int]) -> Rounded:
    axes = axes_of(read)
    if is_plain(read):
        return aligned(source, [*read.indices], axes)
    places = [_places(i, axes, lengths) - 1 for i in read.indices]
    pairs = list(zip(places, source.value.shape, strict=False))
    exists = np.asarray(reduce(np.logical_and, ((i >= 0) & (i < n) for i, n in pairs)))[..., None]
    picks = tuple(i % n for i, n in pairs)
    return Rounded(*(np.where(exists, x[picks], 0.0) if np.ndim(x) else x for x in source))


def _summed(total: Callable[..., Any], factors: Sequence[Rounded], is_forgiven: bool) -> Rounded:
    """If each term has inputs of its own, their rounding explains whatever cancels."""
    value, known = total(*(x.value for x in factors)), [sizes(x.value) for x in factors]
    size = total(*known)
    error = EPSILON * size
    for k, x in enumerate(factors):
        if np.any(x.error):
            own = np.broadcast_to(np.fmin(x.error, np.finfo(float).max), known[k].shape)
            error, known[k] = error + total(*known[:k], own, *known[k + 1 :]), known[k] + own
    if is_forgiven:
        error = np.where(error < TOLERANCE * size, error * (abs(value) / size), error)
    if np.isfinite(value).all():
        return Rounded(value, error)
    # A term that is certainly no number explains a sum that is none.
    flags = [
        np.broadcast_to(~np.isfinite(x.value) & (x.error == 0), x.value.shape) for x in factors
    ]
    ones = [np.ones(x.value.shape) for x in factors]
    causes = sum(total(*ones[:k], 1.0 * flag, *ones[k + 1 :]) for k, flag in enumerate(flags))
    return Rounded(value, np.where(np.isfinite(value), error, np.where(causes, 0.0, np.inf)))


def _of_matrix(kind: str, matrix: Rounded, right: Rounded | None = None) -> Rounded:
    a = np.moveaxis(matrix.value, -1, 0)
    sign, logdet = np.linalg.slogdet(a)
    is_regular, share = np.isfinite(logdet), _share(matrix).max(axis=-1)
    a = np.where(is_regular[..., None, None], a, np.eye(a.shape[-1]))
    if kind == "det_sign":
        found = Rounded(sign, 0 * share)
    elif kind == "definite":
        found = Rounded(1.0 * (is_regular & (np.linalg.eigvalsh(a)[..., 0] > 0)), 0 * share)
    elif kind == "logdet":
        found = Rounded(logdet, share + EPSILON * sizes(logdet))
    else:
        inverse = np.where(is_regular[..., None, None], np.linalg.inv(a), np.nan)
        found = Rounded(inverse, (share[..., None, None] + EPSILON) * sizes(inverse))
    errors = np.where(found.error < np.inf, found.error, np.inf)
    found = Rounded(np.moveaxis(found.value, 0, -1), np.moveaxis(errors, 0, -1))
    if right is None:
        return found

    def solved(inverse: Any, b: Any) -> Any:
        columns = b.reshape(*inverse.shape[:-3], -1, *b.shape[-2:])
        formula = f"...{'ik' if kind == 'solution' else 'ki'}p,...ckp->...cip"
        return np.einsum(formula, inverse, columns).reshape(*b.shape[:-1], -1)

    return _summed(solved, [found, right], is_forgiven=True)


def _share(x: Rounded) -> Any:
    """The relative error of each row, with the points first."""
    error = np.broadcast_to(x.error, x.value.shape).sum(axis=-2)
    return np.moveaxis(np.where(error == 0, 0.0, error / sizes(x.value).sum(axis=-2)), -1, 0)


@cache
def _as_compiled(call: Node) -> Rounding:
    return Rounding([tidied(spelt_out(call))])
