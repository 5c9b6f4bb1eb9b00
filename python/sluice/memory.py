"""Finds the address and layout of a Python array, and the stream that may still be using it."""

from __future__ import annotations

import math
import sys
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _native
from .errors import Error

# A stream is the name of a device memory space, a stream handle and a device number.
Stream = tuple[str, int, int]

# Maps a DLPack device type to its memory space and the handle of its legacy default stream.
_DLPACK_DEVICES = {
    1: ("host", None),
    2: ("cuda", 1),
    3: ("host", None),
    10: ("hip", 0),
    11: ("host", None),
    13: ("cuda-managed", 1),
}


class Memory(NamedTuple):
    """An array in memory. Shape and strides count elements; two 4-bit values form one element."""

    address: int
    dtype: str
    shape: Sequence[int]
    # None means row-major, with no gaps.
    strides: Sequence[int] | None
    space: str
    element_bytes: int
    stream: Stream | None
    owner: object

    @property
    def layout(self) -> tuple[int, str, Sequence[int], Sequence[int] | None, str]:
        return self[:5]

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * self.element_bytes

    def all_strides(self) -> list[int]:
        if self.strides is not None:
            return list(self.strides)
        return [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]

    def part(self, axis: int, first: int, count: int) -> Memory:
        strides = self.all_strides()
        return self._replace(
            address=self.address + first * strides[axis] * self.element_bytes,
            shape=[*self.shape[:axis], count, *self.shape[axis + 1 :]],
            strides=strides,
        )


def streams_of(memories: Iterable[Memory]) -> list[Stream]:
    return list({memory.stream for memory in memories if memory.stream is not None})


def span_in_elements(shape: Sequence[int], strides: Sequence[int]) -> int:
    """Returns the number of elements from the first element to the last, including any gaps."""
    return 1 + sum((extent - 1) * stride for extent, stride in zip(shape, strides))


def overlaps(memories: Mapping[str, Memory]) -> Iterator[tuple[str, str]]:
    """Yields pairs of names whose arrays share memory.

    Removing the second array of each pair leaves no overlap. Arrays with gaps may interleave, so
    only their first element is compared.
    """
    ranges = []
    for number, (key, memory) in enumerate(memories.items()):
        reach = span_in_elements(memory.shape, memory.strides or ())
        size = (
            memory.bytes if reach * memory.element_bytes <= memory.bytes else memory.element_bytes
        )
        if memory.bytes > 0:
            ranges.append((memory.address, number, memory.address + size, key))
    kept: tuple[int, str] | None = None
    for start, _, end, key in sorted(ranges):
        if kept is not None and start < kept[0]:
            yield kept[1], key
        else:
            kept = end, key


def normalized_strides(shape: Sequence[int], strides: Sequence[int]) -> list[int] | None:
    """Returns the strides for a `Memory`, which are None for a contiguous row-major array.

    The stride of an axis with one element is arbitrary, and is ignored.
    """
    count = 1
    for extent, stride in zip(reversed(shape), reversed(strides)):
        if extent != 1 and stride != count and 0 not in shape:
            return [1 if extent == 1 else stride for extent, stride in zip(shape, strides)]
        count *= extent
    return None


def has_distinct_addresses(shape: Sequence[int], strides: Sequence[int] | None) -> bool:
    """Returns whether the strides are positive and give each element a distinct address."""
    reach = 1
    for stride, extent in sorted(zip(strides or (), shape)):
        if extent > 1 and stride < reach:
            return False
        reach += stride * (extent - 1)
    return True


