"""Modules, whose parameters and buffers are filled where they are."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from ..arrays import ArrayFile, Slices
from ..errors import Error, Mismatch, require_dict
from ..requests import FileName, Options, Receipt
from ..selection import select
from .files import Tensors, save_file
from .filling import Part, fill
from .tensors import Device, allocation_failure, holds_its_values, tensor_allocator

_BATCHES = "num_batches_tracked"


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

    Those on the device "meta" are made on `device`. What the module's hooks must see first goes
    to `load_state_dict` as new tensors on `device`. `backend` is ignored.
    """
    allocator = tensor_allocator(device)
    slices = {} if slices is None else slices
    require_dict("slices", slices)
    state = model.state_dict(keep_vars=True)
    own = {_identity(tensor) for tensor in (*model.parameters(), *model.buffers())}
    with ArrayFile(filename) as file:
        ties = [(names, [name for name in names if name in file]) for names in _ties(state)]
        stored = {names[0]: state[names[0]] for _, names in ties if names}
        covered = _covered(state, stored)
        missing = [
            name for names, found in ties for name in names if not found and name not in covered
        ]
        unused = [name for name in file if name not in state]
        adapted = _adapted_prefixes(model)
        has_hooks = bool(adapted)
        if strict and not has_hooks:
            # A batch norm makes this one up if a file is older than it.
            _require_fit(model, [one for one in missing if not one.endswith(_BATCHES)], unused)

        parts = []
        handed_over = list(unused) if has_hooks else []
        for name, tensor in stored.items():
            is_made = _identity(tensor) in own and not is_lazy(tensor)
            misfit = _misfit(file, name, slices.get(name), tensor) if is_made else None
            if misfit and not has_hooks:
                raise Mismatch(f"{_heading(model)}\n    {misfit}")
            # FSDP has such a hook too, which changes no values.
            is_for_hook = name.startswith(adapted) and not hasattr(tensor, "placements")
            if is_made and not misfit and not is_for_hook:
                parts.append(Part(name, slices.get(name), tensor))
            else:
                handed_over.append(name)
        for _, names in ties:
            _require_equal(file, names, slices, options)

        metas = (one for one in stored.values() if _identity(one) in own and not is_lazy(one))
        made = {id(one): _made_on(device, one) for one in metas if one.is_meta}
        parts = [
            part._replace(destination=made.get(id(part.destination), part.destination))
            for part in parts
        ]
        fill(file, map(_own_shard, parts), options, progress)
        loaded = file._load(file._choose(handed_over, slices), allocator, options, progress)
    _replace_tensors(model, made)
    return _run_hooks(model, strict, loaded, missing, [] if has_hooks else unused)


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
    is_made = isinstance(tensor, torch.Tensor) and not is_lazy(tensor)
    if not is_made or tensor.layout != torch.strided or tensor.data_ptr() == 0:
        return id(tensor)
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _covered(state: Mapping[str, object], stored: Mapping[str, object]) -> set[str]:
    """The views of stored tensors that fill their memory. safetensors leaves those out."""

    def memories(tensors: Mapping[str, object]) -> Iterable[tuple[str, torch.Tensor, object]]:
        for name, one in tensors.items():
            if isinstance(one, torch.Tensor) and _identity(one) != id(one):
                yield name, one, (one.device, one.untyped_storage().data_ptr())

    filled = {
        memory
        for _, one, memory in memories(stored)
        if one.nbytes == one.untyped_storage().nbytes() and holds_its_values(one)
    }
    return {name for name, _, memory in memories(state) if memory in filled}


def _adapted_prefixes(model: torch.nn.Module) -> tuple[str, ...]:
    modules = model.named_modules(remove_duplicate=False)
    return tuple(name and f"{name}." for name, module in modules if _may_adapt(module))


def _may_adapt(module: torch.nn.Module) -> bool:
    """Whether it may rename or change what it is given."""
    is_pytorchs_own = module._load_from_state_dict.__module__.startswith("torch.nn.")
    return len(module._load_state_dict_pre_hooks) > 0 or not is_pytorchs_own


