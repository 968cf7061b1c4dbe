"""Array likelihoods as a textbook writes them, each with peers that are derived by hand.

A closed form takes `xp`, so that it runs in NumPy and in JAX. It gives the mean log-likelihood and
its flat gradient, and then the Hessian if that is asked for.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numba
import numpy as np
from scipy import linalg, signal

rng = np.random.default_rng(0)
LOG_TAU = math.log(math.tau)
CHUNKS = 16
fast = partial(numba.njit, fastmath=True, error_model="numpy")


@dataclass
class Workload:
    keys: dict
    data: dict
    theta: dict
    # value(xp, *data, theta), for JAX to differentiate.
    value: Callable
    # closed(xp, *data, theta, hessian), and the array libraries that it runs in.
    closed: Callable
    libraries: tuple = ("NumPy", "JAX")
    has_hessian: bool = True
    # loop(first, last, *data, theta, totals) adds some rows' value and gradient to the totals.
    loop: Callable | None = None
    # The part of the value and gradient that the loop leaves out, from theta and the totals' means.
    finish: Callable = lambda theta, means: means
    prepare: Callable = lambda theta: theta
    # For each order of derivative, the multiplications in products that no method avoids.
    multiplications: dict = field(default_factory=dict)
    # Likewise, the calls of LAPACK.
    invert: Callable | None = None
    # Whether its rows can be shared among threads.
    has_rows: bool = True

    @property
    def vector(self):
        return np.concatenate([np.ravel(value) for value in self.theta.values()])


def products(n, parameters, bends):
    """A product with each row forwards and one backwards, and the Hessian's distinct sums."""
    return {1: 2 * n * parameters, 2: n * (2 * parameters + bends)}


def pairs(count):
    return count * (count + 1) // 2


def regression(n, p):
    """Logistic."""
    x, beta = rng.normal(size=(n, p)), rng.normal(size=p) / math.sqrt(p)
    y = 1.0 * (rng.logistic(size=n) < x @ beta)

    def value(xp, x, y, beta):
        eta = x @ beta
        return xp.mean(y * eta - xp.log1p(xp.exp(eta)))

    def closed(xp, x, y, beta, hessian):
        eta = x @ beta
        odds = xp.exp(eta)
        mu = odds / (1 + odds)
        first = (y @ eta - xp.log1p(odds).sum()) / n, (y - mu) @ x / n
        if not hessian:
            return first
        scaled = x * xp.sqrt(mu * (1 - mu))[:, None]
        return *first, scaled.T @ scaled / -n

    @fast
    def loop(first, last, x, y, beta, totals):
        for i in range(first, last):
            eta = 0.0
            for j in range(len(beta)):
                eta += x[i, j] * beta[j]
            odds = math.exp(eta)
            totals[0] += y[i] * eta - math.log(1 + odds)
            residual, slopes = y[i] - odds / (1 + odds), totals[1:]
            for j in range(len(beta)):
                slopes[j] += residual * x[i, j]

    keys = {
        "sizes": ["p"],
        "data": {"x": "real[p]", "y": "binary"},
        "parameters": {"beta": "real[p]"},
        "define": {"mu": "1/(1 + exp(-x @ beta))"},
        "loglik": "y*log(mu) + (1 - y)*log(1 - mu)",
    }
    return Workload(
        keys,
        {"x": x, "y": y},
        {"beta": beta},
        value,
        closed,
        loop=loop,
        multiplications=products(n, p, pairs(p)),
    )


def softmax(n, p=20, classes=5):
    x, weights = rng.normal(size=(n, p)), rng.normal(size=(p, classes)) / math.sqrt(p)
    y = np.eye(classes)[np.argmax(x @ weights + rng.gumbel(size=(n, classes)), axis=1)]

    def value(xp, x, y, theta):
        eta = x @ theta.reshape(p, classes)
        return (xp.sum(y * eta) - xp.log(xp.exp(eta).sum(axis=1)).sum()) / n

    def closed(xp, x, y, theta, hessian):
        eta = theta.reshape(p, classes).T @ x.T
        grown = xp.exp(eta)
        total = grown.sum(axis=0)
        share = grown / total
        first = (xp.vdot(y.T, eta) - xp.log(total).sum()) / n, ((y.T - share) @ x).T.ravel() / n
        if not hessian:
            return first
        joint = (x.T[:, None] * share).reshape(-1, n)
        own = (joint @ x).reshape(p, classes, p, 1) * xp.eye(classes)[:, None]
        return *first, (joint @ joint.T - own.reshape(p * classes, -1)) / n

    @fast
    def loop(first, last, x, y, weights, totals):
        grown, slopes = np.empty(classes), np.zeros((classes, p))
        for i in range(first, last):
            total = 0.0
            for k in range(classes):
                eta = 0.0
                for j in range(p):
                    eta += x[i, j] * weights[k, j]
                grown[k] = math.exp(eta)
                total += grown[k]
                totals[0] += y[i, k] * eta
            totals[0] -= math.log(total)
            for k in range(classes):
                residual = y[i, k] - grown[k] / total
                for j in range(p):
                    slopes[k, j] += residual * x[i, j]
        totals[1:] += slopes.T.copy().ravel()

    keys = {
        "sizes": ["p", "K"],
        "data": {"x": "real[p]", "y": "binary[K]"},
        "parameters": {"W": "real[p, K]"},
        "define": {"eta": "x @ W", "share": "exp(eta)/sum(exp(eta[k]), k)"},
        "loglik": "y @ log(share)",
    }
    return Workload(
        *(keys, {"x": x, "y": y}, {"W": weights}, value, closed),
        loop=loop,
        prepare=lambda theta: theta.reshape(p, classes).T.copy(),
        multiplications=products(n, p * classes, pairs(p) * pairs(classes - 1)),
    )


