"""Ordinary likelihoods, against closed forms, SciPy and statsmodels."""

import pickle
from functools import cache

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

from derivs import FitError, InputError, Model, fit
from derivs.estimate import progress

X, NOISE = np.random.default_rng(1).normal(size=(2, 400))
LEVELS = np.random.default_rng(2).random(400)
POSITIVE = "(0, oo)"


@cache
def model(loglik, data="y x", assume=(), **parameters):
    columns = dict.fromkeys(data.split(), "real")
    return Model(loglik=loglik, data=columns, parameters=parameters, assume=assume)


def normal():
    return model("-(y - m)^2/(2*s^2) - log(s)", "y", m="real", s=POSITIVE)


def logit():
    return model("y*(a + b*x) - log(1 + exp(a + b*x))", a="real", b="real")


def values(mapping):
    return np.array(list(mapping.values()))


@pytest.mark.parametrize(
    ("peer", "data_set", "loglik"),
    [
        (sm.Logit, "spector", "y*eta - log(1 + exp(eta))"),
        (sm.Probit, "spector", "y*log(Phi(eta)) + (1 - y)*log(1 - Phi(eta))"),
        (sm.Poisson, "cpunish", "y*eta - exp(eta) - loggamma(y + 1)"),
        (
            sm.NegativeBinomial,
            "randhie",
            "loggamma(y + 1/alpha) - loggamma(1/alpha) - loggamma(y + 1)"
            " + y*log(alpha*exp(eta)) - (y + 1/alpha)*log(1 + alpha*exp(eta))",
        ),
    ],
)
def test_regressions_match_statsmodels(peer, data_set, loglik):
    data = getattr(sm.datasets, data_set).load_pandas()
    other = peer(data.endog, sm.add_constant(data.exog))
    truth = other.fit(other.fit(disp=0, maxiter=200).params, method="newton", disp=0)
    slopes = {f"b_{name}": "real" for name in data.exog}
    regression = Model(
        data=dict.fromkeys(["y", *data.exog], "real"),
        parameters={"b": "real", **slopes, **({"alpha": POSITIVE} if "alpha" in loglik else {})},
        define={"eta": " + ".join(["b", *(f"b_{name}*{name}" for name in data.exog)])},
        loglik=loglik,
    )
    result = fit(regression, data.exog.assign(y=data.endog))
    assert np.abs((values(result.params) - truth.params) / truth.bse).max() < 1e-4
    assert values(result.stderr) == pytest.approx(truth.bse.to_numpy(), rel=1e-4)
    assert result.loglik == pytest.approx(truth.llf)
    assert not result.warnings


@pytest.mark.parametrize(("centre", "scale"), [(0, 1), (1e12, 1e6), (1e-9, 1e-12), (1e9, 1)])
def test_units_do_not_matter(centre, scale):
    y = centre + scale * NOISE
    result = fit(normal(), {"y": y})
    errors = y.std() / np.sqrt([400, 800])
    assert (np.abs(values(result.params) - [y.mean(), y.std()]) < 1e-3 * errors).all()
    assert values(result.stderr) == pytest.approx(errors, rel=1e-3)


def test_the_result_has_intervals_and_an_exact_profile():
    result = pickle.loads(pickle.dumps(fit(normal(), {"y": NOISE})))
    assert result.intervals(0.9)["m"] == pytest.approx(
        stats.norm.interval(0.9, NOISE.mean(), NOISE.std() / 20)
    )
    means, heights = result.profile("m", 5)
    truth = [-200 - 200 * np.log(np.mean((NOISE - m) ** 2)) for m in means]
    assert heights == pytest.approx(truth, abs=1e-3)


def test_a_mixture_finds_its_modes_and_says_that_labels_tie():
    mixture = model(
        "log(w*exp(-(y - a)^2/(2*s^2)) + (1 - w)*exp(-(y - b)^2/(2*s^2))) - log(s)",
        "y",
        **{"w": "(0, 1)", "a": "real", "b": "real", "s": POSITIVE},
    )
    is_first = LEVELS < 0.3
    y = np.where(is_first, 50_000, 51_500) + 100 * NOISE
    result = fit(mixture, {"y": y}, start={"a": 50_000})
    truth = [is_first.mean(), y[is_first].mean(), y[~is_first].mean()]
    assert values(result.params)[:3] == pytest.approx(truth)
    assert result.ties[0]["b"] == pytest.approx(truth[1])
    assert "tie" in result.warnings[0]


def test_a_narrow_peak_far_from_any_plain_start():
    loglik = "-(y - b - h*exp(-(x - m)^2/(2*w^2)))^2/50"
    x = 400 + 300 * LEVELS
    data = {"x": x, "y": 100 + 50 * np.exp(-((x - 656) ** 2) / 50) + 5 * NOISE}
    result = fit(model(loglik, b="real", h="real", m="real", w=POSITIVE), data)
    assert abs(result.params["m"] - 656) < 4 * result.stderr["m"] < 2


