"""Calls code on real arrays of small sizes, and holds it against its formula and its trace."""

import inspect
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from flint import arb

from derivs.formula.arrays.axes import shape
from derivs.formula.balls import Missing, evaluate, holds
from derivs.formula.domain import Domain
from derivs.formula.graph import SAMPLES, Node, names, postorder
from derivs.formula.operations import COMPARISONS
from derivs.formula.points import sample_points
from derivs.formula.read.tracing import first_line
from derivs.model.calculus.unrolling import NoSuchEntry, Position, Unrolled, entry_name
from derivs.prove.code.arrays.libraries import Library, to_numpy
from derivs.prove.code.calling import DOUBLE, Code, Floats, NoSuchOutput, Output, exactly
from derivs.prove.code.rounding import blurred, rounded, slack, with_doubts
from derivs.prove.code.search import described
from derivs.prove.instances import Instance

Sizes = Mapping[Node, int]

_POINTS, _PRECISION = 2, 256
# A size that code tests for is tried up to here.
_LARGEST_TOLD = 64
# With no trace, an error counts if it is above this power of the rounding error, and stays put
# when the arguments move by this share, at which even single precision rounds anew.
_LEAST_ERROR, _NUDGE = 0.4, 1e-5
_STEADY = 0.01
# What a library's own functions may lose, as a power of the rounding error.
_LIBRARY_ERROR = 0.7


@dataclass(frozen=True)
class Difference:
    """What a real call gave, beyond rounding error."""

    detail: str
    point: dict[str, str]
    values: tuple[str, str] | None = None


class Unfaithful(Exception):
    """A real call does not give what the trace does. It may hold the trial and the point."""


class Raised(Exception):
    """The code raised an error where the formula has a value."""


def size_choices(
    sizes: Sequence[Node], *roots: Node, suspects: Collection[int] = ()
) -> list[Sizes]:
    """Equal sizes, unequal ones in each order, 1 for each, and those that the formulas test for."""
    count = len(sizes)
    lists = [[k] * count for k in (1, 2)]
    lists += [[1 + (k == own) for k in range(count)] for own in range(count)]
    lists += [[2 + (k + turn) % max(count, 2) for k in range(count)] for turn in range(count + 1)]
    told = {
        int(side.value) + beyond
        for test in size_tests(*roots)
        for side in test.args
        if side.op == "number" and 1 < side.value < _LARGEST_TOLD
        for beyond in (-1, 0, 1)
    }
    for special in (1, 5, *sorted(told)):
        lists += [[special if k == own else 2 for k in range(count)] for own in range(count)]
    for special in {k + beyond for k in suspects if 2 < k < _LARGEST_TOLD for beyond in (0, 1)}:
        for own, others in product(range(count), (1, 2)):
            lists.append([special if k == own else others for k in range(count)])
    ordered = sorted(dict.fromkeys(map(tuple, lists)), key=sum)
    return [dict(zip(sizes, counts, strict=True)) for counts in ordered]


def whole_numbers(function: Any) -> set[int]:
    """Those in a function's own code. JAX and PyTorch can test a size against one unseen."""
    constants = [getattr(inspect.unwrap(function), "__code__", None)]
    for constant in constants:
        constants += getattr(constant, "co_consts", ())
    return {constant for constant in constants if type(constant) is int}


def size_tests(*roots: Node) -> list[Node]:
    return [n for n in postorder(*roots) if n.op in COMPARISONS and not (n.free or names(n))]


