"""A file from which tensors are taken one at a time."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from ..arrays import ArrayFile
from ..errors import Error
from ..loading import Allocator
from ..requests import FileName, Options, native_options
from ..selection import PACKED, picks_of
from .prefetched import PrefetchLoader
from .read_ahead import Box, ReadAhead
from .tensors import Device, allocation_failure, allocators_on, tensor_allocator

_ALL = slice(None)


class TensorMeta(NamedTuple):
    """A tensor's entry in the header of a safetensors file."""

    dtype: str
    shape: list[int]
    data_offsets: tuple[int, int]


class safe_open:
    """As `safetensors.safe_open`, also for an index or a model's folder. `backend` is ignored."""

    def __init__(
        self,
        filename: FileName,
        framework: str = "pt",
        device: Device = "cpu",
        *,
        options: Options | None = None,
        backend: str | None = None,
    ) -> None:
        if framework not in ("pt", "torch", "pytorch"):
            raise Error(f"the framework must be 'pt', and is {framework!r}; see sluice.ArrayFile")
        native_options(options)
        file = ArrayFile(filename)
        self._name = file.name
        self._reader: _Reader | None = _Reader(file, "cpu" if device is None else device, options)

    def __enter__(self) -> safe_open:
        return self

    def __exit__(self, *_exception: object) -> None:
        if self._reader is not None:
            self._reader.stop_reading_ahead()
        self._reader = None

    def keys(self) -> list[str]:
        return list(self._opened().file)

    def offset_keys(self) -> list[str]:
        """In the order in which the tensors are stored."""
        return [name for name, _ in self._opened().file._choose(None, None).arrays()]

    def metadata(self) -> dict[str, str] | None:
        return {key: str(value) for key, value in self._opened().file.attributes.items()} or None

    def get_tensor_meta(self, name: str) -> TensorMeta:
        stored = self._opened().file._find(name)
        start = stored.offset - stored.data_start
        return TensorMeta(stored.safetensors_dtype, stored.shape, (start, start + stored.bytes))

    def get_tensor(self, name: str) -> torch.Tensor:
        return self._opened().read(name, None)

    def get_tensors(self) -> dict[str, torch.Tensor]:
        reader = self._opened()
        return reader.load(None, None, reader.allocator())

    def get_slice(self, name: str) -> TensorSlices:
        return TensorSlices(self._opened(), name)

    def prefetch(
        self,
        plan: Mapping[str, slice | None] | None = None,
        *,
        device: Device = None,
        threads: int | None = None,
    ) -> PrefetchLoader:
        """Starts to load all tensors, or those of the plan: each whole, or a slice of its rows."""
        reader = self._opened()
        options = reader.options
        if threads is not None:
            options = replace(options or Options(), threads=threads)
        return PrefetchLoader(
            reader.file, plan, reader.device if device is None else device, options
        )

    def _opened(self) -> _Reader:
        reader = self._reader
        if reader is None:
            raise Error(f"{self._name} has been closed")
        return reader


class _Reader:
    """What a `safe_open` shares with its slices, which keep the file open."""

    def __init__(self, file: ArrayFile, device: Device, options: Options | None) -> None:
        self.file = file
        self.device = device
        self.options = options
        self.allocator = allocators_on(device)
        self._process = os.getpid()
        self._ahead: ReadAhead | None = ReadAhead(file, options)

    def __reduce__(self) -> tuple[type[_Reader], tuple[object, ...]]:
        return _Reader, (self.file, self.device, self.options)

    def read(self, name: str, box: Box) -> torch.Tensor:
        allocator, ahead = self.allocator(), self._own_read_ahead()
        if ahead is not None and isinstance(name, str):
            tensor = ahead.take(name, box, allocator)
            if tensor is not None:
                return tensor
        tensor = self.load([name], None if box is None else {name: box}, allocator)[name]
        if ahead is not None:
            ahead.has_read(name, box, tensor.nbytes, allocator)
        return tensor

    def load(
        self, names: list[str] | None, slices: dict[str, Any] | None, allocator: Allocator
    ) -> dict[str, torch.Tensor]:
        while True:
            try:
                choice = self.file._choose(names, slices)
                return self.file._load(choice, allocator, self.options, True)
            except Error as error:
                ahead = self._own_read_ahead()
                if error.kind != "out_of_memory" or ahead is None or not ahead.release():
                    raise

    def stop_reading_ahead(self) -> None:
        ahead, self._ahead = self._own_read_ahead(), None
        if ahead is not None:
            ahead.release()

    def _own_read_ahead(self) -> ReadAhead | None:
        """A forked child cannot finish its parent's requests."""
        if self._process != os.getpid() and self._ahead is not None:
            self._process, self._ahead = os.getpid(), ReadAhead(self.file, self.options)
        return self._ahead


class TensorSlices:
    """Indexing it reads just the box around the values that are asked for."""

    def __init__(self, reader: _Reader, name: str) -> None:
        self._reader = reader
        self._name = name
        self._stored = reader.file._find(name)

    def __reduce__(self) -> tuple[type[TensorSlices], tuple[object, ...]]:
        return TensorSlices, (self._reader, self._name)

    def get_shape(self) -> list[int]:
        return self._stored.shape

    def get_dtype(self) -> str:
        return self._stored.safetensors_dtype

    def __getitem__(self, index: Any) -> torch.Tensor:
        if index is ... or (isinstance(index, slice) and index == _ALL and self._stored.shape):
            return self._reader.read(self._name, None)
        parts = index if isinstance(index, tuple) else (index,)
        is_box = not any(isinstance(one, list) or getattr(one, "shape", ()) != () for one in parts)
        try:
            return self._box(index, parts) if is_box else self._picked(index)
        except (IndexError, TypeError) as error:
            raise Error(f"cannot take {index!r} from {self._name!r}: {error}") from None
        except RuntimeError as error:
            raise allocation_failure(f"a slice of {self._name!r}", error) from None

    def _picked(self, index: Any) -> torch.Tensor:
        """A list or a mask picks from all of the tensor, on the host."""
        if self._stored.dtype == PACKED:
            raise Error(f"a slice of {self._name!r} must take its 4-bit values in whole bytes")
        whole = self._reader.load([self._name], None, tensor_allocator("cpu"))
        return whole[self._name][index].to(self._reader.device)

    def _box(self, index: Any, parts: tuple[Any, ...]) -> torch.Tensor:
        if any(part is None for part in parts):
            index = tuple(part for part in parts if part is not None)
        picks = picks_of(self._stored, index)
        if any(isinstance(pick, range) and pick.step < 0 for pick in picks):
            raise Error(f"a slice of {self._name!r} cannot have a negative step")
        if self._stored.dtype == PACKED and getattr(picks[-1], "step", 1) != 1:
            raise Error(f"a slice of {self._name!r} must take its 4-bit values in whole bytes")
        box: Any = tuple(
            slice(one.start, one.stop) if isinstance(one, range) else one for one in picks
        )
        is_whole = box == tuple(slice(0, extent) for extent in self._stored.shape)
        tensor = self._reader.read(self._name, None if is_whole else box)
        # What a box cannot say is left to PyTorch: steps, and new axes.
        rest = [
            slice(None, None, part.step) if isinstance(part, slice) else part
            for part in parts
            if part is None or part is ... or isinstance(part, slice)
        ]
        return tensor[tuple(rest)].contiguous()
