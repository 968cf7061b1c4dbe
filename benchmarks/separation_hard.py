"""The separators on hard sources, noisy sensors, spare sensors and late echoes.

Exits 1 if a target is missed. Name tables on the command line to run only those: hard, squares,
noise, spare, echoes. `--full` takes 40 seeds in every row. Seconds are CPU time.
"""

import sys
import time
import warnings
from typing import NamedTuple

import numpy as np
from scipy import signal
from separation_experiments import L4, LAWS, hard_mixture, make, snr_db, with_noise
from timing import print_table

from derivs import bss

FIRST_SEED = 5000
FAILED, GOOD = 10, 20  # dB
MOST_FAILED, MOST_FALSE_ALARMS = 3, 0.05
SQUARE_LAW_FLOORS = {40: 37, 30: 29}
missed = []


class Run(NamedTuple):
    db: float
    warned: bool
    expected: float
    seconds: float


def seeds(count):
    return range(FIRST_SEED, FIRST_SEED + (max(count, 40) if "--full" in sys.argv else count))


def run(separator, x, s):
    """A wrong number of sources scores 0 dB."""
    start = time.process_time()
    y = separator.fit_transform(x.T).T
    seconds = time.process_time() - start
    db = snr_db(s, y).mean() if y.shape == s.shape else 0.0
    expected = np.nan if separator.snr_ is None else separator.snr_.mean()
    return Run(db, bool(separator.warnings_), expected, seconds)


def require(target, is_met):
    if not is_met:
        missed.append(target)


COLUMNS = ["Runs", "Median / worst dB", "Under 10 dB", "Of those, silent", "Over 20 dB"]
COLUMNS += ["Of those, warned", "Expected dB", "Seconds"]


def counts(runs):
    failed, good = [r for r in runs if r.db < FAILED], [r for r in runs if r.db > GOOD]
    return len(failed), sum(not r.warned for r in failed), len(good), sum(r.warned for r in good)


def summary(runs):
    db, _, expected, seconds = np.median(runs, axis=0)
    quality = f"{db:.1f} / {min(r.db for r in runs):.1f}"
    expected = "" if np.isnan(expected) else f"{expected:.1f}"
    return len(runs), quality, *counts(runs), expected, f"{seconds:.1f}"


def hard():
    every = []
    for family in "spiky", "skewed", "periodic":
        runs = [run(bss.PostNonlinearICA(), *hard_mixture(seed, family, 2)) for seed in seeds(40)]
        every += runs
        yield f"Post-nonlinear, {family}", *summary(runs)
    failed, silent, good, alarms = counts(every)
    require("hard mixtures", failed <= MOST_FAILED and not silent)
    require("false alarms", alarms <= MOST_FALSE_ALARMS * good)


def squares():
    for sensors, db, count in (2, np.inf, 20), (2, 40, 10), (4, np.inf, 6), (5, np.inf, 6):
        data = [hard_mixture(seed, "fair", sensors, db) for seed in seeds(count)]
        runs = [run(bss.SquareLawICA(), x, s) for x, s in data]
        name = f"Square law, {sensors} fairly smooth sources" + f", {db} dB noise" * (db < np.inf)
        require(name, not counts(runs)[1])
        yield name, *summary(runs)


def noise():
    for db in 40, 30, 20:
        data = [(make("square_distinct", seed), seed) for seed in seeds(15)]
        runs = [run(bss.SquareLawICA(), with_noise(d.x, k, db)[0].clip(0), d.s) for d, k in data]
        median = np.median([r.db for r in runs])
        require(f"square law at {db} dB", median >= SQUARE_LAW_FLOORS.get(db, 0))
        yield f"square_distinct, {db} dB noise, found", *summary(runs)
    for db in 40, 30, 20:
        runs = []
        for seed in seeds(5):
            x, levels = with_noise((d := make("markov_gauss", seed)).x, seed, db)
            runs.append(run(bss.PostNonlinearICA(noise=levels), x, d.s))
        yield f"markov_gauss, {db} dB noise, declared", *summary(runs)


def spare():
    for sensors, db in (5, np.inf), (5, 30), (16, 20):
        runs = []
        for seed in seeds(20):
            rng = np.random.default_rng(seed)
            s = np.array([LAWS[law](rng, 5000) for law in L4])
            x = with_noise(rng.standard_normal((sensors, len(s))) @ s, seed, db)[0]
            runs.append(run(bss.LinearICA(), x - x.mean(axis=0) * np.isinf(db), s))
        kind = "average reference" if np.isinf(db) else f"{db} dB noise"
        yield f"Linear, 4 sources, {sensors} sensors, {kind}", *summary(runs)


def echoes():
    """A source may come back filtered, so the measure is its coherence with the best output."""
    for seed in seeds(3):
        rng = np.random.default_rng(seed)
        s, delays = rng.laplace(size=(2, 8000)), rng.integers(5, 25, 2)
        x = s + 0.6 * np.array(list(map(np.roll, s[::-1], delays)))
        separator = bss.ConvolutiveICA()
        y = separator.fit_transform(x.T).T
        worst = signal.coherence(s[:, None], y, nperseg=1024)[1].mean(axis=2).max(axis=1).min()
        require("late echoes", worst > 0.9)
        yield ", ".join(map(str, delays)), len(separator.filters_), worst, len(separator.warnings_)


def main():
    warnings.simplefilter("ignore")
    tables = hard, squares, noise, spare, echoes
    chosen = [table for table in tables if table.__name__ in sys.argv] or tables
    rows = (row for table in chosen if table is not echoes for row in table())
    print_table(["Mixture", *COLUMNS], rows)
    if echoes in chosen:
        print_table(["Delays of the echoes", "Taps chosen", "Coherence", "Warnings"], echoes())
    sys.exit(f"Missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
