"""Makes a kernel notice the samples at which it loses digits.

A survey of the domain finds the operations that lose more than the inputs' own rounding explains.
Only those get a running error bound in machine code, so a formula that has none pays nothing.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from derivs.compiled.accuracy.audit import NEGLIGIBLE, TOLERANCE, Audit, is_doubtful, sizes
from derivs.compiled.accuracy.rounding import EPSILON, SMALLEST
from derivs.compiled.accuracy.survey import Harm
from derivs.compiled.accuracy.tensor_audit import TensorAudit
from derivs.compiled.accuracy.tensor_rounding import TensorRounding
from derivs.data.tables import Array
from derivs.formula.functions import absolute, equal, log
from derivs.formula.graph import (
    ONE,
    SAMPLES,
    TRUE,
    UNDEFINED,
    ZERO,
    Node,
    add_all,
    build,
    contains,
    number,
    postorder,
    together,
    where,
    with_args,
)
from derivs.formula.intervals import Intervals
from derivs.formula.operations import CONDITIONS, SUMS
from derivs.lower.finishing import spelt_out
from derivs.lower.tensors.sources import axes_of, parts, stored, variable, view
from derivs.model.calculus.differentiation import slope
from derivs.native.arguments import flatten
from derivs.native.kernel import Kernel

# An operation loses digits if it multiplies the relative error by this much.
_AMPLIFIES = 64
# Their errors are not followed. What goes into them must be sure instead.
_OPAQUE = ("factored", "of_matrix", "loop", "member")


def flagged(audit: Audit, harm: Harm, declared: Intervals) -> tuple[Node, ...]:
    """The outputs, and then a count that is 0 if none is in doubt.

    Without sums, the first output is NaN for each sample in doubt.
    """
    # With no `abs` around it, a sum of logarithms is still the logarithm of a product.
    errors = _errors(audit.rounding.order, harm, declared.not_negative)
    tests: dict[bool, Node] = {}
    for x in dict.fromkeys(audit.rounding.outputs):
        kind = contains(x, *SUMS)
        tests[kind] = tests.get(kind, TRUE) & build("is_finite", x) & _is_sure(x, errors[x])
    first, *others = audit.outputs
    count = add_all(build("sum", where(test, 0, 1)) for test in tests.values())
    return first if True in tests else where(tests[False], first, UNDEFINED), *others, count


def doubts(rounding: TensorRounding, harm: Harm) -> Node:
    """For tensors, the number of entries in doubt."""
    errors, counts = _errors(rounding.order, harm), []
    users = (n for n in postorder(*rounding.outputs) if n.op in _OPAQUE or rounding.in_step(n))
    for x in dict.fromkeys([*rounding.outputs, *(arg for node in users for arg in node.args)]):
        if (error := errors.get(x, ZERO)) is not ZERO:
            axes = parts(x).axes
            if parts(x).summed:
                x, error = view(x, axes), view(error, axes)
            x, error = parts(x).body, parts(error).body
            # An entry that does not exist is NaN, with no error.
            fails = where(_is_sure(x, error) | equal(error, 0), 0, 1)
            counts.append(stored(fails, axes_of(fails)))
    return add_all(counts)


def _is_sure(x: Node, error: Node) -> Node:
    limit, least = number(int(TOLERANCE / EPSILON) // 4), number(1) / int(EPSILON / NEGLIGIBLE)
    return error <= limit * absolute(x) + least


class Mending:
    """Runs a kernel of `flagged` outputs, and takes the samples in doubt through the audit.

    Those that fail are tried in the graphs that `thorough` makes, and at last computed exactly.
    With sums, one sample in doubt takes all through the audit. To make that rare, the whole call
    goes first to the kernel that `compile_` makes of those graphs.
    """

    def __init__(
        self,
        kernel: Kernel,
        audit: Audit,
        thorough: Callable[[], Any] | None,
        compile_: Callable[[Any], Any],
        is_bare: bool,
    ) -> None:
        self.names, self._kernel, self._is_bare = kernel.names, kernel, is_bare
        self._audit, self._thorough, self._compile = audit, thorough, compile_
        self._has_sums = contains(together(audit.outputs), *SUMS)

    @cached_property
    def _second_audit(self) -> Audit:
        return self._thorough().audit if self._thorough else self._audit

    @cached_property
    def _second_kernel(self) -> Any:
        return self._thorough and self._compile(self._thorough())

    def __call__(self, /, *values: Any, **named: Any) -> Any:
        results = self._kernel(*values, **named)
        if results[-1]:
            named = dict(zip(self.names, values, strict=False)) | named
            if self._has_sums and self._second_kernel:
                return self._second_kernel(**named)
            results = (self._with_sums if self._has_sums else self._mended)(named, results)
        return results[0] if self._is_bare else results[:-1]

    def __repr__(self) -> str:
        return repr(self._kernel)

    def _with_sums(self, named: dict[str, Any], results: Sequence[Any]) -> tuple[Any, ...]:
        values, shape = flatten([*named], [*named.values()])
        given = {
            variable(x, (SAMPLES,) * np.ndim(v)): v for x, v in zip(named, values, strict=True)
        }
        columns = [name for name, x in zip(named, values, strict=True) if np.ndim(x)]
        audit = TensorAudit.of_scalars(self._audit.unrounded, columns)
        found = audit.mended(given, {SAMPLES: math.prod(shape)})
        pairs = zip(results, found, strict=False)
        return *(np.resize(x, shape) if np.ndim(old) else x.item() for old, x in pairs), results[-1]

    def _mended(self, named: dict[str, Any], results: Sequence[Any]) -> tuple[Any, ...]:
        *arrays, count = results
        samples = np.flatnonzero(np.isnan(arrays[0]))
        columns = flatten([*named], [*named.values()])[0]
        given = {
            name: np.full(len(samples), x) if type(x) is float else x[samples].astype(float)
            for name, x in zip(named, columns, strict=True)
        }
        values, errors = self._audit.bounds(given)
        if (failed := is_doubtful(values, errors).any(axis=0)).any():
            given = {name: column[failed] for name, column in given.items()}
            better, errors = self._second_audit.bounds(given)
            left = np.flatnonzero(is_doubtful(better, errors).any(axis=0))
            self._second_audit.mend(given, better, errors, left)
            values[:, failed] = better
        if not np.ndim(arrays[0]):
            return *values[:, 0].tolist(), count
        for array, row in zip(arrays, values, strict=True):
            array.flat[samples] = row
        return *arrays, count


def _errors(
    order: Sequence[Node], seen: Harm, is_size: Callable[[Node], bool] = lambda _: False
) -> dict[Node, Node]:
    """A formula for each node's error, in roundings, from the operations that lost digits."""
    errors: dict[Node, Node] = {}
    with np.errstate(all="ignore"):
        relative = {n: r.error / sizes(r.value) for n, r in seen.items() if n.op not in CONDITIONS}
    for node in order:
        if node.op == "where":
            then, otherwise = (errors[arg] for arg in node.args[1:])
            errors[node] = then if then is otherwise else where(node.args[0], then, otherwise)
        elif node.op in (*CONDITIONS, *_OPAQUE, "delta") or not node.args:
            errors[node] = ZERO
        else:
            before = np.fmax.reduce([relative[arg] for arg in node.args], initial=EPSILON)
            loses = node.op != "view" and np.any(relative[node] > _AMPLIFIES * before)
            rounded = (a if loses and np.any(seen[a].error) else ZERO for a in node.args)
            own = [a if a is ZERO or is_size(a) else absolute(a) for a in rounded]
            inner = [errors[arg] + size for arg, size in zip(node.args, own, strict=True)]
            errors[node] = _passed_on(node, inner)
            if loses and node.op not in ("add", "sub", "tensor"):
                errors[node] += _out_of_range(node, seen[node].value)
    return errors


