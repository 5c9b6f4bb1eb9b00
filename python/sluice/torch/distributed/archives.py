"""PyTorch's reader takes each tensor from a zip archive of `torch.save`, within a larger file."""

from __future__ import annotations

import io
import struct
import zipfile
from functools import lru_cache
from typing import IO, Any, NamedTuple

import torch

from ...errors import Error
from ..tensors import type_name

_MOST_AXES = 8
_PLAIN_TYPES = frozenset(
    """bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64
    complex64 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu""".split()
)


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether safetensors holds its values just as such an archive does."""
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and type_name(tensor.dtype) in _PLAIN_TYPES
        and tensor.layout == torch.strided
        and not (tensor.is_nested or tensor.is_conj() or tensor.is_neg())
        and tensor.ndim <= _MOST_AXES
        and tensor.numel() > 0
    )


class _Hollow:
    """A file that keeps the runs of bytes between its seeks."""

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
    """The bytes of such an archive before and behind the row-major values, of which it has some."""
    hollow = _Hollow()
    with torch.serialization.skip_data():
        # Its memory is never touched, and so takes no room.
        torch.save(torch.empty(shape, dtype=dtype, device="cpu"), hollow)
    head, tail = hollow.runs
    return bytes(head), bytes(tail)


class Located(NamedTuple):
    dtype: torch.dtype
    # The tensor's axes, from the outermost in the archive on, and their extents.
    axes: list[int]
    shape: list[int]
    offset: int


class _Stretch(io.RawIOBase):
    """A part of a file. PyTorch's own class for that seeks the wrong way from its end."""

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
    """Where the one tensor of the archive in those bytes lies in the file.

    None unless the values are there as they are, with no gap.
    """
    try:
        found = _locate(_Stretch(file, offset, size))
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
    # A member's header ends with the lengths of two texts that follow it.
    archive.seek(values.header_offset + 26)
    start = sum(struct.unpack("<HH", archive.read(4))) + archive.tell()
    return Located(tensor.dtype, axes, [tensor.shape[axis] for axis in axes], start + first)
