r"""Printed names: which scripts of `\hat{x}_{1j}^{(i)}` are labels, and which are indices."""

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from functools import cache

from pylatexenc.latex2text import get_default_latex_context_db

from derivs.document.notation.tree import Tree, number, tree
from derivs.document.skips import Skip
from derivs.formula import builtins
from derivs.formula.read.latex.layout import BRACKETS
from derivs.formula.read.latex.tokens import Item, split, walk
from derivs.formula.read.latex.vocabulary import ACCENTS, LETTER_NAMES, REFUSED, SYNONYMS, UPRIGHT

_NOT_PRINTED = {"sum", "mean", "score", "where", "total", "partial", "jacobian", "loglik", "pow"}
_NOT_PRINTED |= {"fixed", "mixing"}
# What is printed as a word, by its name in a formula.
FUNCTIONS = {name: name for name in {*builtins.CALLABLE} - LETTER_NAMES - _NOT_PRINTED}
FUNCTIONS |= {"tr": "trace", "trace": "trace", "det": "det", "diag": "diag", "logdet": "logdet"}
FUNCTIONS |= {"softmax": "softmax"}
FUNCTIONS = {word: name for word, name in FUNCTIONS.items() if word.islower() and word.isalnum()}
SCRIPTS = ("^", "_", "'")
# A superscript that counts layers or steps, as `spelled` gives it.
COUNTER = re.compile(r"(?P<letter>\w|ell)((?P<sign>plus|minus)(?P<step>\d))?")
# The variable, 1 or -1, that `\pm` multiplies by.
EITHER_SIGN = "plus_or_minus"
SEPARATORS = (",", ";", r"\mid")

_LATEX = get_default_latex_context_db()
_SIGNS = {"*": "star", "⋆": "star", "+": "plus", "-": "minus", "'": "prime", r"\infty": "inf"}
_SAME_LETTER = {"varepsilon": "epsilon", "vartheta": "theta", "varphi": "phi", "varrho": "rho"}


@dataclass(frozen=True)
class Printed:
    """A name, the scripts that are no part of it, and the position after them."""

    name: Tree
    above: list[Item]
    primes: int
    end: int


def function_of(item: Item) -> str:
    """The built-in function that a word names, if any."""
    return "" if item.args or item.word in LETTER_NAMES else FUNCTIONS.get(item.word.lower(), "")


def is_unknown(item: Item) -> bool:
    """Whether it is a macro that neither LaTeX nor the document defines."""
    is_macro = item.text[0] == "\\" and item.word.isalpha() and not (item.args or item.is_letter)
    return is_macro and not function_of(item) and not _is_standard(item.word)


@cache
def _is_standard(word: str) -> bool:
    signs = (*REFUSED, *SYNONYMS.values(), r"\partial", r"\nabla", r"\sum", r"\prod", r"\arg")
    return f"\\{word}" in signs or _LATEX.get_macro_spec(word) is not None


def is_transpose(above: list[Item]) -> bool:
    return [item.text for item in above] in (["T"], [r"\top"], [r"\intercal"])


def unbraced(items: list[Item]) -> list[Item]:
    """Braces do not print. They stay only as a function's argument, or under a script."""
    flat: list[Item] = []
    for at, item in enumerate(items):
        if item.text != "{" or _takes_group(flat):
            flat.append(item)
            continue
        inside = unbraced(item.args[0])
        scripts = {i.text for i in items[at + 1 : at + 2]} & {*SCRIPTS}
        is_one = all(i.text in SCRIPTS and i.text not in scripts for i in inside[1:])
        flat += (
            [item] if scripts and not is_one else [replace(inside[0], gap=item.gap), *inside[1:]]
        )
    return flat


def _takes_group(items: list[Item]) -> bool:
    before = next((i for i in reversed(items) if i.text not in (*SCRIPTS, "[")), None)
    if before and function_of(before):
        return items[-1].text != "["
    return bool(before and is_unknown(before))


