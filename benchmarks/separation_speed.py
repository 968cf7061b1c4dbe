"""LinearICA beside its peers at 100,000 samples of 8 channels, and time against samples.

Seconds are CPU time, with BLAS on one thread.
"""

import sys
import time
import timeit
import warnings
from functools import partial

import numpy as np
from separation import run_fastica, run_picard, separator
from separation_experiments import L4, make, score
from threadpoolctl import threadpool_limits
from timing import print_table

from derivs import bss

SIZES = (10_000, 100_000, 1_000_000) if "--full" in sys.argv else (10_000, 40_000, 160_000)
ROUNDS = 6  # the best counts


def against_peers():
    runners = {
        "LinearICA": lambda x: bss.LinearICA().fit_transform(x.T).T,
        "Picard": run_picard,
        "FastICA": run_fastica,
    }
    mixing = np.random.default_rng(0).standard_normal((8, 8))
    for name, laws in ("Four laws, twice", L4 * 2), ("Laplace", ["laplace"] * 8):
        d = make("linear4", 200, n=100_000, laws=laws, taps=mixing, f=["id"] * 8)
        timers = [
            timeit.Timer(partial(run, d.x), timer=time.process_time) for run in runners.values()
        ]
        seconds = np.min([[timer.timeit(1) for timer in timers] for _ in range(ROUNDS)], axis=0)
        scores = [score(d, run(d.x)) for run in runners.values()]
        yield name, *(f"{s:.2f} s, {db:.1f} dB" for s, db in zip(seconds, scores, strict=True))


def against_samples(experiment):
    yield experiment
    separator(experiment).fit(make(experiment, 200).x.T)  # compiles the kernels
    for samples in SIZES:
        d = make(experiment, 200, n=samples)
        start = time.process_time()
        sources = separator(experiment).fit_transform(d.x.T)
        yield f"{time.process_time() - start:.2f} s, {score(d, sources.T):.1f} dB"


def main():
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    print_table(["100,000 samples of 8 sources", "LinearICA", "Picard", "FastICA"], against_peers())
    experiments = ["linear4", "pnl2", "markov_gauss", "wiener_nmp", "cpnl_nmp", "square_distinct"]
    print_table(["Samples", *(f"{size:,}" for size in SIZES)], map(against_samples, experiments))


if __name__ == "__main__":
    main()
