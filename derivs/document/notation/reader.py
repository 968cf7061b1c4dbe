"""The state of one parse, and what it must ask of the document."""

from abc import ABC, abstractmethod
from collections.abc import Set
from dataclasses import replace
from itertools import pairwise
from typing import Protocol

from derivs.document.notation.choices import Choices
from derivs.document.notation.names import unbraced
from derivs.document.notation.tree import Tree
from derivs.document.skips import Evidence
from derivs.formula.read.latex.layout import paired_bars
from derivs.formula.read.latex.tokens import Item

_END = Item("", -1)


class Habits(Protocol):
    """How the document uses its letters, around one statement."""

    choices: Choices
    letters: Set[str]
    primes_transpose: bool
    # The names that are printed as `f'(...)`.
    primed: set[str]

    def is_call(self, name: Tree, bracket: Item, is_primed: bool) -> bool: ...
    def doubt(self, why: str, unless: Evidence = ...) -> None: ...
    def is_defined(self, key: str) -> bool: ...
    def is_value(self, key: str) -> bool: ...


class Reader(ABC):
    """A position in one row of items. The grammar's modules call back through it."""

    def __init__(self, items: list[Item], habits: Habits, topic: str, summed: Set[str]) -> None:
        self.items, self.at = unbraced(items), 0
        texts = [item.text for item in self.items]
        if texts.count(r"\mid") == 2 and (r"\mid", "_") not in pairwise(texts):
            self.items = [replace(i, text="|") if i.text == r"\mid" else i for i in self.items]
            self.items = paired_bars(self.items)
        # Choices are made for a whole side of an equation at once, which `topic` names.
        self.habits, self.topic, self.summed = habits, topic, summed

    def peek(self, ahead: int = 0) -> Item:
        at = self.at + ahead
        return self.items[at] if 0 <= at < len(self.items) else _END

    def take(self) -> Item:
        self.at += 1
        return self.peek(-1)

    def scripts(self) -> dict[str, list[Item]]:
        """Those of an operator, by their signs."""
        found = {}
        while self.peek().text in ("^", "_"):
            found[self.peek().text] = unbraced(self.peek().args[0])
            self.at += 1
        return found

    def term_end(self, start: int) -> int:
        """Where the term that starts here ends. A sign after `*` or `/` is a factor's own."""
        for at in range(start + 1, len(self.items)):
            is_sign = self.items[at].text in ("+", "-")
            if is_sign and self.items[at - 1].text not in ("*", "/", "+", "-"):
                return at
        return len(self.items)

    def up_to(self, end: int, index: str = "") -> Tree:
        """The value of the items from here to `end`, under a sum over `index` if one is given."""
        items, self.at = self.items[self.at : end], end
        return self.value(items, index)

    def reach(self, what: str, ends: dict[str, int]) -> int:
        """Choose how far something reaches, from the ends that each wording stands for."""
        notes = [f"{what} is read as reaching {wording}" for wording in ends]
        return self.habits.choices.pick(
            f"{what} in {self.topic}",
            [*ends.values()] if len({*ends.values()}) > 1 else [*ends.values()][:1],
            ["", *notes[1:]],
        )

    @abstractmethod
    def value(self, items: list[Item], index: str = "") -> Tree: ...
    @abstractmethod
    def argument(self, items: list[Item]) -> Tree: ...
    @abstractmethod
    def condition(self, items: list[Item]) -> Tree: ...
    @abstractmethod
    def factor(self) -> Tree: ...
    @abstractmethod
    def scripted(self, base: Tree) -> Tree: ...