def test_a_support_that_moves_with_the_parameters():
    loglik = "-log(s) - (1 + 1/k)*log(1 + k*(y - m)/s) - (1 + k*(y - m)/s)^(-1/k)"
    y = stats.genextreme.ppf(LEVELS, 0.2, 500, 40)
    result = fit(model(loglik, "y", k="real", m="real", s=POSITIVE), {"y": y})
    shape, *rest = stats.genextreme.fit(y, 0.2, loc=500, scale=40)
    assert values(result.params) == pytest.approx([-shape, *rest], rel=1e-3)


def test_a_maximum_at_a_kink():
    y = stats.laplace.ppf(LEVELS[1:], 3, 2)
    result = fit(model("-abs(y - m)/b - log(b)", "y", m="real", b=POSITIVE), {"y": y})
    spread = np.abs(y - np.median(y)).mean()
    assert values(result.params) == pytest.approx([np.median(y), spread], abs=1e-3)
    assert result.stderr["m"] == pytest.approx(spread / 399**0.5, rel=0.02)


def test_kinks_in_the_spelling_alone_change_nothing():
    loglik = "y*(a + b*x) - max(a + b*x, 0) - log(1 + exp(-abs(a + b*x)))"
    data = {"y": X + NOISE > 0.5, "x": X}
    result = fit(model(loglik, a="real", b="real"), data)
    assert result.stderr == pytest.approx(fit(logit(), data).stderr, rel=1e-4)


def test_a_rare_column_that_the_first_sample_misses():
    y, x = np.tile(LEVELS < 0.5, 500), np.zeros(200_000)
    x[:3], y[:3] = 1, [1, 1, 0]
    result = fit(logit(), {"y": y, "x": x})
    assert result.params["a"] + result.params["b"] == pytest.approx(np.log(2))


def line(slope="real", assume=()):
    return model("-(y - a - b*x)^2/2", assume=assume, a="real", b=slope)


@pytest.mark.parametrize(
    ("make", "y", "x", "reason", "message"),
    [
        (logit, X > 0.2, X, "flat", "do not determine a, b"),
        (logit, (X > 1) | (NOISE > 0), X > 1, "flat", "do not determine b:"),
        (logit, NOISE > 0, 0 * X + 3, "flat", "do not determine a, b"),
        (lambda: model("-(y - a*b*x)^2", a="real", b="real"), X + NOISE, X, "flat", "a, b"),
        (lambda: line("[0, 1]"), 2 * X + NOISE, X, "boundary", "b = 1"),
        (lambda: line(assume="a < b"), 3 + X + NOISE, X, "edge", "no interior maximum"),
        (normal, 0 * X[:5], X[:5], "boundary", "keeps rising at the boundary s = 0"),
        (
            lambda: model("-y^2/(1 + t^2) - log(1 + t^2)", "y", t=POSITIVE),
            *(NOISE / 2, X, "boundary", "t = 0"),
        ),
    ],
)
def test_no_maximum_is_never_a_success(make, y, x, reason, message):
    with pytest.raises(FitError, match=message) as caught:
        fit(make(), {"y": y, "x": x})
    assert caught.value.reason == reason


