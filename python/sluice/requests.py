"""The options of a transfer, the request that represents it, and its receipt."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from . import _native
from .errors import Error, checked_count, checked_text

FileName = str | bytes | os.PathLike[str]

# Python handles signals only between native calls, so a wait returns to Python this often.
_SIGNAL_POLL_SECONDS = 0.05


def file_name(name: FileName) -> str:
    """Converts a file name to the string form that the native module takes."""
    try:
        return os.fsencode(name).decode("utf-8", "surrogateescape")
    except (TypeError, UnicodeEncodeError):
        raise Error(f"{name!r} is not the name of a file") from None


@dataclass(frozen=True)
class Options:
    """How a transfer moves its bytes. The defaults let Sluice choose.

    The fields are checked by the call that receives the options, which raises `Error` with the kind
    ``invalid_argument`` for a value that is out of range.
    """

    #: The :doc:`path </docs/paths>`, which is ``"auto"``, ``"naive"``, ``"staged"``, ``"mapped"``
    #: or ``"direct"``. The default build has neither ``"cufile"`` nor ``"hipfile"``. If a named
    #: path cannot run, the transfer raises ``unavailable`` and tries no other path.
    path: str = "auto"
    #: The maximum number of threads that work on one request, up to 256. 0 lets Sluice choose.
    threads: int = 0
    #: The maximum number of pieces in flight per thread, up to 4096. 0 lets Sluice choose.
    depth: int = 0
    #: The size in bytes of the pieces into which a large request is split, from 512 B to 1 GiB. 0
    #: lets Sluice choose.
    piece: int = 0
    #: Whether the paths ``auto`` and ``staged`` go through the page cache. The choices are
    #: ``"auto"``, ``"use"``, and ``"bypass"`` for ``O_DIRECT``.
    page_cache: str = "auto"


def native_options(options: Options | None) -> _native.Options:
    if options is None:
        return _DEFAULTS
    if not isinstance(options, Options):
        raise Error(f"options must be a sluice.Options, and is {type(options).__name__}")
    return _native.Options(
        checked_text("path", options.path),
        checked_count("threads", options.threads, 32),
        checked_count("depth", options.depth, 32),
        checked_count("piece", options.piece),
        checked_text("page_cache", options.page_cache),
    )


_DEFAULTS = native_options(Options())


@dataclass(frozen=True)
class Receipt:
    """How many bytes a transfer moved, and by which :doc:`routes </docs/concepts>`."""

    #: The number of bytes per route, such as ``{"staged": 4096}``. Unused routes are absent.
    routes: dict[str, int] = field(default_factory=dict)
    #: The bytes that were meant to move in place, but went through a buffer because of alignment.
    bounced_bytes: int = 0
    #: The bytes that are known to have bypassed the page cache.
    uncached_bytes: int = 0

    @property
    def bytes(self) -> int:
        """The total number of bytes over all routes."""
        return sum(self.routes.values())

    @property
    def route(self) -> str | None:
        """The route that carried the most bytes, or None if nothing was moved."""
        return Counter(self.routes).most_common(1)[0][0] if self.routes else None

    def __add__(self, other: Receipt) -> Receipt:
        """Returns the sum of two receipts.

        Args:
            other: The receipt to add.
        """
        return Receipt(
            dict(Counter(self.routes) + Counter(other.routes)),
            self.bounced_bytes + other.bounced_bytes,
            self.uncached_bytes + other.uncached_bytes,
        )


NOTHING_MOVED = Receipt()


def receipt_from(native: _native.Receipt) -> Receipt:
    return Receipt(native.routes, native.bounced_bytes, native.uncached_bytes)


class Request:
    """A transfer that runs in the background, as the ``_async`` calls return it.

    A request keeps its file and its buffers alive. Dropping the last reference to a request waits
    for the transfer, so keep the request while other work should overlap with the transfer. A
    failure that no `wait` has raised is then printed to standard error.

    Requests have no order among themselves. A process that exits normally finishes its writes
    first.
    """

    def __init__(self, native: _native.Request) -> None:
        self._handle = native
        self._was_waited_for = False

    def test(self) -> bool:
        """Returns whether the transfer has ended, successfully or not. Does not block."""
        return self._handle.test_for(0)

    def wait(self) -> Receipt:
        """Blocks until the transfer has ended. Any stream can then use the data.

        Ctrl-C cancels the transfer. Any other exception from a signal handler leaves the transfer
        running. Calling `wait` again gives the same outcome.

        Returns:
            The receipt of the transfer.

        Raises:
            Error: The transfer's failure, or ``cancelled`` after `cancel`.
        """
        try:
            self._await_end()
        except KeyboardInterrupt:
            cancel_and_wait([self])
            raise
        self._was_waited_for = True
        return receipt_from(self._handle.outcome())

    def cancel(self) -> None:
        """Asks the transfer to stop before its next piece, and returns immediately.

        The buffers are in use until `wait` returns or raises. `wait` raises ``cancelled``, unless
        the transfer was about to end anyway. A cancelled save leaves the earlier file in place.
        """
        self._handle.cancel()

    def _await_end(self) -> None:
        while not self._handle.test_for(_SIGNAL_POLL_SECONDS):
            pass


def cancel_and_wait(requests: Iterable[Request]) -> None:
    """Cancels the requests and waits until none touches its memory. Ignores their errors."""
    pending = list(requests)
    for request in pending:
        request.cancel()
    for request in pending:
        request._await_end()
        with contextlib.suppress(Error):
            request.wait()


def finish(request: Request) -> Receipt:
    """Waits on behalf of a blocking call, and cancels the request if a signal handler raises.

    The caller of a blocking call never sees the request, and so could not wait for it later.
    """
    try:
        return request.wait()
    except BaseException:
        cancel_and_wait([request])
        raise


def wait_all(requests: Iterable[Request]) -> Receipt:
    """Blocks until all requests have ended, even if some fail. Ctrl-C cancels them all.

    Args:
        requests: The requests to wait for.

    Returns:
        The sum of their receipts.

    Raises:
        Error: The failure of the first request in `requests` that failed.
    """
    pending = list(requests)
    total = Receipt()
    failures = []
    try:
        for request in pending:
            try:
                total += request.wait()
            except Error as error:
                failures.append(error)
    except KeyboardInterrupt:
        cancel_and_wait(pending)
        raise
    if failures:
        raise failures[0]
    return total
