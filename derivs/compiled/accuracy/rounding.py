"""Evaluates a graph in NumPy, with a running bound on each value's rounding error.

The inputs count as exact, and each sample is a data set of its own. An infinite or NaN value has
the error 0 if it is certain, as the logarithm of −1 is. Any other has an infinite error.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from derivs.formula.functions import FUNCTIONS, unfold
from derivs.formula.graph import Node, build, names, postorder, symbol, together
from derivs.formula.operations import COMPARISONS, CONSTANTS, SUMS
from derivs.native.kernel import Kernel
from derivs.native.operations import NATIVE, constant

EPSILON = 2.0**-52
SMALLEST = 2.0**-1022
# A library's function may be off by so many roundings.
_ULPS = 2
_LOGIC: dict[str, Any] = {"and": np.logical_and, "or": np.logical_or, "not": np.logical_not}
_EXACT = frozenset({"neg", "abs", "sign", "max", "min"})
# Any other operation has a pole only at 0.
_POLES: dict[str, Any] = {"log1p": -1, "atanh": (-1, 1), "logit": (0, 1)}


class Rounded(NamedTuple):
    """A condition's error is infinite if rounding could have overturned it."""

    value: Any
    error: Any


class Rounding:
    """Call it with an array for each variable, for the `Rounded` outputs."""

    def __init__(self, outputs: Sequence[Node]) -> None:
        self.outputs = unfold(together(outputs), NATIVE).args
        self.order = postorder(*self.outputs)
        self._last_use = {arg: node for node in self.order for arg in node.args}

    def __call__(self, given: Mapping[str, Any]) -> list[Rounded]:
        return self.of_rounded({name: Rounded(x, 0.0) for name, x in given.items()})

    def of_each_node(self, given: Mapping[str, Any]) -> dict[Node, Rounded]:
        with np.errstate(all="ignore"):
            return dict(self._walk({name: Rounded(x, 0.0) for name, x in given.items()}))

    def of_rounded(self, given: Mapping[str, Rounded]) -> list[Rounded]:
        wanted = set(self.outputs)
        with np.errstate(all="ignore"):
            found = {node: result for node, result in self._walk(given) if node in wanted}
        return [found[node] for node in self.outputs]

    def _walk(self, given: Mapping[str, Rounded]) -> Iterator[tuple[Node, Rounded]]:
        live: dict[Node, Rounded] = {}
        for node in self.order:
            args = [live[a] for a in node.args]
            live[node] = given[node.value] if node.op == "symbol" else operation(node, args)
            yield node, live[node]
            for arg in node.args:
                if self._last_use[arg] is node:
                    live.pop(arg, None)


def operation(node: Node, args: list[Rounded]) -> Rounded:
    op, values = node.op, [arg.value for arg in args]
    if op in CONSTANTS:
        value = np.float64(constant(node))
        is_exact = not np.isfinite(value) or (op == "number" and node.value == float(value))
        return Rounded(value, 0.0 if is_exact else EPSILON * abs(value))
    if op in ("true", "false"):
        return Rounded(np.bool_(op == "true"), 0.0)
    if op in SUMS:
        return args[0]
    if op in _LOGIC:
        return Rounded(_LOGIC[op](*values), sum(arg.error for arg in args))
    if op in ("is_finite", "not_nan"):
        holds = np.isfinite(values[0]) if op == "is_finite" else ~np.isnan(values[0])
        return Rounded(holds, np.where(holds, 0.0, args[0].error))
    if op in COMPARISONS:
        doubt = args[0].error + args[1].error
        is_unsure = (abs(values[0] - values[1]) < doubt) | (doubt == np.inf)
        return Rounded(getattr(operator, op)(*values), np.where(is_unsure, np.inf, 0.0))
    if op == "where":
        return _chosen(*args)
    if op in FUNCTIONS and FUNCTIONS[op].terms:
        return _added(op, args)
    value, error = _arithmetic(op, *args)
    if np.isfinite(np.sum(error)):
        return Rounded(value, error)
    return Rounded(value, _beyond_floats(op, args, value, error))


def _chosen(test: Rounded, then: Rounded, otherwise: Rounded) -> Rounded:
    """Branches meet at their seam, so a doubtful test matters only where it leaves no number."""
    value = np.where(test.value, then.value, otherwise.value)
    error = np.where(test.value, then.error, otherwise.error)
    if np.any(test.error):
        error = error + np.where(np.isfinite(value), 0.0, test.error)
    return Rounded(value, error)


