from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from real_values import Unsure, differ, real_value
from strategies import formulas

from derivs import Model
from derivs.formula.balls import Missing, evaluate, holds, to_fraction
from derivs.formula.points import sample_points, simplest_between

fractions = st.fractions(-3, 3, max_denominator=12)


@settings(max_examples=150)
@given(formulas(), fractions, fractions)
def test_values_and_domains_agree_with_mpmath(formula, x, y):
    point = {"x": x, "y": y}
    try:
        truth = real_value(formula, point)
    except Unsure:
        assume(False)
    value = evaluate(formula, point, 400)
    assert (value is Missing.UNDEFINED) == (truth is None)
    if truth is not None:
        assert not differ(truth, to_fraction(value))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x^x", Missing.UNDEFINED),
        ("log(x)^0", Missing.UNDEFINED),
        ("sign(1/x)", Missing.UNDEFINED),
        ("atan2(x, x)", Missing.UNDEFINED),
        ("gamma(x - 2)", Missing.UNDEFINED),
        ("tan(x + pi/2)", Missing.UNDEFINED),
        ("partial(log(x - 1), x)", Missing.UNDEFINED),
        ("1/(sqrt(2)^2 - 2)", Missing.UNKNOWN),
        ("partial(abs(x), x)", Missing.UNKNOWN),
        ("partial(sqrt(x^4), x)", Missing.UNKNOWN),
        ("(sqrt(2)^2 - 2)^2", 0),
        ("(x - 2)^(x + 3)", -8),
        ("Piecewise((1/x, x > 0), (5, True))", 5),
    ],
)
def test_undefined_is_told_from_too_wide(text, expected):
    value = evaluate(Model(parameters={"x": "real"}).expand(text), {"x": Fraction(0)})
    assert value is expected if isinstance(expected, Missing) else value.contains(expected)


def test_threads_keep_their_own_precision():
    formula = Model().expand("exp(sin(exp(cos(1/3))))")
    precisions = [64, 2000] * 100
    with ThreadPoolExecutor(4) as pool:
        values = pool.map(lambda bits: evaluate(formula, {}, bits), precisions)
    assert all(abs(v.rel_accuracy_bits() - p) < 20 for v, p in zip(values, precisions, strict=True))


@pytest.mark.parametrize(
    "assumptions",
    [
        ["abs(x - y) < 1e-9"],
        ["x > 1e20"],
        ["x < y", "y < 1e-6"],
        ["Eq(x + 3*y, 1)"],
        ["y > 3.1415"],
    ],
)
def test_points_are_found_in_narrow_domains(assumptions):
    domain = Model(parameters={"x": "real", "y": "(0, pi)"}, assume=assumptions).domain
    points = list(sample_points(domain, 2))
    assert points == list(sample_points(domain, 2))
    assert len(points) == 2
    assert all(holds(domain.condition, point, 512) for point in points)


@given(fractions, st.fractions(Fraction(1, 50), 2, max_denominator=50))
def test_the_simplest_fraction_has_the_least_denominator(low, width):
    found = simplest_between(low, low + width)
    assert low < found < low + width
    for q in range(1, found.denominator):
        assert Fraction(low * q // 1 + 1, q) >= low + width
