"""The writes that are in flight. They end before the process does, and saves keep their order."""

from __future__ import annotations

import multiprocessing.util
import os
import sys
import weakref
from collections.abc import Callable

from .errors import Error
from .requests import Request

_writes: set[weakref.ref[Request]] = set()
_last_save_of: weakref.WeakValueDictionary[str, Request] = weakref.WeakValueDictionary()


def finished_at_exit(write: Request) -> Request:
    _writes.add(weakref.ref(write, _writes.discard))
    return write


def after_earlier_save(name: str, follows_link: bool, start: Callable[[], Request]) -> Request:
    """Otherwise an earlier save of the name could end later, and take this one's place."""
    if "\0" in name:
        return start()
    folder, base = os.path.split(name)
    place = os.path.realpath(name) if follows_link else os.path.join(os.path.realpath(folder), base)
    earlier = _last_save_of.get(place)
    if earlier is not None:
        earlier._await_end()
    save = _last_save_of[place] = finished_at_exit(start())
    return save


def _finish_all() -> None:
    # Only those that there are now, since daemon threads may go on making more.
    for write in [reference() for reference in _writes.copy()]:
        try:
            if write is not None and not write._is_seen:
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
