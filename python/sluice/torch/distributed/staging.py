"""Takes the snapshot of a nested state dict, so that a save can continue in the background."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.distributed._shard.sharded_tensor import Shard, ShardedTensor
from torch.utils._python_dispatch import is_traceable_wrapper_subclass, transform_subclass

from ..snapshots import Snapshot
from ..tensors import has_plain_storage


def staged(state: Any, place: str) -> Any:
    """Returns a deep copy of `state`, with the copies of GPU tensors in `place`.

    The copies are complete on return, since planners and other processes may read them without
    following any stream.
    """
    tensors = {id(tensor): tensor for tensor in _tensors_in(state)}

    def parts() -> Iterator[torch.Tensor]:
        return (part for tensor in tensors.values() for part in _parts_of(tensor))

    with Snapshot(lambda: filter(has_plain_storage, parts()), place) as snapshot:
        # Keyed by the `id` of the original tensor, as the memo of `deepcopy` is.
        copies = {key: _copy(tensor, snapshot) for key, tensor in tensors.items()}
    result = copy.deepcopy(state, copies)
    for device in {part.get_device() for part in parts() if part.is_cuda}:
        torch.cuda.current_stream(device).synchronize()
    return result


def _tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (Mapping, list, tuple)):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors_in(part)


def _is_wrapper(tensor: torch.Tensor) -> bool:
    return type(tensor) is not torch.Tensor and is_traceable_wrapper_subclass(tensor)


def _parts_of(tensor: Any) -> Iterator[torch.Tensor]:
    """Yields the plain tensors that hold this rank's values of `tensor`."""
    if isinstance(tensor, ShardedTensor):
        inner = [shard.tensor for shard in tensor.local_shards()]
    elif _is_wrapper(tensor):
        inner = [getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]]
    else:
        yield tensor
        return
    for one in inner:
        if torch.is_tensor(one):
            yield from _parts_of(one)


def _copy(tensor: torch.Tensor, snapshot: Snapshot) -> torch.Tensor:
    if isinstance(tensor, ShardedTensor):
        return _copy_of_sharded(tensor, snapshot)
    if _is_wrapper(tensor):
        wrapper: torch.Tensor = transform_subclass(
            tensor.detach(),
            lambda _, inner: _copy(inner, snapshot) if torch.is_tensor(inner) else inner,
        )
        return wrapper
    return snapshot.copy_of(tensor) if has_plain_storage(tensor) else tensor.detach().clone()


def _copy_of_sharded(tensor: ShardedTensor, snapshot: Snapshot) -> ShardedTensor:
    result = ShardedTensor.__new__(
        ShardedTensor, tensor.sharding_spec(), tensor.size(), dtype=tensor.dtype
    )
    shards = []
    for shard in tensor.local_shards():
        # The constructor of `Shard` would reject a tensor that is not on the metadata's device.
        copied: Shard = copy.copy(shard)
        copied.tensor = _copy(shard.tensor, snapshot)
        shards.append(copied)
    vars(result).update(vars(tensor), _local_shards=shards)
    return result
