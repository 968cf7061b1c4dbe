"""Blind fits of noisy data, from no start: bias, coverage of 95% intervals, time and memory.

Name the tables to print (qubits, mixtures, undeclared, exact, scaling), or none for all.
With --runs N, each case gets N runs, or twice that if it is quick. Seconds are CPU time.
"""

import sys
import time
import tracemalloc

import numpy as np
from fitting_blind import MODULI, PHASES
from timing import print_table

import derivs

FIRST_SEED = 10_200  # lower ones were used to choose the constants
RUNS = int(sys.argv[sys.argv.index("--runs") + 1]) if "--runs" in sys.argv else 25
SHOTS = {"p_1, p_2, p_3": "frequencies(1000)"}
SENSORS = {x: f"normal({x}, 0.025)" for x in ("x1", "x2")}  # 20 dB
STRONG = {"l1": 0.4, "l2": 0.45, "q1": 0.1, "q2": 0.3}
INNER = dict.fromkeys(("s1", "s2"), "uniform(-0.4, 0.4)")
SKEWED = {"s1": "beta(2, 5) - 0.5", "s2": "beta(4, 2) - 0.5"}
QUBITS, MIXTURE = derivs.load("qubits"), derivs.load("linear-quadratic")


def fits(model, measured, rows, truth, laws, count, first=FIRST_SEED):
    """The fits of `model` to data from `measured`, the reasons of failures, and the median time."""
    found, reasons, seconds = [], [], []
    for seed in range(first, first + count):
        data = derivs.simulate(measured, rows, truth, laws, seed=seed)
        started = time.process_time()
        try:
            found.append(derivs.fit(model, data, progress=False))
        except derivs.FitError as error:
            reasons.append(error.reason)
        seconds.append(time.process_time() - started)
    failed = ", ".join(f"{reasons.count(r)} `{r}`" for r in sorted(set(reasons))) or "0"
    return found, failed, float(np.median(seconds))


def summary(found, truth):
    """The largest bias in standard errors, the RMSE of the first parameter, and the coverage."""
    errors = np.array([[fit.params[x] - value for x, value in truth.items()] for fit in found])
    bias = np.mean(errors / [[*fit.stderr.values()] for fit in found], axis=0)
    ends = [(*fit.intervals()[x], value) for fit in found for x, value in truth.items()]
    covered = sum(low <= value <= high for low, high, value in ends)
    rmse = float(np.mean(errors[:, 0] ** 2) ** 0.5)
    return round(float(max(bias, key=abs)), 2), rmse, f"{covered} of {len(ends)}"


def growth(found):
    """Of each interval, over that of the standard error alone."""
    return [
        (high - low) / (2 * 1.96 * fit.stderr[x]) if fit.allows_for_noise else 1.0
        for fit in found
        for x, (low, high) in fit.intervals().items()
    ]


def qubits():
    model, first = QUBITS.with_noise(SHOTS), FIRST_SEED
    for rows, count in ((10_000, RUNS), (1000, 2 * RUNS)):
        for law in PHASES:
            laws = MODULI | {"Delta_I": law}
            found, failed, seconds = fits(model, model, rows, {"v": 0.3}, laws, count, first)
            first += count
            yield f"Qubits, `{law}`", rows, count, failed, *summary(found, {"v": 0.3}), seconds


def mixtures(is_declared=True):
    noisy = MIXTURE.with_noise(SENSORS)
    model, name = (noisy, "Linear-quadratic") if is_declared else (MIXTURE, "The same, undeclared")
    for rows in (1000, 10_000):
        found, failed, seconds = fits(model, noisy, rows, STRONG, INNER, 2 * RUNS)
        yield name, rows, 2 * RUNS, failed, *summary(found, STRONG), seconds


def exact():
    for name, model, truth, laws in (
        ("Linear-quadratic, uniform", MIXTURE, STRONG, INNER),
        ("Linear-quadratic, skewed", MIXTURE, STRONG, SKEWED),
        ("Qubits", QUBITS, {"v": 0.3}, MODULI | {"Delta_I": "normal(0.2, 0.25)"}),
    ):
        for rows in (1000, 10_000):
            found, failed, _ = fits(model, model, rows, truth, laws, RUNS)
            yield name, rows, RUNS, failed, float(np.mean(growth(found))), max(growth(found))


def scaling():
    model = MIXTURE.with_noise(SENSORS)
    for rows in (10_000, 30_000, 100_000):
        seconds = fits(model, model, rows, STRONG, INNER, 2 if rows == 10_000 else 1)[2]
        data = derivs.simulate(model, rows, STRONG, INNER, seed=FIRST_SEED)
        tracemalloc.start()
        derivs.fit(model, data, progress=False)
        yield rows, seconds, tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()


FITS = ["Case", "Rows", "Runs", "Failed", "Bias, in SE", "RMSE", "Covered", "s a fit"]
TABLES = {
    "qubits": (FITS, qubits),
    "mixtures": (FITS, mixtures),
    "undeclared": (FITS, lambda: mixtures(is_declared=False)),
    "exact": (["Exact data", "Rows", "Runs", "Failed", "Mean growth", "Most growth"], exact),
    "scaling": (["Rows", "s a fit", "Peak MB"], scaling),
}

if __name__ == "__main__":
    for header, rows in [TABLES[x] for x in sys.argv if x in TABLES] or TABLES.values():
        print_table(header, rows())