def _arithmetic(op: str, a: Rounded, b: Any = None, *more: Rounded) -> tuple[Any, Any]:
    if op == "neg":
        return -a.value, a.error
    if op in ("add", "sub"):
        value = a.value + b.value if op == "add" else a.value - b.value
        return value, a.error + b.error + EPSILON * abs(value)
    if op == "mul":
        value = a.value * b.value
        error = abs(a.value) * b.error + (abs(b.value) + b.error) * a.error
        return value, error + _own_error(value, a, b)
    if op == "div":
        value = a.value / b.value
        error = (a.error + abs(value) * b.error) / np.maximum(abs(b.value) - b.error, 0)
        return value, error + _own_error(value, a)
    args = [a] if b is None else [a, b, *more]
    value = _function(op)(*(arg.value for arg in args))
    error = 0 * value if op in _EXACT else _ULPS * _own_error(value, _main(op, args))
    for moved in _moved(op, args) if op != "sign" else ():
        error = error + abs(moved - value) / 2
    return value, error


def _moved(op: str, args: Sequence[Rounded]) -> Iterator[Any]:
    """The function, with each argument in turn at each end of its error."""
    values = [arg.value for arg in args]
    for i, (value, error) in enumerate(args):
        for end in (value - error, value + error) if np.any(error) else ():
            yield _function(op)(*values[:i], end, *values[i + 1 :])


def _own_error(value: Any, *factors: Rounded) -> Any:
    """That of the last rounding. Only a factor of 0 makes a result of 0 exact."""
    size = abs(value)
    if np.any(underflows := size < SMALLEST):
        for factor in factors:
            underflows = underflows & ((factor.value != 0) | (factor.error != 0))
        size = np.where(underflows, SMALLEST, size)
    return EPSILON * size


def _beyond_floats(op: str, args: Sequence[Rounded], value: Any, error: Any) -> Any:
    """The errors, where some are infinite or NaN."""
    # Infinite or NaN arguments, poles and the ends of domains explain a result that is no number.
    is_known: Any = True
    is_explained: Any = False
    for arg in args:
        is_known = is_known & (arg.error < np.inf)
        is_explained = is_explained | ~np.isfinite(arg.value)
    main = args[1] if op == "div" else _main(op, args)
    if op in FUNCTIONS or op in ("pow", "div"):
        is_explained = is_explained | (main.error == 0) & np.isin(main.value, _POLES.get(op, 0))
    if op in FUNCTIONS or op == "pow":
        stays_nan = np.isnan(value)
        for moved in _moved(op, args):
            stays_nan = stays_nan & np.isnan(moved)
        # SciPy also gives NaN where it gives up.
        is_explained = is_explained | stays_nan & ((len(args) == 1) | (main.value < 0))
    is_certain = is_known & is_explained
    return np.where(np.isfinite(error) & np.isfinite(value), error, np.where(is_certain, 0, np.inf))


def _main(op: str, args: Sequence[Rounded]) -> Rounded:
    """The argument that is no order, shape or exponent."""
    return args[0 if op == "pow" else -1]


def _added(op: str, args: Sequence[Rounded]) -> Rounded:
    """A function that is the sum of its recipe's terms."""
    function, shape = FUNCTIONS[op], np.broadcast_shapes(*(np.shape(a.value) for a in args))
    k = np.arange(float(function.terms)).reshape(-1, *[1] * len(shape))
    given = dict(zip(map(str, count()), [*args, Rounded(k, 0.0)], strict=False))
    [term] = _recipe(op).of_rounded(given)
    return Rounded(term.value.sum(axis=0), term.error.sum(axis=0))


@cache
def _recipe(op: str) -> Rounding:
    function: Any = FUNCTIONS[op]
    return Rounding([function.recipe(*(symbol(str(i)) for i in range(function.arity + 1)))])


@cache
def _function(op: str) -> Callable[..., Any]:
    """Special functions are machine code's own, which spares importing SciPy."""
    if op == "polygamma":
        return lambda order, x: _compiled(build(op, int(order), symbol("x")))(x)
    path = "numpy.power" if op == "pow" else FUNCTIONS[op].numpy
    if path.startswith("numpy."):
        return getattr(np, path.removeprefix("numpy."))
    return _compiled(build(op, *map(symbol, FUNCTIONS[op].arguments)))


@cache
def _compiled(call: Node) -> Callable[..., Any]:
    kernel = Kernel(call, names(call), threads=1)
    # One pattern of arguments, all arrays, is compiled once.
    return lambda *args: kernel(*map(np.ravel, each := np.broadcast_arrays(*args))).reshape(
        each[0].shape
    )
