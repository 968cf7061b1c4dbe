"""Compiled functions that Python calls as it calls its built-ins, at a tenth of the cost of ctypes.

A door takes only the arguments that need no care: floats, and contiguous float64 vectors of one
length. For anything else it calls its fallback: another door, or the general way in Python.
It reads the fields of floats and arrays as C extensions do, which both projects keep stable.
"""

import ctypes
import struct
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, ClassVar, TypeAlias

import numpy as np

from derivs.formula.graph import Node
from derivs.lower.loops import Sweep
from derivs.native.llvm.ir import ONE, ZERO, Function, Module, integer
from derivs.native.runtime import threads
from derivs.native.schedule import Schedule, Work

_HEADER = object.__basicsize__
# Of NumPy's PyArrayObject, in words after the header.
_DATA, _DIMENSIONS, _SHAPE, _STRIDES, _DTYPE = 0, 1, 2, 3, 5
# Of its PyArray_Descr, in bytes after the header.
_BYTE_ORDER = 10
_SWAPPED = ord(">" if sys.byteorder == "little" else "<")
# Some platforms' long double is a float64 too.
_FLOAT64 = [type(np.dtype(t)) for t in (np.double, np.longdouble) if np.dtype(t) == np.float64]
_TUPLE_AND_KEYWORDS = 3
_NULL = integer(0)
_NAME = ctypes.c_char_p(b"kernel")


def builtin(
    address: int, owner: object, fallback: Callable[..., Any], extras: Sequence[object]
) -> Callable[..., Any]:
    """The door at this address as a Python function, which keeps the `owner` of its code alive."""
    # A PyMethodDef. It is held as bytes, which the garbage collector cannot clear too early.
    method = struct.pack(
        "PPiP", ctypes.cast(_NAME, ctypes.c_void_p).value, address, _TUPLE_AND_KEYWORDS, 0
    )
    prototype = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_char_p, ctypes.py_object, ctypes.c_void_p
    )
    create = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    return create(method, (*extras, fallback, method, owner), None)


def layout(f: Function, array: str) -> tuple[str, str, str]:
    """Pointers to the bytes, the shape and the strides of the NumPy array at this address."""
    shape, strides = (_field(f, array, word, "i64*") for word in (_SHAPE, _STRIDES))
    return _field(f, array, _DATA, "i8*"), shape, strides


def _field(f: Function, item: str, word: int, kind: str, byte: int = 0) -> str:
    address = f.binary("add", item, integer(_HEADER + 8 * word + byte))
    return f.load(f.cast(address, f"{kind}*", "inttoptr"))


