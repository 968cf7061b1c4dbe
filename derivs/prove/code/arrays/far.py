"""Holds code against its trace where moderate points do not go: in rare branches and in tails."""

import math
from contextlib import suppress

from flint import arb

from derivs.formula.balls import holds
from derivs.formula.graph import Node, names
from derivs.formula.points import sample_points
from derivs.prove.code.arrays.calls import Raised, Trial, entry_of, tolerance
from derivs.prove.code.arrays.libraries import Library
from derivs.prove.code.branches import TAILS, around_seams, spread_over
from derivs.prove.code.calling import Floats, exactly
from derivs.prove.code.rounding import FloatProgram, blurred, rounded

_EXTREME_POINTS, _MOST_VARIABLES = 6, 8
# Libraries keep fewer digits in the tails.
_LIBRARY_ERROR = 1e-7


def contradiction(trial: Trial, library: Library, graph: Node) -> Floats | None:
    """A point at which a real call gives what the trace does neither exactly nor in floats."""
    entries = [*map(trial.instance.formula, trial.unrolled.entries(graph).values())]
    program = FloatProgram(entries)
    for point in _points(trial, entries):
        with suppress(Raised):
            result = trial.output(library, point)
            for k, computed in enumerate(program(point) if result.size == len(entries) else ()):
                output = entry_of(result, k)
                if not math.isfinite(output.value) or math.isclose(
                    computed, output.value, rel_tol=_LIBRARY_ERROR
                ):
                    continue
                traced = rounded(entries[k], blurred(exactly(point), output), output)
                if not isinstance(traced, arb) or program.leaves_range(point):
                    continue
                if abs(traced - output.value) > tolerance(traced, output):
                    return point
    return None


def _points(trial: Trial, entries: list[Node]) -> list[Floats]:
    domain, start = trial.domain, trial.points[0]
    extreme = sample_points(domain, _EXTREME_POINTS, extreme=True)
    points = [
        *around_seams(entries, domain, trial.points),
        *({name: float(x) for name, x in point.items()} for point in extreme),
        *(
            {**start, name: x}
            for name in [*dict.fromkeys(names(*entries))][:_MOST_VARIABLES]
            for x in spread_over(domain.intervals[name], TAILS)
        ),
    ]
    return [point for point in points if holds(domain.condition, exactly(point))]
