"""Regressions written as models: agreement with statsmodels, and the time for 1,000,000 rows.

Each timing is a new process, so that derivation and compilation are counted. The clock starts once
the libraries are imported; the last columns count the whole process instead.
"""

import json
import subprocess
import sys
import time
import warnings

import numpy as np
from timing import print_table

ROWS, COLUMNS, REPEATS = 1_000_000, 5, 3
LOGLIKS = {
    "logit": "y*eta - log(1 + exp(eta))",
    "probit": "y*log(Phi(eta)) + (1 - y)*log(1 - Phi(eta))",
    "Poisson": "y*eta - exp(eta) - loggamma(y + 1)",
    "negative binomial": "loggamma(y + 1/alpha) - loggamma(1/alpha) - loggamma(y + 1)"
    " + y*log(alpha*exp(eta)) - (y + 1/alpha)*log(1 + alpha*exp(eta))",
}


def with_derivs(family, y, x):
    import derivs

    columns = {f"x{i}": column for i, column in enumerate(x.T, 1)}
    parameters = {f"b{i}": "real" for i in range(len(columns) + 1)}
    model = derivs.Model(
        data=dict.fromkeys(["y", *columns], "real"),
        parameters=parameters | ({"alpha": "(0, oo)"} if "alpha" in LOGLIKS[family] else {}),
        define={"eta": " + ".join(["b0", *(f"b{name[1:]}*{name}" for name in columns)])},
        loglik=LOGLIKS[family],
    )
    fit = derivs.fit(model, {"y": y, **columns}, progress=False)
    return np.array(list(fit.params.values())), np.array(list(fit.stderr.values()))


def with_statsmodels(family, y, x, polish=False):
    import statsmodels.api as sm

    kinds = sm.Logit, sm.Probit, sm.Poisson, sm.NegativeBinomial
    model = dict(zip(LOGLIKS, kinds, strict=True))[family](y, np.column_stack([np.ones(len(y)), x]))
    with warnings.catch_warnings(action="ignore"):
        fit = model.fit(disp=0, maxiter=500)
        if polish:  # its default for the negative binomial stops short of the maximum
            fit = model.fit(fit.params, method="newton", disp=0)
    return fit.params, fit.bse


def with_jax(family, y, x):
    import jax
    import jax.numpy as jnp
    from jax.scipy.special import gammaln, log_ndtr
    from scipy.optimize import minimize

    jax.config.update("jax_enable_x64", True)
    size = x.shape[1] + 1

    def loss(theta, y, x):
        eta = theta[0] + x @ theta[1:size]
        if family == "logit":
            return -jnp.mean(y * eta - jnp.logaddexp(0, eta))
        if family == "probit":
            return -jnp.mean(log_ndtr((2 * y - 1) * eta))
        if family == "Poisson":
            return -jnp.mean(y * eta - jnp.exp(eta))
        r, shifted = jnp.exp(-theta[-1]), eta + theta[-1]
        terms = gammaln(y + r) - gammaln(r) + y * shifted - (y + r) * jnp.logaddexp(0, shifted)
        return -jnp.mean(terms)

    data, start = (jnp.asarray(y), jnp.asarray(x)), np.zeros(size + ("alpha" in LOGLIKS[family]))
    theta = minimize(jax.jit(jax.value_and_grad(loss)), start, data, "BFGS", jac=True).x
    return theta, np.sqrt(np.diag(np.linalg.inv(jax.jit(jax.hessian(loss))(theta, *data))) / len(y))


PEERS = {
    "derivs": (with_derivs, ["derivs.estimate.fitting", "derivs.formula.sympy_bridge"]),
    "statsmodels": (with_statsmodels, ["statsmodels.api"]),
    "JAX and SciPy": (with_jax, ["jax.scipy.special", "scipy.optimize"]),
}


def agreement():
    import statsmodels.api as sm

    def load(name, response=None, leave=()):
        data = getattr(sm.datasets, name).load_pandas()
        y = data.data[response] if response else data.endog
        x = data.exog.drop(columns=list(leave))
        return np.asarray(y, float).ravel(), x.to_numpy(float)

    sets = {name: load(name) for name in ("spector", "fair", "randhie", "cpunish")}
    sets["fair"] = 1.0 * (sets["fair"][0] > 0), sets["fair"][1]
    sets["anes96"] = load("anes96", "vote")
    cases = [(f, name) for f in ("logit", "probit") for name in ("spector", "fair", "anes96")]
    cases += [("Poisson", "randhie"), ("Poisson", "cpunish"), ("negative binomial", "randhie")]
    for family, name in cases:
        ours, theirs = with_derivs(family, *sets[name]), with_statsmodels(family, *sets[name], True)
        gaps = [
            f"{np.max(np.abs(a - b) / theirs[1]):.0e}" for a, b in zip(ours, theirs, strict=True)
        ]
        yield family, name, *gaps


def one_timing(peer, family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(COLUMNS, ROWS)).T
    eta = 0.3 + x @ np.linspace(-0.4, 0.5, COLUMNS)
    y = {
        "logit": lambda: eta + rng.logistic(size=ROWS) > 0,
        "probit": lambda: eta + rng.normal(size=ROWS) > 0,
        "Poisson": lambda: rng.poisson(np.exp(eta)),
        "negative binomial": lambda: rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, ROWS)),
    }[family]().astype(float)
    run, modules = PEERS[peer]
    started = time.perf_counter()
    for module in modules:
        __import__(module)
    imported = time.perf_counter()
    estimates, errors = run(family, y, x)
    ended = time.perf_counter()
    print(json.dumps([ended - imported, ended - started, estimates[1], errors[1]]))


def timings(repeats):
    for family in LOGLIKS:
        runs = [
            [
                json.loads(subprocess.check_output([sys.executable, __file__, peer, family]))
                for peer in PEERS
            ]
            for _ in range(repeats)
        ]
        alone, whole, estimates, errors = np.min(runs, axis=0).T
        if np.ptp(estimates) > 0.1 * errors[0]:
            raise SystemExit(f"the {family} fits disagree: {estimates}")
        ratios = [f"{min(seconds[1:]) / seconds[0]:.1f}" for seconds in (alone, whole)]
        yield family, *(f"{s:.2f}" for s in alone), ratios[0], f"{whole[0]:.2f}", ratios[1]


if __name__ == "__main__":
    if len(sys.argv) == 3:
        one_timing(*sys.argv[1:])
    else:
        header = ["Model", "Data set", "Largest gap in estimates, in SE", "In standard errors"]
        print_table(header, list(agreement()))
        header = ["Model", *(f"{peer}, s" for peer in PEERS), "Lead", "With imports, s", "Lead"]
        print_table(header, list(timings(REPEATS if "--full" in sys.argv else 1)))
