"""Defines a separating system, and the one loss that fits every kind of it.

    x → compensators g → z → filters B → y → predictors → innovations e

The loss is −Σ log p_i(e_i) − Σ log g_i' − log|det B| for each sample, the last term averaged
over frequency. Signals are shaped (channels, samples).
"""

from dataclasses import dataclass, replace

import numpy as np

from derivs.bss.splines import Compensation, Compensator
from derivs.estimate.blind.densities import Density
from derivs.estimate.optimise.descent import Array


@dataclass(frozen=True, eq=False)
class System:
    compensators: tuple[Compensator, ...]  # none for a linear system
    taps: Array  # (lags, sources, sensors); the middle one is lag 0
    predictors: Array  # (sources, Markov order)
    densities: tuple[Density, ...]

    def compensate(self, x: Array) -> Array:
        return compensate(self.compensators, x)

    def sources(self, x: Array) -> Array:
        """At every sample whose filter window lies inside x."""
        return convolve(self.taps, self.compensate(x))

    def innovations(self, x: Array) -> Array:
        return innovate(self.predictors, self.sources(x))

    def with_sources(self, sources: Array, other: "System") -> "System":
        """With these sources replaced by those of `other`."""
        taps, predictors = self.taps.copy(), self.predictors.copy()
        taps[:, sources], predictors[sources] = other.taps, other.predictors
        new = dict(zip(sources, other.densities, strict=True))
        densities = tuple(new.get(i, old) for i, old in enumerate(self.densities))
        return System(self.compensators, taps, predictors, densities)

    def only(self, sources: Array) -> "System":
        densities = tuple(self.densities[i] for i in sources)
        return System(self.compensators, self.taps[:, sources], self.predictors[sources], densities)


@dataclass(frozen=True, eq=False)
class Prior:
    """What keeps a flexible system from fitting noise."""

    stiffness: Array  # the weight of each compensator's roughness
    tap_precision: Array  # (lags, sources, 1)
    freedom: float  # fitted parameters behind each source; see `Density.penalty`


def compensate(compensators: tuple[Compensator, ...], x: Array) -> Array:
    if not compensators:
        return x
    return np.array([g(row) for g, row in zip(compensators, x, strict=True)])


def lagged(signal: Array, count: int) -> list[Array]:
    """Views of `signal` delayed by 0 to count − 1 samples, over the times that all share."""
    end = signal.shape[-1]
    return [signal[..., count - 1 - lag : end - lag] for lag in range(count)]


def convolve(taps: Array, z: Array) -> Array:
    windows = lagged(z, len(taps))
    y = taps[0] @ windows[0]
    for tap, window in zip(taps[1:], windows[1:], strict=True):
        y += tap @ window
    return y


def convolve_back(taps: Array, y: Array) -> Array:
    """The transpose of `convolve`."""
    return convolve(taps[::-1].swapaxes(1, 2), _padded(y, len(taps) - 1))


def innovate(predictors: Array, y: Array) -> Array:
    e, *past = lagged(y, predictors.shape[-1] + 1)
    for lag, window in enumerate(past):
        e = e - predictors[..., lag, None] * window
    return e


def frequencies(lags: int) -> int:
    """How many stand for the whole circle."""
    return 1 if lags == 1 else 8 * 2 ** lags.bit_length()


def mixing_taps(taps: Array, z: Array) -> Array:
    """The filters from sources to z, shaped (lags, sensors, sources), at some circular delay."""
    if len(taps) == 1:
        return mixing_matrix(taps[0], z)[None]
    size = frequencies(len(taps))
    return np.fft.irfft(np.linalg.inv(np.fft.rfft(taps, size, axis=0)), size, axis=0)


def mixing_matrix(unmixing: Array, z: Array) -> Array:
    """The A that best explains centred z by its sources B z: the inverse, if B is square."""
    if len(unmixing) == len(z):
        return np.linalg.inv(unmixing)
    y = unmixing @ z
    return np.linalg.solve(y @ y.T, y @ z.T).T


def log_determinant(taps: Array) -> tuple[float, Array]:
    """The mean over frequency of log|det B|, and its gradient by the taps."""
    size = frequencies(len(taps))
    response = np.fft.rfft(taps, size, axis=0)
    logs = np.linalg.slogdet(response).logabsdet
    mean = (2 * logs.sum() - logs[0] - logs[-1]) / size if size > 1 else logs[0]
    inverse = np.linalg.inv(response).conj().swapaxes(1, 2)
    return float(mean), np.fft.irfft(inverse, size, axis=0)[: len(taps)]


