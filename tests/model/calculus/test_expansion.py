"""Derivatives against an independent truth: solve for the sources again nearby, and difference."""

import re

import mpmath as mp
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import derivs
from derivs.formula.functions import FUNCTIONS
from derivs.formula.graph import ONE, build, plain, symbol
from derivs.formula.sympy_bridge import to_sympy
from derivs.model.calculus.differentiation import derivative, gradient

QUBITS = derivs.load("qubits")
COUPLED = derivs.Model(
    sources={"s": "(0, 1)", "t": "(0, 1)"},
    parameters={"a": "(0, 1)", "b": "(0, 1)"},
    mixing={"x": "3*s + a*sin(t) + b*s*t", "y": "exp(t) - a*b*s^2"},
)


@pytest.fixture(autouse=True)
def high_precision():
    with mp.workdps(50):
        yield


def value(expression, **point):
    return sympy.lambdify(list(point), expression, "mpmath")(*point.values())


def qubit_mixing(r1, r2, phase, v):
    root = mp.sqrt((1 - r1**2) * (1 - r2**2) * (1 - v**2))
    third = r1**2 * (1 - r2**2) * (1 - v**2) + (1 - r1**2) * r2**2 * v**2
    return [
        r1**2 * r2**2,
        (1 - r1**2) * (1 - r2**2),
        third - 2 * r1 * r2 * root * v * mp.sin(phase),
    ]


def coupled_mixing(s, t, a, b):
    return [3 * s + a * mp.sin(t) + b * s * t, mp.exp(t) - a * b * s**2]


def solved(mixing, observed, start, *parameters):
    def miss(*sources):
        return [g - x for g, x in zip(mixing(*sources, *parameters), observed, strict=True)]

    return list(mp.findroot(miss, start))


def determinant(mixing, sources, *parameters):
    columns = []
    for j in range(len(sources)):
        h = mp.mpf(10) ** -20
        up, down = ([s + d * (i == j) for i, s in enumerate(sources)] for d in (h, -h))
        pairs = zip(mixing(*up, *parameters), mixing(*down, *parameters), strict=True)
        columns.append([(a - b) / (2 * h) for a, b in pairs])
    return mp.det(mp.matrix(columns))


def between(low, high):
    return st.floats(low, high).map(mp.mpf)


H = mp.mpf(10) ** -8
TOTALS = {name: QUBITS.total(name, "v") for name in ("J_g", "Delta_I", "r_1")}
SECOND = QUBITS.total("Delta_I", "v", "v")
PARTIAL = QUBITS.partial("J_g", "v")


@settings(max_examples=15)
@given(between(0.1, 0.45), between(0.55, 0.9), between(-1.2, 1.2), between(0.1, 0.9), st.booleans())
def test_qubit_derivatives_match_solving_again(r1, r2, phase, v, negative):
    v = -v if negative else v
    sources, point = [r1, r2, phase], {"r_1": r1, "r_2": r2, "Delta_I": phase, "v": v}
    up, down = (solved(qubit_mixing, qubit_mixing(*sources, v), sources, v + h) for h in (H, -H))
    moved = determinant(qubit_mixing, up, v + H) - determinant(qubit_mixing, down, v - H)
    held = determinant(qubit_mixing, sources, v + H) - determinant(qubit_mixing, sources, v - H)
    for derived, truth in [
        (TOTALS["J_g"], moved / (2 * H)),
        (PARTIAL, held / (2 * H)),
        (TOTALS["Delta_I"], (up[2] - down[2]) / (2 * H)),
        (TOTALS["r_1"], (up[0] - down[0]) / (2 * H)),
        (SECOND, (up[2] - 2 * phase + down[2]) / H**2),
    ]:
        assert mp.almosteq(value(derived, **point), truth, 1e-9, 1e-9)


MIXED = COUPLED.total("s*t", "a", "b")
BY_OBSERVATION = COUPLED.total("s*t", "y")


@settings(max_examples=10)
@given(*[between(0.1, 0.9)] * 4)
def test_mixed_and_observation_derivatives_of_coupled_sources(s, t, a, b):
    x, y = coupled_mixing(s, t, a, b)

    def product(da=0, db=0, dy=0):
        return mp.fprod(solved(coupled_mixing, [x, y + dy], [s, t], a + da, b + db))

    mixed = (product(H, H) - product(H, -H) - product(-H, H) + product(-H, -H)) / (4 * H**2)
    by_y = (product(dy=H) - product(dy=-H)) / (2 * H)
    assert mp.almosteq(value(MIXED, s=s, t=t, a=a, b=b), mixed, 1e-9, 1e-9)
    assert mp.almosteq(value(BY_OBSERVATION, s=s, t=t, a=a, b=b), by_y, 1e-9, 1e-9)


