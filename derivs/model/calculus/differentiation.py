"""Differentiation of expanded graphs.

SymPy differentiates each operation, and the chain rule joins the results on the graph. That keeps
shared subexpressions shared, and SymPy never gets to simplify a domain away.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

from derivs.errors import InputError
from derivs.formula.arrays.axes import value_at
from derivs.formula.functions import FUNCTIONS, equal
from derivs.formula.graph import (
    ONE,
    TRUE,
    UNDEFINED,
    ZERO,
    Node,
    add_all,
    call,
    is_integer,
    plain,
    postorder,
    substitute,
    symbol,
    where,
    with_args,
)
from derivs.formula.laws.integrals import UNFINISHED
from derivs.formula.operations import CONDITIONS
from derivs.formula.scope import Scope
from derivs.model.calculus.array_rules import array_change, has_array_rule, recurrence_change
from derivs.model.calculus.leibniz import integral_change
from derivs.model.calculus.limits import slope_at_point

Slope = Callable[[Node, int], Node]


def slope(node: Node, index: int) -> Node:
    """The derivative of one operation by one of its arguments."""
    if node.op == "call":
        name, orders = node.value
        return call(name, node.args, [n + (i == index) for i, n in enumerate(orders)])
    if node.op == "div" and index == 1:
        # -a/b^2 with the quotient reused: squaring b at every order would overflow.
        return -node / node.args[1]
    function = FUNCTIONS.get(node.op)
    if function and function.slopes:
        if (given := function.slopes(*node.args)[index]) is None:
            raise _no_slope(node.op, index)
        return given
    if function and function.means and not function.sympy:
        formal = [_formal(i) for i in range(function.arity)]
        rule = derivative(function.means(*formal), {formal[index].value: ONE})
    else:
        rule = _sympy_rule(node.op, len(node.args), index)
    return substitute(rule, {_formal(i): arg for i, arg in enumerate(node.args)})


def derivative(root: Node, rates: Mapping[str, Node], slope: Slope = slope) -> Node:
    """The rate of change of `root` when each named variable moves at its given rate."""
    root = plain(root)
    change: dict[Node, Node] = {}
    moving: set[Node] = set()
    for node in postorder(root):
        if node.op == "symbol":
            change[node] = value_at(rates[node.value], node) if node.value in rates else ZERO
        elif node.op == "recurrence":
            change[node] = recurrence_change(node, rates, partial(derivative, slope=slope))
        elif node.op in CONDITIONS or not moving.intersection(node.args):
            change[node] = ZERO
        elif node.op == "where":
            condition, a, b = node.args
            rate_a, rate_b = change[a], change[b]
            if (limit := slope_at_point(node, moving, derivative)) is None:
                chosen = rate_a if rate_a is rate_b else where(condition, rate_a, rate_b)
                change[node] = _undefined_on(_thin_branches(node, moving), chosen)
            else:
                extra = _times(limit, change[condition.args[0]])
                both = (
                    (rate_a + extra, rate_b) if condition.op == "eq" else (rate_a, rate_b + extra)
                )
                change[node] = where(condition, *both)
        elif node.op in UNFINISHED:
            change[node] = integral_change(node, [change[arg] for arg in node.args])
        elif has_array_rule(node):
            change[node] = array_change(node, [change[arg] for arg in node.args])
        elif node.op == "mean":
            inner = change[node.args[0]]
            change[node] = ZERO if inner is ZERO else with_args(node, [inner])
        else:
            change[node] = add_all(
                _times(slope(node, i), change[arg])
                for i, arg in enumerate(node.args)
                if change[arg] is not ZERO
            )
        if change[node] is not ZERO or moving.intersection(node.args):
            moving.add(node)
    return change[root]


def gradient(root: Node, variables: Sequence[str], slope: Slope = slope) -> list[Node]:
    """The partial derivatives of a formula without sums, at a small multiple of its own cost."""
    root = plain(root)
    order = postorder(root)
    wanted = set(variables)
    leaves = {node.value: node for node in order if node.op == "symbol" and node.value in wanted}
    moving = set(leaves.values())
    for node in order:
        if moving.intersection(node.args):
            moving.add(node)
    # Weights are kept apart by the condition under which they count, so that a branch that is not
    # taken adds 0 even where it is undefined.
    weights: dict[Node, dict[Node, Node]] = defaultdict(lambda: defaultdict(lambda: ZERO))
    weights[root][TRUE] = ONE
    forks: dict[Node, tuple[Node, Node]] = {}
    for node in reversed(order):
        if node not in moving or node.op in CONDITIONS:
            continue
        _rejoin(weights[node], forks)
        for guard, weight in weights[node].items():
            if node.op == "where":
                condition, a, b = node.args
                weights[a][guard & condition] += weight
                weights[b][guard & ~condition] += weight
                forks[guard & ~condition] = guard, condition
                limit = slope_at_point(node, moving, derivative)
                for seam in _thin_branches(node, moving):
                    for side in seam.args:
                        weights[side][guard & seam] += (
                            UNDEFINED if limit is None else _times(weight, limit)
                        )
                continue
            for i, arg in enumerate(node.args):
                if arg in moving and (share := _times(weight, slope(node, i))) is not ZERO:
                    weights[arg][guard] += share
    return [
        add_all(where(guard, weight, 0) for guard, weight in weights[leaves[name]].items())
        if name in leaves
        else ZERO
        for name in variables
    ]


def _rejoin(weights: dict[Node, Node], forks: dict[Node, tuple[Node, Node]]) -> None:
    """A node that both branches use gets one weight, or the work would double at each `where`."""
    for otherwise in reversed(forks) if len(weights) > 1 else ():
        guard, condition = forks[otherwise]
        if otherwise in weights and (then := guard & condition) in weights:
            weights[guard] += where(condition, weights.pop(then), weights.pop(otherwise))


def _formal(index: int) -> Node:
    return symbol(f"#{index}")


@cache
def _sympy_rule(op: str, arity: int, index: int) -> Node:
    import sympy

    from derivs.formula.sympy_bridge import from_sympy, to_sympy

    formal = tuple(map(_formal, range(arity)))
    rule = to_sympy(Node(op, formal), real=True).diff(to_sympy(formal[index], real=True))
    if rule.has(sympy.Derivative):
        raise _no_slope(op, index)
    # SymPy writes the power rule as b*a^b/a, which is undefined at a = 0.
    rule = sympy.powsimp(rule) if op == "pow" else rule
    return from_sympy(rule, Scope({node.value: "argument" for node in formal}))


def _no_slope(op: str, index: int) -> InputError:
    argument = FUNCTIONS[op].arguments[index]
    return InputError(
        f"`{op}` has no derivative by its argument `{argument}` in closed form",
        f"Keep `{argument}` constant, or take a derivative of a lower order.",
    )


def _times(a: Node, b: Node) -> Node:
    if a is ZERO or b is ZERO:
        return ZERO
    if a.op == "div" and a.args[0] is ONE:
        return b / a.args[1]
    if b.op == "div" and b.args[0] is ONE:
        return a / b.args[1]
    return b * a if b.op == "number" else a * b


def _thin_branches(node: Node, moving: set[Node]) -> list[Node]:
    """The equalities at which a `where` picks a value for that point alone.

    Such a value says nothing about the slope: Box-Cox at λ = 0 does not have slope 0 in λ.
    """
    condition, _, otherwise = node.args
    tests = [n for n in postorder(condition) if n in moving and n.op in CONDITIONS]
    # A test inside a sum is that of an inner branch, and its index is bound.
    tests = [test for test in tests if test.free <= condition.free]
    later: set[Node] = set()
    while otherwise.op == "where":
        later.update(postorder(otherwise.args[0]))
        otherwise = otherwise.args[2]
    return [equal(*test.args) for test in tests if _isolates(test, {*tests}, later)]


def _isolates(test: Node, beside: set[Node], later: set[Node]) -> bool:
    """Whether a branch is left with just the points at which the test's two sides are equal."""
    if test.op not in ("lt", "le"):
        return test.op in ("eq", "ne")
    # 0 < |u| and |u| <= 0 are ways to write u != 0 and u = 0.
    bound, size = test.args if test.op == "lt" else test.args[::-1]
    is_even_power = size.op == "pow" and is_integer(size.args[1] / 2)
    if bound is ZERO and (size.op == "abs" or is_even_power):
        return True
    mirrored = Node(test.op, test.args[::-1])
    return mirrored in beside or (
        test.op == "lt" and not later.isdisjoint([mirrored, Node("le", test.args)])
    )


def _undefined_on(seams: list[Node], value: Node) -> Node:
    for seam in seams:
        while value.op == "where" and value.args[0] is seam:
            value = value.args[2]
        value = where(seam, UNDEFINED, value)
    return value
