"""The stage of a fit in; a line on standard error out, once the fit has taken a while."""

import sys
import time


class Progress:
    def __init__(self, shown: bool) -> None:
        self.stage, self._shown, self._width = "starting", shown, 0
        self._started = time.monotonic()
        self._due = self._started + 2

    def tick(self) -> None:
        if self._shown and (now := time.monotonic()) > self._due:
            line = f"fit: {self.stage} ({now - self._started:.0f} s)"
            # A terminal or a notebook redraws one line; a log gets a new one now and then.
            if sys.stderr.isatty() or "ipykernel" in sys.modules:
                self._width, self._due = max(self._width, len(line)), now + 0.2
                print(line.ljust(self._width), end="\r", file=sys.stderr, flush=True)
            else:
                self._due = now + 10
                print(line, file=sys.stderr, flush=True)

    def close(self) -> None:
        self._shown = False
        if self._width:
            print(" " * self._width, end="\r", file=sys.stderr, flush=True)
