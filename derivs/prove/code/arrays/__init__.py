"""Checks code on arrays against a formula, for every size.

A proof is about the trace. It stands only if real calls agree with the trace at several unequal
sizes, on both sides of each test, and far out. A refutation is always a real call.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain, count
from typing import Any

import numpy as np

from derivs.errors import InputError
from derivs.formula.arrays import matrices
from derivs.formula.arrays.axes import entry, shape, tabulated
from derivs.formula.balls import to_float
from derivs.formula.floats import interpret
from derivs.formula.graph import ONE, SAMPLE, SAMPLES, Node, call, is_per_sample, symbol
from derivs.formula.read.text import read_text
from derivs.formula.read.tracing import TraceError
from derivs.formula.read.tracing.arrays import ArrayTrace, trace_arrays
from derivs.formula.scope import Scope
from derivs.formula.variables import sums_over_samples
from derivs.model.calculus.unrolling import sizes_in
from derivs.prove.checking import Session
from derivs.prove.code.arrays.calls import (
    Difference,
    Raised,
    Trial,
    Unfaithful,
    size_choices,
    size_name,
    size_tests,
    trials,
    whole_numbers,
)
from derivs.prove.code.arrays.far import contradiction
from derivs.prove.code.arrays.libraries import NUMPY, TORCH, Library, library_of, loaded_libraries
from derivs.prove.code.calling import Code, Floats, NoSuchOutput
from derivs.prove.code.infinities import without_infinities
from derivs.prove.verdict import Status, Verdict, printed

_FEWEST_CHOICES, _ODD_COUNT = 3, 7


class ArrayCheck:
    """With `stacks`, the code takes all samples at once, along the first axis; else just one."""

    def __init__(self, session: Session, code: Code, formula: Any, stacks: bool = True) -> None:
        self.session, self.code, self.formula = session, code, formula
        self.subject = code.model.read_value(formula)
        self.one_sample = code.model.comparable(self.subject)
        self.truth = _stacked(self.one_sample) if stacks else self.one_sample
        self.arguments = {x: _stacked(n) if stacks else n for x, n in code.arguments.items()}
        self.sizes = sizes_in(code.model.domain, self.truth, *self.arguments.values())

    @property
    def is_needed(self) -> bool:
        """Whether there is more to it than NumPy's numbers and columns."""
        if self.code.model.domain.has_arrays(self.one_sample, *self.code.arguments.values()):
            return True
        return self.library is not NUMPY

    @cached_property
    def library(self) -> Library:
        trial = self._probe if loaded_libraries() else None
        return library_of(self.code, trial.values(trial.points[0])) if trial else NUMPY

    @cached_property
    def _probe(self) -> Trial | None:
        """At sizes that are unlike each other, and unlike most fixed ones."""
        others = count(2)
        unlike = {size: _ODD_COUNT if size is SAMPLES else next(others) for size in self.sizes}
        choices = [unlike, *size_choices(self.sizes, *self.code.model.domain.assumptions)]
        return next(trials(self.code, self.arguments, self.truth, choices), None)

    @property
    def _returns_the_shape(self) -> bool:
        with suppress(Raised, NoSuchOutput):
            if trial := self._probe:
                return trial.is_shaped_like(trial.output(self.library, trial.points[0]))
        return False

    def verdict(self) -> Verdict:
        code = self.code
        is_per_row = self.truth is not self.one_sample and not sums_over_samples(self.one_sample)
        if is_per_row and not self._returns_the_shape:
            single = ArrayCheck(self.session, code, self.formula, stacks=False)
            if single._returns_the_shape:
                verdict = single.verdict()
                return replace(verdict, notes=(*verdict.notes, "It is called on one sample."))
        try:
            traced = trace_arrays(
                code.function, self.arguments, code.hand_over, self.library.runner
            )
            return self._confirmed(self._fitted(without_infinities(traced.graph)), traced)
        except TraceError as error:
            return self._searched(error.reason)
        except Unfaithful as seen:
            return self._searched("its trace does not compute what it does", seen.args)

    def on_integers(self) -> list[str]:
        """Conditions for the whole-valued arguments with which integers give another result."""
        whole = self.code.model.domain.whole_names
        chosen = [x for x in self.arguments if x in whole]
        if not chosen or self.library is TORCH or not (trial := self._probe):
            return []
        found = []
        with suppress(Raised, NoSuchOutput):
            right = trial.output(self.library, trial.points[0])
            for name in chosen:
                with suppress(Raised):
                    if np.allclose(trial.output(self.library, trial.points[0], [name]), right):
                        continue
                found.append(f"{name} is passed as floats, since the code fails on integers")
        return found

    def _fitted(self, graph: Node) -> Node:
        """The trace in the formula's shape. Axes of one entry do not count."""
        own, wanted = shape(graph), shape(self.truth)
        if [s for s in own if s is not ONE] != [s for s in wanted if s is not ONE]:
            raise Unfaithful

        def one(*at: Node) -> Node:
            long = (i for i in at if i.value[1] is not ONE)
            return entry(graph, [ONE if size is ONE else next(long) for size in own])

        return tabulated(wanted, one)

    def _confirmed(self, graph: Node, traced: ArrayTrace) -> Verdict:
        verdict = self._judged(graph, traced.definite)
        if verdict.status is Status.ERROR:
            return verdict
        graph = interpret(graph).node
        tests, seen, choices = size_tests(graph), set(), 0
        for trial, point in chain(self._at_counterexample(verdict), self._points(graph)):
            try:
                found = trial.difference(self.library, point, graph)
            except Raised as raised:
                return self._undecided(str(raised))
            if found:
                return self._refuted(verdict if verdict.status is Status.REFUTED else None, found)
            seen |= {(test, trial.unrolled.formula(test)) for test in tests}
            if point is trial.points[0]:
                choices += 1
                is_far_tried = verdict and (choices == 1 or {*trial.sizes.values()} == {2})
                if is_far_tried and (far := contradiction(trial, self.library, graph)):
                    raise Unfaithful((trial, far))
        if verdict.status is Status.REFUTED:
            return self._undecided("No real call differs from the formula beyond rounding error")
        if verdict and choices < (_FEWEST_CHOICES if self.sizes else 1):
            return self._undecided("The trace is right, but too few real calls confirm it")
        if verdict and (missed := [t for t in tests if sum(t is s for s, _ in seen) < 2]):
            sides = f"on both sides of {printed(missed[0])}"
            return self._undecided(f"The trace is right, but no real calls confirm it {sides}")
        return verdict

    def _judged(self, graph: Node, definite: tuple[Node, ...]) -> Verdict:
        subject = self.subject
        if self.truth is not self.one_sample:
            if sums_over_samples(graph) or sums_over_samples(self.truth):
                subject = Node("stack", (subject,))
            else:
                graph = tabulated(shape(graph)[1:], lambda *at: entry(graph, [SAMPLE, *at]))
        formula = self.formula if subject is self.subject else subject
        verdict = self.session.verdict("judge_array_code", formula, interpret(graph), definite)
        return self._shown(verdict)

    def _points(self, *graphs: Node) -> Iterator[tuple[Trial, Floats]]:
        roots = *graphs, *self.code.model.domain.assumptions
        suspects = () if self.library is NUMPY else whole_numbers(self.code.function)
        choices = size_choices(self.sizes, *roots, suspects=suspects)
        for trial in trials(self.code, self.arguments, self.truth, choices):
            yield from ((trial, point) for point in trial.points)

    def _at_counterexample(self, verdict: Verdict) -> Iterator[tuple[Trial, Floats]]:
        written, domain = verdict.counterexample or {}, self.code.model.domain
        sizes = {size: int(written.get(size_name(size, domain), 1)) for size in self.sizes}
        for trial in trials(self.code, self.arguments, self.truth, [sizes] * bool(written)):
            point = dict(trial.points[0])
            for name in point:
                if text := written.get(name) or written.get(name.removesuffix("[1]")):
                    point[name] = to_float(read_text(text, Scope()).node)
            if trial.admits(point):
                yield trial, point

    def _searched(self, reason: str, hints: Iterable[tuple[Trial, Floats]] = ()) -> Verdict:
        compared, errors = 0, []
        start = f"The function cannot be traced, because {reason}; "
        for trial, point in chain(hints, self._points()):
            try:
                if found := trial.difference(self.library, point, None):
                    return self._refuted(None, replace(found, detail=start + found.detail))
                compared += 1
            except Raised as raised:
                errors.append(raised)
        if errors and not compared:
            remedy = "It must take arrays of the declared shapes, with the samples first."
            raise InputError(str(errors[0]), remedy, self.code.name) from errors[0].__cause__
        evidence = f"no difference beyond rounding error showed at {compared} points"
        return self._undecided(". ".join([start + evidence, *map(str, errors[:1])]))

    def _refuted(self, explained: Verdict | None, found: Difference) -> Verdict:
        return replace(
            explained or self._undecided(""),
            status=Status.REFUTED,
            detail=found.detail[:1].upper() + found.detail[1:],
            counterexample=found.point,
            values=found.values,
        )

    def _undecided(self, detail: str) -> Verdict:
        return self._shown(Verdict(Status.UNDECIDED, detail, model=self.session.name))

    def _shown(self, verdict: Verdict) -> Verdict:
        called = call(self.code.name, [*map(symbol, self.arguments)])
        reading = Node("equation", (self.subject, called))
        return replace(verdict, reading=reading, read_as=printed(reading), is_on_arrays=True)


def _stacked(node: Node) -> Node:
    return matrices.stack(node) if is_per_sample(node) else node
