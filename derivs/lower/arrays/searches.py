"""Searches for the solutions of equations in a fixed number of steps, written as recurrences.

Each search gives a start near a solution, through which no derivative passes; the condition that
it found one; and the condition that it found several.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import sub
from typing import NamedTuple

from derivs.formula.arrays.axes import array, entry, entrywise, fresh, opened, shape, tabulated
from derivs.formula.arrays.matrices import concat, inverse, matmul, parted
from derivs.formula.domain import Interval
from derivs.formula.functions import absolute, equal, requirement, sin, unfold
from derivs.formula.graph import (
    FALSE,
    ONE,
    ZERO,
    Node,
    all_of,
    build,
    names,
    number,
    postorder,
    where,
)
from derivs.formula.intervals import Intervals, box_of
from derivs.formula.laws.integrals import ends_of
from derivs.formula.operations import CONDITIONS
from derivs.formula.variables import assign
from derivs.lower.arrays.quadrature import REACH, substitution, with_quadrature
from derivs.model.calculus.differentiation import derivative
from derivs.model.model import Model

BISECTIONS = 48
# An equation that may turn is scanned at so many points, so far apart in the quadrature's t.
CELLS, CELL = 256, ONE / 32
# A system gets so many steps from each of so many starts, which lie within ±SPREAD in that t.
STEPS, STARTS, SPREAD = 40, 4, ONE * 5 / 4
# How near two points must be to count as one: a share of their size, and near 0 a distance.
SHARE, DISTANCE = ONE / 10**6, ONE / 10**9
_HUGE = 10**300
_JUMPS = ("where", "sign", "Heaviside", "atan2")
_ORDERS = {"true", "lt", "le", "and"}

Found = tuple[Node, Node, Node]


@dataclass(frozen=True)
class Equations:
    """A point has the residual's shape: one number, or all the unknowns joined in a vector."""

    model: Model
    unknowns: Sequence[str]
    written: Node
    assumptions: Sequence[Node]

    @cached_property
    def residual(self) -> Node:
        return with_quadrature(self.written)

    @cached_property
    def slopes(self) -> Node:
        """The derivative, or the Jacobian."""
        if not (sizes := shape(self.residual)):
            return with_quadrature(derivative(self.written, self.parts(ONE)))

        def slope(i: Node, j: Node) -> Node:
            unit = tabulated(sizes, lambda k: build("delta", k, j))
            return derivative(entry(self.written, [i]), self.parts(unit))

        return with_quadrature(tabulated(sizes * 2, slope))

    def parts(self, point: Node) -> dict[str, Node]:
        shapes = [*map(self.model.shape_of, self.unknowns)]
        own = parted(point, shapes) if shape(point) else [point]
        return dict(zip(self.unknowns, own, strict=True))

    def at(self, formula: Node, point: Node) -> Node:
        return assign(formula, self.parts(point))

    def each(self, operation: Callable[..., Node], *points: Node) -> Node:
        """`operation(interval, *entries)`, with each entry's own interval."""
        found = []
        for name, *own in zip(
            self.unknowns, *(self.parts(x).values() for x in points), strict=True
        ):
            interval = self.model.unknowns[name]
            found.append(entrywise(partial(operation, interval), *own))
        return concat(*found) if shape(points[0]) else found[0]

    def fixed_slopes(self, point: Node) -> Node:
        return entrywise(_constant, self.at(self.slopes, point))

    def step(self, point: Node, slopes: Node) -> Node:
        """What Newton's method takes from the point."""
        residual = self.at(self.residual, point)
        return matmul(inverse(slopes), residual) if shape(residual) else residual / slopes

    def is_assumed(self, point: Node) -> Node:
        own = (rule for rule in self.assumptions if rule.free <= self.residual.free)
        return all_of(_everywhere(self.at(rule, point)) for rule in own)

    def is_settled(self, point: Node, following: Node) -> Node:
        """That Newton's method hardly moves, and is not creeping towards an open end."""

        def holds(interval: Interval, x: Node, y: Node) -> Node:
            beyond = y if interval.includes_low or interval.includes_high else 2 * y - x
            return where(all_of(interval.conditions(beyond)), _is_near(interval, x, y), 0)

        return self.everywhere(holds, point, following) & self.is_assumed(following)

    def everywhere(self, flag: Callable[..., Node], *points: Node) -> Node:
        return _everywhere(entrywise(lambda x: x > 0, self.each(flag, *points)))


class _Bracket(NamedTuple):
    """Where a root lies, in the quadrature's t."""

    centre: Node
    reach: Node
    # 1 if the residual rises through it, and else -1.
    sign: Node
    # 1 if it is NaN above the root, -1 if below, and 0 if neither is known.
    gap: Node
    roots: Node


def by_bisection(equations: Equations) -> Found:
    """For one number."""
    interval, direction = equations.model.unknowns[equations.unknowns[0]], _direction(equations)
    whole = _Bracket(ZERO, number(REACH), number(direction), ZERO, ONE)
    centre, reach, sign, gap, roots = whole if direction else _scanned(equations, interval)
    k = fresh(number(BISECTIONS))
    t = Node("earlier", value=0, indices=(k - 1,))
    height = sign * equations.at(equations.residual, _spread_out(interval, t))
    # Where the equation overflows to NaN, the root is nearer the middle.
    goes_down = (height > 0) | (~(height <= 0) & (gap * 2 * REACH + t > 0))
    steps = array(where(equal(k, 1), centre, t + where(goes_down, -2, 2) * reach / 2**k), [k])
    last = Node("recurrence", (steps,), 0, (number(BISECTIONS),))
    start = _constant(_spread_out(interval, last))
    is_found = sign * equations.at(equations.slopes, start) > 0
    return start, is_found, FALSE if direction else roots > 1


