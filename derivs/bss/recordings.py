"""From a table or a WAV file to named channels, and from sources back to a file's content."""

import io
import re
import struct
import warnings
from pathlib import Path

import numpy as np
from scipy.io import wavfile

from derivs.errors import InputError, at
from derivs.estimate.descent import Array
from derivs.estimate.tables import Table, read_columns

_PEAK = 0.95  # of full scale
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)


def is_wav(path: Path) -> bool:
    return path.suffix.lower() in (".wav", ".wave")


def read_recording(path: Path, names: list[str] | None) -> tuple[Table, int | None]:
    """The channels, and the sample rate if there is one. A WAV file's are named 1, 2 and so on."""
    if not is_wav(path):
        table = read_columns(path, names)
        if names is None and table.line:
            with at(str(path)):
                _refuse_doubtful_header(table, table.line(0))
        return table, None
    try:
        with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):
            rate, samples = wavfile.read(path)
    except OSError as error:
        cause = f"it cannot be read ({error.strerror})"
        raise InputError(cause, "Check the path.", str(path)) from None
    except (ValueError, EOFError, struct.error, ZeroDivisionError, UnboundLocalError):
        remedy = "Save it as uncompressed PCM or floating point."
        raise InputError("it is not a whole, uncompressed WAV file", remedy, str(path)) from None
    silence = 128 if samples.dtype == np.uint8 else 0
    with at(str(path)):
        table = read_columns(read_columns(samples.astype(float) - silence, None), names)
    return Table(table.columns, str(path)), rate


def _refuse_doubtful_header(table: Table, first_line: int) -> None:
    """With no names to look for, a spoilt first row passes for a header, and "0,1,2" for a row."""
    names = list(table.columns)
    if not all(map(str.isdecimal, names)) and any(map(_NUMBER.fullmatch, names)):
        cause = f"the line above line {first_line} holds numbers among other cells"
        raise InputError(cause, "Correct it if it is a row of data.")
    first = [column[0] for column in table.columns.values()]
    has_fractions = any((column[:100] % 1).any() for column in table.columns.values())
    if first_line == 1 and has_fractions and first == list(range(max(len(first), 2))):
        remedy = "Give the columns names that are not numbers, or remove the line."
        raise InputError("it looks like a header of numbers", remedy, "line 1")


def encode_wav(sources: Array, rate: int) -> bytes:
    """A floating-point WAV file with one channel for each column, each near full scale."""
    content = io.BytesIO()
    wavfile.write(content, rate, (_PEAK * sources / np.abs(sources).max(axis=0)).astype(np.float32))
    return content.getvalue()
