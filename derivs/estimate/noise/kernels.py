"""Derives the kernels of a noisy likelihood: each row's mode, its nodes' layout, the integrand.

A row's mode maximises the law of its measurements times a fixed guide: a rough density of each
source, and a barrier at each end of its domain and each assumed inequality. The layout is the
normal law that fits there, written as that of each source given those before it.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from derivs.compiled.kernels import pieces
from derivs.formula.functions import log, sqrt
from derivs.formula.graph import (
    ONE,
    UNDEFINED,
    ZERO,
    Node,
    add_all,
    all_of,
    build,
    names,
    symbol,
    terms,
    where,
)
from derivs.formula.variables import as_written, assign
from derivs.lower.stable.rewriting import Stable
from derivs.model.calculus import linear
from derivs.model.calculus.differentiation import derivative
from derivs.model.model import Model
from derivs.native.kernel import Kernel

Matrix = list[list[Node]]

# Of the law of the noise. Below 1 it blurs the likelihood, which makes a search easier.
_POWER = symbol("#power")
_GUIDE_CORE = 4  # squared spreads, beyond which the guide falls exponentially
# The next two are Newton decrements: squared distances to the mode, in its own deviations.
_TRUSTED = ONE / 100
_ARRIVED = ONE / 10**8
_ROOM = ONE * 9 / 10  # the share of the way to an end that a step may go
_LEAST_RATE = ONE / 10**4
_MOST_RATE = 1000  # of Fisher's step, which is far too short in a long tail of the noise


class _Guide(NamedTuple):
    """Of one source. An end counts only if the domain has one on that side."""

    middle: Node
    spread: Node
    low: Node
    high: Node


class Kernels:
    """Each takes the sources, the columns and the parameters, and then what its name adds."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._sources = [symbol(name) for name in model.sources]
        self._measured = {x: symbol(f"#measured_{x}") for x in model.observations}
        self._exact = dict(zip(model.observations, pieces(model).mixing, strict=True))
        self._known = [*(x.value for x in self._measured.values()), *model.data, *model.parameters]
        self._guides = [
            _Guide(*(symbol(f"#{x}_{s}") for x in _Guide._fields)) for s in model.sources
        ]
        self._guide = [_POWER.value, *(node.value for guide in self._guides for node in guide)]
        self._centres = {
            self._measured[x].value: centre
            for law in model.noise
            for x, centre in zip(law.observations, law.centres, strict=True)
        }
        stable = Stable(model.domain.intervals)
        self._densities = stable(add_all(map(as_written, model.densities.values())))
        laws = add_all(
            stable(law.log_density([self._measured[x] for x in law.observations]))
            for law in model.noise
        )
        # The terms of the data alone can be dear, and are the same at every node.
        moving = {*model.observations, *model.parameters}
        parts = [(sign * term, moving.isdisjoint(names(term))) for sign, term in terms(laws)]
        self._constant = add_all(term for term, is_constant in parts if is_constant)
        self._law = add_all(term for term, is_constant in parts if not is_constant)
        self._noise = assign(self._law, self._exact)
        rules = [*map(as_written, model.domain.assumptions)]
        self._assumed = all_of(on_sources := [r for r in rules if model.sources.keys() & names(r)])
        self._margins = [r.args[1] - r.args[0] for r in on_sources if r.op in ("lt", "le")]
        self._other_rules = all_of(rule for rule in rules if rule not in on_sources)

    @cached_property
    def levels(self) -> list[int]:
        """The parameters that only the noise holds."""
        own = set(names(*(x for law in self.model.noise for x in law.arguments)))
        own -= set(names(*self.model.mixing.values(), *self.model.densities.values()))
        return [i for i, name in enumerate(self.model.parameters) if name in own]

    @cached_property
    def constant(self) -> Kernel:
        """What the integrand leaves out. It takes the columns alone."""
        columns = self._known[: len(self._measured) + len(self.model.data)]
        return Kernel([self._constant], columns, threads=1)

    @cached_property
    def breaches(self) -> Kernel:
        """1 where an assumption fails that has no source in it. It takes no sources."""
        return Kernel([where(self._other_rules, 0, 1)], self._known, threads=1)

    @cached_property
    def integrand(self) -> Kernel:
        """Its logarithm without the learned densities, and its slopes by s and by θ."""
        value = _POWER * self._noise + self._densities
        slopes = _slopes(value, [*self.model.sources, *self.model.parameters])
        size = add_all(slope * slope for slope in slopes)
        is_sound = self._assumed & (value > -(10**100)) & (size < 10**200)
        outputs = [where(is_sound, value, -(10**100)), *(where(is_sound, x, 0) for x in slopes)]
        return self._kernel(outputs, _POWER.value)

    @cached_property
    def misses(self) -> Kernel:
        """How many nats a row's measurements lose for being off their centres."""
        law = self._law + self._constant
        return self._kernel([assign(assign(law, self._centres) - law, self._exact)])

    @cached_property
    def exact(self) -> Kernel:
        return self._kernel([*self._exact.values()])

    @cached_property
    def jacobian(self) -> Kernel:
        """Undefined where the law of the noise is."""
        found = linear.determinant(pieces(self.model).jacobian_matrix)
        return self._kernel([where(self._noise > -(10**100), found, UNDEFINED)])

    @cached_property
    def rates(self) -> Kernel:
        return self._kernel([rate for row in pieces(self.model).rates.values() for rate in row])

    @cached_property
    def precisions(self) -> Kernel:
        """The information in each measurement, roughly. It takes no sources."""
        diagonal = [assign(row[i], self._measured) for i, row in enumerate(self._information)]
        return Kernel(diagonal, self._known, threads=1)

    @cached_property
    def step(self) -> Kernel:
        """One Newton step to the mode at a row's own rate, which is 0 once it has ended."""
        rate, step = symbol("#rate"), self._solved(self._gradient)
        decrement, share = _dot(step, self._gradient), rate
        for k, end, sign in self._ends:
            room = build("min", share, _ROOM * (end - self._sources[k]) / step[k])
            share = where(sign * step[k] < 0, room, share)
        trial = {s.value: s + share * move for s, move in zip(self._sources, step, strict=True)}
        before = where(self._assumed, self._objective, UNDEFINED)
        after = assign(before, trial)
        is_taken = (rate > 0) & (after > before - where(decrement < _TRUSTED, _TRUSTED, 0))
        going = where(
            is_taken, build("min", 2 * rate, where(self._is_concave, 1, _MOST_RATE)), share / 4
        )
        new_rate = where((decrement > _ARRIVED) & (going > _LEAST_RATE), going, 0)
        moved = [where(is_taken, trial[s.value], s) for s in self._sources]
        return self._kernel([*moved, new_rate, before], *self._guide, rate.value)

    @cached_property
    def layout(self) -> Kernel:
        """For each source: its deviation, its offset, and its slope on each earlier source."""
        return self._kernel(self._layout, *self._guide)

    @cached_property
    def moving_ends(self) -> dict[int, Kernel]:
        """For each source that an assumption bounds by those before it: its low and high end, and
        their slopes by those sources and by θ. It takes no later source, but its fixed ends.
        """
        found, sources = {}, [*self.model.sources]
        for k, name in enumerate(sources):
            low, high = fixed = symbol("#low"), symbol("#high")
            for margin in self._margins:
                slope = derivative(margin, {name: ONE})
                if names(slope) or slope is ZERO or set(sources[k + 1 :]) & set(names(margin)):
                    continue
                end = -assign(margin, {name: ZERO}) / slope
                low = where(slope > 0, build("max", low, end), low)
                high = where(slope < 0, build("min", high, end), high)
            if (low, high) != fixed:
                # Where no room is left, the nodes break the assumption and count for nothing.
                low, high = (
                    where(low < high, *pair) for pair in zip((low, high), fixed, strict=True)
                )
                moving = [*sources[:k], *self.model.parameters]
                outputs = [low, high, *_slopes(low, moving), *_slopes(high, moving)]
                found[k] = Kernel(outputs, [*sources[:k], *self._known, "#low", "#high"], threads=1)
        return found

    @cached_property
    def through_layout(self) -> Kernel:
        """From slopes by the layout to total ones by θ, as the mode follows θ."""
        pulls = [symbol(f"#pull{i}") for i in range(len(self._layout))]
        moved = _dot(pulls, self._layout)
        # The implicit function theorem, from the left: the mode keeps the gradient at zero.
        multipliers = self._solved(_slopes(moved, self.model.sources))
        totals = [
            derivative(moved, {name: ONE})
            + _dot(multipliers, [derivative(slope, {name: ONE}) for slope in self._gradient])
            for name in self.model.parameters
        ]
        return self._kernel(totals, *self._guide, *(pull.value for pull in pulls))

    def _kernel(self, outputs: Sequence[Node], *extra: str) -> Kernel:
        return Kernel(outputs, [*self.model.sources, *self._known, *extra], threads=1)

    @cached_property
    def _information(self) -> Matrix:
        """About the exact observations: the law's curvature if they were measured with no noise."""
        exact = self.model.observations
        bends = (_slopes(slope, exact) for slope in _slopes(self._law, exact))
        return [[-assign(bend, self._centres) for bend in row] for row in bends]

    @cached_property
    def _roots(self) -> list[Node]:
        pairs = zip(self._sources, self._guides, strict=True)
        return [sqrt(1 + ((s - g.middle) / g.spread) ** 2 / _GUIDE_CORE) for s, g in pairs]

    @cached_property
    def _unbarred(self) -> Node:
        return _POWER * self._noise - _GUIDE_CORE * add_all(self._roots)

    @cached_property
    def _ends(self) -> list[tuple[int, Node, int]]:
        """Each with its source's index, and the sign of the way from it into the domain."""
        pairs = [*enumerate(zip(self.model.sources.values(), self._guides, strict=True))]
        lows = [(k, guide.low, 1) for k, (own, guide) in pairs if own.low is not None]
        return lows + [(k, guide.high, -1) for k, (own, guide) in pairs if own.high is not None]

    @cached_property
    def _barrier(self) -> Node:
        gaps = [sign * (self._sources[k] - end) for k, end, sign in self._ends]
        return add_all(map(log, self._margins + gaps))

    @cached_property
    def _objective(self) -> Node:
        return self._unbarred + self._barrier

    @cached_property
    def _gradient(self) -> list[Node]:
        return _slopes(self._objective, self.model.sources)

    @cached_property
    def _fisher(self) -> Matrix:
        """A curvature by the sources that is positive everywhere."""
        columns = [*zip(*pieces(self.model).jacobian_matrix, strict=True)]
        information = [[_POWER * assign(x, self._exact) for x in row] for row in self._information]
        weighted = [[_dot(row, column) for row in information] for column in columns]
        matrix = [[_dot(a, b) for b in columns] for a in weighted]
        for i, (root, guide) in enumerate(zip(self._roots, self._guides, strict=True)):
            matrix[i][i] += 1 / (root * guide.spread**2)
        return matrix

    @cached_property
    def _layout(self) -> list[Node]:
        """Centred where the mode would be without the barrier, since the nodes heed the ends."""
        push = _slopes(self._unbarred, self.model.sources)
        found = []
        for s, (pivot, shift, slopes) in zip(
            self._sources, _eliminated(self._fisher, push), strict=True
        ):
            found += [1 / sqrt(pivot), s + shift - _dot(slopes, self._sources), *slopes]
        return found

    @cached_property
    def _curvature(self) -> Matrix:
        return [[-x for x in _slopes(slope, self.model.sources)] for slope in self._gradient]

    @cached_property
    def _is_concave(self) -> Node:
        return all_of(pivot > 0 for pivot, _, _ in _eliminated(self._curvature, self._gradient))

    def _solved(self, right: Sequence[Node]) -> list[Node]:
        """With the objective's own curvature where that is positive, and elsewhere Fisher's."""
        fisher = [[*row] for row in self._fisher]
        for i, name in enumerate(self.model.sources):
            fisher[i][i] -= derivative(derivative(self._barrier, {name: ONE}), {name: ONE})
        solutions = (_substituted(_eliminated(x, right)) for x in (self._curvature, fisher))
        return [where(self._is_concave, *pair) for pair in zip(*solutions, strict=True)]


