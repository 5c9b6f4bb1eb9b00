"""Fills existing tensors from a file, with the same results as `Tensor.copy_`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from ..arrays import ArrayFile, with_array_name
from ..loading import read_into
from ..memory import Memory, overlaps
from ..requests import Options
from .tensors import has_plain_storage, memory_of_tensor, tensor_allocator

# Tensors that cannot be filled directly go through temporaries, in groups of about this size.
_TEMPORARY_BYTES = 256 << 20


class Part(NamedTuple):
    name: str
    # The index into the stored tensor, or None for the entire tensor.
    box: Any
    destination: torch.Tensor


def fill(file: ArrayFile, parts: Iterable[Part], options: Options | None, progress: bool) -> None:
    """Reads directly into each tensor that has the stored type and shares no memory.

    The other tensors are loaded into temporaries and then copied.
    """
    direct: dict[str, Part] = {}
    memories: dict[str, Memory] = {}
    others = []
    for part in parts:
        memory = None if part.name in direct else _memory_to_fill(file, part)
        if memory is None:
            others.append(part)
        else:
            direct[part.name], memories[part.name] = part, memory
    for _, name in list(overlaps(memories)):
        del memories[name]
        others.append(direct.pop(name))
    read_into(file._choose(direct, _boxes(direct.values())), memories, options, progress)

    group: dict[str, Part] = {}
    size, device = 0, None
    for part in others:
        if size >= _TEMPORARY_BYTES or part.name in group or part.destination.device != device:
            _load_and_copy(file, group, device, options)
            group, size, device = {}, 0, part.destination.device
        group[part.name] = part
        size += file._find(part.name).bytes
    _load_and_copy(file, group, device, options)


def _memory_to_fill(file: ArrayFile, part: Part) -> Memory | None:
    tensor = part.destination
    if not has_plain_storage(tensor):
        return None
    memory = with_array_name(part.name, memory_of_tensor, tensor, is_destination=True)
    return memory if memory.dtype == file._find(part.name).dtype else None


def _boxes(parts: Iterable[Part]) -> dict[str, Any]:
    return {part.name: part.box for part in parts if part.box is not None}


def _load_and_copy(
    file: ArrayFile, parts: dict[str, Part], device: torch.device | None, options: Options | None
) -> None:
    if not parts:
        return
    choice = file._choose(parts, _boxes(parts.values()))
    allocator = tensor_allocator(device if device and device.type == "cuda" else "cpu")
    for name, values in file._load(choice, allocator, options, False).items():
        destination = parts[name].destination
        with torch.inference_mode(destination.is_inference()), torch.no_grad():
            destination.copy_(values)
