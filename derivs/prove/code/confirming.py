"""Confirms the prover's verdict on a trace by real calls of the function.

A proof stands if real calls agree with the trace in every branch that the domain reaches. A
refutation stands if a real call differs from the formula by more than rounding explains.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from flint import arb

from derivs.errors import InputError
from derivs.formula.balls import Missing, evaluate, holds, to_float
from derivs.formula.floats import exact, interpret
from derivs.formula.graph import Node, contains, number, postorder
from derivs.formula.operations import COMPARISONS, SUMS
from derivs.formula.points import sample_points
from derivs.formula.read.text import read_text
from derivs.formula.scope import Scope
from derivs.prove import worker
from derivs.prove.code.branches import TAILS, around_seams, branches, spread_over
from derivs.prove.code.calling import Caller, Code, Exact, Floats, Output, exactly
from derivs.prove.code.rounding import FloatProgram, blurred, rounded, slack, with_doubts
from derivs.prove.code.search import described
from derivs.prove.verdict import Status, Verdict, printed

_SETTLE = "derivs.prove.code.branches:settle"
_FEW_SAMPLES, _MOST_SAMPLES = 3, 300
_FAR_POINTS = 60
# What a library's function may be off by, beyond the rounding of its formula.
_LIBRARY_ERROR, _NEGLIGIBLE = 1e-9, 1e-100
_PRECISION = 512


@dataclass(frozen=True)
class Trace:
    """What the code computes on numbers, on arrays or on both, in the names of its arguments."""

    graph: Node
    # Every value that it works out, since an unused one may still raise.
    steps: Collection[Node]
    on_numbers: bool = True
    on_arrays: bool = True
    # The trace on arrays, if that branches on all samples at once and `graph` is for one.
    steering: Node | None = None


class Unfaithful(Exception):
    """A real call at this point does not give what the trace does."""

    def __init__(self, samples: int | None, point: Floats) -> None:
        self.samples, self.point = samples, point


def confirmed(verdict: Verdict, code: Code, trace: Trace, truth: Node, seconds: float) -> Verdict:
    """Raises `Unfaithful` if the trace is not to be trusted."""
    calls = _Calls(code, trace, truth)
    if verdict.values and calls.differ_at(verdict.counterexample or {}, verdict.values[0]):
        return verdict
    if verdict.status is Status.REFUTED and (found := calls.counterexample()):
        return replace(verdict, detail="", counterexample=found[0], values=found[1])
    calls.compare()
    if verdict.status is Status.REFUTED:
        return _undecided(verdict, "No real call differs from the formula beyond rounding error")
    if verdict and (missed := calls.missed_branch(seconds)) is not None:
        detail = f"The trace is right, but no real call confirms it where {printed(missed)}"
        return _undecided(verdict, detail)
    return verdict


def _undecided(verdict: Verdict, detail: str) -> Verdict:
    blank = Verdict(Status.UNDECIDED, detail, model=verdict.model, notes=verdict.notes)
    return replace(blank, read_as=verdict.read_as, reading=verdict.reading, scope=verdict.scope)


class _Calls:
    """Real calls, on numbers and on arrays of several lengths."""

    def __init__(self, code: Code, trace: Trace, truth: Node) -> None:
        self.code, self.trace, self.truth = code, trace, truth
        self.summed = contains(truth, *SUMS) or contains(trace.graph, *SUMS)
        graphs = [code.in_variables(g) for g in (trace.graph, trace.steering) if g is not None]
        self.unseen = [*dict.fromkeys(branch for graph in graphs for branch in branches(graph))]
        counts: list[int | None] = [] if self.summed or not trace.on_numbers else [None]
        if self.summed or (trace.on_arrays and code.per_sample):
            counts += sorted({1, 2, _FEW_SAMPLES, *_telling_counts(graphs)})
        self._comparisons: dict[int | None, _Comparison] = {}
        self.counts = counts

    def _with(self, samples: int | None) -> "_Comparison":
        if samples not in self._comparisons:
            caller = Caller(self.code, samples, self.summed)
            self._comparisons[samples] = _Comparison(caller, self.trace, self.truth)
        return self._comparisons[samples]

    def _located(self, written: Mapping[str, str]) -> tuple["_Comparison", Exact]:
        """The prover's point, as a point for the calls that take as many samples."""
        given = {name: read_text(text, Scope()).node for name, text in written.items()}
        samples = max((int(x[:-1].partition("[")[2]) for x in given if "[" in x), default=None)
        comparison = self._with(samples or self.counts[0])
        caller = comparison.caller
        copies = {copy: x for name, x in given.items() for copy in caller.instance.copies(name)}
        return comparison, {**next(sample_points(caller.domain, 1), {}), **copies}

    def differ_at(self, written: Mapping[str, str], stated: str) -> bool:
        comparison, point = self._located(written)
        return comparison.difference(point, stated) is not None

    def counterexample(self) -> tuple[dict[str, str], tuple[str, str]] | None:
        """Another point, for when the difference at the prover's is lost in rounding."""
        for comparison in map(self._with, self.counts):
            far = comparison.caller.probes(_FAR_POINTS, extreme=True)
            for point in chain(comparison.points, far):
                if values := comparison.difference(exactly(point)):
                    return described(point, list(point), *values)
        return None

    def compare(self) -> None:
        agreed = [self._agreements(c, c.points) for c in map(self._with, self.counts)]
        if not any(agreed) and self.trace.on_numbers:
            raise Unfaithful(self.counts[0], {})

    def _agreements(self, comparison: "_Comparison", points: Sequence[Floats]) -> int:
        agreeing = [point for point in points if comparison.agrees(point)]
        program = FloatProgram([comparison.caller.formula(branch) for branch in self.unseen])
        taken = [program(point) for point in agreeing]
        self.unseen = [b for i, b in enumerate(self.unseen) if not any(row[i] for row in taken)]
        return len(agreeing)

    def missed_branch(self, seconds: float) -> Node | None:
        """A branch that no call took, and that the prover can neither rule out nor point to."""
        missed = [exact(interpret(branch).node) for branch in self.unseen]
        if not missed:
            return None
        decisions = []
        with suppress(worker.Stopped, InputError):
            job = worker.run(_SETTLE, missed, self.code.model.domain, seconds, seconds=seconds)
            for decision in job:
                decisions.append(decision)
        for branch, decision in zip(missed, decisions, strict=False):
            if decision.counterexample:
                comparison, point = self._located(decision.counterexample.point)
                if not comparison.agrees(_nearest(point)):
                    return branch
            elif decision.status != "proved":
                return branch
        return next(iter(missed[len(decisions) :]), None)


