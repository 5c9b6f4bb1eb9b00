"""Reads many arrays in batches, so that later ones are allocated while earlier ones move."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence

from . import _native
from .errors import Error
from .memory import Memory, streams_of
from .progress import ProgressBar
from .requests import Options, Receipt, Request, abandon, native_options
from .selection import PACKED, Selection

# A small first batch starts the link early. Later ones double, up to what still shows progress.
_FIRST_BATCH = 8 << 20
_LARGEST_BATCH = 256 << 20
# libhdf5 decodes within the call, which Ctrl-C has to wait for.
_LARGEST_DECODED = 32 << 20
_MOST_IN_FLIGHT = 3

Part = tuple[Memory, _native.StoredArray, list[int] | None]


def read_all(
    selections: Sequence[Selection],
    memory_for: Callable[[int], Memory],
    options: Options | None,
    progress: bool,
) -> Receipt:
    """`memory_for` gets the number of each selection, in the order in which they are stored."""
    order = sorted(range(len(selections)), key=lambda number: selections[number].stored.place)
    parts = (part for number in order for part in _parts(selections[number], memory_for(number)))
    tuning = native_options(options)
    bar = ProgressBar(selections, progress)
    in_flight: deque[tuple[Request, int]] = deque()
    receipt = Receipt()

    def finish_all_but(count: int) -> None:
        nonlocal receipt
        while len(in_flight) > count:
            receipt += in_flight[0][0].wait()
            bar.advance(in_flight.popleft()[1])

    try:
        for batch, size in _batches(parts):
            finish_all_but(_MOST_IN_FLIGHT - 1)
            layouts = [(memory.layout, stored, start) for memory, stored, start in batch]
            streams = streams_of(part[0] for part in batch)
            in_flight.append((Request(_native.read_arrays(layouts, tuning, streams, batch)), size))
        finish_all_but(0)
    finally:
        abandon(request for request, _ in in_flight)
        bar.close()
    return receipt


def read_into(
    selections: Sequence[Selection],
    memories: Sequence[Memory],
    options: Options | None,
    progress: bool,
) -> Receipt:
    """No memory changes unless all of them fit."""
    for selection, memory in zip(selections, memories):
        wanted = (selection.dtype, tuple(selection.shape))
        if wanted != (memory.dtype, tuple(memory.shape)):
            raise Error(
                f"{selection.stored.name!r} is {wanted[0]} of the shape {wanted[1]}, "
                f"but its destination is {memory.dtype} of the shape {tuple(memory.shape)}"
            )
    return read_all(selections, memories.__getitem__, options, progress)


def _batches(parts: Iterable[Part]) -> Iterator[tuple[list[Part], int]]:
    batch: list[Part] = []
    size, limit = 0, _FIRST_BATCH
    for part in parts:
        batch.append(part)
        size += part[0].bytes
        if size >= limit or (size >= _LARGEST_DECODED // 2 and part[1].chunk is not None):
            yield batch, size
            batch, size, limit = [], 0, min(2 * limit, _LARGEST_BATCH)
    if batch:
        yield batch, size


def _parts(selection: Selection, memory: Memory) -> list[Part]:
    stored, start = selection.stored, selection.start
    for axis in selection.dropped_axes:
        shape, strides = list(memory.shape), memory.all_strides()
        shape.insert(axis, 1)
        strides.insert(axis, 1)
        memory = memory._replace(shape=shape, strides=strides)
    if memory.bytes <= _LARGEST_DECODED:
        return [(memory, stored, start)]
    return list(_slabs(selection, memory))


def _slabs(selection: Selection, memory: Memory) -> Iterator[Part]:
    """Cuts a large array along its outermost axis in the file, between its chunks."""
    stored = selection.stored
    start = selection.start or [0] * len(memory.shape)
    axes = [axis for axis, extent in enumerate(memory.shape) if extent > 1]
    axis = axes[-1] if stored.is_by_columns else axes[0]
    values_in_cell = 2 if selection.dtype == PACKED and axis == len(start) - 1 else 1
    chunk = stored.chunk
    largest, grain = (_LARGEST_BATCH, 1) if chunk is None else (_LARGEST_DECODED, chunk[axis])
    # A View of the other order wants long rows.
    if stored.is_by_columns:
        grain = max(grain, 4096 // memory.cell_bytes)
    step = max(largest * memory.shape[axis] // memory.bytes // grain, 1) * grain
    first = start[axis] // values_in_cell
    end = first + memory.shape[axis]
    for edge in range(first - first % grain, end, step):
        low, high = max(edge, first), min(edge + step, end)
        corner = [*start[:axis], low * values_in_cell, *start[axis + 1 :]]
        yield memory.part(axis, low - first, high - low), stored, corner
