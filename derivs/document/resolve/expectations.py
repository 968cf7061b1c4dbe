r"""What an expectation is over: a law such as `y_i \sim \mathrm{Poisson}(\mu)`, or any law."""

import re

from derivs.document.notation import names
from derivs.document.notation.grammar import parse_argument
from derivs.document.notation.tree import Tree, applied, number, tree
from derivs.document.resolve.context import Context
from derivs.document.resolve.draft import Draft
from derivs.document.skips import Missing
from derivs.formula.read.latex.layout import BRACKETS

# How each is printed, its variable's domain, and its parameters': real, positive or in (0, 1).
LAWS = {
    "poisson": ("poi(s|sson)?", "count", "+"),
    "bernoulli": ("ber(n|noulli)?", "binary", "u"),
    "normal": ("n|norm|normal", "real", "r+"),
    "exponential": ("exp|exponential", "(0, oo)", "+"),
}
_LINEAR_IN_FIRST = ("neg", "div", "sum", "derivative", "transpose")
_RANDOM = ("x", "y", "z", "X", "Y", "Z", "u", "e", "epsilon")


def laws(draft: Draft, context: Context) -> list[tuple[Tree, Tree]]:
    """Each random variable and its law. With none stated, the claim must hold for every law."""
    moments = [part for part in draft.parts(*draft.sides) if part.op in ("expect", "variance")]
    used = {part.text: part for part in draft.parts(*moments) if part.op == "name"}
    stated = [(x, law) for key, x in used.items() if (law := _stated_law(key, context))]
    if stated and all(any(x.text in draft.variables(m) for x, _ in stated) for m in moments):
        return stated
    if moments:
        is_given_past = all(moment.text for moment in moments)
        random = {x for x in used if names.base_of(x) in _RANDOM and not is_given_past}
        if not all(_is_linear(draft, side, random - context.variables) for side in draft.sides):
            raise Missing("it holds an expectation, and no law is stated for it")
        context.doubt("no law is stated for an expectation")
        context.choices.notes["The sides agree inside their expectations, so for any fixed law"] = (
            None
        )
        draft.is_pathwise = True
    return []


def _is_linear(draft: Draft, part: Tree, random: set[str]) -> bool:
    """Whether all that is random stands inside expectations, which only add up."""

    def is_averaged(each: Tree) -> bool:
        return any(p.op in ("expect", "variance") for p in draft.parts(each))

    if not is_averaged(part):
        return random.isdisjoint(draft.variables(part))
    if part.op == "expect":
        return not is_averaged(part.args[0]) or bool(part.text)
    if part.op == "defined":
        return _is_linear(draft, draft.definitions[part.text].body, random)
    count = sum(map(is_averaged, part.args))
    is_scaled = part.op == "mul" or (part.op in _LINEAR_IN_FIRST and is_averaged(part.args[0]))
    is_sum = part.op in ("add", "vector") or (is_scaled and count == 1)
    return is_sum and all(_is_linear(draft, arg, random) for arg in part.args)


def _stated_law(key: str, context: Context) -> Tree | None:
    """A call of one of `LAWS`, by the nearest declaration."""
    stated = (each for each in context.around.declarations(key) if each.sign == r"\sim")
    if (each := next(stated, None)) is None or each.side is None:
        return None
    items = names.unbraced(each.side.items)
    word = "".join(item.word for item in items[:-1]).lower()
    for law, (printed, _, kinds) in LAWS.items():
        if re.fullmatch(printed, word) and items[-1].text in BRACKETS:
            args = [parse_argument(entry, context) for entry in names.entries(items[-1])]
            return (
                applied(law, *_converted(law, args, context)) if len(args) == len(kinds) else None
            )
    return None


def _converted(law: str, args: list[Tree], context: Context) -> list[Tree]:
    """A model's normal takes a standard deviation, and its exponential a mean."""
    either = context.choices.either
    if law == "normal" and not either("law", "The normal law is read as given by its deviation"):
        return [args[0], applied("sqrt", args[1])]
    if law == "exponential" and not either(
        "law", "The exponential law is read as given by its mean"
    ):
        return [tree("div", number(1), args[0])]
    return args
