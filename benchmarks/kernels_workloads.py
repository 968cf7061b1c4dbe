"""The four workloads: their data, their calls in derivs, and their closed forms for the peers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import kernels_peers as peers
import numpy as np

import derivs

MODELS = Path(__file__).parent / "models"
V, SPREAD = 0.6, 0.3


@dataclass
class Workload:
    # From derivs' options to a call of no arguments.
    ours: Callable[..., Callable[[], object]]
    terms: Callable[..., tuple]
    columns: list[np.ndarray]
    theta: np.ndarray
    summed: bool = True
    # Peers that are not made from `terms`.
    written: Callable[[], dict] = field(default=dict)
    autodiff: bool = False
    # From what derivs returns to what the peers return.
    flat: Callable[[object], object] = np.asarray

    def peers(self):
        made = peers.pip_peers(self.terms, self.columns, self.theta, self.summed, self.autodiff)
        lambdify = peers.with_lambdify(self.terms, self.columns, self.theta, self.summed)
        return {"lambdify": lambdify} | made | self.written()


def sources(n):
    rng = np.random.default_rng(0)
    return [
        rng.uniform(0.2, 0.45, n),
        rng.uniform(0.55, 0.9, n),
        rng.normal(0, SPREAD, n).clip(-1, 1),
    ]


def mixed(m, r1, r2, phase, v):
    a, b = r1 * r1, r2 * r2
    swing = 2 * r1 * r2 * m.sqrt((1 - a) * (1 - b) * (1 - v * v)) * v
    return a * b, (1 - a) * (1 - b), a * (1 - b) + (b - a) * v * v - swing * m.sin(phase)


def total_derivative(m, r1, r2, phase, v):
    a, b = r1 * r1, r2 * r2
    first = r1 * r2 * m.sqrt((1 - a) * (1 - b)) * ((1 - 2 * v * v) / m.sqrt(1 - v * v))
    return (8 * r1 * r2 * (b - a) * (first - (b - a) * v * m.sin(phase)) / m.cos(phase),)


def score(m, r1, r2, phase, v):
    a, b = r1 * r1, r2 * r2
    ratio = (b - a) / (r1 * r2 * m.sqrt((1 - a) * (1 - b) * (1 - v * v)))
    return (slope(ratio, phase, m.sin(phase), 1 / m.cos(phase), v),)


def slope(ratio, phase, sine, secant, v):
    bend = (1 - 2 * v * v) / ((1 - v * v) * v)
    return -secant * (
        phase * (1 / SPREAD**2) * (ratio - bend * sine) + (bend - ratio * sine) * secant
    )


def data_only(m, p1, p2, p3):
    middle = 1 + p1 - p2
    gap, swing = m.sqrt(middle * middle - 4 * p1), m.sqrt(p1 * p2)
    return gap / swing, ((middle - gap) * 0.5 - p1 - p3) / swing, 8 * m.sqrt(p1) * swing * gap


def phase_terms(m, ratio, offset, v):
    root = m.sqrt(1 - v * v)
    sine = (offset + ratio * (v * v)) * (0.5 / (root * v))
    phase, cosine = m.asin(sine), m.sqrt(1 - sine * sine)
    gradient = slope(ratio * (1 / root), phase, sine, 1 / cosine, v)
    return phase * phase * (-0.5 / SPREAD**2), cosine * (root * v), gradient


def qubit_likelihood(m, p1, p2, p3, v):
    ratio, offset, size = data_only(m, p1, p2, p3)
    density, jacobian, gradient = phase_terms(m, ratio, offset, v)
    return density - m.log(size * jacobian), gradient


def prepared_likelihood(constant, m, ratio, offset, v):
    density, jacobian, gradient = phase_terms(m, ratio, offset, v)
    return density - m.log(jacobian) + constant, gradient


def forward_mode(function, columns, theta):
    """JAX's own derivative by v, of `function(m, r1, r2, phase, v)` with the phase solved for."""

    def derivative(columns, theta):
        r1, r2, phase = columns

        def level(phase, v):
            return mixed(peers.JAX, r1, r2, phase, v)[2]

        one, v = jnp.ones_like(phase), theta[0]
        by_phase = jax.jvp(lambda p: level(p, v), (phase,), (one,))[1]
        by_v = jax.jvp(partial(level, phase), (v,), (1.0,))[1]
        return jax.jvp(partial(function, r1, r2), (phase, v), (-by_v / by_phase, 1.0))[1]

    return {"JAX autodiff": peers.with_jax(derivative, columns, theta)}


def jacobian(r1, r2, phase, v):
    a, b = r1 * r1, r2 * r2
    return 8 * a * b * (b - a) * jnp.sqrt((1 - a) * (1 - b) * (1 - v * v)) * v * jnp.cos(phase)


def mean_loglik(r1, r2, phase, v):
    return jnp.mean(phase * phase * (-0.5 / SPREAD**2) - jnp.log(jacobian(r1, r2, phase, v)))[None]


def on_sources(model, formula, terms, traced, summed, n):
    r1, r2, phase = columns = sources(n)
    theta = np.array([V])

    def ours(**options):
        kernel = derivs.kernel(derivs.load(model), formula, **options)
        return lambda: kernel(r_1=r1, r_2=r2, Delta_I=phase, v=V)

    return Workload(
        ours, terms, columns, theta, summed, partial(forward_mode, traced, columns, theta)
    )


