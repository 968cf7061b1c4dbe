"""Evaluates a routine at one sample in ball arithmetic, with as many bits as its results need."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

from flint import arb

from derivs.formula.balls import Missing, evaluate_each
from derivs.formula.graph import TRUE, Node, rewrite, together
from derivs.formula.operations import SUMS

PRECISIONS = (192, 768, 3072)
_SHARP = 2.0**-54
_ZERO = 2.0**-1074


class Exact:
    """Each sample is a data set of its own."""

    def __init__(self, outputs: Sequence[Node]) -> None:
        self._root = rewrite(together(outputs), on_reals)

    def __call__(self, sample: Mapping[str, float]) -> list[float | Missing]:
        results: list[float | Missing] = [Missing.UNKNOWN] * len(self._root.args)
        if not all(map(math.isfinite, sample.values())):
            return [Missing.UNDEFINED] * len(results)
        point = {name: Fraction(x) for name, x in sample.items()}
        for precision in PRECISIONS:
            for i, ball in enumerate(evaluate_each(self._root, point, precision)):
                if (result := rounded(ball)) is not Missing.UNKNOWN:
                    results[i] = result
            if Missing.UNKNOWN not in results:
                break
        return results


def rounded(ball: arb | Missing) -> float | Missing:
    """The float that the ball singles out."""
    if isinstance(ball, Missing):
        return ball
    return float(ball) if ball.rad() <= abs(ball.mid()) * _SHARP + _ZERO else Missing.UNKNOWN


def on_reals(node: Node) -> Node:
    """A real number is finite, and what is undefined makes the result so anyway."""
    if node.op in ("is_finite", "not_nan"):
        return TRUE
    return node.args[0] if node.op in SUMS else node
