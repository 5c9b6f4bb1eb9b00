"""Puts the process's descriptors, signals and environment into a known state."""

from __future__ import annotations

import os
import signal
import sys
from types import FrameType

OUTPUT, MESSAGES = 1, 2


def prepare_process() -> None:
    _fill_standard_descriptors()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, _exit_on_signal)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _exit_on_signal)
    # matplotlib fails on invalid values of these, and the figures need no window and no date.
    for name in ("MPLBACKEND", "SOURCE_DATE_EPOCH"):
        os.environ.pop(name, None)
    # No figure needs threads, and OpenBLAS ends the process if it cannot start its own.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")


def print_line(descriptor: int, text: str) -> None:
    """Avoids `sys.stdout`, which would retry a failed write at exit and change the exit code."""
    with open(descriptor, "w", errors="backslashreplace", closefd=False) as stream:
        print(text, file=stream)


def _fill_standard_descriptors() -> None:
    """Opens /dev/null on closed standard descriptors, so that no file receives their output."""
    while (lowest_free := os.open(os.devnull, os.O_RDWR)) <= MESSAGES:
        os.set_inheritable(lowest_free, True)
    os.close(lowest_free)
    # Python has no stream for a descriptor that was closed at its start.
    sys.stdout = sys.stdout or open(OUTPUT, "w", closefd=False)
    sys.stderr = sys.stderr or open(MESSAGES, "w", closefd=False)


def _exit_on_signal(number: int, _frame: FrameType | None) -> None:
    sys.exit(128 + number)
