"""Reads a model's data from a table: arrays are built, rows dropped and domains checked."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from derivs.data.cells import STRICT, Leeway, is_missing
from derivs.data.tables import Array, Table, is_inside, read_columns
from derivs.errors import InputError, LimitError, at
from derivs.formula.domain import Interval
from derivs.formula.graph import postorder
from derivs.model.model import Model

MAX_LEVELS = 2000

_ONES = "1"
_FACTOR = re.compile(r"factor\((.+)\)")
_LISTED = 8
_REALS = Interval()


def read_data(
    model: Model,
    data: Any,
    leeway: Leeway = STRICT,
    names: Collection[str] | None = None,
    others: Sequence[str] = (),
    levels: Mapping[str, list[str]] | None = None,
    weights: str | None = None,
) -> Table:
    """The model's observations and [data], the latter within their declared domains.

    An array has the rows as its first axis. Rows with a missing cell are dropped, if the `leeway`
    allows such cells. Only the `names` are read, if they are given, and `others` beside them.
    Factors keep the `levels` that another table gave them. Rows whose `weights` are 0 are dropped.
    """
    wanted = [x for x in (*model.observations, *model.data) if names is None or x in names]
    built = {name: model.columns[name] for name in wanted if name in model.columns}
    plain = [name for name in (*wanted, *others) if name not in built]
    listed = [part for parts in built.values() for part in parts if part != _ONES]
    axes = {name: len(shape) for name in wanted if (shape := model.shape_of(name))}
    if built or model.forms:
        forced = {_column_of(part) for part in listed if _FACTOR.fullmatch(part)}
        # A column that is also used as it stands must keep its numbers.
        text = (leeway.text | forced).difference(listed) | set(levels or ()).difference(forced)
        leeway = leeway._replace(
            text=text.difference(wanted, [weights]),
            maybe_text=frozenset(x for x in listed if levels is None or x in levels).difference(
                wanted
            ),
            shaped=frozenset(axes).intersection(plain),
        )
    table = read_columns(data, list(dict.fromkeys([*plain, *map(_column_of, listed)])), leeway)
    with at(table.origin):
        table = _complete(table, leeway.missing)
        if weights is not None:
            table = _with_positive_weights(table, weights)
        if built:
            table = _with_vectors(table, built, plain, levels or {})
        is_series = bool(axes) and _is_one_series(model, table, wanted)
        for name in wanted:
            if name in axes:
                table.columns[name] = _with_axes(table, name, axes[name])
            if name in model.data:
                _check_domain(table, name, model.data[name])
        if is_series and (table.kept is not None or table.infinite or others):
            cause = "it is one series, so no row can be dropped, infinite, weighted or grouped"
            raise InputError(cause, "Fill any gaps, or give each series as a row of an array.")
    if is_series:
        return Table({name: column.T for name, column in table.columns.items()}, table.origin)
    return table


def _is_one_series(model: Model, table: Table, wanted: list[str]) -> bool:
    """Whether plain columns are given for vectors whose length no parameter shares.

    Then the rows are the steps of one sample, as in a time series.
    """
    if any(table.columns[name].ndim != 1 or len(model.shape_of(name)) != 1 for name in wanted):
        return False
    own = postorder(*(size for name in model.parameters for size in model.shape_of(name)))
    sizes = [model.shape_of(name)[0] for name in wanted]
    return all(size.op == "size" and size not in own for size in sizes)


def _column_of(part: str) -> str:
    return match[1].strip() if (match := _FACTOR.fullmatch(part)) else part


def _complete(table: Table, may_drop: bool) -> Table:
    """Without the rows that have a missing cell."""
    is_complete: Any = None
    for name, column in table.columns.items():
        if column.dtype == object:
            gaps: Any = np.isin(column, [cell for cell in set(column) if is_missing(cell)])
        elif may_drop:
            gaps = np.isnan(column).reshape(len(column), -1).any(axis=1)
        else:
            continue
        if gaps.any() and not may_drop:
            place = f"{table.place(int(gaps.argmax()))}, column `{name}`"
            raise InputError("the value is missing", "Correct it, or remove the row.", place)
        is_complete = ~gaps if is_complete is None else is_complete & ~gaps
    if is_complete is not None and not is_complete.any():
        raise InputError("every row has a missing value", "Give at least one whole row.")
    return table if is_complete is None else table.only(is_complete)


def _with_positive_weights(table: Table, name: str) -> Table:
    weights = table.columns[name]
    if weights.ndim != 1 or weights.dtype == object:
        cause = f"`{name}` is an array or a factor"
        raise InputError(cause, "Name a column of numbers.", "weights")
    if weights[row := int(weights.argmin())] < 0:
        place = f"{table.place(row)}, column `{name}`"
        raise InputError(f"the weight {weights[row]:g} is negative", "Give counts from 0.", place)
    if not weights.any():
        raise InputError("every weight is 0", "Give some row a weight.", f"column `{name}`")
    return table.only(weights > 0)


def _with_vectors(
    table: Table, built: Mapping[str, list[str]], plain: list[str], known: Mapping[str, list[str]]
) -> Table:
    """A factor gives an indicator for each level.

    The first is left out if the vector can already make a constant: by "1", or by another factor.
    """
    columns, labels, levels = {x: table.columns[x] for x in plain}, dict(table.labels), {}
    for vector, parts in built.items():
        entries: list[tuple[str, Any]] = []
        has_constant = _ONES in parts
        for part in parts:
            name = _column_of(part)
            if part == _ONES:
                entries.append(("intercept", np.ones(table.rows)))
            elif name == part and table.columns[name].dtype != object:
                entries.append((name, table.columns[name]))
            else:
                levels[name], codes = _coded(table, name, known.get(name))
                own = [(f"{name}={level}", codes == k) for k, level in enumerate(levels[name])]
                entries += own[has_constant:]
                has_constant = True
        labels[vector] = [label for label, _ in entries]
        columns[vector] = np.array([values for _, values in entries], float).T
    return replace(table, columns=columns, labels=labels, levels=levels)


def _coded(table: Table, name: str, levels: list[str] | None) -> tuple[list[str], np.ndarray]:
    """A factor's levels, and the place of each row's among them."""
    cells = table.columns[name].tolist()
    spellings = {cell: _level(cell) for cell in set(cells)}
    cells = [spellings[cell] for cell in cells]
    if levels is None:
        levels = sorted(set(cells), key=_naturally)
        if len(levels) == 1:
            cause = f"the factor has only one level, {levels[0]!r}"
            raise InputError(cause, "Leave it out of [columns].", f"column `{name}`")
        if len(levels) > MAX_LEVELS:
            cause = f"the factor has {len(levels):,} levels, and the most is {MAX_LEVELS:,}"
            raise LimitError(cause, "Merge some, or leave it out.", f"column `{name}`")
    places = {level: k for k, level in enumerate(levels)}
    codes = np.array([places.get(cell, -1) for cell in cells])
    if codes[row := int(codes.argmin())] < 0:
        more = ", ..." * (len(levels) > _LISTED)
        raise InputError(
            f"the level {cells[row]!r} was not in the data that were fitted",
            f"The levels are {', '.join(levels[:_LISTED])}{more}.",
            f"{table.place(row)}, column `{name}`",
        )
    return levels, codes


def _level(cell: str | float) -> str:
    """A whole number is one level, whether a file spells it 2 or 2.0."""
    if isinstance(cell, str):
        return re.sub(r"^(-?[0-9]+)\.0$", r"\1", cell)
    return str(int(cell)) if float(cell).is_integer() else f"{cell:.15g}"


def _naturally(level: str) -> tuple[float, list[Any], str]:
    """Orders numbers by value, and then text, with "a2" before "a10"."""
    value = float(level) if re.fullmatch(r"-?[0-9]*\.?[0-9]+(e[-+]?[0-9]+)?", level) else np.inf
    parts = re.split(r"([0-9]{1,18})", level)
    return value, [int(part) if k % 2 else part.casefold() for k, part in enumerate(parts)], level


def _with_axes(table: Table, name: str, count: int) -> Array:
    """A vector of one entry may come as a plain column."""
    array = table.columns[name]
    array = array[:, None] if array.ndim == count == 1 else array
    if array.ndim != count + 1 or not array.size:
        raise InputError(
            f"it has the shape {array.shape}",
            f"Give an array of {count + 1} axes, with the rows along the first.",
            f"column `{name}`",
        )
    return array


def _check_domain(table: Table, name: str, interval: Interval) -> None:
    if interval == _REALS:
        return
    column = table.columns[name]
    # Of real numbers the extremes decide, with no memory for each row.
    telling = column if interval.is_whole else np.array([column.min(), column.max()])
    if is_inside(telling, interval).all():
        return
    # An infinite cell, where it was allowed at all, may be the open end of the domain.
    outside = np.argwhere(~is_inside(np.nan_to_num(column), interval))
    if len(outside):
        more = f", as are {len(outside) - 1:,} more" if len(outside) > 1 else ""
        raise InputError(
            f"{column[tuple(outside[0])]:g} is outside the declared domain {interval}{more}",
            "Correct the data, or widen the domain.",
            f"{table.place(int(outside[0][0]))}, column `{name}`",
        )
