"""Simulated arrays, against the moments of their laws."""

import numpy as np
import pytest
from scipy import stats

from derivs import InputError, Model, simulate
from derivs.data.tables import encode_table

ROWS = 20_000
PARAMETERS = {"m": "real[p]", "S": "positive_definite[p, p]", "w": "(0, oo)[p]"}
VALUES = {"m": [1, -2], "S": [[2, 1], [1, 3]], "w": [0.25, 0.75]}


def drawn(domain, law):
    model = Model(sizes=["p"], parameters=PARAMETERS, data={"y": f"{domain}[p]"})
    return simulate(model, ROWS, VALUES, {"y": law})["y"]


@pytest.mark.parametrize(
    ("domain", "law", "mean", "covariance"),
    [
        ("real", "multivariate_normal(m, S)", [1, -2], VALUES["S"]),
        ("[0, 1]", "dirichlet(w)", VALUES["w"], stats.dirichlet(VALUES["w"]).cov()),
        ("binary", "categorical(w)", VALUES["w"], stats.multinomial(1, VALUES["w"]).cov()),
        ("real", "m + normal(0, w)", [1, -2], np.diag(VALUES["w"]) ** 2),
        ("real", "normal(0, 1)", [0, 0], np.eye(2)),
        ("real", stats.norm(), [0, 0], np.eye(2)),
        ("real", stats.multivariate_normal([1, 2]), [1, 2], np.eye(2)),
    ],
)
def test_a_vector_has_the_moments_of_its_law(domain, law, mean, covariance):
    y = drawn(domain, law)
    assert y.mean(0) == pytest.approx(mean, abs=0.04)
    assert np.cov(y.T) == pytest.approx(np.array(covariance), abs=0.03, rel=0.05)


@pytest.mark.parametrize("law", ["bernoulli(sigmoid(x @ b))", "discrete"])
def test_a_response_follows_its_covariates(law):
    model = Model(
        sizes=["p"],
        parameters={"b": "real[p]"},
        data={"x": "real[p]", "y": "binary"},
        assume=["x > -1"],
        loglik="y*(x @ b) - log(1 + exp(x @ b))",
    )
    data = simulate(model, 4000, {"b": [1, -1]}, {"x": "normal(0, 1)", "y": law})
    residuals = data["y"] - 1 / (1 + np.exp(-data["x"] @ [1, -1]))
    assert data["x"].min() > -1
    assert np.abs(residuals @ data["x"]).max() < 0.02 * 4000
    assert encode_table(data, ".csv").startswith(b"x_1,x_2,y\n")


@pytest.mark.parametrize(
    ("law", "cause"),
    [
        ("categorical(2*w)", "do not sum to 1"),
        ("multivariate_normal(m, -S)", "not positive definite"),
        ("2*dirichlet(w)", "law of a vector"),
        ("normal(S, 1)", r"a part that is \[p, p\]"),
        (np.zeros((ROWS, 3)), "sizes agree"),
    ],
)
def test_a_law_that_does_not_fit_is_refused(law, cause):
    with pytest.raises(InputError, match=cause):
        drawn("real", law)
