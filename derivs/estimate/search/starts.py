"""Draws seeded values for the parameters, on the scales that the data suggest."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from derivs.compiled.coordinates import Box
from derivs.data.tables import Array
from derivs.estimate.optimise.ascent import newton_step
from derivs.estimate.problem import Problem
from derivs.formula.graph import Node, fold, symbol

SEED = 0
MANY_TRIES, FEW_TRIES = 12, 3  # draws of each parameter, to improve a late and an early start
_DRAWS = 60  # tried at random, where the plainest start has no likelihood
_INSIDE_END = 7.0  # in free coordinates
_BOUNDED_SCATTER = 0.7
_MIXING_SCATTER = 0.5
_MARGIN = 0.01  # of an interval, in which nothing is drawn
_MOST_DRAWN = 12  # parameters, for one start
_MOST_PROJECTED = 30  # parameters, beyond which a Hessian for each draw is too dear
_RIDGE = 1e-10  # for amplitudes that act alike
_LARGEST_CELL = 1e100


def plainest(problem: Problem, given: Mapping[str, float]) -> Array:
    """The given values, and the middle of each other domain."""
    box, theta, model = problem.box, problem.programs.centre.copy(), problem.model
    # A shift starts in the middle of its observation, which may be far from 0.
    for observation, formula in model.mixing.items():
        middle, terms = np.median(problem.columns[observation]), _terms(formula)
        for index, name in enumerate(model.parameters):
            if symbol(name) in terms and box.low[index] < middle < box.high[index]:
                theta[index] = middle
    if not given:
        return theta
    theta = np.array([given.get(name, x) for name, x in zip(model.parameters, theta, strict=True)])
    # A value given on a closed end moves just inside it.
    return box.point(
        np.nan_to_num(box.free(problem.whitened(theta)), posinf=_INSIDE_END, neginf=-_INSIDE_END)
    )


class Starts:
    def __init__(self, problem: Problem, given: Mapping[str, float]) -> None:
        self.problem, self.box, self.rng = problem, problem.box, np.random.default_rng(SEED)
        self.given = [i for i, name in enumerate(problem.model.parameters) if name in given]
        self.plain = plainest(problem, given)
        self._columns: dict[int, tuple[Array, float]] = {}

    @cached_property
    def amplitudes(self) -> list[int]:
        """The parameters that are solved for, and never drawn."""
        return self.problem.programs.amplitudes if len(self.plain) <= _MOST_PROJECTED else []

    def drawn(self, held: Sequence[int] = ()) -> list[int]:
        """The parameters to try other values for, in a random order."""
        programs = self.problem.programs
        left_out = {*held, *self.amplitudes, *programs.mixers}
        chosen = [i for i in self.rng.permutation(len(self.plain)).tolist() if i not in left_out]
        if programs.regression:
            # Its many coefficients are left to the climb.
            chosen = [i for i in chosen if i in programs.regression.lone]
        return chosen[:_MOST_DRAWN]

    def scattered(self) -> Array:
        """Bounded parameters anywhere in their intervals."""
        is_bounded = self.box.ends == 2
        spread = np.where(
            is_bounded, _BOUNDED_SCATTER, _MIXING_SCATTER * bool(self.problem.model.sources)
        )
        moves = spread * self.rng.logistic(size=len(spread))
        return self.box.point(np.where(is_bounded, 0, self.box.free(self.plain)) + moves)

    def improved(self, theta: Array, tries: int, held: Sequence[int] = ()) -> Array:
        """Try other values for one parameter at a time, and keep each one that does better."""
        moving = self.drawn(held)
        best, found = self.projected(theta)
        for _ in range(_DRAWS * bool(moving)):
            if best > -np.inf:
                break
            trial = theta.copy()
            trial[moving] = [self.draw(index) for index in moving]
            best, found = self.projected(trial)
        for index in moving if best > -np.inf else ():
            # A few tries would only pull a scattered value back to where other starts are.
            for _ in range(tries if tries > FEW_TRIES or self.box.ends[index] < 2 else 0):
                trial = found.copy()
                trial[index] = self.draw(index)
                height, trial = self.projected(trial)
                if height > best:
                    best, found = height, trial
        return found if best > -np.inf else theta

    def projected(self, theta: Array) -> tuple[float, Array]:
        """The height of θ with its amplitudes at their best, and that point."""
        if not self.amplitudes:
            found = self.problem.slope(theta)
            return found[0] if found else -np.inf, theta
        # From the last point's amplitudes, which may be huge, the height would be lost to rounding.
        places, block, box = self._amplitude_parts
        theta = theta.copy()
        theta[places] = origin = self.problem.programs.centre[places]
        if (local := self.problem.exact(theta)) is None:
            return -np.inf, theta
        gradient, hessian = local.gradient[places], local.hessian[block]
        if (step := newton_step(gradient, hessian, _RIDGE)) is None:
            return local.value, theta
        if box is not None:
            inner = (origin + (1 - _MARGIN) * (end - origin) for end in (box.low, box.high))
            step = np.clip(origin + step, *inner) - origin
        theta[places] += step
        return local.value + step.dot(gradient + hessian @ step / 2), theta

    @cached_property
    def _amplitude_parts(self) -> tuple[np.ndarray, tuple[np.ndarray, ...], Box | None]:
        places = np.array(self.amplitudes)
        box = self.box[places]
        return places, np.ix_(places, places), box if box.ends.any() else None

    def draw(self, index: int) -> float:
        """A value like a location, a scale or a rate of some column, or else like 1."""
        rng, low, high = self.rng, float(self.box.low[index]), float(self.box.high[index])
        which, kind, row, share = rng.random(4).tolist()
        column, spread = self.column(int(which * len(self.problem.columns)))
        cell, kind = float(column[int(row * len(column))]), int(4 * kind)
        if kind == 0 and low < cell < high:
            return cell
        if high - low < np.inf:
            return low + (high - low) * (_MARGIN + (1 - 2 * _MARGIN) * share)
        size = (1.0, 1.0, spread, 1 / spread)[kind] * rng.lognormal()
        if low > -np.inf or high < np.inf:
            return low + size if low > -np.inf else high - size
        return size if share < 0.5 else -size

    def column(self, place: int) -> tuple[Array, float]:
        """A column without its infinite cells, and its spread."""
        if place not in self._columns:
            cells = list(self.problem.columns.values())[place]
            cells = np.where(np.abs(cells) < _LARGEST_CELL, cells, cells[np.abs(cells).argmin()])
            self._columns[place] = cells, float(np.nan_to_num(cells.std(), posinf=0)) or 1.0
        return self._columns[place]


def _terms(formula: Node) -> set[Node]:
    return fold(formula, lambda node, parts: set().union(*parts) if node.op == "add" else {node})
