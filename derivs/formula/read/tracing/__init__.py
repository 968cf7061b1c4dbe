"""Traces a function written with NumPy, SciPy or `math`, to get the graphs of its outputs.

Floats become `float` nodes. A Python `if` on a value is traced both ways, and becomes `where`.
A trace knows nothing of the types of arrays, so only real calls can tell that it is faithful.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from derivs.errors import InputError
from derivs.formula.arrays import axes
from derivs.formula.graph import TRUE, UNDEFINED, Node, symbol, where
from derivs.formula.read.tracing.rebinding import rebound
from derivs.formula.read.tracing.rules import rule_for
from derivs.formula.read.tracing.tracer import (
    Run,
    Tracer,
    Untraceable,
    current_run,
    lift,
    refuse,
    value,
)

MAX_PATHS = 128


class TraceError(InputError):
    """The function does something that a graph cannot hold. `reason` says what."""

    @property
    def reason(self) -> str:
        return self.cause.partition(": ")[2]


def trace(
    function: Callable[..., Any],
    names: Iterable[str],
    per_sample: Collection[str] | None = None,
    call: Callable[[Callable[..., Any], dict[str, Any]], Any] = lambda f, given: f(*given.values()),
    steps: dict[Node, None] | None = None,
) -> Any:
    """Call `function` on a symbol for each name. Tuples, lists and dicts of outputs are kept.

    The names in `per_sample`, by default all, are arrays of samples and the others numbers.
    `call` hands the arguments over, by default in order. `steps` collects every value that is
    worked out on the way.
    """
    order = list(names)
    arrays = order if per_sample is None else per_sample

    def compute() -> Any:
        return call(
            rebound(function), {name: Tracer(symbol(name), name in arrays) for name in order}
        )

    worked = {} if steps is None else steps
    return explored(function, compute, lambda script: Run(script, rule_for, worked))


def explored(
    function: Callable[..., Any], compute: Callable[[], Any], new_run: Callable[[list[bool]], Run]
) -> Any:
    """The graphs of what `compute` gives, which is run once for each way through its branches."""
    paths = 0

    def explore(script: list[bool]) -> Any:
        nonlocal paths
        if (paths := paths + 1) > MAX_PATHS:
            refuse("it branches or loops on its arguments too often")
        run = new_run(script)
        result = _outputs(run, compute)
        tests = list(run.taken)
        for depth in reversed(range(len(script), len(tests))):
            other = explore([*list(run.taken.values())[:depth], False])
            result = _merge(tests[depth], result, other)
        return result

    try:
        return explore([])
    except Untraceable as refusal:
        reason = str(refusal)
    except Exception as error:
        reason = f"on symbols it raised {type(error).__name__} ({first_line(error)})"
    raise untraceable(getattr(function, "__name__", "the function"), reason)


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def untraceable(name: str, reason: str) -> TraceError:
    return TraceError(f"`{name}` cannot be traced: {reason}", "Write it with NumPy's functions.")


def _outputs(run: Run, compute: Callable[[], Any]) -> Any:
    token = current_run.set(run)
    try:
        with np.errstate(all="ignore"):
            result = _graphs(compute())
    except (ValueError, AssertionError, ArithmeticError, RuntimeError):
        # On a branch, this is the function refusing its arguments.
        if run.open_loops or not run.taken:
            raise
        result = UNDEFINED
    finally:
        current_run.reset(token)
    if run.open_loops:
        refuse(run.refusal or "it leaves a loop over a size before its end")
    if run.refusal:
        refuse(run.refusal)
    return result


def _graphs(output: Any) -> Any:
    if isinstance(output, Mapping):
        return {key: _graphs(part) for key, part in output.items()}
    if isinstance(output, list | tuple):
        return (list if isinstance(output, list) else tuple)(map(_graphs, output))
    if lift(output).mask is not TRUE:
        refuse("it returns only some of the samples")
    return value(output)


def _merge(test: Node, then: Any, otherwise: Any) -> Any:
    if isinstance(then, Node) and isinstance(otherwise, Node):
        if UNDEFINED not in (then, otherwise) and axes.shape(then) != axes.shape(otherwise):
            refuse("its branches return arrays of different shapes")
        return axes.entrywise(partial(where, test), then, otherwise)
    shape = otherwise if then is UNDEFINED else then
    keys = list(shape) if isinstance(shape, dict) else range(len(shape))
    if len({len(side) for side in (then, otherwise) if side is not UNDEFINED}) > 1:
        refuse("its branches return different numbers of values")
    parts = [
        _merge(test, *(side if side is UNDEFINED else side[key] for side in (then, otherwise)))
        for key in keys
    ]
    return dict(zip(keys, parts, strict=True)) if isinstance(shape, dict) else type(shape)(parts)
