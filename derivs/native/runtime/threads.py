"""Helper threads that share a sweep, in machine code: they run no Python and never take its lock.

A caller posts its job on a board and starts on it. Helpers that are watching claim pieces too, and
those that sleep are woken. Each piece has its own totals, which are added in order, so the result
is the same whoever comes. A helper watches for a moment after a job, since an optimiser's next call
comes sooner than a thread can wake.
"""

import ctypes
import os
import threading
from functools import cache

from derivs.native.llvm import targets
from derivs.native.llvm.ir import ONE, ZERO, Function, Module, integer
from derivs.native.llvm.vectors import Lanes, exact_sum, where

MOST_PIECES = 32
# The types in `piece(columns, slots, start, stop, totals, thread)`. The caller is thread 0.
PIECE = ("double**", "double*", "i64", "i64", "double*", "i64")
# How often a helper looks for a job before it sleeps, and a caller for the end of one before it
# naps. Each takes some tens of microseconds.
LOOKS, SPINS = 300, 100_000

# Words of the board. Each helper has a lock to sleep on and a flag that says it does. What a job
# changes on both sides shares one cache line, since each line takes long to pass between cores.
_SHARE, _TAKEN, _NAP, _JOB, _INSIDE, _LOCKS = 0, 1, 2, 8, 9, 16
_ASLEEP = _LOCKS + MOST_PIECES
# Words of a job. The first are the arguments of `share`; then comes a flag for each piece.
_SWEEP, _COLUMNS, _SLOTS, _COUNT, _PARTS, _SUMS, _PIECES, _THREADS, _CLAIMED = range(9)


def _python(name: str, *args: int) -> int:
    prototype = ctypes.PYFUNCTYPE(ctypes.c_size_t, *[ctypes.c_size_t] * len(args))
    return prototype((name, ctypes.pythonapi))(*args)


# Never freed, since helpers read it until the process ends.
_BOARD = _python("PyMem_RawCalloc", _ASLEEP + MOST_PIECES + 8, 8) + 63 & -64
_board = (ctypes.c_size_t * (_ASLEEP + MOST_PIECES)).from_address(_BOARD)
_starting = threading.Lock()


def _forget() -> None:
    """A forked child inherits none of its parent's threads."""
    global _starting
    _starting = threading.Lock()
    _board[:] = [0] * len(_board)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)


def start(threads: int) -> None:
    """Make ready for jobs of so many threads, the caller's among them."""
    with _starting:
        share, serve = _addresses()
        _board[_NAP] = _board[_NAP] or _held_lock()
        for helper in range(1, threads):
            if not _board[_LOCKS + helper]:
                _board[_LOCKS + helper] = _held_lock()
                # If the system refuses a thread, the others do its share.
                _python("PyThread_start_new_thread", serve, helper)
        _board[_SHARE] = share


def _held_lock() -> int:
    lock = _python("PyThread_allocate_lock")
    _python("PyThread_acquire_lock", lock, 0)
    return lock


def is_started(f: Function, threads: int) -> str:
    """Whether `start(threads)` has run in this process."""
    started = f.test("ne", f.load(_word(f, _SHARE)), ZERO)
    last = f.test("ne", f.load(_word(f, _LOCKS + threads - 1)), ZERO)
    return f.binary("and", started, last) if threads > 1 else started


def share(f: Function, sweep: Function, sums: int, pieces: str, threads: int, *args: str) -> None:
    """Write a call of `sweep(columns, slots, 0, count, totals, 0)` that is cut in pieces."""
    columns, slots, count, totals = args
    pointers = (sweep.pointer, columns, slots, f.allocate("double", MOST_PIECES * sums))
    address, columns, slots, parts = (f.cast(p, "i64", "ptrtoint") for p in pointers)
    job = (address, columns, slots, count, parts, integer(sums), pieces, integer(threads))
    f.call_address(f.load(_word(f, _SHARE)), "void", *job, totals)


@cache
def _addresses() -> tuple[int, int]:
    module = Module(targets.choose(None))
    work = _write_work(module)
    _write_share(module, work)
    _write_serve(module, work)
    engine = targets.load(str(module), module.target)
    # Helpers run this code until the process ends.
    _python("Py_IncRef", id(engine))
    return engine.get_function_address("share"), engine.get_function_address("serve")


def _word(f: Function, index: int, plus: str = ZERO) -> str:
    return f.offset(f.cast(integer(_BOARD + 8 * index), "i64*", "inttoptr"), plus)


def _atomic(f: Function, op: str, pointer: str, value: str) -> str:
    """Apply `op`, and return what was there."""
    return f.do(f"atomicrmw {op} {pointer}, {value} seq_cst", "i64")


def _peek(f: Function, pointer: str) -> str:
    return f.do(f"load atomic i64, {pointer} seq_cst, align 8", "i64")


def _give_way(f: Function) -> None:
    """Let another thread have this core, if one wants it."""
    name = "SwitchToThread" if os.name == "nt" else "sched_yield"
    f.module.declarations[name] = f"declare i32 @{name}()"
    f.do(f"call i32 @{name}()", "i32")


