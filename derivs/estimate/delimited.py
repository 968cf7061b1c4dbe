"""CSV and TSV as people save them in; columns of floats, and the line of each row, out.

NumPy parses the file block by block. A block that it does not take whole is read cell by cell,
which allows more spellings and names the first cell that is not a number.
"""

import csv
import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from derivs.errors import InputError, at, did_you_mean

Array = NDArray[np.float64]

_BLOCK = 1 << 20  # characters
_TITLE_LINES = 200
_DELIMITERS = "\t;,| "
_MARKS = {".": "point", ",": "comma"}
# Digits may be grouped in threes by a space, an apostrophe or the other mark.
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{other}'’\s]\d{{3}})+)([{mark}]\d*)?(e[-+]?\d+)?", re.ASCII
    )
    for mark, other in (".,", ",.")
}
_PLAIN = str.maketrans("−\xa0\u202f\u2009", "-   ")
_TRUTH = {"true": 1.0, "false": 0.0}
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)


def match_columns(labels: Sequence[str], names: Sequence[str] | None) -> dict[str, int]:
    """Where each name is among the labels. Case and spaces count only to tell two apart."""
    found: dict[str, int] = {}
    for name in labels if names is None else names:
        places = [i for i, label in enumerate(labels) if label == name] or [
            i
            for i, label in enumerate(labels)
            if _loose(label) == _loose(name) and label not in (names or ())
        ]
        if not places or places[0] in found.values():
            hint = did_you_mean(name, [label for label in labels if label not in (names or ())])
            listed = ", ".join(map(repr, labels))
            raise InputError(
                f"there is no column `{name}` (the columns are {listed:.200})",
                f"{hint}The model needs the columns {', '.join(names or ())}.",
            )
        if len(places) > 1:
            raise InputError(f"{len(places)} columns are named `{name}`", "Rename all but one.")
        found[name] = places[0]
    return found


def _loose(label: str) -> str:
    return re.sub(r"[\W_]", "", label).casefold()


def read_delimited(
    path: Path, names: Sequence[str] | None
) -> tuple[dict[str, Array], Callable[[int], int]]:
    # Numbers are ASCII, so a stray byte can spoil only a title or a note, or raise as a bad cell.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        top = list(islice(file, _TITLE_LINES))
        reader = _find_header(top, names)
        lines = top[reader.lines_read :] + file.readlines(_BLOCK)
        reader.choose_mark(lines)
        while lines:
            if not reader.read_block(lines):
                reader.read_cells(lines, file)
            last, lines = lines, file.readlines(_BLOCK)
        if not reader.rows:
            raise InputError("it has a header but no rows", "Give at least one.")
        reader.refuse_summary(last)
    columns = {name: np.concatenate(reader.parts.pop(name)) for name in reader.places}
    return columns, partial(_line, reader.starts, reader.shifts)


def _line(starts: list[int], shifts: list[int], row: int) -> int:
    return row + shifts[bisect_right(starts, row) - 1]