# The incomplete functions have tests of their own.
@pytest.mark.parametrize("name", [name for name in FUNCTIONS if not re.search("inc|lower", name)])
def test_each_functions_slope_matches_a_difference(name):
    x, ordered = symbol("x"), name.startswith(("polygamma", "bessel"))
    node = build(name, *[x, 1 + x**2][: FUNCTIONS[name].arity])
    node = build(name, 2, x) if ordered else node
    f, slope = (
        sympy.lambdify("x", to_sympy(n), "mpmath") for n in (node, derivative(node, {"x": ONE}))
    )
    points = [mp.mpf(p) / 10 for p in (-17, -4, 3, 16)]
    real = [p for p in points if mp.im(f(p)) == 0 and mp.isfinite(f(p))]
    assert real
    for p in real:
        assert mp.almosteq(slope(p), (f(p + H) - f(p - H)) / (2 * H), 1e-10, 1e-10)


def test_reverse_mode_ignores_a_branch_that_is_not_taken():
    model = derivs.Model(parameters={"a": "real", "b": "real"})
    f = model.expand("Piecewise((b*sqrt(a), a > 0), (a*b^2, True))")
    assert [value(to_sympy(g), a=-2, b=3) for g in gradient(f, ["a", "b"])] == [9, -12]


@pytest.mark.parametrize(
    "formula",
    [
        "Piecewise((log(y), Eq(k, 0)), ((y^k - 1)/k, True))",
        "Piecewise(((y^k - 1)/k, Ne(k, 0)), (log(y), True))",
        "Piecewise(((y^k - 1)/k, k > 0), ((y^k - 1)/k, k < 0), (log(y), True))",
    ],
)
def test_a_branch_for_one_point_never_gives_a_wrong_slope(formula):
    model = derivs.Model(parameters={"k": "real", "y": "(0, oo)"})
    for slope in (model.partial(formula, "k"), to_sympy(gradient(model.expand(formula), ["k"])[0])):
        assert slope.subs({"k": 0, "y": 2}) in (sympy.nan, sympy.log(2) ** 2 / 2)
        assert slope.subs({"k": 1, "y": 2}).equals(2 * sympy.log(2) - 1)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("slope(a^2)", "3*a^4"),
        ("cube'(2*a)", "12*a^2"),
        ("at(2, a)", "2*b + a"),
        ("D(z)", "b"),
        ("partial(z^2, a^2)", "b^2"),
        ("partial(cube(a), a, 2)", "6*a"),
        ("partial(g(a^2, b), a) - 2*a*g[1, 0](a^2, b)", "0"),
    ],
)
def test_defined_and_arbitrary_functions(formula, expected):
    model = derivs.Model(
        parameters={"a": "(0, oo)", "b": "real"},
        functions=["g(u, w)"],
        define={
            "z": "a*b",
            "cube(u)": "u^3",
            "slope(u)": "partial(cube(u), u)",
            "at(a, u)": "z + u",
            "D(f)": "partial(f, a)",
        },
    )
    assert sympy.expand(to_sympy(plain(model.expand(formula))) - sympy.sympify(expected)) == 0


def test_a_source_density_gives_its_score():
    model = derivs.load("tests/models/qubits-normal.toml")
    score = to_sympy(model.expand("score(Delta_I, v)"))
    assert sympy.simplify(score - sympy.sympify("(v - mu)/sigma**2")) == 0


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("total(J_g, r_1)", "no total derivative by the source"),
        ("partial(L, Delta_I)", "a value for each sample"),
        ("partial(J_g, level)", "not a variable"),
        ("partial(besseli(v, r_1), v)", "by its argument `order`"),
        ("partial(besselke(v, r_1), v)", "by its argument `order`"),
        ("polygamma(v, r_1)", "whole number"),
        ("score(v, r_1)", "not a declared source"),
    ],
)
def test_derivatives_without_a_meaning_are_refused(formula, cause):
    with pytest.raises(derivs.InputError, match=cause):
        QUBITS.expand(formula)


def test_a_branch_inside_a_condition_keeps_its_index_bound():
    ties = "sum(Piecewise((1, Eq(x[i], a)), (0, True)), i)"
    model = derivs.Model(
        sizes=["n"],
        parameters={"x": "real[n]", "a": "real"},
        define={"f": f"Piecewise((a^2, {ties} + a > 0), (a, True))"},
    )
    assert not model.expand("partial(f, a)").free
