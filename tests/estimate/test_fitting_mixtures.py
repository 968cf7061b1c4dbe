"""Mixing models: the truth is the parameters and the sources that made the data."""

from pathlib import Path

import numpy as np
import pytest

from derivs import FitError, InputError, Model, fit, load, simulate
from derivs.compiled.inversion import Inverter

QUBITS, MIXTURE = load("qubits"), load("linear-quadratic")
NORMAL = load(Path(__file__).parents[1] / "models" / "qubits-normal.toml")
MODULI = {"r_1": "uniform(0.15, 0.45)", "r_2": "uniform(0.55, 0.9)"}
LINEAR = Model(
    sources={"s": "real", "r": "real"},
    parameters={"a": "(-1, 1)", "b": "(-1, 1)"},
    mixing={"x": "s + a*r", "y": "r + b*s"},
)


def errors(result, truth):
    return np.array([(result.params[x] - value) / result.stderr[x] for x, value in truth.items()])


def normal_phase(rows, v=0.5, sigma=0.22):
    return simulate(NORMAL, rows, {"v": v, "mu": 0.15, "sigma": sigma}, MODULI, sources=True)


def any_phase(rows, law, seed=0):
    return simulate(QUBITS, rows, {"v": 0.3}, MODULI | {"Delta_I": law}, seed=seed)


@pytest.mark.parametrize(
    ("v", "rows"), [(0.1, 300), (0.95, 300), (-0.7, 3000), (0.1, 30_000), (0.95, 1_000_000)]
)
def test_qubits_with_a_normal_phase(v, rows):
    data = normal_phase(rows, v)
    result = fit(NORMAL, data)
    truth = {"v": abs(v), "mu": 0.15 * np.sign(v), "sigma": 0.22}
    assert np.abs(errors(result, truth)).max() < 4
    assert result.ties[0]["v"] == pytest.approx(-result.params["v"])
    assert np.abs(result.sources["r_1"] - data["r_1"]).max() < 1e-9
    assert np.corrcoef(result.sources["Delta_I"], np.sign(v) * data["Delta_I"])[0, 1] > 0.99


def test_weights_are_repeated_rows():
    data, counts = normal_phase(300), np.arange(300) % 3
    repeated = fit(NORMAL, {x: np.repeat(data[x], counts) for x in data}, errors="robust")
    result = fit(NORMAL, data | {"w": counts}, weights="w", errors="robust")
    assert (result.params, result.stderr) == (repeated.params, repeated.stderr)
    assert (result.rows, result.observations, result.dropped[:2]) == (200, 300, [0, 3])
    assert result.sources["r_1"][counts > 0] == pytest.approx(data["r_1"][counts > 0])
    assert counts @ np.nan_to_num(result.scores) == pytest.approx([0, 0, 0], abs=1e-3)
    with pytest.raises(InputError, match=r"row 1, column `w`: the weight 0\.5 is not a whole"):
        fit(NORMAL, data | {"w": counts / 2}, weights="w")


def test_an_asymmetric_density_settles_the_sign():
    model = Model(**QUBITS.keys | {"densities": {"Delta_I": "-8*(Delta_I - 0.3)^2"}})
    result = fit(model, simulate(model, 1000, {"v": -0.5}, MODULI))
    assert abs(errors(result, {"v": -0.5})) < 4
    assert not result.warnings


def test_with_no_interior_maximum_the_interval_is_reported():
    data = normal_phase(1000, sigma=0.9)
    with pytest.raises(FitError, match=r"no interior maximum: it exists for v in \(") as caught:
        fit(NORMAL, data)
    low, high = sorted(np.abs(caught.value.intervals["v"]))
    assert low < 0.5 < high < low + 0.01


def test_newton_gives_the_fit_that_the_inverse_gives():
    data = normal_phase(300)
    solved = fit(Model(**NORMAL.keys | {"inverse": {}}), data)
    closed = fit(NORMAL, data)
    assert solved.params == pytest.approx(closed.params, rel=1e-6)
    assert solved.stderr == pytest.approx(closed.stderr, rel=1e-3)


