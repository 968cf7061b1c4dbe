"""Claims on implicit functions. The true ones are textbook results, worked out by hand."""

import math
from pathlib import Path

import mpmath
import pytest
import sympy

import derivs
from derivs import InputError, Model
from derivs.prove.decision import decide

CASES = sorted((Path(__file__).parents[2] / "cases" / "implicit").glob("*/*.toml"))
POSITIVE = "(0, oo)"


def implicit(parameters, unknowns, *equations, **keys):
    def table(given):
        return dict.fromkeys(given.split(), "real") if isinstance(given, str) else given

    numbered = {f"e{k}": equation for k, equation in enumerate(equations, 1)}
    return Model(parameters=table(parameters), unknowns=table(unknowns), equations=numbered, **keys)


def kepler():
    return implicit({"e": "[0, 1)", "M": "real"}, "E", "E - e*sin(E) = M")


def tangle():
    return implicit("x", "y", "sin(x*y) + exp(y) = x^2 + 2")


def ridge():
    return implicit(
        {"X": "real[n, p]", "y": "real[n]", "k": POSITIVE},
        {"b": "real[p]"},
        "partial(L, b) = 0",
        sizes=["n", "p"],
        define={"r": "y - X @ b", "L": "r @ r + k*(b @ b)"},
    )


def gamma_profile():
    return implicit(
        {"b": POSITIVE},
        {"a": POSITIVE},
        "partial(L, a) = 0",
        data={"y": POSITIVE},
        define={"L": "sum((a - 1)*log(y) - y/b - a*log(b) - loggamma(a))"},
    )


def logistic():
    return implicit(
        {"k": POSITIVE},
        {"b": "real[p]"},
        "partial(L, b) = 0",
        sizes=["p"],
        data={"x": "real[p]", "y": "binary"},
        define={"L": "sum(y*(x @ b) - log(1 + exp(x @ b))) - k*(b @ b)/2"},
    )


def least_risk():
    keys = {"data": {"y": "real"}, "laws": {"y": "normal(m, 1)"}}
    return implicit("m", "u", "partial(expect((y - u)^2 + u^2), u) = 0", **keys)


# A model, what is asked for, the right answer and a wrong one.
CLAIMS = [
    (kepler, "total(E, M, M)", "-e*sin(E)/(1 - e*cos(E))^3", "-e*sin(E)/(1 - e*cos(E))^2"),
    (kepler, "e*total(E, e)", "(E - M)/(1 - e*cos(E))", "(E + M)/(1 - e*cos(E))"),
    (tangle, "total(y, x)", "(2*x - y*cos(x*y))/(x*cos(x*y) + x^2 + 2 - sin(x*y))", "2*x/exp(y)"),
    (lambda: implicit("x", "y", "x^2 + y^2 = 1"), "total(y, x, x)", "-1/y^3", "-1/y^2"),
    (
        lambda: implicit("x a", "y", "x^3 + y^3 = 3*a*x*y"),
        "total(y, x, x)",
        "-2*a^3*x*y/(y^2 - a*x)^3",
        "2*a^3*x*y/(y^2 - a*x)^3",
    ),
    (
        lambda: implicit({"x": POSITIVE}, {"y": POSITIVE}, "x^y = y^x"),
        "total(y, x)",
        "y*(x*log(y) - y)/(x*(y*log(x) - x))",
        "y*(x*log(y) + y)/(x*(y*log(x) + x))",
    ),
    (
        lambda: implicit("x y", {"r": POSITIVE, "t": "real"}, "x = r*cos(t)", "y = r*sin(t)"),
        "total(t, x)",
        "-y/(x^2 + y^2)",
        "-1/y",
    ),
    (
        lambda: implicit({"b": POSITIVE, "h": "real"}, "m", "m = tanh(b*(m + h))"),
        "total(m, h)",
        "b*(1 - m^2)/(1 - b*(1 - m^2))",
        "b*(1 - m^2)",
    ),
    (
        lambda: implicit({"p": "(0, 1)"}, "z", "Phi(z) = p"),
        "total(z, p, p)",
        "z/phi(z)^2",
        "z/phi(z)",
    ),
    (
        lambda: implicit("x", "y", "F(x, y) = 0", functions=["F(u, w)"]),
        "total(y, x)",
        "-F[1, 0](x, y)/F[0, 1](x, y)",
        "F[1, 0](x, y)/F[0, 1](x, y)",
    ),
    (
        lambda: implicit(
            {"w": POSITIVE, "p": POSITIVE, "q": POSITIVE},
            {"x": POSITIVE, "y": POSITIVE, "m": "real"},
            "partial(L, x) = 0",
            "partial(L, y) = 0",
            "partial(L, m) = 0",
            define={"U": "log(x) + 2*log(y)", "L": "U + m*(w - p*x - q*y)"},
        ),
        "total(U, p)",
        "-m*x",
        "-m",
    ),
    (gamma_profile, "total(a, b)", "-1/(b*trigamma(a))", "1/(b*trigamma(a))"),
    (
        gamma_profile,
        "total(L, b, b)",
        "partial(L, b, b) - partial(L, a, b)^2/partial(L, a, a)",
        "partial(L, b, b)",
    ),
    (
        lambda: implicit({"c": POSITIVE}, "m", "sum(tanh((y - m)/c)) = 0", data={"y": "real"}),
        "total(sum(log(cosh((y - m)/c))), c)",
        "-sum(y*tanh((y - m)/c))/c^2",
        "sum(y*tanh((y - m)/c))/c^2",
    ),
    (least_risk, "total(expect((y - u)^2), m)", "u", "2*u"),
    (logistic, "total(L, k)", "-b @ b/2", "b @ b/2"),
    (ridge, "total(L, k)", "b @ b", "2*b @ b"),
    (ridge, "total(b, k)", "-inv(X.T @ X + k*eye(p)) @ b", "-b/k"),
    (ridge, "total(b, y)", "inv(X.T @ X + k*eye(p)) @ X.T", "X.T/k"),
    (
        lambda: implicit(
            {"A": "real[n, n]", "c": "real[n]"}, {"x": "real[n]"}, "A @ x = c", sizes=["n"]
        ),
        "total(c @ x, A)",
        "-outer(inv(A).T @ c, x)",
        "-outer(inv(A) @ c, x)",
    ),
]