class Loss:
    """The penalised loss on centred data x, summed over samples, of systems shaped like `system`.

    The parameters are the log-slopes, then each source's taps, predictor and density.
    A system may have only some of the sources: `held` is then the others' taps.
    """

    def __init__(self, system: System, x: Array, prior: Prior, held: Array | None = None) -> None:
        self.system, self.x, self.prior = system, x, prior
        self.held = system.taps[:, :0] if held is None else held
        reach, order = len(system.taps) // 2, system.predictors.shape[1]
        self.count = x.shape[1] - 2 * reach - order
        counted = slice(reach + order, reach + order + self.count)
        self.compensations = [
            Compensation(g.knots, row, counted)
            for g, row in zip(system.compensators, x, strict=False)
        ]
        self.roughness = [g.roughness() for g in system.compensators]
        parts = self._parts(
            [g.log_slopes for g in system.compensators],
            system.taps,
            system.predictors,
            [density.parameters for density in system.densities],
        )
        self.start = np.concatenate(parts)
        ends = np.cumsum([len(part) for part in parts]).tolist()
        self._slices = [slice(a, b) for a, b in zip([0, *ends], ends, strict=False)]
        self.longest_step = np.ones_like(self.start)
        for where in self._slices[len(self.compensations) :: 3]:  # taps may be of any size
            self.longest_step[where] = np.abs(self.start[where]).max()

    @staticmethod
    def _parts(
        log_slopes: list[Array], taps: Array, predictors: Array, densities: list[Array]
    ) -> list[Array]:
        rows = zip(taps.swapaxes(0, 1), predictors, densities, strict=True)
        return log_slopes + [part.ravel() for row in rows for part in row]

    def unpack(self, parameters: Array) -> System:
        parts = [parameters[where] for where in self._slices]
        old, rest = self.system, parts[len(self.compensations) :]
        lags, sources, _ = old.taps.shape
        return System(
            tuple(Compensator(g.knots, p) for g, p in zip(old.compensators, parts, strict=False)),
            np.array(rest[0::3]).reshape(sources, lags, -1).swapaxes(0, 1),
            np.array(rest[1::3]),
            tuple(d.with_parameters(p) for d, p in zip(old.densities, rest[2::3], strict=True)),
        )

    def result(self, parameters: Array) -> System:
        """The system at `parameters`, with the offsets that the loss leaves implicit."""
        system = self.unpack(parameters)
        pairs = zip(system.compensators, self.x, strict=False)
        centred = tuple(replace(g, offset=-float(g(row).mean())) for g, row in pairs)
        return replace(system, compensators=centred)

    def __call__(self, parameters: Array) -> tuple[float, Array]:
        """The loss and its gradient. Inside, `by_*` are derivatives of its negative."""
        system, prior = self.unpack(parameters), self.prior
        taps, predictors = system.taps, system.predictors
        slopes = [np.exp(g.log_slopes) for g in system.compensators]
        z, total = self.x, 0.0
        if slopes:
            rows, logs = zip(*map(Compensation.forward, self.compensations, slopes), strict=True)
            z, total = np.array(rows), sum(logs)
        y = convolve(taps, z)

        by_e, by_densities = innovate(predictors, y), []
        for density, row in zip(system.densities, by_e, strict=True):
            terms, (penalty, by_penalty) = density.terms(row), density.penalty(prior.freedom)
            total += terms.log_density - penalty
            by_densities.append(terms.gradient - by_penalty)
            row[:] = terms.slope

        by_y, by_predictors = by_e, np.empty_like(predictors)
        if order := predictors.shape[1]:
            for lag, window in enumerate(lagged(y, order + 1)[1:]):
                by_predictors[:, lag] = -np.vecdot(by_e, window)
            by_y = innovate(predictors, _padded(by_e, order)[:, ::-1])[:, ::-1]

        log_det, by_log_det = log_determinant(np.hstack([taps, self.held]))
        shrink = prior.tap_precision * taps
        total += self.count * log_det - np.vdot(shrink, taps) / 2
        by_taps = np.array([by_y @ window.T for window in lagged(z, len(taps))])
        by_taps += self.count * by_log_det[:, : len(y)] - shrink

        by_log_slopes = []
        if slopes:
            by_z = convolve_back(taps, by_y)
            for i, g in enumerate(system.compensators):
                bend = prior.stiffness[i] * self.roughness[i] @ g.log_slopes
                total -= bend @ g.log_slopes / 2
                by_log_slopes.append(self.compensations[i].backward(slopes[i], by_z[i]) - bend)
        parts = self._parts(by_log_slopes, by_taps, by_predictors, by_densities)
        return -float(total), -np.concatenate(parts)


def _padded(signal: Array, margin: int) -> Array:
    zeros = np.zeros((len(signal), margin))
    return np.hstack([zeros, signal, zeros])
