"""Reading equations, conditions and `cases`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from derivs.errors import InputError
from derivs.formula import builtins
from derivs.formula.builtins import as_value, operation
from derivs.formula.graph import TRUE, Node, all_of
from derivs.formula.latex.layout import RELATIONS, ROW, without_punctuation
from derivs.formula.latex.tokens import Item, split
from derivs.formula.latex.vocabulary import WIDE

if TYPE_CHECKING:
    from derivs.formula.latex.parser import Parser

_COMPARISONS = {"<": "lt", "<=": "le", ">": "lt", ">=": "le", "=": "eq", "!=": "ne"}
_AND, _OR = (r"\land", "and"), (r"\lor", "or")
_IF, _OTHERWISE = ("if", "for", "when", "If"), ("otherwise", "else", "elsewhere", "Otherwise")
SIGNS = frozenset({*RELATIONS, r"\in", r"\neg", *_AND, *_OR})


def statement(p: Parser) -> Node:
    """A value, a condition, or an equation."""
    signs = {item.text for item in p.items}
    if "=" not in signs or signs & {*_AND, *_OR}:
        return read(p)
    sides = [p.expression()]
    while p.accept("="):
        sides.append(p.expression())
    return Node("equation", tuple(map(as_value, sides)))


def read(p: Parser) -> Node:
    node = _conjunction(p)
    while p.accept(*_OR):
        node = operation("or", node, _conjunction(p))
    return node


def _conjunction(p: Parser) -> Node:
    node = _comparison(p)
    while p.accept(*_AND):
        node = operation("and", node, _comparison(p))
    return node


def _comparison(p: Parser) -> Node:
    if p.accept(r"\neg"):
        return operation("not", p.factor())
    left, links = p.expression(), []
    if p.accept(r"\in"):
        return _membership(p, left)
    while p.peek().text in _COMPARISONS:
        sign, right = p.take().text, p.expression()
        pair = (right, left) if sign.startswith(">") else (left, right)
        links.append(operation(_COMPARISONS[sign], *pair))
        left = right
    return all_of(links) if links else left


def _membership(p: Parser, x: Node) -> Node:
    interval = p.take()
    ends = split(interval.args[0], ",") if interval.text in ("()", "(]", "[)", "[]") else []
    if len(ends) != 2:
        raise InputError("this is not an interval", r"Write it as in `x \in (0, 1]`.")
    links = []
    if [item.text for item in ends[0]] != ["-", r"\infty"]:
        links.append(operation("lt" if "(" in interval.text else "le", p.value(ends[0]), x))
    if [item.text for item in ends[1]] not in ([r"\infty"], ["+", r"\infty"]):
        links.append(operation("lt" if ")" in interval.text else "le", x, p.value(ends[1])))
    return all_of(links)


def cases(p: Parser, body: list[Item]) -> Node:
    branches: list[tuple[Node, Node]] = []
    for row in filter(None, map(without_punctuation, split(body, ROW))):
        p.blamed = row[0]
        row = row[1:] if row[0].text == "&" else row
        cuts = [i for i, item in enumerate(row) if item.text in ("&", *_IF, *_OTHERWISE)]
        cut = [*cuts, *(i for i, item in enumerate(row) if i and item.gap == WIDE), len(row)][0]
        test = [item for item in row[cut:] if item.text not in ("&", ":", *_IF)]
        if not test or (branches and branches[-1][1] is TRUE):
            raise InputError(
                "this is not a branch that can be taken",
                r"Write each as `value & condition`, with `\text{otherwise}` last.",
            )
        value = p.value(without_punctuation(row[:cut]))
        is_rest = len(test) == 1 and test[0].text in _OTHERWISE
        branches.append((value, TRUE if is_rest else listed(p, test)))
    if not branches:
        raise InputError("there are no cases here", "Write each as `value & condition`.")
    return builtins.piecewise(branches)


def listed(p: Parser, items: list[Item]) -> Node:
    """Conditions that all hold, with commas between them."""
    parts = filter(None, split(items, ","))
    return all_of([builtins.as_condition(p.within(part, lambda: read(p))) for part in parts])
