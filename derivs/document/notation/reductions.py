"""Sums, products, integrals and limits, whose range and reach the page leaves open."""

from dataclasses import replace

from derivs.document.notation import names
from derivs.document.notation.dots import is_dots
from derivs.document.notation.reader import Reader
from derivs.document.notation.tree import INFINITY, OTHERWISE, Tree, number, tree
from derivs.document.skips import Evidence, Skip
from derivs.formula.read.latex.layout import RELATIONS
from derivs.formula.read.latex.tokens import Item, split, walk

_SIGNS = (r"\sum", r"\prod")
# A sum that shows no index is taken to run over the samples of these.
_DATA = ("x", "y", "X", "Y")


def integral(r: Reader) -> Tree:
    r.at += 1
    limits, depth = r.scripts(), 0
    if [(item.text, item.font) for item in limits.get("_", [])] == [("R", "bb")]:
        limits = {"_": [Item("-", 0), Item(r"\infty", 0)], "^": [Item(r"\infty", 0)]}
    for end in range(r.at, len(r.items) - 1):
        is_differential = r.items[end].text in ("d", r"\d") and r.items[end + 1].is_letter
        depth += (r.items[end].text == r"\int") - is_differential
        if depth < 0 and len(limits) == 2:
            body = r.up_to(end) if end > r.at else number(1)
            r.at = end + 2
            ends = (r.value(limits[side]) for side in "_^")
            return tree("integral", body, r.value(r.items[end + 1 : end + 2]), *ends)
    raise Skip("an integral lacks its limits or its variable")


def limit(r: Reader) -> Tree:
    r.at += 1
    parts = split(r.scripts().get("_", []), r"\to", r"\rightarrow", r"\longrightarrow")
    if len(parts) != 2:
        raise Skip("a limit does not say what tends to what")
    variable, point = map(r.value, parts)
    if variable.op != "name" or INFINITY in point.walk():
        raise Skip("a limit is not taken at a point")
    stop = next((at for at in range(r.at, len(r.items)) if r.items[at].text == r"\lim"), 0)
    return tree("limit", r.up_to(r.term_end(r.at) if stop else len(r.items)), variable, point)


def reduction(r: Reader) -> Tree:
    r"""A `\sum`, a `\prod`, or the array that dots stood for."""
    op, scripts = r.take().word, r.scripts()
    first, *tests = split(scripts.get("_", []), ",", ":", r"\\", r"\mid")
    if tests[1:] and is_dots(tests[-2]) and "^" not in scripts:
        scripts["^"], tests = tests[-1], []
    end = r.term_end(r.at)
    used = _indices(r, r.items[r.at : end])
    if elements := _elements(r, first, used):
        return _over_elements(r, op, elements, [*map(_size, split(first, r"\in")[1:])])
    letters, limits, test = _range(r, first, scripts.get("^"))
    for extra in tests:
        if len(extra) == 1 and extra[0].is_letter and not test:
            letters.append(extra[0].text)
        elif test:
            raise Skip("a sum has several conditions")
        else:
            test = r.condition(extra)
    if not letters:
        used = (_indices(r, first) or used) - r.summed
        letters = ["i"] if "i" in used else [*used]
    if not letters and not test and op == "sum":
        r.habits.doubt("a sum does not say what it is over", Evidence.SLIP)
        return _over_elements(r, op, [Tree("name", text=key) for key in _DATA], limits[1:])
    if not letters or (letters[1:] and not first):
        raise Skip("a sum does not say what it is over")
    if op == "sum":
        ends = {"": _last_use(r, end, letters[0]), "only its first term": end}
        end = r.reach("A sum", {**ends, "over all the terms after it": len(r.items)})
    body = r.up_to(end, letters[0])
    if test:
        body = tree("cases", body, test, number(int(op == "prod")), OTHERWISE)
    for letter in reversed(letters):
        body = tree(op, body, *limits, text=letter)
    return body


def _elements(r: Reader, below: list[Item], indices: set[str]) -> list[Tree]:
    r"""The `x` and `y` of `\sum_{(x, y) \in D}`, which are values and no subscripts."""
    own = split(below, r"\in")[0]
    cells = split(own[0].args[0], ",") if [item.text for item in own] == ["("] else [own]
    found = [names.whole_name(cell, r.habits.letters) for cell in cells]
    is_plain = all(x and x.text not in (*indices, *"ijklmn") for x in found)
    return [replace(x, args=()) for x in found if x and is_plain]


def _over_elements(r: Reader, op: str, elements: list[Tree], upper: list[Tree]) -> Tree:
    index = f"i_{elements[0].text}"
    ends = {"": r.term_end(r.at), "over all the terms after it": len(r.items)}
    body = tree("each", r.up_to(r.reach("A sum", ends)), *elements, text=index)
    return tree(op, body, *[number(1), *upper] * bool(upper), text=index)


def _range(
    r: Reader, below: list[Item], above: list[Item] | None
) -> tuple[list[str], list[Tree], Tree | None]:
    """The indices, the limits and any condition. A set counts as a size."""
    texts = [item.text for item in below]
    upper = [_end(r, above)] if above else []
    whole = [number(1), *upper] * bool(upper)
    if texts in ([], ["1"]) or all(text in r.habits.letters for text in texts):
        return [t for t in texts if t != "1"], whole, None
    if below[0].is_letter and texts[1:2] == ["="]:
        lower = r.value(below[2:])
        if upper or lower in (number(0), number(1)):
            return texts[:1], [lower, *upper] * bool(upper), None
    if below[0].is_letter and texts[1:2] == [r"\in"]:
        return texts[:1], [number(1), _size(below[2:])], None
    if texts[:2] == ["1", "<="] and texts[3:4] == ["<="]:
        return texts[2:3], [number(1), _end(r, below[4:])], None
    if texts[0] in r.habits.letters and texts[1:2] == ["!="]:
        return texts[:1], whole, r.condition(below)
    if texts[0] in r.habits.letters and texts[1:] and texts[1] in RELATIONS:
        is_pair = texts[2:] and texts[2] in r.habits.letters - r.summed and not upper
        if is_pair and texts[0] not in r.summed:
            r.habits.doubt("a sum may be over both of its indices")
        return texts[:1], whole, r.condition(below)
    if texts[1:2] == ["_"] and {*texts} & {*RELATIONS}:
        return [], whole, r.condition(below)
    raise Skip("the limits of a sum are not read")


def _end(r: Reader, items: list[Item]) -> Tree:
    """An end such as `r_{k-1}` or `|B|` is one size."""
    found = r.value(items)
    is_plain = all(p.op in ("add", "neg") or not p.args for p in found.walk())
    return found if is_plain else _size(items)


def _size(items: list[Item]) -> Tree:
    return Tree("name", text=f"size_{names.spelled(items)}")


def _indices(r: Reader, items: list[Item]) -> set[str]:
    scripts = [item for item in walk(items) if item.text in ("_", "^")]
    return {item.text for item in walk(scripts)} & r.habits.letters


def _last_use(r: Reader, end: int, letter: str) -> int:
    """A sum runs on over the terms that use its index, up to another sum over it."""
    last = end
    while end < len(r.items):
        term, end = r.items[end : r.term_end(end)], r.term_end(end)
        signs = [at for at, item in enumerate(term) if item.text in _SIGNS]
        inner = [item for item in walk(term) if item.text in _SIGNS]
        if inner and letter not in _indices(r, term[: signs[0] if signs else 0]):
            break
        last = end if letter in _indices(r, term) else last
    return last
