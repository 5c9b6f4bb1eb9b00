"""Writes one safetensors file per rank, in which each tensor is also a `torch.save` archive."""

from __future__ import annotations

import io
import threading
import time
import uuid
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.filesystem import CURRENT_DCP_VERSION, FileSystem, _StorageInfo
from torch.distributed.checkpoint.metadata import Metadata, MetadataIndex, StorageMeta
from torch.distributed.checkpoint.planner import SavePlan, SavePlanner
from torch.distributed.checkpoint.staging import AsyncStager
from torch.distributed.checkpoint.storage import WriteResult
from torch.futures import Future

from ...arrays import ArrayFile, start_save, with_array_name
from ...errors import Error
from ...memory import Memory, memory_of
from ...requests import FileName, Options, finish, native_options
from ..snapshots import checked_snapshot
from ..tensors import tensor_memory_to_save
from . import folder as files
from .archives import frame_of, is_plain
from .staging import staged

# Per thread, the `folder` of the current save and when it `began`. One writer may serve several
# saves at once.
_save = threading.local()
# The seconds to wait for the thread of a staged save, which starts much sooner unless the save has
# failed.
_HANDOVER_TIMEOUT = 1


class StorageWriter(dcp.StorageWriter, AsyncStager):  # type: ignore[misc]
    """The ``storage_writer`` for ``save`` and ``async_save`` of ``torch.distributed.checkpoint``.

    The new checkpoint replaces the folder's earlier checkpoint atomically, once every rank's file
    is durable. If a rank fails or is killed, the earlier checkpoint stays intact. If saves of one
    process into one folder overlap, the save that was called last wins.

    ``save`` blocks until the checkpoint is in place. ``async_save`` returns when the snapshot is
    complete, and the state may then change. The snapshot's pinned memory is kept for the next save,
    until `~sluice.torch.release_snapshots`. PyTorch calls the methods of this class; a program only
    constructs it.

    Args:
        folder: The checkpoint's folder, which all ranks must share. A missing folder is created.
            URLs are not supported.
        snapshot: Where ``async_save`` keeps the copies of GPU tensors: ``"pinned"`` for pinned host
            memory, or ``"device"`` for the tensor's own GPU.
        options: How to move the bytes.

    Raises:
        sluice.Error: ``invalid_argument`` for an invalid argument, and for a save with
            ``use_collectives=False``. ``io`` if a file cannot be written. PyTorch wraps most
            failures of a save in its ``CheckpointException``.
    """

    _synchronize_after_execute = False

    def __init__(
        self, folder: FileName, *, snapshot: str = "pinned", options: Options | None = None
    ) -> None:
        native_options(options)
        self.path = files.path_of(folder)
        self._snapshot = checked_snapshot(snapshot)
        self._options = options
        # The staging thread's id and the save's start time, until the save's own thread takes them.
        self._staged: tuple[int, int] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Drops the pending handover, since the receiving process writes its saves in order."""
        self._staged = None
        return dict(vars(self))

    @property
    def checkpoint_id(self) -> Path:
        """The checkpoint's folder, as an absolute path."""
        return self.path

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: Any) -> bool:
        """Returns whether PyTorch's `FileSystem` accepts `checkpoint_id` as a folder."""
        return bool(FileSystem.validate_checkpoint_id(checkpoint_id))

    def reset(self, checkpoint_id: Any = None) -> None:
        """Switches to the folder `checkpoint_id`, if one is given."""
        if checkpoint_id:
            self.path = _save.named_folder = files.path_of(checkpoint_id)
            _save.named_for = id(self)

    def stage(self, state_dict: dict[str, Any]) -> Any:
        """Returns a complete snapshot of `state_dict` for `async_save`."""
        snapshot = staged(state_dict, self._snapshot)
        deadline = time.monotonic() + _HANDOVER_TIMEOUT
        while self._staged is not None and time.monotonic() < deadline:
            time.sleep(0.0001)
        self._staged = threading.get_ident(), files.start_of_save()
        return snapshot

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        """Records the folder and the start time of the calling thread's save."""
        is_named = vars(_save).pop("named_for", None) == id(self)
        _save.folder = _save.named_folder if is_named else self.path
        if (handed := self._staged) is not None and handed[0] != threading.get_ident():
            _save.began, self._staged = handed[1], None
        else:
            _save.began = files.start_of_save()
        if not kwargs.get("use_collectives", True):
            raise Error("with use_collectives=False no rank knows whether a checkpoint is whole")

    def prepare_local_plan(self, plan: SavePlan) -> SavePlan:
        """Creates the folder, and returns the plan unchanged."""
        files.make(_save.folder)
        return plan

    def prepare_global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        """Returns the plans unchanged."""
        return plans

    def write_data(self, plan: SavePlan, planner: SavePlanner) -> Future[list[WriteResult]]:
        """Writes this rank's data file, and returns when the file is durable."""
        items = [_item_with(item.index, planner.resolve_data(item)) for item in plan.items]
        # A new file name keeps the earlier checkpoint intact. The name is not stored in the plan,
        # since PyTorch may reuse the plan of an earlier save.
        file = _save.folder / files.new_data_file(_save.began)
        done: Future[list[WriteResult]] = Future()
        done.set_result(_write(file, items, self._options) if items else [])
        return done

    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        """Commits the checkpoint by replacing `.metadata`, and removes obsolete data files."""
        places = {one.index: one.storage_data for of_rank in results for one in of_rank}
        metadata.version = CURRENT_DCP_VERSION
        metadata.storage_data = places
        metadata.storage_meta = StorageMeta(_save.folder, str(uuid.uuid4()))
        names = {place.relative_path for place in places.values()}
        files.commit(_save.folder, _save.began, metadata, names)


