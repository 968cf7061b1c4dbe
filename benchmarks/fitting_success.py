"""How often the fit finds the maximum of a hard likelihood, over many seeds.

Each seed draws new true values and new data. A fit succeeds if its log-likelihood, computed here
with SciPy, is at least that of the true values. For a mixing model it succeeds if each estimate
is within five standard errors of the truth. Otherwise it is wrong, or refused if it raised.
"""

import argparse
import time
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special, stats
from timing import print_table

import derivs

REAL, POSITIVE = "real", "(0, oo)"
STANDARD_ERRORS = 5
MODULI = {"r_1": "uniform(0.15, 0.45)", "r_2": "uniform(0.55, 0.9)"}


class Case(NamedTuple):
    model: derivs.Model
    data: dict
    is_right: Callable[[derivs.Fit], bool]
    options: dict


@cache
def written(loglik, columns, **parameters):
    return derivs.Model(loglik=loglik, data=dict.fromkeys(columns, REAL), parameters=parameters)


def by_height(model, data, truth, terms):
    """`truth` and the arguments of `terms` are in the order of the model's parameters."""
    least = terms(*truth).sum() - 1e-3
    return Case(model, data, lambda fit: terms(*fit.params.values()).sum() >= least, {})


def by_distance(model, data, truth, **options):
    def is_right(fit):
        return any(
            all(abs(found[x] - truth[x]) < STANDARD_ERRORS * fit.stderr[x] for x in truth)
            for found in (fit.params, *fit.ties)
        )

    return Case(model, data, is_right, options)


def regression(mean, curve, x, truth, noise, rng, **parameters):
    y = curve(*truth) + noise * rng.normal(size=len(x))
    model = written(f"-log(s) - (y - ({mean}))^2/(2*s^2)", "xy", **parameters, s=POSITIVE)

    def terms(*theta):
        return stats.norm.logpdf(y, curve(*theta[:-1]), theta[-1])

    return by_height(model, {"x": x, "y": y}, (*truth, noise), terms)


def narrow_bump(rng):
    def curve(b, a, m, w):
        return b + a * np.exp(-((x - m) ** 2) / (2 * w**2))

    x, height = np.linspace(0, 10, 700), 10 ** rng.uniform(-1, 3)
    truth = height * rng.choice([0, 0.5, 5]), height, rng.uniform(1, 9), rng.uniform(0.02, 0.05)
    mean = "b + a*exp(-(x - m)^2/(2*w^2))"
    return regression(mean, curve, x, truth, height / 4, rng, b=REAL, a=REAL, m=REAL, w=POSITIVE)


def two_decays(rng):
    def curve(a, b, j, k):
        return a * np.exp(-j * x) + b * np.exp(-k * x)

    rate, height = 10 ** rng.uniform(-3, 2, 2)
    x = np.linspace(0, 4 / rate, 400)
    truth = height, height * rng.uniform(0.5, 2), rate, rate * rng.uniform(5, 15)
    parameters = dict.fromkeys("abjk", POSITIVE)
    return regression("a*exp(-j*x) + b*exp(-k*x)", curve, x, truth, height / 50, rng, **parameters)


def sinusoid(rng):
    def curve(a, b, f):
        return a * np.sin(f * x) + b * np.cos(f * x)

    x, phase = rng.uniform(0, 10, 300), rng.uniform(0, 2 * np.pi)
    truth = np.cos(phase), np.sin(phase), rng.uniform(0.5, 8)
    mean = "a*sin(f*x) + b*cos(f*x)"
    return regression(mean, curve, x, truth, 0.5, rng, a=REAL, b=REAL, f=POSITIVE)


def three_modes(rng):
    def terms(p, q, a, b, c, s):
        shares = [p, (1 - p) * q, (1 - p) * (1 - q)]
        return np.log(stats.norm.pdf(y[:, None], [a, b, c], s) @ shares)

    scale, (p, q) = 10 ** rng.uniform(-2, 3), rng.uniform(0.15, 0.6, 2)
    means = scale * (rng.uniform(-100, 100) + np.cumsum(rng.uniform(4, 12, 3)))
    y = rng.normal(rng.choice(means, 600, p=[p, (1 - p) * q, (1 - p) * (1 - q)]), scale)
    model = written(
        "log(p*phi((y - a)/s) + (1 - p)*(q*phi((y - b)/s) + (1 - q)*phi((y - c)/s))) - log(s)",
        "y",
        **dict.fromkeys("pq", "(0, 1)") | dict.fromkeys("abc", REAL) | {"s": POSITIVE},
    )
    return by_height(model, {"y": y}, (p, q, *means, scale), terms)


def peak_on_rare_rows(rng):
    def terms(p, m):
        return np.logaddexp(
            np.log1p(-p) + stats.norm.logpdf(y), np.log(p) + stats.norm.logpdf(y, m)
        )

    far = rng.choice([-1, 1]) * rng.uniform(100, 1000)
    y = rng.normal(rng.permutation(np.repeat([0, -3, far], [47_497, 2500, 3])))
    model = written("log((1 - p)*phi(y) + p*phi(y - m))", "y", p="(0, 0.5)", m=REAL)
    return by_height(model, {"y": y}, (3 / len(y), far), terms)


