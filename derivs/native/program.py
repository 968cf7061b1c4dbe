"""A graph compiled for one pattern of scalars and arrays, and run on arrays of any size and type."""

import ctypes
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from derivs.formula.graph import Node, symbol
from derivs.native import doors, loops, targets, threads
from derivs.native.ir import Module
from derivs.native.schedule import Schedule, Sweep, schedule

# Work, in instructions times samples, that takes about as long as waking a thread does three times.
PIECE_WORK = 5_000_000
# It bounds the copies that are made of arrays that need converting.
LONGEST_PIECE = 2**17

_SCALARS = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_SWEEP = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 2, ctypes.c_void_p)


def is_ready(column: np.ndarray) -> bool:
    """Whether compiled code can read it where it lies."""
    return column.dtype == np.float64 and column.flags.c_contiguous


def write(plan: Schedule, names: Sequence[str], target: targets.Target, door: doors.Door) -> str:
    """The LLVM text of a schedule: a function for each step, and a door."""
    module = Module(target)
    steps = [
        loops.write_sweep(module, f"step{k}", step, plan)
        if isinstance(step, Sweep)
        else loops.write_scalars(module, f"step{k}", step, plan)
        for k, step in enumerate(plan.steps)
    ]
    door.write(module, plan, steps, names, 2 * _piece(plan))
    return str(module)


def _piece(plan: Schedule) -> int:
    cost = sum(step.cost for step in plan.steps if isinstance(step, Sweep))
    return min(max(PIECE_WORK // max(cost, 1), 256), LONGEST_PIECE)


class Program:
    def __init__(
        self,
        outputs: tuple[Node, ...],
        names: tuple[str, ...],
        arrays: frozenset[str],
        target: targets.Target,
        door: doors.Door,
    ) -> None:
        self.plan = schedule(outputs, names, arrays, spread=door.spreads)
        self._arguments = [symbol(name) for name in names]
        self._piece = _piece(self.plan)
        self._engine = targets.load(write(self.plan, names, target, door), target)
        address = self._engine.get_function_address
        self.door = doors.builtin(address("door"), self._engine)
        self._steps = [
            (_SWEEP if isinstance(step, Sweep) else _SCALARS)(address(f"step{k}"))
            for k, step in enumerate(self.plan.steps)
        ]

    def pieces(self, count: int) -> int:
        """How the samples are cut depends on their number alone, so threads cannot change a sum."""
        return 1 if count <= 2 * self._piece else -(-count // self._piece)

    def run(self, values: Sequence[Any], count: int, workers: int | None) -> list[Any]:
        """The outputs, for arguments that are floats or vectors of `count` real numbers."""
        plan = self.plan
        slots = (ctypes.c_double * len(plan.slots))(count)
        columns: dict[Node | int, np.ndarray] = {
            i: np.empty(count) for i, is_array in enumerate(plan.is_array) if is_array
        }
        for node, value in zip(self._arguments, values, strict=True):
            if node in plan.slots:
                slots[plan.slots[node]] = value
            else:
                columns[node] = value
        for step, compiled in zip(plan.steps, self._steps, strict=True):
            if isinstance(step, Sweep):
                used = [columns[key] for key in [*step.reads, *step.writes]]
                totals = self._sweep(compiled, used, slots, count, len(step.sums), workers)
                first = plan.slots[step.sums[0]] if step.sums else 0
                slots[first : first + len(totals)] = totals
            else:
                compiled(slots)
        return [
            columns[i] if i in columns else slots[plan.slots[o]] for i, o in enumerate(plan.outputs)
        ]

    def _sweep(
        self,
        compiled: Callable[..., None],
        columns: list[np.ndarray],
        slots: ctypes.Array[ctypes.c_double],
        count: int,
        sums: int,
        workers: int | None,
    ) -> list[float]:
        pieces = self.pieces(count)
        totals = (ctypes.c_double * (pieces * sums))()
        starts = [column.ctypes.data if is_ready(column) else None for column in columns]
        # A multiple of every vector's length, so that only the last piece has a tail.
        length = -(-count // (32 * pieces)) * 32

        def piece(index: int) -> None:
            start, stop = min(index * length, count), min((index + 1) * length, count)
            table, copies = (ctypes.c_void_p * len(columns))(), []
            for k, address in enumerate(starts):
                if address is None:
                    copies.append(np.ascontiguousarray(columns[k][start:stop], float))
                table[k] = copies[-1].ctypes.data if address is None else address + 8 * start
            compiled(table, slots, 0, stop - start, ctypes.addressof(totals) + 8 * sums * index)

        if pieces == 1:
            piece(0)
            return totals[:]
        threads.share(piece, pieces, workers or threads.available())
        with np.errstate(all="ignore"):
            # NumPy adds pairwise along a contiguous axis.
            return np.frombuffer(totals).reshape(pieces, sums).T.copy().sum(axis=1).tolist()


compiled = lru_cache(maxsize=256)(Program)
