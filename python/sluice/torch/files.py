"""Whole files and models."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial

import torch

from ..arrays import ArrayFile, Slices, about, start_save
from ..errors import Error, checked_text
from ..memory import Memory
from ..requests import FileName, Options, Receipt, Request
from .tensors import Device, snapshot_of, tensor_allocator, tensor_memory_to_save

Tensors = Mapping[str, torch.Tensor]


def load_file(
    filename: FileName,
    device: Device = "cpu",
    *,
    names: Iterable[str] | None = None,
    slices: Slices | None = None,
    options: Options | None = None,
    progress: bool = True,
    backend: str | None = None,
) -> dict[str, torch.Tensor]:
    """Loads a file, an index or a model's folder. Each tensor has memory of its own.

    `backend` chooses a way of reading in safetensors, and is ignored.
    """
    with ArrayFile(filename) as file:
        return file._load(file._select(names, slices), tensor_allocator(device), options, progress)


def load_model(
    model: torch.nn.Module,
    filename: FileName,
    strict: bool = True,
    device: Device | None = None,
    *,
    slices: Slices | None = None,
    options: Options | None = None,
    progress: bool = True,
    backend: str | None = None,
) -> tuple[list[str], list[str]]:
    """Reads straight into the parameters and buffers. Returns the missing and the unused names.

    Nothing changes unless all types and shapes fit and, if `strict`, all names do. `device` and
    `backend` say where and how safetensors keeps a copy on the way, and are ignored.
    """
    state = model.state_dict(keep_vars=True)
    _require_no_copies(model, state)
    with ArrayFile(filename) as file:
        # Tied tensors are read once, under the first of their names that the file has.
        sources: dict[object, str] = {}
        for name, tensor in state.items():
            if name in file:
                sources.setdefault(_identity(tensor), name)
        missing = [name for name, tensor in state.items() if _identity(tensor) not in sources]
        unused = [name for name in file if name not in state]
        if strict and (missing or unused):
            raise Error(
                f"{file.name} does not fit {type(model).__name__}: "
                f"it lacks {_listing(missing)}, and has {_listing(unused)} too many"
            )
        destinations = {name: state[name] for name in sources.values()}
        file.read_into(destinations, slices=slices, options=options, progress=progress)
    return missing, unused


def save_file(
    tensors: Tensors,
    filename: FileName,
    metadata: Mapping[str, str] | None = None,
    *,
    options: Options | None = None,
) -> Receipt:
    """Replaces a safetensors file all at once, durably. Tensors may be strided or share memory."""
    return _start(tensors, tensor_memory_to_save, filename, metadata, options).wait()


def save_file_async(
    tensors: Tensors,
    filename: FileName,
    metadata: Mapping[str, str] | None = None,
    *,
    snapshot: str = "pinned",
    options: Options | None = None,
) -> Request:
    """Copies the tensors, which may then change at once, and saves the copies in the background.

    `snapshot` is where the copies of a GPU's tensors are: "pinned" or "device".
    """
    if snapshot not in ("pinned", "device"):
        raise Error(f"unknown snapshot {snapshot!r}; choose from 'pinned' and 'device'")
    return _start(tensors, partial(snapshot_of, place=snapshot), filename, metadata, options)


def _start(
    tensors: Tensors,
    memory_for: Callable[[torch.Tensor], Memory],
    filename: FileName,
    metadata: Mapping[str, str] | None,
    options: Options | None,
) -> Request:
    if not isinstance(tensors, Mapping):
        raise Error(f"the tensors must be in a dict, and not in a {type(tensors).__name__}")
    # The checksums are metadata too, and loaders of models refuse metadata that names no format.
    given = {"format": "pt"} if metadata is None else metadata
    texts = {key: checked_text(f"the metadata {key!r}", value) for key, value in given.items()}
    memories = {name: about(name, memory_for, tensor) for name, tensor in tensors.items()}
    return start_save(filename, ".safetensors", memories, texts, options)


def _require_no_copies(model: torch.nn.Module, state: Mapping[str, object]) -> None:
    """What a hook or `get_extra_state` makes up would be filled, and the module left as it was."""
    own = {_identity(tensor) for tensor in (*model.parameters(), *model.buffers())}
    for name, value in state.items():
        if not isinstance(value, torch.Tensor) or _identity(value) not in own:
            raise Error(
                f"{name!r} is no parameter or buffer of the module; "
                "give load_state_dict the result of load_file"
            )


def _identity(tensor: torch.Tensor) -> object:
    if torch.nn.parameter.is_lazy(tensor) or tensor.layout != torch.strided:
        return id(tensor)
    place = tensor.data_ptr() or id(tensor)
    return tensor.device, place, tensor.dtype, tensor.shape, tensor.stride()


def _listing(names: list[str]) -> str:
    rest = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(map(repr, names[:8])) + rest or "none"