@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_case_gets_the_verdict_of_its_folder(path):
    for verdict in derivs.check(path):
        if path.parent.name == "true":
            assert verdict
        else:
            assert (verdict.status, verdict.diagnosis.kind) == ("refuted", "partial-for-total")
            assert derivs.check(path, verdict.correction)


@pytest.mark.parametrize(("make", "asked", "right", "wrong"), CLAIMS, ids=[c[1] for c in CLAIMS])
def test_the_right_answer_is_proved_and_the_wrong_one_refuted(make, asked, right, wrong):
    model = make()
    for answer, status in ((right, "proved"), (wrong, "refuted")):
        sides = model.comparable(f"{asked} = {answer}").args
        assert decide(*sides, model.domain).status == status


def test_a_counterexample_is_exact_if_a_parameter_can_be_solved_for():
    point = derivs.check(kepler(), "total(E, e) = sin(E)").counterexample
    e, mean, eccentric = (sympy.sympify(point[name]) for name in "eME")
    assert sympy.simplify(eccentric - e * sympy.sin(eccentric) - mean) == 0


def test_another_counterexample_lies_on_the_equations_to_every_digit():
    point = derivs.check(tangle(), "total(y, x) = 2*x/exp(y)").counterexample
    with mpmath.workdps(50):
        x, y = (mpmath.mpf(sympy.Rational(point[name])) for name in "xy")
        assert abs(mpmath.sin(x * y) + mpmath.exp(y) - x**2 - 2) < 1e-28


def test_a_claim_apart_from_the_equations_gives_their_variables_no_values():
    verdict = derivs.check(implicit("a b", "u", "u = a + 1"), "b^2 = b")
    assert [*verdict.counterexample] == ["b"]


def test_every_branch_counts():
    circle = implicit("x", "y", "x^2 + y^2 = 1")
    assert derivs.check(circle, "total(y, x) = -x/sqrt(1 - x^2)").status == "refuted"
    upper = implicit("x", {"y": POSITIVE}, "x^2 + y^2 = 1")
    assert derivs.check(upper, "total(y, x) = -x/sqrt(1 - x^2)")


def test_a_branch_on_which_the_solved_variable_drops_out_counts():
    crossing = implicit("a", "u", "u*(u - a) = 0")
    assert derivs.check(crossing, "u = a").status == "refuted"
    assert derivs.check(crossing, "u = 0").status == "refuted"


def test_nothing_is_proved_where_the_equations_leave_a_side_undefined():
    model = implicit("a", "u", "u = a")
    assert derivs.check(model, "(u - a)/(u - a) = 1").status == "undecided"


def test_a_side_of_an_equation_is_put_for_the_other_inside_an_inverse():
    model = implicit(
        {"S": "positive_definite[q, q]"}, {"R": "positive_definite[q, q]"}, "R @ R = S", sizes=["q"]
    )
    assert derivs.check(model, "partial(logdet(S), S) = inv(R @ R)")
    assert derivs.check(model, "partial(logdet(S), S) = inv(R)").status == "refuted"


@pytest.mark.parametrize(
    "printed", [r"\frac{\partial E}{\partial M}", r"\frac{dE(M)}{dM}", r"E'(M)"]
)
def test_a_printed_derivative_of_a_bare_unknown_is_total(printed):
    assert derivs.check(kepler(), rf"${printed} = \frac{{1}}{{1 - e \cos E}}$")


def test_explain_follows_the_paths_through_an_unknown():
    assert "e ───▶ E ─" in repr(derivs.explain(kepler(), "cos(E)", "e"))
    assert "stationary in a" in repr(derivs.explain(gamma_profile(), "L", "b"))