@lru_cache(maxsize=32)
def kernels_for(model: Model) -> Kernels:
    return Kernels(model)


def _slopes(formula: Node, variables: Iterable[str]) -> list[Node]:
    return [derivative(formula, {name: ONE}) for name in variables]


def _dot(first: Iterable[Node], second: Iterable[Node]) -> Node:
    """Over the length of the shorter."""
    return add_all(a * b for a, b in zip(first, second, strict=False))


def _eliminated(matrix: Matrix, right: Sequence[Node]) -> list[tuple[Node, Node, list[Node]]]:
    """A symmetric system as x[k] = shift + slopes·x[:k]. Each k gives (pivot, shift, slopes)."""
    if not matrix:
        return []
    *row, pivot = matrix[-1]
    slopes = [-x / pivot for x in row]
    rest = [[matrix[i][j] + a * b for j, b in enumerate(row)] for i, a in enumerate(slopes)]
    reduced = [x + slope * right[-1] for x, slope in zip(right, slopes, strict=False)]
    return [*_eliminated(rest, reduced), (pivot, right[-1] / pivot, slopes)]


def _substituted(steps: Iterable[tuple[Node, Node, list[Node]]]) -> list[Node]:
    solution: list[Node] = []
    for _, shift, slopes in steps:
        solution.append(shift + _dot(slopes, solution))
    return solution
