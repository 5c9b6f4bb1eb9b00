"""Converts a NumPy index or a `Shard` into an index box of a stored array."""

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
    """One rank's part of an array that is split as by ``torch.chunk``. Use it in ``slices``.

    Each rank gets ``ceil(extent / ranks)`` indices along `dim`, until none are left. For example,
    an extent of 5 on 4 ranks gives parts of 2, 2, 1 and 0 indices. A load raises `Error` with the
    kind ``invalid_argument`` if `dim` or `rank` is out of range.
    """

    #: The axis to split. A negative number counts from the last axis.
    dim: int
    #: The part to take, from 0 to ``ranks - 1``.
    rank: int
    #: The number of parts.
    ranks: int


class Selection(NamedTuple):
    stored: _native.StoredArray
    dtype: str
    # The shape of the result in elements, without the axes that an integer index has dropped.
    shape: Sequence[int]
    # The first index of the box, counted in values. None means the entire array.
    start: list[int] | None = None
    dropped_axes: Sequence[int] = ()


def select(stored: _native.StoredArray, index: Any = None) -> Selection:
    """`index` is a `Shard`, or is made of integers, `...` and slices without a step."""
    dtype = stored.dtype
    if index is None and dtype != PACKED:
        return Selection(stored, dtype, stored.shape)
    picks = axis_indices(stored, ... if index is None else index)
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


def axis_indices(stored: _native.StoredArray, index: Any) -> list[int | range]:
    """Returns the integer or the range that `index` selects on each axis."""
    shape = stored.shape
    try:
        if isinstance(index, Shard):
            return _axis_indices_of_shard(shape, index)
        parts = list(index) if isinstance(index, tuple) else [index]
        rest = next((at for at, part in enumerate(parts) if part is ...), len(parts))
        parts[rest : rest + 1] = []
        if len(parts) > len(shape):
            raise IndexError("it has too many parts")
        parts[rest:rest] = [slice(None)] * (len(shape) - len(parts))
        return [_axis_index(extent, part) for extent, part in zip(shape, parts)]
    except (IndexError, TypeError, ValueError) as error:
        raise Error(
            f"cannot take {index!r} from {stored.name!r}, of the shape {tuple(shape)}: {error}"
        ) from None


def _axis_index(extent: int, part: Any) -> int | range:
    if isinstance(part, slice):
        return range(extent)[part]
    # NumPy treats these as masks and index lists, which do not select a box.
    is_mask = isinstance(part, bool) or "bool" in str(getattr(part, "dtype", ""))
    if is_mask or len(getattr(part, "shape", ())) > 0:
        raise TypeError("only integers, slices and one ... can be its parts")
    return range(extent)[operator.index(part)]


def _axis_indices_of_shard(shape: list[int], shard: Shard) -> list[int | range]:
    if not 0 <= shard.rank < shard.ranks:
        raise ValueError("there is no such rank")
    if not -len(shape) <= shard.dim < len(shape):
        raise ValueError("there is no such dimension")
    size = -(-shape[shard.dim] // shard.ranks)
    picks: list[int | range] = [range(extent) for extent in shape]
    picks[shard.dim] = range(shape[shard.dim])[shard.rank * size : (shard.rank + 1) * size]
    return picks
