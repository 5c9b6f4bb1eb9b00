"""Reads many arrays in batches, and allocates each batch while earlier batches are being read."""

from __future__ import annotations

import math
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import starmap
from typing import Any, NamedTuple

from . import _native
from .errors import Error
from .memory import Memory, Stream
from .progress import ProgressBar
from .requests import (
    NOTHING_MOVED,
    Options,
    Receipt,
    Request,
    cancel_and_wait,
    native_options,
    receipt_from,
)
from .selection import PACKED, Selection, select

# Batch sizes, in bytes. A small first batch starts the transfer early. The size then grows slowly
# enough that allocating a batch takes less time than reading the previous batch. The upper limit
# keeps the progress bar moving.
_FIRST_BATCH = 8 << 20
_LARGEST_BATCH = 256 << 20
# Existing arrays need no allocation, so one large request is faster than several small ones. A
# batch with fewer than _FEWEST_PARTS such arrays may therefore grow to _FEW_PARTS_BATCH bytes.
_FEWEST_PARTS = 32
_FEW_PARTS_BATCH = 1 << 30
# Some arrays are decoded inside the native call. This limit bounds how long Ctrl-C has to wait.
_LARGEST_DECODED = 32 << 20
_MAX_IN_FLIGHT = 6


class Choice(NamedTuple):
    """The arrays that a read has selected, in the order in which they are stored."""

    chosen: _native.ChosenArrays
    # The part to read, for each array that is not read in full.
    slices: Mapping[str, Selection]
    # Maps an array's name and stored type to the type to convert to.
    converted: Callable[[str, str], str] | None = None

    def arrays(self) -> Iterator[tuple[str, _native.StoredArray]]:
        return map(self.chosen.at, range(self.chosen.size()))

    def selection(self, name: str, stored: _native.StoredArray) -> Selection:
        part = self.slices.get(name) or select(stored)
        if self.converted is None:
            return part
        return part._replace(dtype=self.converted(name, part.dtype))

    def bytes(self) -> int:
        selections = starmap(self.selection, self.arrays())
        return sum(math.prod(one.shape) * _native.element_bytes(one.dtype) for one in selections)


class Allocator(NamedTuple):
    # Takes a name, a type and a shape in elements. Returns a new row-major array and its address.
    make: Callable[[str, str, Sequence[int]], tuple[Any, int]]
    space: str = "host"
    # The read must follow this stream, whose work may still use the memory that `make` returns.
    stream: Stream | None = None
    # Converts an array of packed 4-bit pairs to the form that the array's library uses.
    unpack: Callable[[Any], Any] | None = None


def read_new(
    choice: Choice, allocator: Allocator, options: Options | None, progress: bool
) -> tuple[dict[str, Any], Receipt]:
    try:
        return _read_new(choice, allocator, options, progress)
    except BaseException as error:
        # The traceback would keep the arrays alive while a program that ran out of memory retries.
        traceback.clear_frames(error.__traceback__)
        raise


class BackgroundLoad:
    """New arrays that one request fills in the background. The allocator must have no `unpack`."""

    def __init__(self, choice: Choice, allocator: Allocator, options: Options | None) -> None:
        self._arrays: dict[str, Any] = {}
        parts = _Parts()
        _add_new(parts, choice, allocator, self._arrays)
        streams = [] if allocator.stream is None else [allocator.stream]
        started = parts.batch.start(native_options(options), streams, self._arrays)
        self._request: Request | None = Request(started)

    def take(self, name: str) -> Any:
        """Waits for the entire request and returns one array. Raises if any array's read failed."""
        if (request := self._request) is not None:
            request.wait()
            self._request = None
        return self._arrays.pop(name)

    @staticmethod
    def cancel_all(some: Iterable[BackgroundLoad]) -> None:
        """Cancels the loads, and frees the arrays that have not been taken."""
        distinct = set(some)
        cancel_and_wait(one._request for one in distinct if one._request is not None)
        for one in distinct:
            one._arrays.clear()


