"""The separator of sensors that square their input, as a scikit-learn transformer."""

from typing import Any

import numpy as np
from sklearn.utils import Tags

from derivs.bss import attempts, inputs, rank
from derivs.bss.base import Separator, carried_order, share
from derivs.bss.learning import learn, usable
from derivs.bss.search import Progress, Structure, excerpt
from derivs.bss.smoothing import Smoother, can_smooth
from derivs.bss.squares import noisy, signs
from derivs.errors import InputError
from derivs.estimate.optimise.descent import Array

_HIGHEST_ORDER = 10  # the search keeps 2^order paths
_ROUGHEST = 0.1  # share of a sensor's power that may be unpredictable
_DEEPEST = 6.0  # standard deviations of the noise, that a reading may lie below zero
_IN_A_PAIR = 2  # squares of two mixtures already span three dimensions, so only less is a fault
_DISAGREEMENT = (
    "the signs cannot be identified: two searches for them disagree. "
    "Faster sampling or less noise may settle them"
)


class SquareLawICA(Separator):
    """Separates x_i = (A s)_i², for sources that are smooth in time.

    This is section 4 of Solé-Casals and Jutten, "Post-Nonlinear Mixtures and Beyond".
    `sign_rule` restores the lost signs: "search" finds the most predictable whole sequence, and
    "greedy" is the paper's rule, one sample at a time. Both predict from `markov_order` samples.
    The search also finds the sensors' noise, unless `noise` gives it, and smooths it away.

    Learns `components_` (B, so that s = B (`unsquare(x)` − `mean_`)), `mixing_` and `predictors_`.
    """

    def __init__(
        self,
        markov_order: int = 6,
        *,
        sign_rule: str = "search",
        n_components: int | None = None,
        noise: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.markov_order = markov_order
        self.sign_rule = sign_rule
        self.n_components = n_components
        self.noise = noise
        self.random_state = random_state

    def unsquare(self, X: Any) -> Array:
        """The mixtures before squaring: the roots of X with their signs, and without its noise."""
        return self._roots(self._read(X)).T

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _read(self, table: Any) -> Array:
        x = super()._read(table)
        self._refuse_negative(x, self.noise_)
        return x

    def _refuse_negative(self, x: Array, noise: Array | None) -> None:
        least = 0 if noise is None else -_DEEPEST * noise[:, None]
        remedy = "Negative values in data cannot be squares: remove any offset, or give the noise."
        fault = "is negative" if noise is None else "is negative, by more than the noise explains"
        inputs.refuse_samples(self, x < least, fault, remedy)

    def _fit(self, x: Array, rng: np.random.Generator, progress: Progress) -> list[str]:
        if self.sign_rule not in list(signs.RULES):
            raise InputError(f"it is {self.sign_rule!r}", 'Give "search" or "greedy".', "sign_rule")
        order = inputs.whole_number("markov_order", self.markov_order, 1, _HIGHEST_ORDER)
        order = carried_order(order, x, least=1)
        structure = Structure(order=order, sources=inputs.source_count(self.n_components))
        self._refuse_negative(x, _most_noise(x) if self.noise_ is None else self.noise_)
        inputs.refuse_wide(x)
        inputs.refuse_dependent(self, x, _IN_A_PAIR)

        self._powers = np.abs(x).mean(axis=1, keepdims=True)
        part = excerpt(x / self._powers, runs=1)
        rule = signs.RULES[self.sign_rule]
        self._signs, learned_on = signs.learn_signs(np.sqrt(part.clip(0)), order, rule)
        self._smoother: Smoother | None = None
        is_doubtful = False
        if rule is signs.search and can_smooth(part, order):
            declared = None if self.noise_ is None else self.noise_[:, None] / self._powers
            self._smoother, is_doubtful = noisy.learn(part, learned_on, order, declared, rng)
        if self._smoother is not None:
            self.noise_ = (self._smoother.noise * self._powers)[:, 0]
            structure = structure._replace(order=min(order, attempts.PLAIN_ORDER))
        self._refuse_negative(x, self.noise_)

        u = self._roots(x)
        scaled = u / np.sqrt(self._powers)
        if self._smoother is not None and structure.sources is None and len(x) > _IN_A_PAIR:
            errors = self._smoother.errors(x / self._powers, scaled, rng)
            structure = structure._replace(sources=rank.above_errors(scaled, errors))
        kept, doubts = usable(u, structure)
        is_plain = self._smoother is None and kept is u and part.shape == x.shape
        flips = self._signs.doubtful(scaled) if is_plain else []
        learned = learn(kept, structure, rng, share(progress, 1, 2), doubtful_signs=flips)
        self.mean_ = learned.means
        self._take_matrices(learned)
        if self._smoother is None:
            return doubts + learned.doubts + self._sign_doubts(scaled, learned_on)
        turned = _turn_doubts(noisy.turns(self._smoother, x / self._powers))
        return doubts + learned.doubts + (turned or [_DISAGREEMENT] * is_doubtful)

    def _sign_doubts(self, u: Array, learned_on: Array) -> list[str]:
        rough = np.flatnonzero(signs.unpredictability(self._signs.predictors, u) > _ROUGHEST)
        if len(rough):
            fault = "is too rough in time, so its signs cannot be identified"
            return [f"{inputs.channel(self, index)} {fault}" for index in rough]
        again = u if learned_on.shape == u.shape else self._signs.restore(np.abs(learned_on))
        is_agreed = signs.agree(learned_on, again)
        return _turn_doubts(self._signs.turns(u)) if is_agreed else [_DISAGREEMENT]

    def _roots(self, x: Array) -> Array:
        if self._smoother is None:
            return self._signs.restore(np.sqrt(x.clip(0) / self._powers)) * np.sqrt(self._powers)
        return noisy.restore(self._smoother, x / self._powers) * np.sqrt(self._powers)

    def _transform(self, x: Array) -> Array:
        return self.components_ @ (self._roots(x) - self.mean_[:, None])

    def _with_errors(self, x: Array, noise: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        u, scales = self._roots(x), np.sqrt(self._powers)
        if self._smoother is None:
            errors = np.sqrt((u * u + noise * rng.standard_normal(x.shape)).clip(0)) - np.abs(u)
        else:
            errors = self._smoother.errors(x / self._powers, u / scales, rng) * scales
        return self.components_ @ u, self.components_ @ errors


def _turn_doubts(times: Array) -> list[str]:
    return [
        f"the signs cannot be identified near sample {time + 1}, where every sensor passes close "
        "to zero: the sources may be upside down from there on. Faster sampling or less noise "
        "may settle them"
        for time in times[:1]
    ]


def _most_noise(x: Array) -> Array | None:
    """The noise that the readings may hold, unless they are too rough to tell."""
    standard, _, spreads = inputs.standardise(x)
    levels = noisy.floor(standard)[:, 0]
    return levels * spreads if levels.max() <= noisy.LOUDEST else None
