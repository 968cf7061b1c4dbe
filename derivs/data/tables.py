"""Takes checked columns of floats from a path, a data frame, a mapping or an array."""

import io
import math
import os
import zipfile
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from derivs.data.cells import STRICT, Leeway, is_missing
from derivs.data.delimited import read_delimited
from derivs.data.headers import match_columns
from derivs.errors import InputError, at
from derivs.formula.domain import Interval

Array = NDArray[np.float64]
Columns = Mapping[str, Array]

_BLOCK = 1 << 16  # rows
_FLOAT = np.dtype(float)


@dataclass(frozen=True)
class Table:
    """Columns of one length. Their cells are finite floats, unless a `Leeway` allowed more."""

    columns: dict[str, Array]
    origin: str = ""
    # The line of a text file on which a row stands. Rows count from 0, as in NumPy.
    line: Callable[[int], int] | None = None
    # What the entries of an array are called, where the data say so.
    labels: dict[str, list[str]] = field(default_factory=dict)
    # The values of each column of text that became indicators.
    levels: dict[str, list[str]] = field(default_factory=dict)
    # For each column with an infinite cell, the first such row as given.
    infinite: dict[str, int] = field(default_factory=dict)
    # Once rows are dropped or repeated, the number that each had, and how many were given.
    kept: NDArray[np.intp] | None = None
    given: int = 0

    @property
    def rows(self) -> int:
        return len(next(iter(self.columns.values())))

    def by_label(self) -> dict[str, Array]:
        """The columns of those arrays whose entries have names."""
        pairs = (zip(own, self.columns[x].T, strict=True) for x, own in self.labels.items())
        return {label: column for own in pairs for label, column in own}

    def only(self, chosen: NDArray[np.bool_]) -> "Table":
        return self if chosen.all() else self.taken(np.flatnonzero(chosen))

    def taken(self, rows: NDArray[np.intp]) -> "Table":
        columns = {name: column[rows] for name, column in self.columns.items()}
        kept = rows if self.kept is None else self.kept[rows]
        return replace(self, columns=columns, kept=kept, given=self.given or self.rows)

    def with_gaps(self, values: Array) -> Array:
        """A value for each row as given: NaN for those that were dropped."""
        if self.kept is None:
            return values
        whole = np.full((self.given, *values.shape[1:]), np.nan)
        whole[self.kept] = values
        return whole

    def as_given(self, rows: Sequence[int]) -> list[int]:
        """The numbers that rows had before any were dropped or repeated."""
        return list(dict.fromkeys(rows if self.kept is None else self.kept[list(rows)].tolist()))

    def place(self, *chosen: int) -> str:
        """Rows as their owner would look them up: "lines 7, 12" or "row 5"."""
        rows = self.as_given(chosen)
        word, numbers = ("line", map(self.line, rows)) if self.line else ("row", iter(rows))
        return f"{word}{'s' * (len(rows) > 1)} {', '.join(map(str, numbers))}"


def read_table(path: str | os.PathLike[str]) -> Table:
    """Every column of a file. Columns without a header are named "1", "2" and so on."""
    return read_columns(path, None)


def is_inside(values: Any, interval: Interval) -> Any:
    low, high = interval.bounds
    above = values >= low if interval.includes_low else values > low
    above = above & (values == np.rint(values)) if interval.is_whole else above
    return above & (values <= high if interval.includes_high else values < high)


def read_columns(data: Any, names: Sequence[str] | None, leeway: Leeway = STRICT) -> Table:
    """The named columns of `data`. Arrays of float64 are not copied, so a mapped one stays so."""
    if names is not None and not names:
        raise InputError("the model has no observations", "Declare [data] or a [mixing].")
    if isinstance(data, Table):
        chosen = _select(data.columns, names, leeway)
        return replace(data, columns=chosen.columns, infinite=chosen.infinite)
    if not isinstance(data, str | os.PathLike):
        return _select(data, names, leeway)
    path = Path(data)
    with at(str(path)):
        try:
            if path.suffix.lower() in (".npy", ".npz"):
                return replace(_load_arrays(path, names, leeway), origin=str(path))
            columns, line = read_delimited(path, names, leeway)
        except OSError as error:
            raise InputError(f"it cannot be read ({error.strerror})", "Check the path.") from None
    return Table(columns, str(path), line, infinite=_infinite(columns))


