"""Options and conclusions of a fit, against statsmodels, SciPy and closed forms."""

import json
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_hess

from derivs import InputError, Model, fit

POSITIVE = "(0, oo)"
LOGLIKS = {
    "logit": "y*eta - log(1 + exp(eta))",
    "poisson": "y*eta - exp(eta) - loggamma(y + 1)",
}
RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(2, 300))
NORMAL = Model(
    data={"y": "real"},
    parameters={"m": "real", "s": POSITIVE},
    loglik="-log(s) - (y - m)^2/(2*s^2)",
)


@cache
def regression(family, *columns):
    return Model(
        sizes=["p"],
        data={"x": "real[p]", "y": "real"},
        parameters={"beta": "real[p]"},
        columns={"x": ["1", *columns]},
        define={"eta": "x @ beta"},
        loglik=LOGLIKS[family],
    )


@cache
def votes():
    data = sm.datasets.anes96.load_pandas().data
    party = np.array(["left", "centre", "right"])[np.digitize(data.PID, [2, 5])]
    return data.assign(y=data.vote, party=party, w=data.index % 3)


@cache
def vote_fit(**options):
    return fit(regression("logit", "party", "age", "educ"), votes(), **options)


def peer(data=None, formula="y ~ party + age + educ", **options):
    return smf.logit(formula, votes() if data is None else data).fit(disp=0, **options)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"errors": "robust"}, {"cov_type": "HC0"}),
        ({"cluster": "income"}, {"cov_type": "cluster", "cov_kwds": {"groups": votes().income}}),
    ],
)
def test_errors_and_criteria_match_statsmodels(ours, theirs):
    result, truth = vote_fit(**ours), peer(**theirs)
    assert result.params["beta"] == pytest.approx(truth.params.to_numpy(), rel=1e-6)
    assert result.covariance == pytest.approx(truth.cov_params().to_numpy(), rel=1e-4, abs=1e-8)
    assert (result.aic, result.bic) == pytest.approx((truth.aic, truth.bic))
    assert result.labels[:2] == ["beta[intercept]", "beta[party=left]"]
    assert result.is_global


def test_many_covariates_and_clusters_match_statsmodels():
    data = sm.datasets.randhie.load_pandas()
    x = sm.add_constant(data.exog).join((data.exog[["lpi", "fmde", "disea"]] ** 2).add_suffix("2"))
    groups = np.arange(len(x)) // 50
    truth = sm.Poisson(data.endog, x).fit(disp=0, cov_type="cluster", cov_kwds={"groups": groups})
    model = Model(**regression("poisson").keys | {"columns": {}})
    result = fit(model, {"x": x, "y": data.endog, "id": groups}, cluster="id")
    assert result.params["beta"] == pytest.approx(truth.params.to_numpy(), rel=1e-5)
    assert result.stderr["beta"] == pytest.approx(truth.bse.to_numpy(), rel=1e-4)
    assert result.scores == pytest.approx(truth.model.score_obs(truth.params), abs=1e-3)
    assert "beta[disea2]" in result.summary()
    assert "model's error" in result.summary()
    alone = fit(model, {"x": x, "y": data.endog}, threads=1)
    assert alone.params["beta"].tolist() == result.params["beta"].tolist()


def test_a_column_of_clusters_is_still_a_number_in_the_design():
    assert vote_fit(cluster="educ").labels == vote_fit(cluster="party").labels == vote_fit().labels


def test_a_multinomial_matches_statsmodels():
    model = Model(
        sizes=["p", "k"],
        data={"x": "real[p]", "y": "binary[k]"},
        parameters={"B": "real[k - 1, p]"},
        columns={"x": ["1", "age", "educ"], "y": ["factor(PID)"]},
        define={"odds": "exp(concat(0, B @ x))", "share": "odds/sum(odds[j], j)"},
        loglik="y @ log(share)",
    )
    result, truth = fit(model, votes()), smf.mnlogit("PID ~ age + educ", votes()).fit(disp=0)
    assert result.params["B"] == pytest.approx(truth.params.to_numpy().T, abs=1e-6)
    assert result.stderr["B"] == pytest.approx(truth.bse.to_numpy().T, rel=1e-4)
    assert result.predict("share", votes()[:3]) == pytest.approx(truth.predict()[:3], abs=1e-6)


