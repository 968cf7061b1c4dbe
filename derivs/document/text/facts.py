"""What a document says of its names: definitions, domains, shapes and other relations."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from derivs.document.notation import dots, names
from derivs.document.notation.tree import Tree, is_lagged
from derivs.document.skips import Skip
from derivs.document.text import heads, layers
from derivs.document.text.chains import Side
from derivs.document.text.habits import Shorthands, letters_of
from derivs.document.text.passages import Passage, prose_of, read_passages, transposes_by_primes
from derivs.formula.read.latex.tokens import Item

_SOLVING_STEPS = 10
_LONGEST_HEAD = 60
_COMPARISONS = {"<", "<=", ">", ">=", "!="}
_EXCLUDED = re.compile(r"\b(undefined|not (be )?defined|not exist|except)\b[^.,;:]*$")
_NOISY_OR_SOLVED = re.compile(
    r"\+ (\\\w+ \{ )?(\\(var)?epsilon|e|u)( \})?( _ \S+| _ \{ \S+ \})?$|arg ?\\?m(in|ax)|m(in|ax) _"
)
_OWN_MARK = re.compile(r"_(\d|up|hat|bar|tilde|dot|star)")


@dataclass(frozen=True, eq=False)
class Definition:
    name: Tree
    signature: list[list[Item]]
    # What undoes the rest of the left side, as `exp` does in `\log L = ...`. The first acts first.
    inverses: tuple[str, ...]
    body: Side
    passage: Passage
    # Whether the name stands last, as in `x^2 = y`.
    is_reversed: bool
    # Whether it is only written out in a derivative, as in `dL/dx = d/dx (...)`.
    is_implied: bool = False
    # Whether it solves an equation that was just set to zero.
    is_solution: bool = False


@dataclass(frozen=True)
class Declaration:
    r"""`x \in (0, 1)`, `y \sim \mathrm{Poisson}(\mu)`, or words around a lone name."""

    sign: str
    text: str
    name: Tree
    passage: Passage
    side: Side | None = None


class Text:
    def __init__(self, path: Path) -> None:
        self.passages = read_passages(path)
        self.primes_transpose = transposes_by_primes(self.passages)
        self.letters = letters_of(self.passages)
        self.definitions: dict[str, list[Definition]] = defaultdict(list)
        self.declarations: dict[str, list[Declaration]] = defaultdict(list)
        self.sections: dict[int, list[Passage]] = defaultdict(list)
        self.comparisons: set[Passage] = set()
        # Equations that define no name, and so may tie several together.
        self.relations: set[Passage] = set()
        # The statements that each definition has helped to prove so far.
        self.confirmed: dict[Definition, list[Passage]] = defaultdict(list)
        # The departures from the likeliest reading that have given a proof so far.
        self.conventions: set[tuple[str, int]] = set()
        self.keys, self.called, self.kin = cache(self._keys), cache(self._called), cache(self._kin)
        self.layered, self.is_weak = cache(self._layered), cache(self._is_weak)
        shorthands = Shorthands(self.letters, self._has_formula)
        for passage in self.passages:
            self.sections[passage.section].append(passage)
            try:
                for side in passage.chain.sides[passage.inherited :]:
                    shorthands.write_out(side)
                self._learn(passage)
            except (Skip, RecursionError):
                continue

    @cached_property
    def prose(self) -> str:
        return prose_of(self.passages)

    @cached_property
    def _layers(self) -> set[str]:
        """The superscripts that are printed as labels."""
        sides = (side for p in self.passages for side in p.chain.sides if "^" in side.texts)
        return {key.partition("_up")[2] for side in sides for key in self.keys(side)} - {""}

    def _is_weak(self, found: Definition) -> bool:
        """Whether it is more likely a special value, a solution or a noisy model."""
        is_special = found.is_solution or found.is_reversed or not self.keys(found.body)
        return is_special or bool(_NOISY_OR_SOLVED.search(" ".join(found.body.texts)))

    def _has_formula(self, key: str) -> bool:
        """Whether the section has so far defined it by other names."""
        section = next(reversed(self.sections))
        own = [d for d in self.definitions.get(key, ()) if d.passage.section == section]
        return any(self.keys(found.body) - {key} for found in own)

    def _layered(self, key: str) -> list[Definition]:
        """Those of `z^{l+1}` that follow from one of `z^l`."""
        if key.partition("_up")[2] not in self._layers:
            return []
        return [
            replace(each, name=replace(each.name, text=key), body=Side.of(body))
            for other in [*self.definitions]
            if (step := layers.step(other, key))
            for each in self.definitions[other]
            if not each.signature and (body := layers.moved(each.body.loose_items, step))
        ]

    def _keys(self, side: Side) -> frozenset[str]:
        return frozenset(m.name.text for m, _ in names.mentions(side.loose_items, self.letters))

    def _called(self, side: Side) -> set[str]:
        found = names.mentions(side.loose_items, self.letters)
        return {printed.name.text for printed, bracket in found if bracket}

    def _kin(self, key: str) -> list[Definition]:
        r"""The functions that differ from this one by a font or a parameter: `h`, `h_\theta`."""
        base = names.base_of(key)
        others = [x for x in self.definitions if x != key and names.base_of(x) == base]
        return [
            each
            for other in others
            if base in (key, other) and not _OWN_MARK.search(max(key, other, key=len))
            for each in self.definitions[other]
            if each.signature or "_cal" in key + other
        ]

    def _learn(self, passage: Passage) -> None:
        chain, signs = passage.chain, passage.chain.signs
        if signs and {*signs} <= _COMPARISONS:
            if _EXCLUDED.search(passage.before[-80:]):
                return
            self.comparisons.add(passage)
        if signs in (["<", "<"], ["<=", "<="], ["<", "<="], ["<=", "<"]):
            low, high = ("".join(side.texts) for side in chain.sides[::2])
            if name := names.whole_name(chain.sides[1].items, self.letters):
                found = Declaration(r"\in", f"({low},{high})", name, passage)
                self.declarations[name.text].append(found)
        elif signs == ["="] and {*chain.sides[0].texts, *chain.sides[1].texts} <= {*"ijkl"}:
            self.comparisons.add(passage)
        elif "=" in signs:
            self._define(passage)
        elif len(signs) < 2 and not (passage.is_displayed and not signs):
            self._declare(passage)

    def _define(self, passage: Passage) -> None:
        chain = passage.chain
        cut = next((i for i, sign in enumerate(chain.signs) if sign != "="), len(chain.signs))
        sides = chain.sides[: cut + 1]
        is_named = [self._name(group, passage) for group in heads.by_entry(sides) if cut]
        if cut and not any(is_named):
            self.relations.add(passage)
        if cut and (spelled := heads.spelled_out(sides[0], sides[1], self.letters)):
            found = Definition(*spelled[0], Side.of(spelled[1]), passage, False, is_implied=True)
            self.definitions[found.name.text].append(found)

    def _name(self, sides: list[Side], passage: Passage) -> bool:
        """Learn what these equal sides define. False if none is a name."""
        is_named = False
        for at, side in enumerate(sides):
            if (head := self.head(side)) is None or (at and head[0].text in ("pi", "e")):
                continue
            is_named = True
            # The last side is the most explicit.
            for body in [*sides[:at:-1], *sides[:at][::-1]]:
                is_reversed = sides.index(body) < at
                if dots.DOTS in body.texts and self._lists_entries(head[0], body):
                    found_kind = Declaration("", "vector |", head[0], passage)
                    self.declarations[head[0].text] += [found_kind] * ("&" not in body.texts)
                elif body.tokens and not (at and body.texts == ["0"]):
                    is_solution = not head[1] and head[0].text in self._solved(passage)
                    mended = body.mended()
                    found = Definition(*head, mended, passage, is_reversed, is_solution=is_solution)
                    self.definitions[head[0].text].append(found)
        return is_named

    def _lists_entries(self, name: Tree, body: Side) -> bool:
        r"""As `x = (x_1, \dots, x_n)` does."""
        letters = {names.base_of(key).lower() for key in self.keys(body)}
        return letters == {names.base_of(name.text).lower()} and "+" not in body.texts

    def _solved(self, passage: Passage) -> set[str]:
        """The names in what is set to zero in this display, or in the last few formulas."""
        before = self.sections[passage.section][-_SOLVING_STEPS:-1]
        zeroed = (p.chain.sides for p in before if any(s.texts == ["0"] for s in p.chain.sides))
        return {key for sides in zeroed for side in sides for key in self.keys(side)}

    def derivative_named(self, side: Side, passage: Passage) -> Definition | None:
        """The derivative that a chain's first side was lately given as a name to."""
        sides = passage.chain.sides
        if (
            side is not sides[0]
            or not (head := self.head(side))
            or any(map(heads.is_derivative, sides))
        ):
            return None
        own = self.definitions.get(head[0].text, ())
        earlier = [d for d in own if d.passage.position < passage.position and not d.is_implied]
        found = [
            d for d in earlier if heads.is_derivative(d.body) and not (d.is_reversed or head[2])
        ]
        is_recent = found and passage.section - found[-1].passage.section <= 1
        return found[-1] if is_recent else None

    def is_recurrence(self, found: Definition) -> bool:
        """Whether it gives `h_t` by `h_{t-1}`, and by no other term."""
        used = (m.name for m, _ in names.mentions(found.body.loose_items, self.letters))
        own = [name for name in used if name.text == found.name.text]
        return bool(own) and all(map(is_lagged, own)) and not is_lagged(found.name)

    def head(self, side: Side) -> heads.Head | None:
        """What a side would define."""
        try:
            return (
                heads.head_of(side.items, self.letters)
                if len(side.tokens) <= _LONGEST_HEAD
                else None
            )
        except Skip:
            return None

    def _declare(self, passage: Passage) -> None:
        r"""In `a, b \in \mathbb{R}^n` the names before the comma share what follows."""
        chain = passage.chain
        is_short = len(chain.sides[0].tokens) <= _LONGEST_HEAD
        if not is_short or (name := names.whole_name(chain.sides[0].items, self.letters)) is None:
            return
        later = self.passages[passage.position : passage.position + 6]
        stated = next(
            (p.chain for p in later if p.formula == passage.formula and p.chain.signs), None
        )
        if stated and len(stated.signs) == 1:
            sign, text = stated.signs[0], "".join(stated.sides[1].texts)
            self.declarations[name.text].append(
                Declaration(sign, text, name, passage, stated.sides[1])
            )
        before = re.search(r"(?:[a-z-]+\s+){0,3}$", passage.before[-60:].lower())
        after = re.match(r"\s*(?:is|be|are|denotes?)\b[a-z\s-]{0,50}", passage.after.lower())
        words = f"{before[0] if before else ''}| {after[0] if after else ''}"
        self.declarations[name.text].append(Declaration("", words, name, passage))
