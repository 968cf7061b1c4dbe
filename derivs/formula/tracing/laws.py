"""The common distributions of `scipy.stats` on tracers: a distribution in, its stand-in out."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from derivs.formula.functions import absolute, atan, exp, log, loggamma, phi, sigmoid
from derivs.formula.graph import ONE, PI, TRUE, Node, build, where
from derivs.formula.tracing.tracer import Tracer, combine, refuse, value


def _student(z: Node, df: Node) -> Node:
    constant = loggamma((df + 1) / 2) - loggamma(df / 2) - log(df * PI) / 2
    return constant - (df + 1) / 2 * log(1 + z**2 / df)


def _beta(z: Node, a: Node, b: Node) -> Node:
    return (a - 1) * log(z) + (b - 1) * log(1 - z) - build("logbeta", a, b)


# Of the standard form of each law.
_LOG_DENSITY: dict[str, Callable[..., Node]] = {
    "norm": lambda z: log(phi(z)),
    "logistic": lambda z: log(sigmoid(z)) + log(sigmoid(-z)),
    "cauchy": lambda z: -log(PI * (1 + z**2)),
    "laplace": lambda z: -absolute(z) - log(2),
    "gumbel_r": lambda z: -z - exp(-z),
    "t": _student,
    "expon": lambda z: -z,
    "gamma": lambda z, a: (a - 1) * log(z) - z - loggamma(a),
    "lognorm": lambda z, s: log(phi(log(z) / s)) - log(s * z),
    "weibull_min": lambda z, c: log(c) + (c - 1) * log(z) - z**c,
    "beta": _beta,
}
_SUPPORT: dict[str, Callable[[Node], Node]] = {
    **dict.fromkeys(("gamma", "lognorm", "weibull_min"), lambda z: z > 0),
    "expon": lambda z: z >= 0,
    "beta": lambda z: (z > 0) & (z < 1),
}
_CUMULATIVE: dict[str, Callable[..., Node]] = {
    "norm": partial(build, "Phi"),
    "logistic": sigmoid,
    "cauchy": lambda z: ONE / 2 + atan(z) / PI,
    "laplace": lambda z: where(z < 0, exp(z) / 2, 1 - exp(-z) / 2),
    "gumbel_r": lambda z: exp(-exp(-z)),
    "expon": lambda z: 1 - exp(-z),
    "lognorm": lambda z, s: build("Phi", log(z) / s),
    "weibull_min": lambda z, c: 1 - exp(-(z**c)),
}


@dataclass(frozen=True)
class _Law:
    law: Any
    args: tuple[Any, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)

    def __call__(self, *args: Any, **options: Any) -> "_Law":
        return replace(self, args=args, options=options)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._evaluate, method)

    def _evaluate(self, method: str, *args: Any, **options: Any) -> Any:
        args = (*([options.pop("x")] if "x" in options else []), *args, *self.args)
        options |= self.options
        if not any(isinstance(a, Tracer) for a in (*args, *options.values())):
            return getattr(self.law, method)(*args, **options)
        name, kind = self.law.name, method.removeprefix("log")
        if name not in {"pdf": _LOG_DENSITY, "cdf": _CUMULATIVE, "sf": _CUMULATIVE}.get(kind, ()):
            refuse(f"it calls `{name}.{method}`, which derivs does not know")
        order = ["x", *(self.law.shapes or "").replace(",", " ").split(), "loc", "scale"]
        given = {"loc": 0, "scale": 1} | dict(zip(order, args, strict=False)) | options
        x, *shapes, loc, scale = (value(given[key]) for key in order)
        z = (x - loc) / scale
        inside = _SUPPORT[name](z) if name in _SUPPORT else TRUE
        if kind == "pdf":
            logarithm = _LOG_DENSITY[name](z, *shapes)
            density = logarithm.args[0] if logarithm.op == "log" else exp(logarithm)
            result = where(inside, density / scale, 0)
        else:
            below = where(inside, _CUMULATIVE[name](z, *shapes), 0)
            result = below if kind == "cdf" else 1 - below
        return combine(result if kind == method else log(result), *given.values())


def law_for(thing: Any) -> _Law | None:
    stats = sys.modules.get("scipy.stats")
    if stats and isinstance(thing, stats.distributions.rv_frozen):
        return _Law(thing.dist, thing.args, thing.kwds)
    return _Law(thing) if stats and isinstance(thing, stats.rv_continuous) else None
