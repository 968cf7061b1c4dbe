"""Traces code on arrays whose sizes are symbols, so that one trace holds at every size."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from derivs.formula.arrays.axes import entrywise
from derivs.formula.arrays.subscripts import without_dead_branches
from derivs.formula.graph import SAMPLE, Node, names
from derivs.formula.read.tracing import TraceError, explored
from derivs.formula.read.tracing.arrays.array import Array, numbers, on_entries
from derivs.formula.read.tracing.arrays.loops import running
from derivs.formula.read.tracing.arrays.loops.recompiling import HOOK, with_hooks
from derivs.formula.read.tracing.arrays.rules import rule_for
from derivs.formula.read.tracing.rebinding import DeepRebinder, rebound
from derivs.formula.read.tracing.tracer import Run, refuse

# It hands named values to a function, and gives back the one output that is wanted.
Call = Callable[[Callable[..., Any], Mapping[str, Any]], Any]
# It runs a function on stand-ins, in the way of the library that the function is written with.
Runner = Callable[[Callable[..., Any], Mapping[str, Array], Call], Any]


@dataclass(frozen=True)
class ArrayTrace:
    graph: Node
    # The matrices that the code takes for symmetric and positive definite.
    definite: tuple[Node, ...]


def with_numpy(function: Callable[..., Any], given: Mapping[str, Array], call: Call) -> Any:
    return call(rebound(function, DeepRebinder(rule_for)), given)


class _WithLoops(DeepRebinder):
    def __init__(self) -> None:
        super().__init__(rule_for)
        self.builtins[HOOK] = running

    def code_of(self, function: FunctionType) -> CodeType:
        return with_hooks(function)


def _with_loops(function: Callable[..., Any], given: Mapping[str, Array], call: Call) -> Any:
    return call(rebound(function, _WithLoops()), given)


def trace_arrays(
    function: Callable[..., Any], arguments: Mapping[str, Node], call: Call, runner: Runner
) -> ArrayTrace:
    """The arguments are expanded formulas, and so is the result."""
    definite: dict[Node, None] = {}

    def compute() -> Array:
        given = {name: Array(node) for name, node in arguments.items()}
        output = numbers(runner(function, given, call))
        if output.free - {SAMPLE} or any(x.startswith("#") for x in names(output)):
            refuse("it keeps a value from inside a loop")
        return Array(entrywise(without_dead_branches, output))

    def new_run(script: list[bool]) -> Run:
        return Run(script, rule_for, {}, on_entries=on_entries, definite=definite)

    try:
        return ArrayTrace(explored(function, compute, new_run), tuple(definite))
    except TraceError as error:
        # Compiling whole files again takes time, so it waits until a loop is met.
        if runner is not with_numpy or not error.reason.startswith("it loops over"):
            raise
    return trace_arrays(function, arguments, call, _with_loops)