class Objects:
    """Writes a door's dealings with Python. Objects are held as their addresses."""

    def __init__(self, module: Module) -> None:
        self.function = module.define("door", "i64", "i64", "i64", "i64")
        self.decline = f = module.define("decline", "i64", "i64", "i64", "i64")
        place = f.binary("sub", f.call_python("PyTuple_Size", f.args[0]), integer(3))
        fallback = f.call_python("PyTuple_GetItem", f.args[0], place)
        f.do(f"ret {f.call_python('PyObject_Call', fallback, *f.args[1:])}")
        self.api = self.function.call_python

    def arguments(self, count: int) -> list[str]:
        """Those not given by position are looked up under the names that are the first extras."""
        f, (extras, values, named) = self.function, self.function.args
        items, positional = f.allocate("i64", count), self.api("PyTuple_Size", values)
        before = f.block
        with f.when(f.test("ne", named, _NULL)):
            size = self.api("PyDict_Size", named), f.block
        self.require(
            f.test("eq", f.binary("add", positional, f.merge(size, (ZERO, before))), integer(count))
        )
        with f.loop(ZERO, positional) as k:
            f.store(self.api("PyTuple_GetItem", values, k), items, k)
        with f.loop(positional, integer(count)) as k:
            f.store(
                item := self.api("PyDict_GetItem", named, self.api("PyTuple_GetItem", extras, k)),
                items,
                k,
            )
            self.require(f.test("ne", item, _NULL))
        return [f.load(items, k) for k in range(count)]

    def extra(self, index: int) -> str:
        return self.api("PyTuple_GetItem", self.function.args[0], integer(index))

    def require(self, *conditions: str) -> None:
        f = self.function
        if conditions:
            with f.when(f.binary("xor", reduce(partial(f.binary, "and"), conditions), "i1 1")):
                f.do(f"ret {f.call(self.decline, *f.args)}")

    def made(self, item: str, owned: str = _NULL) -> str:
        """A new object. If memory ran out, drop what we own and pass the error on."""
        with self.function.when(self.function.test("eq", item, _NULL), rare=True):
            self.api("Py_DecRef", owned, returns="void")
            self.function.do(f"ret {_NULL}")
        return item

    def field(self, item: str, word: int, kind: str, byte: int = 0) -> str:
        return _field(self.function, item, word, kind, byte)

    def has_type(self, item: str, *types: type) -> str:
        f, actual = self.function, self.field(item, -1, "i64")
        return reduce(
            partial(f.binary, "or"), (f.test("eq", actual, integer(id(t))) for t in types)
        )

    def holds_float64(self, array: str) -> str:
        """An array that was unpickled, or has metadata, has a dtype object of its own."""
        f, dtype = self.function, self.field(array, _DTYPE, "i64")
        is_native = f.test("ne", self.field(dtype, 0, "i8", _BYTE_ORDER), f"i8 {_SWAPPED}")
        return f.binary("and", self.has_type(dtype, *_FLOAT64), is_native)

    def require_vectors(self, items: Sequence[str], length: str = "") -> str:
        """Return their common length."""
        f = self.function
        self.require(*(self.has_type(item, np.ndarray) for item in items))
        self.require(
            *(f.test("eq", self.field(item, _DIMENSIONS, "i32"), "i32 1") for item in items)
        )
        lengths = [f.load(self.field(item, _SHAPE, "i64*")) for item in items]
        length = length or lengths[0]
        self.require(
            *(f.test("eq", other, length) for other in lengths),
            *map(self.holds_float64, items),
            *(
                f.test("eq", f.load(self.field(item, _STRIDES, "i64*")), integer(8))
                for item in items
            ),
        )
        return length

    def data(self, array: str) -> str:
        return self.field(array, _DATA, "double*")

    def empty(self, length: str, owned: str = _NULL) -> str:
        size = self.made(self.api("PyLong_FromSsize_t", length), owned)
        array = self.api("PyObject_CallOneArg", integer(id(np.empty)), size)
        self.api("Py_DecRef", size, returns="void")
        return self.made(array, owned)


class Writer(Objects):
    """For a door that runs a schedule."""

    def __init__(
        self, module: Module, plan: Schedule, steps: Sequence[Function], workers: int
    ) -> None:
        super().__init__(module)
        self.plan, self.steps, self.workers = plan, steps, workers
        self.sweeps = [Work.of(step) for step in plan.steps if isinstance(step, Sweep)]
        self.slots = self.function.allocate("double", len(plan.slots))

    def require_manageable(self, count: str) -> None:
        f = self.function
        for sweep in self.sweeps:
            alone = f.test("slt", count, integer(sweep.shared_from))
            ready = f.binary("or", alone, threads.is_started(f, self.workers))
            self.require(ready, f.test("sle", count, integer(sweep.longest)))

    def run(self, columns: dict[Node | int, str], count: str) -> None:
        """Run the steps. Other Python threads may run meanwhile, unless that is very brief."""
        f, brief = self.function, min((sweep.piece for sweep in self.sweeps), default=2**62)
        f.store(f.cast(count, "double", "sitofp"), self.slots)
        state, long = f.allocate("i64", 1), f.test("sgt", count, integer(brief))
        with f.when(long):
            f.store(self.api("PyEval_SaveThread"), state)
        for step, compiled in zip(self.plan.steps, self.steps, strict=True):
            if isinstance(step, Sweep):
                table = f.allocate("double*", len(step.columns))
                for k, column in enumerate(step.columns):
                    f.store(columns[column], table, k)
                totals = f.offset(self.slots, self.plan.slots[step.sums[0]] if step.sums else 0)
                f.call(compiled, table, self.slots, count, totals)
            else:
                f.call(compiled, self.slots)
        with f.when(long):
            self.api("PyEval_RestoreThread", f.load(state), returns="void")

    def result(self, output: Node) -> str:
        return self.function.load(self.slots, self.plan.slots[output])


