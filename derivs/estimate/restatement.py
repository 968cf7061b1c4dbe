"""Makes the models that a fit works on, from formulas that are already expanded."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from derivs.formula.domain import Interval
from derivs.formula.graph import Node
from derivs.formula.variables import as_written
from derivs.model.model import Model

# What stands in a cell for infinity. A likelihood branches on it, and takes its limit there.
INFINITE = 2.0**1000


def restated(
    loglik: Node,
    data: Mapping[str, Interval],
    parameters: Mapping[str, Interval],
    assumptions: Iterable[Node] = (),
) -> Model:
    return Model(
        loglik=as_written(loglik),
        data={name: str(interval) for name, interval in data.items()},
        parameters={name: str(interval) for name, interval in parameters.items()},
        assume=[as_written(condition) for condition in assumptions],
    )


def entry_name(array: str, place: int) -> str:
    """The scalar that stands for an entry of an array, counted row by row from 0."""
    return f"{array}__{place}"


@lru_cache(maxsize=64)
def entry_names(array: str, count: int) -> tuple[str, ...]:
    return tuple(entry_name(array, place) for place in range(count))
