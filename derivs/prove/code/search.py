"""A function that cannot be traced in, a counterexample beyond rounding error or nothing out.

Rounding can ruin a right formula, and from outside it shows only as noise, or where the numbers
are of very different sizes. So an error counts if it is smooth, and either is too large for the
sizes involved or sets in without noise on the way from a point where the function is right.
"""

import math
import random
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import partial
from itertools import count, pairwise
from tempfile import TemporaryDirectory

from flint import arb
from hypothesis import HealthCheck, Verbosity, find, settings
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import NoSuchExample, Unsatisfiable

from derivs.formula.balls import Missing, evaluate, holds
from derivs.formula.domain import Interval
from derivs.formula.functions import FUNCTIONS
from derivs.formula.graph import Node, names, plain, postorder, symbol
from derivs.formula.points import sample_points
from derivs.formula.text_printer import number_text
from derivs.prove.code.calling import Code
from derivs.prove.instances import Instance
from derivs.prove.verdict import Status, Verdict

EXAMPLES = 400
MAX_SAMPLES = 4
MAX_SHRINKS = 150
RELATIVE, ABSOLUTE = 1e-7, 1e-12
_FARTHEST = 1e6
_MODERATE = 1e4
# Past this, a NaN may come of overflow.
_TAME = 100
_PRECISION = 256
_GROWING = ("add", "sub", "pow", *FUNCTIONS)

Floats = dict[str, float]


class _Enough(BaseException):
    """Not an `Exception`, which Hypothesis would shrink."""


def search(code: Code, truth: Node, summed: bool, seconds: float) -> Verdict:
    """`summed` says that `truth` holds sums, so that the function takes arrays."""
    counts = range(1, MAX_SAMPLES + 1) if summed else [None]
    deadline = time.monotonic() + seconds
    trials = [_Trial(code, truth, samples) for samples in counts]
    found: list[tuple[_Trial, Floats]] = []
    shrinks = count()

    def fails(example: tuple[int, Floats]) -> bool:
        if time.monotonic() > deadline or (found and next(shrinks) > MAX_SHRINKS):
            raise _Enough
        trial, point = trials[example[0]], example[1]
        if not trial.is_counterexample(point):
            return False
        found.append((trial, point))
        return True

    free = st.one_of([st.tuples(st.just(i), t.strategy) for i, t in enumerate(trials)])
    # Assumptions may leave too little room for free points to fall in.
    inside = [(i, point) for i, trial in enumerate(trials) for point in trial.landmarks]
    options = settings(
        max_examples=EXAMPLES,
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
        parent=settings.get_profile("default"),
    )
    with _elsewhere(), suppress(NoSuchExample, Unsatisfiable, _Enough):
        find(free, fails, settings=options, random=random.Random(0))
    with suppress(_Enough):
        if not found:
            any(map(fails, inside))
    if not found:
        compared = sum(trial.compared for trial in trials)
        detail = f"no difference beyond rounding error showed at {compared} points"
        return Verdict(Status.UNDECIDED, detail if compared else "no point could be compared")
    trial, point = found[-1]
    exact, computed = trial.values(point) or (math.nan, math.nan)
    return Verdict(
        Status.REFUTED,
        "a search found a difference beyond rounding error",
        counterexample={name: _shortest(point[name]) for name in trial.used},
        values=(f"{exact:.15g}", f"{computed:.15g}" if math.isfinite(computed) else "undefined"),
    )


@contextmanager
def _elsewhere() -> Iterator[None]:
    """Keep Hypothesis's caches out of the user's folder."""
    with TemporaryDirectory() as folder:
        set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            set_hypothesis_home_dir(None)