def read_name(items: list[Item], at: int, letters: Set[str]) -> Printed | None:
    """The name that starts at this position.

    `letters` holds the document's habits: `i` is an index below and `^i` one in brackets above,
    `^^l` is a label even with no brackets, and `W^1` says that the numbers above `W` are labels.
    """
    item, marks, scripts = items[at], list[str](), list[Item]()
    while item.text in ACCENTS and (inside := unbraced(item.args[0])):
        if any(other.text not in SCRIPTS for other in inside[1:]):
            return None
        marks.append(ACCENTS[item.text])
        item, scripts = inside[0], inside[1:] + scripts
    if not (item.is_letter or is_unknown(item)) or function_of(item):
        return None
    at += 1
    if item.word == "Delta" and items[at:] and (moved := read_name(items, at, letters)):
        return replace(moved, name=replace(moved.name, text=f"Delta_{moved.name.text}"))
    while items[at:] and items[at].text in SCRIPTS:
        scripts, at = [*scripts, items[at]], at + 1
    below, above = ([i for s in scripts if s.text == side for i in s.args[0]] for side in "_^")
    labels, indices = _subscripts(unbraced(below), letters)
    raised, above = _superscript(unbraced(above), item.word, letters)
    if len(raised) == 1 and f"^{raised[0].text}" in letters:
        indices.insert(0, Tree("index", text=raised[0].text))
    elif raised:
        labels.append(spelled(raised) if raised[0].text in _SIGNS else f"up{spelled(raised)}")
    primes = sum(s.text == "'" for s in scripts)
    if marks in (["dot"], ["ddot"]) and [i.text for i in items[at : at + 1]] == ["("]:
        marks, primes = [], primes + len(marks[0]) - 2
    font = [item.font] * (item.font in ("cal", "scr", "bb", "frak"))
    parts = [_SAME_LETTER.get(item.word, item.word), *font, *marks, *labels]
    key = "_".join(part for part in parts if part != "vec")
    name = Tree("name", tuple(indices), key, item.font == "bold" or "vec" in marks)
    return Printed(name, above, primes, at)


def whole_name(items: list[Item], letters: Set[str]) -> Tree | None:
    """The name that these items are, with nothing else."""
    found = read_name(items, 0, letters) if (items := unbraced(items)) else None
    is_whole = found and found.end == len(items) and not found.above and not found.primes
    return found.name if found and is_whole else None


def mentions(items: list[Item], letters: Set[str]) -> Iterator[tuple[Printed, Item | None]]:
    """Each name, with the bracket that follows it. It works where no grammar would."""
    items, at = unbraced(items), 0
    while at < len(items):
        try:
            found = read_name(items, at, letters)
        except Skip:
            found = None
        if found:
            at = found.end
            yield found, items[at] if items[at:] and items[at].text in BRACKETS else None
            if not is_transpose(found.above):
                yield from mentions(found.above, letters)
            continue
        item, at = items[at], at + 1
        for arg in item.args if item.text != "_" else ():
            if not (item.text == "^" and is_transpose(arg)):
                yield from mentions(arg, letters)


def entries(bracket: Item) -> list[list[Item]]:
    r"""The arguments in a bracket, where `x_1, \dots, x_n` is `x`."""
    found = [entry for entry in split(unbraced(bracket.args[0]), *SEPARATORS) if entry]
    for at, entry in enumerate(found[1:-1], 1):
        if entry[0].text == r"\dots":
            base = found[at + 1][:1]
            first = min(i for i in range(at + 2) if found[i][0].text == base[0].text or i == at)
            found = [*found[:first], base, *found[at + 2 :]]
            break
    return [entry for entry in found if entry[0].text != r"\dots"]


