"""The descriptors, signals and environment of the process, however it was started."""

from __future__ import annotations

import os
import signal
import sys
from types import FrameType

OUTPUT, MESSAGES = 1, 2


def prepare_process() -> None:
    _fill_standard_descriptors()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, _wind_up)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _wind_up)
    # matplotlib fails on a value that it dislikes, and the figures need no window and no date.
    for name in ("MPLBACKEND", "SOURCE_DATE_EPOCH"):
        os.environ.pop(name, None)
    # No figure needs threads, and OpenBLAS ends the process if it cannot start its own.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")


def print_line(descriptor: int, text: str) -> None:
    """Python's own streams would try a failed write again at exit, and change the exit code."""
    with open(descriptor, "w", errors="backslashreplace", closefd=False) as stream:
        print(text, file=stream)


def _fill_standard_descriptors() -> None:
    """A file would otherwise take the number of a closed one, and receive what is printed there."""
    while (lowest_free := os.open(os.devnull, os.O_RDWR)) <= MESSAGES:
        os.set_inheritable(lowest_free, True)
    os.close(lowest_free)
    # Python has no stream for a descriptor that was closed at its start.
    sys.stdout = sys.stdout or open(OUTPUT, "w", closefd=False)
    sys.stderr = sys.stderr or open(MESSAGES, "w", closefd=False)


def _wind_up(number: int, _frame: FrameType | None) -> None:
    sys.exit(128 + number)
