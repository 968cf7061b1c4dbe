"""Likelihoods of arrays, each with its log-density for every row written directly in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special, stats

import derivs


@dataclass
class Case:
    keys: dict
    data: dict
    theta: dict
    # Takes data and parameters by name.
    rows: Callable

    @cached_property
    def model(self):
        return derivs.Model(**self.keys)

    @property
    def vector(self):
        return np.concatenate([np.ravel(value) for value in self.theta.values()])

    def named(self, vector):
        ends = np.cumsum([np.size(value) for value in self.theta.values()])[:-1]
        pairs = zip(self.theta.items(), np.split(vector, ends), strict=True)
        return {name: part.reshape(np.shape(like)) for (name, like), part in pairs}

    def truth(self, vector):
        return self.rows(**self.data, **self.named(vector))


def differences(function, vector, step=1e-4):
    """Of fourth order, with the parameters along the last axis."""

    def along(move):
        near, far = (function(vector + k * move) - function(vector - k * move) for k in (1, 2))
        return (8 * near - far) / (12 * step)

    return np.stack([along(move) for move in step * np.eye(len(vector))], axis=-1)


def logistic(rng, n, p=3):
    keys = {
        "sizes": ["p"],
        "data": {"x": "real[p]", "y": "binary"},
        "parameters": {"a": "real", "beta": "real[p]"},
        "define": {"eta": "a + x @ beta", "mu": "1/(1 + exp(-eta))"},
        "loglik": "y*log(mu) + (1 - y)*log(1 - mu)",
    }
    data = {"x": rng.normal(size=(n, p)), "y": rng.integers(2, size=n) * 1.0}

    def rows(x, y, a, beta):
        return special.log_expit((2 * y - 1) * (a + x @ beta))

    return Case(keys, data, {"a": 0.3, "beta": rng.normal(size=p) / p}, rows)


def softmax(rng, n, p=3, classes=4):
    keys = {
        "sizes": ["p", "K"],
        "data": {"x": "real[p]", "y": "binary[K]"},
        "parameters": {"W": "real[p, K]"},
        "define": {"eta": "x @ W", "share": "exp(eta)/sum(exp(eta[k]), k)"},
        "loglik": "y @ log(share)",
    }
    data = {"x": rng.normal(size=(n, p)), "y": np.eye(classes)[rng.integers(classes, size=n)]}

    def rows(x, y, W):
        return (y * special.log_softmax(x @ W, axis=1)).sum(axis=1)

    return Case(keys, data, {"W": rng.normal(size=(p, classes))}, rows)


def normal(rng, n, p=3):
    keys = {
        "sizes": ["p"],
        "data": {"x": "real[p]"},
        "parameters": {"mu": "real[p]", "S": "positive_definite[p, p]"},
        "loglik": "log(exp(-(x - mu) @ inv(S) @ (x - mu)/2)/sqrt((2*pi)^p*det(S)))",
    }
    root = rng.normal(size=(p, p))
    theta = {"mu": rng.normal(size=p), "S": root @ root.T + np.eye(p)}

    def rows(x, mu, S):
        return np.atleast_1d(stats.multivariate_normal(mu, (S + S.T) / 2).logpdf(x))

    return Case(keys, {"x": rng.normal(size=(n, p))}, theta, rows)


def mixture(rng, n, p=2, parts=3):
    keys = {
        "sizes": ["p", "K"],
        "data": {"x": "real[p]"},
        "parameters": {"w": "(0, oo)[K]", "mu": "real[K, p]", "L": "real[K, p, p]"},
        "define": {
            "S[k]": "L[k] @ L[k].T",
            "q[k]": "(x - mu[k]) @ inv(S[k]) @ (x - mu[k])",
        },
        "loglik": "log(sum(w[k]*exp(-q[k]/2)/sqrt(det(2*pi*S[k])), k)/sum(w[k], k))",
    }
    theta = {
        "w": rng.uniform(1, 2, parts),
        "mu": rng.normal(size=(parts, p)),
        "L": np.eye(p) + rng.normal(size=(parts, p, p)) / (3 * p),
    }

    def rows(x, w, mu, L):
        each = [stats.multivariate_normal(m, r @ r.T).logpdf(x) for m, r in zip(mu, L, strict=True)]
        return special.logsumexp(np.reshape(each, (parts, -1)), 0, w[:, None] / w.sum())

    return Case(keys, {"x": rng.normal(size=(n, p))}, theta, rows)


def ica(rng, n, p=3):
    keys = {
        "sizes": ["p"],
        "sources": {"s": "real[p]"},
        "parameters": {"A": "real[p, p]"},
        "mixing": {"x": "A @ s"},
        "inverse": {"s": "inv(A) @ x"},
        "densities": {"s": "-sum(log(pi*cosh(s[j])), j)"},
    }

    def rows(x, A):
        s = np.linalg.solve(A, x.T)
        return -np.log(np.pi * np.cosh(s)).sum(axis=0) - np.linalg.slogdet(A)[1]

    theta = {"A": np.eye(p)[::-1] + rng.normal(size=(p, p)) / 5}
    return Case(keys, {"x": rng.normal(size=(n, p))}, theta, rows)


def garch(rng, n, length=12):
    keys = {
        "sizes": ["T"],
        "data": {"r": "real[T]"},
        "parameters": {"omega": "(0, oo)", "alpha": "(0, 1)", "beta": "(0, 1)", "mu": "real"},
        "define": {
            "h[1]": "omega/(1 - beta)",
            "h[t]": "omega + alpha*(r[t - 1] - mu)^2 + beta*h[t - 1]",
        },
        "loglik": "-sum(log(2*pi*h[t]) + (r[t] - mu)^2/h[t], t)/2",
    }

    def rows(r, omega, alpha, beta, mu):
        h = np.full(r.shape, omega / (1 - beta))
        for t in range(1, r.shape[1]):
            h[:, t] = omega + alpha * (r[:, t - 1] - mu) ** 2 + beta * h[:, t - 1]
        return stats.norm.logpdf(r, mu, np.sqrt(h)).sum(axis=1)

    theta = {"omega": 0.3, "alpha": 0.2, "beta": 0.6, "mu": 0.1}
    return Case(keys, {"r": rng.normal(size=(n, length))}, theta, rows)


def kalman(rng, n, length=6):
    """One recurrence reads another, which needs no data."""

    def rows(y, q, h):
        level, spread, total = 0, 1, 0
        for seen in y.T:
            total -= (np.log(spread + h) + (seen - level) ** 2 / (spread + h)) / 2
            gain = spread / (spread + h)
            level, spread = level + gain * (seen - level), gain * h + q
        return total + q * y[:, -1]

    keys = {
        "sizes": ["T"],
        "data": {"y": "real[T]"},
        "parameters": {"q": "(0, oo)", "h": "(0, oo)"},
        "define": {
            **{"P[1]": "1", "P[t]": "P[t - 1]*h/(P[t - 1] + h) + q", "m[1]": "0"},
            "m[t]": "m[t - 1] + P[t - 1]/(P[t - 1] + h)*(y[t - 1] - m[t - 1])",
        },
        "loglik": "q*y[T] - sum(log(P[t] + h) + (y[t] - m[t])^2/(P[t] + h), t)/2",
    }
    return Case(keys, {"y": rng.normal(size=(n, length))}, {"q": 0.3, "h": 0.8}, rows)


def hidden_markov(rng, n, length=5, states=2):
    """Two members that are vectors, one of which uses the other's term at the same step."""
    keys = {
        "sizes": ["T", "K"],
        "data": {"y": "real[T]"},
        "parameters": {"P": "(0, oo)[K, K]", "m": "real[K]"},
        "define": {
            "ahead[1, k]": "1",
            "ahead[t, k]": "sum(joint[t - 1, j]*P[j, k], j)/sum(joint[t - 1, j], j)",
            "joint[1, k]": "exp(-(y[1] - m[k])^2)",
            "joint[t, k]": "ahead[t, k]*exp(-(y[t] - m[k])^2)",
        },
        "loglik": "sum(log(sum(joint[t, k], k)), t)",
    }

    def rows(y, P, m):
        ahead, total = np.ones((len(y), states)), 0.0
        for column in y.T:
            joint = ahead * np.exp(-((column[:, None] - m) ** 2))
            total += np.log(joint.sum(axis=1))
            ahead = joint @ P / joint.sum(axis=1, keepdims=True)
        return total

    theta = {"P": rng.uniform(0.2, 0.8, (states, states)), "m": rng.normal(size=states)}
    return Case(keys, {"y": rng.normal(size=(n, length))}, theta, rows)


