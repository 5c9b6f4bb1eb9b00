"""Copies tensors, so that a save can continue in the background while the originals change."""

from __future__ import annotations

import math
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable

import torch

from .. import _native
from ..errors import Error
from .tensors import GPU_SPACE, allocation_failure, is_pinned

# The alignment of each copy within its block, in bytes.
_ALIGNMENT = 256
# The seconds that a snapshot waits for an earlier snapshot's block before it pins a new block.
_RELEASE_TIMEOUT = 0.02


def checked_snapshot(snapshot: str) -> str:
    if snapshot not in ("pinned", "device"):
        raise Error(f"unknown snapshot {snapshot!r}; choose from 'pinned' and 'device'")
    return snapshot


class Snapshot:
    """Queues each copy in the tensor's current stream, whose later work may change the tensor.

    `tensors` lists all tensors that will be copied. It is called only to size a new pinned block,
    since calling it every time would delay the first copy.
    """

    def __init__(self, tensors: Callable[[], Iterable[torch.Tensor]], place: str) -> None:
        self._tensors = tensors
        self._is_pinned = place == "pinned"
        self._leases: dict[int, _Lease] = {}

    def __enter__(self) -> Snapshot:
        return self

    def __exit__(self, *_exception: object) -> None:
        for lease in self._leases.values():
            lease.end_copies()
        self._leases.clear()

    def copy_of(self, tensor: torch.Tensor) -> torch.Tensor:
        if is_pinned(tensor):
            torch.cuda.current_stream().synchronize()
        try:
            return self._empty_like(tensor).copy_(tensor.detach(), non_blocking=True)
        except RuntimeError as error:
            raise allocation_failure("its snapshot", error) from None

    def _empty_like(self, tensor: torch.Tensor) -> torch.Tensor:
        if not (tensor.is_cuda and self._is_pinned):
            return torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device)
        device, room = tensor.get_device(), _room_for(tensor)
        if room == 0:
            return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
        lease = self._leases.get(device)
        if lease is None or lease.room < room:
            if lease is not None:
                lease.end_copies()
            block = (lease is None and _awaited_block(device, room)) or self._new_block(device)
            lease = self._leases[device] = _Lease(block)
        return lease.empty_like(tensor)

    def _new_block(self, device: int) -> _Block:
        size = sum(_room_for(one) for one in self._tensors() if one.get_device() == device)
        # A state that has grown once is likely to grow again.
        return _Block(device, size + size // 8 if device in self._leases else size)


def release_snapshots() -> None:
    """Frees the pinned host memory that is kept for later snapshots.

    `save_file_async` and `~sluice.torch.distributed.StorageWriter` keep this memory, because
    pinning takes longer than copying. Memory that an unfinished save is using is not freed.
    """
    for device in list(_idle):
        _idle_block(device, math.inf)


class _Block:
    def __init__(self, device: int, size: int) -> None:
        self.device = device
        self.memory = _native.allocate_pinned(GPU_SPACE, device, size)
        # A failed or cancelled save releases its block early, so the next user waits for this
        # event.
        self.last_copy = torch.cuda.Event()
        _blocks.add(self)


# The unused blocks of each GPU. They are kept because pinning takes several times as long as
# copying. A finalizer appends without taking the lock, since its own thread may be holding the
# lock.
_idle: dict[int, list[_Block]] = defaultdict(list)
_lock = threading.Lock()
_blocks: weakref.WeakSet[_Block] = weakref.WeakSet()


def _awaited_block(device: int, least_size: int) -> _Block | None:
    """Waits briefly for an idle block.

    PyTorch reports the end of a save just before its thread releases the snapshot.
    """
    deadline = time.monotonic() + _RELEASE_TIMEOUT
    while _blocks and not _idle[device] and time.monotonic() < deadline:
        time.sleep(0.001)
    return _idle_block(device, least_size)


def _idle_block(device: int, least_size: float) -> _Block | None:
    """Takes the largest idle block if it has `least_size` bytes. Frees much smaller blocks."""
    with _lock:
        idle = _idle[device]
        blocks = [idle.pop() for _ in range(len(idle))]
        blocks.sort(key=lambda one: int(one.memory.size))
        size = max(least_size, blocks[-1].memory.size * 3 // 4 if blocks else 0)
        # Keep all blocks of a similar size, since overlapping saves need one block each.
        kept = [one for one in blocks if one.memory.size >= size]
        idle += kept[:-1]
    for block in blocks:
        block.last_copy.synchronize()
    return kept[-1] if kept else None


class _Lease:
    """One use of a block. The block becomes idle when the last tensor in the block is freed."""

    def __init__(self, block: _Block) -> None:
        self._block = block
        self._memory = block.memory[:]
        self.room: int = block.memory.size
        weakref.finalize(self._memory, _idle[block.device].append, block).atexit = False

    def end_copies(self) -> None:
        self._block.last_copy.record(torch.cuda.current_stream(self._block.device))

    def empty_like(self, tensor: torch.Tensor) -> torch.Tensor:
        offset = self._memory.size - self.room
        self.room -= _room_for(tensor)
        # Each copy has its own storage object, so that pickling a copy omits the rest of the block.
        flat = torch.frombuffer(
            self._memory, dtype=tensor.dtype, count=tensor.numel(), offset=offset
        )
        return flat.view(tensor.shape)


def _room_for(tensor: torch.Tensor) -> int:
    return -(-int(tensor.nbytes) // _ALIGNMENT) * _ALIGNMENT
