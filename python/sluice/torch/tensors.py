"""Describes tensors as `Memory`, with PyTorch's current streams, and allocates new tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, TypeAlias

import torch

from ..errors import Error
from ..loading import Allocator
from ..memory import Memory, Stream, has_distinct_addresses, span_in_elements, normalized_strides
from ..selection import PACKED

Device: TypeAlias = "str | int | torch.device | None"

GPU_SPACE = "hip" if torch.version.hip else "cuda"
_PACKED_IN_TORCH = f"{PACKED}_x2"


@cache
def type_name(dtype: torch.dtype) -> str:
    name = str(dtype).removeprefix("torch.")
    return PACKED if name == _PACKED_IN_TORCH else name


def _current_stream(device: torch.device | None) -> Stream:
    stream = torch.cuda.current_stream(device)
    return GPU_SPACE, stream.cuda_stream, stream.device_index


def is_pinned(tensor: torch.Tensor) -> bool:
    """Returns whether this is pinned host memory, which a non-blocking copy may still be using."""
    return bool(not tensor.is_cuda and torch.cuda.is_initialized() and tensor.is_pinned())


def has_plain_storage(tensor: torch.Tensor) -> bool:
    """Returns whether each value is stored unmodified, at its own address in CPU or GPU memory."""
    return (
        type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and tensor.layout == torch.strided
        and tensor.device.type in ("cpu", "cuda")
        and not (tensor.is_quantized or tensor.is_nested or tensor.is_conj() or tensor.is_neg())
        and (tensor.is_contiguous() or has_distinct_addresses(tensor.shape, tensor.stride()))
    )


def require_plain(tensor: torch.Tensor) -> None:
    if not isinstance(tensor, torch.Tensor):
        raise Error(f"{type(tensor).__name__} is no tensor")
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
        raise Error("a sparse, quantized or nested tensor is no plain array")
    if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta:
        raise Error("a lazy or meta tensor has no memory yet")
    if tensor.device.type not in ("cpu", "cuda"):
        raise Error(f"Sluice cannot reach the device {tensor.device}", "unavailable")
    # A wrapper such as DTensor has a shape but no memory, and sharding can free a tensor's storage.
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise Error(f"a {type(tensor).__name__} does not hold its values itself")
    try:
        held = tensor.untyped_storage().nbytes() // tensor.element_size() - tensor.storage_offset()
    except RuntimeError as error:
        raise Error(f"the tensor has no memory: {error}") from None
    if tensor.numel() > 0 and span_in_elements(tensor.shape, tensor.stride()) > held:
        raise Error("the tensor's memory has been released")


def memory_of_tensor(tensor: torch.Tensor, *, is_destination: bool) -> Memory:
    require_plain(tensor)
    if tensor.is_conj() or tensor.is_neg():
        raise Error("the tensor's memory has the conjugates or negatives of its values")
    if is_destination and not tensor.is_inference():
        torch.autograd.graph.increment_version(tensor)
    return _memory_of_plain(tensor)


def _memory_of_plain(tensor: torch.Tensor) -> Memory:
    stream = None
    if tensor.is_cuda:
        stream = _current_stream(tensor.device)
    elif is_pinned(tensor):
        stream = _current_stream(None)
    return Memory(
        tensor.data_ptr(),
        type_name(tensor.dtype),
        tuple(tensor.shape),
        normalized_strides(tensor.shape, tensor.stride()),
        GPU_SPACE if tensor.is_cuda else "host",
        tensor.element_size(),
        stream,
        # Hold the storage and not the tensor, since assigning to `tensor.data` frees the memory.
        tensor.untyped_storage(),
    )


def tensor_memory_to_save(tensor: torch.Tensor) -> Memory:
    require_plain(tensor)
    try:
        tensor = tensor.detach().resolve_conj().resolve_neg()
        if not has_distinct_addresses(tensor.shape, tensor.stride()):
            tensor = tensor.contiguous()
    except RuntimeError as error:
        raise allocation_failure("a plain copy of it", error) from None
    return _memory_of_plain(tensor)


def memory_of_snapshot(tensor: torch.Tensor, copy: torch.Tensor) -> Memory:
    """Describes `copy`, which is complete once the work queued in the stream of `tensor` ends."""
    memory = _memory_of_plain(copy)
    return memory._replace(stream=_current_stream(tensor.device)) if tensor.is_cuda else memory


@lru_cache(maxsize=256)
def _type_and_strides(name: str, *shape: int) -> tuple[torch.dtype | None, tuple[int, ...]]:
    dtype = getattr(torch, _PACKED_IN_TORCH if name == PACKED else name, None)
    extents = [max(extent, 1) for extent in shape]
    return dtype, tuple(math.prod(extents[axis + 1 :]) for axis in range(len(shape)))


def _device_of(given: str | int | torch.device) -> torch.device:
    return torch.device("cuda", given) if isinstance(given, int) else torch.device(given)


def tensor_allocator(given: Device) -> Allocator:
    given = "cpu" if given is None else given
    try:
        device = _device_of(given)
        stream = _current_stream(device) if device.type == "cuda" else None
    except (AssertionError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"PyTorch cannot use the device {given!r}: {error}", "unavailable") from None
    if device.type not in ("cpu", "cuda"):
        raise Error(f"Sluice cannot reach the device {device}", "unavailable")

    def make(name: str, stored: str, shape: Sequence[int]) -> tuple[Any, int]:
        dtype, strides = _type_and_strides(stored, *shape)
        if dtype is None:
            raise Error(f"{name!r} is {stored}, which this PyTorch lacks")
        try:
            # `torch.empty_strided` takes a third less time than `torch.empty`.
            tensor = torch.empty_strided(shape, strides, dtype=dtype, device=device)
        except RuntimeError as error:
            raise allocation_failure(repr(name), error) from None
        return tensor, tensor.data_ptr()

    return Allocator(make, "host" if stream is None else GPU_SPACE, stream)


def allocators_on(given: Device) -> Callable[[], Allocator]:
    """Returns a function that gives the allocator for the current state of PyTorch.

    The function returns the same object as long as the device, the stream and the inference mode
    stay the same.
    """
    tensor_allocator(given)
    device = _device_of("cpu" if given is None else given)
    allocator_in = lru_cache(maxsize=8)(lambda *_state: tensor_allocator(device))
    if device.type == "cpu":
        return lambda: allocator_in(torch.is_inference_mode_enabled())
    named = device.index

    def current() -> Allocator:
        index = torch.cuda.current_device() if named is None else named
        # `torch.cuda.current_stream` would add half the time that a small tensor's copy takes.
        stream = torch._C._cuda_getCurrentRawStream(index)
        return allocator_in(torch.is_inference_mode_enabled(), index, stream)

    return current


def spare_bytes(allocator: Allocator, enough: int) -> int:
    """Returns how many bytes the allocator could still allocate, capped at `enough`."""
    if allocator.stream is None:
        return enough
    device = allocator.stream[2]
    free, total = torch.cuda.mem_get_info(device)
    allowed = int(total * torch.cuda.get_per_process_memory_fraction(device))
    if min(free, allowed - (total - free)) >= enough:
        return enough
    used = torch.cuda.memory_allocated(device)
    return int(min(free + torch.cuda.memory_reserved(device) - used, allowed - used, enough))


def allocation_failure(what: str, error: RuntimeError) -> Error:
    kind = "out_of_memory" if "memory" in str(error) else "runtime"
    return Error(f"cannot allocate {what}: {error}", kind)
