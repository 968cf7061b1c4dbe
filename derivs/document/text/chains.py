r"""Splits a formula into its chains, such as `a = b \approx c`, and the words between them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

from derivs.document.notation.operators import RESPELLED
from derivs.document.skips import Skip
from derivs.document.text.typing_habits import closing, joined, tidied
from derivs.errors import InputError
from derivs.formula.read.latex.arrays.preparing import prepared
from derivs.formula.read.latex.layout import RELATIONS, ROW, arrange
from derivs.formula.read.latex.names import Names
from derivs.formula.read.latex.tokens import Item, walk
from derivs.formula.read.latex.vocabulary import FONTS, TOUCHING, WIDE
from derivs.formula.scope import Scope

APPROXIMATE = (r"\approx", r"\simeq", r"\propto", r"\cong", r"\doteq", r"\approxeq")
_RELATIONS = {*RELATIONS, *APPROXIMATE, r"\sim", r"\in", r"\leftarrow", r"\gets", r"\to", r"\succ"}
_OPERATORS = {*_RELATIONS, "+", "-", "*", "/", r"\odot"}
_LINKS = r"""\Rightarrow \implies \iff \Leftrightarrow \Longrightarrow \Longleftrightarrow
    \therefore \because \forall \rightarrow \longrightarrow"""
_BREAKS = {",", ";", ".", ":", "?", *_LINKS.split()}
_CONNECTIVES = {
    "and",
    "where",
    "with",
    "for",
    "if",
    "when",
    "so",
    "or",
    "then",
    "since",
    "as",
    "at",
}
_OPENERS, _CLOSERS = ("(", "[", r"\{", r"\langle"), (")", "]", r"\}", r"\rangle")
_NESTING = dict.fromkeys(_OPENERS, 1) | dict.fromkeys(_CLOSERS, -1)
_ENDS = (*_CLOSERS, "}", r"\end")
_LAYOUT = re.compile(r"\\begin\{(?!array|.*matrix|.*cases).*")


@dataclass(eq=False)
class Side:
    tokens: list[Item] = field(default_factory=list)
    # Why it cannot be read, where that is already known.
    fault: str = ""
    is_mended: bool = False

    @classmethod
    def of(cls, items: list[Item]) -> "Side":
        """A part of another side."""
        side = cls([*walk(items)])
        side._arranged = items
        return side

    @cached_property
    def _arranged(self) -> list[Item] | str:
        try:
            return self.fault or prepared(arrange([*map(replace, self.tokens)]), Names(Scope()))
        except InputError as error:
            return error.cause
        except RecursionError:
            return "it is nested too deeply"

    @property
    def items(self) -> list[Item]:
        if isinstance(self._arranged, str):
            raise Skip(self._arranged)
        return self._arranged

    def mended(self) -> "Side":
        """With its one open bracket closed, or its one stray bracket gone, if that is its fault."""
        opened, stray = list[Item](), list[Item]()
        for token in self.tokens if isinstance(self._arranged, str) and not self.fault else ():
            if token.text in "([":
                opened.append(token)
            elif token.text in ")]":
                stray += [token] * (not opened)
                opened[-1:] = []
        if len(opened + stray) != 1:
            return self
        closers = [replace(x, text=")" if x.text == "(" else "]") for x in opened]
        return Side(
            [token for token in self.tokens if token not in stray] + closers, is_mended=True
        )

    def rewrite(self, change: Callable[[list[Item]], list[Item]]) -> None:
        """Where that writes a derivative out, the first token tells so."""
        if not isinstance(self._arranged, str):
            changed = change(self._arranged)
            if any(item.typed == RESPELLED for item in walk(changed)):
                self._arranged, self.tokens[0].typed = changed, RESPELLED

    @property
    def loose_items(self) -> list[Item]:
        """For finding names: the items, or else the letters alone."""
        is_read = not isinstance(self._arranged, str)
        return self.items if is_read else [token for token in self.tokens if token.is_letter]

    @property
    def texts(self) -> list[str]:
        return [token.text for token in self.tokens]


@dataclass(eq=False)
class Chain:
    sides: list[Side] = field(default_factory=lambda: [Side()])
    relations: list[Item] = field(default_factory=list)
    # The words or the sign before it, and the chains after it in its rows.
    lead: str = ""
    is_aligned: bool = False
    remarks: list["Chain"] = field(default_factory=list)

    @property
    def signs(self) -> list[str]:
        return [relation.text for relation in self.relations]

    @property
    def tokens(self) -> list[Item]:
        pairs = zip(self.relations, self.sides[1:], strict=True)
        return self.sides[0].tokens + [t for sign, side in pairs for t in (sign, *side.tokens)]


def chains(tokens: list[Item], words: set[str]) -> list[Chain]:
    """`words` are the names of several letters that the document has defined. It learns more."""
    found: list[Chain] = []
    main = Chain()
    for row in _rows(_unwrapped(tidied(tokens))):
        first, *others = pieces = [_chain(lead, joined(p, words)) for lead, p in _pieces(row)]
        if found and _continues(main, first):
            _extend(main, first)
            pieces = others
        elif related := [piece for piece in pieces if piece.relations]:
            main = related[0]
        elif not main.relations:
            main = first
        found += pieces
        main.remarks += [piece for piece in pieces if piece is not main]
        for before, piece in pairwise([first, *others]):
            if piece.lead == " " and _is_loose(piece) and before.relations:
                (main if before is first else before).sides[-1].fault = "a wide space splits it"
    return [chain for chain in found if chain.tokens]


def _is_loose(piece: Chain) -> bool:
    """Whether what follows a wide space may be more of the formula before it."""
    texts = "".join(piece.sides[0].texts)
    return not piece.relations and not re.fullmatch(r"(\([\w.*]*\))?|\\(square|blacksquare)", texts)


def _continues(main: Chain, row: Chain) -> bool:
    start, end = row.sides[0].texts[:1], main.sides[-1].texts[-1:]
    if not start:
        return bool(row.relations)
    if not end and main.is_aligned and row.is_aligned:
        # A blank for the reader to fill in.
        return False
    is_open = not end or end[0] in _OPERATORS or not main.relations
    return not row.lead and (is_open or not row.relations or start[0] in ("+", "*"))


def _extend(main: Chain, row: Chain) -> None:
    last, more = main.sides[-1], row.sides[0].tokens
    if not last.tokens and not more and main.relations:
        main.sides.pop()
        main.relations.pop()
    elif more and last.texts[-1:] == [more[0].text] and more[0].text in _OPERATORS:
        last.fault = "a minus sign both ends a row and starts the next" * (more[0].text == "-")
        last.tokens += more[1:]
    else:
        last.tokens += more
    main.sides += row.sides[1:]
    main.relations += row.relations


def _chain(lead: str, tokens: list[Item]) -> Chain:
    chain, before = Chain(lead=lead), ""
    for token, depth in _depths(tokens):
        if token.text in _RELATIONS and not depth:
            chain.is_aligned |= before == "&"
            chain.relations.append(token)
            chain.sides.append(Side())
        elif depth or token.text != "&":
            chain.sides[-1].tokens.append(token)
        before = token.text
    return chain


def _depths(tokens: list[Item]) -> Iterator[tuple[Item, int]]:
    """Each token with how deep it stands. A bracket left open ends at the next aligned `=`."""
    braces = brackets = 0
    texts = ["", *(token.text for token in tokens), ""]
    for before, token, after in zip(texts, tokens, texts[2:], strict=False):
        text = token.text
        if not braces and (text in (ROW, "&") or before == "&") and "=" in (text, after):
            brackets = 0
        outer = braces + brackets
        braces += (text == "{" or text.startswith(r"\begin")) - (text == "}")
        braces = max(0, braces - text.startswith(r"\end"))
        if not braces and not (text == r"\{" and after.startswith(r"\begin")):
            brackets = max(0, brackets + _NESTING.get(text, 0))
        yield token, max(outer, braces + brackets)


def _unwrapped(tokens: list[Item]) -> list[Item]:
    """Without the boxes, braces and tables that only lay equations out."""
    kept: list[Item] = []
    at = 0
    while at < len(tokens):
        token, before = tokens[at], kept[-1].text if kept else ROW
        end = closing(tokens, at)
        inside = tokens[at + 1 : end]
        if token.text == r"\overset" and (stop := closing(tokens, end + 1) + 1) < len(tokens):
            last = closing(tokens, stop)
            under = [t for t in tokens[stop : last + 1] if t.text not in "{}"]
            if [t.text for t in under] == ["="]:
                is_law = [t.text for t in tokens[at + 1 : stop] if t.text not in "{}"] == ["d"]
                kept, at = [*kept, replace(under[0], text=r"\sim" if is_law else "=")], last + 1
                continue
        starts = before in (ROW, "&", r"\boxed", *_BREAKS) or (before == r"\{" and len(kept) == 1)
        if starts and any(t.text == "=" and not depth for t, depth in _depths(inside)):
            kept[-1:] = kept[-1:] * (before not in (r"\boxed", r"\{"))
            kept += _unwrapped(inside)
        elif _LAYOUT.fullmatch(token.text) and before != r"\{":
            kept += _unwrapped(inside)
        else:
            kept += tokens[at : end + 1]
        at = end + 1
    return kept


def _rows(tokens: list[Item]) -> list[list[Item]]:
    rows: list[list[Item]] = [[]]
    for token, depth in _depths(tokens):
        if token.text == ROW and not depth:
            rows.append([])
        else:
            rows[-1].append(token)
    return [row for row in rows if any(token.text != "&" for token in row)]


def _pieces(row: list[Item]) -> list[tuple[str, list[Item]]]:
    """The parts of a row, each with the words or the sign before it. A blank is a wide space."""
    pieces: list[tuple[str, list[Item]]] = [("", [])]
    depths, at = [depth for _, depth in _depths(row)], 0
    while at < len(row):
        token, (lead, piece) = row[at], pieces[-1]
        printed = [t.text for t in piece if t.text != "&"]
        is_inner = depths[at] or (printed and printed[-1] in (*_OPERATORS, "_", "^"))
        words, end = ("", at) if depths[at] else _words(row, at, bool(is_inner))
        if words or (token.text in _BREAKS and not depths[at]):
            said = words or token.text
            pieces[len(pieces) - (not printed) :] = [(f"{lead * (not printed)} {said}".strip(), [])]
        else:
            is_column = row[at - 1].text == "&" and any(t in _RELATIONS for t in printed)
            is_column &= token.text not in ("[", r"\{")
            is_apart = (token.gap == WIDE or is_column) and token.text not in (*_OPERATORS, "&")
            opens = at == 0 or not depths[at - 1] or row[at - 1].text.startswith(_ENDS)
            if is_apart and printed and opens and not depths[at] - (token.text in _NESTING):
                pieces += [(" ", [])] * (printed[-1] not in _OPERATORS)
            pieces[-1][1].append(token)
        at = end + 1
    return pieces


def _words(row: list[Item], at: int, is_operand: bool) -> tuple[str, int]:
    r"""The prose that starts here, and its last position. `\text{MSE}` is a name, and no prose."""
    if FONTS.get(row[at].text) not in ("text", "word") or is_operand or not row[at + 1 :]:
        return "", at
    end = closing(row, at + 1)
    inside = row[at + 2 : end]
    words = "".join(" " * (token.gap > TOUCHING) + token.text for token in inside).strip()
    is_last = all(token.text in (".", ",") for token in row[end + 1 :])
    is_name = re.fullmatch(r"[\w\\-]*", words) and words.lower() not in _CONNECTIVES
    return ("", at) if is_name and not (is_last and row[at].gap == WIDE) else (words, end)