def test_newton_stays_in_the_domain_and_crosses_a_seam():
    polar = Model(
        sources={"r": "(0, 9)", "t": "(-pi, pi)"}, mixing={"x": "r*cos(t)", "y": "r*sin(t)"}
    )
    x, y = np.random.default_rng(0).normal(0, 4, (2, 2000))
    sources, inside = Inverter(polar, {"x": x, "y": y})(np.zeros(0)), np.hypot(x, y) < 9
    assert sources["t"] == pytest.approx(np.where(inside, np.arctan2(y, x), np.nan), nan_ok=True)


def test_a_mixing_with_two_solutions_is_pointed_out():
    model = Model(
        sources={"s": "real"},
        parameters={"a": "(0, oo)"},
        mixing={"x": "a*s*(s + 4)"},
        densities={"s": "-2*(s - 1)^2"},
    )
    assert "not one-to-one" in " ".join(fit(model, simulate(model, 100, {"a": 2})).warnings)


@pytest.mark.parametrize(
    ("law", "rmse"),
    [
        ("normal(0.2, 0.25)", 0.0013),
        ("uniform(-0.6, 0.9)", 0.00062),
        ("1.8*beta(2, 6) - 0.7", 0.00082),
        ("normal(-0.5, 0.12) + 0.9*bernoulli(0.5)", 0.00061),
    ],
)
def test_blind_qubits_are_accurate_and_their_intervals_cover(law, rmse):
    results = [fit(QUBITS, any_phase(10_000, law, seed)) for seed in range(8)]
    # Eight runs estimate an RMSE to about a quarter; the benchmark takes 200.
    assert np.mean([(r.params["v"] - 0.3) ** 2 for r in results]) < (1.5 * rmse) ** 2
    assert all(r.stderr["v"] < rmse and r.learned == ["Delta_I"] and r.ties for r in results)
    assert sum(low < 0.3 < high for low, high in (r.intervals()["v"] for r in results)) >= 6


def test_rows_next_to_a_pole_only_bound_a_blind_estimate():
    result = fit(QUBITS, any_phase(3000, "laplace(0.1, 0.2)"))
    assert abs(errors(result, {"v": 0.3})) < 3
    assert np.isfinite(result.sources["Delta_I"]).all()
    assert "only bound the estimate" in result.warnings[-1]


def test_mirror_images_tie_although_their_learned_densities_differ():
    result = fit(QUBITS, any_phase(10_000, "1.8*beta(2, 6) - 0.7", seed=131))
    assert result.params["v"] > 0 > result.ties[0]["v"]


def test_a_density_outside_the_learned_family_leaves_no_bias():
    law = "normal(-0.8, 0.05) + 0.3*binomial(6, 0.3)"
    assert abs(errors(fit(QUBITS, any_phase(100_000, law)), {"v": 0.3})) < 3


@pytest.mark.parametrize(
    ("values", "reach"), [((0.2, -0.3, 0.3, -0.2), 0.4), ((-0.4, 0.1, -0.35, 0.4), 0.5)]
)
def test_the_linear_quadratic_mixture_is_recovered_blind(values, reach):
    truth = dict(zip(MIXTURE.parameters, values, strict=True))
    laws = dict.fromkeys(MIXTURE.sources, f"uniform(-{reach}, {reach})")
    data = simulate(MIXTURE, 10_000, truth, laws, sources=True)
    result = fit(MIXTURE, data)
    assert np.abs(errors(result, truth)).max() < 4
    assert max(result.stderr.values()) < 0.02
    assert np.abs(result.sources["s1"] - data["s1"]).max() < 0.01
    assert np.abs(result.sources["s1"]).max() < 0.5


