"""Finishes the writes in flight at exit, before the interpreter frees their memory."""

from __future__ import annotations

import multiprocessing.util
import os
import sys
import weakref

from .errors import Error
from .requests import Request

_writes: set[weakref.ref[Request]] = set()


def finished_at_exit(write: Request) -> Request:
    _writes.add(weakref.ref(write, _writes.discard))
    return write


def _finish_all() -> None:
    # Wait only for the writes that exist now, since daemon threads may keep starting more.
    for write in [reference() for reference in _writes.copy()]:
        try:
            if write is not None and not write._was_waited_for:
                write.wait()
        except Error as error:
            if error.kind != "cancelled":
                print(f"sluice: a request that nobody waited for failed: {error}", file=sys.stderr)


def _watch_exit(_owner: object = None) -> None:
    # Unlike `atexit`, this also runs at the end of a forked `multiprocessing.Process`.
    multiprocessing.util.Finalize(None, _finish_all, exitpriority=0)


_watch_exit()
multiprocessing.util.register_after_fork(_finish_all, _watch_exit)
os.register_at_fork(after_in_child=_writes.clear)