@pytest.mark.parametrize(
    ("unknowns", "equations", "cause"),
    [
        ("u", [], r"no \[equations\]"),
        ("u w", ["u + w = a"], "1 equalities, and the unknowns have 2"),
        ("u w", ["u + w = a", "exp(u + w) = b"], "identically zero"),
        ("u", ["a = b"], "none holds the unknown `u`"),
        ("u", ["u - a"], "not one equation"),
        ("u", ["u^2 + a^2 = -1"], "no solution"),
        ("u", ["total(u, a) = 1"], "cycle"),
        ({"u": "count"}, ["u = a"], "whole numbers"),
    ],
)
def test_equations_that_determine_nothing_are_refused(unknowns, equations, cause):
    with pytest.raises(InputError, match=cause):
        derivs.check(implicit("a b", unknowns, *equations), "a = a")


@pytest.mark.parametrize(
    ("claim", "cause"),
    [("total(M, E) = 0", "by the unknown"), ("at(total(E, M), e, 0) = 1", "another value")],
)
def test_a_claim_cannot_move_an_unknown_off_its_equations(claim, cause):
    assert cause in derivs.check(kepler(), claim).detail


def test_an_equation_for_one_sample_allows_no_sum():
    model = implicit("a", "u", "u + u^3 = a*y", data={"y": "real"})
    assert derivs.check(model, "total(u, a) = y/(1 + 3*u^2)")
    assert derivs.check(model, "sum(u*y) = u*sum(y)").status == "error"


def test_a_profile_likelihood_is_checked_and_computed_but_not_fitted():
    loglik = "-log(s) - (y - m)^2/(2*s^2)"
    model = implicit(
        "m", {"s": POSITIVE}, "partial(loglik(), s) = 0", data={"y": "real"}, loglik=loglik
    )
    assert derivs.check(model, "total(loglik(), m) = mean(y - m)/mean((y - m)^2)")
    data = {"y": [1.0, 2.0, 4.0]}
    value, gradient = derivs.likelihood(model, data)([0.5])
    variance = (0.5**2 + 1.5**2 + 3.5**2) / 3
    assert (value, gradient[0]) == pytest.approx(
        (-math.log(variance) / 2 - 0.5, 5.5 / 3 / variance)
    )
    with pytest.raises(InputError, match="unknowns"):
        derivs.fit(model, data)


GAS = {"T": POSITIVE, "V": POSITIVE, "R": POSITIVE}


@pytest.mark.parametrize(
    "claim",
    [
        "partial(H, T, fixed(P, R)) - partial(U, T, fixed(V)) = R",
        "partial(P, V, fixed(S, R)) = -5*P/(3*V)",
        "partial(V, T, fixed(P))*partial(T, P, fixed(V))*partial(P, V, fixed(T)) = -1",
        "partial(S, P, fixed(T, R)) = -partial(V, T, fixed(P))",
        "partial(V, T, T, fixed(S)) = 15*V/(4*T^2)",
        "partial(log(V), T, fixed(P)) = 1/T",
        r"$\left(\frac{\partial T}{\partial P}\right)_{H, R} = 0$",
    ],
)
def test_thermodynamic_identities_are_proved(claim):
    define = {"P": "R*T/V", "U": "3*R*T/2", "H": "U + P*V", "S": "R*log(V*T^(3/2))"}
    assert derivs.check(Model(parameters=GAS, define=define), claim)


def test_what_is_fixed_may_be_an_unknown_or_an_array():
    gas = implicit({"T": POSITIVE, "P": POSITIVE}, {"V": POSITIVE}, "P*V^3 + V = T")
    assert derivs.check(gas, "partial(V, T, fixed(P)) = 1/(3*P*V^2 + 1)")
    assert derivs.check(gas, "partial(P, T, fixed(V)) = 1/V^3")
    scaled = Model(
        sizes=["p"], parameters={"s": POSITIVE, "z": "real[p]"}, define={"x": "s*z", "f": "z @ z"}
    )
    assert derivs.check(scaled, "partial(f, s, fixed(x)) = -2*f/s")


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("partial(R*V, T, fixed(R*T/V))", "any of `R`, `V` could give way"),
        ("partial(3*R*T/2, T, fixed(R*T/V))", "any of `R`, `V` could give way"),
        ("partial(V, T, fixed(T))", "both moves and is fixed"),
        ("partial(V, T, fixed(T^2))", "no variable is left"),
        ("partial(V, T, fixed(2))", "constant"),
        ("fixed(V)", "no meaning here"),
    ],
)
def test_a_doubtful_fixed_is_refused(formula, cause):
    assert cause in derivs.check(Model(parameters=GAS), f"{formula} = 1").detail


def test_a_constant_that_gives_way_refutes_nothing():
    gas = Model(parameters=GAS, define={"P": "R*T/V", "U": "R^2*T"})
    verdict = derivs.check(gas, "partial(U, T, fixed(P)) = R^2")
    assert verdict.status == "error" and "any of `R`, `V` could give way" in verdict.detail
    assert derivs.check(gas, "partial(U, T, fixed(P, R)) = R^2")
    assert derivs.check(gas, "partial(U, T, fixed(P)) = 2*R^2").status == "refuted"
