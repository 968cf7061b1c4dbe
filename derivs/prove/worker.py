"""A job and a time limit in, the job's results out, computed in a process that can be killed.

FLINT ignores signals while it works and aborts when memory runs out, so no limit could hold inside
the caller's process. A job is a generator function: what it has yielded survives its death.
Jobs go by name, so that the caller need not load the engine.
"""

import atexit
import faulthandler
import gc
import os
import pickle
import pkgutil
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from typing import IO, Any

from derivs.errors import DerivsError, InputError

MAX_MEMORY = 2 * 2**30
_START_SECONDS = 120
_POLL_SECONDS = 0.1
_GRACE_SECONDS = 2
_LONGEST_SECONDS = 10**6


class Stopped(Exception):
    """The job did not finish. The text completes "The check ..."."""


def run(job: str, *args: Any, seconds: float) -> Iterator[Any]:
    """Yield what the job, "module:function", yields.

    Its `DerivsError` is raised here, and any other end is `Stopped`. Jobs that follow each other
    share a process; jobs in other threads get their own.
    """
    seconds = min(seconds, _LONGEST_SECONDS)
    try:
        request = pickle.dumps((job, args, os.getcwd(), seconds))
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(f"this is not a formula ({error})", "Give text or SymPy.") from None
    worker = _take()
    kind = "unfinished"
    try:
        for kind, content in worker.answers(request, seconds):
            if kind == "result":
                yield content
            elif content is not None:
                raise content
    finally:
        if kind == "end":
            _idle.append(worker)
        else:
            worker.stop()


def start() -> None:
    """Have a process get ready while the caller does something else."""
    _idle.append(_take())


class _Worker:
    def __init__(self) -> None:
        path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
        self.process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": path, "PYTHONHASHSEED": "0"},
        )
        self.inbox = _listen(self.process.stdout, at_end=lambda inbox: inbox.put(None))

    def answers(self, request: bytes, seconds: float) -> Iterator[tuple[str, Any]]:
        with suppress(OSError):
            _send(self.process.stdin, request)
        # The clock starts once the job's modules are loaded.
        kind, content = self._next(_START_SECONDS, time.monotonic())
        started = time.monotonic()
        yield kind, content
        while kind != "end":
            kind, content = self._next(seconds, started)
            yield kind, content

    def _next(self, seconds: float, started: float) -> tuple[str, Any]:
        while True:
            left = started + seconds - time.monotonic()
            with suppress(queue.Empty):
                message = self.inbox.get(timeout=min(max(left, 0), _POLL_SECONDS))
                if message is None:
                    raise Stopped("lost its process, most likely for lack of memory")
                answer: tuple[str, Any] = pickle.loads(message)
                return answer
            if left <= _POLL_SECONDS:
                raise Stopped(f"ran out of time after {seconds:g} s")
            if time.monotonic() - started > 0.5 and self._memory() > MAX_MEMORY:
                raise Stopped(f"ran out of memory at {MAX_MEMORY / 2**30:g} GiB")

    def _memory(self) -> int:
        import psutil

        with suppress(psutil.Error):
            process = psutil.Process(self.process.pid)
            # On Windows, a virtual environment's python is a launcher with the real one as child.
            return sum(each.memory_info().rss for each in (process, *process.children()))
        return 0

    def stop(self) -> None:
        self.process.kill()
        with suppress(OSError):
            self.process.stdin.close()
        self.process.wait()


_idle: list[_Worker] = []


def _take() -> _Worker:
    with suppress(IndexError):
        while (worker := _idle.pop()).process.poll() is not None:
            worker.stop()
        return worker
    return _Worker()


@atexit.register
def _stop_all() -> None:
    while _idle:
        _idle.pop().stop()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def serve() -> None:
    """The worker's main loop."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    # FLINT prints to standard output.
    os.dup2(2, 1)
    inbox = _listen(sys.stdin.buffer, at_end=lambda inbox: os._exit(0))

    def answer(kind: str, content: Any = None) -> None:
        _send(answers, pickle.dumps((kind, content)))

    # Graphs hold no cycles, and collecting as often as Python likes only costs time.
    gc.set_threshold(50_000)
    import_module("derivs.prove.claims")
    while True:
        request = inbox.get()
        failure: Exception | None = None
        try:
            job, args, folder, seconds = pickle.loads(request)
            os.chdir(folder)
            function = pkgutil.resolve_name(job)
            # Should the parent be killed while FLINT holds the interpreter, this ends us.
            faulthandler.dump_traceback_later(seconds + _GRACE_SECONDS, exit=True)
            answer("start")
            for result in function(*args):
                answer("result", result)
        except DerivsError as error:
            failure = error
        except (MemoryError, RecursionError):
            failure = Stopped("ran out of memory")
        except Exception as error:
            failure = Stopped(f"met a fault in derivs ({type(error).__name__}: {error})")
        faulthandler.cancel_dump_traceback_later()
        os.chdir(os.sep)
        answer("end", failure)


def _send(pipe: IO[bytes], message: bytes) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _listen(pipe: Any, at_end: Callable[[Any], object]) -> Any:
    """A queue of the messages that come down a pipe. Windows cannot wait on a pipe for a time."""
    inbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()

    def forward() -> None:
        with pipe, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                inbox.put(pickle.load(pipe))
        at_end(inbox)

    threading.Thread(target=forward, daemon=True).start()
    return inbox
