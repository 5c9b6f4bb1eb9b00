"""Builds and locates `torch.save` zip archives inside a larger file.

PyTorch's reader expects each tensor of a checkpoint to be such an archive.
"""

from __future__ import annotations

import io
import struct
import zipfile
from functools import lru_cache
from typing import IO, Any, NamedTuple

import torch

from ...errors import Error
from ..tensors import type_name

_MAX_AXES = 8
_PLAIN_TYPES = frozenset(
    """bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64
    complex64 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu""".split()
)


def is_plain(tensor: torch.Tensor) -> bool:
    """Returns whether safetensors and `torch.save` store the tensor's values as the same bytes."""
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and type_name(tensor.dtype) in _PLAIN_TYPES
        and tensor.layout == torch.strided
        and not (tensor.is_nested or tensor.is_conj() or tensor.is_neg())
        and tensor.ndim <= _MAX_AXES
        and tensor.numel() > 0
    )


class _RunRecorder:
    """A mock file that records each run of bytes written between two seeks."""

    def __init__(self) -> None:
        self.runs = [bytearray()]

    def write(self, some: bytes) -> int:
        self.runs[-1] += some
        return len(some)

    def seek(self, _offset: int, _whence: int) -> None:
        self.runs.append(bytearray())

    def flush(self) -> None:
        pass


@lru_cache(maxsize=4096)
def frame_of(dtype: torch.dtype, shape: torch.Size) -> tuple[bytes, bytes]:
    """Returns the archive's bytes before and after the values of a non-empty row-major tensor."""
    recorder = _RunRecorder()
    with torch.serialization.skip_data():
        # The tensor's pages are never touched, so they take no physical memory.
        torch.save(torch.empty(shape, dtype=dtype, device="cpu"), recorder)
    head, tail = recorder.runs
    return bytes(head), bytes(tail)


class Located(NamedTuple):
    dtype: torch.dtype
    # The tensor's axes in stored order, outermost first, and their extents.
    axes: list[int]
    shape: list[int]
    offset: int


class _FileRange(io.RawIOBase):
    """A byte range of a file. PyTorch's own class for this seeks the wrong way from the end."""

    def __init__(self, file: IO[bytes], offset: int, size: int) -> None:
        self._file, self._offset, self._size, self._at = file, offset, size, 0

    def seekable(self) -> bool:
        return True

    def seek(self, distance: int, whence: int = io.SEEK_SET) -> int:
        self._at = max((0, self._at, self._size)[whence] + distance, 0)
        return self._at

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._offset + self._at)
        some = self._file.read(max(min(len(buffer), self._size - self._at), 0))
        buffer[: len(some)] = some
        self._at += len(some)
        return len(some)


def locate(file: IO[bytes], offset: int, size: int, title: str) -> Located | None:
    """Finds the values of the one tensor in the archive that occupies these bytes of `file`.

    Returns None unless the values are stored uncompressed and contiguously.
    """
    try:
        found = _locate(_FileRange(file, offset, size))
    except Exception as error:
        raise Error(f"{title} is damaged: {error!r}", "wrong_bytes") from None
    return found and found._replace(offset=offset + found.offset)


def _locate(archive: Any) -> Located | None:
    if not zipfile.is_zipfile(archive):
        return None
    members = zipfile.ZipFile(archive)
    by_name = {one.filename.partition("/")[2]: one for one in members.infolist()}
    values = by_name.get("data/0")
    if values is None or values.compress_type != zipfile.ZIP_STORED or "data/1" in by_name:
        return None
    if "byteorder" in by_name and members.read(by_name["byteorder"]) != b"little":
        return None
    archive.seek(0)
    tensor = torch.load(archive, map_location="meta", weights_only=True)
    if not is_plain(tensor):
        return None
    axes = sorted(range(tensor.ndim), key=tensor.stride, reverse=True)
    first = int(tensor.storage_offset()) * tensor.element_size()
    if not tensor.permute(axes).is_contiguous() or first + tensor.nbytes > values.file_size:
        return None
    # A zip member's header ends with the lengths of the name and the extra field that follow.
    archive.seek(values.header_offset + 26)
    start = sum(struct.unpack("<HH", archive.read(4))) + archive.tell()
    return Located(tensor.dtype, axes, [tensor.shape[axis] for axis in axes], start + first)
