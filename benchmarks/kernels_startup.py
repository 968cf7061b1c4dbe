"""What kernels cost besides their loops: a call on floats, the first result, and memory.

The memory run writes a temporary file of 800 MB.
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from timing import print_table, race

import derivs

SAMPLES = 100_000_000
POINT = {"r_1": 0.3, "r_2": 0.7, "Delta_I": 0.2, "v": 0.6}
# SymPy puts off part of its own import until its first sum.
IMPORTS = {
    "derivs": "from derivs import kernel, likelihood, load; import sympy.tensor.tensor",
    "Numba": "import numba",
    "JAX": "import jax.numpy",
}


def float_calls():
    import sympy

    from derivs.formula.sympy_bridge import to_sympy

    qubits = derivs.load("qubits")
    small = derivs.Model(data={"x": "real"}, parameters={"mu": "real", "s": "(0, oo)"})
    cases = [
        (qubits, "total(J_g, v)", POINT),
        (small, "-log(s) - (x - mu)^2/(2*s^2)", {"x": 0.3, "mu": 0.1, "s": 1.2}),
        (small, "log(1 + exp(x))", {"x": 0.3}),
        (small, "(x - mu)/s^2", {"x": 0.3, "mu": 0.1, "s": 1.2}),
    ]
    for model, formula, point in cases:
        expression = model.total("J_g", "v") if model is qubits else to_sympy(model.expand(formula))
        symbols = sorted(expression.free_symbols, key=lambda s: list(point).index(s.name))
        ours, theirs = (
            derivs.kernel(model, formula),
            sympy.lambdify(symbols, expression, "numpy", cse=True),
        )
        np.testing.assert_allclose(ours(**point), theirs(**point), rtol=1e-12)
        names = ", ".join(f"{name}={value}" for name, value in point.items())
        calls = {"ours": ours, "theirs": theirs}
        # Written out, since unpacking a dictionary would cost as much as either call.
        times = race({key: eval(f"lambda: f({names})", {"f": f}) for key, f in calls.items()}, 0.3)
        yield (
            f"`{formula}`",
            times["ours"] * 1e9,
            times["theirs"] * 1e9,
            times["theirs"] / times["ours"],
        )


def first_result(name, tool):
    """In this process: seconds from a model or a closed form to its first result, imports aside."""
    import kernels_peers as peers
    from kernels_workloads import WORKLOADS

    exec(IMPORTS[tool])
    workload = WORKLOADS[name](1000)
    start = time.perf_counter()
    if tool == "derivs":
        workload.ours()()
    elif tool == "Numba":
        peers.with_numba(workload.terms, workload.columns, workload.theta, workload.summed, False)()
    else:
        made = workload.written() or peers.pip_peers(
            workload.terms, workload.columns, workload.theta
        )
        made["JAX autodiff"]()
    return time.perf_counter() - start


def importing(tool):
    """Seconds for a process that loads the tool and ends."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", IMPORTS[tool]], check=True)
    return time.perf_counter() - start


def first_results():
    """The peers share one script, so a whole process is timed as its imports plus its work."""
    repeats = range(3 if "--full" in sys.argv else 1)
    imports = {tool: min(importing(tool) for _ in range(3)) for tool in IMPORTS}
    for name in ("W1", "W2", "W3", "W4"):
        work = {}
        for tool in IMPORTS:
            command = [sys.executable, __file__, name, tool]
            work[tool] = min(float(subprocess.check_output(command)) for _ in repeats)
        whole = {tool: imports[tool] + work[tool] for tool in IMPORTS}
        for label, times in (("imports aside", work), ("whole process", whole)):
            ours, *theirs = times.values()
            yield f"{name}, {label}", ours, *theirs, *(seconds / ours for seconds in theirs)


def mapped_run():
    model = derivs.Model(
        data={"t": "(0, oo)"},
        parameters={"k": "(0, oo)", "s": "(0, oo)"},
        loglik="log(k/s) + (k - 1)*log(t/s) - (t/s)^k",
    )
    part, theta = np.random.default_rng(0).weibull(1.5, SAMPLES // 100), np.array([1.4, 1.1])
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder) / "times").open("wb") as file:
            for _ in range(100):
                part.tofile(file)
        expected = np.hstack(derivs.likelihood(model, {"t": part})(theta))
        tracemalloc.start()
        likelihood = derivs.likelihood(model, {"t": np.memmap(path, float, "r")})
        found, peak = np.hstack(likelihood(theta)), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        start = time.perf_counter()
        likelihood(theta)
        seconds = time.perf_counter() - start
        del likelihood
    yield f"{SAMPLES:,}", peak / 1e6, seconds, float(np.max(abs(found / expected - 1)))


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(first_result(*sys.argv[1:]))
    else:
        print_table(["Call on floats", "derivs, ns", "lambdify, ns", "Times"], float_calls())
        header = ["First result", "derivs, s", "Numba, s", "JAX, s", "Times Numba", "Times JAX"]
        print_table(header, first_results())
        header = ["Mapped samples", "Peak allocated, MB", "One call, s", "Relative drift"]
        print_table(header, mapped_run())
