import numpy as np
import pytest
from scipy import integrate, stats

import derivs
from derivs.estimate.noise.marginal import Marginal
from derivs.estimate.noise.modes import Modes
from derivs.estimate.noise.nodes import Nodes
from derivs.estimate.prepare.options import Options
from derivs.estimate.prepare.task import Task


@pytest.mark.parametrize("mean", [-12.0, -1.0, 0.3, 4.0, 25.0])
def test_nodes_integrate_a_normal_law_that_is_cut_off(mean):
    nodes = Nodes(np.array([mean]), np.array([1.0]), -0.5, 2.0, 15)
    weights = np.exp(nodes.log_weights + stats.norm.logpdf(nodes.values, mean))
    law = stats.truncnorm(-0.5 - mean, 2 - mean, mean)
    assert weights.sum() == pytest.approx(stats.norm.pdf(0, mean) / law.pdf(0), rel=1e-4)
    assert np.average(nodes.values, weights=weights) == pytest.approx(law.mean(), abs=2e-3)


def test_the_gradient_follows_the_nodes():
    """With so few nodes, a gradient that held them still would be far off."""
    model = derivs.load("qubits").with_noise({"p_1, p_2, p_3": "frequencies(1000)"})
    laws = {"r_1": "uniform(0.15, 0.45)", "r_2": "uniform(0.55, 0.9)", "Delta_I": "uniform(-1, 1)"}
    problem = Task(model, derivs.simulate(model, 100, {"v": 0.3}, laws), Options()).problem
    with np.errstate(all="ignore"):
        marginal = Marginal(problem, np.array([0.33])).with_counts((1, 2, 3))
    point = marginal.start
    for step in 1e-5 * np.eye(len(point))[::8]:
        change = marginal(point + step).value - marginal(point - step).value
        assert marginal(point).gradient @ step == pytest.approx(change / 2, rel=1e-3, abs=1e-8)


def test_an_assumption_is_an_end_that_moves():
    model = derivs.Model(
        sources={"s": "real", "t": "(-oo, 3)"},
        parameters={"a": "real"},
        mixing={"x": "s", "y": "t + a*s"},
        assume=["a*s < 2*t"],
        densities={"s": "log(phi(s))", "t": "log(phi(t))"},
        noise={"x": "normal(x, 0.5)", "y": "normal(y, 0.5)"},
    )
    x, y = np.array([[-1, 0.5, 1, 0], [-1.5, 1, 3.5, 0]])

    def brute_force(a):
        def row(t, s, x, y):
            squares = s**2 + t**2 + 4 * (x - s) ** 2 + 4 * (y - t - a * s) ** 2
            return np.exp(-squares / 2) / np.pi**2

        pairs = zip(x, y, strict=True)
        masses = [integrate.dblquad(row, -5, 5, lambda s: a * s / 2, 3, xy)[0] for xy in pairs]
        return np.log(masses).sum()

    problem, theta = Task(model, {"x": x, "y": y}, Options()).problem, np.array([0.8])
    with np.errstate(all="ignore"):
        found = Marginal(problem, theta).with_counts((15, 15))(theta)
    assert found.value == pytest.approx(brute_force(0.8), abs=1e-3)
    slope = (brute_force(0.801) - brute_force(0.799)) / 0.002
    assert found.gradient == pytest.approx([slope], abs=2e-3)


def test_a_mode_does_not_stick_where_an_assumption_ends():
    """No exact sources give this row, which lies past the fold r_1 = r_2."""
    model = derivs.load("qubits").with_noise({"p_1, p_2, p_3": "frequencies(1000)"})
    laws = {
        "r_1": "uniform(0.15, 0.45)",
        "r_2": "uniform(0.55, 0.9)",
        "Delta_I": "uniform(-0.6, 0.9)",
    }
    data, theta = derivs.simulate(model, 10_000, {"v": 0.3}, laws, seed=2038), np.array([0.3])
    with np.errstate(all="ignore"):
        assert Modes(Task(model, data, Options()).problem, theta).misses(theta).max() < 8
