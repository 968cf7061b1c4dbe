"""The separators away from the standard experiments. `--full` takes 20 seeds a row, not 5.

Other seeds, random matrices, other distortions, sensor noise, and real images and recordings
from the sample data of scikit-learn and Matplotlib. Figures are SNR in dB.
"""

import sys
import warnings
from dataclasses import replace

import numpy as np
from matplotlib import cbook, image
from separation import peer_median, run_fastica, run_picard, separator
from separation_experiments import A2, A4, DISTORTIONS, SPECS, Data, make, score
from sklearn.datasets import load_sample_images
from timing import print_table

from derivs import bss

SEEDS = range(500, 520 if "--full" in sys.argv else 505)
OTHER_DISTORTIONS = (
    lambda u: np.tanh(0.7 * u),
    lambda u: u + 0.5 * np.abs(u),
    lambda u: -np.arctan(2 * u + 1),
    lambda u: np.sinh(1.5 * u),
    lambda u: np.logaddexp(0, 2 * u),
)


def with_random_mixing(experiment, seed):
    """Entries of either sign, drawn again until the condition number is under 5."""
    rng = np.random.default_rng(seed)
    size = len(SPECS[experiment]["laws"])
    lags = 3 if experiment.startswith(("wiener", "cpnl")) else 1
    while True:
        taps = rng.uniform(0.2, 1, (lags, size, size)) * rng.choice([-1, 1], (lags, size, size))
        gains = np.linalg.svd(np.fft.fft(taps, 64, axis=0), compute_uv=False)
        if gains.max() < 5 * gains.min():
            return make(experiment, seed, taps=taps)


def with_other_distortions(experiment, seed):
    d = make(experiment, seed)
    chosen = np.random.default_rng(seed).permutation(len(OTHER_DISTORTIONS))
    return replace(
        d, x=np.array([OTHER_DISTORTIONS[i](u) for i, u in zip(chosen, d.u, strict=False)])
    )


def with_noise(experiment, seed):
    d = make(experiment, seed)
    noise = np.random.default_rng([seed, 1]).standard_normal(d.x.shape)
    x = d.x + 0.01 * d.x.std(axis=1, keepdims=True) * noise
    return replace(d, x=x.clip(0) if experiment.startswith("square") else x)


def synthetic(experiment):
    yield experiment
    for variation in make, with_random_mixing, with_other_distortions, with_noise:
        if variation is with_other_distortions and experiment.startswith(("linear", "square")):
            yield ""
            continue
        runs = [variation(experiment, seed) for seed in SEEDS]
        scores = [score(d, separator(experiment).fit_transform(d.x.T).T) for d in runs]
        yield f"{np.median(scores):.1f} / {min(scores):.1f}"


def real_sources():
    photos = [*load_sample_images().images, image.imread(cbook.get_sample_data("grace_hopper.jpg"))]
    yield "Three photographs", [photo[:400:2, :500:2].mean(axis=2).ravel() for photo in photos]
    membrane = np.fromfile(cbook.get_sample_data("membrane.dat", asfileobj=False), np.float32)
    yield (
        "Two stretches of a neuron's membrane potential",
        [membrane[1500:6000], membrane[6000:10500]],
    )
    eeg = np.fromfile(cbook.get_sample_data("eeg.dat", asfileobj=False)).reshape(-1, 4)
    yield "An EEG channel and the membrane potential", [eeg[:, 0], membrane[4000:4800]]


def real():
    for name, sources in real_sources():
        s = np.array(sources, dtype=float)
        s = (s - s.mean(axis=1, keepdims=True)) / s.std(axis=1, keepdims=True)
        mixing = np.array(A2 if len(s) == 2 else A4)[: len(s), : len(s)]
        u = mixing / np.linalg.norm(mixing, axis=1, keepdims=True) @ s
        bent = [DISTORTIONS[f](row) for f, row in zip(("tanh", "cube", "exp"), u, strict=False)]
        for kind, x in (bss.LinearICA, u), (bss.PostNonlinearICA, np.array(bent)):
            d = Data(x, s, u, mixing[None])
            ours = [score(d, kind(order).fit_transform(x.T).T) for order in (0, 2)]
            peers = [peer_median(peer, [d]) for peer in (run_picard, run_fastica)]
            yield name, kind.__name__, *(f"{figure:.1f}" for figure in ours + peers)


def main():
    warnings.simplefilter("ignore")
    experiments = ["linear4", "pnl2", "pnl2_uniform", "pnl4", "markov_gauss", "wiener_nmp"]
    experiments += ["cpnl_nmp", "square_distinct", "square_ar2"]
    header = ["Median / worst dB", "Other seeds", "Random mixing", "Other distortions"]
    print_table([*header, "40 dB sensor noise"], map(synthetic, experiments))
    header = ["Real sources, mixed", "Separator", "Order 0", "Order 2", "Picard", "FastICA"]
    print_table(header, real())


if __name__ == "__main__":
    main()