class _Item(NamedTuple):
    index: MetadataIndex
    name: str
    memory: Memory
    # The bytes before and after the values that make them a `torch.save` archive.
    head: bytes = b""
    tail: bytes = b""


def _item_with(index: MetadataIndex, data: torch.Tensor | io.BytesIO) -> _Item:
    if isinstance(data, torch.Tensor) and is_plain(data):
        name = files.name_of_values(index)
        memory = with_array_name(index.fqn, tensor_memory_to_save, data)
        return _Item(index, name, memory, *frame_of(data.dtype, data.shape))
    if isinstance(data, torch.Tensor):
        tensor, data = data.detach().to("cpu", copy=True), io.BytesIO()
        torch.save(tensor, data)
    return _Item(
        index, files.name_of_bytes(index), memory_of(data.getvalue(), is_destination=False)
    )


def _write(file: Path, items: list[_Item], options: Options | None) -> list[WriteResult]:
    # safetensors orders tensors by descending element size, and then by name. To stay between two
    # items, a frame gets a numbered name and the element size of the item before it.
    items.sort(key=lambda item: -item.memory.element_bytes)
    named = [("frame", _frame(b"", items[0].head, items[0].memory.element_bytes))]
    for item, next_head in zip(items, [item.head for item in items[1:]] + [b""]):
        named.append((item.name, item.memory))
        named.append(("frame", _frame(item.tail, next_head, item.memory.element_bytes)))
    memories = {files.numbered(number, name): one for number, (name, one) in enumerate(named)}
    finish(start_save(file, memories, {}, options, is_as_safetensors=True))
    try:
        with ArrayFile(file) as written:
            stored = [written._find(name) for name in list(memories)[1::2]]
    except Error:
        if file.exists():
            raise
        # A later save has removed the file as obsolete. The results below are never used, since a
        # checkpoint that lacks a file is never committed.
        return [WriteResult(item.index, 0, _StorageInfo(file.name, 0, 0)) for item in items]
    results = []
    for item, values in zip(items, stored):
        size = len(item.head) + values.bytes + len(item.tail)
        place = _StorageInfo(file.name, values.offset - len(item.head), size)
        results.append(WriteResult(item.index, size, place))
    return results


def _frame(tail: bytes, head: bytes, width: int) -> Memory:
    padded = tail + bytes(-(len(tail) + len(head)) % width) + head
    return memory_of(np.frombuffer(padded, f"i{width}"), is_destination=False)