def process(rng, n, points=9):
    keys = {
        "sizes": ["m"],
        "data": {"x": "real[m]", "y": "real[m]"},
        "parameters": {"s": "(0, oo)", "length": "(0, oo)", "sigma": "(0, oo)"},
        "define": {"K[i, j]": "s^2*exp(-(x[i] - x[j])^2/(2*length^2)) + sigma^2*delta(i, j)"},
        "loglik": "-y @ inv(K) @ y/2 - logdet(K)/2 - m*log(2*pi)/2",
    }

    def rows(x, y, s, length, sigma):
        gaps = (x[:, :, None] - x[:, None]) / length
        covariances = s**2 * np.exp(-(gaps**2) / 2) + sigma**2 * np.eye(points)
        pairs = zip(covariances, y, strict=True)
        return np.array([stats.multivariate_normal(cov=K).logpdf(own) for K, own in pairs])

    data = dict(zip("xy", rng.normal(size=(2, n, points)), strict=True))
    return Case(keys, data, {"s": 1.1, "length": 0.7, "sigma": 0.5}, rows)


def awkward(rng, n, p=4):
    """Lags, single entries, a product, an undefined branch, and dear parts in the data alone."""
    keys = {
        "sizes": ["p"],
        "data": {"x": "real[p]", "z": "real"},
        "parameters": {"b": "real[p]", "A": "real[p, p]", "c": "real[2]"},
        "define": {"rough": "sum((b[j] - b[j - 1])^2*x[j], j, 2, p)"},
        "loglik": """rough + b[1]*c[2]*z + trace(A @ A)*c[1] + prod(sin(b[j] + x[j]), j)
            + Piecewise((sum(log(z + b[j]^2)*x[j], j)^2, z > 0), (c @ [z, z^2], True))
            + x @ inv(A + z*eye(p)/9) @ b + x @ inv(outer(x, x) + eye(p)) @ b + loggamma(z^2)""",
    }

    def rows(x, z, b, A, c):
        logs = (np.log(abs(z)[:, None] + b**2) * x).sum(axis=1)
        solved = np.linalg.inv(A + z[:, None, None] * np.eye(p) / 9) @ b
        return (
            x[:, 1:] @ np.diff(b) ** 2
            + (x @ b / (1 + (x**2).sum(axis=1)) + special.gammaln(z**2))
            + (b[0] * c[1] * z + np.trace(A @ A) * c[0] + np.sin(b + x).prod(axis=1))
            + (np.where(z > 0, logs**2, c[0] * z + c[1] * z**2) + (x * solved).sum(axis=1))
        )

    theta = {"b": rng.normal(size=p), "A": 2 * np.eye(p) + rng.normal(size=(p, p)) / 4}
    data = {"x": rng.normal(size=(n, p)), "z": rng.normal(size=n)}
    return Case(keys, data, theta | {"c": rng.normal(size=2)}, rows)


CASES = [logistic, softmax, normal, mixture, ica, garch, kalman, hidden_markov, process, awkward]
