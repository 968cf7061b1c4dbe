"""Where the variables live: as the document states, and so that its formulas are defined."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from math import inf

from derivs.document.notation.names import base_of
from derivs.document.resolve.context import Context
from derivs.document.resolve.surroundings import Surroundings
from derivs.document.text.facts import Declaration
from derivs.formula.arrays.subscripts import guarded_nodes
from derivs.formula.functions import FUNCTIONS
from derivs.formula.graph import (
    ONE,
    ZERO,
    Node,
    contains,
    factors,
    is_integer,
    names,
    rewrite,
    terms,
)
from derivs.formula.intervals import Intervals, Span
from derivs.formula.operations import BINDERS
from derivs.formula.write.text import to_text

_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\\infty)"
_INTERVAL = re.compile(rf"[(\[]({_NUMBER}),({_NUMBER})[)\]]")
_BINARY_LAWS = re.compile(r"Bern", re.IGNORECASE)
_POSITIVE_LAWS = re.compile(r"Pois|Gamma|Exp|Weibull|Bin|NB|Geom|chi", re.IGNORECASE)
_CASE = re.compile(r"\b(if|when|whenever|case)\s*$", re.IGNORECASE)
_GAMMAS = ("gamma", "polygamma", "digamma", "trigamma", "beta", "logbeta")


@dataclass(frozen=True)
class Bounds:
    """An open interval. A formula that holds inside it holds at its ends, where it is defined."""

    low: Fraction | float = -inf
    high: Fraction | float = inf

    def __and__(self, other: "Bounds") -> "Bounds":
        """The first, if the two do not meet."""
        both = Bounds(max(self.low, other.low), min(self.high, other.high))
        return both if both.low < both.high else self

    def __str__(self) -> str:
        return "real" if self == Bounds() else f"({self.low}, {self.high})".replace("inf", "oo")


POSITIVE, UNIT = Bounds(Fraction(0)), Bounds(Fraction(0), Fraction(1))


def stated(key: str, context: Context) -> Bounds:
    """By the nearest declaration. A standard deviation is positive without one."""
    stem = key.rpartition("_")[0]
    for each in context.around.declarations(key) or context.around.declarations(stem):
        if (found := _declared(each)) is not None and _is_in_force(each, found, context.around):
            return found
    return POSITIVE if base_of(key) == "sigma" else Bounds()


def _is_in_force(each: Declaration, bounds: Bounds, around: Surroundings) -> bool:
    """One case among others holds only nearby. Elsewhere it would hide a slip outside it."""
    is_case = each.sign and _CASE.search(each.passage.before[-20:])
    others = filter(None, map(_declared, around.text.declarations[each.name.text]))
    is_contested = any(other.low >= bounds.high or other.high <= bounds.low for other in others)
    return around.is_near(each.passage) or not (is_case or is_contested)


def _declared(each: Declaration) -> Bounds | None:
    if each.sign in ("<", "<=", ">", ">=") and re.fullmatch(_NUMBER, each.text):
        return Bounds(high=_end(each.text)) if "<" in each.sign else Bounds(_end(each.text))
    if each.sign == r"\in" and (ends := _INTERVAL.fullmatch(each.text)):
        return Bounds() & Bounds(_end(ends[1]), _end(ends[2]))
    is_positive = each.sign == r"\in" and re.search(r"R\}?[_^]\{?[+>]", each.text)
    if is_positive or (each.sign == r"\sim" and _POSITIVE_LAWS.search(each.text)):
        return POSITIVE
    return (
        POSITIVE if not each.sign and re.search(r"positive(?![ -](semi|def))", each.text) else None
    )


def _end(text: str) -> Fraction | float:
    return (-inf if text[0] == "-" else inf) if "infty" in text else Fraction(text)


def special_values(key: str, context: Context) -> list[str]:
    """The narrower sets that a name may lie in, though the document need not say so nearby."""
    said = " ".join(each.text for each in context.around.declarations(key))
    prose = context.around.prose if base_of(key) in ("y", "Y", "t", "d", "delta") else ""
    is_label = re.search(r"binary|bernoulli|logistic|classif|indicator|censor", prose)
    kinds = {
        "binary": is_label or re.search(r"\\\{(0,1|1,0)\\\}", said) or _BINARY_LAWS.search(said),
        "sign": is_label or re.search(r"\\\{(-1,\+?1|\+?1,-1|\\pm1)\\\}", said),
        "shares": re.search(r"one[- ]hot|softmax|entropy|multinomial|sums? (up )?to", prose),
    }
    return [kind for kind, is_likely in kinds.items() if is_likely]


def required(sides: list[Node], bounds: dict[str, Bounds]) -> tuple[dict[str, Bounds], list[str]]:
    """The bounds narrowed to where the expanded sides are defined, and what bounds cannot say."""
    bounds, others = dict(bounds), []
    for positive in dict.fromkeys(u for side in sides for u in _positives(side)):
        if (found := _bound(positive)) is None:
            others.append(positive)
        elif found[0] in bounds:
            bounds[found[0]] = found[1] & bounds[found[0]]
    others = [u for u in others if {*names(u)} <= bounds.keys() and not contains(u, "det", "prod")]
    # Where a sum of squares vanishes, a proof says so by itself.
    for total in (u for u in others if contains(u, *BINDERS) and not _is_positive(u, bounds)):
        weights = names(rewrite(total, lambda node: ONE if node.op == "exp" else node))
        if _is_positive(total, narrower := bounds | {x: bounds[x] & POSITIVE for x in weights}):
            bounds = narrower
    return bounds, [to_text(u > 0) for u in others if not _is_positive(u, bounds)]


def _is_positive(formula: Node, bounds: dict[str, Bounds]) -> bool:
    spans = {x: Span(b.low, b.high, True, True) for x, b in bounds.items()}
    return Intervals(spans).not_negative(formula)


def _positives(side: Node) -> Iterator[Node]:
    at_start = rewrite(side, _without_step)
    for node, guard in guarded_nodes(at_start):
        wanted: list[Node] = []
        if node.op == "pow" and not is_integer(node.args[1]):
            wanted = [node.args[0]]
        elif node.op in _GAMMAS:
            wanted = list(node.args[node.op == "polygamma" :])
        elif node.op in FUNCTIONS and (domain := FUNCTIONS[node.op].domain):
            wanted = [*_inequalities(domain(*node.args))]
        for u in wanted if not names(*guard) else ():
            u = u.args[0] if u.op == "prod" else u
            parts = factors(u)
            is_split = all(_bound(f) or not contains(f, "symbol", "call") for _, f in parts)
            for power, factor in parts if is_split else [(1, u)]:
                if power % 2 and contains(factor, "symbol", "call"):
                    yield factor


def _without_step(node: Node) -> Node:
    if node.op == "step" or (node.op == "mul" and ZERO in node.args):
        return ZERO
    return node.args[0] if node.op == "add" and node.args[1:] == (ZERO,) else node


def _inequalities(condition: Node) -> Iterator[Node]:
    if condition.op == "and":
        for arg in condition.args:
            yield from _inequalities(arg)
    elif condition.op in ("lt", "le"):
        yield condition.args[1] - condition.args[0]


def _bound(positive: Node) -> tuple[str, Bounds] | None:
    """What `x - 1 > 0` and its like say of their one variable."""
    parts = terms(positive)
    moving = [(weight, term) for weight, term in parts if term.op != "number"]
    if len(moving) != 1 or moving[0][1].op != "symbol" or not moving[0][0]:
        return None
    [(weight, variable)] = moving
    end = -Fraction(sum(w * term.value for w, term in parts if term.op == "number")) / weight
    return variable.value, Bounds(end) if weight > 0 else replace(Bounds(), high=end)
