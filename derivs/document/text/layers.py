"""Carries a formula from one layer of a network, or one step, to another."""

import re
from dataclasses import replace
from typing import NamedTuple

from derivs.document.notation import names
from derivs.formula.read.latex.tokens import Item

_LAYERED = re.compile(r"(.+_up)(.+)")


class Step(NamedTuple):
    """`letter` becomes `new`, plus `amount`. The new one may be a number."""

    letter: str
    new: str
    amount: int


def step(old: str, new: str) -> Step | None:
    """What turns one key into the other, if they differ only in their layer."""
    one, other = _LAYERED.fullmatch(old), _LAYERED.fullmatch(new)
    if not (one and other and one[1] == other[1]) or old == new:
        return None
    source, target = _counter(one[2]), _counter(other[2])
    if not (source and target) or source[0] not in ("l", "ell", "k"):
        return None
    return Step(source[0], target[0], target[1] - source[1])


def _counter(label: str) -> tuple[str, int] | None:
    found = names.COUNTER.fullmatch(label)
    sign = -1 if found and found["sign"] == "minus" else 1
    return (found["letter"], sign * int(found["step"] or 0)) if found else None


def moved(items: list[Item], by: Step) -> list[Item]:
    return [_moved(item, by) for item in items]


def _moved(item: Item, by: Step) -> Item:
    if item.text != "^":
        return replace(item, args=[moved(arg, by) for arg in item.args])
    first, *rest = above = names.unbraced(item.args[0])
    inside, rest = (first.args[0], rest) if first.text in ("(", "[") else (above, [])
    if (found := _counter(names.spelled(inside))) is None or found[0] != by.letter:
        return replace(item, args=[moved(above, by)])
    amount = found[1] + by.amount
    if by.new.isdigit():
        texts = [str(int(by.new) + amount)]
    else:
        texts = [by.new, *["+" if amount > 0 else "-", str(abs(amount))] * bool(amount)]
    label = Item("(", item.start, args=[[Item(text, item.start) for text in texts]])
    return replace(item, args=[[label, *rest]])