def likelihood(model, columns, theta, **options):
    loaded = derivs.load(model)
    data = dict(zip([*loaded.observations, *loaded.data], columns, strict=True))
    return partial(derivs.likelihood(loaded, data, **options), theta)


def qubit_fit(n):
    columns, theta = list(mixed(peers.NUMPY, *sources(n), V)), np.array([V])
    ours = partial(likelihood, MODELS / "qubits-bench.toml", columns, theta)
    return Workload(ours, qubit_likelihood, columns, theta, autodiff=True, flat=np.hstack)


def prepared_qubit_fit(n):
    """The same, but the peers are handed the data-only arrays that derivs finds for itself."""
    workload = qubit_fit(n)
    *workload.columns, size = data_only(peers.NUMPY, *workload.columns)
    workload.terms = partial(prepared_likelihood, -float(np.log(size).mean()))
    return workload


def separator_terms(extra, m, *values):
    """`extra` is log |det B| and its gradient, which cost nothing for each sample."""
    x, B, (a, b, c) = values[:4], values[4:20], (values[k : k + 4] for k in (20, 24, 28))
    four = range(4)
    t = [m.tanh(b[j] * x[j]) for j in four]
    flat, square = [1 - u * u for u in t], [u * u for u in x]
    z = [x[j] + a[j] * t[j] + c[j] * (square[j] * x[j]) for j in four]
    dz = [1 + a[j] * b[j] * flat[j] + 3 * c[j] * square[j] for j in four]
    y = [sum((B[4 * i + j] * z[j] for j in range(1, 4)), B[4 * i] * z[0]) for i in four]
    e = [m.exp(y[i] * -2) for i in four]
    scores = [(u - 1) / (u + 1) for u in e]
    back = [sum((B[4 * i + j] * scores[i] for i in range(1, 4)), B[j] * scores[0]) for j in four]
    inverse, ratio = [1 / u for u in dz], 16.0
    for j in four:
        ratio = ratio * dz[j] / (1 + e[j])
    outputs = [
        m.log(ratio) - (y[0] + y[1] + y[2] + y[3]),
        *(scores[i] * z[j] for i in four for j in four),
        *(back[j] * t[j] + b[j] * flat[j] * inverse[j] for j in four),
        *(
            a[j] * flat[j] * (back[j] * x[j] + (1 - 2 * b[j] * x[j] * t[j]) * inverse[j])
            for j in four
        ),
        *(square[j] * (back[j] * x[j] + 3 * inverse[j]) for j in four),
    ]
    return [o + k if k else o for o, k in zip(outputs, extra, strict=True)]


def separator_value(columns, theta):
    x, B, (a, b, c) = columns[0], theta[:16].reshape(4, 4), theta[16:].reshape(3, 4, 1)
    t = jnp.tanh(b * x)
    y = B @ (x + a * t + c * x**3)
    dz = 1 + a * b * (1 - t * t) + 3 * c * x * x
    return jnp.linalg.slogdet(B)[1] + jnp.log((dz / jnp.cosh(y)).prod(0)).mean()


def separator_matrices(xp, columns, theta):
    x, B, (a, b, c) = columns[0], theta[:16].reshape(4, 4), theta[16:].reshape(3, 4, 1)
    n, t, square = x.shape[1], xp.tanh(b * x), x * x
    flat = 1 - t * t
    z = x + a * t + c * (square * x)
    inverse = 1 / (1 + (a * b) * flat + (3 * c) * square)
    y = B @ z
    scores = xp.tanh(y)
    back = -B.T @ scores
    pulled, dot = back * x, partial(xp.einsum, "ij,ij->i")
    sums = [
        -xp.log((inverse * xp.cosh(y)).prod(0)).sum()[None] + n * xp.linalg.slogdet(B)[1],
        (n * xp.linalg.inv(B).T - scores @ z.T).ravel(),
        dot(back, t) + b[:, 0] * dot(flat, inverse),
        a[:, 0] * dot(flat, pulled + (1 - (2 * b) * x * t) * inverse),
        dot(square, pulled + 3 * inverse),
    ]
    return xp.concatenate(sums) / n


def separator(n):
    rng = np.random.default_rng(0)
    x, B = rng.normal(0, 1, (4, n)), np.eye(4) + rng.normal(0, 0.2, (4, 4))
    theta = np.r_[B.ravel(), rng.uniform(0.2, 0.8, 8), rng.uniform(0.02, 0.08, 4)]
    extra = np.r_[np.linalg.slogdet(B)[1], np.linalg.inv(B).T.ravel(), np.zeros(12)].tolist()

    def in_matrices():
        return {
            "NumPy": partial(separator_matrices, np, [x], theta),
            "JAX": peers.with_jax(partial(separator_matrices, jnp), [x], theta),
            "JAX autodiff": peers.with_autodiff(separator_value, [x], theta),
        }

    ours = partial(likelihood, MODELS / "postnonlinear-bench.toml", list(x), theta)
    return Workload(
        ours, partial(separator_terms, extra), list(x), theta, written=in_matrices, flat=np.hstack
    )


WORKLOADS = {
    "W1": partial(on_sources, "qubits", "total(J_g, v)", total_derivative, jacobian, False),
    "W2": partial(
        on_sources, MODELS / "qubits-bench.toml", "total(L, v)", score, mean_loglik, True
    ),
    "W3": qubit_fit,
    "W3, prepared": prepared_qubit_fit,
    "W4": separator,
}
