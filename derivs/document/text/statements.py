"""Finds the displayed statements about derivatives, and the links in each that claim something."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from derivs.document.notation import names
from derivs.document.notation.operators import fraction_parts
from derivs.document.skips import NoClaim, Skip
from derivs.document.text.chains import APPROXIMATE, Side
from derivs.document.text.facts import Text
from derivs.document.text.heads import spelled_out
from derivs.document.text.passages import Passage, has_derivative
from derivs.formula.read.latex.layout import BRACKETS

_DEFINING = (":=", "=:", r"\coloneq", r"\eqqcolon", r"\triangleq", "≔", "≜", r"\equiv")
_NEXT_STEP = re.compile(r"\S+ (_ \S+ )?\^ \{ [a-z] \+ 1 \}")
_JOINING = ("*", "+", ",", "^", "_", "prod", r"\sum")
_LAYOUT = re.compile(r"[][(){}&,]|\\(\\|mathbf|boldsymbol|bm|vec|v?dots|begin.*|end.*)")


@dataclass(frozen=True)
class Link:
    """A side, and those with a derivative that it is said to equal."""

    number: int
    answer: Side
    subjects: list[Side]
    # The side just before it, if that is none of them.
    step: Side | None
    # Whether it only writes out what is differentiated: `dL/dx = d/dx (...)`.
    spells_out: bool = False


def statements(text: Text) -> list[Passage]:
    """Each equation with a derivative. A display that has one but no equation counts once."""
    found = []
    displayed = (passage for passage in text.passages if passage.is_displayed)
    for _, group in groupby(displayed, key=lambda passage: passage.formula):
        about = [p for p in group if any(_is_about(text, p, side) for side in p.chain.sides)]
        found += [p for p in about if "=" in p.chain.signs] or about[:1]
    return found


def _is_about(text: Text, passage: Passage, side: Side) -> bool:
    """Whether a side holds a derivative, or is the name of one."""
    is_printed = has_derivative(side.tokens, primes_count=not text.primes_transpose)
    return is_printed or ("=" in passage.chain.signs and bool(text.derivative_named(side, passage)))


def is_schematic(side: Side) -> bool:
    """Whether it only lays the chain rule out, with no formula."""
    items = [*names.unbraced(side.loose_items)]
    rates = 0
    for item in items:
        if (parts := fraction_parts(item)) and parts[0]:
            rates += 1
        elif item.text in (*BRACKETS, "{"):
            items += item.args[0]
        elif item.text not in _JOINING:
            return False
    return rates > 1


def is_zero(side: Side) -> bool:
    printed = {text for text in side.texts if not _LAYOUT.fullmatch(text)}
    return printed == {"0"}


def links(text: Text, passage: Passage) -> list[Link]:
    """Raises `NoClaim` if there is none."""
    chain, found = passage.chain, []
    if not chain.signs and chain.sides[0].fault:
        raise Skip(chain.sides[0].fault)
    for run in _runs(passage):
        sides = [side for _, side in run]
        subjects = [side for side in sides if _is_about(text, passage, side)]
        first = sides.index(subjects[0]) if subjects else 0
        for at, (number, side) in enumerate(run if subjects else ()):
            is_condition = is_zero(side) and at in (0, len(run) - 1)
            if at == first or number < passage.inherited or is_condition or not side.tokens:
                continue
            if not _only_names(text, passage, side, at < first):
                earlier = [s for s in subjects if sides.index(s) < at] or subjects[:1]
                spells_out = (at, first) == (1, 0) and bool(
                    spelled_out(sides[0], side, text.letters)
                )
                step = sides[at - 1] if at > first and sides[at - 1] not in earlier else None
                found.append(Link(number + (at < first), side, earlier, step, spells_out))
    if not found:
        raise NoClaim(_why_no_claim(passage))
    return found


def _only_names(text: Text, passage: Passage, side: Side, is_first: bool) -> bool:
    """Whether a side is a name for the derivative, or the next step of an iteration."""
    if is_first:
        return bool(text.head(side) or _NEXT_STEP.fullmatch(" ".join(side.texts)))
    sign = passage.chain.relations[passage.chain.sides.index(side) - 1]
    return bool(text.head(side)) and passage.equation.text.startswith(_DEFINING, sign.start)


def _runs(passage: Passage) -> Iterator[list[tuple[int, Side]]]:
    """The stretches of the chain that are joined by `=`."""
    run = [(0, passage.chain.sides[0])]
    for number, sign in enumerate(passage.chain.signs, 1):
        if sign != "=":
            yield run
            run = []
        run.append((number, passage.chain.sides[number]))
    yield run


def _why_no_claim(passage: Passage) -> str:
    chain = passage.chain
    if {*chain.signs} & {*APPROXIMATE}:
        return "it is an approximation"
    if "=" not in chain.signs:
        return "it is no equation"
    if any(map(is_zero, chain.sides)):
        return "it sets a derivative to zero"
    return "it is a definition"
