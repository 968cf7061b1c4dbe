"""Takes the tests for a recurrence's first terms out of NumPy source, where they change nothing."""

from derivs.formula.graph import FALSE, TRUE, ZERO, Node, rewrite, with_args
from derivs.formula.memo import Memo
from derivs.lower.tensors.banded import with_banded_systems
from derivs.lower.tensors.sizes import form_of
from derivs.lower.tensors.sources import inner_parts, is_plain, opened, parts, shape_of, size_of


def with_series_at_once(root: Node) -> Node:
    """Linear recurrences become banded systems. A weight that never varies is a scalar."""
    return rewrite(with_banded_systems(root), _plainer)


def _plainer(node: Node) -> Node:
    match node.op, node.args:
        case "banded", (constant, *weights):
            return with_args(node, [constant, *map(_scalar_weight, weights, node.value)])
        case "where", (test, value, otherwise) if test.op == "not" and otherwise is ZERO:
            if (place := _place(test.args[0])) and _is_zero_at(value, *place):
                return value if value.free == node.free else node
    return node


def _place(test: Node) -> tuple[Node, int] | None:
    """For the test that an index is a number, those two."""
    for i, at in (test.args, test.args[::-1]) if test.op == "eq" else ():
        if i.op == "index" and at.op == "number" and at.value.denominator == 1:
            return i, int(at.value)
    return None


def _shift(subscript: Node, i: Node) -> int | None:
    form = form_of(subscript) - form_of(i)
    return None if form.multiples else form.constant


def _is_zero_at(value: Node, i: Node, at: int) -> bool:
    """Whether it reads an entry before the first."""
    if value.op == "pow" and value.args[1].op == "number" and value.args[1].value > 0:
        return _is_zero_at(value.args[0], i, at)
    if is_plain(value) and value.args[0].op == "tensor" and not parts(value.args[0]).summed:
        return _is_zero_at(opened(value), i, at)
    shifts = (_shift(subscript, i) for subscript in value.indices if value.op == "view")
    return any(shift is not None and at + shift < 1 for shift in shifts)


def _scalar_weight(weight: Node, lag: int) -> Node:
    """Only the steps count that have a term so far behind them."""
    body, (t, *_), _, _ = parts(weight)
    first = 1 + max(lag, 0)
    if body.op == "view" and body.args[0].op == "tensor" and body.indices:
        inner, shift = parts(body.args[0]), _shift(body.indices[0], t)
        is_series = shape_of(body.args[0]) == (size_of(t),) and not inner.summed
        if is_series and shift is not None and 0 <= -shift / lag <= 1:
            body, t, first = inner.body, inner.axes[0], first + shift

    def visit(node: Node, args: list[Node]) -> Node:
        if (place := _place(node)) and place[0] is t and place[1] < first:
            return FALSE
        if node.op == "not" and args[0] is FALSE:
            return TRUE
        return with_args(node, args) if args else node

    later = Memo(visit, inner_parts)(body)
    return weight if later.free else later
