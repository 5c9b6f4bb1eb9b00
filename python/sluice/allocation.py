"""Allocates the arrays that a load returns, and prepares NumPy arrays for a save."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from . import _native
from .errors import Error
from .loading import Allocator
from .memory import Memory, has_distinct_addresses, memory_of, memory_of_dlpack_to_save
from .selection import PACKED

NumpyArray = np.ndarray[Any, Any]


class DeviceArray:
    """A row-major array in CUDA memory, as `load` returns for a GPU.

    The `from_dlpack` function of PyTorch, CuPy or JAX shares the memory without a copy. The memory
    is freed when this object and all arrays that share the memory are gone. The constructor leaves
    the values uninitialized.

    Args:
        dtype: The name of the element type, such as ``"float32"``.
        shape: The extent of each axis.
        device: The number of the CUDA device, or -1 for the current device.

    Raises:
        Error: ``unavailable`` if there is no CUDA driver or device, and ``out_of_memory`` if the
            array does not fit.
    """

    def __init__(self, dtype: str, shape: Sequence[int], device: int) -> None:
        #: The extent of each axis. 4-bit values are stored in pairs, which halves the last extent.
        self.shape = tuple(shape)
        #: The name of the element type.
        self.dtype = dtype
        self._address, self._number, self._exporter = _native.allocate_on_gpu(
            device, self.dtype, self.shape
        )
        #: The device that holds the array, such as ``"cuda:0"``.
        self.device = f"cuda:{self._number}"

    def __dlpack__(self, **request: Any) -> Any:
        """Returns a DLPack capsule that shares the memory and keeps it alive.

        Args:
            **request: The keywords of the DLPack protocol, such as ``stream``.
        """
        return self._exporter.__dlpack__(**request)

    def __dlpack_device__(self) -> tuple[int, int]:
        """Returns DLPack's code for CUDA, which is 2, and the number of the device."""
        return 2, self._number

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype!r}, device={self.device!r})"


def allocator_for(device: object) -> Allocator:
    """Returns the allocator of NumPy arrays for "cpu", or of `DeviceArray` objects for "cuda"."""
    name = str(device)
    if name == "cpu":
        return _ON_HOST
    named = re.fullmatch(r"cuda(?::([0-9]{1,4}))?", name)
    if named is None:
        raise Error(f"unknown device {name!r}; choose from 'cpu', 'cuda' and 'cuda:NUMBER'")
    number = int(named[1] or -1)

    def on_gpu(_name: str, dtype: str, shape: Sequence[int]) -> tuple[Any, int]:
        array = DeviceArray(dtype, shape, number)
        return array, array._address

    return Allocator(on_gpu, "cuda")


@cache
def _numpy_type(name: str) -> np.dtype[Any]:
    if name.startswith(("bfloat", "float8_", "float4_")):
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, name))
    return np.dtype(name)


def type_name_of(dtype: Any) -> str:
    """Returns Sluice's name for a type name, or for a type of NumPy, ml_dtypes or PyTorch."""
    name = str(dtype).removeprefix("torch.")
    try:
        given = (
            _numpy_type(name) if isinstance(dtype, str) or name != str(dtype) else np.dtype(dtype)
        )
    except (AttributeError, TypeError, ValueError):
        raise Error(f"dtype must name a type of numbers, and is {dtype!r}") from None
    if not given.isnative:
        raise Error(f"dtype must have this machine's byte order, and is {dtype!r}")
    _native.element_bytes(given.name)
    return given.name


def _on_host(name: str, dtype: str, shape: Sequence[int]) -> tuple[Any, int]:
    elements = _numpy_type("uint8" if dtype == PACKED else dtype)
    try:
        array = np.empty(shape, elements)
    except (MemoryError, ValueError) as error:
        raise Error(f"no room for {name!r}: {error}", "out_of_memory") from None
    return array, array.__array_interface__["data"][0]


def _unpacked(pairs: NumpyArray) -> NumpyArray:
    """Expands pairs of 4-bit values to one byte per value, as ml_dtypes requires.

    In a file, the first value of a pair is in the low bits of the byte.
    """
    values: NumpyArray = np.stack([pairs & 15, pairs >> 4], axis=-1)
    return values.reshape(*pairs.shape[:-1], 2 * pairs.shape[-1]).view(_numpy_type(PACKED))


_ON_HOST = Allocator(_on_host, unpack=_unpacked)


def memory_to_save(given: Any) -> Memory:
    """Describes an array for a save. An array whose layout cannot be written is copied first."""
    if isinstance(given, (np.generic, int, float, complex, list, tuple)):
        try:
            given = np.asarray(given)
        except ValueError as error:
            raise Error(str(error)) from None
    if not isinstance(given, np.ndarray) and hasattr(given, "__dlpack__"):
        return memory_of_dlpack_to_save(given)
    if not isinstance(given, np.ndarray) or given.itemsize == 0:
        return memory_of(given, is_destination=False)
    if given.dtype.name == PACKED:
        if given.ndim == 0 or given.shape[-1] % 2:
            raise Error("4-bit values are stored in pairs, so their last axis must be even")
        bits = given.view(np.uint8)
        pairs = bits[..., ::2] & 15 | bits[..., 1::2] << 4
        return memory_of(pairs, is_destination=False)._replace(dtype=PACKED)
    strides = [0 if step % given.itemsize else step // given.itemsize for step in given.strides]
    if not given.dtype.isnative or not has_distinct_addresses(given.shape, strides):
        given = given.astype(given.dtype.newbyteorder("="), order="C")
    return memory_of(given, is_destination=False)
