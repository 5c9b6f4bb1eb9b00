"""Reads the tensors of an open file one at a time."""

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
from ..selection import PACKED, axis_indices
from .prefetched import PrefetchLoader
from .read_ahead import Box, ReadAhead
from .tensors import Device, allocation_failure, allocators_on, tensor_allocator

_ALL = slice(None)


class TensorMeta(NamedTuple):
    """A tensor's entry in the header of a safetensors file."""

    #: The type as safetensors spells it, such as ``"F32"``.
    dtype: str
    #: The extent of each axis.
    shape: list[int]
    #: The start and the end of the tensor's bytes, counted from the end of the header.
    data_offsets: tuple[int, int]


class safe_open:
    """Opens a file to read tensors one at a time, like ``safetensors.safe_open``.

    Once three consecutive tensors have been requested in the order of their names, of the numbers
    in their names, or of the file, the following tensors are read ahead in the background.
    Read-ahead holds at most 768 MiB, or a quarter of the GPU's free memory if that is less.

    Use the object in a ``with`` block. Leaving the block frees the tensors that were read ahead,
    and later calls raise `sluice.Error`. Tensors and slices that were returned earlier stay valid.

    Args:
        filename: A file that `sluice.ArrayFile` can open. For a sharded model, its index or its
            folder.
        framework: Must be ``"pt"``, ``"torch"`` or ``"pytorch"``.
        device: The device of the tensors. An integer is the number of a GPU.
        options: How to move the bytes.
        backend: Ignored. It is accepted for compatibility with safetensors.

    Raises:
        sluice.Error: ``io`` if the file cannot be opened, ``wrong_bytes`` if the file is damaged,
            and ``unavailable`` if the device cannot be used.
    """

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
        """Returns the names of the tensors, in sorted order."""
        return list(self._opened().file)

    def offset_keys(self) -> list[str]:
        """Returns the names of the tensors, in the order in which the tensors are stored."""
        return [name for name, _ in self._opened().file._choose(None, None).arrays()]

    def metadata(self) -> dict[str, str] | None:
        """Returns the file's metadata as strings, or None if the file has no metadata."""
        return {key: str(value) for key, value in self._opened().file.attributes.items()} or None

    def get_tensor_meta(self, name: str) -> TensorMeta:
        """Returns a tensor's type, shape and position without reading its values.

        Args:
            name: The name of the tensor.

        Raises:
            sluice.Error: ``invalid_argument`` if the file has no such tensor.
        """
        stored = self._opened().file._find(name)
        start = stored.offset - stored.data_start
        return TensorMeta(stored.safetensors_dtype, stored.shape, (start, start + stored.bytes))

    def get_tensor(self, name: str) -> torch.Tensor:
        """Reads one tensor into new memory, and blocks until its values have arrived.

        Args:
            name: The name of the tensor.

        Raises:
            sluice.Error: As `sluice.load`, and ``replaced`` if the file has been replaced since it
                was opened and the tensor was not read ahead.
        """
        return self._opened().read(name, None)

    def get_tensors(self) -> dict[str, torch.Tensor]:
        """Reads all tensors, with the result, the ordering and the errors of `load_file`."""
        reader = self._opened()
        return reader.load(None, None, reader.allocator())

    def get_slice(self, name: str) -> TensorSlices:
        """Returns an object that reads a part of one tensor when it is indexed.

        Args:
            name: The name of the tensor.

        Raises:
            sluice.Error: ``invalid_argument`` if the file has no such tensor.
        """
        return TensorSlices(self._opened(), name)

    def prefetch(
        self,
        plan: Mapping[str, slice | None] | None = None,
        *,
        device: Device = None,
        threads: int | None = None,
    ) -> PrefetchLoader:
        """Allocates tensors and starts to read them in the background.

        The reads start after the work that is already in the device's current stream.

        Args:
            plan: Maps the name of each tensor to read to a slice of its first axis, or to None for
                the entire tensor. By default, all tensors are read.
            device: The device of the tensors. The default is the device that the file was opened
                for.
            threads: Overrides `sluice.Options.threads`.

        Returns:
            A loader from which each tensor can be taken once.

        Raises:
            sluice.Error: ``invalid_argument`` for an unknown name or an invalid slice, and
                ``out_of_memory`` if the tensors do not fit. The loader raises any failure of a
                read.
        """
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
    """The state that a `safe_open` shares with its slices, which keep the file open."""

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
        allocator, ahead = self.allocator(), self._process_read_ahead()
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
                ahead = self._process_read_ahead()
                if error.kind != "out_of_memory" or ahead is None or not ahead.release():
                    raise

    def stop_reading_ahead(self) -> None:
        ahead, self._ahead = self._process_read_ahead(), None
        if ahead is not None:
            ahead.release()

    def _process_read_ahead(self) -> ReadAhead | None:
        """Starts afresh in a forked child, which cannot finish its parent's requests."""
        if self._process != os.getpid() and self._ahead is not None:
            self._process, self._ahead = os.getpid(), ReadAhead(self.file, self.options)
        return self._ahead