def _out_of_range(node: Node, seen: Array) -> Node:
    error = where(build("is_finite", node), 0, UNDEFINED) if np.isinf(seen).any() else ZERO
    if np.any(abs(seen) < SMALLEST):
        smallest = number(1) / int(1 / SMALLEST)
        error += where(absolute(node) < smallest, smallest, 0)
    return error


def _passed_on(node: Node, errors: Sequence[Node]) -> Node:
    if all(error is ZERO for error in errors) or parts(node).kind == "max":
        return ZERO
    if node.op == "tensor" and errors[1:]:
        (a, b), (of_a, of_b) = node.args, errors
        shares = (absolute(x) * error for x, error in ((b, of_a), (a, of_b)) if error is not ZERO)
        return with_args(node, [add_all(shares)])
    if node.op in ("tensor", "view", *SUMS):
        return with_args(node, errors)
    if node.op in ("add", "sub", "neg", "abs", "max", "min"):
        return add_all(errors)
    return add_all(
        absolute(_rate(node, i)) * error
        for i, error in enumerate(errors)
        if error is not ZERO and node.op != "sign"
    )


def _rate(node: Node, index: int) -> Node:
    """About the size of a slope. The usual ones are cheap, and spare importing SymPy."""
    x, other = node.args[index], node.args[index - 1]
    match node.op, index:
        case "mul", _:
            return other
        case "div", 0:
            return 1 / other
        case "pow", 0 if other.op == "number":
            return other * x ** (other - 1)
        case "pow", _:
            return node * (log(absolute(other)) if index else other / x)
        case (("log" | "log1p"), _):
            return 1 / (x if node.op == "log" else 1 + x)
        case (("exp" | "expm1"), _):
            return node if node.op == "exp" else node + 1
        case (("sin" | "cos"), _):
            return ONE
        case (("lgamma" | "loggamma"), _):
            return (absolute(node) + 1) / x
    return node / x if len(node.args) > 1 or node.op == "sqrt" else spelt_out(slope(node, index))
