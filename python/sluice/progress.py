"""The progress bar that appears on a terminal when a load has taken more than a second."""

from __future__ import annotations

import math
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

_SECONDS_BEFORE_BAR = 1.0


class ProgressBar:
    def __init__(self, count_bytes: Callable[[], int], is_wanted: bool) -> None:
        self._count_bytes = count_bytes
        self._due = time.monotonic() + _SECONDS_BEFORE_BAR if is_wanted else math.inf
        self._done = 0
        self._bar: Any = None

    def expect(self, rest: int) -> None:
        """Sets the number of bytes that remain, so that `count_bytes` need not be called."""
        total = self._done + rest
        self._count_bytes = lambda: total

    def advance(self, size: int) -> None:
        self._done += size
        if self._bar is not None:
            self._bar.update(size)
        elif time.monotonic() > self._due and getattr(sys.stderr, "isatty", bool)():
            self._bar = self._draw()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _draw(self) -> Any:
        from tqdm import tqdm

        # tqdm's default lock would fix the start method of `multiprocessing`, and tqdm's monitor
        # thread would outlive the bar.
        bar: Any = type("Bar", (tqdm,), {"monitor_interval": 0})
        bar.set_lock(threading.RLock())
        total = self._count_bytes()
        return bar(
            desc="loading", total=total, initial=self._done, unit="B", unit_scale=True, leave=False
        )