def _misfit(file: ArrayFile, name: str, box: Any, tensor: torch.Tensor) -> str | None:
    shape = tuple(select(file._find(name), box).shape)
    if shape == tuple(tensor.shape):
        return None
    return (
        f"size mismatch for {name}: {file.name} gives the shape {shape}, "
        f"but the module's tensor is of the shape {tuple(tensor.shape)}"
    )


def _own_shard(part: Part) -> Part:
    """A DTensor reads only what its rank holds."""
    tensor: Any = part.destination
    if not hasattr(tensor, "placements"):
        return part
    if part.box is not None:
        raise Error(f"{part.name!r} is a DTensor, which takes its own slice")
    if any(placement.is_partial() for placement in tensor.placements):
        raise Error(f"{part.name!r} is a DTensor of partial values, which no file can give")
    with torch.no_grad():
        local = tensor.to_local()
    (chunk,) = tensor.__create_chunk_list__()
    box = tuple(slice(start, start + size) for start, size in zip(chunk.offsets, chunk.sizes))
    return Part(part.name, box, local)


def _made_on(device: Device, meta: torch.Tensor) -> torch.Tensor:
    try:
        tensor = torch.empty_like(meta, device="cpu" if device is None else device)
    except RuntimeError as error:
        raise allocation_failure("the module's tensors", error) from None
    if isinstance(meta, torch.nn.Parameter):
        tensor = torch.nn.Parameter(tensor, meta.requires_grad)
    if type(tensor) is type(meta) and not hasattr(meta, "placements"):
        vars(tensor).update(vars(meta))
    return tensor


def _replace_tensors(model: torch.nn.Module, by_id: Mapping[int, torch.Tensor]) -> None:
    for module in model.modules() if by_id else ():
        for list_own in (module.named_parameters, module.named_buffers):
            for name, tensor in list(list_own(recurse=False, remove_duplicate=False)):
                if id(tensor) in by_id:
                    setattr(module, name, by_id[id(tensor)])


def _run_hooks(
    model: torch.nn.Module, strict: bool, loaded: Tensors, missing: list[str], unused: list[str]
) -> tuple[list[str], list[str]]:
    """PyTorch skips the copy of a tensor onto itself, so only `loaded` is copied."""
    state = model.state_dict()
    own = (*model.parameters(), *model.buffers())
    is_for_inference = any(not is_lazy(one) and one.is_inference() for one in own)
    for name in missing:
        del state[name]
    state.update(loaded)
    try:
        with torch.inference_mode() if is_for_inference else contextlib.nullcontext():
            missing, unexpected = model.load_state_dict(state, strict=False)
    except RuntimeError as error:
        raise Mismatch(str(error)) from None
    missing = [name for name in missing if not name.endswith(_BATCHES)]
    if strict:
        _require_fit(model, missing, unused + unexpected)
    return missing, unused + unexpected


def _require_fit(model: torch.nn.Module, missing: list[str], unused: list[str]) -> None:
    """Programs look for the words of `load_state_dict` in the message."""
    lines = [
        f"\n    {kind} key(s) in state_dict: {_listing(names)}"
        for kind, names in (("Missing", missing), ("Unexpected", unused))
        if names
    ]
    if lines:
        raise Mismatch(_heading(model) + "".join(lines))


def _heading(model: torch.nn.Module) -> str:
    return f"Error(s) in loading state_dict for {type(model).__name__}:"


def _require_equal(
    file: ArrayFile, tied: list[str], slices: Slices, options: Options | None
) -> None:
    """A model that was trained with them apart would lose all but one."""
    for other in tied[1:]:
        names = [tied[0], other]
        pair = file._choose(names, dict.fromkeys(names, slices.get(tied[0])))
        first, second = file._load(pair, tensor_allocator("cpu"), options, False).values()
        if not torch.equal(*(one.reshape(-1).view(torch.uint8) for one in (first, second))):
            raise Mismatch(
                f"the module ties {tied[0]!r} to {other!r}, but they differ in {file.name}"
            )


def _listing(names: list[str]) -> str:
    rest = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(f'"{name}"' for name in sorted(names)[:8]) + rest