def _telling_counts(graphs: Sequence[Node]) -> Iterator[int]:
    """The numbers of samples on each side of a test such as `len(x) > 30`."""
    for node in postorder(*graphs):
        if node.op in COMPARISONS and contains(node, *SUMS):
            for side in node.args:
                if side.op in ("number", "float") and 1 <= side.value < _MOST_SAMPLES:
                    yield from (int(side.value), int(side.value) + 1)


def _nearest(point: Exact) -> Floats:
    return {name: to_float(x if isinstance(x, Node) else number(x)) for name, x in point.items()}


class _Comparison:
    """The code against its trace and against the formula, for one number of samples."""

    def __init__(self, caller: Caller, trace: Trace, truth: Node) -> None:
        self.caller, self.trace = caller, trace
        self.each = caller.each(caller.code.in_variables(trace.graph))
        self.graph, self.truth = self.each[-1], caller.formula(truth)
        self.meant = exact(interpret(self.graph).node)
        self.doubtful, self.doubts = with_doubts(self.graph)
        self.in_floats = FloatProgram([self.graph])

    @cached_property
    def points(self) -> list[Floats]:
        caller = self.caller
        starts = caller.probes()
        if (caller.samples or 1) > _FEW_SAMPLES:
            return starts[:2]
        steps = [caller.code.in_variables(step) for step in _outermost(self.trace.steps)]
        roots = [*self.each, *(node for step in steps for node in caller.each(step))]
        tails = [
            {**start, name: x}
            for start in starts[: (caller.samples or 1) == 1]
            for name in caller.used(self.graph)
            for x in spread_over(caller.domain.intervals[name], TAILS)
        ]
        points = [*starts, *around_seams(roots, caller.domain, starts), *tails]
        inside = caller.domain.condition
        return [point for point in points if holds(inside, exactly(point))]

    def _output(self, point: Exact) -> Output | None:
        output = self.caller.output(point, spread=True)
        if output is None or self.caller.summed or math.isfinite(output.value):
            return output
        # Code may refuse a whole array for one sample that has no value.
        others = (evaluate(node, point) for node in self.each[:-1])
        return None if any(isinstance(other, Missing) for other in others) else output

    def agrees(self, floats: Floats) -> bool:
        """False if the call tells nothing. Raises `Unfaithful` if it contradicts the trace."""
        point = exactly(floats)
        if (output := self._output(point)) is None:
            return False
        has_value = math.isfinite(output.value)
        traced = rounded(self.graph, blurred(point, output), output)
        if traced is Missing.UNDEFINED and has_value:
            raise Unfaithful(self.caller.samples, floats)
        if traced is Missing.UNKNOWN:
            traced = rounded(self.meant, point, output)
        if traced is Missing.UNDEFINED:
            # A proof leaves out such a point, but the code must not give a wrong value there.
            expected = rounded(self.truth, point, output)
            if has_value and isinstance(expected, arb) and not _is_near(output, expected):
                raise Unfaithful(self.caller.samples, floats)
            return True
        if isinstance(traced, arb) and _is_near(output, traced):
            return True
        # A proof is not about rounding, so the code may go wrong as its trace does in floats.
        [computed] = map(float, self.in_floats(floats))
        if not has_value and (output.out_of_range or self.in_floats.leaves_range(floats)):
            return True
        if _is_near(output, arb(computed)) if has_value else not math.isfinite(computed):
            return True
        if isinstance(traced, Missing):
            return False
        raise Unfaithful(self.caller.samples, floats)

    def difference(self, point: Exact, stated: str = "") -> tuple[float, float] | None:
        """The formula's value and the code's, if the trace shows that rounding is not the cause.

        Only the prover's own point, where it `stated` the formula's value, may lie on a seam.
        """
        on_seams = bool(stated)
        if not on_seams and not holds(self.caller.domain.condition, point):
            return None
        if (output := self._output(point)) is None:
            return None
        balls = blurred(point, output)
        traced = rounded(self.doubtful, {**balls, **self.doubts}, output)
        blurred_truth = rounded(self.truth, balls, output)
        truth = evaluate(self.truth, point, _PRECISION)
        if on_seams and traced is Missing.UNKNOWN and not self.doubts:
            traced = rounded(self.meant, point, output)
        if on_seams and truth is Missing.UNKNOWN:
            # Balls cannot tell a derivative on a seam, which the prover worked out exactly.
            truth = (
                Missing.UNDEFINED
                if stated == "undefined"
                else arb(stated, abs(arb(stated)) * _LIBRARY_ERROR)
            )
        if Missing.UNKNOWN in (traced, truth) or (
            blurred_truth is Missing.UNKNOWN and not on_seams
        ):
            return None
        if isinstance(traced, Missing):
            differs = isinstance(truth, arb) and not math.isfinite(output.value)
        elif not _is_near(output, traced):
            differs = False
        elif isinstance(truth, arb):
            margin = slack(traced, output) + slack(blurred_truth, output)
            differs = abs(truth - output.value) > margin and abs(truth - traced) > margin
        else:
            differs = True
        return (
            (float(truth) if isinstance(truth, arb) else math.nan, output.value)
            if differs
            else None
        )


def _is_near(output: Output, ball: arb) -> bool:
    if not (math.isfinite(output.value) and ball.is_finite()):
        return False
    margin = slack(ball, output) + _LIBRARY_ERROR * abs(ball) + _NEGLIGIBLE
    return not abs(ball - output.value) > margin


def _outermost(nodes: Collection[Node]) -> list[Node]:
    inner = {arg for node in postorder(*nodes) for arg in node.args}
    return [node for node in nodes if node not in inner]