class Trial:
    """The code, at one choice of sizes. Raises `NoSuchEntry` if the formula has none there."""

    def __init__(
        self, code: Code, arguments: Mapping[str, Node], truth: Node, sizes: Sizes
    ) -> None:
        self.code, self.sizes = code, sizes
        self.unrolled = unrolled = Unrolled(code.model.domain, sizes)
        self.arguments = {
            name: (self._lengths(node), [*unrolled.entries(node).values()])
            for name, node in arguments.items()
        }
        self.lengths, entries = self._lengths(truth), unrolled.entries(truth)
        given = (node for _, nodes in self.arguments.values() for node in nodes)
        self.instance = Instance(unrolled.domain(*given, *entries.values()))
        self.domain: Domain = self.instance.domain
        self.truth = {place: self.instance.formula(node) for place, node in entries.items()}

    @cached_property
    def points(self) -> list[Floats]:
        """Those at which the formula has a value."""
        drawn = sample_points(self.domain, _POINTS)
        floats = ({name: float(x) for name, x in point.items()} for point in drawn)
        return [point for point in floats if self.admits(point)]

    def admits(self, point: Floats) -> bool:
        exact = exactly(point)
        given = (self.instance.formula(n) for _, nodes in self.arguments.values() for n in nodes)
        values = (_nearest(node, point) for node in (*self.truth.values(), *given))
        return bool(holds(self.domain.condition, exact)) and all(map(math.isfinite, values))

    def values(self, point: Floats) -> dict[str, Any]:
        def array(lengths: Position, nodes: list[Node]) -> Any:
            floats = [_nearest(self.instance.formula(node), point) for node in nodes]
            return np.reshape(floats, lengths)[()]

        roles = self.code.model.scope.roles
        found = {name: array(*argument) for name, argument in self.arguments.items()}
        return {name: x.astype(int) if roles[name] == "size" else x for name, x in found.items()}

    def output(
        self, library: Library, point: Floats, integers: Collection[str] = ()
    ) -> np.ndarray[Any, Any]:
        code, values = self.code, self.values(point)
        values |= {name: values[name].astype(int) for name in integers}
        try:
            returned = library.called(code, values)
        except NoSuchOutput:
            raise
        except Exception as error:
            sizes = ", ".join(f"{name} = {k}" for name, k in self._named_sizes.items())
            call = f"At {sizes} a real call" if sizes else "A real call"
            raise Raised(f"{call} raised {type(error).__name__} ({first_line(error)})") from error
        with suppress(ValueError):
            result = to_numpy(returned)
            is_several = isinstance(returned, tuple) and not self.is_shaped_like(result)
            if result.dtype.kind in "biuf" and not is_several:
                return result
        remedy = "For several outputs, give a list of formulas."
        raise NoSuchOutput("it does not return one array of real numbers", remedy, code.name)

    def is_shaped_like(self, result: np.ndarray[Any, Any]) -> bool:
        """Axes of one entry do not count."""
        return [k for k in result.shape if k != 1] == [k for k in self.lengths if k != 1]

    def difference(self, library: Library, point: Floats, graph: Node | None) -> Difference | None:
        """Raises `Unfaithful` if the call contradicts the trace."""
        result = self.output(library, point)
        if not self.is_shaped_like(result):
            detail = f"it returns the shape {result.shape}, where the formula has {self.lengths}"
            return Difference(detail, self._described(point, 0, 0)[0])
        try:
            traced = (
                [None] * result.size if graph is None else self.unrolled.entries(graph).values()
            )
        except NoSuchEntry:
            raise Unfaithful from None
        for k, (place, node) in enumerate(zip(self.truth, traced, strict=True)):
            output = entry_of(result, k)
            truth = _nearest(self.truth[place], point)
            if node is None:
                differs = self._is_steadily_wrong(library, point, k, output, self.truth[place])
            else:
                differs = self._is_wrong_as_traced(node, point, output, self.truth[place])
            if differs:
                where = f" in the entry {entry_name('', place)}" if place else ""
                found = self._described(point, truth, output.value)
                return Difference(f"a real call differs{where}", *found)
        return None

    def _is_wrong_as_traced(self, node: Node, point: Floats, output: Output, truth: Node) -> bool:
        balls, (doubtful, doubts) = blurred(exactly(point), output), with_doubts(node)
        traced = rounded(self.instance.formula(doubtful), balls | doubts, output)
        if traced is Missing.UNKNOWN:
            # A blurred point may straddle a seam that the exact one lies on.
            balls = dict(exactly(point))
            traced = rounded(self.instance.formula(doubtful), balls | doubts, output)
        if traced is Missing.UNDEFINED and not math.isfinite(output.value):
            return True
        if isinstance(traced, Missing) or not math.isfinite(output.value):
            raise Unfaithful
        margin = tolerance(traced, output)
        if abs(traced - output.value) > margin:
            raise Unfaithful
        expected = rounded(truth, balls, output)
        if isinstance(expected, Missing):
            return False
        return bool(abs(expected - traced) > 2 * margin + slack(expected, output))

    def _is_steadily_wrong(
        self, library: Library, point: Floats, k: int, output: Output, truth: Node
    ) -> bool:
        """Rounding error jumps about when the arguments move a little; a mistake does not."""
        eps, exact = float(output.limits.eps), _nearest(truth, point)
        error = output.value - exact
        if not math.isfinite(error):
            return math.isnan(error)
        if abs(error) <= eps**_LEAST_ERROR * (1 + abs(exact)):
            return False
        for turn in (1, 2, 3):
            moved = {
                name: x if name in self.domain.whole_names else x * (1 + _NUDGE * math.sin(i))
                for i, (name, x) in enumerate(point.items(), turn * len(point))
            }
            other = float(self.output(library, moved).flat[k]) - _nearest(truth, moved)
            if not abs(other - error) < _STEADY * abs(error):
                return False
        return True

    def _lengths(self, node: Node) -> Position:
        return tuple(map(self.unrolled.count, shape(node)))

    def _described(
        self, point: Floats, exact: float, computed: float
    ) -> tuple[dict[str, str], tuple[str, str]]:
        written, values = described(point, [*point], exact, computed)
        for name, text in [*written.items()]:
            whole, _, position = name.removesuffix("]").partition("[")
            if self.code.model.domain.form(whole).is_symmetric:
                *first, i, j = map(int, position.split(","))
                written[entry_name(whole, (*first, j, i))] = text
        return self._named_sizes | written, values

    @property
    def _named_sizes(self) -> dict[str, str]:
        return {size_name(size, self.code.model.domain): str(k) for size, k in self.sizes.items()}


def entry_of(result: np.ndarray[Any, Any], k: int) -> Output:
    limits = np.finfo(result.dtype) if result.dtype.kind == "f" else DOUBLE
    return Output(float(result.flat[k]), limits)


def tolerance(traced: arb, output: Output) -> arb:
    """How far a real call may be from its trace."""
    lost = float(output.limits.eps) ** _LIBRARY_ERROR
    return slack(traced, output) + lost * (abs(traced) + lost)


def _nearest(node: Node, point: Floats) -> float:
    ball = evaluate(node, exactly(point), _PRECISION)
    return math.nan if isinstance(ball, Missing) else float(ball)


def size_name(size: Node, domain: Domain) -> str:
    return domain.sample_count if size is SAMPLES else str(size.value)


def trials(
    code: Code, arguments: Mapping[str, Node], truth: Node, choices: Sequence[Sizes]
) -> Iterator[Trial]:
    for sizes in choices:
        try:
            trial = Trial(code, arguments, truth, sizes)
        except NoSuchEntry:
            continue
        if trial.points:
            yield trial