class TensorSlices:
    """One stored tensor, from which indexing reads a part. `.safe_open.get_slice` returns it.

    The object keeps the file open, so it stays usable after the ``with`` block has ended.
    """

    def __init__(self, reader: _Reader, name: str) -> None:
        self._reader = reader
        self._name = name
        self._stored = reader.file._find(name)

    def __reduce__(self) -> tuple[type[TensorSlices], tuple[object, ...]]:
        return TensorSlices, (self._reader, self._name)

    def get_shape(self) -> list[int]:
        """Returns the shape of the entire stored tensor."""
        return self._stored.shape

    def get_dtype(self) -> str:
        """Returns the type as safetensors spells it, such as ``"F32"``."""
        return self._stored.safetensors_dtype

    def __getitem__(self, index: Any) -> torch.Tensor:
        """Reads a part of the tensor into new memory, and blocks until the values have arrived.

        A slice with a step reads the smallest box that contains the selected values. A list of
        indices or a mask reads the entire tensor into host memory first.

        Args:
            index: A PyTorch index. Steps must be positive. An index into a 4-bit tensor must select
                complete bytes.

        Raises:
            sluice.Error: ``invalid_argument`` for an invalid index, and otherwise as
                `.safe_open.get_tensor`.
        """
        if index is ... or (isinstance(index, slice) and index == _ALL and self._stored.shape):
            return self._reader.read(self._name, None)
        parts = index if isinstance(index, tuple) else (index,)
        is_box = not any(isinstance(one, list) or getattr(one, "shape", ()) != () for one in parts)
        try:
            return self._box(index, parts) if is_box else self._gathered(index)
        except (IndexError, TypeError) as error:
            raise Error(f"cannot take {index!r} from {self._name!r}: {error}") from None
        except RuntimeError as error:
            raise allocation_failure(f"a slice of {self._name!r}", error) from None

    def _gathered(self, index: Any) -> torch.Tensor:
        """Applies a list or a mask, by loading the entire tensor on the host."""
        if self._stored.dtype == PACKED:
            raise Error(f"a slice of {self._name!r} must take its 4-bit values in whole bytes")
        whole = self._reader.load([self._name], None, tensor_allocator("cpu"))
        return whole[self._name][index].to(self._reader.device)

    def _box(self, index: Any, parts: tuple[Any, ...]) -> torch.Tensor:
        if any(part is None for part in parts):
            index = tuple(part for part in parts if part is not None)
        picks = axis_indices(self._stored, index)
        if any(isinstance(pick, range) and pick.step < 0 for pick in picks):
            raise Error(f"a slice of {self._name!r} cannot have a negative step")
        if self._stored.dtype == PACKED and getattr(picks[-1], "step", 1) != 1:
            raise Error(f"a slice of {self._name!r} must take its 4-bit values in whole bytes")
        box: Any = tuple(
            slice(one.start, one.stop) if isinstance(one, range) else one for one in picks
        )
        is_whole = box == tuple(slice(0, extent) for extent in self._stored.shape)
        tensor = self._reader.read(self._name, None if is_whole else box)
        # PyTorch applies what a box cannot express: steps and new axes.
        rest = [
            slice(None, None, part.step) if isinstance(part, slice) else part
            for part in parts
            if part is None or part is ... or isinstance(part, slice)
        ]
        return tensor[tuple(rest)].contiguous()
