"""Timing for the benchmarks: interleaved races, and Markdown tables of the results."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence

BURST = 0.01


def race(runners: Mapping[str, Callable[[], object]], seconds: float = 1.0) -> dict[str, float]:
    """The best time of one call of each runner, in seconds.

    The runners take turns for about `seconds` in all, and for three rounds at least, so that a
    busy spell of the machine hits them alike. A first call, which may compile, is not timed.
    """
    for run in runners.values():
        run()
    best = {name: _time(run, 1) for name, run in runners.items()}
    rounds, end = 1, time.perf_counter() + seconds
    while rounds < 3 or time.perf_counter() < end:
        for name, run in runners.items():
            # Several short batches a turn: the first ones pay for what the last runner left.
            calls = max(1, int(BURST / 20 / best[name]))
            turn = time.perf_counter() + BURST
            while time.perf_counter() < turn:
                best[name] = min(best[name], _time(run, calls))
        rounds += 1
    return best


def _time(run: Callable[[], object], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as it comes, with floats to three significant digits."""
    print("| " + " | ".join(header) + " |")
    print("|" + "---|" * len(header))
    for row in rows:
        cells = (f"{float(f'{c:.3g}'):g}" if isinstance(c, float) else str(c) for c in row)
        print("| " + " | ".join(cells) + " |", flush=True)
    print()
