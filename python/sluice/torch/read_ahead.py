"""Predicts which tensors a caller will request next from a file, and reads them early."""

from __future__ import annotations

import contextlib
import math
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from .. import _native
from ..arrays import ArrayFile
from ..errors import Error
from ..loading import Allocator, BackgroundLoad, Choice
from ..requests import Options
from ..selection import Selection, select
from .tensors import spare_bytes

# The index of a part of a tensor, or None for the entire tensor.
Box = tuple[int | slice, ...] | None

# The largest window. With the overhead of PyTorch's allocator, the memory stays below 1 GiB.
_MOST_BYTES = 768 << 20
# The window takes at most 1 / _PARTS of the device's free memory, and is read in _PARTS batches.
_PARTS = 4
# The bytes charged per tensor on top of its values, which bounds the number of tiny tensors.
_OVERHEAD = 4096
# This many consecutive requests establish an order, and as many requests outside the order end it.
_RUN_LENGTH = 3
# A request within this many positions of the furthest request still follows the order, since
# threads overtake each other.
_MAX_DISTANCE = 16
_NUMBER = re.compile(r"([0-9]+)")


class _Order(NamedTuple):
    names: list[str]
    places: dict[str, int]


class ReadAhead:
    """Holds a window of tensors that were read before the caller asked for them.

    The window grows by twice the bytes that are requested in order, and shrinks when a tensor that
    was read ahead goes unused.
    """

    def __init__(self, file: ArrayFile, options: Options | None) -> None:
        self._file = file
        self._options = options
        self._lock = threading.Lock()
        self._orders: dict[Callable[[ArrayFile], list[str]], _Order] = {}
        # The candidate orders. The first is the order that matched last, or the next to try.
        self._candidate_orders = deque([_by_name, _by_offset, in_natural_order])
        self._recent: deque[str] = deque(maxlen=_RUN_LENGTH)
        # The box last read from each group of similar tensors; see `_similarity_keys`.
        self._boxes: dict[tuple[object, ...], Box] = {}
        self._has_parts = False
        self._allocator: Allocator | None = None
        self._order: _Order | None = None
        self._ahead: dict[str, tuple[BackgroundLoad, Box, int]] = {}
        # Positions in the order: the furthest request, and the first tensor not yet read.
        self._furthest = self._next = 0
        self._out_of_order = 0
        # In bytes. The next batch starts once `_window - _held` reaches `_room_needed`.
        self._held = self._window = self._room_needed = 0

    def take(self, name: str, box: Box, allocator: Allocator) -> torch.Tensor | None:
        """Returns the tensor if it was read ahead. After None, read it and call `has_read`."""
        with self._lock:
            entry = self._ahead.get(name)
            if entry is None or entry[1] != box or allocator is not self._allocator:
                return None
            batch, _, size = entry
            try:
                tensor: torch.Tensor = batch.take(name)
            except Error:
                # The failure may belong to another tensor of the batch, so let the caller retry.
                self._reset()
                return None
            del self._ahead[name]
            self._held -= size
            self._advance(name, size, allocator)
            return tensor

    def has_read(self, name: str, box: Box, size: int, allocator: Allocator) -> None:
        """Records a tensor that the caller read itself, which may start or continue read-ahead."""
        with self._lock:
            if allocator is not self._allocator:
                self._reset()
                self._allocator = allocator
            self._has_parts |= box is not None
            for kind in _similarity_keys(name, self._file._find(name)):
                self._boxes[kind] = box
            if name in self._recent:
                return
            self._recent.append(name)
            if name in self._ahead:
                self._discard(name)
            if self._follows_order(name) or self._finds_order():
                self._advance(name, size + _OVERHEAD, allocator)

    def release(self) -> bool:
        """Frees the tensors that were read ahead and not taken. Returns whether there were any."""
        with self._lock:
            had_some = bool(self._ahead)
            self._reset()
            return had_some

    def _follows_order(self, name: str) -> bool:
        if self._order is None or name not in self._order.places:
            return False
        if abs(self._order.places[name] - self._furthest) <= _MAX_DISTANCE:
            return True
        self._out_of_order += 1
        if self._out_of_order >= _RUN_LENGTH:
            self._reset()
            # All orders agree within a layer, so the search would find the same order again.
            self._candidate_orders.rotate(-1)
        return False

    def _finds_order(self) -> bool:
        if self._order is not None or len(self._recent) < _RUN_LENGTH:
            return False
        for _ in range(len(self._candidate_orders)):
            list_names = self._candidate_orders[0]
            if list_names not in self._orders:
                names = list_names(self._file)
                self._orders[list_names] = _Order(names, dict(zip(names, range(len(names)))))
            order = self._orders[list_names]
            places = [order.places.get(name, -1) for name in self._recent]
            if 0 <= places[0] < places[-1] and max(places) - min(places) < 2 * _RUN_LENGTH:
                self._order = order
                self._furthest = self._next = max(places)
                return True
            self._candidate_orders.rotate(-1)
        return False

    def _advance(self, name: str, size: int, allocator: Allocator) -> None:
        assert self._order is not None
        place = self._order.places[name]
        if place > self._furthest:
            self._furthest = place
        self._out_of_order = 0
        self._window = min(self._window + 2 * size, _MOST_BYTES)
        if self._window - self._held >= self._room_needed:
            self._refill(self._order, allocator)

    def _refill(self, order: _Order, allocator: Allocator) -> None:
        passed = self._furthest - _MAX_DISTANCE
        for name in [name for name in self._ahead if order.places[name] < passed]:
            self._discard(name)
        room = (spare_bytes(allocator, _PARTS * _MOST_BYTES) + self._held) // _PARTS
        if self._held > 2 * room:
            self._reset()
            return
        self._window = min(self._window, room)
        self._next = max(self._next, self._furthest + 1)
        while self._window - self._held >= self._room_needed:
            wanted = list(self._next_batch(order))
            if not wanted:
                return
            names = [name for name, _, _, _ in wanted]
            parts = {name: part for name, _, part, _ in wanted if part is not None}
            try:
                choice = Choice(_native.ChosenArrays(self._file._opened(), names, False), parts)
                batch = BackgroundLoad(choice, allocator, self._options)
            except Error:
                # If the failure persists, the caller gets it on requesting one of these tensors.
                self._window //= _PARTS
                return
            for name, box, _, size in wanted:
                self._ahead[name] = batch, box, size
                self._held += size

    def _next_batch(self, order: _Order) -> Iterator[tuple[str, Box, Selection | None, int]]:
        """Yields the name, box, selection and size of each tensor. Also updates `_room_needed`."""
        find = self._file._opened().find
        room, share = self._window - self._held, self._window // _PARTS
        self._room_needed, taken = share, 0
        while taken < share and self._next < len(order.names):
            name = order.names[self._next]
            try:
                box, part, size = self._guess(name, find(name))
            except (Error, KeyError):
                size = 0
            if 0 < size <= _MOST_BYTES:
                if taken + size > room:
                    self._room_needed = max(share, size)
                    return
                taken += size
                yield name, box, part, size
            self._next += 1
        if self._next == len(order.names):
            self._room_needed = 2 * _MOST_BYTES

    def _guess(self, name: str, stored: _native.StoredArray) -> tuple[Box, Selection | None, int]:
        """Predicts the part to read. Raises KeyError for a tensor that should not be read ahead."""
        if stored.is_decoded:
            raise KeyError(name)
        box = None
        if self._has_parts:
            by_name, by_shape = _similarity_keys(name, stored)
            box = self._boxes[by_name if by_name in self._boxes else by_shape]
        if box is None:
            return None, None, stored.bytes + _OVERHEAD
        part = select(stored, box)
        return (box, part, math.prod(part.shape) * _native.element_bytes(part.dtype) + _OVERHEAD)

    def _discard(self, name: str) -> None:
        batch, _, size = self._ahead[name]
        with contextlib.suppress(Error):
            batch.take(name)
        del self._ahead[name]
        self._held -= size
        self._window = max(self._window - _PARTS * size, 0)

    def _reset(self) -> None:
        BackgroundLoad.cancel_all(batch for batch, _, _ in self._ahead.values())
        self._ahead.clear()
        self._order = None
        self._out_of_order = self._held = self._window = self._room_needed = 0


def _similarity_keys(
    name: str, stored: _native.StoredArray
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Returns two keys for similar tensors: digit-free name plus shape, and shape alone."""
    shape = tuple(stored.shape)
    return (_NUMBER.sub("", name), *shape), shape


def _by_name(file: ArrayFile) -> list[str]:
    return list(file)


def _by_offset(file: ArrayFile) -> list[str]:
    try:
        return [
            name
            for name, _ in Choice(_native.ChosenArrays(file._opened(), None, False), {}).arrays()
        ]
    except Error:
        return []


def in_natural_order(file: ArrayFile) -> list[str]:
    """Sorts the names as transformers does, with layer 2 before layer 10."""
    return sorted(file, key=lambda name: _NUMBER.sub(lambda found: found[0].zfill(20), name))
