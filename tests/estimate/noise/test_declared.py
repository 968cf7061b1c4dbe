import numpy as np
import pytest
from scipy import optimize, stats

import derivs
from derivs import FitError, InputError, Model

SHOTS = {"p_1, p_2, p_3": "frequencies(1000)"}
QUBITS = {"r_1": "uniform(0.15, 0.45)", "r_2": "uniform(0.55, 0.9)", "Delta_I": "normal(0.2, 0.25)"}


@pytest.fixture(scope="module")
def qubits():
    return derivs.load("qubits").with_noise(SHOTS)


@pytest.fixture(scope="module")
def decay():
    """An exponential source has a hard edge, and with normal noise a likelihood in closed form."""
    return Model(
        sources={"s": "(0, oo)"},
        parameters={"a": "(0, oo)", "b": "real", "tau": "(0, oo)"},
        mixing={"x": "a*s + b"},
        densities={"s": "-s"},
        noise={"x": "normal(x, tau)"},
    )


def exact_loglik(x, a, b, tau):
    return stats.exponnorm.logpdf(x, a / tau, b, tau).sum()


def test_it_agrees_with_a_likelihood_in_closed_form(decay):
    data = derivs.simulate(decay, 1000, {"a": 2, "b": 5, "tau": 0.5})
    fit = derivs.fit(decay, data)
    best = optimize.minimize(
        lambda p: -exact_loglik(data["x"], *p), [2, 5, 0.5], method="Nelder-Mead", tol=1e-8
    )
    errors = np.array([*fit.stderr.values()])
    assert np.abs(([*fit.params.values()] - best.x) / errors).max() < 0.05
    assert fit.loglik == pytest.approx(-best.fun, abs=0.1)
    steps = np.diag(errors) / 10
    bend = [
        [
            sum(
                u * v * exact_loglik(data["x"], *best.x + u * a + v * b)
                for u in (1, -1)
                for v in (1, -1)
            )
            for a in steps
        ]
        for b in steps
    ]
    assert np.sqrt(np.diag(np.linalg.inv(bend)) * -0.04) == pytest.approx(1, abs=0.05)
    low, high = fit.intervals(method="profile")["tau"]
    for end in (low, high):
        rest = optimize.minimize(lambda p, end=end: -exact_loglik(data["x"], *p, end), best.x[:2])
        assert rest.fun - best.fun == pytest.approx(1.92, abs=0.1)
    held = derivs.fit(decay, data, fixed={"tau": best.x[2]})
    assert held.params["a"] == pytest.approx(best.x[0], abs=0.05 * errors[0])


@pytest.mark.parametrize("df", [1, 3])
def test_noise_with_long_tails_agrees_with_a_dense_grid(df):
    """A few nodes agree with a few more here, and both miss the tails."""
    model = Model(
        sources={"s": "real"},
        parameters={"a": "(0, oo)"},
        data={"df": "(0, oo)"},
        mixing={"x": "a*s"},
        densities={"s": "log(phi(s))"},
        noise={"x": "student(df, x, 0.15)"},
    )
    data = derivs.simulate(model, 1500, {"a": 1}, {"df": str(df)})
    fit = derivs.fit(model, data)
    grid, step = np.linspace(-8, 8, 321, retstep=True)
    blur = stats.t.pdf(data["x"][:, None], df, grid, 0.15) * step
    best = optimize.minimize_scalar(
        lambda a: -np.log(blur @ stats.norm.pdf(grid, 0, a)).sum(), bounds=(0.5, 2)
    )
    assert fit.params["a"] == pytest.approx(best.x, abs=0.1 * fit.stderr["a"])
    assert fit.loglik == pytest.approx(-best.fun, abs=0.5)


def test_a_law_need_not_be_centred_on_the_exact_value():
    tables = {"sources": {"s": "(0, oo)"}, "parameters": {"a": "(0, oo)"}, "densities": {"s": "-s"}}
    model = Model(**tables, mixing={"x": "a*s"}, noise={"x": "normal(log(x), 0.2)"})
    fit = derivs.fit(model, derivs.simulate(model, 500, {"a": 5}))
    assert abs(fit.params["a"] - 5) < 3 * fit.stderr["a"] < 1


def test_tiny_units_are_found(decay):
    data = derivs.simulate(decay, 300, {"a": 2, "b": 5, "tau": 0.5})
    plain = derivs.fit(decay, data, fixed={"tau": 0.5})
    tiny = derivs.fit(decay, {"x": data["x"] * 1e-9}, fixed={"tau": 0.5e-9})
    assert tiny.params["a"] * 1e9 == pytest.approx(plain.params["a"], rel=0.01)


def test_errors_that_rest_on_a_few_rows_at_an_end_are_widened(decay):
    data = derivs.simulate(decay, 500, {"a": 2, "b": 5, "tau": 0.01})
    fit = derivs.fit(decay, data, fixed={"tau": 0.01})
    a, b, step = fit.params["a"], fit.params["b"], 1e-4
    bend = np.diff([exact_loglik(data["x"], a, b + k * step, 0.01) for k in (-1, 0, 1)], 2)[0]
    assert 1.1 < fit.stderr["b"] * np.sqrt(-bend) / step < 7


def test_a_level_beside_learned_densities_gets_an_interval_that_holds_it():
    model = Model(
        sources={"s": "real"},
        parameters={"b": "real", "tau": "(0, oo)"},
        data={"w": "real"},
        mixing={"x": "s + b*w"},
        noise={"x": "normal(x, tau)"},
    )
    truth = {"b": 1, "tau": 0.15}
    data = derivs.simulate(model, 1000, truth, {"s": "uniform(-1, 1)", "w": "normal(0, 1)"})
    fit = derivs.fit(model, data)
    assert all(low < truth[x] < high < 1.1 for x, (low, high) in fit.intervals().items())


