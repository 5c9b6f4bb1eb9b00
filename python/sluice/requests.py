"""How a transfer is tuned, waited for and accounted for."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from . import _native
from .errors import Error, checked_count, checked_text

FileName = str | bytes | os.PathLike[str]

# Python handles a signal only between two calls.
_SECONDS_BETWEEN_SIGNALS = 0.05


def file_name(name: FileName) -> str:
    """Its bytes, in the form in which the native half takes text."""
    try:
        return os.fsencode(name).decode("utf-8", "surrogateescape")
    except (TypeError, UnicodeEncodeError):
        raise Error(f"{name!r} is not the name of a file") from None


@dataclass(frozen=True)
class Options:
    """Zero leaves a number to Sluice. A named path runs as named, or is unavailable."""

    path: str = "auto"
    threads: int = 0
    depth: int = 0
    piece: int = 0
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
    """What a transfer did. `routes` has the bytes that went each way."""

    routes: dict[str, int] = field(default_factory=dict)
    bounced_bytes: int = 0
    uncached_bytes: int = 0

    @property
    def bytes(self) -> int:
        return sum(self.routes.values())

    @property
    def route(self) -> str | None:
        """The one that carried most."""
        return Counter(self.routes).most_common(1)[0][0] if self.routes else None

    def __add__(self, other: Receipt) -> Receipt:
        return Receipt(
            dict(Counter(self.routes) + Counter(other.routes)),
            self.bounced_bytes + other.bounced_bytes,
            self.uncached_bytes + other.uncached_bytes,
        )


NOTHING_MOVED = Receipt()


def receipt_from(native: _native.Receipt) -> Receipt:
    return Receipt(native.routes, native.bounced_bytes, native.uncached_bytes)


class Request:
    """A transfer in flight. It keeps its objects alive, and dropping it waits for its end."""

    def __init__(self, native: _native.Request) -> None:
        self._handle = native
        self._is_seen = False

    def test(self) -> bool:
        """Whether `wait` would return or raise at once."""
        return self._handle.test_for(0)

    def wait(self) -> Receipt:
        """Raises what the transfer has met. Ctrl-C cancels it."""
        try:
            self._await_end()
        except KeyboardInterrupt:
            abandon([self])
            raise
        self._is_seen = True
        return receipt_from(self._handle.outcome())

    def cancel(self) -> None:
        """Stops the transfer at its next piece, and returns at once."""
        self._handle.cancel()

    def _await_end(self) -> None:
        while not self._handle.test_for(_SECONDS_BETWEEN_SIGNALS):
            pass


def abandon(requests: Iterable[Request]) -> None:
    """For a call that is failing anyway. Nothing touches their memory afterwards."""
    pending = list(requests)
    for request in pending:
        request.cancel()
    for request in pending:
        request._await_end()
        with contextlib.suppress(Error):
            request.wait()


def finish(request: Request) -> Receipt:
    """For a blocking call, whose caller has nothing to wait with if a signal's handler raises."""
    try:
        return request.wait()
    except BaseException:
        abandon([request])
        raise


def wait_all(requests: Iterable[Request]) -> Receipt:
    """Waits for all, failed or not. Then it raises the first failure, or returns the sum."""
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
        abandon(pending)
        raise
    if failures:
        raise failures[0]
    return total
