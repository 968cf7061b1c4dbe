"""Lets Python call a routine of tensors like a built-in, from one vector to another."""

from collections.abc import Callable
from functools import cache

import numpy as np

from derivs.native.arrays.program import Run
from derivs.native.llvm import targets
from derivs.native.llvm.ir import ONE, ZERO, Function, Module, integer
from derivs.native.runtime.entry_points import Objects, builtin

OfVector = Callable[[np.ndarray], np.ndarray]


def copying(
    run: Run, given: np.ndarray, results: np.ndarray, flagged: OfVector, fallback: OfVector
) -> OfVector:
    """Copies its argument to `given`, runs, and returns a copy of `results` but for their last.

    If that last is not 0, the copy goes through `flagged`. While one call is under way, others go
    to the `fallback`, as does any argument that is not a contiguous vector of floats.
    """
    vectors = (given.ctypes.data, len(given), results.ctypes.data, len(results) - 1)
    words = np.array([0, run.program.code, run.workspace.frame.ctypes.data, *vectors], np.uint64)
    engine = _compiled()
    address = engine.get_function_address("door")
    return builtin(address, (engine, run, given, results), fallback, ("theta", words, flagged))


@cache
def _compiled() -> targets.Engine:
    door = Objects(module := Module(targets.choose(None)))
    f, [theta] = door.function, door.arguments(1)
    is_busy = f.cast(door.data(door.extra(1)), "i64*")
    code, frame, given, count, results, length = (f.load(is_busy, k) for k in range(1, 7))
    given, results = (f.cast(address, "double*", "inttoptr") for address in (given, results))
    door.require_vectors([theta], count)
    door.require(f.test("eq", f.do(f"atomicrmw xchg {is_busy}, {ONE} seq_cst", "i64"), ZERO))
    _copy(f, given, door.data(theta), count)
    state = door.api("PyEval_SaveThread")
    f.call_address(code, "void", frame)
    door.api("PyEval_RestoreThread", state, returns="void")
    # If this fails the door stays shut, and the fallback serves from then on.
    _copy(f, door.data(copy := door.empty(length)), results, length)
    unchanged = copy, f.block
    with f.when(f.binary("fcmp une", f.load(results, length), "double 0.0", "i1")):
        changed = door.api("PyObject_CallOneArg", door.extra(2), copy), f.block
        door.api("Py_DecRef", copy, returns="void")
    result = f.merge(unchanged, changed)
    f.do(f"atomicrmw xchg {is_busy}, {ZERO} seq_cst", "i64")
    f.do(f"ret {result}")
    return targets.load(str(module), module.target)


def _copy(f: Function, target: str, source: str, count: str) -> None:
    f.module.declarations["memcpy"] = "declare void @llvm.memcpy.p0i8.p0i8.i64(i8*, i8*, i64, i1)"
    ends = ", ".join(f.cast(pointer, "i8*") for pointer in (target, source))
    size = f.binary("mul", count, integer(8))
    f.do(f"call void @llvm.memcpy.p0i8.p0i8.i64({ends}, {size}, i1 0)")
