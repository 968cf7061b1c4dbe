"""Defines what every target takes: a named function of named arguments, as graphs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from derivs.formula.arrays.axes import Shape
from derivs.formula.graph import SAMPLE, Node, number, symbol, together

Nested: TypeAlias = "Node | tuple[Nested, ...]"

# What a likelihood's routine gives, by the order of derivative.
RESULTS = ("value", "gradient", "hessian")
# Every target rounds it so.
MINUS_INFINITY = number(-(10**400))


@dataclass(frozen=True)
class Label:
    """A name for a part of a routine. One that is the model's own earns the part a line."""

    name: str
    is_own: bool = False


@dataclass(frozen=True)
class Routine:
    name: str
    # Paragraphs that give the formula.
    about: tuple[str, ...]
    arguments: tuple[str, ...]
    per_sample: frozenset[str]
    outputs: Nested
    # What a nest of outputs holds at its top level, for a target that names them.
    results: tuple[str, ...] = ()
    # The arguments that stand for the values of arbitrary functions, with those as text.
    supplied: Mapping[str, str] = field(default_factory=dict)
    # Only in a routine of tensors: each variable's shape. Any other argument is a size.
    shapes: Mapping[str, Shape] | None = None
    labels: Mapping[Node, Label] = field(default_factory=dict)
    # Once the outputs are readied for machine code, what they were before.
    unrounded: Nested = ()
    # Whether the outputs are means of terms that each hold one sample alone.
    is_mean: bool = False

    def variable(self, name: str) -> Node:
        return symbol(name, SAMPLE) if name in self.per_sample else symbol(name)

    @property
    def named_results(self) -> list[tuple[str, Nested]]:
        if isinstance(self.outputs, Node) or not self.results:
            return [("out", self.outputs)]
        return list(zip(self.results, self.outputs, strict=True))

    @property
    def paragraphs(self) -> list[str]:
        return [*self.about, *(f"{name} takes {text}." for name, text in self.supplied.items())]


@dataclass(frozen=True)
class Library:
    """The routines of one model."""

    name: str
    title: str
    variables: tuple[str, ...]
    routines: tuple[Routine, ...]
    fingerprint: str

    @property
    def routine_names(self) -> list[str]:
        return [routine.name for routine in self.routines]


def flat(outputs: Nested) -> Iterator[Node]:
    if isinstance(outputs, Node):
        yield outputs
    else:
        for part in outputs:
            yield from flat(part)


def mapped(change: Callable[[Node], Node], outputs: Nested) -> Nested:
    if isinstance(outputs, Node):
        return change(outputs)
    return tuple(mapped(change, part) for part in outputs)


def jointly(change: Callable[[Node], Node], outputs: Nested) -> Nested:
    """Like `mapped`, in one walk over what the outputs share."""
    changed = iter(change(together(flat(outputs))).args)
    return mapped(lambda _: next(changed), outputs)
