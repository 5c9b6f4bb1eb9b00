"""The snapshot of a nested state, from which a save goes on in the background."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch.distributed._shard.sharded_tensor import Shard, ShardedTensor
from torch.utils._python_dispatch import is_traceable_wrapper_subclass, transform_subclass

from ..tensors import copy_of, holds_its_values


def staged(state: Any, place: str) -> Any:
    """It is complete on return, since planners and other processes may read it in any way."""
    snapshot = _Snapshot(place)
    snapshot.copy_tensors_in(state)
    result = copy.deepcopy(state, snapshot.copies)
    for device in snapshot.devices:
        torch.cuda.current_stream(device).synchronize()
    return result


class _Snapshot:
    def __init__(self, place: str) -> None:
        self._place = place
        # By the original's `id`, as `deepcopy` takes them.
        self.copies: dict[int, Any] = {}
        self.devices: set[torch.device] = set()

    def copy_tensors_in(self, value: Any) -> None:
        if isinstance(value, torch.Tensor):
            if id(value) not in self.copies:
                self.copies[id(value)] = self._copy(value)
        elif isinstance(value, (Mapping, list, tuple)):
            for part in value.values() if isinstance(value, Mapping) else value:
                self.copy_tensors_in(part)

    def _copy(self, tensor: torch.Tensor) -> torch.Tensor:
        if isinstance(tensor, ShardedTensor):
            return self._copy_of_sharded(tensor)
        if type(tensor) is not torch.Tensor and is_traceable_wrapper_subclass(tensor):
            wrapper: torch.Tensor = transform_subclass(
                tensor.detach(),
                lambda _, inner: self._copy(inner) if torch.is_tensor(inner) else inner,
            )
            return wrapper
        if tensor.is_cuda:
            self.devices.add(tensor.device)
        return copy_of(tensor, self._place) if holds_its_values(tensor) else tensor.detach().clone()

    def _copy_of_sharded(self, tensor: ShardedTensor) -> ShardedTensor:
        result = ShardedTensor.__new__(
            ShardedTensor, tensor.sharding_spec(), tensor.size(), dtype=tensor.dtype
        )
        shards = []
        for shard in tensor.local_shards():
            # A new `Shard` would refuse a tensor on another device than its metadata names.
            copied: Shard = copy.copy(shard)
            copied.tensor = self._copy(shard.tensor)
            shards.append(copied)
        vars(result).update(vars(tensor), _local_shards=shards)
        return result