def _write_work(module: Module) -> Function:
    """Each thread starts at its own place, to meet the samples that its core has cached."""
    f = module.define("work", "void", "i64*", "i64")
    job, thread = f.args
    sweep, columns, slots, count, parts, sums, pieces, threads = (
        f.load(job, k) for k in range(_CLAIMED)
    )
    # A multiple of every vector's length, so that only the last piece has a tail.
    length = f.binary("and", f.binary("sdiv", count, pieces), integer(-32))
    home = f.binary("sdiv", f.binary("mul", thread, pieces), threads)
    with f.loop(home, f.binary("add", home, pieces)) as turn:
        piece = f.binary("srem", turn, pieces)
        claimed = _atomic(f, "xchg", f.offset(f.offset(job, _CLAIMED), piece), ONE)
        with f.when(f.test("eq", claimed, ZERO)):
            start, following = f.binary("mul", piece, length), f.binary("add", piece, ONE)
            stop = f.select(f.test("eq", following, pieces), count, f.binary("add", start, length))
            totals = f.offset(f.cast(parts, "double*", "inttoptr"), f.binary("mul", piece, sums))
            f.call_address(sweep, "void", columns, slots, start, stop, totals, thread)
    return f


def _write_share(module: Module, work: Function) -> None:
    f = module.define("share", "void", *["i64"] * _CLAIMED, "double*")
    job, threads = f.allocate("i64", _CLAIMED + MOST_PIECES), f.args[_THREADS]
    for k, word in enumerate([*f.args[:_CLAIMED], *[ZERO] * MOST_PIECES]):
        f.store(word, job, k)
    # While another caller has the helpers, this one works alone.
    wanted = f.test("sgt", threads, ONE)
    was_free = f.test("eq", _atomic(f, "or", _word(f, _TAKEN), f.cast(wanted, "i64", "zext")), ZERO)
    with f.when(posted := f.binary("and", wanted, was_free)):
        _atomic(f, "xchg", _word(f, _JOB), f.cast(job, "i64", "ptrtoint"))
        with (
            f.loop(ONE, f.smaller(threads, f.args[_PIECES])) as helper,
            f.when(f.test("ne", _atomic(f, "xchg", _word(f, _ASLEEP, helper), ZERO), ZERO)),
        ):
            f.call_python("PyThread_release_lock", f.load(_word(f, _LOCKS, helper)), returns="void")
    f.call(work, job, ZERO)
    with f.when(posted):
        _atomic(f, "xchg", _word(f, _JOB), ZERO)
        f.call(_write_wait(module))
        _atomic(f, "xchg", _word(f, _TAKEN), ZERO)

    one, parts, sums = Lanes(f), f.cast(f.args[_PARTS], "double*", "inttoptr"), f.args[_SUMS]
    errors = f.allocate("double", 1)
    with f.loop(ZERO, sums) as i:
        one.store(0.0, errors)
        with f.loop(ONE, f.args[_PIECES]) as piece:
            part = one.load(f.offset(parts, i), f.binary("mul", piece, sums))
            total, error = exact_sum(one.load(parts, i), part)
            one.store(total, parts, i)
            one.store(one.load(errors) + error, errors)
        total = one.load(parts, i)
        one.store(where(total.is_finite(), total + one.load(errors), total), f.args[-1], i)


def _write_wait(module: Module) -> Function:
    """Until no helper is inside the job. A late one may need this core, so nap after a while."""
    f = module.define("wait", "void")
    with f.loop(ZERO, integer(2**62)) as turn:
        with f.when(f.test("eq", _peek(f, _word(f, _INSIDE)), ZERO)):
            f.do("ret void")
        with f.when(f.test("sgt", turn, integer(SPINS))):
            f.call_python(
                "PyThread_acquire_lock_timed",
                f.load(_word(f, _NAP)),
                integer(20),
                "i32 0",
                returns="i32",
            )
    return f


def _write_serve(module: Module, work: Function) -> None:
    watch = module.define("watch", "i1", "i64")
    with watch.loop(ZERO, integer(LOOKS)):
        with watch.when(watch.test("ne", _peek(watch, _word(watch, _JOB)), ZERO)):
            watch.do(f"ret {watch.call(_write_visit(module, work), *watch.args)}")
        _give_way(watch)
    watch.do("ret i1 0")

    f = module.define("serve", "void", "i64")
    helper = f.args[0]
    with f.loop(ZERO, integer(2**62)), f.when(f.test("eq", f.call(watch, helper), "i1 0")):
        _atomic(f, "xchg", _word(f, _ASLEEP, helper), ONE)
        f.call_python(
            "PyThread_acquire_lock", f.load(_word(f, _LOCKS, helper)), "i32 1", returns="i32"
        )


def _write_visit(module: Module, work: Function) -> Function:
    """Work on the posted job; say whether to stay awake. The job lasts while one is inside."""
    f = module.define("visit", "i1", "i64")
    helper, stay = f.args[0], f.allocate("i1", 1)
    f.store("i1 1", stay)
    _atomic(f, "add", _word(f, _INSIDE), ONE)
    address = _peek(f, _word(f, _JOB))
    with f.when(f.test("ne", address, ZERO)):
        job = f.cast(address, "i64*", "inttoptr")
        f.store(invited := f.test("slt", helper, f.load(job, _THREADS)), stay)
        with f.when(invited):
            f.call(work, job, helper)
            # Every piece is claimed, and the caller may be waiting for this very core.
            _atomic(f, "xchg", _word(f, _JOB), ZERO)
    _atomic(f, "sub", _word(f, _INSIDE), ONE)
    f.do(f"ret {f.load(stay)}")
    return f
