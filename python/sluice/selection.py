"""Turns an index, as NumPy has it, into a box of a stored array."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from . import _native
from .errors import Error

PACKED = "float4_e2m1fn"


@dataclass(frozen=True)
class Shard:
    """The part of `rank`, when the dimension `dim` is cut for `ranks` as by `torch.chunk`."""

    dim: int
    rank: int
    ranks: int


class Selection(NamedTuple):
    stored: _native.StoredArray
    dtype: str
    # Of the result, in elements. It lacks the axes that an integer has picked from.
    shape: Sequence[int]
    # The box, in values. None means all of the array.
    start: list[int] | None = None
    dropped_axes: Sequence[int] = ()


def select(stored: _native.StoredArray, index: Any = None) -> Selection:
    """`index` is a `Shard`, or made of integers, `...` and slices with no step."""
    dtype = stored.dtype
    if index is None and dtype != PACKED:
        return Selection(stored, dtype, stored.shape)
    picks = picks_of(stored, ... if index is None else index)
    if any(isinstance(pick, range) and pick.step != 1 for pick in picks):
        raise Error(f"a slice of {stored.name!r} cannot have a step")
    start = [pick.start if isinstance(pick, range) else pick for pick in picks]
    shape = [len(pick) for pick in picks if isinstance(pick, range)]
    if dtype == PACKED:
        if not picks or not isinstance(picks[-1], range) or start[-1] % 2 or shape[-1] % 2:
            raise Error(f"a slice of {stored.name!r} must take its 4-bit values in whole bytes")
        shape[-1] //= 2
    dropped = [axis for axis, pick in enumerate(picks) if not isinstance(pick, range)]
    return Selection(stored, dtype, shape, start, dropped)


def picks_of(stored: _native.StoredArray, index: Any) -> list[int | range]:
    """What the index takes from each axis."""
    shape = stored.shape
    try:
        if isinstance(index, Shard):
            return _picks_of_shard(shape, index)
        parts = list(index) if isinstance(index, tuple) else [index]
        rest = next((at for at, part in enumerate(parts) if part is ...), len(parts))
        parts[rest : rest + 1] = []
        if len(parts) > len(shape):
            raise IndexError("it has too many parts")
        parts[rest:rest] = [slice(None)] * (len(shape) - len(parts))
        return [_pick(extent, part) for extent, part in zip(shape, parts)]
    except (IndexError, TypeError, ValueError) as error:
        raise Error(
            f"cannot take {index!r} from {stored.name!r}, of the shape {tuple(shape)}: {error}"
        ) from None


def _pick(extent: int, part: Any) -> int | range:
    if isinstance(part, slice):
        return range(extent)[part]
    # NumPy takes these for masks and lists, which are no boxes.
    is_mask = isinstance(part, bool) or "bool" in str(getattr(part, "dtype", ""))
    if is_mask or len(getattr(part, "shape", ())) > 0:
        raise TypeError("only integers, slices and one ... can be its parts")
    return range(extent)[operator.index(part)]


def _picks_of_shard(shape: list[int], shard: Shard) -> list[int | range]:
    if not 0 <= shard.rank < shard.ranks:
        raise ValueError("there is no such rank")
    if not -len(shape) <= shard.dim < len(shape):
        raise ValueError("there is no such dimension")
    size = -(-shape[shard.dim] // shard.ranks)
    picks: list[int | range] = [range(extent) for extent in shape]
    picks[shard.dim] = range(shape[shard.dim])[shard.rank * size : (shard.rank + 1) * size]
    return picks