def test_a_start_on_a_saddle_and_the_choice_between_signs():
    square, data = model("-(y - a^2)^2/2", "y", a="real"), {"y": [3.0, 5.0]}
    assert fit(square, data).params["a"] == pytest.approx(2)
    assert fit(square, data, start={"a": -1}).params["a"] == pytest.approx(-2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": {"s": -1}}, r"-1 is outside \(0, oo\)"),
        ({"start": {"M": 1}}, "Did you mean `m`"),
        ({"set_aside": 5}, "share to set aside"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        fit(normal(), {"y": NOISE}, **options)


def test_data_outside_their_domain():
    counts = Model(data={"y": "[0, oo)"}, parameters={"a": "real"}, loglik="y*a - exp(a)")
    with pytest.raises(InputError, match="row 1, column `y`: -2 is outside"):
        fit(counts, {"y": [0, -2, 1]})


def test_only_long_work_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 3600)
    fit(normal(), {"y": NOISE})
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    fit(normal(), {"y": NOISE}, progress=False)
    assert not capsys.readouterr().err
    fit(normal(), {"y": NOISE})
    assert "fit: " in capsys.readouterr().err


def test_a_narrow_bump_is_found_among_those_of_the_noise():
    bump = model(
        "-log(s) - (y - b - a*exp(-(x - m)^2/(2*w^2)))^2/(2*s^2)",
        b="real",
        a="real",
        m="real",
        w=POSITIVE,
        s=POSITIVE,
    )
    rng, x = np.random.default_rng(8), np.linspace(0, 10, 700)
    centre, width = 10 * rng.uniform(0.1, 0.9), 10 * rng.choice([0.002, 0.005])
    height = 10 ** rng.uniform(-1, 3)
    y = height * rng.choice([0, 0.5, 5]) + height * np.exp(-((x - centre) ** 2) / 2 / width**2)
    y += rng.normal(0, height / 4, 700)
    assert fit(bump, {"x": x, "y": y}).params["m"] == pytest.approx(centre, abs=width)
    # These rows make SciPy's trust-region step overflow from one of the starts.
    rng, x = np.random.default_rng(10), np.linspace(-5, 5, 700)
    centre = rng.uniform(-4, 4)
    y = 10 + 20 * np.exp(-(((x - centre) / 0.025) ** 2) / 2) + rng.normal(0, 5, 700)
    assert fit(bump, {"x": x, "y": y}).params["m"] == pytest.approx(centre, abs=0.025)


def test_rounding_error_on_the_way_to_infinity_is_no_maximum():
    student = model(
        "loggamma((k + 1)/2) - loggamma(k/2) - log(k)/2 - log(s) - (k + 1)/2*log(1 + (y/s)^2/k)",
        "y",
        s=POSITIVE,
        k=POSITIVE,
    )
    for seed in range(4):
        with pytest.raises(FitError):
            fit(student, {"y": np.random.default_rng(seed).uniform(-1, 1, 400)})
    y = np.random.default_rng(0).standard_t(5, 400)
    assert fit(student, {"y": y}).params["k"] == pytest.approx(stats.t.fit(y, floc=0)[0], rel=1e-3)


@pytest.mark.parametrize("start", [None, {"m": -90}])
def test_a_peak_on_rows_that_the_sample_leaves_out(start):
    mixture = model("log((1 - p)*phi(y) + p*phi(y - m))", "y", p="(0, 0.5)", m="real")
    y = np.random.default_rng(3).normal(size=30_000)
    y[:1500] += 3
    y[-3:] = -89, -90, -91
    assert fit(mixture, {"y": y}, start=start).params["m"] == pytest.approx(-90)


@pytest.mark.parametrize(
    ("loglik", "factor"),
    [("-x*log(b) - abs(y - m)*x/b", 1), ("(x + x)*(-log(b) - abs(y - m)/b)", 1000)],
)
def test_frequency_weights_at_a_kink_count_as_repeated_rows(loglik, factor):
    y, counts = stats.laplace.ppf(LEVELS, 3, 2), factor * (np.arange(400) % 4)
    result = fit(model(loglik, m="real", b=POSITIVE), {"y": y, "x": counts})
    rows = counts.sum() * (1 if factor == 1 else 2)
    assert result.stderr["m"] == pytest.approx(result.params["b"] / rows**0.5, rel=0.03)


def test_a_constant_weight_and_a_known_precision_at_a_kink():
    y, precision = stats.laplace.ppf(LEVELS), 1 + np.arange(400) % 9
    scaled = fit(model("100*(-log(b) - abs(y - m)/b)", "y", m="real", b=POSITIVE), {"y": y})
    assert scaled.stderr["m"] == pytest.approx(1 / 200, rel=0.25)
    known = fit(model("-x*abs(y - m)", m="real"), {"y": y / precision, "x": precision})
    assert known.stderr["m"] == pytest.approx(np.sum(precision**2) ** -0.5, rel=0.02)


def test_a_polynomial_whose_hessian_is_singular_to_rounding():
    x, degrees = 6 + X / 2, range(9)
    y = np.sin(x) + NOISE / 100
    mean = " + ".join(["b0", *(f"b{k}*x^{k}" for k in degrees[1:])])
    slopes = {f"b{k}": "real" for k in degrees}
    result = fit(
        model(f"-log(s) - (y - ({mean}))^2/(2*s^2)", **slopes, s=POSITIVE), {"x": x, "y": y}
    )
    truth = np.polynomial.Polynomial.fit(x, y, 8).convert().coef
    assert np.abs((values(result.params)[:-1] - truth) / values(result.stderr)[:-1]).max() < 1e-3


def test_unix_times_inside_a_curve():
    curve = model("-(y - h/(1 + exp(a - b*x)))^2*50", h="real", a="real", b=POSITIVE)
    y = 5 * stats.logistic.cdf(2 * X) + NOISE / 10
    plain, shifted = (fit(curve, {"x": start + X, "y": y}) for start in (0, 1.7e9))
    assert shifted.params["b"] == pytest.approx(plain.params["b"], rel=1e-5)
    assert shifted.stderr["b"] == pytest.approx(plain.stderr["b"], rel=1e-4)


def test_a_curved_ridge_is_not_flat():
    x = -1000 + 1000 * np.exp(0.01 * np.random.default_rng(1).normal(size=4000))
    loglik = "-log(y - c) - log(s) - (log(y - c) - m)^2/(2*s^2)"

    def cost(c):
        return np.log(x - c).sum() + len(x) * np.log(np.log(x - c).std())

    truth = optimize.minimize_scalar(cost, bounds=(-1e4, x.min() - 1)).x
    result = fit(model(loglik, "y", s=POSITIVE, c="real", m="real"), {"y": x})
    assert result.params["c"] == pytest.approx(truth, abs=0.01 * result.stderr["c"])


def test_a_failure_names_the_limit_that_the_law_runs_to():
    loglik = "log(k/s) + (k - 1)*log((y - c)/s) - ((y - c)/s)^k"
    y = 25 - np.random.default_rng(0).lognormal(1, 0.6, 40)
    with pytest.raises(FitError, match="as k -> oo, c -> -oo, s -> oo"):
        fit(model(loglik, "y", k=POSITIVE, c="real", s=POSITIVE), {"y": y})


@pytest.mark.parametrize(
    ("loglik", "y", "limit"),
    [
        ("log(a/b) - (a + 1)*log(1 + y/b)", LEVELS, "a -> oo, b -> oo"),
        ("-(y - a*(1 - exp(-b*x^2)))^2", X**4, "as a -> oo, b -> 0"),
        (
            "loggamma((a + 1)/2) - loggamma(a/2) - log(a*b)/2 - (a + 1)/2*log(1 + y^2/(a*b))",
            LEVELS - 0.5,
            "determine a: .* as a -> oo[.] Fit the law",
        ),
    ],
    ids=["Lomax", "saturation", "Student"],
)
def test_a_limit_is_named_where_rounding_hides_the_way(loglik, y, limit):
    with pytest.raises(FitError, match=limit) as raised:
        fit(model(loglik, a=POSITIVE, b=POSITIVE), {"x": X, "y": y})
    assert raised.value.reason == "flat"


def test_complete_separation_is_named():
    with pytest.raises(FitError, match=r"b -> oo\. Look for columns that separate"):
        fit(logit(), {"x": X, "y": X > 0})


@cache
def array_poisson():
    keys = {"sizes": ["p"], "data": {"x": "real[p]", "y": "count"}, "parameters": {"b": "real[p]"}}
    return Model(**keys, laws={"y": "poisson(exp(x @ b))"})


def test_a_large_regression_with_a_rare_level_and_its_unix_times():
    rng = np.random.default_rng(0)
    is_rare = np.arange(25_000) < 6
    x = np.column_stack([rng.normal(size=(25_000, 10)), is_rare, is_rare * rng.normal(size=25_000)])
    y = rng.poisson(np.exp(0.3 * x[:, 0] + 2 * is_rare))
    peer = sm.Poisson(y, x).fit(disp=0)
    for shift in (0, 1.7e9):
        result = fit(array_poisson(), {"x": x + shift * np.outer(is_rare, np.eye(12)[-1]), "y": y})
        assert result.loglik == pytest.approx(peer.llf, abs=1e-4)
        assert result.stderr["b"][-1] == pytest.approx(peer.bse[-1], rel=1e-3)


def test_a_failure_names_the_row_and_the_term():
    data = {"x": [1, 2, -1, 4], "y": NOISE[:4]}
    with pytest.raises(FitError, match=r"In row 2, `log\(x\)` is undefined, with x = -1"):
        fit(model("-(y - a*log(x))^2", a="real"), data)


@pytest.mark.parametrize("start", [{"a": 0}, {"a": 10}, {"c": 0, "b": 20}])
def test_a_start_chooses_among_six_labellings(start):
    loglik = "log(phi(y - a) + phi(y - b) + phi(y - c))"
    y = 10 * (np.arange(400) % 3) + NOISE
    result = fit(model(loglik, "y", a="real", b="real", c="real"), {"y": y}, start=start)
    assert {name: result.params[name] for name in start} == pytest.approx(start, abs=0.5)


def test_a_large_regression_with_a_column_that_separates_is_no_success():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=(6000, 19)), np.arange(6000) < 4])
    y = (x[:, 0] + rng.logistic(size=6000) > 0) | (x[:, -1] > 0)
    keys = {"data": {"x": "real[20]", "y": "binary"}, "parameters": {"b": "real[20]"}}
    with pytest.raises(FitError, match=r"determine b\[20\]: .* as b\[20\] -> oo"):
        fit(Model(**keys, loglik="y*x @ b - log(1 + exp(x @ b))"), {"x": x, "y": y})
