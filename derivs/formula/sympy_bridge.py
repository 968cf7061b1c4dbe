"""Between the graph and SymPy's expressions, in both directions."""

import operator
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import Any

import sympy
from sympy.core.function import AppliedUndef

from derivs.errors import InputError
from derivs.formula import builtins
from derivs.formula.floats import exact
from derivs.formula.functions import FUNCTIONS, sqrt, unfold
from derivs.formula.graph import (
    ONE,
    Node,
    add_all,
    build,
    fold,
    multiply_all,
    number,
    plain,
    symbol,
)
from derivs.formula.scope import Scope

_TO_SYMPY: dict[str, Callable[..., Any]] = {
    **{op: getattr(operator, op) for op in ("add", "sub", "mul", "neg", "pow")},
    **{"div": operator.truediv, "lt": sympy.Lt, "le": sympy.Le, "eq": sympy.Eq, "ne": sympy.Ne},
    **{"and": sympy.And, "or": sympy.Or, "not": sympy.Not},
    **{"sum": sympy.Function("sum"), "mean": sympy.Function("mean")},
    **{name: getattr(sympy, f.sympy) for name, f in FUNCTIONS.items() if f.sympy},
    "where": lambda condition, a, b: sympy.Piecewise(
        (a, condition), *(b.args if b.is_Piecewise else [(b, True)])
    ),
}
_CONSTANTS = {"pi": sympy.pi, "undefined": sympy.nan, "true": sympy.true, "false": sympy.false}
_RELATIONS = {"<": "lt", "<=": "le", ">": "lt", ">=": "le", "==": "eq", "!=": "ne"}


def to_sympy(root: Node, real: bool | None = None) -> Any:
    """An expanded graph as a SymPy expression, in plain symbols unless `real`."""

    def convert(node: Node, args: list[Any]) -> Any:
        if node.op == "number":
            return sympy.Rational(node.value.numerator, node.value.denominator)
        if node.op == "symbol":
            return sympy.Symbol(node.value, real=real)
        if node.op == "call":
            name, orders = node.value
            result = sympy.Function(name)(*args)
            if not any(orders):
                return result
            formal = [sympy.Dummy() for _ in args]
            derivative = result.func(*formal).diff(*zip(formal, orders, strict=True))
            return derivative.subs(list(zip(formal, args, strict=True)))
        return _CONSTANTS[node.op] if node.op in _CONSTANTS else _TO_SYMPY[node.op](*args)

    return fold(unfold(exact(plain(root)), keep=_TO_SYMPY), convert)


def from_sympy(expression: Any, scope: Scope) -> Node:
    """A SymPy expression or relation as a graph. Symbols and functions are matched by name."""
    known: dict[Any, Node] = {}

    def convert(e: Any) -> Node:
        # A Float can equal a Rational of another meaning, so the type is part of the key.
        if (type(e), e) not in known:
            known[type(e), e] = _node(e, convert, scope)
        return known[type(e), e]

    return convert(expression)


def _node(e: Any, convert: Callable[[Any], Node], scope: Scope) -> Node:
    if e.is_Rational:
        return number(Fraction(e.p, e.q))
    if e.is_Float:
        return Node("float", value=float(e))
    if e.is_Symbol:
        if e.name not in scope.roles:
            raise builtins.unknown_name(e.name, scope)
        return symbol(e.name)
    if e.is_Atom or isinstance(e, sympy.logic.boolalg.BooleanAtom):
        if str(e) not in builtins.CONSTANTS:
            raise InputError(f"`{e}` is not a real number", "Use finite, real values.")
        return builtins.CONSTANTS[str(e)]
    if e.is_Add:
        return add_all(sorted(map(convert, e.args), key=lambda term: term.op == "neg"))
    if e.is_Mul or (e.is_Pow and _is_reciprocal(e)):
        coefficient, rest = e.as_coeff_Mul(rational=True)
        parts = sympy.Mul.make_args(rest)
        above = [convert(f) for f in parts if not _is_reciprocal(f)]
        below = [_power(convert(f.base), convert(-f.exp)) for f in parts if _is_reciprocal(f)]
        return multiply_all([number(coefficient.p), *above]) / multiply_all(
            [number(coefficient.q), *below]
        )
    if e.is_Pow:
        return _power(convert(e.base), convert(e.exp))
    if e.is_Relational:
        sides = e.args[::-1] if e.rel_op.startswith(">") else e.args
        return builtins.operation(_RELATIONS[e.rel_op], *map(convert, sides))
    if isinstance(e, sympy.Piecewise):
        return builtins.piecewise([(convert(value), convert(test)) for value, test in e.args])
    if isinstance(e, sympy.Derivative):
        return reduce(lambda f, by: build("partial", f, convert(by)), e.variables, convert(e.expr))
    if isinstance(e, sympy.Heaviside):
        return builtins.piecewise(
            [(convert(value), convert(test)) for value, test in e.rewrite(sympy.Piecewise).args]
        )
    # SymPy's own functions keep their meaning even if the model declares that name.
    visible = scope if isinstance(e, AppliedUndef) else Scope()
    return builtins.apply(type(e).__name__, [convert(a) for a in e.args], visible)


def _is_reciprocal(e: Any) -> bool:
    return bool(e.is_Pow and e.exp.is_Rational and e.exp < 0)


def _power(base: Node, exponent: Node) -> Node:
    return sqrt(base) if exponent is ONE / 2 else base**exponent
