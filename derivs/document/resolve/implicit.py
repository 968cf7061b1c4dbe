"""Names that depend on a variable though no definition says how, and equations that may."""

from functools import lru_cache

from derivs.document.notation import names, operators
from derivs.document.resolve.surroundings import BEFORE, EXPLAINING, Surroundings
from derivs.document.skips import Skip
from derivs.document.text.chains import Side
from derivs.document.text.passages import Passage, has_derivative
from derivs.formula.read.latex.tokens import walk

MAX_EQUATIONS = 3
_NOT_SCALAR = {r"\sum", r"\prod", r"\int", r"\mathbf", r"\boldsymbol", r"\bm", r"\top", r"\mid"}


@lru_cache(maxsize=8)
def dependents(around: Surroundings, variables: frozenset[str]) -> dict[str, str]:
    """The names that the section differentiates by these variables, each with a place where."""
    found: dict[str, str] = {}
    for passage in around.section:
        for side in passage.chain.sides if has_derivative(passage.chain.tokens) else ():
            for top, below in _fractions(around, side):
                if not below.isdisjoint(variables) and top not in below:
                    found.setdefault(_unaliased(around, top), passage.origin)
    return found


def _fractions(around: Surroundings, side: Side) -> list[tuple[str, set[str]]]:
    letters, found = around.text.letters, []
    for top, below in filter(None, map(operators.fraction_parts, walk(side.loose_items))):
        try:
            name = names.whole_name(top, letters)
        except Skip:
            continue
        by = {printed.name.text for printed, _ in names.mentions(below, letters)}
        found += [(name.text, by)] if name else []
    return found


def _unaliased(around: Surroundings, key: str) -> str:
    """With `s = x`, a derivative of `s` is one of `x`."""
    for found in around.definitions(key)[:1]:
        head = around.text.head(found.body)
        if head and not (head[1] or head[2] or found.is_reversed or head[0].text in ("pi", "e")):
            return head[0].text
    return key


def equations(around: Surroundings, unknown: str, variables: set[str]) -> list[Passage]:
    """Those that may fix the unknown as a function of the variables, the likeliest first."""
    found = []
    for passage in around.section:
        chain = passage.chain
        is_plain = _NOT_SCALAR.isdisjoint(token.text for token in chain.tokens)
        if chain.signs != ["="] or has_derivative(chain.tokens) or not is_plain:
            continue
        keys = {key for side in chain.sides for key in around.text.keys(side)}
        is_relation = passage in around.text.relations
        # `p = g` holds `p` fixed. Where `g` is a formula itself, that is only a definition.
        if is_relation or all(around.text.head(side) for side in chain.sides):
            keys |= {
                x for key in keys for d in around.definitions(key)[:1] for x in around.closure(d)
            }
            is_before = around.order(passage)[0] in (EXPLAINING, BEFORE)
            if is_before and unknown in keys and not keys.isdisjoint(variables):
                found.append(((not is_relation, around.order(passage)), passage))
    return [passage for _, passage in sorted(found, key=lambda pair: pair[0])][:MAX_EQUATIONS]