def mixture(n, p=4, parts=3):
    """Gaussian, with each covariance as L·Lᵀ and weights that need not add up to 1."""
    centres = 2 * rng.normal(size=(parts, p))
    x = centres[rng.integers(parts, size=n)] + rng.normal(size=(n, p))
    theta = {"w": rng.uniform(1, 2, parts), "mu": centres}
    theta["L"] = np.eye(p) + rng.normal(size=(parts, p, p)) / (3 * p)

    def unpacked(xp, theta):
        w, mu = theta[:parts], theta[parts : parts * (p + 1)].reshape(parts, p)
        root = theta[parts * (p + 1) :].reshape(parts, p, p)
        heights = xp.log(w / w.sum()) - xp.linalg.slogdet(root)[1] - p * LOG_TAU / 2
        return w, mu, xp.linalg.inv(root), heights

    def densities(xp, x, mu, whitening, heights):
        z = whitening @ (x.T - mu[:, :, None])
        return z, xp.exp(heights[:, None] - (z * z).sum(axis=1) / 2)

    def value(xp, x, theta):
        return xp.log(densities(xp, x, *unpacked(xp, theta)[1:])[1].sum(axis=0)).mean()

    def gradient(xp, w, whitening, mass, first, second):
        by_root = whitening.mT @ (second - mass[:, None, None] * xp.eye(p))
        by_mu = whitening.mT @ first[:, :, None]
        return xp.concatenate([mass / w - 1 / w.sum(), by_mu.ravel(), by_root.ravel()])

    def closed(xp, x, theta, hessian):
        w, mu, whitening, heights = unpacked(xp, theta)
        z, each = densities(xp, x, mu, whitening, heights)
        total = each.sum(axis=0)
        share = each / (n * total)
        weighted = z * share[:, None]
        sums = share.sum(axis=1), weighted.sum(axis=2), weighted @ z.mT
        return xp.log(total).mean(), gradient(xp, w, whitening, *sums)

    @fast
    def loop(first, last, x, given, totals):
        _, mu, whitening, heights = given
        z, each = np.empty((parts, p)), np.empty(parts)
        mass, means = totals[1 : 1 + parts], totals[1 + parts :][: parts * p].reshape(parts, p)
        squares = totals[1 + parts * (p + 1) :].reshape(parts, p, p)
        for i in range(first, last):
            total = 0.0
            for k in range(parts):
                exponent = heights[k]
                for a in range(p):
                    own = 0.0
                    for b in range(p):
                        own += whitening[k, a, b] * (x[i, b] - mu[k, b])
                    z[k, a], exponent = own, exponent - own * own / 2
                each[k] = math.exp(exponent)
                total += each[k]
            totals[0] += math.log(total)
            for k in range(parts):
                share = each[k] / total
                mass[k] += share
                for a in range(p):
                    means[k, a] += share * z[k, a]
                    for b in range(p):
                        squares[k, a, b] += share * z[k, a] * z[k, b]

    def finish(given, means):
        mass, first, second = np.split(means[1:], [parts, parts * (p + 1)])
        sums = mass, first.reshape(parts, p), second.reshape(parts, p, p)
        return np.append(means[0], gradient(np, given[0], given[2], *sums))

    keys = {
        "sizes": ["p", "K"],
        "data": {"x": "real[p]"},
        "parameters": {"w": "(0, oo)[K]", "mu": "real[K, p]", "L": "real[K, p, p]"},
        "define": {"S[k]": "L[k] @ L[k].T", "q[k]": "(x - mu[k]) @ inv(S[k]) @ (x - mu[k])"},
        "loglik": "log(sum(w[k]*exp(-q[k]/2)/sqrt((2*pi)^p*det(S[k])), k)/sum(w[k], k))",
    }
    return Workload(
        *(keys, {"x": x}, theta, value, closed),
        has_hessian=False,
        multiplications=products(n, parts * pairs(p), pairs(parts * (pairs(p + 1) - 1))),
        loop=loop,
        finish=finish,
        prepare=partial(unpacked, np),
    )


