"""The left sides that can define something: a name, a call, `\\log L`, or a list of names."""

from collections.abc import Iterator, Set
from dataclasses import replace

from derivs.document.notation import names
from derivs.document.notation.operators import fraction_parts, starts_derivative
from derivs.document.notation.tree import Tree
from derivs.document.skips import Skip
from derivs.document.text.chains import Side
from derivs.formula.read.latex.layout import BRACKETS, ROW
from derivs.formula.read.latex.tokens import Item, split, walk

# A name, its arguments, and what undoes the rest of the side that it stands in.
Head = tuple[Tree, list[list[Item]], tuple[str, ...]]


def head_of(items: list[Item], letters: Set[str]) -> Head | None:
    items, inverses = names.unbraced(items), []
    if items[:1] and items[0].text == "-":
        items, inverses = items[1:], ["neg"]
    if items[1:] and (outer := names.function_of(items[0])) in ("log", "ln", "logit"):
        is_bracketed = len(items) == 2 and items[1].text in (*BRACKETS, "{")
        items = names.unbraced(items[1].args[0] if is_bracketed else items[1:])
        if len(items) == 1 and items[0].text == r"\frac":
            top, below = map(_texts, items[0].args)
            outer, items = (
                "logit",
                names.unbraced(items[0].args[0]) * (below == ["1", "-", *top]),
            )
        inverses.append("sigmoid" if outer == "logit" else "exp")
    found = names.read_name(items, 0, letters) if items else None
    if found and items[found.end :] and _texts(found.above) == ["-", "1"]:
        found = replace(found, name=names.inverse(found.name), above=[])
    if not found or found.primes or [i.text for i in found.above] not in ([], ["2"]):
        return None
    rest = items[found.end :]
    if rest and (len(rest) > 1 or rest[0].text not in BRACKETS):
        return None
    if rest and (moment := names.moment_name(found.name, rest[0])):
        return moment, [], (*inverses,)
    signature = names.entries(rest[0]) if rest else []
    is_point = any(i.text in ("+", "-", "/") for entry in signature for i in entry)
    if is_point or any(entry[0].is_number for entry in signature):
        return None
    return found.name, signature, (*inverses, *["sqrt"] * bool(found.above))


def spelled_out(first: Side, second: Side, letters: Set[str]) -> tuple[Head, list[Item]] | None:
    r"""The name and the formula in `\frac{dL}{dx} = \frac{d}{dx}(...)`."""
    try:
        items, others = (_as_fraction(names.unbraced(side.items)) for side in (first, second))
        one, other = (fraction_parts(each[0]) if each else None for each in (items, others))
        if other and _texts(items[1:]) == ["'", "(", *_texts(other[1][1:])]:
            head = head_of([items[0], items[2]], letters)
        elif one and other and _texts(one[1]) == _texts(other[1]):
            head = head_of(one[0] or items[1:], letters)
        else:
            return None
        body = other[0] or others[1:]
    except Skip:
        return None
    is_whole = not (other[0] and others[1:]) and not any(map(starts_derivative, walk(body)))
    return (head, body) if head and body and is_whole and not head_of(body, letters) else None


def by_entry(sides: list[Side]) -> Iterator[list[Side]]:
    """`(x, y) = (2, 5)` is two equations."""
    try:
        rows = [names.unbraced(side.items) for side in sides if len(side.tokens) > 4]
    except Skip:
        rows = []
    lists = [row[0] for row in rows if len(row) == 1 and row[0].text in (*BRACKETS, r"\matrix")]
    cells = [[*filter(None, split(each.args[0], ",", "&", ROW))] for each in lists]
    if len(cells) == len(sides) and len({*map(len, cells)}) == 1:
        yield from ([*map(Side.of, group)] for group in zip(*cells, strict=True))
    else:
        yield sides


def _as_fraction(items: list[Item]) -> list[Item]:
    r"""With a leading `\nabla_x` or `\partial_x` as a fraction."""
    if [item.text for item in items[:2]] not in ([r"\nabla", "_"], [r"\partial", "_"]):
        return items
    sign = replace(items[0], text=r"\partial")
    return [replace(sign, text=r"\frac", args=[[sign], [sign, *items[1].args[0]]]), *items[2:]]


def is_derivative(side: Side) -> bool:
    """Whether it is one derivative, and nothing more."""
    items = [item for item in names.unbraced(side.loose_items) if item.text != "-"]
    parts = fraction_parts(items[0]) if items else None
    is_whole = len(items) == 1 if parts and parts[0] else "+" not in side.texts
    return bool(items) and starts_derivative(items[0]) and is_whole


def _texts(items: list[Item]) -> list[str]:
    return [item.text for item in walk(items)]
