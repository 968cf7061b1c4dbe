"""The ways in which work on one case of a proof ends early."""

import time
from dataclasses import dataclass
from typing import Any


@dataclass
class Split(Exception):
    """The work depends on which of these `parts` holds the sign of a polynomial."""

    polynomial: Any
    parts: list[frozenset[int]]


class Undefined(Exception):
    """The formula has no value anywhere in the case."""


class Empty(Exception):
    """The case holds no point."""


class Restart(Exception):
    """A better choice of generators has been noted, so the proof starts again."""


class Stuck(Exception):
    """The method does not reach; the argument says why."""


class OutOfTime(Exception):
    """The deadline has passed."""


def check_time(deadline: float | None) -> None:
    if deadline is not None and time.monotonic() > deadline:
        raise OutOfTime