def _scanned(equations: Equations, interval: Interval) -> _Bracket:
    """The cell in which the sign changes, or else that in which it may before a gap begins."""
    cell = fresh(number(CELLS))
    # The points miss 0, so that a root at a round number does not lie on one.
    left = (cell - CELLS // 2 - ONE * 2 / 3) * CELL
    ends = [_spread_out(interval, t) for t in (left, left + CELL)]
    heights = (equations.at(equations.residual, x) for x in ends)
    first, second = (where(y > 0, 1, where(y < 0, -1, 0)) for y in heights)
    sign, gap = build("sign", second - first), first**2 - second**2
    # Across a pole, the change of sign is against the slope on both sides.
    a, b = ((sign * equations.at(equations.slopes, x) > 0) & equations.is_assumed(x) for x in ends)

    def total(term: Node, has_gap: int) -> Node:
        counts = (a | b) & equal(gap**2, has_gap)
        return _constant(build("sum", where(counts, term, 0), indices=(cell,)))

    roots = total(ONE, 0)
    centre, sign, side = (
        where(roots > 0, total(x, 0), total(x, 1)) for x in (left + CELL / 2, sign, gap)
    )
    return _Bracket(centre, CELL / 2, sign, side, roots)


def by_newton(equations: Equations) -> Found:
    """For a vector. A step is kept if the next would be shorter (Deuflhard), or else cut short."""
    sizes, k, which = shape(equations.residual), fresh(number(STEPS)), fresh(number(STARTS))
    point = tabulated(sizes, lambda i: Node("earlier", value=0, indices=(k - 1, i)))
    rate = Node("earlier", value=1, indices=(k - 1,))
    slopes = equations.at(equations.slopes, point)
    step = equations.step(point, slopes)
    trial = equations.each(partial(_moved, rate), point, step)
    following = equations.step(trial, slopes)
    is_better = matmul(following, following) < matmul(step, step)

    # The first start is the middle of the domain, and the others lie around it.
    offsets = tabulated(sizes, lambda i: SPREAD * sin((which - 1) * (i * 12 / 5 - ONE * 7 / 5)))
    first = equations.each(_spread_out, offsets)
    kept = entrywise(
        lambda a, b, c: where(equal(k, 1), a, where(is_better, b, c)), first, trial, point
    )
    rates = where(equal(k, 1), 1, where(is_better, build("min", 4 * rate, 1), rate / 4))
    members = array(kept, [k]), array(rates, [k])
    last = tabulated(sizes, lambda i: Node("recurrence", members, 0, (number(STEPS), i)))

    final = equations.step(last, equations.at(equations.slopes, last))
    is_solved = equations.is_settled(last, entrywise(sub, last, final))

    def largest(x: Node) -> Node:
        return Node("peak", (where(is_solved, x, -_HUGE),), indices=(which,))

    highest, lowest = entrywise(largest, last), entrywise(lambda x: -largest(-x), last)
    is_found = largest(ONE) > 0
    return highest, is_found, is_found & ~equations.everywhere(_is_near, lowest, highest)


def _direction(equations: Equations) -> int:
    """1 or -1 if the residual is shown to rise or fall without a break, and else 0."""
    intervals, [name] = Intervals(box_of(equations.model.domain.intervals)), equations.unknowns

    def is_unbroken(node: Node) -> bool:
        if node.op == "div":
            return name not in names(node.args[1]) or 0 not in intervals(node.args[1]).signs
        need = requirement(node)
        tests = {part.op for part in postorder(need) if part.op in CONDITIONS}
        return node.op not in _JUMPS and tests <= _ORDERS and intervals.certainly(need)

    signs = intervals(equations.slopes).signs
    moving = (x for x in postorder(unfold(equations.residual)) if name in names(x))
    return min(signs) if signs in ({1}, {-1}) and all(map(is_unbroken, moving)) else 0


def _spread_out(interval: Interval, t: Node) -> Node:
    return substitution(t, *ends_of(interval.low, interval.high))[0]


def _moved(rate: Node, interval: Interval, x: Node, step: Node) -> Node:
    """It covers at most 99% of the way to an end."""
    move = -rate * step
    for op, end in (("max", interval.low), ("min", interval.high)):
        move = move if end is None else build(op, move, (end - x) * 99 / 100)
    return x + move


def _constant(x: Node) -> Node:
    return Node("peak", (x,), indices=(fresh(ONE),))


def _is_near(interval: Interval, x: Node, y: Node) -> Node:
    """1 or 0. Beside an open end at 0, the searches resolve numbers of any size."""
    ends = (interval.low, interval.includes_low), (interval.high, interval.includes_high)
    distance = ZERO if (ZERO, False) in ends else DISTANCE
    return where(absolute(x - y) <= SHARE * absolute(y) + distance, 1, 0)


def _everywhere(conditions: Node) -> Node:
    axes, condition = opened(conditions)
    failures = where(condition, 0, 1)
    for i in axes:
        failures = build("sum", failures, indices=(i,))
    return equal(failures, 0) if axes else condition
