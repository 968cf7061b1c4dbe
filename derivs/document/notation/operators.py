"""Derivatives, whose reach the page leaves open."""

from dataclasses import replace

from derivs.document.notation import names
from derivs.document.notation.reader import Reader
from derivs.document.notation.tree import Tree, tree
from derivs.document.skips import Evidence, Skip
from derivs.formula.read.latex.tokens import Item, split
from derivs.formula.read.latex.vocabulary import THIN
from derivs.formula.scope import MAX_ORDER

SIGNS = (r"\partial", "d", r"\d")
# Some print a delta for the curly d.
DELTA = r"\delta"
# What marks a derivative that was printed in another way, such as `f_x`.
RESPELLED = "respelled"
# What stands for the operand of a derivative that shows none.
UNNAMED = Tree("name", text="it")


def fraction_parts(item: Item) -> tuple[list[Item], list[Item]] | None:
    """What follows the sign above the line, and all that is below it, if this is a derivative."""
    if item.text != r"\frac":
        return None
    top, below = map(_opened, item.args)
    signs = {item.text for item in (*top[:1], *below[:1])}
    if not (top and below[1:] and (signs <= {*SIGNS} or signs == {DELTA})):
        return None
    if all("/" in [item.text for item in side] for side in (top, below)):
        return None
    is_name = any(i.text == "_" for i in (*top[1:2], below[1])) or below[-1].text in SIGNS
    is_sum = any(i.text in ("+", "-") for i in below) or [i.text for i in below] == ["d", "^"]
    return None if top[0].text in ("d", DELTA) and (is_name or is_sum) else (top[1:], below)


def _opened(items: list[Item]) -> list[Item]:
    r"""With `\mathrm{dx}` and `(\partial x)^2` taken apart."""
    items = names.unbraced(items)
    if [i.text for i in items] == ["(", "^"] and items[0].args[0][:1]:
        items = [*items[0].args[0], items[1]] if items[0].args[0][0].text in SIGNS else items
    if items and len(items[0].text) == 2 and items[0].text[0] == "d":
        return [replace(items[0], text=letter) for letter in items[0].text] + items[1:]
    return items


def _slash_parts(r: Reader) -> tuple[list[Item], list[Item]] | None:
    r"""`\partial f/\partial x`, where each variable is one item with its scripts."""
    sign, rest = r.peek().text, r.items[r.at + 1 : r.term_end(r.at)]
    texts = [item.text for item in rest]
    slash = texts.index("/") if "/" in texts else 0
    if sign not in SIGNS or not slash or texts[slash + 1 : slash + 2] != [sign] or texts[0] == "_":
        return None
    end = slash + 1
    while texts[end : end + 1] == [sign] and (end == slash + 1 or texts[0] == "^"):
        end += 2
        while texts[end:] and texts[end] in ("^", "_"):
            end += 1
    return (rest[:slash], rest[slash + 1 : end]) if end <= len(rest) else None


def starts_derivative(item: Item) -> bool:
    return item.text in (r"\partial", r"\nabla") or fraction_parts(item) is not None


def derivative(r: Reader) -> Tree | None:
    """The derivative that comes next, if one does."""
    if parts := fraction_parts(r.peek()):
        r.at += 1
        if parts[1][0].text == DELTA:
            r.habits.doubt("a quotient of deltas may be no derivative", Evidence.SLIP)
    elif parts := _slash_parts(r):
        r.at += 2 + len(parts[0]) + len(parts[1])
    else:
        return _by_subscript(r) if starts_derivative(r.peek()) else None
    (top, below), order = parts, 1
    if top and top[0].text == "^":
        order, top = _order(top[0].args[0]), top[1:]
    elif [item.text for item in top[-1:]] == ["^"] and len(split(below, below[0].text)) > 2:
        # As in `\partial l^2/\partial a \partial b`.
        order, top = _order(top[-1].args[0]), top[:-1]
    variables, sign = _variables(r, below, order), "d" * (below[0].text in SIGNS[1:])
    if not top:
        return _evaluated(r, tree("derivative", _operand(r), *variables, text=sign))
    operand = r.value(top)
    if r.peek().text == "(" and operand.op == "name" and _lists_point(r, operand):
        operand = tree("call", operand, *map(r.argument, names.entries(r.take())))
        is_plain = all(arg.op == "name" for arg in operand.args)
        if not (is_plain and all(v.keys <= operand.keys for v in variables)):
            point = tree("point", tree("derivative", operand, *variables, text=sign))
            return r.scripted(point)
    return _evaluated(r, r.scripted(tree("derivative", operand, *variables, text=sign)))


def _lists_point(r: Reader, operand: Tree) -> bool:
    r"""Whether the bracket of `\frac{df}{dx}(x)` is no factor."""
    given = names.entries(r.peek())
    if r.peek(1).text == "^" and names.is_transpose(r.peek(1).args[0]):
        return False
    is_lone = len(given) == 1 and names.whole_name(given[0], r.habits.letters) is not None
    is_lone = is_lone or (len(given) == 1 and len(given[0]) == 1 and given[0][0].is_number)
    if len(given) == 1 and not is_lone:
        return False
    note = f"The bracket after the derivative of `{operand.text}` is read as a factor"
    return len(given) > 1 or not r.habits.choices.either(f"point in {r.topic}", note)