def encode_table(columns: Columns, suffix: str) -> bytes:
    """The content of a .npz, .npy, .tsv or else CSV file that reads back exactly."""
    content, kind = io.BytesIO(), suffix.lower()
    if kind != ".npz":
        # An array has a column for each entry: x_1, x_2 and so on.
        columns = {
            "_".join([name, *(str(k + 1) for k in at)]): array[:, *at]
            for name, array in columns.items()
            for at in np.ndindex(array.shape[1:])
        }
    fields = [(name, "f8", array.shape[1:]) for name, array in columns.items()]
    table = np.rec.fromarrays(list(columns.values()), dtype=fields)
    if kind == ".npy":
        np.save(content, table)
    elif kind == ".npz":
        np.savez(content, **cast(dict[str, Any], columns))
    else:
        delimiter = "\t" if kind == ".tsv" else ","
        content.write(f"{delimiter.join(columns)}\n".encode())
        line = delimiter.join(["%r"] * len(columns)) + "\n"
        for start in range(0, len(table), _BLOCK):
            rows = table[start : start + _BLOCK].tolist()
            content.write("".join([line % row for row in rows]).encode())
    return content.getvalue()


def _load_arrays(path: Path, names: Sequence[str] | None, leeway: Leeway) -> Table:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return _select(loaded, names, leeway)
        with loaded:
            return _select(loaded["arr_0"] if list(loaded) == ["arr_0"] else loaded, names, leeway)
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile):
        remedy = "Save arrays of numbers with numpy.save or numpy.savez."
        raise InputError("it is not a whole NumPy file of numbers", remedy) from None


def _select(data: Any, names: Sequence[str] | None, leeway: Leeway) -> Table:
    if isinstance(data, np.ndarray) and not data.dtype.names:
        is_whole = names is not None and len(names) == 1 and names[0] in leeway.shaped
        data = dict.fromkeys(names or (), data) if is_whole else _by_position(data, names)
    if isinstance(data, np.ndarray):
        labels = list(data.dtype.names or ())
    elif isinstance(data, Mapping) or hasattr(data, "columns"):
        labels = list(getattr(data, "columns", data))
    else:
        remedy = "Give a path, a data frame, or a mapping of column name to array."
        raise InputError(f"a {type(data).__name__} is not a table of data", remedy)
    found = match_columns([str(label) for label in labels], names)
    given = {name: data[labels[i]] for name, i in found.items()}
    with np.errstate(all="ignore"):
        odd: list[str] = []
        columns = {name: _column(values, name, leeway, odd) for name, values in given.items()}
    columns |= {name: columns[name][order] for name, order in _orders_by_index(given).items()}
    sizes = {name: len(column) for name, column in columns.items()}
    if len(set(sizes.values())) > 1:
        listed = ", ".join(f"{name} has {size}" for name, size in sizes.items())
        raise InputError(f"the columns differ in length ({listed})", "Give one value a row.")
    if not any(sizes.values()):
        raise InputError("the data have no rows", "Give at least one.")
    frames = (name for name in leeway.shaped if hasattr(given.get(name), "columns"))
    headings = {name: list(map(str, given[name].columns)) for name in frames}
    return Table(columns, labels=headings, infinite=_infinite({x: columns[x] for x in odd}))


def _infinite(columns: Columns) -> dict[str, int]:
    cells = {
        x: np.argwhere(np.isinf(column)) for x, column in columns.items() if column.dtype == float
    }
    return {name: int(found[0, 0]) for name, found in cells.items() if len(found)}


