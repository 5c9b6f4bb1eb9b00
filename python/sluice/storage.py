"""Moves raw bytes between a file or a drive and any buffer."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from . import _native
from .closable import Closable, absolute_name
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

# A segment is a buffer or a DLPack object, paired with its byte offset in the storage.
Segments = Iterable[tuple[Any, int]]

# A blocking host transfer of up to this size runs on the calling thread, since a handoff to another
# thread would take a large share of its time.
_MAX_INLINE_BYTES = 1 << 20


class Storage(Closable[_native.Storage]):
    """An open file, block device or NVMe controller, which is read and written as raw bytes.

    A buffer is a contiguous, row-major NumPy array, PyTorch tensor, Python buffer or DLPack object,
    in host or GPU memory. A transfer starts after the work that is already in the buffer's current
    stream. Any stream can use the data once the call, or `Request.wait`, has returned. Transfers
    release the GIL, and any number of threads may share a `Storage`.

    Use the object in a ``with`` block, or call `close`. An unpickled copy opens the target again. A
    `Storage` in the mode ``"replace"`` cannot be pickled.

    Args:
        name: A file, a block device, ``nvme:ADDRESS`` or ``emulated:FILE``.
        mode: ``"read"`` opens an existing target for reading, and ``"update"`` for reading and
            writing. ``"create"`` is like ``"update"``, but creates a missing file. ``"replace"``
            opens a new, empty file that takes the name at `commit`, and is otherwise deleted. No
            mode truncates an existing file.

    Raises:
        Error: ``io`` if the target cannot be opened, and ``invalid_argument`` for an unknown mode.
    """

    def __init__(self, name: FileName, mode: str = "read") -> None:
        name = file_name(name)
        self._attach(_native.Storage.open(name, checked_text("mode", mode)), mode)
        self._reopen = partial(Storage, _absolute_target(name))

    @classmethod
    def striped(
        cls, members: Iterable[FileName], stripe: int = 1 << 20, mode: str = "read"
    ) -> Storage:
        """Opens several targets as one, with consecutive stripes stored on them in rotation.

        Member files get a label when they are written. Opening them later in another order, or with
        another stripe size, is rejected.

        Args:
            members: The names of up to 64 targets.
            stripe: The size of a stripe in bytes, up to 1 GiB. It must be a multiple of the page
                size, or of 4 KiB in the mode ``"read"``.
            mode: As for `Storage`, except that ``"replace"`` is not allowed.

        Raises:
            Error: ``invalid_argument`` for an invalid stripe size or mode, and ``io`` if a member
                cannot be opened.
        """
        if isinstance(members, (str, bytes)):
            raise Error("members must be a list of names")
        storage = cls.__new__(cls)
        names = [file_name(member) for member in members]
        stripe = checked_count("stripe", stripe)
        storage._attach(_native.Storage.striped(names, stripe, checked_text("mode", mode)), mode)
        storage._reopen = partial(cls.striped, [_absolute_target(one) for one in names], stripe)
        return storage

    def size(self) -> int:
        """Returns the current size of the target in bytes."""
        return self._opened().size()

    def sync(self) -> None:
        """Blocks until every finished write is durable.

        A file in the mode ``"replace"`` still needs `commit`.

        Raises:
            Error: ``io`` if the drive reports a failure. Bytes may then be lost, so every later
                `sync` and `commit` fails too.
        """
        self._opened().sync()

    def commit(self) -> None:
        """Makes a file in the mode ``"replace"`` durable, and gives the file its name atomically.

        Raises:
            Error: ``invalid_argument`` in any other mode. The call also fails while a write is in
                flight, and after a write or a `sync` has failed.
        """
        self._opened().commit()

    def discard(self) -> None:
        """Declares that a file in the mode ``"replace"`` will not be committed.

        The file stays usable until it is closed. A file that is written and then closed with
        neither `commit` nor `discard` is reported on standard error.

        Raises:
            Error: ``invalid_argument`` in any other mode.
        """
        self._opened().discard()

    def read(self, buffer: Any, offset: int = 0, *, options: Options | None = None) -> Receipt:
        """Fills a buffer, and blocks until the bytes have arrived.

        Args:
            buffer: The writable destination. Its size is the number of bytes to read.
            offset: The position of the first byte in the target.
            options: How to move the bytes.

        Returns:
            The receipt of the read.

        Raises:
            Error: ``invalid_argument`` if the buffer is read-only or not contiguous,
                ``out_of_range`` if the target ends too early, and ``io`` if the read fails.
        """
        return self._move(False, buffer, offset, options)

    def write(self, buffer: Any, offset: int = 0, *, options: Options | None = None) -> Receipt:
        """Writes a buffer, and blocks until the bytes are written. A file grows as needed.

        The bytes are durable only after `sync` or `commit`.

        Args:
            buffer: The source. Its size is the number of bytes to write.
            offset: The position of the first byte in the target.
            options: How to move the bytes.

        Returns:
            The receipt of the write.

        Raises:
            Error: ``invalid_argument`` if the buffer is not contiguous or the mode is ``"read"``,
                and ``io`` if the write fails.
        """
        return self._move(True, buffer, offset, options)

    def read_async(
        self, buffer: Any, offset: int = 0, *, options: Options | None = None
    ) -> Request:
        """Starts a `read` in the background, and returns immediately.

        Later work in the buffer's stream does not wait for the read, so do not use the buffer until
        `Request.wait` has returned.

        Args:
            buffer: The writable destination. Its size is the number of bytes to read.
            offset: The position of the first byte in the target.
            options: How to move the bytes.

        Returns:
            The request, which keeps the buffer alive.

        Raises:
            Error: For an invalid argument. `Request.wait` raises the other errors of `read`.
        """
        return self.read_segments_async([(buffer, offset)], options=options)

    def write_async(
        self, buffer: Any, offset: int = 0, *, options: Options | None = None
    ) -> Request:
        """Starts a `write` in the background, and returns immediately.

        Later work in the buffer's stream does not wait for the write, so do not change the buffer
        until `Request.wait` has returned.

        Args:
            buffer: The source. Its size is the number of bytes to write.
            offset: The position of the first byte in the target.
            options: How to move the bytes.

        Returns:
            The request, which keeps the buffer alive.

        Raises:
            Error: For an invalid argument. `Request.wait` raises the other errors of `write`.
        """
        return self.write_segments_async([(buffer, offset)], options=options)

    def read_segments(self, segments: Segments, *, options: Options | None = None) -> Receipt:
        """Fills many buffers in one request, and blocks until the bytes have arrived.

        One call for many small buffers is much faster than one `read` per buffer.

        Args:
            segments: Pairs of a writable buffer and its offset in the target, in any order. The
                buffers may be in different memory spaces, and must not overlap.
            options: How to move the bytes.

        Returns:
            The receipt of all segments together.

        Raises:
            Error: As `read`, and ``invalid_argument`` if two buffers overlap.
        """
        return finish(self.read_segments_async(segments, options=options))

    def write_segments(self, segments: Segments, *, options: Options | None = None) -> Receipt:
        """Writes many buffers in one request, and blocks until the bytes are written.

        Args:
            segments: Pairs of a buffer and its offset in the target, in any order. The segments
                must not overlap in the target.
            options: How to move the bytes.

        Returns:
            The receipt of all segments together.

        Raises:
            Error: As `write`.
        """
        return finish(self.write_segments_async(segments, options=options))

    def read_segments_async(self, segments: Segments, *, options: Options | None = None) -> Request:
        """Starts a `read_segments` in the background, with the ordering of `read_async`.

        If the buffers have several different current streams, the call first waits for all but one
        of those streams.

        Args:
            segments: Pairs of a writable buffer and its offset in the target.
            options: How to move the bytes.

        Returns:
            The request, which keeps the buffers alive.

        Raises:
            Error: For an invalid argument. `Request.wait` raises the other errors of `read`.
        """
        return self._start(
            False, [_checked_segment(False, segment) for segment in segments], options
        )

    def write_segments_async(
        self, segments: Segments, *, options: Options | None = None
    ) -> Request:
        """Starts a `write_segments` in the background, with the ordering of `write_async`.

        If the buffers have several different current streams, the call first waits for all but one
        of those streams.

        Args:
            segments: Pairs of a buffer and its offset in the target.
            options: How to move the bytes.

        Returns:
            The request, which keeps the buffers alive.

        Raises:
            Error: For an invalid argument. `Request.wait` raises the other errors of `write`.
        """
        return self._start(True, [_checked_segment(True, segment) for segment in segments], options)

    def _attach(self, native: _native.Storage, mode: str) -> None:
        self._handle = native
        self._mode = mode
        self.name = native.name

    def _opener(self) -> Callable[[], Storage]:
        if self._mode == "replace":
            raise Error(f"the new {self.name} has no name by which another process could open it")
        return partial(self._reopen, mode="read" if self._mode == "read" else "update")

    def _move(self, writes: bool, buffer: Any, offset: int, options: Options | None) -> Receipt:
        memory, offset = _checked_segment(writes, (buffer, offset))
        size = memory.bytes
        if memory.stream is not None or size > _MAX_INLINE_BYTES:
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


def _absolute_target(name: str) -> str:
    if name.startswith("emulated:"):
        return "emulated:" + absolute_name(name.removeprefix("emulated:"))
    return name if name.startswith("nvme:") else absolute_name(name)


def _checked_segment(writes: bool, segment: tuple[Any, int]) -> tuple[Memory, int]:
    if not isinstance(segment, (tuple, list)) or len(segment) != 2:
        raise Error("a segment is a pair of a buffer and an offset")
    buffer, offset = segment
    memory = memory_of(buffer, is_destination=not writes)
    if memory.strides is not None:
        raise Error("the buffer is not contiguous in row-major order, so its bytes have no order")
    return memory, checked_count("offset", offset)
