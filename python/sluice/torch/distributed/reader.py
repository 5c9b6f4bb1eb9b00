"""Reads the checkpoints of Sluice's writer and of PyTorch's `FileSystemWriter`."""

from __future__ import annotations

import dataclasses
import io
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.metadata import Metadata, StorageMeta
from torch.distributed.checkpoint.planner import LoadItemType, LoadPlan, LoadPlanner, ReadItem
from torch.futures import Future

from ...arrays import ArrayFile
from ...errors import Error
from ...requests import FileName, Options, native_options
from ..filling import Part, fill
from ..tensors import type_name
from . import folder as files
from .archives import Located, locate


class StorageReader(dcp.FileSystemReader):  # type: ignore[misc]
    """The ``storage_reader`` for ``torch.distributed.checkpoint.load``.

    The reader opens checkpoints from `StorageWriter` and from PyTorch's ``FileSystemWriter``. Each
    rank reads its part of a tensor directly into the destination, after the work that is already in
    the destination's current stream. ``load`` blocks until the read has ended. PyTorch calls the
    methods of this class; a program only constructs it.

    PyTorch's format stores the metadata and all non-tensor values as pickles. Load only a
    checkpoint that you would trust as a program.

    Args:
        folder: The checkpoint's folder. URLs are not supported.
        options: How to move the bytes.

    Raises:
        sluice.Error: ``invalid_argument`` for a URL or invalid options. During a load, ``io`` for a
            missing file and ``wrong_bytes`` for a damaged file. PyTorch wraps most failures of a
            load in its ``CheckpointException``.
    """

    def __init__(self, folder: FileName, *, options: Options | None = None) -> None:
        native_options(options)
        super().__init__(files.path_of(folder))
        self._options = options
        self._failure: Error | None = None

    def read_metadata(self, *args: Any, **kwargs: Any) -> Metadata:
        """Reads `.metadata`, and verifies its checksum if Sluice wrote the file."""
        rank = kwargs.get("rank")
        file = Path(self.path, files.METADATA if rank is None else f"__{rank}{files.METADATA}")
        earlier, self._failure = self._failure, None
        if rank is not None and earlier is not None and not file.exists():
            # `dcp.load` swallowed the earlier failure and would swallow this one too, so
            # `set_up_storage_reader` raises the failure.
            self._failure = earlier
            return Metadata({})
        try:
            metadata = files.read_metadata(file)
        except Error as error:
            self._failure = error
            raise
        metadata.storage_meta = metadata.storage_meta or StorageMeta()
        metadata.storage_meta.load_id = self.load_id
        return metadata

    def set_up_storage_reader(self, *args: Any, **kwargs: Any) -> None:
        """Raises any failure of `read_metadata` that PyTorch has swallowed."""
        if self._failure is not None:
            raise self._failure
        super().set_up_storage_reader(*args, **kwargs)

    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> Future[None]:
        """Reads this rank's items before it returns. PyTorch decodes those that Sluice cannot."""
        by_file: dict[str, list[ReadItem]] = defaultdict(list)
        for item in plan.items:
            by_file[self.storage_data[item.storage_index].relative_path].append(item)
        left = []
        for name, items in by_file.items():
            if files.is_data_file(name):
                self._read_own(Path(self.path, name), items, planner)
            else:
                left += self._read_archives(Path(self.path, name), items, planner)
        with files.os_errors_translated():
            return super().read_data(dataclasses.replace(plan, items=left), planner)

    def _read_own(self, path: Path, items: list[ReadItem], planner: LoadPlanner) -> None:
        with ArrayFile(path) as file:
            stored = files.numbered_names(file)
            plain, packed = [], defaultdict(list)
            for item in items:
                if name := stored.get(files.name_of_values(item.storage_index)):
                    plain.append((item, name, None))
                elif name := stored.get(files.name_of_bytes(item.storage_index)):
                    packed[name].append(item)
                else:
                    raise Error(f"{path} lacks {item.storage_index.fqn!r}", "wrong_bytes")
            self._fill(file, plain, planner)
            loaded = file.load(names=packed, options=self._options, progress=False)
        for name, content in loaded.items():
            for item in packed[name]:
                _load_from_bytes(item, io.BytesIO(content), planner)

    def _read_archives(
        self, path: Path, items: list[ReadItem], planner: LoadPlanner
    ) -> list[ReadItem]:
        """Reads from a `FileSystemWriter` file. Returns the items that only PyTorch can decode."""
        arrays: dict[str, Located | None] = {}
        plain, left = [], []
        with files.os_errors_translated(), open(path, "rb") as stream:
            size = stream.seek(0, io.SEEK_END)
            for item in items:
                place = self.storage_data[item.storage_index]
                name = files.name_of_values(item.storage_index)
                if place.offset + place.length > size:
                    raise Error(f"{path} is damaged: it ends before {name!r}", "wrong_bytes")
                is_archive = item.type == LoadItemType.TENSOR and not place.transform_descriptors
                if is_archive and name not in arrays:
                    arrays[name] = locate(stream, place.offset, place.length, f"{name!r} in {path}")
                if (found := arrays.get(name)) is None:
                    left.append(item)
                else:
                    plain.append((item, name, found.axes))
        listed = [
            (name, type_name(one.dtype), one.shape, one.offset)
            for name, one in arrays.items()
            if one is not None
        ]
        with ArrayFile._with_arrays(path, listed) as file:
            self._fill(file, plain, planner)
        return left

    def _fill(
        self,
        file: ArrayFile,
        items: Sequence[tuple[ReadItem, str, list[int] | None]],
        planner: LoadPlanner,
    ) -> None:
        """Each entry is an item, its stored name, and its stored axis order (None: row-major)."""
        targets = [planner.resolve_tensor(item).detach() for item, _, _ in items]
        parts = []
        for (item, name, axes), target in zip(items, targets):
            box = _box_of(item, target)
            if axes is not None:
                box, target = tuple(box[axis] for axis in axes), target.permute(axes)
            is_whole = list(target.shape) == file._find(name).shape
            parts.append(Part(name, None if is_whole else box, target))
        fill(file, parts, self._options, False)
        for (item, _, _), target in zip(items, targets):
            planner.commit_tensor(item, target)


def _box_of(item: ReadItem, target: torch.Tensor) -> tuple[slice, ...]:
    if target.shape != item.lengths:
        raise Error(
            f"{item.storage_index.fqn!r} gives the shape {tuple(item.lengths)}, "
            f"but its destination has the shape {tuple(target.shape)}"
        )
    return tuple(
        slice(start, start + size) for start, size in zip(item.storage_offsets, item.lengths)
    )


def _load_from_bytes(item: ReadItem, content: io.BytesIO, planner: LoadPlanner) -> None:
    if item.type == LoadItemType.BYTE_IO:
        planner.load_bytes(item, content)
        return
    target = planner.resolve_tensor(item).detach()
    target.copy_(torch.load(content, map_location="cpu", weights_only=True)[_box_of(item, target)])
    planner.commit_tensor(item, target)