def ica(n, p=8):
    x, unmixing = rng.laplace(size=(n, p)), np.eye(p) + rng.normal(size=(p, p)) / p

    def value(xp, x, theta):
        matrix = theta.reshape(p, p)
        return xp.linalg.slogdet(matrix)[1] - xp.log(xp.cosh(x @ matrix.T)).sum() / n

    def closed(xp, x, theta, hessian):
        matrix = theta.reshape(p, p)
        s, inverse = matrix @ x.T, xp.linalg.inv(matrix)
        small = xp.exp(-2 * xp.abs(s))
        slope = xp.copysign((1 - small) / (1 + small), s)
        logs = (xp.abs(s) + xp.log1p(small)).sum() / n - p * math.log(2)
        first = xp.linalg.slogdet(matrix)[1] - logs, (inverse.T - slope @ x / n).ravel()
        if not hessian:
            return first
        own = ((1 - slope**2)[:, None] * x.T).reshape(-1, n) @ x / n
        bends = own.reshape(p, p, 1, p) * xp.eye(p)[:, None, :, None]
        return *first, -(bends + xp.einsum("bc,da->abcd", inverse, inverse)).reshape(p * p, -1)

    @fast
    def loop(first, last, x, theta, totals):
        matrix, slopes = theta.reshape(p, p), totals[1:].reshape(p, p)
        for i in range(first, last):
            product = 1.0
            for a in range(p):
                s = 0.0
                for b in range(p):
                    s += matrix[a, b] * x[i, b]
                grown = math.exp(s)
                cosh = (grown + 1 / grown) / 2
                product, slope = product * cosh, grown / cosh - 1
                for b in range(p):
                    slopes[a, b] -= slope * x[i, b]
            totals[0] -= math.log(product)

    def finish(theta, means):
        matrix = theta.reshape(p, p)
        return means + np.append(np.linalg.slogdet(matrix)[1], np.linalg.inv(matrix).T)

    keys = {
        "sizes": ["p"],
        "data": {"x": "real[p]"},
        "parameters": {"B": "real[p, p]"},
        "define": {"s": "B @ x"},
        "loglik": "logdet(B) - sum(log(cosh(s[j])), j)",
    }
    return Workload(
        keys,
        {"x": x},
        {"B": unmixing},
        value,
        closed,
        loop=loop,
        finish=finish,
        multiplications=products(n, p * p, p * pairs(p)),
    )


def garch(n):
    """One series of n returns."""

    def value(xp, r, theta):
        from jax import lax

        def step(h, square):
            return theta[0] + theta[1] * square + theta[2] * h, h

        h = lax.scan(step, 1.0, r[0] ** 2)[1]
        return -(xp.log(h) + r[0] ** 2 / h + LOG_TAU).sum() / 2

    def closed(xp, r, theta, hessian):
        squares, (omega, alpha, beta) = r[0] ** 2, theta
        recur = partial(signal.lfilter, [1.0], [1.0, -beta])
        h = recur(np.append(1.0, omega + alpha * squares[:-1]))
        ratio = squares / h
        weight = recur(((ratio - 1) / h)[:0:-1])[::-1] / 2
        slopes = np.array([weight.sum(), weight @ squares[:-1], weight @ h[:-1]])
        first = -(np.log(h).sum() + ratio.sum() + n * LOG_TAU) / 2, slopes
        if not hessian:
            return first
        moves = recur(np.stack([np.ones(n - 1), squares[:-1], h[:-1]]))
        bends = moves * ((0.5 - ratio) / h**2)[1:] @ moves.T
        through = moves[:, :-1] @ weight[1:]
        bends[2] += through
        bends[:, 2] += through
        return *first, bends

    @fast
    def loop(first, last, r, theta, totals):
        (omega, alpha, beta), h, moves, sums = theta, 1.0, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0)
        for square in r[0]:
            square *= square
            ratio = square / h
            weight = (ratio - 1) / (2 * h)
            sums = (
                sums[0] - (math.log(h) + ratio + LOG_TAU) / 2,
                sums[1] + weight * moves[0],
                sums[2] + weight * moves[1],
                sums[3] + weight * moves[2],
            )
            moves = (1 + beta * moves[0], square + beta * moves[1], h + beta * moves[2])
            h = omega + alpha * square + beta * h
        totals[0], totals[1], totals[2], totals[3] = sums

    keys = {
        "sizes": ["T"],
        "data": {"r": "real[T]"},
        "parameters": {"omega": "(0, oo)", "alpha": "(0, 1)", "beta": "(0, 1)"},
        "define": {"h[1]": "1", "h[t]": "omega + alpha*r[t - 1]^2 + beta*h[t - 1]"},
        "loglik": "-sum(log(2*pi*h[t]) + r[t]^2/h[t], t)/2",
    }
    data, theta = {"r": rng.normal(size=(1, n))}, {"omega": 0.1, "alpha": 0.1, "beta": 0.8}
    return Workload(keys, data, theta, value, closed, ("NumPy",), loop=loop, has_rows=False)


