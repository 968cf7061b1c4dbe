"""LinearICA beside its peers at 100,000 samples of 8 channels, and time against samples."""

import sys
import time
import warnings
from functools import partial

import numpy as np
from separation import run_fastica, run_picard, separator
from separation_experiments import L4, make, score
from timing import print_table, race

from derivs import bss

SIZES = (10_000, 100_000, 1_000_000) if "--full" in sys.argv else (10_000, 40_000, 160_000)


def against_peers():
    runners = {
        "LinearICA": lambda x: bss.LinearICA().fit_transform(x.T).T,
        "Picard": run_picard,
        "FastICA": run_fastica,
    }
    mixing = np.random.default_rng(0).standard_normal((8, 8))
    for name, laws in ("Four laws, twice", L4 * 2), ("Laplace", ["laplace"] * 8):
        d = make("linear4", 200, n=100_000, laws=laws, taps=mixing, f=["id"] * 8)
        seconds = race({key: partial(run, d.x) for key, run in runners.items()})
        yield (
            name,
            *(f"{seconds[k]:.3f} s, {score(d, run(d.x)):.1f} dB" for k, run in runners.items()),
        )


def against_samples(experiment):
    yield experiment
    separator(experiment).fit(make(experiment, 200).x.T)  # compiles the kernels
    for samples in SIZES:
        d = make(experiment, 200, n=samples)
        start = time.perf_counter()
        sources = separator(experiment).fit_transform(d.x.T)
        yield f"{time.perf_counter() - start:.2f} s, {score(d, sources.T):.1f} dB"


def main():
    warnings.simplefilter("ignore")
    print_table(["100,000 samples of 8 sources", "LinearICA", "Picard", "FastICA"], against_peers())
    experiments = ["linear4", "pnl2", "markov_gauss", "wiener_nmp", "cpnl_nmp", "square_distinct"]
    print_table(["Samples", *(f"{size:,}" for size in SIZES)], map(against_samples, experiments))


if __name__ == "__main__":
    main()