def is_tensor(given: object) -> bool:
    """Does not import PyTorch, since a program that has a tensor has already imported it."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(given, torch.Tensor)


def memory_of(given: Any, *, is_destination: bool) -> Memory:
    """Describes a NumPy array, a PyTorch tensor, or any other buffer or DLPack object."""
    if is_tensor(given):
        from .torch.tensors import memory_of_tensor

        memory, is_writable = memory_of_tensor(given, is_destination=is_destination), True
    elif isinstance(given, np.ndarray):
        memory, is_writable = _of_numpy(given), given.flags.writeable
    elif hasattr(given, "__dlpack__"):
        memory, is_writable = _of_dlpack(given)
    else:
        array = _array_of_buffer(given)
        memory, is_writable = _of_numpy(array), array.flags.writeable
    if is_destination and not is_writable:
        raise Error(f"the destination, of the type {type(given).__name__}, is read-only")
    if not has_distinct_addresses(memory.shape, memory.strides):
        raise Error("the array's strides are negative or make it overlap itself; use a copy of it")
    return memory


def memory_of_dlpack_to_save(given: Any) -> Memory:
    """Describes a DLPack object. A reversed or broadcast array is first copied on its device."""
    memory, _ = _of_dlpack(given)
    if has_distinct_addresses(memory.shape, memory.strides):
        return memory
    if memory.space != "host":
        return memory_of(given.copy() if hasattr(given, "copy") else given, is_destination=False)
    size = memory.element_bytes
    # NumPy lacks some of DLPack's types, so it copies the elements as raw bytes.
    interface = {
        "version": 3,
        "data": (memory.address, True),
        "typestr": f"|V{size}",
        "shape": tuple(memory.shape),
        "strides": tuple(size * stride for stride in memory.all_strides()),
    }
    copy = np.array(types.SimpleNamespace(__array_interface__=interface), order="C")
    return _of_numpy(copy)._replace(dtype=memory.dtype)


def _of_numpy(array: np.ndarray[Any, Any]) -> Memory:
    if array.dtype.hasobject or array.itemsize == 0:
        raise Error(f"an array of {array.dtype} does not hold its values itself")
    if hasattr(array, "mask"):
        raise Error("a masked array would lose its mask; pass its data and its mask apart")
    byte_strides = zip(array.shape, array.strides)
    if any(extent > 1 and stride % array.itemsize for extent, stride in byte_strides):
        raise Error("the array is not contiguous, and its strides are no whole values")
    strides = normalized_strides(
        array.shape, [stride // array.itemsize for stride in array.strides]
    )
    name = array.dtype.name
    # These types have the name of a stored type but another representation, so must not match it.
    if not array.dtype.isnative:
        name = f"{name} in the other byte order"
    elif name == "float4_e2m1fn":
        name = f"{name} with a byte for each value"
    address = array.__array_interface__["data"][0]
    return Memory(address, name, array.shape, strides, "host", array.itemsize, None, array)


def _array_of_buffer(given: Any) -> np.ndarray[Any, Any]:
    try:
        # While the memoryview lives, the object can be neither resized nor closed.
        return np.asarray(memoryview(given))
    except (TypeError, ValueError, BufferError, NotImplementedError) as error:
        raise Error(f"{type(given).__name__} gives neither a buffer nor DLPack: {error}") from None


def _of_dlpack(given: Any) -> tuple[Memory, bool]:
    try:
        kind, number = given.__dlpack_device__()
        if kind not in _DLPACK_DEVICES:
            raise Error(f"Sluice cannot reach DLPack's device type {int(kind)}", "unavailable")
        space, handle = _DLPACK_DEVICES[kind]
        # The producer makes the stream `handle` wait for the producer's current stream.
        try:
            capsule = given.__dlpack__(stream=handle, max_version=(1, 1), copy=False)
        except TypeError:
            capsule = given.__dlpack__(stream=handle)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"{type(given).__name__} refuses to show its memory: {error}") from error
    array = _native.DlpackArray(capsule)
    if array.element_bits % 8:
        raise Error(f"values of {array.element_bits} bits are no whole bytes")
    stream = None if handle is None else (space.removesuffix("-managed"), handle, number)
    if space == "cuda" and 0 not in array.shape:
        # CuPy reports CUDA for all GPU-accessible memory, such as system memory on Grace Hopper.
        space = _native.space_of(array.address)
    memory = Memory(
        array.address,
        array.dtype,
        array.shape,
        normalized_strides(array.shape, array.strides),
        space,
        array.element_bits // 8,
        stream,
        array,
    )
    # JAX's arrays are immutable, though their capsules do not say so.
    return memory, array.is_writable and not type(given).__module__.startswith("jax")