def batch_sizes() -> Iterator[int]:
    size = _FIRST_BATCH
    while True:
        yield size
        size = min(size * 3 // 2, _LARGEST_BATCH)


def _read_new(
    choice: Choice, allocator: Allocator, options: Options | None, progress: bool
) -> tuple[dict[str, Any], Receipt]:
    arrays: dict[str, Any] = {}
    with _Reads(options, ProgressBar(choice.bytes, progress), arrays) as reads:
        reads.follow(allocator.stream)
        packed = _add_new(reads, choice, allocator, arrays)
        receipt = reads.finish(choice)
    if allocator.unpack is not None:
        for name in packed:
            arrays[name] = allocator.unpack(arrays[name])
    return arrays, receipt


def _add_new(
    parts: _Parts, choice: Choice, allocator: Allocator, arrays: dict[str, Any]
) -> list[str]:
    """Allocates each chosen array into `arrays`. Returns the names of the 4-bit arrays."""
    make, space, _, _ = allocator
    packed = []
    for name, stored in choice.arrays():
        dtype = stored.dtype
        if name in choice.slices or dtype == PACKED or stored.bytes > _LARGEST_DECODED:
            part = choice.selection(name, stored)
            arrays[name], address = make(name, part.dtype, part.shape)
            if dtype == PACKED:
                packed.append(name)
            size = _native.element_bytes(part.dtype)
            parts.add(part, Memory(address, part.dtype, part.shape, None, space, size, None, None))
        else:
            # This branch avoids Python calls, since a few take as long as copying a small tensor.
            if choice.converted is not None:
                dtype = choice.converted(name, dtype)
            arrays[name], address = make(name, dtype, stored.shape)
            parts.on_added(parts.batch.add_whole(stored, dtype, address, space), stored)
    return packed


def read_into(
    choice: Choice, memories: Mapping[str, Memory], options: Options | None, progress: bool
) -> Receipt:
    """Fills `memories`, which must not overlap. Checks all shapes and types before reading."""
    selections = {name: choice.selection(name, stored) for name, stored in choice.arrays()}
    for name, selection in selections.items():
        wanted, memory = (selection.dtype, tuple(selection.shape)), memories[name]
        if wanted != (memory.dtype, tuple(memory.shape)):
            raise Error(
                f"{name!r} is {selection.stored.dtype} of the shape {wanted[1]}, "
                f"but its destination is {memory.dtype} of the shape {tuple(memory.shape)}"
            )
    with _Reads(options, ProgressBar(choice.bytes, progress), memories, _FEWEST_PARTS) as reads:
        for name, selection in selections.items():
            reads.follow(memories[name].stream)
            reads.add(selection, memories[name])
        return reads.finish(choice)


class _Parts:
    """Collects the destinations and sources of one read request."""

    def __init__(self) -> None:
        self.batch = _native.Batch()

    def add(self, selection: Selection, memory: Memory) -> None:
        for axis in selection.dropped_axes:
            shape, strides = list(memory.shape), memory.all_strides()
            shape.insert(axis, 1)
            strides.insert(axis, 1)
            memory = memory._replace(shape=shape, strides=strides)
        is_large = memory.bytes > _LARGEST_DECODED
        for part, start in _slabs(selection, memory) if is_large else [(memory, selection.start)]:
            self.on_added(self.batch.add(part.layout, selection.stored, start), selection.stored)

    def on_added(self, size: int, last: _native.StoredArray) -> None:
        """Called when a part of the array `last` has brought `batch` to `size` bytes."""


class _Reads(_Parts):
    """Starts a request whenever a batch is full. `owners` keeps all destinations alive."""

    def __init__(
        self, options: Options | None, bar: ProgressBar, owners: object, fewest_parts: int = 1
    ) -> None:
        super().__init__()
        self._size = 0
        self._limits = batch_sizes()
        self._limit = next(self._limits)
        self._parts = 0
        self._fewest_parts = fewest_parts
        self._stream: Stream | None = None
        self._options = native_options(options)
        self._bar = bar
        self._owners = owners
        self._in_flight: deque[tuple[Request, int]] = deque()
        self._receipt = NOTHING_MOVED

    def __enter__(self) -> _Reads:
        return self

    def __exit__(self, *_exception: object) -> None:
        if self._in_flight:
            cancel_and_wait(request for request, _ in self._in_flight)
        self._bar.close()

    def follow(self, stream: Stream | None) -> None:
        """Makes the parts added from now on wait for the work queued in `stream`."""
        if stream not in (None, self._stream):
            self._start()
            self._stream = stream

    def on_added(self, size: int, last: _native.StoredArray) -> None:
        self._size = size
        self._parts += 1
        is_full = size >= (self._limit if self._parts >= self._fewest_parts else _FEW_PARTS_BATCH)
        if is_full or (size >= _LARGEST_DECODED // 2 and last.is_decoded):
            self._start()
            self._limit = next(self._limits)

    def finish(self, choice: Choice) -> Receipt:
        """Waits for all batches. Clears `choice` while the last batches are being read."""
        if self._stream is None and self._size < _FIRST_BATCH and not self._in_flight:
            # Handing such a small read to another thread would take longer than the read itself.
            return receipt_from(self.batch.read(self._options))
        self._start()
        self._bar.expect(sum(size for _, size in self._in_flight))
        choice.chosen.clear()
        self._finish_all_but(0)
        return self._receipt

    def _start(self) -> None:
        if self._size == 0:
            return
        self._finish_all_but(_MAX_IN_FLIGHT - 1)
        streams = [] if self._stream is None else [self._stream]
        request = Request(self.batch.start(self._options, streams, self._owners))
        self._in_flight.append((request, self._size))
        self.batch, self._size, self._parts = _native.Batch(), 0, 0

    def _finish_all_but(self, count: int) -> None:
        while len(self._in_flight) > count:
            self._receipt += self._in_flight[0][0].wait()
            self._bar.advance(self._in_flight.popleft()[1])


def _slabs(selection: Selection, memory: Memory) -> Iterator[tuple[Memory, list[int] | None]]:
    """Splits a large array along its outermost stored axis, at chunk boundaries."""
    stored = selection.stored
    start = selection.start or [0] * len(memory.shape)
    axes = [axis for axis, extent in enumerate(memory.shape) if extent > 1]
    axis = axes[-1] if stored.is_column_major else axes[0]
    values_per_element = 2 if selection.dtype == PACKED and axis == len(start) - 1 else 1
    chunk = stored.chunk
    largest = _LARGEST_DECODED if stored.is_decoded else _LARGEST_BATCH
    grain = 1 if chunk is None else chunk[axis]
    # Transposing a column-major array needs long contiguous runs.
    if stored.is_column_major:
        grain = max(grain, 4096 // memory.element_bytes)
    step = max(largest * memory.shape[axis] // memory.bytes // grain, 1) * grain
    first = start[axis] // values_per_element
    end = first + memory.shape[axis]
    for edge in range(first - first % grain, end, step):
        low, high = max(edge, first), min(edge + step, end)
        corner = [*start[:axis], low * values_per_element, *start[axis + 1 :]]
        yield memory.part(axis, low - first, high - low), corner
