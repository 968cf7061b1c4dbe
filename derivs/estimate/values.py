"""Reads and checks the parameter values that a user gives."""

import math
from typing import Any

from derivs.data.tables import is_inside
from derivs.errors import InputError, at
from derivs.formula.balls import to_float
from derivs.formula.builtins import as_value
from derivs.formula.domain import Interval
from derivs.formula.read.text import read_text
from derivs.formula.scope import Scope


def read_value(name: str, written: Any, interval: Interval) -> float:
    """A value is a number or a constant formula, such as "pi/4", within its parameter's ends."""
    with at(f"the value of `{name}`"):
        if not is_inside(value := _number(written), interval):
            raise InputError(f"{value:g} is outside {interval}", "Give a value inside.")
    return value


def _number(written: Any) -> float:
    try:
        value = float(written)
    except (TypeError, ValueError):
        is_text = isinstance(written, str)
        value = to_float(as_value(read_text(written, Scope()).node)) if is_text else math.nan
    if not math.isfinite(value):
        raise InputError(f"{written!r:.40} is not a finite number", "Give one.")
    return value
