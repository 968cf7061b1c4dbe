r"""Fills in what dots leave out: `a_1 + \dots + a_n` is a sum, and `(a_1, \dots, a_n)` an array."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from derivs.document.notation.names import unbraced
from derivs.document.skips import Skip
from derivs.formula.read.latex.tokens import Item, walk

DOTS, ARRAY = r"\dots", r"\array"

_INDICES = "kjilmn"
_ENDS_A_TERM = ("+", "-", "/")

Row = list[Item]


@dataclass(frozen=True)
class _Run:
    """The general term, and the values that its index takes."""

    term: Row
    index: Item
    first: int
    last: Row

    def under(self, sign: str) -> Row:
        start = self.index.start
        lower = [self.index, Item("=", start), Item(str(self.first), start)]
        scripts = Item("_", start, args=[lower]), Item("^", start, args=[self.last])
        return [Item(sign, start), *scripts, Item("(", start, args=[self.term])]


def is_dots(cell: Row) -> bool:
    return [item.text for item in unbraced(cell)] == [DOTS]


def filled(items: Row) -> Row:
    """With each sum and product that has dots in it written with its sign."""
    texts = [item.text for item in items]
    if DOTS not in texts:
        return items
    at = texts.index(DOTS)
    is_sum = "+" in texts[max(at - 1, 0) : at + 2]
    between = "+" if is_sum else "*"
    after = items[at + 1 + (texts[at + 1 : at + 2] == [between]) :]
    ends = ("+", "-") if is_sum else _ENDS_A_TERM
    longest = next((k for k, item in enumerate(after) if item.text in ends), len(after))
    for length in [longest] * bool(longest) if is_sum else range(longest, 0, -1):
        candidates = [*_backwards(items[:at], between, length)]
        for count in range(len(candidates), 0, -1):
            terms = [term for _, term in candidates[:count]][::-1]
            if run := _run(terms, after[:length], items):
                whole = Item(
                    "(", items[at].start, args=[run.under(r"\sum" if is_sum else r"\prod")]
                )
                return filled([*items[: candidates[count - 1][0]], whole, *after[length:]])
    raise Skip("dots leave terms out")


def _backwards(items: Row, between: str, length: int) -> Iterator[tuple[int, Row]]:
    """The terms at the end, each with its position. Factors are taken to be of one length."""
    texts, end = [item.text for item in items], len(items)
    while (end := end - (texts[:end][-1:] == [between])) > 0:
        start = end - length
        if between == "+":
            start = max((k + 1 for k in range(end) if texts[k] in ("+", "-")), default=0)
        if not 0 <= start < end or texts[:start][-1:] == ["/" if between == "*" else "-"]:
            return
        yield start, items[start:end]
        end = start


def listed(cells: list[Row]) -> Row | None:
    """The array of these cells, as a row that starts with `ARRAY`. None if they have no dots."""
    if not any(map(is_dots, cells)):
        return None
    *first, last = [unbraced(cell) for cell in cells if not is_dots(cell)] or [[]]
    run = None if is_dots(cells[-1]) else _run(first, last, last)
    if not run or run.first > 1:
        raise Skip("dots leave entries out")
    return run.under(ARRAY)


def _run(terms: list[Row], last: Row, around: Row) -> _Run | None:
    used = {item.text for item in walk(around)}
    letter = next((x for x in _INDICES if x not in used), "")
    if not (terms and last and letter):
        return None
    index, numbers = Item(letter, last[0].start), []
    for term in terms:
        pairs: list[tuple[str, Row]] = []
        general = _general(term, last, index, pairs)
        if general is None or len({(n, *(i.text for i in walk(end))) for n, end in pairs}) != 1:
            return None
        numbers.append(int(pairs[0][0]))
    is_counting = numbers == [*range(numbers[0], numbers[0] + len(numbers))]
    return _Run(general, index, numbers[0], pairs[0][1]) if general and is_counting else None


def _general(early: Row, last: Row, index: Item, pairs: list[tuple[str, Row]]) -> Row | None:
    """The last term, with the index wherever the early one has a number in place of a letter."""
    early, last = unbraced(early), unbraced(last)
    is_number = len(early) == 1 and early[0].text.isdigit()
    if is_number and len(early[0].text) == 1 and last[1:] and last[0].is_letter:
        pairs.append((early[0].text, last))
        return [index]
    if is_number and len(early[0].text) == len(last) > 1:
        early = [replace(early[0], text=digit) for digit in early[0].text]
    found = []
    for one, other in zip(early, last, strict=False):
        if one.text.isdigit() and other.is_letter:
            pairs.append((one.text, [other]))
            found.append(index)
            continue
        args = [_general(a, b, index, pairs) for a, b in zip(one.args, other.args, strict=False)]
        if one.text != other.text or None in args:
            return None
        found.append(replace(other, args=[arg or [] for arg in args]))
    return found if len(early) == len(last) else None
