"""A fit notices when rounding has spoilt its log-likelihood."""

import numpy as np
import pytest
from scipy import stats

from derivs import FitError, Model, fit

RNG = np.random.default_rng(0)
COUNTS = RNG.binomial(40, 0.1, 300)
X = np.column_stack([np.ones(300), RNG.normal(size=(300, 11))])
NEGATIVE_BINOMIAL = Model(
    sizes=["p"],
    data={"y": "count", "x": "real[p]"},
    parameters={"b": "real[p]", "r": "(0, oo)"},
    define={"m": "exp(x @ b)"},
    loglik="loggamma(y + r) - loggamma(r) - loggamma(y + 1) + r*log(r/(r + m)) + y*log(m/(r + m))",
)


@pytest.mark.parametrize("width", [1, 12])
def test_a_negative_binomial_with_a_huge_size_is_poisson(width):
    x = X[:, :width]
    found = fit(NEGATIVE_BINOMIAL, {"y": COUNTS, "x": x}, fixed={"r": 1e14})
    truth = stats.poisson.logpmf(COUNTS, np.exp(x @ found.params["b"])).sum()
    assert found.loglik == pytest.approx(truth, abs=1e-6)
    assert not found.warnings


def test_a_failure_names_the_dispersion_and_not_the_coefficients():
    with pytest.raises(FitError, match=r"determine r:"):
        fit(NEGATIVE_BINOMIAL, {"y": COUNTS, "x": X[:, :1]}, progress=False)


def test_a_loss_that_no_rewrite_mends_is_computed_exactly_or_reported():
    model = Model(
        data={"y": "real", "c": "real"},
        parameters={"a": "real"},
        loglik="c*(sqrt(c^2 + y) - c) - (y - a)^2/2",
    )
    found = fit(model, {"y": COUNTS, "c": np.full(300, 1e9)})
    assert found.loglik == pytest.approx(150 * (COUNTS.mean() - COUNTS.var()), abs=1e-6)
    assert not found.warnings
    many = {"y": np.tile(COUNTS, 10), "c": np.full(3000, 1e9)}
    assert "Rounding" in fit(model, many).warnings[0]
    assert not fit(model, {"y": COUNTS, "c": np.full(300, 1e3)}).warnings


@pytest.mark.parametrize("is_series", [False, True])
def test_standard_errors_where_only_the_derivatives_lose_digits(is_series):
    """The mean is a/6 near a = 0."""
    y = np.random.default_rng(0).normal(size=30)
    y += 1e-5 / 6 - y.mean()
    term = "-(y - (a - sin(a))/a^2)^2/2"
    keys = {"data": {"y": "real"}, "loglik": term}
    if is_series:
        keys = {"sizes": ["T"], "data": {"y": "real[T]"}, "loglik": "h[T]"}
        step = term.replace("y", "y[t]")
        keys["define"] = {"h[1]": term.replace("y", "y[1]"), "h[t]": f"h[t - 1] + {step}"}
    found = fit(Model(**keys, parameters={"a": "(-1, 1)"}), {"y": y}, start={"a": 0.1})
    assert found.params["a"] == pytest.approx(1e-5, abs=1e-6)
    assert found.stderr["a"] == pytest.approx(6 / np.sqrt(30), rel=1e-6)
