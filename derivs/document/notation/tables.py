"""What is printed in cells: lists, matrices and cases."""

from derivs.document.notation import dots, names
from derivs.document.notation.reader import Reader
from derivs.document.notation.tree import OTHERWISE, Tree, tree
from derivs.formula.read.latex.layout import ROW, without_punctuation
from derivs.formula.read.latex.tokens import Item, split

_CASE_WORDS = ("if", "for", "when", "&", ",", ":", ";", "and", ".")
_REST = ("", "otherwise", "else", "elsewhere", "o.w", "ow")


def listed(r: Reader, cells: list[list[Item]]) -> Tree:
    if general := dots.listed(cells):
        return tree("transpose", r.value(general))
    parts = [*map(r.value, cells)]
    return parts[0] if len(parts) == 1 else tree("vector", *parts, text="row")


def matrix(r: Reader, body: list[Item]) -> Tree:
    rows = [split(row, "&") for row in map(without_punctuation, split(body, ROW)) if row]
    rows = [[*map(without_punctuation, row)] for row in rows]
    is_gap = [all(dots.is_dots(cell) or not cell for cell in row) for row in rows]
    if any(is_gap):
        lines = [
            max(row, key=len) if gap else dots.listed(row) or _joined(row)
            for row, gap in zip(rows, is_gap, strict=True)
        ]
        return r.value(dots.listed(lines) or [])
    parts = [listed(r, split(row[0], ",") if len(row) == 1 else row) for row in rows]
    return parts[0] if len(parts) == 1 else tree("vector", *parts)


def cases(r: Reader, body: list[Item]) -> Tree:
    branches: list[Tree] = []
    for row in filter(None, map(without_punctuation, split(names.unbraced(body), ROW))):
        cuts = (at for at, item in enumerate(row) if at and item.text in _CASE_WORDS)
        cut = next(cuts, len(row))
        test = row[cut:]
        while test and test[0].text.lower() in _CASE_WORDS:
            test = test[1:]
        while test and test[-1].text.lower() in _CASE_WORDS:
            test = test[:-1]
        is_rest = "".join(item.text for item in test).lower() in _REST
        value = r.argument([item for item in row[:cut] if item.text != "&"])
        branches += [value, OTHERWISE if is_rest else r.condition(test)]
    return tree("cases", *branches)


def _joined(cells: list[list[Item]]) -> list[Item]:
    """The cells of a row as one bracket."""
    listed = [item for cell in cells for item in (Item(",", 0), *cell)][1:]
    return [Item("(", 0, args=[listed])] if cells[1:] else listed
