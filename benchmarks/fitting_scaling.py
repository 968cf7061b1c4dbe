"""How the time and memory of a fit grow with the rows, once its kernels are compiled.

Memory is the peak of what the fit allocates, beyond the data given to it.
--full adds the slower fits.
"""

import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from fitting_blind import MODULI
from timing import print_table

import derivs
from derivs.data.tables import encode_table

LOGIT = derivs.Model(
    data=dict.fromkeys(["y", "x", "z"], "real"),
    parameters=dict.fromkeys("abc", "real"),
    loglik="y*(a + b*x + c*z) - log(1 + exp(a + b*x + c*z))",
)
LOGIT_LAWS = {"x": "normal(0, 1)", "z": "normal(0, 1)", "y": "bernoulli(sigmoid(a + b*x + c*z))"}
QUBITS, MIXTURE = derivs.load("qubits"), derivs.load("linear-quadratic")
NORMAL = derivs.load(Path(__file__).parents[1] / "tests/models/qubits-normal.toml")
CASES = {
    "logit": (LOGIT, {"a": 0.3, "b": 1, "c": -0.5}, LOGIT_LAWS),
    "qubits, normal phase": (NORMAL, {"v": 0.3, "mu": 0.15, "sigma": 0.22}, MODULI),
}
LONGER = {
    "qubits, blind": (QUBITS, {"v": 0.3}, MODULI | {"Delta_I": "1.8*beta(2, 6) - 0.7"}),
    "logit, from CSV": CASES["logit"],
    "linear-quadratic, blind": (
        MIXTURE,
        {"l1": 0.2, "l2": -0.3, "q1": 0.3, "q2": -0.2},
        dict.fromkeys(MIXTURE.sources, "uniform(-0.4, 0.4)"),
    ),
}


def measure(cases, folder):
    for name, (model, truth, laws) in cases.items():
        data = derivs.simulate(model, 10_000, truth, laws)
        # A second fit compiles the check of rounding.
        derivs.fit(model, data, progress=False).refit(data)
        for rows in (100_000, 1_000_000, 10_000_000):
            data = derivs.simulate(model, rows, truth, laws)
            if "CSV" in name:
                (folder / "data.csv").write_bytes(encode_table(data, ".csv"))
                data = folder / "data.csv"
            started = time.perf_counter()
            fit = derivs.fit(model, data, progress=False)
            seconds = time.perf_counter() - started
            worst = max(abs(fit.params[x] - value) / fit.stderr[x] for x, value in truth.items())
            del fit
            tracemalloc.start()
            derivs.fit(model, data, progress=False)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            yield name, f"{rows:,}", seconds, 1e9 * seconds / rows, peak / rows, worst


if __name__ == "__main__":
    header = ["Fit", "Rows", "Seconds", "ns a row", "Bytes a row", "Worst error, in SE"]
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            header, measure(CASES | LONGER if "--full" in sys.argv else CASES, Path(scratch))
        )
