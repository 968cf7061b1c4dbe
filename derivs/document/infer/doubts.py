"""The signs that a link which fails as read may still be what its author meant."""

import re

from derivs.document.notation.names import base_of, unmarked
from derivs.document.notation.tree import Tree
from derivs.document.resolve.context import Context
from derivs.document.resolve.draft import Draft
from derivs.document.skips import Evidence
from derivs.document.text.passages import has_derivative

_HEDGES = re.compile(
    r"\b(wrong|incorrect|mistake|erroneous|tempt|naive|not true|false|approximat(e|es|ely|ed)\b"
    r"|differential equations?|evaluated at"
    r"|at the (optim|maxim|minim|mle|estimate|solution|equilibri|point)|at (equilibri|steady))"
)
_SCALINGS = re.compile(r"\b(neglect|ignor|omit|dropp|up to|proportional|absorb)")
_DEMANDS = re.compile(r"\b(conditions?|satisf|equat(e|ing)\b|require|constraint|must|solv)")
_LAYERS = ("i", "j", "k", "l", "ell", "L", "t")
_D = Tree("name", text="d")
_KINKS = ("max", "min", "sign", "sgn", "abs")


def survey(draft: Draft, context: Context) -> None:
    _strays(draft, context)
    _scripts(draft, context)
    _relations(draft, context)
    _special_cases(draft, context)
    _prose(context)


def _strays(draft: Draft, context: Context) -> None:
    """A name on one side only is more likely defined out of sight than misprinted."""
    subject, answer = draft.sides
    known = {key.lower() for key in draft.variables(subject, *draft.formulas[2:])}
    for key in sorted(draft.variables(answer) - draft.bound):
        if key.lower() not in known:
            draft.strays.append(key)
    slopes = [p for p in draft.parts(subject) if p.op == "derivative" or p.text.endswith("'")]
    if outside := draft.variables(subject) - draft.variables(answer, *slopes) - draft.bound:
        context.doubt(f"`{min(outside)}` stands on one side only")
    for index in sorted(answer.free_indices - subject.free_indices):
        context.doubt(f"the index `{index}` stands on one side only")


def _scripts(draft: Draft, context: Context) -> None:
    """A subscript or a power that may be a part of a name, or the reverse."""
    subject, answer = draft.sides
    parts, variables = draft.parts(subject, answer), draft.variables(subject, answer)
    raised = [p.args[1] for p in parts if p.op == "pow" and p.args[0].op == "name"]
    for key in sorted(variables & {*_LAYERS} - context.variables):
        uses = sum(p.op == "name" and p.text == key for p in parts)
        if uses == sum(key in power.keys for power in raised):
            context.doubt(f"the superscript `{key}` may be a label", Evidence.INNER_SLIP)
    bare = (
        {p.text for p in draft.parts(side) if p.op == "name" and not p.args} for side in draft.sides
    )
    wholes = set.difference(*[*bare][::-1]) & draft.variables(subject)
    if wholes and not any(p.op in ("transpose", "norm") or p.is_bold for p in parts):
        context.doubt(
            f"`{min(wholes)}` without its subscript may be another quantity", Evidence.SLIP
        )
    if "d" in variables and any(p.op == "mul" and p.args[:-1].count(_D) for p in parts):
        context.doubt("`d` may be the sign of a differential")
    defined = {found.name.text for found in draft.used if found.name.args}
    for key in sorted(variables):
        if (plain := unmarked(key)) != key and plain in context.variables:
            context.doubt(f"`{key}` may move with `{plain}`")
        if base_of(key) in defined - {key}:
            context.doubt(f"`{key}` may be an entry of `{base_of(key)}`", Evidence.INNER_SLIP)
        stem, _, label = key.rpartition("_")
        is_array = any(p.text == stem and (p.args or p.is_bold) for p in draft.parts(*draft.sides))
        is_intercept = label == "0" and key in draft.variables(subject)
        is_whole = stem in variables and (is_array or stem in context.variables)
        if label.isdigit() and is_whole and not is_intercept:
            context.doubt(f"`{key}` may be an entry of `{stem}`", Evidence.SLIP)


def _relations(draft: Draft, context: Context) -> None:
    """An equation among the free variables may be a constraint that the claim relies on."""
    around, variables = context.around, draft.variables(*draft.sides)
    for key in sorted(variables & draft.dependents.keys() - {draft.unknown}):
        context.doubt(f"`{key}` may move too, as it does at {draft.dependents[key]}")
    if draft.equation:
        return
    for each in (p for p in around.section if p in around.text.relations):
        is_before = each.position < around.passage.position
        if (is_before or around.is_near(each)) and not has_derivative(each.chain.tokens):
            # An identity has the same names on both sides.
            left, right = (around.text.keys(each.chain.sides[k]) for k in (0, -1))
            is_tie = (left or right) and left.isdisjoint(right) and left | right <= variables
            is_solved = each.chain.sides[0].texts == ["0"] or not context.variables.isdisjoint(left)
            is_zero = ["0"] in (each.chain.sides[0].texts, each.chain.sides[-1].texts)
            if is_tie and not (is_zero and is_solved):
                context.doubt(f"it may rely on the equation at {each.origin}", Evidence.INNER_SLIP)


def _special_cases(draft: Draft, context: Context) -> None:
    subject, answer = draft.sides
    numbers = [part.text for part in answer.walk() if part.op == "number"]
    if not draft.variables(answer) and numbers != ["0"]:
        is_rounded = any("." in text for text in numbers)
        unless = Evidence.CERTAINTY if is_rounded else Evidence.SLIP
        context.doubt("it is a number, so may be taken at a point", unless)
    if any(map(_is_kink, draft.parts(subject))) and not any(map(_is_kink, draft.parts(answer))):
        context.doubt("it may be meant for one branch only", Evidence.SLIP)


def _is_kink(part: Tree) -> bool:
    return part.op == "cases" or (part.op == "apply" and part.text in _KINKS)


def _prose(context: Context) -> None:
    passage = context.around.passage
    sentence = re.split(r"[.?!]\s", passage.before.lower().rstrip(" .:\n"))[-1][-200:]
    following = re.split(r"[.?!]\s|\n\n", passage.after.lower().lstrip(" .,\n"))[0][:60]
    leads = " ".join(chain.lead for chain in (passage.chain, *passage.chain.remarks)).lower()
    is_solved = ["0"] in [side.texts for side in passage.chain.sides]
    said = f"{sentence} {leads}"
    for found, unless in (
        (_HEDGES.search(said) or re.search("wrong|incorrect", following), Evidence.CERTAINTY),
        (_SCALINGS.search(said) or re.search("up to", following), Evidence.INNER_SLIP),
        (None if is_solved else _DEMANDS.search(sentence[-60:]), Evidence.INNER_SLIP),
    ):
        if found:
            context.doubt(f'the text beside it says "{found[0]}"', unless)
