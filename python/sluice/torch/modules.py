"""Modules, whose parameters and buffers are filled where they are."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

import torch

from ..arrays import ArrayFile, Slices
from ..errors import Error
from ..requests import FileName, Options, Receipt
from .files import Tensors, save_file
from .tensors import Device, tensor_allocator

_OTHER_WAY = "give load_state_dict the result of load_file"


def load_model(
    model: torch.nn.Module,
    filename: FileName,
    strict: bool = True,
    device: Device = None,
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
        ties = [(names, [name for name in names if name in file]) for names in _ties(state)]
        # A batch norm makes this one up if a file is older than it.
        missing = [
            name
            for names, stored in ties
            for name in names
            if not stored and not name.endswith("num_batches_tracked")
        ]
        unused = [name for name in file if name not in state]
        if missing and unused and any(map(_may_rename, model.modules())):
            raise Error(f"the module's hooks may rename {_listing(unused)}; {_OTHER_WAY}")
        if strict and (missing or unused):
            raise Error(
                f"{file.name} does not fit {type(model).__name__}; "
                f"missing: {_listing(missing)}; unused: {_listing(unused)}"
            )
        for _, stored in ties:
            _require_equal(file, stored, slices, options)
        destinations = {stored[0]: state[stored[0]] for _, stored in ties if stored}
        file.read_into(destinations, slices=slices, options=options, progress=progress)
    # This runs the module's hooks. PyTorch skips the copy of a tensor onto itself.
    filled = model.state_dict()
    for name in missing:
        del filled[name]
    is_for_inference = any(tensor.is_inference() for tensor in state.values())
    with torch.inference_mode() if is_for_inference else contextlib.nullcontext():
        model.load_state_dict(filled, strict=False)
    return missing, unused


def save_model(
    model: torch.nn.Module,
    filename: FileName,
    metadata: Mapping[str, str] | None = None,
    force_contiguous: bool = True,
    *,
    options: Options | None = None,
) -> Receipt:
    """Stores tied tensors once, under their first name. `force_contiguous` is ignored."""
    state = model.state_dict()
    once = {names[0]: state[names[0]] for names in _ties(state)}
    return save_file(once, filename, metadata, options=options)


def _ties(state: Tensors) -> list[list[str]]:
    """All names, with those of one tensor together."""
    names: dict[object, list[str]] = {}
    for name, tensor in state.items():
        names.setdefault(_identity(tensor), []).append(name)
    return list(names.values())


def _identity(tensor: torch.Tensor) -> object:
    is_made = isinstance(tensor, torch.Tensor) and not torch.nn.parameter.is_lazy(tensor)
    if not is_made or tensor.layout != torch.strided or tensor.data_ptr() == 0:
        return id(tensor)
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _require_no_copies(model: torch.nn.Module, state: Mapping[str, object]) -> None:
    """What a hook or `get_extra_state` makes up would be filled, and the module left as it was."""
    own = {_identity(tensor) for tensor in (*model.parameters(), *model.buffers())}
    for name, value in state.items():
        if _identity(value) not in own:
            raise Error(f"{name!r} is no parameter or buffer of the module; {_OTHER_WAY}")


def _may_rename(module: torch.nn.Module) -> bool:
    is_pytorchs_own = module._load_from_state_dict.__module__.startswith("torch.nn.")
    return len(module._load_state_dict_pre_hooks) > 0 or not is_pytorchs_own


def _require_equal(
    file: ArrayFile, tied: list[str], slices: Slices | None, options: Options | None
) -> None:
    """A model that was trained with them apart would lose all but one."""
    for other in tied[1:]:
        names = [tied[0], other]
        pair = file._choose(names, dict.fromkeys(names, (slices or {}).get(tied[0])))
        first, second = file._load(pair, tensor_allocator("cpu"), options, False).values()
        if not torch.equal(*(one.reshape(-1).view(torch.uint8) for one in (first, second))):
            raise Error(f"the module ties {tied[0]!r} to {other!r}, but they differ in {file.name}")


def _listing(names: list[str]) -> str:
    rest = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(map(repr, names[:8])) + rest or "none"