@dataclass(frozen=True)
class CallDoor:
    """door(*arguments) gives a tuple of the outputs, or the only one `bare`.

    Its extras are the names of the arguments.
    """

    bare: bool = False
    spreads: ClassVar = True

    def write(self, door: Writer) -> None:
        plan, args = door.plan, door.arguments(len(door.plan.arguments))
        f, given = door.function, dict(zip(plan.arguments, args, strict=True))
        scalars = {node: item for node, item in given.items() if node in plan.slots}
        arrays = {node: item for node, item in given.items() if node not in plan.slots}
        door.require(*(door.has_type(item, float, np.float64) for item in scalars.values()))
        count = door.require_vectors(list(arrays.values())) if arrays else ONE
        door.require_manageable(count)
        for node, item in scalars.items():
            f.store(door.field(item, 0, "double"), door.slots, plan.slots[node])
        several = not self.bare
        result = (
            door.made(door.api("PyTuple_New", integer(len(plan.outputs)))) if several else _NULL
        )

        def keep(index: int, item: str) -> str:
            if several:
                door.api("PyTuple_SetItem", result, integer(index), item, returns="i32")
            return result if several else item

        columns: dict[Node | int, str] = {node: door.data(item) for node, item in arrays.items()}
        for index in (i for i, is_array in enumerate(plan.is_array) if is_array):
            array = door.empty(count, result)
            columns[index], result = door.data(array), keep(index, array)
        door.run(columns, count)
        for index in (i for i, is_array in enumerate(plan.is_array) if not is_array):
            number = door.api("PyFloat_FromDouble", door.result(plan.outputs[index]))
            result = keep(index, door.made(number, result))
        f.do(f"ret {result}")


@dataclass(frozen=True)
class VectorDoor:
    """door(theta) gives a vector of the outputs, which are scalars.

    `theta` holds the first `free` arguments. The extras are its name, and a frame: an array with a
    word for each other argument, its float or the address of its column, then the count of samples.
    Last come the lowest and the highest theta that the door takes.
    """

    free: int
    spreads: ClassVar = False

    def write(self, door: Writer) -> None:
        plan, args = door.plan, door.arguments(1)
        f, free = door.function, self.free
        door.require_vectors(args, integer(free))
        frame, theta = door.data(door.extra(1)), door.data(args[0])
        columns: dict[Node | int, str] = {}
        for k, node in enumerate(plan.arguments):
            if node in plan.slots:
                value = f.load(theta, k) if k < free else f.load(frame, k - free)
                f.store(value, door.slots, plan.slots[node])
            else:
                columns[node] = f.load(frame, k - free, "double*")
        lowest = f.offset(frame, len(plan.arguments) - free + 1)
        with f.loop(ZERO, integer(free)) as i:
            value, low, high = (f.load(x, i) for x in (theta, lowest, f.offset(lowest, free)))
            door.require(
                f.binary("fcmp ule", low, value, "i1"), f.binary("fcmp ule", value, high, "i1")
            )
        door.require_manageable(count := f.load(frame, len(plan.arguments) - free, "i64"))
        door.run(columns, count)
        result = door.empty(integer(len(plan.outputs)))
        vector = door.data(result)
        for index, output in enumerate(plan.outputs):
            f.store(door.result(output), vector, index)
        f.do(f"ret {result}")


Door: TypeAlias = CallDoor | VectorDoor
