"""Hypothesis strategies for random formulas, as graphs."""

from fractions import Fraction

from hypothesis import strategies as st

from derivs.errors import LimitError
from derivs.formula.graph import PI, build, number, symbol, where

SMOOTH = ("exp", "sin", "cos", "atan", "tanh", "sinh", "erf", "sigmoid", "softplus")
PARTIAL = ("log", "sqrt", "asin", "tan", "loggamma", "atanh")
KINKED = ("abs", "sign")

numbers = st.sampled_from([1, 2, 3, -1, -2, 5, Fraction(1, 2), Fraction(-3, 4)]).map(number)
exponents = st.sampled_from([2, 3, -1, -2, Fraction(1, 2), Fraction(1, 3)]).map(number)


def _power(base, exponent):
    try:
        return base**exponent
    except LimitError:
        return base


def formulas(names=("x", "y"), functions=SMOOTH + PARTIAL + KINKED, branches=True, max_leaves=8):
    """Formulas in `names`, which may be undefined in places. `branches` adds max, min and where."""
    symbols = st.sampled_from([symbol(name) for name in names])
    binary = ["add", "sub", "mul", "div", *(["max", "min"] if branches else [])]

    def extend(inner):
        options = [
            st.builds(build, st.sampled_from(binary), inner, inner),
            st.builds(build, st.sampled_from(["neg", *functions]), inner),
            st.builds(_power, inner, exponents),
        ]
        if branches:
            options.append(
                st.builds(lambda x, c, a, b: where(x < c, a, b), symbols, numbers, inner, inner)
            )
        return st.one_of(options)

    return st.recursive(
        st.one_of(symbols, symbols, numbers, st.just(PI)), extend, max_leaves=max_leaves
    )
