"""Checks a function against the formula that it should compute."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from derivs.errors import InputError
from derivs.formula.floats import interpret
from derivs.formula.graph import (
    TRUE,
    Node,
    call,
    contains,
    fold,
    is_per_sample,
    rewrite,
    symbol,
)
from derivs.formula.operations import CONDITIONS, SUMS
from derivs.formula.read.tracing import TraceError, trace
from derivs.formula.variables import with_columns
from derivs.formula.write.text import to_text
from derivs.model.file import ModelLike, load
from derivs.prove.algebra.sums import refuse_loose_samples
from derivs.prove.checking import Session
from derivs.prove.code.arrays import ArrayCheck
from derivs.prove.code.calling import Caller, Code, Floats, Part, exactly
from derivs.prove.code.confirming import Trace, Unfaithful, confirmed
from derivs.prove.code.infinities import without_infinities
from derivs.prove.code.search import counterexample_search
from derivs.prove.verdict import Report, Status, Verdict


def check_function(
    model: ModelLike, formula: Any, function: Callable[..., Any], timeout: float = 10
) -> Verdict:
    """Prove or refute that `function` computes `formula` on the model's domain.

    Its arguments are matched by name with the model's variables and definitions; others keep their
    defaults. For several outputs, give a list of formulas. It may be written with NumPy, SciPy,
    `jax.numpy` or PyTorch. A function that cannot be traced is tested at many points, and is never
    proved.
    """
    started = time.monotonic()
    model = load(model)
    model.require_explicit("check code against")
    session = Session(model, timeout)
    verdicts = []
    for part, one in _parts(formula):
        code = Code(model, function, part)
        on_arrays = ArrayCheck(session, code, one)
        verdict = on_arrays.verdict() if on_arrays.is_needed else _on_numbers(session, code, one)
        if verdict:
            verdict = replace(verdict, conditions=(*verdict.conditions, *on_arrays.on_integers()))
        verdicts.append(_of_output(verdict, part))
        if verdict.status is Status.REFUTED:
            break
    return replace(_joined(verdicts), name=code.name, seconds=time.monotonic() - started)


def _parts(formula: Any, part: Part = ()) -> Iterator[tuple[Part, Any]]:
    if not isinstance(formula, list | tuple):
        yield part, formula
        return
    if not formula:
        raise InputError("the list of formulas is empty", "Give one for each output.")
    for position, inner in enumerate(formula):
        yield from _parts(inner, (*part, (position, len(formula))))


def _of_output(verdict: Verdict, part: Part) -> Verdict:
    if verdict or not part:
        return verdict
    note = f"This is output {', '.join(str(position + 1) for position, _ in part)} of the function."
    return replace(verdict, notes=(note, *verdict.notes))


def _joined(verdicts: list[Verdict]) -> Verdict:
    """The gravest, or a proof with the conditions of all."""
    status = Report(tuple(verdicts)).status
    first = next(verdict for verdict in verdicts if verdict.status is status)
    if not first:
        return first
    return replace(
        first,
        read_as="; ".join(verdict.read_as for verdict in verdicts),
        conditions=tuple(dict.fromkeys(c for verdict in verdicts for c in verdict.conditions)),
        notes=tuple(dict.fromkeys(note for verdict in verdicts for note in verdict.notes)),
    )


def _on_numbers(session: Session, code: Code, formula: Any) -> Verdict:
    truth = code.model.comparable(code.model.read_value(formula))
    summed = contains(truth, *SUMS)
    try:
        for traced in _traces(code, summed):
            verdict = _judged(session, code, formula, truth, traced)
            if not verdict:
                break
    except TraceError as error:
        verdict = _searched(session, code, formula, truth, error.reason, {})
    except Unfaithful as seen:
        reason = "its trace does not compute what it does"
        verdict = _searched(session, code, formula, truth, reason, {seen.samples: seen.point})
    return verdict


def _judged(session: Session, code: Code, formula: Any, truth: Node, traced: Trace) -> Verdict:
    if contains(truth, *SUMS) or contains(traced.graph, *SUMS):
        _refuse_mismatch(code, truth, traced.graph)
    verdict = session.verdict("judge_code", formula, interpret(traced.graph))
    return confirmed(verdict, code, traced, truth, session.timeout)


def _traces(code: Code, summed: bool) -> list[Trace]:
    """A formula for one sample must hold for numbers and for arrays, which code may tell apart."""
    on_arrays = _traced(code, code.per_sample)
    if summed or fold(on_arrays.graph, _value_holds_sum):
        return [on_arrays]
    # Sums that only steer, as in `if np.any(x < 0)`, leave a formula for one sample.
    if contains(on_arrays.graph, *SUMS):
        return [replace(_traced(code, ()), steps=on_arrays.steps, steering=on_arrays.graph)]
    try:
        on_numbers = _traced(code, ())
    except TraceError:
        if _takes_numbers(code):
            raise
        return [on_arrays]
    if on_numbers.graph is on_arrays.graph:
        return [on_arrays]
    return [replace(on_numbers, on_arrays=False), replace(on_arrays, on_numbers=False)]


def _takes_numbers(code: Code) -> bool:
    caller = Caller(code, None, summed=False)
    outputs = (caller.output(exactly(point), retry=False) for point in caller.probes())
    return all(output is None or output.error is None for output in outputs)


def _traced(code: Code, arrays: Collection[str]) -> Trace:
    steps: dict[Node, None] = {}
    graph = trace(code.function, code.arguments, arrays, code.hand_over, steps)
    while isinstance(graph, list | tuple) and len(graph) == 1:
        [graph] = graph
    if not isinstance(graph, Node):
        raise code.not_one_number()
    given = {c for x, i in code.model.domain.intervals.items() for c in i.conditions(symbol(x))}
    graph = rewrite(graph, lambda node: TRUE if node in given else node)
    return Trace(without_infinities(graph), steps)


def _refuse_mismatch(code: Code, truth: Node, graph: Node) -> None:
    if is_per_sample(with_columns(graph, code.per_sample)):
        remedy = "Check it against a formula for one sample, or sum its values."
        raise InputError("it returns a value for each sample", remedy, code.name)
    if is_per_sample(truth):
        remedy = "Put the formula inside `sum` or `mean`."
        raise InputError("it sums over the samples, but the formula does not", remedy, code.name)


def _value_holds_sum(node: Node, inside: list[bool]) -> bool:
    return node.op in SUMS or (node.op not in CONDITIONS and any(inside))


def _searched(
    session: Session,
    code: Code,
    formula: Any,
    truth: Node,
    reason: str,
    hints: Mapping[int | None, Floats],
) -> Verdict:
    if summed := contains(truth, *SUMS):
        refuse_loose_samples(truth)
    Caller(code, 2 if summed else None, summed).require_fit()
    found = counterexample_search(code, truth, session.timeout, hints)
    subject = code.model.read(formula)
    reading = Node("equation", (subject.node, call(code.name, [*map(symbol, code.arguments)])))
    verdict = replace(
        found,
        detail=f"The function cannot be traced, because {reason}; {found.detail}",
        model=session.name,
        reading=reading,
        read_as=to_text(reading),
        notes=subject.notes,
    )
    if verdict.status is Status.REFUTED:
        right = session.verdict("work_out", formula)
        verdict = replace(
            verdict, correction=right.correction, corrected=right.corrected, scope=right.scope
        )
    return verdict