def test_a_fixed_parameter_and_the_likelihood_ratio():
    smaller = fit(vote_fit().model, votes(), fixed={"beta[age]": 0, "beta[5]": 0})
    truth = peer(formula="y ~ party")
    assert smaller.params["beta"] == pytest.approx([*truth.params, 0, 0])
    assert smaller.stderr["beta"] == pytest.approx([*truth.bse, 0, 0], rel=1e-4)
    assert smaller.aic == pytest.approx(truth.aic)
    statistic = 2 * (peer().llf - truth.llf)
    assert vote_fit().compare(smaller) == pytest.approx((statistic, 2, stats.chi2.sf(statistic, 2)))
    null = fit(regression("logit"), votes())
    assert vote_fit().compare(null).statistic == pytest.approx(peer().llr)
    with pytest.raises(InputError, match="on the larger fit"):
        null.compare(vote_fit())
    for other in (votes()[1:], votes().assign(y=1 - votes().y)):
        with pytest.raises(InputError, match="different rows"):
            vote_fit().compare(fit(regression("logit"), other))


def test_weights_are_repeated_rows():
    result = vote_fit(weights="w", errors="robust")
    truth = peer(votes().loc[votes().index.repeat(votes().w)], cov_type="HC0")
    assert result.stderr["beta"] == pytest.approx(truth.bse.to_numpy(), rel=1e-4)
    assert result.bic == pytest.approx(truth.bic)
    assert result.scores[1:3] == pytest.approx(truth.model.score_obs(truth.params)[:2], abs=1e-6)


def test_a_level_whose_rows_weigh_nothing_is_no_level():
    data = votes().assign(w=votes().party != "centre")
    result = fit(regression("logit", "party", "age", "educ"), data, weights="w")
    assert result.params["beta"] == pytest.approx(peer(data[data.w]).params.to_numpy())


