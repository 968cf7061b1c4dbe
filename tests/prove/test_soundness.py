"""Random claims, with the truth from mpmath."""

from contextlib import suppress
from fractions import Fraction
from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st
from real_values import Unsure, differ, real_value, side
from strategies import formulas

from derivs import Model
from derivs.errors import InputError
from derivs.formula.balls import holds
from derivs.formula.functions import absolute, cos, exp, log, sign, sin, sqrt
from derivs.formula.graph import build, contains, postorder, substitute, symbol, where
from derivs.prove.decision import decide, possible_signs, proves

x, y = symbol("x"), symbol("y")
MODELS = [
    Model(parameters={"x": "real", "y": "real"}),
    Model(parameters={"x": "[0, 1]", "y": "(0, oo)"}),
    Model(parameters={"x": "(-2, 2)", "y": "[-1, 3]"}, assume=["x < y"]),
]
GRID = [Fraction(n, 14) for n in (-41, -14, -9, 0, 3, 7, 14, 19, 28, 37)]
TRUE_REWRITES = [
    lambda u: log(exp(u)),
    lambda u: sign(u) * absolute(u),
    lambda u: u * (sin(x) ** 2 + cos(x) ** 2),
    lambda u: (u * (1 + y**2) + x) / (1 + y**2) - x / (y**2 + 1),
    lambda u: build("max", u, 0) + build("min", u, 0),
    lambda u: build("sinh", build("asinh", u)),
    lambda u: where(u < 0, -sqrt(u**2), u),
]
# Each is right on part of the line, at the least.
CHANGES = [
    lambda u: sqrt(u**2),
    lambda u: exp(log(u)),
    lambda u: build("asin", sin(u)),
    lambda u: build("atan", build("tan", u)),
    lambda u: build("min", u, 2),
    lambda u: u * sign(x) ** 2,
    lambda u: where(build("eq", x, y), 1, u),
    lambda u: u + Fraction(1, 10**20),
]
models, small = st.sampled_from(MODELS), formulas(max_leaves=4)


def changed(formula, change, index):
    parts = [n for n in postorder(formula) if n.op not in ("lt", "number")] or [formula]
    part = parts[index % len(parts)]
    return substitute(formula, {part: change(part)})


def points(model):
    grid = ({"x": a, "y": b} for a, b in product(GRID, GRID))
    return [point for point in grid if holds(model.domain.condition, point)]


@given(models, small, st.sampled_from(TRUE_REWRITES), st.integers(0, 20))
def test_a_true_rewrite_is_never_refuted(model, formula, rewrite, index):
    with suppress(InputError):
        assert decide(formula, changed(formula, rewrite, index), model.domain).status != "refuted"


@settings(max_examples=80)
@given(models, small, st.sampled_from(CHANGES), st.integers(0, 20))
def test_a_change_of_value_is_never_proved(model, formula, change, index):
    other = changed(formula, change, index)
    if proves(formula, other, model.domain):
        for point in points(model):
            with suppress(Unsure):
                a, b = real_value(formula, point), real_value(other, point)
                assert a is None or b is None or not differ(a, b)
                generic = (
                    all(c.denominator == 14 for c in point.values()) and point["x"] != point["y"]
                )
                assert (a is None) == (b is None) or not generic


@settings(max_examples=30)
@given(models, small, st.sampled_from(CHANGES), st.integers(0, 20))
def test_a_counterexample_is_one(model, formula, change, index):
    other = changed(formula, change, index)
    with suppress(InputError, Unsure):
        found = decide(formula, other, model.domain).counterexample
        if found and not any("pi" in c or "(" in c for c in found.point.values()):
            point = {name: Fraction(c) for name, c in found.point.items()}
            a, b = real_value(formula, point), real_value(other, point)
            assert (a is None, b is None) == (found.left == "undefined", found.right == "undefined")
            assert a != b


@settings(max_examples=40)
@given(models, formulas(max_leaves=3).filter(lambda f: contains(f, "symbol")))
def test_no_sign_that_occurs_is_ruled_out(model, formula):
    signs = possible_signs(formula, model.domain)
    for point in points(model):
        with suppress(Unsure):
            value = real_value(formula, point)
            assert value is None or side(value) in signs
