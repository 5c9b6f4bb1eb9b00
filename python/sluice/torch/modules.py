"""Loads a module's parameters and buffers in place, and saves them."""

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
from .tensors import Device, allocation_failure, has_plain_storage, tensor_allocator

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
    """Reads a file directly into a module's parameters and buffers.

    The values are those that ``load_state_dict`` would give, including any conversion of types. A
    DTensor reads only its own shard. Tied tensors need only one of their names in the file. The
    read starts after the work that is already in each tensor's current stream, and the call blocks
    until the read has ended.

    If names or shapes do not match, the module is left unchanged. The exception is a module with
    load hooks: the tensors that a hook can see are loaded onto `device` and passed to
    ``load_state_dict``, and are checked only afterwards. That check, or a failure while reading,
    can leave the module partly filled.

    Args:
        model: The module to fill.
        filename: A file that `sluice.ArrayFile` can open. For a sharded model, its index or its
            folder.
        strict: Whether a missing or an unexpected name is an error.
        device: Where to allocate the module's tensors that are on the device ``meta``, and the
            tensors for load hooks. The default is the CPU. Other tensors stay where they are.
        slices: Maps the name of a tensor to the stored part to read, as for `load_file`. A DTensor
            cannot have a slice.
        options: How to move the bytes.
        progress: Whether a load that takes over a second shows a progress bar on a terminal.
        backend: Ignored. It is accepted for compatibility with safetensors.

    Returns:
        A pair of lists. The first has the module's names that are missing from the file, and the
        second has the file's names that the module does not use.

    Raises:
        sluice.Error: As `sluice.load`. If names or shapes do not match, or if tied tensors have
            different values in the file, the error is also a `RuntimeError`.
    """
    allocator = tensor_allocator(device)
    slices = {} if slices is None else slices
    require_dict("slices", slices)
    state = model.state_dict(keep_vars=True)
    own = {_identity(tensor) for tensor in (*model.parameters(), *model.buffers())}
    with ArrayFile(filename) as file:
        ties = [(names, [name for name in names if name in file]) for names in _tied_names(state)]
        stored = {names[0]: state[names[0]] for _, names in ties if names}
        covered = _covered_views(state, stored)
        missing = [
            name for names, found in ties for name in names if not found and name not in covered
        ]
        unused = [name for name in file if name not in state]
        hooked = _hooked_prefixes(model)
        has_hooks = bool(hooked)
        if strict and not has_hooks:
            # A batch norm layer supplies this counter itself if an older file lacks it.
            _require_matching_keys(
                model, [one for one in missing if not one.endswith(_BATCHES)], unused
            )

        parts = []
        for_hooks = list(unused) if has_hooks else []
        for name, tensor in stored.items():
            is_materialized = _identity(tensor) in own and not is_lazy(tensor)
            mismatch = (
                _shape_mismatch(file, name, slices.get(name), tensor) if is_materialized else None
            )
            if mismatch and not has_hooks:
                raise Mismatch(f"{_heading(model)}\n    {mismatch}")
            # FSDP has a load hook too, but that hook changes no values, so DTensors bypass it.
            is_for_hook = name.startswith(hooked) and not hasattr(tensor, "placements")
            if is_materialized and not mismatch and not is_for_hook:
                parts.append(Part(name, slices.get(name), tensor))
            else:
                for_hooks.append(name)
        for _, names in ties:
            _require_equal(file, names, slices, options)

        metas = (one for one in stored.values() if _identity(one) in own and not is_lazy(one))
        made = {id(one): _materialize_on(device, one) for one in metas if one.is_meta}
        parts = [
            part._replace(destination=made.get(id(part.destination), part.destination))
            for part in parts
        ]
        fill(file, map(_own_shard, parts), options, progress)
        loaded = file._load(file._choose(for_hooks, slices), allocator, options, progress)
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
    """Saves a module's ``state_dict()``, with the ordering and the errors of `save_file`.

    Tied tensors are stored once, under their first name.

    Args:
        model: The module to save.
        filename: As for `save_file`.
        metadata: As for `save_file`.
        force_contiguous: Ignored. It is accepted for compatibility with safetensors.
        options: How to move the bytes.

    Returns:
        The receipt of the write.
    """
    state = model.state_dict()
    once = {names[0]: state[names[0]] for names in _tied_names(state)}
    return save_file(once, filename, metadata, options=options)


def _tied_names(state: Tensors) -> list[list[str]]:
    """Groups all names by the tensor that they refer to."""
    names: dict[object, list[str]] = {}
    for name, tensor in state.items():
        names.setdefault(_identity(tensor), []).append(name)
    return list(names.values())


def _identity(tensor: torch.Tensor) -> object:
    is_materialized = isinstance(tensor, torch.Tensor) and not is_lazy(tensor)
    if not is_materialized or tensor.layout != torch.strided or tensor.data_ptr() == 0:
        return id(tensor)
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _covered_views(state: Mapping[str, object], stored: Mapping[str, object]) -> set[str]:
    """Returns the names in `state` whose memory is completely filled by a tensor in `stored`.

    safetensors omits such views from its files, so they do not count as missing.
    """

    def memories(tensors: Mapping[str, object]) -> Iterable[tuple[str, torch.Tensor, object]]:
        for name, one in tensors.items():
            if isinstance(one, torch.Tensor) and _identity(one) != id(one):
                yield name, one, (one.device, one.untyped_storage().data_ptr())

    filled = {
        memory
        for _, one, memory in memories(stored)
        if one.nbytes == one.untyped_storage().nbytes() and has_plain_storage(one)
    }
    return {name for name, _, memory in memories(state) if memory in filled}


def _hooked_prefixes(model: torch.nn.Module) -> tuple[str, ...]:
    modules = model.named_modules(remove_duplicate=False)
    return tuple(name and f"{name}." for name, module in modules if _has_load_hook(module))


def _has_load_hook(module: torch.nn.Module) -> bool:
    """Returns whether the module may rename or change the state that it loads."""
    is_pytorchs_own = module._load_from_state_dict.__module__.startswith("torch.nn.")
    return len(module._load_state_dict_pre_hooks) > 0 or not is_pytorchs_own


def _shape_mismatch(file: ArrayFile, name: str, box: Any, tensor: torch.Tensor) -> str | None:
    shape = tuple(select(file._find(name), box).shape)
    if shape == tuple(tensor.shape):
        return None
    return (
        f"size mismatch for {name}: {file.name} gives the shape {shape}, "
        f"but the module's tensor is of the shape {tuple(tensor.shape)}"
    )


def _own_shard(part: Part) -> Part:
    """Restricts the part of a DTensor to the shard that this rank holds."""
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


def _materialize_on(device: Device, meta: torch.Tensor) -> torch.Tensor:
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
    """Calls `load_state_dict`, so that the module's hooks run.

    PyTorch skips copying a tensor onto itself, so only the tensors in `loaded` are copied.
    """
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
        _require_matching_keys(model, missing, unused + unexpected)
    return missing, unused + unexpected


def _require_matching_keys(model: torch.nn.Module, missing: list[str], unused: list[str]) -> None:
    """Raises with the wording of `load_state_dict`, since programs search the message for it."""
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
    """Checks that tied names have equal values in the file. Otherwise a load would lose values."""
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
