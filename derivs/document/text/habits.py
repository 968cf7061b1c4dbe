"""How a document uses scripts: which letters are indices or labels, and which are derivatives."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Set
from dataclasses import replace
from itertools import pairwise

from derivs.document.notation import names
from derivs.document.notation.operators import RESPELLED, fraction_parts
from derivs.document.text.chains import Side
from derivs.document.text.passages import Passage
from derivs.formula.read.latex.tokens import Item, split, walk

_USUAL_INDICES, _SAMPLE_INDICES = "ijklmnt", "ijkmn"
_SUMMED = re.compile(r"\\(?:sum|prod) (?:\^ (?:\{ [^{}]*\}|\S+) )?_ (?:\{ )?([a-z]|ell) ")
_PAIRED = re.compile(r"\\(?:delta|partial [A-Za-z]) _ \{ ([i-np-s]) (?:, )?([i-np-s]) \}")
_ORDER = re.compile(r"([fgh])\^\(([1-6])")
_STEPPED = re.compile(r"\^ \{ [(\[] ([j-z]) [-+] 1 [)\]]")
_FIRST = re.compile(r"(?<!\S)\\?([a-zA-Z]+)(?: \})? (?:_ (?:\{ [^{}]*\}|\S+) )?\^ (?:1|\{ 1 \}) ")
_COUNTERS = {"k", "l", "L", "ell"}
# What a raised letter can be, other than a label.
_NO_LABELS = {"i", "j", "T", "t", "n", "p", "x", "y", "z", "d"}


def letters_of(passages: list[Passage]) -> set[str]:
    """As `names.read_name` takes them."""
    text = "".join(f"{token.text} " for passage in passages for token in passage.chain.tokens)
    summed, labels = {*_SUMMED.findall(text)}, _raised_labels(passages)
    raised = {*_SAMPLE_INDICES, *summed} - (labels - {*"ij"}) - ({*_STEPPED.findall(text)} - summed)
    paired = {letter for pair in _PAIRED.findall(text) for letter in pair}
    layered = {f"{base}^1" for base in _FIRST.findall(text) if base not in "xype"}
    return {
        *_USUAL_INDICES,
        *summed,
        *paired,
        *layered,
        *(f"^{x}" for x in raised),
        *(f"^^{x}" for x in labels),
    }


def _raised_labels(passages: list[Passage]) -> set[str]:
    """The letters above a variable of differentiation, and those that stand nowhere but above."""
    varied, raised, counted, others = (set[str]() for _ in range(4))
    for side in (side for p in passages if p.is_displayed for side in p.chain.sides):
        for item in walk(side.loose_items):
            if parts := fraction_parts(item):
                varied |= {*_raised(parts[1])}
                raised |= {*_raised(parts[0])}
            counted |= {x for arg in item.args for x in _raised(arg)} & _COUNTERS
        counted |= {*_raised(side.loose_items)} & _COUNTERS
        others |= {*_not_raised(side.loose_items)}
    return (varied - {*"Ttn"}) | ((raised | counted) - others - _NO_LABELS)


def _raised(items: list[Item]) -> Iterator[str]:
    for before, item in pairwise(items):
        if item.text == "^" and (before.is_letter or before.text == "_") and before.text != "d":
            first = names.unbraced(item.args[0])[0]
            if first.is_letter and names.COUNTER.fullmatch(names.spelled(item.args[0])):
                yield first.text


def _not_raised(items: list[Item]) -> Iterator[str]:
    for item in items:
        yield item.text
        for arg in item.args if item.text != "^" else ():
            yield from _not_raised(arg)


class Shorthands:
    r"""Writes `f_x`, `f^{(3)}` and `\dot{x}` as derivatives, where the text makes them so."""

    def __init__(self, letters: Set[str], has_formula: Callable[[str], bool]) -> None:
        self.letters, self.has_formula = letters, has_formula
        # The letters among each function's arguments, if it has several.
        self._arguments: dict[str, set[str]] = defaultdict(set)

    def write_out(self, side: Side) -> None:
        """The sides must come in their order."""
        texts = {*side.texts}
        if "," in texts or ";" in texts:
            for found, bracket in names.mentions(side.loose_items, self.letters):
                if bracket and bracket.text == "(" and len(given := _flat(bracket)) > 1:
                    lone = {entry[0].text for entry in given if len(entry) == 1}
                    self._arguments[found.name.text] |= lone - {*"ijkmn"}
        is_scripted = "_" in texts and not texts.isdisjoint(self._arguments)
        is_scripted |= texts >= {"^", "("} and not texts.isdisjoint("fgh")
        if is_scripted or not texts.isdisjoint((r"\dot", r"\ddot")):
            side.rewrite(self._row)

    def _row(self, items: list[Item]) -> list[Item]:
        done: list[Item] = []
        items = names.unbraced(items)
        if items and items[0].text in (r"\dot", r"\ddot"):
            # Only a whole side or entry can be what a statement is about.
            bare = [*items[0].args[0], *items[1:]]
            if (name := names.whole_name(bare, self.letters)) and self.has_formula(name.text):
                return [_derivative("d", bare, [Item("t", 0)] * (len(items[0].word) - 2))]
        for item, after in zip(items, [*items[1:], None], strict=False):
            if item.text == "_" and done and (by := self._variables(done[-1], item, after)):
                done[-1] = _derivative(r"\partial", done[-1:], by)
            elif order := self._order(done[-1:], item, after):
                done += [replace(item, text="'", args=[], typed=RESPELLED)] * order
            elif item.text == "_":
                done.append(item)
            elif fraction_parts(item):
                done.append(replace(item, args=[self._row(item.args[0]), item.args[1]]))
            else:
                done.append(replace(item, args=[*map(self._row, item.args)]))
        return done

    def _order(self, before: list[Item], script: Item, after: Item | None) -> int:
        """That of `f^{(3)}(x)`."""
        texts = "".join(item.text for item in walk([*before, script]))
        found = _ORDER.fullmatch(texts) if after and after.text == "(" else None
        return int(found[2]) if found and self.has_formula(found[1]) else 0

    def _variables(self, function: Item, script: Item, after: Item | None) -> list[Item]:
        known, found = self._arguments.get(function.word, ()), list[Item]()
        for item in names.unbraced(script.args[0]):
            power = "".join(inner.text for inner in item.args[0]) if item.text == "^" else ""
            if found and power in ("2", "3"):
                found += found[-1:] * (int(power) - 1)
            elif item.is_letter and item.text in known:
                found.append(item)
            elif item.text != ",":
                return []
        is_other_function = after and after.text == "(" and len(after.args[0]) == 1
        is_labelled = after and after.text == "^" and not after.args[0][0].is_number
        return [] if is_other_function or is_labelled else found


def _flat(bracket: Item) -> list[list[Item]]:
    entries = [names.unbraced(entry) for entry in split(bracket.args[0], *names.SEPARATORS)]
    nested = (_flat(e[0]) if [item.text for item in e] == ["("] else [e] for e in entries)
    return [entry for group in nested for entry in group]


def _derivative(sign: str, function: list[Item], variables: list[Item]) -> Item:
    mark = replace(function[0], text=sign, args=[], font="")
    order = replace(mark, text="^", args=[[replace(mark, text=str(len(variables)))]])
    args = [[mark, order, *function], [item for v in variables for item in (mark, v)]]
    return replace(mark, text=r"\frac", args=args, typed=RESPELLED)
