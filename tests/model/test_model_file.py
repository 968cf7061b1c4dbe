import pickle

import pytest
import sympy

import derivs
from derivs.errors import LimitError

X = '[parameters]\nx = "real"\n'
MIXED = '[sources]\ns = "real"\nt = "real"\n[parameters]\na = "(0, 1)"\n[mixing]\nx = "s + a*t"\n'


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ('[parameter]\nx = "real"', "", "Did you mean `parameters`"),
        ('[parameters]\nx = "(1, 0)"', "[parameters] x", "is empty"),
        ('[parameters]\nx = "(0, -oo)"', "[parameters] x", "is empty"),
        ('[parameters]\nx = "positive"', "[parameters] x", "not a domain"),
        ('[parameters]\ny = "real"\nx = "(0, y)"', "[parameters] x", "assume"),
        ('[parameters]\n"x y" = "real"', "[parameters] x y", "not a name"),
        (X + 'assume = ["x > 0"]', "[parameters] assume", "above the first header"),
        ('assume = ["x + 1"]\n' + X, "assume, item 1", "not a condition"),
        (X + '[data]\nx = "real"', "[data] x", "also declared"),
        (X + "[define]\na = 'b'\nb = 'a + x'", "[define]", "cycle"),
        (X + "[define]\n'f(u)' = 'f(u - 1)'", "[define] f", "cycle"),
        (X + "[define]\na = '2*xx'", "[define] a, column 3", "Did you mean `x`"),
        (X + "[define]\na = '(x + 1'", "[define] a, column 1", "never closed"),
        (X + "[define]\na = '2x'", "[define] a, column 2", "operator is missing"),
        (X + "[define]\na = 'zeta(x)'", "[define] a", "`zeta` is not a function"),
        (X + "[define]\na = '__import__(\"os\")'", "[define] a", "Python code"),
        (X + "[define]\na = '9^9^9^9'", "[define] a", "digits"),
        (X + '[define]\na = "$\\frac{x}{2}$"', "[define] a", "single quotes"),
        (X + '[define]\na = "$\\sqrt{x}$"', "line 4", "single quotes"),
        (MIXED, "[mixing]", "1 observations for 2 sources"),
        (MIXED + "y = 'jacobian()'", "[mixing] y", "cycle"),
        (MIXED + "y = 'x + t'", "[mixing] y", "depends on `x`"),
        (MIXED + "y = '2*s + 2*a*t'", "[mixing]", "Jacobian"),
        (MIXED + "y = 's'\n[inverse]\ns = 'y'\nt = '(x + s)/a'", "[inverse] t", "does not undo"),
        (
            MIXED + "y = 't^2'\n[inverse]\nt = 'sqrt(y)'\ns = 'x - a*t'",
            "[inverse] t",
            "does not undo",
        ),
    ],
)
def test_a_bad_file_names_the_place_the_cause_and_a_remedy(text, place, cause, tmp_path):
    path = tmp_path / "model.toml"
    path.write_text(text)
    with pytest.raises(derivs.InputError) as caught:
        derivs.load(path)
    assert caught.value.place.startswith(f"{path}, {place}".rstrip(", "))
    assert cause in str(caught.value)
    assert caught.value.remedy


def test_a_missing_model_suggests_a_bundled_one():
    with pytest.raises(derivs.InputError, match="Did you mean `qubits`"):
        derivs.load("qubit")


def test_a_long_chain_of_definitions_loads_in_any_order():
    define = {f"a{i}": f"a{i - 1} + x" for i in range(2000, 0, -1)} | {"a0": "x"}
    assert derivs.Model(parameters={"x": "real"}, define=define).partial("a2000", "x") == 2001


def test_definitions_that_double_are_refused_quickly():
    define = {f"f{i}(u)": f"f{i - 1}(sin(u)) + f{i - 1}(cos(u))" for i in range(1, 40)}
    with pytest.raises(LimitError):
        derivs.Model(parameters={"x": "real"}, define=define | {"f0(u)": "u", "y": "f39(x)"})


def test_a_declared_name_wins_over_a_built_in_one():
    model = derivs.Model(parameters=dict.fromkeys(["gamma", "lambda", "E", "pi"], "real"))
    assert model.partial("gamma*lambda*E*pi*e", "E") == sympy.E * sympy.prod(
        sympy.symbols("gamma lambda pi")
    )


def test_sympy_input_and_pickling():
    s, a = sympy.symbols("s a", positive=True)
    model = derivs.Model(
        sources={s: sympy.Interval.open(0, sympy.oo)},
        parameters={a: sympy.S.Reals},
        mixing={"x": 0.5 * s * sympy.exp(a)},
    )
    assert pickle.loads(pickle.dumps(model)).total(s**2, a) == sympy.sympify("-2*s**2")
