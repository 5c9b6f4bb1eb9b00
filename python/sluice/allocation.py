"""New arrays for a load, and the form in which NumPy's go into a file."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _native
from .errors import Error
from .memory import Memory, has_own_places, memory_of
from .selection import PACKED, Selection

NumpyArray = np.ndarray[Any, Any]
Allocate = Callable[[Selection], tuple[Any, Memory]]


class DeviceArray:
    """An array in a GPU's memory. The `from_dlpack` of PyTorch, CuPy or JAX shares it."""

    def __init__(self, selection: Selection, device: int) -> None:
        self.shape = tuple(selection.shape)
        self.dtype = selection.dtype
        self._address, self._number, self._shown = _native.allocate_on_gpu(
            device, self.dtype, self.shape
        )
        self.device = f"cuda:{self._number}"

    def __dlpack__(self, **request: Any) -> Any:
        return self._shown.__dlpack__(**request)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 2, self._number

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype!r}, device={self.device!r})"


def allocator_for(device: object) -> Allocate:
    name = str(device)
    if name == "cpu":
        return _on_host
    named = re.fullmatch(r"cuda(?::([0-9]{1,4}))?", name)
    if named is None:
        raise Error(f"unknown device {name!r}; choose from 'cpu', 'cuda' and 'cuda:NUMBER'")
    number = int(named[1] or -1)

    def on_gpu(selection: Selection) -> tuple[Any, Memory]:
        array = DeviceArray(selection, number)
        return array, fresh_memory(selection, array._address, "cuda", array)

    return on_gpu


def fresh_memory(selection: Selection, address: int, space: str, owner: object) -> Memory:
    cell_bytes = selection.stored.cell_bytes
    return Memory(address, selection.dtype, selection.shape, None, space, cell_bytes, None, owner)


def _numpy_type(name: str) -> np.dtype[Any]:
    if name.startswith(("bfloat", "float8_", "float4_")):
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, name))
    return np.dtype(name)


def _on_host(selection: Selection) -> tuple[Any, Memory]:
    dtype = _numpy_type("uint8" if selection.dtype == PACKED else selection.dtype)
    try:
        array = np.empty(selection.shape, dtype)
    except (MemoryError, ValueError) as error:
        raise Error(f"no room for {selection.stored.name!r}: {error}", "out_of_memory") from None
    return array, fresh_memory(selection, array.__array_interface__["data"][0], "host", array)


def unpacked(pairs: NumpyArray) -> NumpyArray:
    """ml_dtypes has a byte for each 4-bit value. In a file the first of two has the low bits."""
    values: NumpyArray = np.stack([pairs & 15, pairs >> 4], axis=-1)
    return values.reshape(*pairs.shape[:-1], 2 * pairs.shape[-1]).view(_numpy_type(PACKED))


def memory_to_save(given: Any) -> Memory:
    """An array that cannot go into a file as it lies is copied."""
    if isinstance(given, (np.generic, int, float, complex, list, tuple)):
        try:
            given = np.asarray(given)
        except ValueError as error:
            raise Error(str(error)) from None
    if not isinstance(given, np.ndarray) or given.itemsize == 0:
        return memory_of(given, is_destination=False)
    if given.dtype.name == PACKED:
        if given.ndim == 0 or given.shape[-1] % 2:
            raise Error("4-bit values are stored in pairs, so their last axis must be even")
        bits = given.view(np.uint8)
        pairs = bits[..., ::2] & 15 | bits[..., 1::2] << 4
        return memory_of(pairs, is_destination=False)._replace(dtype=PACKED)
    strides = [0 if step % given.itemsize else step // given.itemsize for step in given.strides]
    if not given.dtype.isnative or not has_own_places(given.shape, strides):
        given = given.astype(given.dtype.newbyteorder("="), order="C")
    return memory_of(given, is_destination=False)
