"""A bracket after a declared value: a product `p(1-p)`, its variables `\\ell(\\mu)`, or a sample."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from derivs.errors import InputError
from derivs.formula.graph import Node, is_integer, names, symbol
from derivs.formula.latex import calls, derivatives
from derivs.formula.latex.tokens import Item, split, walk
from derivs.formula.latex.vocabulary import ACCENTS, THIN
from derivs.formula.scope import PER_SAMPLE

if TYPE_CHECKING:
    from derivs.formula.latex.parser import Parser, Scripts

# Before a bracket, these letters are functions to most readers.
_FUNCTION_LETTERS = ("f", "g", "h", "F", "G", "ell")


def is_per_sample(p: Parser, name: str) -> bool:
    if name not in p.scope.roles:
        return False
    held = _variables(p, name)
    return held is None or any(p.scope.roles.get(x) in PER_SAMPLE for x in held)


def sample_index(p: Parser, name: str) -> bool:
    """Take the `(t)` of `x(t)`, or the `[n]` of `x[n]`."""
    bracket = p.peek()
    if bracket.text not in ("(", "[") or len(bracket.args[0]) != 1:
        return False
    index = bracket.args[0][0].text
    if not (p.indices.can_mark(p, index) and is_per_sample(p, name)):
        return False
    p.indices.mark(p, index, name)
    return bool(p.take())


def quantity(p: Parser, name: str, scripts: Scripts) -> Node:
    """A declared value, with the variables that are listed after it, its primes and its power."""
    node, blamed = symbol(name), p.blamed
    order = scripts.primes
    if (raised := calls.raised_order(p, scripts)) is not None:
        order, scripts = order + raised, replace(scripts, above=None)
    listed = _listed(p, name, is_call=order > 0, is_raised=scripts.above is not None)
    p.blamed = blamed
    if order:
        if p.scope.roles[name] != "definition":
            raise InputError(
                f"`{name}` is a variable, so this is not a derivative of it",
                f"For another quantity, declare a name such as `{name}_prime` or `{name}_{order}`.",
            )
        node = derivatives.primed(p, node, listed or p.variables(node), order)
    if listed and scripts.above:
        calls.refuse_inverse(p.value(scripts.above), name)
    node = p.scripted(node, replace(scripts, primes=0))
    return p.scripted(node)


def _variables(p: Parser, name: str) -> list[str] | None:
    """What `name` depends on. Unknown for the left side of its own definition."""
    try:
        return names(p.scope.meaning(name))
    except InputError:
        if not any(item is p.blamed or item.start == p.blamed.start for item in _left_side(p)):
            raise
        return None


def _left_side(p: Parser) -> list[Item]:
    sides = split(p.top, "=")
    return list(walk(sides[0])) if len(sides) > 1 else []


def _is_name(items: list[Item]) -> bool:
    return (
        bool(items)
        and (items[0].is_letter or items[0].text in ACCENTS)
        and all(item.text == "_" for item in items[1:])
    )


def _listed(p: Parser, name: str, is_call: bool, is_raised: bool) -> list[str]:
    """Take the variables that follow `name` in brackets; those before a `;` or `|` are returned."""
    bracket, role = p.peek(), p.scope.roles[name]
    if bracket.text not in ("(", "["):
        return []
    inside = bracket.args[0]
    entries = split(inside, ",", ";", r"\mid")
    if len(entries) == 1 and not is_call:
        if bracket.gap >= THIN or not inside:
            return []
        # With a power of its own, the bracket is needed in a product too.
        if not _is_name(inside):
            if role == "definition" and not (is_raised and name not in p.names.arguments):
                _refuse_evaluation(p, name, inside)
            return []
    held = _variables(p, name)
    if held == [] and len(entries) == 1 and not is_call:
        return []
    if role not in ("definition", "source", "observation"):
        if len(entries) == 1 and name in calls.LETTER_FUNCTIONS:
            p.note(f"`{name}` is declared as a value, so the bracket after it is a factor.")
            return []
        raise _not_a_function(p, name)
    p.take()
    given = p.loosely(entries)
    p.blamed = bracket
    for node, entry in zip(given, entries, strict=True):
        is_square = node.op == "pow" and is_integer(node.args[1]) and len(entries) > 1
        if not (node.op == "symbol" or (is_square and _is_name(entry[:-1]))):
            raise _not_a_function(p, name)
    if held is not None and role == "definition":
        found = [set(p.variables(node)) for node in given]
        moved = any(p.scope.roles.get(x) in ("source", "observation") for x in held)
        if not moved and not all(own <= set(held) for own in found):
            stray = next(x for node in given for x in p.variables(node) if x not in held)
            raise InputError(
                f"`{name}` is not defined in terms of `{stray}`", _as_function(name, held)
            )
    spelled = [p.show(node) for node in given]
    earlier = p.names.arguments.setdefault(name, spelled)
    if earlier[: len(spelled)] != spelled[: len(earlier)]:
        raise InputError(f"`{name}` stands at two different points", _as_function(name, held or []))
    p.note(f"`{name}` with its variables in brackets is read as `{name}` itself.")
    leading = len(split(split(inside, ";", r"\mid")[0], ","))
    return names(*given[:leading])


def _refuse_evaluation(p: Parser, name: str, inside: list[Item]) -> None:
    """`f(0)` and `f(x + h)` may be values of `f`; `p(1 - p)` is a product."""
    is_sum = any(item.text in ("+", "-") for item in inside[1:])
    if is_sum and name not in _FUNCTION_LETTERS and name not in p.names.arguments:
        return
    held = _variables(p, name)
    if not held or p.scope.meaning(name).op == "symbol":
        return
    argument = p.value(inside)
    if name in names(argument) or (is_sum and not set(p.variables(argument)) & set(held)):
        return
    p.blamed = p.peek()
    raise InputError(
        f"this can be read as `{name}` times {p.show(argument)}, or as `{name}` at that point",
        f"For the product, write `\\cdot` before the bracket. {_as_function(name, held)}",
    )


def _as_function(name: str, held: list[str]) -> str:
    return f'For its value at another point, define it as "{name}({", ".join(held) or "u"})".'


def _not_a_function(p: Parser, name: str) -> InputError:
    return InputError(
        f"`{name}` is declared as a value, not a function",
        f"For a product, write `\\cdot` before the bracket. {_as_function(name, [])}",
    )