def test_the_likelihood_of_exact_data_is_not_passed_off_as_noisy(decay):
    with pytest.raises(InputError, match=r"declares \[noise\]"):
        derivs.likelihood(decay, {"x": [1, 2, 3]})


def test_a_wild_row_is_named_or_set_aside(decay):
    data = derivs.simulate(decay, 500, {"a": 2, "b": 5, "tau": 0.5})
    data["x"][17] = -5
    with pytest.raises(FitError, match="declared noise") as caught:
        derivs.fit(decay, data, fixed={"tau": 0.5})
    assert (caught.value.reason, caught.value.rows) == ("unexplained", [17])
    fit = derivs.fit(decay, data, fixed={"tau": 0.5}, set_aside=0.01)
    assert fit.set_aside == [17]
    assert abs(fit.params["b"] - 5) < 3 * fit.stderr["b"]
    assert np.flatnonzero(np.isnan(fit.sources["s"])).tolist() == [17]


def test_qubits_are_fitted_blind_from_shots(qubits):
    data = derivs.simulate(qubits, 1500, {"v": 0.3}, QUBITS, sources=True)
    assert np.allclose(data["p_1"] * 1000, np.rint(data["p_1"] * 1000))
    data["p_1"][np.argmin(data["p_1"])] = 0
    fit = derivs.fit(qubits, data)
    assert abs(fit.params["v"] - 0.3) < 3 * fit.stderr["v"] < 0.015
    assert fit.ties[0]["v"] == pytest.approx(-fit.params["v"])
    assert fit.learned == [*QUBITS]
    assert np.corrcoef(fit.sources["Delta_I"], data["Delta_I"])[0, 1] > 0.75
    assert abs(fit.scores.sum()) * fit.stderr["v"] < 1
    with pytest.raises(InputError, match="noise hides the source"):
        fit.predict("swing")
    mirrored = derivs.fit(qubits, data, start={"v": -0.5})
    assert mirrored.params["v"] == pytest.approx(-fit.params["v"], abs=0.001)
    assert np.corrcoef(mirrored.sources["Delta_I"], data["Delta_I"])[0, 1] < -0.75


def test_a_spike_on_each_node_does_not_win_the_search():
    """Near v = 0 the noise hides the phase, and its density is free to please the quadrature."""
    model = derivs.load("qubits").with_noise({"p_1, p_2, p_3": "frequencies(100)"})
    fit = derivs.fit(model, derivs.simulate(model, 2000, {"v": 0.3}, QUBITS))
    assert abs(fit.params["v"] - 0.3) < 3 * fit.stderr["v"] < 0.03


def test_a_domain_does_not_draw_learned_sources_to_its_ends():
    model = derivs.load("linear-quadratic").with_noise(
        {x: f"normal({x}, 0.002)" for x in ("x1", "x2")}
    )
    truth = {"l1": 0.2, "l2": -0.3, "q1": 0.3, "q2": -0.2}
    laws = {"s1": "beta(2, 5) - 0.5", "s2": "beta(4, 2) - 0.5"}
    fit = derivs.fit(model, derivs.simulate(model, 10_000, truth, laws))
    assert all(abs(fit.params[x] - truth[x]) < 2.5 * fit.stderr[x] for x in truth)
    assert fit.sources["s1"].min() >= -0.5


def test_a_learned_density_absorbs_a_shift():
    model = Model(sources={"s": "real"}, parameters={"b": "real"}, mixing={"x": "s + b"})
    noise = {"x": "normal(x, 0.1)"}
    data = derivs.simulate(model, 500, {"b": 1}, {"s": "uniform(-1, 1)"}, noise=noise)
    with pytest.raises(FitError) as caught:
        derivs.fit(model, data, noise=noise)
    assert caught.value.reason == "flat"


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [("p_2", 0.999, "row 3: the frequencies .* more than 1"), ("p_1", -0.1, "row 3, column `p_1`")],
)
def test_impossible_frequencies_are_refused(qubits, column, value, message):
    data = derivs.simulate(qubits, 100, {"v": 0.3}, QUBITS)
    data[column][3] = value
    with pytest.raises(InputError, match=message):
        derivs.fit(qubits, data)


def test_a_column_of_levels_must_be_positive(decay):
    tables = {"parameters": {"a": "(0, oo)", "b": "real"}, "data": {"tau": "real"}}
    model = Model(**decay.keys | tables)
    with pytest.raises(InputError, match=r"row 1, \[noise\] x: .* is 0, which is not positive"):
        derivs.fit(model, {"x": [1, 2, 3], "tau": [1, 0, 1]})
    with pytest.raises(InputError, match="not positive"):
        derivs.simulate(model, 10, {"a": 1, "b": 0}, {"tau": "-1"})


def test_faint_noise_gives_the_exact_fit():
    """Far from the estimate a row is then thousands of deviations off."""
    model = Model(
        sources={"s": "real"},
        parameters={"b": "real"},
        mixing={"x": "s + b"},
        densities={"s": "log(phi(s))"},
    )
    x = np.random.default_rng(0).normal(60, 1, 400)
    fit = derivs.fit(model, {"x": x}, noise={"x": "normal(x, 0.00001)"})
    assert (fit.params["b"], fit.stderr["b"]) == pytest.approx((x.mean(), 0.05), abs=1e-3)


def test_a_density_that_jumps_is_refused(decay):
    model = Model(**decay.keys | {"densities": {"s": "log(Heaviside(1 - s))"}})
    with pytest.raises(InputError, match=r"\[densities\] s: it may jump"):
        derivs.fit(model, {"x": [1, 2, 3]})
