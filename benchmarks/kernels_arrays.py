"""Array likelihoods against their peers, in microseconds a call.

"Times" is against the fastest of hand-written NumPy, Numba and JAX, and JAX's own derivatives.
NumPy is timed with BLAS on all its threads and on one, and the better time counts.
"Limit" is the longest of: reading the data once; the multiplications that no method avoids, at the
rate of BLAS on large matrices; and LAPACK's factoring and inverting. It leaves out the functions,
such as exp. "Memory" is the most that a first call allocates, beside the data.

Name workloads to run only those. --quick takes the smaller n alone, and --fresh other shapes.
"""

import sys
import time
import tracemalloc
from functools import cache, partial

import jax
import jax.numpy as jnp
import numba
import numpy as np
from kernels_array_workloads import CHUNKS, FRESH, WORKLOADS, fast, regression
from threadpoolctl import threadpool_limits
from timing import print_table, race

import derivs

jax.config.update("jax_enable_x64", True)

PEERS = ["NumPy", "Numba", "Numba parallel", "JAX", "JAX autodiff"]
SECONDS = 0.3 if "--quick" in sys.argv else 2


@fast(parallel=True)
def read_in_parallel(values):
    total = 0.0
    for i in numba.prange(len(values)):
        total += values[i]
    return total


@fast
def read(values):
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


def in_jax(function, workload):
    compiled, data = jax.jit(function), [*map(jnp.asarray, workload.data.values())]
    return lambda theta: jax.block_until_ready(compiled(*data, theta))


def in_numba(workload, chunks):
    loop, data = workload.loop, tuple(workload.data.values())
    rows, size = len(data[0]), len(workload.vector) + 1

    @fast(parallel=chunks > 1)
    def means(data, given):
        totals = np.zeros((chunks, size + 8))
        for k in numba.prange(chunks):
            loop(k * rows // chunks, (k + 1) * rows // chunks, *data, given, totals[k, :size])
        return totals.sum(axis=0)[:size] / rows

    def run(theta):
        given = workload.prepare(theta)
        return [workload.finish(given, means(data, given))]

    return run


def peers(workload, order):
    """Functions of theta."""
    found, value = {}, partial(workload.value, jnp)
    if order == 1 or workload.has_hessian:
        closed = partial(workload.closed, hessian=order == 2)
        found["NumPy"] = partial(closed, np, *workload.data.values())
        if "JAX" in workload.libraries:
            found["JAX"] = in_jax(partial(closed, jnp), workload)
    if order == 1 and workload.loop:
        found["Numba"] = in_numba(workload, 1)
        if workload.has_rows:
            found["Numba parallel"] = in_numba(workload, CHUNKS)
    last = len(workload.data)
    first = jax.value_and_grad(value, last)

    def second(*args):
        return *first(*args), jax.hessian(value, last)(*args)

    # A Hessian by JAX's own rules holds each row's values once for each parameter.
    if order == 1 or len(workload.vector) * sum(x.size for x in workload.data.values()) < 5e7:
        found["JAX autodiff"] = in_jax(first if order == 1 else second, workload)
    return found


def flat(results):
    return np.concatenate([np.ravel(part) for part in results])


def best_time(run, uses_blas=True):
    """In microseconds. Each library's idle threads spin for a while, so no two run in turns."""
    times = []
    for threads in (None, 1) if uses_blas else (None,):
        with threadpool_limits(threads, "blas"):
            time.sleep(SECONDS / 10)
            times.append(race({"only": run}, SECONDS / 8)["only"] * 1e6)
    return min(times)


@cache
def multiplication_time():
    square = np.ones((960, 960))
    return best_time(lambda: square @ square) / square.size / len(square)


def limit(workload, order):
    values = np.concatenate([column.ravel() for column in workload.data.values()])
    reading = min(best_time(partial(run, values), False) for run in (read, read_in_parallel))
    inverting = best_time(workload.invert) if workload.invert else 0
    return max(reading, inverting + workload.multiplications.get(order, 0) * multiplication_time())


def memory(model, workload, order):
    loglik = derivs.likelihood(model, workload.data)
    tracemalloc.start()
    loglik(workload.theta, hessian=order == 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def row(name, workload, n, order):
    model, theta = derivs.Model(**workload.keys), workload.vector
    start = time.perf_counter()
    loglik = derivs.likelihood(model, workload.data)
    bound = time.perf_counter()
    true = flat(loglik(workload.theta, hessian=order == 2))
    compiled = time.perf_counter()
    runners = {key: partial(run, theta) for key, run in peers(workload, order).items()}
    for key, run in runners.items():
        assert np.allclose(flat(run()), true, rtol=1e-6, atol=1e-8), f"{key} differs in {name}"
    times = {key: best_time(run, key == "NumPy") for key, run in runners.items()}
    # derivs is timed as it comes, whatever BLAS does.
    times["derivs"] = best_time(partial(loglik, theta, order == 2), False)
    ratio = min(times[peer] for peer in PEERS if peer in times) / times["derivs"]
    return [
        *(name, f"{n:,}", times["derivs"], ratio, limit(workload, order)),
        *(times.get(peer, "") for peer in PEERS),
        *(bound - start, compiled - bound, memory(model, workload, order)),
    ]


if __name__ == "__main__":
    table = FRESH if "--fresh" in sys.argv else WORKLOADS
    chosen = [name for name in table if name.split()[0] in sys.argv] or table
    # Imports are not part of compiling.
    warm = regression(100, 2)
    derivs.likelihood(derivs.Model(**warm.keys), warm.data)(warm.vector)
    header = ["n", "derivs", "Times", "Limit", *PEERS]
    header += ["Bind, s", "Compile, s", "Memory, MB"]
    for order, title in ((1, "Value and gradient"), (2, "With the Hessian")):
        ratios = []

        def rows(order=order, ratios=ratios):
            for name in chosen:
                make, lengths = table[name]
                for n in lengths[: 1 if "--quick" in sys.argv else None]:
                    ratios.append((cells := row(name, make(n), n, order))[3])
                    yield cells

        print_table([title, *header], rows())
        print(f"Geometric mean: {np.exp(np.mean(np.log(ratios))):.2g} times.\n")
