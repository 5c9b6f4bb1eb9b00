"""Plain bytes, between a file or a drive and any buffer."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from . import _native
from .closable import Closable, lasting_name
from .errors import Error, checked_count, checked_text
from .memory import Memory, memory_of, streams_of
from .requests import (
    FileName,
    Options,
    Receipt,
    Request,
    file_name,
    finish,
    native_options,
    receipt_from,
)
from .writes import finished_at_exit

# Each is a buffer or a DLPack object, with the offset at which its bytes are stored.
Segments = Iterable[tuple[Any, int]]

# Up to this size, handing a transfer to another thread would be a good part of its time.
_LARGEST_ON_OWN_THREAD = 1 << 20


class Storage(Closable[_native.Storage]):
    """A file, a block device, `nvme:ADDRESS` or `emulated:FILE`, for any number of threads.

    `mode` is "read", "update", "create", or "replace" for a new file that takes the name at
    `commit()`. A transfer follows the work that is in its memory's current stream.
    """

    def __init__(self, name: FileName, mode: str = "read") -> None:
        name = file_name(name)
        self._take(_native.Storage.open(name, checked_text("mode", mode)), mode)
        self._reopen = partial(Storage, _lasting_target(name))

    @classmethod
    def striped(
        cls, members: Iterable[FileName], stripe: int = 1 << 20, mode: str = "read"
    ) -> Storage:
        """Several targets as one. They take turns, `stripe` bytes each."""
        if isinstance(members, (str, bytes)):
            raise Error("members must be a list of names")
        storage = cls.__new__(cls)
        names = [file_name(member) for member in members]
        stripe = checked_count("stripe", stripe)
        storage._take(_native.Storage.striped(names, stripe, checked_text("mode", mode)), mode)
        storage._reopen = partial(cls.striped, [_lasting_target(one) for one in names], stripe)
        return storage

    def size(self) -> int:
        return self._opened().size()

    def sync(self) -> None:
        """Makes every finished write durable."""
        self._opened().sync()

    def commit(self) -> None:
        """Makes a file of the mode "replace" durable, and puts it under its name."""
        self._opened().commit()

    def discard(self) -> None:
        """Gives such a file up on purpose."""
        self._opened().discard()

    def read(self, buffer: Any, offset: int = 0, *, options: Options | None = None) -> Receipt:
        """Fills all of `buffer`, which is contiguous."""
        return self._move(False, buffer, offset, options)

    def write(self, buffer: Any, offset: int = 0, *, options: Options | None = None) -> Receipt:
        return self._move(True, buffer, offset, options)

    def read_async(
        self, buffer: Any, offset: int = 0, *, options: Options | None = None
    ) -> Request:
        return self.read_segments_async([(buffer, offset)], options=options)

    def write_async(
        self, buffer: Any, offset: int = 0, *, options: Options | None = None
    ) -> Request:
        """`buffer` must not change until the request has ended."""
        return self.write_segments_async([(buffer, offset)], options=options)

    def read_segments(self, segments: Segments, *, options: Options | None = None) -> Receipt:
        """Fills each buffer from its offset, all as one request."""
        return finish(self.read_segments_async(segments, options=options))

    def write_segments(self, segments: Segments, *, options: Options | None = None) -> Receipt:
        return finish(self.write_segments_async(segments, options=options))

    def read_segments_async(self, segments: Segments, *, options: Options | None = None) -> Request:
        return self._start(False, [_placed(False, segment) for segment in segments], options)

    def write_segments_async(
        self, segments: Segments, *, options: Options | None = None
    ) -> Request:
        return self._start(True, [_placed(True, segment) for segment in segments], options)

    def _take(self, native: _native.Storage, mode: str) -> None:
        self._handle = native
        self._mode = mode
        self.name = native.name

    def _opener(self) -> Callable[[], Storage]:
        if self._mode == "replace":
            raise Error(f"the new {self.name} has no name by which another process could open it")
        return partial(self._reopen, mode="read" if self._mode == "read" else "update")

    def _move(self, writes: bool, buffer: Any, offset: int, options: Options | None) -> Receipt:
        memory, offset = _placed(writes, (buffer, offset))
        size = memory.bytes
        if memory.stream is not None or size > _LARGEST_ON_OWN_THREAD:
            return finish(self._start(writes, [(memory, offset)], options))
        tuning = native_options(options)
        return receipt_from(
            self._opened().move_on_host(writes, memory.address, size, offset, tuning)
        )

    def _start(
        self, writes: bool, placed: list[tuple[Memory, int]], options: Options | None
    ) -> Request:
        segments = [(one.address, one.bytes, one.space, offset) for one, offset in placed]
        streams = streams_of(memory for memory, _ in placed)
        tuning = native_options(options)
        request = Request(self._opened().start(writes, segments, tuning, streams, placed))
        return finished_at_exit(request) if writes else request


def _lasting_target(name: str) -> str:
    if name.startswith("emulated:"):
        return "emulated:" + lasting_name(name.removeprefix("emulated:"))
    return name if name.startswith("nvme:") else lasting_name(name)


def _placed(writes: bool, segment: tuple[Any, int]) -> tuple[Memory, int]:
    if not isinstance(segment, (tuple, list)) or len(segment) != 2:
        raise Error("a segment is a pair of a buffer and an offset")
    buffer, offset = segment
    memory = memory_of(buffer, is_destination=not writes)
    if memory.strides is not None:
        raise Error("the buffer is not contiguous in row-major order, so its bytes have no order")
    return memory, checked_count("offset", offset)
