"""The calling convention of the routines that every compiled program shares.

    routine(words, a, b, c, start, stop)

`words` describe one use, `a` to `c` are its buffers, and `start` and `stop` bound its rows. Offsets
come in tables, so a routine serves any number of axes, in any order.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from derivs.native.llvm import targets
from derivs.native.llvm.ir import Function, Module, integer
from derivs.native.math.special import address_of

SIGNATURE = ("i64*", "double*", "double*", "double*", "i64", "i64")


class Axis(NamedTuple):
    length: int
    # In each of the three buffers; 0 in one that lacks the axis.
    strides: tuple[int, int, int]


@dataclass(frozen=True)
class Use:
    """A routine's address, and the words that describe one use of it."""

    routine: int
    words: np.ndarray
    # Where the rows end, outside a pass over blocks.
    stop: int
    # The arrays that the words point to.
    held: list[np.ndarray]


def use(routine: int, fields: Sequence[str], values: Mapping[str, Any], stop: int) -> Use:
    """An array among the values is passed by its address."""
    given = [values.get(name, 0) for name in fields]
    held = [value for value in given if isinstance(value, np.ndarray)]
    words = [value.ctypes.data if isinstance(value, np.ndarray) else value for value in given]
    return Use(routine, np.array(words, np.int64), stop, held)


def tables(name: str, axes: Sequence[Axis], multiple: int = 1) -> dict[str, Any]:
    """The offsets in each buffer, for all values of the axes. The last fills up a `multiple`."""
    offsets = np.zeros((3, 1), np.int64)
    for length, strides in axes:
        offsets = (offsets[:, :, None] + np.outer(strides, np.arange(length))[:, None]).reshape(
            3, -1
        )
    count = offsets.shape[1]
    offsets = offsets[:, np.minimum(np.arange(count + -count % multiple), count - 1)]
    return {name: count} | {
        f"{name}.{x}": row.copy() for x, row in zip("abc", offsets, strict=True)
    }


def table_fields(*names: str) -> list[str]:
    return [name + end for name in names for end in ("", ".a", ".b", ".c")]


class Words:
    """A routine's arguments, with its words by name."""

    def __init__(self, function: Function, fields: Sequence[str]) -> None:
        self.f = function
        words, self.a, self.b, self.c, self.start, self.stop = function.args
        self._values = {name: function.load(words, k) for k, name in enumerate(fields)}

    def __getitem__(self, name: str) -> str:
        return self._values[name]

    def offset(self, table: str, position: str, further: int = 0) -> str:
        entries = self.f.offset(self.f.cast(self[table], "i64*", "inttoptr"), position)
        return self.f.load(entries, further)


@cache
def routine(write: Callable[..., None], target: targets.Target, *options: Hashable) -> int:
    """The address of the routine that `write(function, *options)` gives."""
    module = Module(target)
    write(module.define("routine", "void", *SIGNATURE, hot=True), *options)
    _engines.append(engine := targets.load(str(module), target))
    return int(engine.get_function_address("routine"))


# Their code lives as long as they do.
_engines: list[object] = []


def fortran(f: Function, name: str, *args: str) -> None:
    """Call BLAS or LAPACK. Whole numbers and letters are passed by reference here."""
    from scipy import LowLevelCallable
    from scipy.linalg import cython_blas, cython_lapack

    def reference(arg: str) -> str:
        kind = arg.split(" ", 1)[0]
        if kind.endswith("*"):
            return arg
        value = f.cast(arg, "i32", "trunc") if kind == "i64" else arg
        f.store(value, place := f.allocate(value.split(" ", 1)[0], 1))
        return place

    module = cython_blas if name in ("dgemm", "dtrmm") else cython_lapack
    address = address_of(LowLevelCallable.from_cython(module, name))
    f.call_address(integer(address), "void", *map(reference, args))


def letter(text: str) -> str:
    return f"i8 {ord(text)}"
