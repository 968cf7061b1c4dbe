"""A first look at a link: what is differentiated, and by what."""

from collections import Counter

from derivs.document.notation.tree import DERIVATIVES, Tree, tree
from derivs.document.resolve.dependence import Rate
from derivs.document.resolve.naming import TIME, Naming, undotted
from derivs.document.skips import Skip
from derivs.document.text.passages import has_derivative

# The usual variables of a prime or a gradient that names none, the likeliest first.
_USUAL_VARIABLES = (("x", "y", "z"), ("t",), ("theta",), ("w",), ("beta",))
_CANDIDATES = 3


def survey(naming: Naming, sides: list[Tree]) -> None:
    context = naming.context
    around, dependence = context.around, context.dependence
    for side in sides:
        naming.variables += _survey(naming, side)
    _hold_arguments(naming)
    uses = Counter(part.text for side in sides for part in side.walk() if part.op == "name")
    naming.lone_operands = {
        key for key in naming.operands if uses[key] == 1 and key in sides[0].keys
    }
    # Such as `delta = dL/dz`.
    for key in sorted(dependence.reach(context.names)) if not dependence.is_general else ():
        own = key in context.names
        for found in around.definitions(key)[: _CANDIDATES if own else 1]:
            if has_derivative(found.body.tokens) and not (found.is_implied or found.is_reversed):
                try:
                    variables = _survey(naming, context.glance(around, found.body))
                except Skip:
                    continue
                naming.variables += variables * (not naming.variables)
    if TIME.text in context.variables:
        for key in sorted(dependence.reach(context.names)):
            if (stem := undotted(key)) != key and not around.definitions(key):
                dependence.add(Rate(Tree("name", text=stem), TIME, "d"))
                context.moving.add(key)
    rated = {key: {rate.variable.text for rate in own} for key, own in dependence.rates.items()}
    naming.lone_operands -= {
        key for key in rated if rated[key] - {k for v in naming.variables for k in v.keys}
    }
    context.moving |= {key for key in dependence.rates if not naming.is_explicit(key)}


def _hold_arguments(naming: Naming) -> None:
    """A derivative of `f(x, y)` by its own arguments leaves them free, whatever else is said."""
    context = naming.context
    for key in sorted(naming.operands):
        for found in context.around.definitions(key)[:1]:
            listed = {formal.text for formal in context.signature(found) if formal.op == "name"}
            tied = {x for x in listed - naming.operands if context.around.definitions(x)}
            is_own = tied and context.variables <= listed
            if is_own and not context.choices.either("arguments", "Its arguments are read as tied"):
                for argument in tied:
                    naming.hold(argument)


def _survey(naming: Naming, side: Tree) -> list[Tree]:
    context, found = naming.context, []
    naming.has_transposes |= side.has("transpose")
    for part in side.walk():
        for name in part.args[1:] if part.op == "held" else ():
            naming.hold(name.text)
        if part.op in DERIVATIVES or (part.op == "call" and part.text):
            found += (variables := _variables(naming, part, part is side))
            context.variables |= {key for variable in variables for key in variable.keys}
    return found


def _variables(naming: Naming, part: Tree, is_whole_side: bool) -> list[Tree]:
    context, is_primed = naming.context, part.op == "call"
    operand, *variables = part.args
    is_usual = part.op != "derivative" and _unwrapped(operand).text in ("x", "t")
    operand, given = operand if is_usual else _unwrapped(operand), variables * is_primed
    if part.op == "prime" and operand.op == "call" and any(x.op != "name" for x in operand.args):
        operand = tree("add", operand)
    if operand.op == "call":
        operand, *given = operand.args
        variables = variables or given
    if operand.op == "name":
        naming.operands.add(operand.text)
        found = context.around.definitions(operand.text)[:1]
        variables = variables or [v for d in found for v in context.signature(d)]
    if part.op != "derivative":
        is_plain = not is_primed or is_whole_side or variables[0].text == TIME.text
        variables = [
            v for v in variables[: 1 if is_primed else None] if v.op == "name" and is_plain
        ]
    if not variables and part.op in ("prime", "gradient"):
        known = context.dependence.reach(operand.keys)
        usual = ([x for x in group if x in known] for group in _USUAL_VARIABLES)
        keys = next(filter(None, usual), ["x"])
        variables = [Tree("name", text=x) for x in keys if x != operand.text]
        variables = variables[: 1 if part.op == "prime" else None]
    if operand.op == "name" and all(arg.op == "name" for arg in given):
        if given:
            context.dependence.printed.setdefault(operand.text, given)
        for variable in map(_unwrapped, variables):
            for each in variable.args if variable.op == "vector" else [variable]:
                if each.op == "name":
                    sign = part.text if part.op == "derivative" else "d"
                    context.dependence.add(Rate(operand, each, sign))
    return variables


def _unwrapped(part: Tree) -> Tree:
    while part.op in ("neg", "transpose") or (part.op == "apply" and part.text in ("log", "ln")):
        part = part.args[0]
    return part