def test_what_a_learned_density_absorbs_is_not_estimated():
    laws = dict.fromkeys("sr", "normal(0, 1)")
    with pytest.raises(FitError, match="do not determine a, b"):
        fit(LINEAR, simulate(LINEAR, 2000, {"a": 0.6, "b": -0.4}, laws))
    scaled = Model(sources={"s": "real"}, parameters={"a": "(0, oo)"}, mixing={"x": "a*s"})
    with pytest.raises(FitError, match="do not determine a"):
        fit(scaled, simulate(scaled, 500, {"a": 2}, {"s": "laplace(0, 1)"}))


@pytest.mark.parametrize("law", ["poisson(2)", "bernoulli(0.3)"])
def test_discrete_sources_have_no_density_to_learn(law):
    with pytest.raises(InputError, match="one and the same"):
        fit(LINEAR, simulate(LINEAR, 3000, {"a": 0.6, "b": -0.4}, dict.fromkeys("sr", law)))


def test_too_few_rows_to_learn_from():
    with pytest.raises(InputError, match="too few"):
        fit(QUBITS, any_phase(20, "normal(0, 0.2)"))


@pytest.mark.parametrize("model", [NORMAL, QUBITS])
def test_rows_that_nothing_explains_are_named_or_set_aside(model):
    data = normal_phase(1000)
    clean, bad = fit(model, data), [3, 77, 500]
    data["p_3"][bad[:2]], data["p_1"][500] = [0.99, -0.5], 0.95
    for share in (0, 0.002):
        with pytest.raises(FitError, match="3 of 1,000 fail: rows 3, 77, 500") as caught:
            fit(model, data, set_aside=share)
        assert caught.value.rows == bad
    result = fit(model, data, set_aside=0.01)
    assert result.set_aside == np.flatnonzero(np.isnan(result.sources["r_1"])).tolist() == bad
    assert abs(errors(result, {"v": clean.params["v"]})) < 0.3


def test_rows_that_are_only_a_little_off_do_not_drag_the_estimate():
    data = normal_phase(4000)
    data["p_3"][:40] += np.random.default_rng(0).normal(0, 0.15, 40)
    result = fit(NORMAL, data, set_aside=0.05)
    assert abs(errors(result, {"v": 0.5})) < 3
    assert len(result.set_aside) < 50


def test_a_centre_far_from_zero_is_found_blind():
    polar = Model(
        sources={"r": "(0, oo)", "t": "(-pi, pi)"},
        parameters={"a": "real", "b": "real"},
        mixing={"x": "a + r*cos(t)", "y": "b + r*sin(t)"},
        inverse={"r": "sqrt((x - a)^2 + (y - b)^2)", "t": "atan2(y - b, x - a)"},
    )
    truth = {"a": 10, "b": -4}
    result = fit(polar, simulate(polar, 1500, truth, {"r": "gamma(9, 0.3)", "t": "vonmises(1, 2)"}))
    assert result.params == pytest.approx(truth, abs=0.3)


def test_noisy_data_keep_their_tie_and_are_warned_of():
    data, rng = any_phase(10_000, "uniform(-0.6, 0.9)"), np.random.default_rng(0)
    data["p_3"] += rng.normal(0, 0.02, (3, 10_000))[2]
    result = fit(QUBITS, data, set_aside=0.1)
    assert result.params["v"] > 0 > result.ties[0]["v"]
    assert "If all are noisy" in result.warnings[-1]


def test_a_wide_phase_is_fitted_blind_with_both_signs():
    laws = MODULI | {"Delta_I": "normal(0.2, 0.5)"}
    result = fit(QUBITS, simulate(QUBITS, 2000, {"v": 0.7}, laws, seed=1))
    assert abs(errors(result, {"v": 0.7})) < 3
    assert result.ties[0]["v"] == pytest.approx(-0.7, abs=0.005)
    profile = result.profile("v", 7)
    assert abs(profile.values[np.nanargmax(profile.loglik)] - 0.7) < 3 * result.stderr["v"]
