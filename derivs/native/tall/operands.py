"""Compiles routines whose arguments are NumPy arrays, and writes how they find a matrix's cells."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

from derivs.native.llvm import targets
from derivs.native.llvm.ir import Function, Module, integer
from derivs.native.runtime.entry_points import layout


@cache
def compiled(write: Callable[..., object], count: int, target: str | None, *details: Any) -> Any:
    """What `write(function, *details)` writes, on `count` arrays. It runs without Python's lock."""
    module = Module(targets.choose(target))
    write(module.define("run", "void", *["i64"] * count, hot=True), *details)
    engine = targets.load(str(module), module.target)
    run: Any = ctypes.CFUNCTYPE(None, *[ctypes.py_object] * count)(
        engine.get_function_address("run")
    )
    run.engine = engine
    return run


def floats(f: Function, array: str) -> str:
    return f.cast(layout(f, array)[0], "double*")


class Strided:
    """An array of two axes. The strides `down` and `across` are in bytes."""

    def __init__(self, f: Function, array: str) -> None:
        self.f, (self._start, shape, strides) = f, layout(f, array)
        self.rows, self.columns = f.load(shape), f.load(shape, 1)
        self.down, self.across = f.load(strides), f.load(strides, 1)

    def column(self, j: str) -> str:
        return self.f.offset(self._start, self.f.binary("mul", j, self.across))

    def below(self, cell: str, rows: str) -> str:
        f = self.f
        return f.cast(f.offset(f.cast(cell, "i8*"), f.binary("mul", rows, self.down)), "double*")


class Listed(Strided):
    """An array that holds the address of each column's array."""

    def __init__(self, f: Function, array: str) -> None:
        start, shape, _ = layout(f, array)
        self.f, self._addresses = f, f.cast(start, "i64*")
        self.rows, self.columns = f.load(layout(f, f.load(self._addresses))[1]), f.load(shape)
        self.down, self.across = integer(8), integer(0)

    def column(self, j: str) -> str:
        return floats(self.f, self.f.load(self._addresses, j))