def process(m):
    """A Gaussian process on m points."""
    x = rng.uniform(0, 10, (1, m))
    y = np.sin(x) + rng.normal(size=(1, m)) / 3

    def value(xp, x, y, theta):
        from jax.scipy.linalg import solve_triangular

        s, length, sigma = theta
        shape = xp.exp(-((x.T - x) ** 2) / (2 * length**2))
        root = xp.linalg.cholesky(s**2 * shape + sigma**2 * xp.eye(m))
        z = solve_triangular(root, y[0], lower=True)
        return -z @ z / 2 - xp.log(xp.diag(root)).sum() - m * LOG_TAU / 2

    def closed(xp, x, y, theta, hessian):
        (s, length, sigma), y = theta, y[0]
        squares = ((x.T - x) / length) ** 2
        smooth = s**2 * np.exp(-squares / 2)
        root = linalg.lapack.dpotrf((smooth + sigma**2 * np.eye(m)).T, overwrite_a=True)[0]
        alpha = linalg.lapack.dpotrs(root, y)[0]
        value = -y @ alpha / 2 - np.log(root.diagonal()).sum() - m * LOG_TAU / 2
        inverse = linalg.lapack.dpotri(root, overwrite_c=True)[0]
        inverse += np.triu(inverse, 1).T
        weight = (np.outer(alpha, alpha) - inverse.T) / 2
        weighted, trace = weight * smooth, np.trace(weight)
        sums = weighted.sum(), np.vdot(weighted, squares)
        slopes = np.array([2 * sums[0] / s, sums[1] / length, 2 * sigma * trace])
        if not hessian:
            return value, slopes
        changes = [2 / s * smooth, smooth * squares / length]
        pushed = [*(inverse @ change for change in changes), 2 * sigma * inverse]
        moved = np.array([*(change @ alpha for change in changes), 2 * sigma * alpha])
        bends = np.array([[np.einsum("ij,ji", a, b) / 2 for a in pushed] for b in pushed])
        bends += np.diag([2 * sums[0] / s**2, 0, 2 * trace]) - moved @ inverse @ moved.T
        bends[1, 1] += (np.vdot(weighted, squares**2) - 3 * sums[1]) / length**2
        bends[[0, 1], [1, 0]] += 2 * sums[1] / (s * length)
        return value, slopes, bends

    matrix = np.asfortranarray(np.exp(-((x.T - x) ** 2)) + np.eye(m))

    def invert():
        return linalg.lapack.dpotri(linalg.lapack.dpotrf(matrix)[0], overwrite_c=True)

    keys = {
        "sizes": ["m"],
        "data": {"x": "real[m]", "y": "real[m]"},
        "parameters": dict.fromkeys(["s", "length", "sigma"], "(0, oo)"),
        "define": {"K[i, j]": "s^2*exp(-(x[i] - x[j])^2/(2*length^2)) + sigma^2*delta(i, j)"},
        "loglik": "-y @ inv(K) @ y/2 - logdet(K)/2 - m*log(2*pi)/2",
    }
    theta = {"s": 1.1, "length": 0.9, "sigma": 0.4}
    # The derivative by the length must be multiplied by the inverse. The others follow from K.
    return Workload(
        keys,
        {"x": x, "y": y},
        theta,
        value,
        closed,
        ("NumPy",),
        multiplications={2: m**3},
        invert=invert,
    )


BOTH = (1000, 100_000)
# Each with its values of n.
WORKLOADS = {
    **{f"regression {p}": (partial(regression, p=p), BOTH) for p in (10, 50, 200)},
    **{make.__name__: (make, BOTH) for make in (softmax, mixture, ica, garch)},
    "process": (process, (200, 1000)),
}
# No tuning looked at these.
FRESH = {
    "regression 27": (partial(regression, p=27), (7000,)),
    "softmax 7 × 11": (partial(softmax, p=7, classes=11), (30_000,)),
    "mixture 6 × 5": (partial(mixture, p=6, parts=5), (20_000,)),
    "ica 13": (partial(ica, p=13), (5000,)),
    "garch": (garch, (12_345,)),
    "process": (process, (450,)),
}
