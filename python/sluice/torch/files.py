"""Loads and saves entire files as dicts of tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

import torch

from ..allocation import type_name_of
from ..arrays import ArrayFile, Slices, start_save, with_array_name
from ..errors import Error, checked_text, require_dict
from ..memory import Memory
from ..requests import FileName, Options, Receipt, Request, finish
from ..selection import PACKED
from .snapshots import Snapshot, checked_snapshot
from .tensors import (
    Device,
    memory_of_snapshot,
    require_plain,
    tensor_allocator,
    tensor_memory_to_save,
)

Tensors = Mapping[str, torch.Tensor]


def load_file(
    filename: FileName,
    device: Device = "cpu",
    *,
    names: Iterable[str] | None = None,
    slices: Slices | None = None,
    dtype: torch.dtype | str | None = None,
    options: Options | None = None,
    progress: bool = True,
    backend: str | None = None,
) -> dict[str, torch.Tensor]:
    """Reads the tensors of a file into new memory, like ``safetensors.torch.load_file``.

    The read starts after the work that is already in the device's current stream. The call blocks
    until all values have arrived, and any stream can then use them. Each tensor is a separate
    allocation from PyTorch's allocator, and does not depend on the file afterwards.

    Args:
        filename: A file that `sluice.ArrayFile` can open. For a sharded model, its index or its
            folder.
        device: The device of the tensors. An integer is the number of a GPU.
        names: The tensors to read. By default, all tensors are read.
        slices: Maps the name of a tensor to the part to read. A part is a `sluice.Shard`, or an
            index made of integers, ``...`` and slices without a step.
        dtype: The floating-point type to which floating-point tensors are converted. Integer and
            4-bit tensors keep their type.
        options: How to move the bytes.
        progress: Whether a load that takes over a second shows a progress bar on a terminal.
        backend: Ignored. It is accepted for compatibility with safetensors.

    Returns:
        A dict from name to contiguous tensor, in the order in which the tensors are stored.

    Raises:
        sluice.Error: As `sluice.load`.
    """
    with ArrayFile(filename) as file:
        choice = file._choose(names, slices, None if dtype is None else _floats_to(dtype))
    return file._load(choice, tensor_allocator(device), options, progress)


def _floats_to(dtype: torch.dtype | str) -> Callable[[str, str], str]:
    def is_float(name: str) -> bool:
        return "float" in name and name != PACKED

    wanted = type_name_of(dtype)
    if not is_float(wanted):
        raise Error(f"dtype must be a floating-point type, and is {dtype!r}")
    return lambda _, stored: wanted if is_float(stored) else stored


def save_file(
    tensors: Tensors,
    filename: FileName,
    metadata: Mapping[str, str] | None = None,
    *,
    options: Options | None = None,
) -> Receipt:
    """Writes tensors to a safetensors file, which replaces any earlier file atomically.

    The save starts after the work that is already in each tensor's current stream, and after this
    process's earlier saves of the same file. The call blocks until the file is durable. If the save
    fails, the earlier file stays in place.

    Args:
        tensors: Maps a name to a tensor on the CPU or a GPU. Tensors may be strided. Tensors that
            share memory are stored once per name.
        filename: The file, with any extension. As in safetensors, a symbolic link is replaced, and
            not followed.
        metadata: Strings to store in the header. The default is ``{"format": "pt"}``.
        options: How to move the bytes.

    Returns:
        The receipt of the write.

    Raises:
        sluice.Error: ``invalid_argument`` for a sparse, quantized, nested or meta tensor, and for a
            wrapper such as a DTensor. ``io`` if the file cannot be written.
    """
    return finish(_start(tensors, tensor_memory_to_save, filename, metadata, options))


def save_file_async(
    tensors: Tensors,
    filename: FileName,
    metadata: Mapping[str, str] | None = None,
    *,
    snapshot: str = "pinned",
    options: Options | None = None,
) -> Request:
    """Takes a snapshot of the tensors, and saves the snapshot in the background.

    The copies of GPU tensors are queued in each tensor's current stream, so later work in that
    stream may change the tensors as soon as the call returns. CPU tensors are copied during the
    call. The call also waits for this process's earlier saves of the same file.

    The snapshot's memory is kept for the next save. `release_snapshots` frees the pinned memory,
    and ``torch.cuda.empty_cache()`` frees the GPU memory.

    Args:
        tensors: As for `save_file`.
        filename: As for `save_file`.
        metadata: As for `save_file`.
        snapshot: Where to keep the copies of GPU tensors: ``"pinned"`` for pinned host memory, or
            ``"device"`` for the tensor's own GPU.
        options: How to move the bytes.

    Returns:
        The request, whose ``wait()`` returns when the file is durable. Keep the request, since
        dropping it waits for the save.

    Raises:
        sluice.Error: ``invalid_argument`` as for `save_file`, and ``out_of_memory`` if the snapshot
            does not fit. The request's ``wait()`` raises any failure of the write.
    """
    place = checked_snapshot(snapshot)
    require_dict("tensors", tensors)
    for name, tensor in tensors.items():
        with_array_name(name, require_plain, tensor)
    with Snapshot(tensors.values, place) as copies:
        return _start(
            tensors,
            lambda tensor: memory_of_snapshot(tensor, copies.copy_of(tensor)),
            filename,
            metadata,
            options,
        )


def _start(
    tensors: Tensors,
    memory_for: Callable[[torch.Tensor], Memory],
    filename: FileName,
    metadata: Mapping[str, str] | None,
    options: Options | None,
) -> Request:
    require_dict("tensors", tensors)
    given = metadata or {}
    require_dict("metadata", given)
    texts = {key: checked_text(f"the metadata {key!r}", value) for key, value in given.items()}
    memories = {name: with_array_name(name, memory_for, tensor) for name, tensor in tensors.items()}
    return start_save(filename, memories, texts, options, is_as_safetensors=True)