def _orders_by_index(given: Mapping[str, Any]) -> dict[str, NDArray[np.intp]]:
    """For each pandas Series whose index differs from the first one's, the rows that match it."""
    indexes = {
        name: values.index
        for name, values in given.items()
        if type(values) is not np.ndarray and hasattr(getattr(values, "index", None), "get_indexer")
    }
    first, orders = next(iter(indexes), ""), {}
    for name, index in indexes.items():
        if index.equals(indexes[first]):
            continue
        fault = _why_unpaired(indexes[first], index)
        if not fault and (plain := [other for other in given if other not in indexes]):
            fault = f"they differ in order, and `{plain[0]}` has no index"
        if fault:
            raise InputError(
                f"`{first}` and `{name}` cannot be paired by their indexes: {fault}",
                "Give one data frame, or arrays (`.to_numpy()`) to pair the rows by position.",
            )
        orders[name] = index.get_indexer(indexes[first])
    return orders


def _why_unpaired(first: Any, second: Any) -> str:
    for index, other in ((first, second), (second, first)):
        for label in index[index.duplicated()]:
            return f"the label {label!r} is repeated"
        for label in index if index.nlevels != other.nlevels else index[~index.isin(other)]:
            return f"only one has the label {label!r}"
    return ""


def _by_position(array: NDArray[Any], names: Sequence[str] | None) -> dict[str, NDArray[Any]]:
    table = array[:, None] if array.ndim == 1 else array
    if table.ndim != 2 or (names is not None and table.shape[1] != len(names)):
        wanted = f"the columns {', '.join(names)}, in that order" if names else "a row a sample"
        raise InputError(f"the array has the shape {array.shape}", f"Give {wanted}.")
    labels = names or [str(i + 1) for i in range(table.shape[1])]
    return dict(zip(labels, table.T, strict=True))


def _column(values: Any, name: str, leeway: Leeway, odd: list[str]) -> NDArray[Any]:
    """Its name is added to `odd` if it has a cell that is allowed, but not finite."""
    # A table may have hundreds of columns, and this is what most of them are.
    is_floats = type(values) is np.ndarray and values.dtype is _FLOAT and values.ndim == 1
    if is_floats and name not in leeway.text and math.isfinite(np.add.reduce(values)):
        return values
    place = f"column `{name}`"
    try:
        array = np.asanyarray(values)
    except ValueError:
        raise InputError("its rows differ in shape", "Give one number a row.", place) from None
    if name not in leeway.shaped and array.shape[1:] == (1,):
        array = array[:, 0]
    if array.ndim != 1 and not (array.ndim and name in leeway.shaped):
        raise InputError(f"it has the shape {array.shape}", "Give one number a row.", place)
    if name in leeway.maybe_text and hasattr(getattr(values, "dtype", None), "categories"):
        return _text(array)  # a categorical of pandas, whose levels may be numbers
    if name in leeway.text or (array.dtype.kind in "OUS" and name in leeway.maybe_text):
        text = _text(array)
        if leeway.is_text(name, set(text)):
            return text
    if array.dtype.kind not in "biufOUS":
        raise InputError(f"it holds {array.dtype} values", "Give real numbers.", place)
    try:
        column = array.astype(float, copy=False)
        column = column if type(column) is np.ndarray else np.ma.filled(column, np.nan)
    except (TypeError, ValueError, OverflowError):
        column = np.array([_float_or_nan(cell) for cell in array.flat]).reshape(array.shape)
    # The sum shows any NaN or infinity, with no memory for each row.
    if not math.isfinite(np.add.reduce(column, None)):
        odd.append(name)
        suspects = ~np.isfinite(column)
        for cell, text in zip(np.argwhere(suspects), _text(array[suspects]), strict=True):
            if leeway.value(text) is None:
                raise InputError(
                    f"`{array[tuple(cell)]!s:.40}` is not a finite number",
                    "Correct it, or remove the row. Rows count from 0.",
                    f"row {cell[0]}, {place}",
                )
    return column


def _text(array: NDArray[Any]) -> NDArray[np.object_]:
    """Each cell as a file would spell it: 2.0 is "2", and None is empty."""

    @cache
    def spelt(cell: Any) -> str:
        if isinstance(cell, float) and cell.is_integer():
            return str(int(cell))
        text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
        return "" if cell is None or text == "NaT" or is_missing(text) else text.strip()

    return np.array(
        [spelt(x if isinstance(x, Hashable) else str(x)) for x in array.tolist()], object
    )


def _float_or_nan(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError, OverflowError):
        return np.nan
