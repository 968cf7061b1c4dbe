"""Blind estimation: the error and the coverage of 95% intervals, over seeded runs.

The qubit model gets 200 runs for each law. The linear-quadratic mixture gets 3 for each setting,
or 50 with --full.
"""

import sys
import time

import numpy as np
from timing import print_table

import derivs

ROWS, RUNS = 10_000, 200
MODULI = {"r_1": "uniform(0.15, 0.45)", "r_2": "uniform(0.55, 0.9)"}
PHASES = {
    "normal(0.2, 0.25)": 0.0013,
    "uniform(-0.6, 0.9)": 0.00062,
    "1.8*beta(2, 6) - 0.7": 0.00082,
    "normal(-0.5, 0.12) + 0.9*bernoulli(0.5)": 0.00061,
}
MIXTURES = [(0.2, -0.3, 0.3, -0.2), (-0.4, 0.1, -0.35, 0.4), (0.4, 0.45, 0.1, 0.3), (0, 0, 0, 0)]


def runs(model, truth, laws, count):
    """The errors and standard errors, shaped (runs, parameters), and the seconds for one fit."""
    errors, stderrs, seconds = [], [], []
    for seed in range(count):
        data = derivs.simulate(model, ROWS, truth, laws, seed=seed)
        started = time.perf_counter()
        fit = derivs.fit(model, data, progress=False)
        seconds.append(time.perf_counter() - started)
        errors.append([fit.params[name] - value for name, value in truth.items()])
        stderrs.append(list(fit.stderr.values()))
    return np.array(errors), np.array(stderrs), float(np.median(seconds))


def coverage(errors, stderrs):
    return f"{np.mean(np.abs(errors) < 1.96 * stderrs):.1%}"


def qubits():
    model = derivs.load("qubits")
    for law, target in PHASES.items():
        errors, stderrs, seconds = runs(model, {"v": 0.3}, MODULI | {"Delta_I": law}, RUNS)
        rmse = np.mean(errors**2) ** 0.5
        yield f"`{law}`", rmse, target, stderrs.mean(), coverage(errors, stderrs), seconds


def mixtures(count):
    model = derivs.load("linear-quadratic")
    laws = dict.fromkeys(model.sources, "uniform(-0.4, 0.4)")
    for values in MIXTURES:
        truth = dict(zip(model.parameters, values, strict=True))
        errors, stderrs, seconds = runs(model, truth, laws, count)
        worst = np.abs(errors / stderrs).max()
        yield values, count, worst, stderrs.max(), coverage(errors, stderrs), seconds


if __name__ == "__main__":
    print_table(["Law of Δ", "RMSE of v", "Target", "Mean SE", "Coverage", "s a fit"], qubits())
    header = ["l1, l2, q1, q2", "Runs", "Worst error, in SE", "Largest SE", "Coverage", "s a fit"]
    print_table(header, mixtures(50 if "--full" in sys.argv else 3))