def moving_support(rng):
    scale = 10 ** rng.uniform(-2, 3)
    truth = rng.choice([-1, 1]) * rng.uniform(0.1, 0.4), scale * rng.uniform(-50, 50), scale
    y = stats.genextreme.rvs(-truth[0], *truth[1:], size=300, random_state=rng)
    loglik = "-log(s) - (1 + 1/k)*log(1 + k*(y - m)/s) - (1 + k*(y - m)/s)^(-1/k)"
    model = written(loglik, "y", k=REAL, m=REAL, s=POSITIVE)
    return by_height(model, {"y": y}, truth, lambda k, m, s: stats.genextreme.logpdf(y, -k, m, s))


def median_regression(rng):
    x, truth = rng.normal(size=300), (*rng.normal(0, 100, 2), 10 ** rng.uniform(-1, 2))
    y = rng.laplace(truth[0] + truth[1] * x, truth[2])
    model = written("-log(s) - abs(y - a - b*x)/s", "xy", a=REAL, b=REAL, s=POSITIVE)
    data = {"x": x, "y": y}
    return by_height(model, data, truth, lambda a, b, s: stats.laplace.logpdf(y, a + b * x, s))


@cache
def three_planes():
    return derivs.Model(
        data={"x": "real[6]", "y": REAL},
        parameters={"a": "real[6]", "b": "real[6]", "c": "real[6]"},
        loglik="log(phi(y - x @ a) + phi(y - x @ b) + phi(y - x @ c))",
    )


def three_regressions(rng):
    def terms(a, b, c):
        return special.logsumexp(stats.norm.logpdf(y, [x @ a, x @ b, x @ c]), axis=0)

    x, planes = np.column_stack([np.ones(90), rng.normal(size=(90, 5))]), rng.normal(0, 3, (3, 6))
    y = (x * rng.choice(planes, 90)).sum(axis=1) + rng.normal(size=90)
    return by_height(three_planes(), {"x": x, "y": y}, planes, terms)


def simulated(name, truth, laws, rng):
    return derivs.simulate(bundled(name), 2000, truth, laws, seed=int(rng.integers(2**32)))


bundled = cache(derivs.load)


def qubits_near_a_pole(rng):
    truth = {"v": rng.uniform(0.2, 0.8)}
    data = simulated("qubits", truth, MODULI | {"Delta_I": "normal(0.2, 0.4)"}, rng)
    return by_distance(bundled("qubits"), data, truth)


def qubits_with_bad_rows(rng):
    truth = {"v": rng.uniform(0.2, 0.8)}
    data = simulated("qubits", truth, MODULI | {"Delta_I": "normal(0.2, 0.25)"}, rng)
    data["p_3"][:5] = rng.random(5)
    return by_distance(bundled("qubits"), data, truth, set_aside=0.01)


def linear_quadratic(rng):
    model = bundled("linear-quadratic")
    truth = {name: rng.uniform(-0.35, 0.35) for name in model.parameters}
    laws = dict.fromkeys(model.sources, "uniform(-0.4, 0.4)")
    return by_distance(model, simulated("linear-quadratic", truth, laws, rng), truth)


PROBLEMS = {
    draw.__name__: draw
    for draw in (
        *(narrow_bump, two_decays, sinusoid, three_modes, peak_on_rare_rows, moving_support),
        *(median_regression, three_regressions),
        *(qubits_near_a_pole, qubits_with_bad_rows, linear_quadratic),
    )
}


def row(name, seeds):
    wrong, refused, seconds = [], [], []
    for seed in seeds:
        case = PROBLEMS[name](np.random.default_rng(seed))
        started = time.process_time()
        try:
            fit = derivs.fit(case.model, case.data, progress=False, **case.options)
        except derivs.FitError:
            refused.append(seed)
        else:
            wrong += [] if case.is_right(fit) else [seed]
        seconds.append(time.process_time() - started)
    right = len(seeds) - len(wrong) - len(refused)
    return name, f"{right} of {len(seeds)}", wrong, refused, float(np.median(seconds))


def leave_out(names):
    """A scattered start takes the turn of these strategies, so that as many starts climb."""
    from derivs.estimate.search.strategies import STRATEGIES, scattered

    STRATEGIES[:] = [scattered if s.__name__ in names else s for s in STRATEGIES]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50, help="how many seeds for each problem")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=PROBLEMS)
    parser.add_argument("--without", nargs="+", default=[], help="strategies to leave out")
    parser.add_argument("--quick", action="store_true", help="only three seeds")
    options = parser.parse_args()
    if options.without:
        leave_out(options.without)
    seeds = range(options.first_seed, options.first_seed + (3 if options.quick else options.seeds))
    header = ["Problem", "Right", "Wrong seeds", "Refused seeds", "CPU s a fit"]
    print_table(header, (row(name, seeds) for name in options.problems))
