"""Reads many tensors in the background, and hands them out one at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import torch

from .. import _native
from ..arrays import ArrayFile
from ..errors import Error, require_dict
from ..loading import BackgroundLoad, Choice, batch_sizes
from ..requests import Options
from .tensors import Device, tensor_allocator


class PrefetchLoader:
    """Tensors that are being read in the background. `.safe_open.prefetch` returns it.

    The loader holds each tensor until the tensor is taken. Use the loader in a ``with`` block, or
    call `close`, to free the remaining tensors.
    """

    def __init__(
        self,
        file: ArrayFile,
        plan: Mapping[str, slice | None] | None,
        device: Device,
        options: Options | None,
        *,
        in_plan_order: bool = False,
    ) -> None:
        if plan is not None:
            require_dict("plan", plan)
        rows = {name: index for name, index in (plan or {}).items() if index is not None}
        choice = file._choose(plan, rows)
        allocator = tensor_allocator(device)
        arrays = choice.arrays()
        if plan is not None and in_plan_order:
            arrays = ((name, file._find(name)) for name in plan)
        self._names: list[str] = []
        self._untaken: dict[str, BackgroundLoad] = {}
        try:
            for names in _batches(arrays):
                some = Choice(_native.ChosenArrays(file._opened(), names, False), choice.slices)
                self._untaken.update(dict.fromkeys(names, BackgroundLoad(some, allocator, options)))
                self._names += names
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> PrefetchLoader:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        """Returns the number of tensors, including those that have been taken."""
        return len(self._names)

    def __contains__(self, name: str) -> bool:
        """Returns whether a tensor can still be taken.

        Args:
            name: The name of the tensor.
        """
        return name in self._untaken

    def __iter__(self) -> Iterator[tuple[str, torch.Tensor]]:
        """Takes each remaining tensor in the order of `names`, and yields its name and value."""
        return ((name, self.take(name)) for name in self._names if name in self._untaken)

    def names(self) -> list[str]:
        """Returns the names of all tensors, taken or not, in the order in which they are read."""
        return list(self._names)

    def take(self, name: str) -> torch.Tensor:
        """Blocks until a tensor has arrived, and hands the tensor over to the caller.

        Args:
            name: The name of the tensor. Each tensor can be taken once.

        Returns:
            The tensor, ready for use in the current stream.

        Raises:
            sluice.Error: ``invalid_argument`` if the tensor is not in the plan, has been taken, or
                has been freed by `close`. Tensors are read in batches, so the call also raises a
                failure to read any tensor of the same batch.
        """
        if name not in self._untaken:
            raise Error(f"{name!r} is not in the plan, or has been taken or released")
        tensor: torch.Tensor = self._untaken[name].take(name)
        del self._untaken[name]
        if tensor.is_cuda:
            # The tensor was allocated for the stream of `prefetch`, which may be another stream.
            tensor.record_stream(torch.cuda.current_stream(tensor.device))
        return tensor

    def close(self) -> None:
        """Cancels the remaining reads, and frees the tensors that have not been taken."""
        BackgroundLoad.cancel_all(self._untaken.values())
        self._untaken.clear()


def _batches(arrays: Iterator[tuple[str, _native.StoredArray]]) -> Iterator[list[str]]:
    names: list[str] = []
    limits = batch_sizes()
    size, limit = 0, next(limits)
    for name, stored in arrays:
        names.append(name)
        size += stored.bytes
        if size >= limit:
            yield names
            names, size, limit = [], 0, next(limits)
    if names:
        yield names
