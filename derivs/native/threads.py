"""Share numbered jobs among threads."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache


def available() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="derivs")


def share(job: Callable[[int], None], count: int, threads: int) -> None:
    """Run each job once. The caller works too, and never waits for a helper that has not started."""
    waiting = deque(range(count))

    def work(take: Callable[[], int]) -> None:
        while True:
            try:
                index = take()
            except IndexError:
                return
            job(index)

    helpers: list[Future[None]] = []
    try:
        # The pool refuses work while Python exits.
        with suppress(RuntimeError):
            for _ in range(min(threads, count) - 1):
                # From the far end, so that a core tends to meet the samples that it has cached.
                helpers.append(_pool(os.getpid()).submit(work, waiting.pop))
        work(waiting.popleft)
    finally:
        waiting.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
