"""Measures how far rounding has moved a log-likelihood, from a few of its rows."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from derivs.compiled.accuracy.audit import TOLERANCE, Audit, sizes
from derivs.compiled.accuracy.rounding import Rounding
from derivs.compiled.kernels import Pieces
from derivs.formula.functions import absolute
from derivs.formula.graph import ZERO, Node, build, fold, names, where
from derivs.formula.operations import CONDITIONS
from derivs.native.kernel import Kernel

_ROWS = 32  # that are looked at
_MODERATE = 1e6  # the size of intermediate values, below which no digits that matter cancel


class Gauge:
    """Call it with the variables' values in so many rows, for the mean error of their terms.

    It is 0 if they keep their digits. Ordinary rows show that by the sizes of their parts.
    """

    def __init__(self, pieces: Pieces) -> None:
        whole = pieces.own("sample_loglik_and_gradient").audit
        self._audit = Audit([pieces.loglik], [whole.unrounded[0]])
        self._size = fold(pieces.loglik, _largest)
        self._kernel: Kernel | None = None

    def __call__(self, given: Mapping[str, Any], rows: int) -> float:
        step = -(-rows // _ROWS)
        given = {x: v[::step].copy() if isinstance(v, np.ndarray) else v for x, v in given.items()}
        rows = -(-rows // step)
        if self._mean_size(given) < _MODERATE:
            return 0.0
        given = {name: np.broadcast_to(given[name], rows).astype(float) for name in given}
        values, errors = self._audit.bounds(given)
        allowed = TOLERANCE * (1 + sizes(values).mean())
        if errors.mean() <= allowed:
            return 0.0
        exact = values.copy()
        self._audit.mend(given, exact, errors, np.flatnonzero(errors[0] > allowed))
        error = float(sizes(exact - values).mean())
        return error if error > allowed else 0.0

    def _mean_size(self, given: Mapping[str, Any]) -> float:
        """Machine code pays only for a model that is fitted again."""
        if kernel := self._kernel:
            return float(kernel(*[given[name] for name in kernel.names]))
        self._kernel = Kernel(build("mean", self._size), names(self._size), threads=1)
        arrays = {name: np.asarray(value) for name, value in given.items()}
        return float(np.mean(Rounding([self._size])(arrays)[0].value))


@lru_cache(maxsize=32)
def gauge(pieces: Pieces) -> Gauge:
    return Gauge(pieces)


def _largest(node: Node, inner: Sequence[Node]) -> Node:
    """The largest value on the way to a node, or reciprocal of a divisor, in the branches taken."""
    if node.op in CONDITIONS:
        return ZERO
    if node.op == "where":
        return where(node.args[0], inner[1], inner[2])
    own = [node, 1 / node.args[1]] if node.op == "div" else [node]
    return reduce(lambda a, b: build("max", a, b), [*inner, *map(absolute, own)])
