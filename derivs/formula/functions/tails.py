"""The rows of a law's two tails: their logarithms too, and two derivatives by its shapes.

A derivative's name ends in the shapes that it is taken by, as in `log_betainc_ab`. The recipes
integrate the smaller tail numerically, on a logarithmic scale, and take the other from it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement
from typing import Any, TypeAlias

from derivs.formula.functions.calls import equal, exp, expm1, log
from derivs.formula.functions.row import Formula, Function, Range
from derivs.formula.functions.tail_balls import BallLaw, by_shapes
from derivs.formula.graph import ONE, UNDEFINED, Node, build, multiply_all, where

# The shapes that a derivative is taken by, as their places among the arguments.
By: TypeAlias = tuple[int, ...]

LOWER, UPPER = 1, -1
_HIGHEST_ORDER = 2
_BALL_COST = 300
# The trapezoidal rule has this many nodes, of which the first is at about exp(-40) of the scale.
_NODES, _FIRST = 96, -ONE * 18 / 5
# An integrand is negligible after this many of its decay lengths.
_LENGTHS = 50


def node_and_weight(k: Node, scale: Node, decay: Node) -> tuple[Node, Node]:
    """A double exponential rule on (0, ∞), with u = scale·exp(t - exp(-t)).

    The integrand changes over `scale` near 0, and falls at least like exp(-u/decay) far out.
    """
    step = (log(_LENGTHS * (1 + decay / scale)) - _FIRST) / (_NODES - 1)
    t = _FIRST + k * step
    u = scale * exp(t - exp(-t))
    return u, u * step * (1 + exp(-t))


@dataclass(frozen=True)
class Tails:
    """Each formula takes the shapes, and then x."""

    lower: str
    upper: str
    shapes: tuple[str, ...]
    domain: Formula
    log_density: Formula
    # The derivatives of that by the shapes.
    log_density_slopes: Callable[..., dict[By, Node]]
    # The finite ends of the support.
    ends: tuple[int, ...]
    # Where x is off each end of the support.
    off_ends: Callable[[Node], tuple[Node, Node]]
    # Where the lower tail is the one to integrate.
    takes_lower: Formula
    # The logarithm of the integrand at x, by which the quadrature's terms are divided.
    log_scale: Formula
    # Given k too: the quadrature's term, and how the log-density's slopes change from x to there.
    term: Callable[..., tuple[Node, Sequence[Node]]]
    balls: BallLaw
    sympy: Callable[..., Any]

    def rows(self) -> Iterator[Function]:
        orders = range(_HIGHEST_ORDER + 1)
        places = range(len(self.shapes))
        row = partial(Function, arguments=(*self.shapes, "x"))
        for by in (by for n in orders for by in combinations_with_replacement(places, n)):
            yield row(
                self._name(f"{self.lower}_moment", by), recipe=partial(self._term, by), terms=_NODES
            )
            if by:
                yield row(
                    self._name(self.lower, by),
                    domain=self.domain,
                    ball=partial(by_shapes, self.balls, by),
                    cost=_BALL_COST * 2 ** (len(by) + 2),
                    slopes=partial(self._slopes, LOWER, by),
                    recipe=partial(self._recipe, LOWER, by),
                    ends=tuple((end, 0) for end in self.ends),
                )
            for side in (LOWER, UPPER):
                if not by:
                    yield self._tail_row(side)
                yield row(
                    self._name(f"log_{self._tail(side)}", by),
                    domain=self.domain,
                    means=partial(self._log_means, side, by),
                    slopes=partial(self._log_slopes, side, by),
                    recipe=partial(self._log_recipe, side, by),
                    ends=tuple((end, 0) for end in self.ends if end == (side == LOWER)),
                )

    def _tail_row(self, side: int) -> Function:
        name, is_lower = self._tail(side), side == LOWER

        def narrower(*args: Node) -> list[tuple[Node, Range]]:
            near, far = self.off_ends(args[-1])[::side]
            return [(near, Range(0, 1, "(]")), (far, Range(0, 1, "[)"))]

        return Function(
            name,
            arguments=(*self.shapes, "x"),
            domain=self.domain,
            means=None if is_lower else lambda *args: 1 - build(self.lower, *args),
            ball=self.balls.lower if is_lower else self.balls.upper,
            cost=_BALL_COST,
            slopes=partial(self._slopes, side, ()),
            range=Range(0, 1, "[]"),
            narrower=narrower,
            recipe=partial(self._recipe, side, ()),
            logarithm=f"log_{name}",
            complement=self._tail(-side),
            ends=tuple((end, end if is_lower else 1 - end) for end in self.ends),
            sympy=self.sympy if is_lower else "",
            numpy=f"scipy.special.{name}",
        )

    def _tail(self, side: int) -> str:
        return self.lower if side == LOWER else self.upper

    def _name(self, stem: str, by: By) -> str:
        return f"{stem}_{''.join(self.shapes[i] for i in sorted(by))}" if by else stem

    def _next(self, stem: str, by: By, args: Sequence[Node]) -> list[Node | None]:
        return [
            build(self._name(stem, (*by, i)), *args) if len(by) < _HIGHEST_ORDER else None
            for i in range(len(self.shapes))
        ]

    def _slopes(self, side: int, by: By, *args: Node) -> list[Node | None]:
        of_density = self.log_density_slopes(*args).__getitem__
        by_x = exp(self.log_density(*args)) * _of_exponential(of_density, by)
        return [s if s is None else side * s for s in (*self._next(self.lower, by, args), by_x)]

    def _log_means(self, side: int, by: By, *args: Node) -> Node:
        tail = build(self._tail(side), *args)
        if not by:
            return log(tail)
        return _of_logarithm(lambda b: side * build(self._name(self.lower, b), *args) / tail, by)

    def _log_slopes(self, side: int, by: By, *args: Node) -> list[Node | None]:
        stem = f"log_{self._tail(side)}"
        of_density = {(): self.log_density(*args), **self.log_density_slopes(*args)}

        def of_hazard(b: By) -> Node:
            return of_density[b] - build(self._name(stem, b), *args)

        by_x = side * exp(of_hazard(())) * _of_exponential(of_hazard, by)
        return [*self._next(stem, by, args), by_x]

    def _term(self, by: By, *args: Node) -> Node:
        weight, changes = self.term(*args)
        return weight * multiply_all(changes[i] for i in by)

    def _log_integrated(self, args: Sequence[Node], by: By) -> Node:
        """The logarithm of the tail that is integrated, or a derivative of that."""

        def moment(b: By) -> Node:
            return build(self._name(f"{self.lower}_moment", b), *args)

        if not by:
            return self.log_scale(*args) + log(moment(()))
        inner = _of_logarithm(lambda b: moment(b) / moment(()), by)
        return self.log_density_slopes(*args)[by] + inner

    def _integrated(self, args: Sequence[Node], by: By) -> Node:
        logarithm = partial(self._log_integrated, args)
        tail = exp(logarithm(()))
        # At an end of the support, the logarithm's slopes are infinite.
        return where(equal(tail, 0), 0, tail * _of_exponential(logarithm, by)) if by else tail

    def _by_side(self, side: int, args: Sequence[Node], own: Node, other: Node) -> Node:
        chosen = where(self.takes_lower(*args), *(own, other)[::side])
        return where(self.domain(*args), chosen, UNDEFINED)

    def _recipe(self, side: int, by: By, *args: Node) -> Node:
        own = self._integrated(args, by)
        other = -own if by else -expm1(self._log_integrated(args, ()))
        return self._by_side(side, args, own, other)

    def _log_recipe(self, side: int, by: By, *args: Node) -> Node:
        logarithm = self._log_integrated(args, ())
        other = (
            _of_logarithm(lambda b: self._integrated(args, b) / expm1(logarithm), by)
            if by
            else build("log1mexp", logarithm)
        )
        return self._by_side(side, args, self._log_integrated(args, by), other)


def _of_exponential(of_f: Callable[[By], Node], by: By) -> Node:
    """A derivative of exp(f), over exp(f), from those of f."""
    if len(by) < 2:
        return of_f(by) if by else ONE
    return of_f(by) + of_f(by[:1]) * of_f(by[1:])


def _of_logarithm(over_f: Callable[[By], Node], by: By) -> Node:
    """A derivative of log(f), from those of f over f."""
    return over_f(by) if len(by) == 1 else over_f(by) - over_f(by[:1]) * over_f(by[1:])
