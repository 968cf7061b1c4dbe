"""Models that are fitted by their array kernels, against SciPy's optimiser and closed forms."""

import numpy as np
import pytest
from scipy import optimize, signal

from derivs import InputError, Model, fit
from derivs.estimate.search.starts import Starts
from derivs.estimate.search.strategies import near

GARCH = Model(
    sizes=["T"],
    data={"r": "real[T]"},
    parameters={"w": "(0, oo)", "a": "(0, 1)", "b": "(0, 1)"},
    define={"h[1]": "1", "h[t]": "w + a*r[t - 1]^2 + b*h[t - 1]"},
    loglik="-sum(log(h[t]) + r[t]^2/h[t], t)/2",
)


def garch_terms(theta, r):
    w, a, b = theta
    h = signal.lfilter([1], [1, -b], np.append(1, w + a * r[:-1] ** 2))
    return -(np.log(h) + r**2 / h) / 2


def test_a_column_is_one_series():
    r, h = np.random.default_rng(0).normal(size=1500), 1.0
    for t in range(len(r)):
        r[t] *= np.sqrt(h)
        h = 0.1 + 0.2 * r[t] ** 2 + 0.7 * h
    result = fit(GARCH, {"r": r}, errors="robust")
    theta = np.array(list(result.params.values()))
    search = {"method": "Nelder-Mead", "options": {"xatol": 1e-7, "fatol": 1e-9}}
    truth = optimize.minimize(lambda x: -garch_terms(x, r).sum(), [0.1, 0.2, 0.7], **search)
    assert theta == pytest.approx(truth.x, abs=1e-5)
    scores = optimize.approx_fprime(theta, garch_terms, 1e-7, r)
    assert result.scores == pytest.approx(scores, abs=1e-3, rel=1e-4)
    assert result.bic == pytest.approx(2 * truth.fun + 3 * np.log(1500))
    shorter = {"r": r[:900]}
    assert result.refit(shorter).params == pytest.approx(fit(GARCH, shorter).params, abs=1e-5)
    assert result.predict("h", shorter) == pytest.approx(result.predict("h")[:, :900])
    with pytest.raises(InputError, match="one series, so no row can be dropped"):
        fit(GARCH, {"r": np.append(np.nan, r)}, missing="drop")


@pytest.mark.parametrize("size", [2, 4])
def test_a_covariance_matrix_written_out_or_not(size):
    model = Model(
        sizes=["p"],
        data={"x": "real[p]"},
        parameters={"S": "positive_definite[p, p]"},
        loglik="-logdet(S)/2 - x @ inv(S) @ x/2",
    )
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(100, size)).cumsum(axis=1), rng.integers(1, 4, 100)
    result = fit(model, {"x": x, "w": w}, weights="w")
    truth = (w * x.T) @ x / w.sum()
    errors = np.sqrt((truth**2 + np.outer(truth.diagonal(), truth.diagonal())) / w.sum())
    assert result.params["S"] == pytest.approx(truth)
    assert result.stderr["S"] == pytest.approx(errors, rel=1e-3)
    assert result.estimate("S[2, 1]") == pytest.approx((truth[0, 1], errors[0, 1]), rel=1e-3)


def test_a_jump_from_a_definite_matrix_keeps_it_definite():
    model = Model(
        sizes=["d"],
        data={"x": "real[d]"},
        parameters={"S": "positive_definite[d, d]"},
        loglik="-logdet(S)/2 - x @ inv(S) @ x/2",
    )
    x = np.random.default_rng(1).normal(size=(200, 5)) @ (np.eye(5) + 0.3)
    found = fit(model, {"x": x}, progress=False)
    assert found.params["S"] == pytest.approx(x.T @ x / 200, rel=1e-5)
    starts = Starts(found._problem, {})
    assert all(found._problem.slope(near(starts, [found._peak]).theta) for _ in range(20))