def _evaluated(r: Reader, value: Tree) -> Tree:
    r"""With its bar, as in `\big|_{x=0}`."""
    if (r.peek().text, r.peek(1).text) != (r"\mid", "_"):
        return value
    r.at += 2
    return evaluated(r, value, r.peek(-1).args[0])


def evaluated(r: Reader, value: Tree, point: list[Item]) -> Tree:
    pairs = [split(entry, "=") for entry in split(names.unbraced(point), ",")]
    if value.op == "derivative" and all(len(pair) == 1 for pair in pairs):
        given = [r.value(pair[0]) for pair in pairs]
        variable, first = value.args[1], given[0]
        if variable.op == "name" and names.base_of(first.text) == variable.text != first.text:
            return tree("at", value, variable, first)
        if all(each.op == "name" for each in given):
            return tree("held", value, *given)
    if any(len(pair) != 2 for pair in pairs):
        raise Skip("a subscript gives a point, or what is held fixed, in a way that is not read")
    return tree("at", value, *(r.value(side) for pair in pairs for side in pair))


def _order(script: list[Item]) -> int:
    if len(script) != 1 or not script[0].text.isdigit() or not 0 < int(script[0].text) <= MAX_ORDER:
        raise Skip("the order of a derivative is not a small whole number")
    return int(script[0].text)


def _variables(r: Reader, below: list[Item], order: int) -> list[Tree]:
    r"""The order on top tells whether `\partial\sigma^2` is twice by σ or once by σ²."""
    entries = split(below, below[0].text)[1:]
    variables = [r.value(e[0].args[0] if e and e[0].text == "_" else e) for e in entries]
    if len(variables) == 1 and order > 1 and variables[0].op == "mul":
        variables = list(variables[0].args)
    if len(variables) == order:
        return variables
    repeated: list[Tree] = []
    for v in variables:
        is_power = v.op == "pow" and v.args[1].op == "number" and v.args[1].text.isdigit()
        repeated += [v.args[0]] * min(int(v.args[1].text), MAX_ORDER) if is_power else [v]
    if len(repeated) != order:
        raise Skip(f"a derivative is of order {order} above the line, but not below it")
    return repeated


def _by_subscript(r: Reader) -> Tree:
    sign, scripts = r.take(), r.scripts()
    order = _order(scripts["^"]) if "^" in scripts else 1
    if "_" not in scripts:
        if sign.text != r"\nabla" or r.peek().text == "*":
            raise Skip(f"`{sign.text}` stands in something other than a derivative or a gradient")
        operand = _operand(r)
        is_raised = operand.op == "pow" and operand.args[0].op == "call"
        if any(p.op == "pow" and p.args[0].op == "call" for p in (operand, *operand.args[:1])):
            r.habits.doubt("a power may be of the function or of its gradient")
        if is_raised and not r.habits.choices.either("gradient", "The power is the function's"):
            return tree("pow", tree("gradient", operand.args[0], text=str(order)), operand.args[1])
        return _evaluated(r, tree("gradient", operand, text=str(order)))
    if r.peek().text == "*":
        r.habits.doubt(
            "a dot after a gradient's sign may make it a divergence", Evidence.INNER_SLIP
        )
        r.at += 1
    listed = [r.value(entry) for entry in split(scripts["_"], ",")]
    if len(listed) == 1 and listed[0].op == "mul":
        variables = list(listed[0].args)
    elif len(listed) > 1 and sign.text == r"\nabla" and order == 1:
        variables = [tree("vector", *listed)]
    else:
        variables = listed * (order if len(listed) == 1 else 1)
    return _evaluated(r, tree("derivative", _operand(r), *variables))


def _operand(r: Reader) -> Tree:
    start, end = r.at, r.term_end(r.at)
    end = next((at for at in range(start, end) if r.items[at].text == r"\mid"), end)
    if start == len(r.items) == 1:
        return UNNAMED
    if start >= end:
        raise Skip("a derivative has nothing to act on")
    if r.peek().text in ("+", "-"):
        r.habits.doubt("a derivative sign may be an operator that acts on something later")
    first = r.factor()
    after, r.at = r.at, start
    is_constant = not first.keys
    later = (at for at in range(after, end) if starts_derivative(r.items[at]) and not is_constant)
    stop = next(later, end)
    stop -= r.items[stop - 1].text == "*"
    ends = {"": stop, "over all the terms after it": len(r.items)}
    # Otherwise a forgotten product rule would pass for a reading.
    following = r.peek(after - start)
    is_apart = following.gap >= THIN or following.text == "*"
    is_among_others = sum(map(starts_derivative, r.items)) > 1
    if (is_apart or is_among_others) and not first.has("transpose"):
        ends["its first factor only"] = after
    if stop < end:
        ends["over the derivatives after it"] = end
    return r.up_to(r.reach("A derivative sign", ends))
