from collections.abc import Sequence
from typing import Any

_Counts = Sequence[int]
_Streams = Sequence[tuple[str, int, int]]
_Layout = tuple[int, str, _Counts, _Counts | None, str]

class Options:
    def __init__(
        self, path: str, threads: int, depth: int, piece: int, page_cache: str, /
    ) -> None: ...

class Receipt:
    routes: dict[str, int]
    bounced_bytes: int
    uncached_bytes: int

class Request:
    def test_for(self, seconds: float, /) -> bool: ...
    def outcome(self) -> Receipt: ...
    def cancel(self) -> None: ...

class Storage:
    name: str
    @staticmethod
    def open(name: str, mode: str, /) -> Storage: ...
    @staticmethod
    def striped(members: Sequence[str], stripe: int, mode: str, /) -> Storage: ...
    def size(self) -> int: ...
    def sync(self) -> None: ...
    def commit(self) -> None: ...
    def discard(self) -> None: ...
    def move_on_host(
        self, writes: bool, address: int, size: int, offset: int, options: Options, /
    ) -> Receipt: ...
    def start(
        self,
        writes: bool,
        segments: Sequence[tuple[int, int, str, int]],
        options: Options,
        streams: _Streams,
        owners: object,
        /,
    ) -> Request: ...

class StoredArray:
    name: str
    shape: list[int]
    dtype: str
    safetensors_dtype: str
    cell_bytes: int
    is_checksummed: bool
    is_by_columns: bool
    bytes: int
    chunk: list[int] | None

class ArrayFile:
    @staticmethod
    def open(name: str, check: bool, raw: bool, outside_sources: bool, /) -> ArrayFile: ...
    def arrays(self) -> list[StoredArray]: ...
    def attributes(self) -> dict[str, int | float | str]: ...
    def contains(self, name: str, /) -> bool: ...
    def find(self, name: str, /) -> StoredArray: ...

class Chosen:
    def __init__(self, file: ArrayFile, names: list[str] | None, /) -> None: ...
    def size(self) -> int: ...
    def at(self, place: int, /) -> tuple[str, StoredArray]: ...
    def clear(self) -> None: ...

class Borrowed:
    is_writable: bool
    address: int
    dtype: str
    cell_bits: int
    shape: list[int]
    strides: list[int]
    def __init__(self, capsule: object, /) -> None: ...

class Batch:
    def add(self, layout: _Layout, stored: StoredArray, start: _Counts | None, /) -> int: ...
    def add_whole(self, stored: StoredArray, address: int, space: str, /) -> int: ...
    def start(self, options: Options, streams: _Streams, owners: object, /) -> Request: ...

def write_arrays(
    name: str,
    is_as_safetensors: bool,
    arrays: Sequence[tuple[str, _Layout]],
    attributes: Sequence[tuple[str, int | float | str]],
    options: Options,
    streams: _Streams,
    owners: object,
    /,
) -> Request: ...
def await_saves(name: str, /) -> None: ...
def allocate_on_gpu(device: int, dtype: str, shape: _Counts, /) -> tuple[int, int, Any]: ...
