"""The separators of linear and monotone sensors, as scikit-learn transformers.

They take arrays shaped (samples, channels). The sections are those of Solé-Casals and Jutten,
"Post-Nonlinear Mixtures and Beyond".
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from derivs.bss import attempts, dependence, inputs, rank, starts
from derivs.bss.base import Separator, carried_order, share
from derivs.bss.learning import SAMPLES_PER_PARAMETER, Learned, learn, usable
from derivs.bss.search import Progress, Structure, excerpt, unreported
from derivs.bss.smoothing import Response, Smoother, can_smooth
from derivs.bss.splines import Compensator
from derivs.bss.system import compensate, convolve
from derivs.estimate.optimise.descent import Array

_HIGHEST_ORDER = 64
_USUAL_TAPS, _MOST_TAPS = 25, 255
_SAMPLES_PER_TAP = 5
_SMOOTHING_ORDER, _SMOOTHING_ROUNDS = 5, 40
_RELATED = 0.05  # a correlation of values or sizes
_REACH = 6.0  # standard deviations of the noise, beyond the readings seen


class _Instantaneous(Separator):
    """A system without filters. Given the noise, it smooths sources that have a Markov order."""

    def __init__(
        self,
        markov_order: int | str = "auto",
        *,
        n_components: int | None = None,
        noise: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.markov_order = markov_order
        self.n_components = n_components
        self.noise = noise
        self.random_state = random_state

    def _mixtures(self, x: Array) -> Array:
        """The centred mixtures A s, with the readings' noise still in them."""
        raise NotImplementedError

    def _response(self, noise: Array) -> Response:
        raise NotImplementedError

    def _prepare(self, x: Array, nonlinear: bool) -> tuple[Array, Structure, bool, list[str]]:
        """The usable samples, the structure, whether to choose its order, and any doubts."""
        order = inputs.number_or_auto("markov_order", self.markov_order, 0, _HIGHEST_ORDER)
        sources = inputs.source_count(self.n_components)
        structure = Structure(nonlinear, order=carried_order(order or 0, x), sources=sources)
        x, doubts = usable(x, structure)
        return x, structure, order is None, doubts

    def _adopt(self, learned: Learned, x: Array, rng: np.random.Generator) -> list[str]:
        """Set the attributes, and return the doubts.

        Noise biases B, so it is fitted again to what the smoother leaves.
        """
        self._take_matrices(learned)
        self._smoother: Smoother | None = None
        if self.noise_ is None:
            self.noise_ = learned.noise
            return learned.doubts
        part, noise = excerpt(x, runs=1), self.noise_[:, None]
        rough = self.components_ @ self._mixtures(part)
        order = max(self.markov_order_, _SMOOTHING_ORDER)
        if not (self.markov_order_ and can_smooth(rough, order)):
            return learned.doubts
        taps = starts.prediction_error(rough, order)
        smoother = Smoother(self._response(noise), self.mixing_, noise, taps)
        smoother = smoother.improved(part, rough, _SMOOTHING_ROUNDS, rng)[0]
        clean = self.mixing_ @ smoother.smooth(x, self.components_ @ self._mixtures(x))
        structure = Structure(order=self.markov_order_, sources=self.n_components_)
        again = learn(clean, structure, rng, unreported)
        self._take_matrices(again)
        self._smoother = smoother
        return learned.doubts if learned.compensators else again.doubts  # those stay as they were

    def _smoothed(self, smoother: Smoother, x: Array) -> Array:
        return smoother.smooth(x, np.linalg.lstsq(smoother.mixing, self._mixtures(x))[0])

    def _transform(self, x: Array) -> Array:
        if self._smoother is None:
            return self.components_ @ self._mixtures(x)
        return self.components_ @ self._smoother.mixing @ self._smoothed(self._smoother, x)

    def _with_errors(self, x: Array, noise: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        if self._smoother is None:
            return super()._with_errors(x, noise, rng)
        v, turn = self._smoothed(self._smoother, x), self.components_ @ self._smoother.mixing
        return turn @ v, turn @ self._smoother.errors(x, v, rng)


class LinearICA(_Instantaneous):
    """Separates x = A s (sections 2.1 and 3).

    Each source is predicted from `markov_order` of its past samples, which also tells apart
    Gaussian sources of different spectra. The order, and the number `n_components` of sources,
    are chosen from the data by default. `noise` is the standard deviation of the sensors' noise.

    Learns `components_` (B, so that s = B (x − `mean_`)), `mixing_` (A) and `predictors_`.
    """

    def inverse_transform(self, X: Any) -> Array:
        """The channels that the sources X would give."""
        check_is_fitted(self, "warnings_")
        return np.asarray(X) @ self.mixing_.T + self.mean_

    def _fit(self, x: Array, rng: np.random.Generator, progress: Progress) -> list[str]:
        x, structure, choose_order, doubts = self._prepare(x, nonlinear=False)
        learned = learn(x, structure, rng, progress, choose_order, declared_noise=self.noise_)
        self.mean_ = learned.means
        return doubts + (self._adopt(learned, x, rng) or self._cut_short(excerpt(x, runs=1)))

    def _cut_short(self, x: Array) -> list[str]:
        """A doubt if the sources depend on what was left out: that is then no noise."""
        if self.n_components in (None, len(x)):
            return []
        y = self.components_ @ self._mixtures(x)
        rest = rank.strongest_left_out(x, y)
        if not any(dependence.vary_together(np.vstack([row, rest]), _RELATED) for row in y):
            return []
        return [
            f"the channels hold more sources than the {len(y)} asked for, so the outputs may "
            "still be mixtures"
        ]

    def _mixtures(self, x: Array) -> Array:
        return x - self.mean_[:, None]

    def _response(self, noise: Array) -> Response:
        return partial(_shifted, self.mean_[:, None])


class PostNonlinearICA(_Instantaneous):
    """Separates x_i = f_i((A s)_i), for unknown monotone f_i (sections 2.2 and 3).

    The arguments are those of `LinearICA`. Learns `compensators_` (the functions g_i),
    `components_` (B, so that s = B g(x)), `mixing_` (A) and `predictors_`.
    """

    def _fit(self, x: Array, rng: np.random.Generator, progress: Progress) -> list[str]:
        x, structure, choose_order, doubts = self._prepare(x, nonlinear=True)
        inputs.refuse_dependent(self, x)
        learned = learn(x, structure, rng, progress, choose_order)
        self.compensators_ = learned.compensators
        return doubts + self._adopt(learned, x, rng)

    def _mixtures(self, x: Array) -> Array:
        return compensate(tuple(self.compensators_), x)

    def _response(self, noise: Array) -> Response:
        return partial(_distorted, tuple(self.compensators_), noise)


def _shifted(means: Array, u: Array) -> tuple[Array, Array]:
    return u + means, np.ones_like(u)


def _distorted(
    compensators: tuple[Compensator, ...], noise: Array, u: Array
) -> tuple[Array, Array]:
    """The readings, and their slopes over the width of the noise."""
    x = np.array(list(map(Compensator.inverse, compensators, u, _REACH * noise[:, 0])))
    return x, 2 * noise / (
        compensate(compensators, x + noise) - compensate(compensators, x - noise)
    )


class ConvolutiveICA(Separator):
    """Separates x_i = f_i((A * s)_i), for a matrix of filters A and white sources (section 2.3).

    By default the filters have 25 taps, or enough to reach the latest echo in the data.

    Learns `compensators_` (the functions g_i) and `filters_`, shaped (taps, sources, channels),
    so that s(t) = Σ_k filters_[k] g(x(t + taps // 2 − k)). Each source comes with some delay.
    """

    def __init__(
        self, n_taps: int | str = "auto", *, noise: Any = None, random_state: Any = 0
    ) -> None:
        self.n_taps = n_taps
        self.noise = noise
        self.random_state = random_state

    def _fit(self, x: Array, rng: np.random.Generator, progress: Progress) -> list[str]:
        structure = Structure(nonlinear=True, lags=_lags(self.n_taps, x))
        x, doubts = usable(x, structure)
        inputs.refuse_dependent(self, x)
        learned = learn(x, structure, rng, progress)
        self.compensators_, self.filters_ = learned.compensators, learned.taps
        return doubts + learned.doubts

    def _transform(self, x: Array) -> Array:
        return _filter(self.filters_, self.compensators_, x)


class WienerInverter(Separator):
    """Inverts x = f(h * s) for a white, non-Gaussian s, in each column on its own (section 2.4).

    The filter h need not be of minimum phase. Learns `compensators_` (one g for each column) and
    `filters_`, shaped (columns, taps), so that s = np.convolve(g(x), filter, "same").
    """

    def __init__(
        self, n_taps: int | str = _USUAL_TAPS, *, noise: Any = None, random_state: Any = 0
    ) -> None:
        self.n_taps = n_taps
        self.noise = noise
        self.random_state = random_state

    def _fit(self, x: Array, rng: np.random.Generator, progress: Progress) -> list[str]:
        structure = Structure(nonlinear=True, lags=_lags(self.n_taps, x[:1]))
        self.compensators_, filters, doubts = [], [], []
        for index, row in enumerate(x[:, None]):
            kept, own = usable(row, structure)
            learned = learn(kept, structure, rng, share(progress, index, len(x)))
            self.compensators_ += learned.compensators
            filters.append(learned.taps.ravel())
            doubts += [f"in {inputs.channel(self, index)}, {d}" for d in own + learned.doubts]
        self.filters_ = np.array(filters)
        return doubts

    def _transform(self, x: Array) -> Array:
        columns = zip(self.filters_, self.compensators_, x[:, None], strict=True)
        return np.vstack([_filter(taps[:, None, None], [g], row) for taps, g, row in columns])


def _lags(taps: Any, x: Array) -> int:
    """The odd number of taps, cut to what the samples can carry."""
    if (wanted := inputs.number_or_auto("n_taps", taps, 1, _MOST_TAPS)) is None:
        spare = x.shape[1] // SAMPLES_PER_PARAMETER - Structure(nonlinear=True).parameters(len(x))
        wanted = attempts.chosen_lags(x, _USUAL_TAPS, min(spare // len(x) ** 2, _MOST_TAPS))
    return min(wanted, x.shape[1] // (_SAMPLES_PER_TAP * len(x))) | 1


def _filter(taps: Array, compensators: Iterable[Compensator], x: Array) -> Array:
    """Beyond the ends of the data, the compensated signals count as at their mean."""
    reach = len(taps) // 2
    return convolve(taps, np.pad(compensate(tuple(compensators), x), [(0, 0), (reach, reach)]))
