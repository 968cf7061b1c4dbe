"""Figures 3 and 4 of "Post-Nonlinear Mixtures and Beyond". `--draw` redraws them in docs/figures/.

Prints the residual error in dB of the square-law experiment: the mean, best and worst of 10 runs.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from separation_experiments import make, score
from timing import print_table

from derivs import bss

FOLDER = Path(__file__).parents[1] / "docs" / "figures"
RULES = {"greedy": "the paper's greedy signs", "search": "searched signs"}
SWEEPS = {"a": (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8), "n": (100, 200, 500, 1000, 2000)}


def errors(rule, **setting):
    runs = (make("square_paper", seed, **setting) for seed in range(200, 210))
    found = [-score(d, bss.SquareLawICA(sign_rule=rule).fit_transform(d.x.T).T) for d in runs]
    return np.mean(found), min(found), max(found)


def figure_3(results):
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, (name, values) in zip(
        figure.subplots(1, 2, sharey=True), SWEEPS.items(), strict=True
    ):
        for (rule, label), colour in zip(RULES.items(), ("C1", "C0"), strict=True):
            mean, best, worst = np.array([results[rule, name, value] for value in values]).T
            axes.plot(values, mean, color=colour, label=label)
            axes.plot(values, best, "o--", values, worst, "D--", color=colour, lw=0.7, ms=3)
        if name == "a":
            axes.set(xlabel="a, with 500 samples", ylabel="residual error (dB)")
        else:
            axes.set(xlabel="samples, with a = 0.5", xscale="log")
            axes.set_xticks(values, map(str, values))
    handles = axes.get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=2, frameon=False)
    return figure


def figure_4():
    d = make("square_paper", 200)
    figure = Figure(figsize=(9, 4), layout="constrained")
    for axes, (rule, label) in zip(figure.subplots(2, sharex=True), RULES.items(), strict=True):
        y = bss.SquareLawICA(sign_rule=rule).fit_transform(d.x.T).T
        correlations = np.corrcoef(d.s[0], y)[0, 1:]
        match = np.abs(correlations).argmax()
        recovered = y[match] * np.sign(correlations[match]) * d.s[0].std() + d.s[0].mean()
        axes.plot(recovered, label="recovered")
        axes.plot(d.s[0], "k--", lw=0.8, label="true")
        axes.set_title(f"With {label}", fontsize=10)
        axes.margins(x=0)
    axes.set_xlabel("sample")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def main():
    warnings.simplefilter("ignore", bss.SeparationWarning)
    settings = [(name, value) for name, values in SWEEPS.items() for value in values]
    results = {(r, name, v): errors(r, **{name: v}) for r in RULES for name, v in settings}
    rows = (
        [
            f"{name} = {v}",
            *("{:.1f} ({:.1f} to {:.1f})".format(*results[r, name, v]) for r in RULES),
        ]
        for name, v in settings
    )
    print_table(["Residual error, dB", *RULES], rows)
    if "--draw" in sys.argv:
        figure_3(results).savefig(FOLDER / "square-law-error.png", dpi=80)
        figure_4().savefig(FOLDER / "square-law-source.png", dpi=80)


if __name__ == "__main__":
    main()
