"""`derivs.kernel` and the generated functions: shapes, names, sums and domains."""

import math
import pickle
from ctypes import c_double, c_size_t

import numpy as np
import pytest
from derivs_kernels import qubits
from emit_targets import c_library, jax, module, truth
from hypothesis import given, settings
from hypothesis import strategies as st

import derivs
from derivs.compiled.kernels import fuse

X = np.array([1.0, 2.0, 4.0])
KEYS = {"data": {"x": "real", "y": "real"}, "parameters": {"a": "(0, oo)"}, "functions": ["f(u)"]}
MODEL = derivs.Model(**KEYS)


def both(formula):
    return derivs.kernel(MODEL, formula), module(derivs.Model(**KEYS, kernels={"k": formula}))["k"]


@pytest.mark.parametrize(
    ("formula", "true"),
    [
        ("partial(a*x^2, x, x)", [6.0, 6.0, 6.0]),
        ("x + 0*a", X),
        ("partial(sum(a^2 + x), a, a)", 6.0),
        ("partial(mean(a + x), a, a)", 0.0),
        ("mean(a*x + log(a))", 7 + np.log(3)),
        ("x - a*mean(x)", X - 7),
        ("sum((x - mean(x))^2)/a", 14 / 9),
        ("x^(-a)", X**-3),
        ("partial(log(x - 2.5), x) + 0*a", [np.nan, np.nan, 1 / 1.5]),
        ("partial(mean(a*log(x - a)), a) - mean(log(abs(x - a)))", np.nan),
        ("partial(mean(log(x - a)), a)", np.nan),
        (
            "sqrt(sin(x + a))*sqrt(sin(x + a + 0.1))",
            [np.nan, np.nan, (np.sin(7) * np.sin(7.1)) ** 0.5],
        ),
        ("1/(exp(x) + a^2 + exp(x) + 1 + 1)", 1 / (2 * np.exp(X) + 11)),
        ("partial((x - 2.5)^(a/2) + a*x, x) - partial((x - 2.5)^(a/2), x)", [np.nan, np.nan, 3]),
        ("exp(log(x - a))", [np.nan, np.nan, 1.0]),
    ],
)
def test_values_and_shapes(formula, true):
    for function in both(formula):
        got = function(x=X.astype(int), a=3)
        assert np.shape(got) == np.shape(true)
        assert got == pytest.approx(np.array(true), nan_ok=True)


def test_nested_and_long_sums_in_c_and_jax(tmp_path):
    kernels = {"centred": "(x - mean(x))/sqrt(sum((x - a*mean(x))^2))", "total": "sum(x)"}
    model = derivs.Model(**KEYS, kernels=kernels)
    true = pytest.approx((X - X.mean()) / np.linalg.norm(X - 3 * X.mean()))
    assert np.asarray(jax().jit(module(model, "jax")["centred"])(X, 3.0)) == true
    library, out, tenths = c_library(model, tmp_path), np.zeros(3), np.full(10**6, 0.1)
    library.model_centred(c_size_t(3), X.ctypes, c_double(3), out.ctypes)
    assert out == true
    library.model_total.restype = c_double
    assert library.model_total(c_size_t(10**6), tenths.ctypes) == math.fsum(tenths)


def test_regrouping_loses_no_digits_and_overflows_nowhere():
    assert derivs.kernel(MODEL, "mean((x - a) + 1e-9*y)")(x=[1e9], y=[1.0], a=1e9) == 1e-9
    assert derivs.kernel(MODEL, "(x/a)*(y/a)")(x=1e200, y=1e200, a=1e200) == 1


def test_any_variable_shapes_the_result_and_a_wrong_name_is_an_error():
    kernel = derivs.kernel(MODEL, "partial(a*x, x)")
    assert kernel(a=2.0) == 2
    assert kernel(a=2.0, y=X).tolist() == [2, 2, 2]
    assert pickle.loads(pickle.dumps(kernel))(X, 2.0).tolist() == [2, 2, 2]
    for named, cause in [({"x": X}, "`a`"), ({"a": 1, "z": 1}, "no argument `z`")]:
        with pytest.raises(derivs.InputError, match=cause):
            kernel(**named)
    with pytest.raises(derivs.InputError, match="parameter `a` is an array"):
        derivs.kernel(MODEL, "mean(a*x)")(x=X, a=X)
    with pytest.raises(derivs.InputError, match="`x`"):
        derivs.kernel(MODEL, "sum(a)")(a=1.0)