def test_a_categorical_of_numbers_is_a_factor():
    data = votes().assign(party=pd.Categorical(votes().PID // 3))
    result = fit(regression("logit", "party", "age", "educ"), data)
    assert result.params["beta"] == pytest.approx(peer(data).params.to_numpy())


def test_formulas_take_labels_and_part_of_a_sum():
    assert vote_fit().estimate("beta[age]")[1] == pytest.approx(peer().bse["age"], rel=1e-4)
    ridge = vote_fit(penalty="sum(beta[j]^2, j, 4, p) + beta[party=left]^2").params["beta"]
    assert peer().model.score(ridge) == pytest.approx(2 * ridge * [0, 1, 0, 1, 1], abs=1e-6)


def test_a_row_of_a_matrix_is_fixed_by_its_label():
    model = Model(
        sizes=["p", "k"],
        data={"x": "real[p]", "y": "binary[k]"},
        parameters={"B": "real[k, p]"},
        columns={"x": ["1", "age"], "y": ["party"]},
        define={"eta": "B @ x"},
        loglik="y @ eta - log(sum(exp(eta[j]), j))",
    )
    data = votes().assign(code=pd.Categorical(votes().party).codes)
    truth = smf.mnlogit("code ~ age", data).fit(disp=0).params.to_numpy().T
    for row in ("B[1]", "B[party=centre, :]"):
        assert fit(model, data, fixed={row: 0}).params["B"][1:] == pytest.approx(truth)


def test_too_few_clusters_are_warned_of():
    assert "only 3 clusters" in vote_fit(cluster="party").warnings[0]
    assert not vote_fit(cluster="age").warnings


def test_missing_rows_are_dropped_on_request():
    data = votes().assign(age=votes().age.mask(votes().index == 4))
    result = fit(vote_fit().model, data, missing="drop")
    assert result.params["beta"] == pytest.approx(peer(data).params.to_numpy())
    assert result.dropped == np.flatnonzero(np.isnan(result.predict("eta"))).tolist() == [4]


def test_functions_of_the_parameters_and_predictions():
    result, truth = vote_fit(), peer()
    odds = np.exp(truth.params["age"])
    assert result.estimate("exp(beta[4])") == pytest.approx((odds, odds * truth.bse["age"]), 1e-4)
    effects = truth.get_margeff()
    marginal = result.estimate("mean(beta[4]*sigmoid(eta)*sigmoid(-eta))")
    assert marginal == pytest.approx((effects.margeff[2], effects.margeff_se[2]), rel=1e-4)
    new = pd.DataFrame({"party": ["right"], "age": [40], "educ": [3]})
    assert result.predict("sigmoid(eta)", new) == pytest.approx(truth.predict(new).to_numpy())
    with pytest.raises(InputError, match="the level 'green' was not"):
        result.predict("eta", new.assign(party="green"))


@pytest.mark.parametrize("shift", [0, 2_460_000])
def test_profile_intervals_of_a_line(shift):
    """Julian dates are whitened, which must not show."""
    line = Model(
        data=dict.fromkeys("xy", "real"),
        parameters={"a": "real", "b": "real", "s": POSITIVE},
        loglik="-log(s) - (y - a - b*x)^2/(2*s^2)",
    )
    x, y = X[:20], X[:20] + NOISE[:20]
    result = fit(line, {"x": shift + x, "y": y})
    truth = sm.OLS(y, sm.add_constant(x)).fit()
    ends, cutoff = result.intervals(method="profile"), stats.chi2.ppf(0.95, 1)
    for name, weights in (("a", [1, -shift]), ("b", [0, 1])):
        test = truth.t_test(weights)
        reach = test.sd.item() * np.sqrt(18 * np.expm1(cutoff / 20))
        assert ends[name] == pytest.approx(test.effect.item() + reach * np.array([-1, 1]), 1e-5)
    ratio = optimize.brentq(lambda r: 20 * (np.log(r**2) + r**-2 - 1) - cutoff, 1, 9)
    assert ends["s"][1] == pytest.approx(ratio * np.sqrt(truth.ssr / 20))
    level = result.estimate(f"a + {shift}*b")
    assert level == pytest.approx((truth.params[0], truth.bse.flat[0] * np.sqrt(0.9)), rel=1e-4)
    residuals = truth.resid / (truth.ssr / 20)
    assert result.scores[:, 1] == pytest.approx((shift + x) * residuals, rel=1e-4)


def test_a_profile_that_never_falls_reaches_the_end_of_the_domain():
    model = Model(data={"y": "real"}, parameters={"v": POSITIVE}, loglik="-(y - v)^2/2")
    low, high = fit(model, {"y": [0.5]}).intervals(method="profile")["v"]
    assert (low, high) == pytest.approx((0, 0.5 + stats.norm.ppf(0.975)))


def test_a_penalty_counts_once():
    model = Model(
        sizes=["p"],
        data={"x": "real[p]", "y": "real"},
        parameters={"b": "real[p]"},
        loglik="-(y - x @ b)^2/2",
    )
    x = np.column_stack([X, X, NOISE])
    gram, data = x.T @ x, {"x": x, "y": X + NOISE[::-1]}
    inverse = np.linalg.inv(gram + 50 * np.eye(3))
    result = fit(model, data, penalty="25*sum(b[j]^2, j)")
    assert result.params["b"] == pytest.approx(inverse @ x.T @ data["y"])
    assert result.covariance == pytest.approx(inverse)
    assert result.df == pytest.approx(np.trace(inverse @ gram))
    assert result.loglik == pytest.approx(-np.sum((data["y"] - x @ result.params["b"]) ** 2) / 2)
    assert fit(model, data, prior="-25*b @ b").params["b"] == pytest.approx(result.params["b"])


def test_robust_errors_of_a_median_use_the_true_density():
    model = Model(data={"y": "real"}, parameters={"m": "real"}, loglik="-abs(y - m)")
    y = stats.norm.ppf((np.arange(4001) + 0.5) / 4001)
    error = fit(model, {"y": y}, errors="robust").stderr["m"]
    assert error == pytest.approx(np.sqrt(np.pi / 2 / 4001), rel=0.05)


def test_a_refit_is_a_fit_of_the_new_data():
    again = fit(NORMAL, {"y": NOISE}, fixed={"m": 0}).refit({"y": X})
    assert again.params == pytest.approx({"m": 0, "s": np.sqrt(np.mean(X**2))})
    restored = pickle.loads(pickle.dumps(vote_fit())).refit(votes()[::2])
    assert restored.params["beta"] == pytest.approx(peer(votes()[::2]).params.to_numpy())
    assert json.loads(json.dumps(restored.as_json()))["params"]["beta"][0] < 0


def test_data_that_are_overwritten_after_the_fit_are_not_used():
    small, large = NOISE.copy(), np.tile(NOISE, 100)
    fits = [fit(NORMAL, {"y": y}) for y in (small, large)]
    small[:], large[:] = 0, 0
    assert fits[0].scores[:, 0] == pytest.approx((NOISE - NOISE.mean()) / NOISE.var())
    with pytest.raises(InputError, match="overwritten"):
        fits[1].intervals(method="profile")


@pytest.mark.parametrize(
    ("cdf", "law", "lowest"),
    [
        ("gammainc(k, {}/s)", stats.gamma, 0),
        ("Phi(log({}/s)/k)", stats.lognorm, 0),
        ("Phi(({} - k)/s)", stats.norm, -np.inf),
    ],
)
def test_censored_intervals_with_open_ends_match_scipy(cdf, law, lowest):
    model = Model(
        data=dict.fromkeys(("low", "high"), "real"),
        parameters=dict.fromkeys("ks", POSITIVE),
        loglik=f"log({cdf.format('high')} - {cdf.format('low')})",
    )
    edges = np.array([lowest, 2, 4, 6, 9, np.inf])
    cells = np.digitize(np.random.default_rng(1).gamma(3, 2, 200), edges)
    low, high = edges[cells - 1], edges[cells]
    censored = stats.CensoredData.interval_censored(low, high)
    truth = law.fit(censored) if law is stats.norm else law.fit(censored, 1, floc=0, scale=3)[::2]
    result = fit(model, {"low": low, "high": high})
    assert list(result.params.values()) == pytest.approx(truth, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": {"S": 1}}, "fixed: `S` is not a parameter. Did you mean `s`"),
        ({"fixed": {"m": 0, "s": 1}}, "no parameter is left"),
        ({"weights": "v"}, "there is no column `v`"),
        ({"weights": "w"}, "row 1, column `w`: the weight -1 is negative"),
        ({"weights": [1, 2, 3]}, "weights: it is not the name of a column"),
        ({"cluster": "one"}, "all the rows are in one cluster"),
        ({"errors": "robost"}, "Did you mean `robust`"),
        ({"missing": True}, "The choices are error, drop"),
        ({"penalty": "y^2"}, "penalty: it depends on `y`"),
        ({"prior": "-abs(m)"}, "prior: it has a kink"),
        ({"sizes": {"k": 2}}, "there is no size `k`"),
        ({"threads": 0}, "`threads` is 0"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(InputError, match=message):
        fit(NORMAL, {"y": [1, 2, 4], "w": [1, -1, 1], "one": ["a"] * 3}, **options)


def test_an_infinite_cell_with_no_limit_is_refused():
    with pytest.raises(InputError, match="row 1, column `y`: `inf` is not a finite number"):
        fit(NORMAL, {"y": [1, np.inf, 4]})


def test_an_infinite_cell_of_a_design_is_refused():
    data = votes().assign(age=votes().age.where(votes().index != 3, np.inf))
    with pytest.raises(InputError, match="row 3, column `age`: `inf` is not a finite"):
        fit(regression("logit", "party", "age", "educ"), data)


def test_levels_that_are_numbers_are_ordered_and_matched_by_value(tmp_path):
    model = Model(
        sizes=["p"],
        data={"x": "real[p]", "y": "real"},
        parameters={"b": "real[p]"},
        columns={"x": ["1", "factor(g)"]},
        loglik="-(y - x @ b)^2/2",
    )
    (path := tmp_path / "rows.csv").write_text("g,y\n-1,1\n-2,2\n0.5,3\n0.25,4\n2,5\n2.0,7\n")
    found = fit(model, path)
    assert found.labels == ["b[intercept]", "b[g=-1]", "b[g=0.25]", "b[g=0.5]", "b[g=2]"]
    assert found.predict("x @ b", {"g": [2.0, -2.0]}) == pytest.approx([6, 2])


def test_a_zero_inflated_poisson_counts_the_curvature_between_its_two_predictors():
    """statsmodels leaves that block out, so the truth is the differences of the log-likelihood."""
    rng = np.random.default_rng(0)
    x = sm.add_constant(rng.normal(size=(1500, 5)))
    y = rng.poisson(np.exp(x[:, 1] / 2 + 1)) * (rng.logistic(size=1500) > x[:, 2] - 1)
    model = Model(
        sizes=["p"],
        data={"x": "real[p]", "y": "count"},
        parameters={"g": "real[p]", "b": "real[p]"},
        define={"q": "sigmoid(x @ g)", "m": "exp(x @ b)"},
        loglik="where(y == 0, log(q + (1 - q)*exp(-m)), log(1 - q) + y*log(m) - m)",
    )
    result = fit(model, {"x": x, "y": y})
    loglik = sm.ZeroInflatedPoisson(y, x, exog_infl=x).loglike
    hessian = approx_hess(np.concatenate([*result.params.values()]), loglik)
    assert np.allclose(result.covariance, np.linalg.inv(-hessian), rtol=1e-3, atol=1e-6)


def test_robust_errors_of_a_median_regression_follow_the_density_in_each_row():
    rng = np.random.default_rng(0)
    x = sm.add_constant(rng.uniform(-2, 2, 20_000))
    spread = np.exp(x[:, 1])
    model = Model(
        data={"x": "real", "y": "real"},
        parameters={"a": "real", "b": "real"},
        loglik="-abs(y - a - b*x)",
    )
    result = fit(model, {"x": x[:, 1], "y": rng.normal(x[:, 1], spread)}, errors="robust")
    bread = np.linalg.inv(2 * x.T * stats.norm.pdf(0, scale=spread) @ x)
    truth = np.sqrt(np.diag(bread @ x.T @ x @ bread))
    assert np.allclose([*result.stderr.values()], truth, rtol=0.15)
