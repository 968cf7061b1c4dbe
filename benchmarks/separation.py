"""The separators on the experiments of "Post-Nonlinear Mixtures and Beyond", beside their peers.

Prints the median and worst SNR in dB over seeds 200 to 219, and exits 1 if a floor is missed.
The peers are linear, so for distorted mixtures they get the better of raw and Gaussianised data.
Name experiments on the command line to run only those.
"""

import sys
import time
import warnings

import numpy as np
from picard import picard
from scipy import special, stats
from separation_experiments import make, score, sign_error_rate
from sklearn.decomposition import FastICA
from timing import print_table

from derivs import bss

SEEDS = range(200, 220)
MOST_WRONG_SIGNS = 0.002
# The floors of the median and of the worst run, then the goal for the median.
TARGETS = {
    "linear4": (39, 35, 43.8),
    "pnl2": (20, 15, 25.6),
    "pnl2_uniform": (24, 15, 30.5),
    "pnl2_laplace": (15, None, 20.6),
    "pnl4": (29, 23, 33.3),
    "markov_gauss": (26, 24, 30.9),
    "markov_nongauss": (31, 28, 36.1),
    "wiener_min": (24, 20, 28.2),
    "wiener_nmp": (24, 21, 29.0),
    "wiener_nmp_laplace": (21, 18, 25.9),
    "cpnl_min": (21, 18, 25.1),
    "cpnl_nmp": (22, 20, 26.0),
    "square_paper": (14, None, 18.7),
    "square_distinct": (50, 40, 61.4),
    "square_uniform": (36, 27, 43.0),
}


def separator(experiment):
    """With default options, and a Markov order of 2 for the Markov experiments."""
    return {
        "lin": bss.LinearICA(),
        "pnl": bss.PostNonlinearICA(),
        "mar": bss.PostNonlinearICA(markov_order=2),
        "wie": bss.WienerInverter(),
        "cpn": bss.ConvolutiveICA(),
        "squ": bss.SquareLawICA(),
    }[experiment[:3]]


def run_picard(x):
    return picard(x, ortho=False, extended=True, random_state=0)[2]


def run_fastica(x):
    return FastICA(random_state=0).fit_transform(x.T).T


def peer_median(peer, runs):
    def gaussianised(x):
        return special.ndtri((stats.rankdata(x, axis=1) - 0.5) / x.shape[1])

    views = (lambda x: x, gaussianised)
    return max(np.median([score(d, peer(view(d.x))) for d in runs]) for view in views)


def row(experiment, missed):
    runs = [make(experiment, seed) for seed in SEEDS]
    scores, seconds, wrong = [], [], []
    for d in runs:
        start = time.process_time()
        fitted = separator(experiment).fit(d.x.T)
        seconds.append(time.process_time() - start)
        scores.append(score(d, fitted.transform(d.x.T).T))
        if isinstance(fitted, bss.SquareLawICA):
            wrong.append(sign_error_rate(d.u, fitted.unsquare(d.x.T).T))
    median, worst, goal = TARGETS[experiment]
    is_met = np.median(scores) >= median and min(scores) >= (worst or 0)
    if experiment == "square_paper":
        is_met &= max(wrong) <= MOST_WRONG_SIGNS
    if not is_met:
        missed.append(experiment)
    return (
        experiment,
        f"{np.median(scores):.1f} / {min(scores):.1f}",
        f"{median} / {worst or '-'}{'' if is_met else ' MISSED'}",
        f"{np.median(scores) - goal:+.1f}",
        f"{peer_median(run_picard, runs):.1f}",
        f"{peer_median(run_fastica, runs):.1f}",
        f"{np.median(seconds):.2f}",
        f"{np.mean(wrong):.2%} / {max(wrong):.2%}" if wrong else "",
    )


def main():
    warnings.simplefilter("ignore")
    missed = []
    chosen = [name for name in TARGETS if name in sys.argv] or TARGETS
    header = ["Experiment", "derivs, median / worst dB", "Floor", "Over the goal", "Picard"]
    header += ["FastICA", "CPU seconds", "Wrong signs, mean / worst"]
    print_table(header, (row(experiment, missed) for experiment in chosen))
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
