"""Measures how far rounding has moved a log-likelihood and its derivatives, in a few rows."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np

from derivs.compiled.accuracy.audit import TOLERANCE, Audit, sizes
from derivs.compiled.accuracy.rounding import Rounding
from derivs.compiled.kernels import Pieces
from derivs.data.tables import Array
from derivs.formula.functions import absolute
from derivs.formula.graph import ZERO, Node, build, fold, names, where
from derivs.formula.operations import CONDITIONS
from derivs.lower.catalogue import LIKELIHOODS
from derivs.native.kernel import Kernel

_ROWS = 32  # that are looked at
_MODERATE = 1e6  # the size of intermediate values, below which no digits that matter cancel
_SLIGHT = 1e-6  # an error in the derivatives, in the units of one row's information


class Gauge:
    """Call it with the variables' values in so many rows, for the mean error of their terms.

    It is 0 if they keep their digits. Ordinary rows show that by the sizes of their parts.
    """

    def __init__(self, pieces: Pieces) -> None:
        whole = pieces.own("sample_loglik_and_gradient").audit
        self._audit = Audit([pieces.loglik], [whole.unrounded[0]])
        self._pieces = pieces
        self._size = fold(pieces.loglik, _largest)
        self._kernel: Kernel | None = None

    def __call__(self, given: Mapping[str, Any], rows: int) -> float:
        step = -(-rows // _ROWS)
        given = {x: v[::step].copy() if isinstance(v, np.ndarray) else v for x, v in given.items()}
        total, rows = rows, -(-rows // step)
        if self._mean_size(given) < _MODERATE:
            return 0.0
        given = {name: np.broadcast_to(given[name], rows).astype(float) for name in given}
        return max(self._of_value(given), self._of_derivatives(given) / total)

    def _of_value(self, given: Mapping[str, Array]) -> float:
        values, errors = self._audit.bounds(given)
        allowed = TOLERANCE * (1 + sizes(values).mean())
        if errors.mean() <= allowed:
            return 0.0
        exact = values.copy()
        self._audit.mend(given, exact, errors, np.flatnonzero(errors[0] > allowed))
        error = float(sizes(exact - values).mean())
        return error if error > allowed else 0.0

    def _of_derivatives(self, given: Mapping[str, Array]) -> float:
        """About the relative error of the standard errors."""
        audit, count = self._with_hessian, len(self._pieces.model.parameters)
        values, errors = audit.bounds(given)

        def largest(changes: Array, truth: Array) -> float:
            bends = sizes(truth[1 + count :: count + 1]).mean(axis=1)
            scales = 1 / np.sqrt(np.where(bends > 0, bends, np.inf))
            each = np.append(scales, np.outer(scales, scales))
            return float(np.max(each * abs(changes[1:].mean(axis=1)), where=each > 0, initial=0))

        if largest(errors, values) <= _SLIGHT:
            return 0.0
        exact = values.copy()
        audit.mend(given, exact, errors, range(values.shape[1]))
        error = largest(np.where(np.isfinite(exact - values), exact - values, 0), exact)
        return error if error > _SLIGHT else 0.0

    @cached_property
    def _with_hessian(self) -> Audit:
        return self._pieces.own(LIKELIHOODS[2]).audit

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
    """The largest value on the way to a node, or slope of a reciprocal, in the branches taken."""
    if node.op in CONDITIONS:
        return ZERO
    if node.op == "where":
        return where(node.args[0], inner[1], inner[2])
    own = [node, (1 / node.args[1]) ** 2] if node.op == "div" else [node]
    return reduce(lambda a, b: build("max", a, b), [*inner, *map(absolute, own)])