def moment_name(name: Tree, bracket: Item) -> Tree | None:
    r"""`\mathbb{E}[X]` as one name, which a document may define. `E(w)` is a function."""
    is_marked = "bb" in name.text.split("_") or bracket.text == "["
    is_moment = base_of(name.text) == "Var" or (base_of(name.text) == "E" and is_marked)
    key = f"{base_of(name.text)}_of_{spelled(bracket.args[0])}_{len([*walk(bracket.args[0])])}"
    is_plain = not any(item.text in ("/", r"\frac", "^", r"\partial") for item in walk([bracket]))
    return Tree("name", text=key) if is_moment and is_plain else None


def inverse(function: Tree) -> Tree:
    return replace(function, text=f"{function.text}_inv")


def base_of(key: str) -> str:
    return key.partition("_")[0]


def unmarked(key: str) -> str:
    """Without what marks an estimate, an optimum or a step of an iteration."""
    return re.sub(r"_(hat|star|tilde|up(t|k|0|old))(?=_|$)", "", key)


def _subscripts(below: list[Item], letters: Set[str]) -> tuple[list[str], list[Tree]]:
    labels, indices = [], []
    for entry in filter(None, split(below, ",", ";")):
        texts = [item.text for item in entry]
        if shifted := _shifted(texts, letters):
            indices.append(shifted)
        elif all(text in letters or text.isdigit() for text in texts):
            labels += [text for text in texts if text.isdigit()]
            indices += [Tree("index", text=text) for text in texts if text in letters]
        elif len(texts) == 2 and texts[1] in ("i", "j") and entry[0].is_letter:
            labels.append(spelled(entry[:1]))
            indices.append(Tree("index", text=texts[1]))
        elif any(item.text in ("i", "j", "k") for i in entry if i.args for item in walk([i])):
            at = next(k for k, item in enumerate(entry) if item.args) - 1
            inner = whole_name(entry[at:], letters) if at >= 0 else None
            if inner and inner.args and all(text in letters for text in texts[:at]):
                indices += [*(Tree("index", text=x) for x in texts[:at]), tree("picked", inner)]
                continue
            raise Skip("a subscript has an index of its own")
        else:
            labels.append(spelled(entry))
    return labels, indices


def _shifted(texts: list[str], letters: Set[str]) -> Tree | None:
    """An index such as `t - 1` or `t + j`."""
    signs, parts = texts[1::2], texts[::2]
    is_sum = signs and {*signs} <= {"+", "-"} and len(parts) > len(signs) and parts[0] in letters
    if not is_sum or not all(text in letters or text.isdigit() for text in parts):
        return None
    first, *rest = (number(text) if text.isdigit() else Tree("index", text=text) for text in parts)
    steps = (x if sign == "+" else tree("neg", x) for sign, x in zip(signs, rest, strict=True))
    return tree("add", first, *steps)


def _superscript(above: list[Item], base: str, letters: Set[str]) -> tuple[list[Item], list[Item]]:
    r"""What belongs to the name, as in `^{(i)}`, `^*` and `^{\text{new}}`, and the rest."""
    if not above:
        return [], []
    first, *rest = above
    if first.text in ("(", "[") and (not rest or is_transpose(rest)):
        inside = unbraced(first.args[0])
        return (inside, rest) if COUNTER.fullmatch(spelled(inside)) else ([], above)
    own, after = (above[:-1], above[-1:]) if rest and is_transpose(above[-1:]) else (above, [])
    is_label = f"^^{first.text}" in letters or (first.is_number and f"{base}^1" in letters)
    if is_label and base != "e" and COUNTER.fullmatch(spelled(own)):
        return own, after
    is_word = first.is_letter and not function_of(first) and first.word not in LETTER_NAMES
    is_word = is_word and (len(first.text) > 1 or first.font in UPRIGHT) and first.text != "T"
    return (above, []) if not rest and (is_word or first.text in ("*", "⋆")) else ([], above)


def spelled(items: list[Item]) -> str:
    words = (_SIGNS.get(item.text, _SAME_LETTER.get(item.word, item.word)) for item in walk(items))
    return re.sub(r"[\W_]", "", "".join(words))