class _Trial:
    """The function against the truth, for one number of samples."""

    def __init__(self, code: Code, truth: Node, samples: int | None) -> None:
        self.code, self.compared = code, 0
        self.instance = instance = Instance(code.model.domain, samples)
        self.truth, self.domain = instance.formula(truth), instance.domain
        given = [symbol(c) for x in names(*code.arguments.values()) for c in instance.copies(x)]
        needed = names(self.truth, *given, *self.domain.assumptions)
        self.used = [name for name in self.domain.intervals if name in needed]
        points = [*sample_points(self.domain, 8), *sample_points(self.domain, 24, extreme=True)]
        self.landmarks = [{name: float(x) for name, x in point.items()} for point in points]
        self.good = [point for point in self.landmarks[:8] if abs(self.error(point) or 0) <= 1]

    @property
    def strategy(self) -> st.SearchStrategy[Floats]:
        return st.fixed_dictionaries({x: _numbers(i) for x, i in self.domain.intervals.items()})

    def values(self, point: Floats) -> tuple[float, float] | None:
        exact = _exact(point)
        if not holds(self.domain.condition, exact):
            return None
        ball, inputs = (
            evaluate(self.truth, exact, _PRECISION),
            self.code.inputs(exact, self.instance),
        )
        if isinstance(ball, Missing) or inputs is None or not abs(ball) < 1e300:
            return None
        if ball.rad() > (abs(ball) * RELATIVE + ABSOLUTE) / 1000:
            return None
        computed = self.code.output(inputs)
        return None if math.isinf(computed) else (float(ball), computed)

    def error(self, point: Floats) -> float | None:
        """In units of the tolerance; infinite where the function has no value."""
        if (values := self.values(point)) is None:
            return None
        exact, computed = values
        error = (computed - exact) / (RELATIVE * abs(exact) + ABSOLUTE)
        return error if math.isfinite(error) else math.inf

    def is_counterexample(self, point: Floats) -> bool:
        if (error := self.error(point)) is None:
            return False
        self.compared += 1
        if abs(error) <= 1:
            return False
        spread = self._spread(point)
        if math.isinf(error):
            # At a single point, such as 0/0, this is only a gap in the function's domain.
            around = [self.error(p) for way in (1, -1) for p in _beside(point, way)[:2]]
            return spread < _TAME and around.count(math.inf) >= 2
        if abs(error) < 100 * min(self._noise(_beside(point, way)) for way in (1, -1)):
            return False
        if abs(error) * RELATIVE > 1e-14 * spread * spread:
            return True
        return spread < 1e150 and bool(self.good) and self._sets_in_cleanly(self.good[0], point)

    def _spread(self, point: Floats) -> float:
        """How far from 1 the sizes of the variables and of the formula's parts are."""
        exact = _exact(point)
        parts = [n for n in postorder(plain(self.truth)) if n.op in _GROWING]
        balls = [evaluate(part, exact) for part in parts]
        sizes = [float(abs(x)) or 1e-300 for x in balls if isinstance(x, arb) and not x.contains(0)]
        return max(max(x, 1 / x) for x in (1.0, *sizes, *(abs(point[x]) or 1 for x in self.used)))

    def _noise(self, points: list[Floats]) -> float:
        """The largest fourth difference of the error along evenly spaced points."""
        errors = [math.inf if (e := self.error(point)) is None else e for point in points]
        if not all(map(math.isfinite, errors)):
            return math.inf
        for _ in range(4):
            errors = [b - a for a, b in pairwise(errors)]
        return max(map(abs, errors))

    def _sets_in_cleanly(self, good: Floats, bad: Floats) -> bool:
        start = good
        for _ in range(40):
            middle = _between(good, bad, 0.5)
            if (error := self.error(middle)) is None:
                return False
            good, bad = (middle, bad) if abs(error) <= 1 else (good, middle)
        reach = max(abs(start[x] - good[x]) / (abs(good[x]) or 1) for x in good)
        step = 1e-3 / max(reach, 0.01)
        return self._noise([_between(good, start, k * step) for k in range(10)]) < 0.001


def _between(a: Floats, b: Floats, share: float) -> Floats:
    return {name: a[name] + share * (b[name] - a[name]) for name in a}


def _beside(point: Floats, way: int) -> list[Floats]:
    """Evenly spaced points close by, in a direction that moves every variable differently."""
    steps = {
        x: way * (v or 1e-3) * 1e-4 / math.sqrt(2 + i) for i, (x, v) in enumerate(point.items())
    }
    return [{x: v + k * steps[x] for x, v in point.items()} for k in range(1, 9)]


def _numbers(interval: Interval) -> st.SearchStrategy[float]:
    """Tidy numbers first, since shrinking moves towards the first."""
    low, high = interval.bounds
    centre = min(max(0.0, low), high)
    ways = []
    for reach, per_unit in (
        (10, 1),
        (10, 2),
        (10, 10),
        (100, 10),
        (_MODERATE, 1),
        (1, 1000),
        (0.01, 10**6),
    ):
        start, end = max(low, centre - reach), min(high, centre + reach)
        if math.ceil(start * per_unit) < math.floor(end * per_unit):
            whole = st.integers(math.ceil(start * per_unit), math.floor(end * per_unit))
            ways.append(whole.map(partial(_divided, per_unit)))
    reach = max(_FARTHEST, abs(centre))
    return st.one_of(*ways, st.floats(max(low, centre - reach), min(high, centre + reach)))


def _divided(by: int, whole: int) -> float:
    return whole / by


def _exact(point: Mapping[str, float]) -> dict[str, Fraction]:
    return {name: Fraction(repr(x)) for name, x in point.items()}


def _shortest(x: float) -> str:
    return number_text(Fraction(repr(x)))
