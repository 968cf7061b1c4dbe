"""Whole warm fits, standard errors included, beside the libraries that specialise in them.

Regressions race statsmodels and scikit-learn, each with its default solver and with Newton's.
scikit-learn gives no standard errors, so NumPy computes them from its fitted probabilities. Its
tolerance is tightened until its estimates are within a tenth of a standard error of the maximum.
On the largest tables, only the peer runs that was fastest on the last smaller one with as many
covariates. `refit` races iminuit, and GARCH(1, 1) races arch.
"""

import argparse
import subprocess
import sys
import time
import timeit
import warnings
from contextlib import contextmanager
from functools import cache, lru_cache, partial

import numpy as np
from scipy import special, stats
from timing import BURST, print_table

import derivs

CLASSES = 3
CLOSE = 0.1  # standard errors
SIZES = [(200, 3), (200, 40), (2000, 10), (2000, 200), (10_000, 3), (10_000, 10), (10_000, 40)]
SIZES += [(10_000, 200), (100_000, 10), (100_000, 200), *((1_000_000, p) for p in (3, 40, 200))]
QUICK_SIZES = [(200, 3), (2000, 40), (10_000, 3), (10_000, 40)]
LARGE = 1e7  # cells
LONG = 0.5  # seconds, from which a run is not repeated
TOLERANCES = 1e-4, 1e-5, 1e-6, 1e-8
# Rows times covariates squared. Beyond it, statsmodels takes minutes over this Hessian.
MOST_NEGATIVE_BINOMIAL = 5e8
LOGLIKS = {
    "logit": "y*eta - log(1 + exp(eta))",
    "Poisson": "y*eta - exp(eta) - loggamma(y + 1)",
    "negative binomial": "loggamma(y + 1/alpha) - loggamma(1/alpha) - loggamma(y + 1)"
    " + y*log(alpha*exp(eta)) - (y + 1/alpha)*log(1 + alpha*exp(eta))",
}


def timed(run, clock):
    started = clock()
    return run(), clock() - started


def best_times(runners, clock, seconds=0.3, known=None):
    """The least time of each, in turns. One that is slow, or far behind, is not run again."""
    best = dict.fromkeys(runners, np.inf) | (known or {})
    rounds, end = 0, time.perf_counter() + seconds
    while rounds < 2 or time.perf_counter() < end:
        for name, run in runners.items():
            fastest = min(t for x, t in best.items() if x != "arrays" or x == name)
            is_known = rounds or name in (known or ())
            if is_known and best[name] > min(LONG, max(0.1, 3 * fastest)):
                continue
            # A short fit runs several times, since the first pays for what the last runner left.
            turn = time.perf_counter() + BURST
            while time.perf_counter() < turn:
                best[name] = min(best[name], timed(run, clock)[1])
        rounds += 1
    return best


