"""Minimises a loss locally by preconditioned L-BFGS.

SciPy's L-BFGS-B, on whitened parameters, reaches the same separations but takes longer.
"""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_MEMORY = 12
_BACKTRACKS = 12
_ARMIJO = 1e-4  # the share of the promised fall that a step must deliver
_BACKTRACK = 3
_CAUTION = 12
_LEAST_SHARE = 1e-3  # so the preconditioner is scaled up 1,000 times at most


class Descent(NamedTuple):
    point: Array
    loss: float
    gain: float  # how far the loss fell


def descend(
    loss: Callable[[Array], tuple[float, Array]],
    point: Array,
    precondition: Callable[[Array], Array],
    steps: int,
    tolerance: float,
    reach: Array | float = 1.0,
    negligible: float | None = None,
) -> Descent:
    """Take up to `steps` steps, and stop once two in a row gain less than `tolerance`.

    `precondition` multiplies by a guess of the inverse Hessian. No step leaves its range,
    so a singular guess holds linear constraints. No step moves a coordinate beyond `reach`.
    A step that should leave only a `negligible` fall is the last, and is taken on trust.
    """
    value, gradient = loss(point)
    first, last_gain, scale = value, np.inf, 1.0
    last_promised = 0.0
    memory: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    for _ in range(steps):
        step = -_quasi_newton(gradient, memory, precondition, scale)
        step /= max(1.0, np.abs(step / reach).max())
        # The next step's promise will shrink about as this one's did.
        promised = -(gradient @ step) / 2
        if negligible and promised**2 < negligible * max(promised, last_promised / _CAUTION):
            return Descent(point + step, value, first - value)
        last_promised = promised
        for _ in range(_BACKTRACKS):
            new_value, new_gradient = loss(point + step)
            if new_value <= value + _ARMIJO * (gradient @ step):
                break
            step /= _BACKTRACK
        else:
            break
        change = new_gradient - gradient
        if (curvature := float(step @ change)) > 0:
            memory.append((step, change, curvature))
            scale = curvature / max(float(change @ precondition(change)), _LEAST_SHARE * curvature)
        gain = value - new_value
        point, value, gradient = point + step, new_value, new_gradient
        if max(gain, last_gain) < tolerance:
            break
        last_gain = gain
    return Descent(point, value, first - value)


def _quasi_newton(
    gradient: Array,
    memory: deque[tuple[Array, Array, float]],
    precondition: Callable[[Array], Array],
    scale: float,
) -> Array:
    """The two-loop recursion."""
    direction, shares = gradient.copy(), []
    for step, change, curvature in reversed(memory):
        shares.append(step.dot(direction) / curvature)
        direction -= shares[-1] * change
    direction = scale * precondition(direction)
    for step, change, curvature in memory:
        direction += (shares.pop() - change.dot(direction) / curvature) * step
    return direction
