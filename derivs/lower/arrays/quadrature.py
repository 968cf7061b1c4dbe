"""Writes integrals with no closed form as sums, by Takahasi and Mori's double exponential rule.

Every target can compute such a sum, and it is differentiated like any other. The rule on every
second node checks it: where the two differ, as at a kink or a narrow peak, the result is NaN.
"""

from derivs.formula.arrays.axes import fresh
from derivs.formula.functions import absolute, cos, cosh, equal, exp, sigmoid, sinh
from derivs.formula.graph import (
    FALSE,
    ONE,
    PI,
    TRUE,
    UNDEFINED,
    Node,
    build,
    number,
    rewrite,
    where,
)
from derivs.formula.laws.integrals import INFINITY, WHOLE_NUMBERS, integrand_at, is_infinite

# The nodes lie this far apart in t, from -REACH to REACH.
STEP, REACH = ONE / 128, 5
# Beyond these t a node is far out in a tail or nearly at an end, and a NaN, as of ∞·0, is left out.
NEAR_INFINITY, NEAR_END = ONE * 3 / 2, ONE * 5 / 2
# Of the integral of |f|. Halving the step about squares the error, so the result is far better.
TOLERANCE = ONE / 10**7
_HUGE = 10**300


def with_quadrature(root: Node) -> Node:
    def rule(node: Node) -> Node:
        return _as_sum(node) if node.op == "integral" and node.value != WHOLE_NUMBERS else node

    return rewrite(root, rule)


def _as_sum(node: Node) -> Node:
    k = fresh(2 * REACH / STEP + number(1))
    t, (low, high) = (k - 1) * STEP - REACH, node.args[1:]
    x, rate = substitution(t, low, high)
    f = integrand_at(node, x)
    # Which of the two sides of t run to infinity.
    sides = (is_infinite(low) and is_infinite(high), is_infinite(low) or is_infinite(high))
    before, after = (NEAR_INFINITY if side else NEAR_END for side in sides)
    # A huge term beside a finite end is a pole that x has rounded onto. Any other one diverges.
    is_tail = TRUE if all(sides) else t > 0 if any(sides) else FALSE
    is_number = (absolute(f) > 0) & (absolute(f) < _HUGE)
    counts = ((t >= -before) & (t <= after)) | is_number | (is_tail & (absolute(f) >= _HUGE))

    def total(term: Node) -> Node:
        return build("sum", where(counts, term, 0), indices=(k,))

    # The tilt keeps the errors at the two ends of an odd integrand from cancelling.
    error = total(cos(PI * k) * (1 + t / (2 * REACH)) * rate * f)
    is_settled = absolute(error / total(absolute(rate) * absolute(f))) <= TOLERANCE
    if not is_infinite(low) and not is_infinite(high):
        is_settled |= equal(low, high)
    return STEP * total(rate * f) * where(is_settled, 1, UNDEFINED)


def substitution(t: Node, low: Node, high: Node) -> tuple[Node, Node]:
    """x(t), which runs from one end to the other, and its derivative."""
    s, speed = PI / 2 * sinh(t), PI / 2 * cosh(t)
    if not is_infinite(low) and not is_infinite(high):
        width = high - low
        return low + width * sigmoid(2 * s), 2 * width * (speed * sigmoid(2 * s) * sigmoid(-2 * s))
    if is_infinite(low) and is_infinite(high):
        return sinh(s), ((high is INFINITY) - (low is INFINITY)) * speed * cosh(s)
    start, end, order = (low, high, 1) if is_infinite(high) else (high, low, -1)
    side = 1 if end is INFINITY else -1
    return start + side * exp(s), order * side * speed * exp(s)