@lru_cache(maxsize=1)
def design(rows, covariates):
    x = np.random.default_rng(0).standard_normal((rows, covariates + 1))
    # Neighbouring columns are correlated, as real ones are.
    for block in np.array_split(x, -(-rows // 2000)):
        for j in range(2, covariates + 1):
            block[:, j] = 0.8 * block[:, j] + 0.6 * block[:, j - 1]
    x[:, 0] = 1
    return x


def regression_data(family, rows, covariates):
    x, rng = design(rows, covariates), np.random.default_rng(1)
    eta = x @ rng.normal(0, 0.7 / np.sqrt(covariates), (covariates + 1, CLASSES - 1))
    y = {
        "logit": lambda: eta[:, 0] + rng.logistic(size=rows) > 0,
        "Poisson": lambda: rng.poisson(np.exp(eta[:, 0])),
        "negative binomial": lambda: rng.poisson(np.exp(eta[:, 0] + 1) * rng.gamma(2, 0.5, rows)),
        "multinomial": lambda: (
            np.pad(eta, ((0, 0), (1, 0))) + rng.gumbel(size=(rows, CLASSES))
        ).argmax(1),
    }[family]()
    return y.astype(float), x


@cache
def with_arrays(family):
    if family == "multinomial":
        return derivs.Model(
            sizes=["p", "k"],
            data={"x": "real[p]", "y": "real[k]"},
            parameters={"B": "real[k, p]"},
            define={"eta": "B @ x"},
            loglik="y @ eta - log(1 + sum(exp(eta[j]), j))",
        )
    return derivs.Model(
        sizes=["p"],
        data={"x": "real[p]", "y": "real"},
        parameters={"b": "real[p]"} | ({"alpha": "(0, oo)"} if "alpha" in LOGLIKS[family] else {}),
        define={"eta": "x @ b"},
        loglik=LOGLIKS[family],
    )


@cache
def with_names(family, covariates):
    columns = [f"x{j}" for j in range(1, covariates + 1)]
    classes = range(1, CLASSES) if family == "multinomial" else [""]
    slopes = {k: [f"b{k}_{j}" for j in range(covariates + 1)] for k in classes}
    sums = {k: [b[0], *map("{}*{}".format, b[1:], columns)] for k, b in slopes.items()}
    loglik = LOGLIKS.get(family) or (
        " + ".join(f"y{k}*eta{k}" for k in classes)
        + f" - log(1 + {' + '.join(f'exp(eta{k})' for k in classes)})"
    )
    return derivs.Model(
        data=dict.fromkeys([*(f"y{k}" for k in classes), *columns], "real"),
        parameters={b: "real" for own in slopes.values() for b in own}
        | ({"alpha": "(0, oo)"} if "alpha" in loglik else {}),
        define={f"eta{k}": " + ".join(parts) for k, parts in sums.items()},
        loglik=loglik,
    )


def ours(model, data):
    fit = derivs.fit(model, data, progress=False)
    return fit.params, fit.stderr


def flat(mapping):
    return np.concatenate([np.ravel(value) for value in mapping.values()])


def by_statsmodels(family, y, x, method):
    import statsmodels.api as sm

    kinds = {"logit": sm.Logit, "Poisson": sm.Poisson, "multinomial": sm.MNLogit}
    model = kinds.get(family, sm.NegativeBinomial)(y, x, check_rank=False, hasconst=True)
    fit = model.fit(disp=0, maxiter=500, method=method)
    return fit.params.T.ravel(), fit.bse.T.ravel()


def by_scikit_learn(family, y, x, solver, tolerance):
    from sklearn.linear_model import LogisticRegression, PoissonRegressor

    options = {"solver": solver, "tol": tolerance, "fit_intercept": False, "max_iter": 1000}
    if family == "Poisson":
        slopes = PoissonRegressor(alpha=0, **options).fit(x, y).coef_
        weights = [[np.exp(x @ slopes)]]
    else:
        slopes = LogisticRegression(C=np.inf, **options).fit(x, y).coef_
        slopes = slopes if family == "logit" else slopes[1:] - slopes[0]
        shares = special.softmax(np.pad(slopes @ x.T, ((1, 0), (0, 0))), axis=0)[1:]
        weights = [
            [p * ((p is q) - q) for q in shares] for shares in [list(shares)] for p in shares
        ]
    blocks = {}
    for k, row in enumerate(weights):
        blocks |= {(k, m): x.T @ (x * w[:, None]) for m, w in enumerate(row) if m >= k}
    span = range(len(weights))
    information = np.block([[blocks[min(k, m), max(k, m)] for m in span] for k in span])
    return slopes.ravel(), np.sqrt(np.diag(np.linalg.inv(information)))


def peers(family, y, x):
    """For each, its runs from the loosest tolerance to the tightest."""
    if family == "negative binomial":
        is_feasible = x.size * x.shape[1] <= MOST_NEGATIVE_BINOMIAL
        runs = [partial(by_statsmodels, family, y, x, "bfgs")]
        return {"statsmodels (bfgs)": runs} if is_feasible else {}
    found = {"statsmodels (newton)": [partial(by_statsmodels, family, y, x, "newton")]}
    for solver in ("lbfgs", "newton-cholesky"):
        runs = [partial(by_scikit_learn, family, y, x, solver, t) for t in TOLERANCES]
        found[f"scikit-learn ({solver})"] = runs
    return found


def accurate(candidates, estimates, errors, clock):
    """The first run of each peer that comes close enough, and how long it took."""
    runners, times = {}, {}
    for name, runs in candidates.items():
        for run in runs:
            (found, _), seconds = timed(run, clock)
            # statsmodels has no other tolerance to try, so it counts as it is.
            if len(runs) == 1 or np.abs((found - estimates) / errors).max() < CLOSE:
                runners[name], times[name] = run, seconds
                break
    return runners, times


def regression_row(family, rows, covariates, clock, winners):
    y, x = regression_data(family, rows, covariates)
    responses = {f"y{k}": 1.0 * (y == k) for k in range(1, CLASSES)}
    whole = {"x": x, "y": np.column_stack([*responses.values()]) if family == "multinomial" else y}
    runners = {"arrays": partial(ours, with_arrays(family), whole)}
    estimates, errors = map(flat, runners["arrays"]())
    candidates = peers(family, y, x)
    if x.size > LARGE and (winner := winners.get((family, covariates))) in candidates:
        candidates = {winner: candidates[winner]}
    # An untimed run on a few rows pays for the imports.
    for runs in peers(family, y[:1000], x[:1000, :2]).values():
        runs[0]()
    others, known = accurate(candidates, estimates, errors, clock)
    times = best_times(runners | others, clock, known=known)
    # The named columns are made only now, so that they and a peer's copies never share the memory.
    columns = np.empty(x.shape[::-1])
    for first in range(0, rows, 2000):
        columns[:, first : first + 2000] = x[first : first + 2000].T
    named = {f"x{j}": column for j, column in enumerate(columns)} | responses | {"y": y}
    by_name = partial(ours, with_names(family, covariates), named)
    if np.abs((flat(by_name()[0]) - estimates) / errors).max() > 1e-3:
        raise SystemExit(f"the two spellings of the {family} fit disagree")
    own = [times["arrays"], best_times({"names": by_name}, clock, 0.1)["names"]]
    cells = family, f"{rows:,}", covariates, *(1e3 * t for t in own)
    if not others:
        return *cells, "", "not run", "", ""
    peer = winners[family, covariates] = min(others, key=times.get)
    return *cells, 1e3 * times[peer], peer, *(f"{times[peer] / t:.1f}" for t in own)


LAWS = {
    "Weibull": (
        {"k": "(0, oo)", "s": "(0, oo)"},
        "log(k/y) + k*log(y/s) - (y/s)^k",
        lambda y, k, s: np.log(k / y) + k * np.log(y / s) - (y / s) ** k,
        stats.weibull_min(1.7, scale=3),
    ),
    "GEV": (
        {"k": "real", "m": "real", "s": "(0, oo)"},
        "-log(s) - (1 + 1/k)*log(1 + k*(y - m)/s) - (1 + k*(y - m)/s)^(-1/k)",
        lambda y, k, m, s: (
            -np.log(s) - (1 + 1 / k) * np.log(t := 1 + k * (y - m) / s) - t ** (-1 / k)
        ),
        stats.genextreme(-0.2, 30, 5),
    ),
}


def refit_row(name, clock, resamples=50):
    """A bootstrap. iminuit starts from the same estimate, with its errors as step sizes."""
    from iminuit import Minuit

    parameters, loglik, terms, law = LAWS[name]
    rng = np.random.default_rng(0)
    y = law.rvs(100, random_state=rng)
    model = derivs.Model(data={"y": "(0, oo)"}, parameters=parameters, loglik=loglik)
    fit, samples = derivs.fit(model, {"y": y}), rng.choice(y, (resamples, len(y)))

    def refit(sample):
        again = fit.refit({"y": sample})
        return again.params, again.stderr

    def migrad(sample):
        minuit = Minuit(lambda *theta: -terms(sample, *theta).sum(), *fit.params.values())
        minuit.errordef, minuit.errors = Minuit.LIKELIHOOD, list(fit.stderr.values())
        minuit.migrad().hesse()
        return np.array(minuit.values), np.array(minuit.errors)

    gaps = [np.abs(flat(refit(s)[0]) - migrad(s)[0]) / flat(refit(s)[1]) for s in samples]
    runs = {run: lambda run=run: [run(sample) for sample in samples] for run in (refit, migrad)}
    own, theirs = (1e3 * t / resamples for t in best_times(runs, clock).values())
    return (
        f"{name}, `refit`",
        len(y),
        own,
        theirs,
        "iminuit",
        f"{theirs / own:.1f}",
        np.median(gaps),
    )


def garch_row(clock):
    """Daily returns of the S&P 500, which come with arch, and its robust errors."""
    from arch import arch_model
    from arch.data import sp500

    returns = 100 * sp500.load()["Adj Close"].pct_change().dropna().to_numpy()
    model = derivs.Model(
        sizes=["T"],
        data={"r": "real[T]"},
        parameters={
            "mu": "real",
            "omega": "(0, oo)",
            "a": "(0, 1)",
            "b": "(0, 1)",
            "h_0": "(0, oo)",
        },
        define={"h[1]": "omega + (a + b)*h_0", "h[t]": "omega + a*(r[t - 1] - mu)^2 + b*h[t - 1]"},
        loglik="-sum(log(2*pi*h[t]) + (r[t] - mu)^2/h[t], t)/2",
    )
    before = float(returns.var())

    def own():
        fit = derivs.fit(model, {"r": returns}, fixed={"h_0": before}, errors="robust")
        return flat(fit.params)[:-1], flat(fit.stderr)[:-1]

    def peer():
        fit = arch_model(returns).fit(disp="off", backcast=before)
        return fit.params.to_numpy(), fit.std_err.to_numpy()

    gap = np.abs((np.array(own()) - peer()) / own()[1]).max()
    ours, theirs = (1e3 * t for t in best_times({own: own, peer: peer}, clock).values())
    return "GARCH(1, 1)", len(returns), ours, theirs, "arch", f"{theirs / ours:.1f}", gap


@contextmanager
def busy_core():
    process = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        yield
    finally:
        process.kill()
        process.wait()


def busy_row(family, rows, covariates):
    """Medians, since the best time would be one that the other process missed."""
    y, x = regression_data(family, rows, covariates)
    run = partial(ours, with_arrays(family), {"x": x, "y": y})

    def median():
        run()
        return 1e3 * float(np.median(timeit.repeat(run, number=1, repeat=9)))

    alone = median()
    with busy_core():
        shared = median()
    return family, f"{rows:,}", covariates, alone, shared, f"{shared / alone:.1f}"


if __name__ == "__main__":
    parts = ("regressions", "small", "busy")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the small regressions")
    parser.add_argument("--cpu", action="store_true", help="time by the CPU, on a busy machine")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--families", nargs="+", default=[*LOGLIKS, "multinomial"])
    parser.add_argument("--sizes", nargs="+", metavar="ROWSxCOVARIATES")
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter
    sizes = [tuple(map(int, size.split("x"))) for size in options.sizes or ()]
    sizes = sizes or (QUICK_SIZES if options.quick else SIZES)
    warnings.simplefilter("ignore")
    if "regressions" in options.parts:
        header = ["Model", "Rows", "Covariates", "Arrays, ms", "Names, ms", "Peer, ms"]
        header += ["Fastest peer", "Lead, arrays", "Lead, names"]
        row = partial(regression_row, clock=clock, winners={})
        print_table(header, (row(family, *size) for size in sizes for family in options.families))
    if "small" in options.parts:
        header = ["Fit", "Rows", "derivs, ms", "Peer, ms", "Peer", "Lead", "Gap, in SE"]
        print_table(header, [*(refit_row(name, clock) for name in LAWS), garch_row(clock)])
    if "busy" in options.parts:
        header = ["Model", "Rows", "Covariates", "Alone, ms", "Beside a busy core, ms", "Ratio"]
        cases = [(10_000, 40)] if options.quick else [(10_000, 40), (100_000, 200), (1_000_000, 3)]
        print_table(header, (busy_row("logit", *case) for case in cases))
