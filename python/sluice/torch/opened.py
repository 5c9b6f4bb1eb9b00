"""A file from which tensors are taken one at a time."""

from __future__ import annotations

from typing import Any

import torch

from ..arrays import ArrayFile
from ..errors import Error
from ..requests import FileName, Options
from ..selection import PACKED, picks_of
from .tensors import Device, allocation_failure, tensor_allocator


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
        tensor_allocator(device)
        self._device = "cpu" if device is None else device
        self._options = options
        self._file = ArrayFile(filename)

    def __enter__(self) -> safe_open:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._file.close()

    def keys(self) -> list[str]:
        return list(self._file)

    def offset_keys(self) -> list[str]:
        """In the order in which the tensors are stored."""
        return [name for name, _ in self._file._choose(None, None).arrays()]

    def metadata(self) -> dict[str, str] | None:
        return {key: str(value) for key, value in self._file.attributes.items()} or None

    def get_tensor(self, name: str) -> torch.Tensor:
        return self._load([name], None)[name]

    def get_tensors(self) -> dict[str, torch.Tensor]:
        return self._load(None, None)

    def get_slice(self, name: str) -> TensorSlices:
        return TensorSlices(self, name)

    def _load(
        self, names: list[str] | None, slices: dict[str, Any] | None
    ) -> dict[str, torch.Tensor]:
        # The current stream may be another one at each call.
        allocator = tensor_allocator(self._device)
        return self._file._load(self._file._choose(names, slices), allocator, self._options, True)


class TensorSlices:
    """Indexing it reads just the box around the values that are asked for."""

    def __init__(self, opened: safe_open, name: str) -> None:
        self._opened = opened
        self._name = name
        self._stored = opened._file._find(name)

    def get_shape(self) -> list[int]:
        return self._stored.shape

    def get_dtype(self) -> str:
        return self._stored.safetensors_dtype

    def __getitem__(self, index: Any) -> torch.Tensor:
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
        file, options = self._opened._file, self._opened._options
        whole = file._load(file._choose([self._name], None), tensor_allocator("cpu"), options, True)
        return whole[self._name][index].to(self._opened._device)

    def _box(self, index: Any, parts: tuple[Any, ...]) -> torch.Tensor:
        if any(part is None for part in parts):
            index = tuple(part for part in parts if part is not None)
        picks = picks_of(self._stored, index)
        if any(isinstance(pick, range) and pick.step < 0 for pick in picks):
            raise Error(f"a slice of {self._name!r} cannot have a negative step")
        if self._stored.dtype == PACKED and getattr(picks[-1], "step", 1) != 1:
            raise Error(f"a slice of {self._name!r} must take its 4-bit values in whole bytes")
        box = tuple(slice(one.start, one.stop) if isinstance(one, range) else one for one in picks)
        tensor = self._opened._load([self._name], {self._name: box})[self._name]
        # What a box cannot say is left to PyTorch: steps, and new axes.
        rest = [
            slice(None, None, part.step) if isinstance(part, slice) else part
            for part in parts
            if part is None or part is ... or isinstance(part, slice)
        ]
        return tensor[tuple(rest)].contiguous()