def _records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each record that is not empty, with the count of lines read up to its end."""
    if delimiter == " ":
        lines = (line.strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for record in reader:
        if any(cells := [cell.strip() for cell in record]):
            yield reader.line_num, cells


def _number(cell: str, mark: str) -> float | None:
    text = cell.translate(_PLAIN).lower()
    if not _NUMBERS[mark].fullmatch(text):
        return _TRUTH.get(text)
    try:
        value = float(re.sub(rf"[^-+e\d{mark}]", "", text).replace(mark, "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def _is_number(cell: str) -> bool:
    return any(_number(cell, mark) is not None for mark in _MARKS)


def _find_header(top: list[str], names: Sequence[str] | None) -> "_Reader":
    if any("\0" in line for line in top):
        raise InputError("it is not UTF-8 text", "Save it as CSV in UTF-8, or as .npy or .npz.")
    try:
        splits = [
            (number, delimiter, cells)
            for number, line in enumerate(top, 1)
            for delimiter in _DELIMITERS
            for _, cells in _records([line.removeprefix("#")], delimiter)
        ]
    except csv.Error as error:
        raise InputError(f"it is not a table ({error})", "Save it as CSV.") from None
    if not splits:
        raise InputError("it is empty", "Give a header and rows of numbers.")
    if names is None:
        return _above_numbers(splits)
    wanted = set(map(_loose, names))

    def merit(split: tuple[int, str, list[str]]) -> tuple[int, bool, int]:
        number, delimiter, cells = split
        # A title can hold a name as one of its words; a header holds the most, and comes first.
        return len(wanted & set(map(_loose, cells))), delimiter != " ", -number

    number, delimiter, labels = best = max(splits, key=merit)
    if not merit(best)[0]:
        number, delimiter, labels = max(splits[:3], key=lambda split: len(split[2]))
    with at(f"line {number}"):
        return _Reader(delimiter, labels, match_columns(labels, names), number)


def _above_numbers(splits: list[tuple[int, str, list[str]]]) -> "_Reader":
    """With no names to look for, the table starts at the first line that is all numbers."""
    for number, delimiter, cells in sorted(splits, key=lambda s: (s[0], -len(s[2]))):
        if all(_is_number(cell) for cell in cells if cell):
            above = [s for s in splits if s[0] < number and s[1] == delimiter]
            labels = [str(i + 1) for i, cell in enumerate(cells) if cell]
            if above:
                number, _, labels = above[-1]
            places = match_columns(labels, [label for label in labels if label])
            return _Reader(delimiter, labels, places, number - (not above))
    raise InputError("no line holds numbers alone", "Remove the columns that are not numbers.")


@dataclass
class _Reader:
    delimiter: str
    labels: list[str]
    places: dict[str, int]
    lines_read: int
    mark: str = "."
    is_mark_known: bool = False
    # A row may stop short of the header's end only by leaving out notes, or cells may have slid.
    fewest_cells: int = 0
    rows: int = 0
    parts: dict[str, list[Array]] = field(default_factory=dict)
    # From row `starts[i]` on, a row's line is its index plus `shifts[i]`.
    starts: list[int] = field(default_factory=list)
    shifts: list[int] = field(default_factory=list)

    def choose_mark(self, lines: list[str]) -> None:
        """Settle the decimal mark by the first cell that only one mark can explain."""
        try:
            records = [cells for _, cells in islice(_records(lines, self.delimiter), 1000)]
        except csv.Error:
            return
        first = records[0][: len(self.labels)] if records else []
        self.fewest_cells = max((i + 1 for i, c in enumerate(first) if _is_number(c)), default=0)
        needed = [c for cells in records for i, c in enumerate(cells) if i in self.places.values()]
        for cell in chain(needed, *records):
            marks = [mark for mark in _MARKS if _number(cell, mark) is not None]
            if len(marks) == 1:
                self.mark, self.is_mark_known = marks[0], True
                return
        if self.delimiter == ";" and any("," in cell for cell in needed):
            self.mark, self.is_mark_known = ",", True

    def read_block(self, lines: list[str]) -> bool:
        """Take the lines if each is one whole row of plain, finite numbers."""
        if not lines[0].strip() or lines[-1].count('"') % 2:
            return False
        if self.mark == ",":
            # A point becomes a letter, so that it stops the parser.
            text = "".join(lines).replace(".", "x").replace(",", ".")
            if self.delimiter == ",":
                return False
            lines = text.removesuffix("\n").split("\n")
        kinds = ["f8" if i in self.places.values() else "U1" for i in range(len(self.labels))]
        try:
            block = np.loadtxt(
                lines,
                dtype=[(str(i), kind) for i, kind in enumerate(kinds)],
                delimiter=self.delimiter.strip(" ") or None,
                comments=None,
                quotechar='"',
                ndmin=1,
            )
        except ValueError:
            return False
        columns = [block[str(i)].copy() for i in self.places.values()]
        if len(block) != len(lines) or not all(np.isfinite(c).all() for c in columns):
            return False
        self._note_rows(self.lines_read + 1, len(lines))
        self._keep(columns, len(lines))
        return True

    def read_cells(self, lines: list[str], rest: Iterable[str]) -> None:
        """Take the lines one cell at a time. A quoted cell may run on into `rest`."""
        rows, count = [], 0
        try:
            for count, cells in _records(chain(lines, rest), self.delimiter):
                with at(f"line {self.lines_read + count}"):
                    rows.append(self._row(cells))
                self._note_rows(self.lines_read + count, 1)
                if count >= len(lines):
                    break
        except csv.Error as error:
            place = f"after line {self.lines_read + count}"
            raise InputError(f"it is not a table ({error})", "Check the quotes.", place) from None
        self._keep(np.array(rows).reshape(-1, len(self.places)).T.copy(), count)

    def refuse_summary(self, lines: list[str]) -> None:
        for _, cells in list(_records(lines[-5:], self.delimiter))[-1:]:
            if label := next(filter(_SUMMARY.fullmatch, cells), None):
                cause = f"the last row is labelled `{label}`, so it is not a sample"
                raise InputError(cause, "Remove it.", f"line {self.rows - 1 + self.shifts[-1]}")

    def _row(self, cells: list[str]) -> list[float]:
        if any(cells[len(self.labels) :]):
            raise self._ragged(cells)
        if any("\n" in cell and cell.count(self.delimiter) >= len(self.labels) for cell in cells):
            raise InputError("a quoted cell that ends here holds whole rows", "Check the quotes.")
        row = [self._cell(cells[i] if i < len(cells) else "", i) for i in self.places.values()]
        if len(cells) < self.fewest_cells:
            raise self._ragged(cells)
        return row

    def _ragged(self, cells: list[str]) -> InputError:
        return InputError(
            f"it has {len(cells)} cells, but the header has {len(self.labels)}",
            "Give one cell for each column. With decimal commas, separate cells by semicolons.",
        )

    def _cell(self, cell: str, index: int) -> float:
        value = _number(cell, self.mark)
        if value is not None and (self.is_mark_known or "," not in cell or "." in cell):
            return value
        remedy = "Correct it, or remove the row."
        if not cell:
            cause = "the cell is empty"
        elif not _is_number(cell):
            cause = f"{cell[:40]!r} is not a finite number"
        elif value is None:
            cause = f"{cell!r} does not have the decimal {_MARKS[self.mark]} of the rows above"
        else:
            cause = f"the comma in {cell!r} could mark decimals or thousands"
            remedy = "Save the numbers with decimal points and no thousands separator."
        raise InputError(cause, remedy, f"column `{self.labels[index]}`")

    def _note_rows(self, line: int, count: int) -> None:
        if self.shifts[-1:] != [line - self.rows]:
            self.starts.append(self.rows)
            self.shifts.append(line - self.rows)
        self.rows += count

    def _keep(self, columns: Iterable[Array], lines: int) -> None:
        for name, column in zip(self.places, columns, strict=True):
            self.parts.setdefault(name, []).append(column)
        self.lines_read += lines