def test_arbitrary_functions_become_arguments():
    for function in both("partial(f(a*x)^2, a)"):
        assert function(x=X, a=1.0, f=np.sin(X), df=np.cos(X)) == pytest.approx(X * np.sin(2 * X))


@settings(max_examples=10)
@given(st.floats(0.05, 0.49), st.floats(0.51, 0.99), st.floats(-1.5, 1.5), st.floats(0.05, 0.99))
def test_bundled_kernels_against_balls(r_1, r_2, Delta_I, v):
    model = derivs.load("qubits")
    point = {"r_1": [r_1], "r_2": [r_2], "Delta_I": [Delta_I], "v": [v]}
    for name, formula in model.kernels.items():
        true = pytest.approx(truth(model, formula, point), rel=1e-10, abs=1e-14)
        assert getattr(qubits, name)(**point) == true
        assert derivs.kernel(model, name)(**point) == true


def test_a_bundled_model_runs_its_saved_source(monkeypatch):
    monkeypatch.setattr(qubits, "dJ_dv", lambda r_1, r_2, Delta_I, v: r_1 + v)
    assert derivs.kernel("qubits", "total(J_g, v)")(1.0, 0.0, 0.0, 2.0) == 3


def test_the_score_of_an_undeclared_density_is_an_argument():
    r_1, r_2, phase, v = np.array([0.2, 0.3]), np.array([0.7, 0.8]), np.array([0.1, -0.3]), 0.6
    p = qubits.mixing(r_1, r_2, phase, v)

    def value(at):
        return qubits.loglik(*p, at, logf_Delta_I=-(qubits.inverse(*p, at)[2] ** 2) / 2)

    slope = pytest.approx((value(v + 1e-6) - value(v - 1e-6)) / 2e-6, rel=1e-7)
    assert qubits.loglik_and_gradient(*p, v, 0.0, score_Delta_I=phase)[1][0] == slope
    point = {"r_1": r_1, "r_2": r_2, "Delta_I": phase, "v": v}
    assert derivs.kernel("qubits", "total(L, v)")(**point, score_Delta_I=phase) == slope
    each, total = fuse([qubits.jacobian], [qubits.dJ_dv])(**point)
    assert [*each, total] == pytest.approx([*qubits.jacobian(**point), sum(qubits.dJ_dv(**point))])


def test_jax_under_jit_grad_and_vmap():
    library = jax()
    forms = ["log(1 + exp(x))", "log(Phi(x))", "log(cosh(x))", "log(1 - exp(-1 - x^2))"]
    forms += ["Piecewise((0, x <= 0), (sqrt(x), x < 1), (log(x), True))"]
    model = derivs.Model(
        data={"x": "real"}, kernels={f"k{i}": form for i, form in enumerate(forms)}
    )
    functions, x = module(model, "jax"), np.array([-800.0, -3.0, 0.0, 0.4, 2.0, 900.0])
    for name, form in model.kernels.items():
        slopes = library.jit(library.vmap(library.grad(functions[name])))(x)
        true = truth(model, f"partial({form}, x)", {"x": x}, smooth=True)
        assert np.asarray(slopes) == pytest.approx([t or 0.0 for t in true], rel=1e-9, abs=1e-15)


def test_hyperbolic_functions_that_share_an_exponential():
    x = np.r_[np.linspace(-40, 40, 4001), 1e-100, 349, 351, 800, -800]
    model = derivs.Model(data={"x": "real"})
    _, tanh, logcosh = derivs.kernel(model, ["sinh(x)", "tanh(x)", "log(cosh(x))"])(x)
    assert np.abs(tanh).max() == 1
    np.testing.assert_allclose(tanh, np.tanh(x), rtol=1e-15)
    near = np.log1p(2 * np.sinh(np.clip(x, -1, 1) / 2) ** 2)
    true = np.where(abs(x) < 1, near, np.logaddexp(x, -x) - np.log(2))
    np.testing.assert_allclose(logcosh, true, rtol=2e-15)
