"""Named arrays in HDF5, .npy and safetensors files."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from . import _native
from .allocation import allocator_for, memory_to_save, type_name_of
from .closable import Closable
from .errors import Error, checked_text, require_dict
from .loading import Allocator, Choice, read_into, read_new
from .memory import Memory, is_tensor, memory_of, streams_of
from .requests import (
    NOTHING_MOVED,
    FileName,
    Options,
    Receipt,
    Request,
    file_name,
    finish,
    native_options,
)
from .selection import select
from .writes import finished_at_exit

# By an array's name: an index as NumPy has it, or a `Shard`.
Slices = Mapping[str, Any]
Attribute = int | float | str


class ArrayInfo(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str
    is_checksummed: bool


class ArrayFile(Closable[_native.ArrayFile]):
    """A file of arrays, or a sharded model by its index or its folder. Iterating gives the names.

    `check=False` is for a file that another program has changed in place, which its checksums
    would take for damage. `raw=True` gives the numbers of a packed netCDF variable as they are
    stored. `outside_sources=True` lets a virtual dataset take values from outside its file's
    folder. `receipt` is that of the last load.
    """

    def __init__(
        self,
        path: FileName,
        *,
        check: bool = True,
        raw: bool = False,
        outside_sources: bool = False,
    ) -> None:
        self.name = file_name(path)
        self.receipt = NOTHING_MOVED
        _native.await_saves(self.name)
        self._handle = _native.ArrayFile.open(
            self.name, bool(check), bool(raw), bool(outside_sources)
        )

    def __iter__(self) -> Iterator[str]:
        return (stored.name for stored in self._opened().arrays())

    def __contains__(self, name: str) -> bool:
        return self._opened().contains(checked_text("a name", name))

    def __getitem__(self, name: str) -> ArrayInfo:
        stored = self._find(name).converted()
        return ArrayInfo(name, tuple(stored.shape), stored.dtype, stored.is_checksummed)

    @property
    def attributes(self) -> dict[str, Attribute]:
        return self._opened().attributes()

    def load(
        self,
        device: str = "cpu",
        *,
        names: Iterable[str] | None = None,
        slices: Slices | None = None,
        dtype: Any = None,
        options: Options | None = None,
        progress: bool = True,
    ) -> dict[str, Any]:
        """As `sluice.load`."""
        wanted = "" if dtype is None else type_name_of(dtype)
        choice = self._choose(names, slices, (lambda *_: wanted) if wanted else None)
        return self._load(choice, allocator_for(device), options, progress)

    def read_into(
        self,
        destinations: Mapping[str, Any],
        *,
        slices: Slices | None = None,
        convert: bool = False,
        options: Options | None = None,
        progress: bool = True,
    ) -> Receipt:
        """Fills arrays that exist, of any layout, each from the array of its name.

        With `convert` they may have other types than the stored ones.
        """
        require_dict("destinations", destinations)
        converted = (lambda name, _: memories[name].dtype) if convert else None
        choice = self._choose(destinations, slices, converted)
        memories: dict[str, Memory] = {
            name: about(name, memory_of, array, is_destination=True)
            for name, array in destinations.items()
        }
        self.receipt = read_into(choice, memories, options, progress)
        return self.receipt

    def _find(self, name: str) -> _native.StoredArray:
        return self._opened().find(checked_text("a name", name))

    def _choose(
        self,
        names: Iterable[str] | None,
        slices: Slices | None,
        converted: Callable[[str, str], str] | None = None,
    ) -> Choice:
        if names is not None:
            names = [names] if isinstance(names, str) or not isinstance(names, Iterable) else names
            names = list(dict.fromkeys(checked_text("a name", name) for name in names))
        chosen = _native.Chosen(self._opened(), names, converted is not None)
        parts = {}
        if slices is not None:
            require_dict("slices", slices)
            for name, index in slices.items():
                stored = self._find(name)
                parts[name] = select(stored if converted is None else stored.converted(), index)
        return Choice(chosen, parts, converted)

    def _load(
        self, choice: Choice, allocator: Allocator, options: Options | None, progress: bool
    ) -> dict[str, Any]:
        arrays, self.receipt = read_new(choice, allocator, options, progress)
        return arrays


def load(
    path: FileName,
    device: str = "cpu",
    *,
    names: Iterable[str] | None = None,
    slices: Slices | None = None,
    dtype: Any = None,
    options: Options | None = None,
    progress: bool = True,
    raw: bool = False,
    outside_sources: bool = False,
) -> dict[str, Any]:
    """Returns all arrays, or the named ones: as NumPy's on "cpu", and as `DeviceArray`s on a GPU.

    Of an array that `slices` names, only that part is read. With `dtype`, every array is converted
    to that type on its way. `raw` and `outside_sources` are as for `ArrayFile`.
    """
    with ArrayFile(path, raw=raw, outside_sources=outside_sources) as file:
        return file.load(
            device, names=names, slices=slices, dtype=dtype, options=options, progress=progress
        )


def save(
    path: FileName,
    arrays: Mapping[str, Any] | Any,
    attributes: Mapping[str, Attribute] | None = None,
    *,
    options: Options | None = None,
) -> Receipt:
    """Replaces the file all at once, durably. Its extension picks the format.

    A .npy file takes one array, with or without a name.
    """
    if not isinstance(arrays, Mapping):
        if not file_name(path).lower().endswith(".npy"):
            raise Error("only a .npy file takes an array with no name; pass a dict")
        arrays = {"array": arrays}
    memories = {name: about(name, _any_memory_to_save, array) for name, array in arrays.items()}
    attributes = {} if attributes is None else attributes
    return finish(start_save(path, memories, attributes, options, is_as_safetensors=False))


def start_save(
    path: FileName,
    memories: Mapping[str, Memory],
    attributes: Mapping[str, object],
    options: Options | None,
    *,
    is_as_safetensors: bool,
) -> Request:
    require_dict("attributes", attributes)
    name = file_name(path)
    arrays = [(checked_text("a name", key), memory.layout) for key, memory in memories.items()]
    values = [_attribute(key, value) for key, value in attributes.items()]
    tuning, streams = native_options(options), streams_of(memories.values())
    _native.await_saves(name)
    save = _native.write_arrays(name, is_as_safetensors, arrays, values, tuning, streams, memories)
    return finished_at_exit(Request(save))


def about(name: str, find: Callable[..., Memory], *arguments: Any, **keywords: Any) -> Memory:
    """Names the array in the message of a failure."""
    try:
        return find(*arguments, **keywords)
    except Error as error:
        raise Error(f"{name!r}: {error}", error.kind, error.errno) from None


def _any_memory_to_save(array: Any) -> Memory:
    if not is_tensor(array):
        return memory_to_save(array)
    from .torch.tensors import tensor_memory_to_save

    return tensor_memory_to_save(array)


def _attribute(name: str, value: object) -> tuple[str, Attribute]:
    checked_text("the name of an attribute", name)
    if isinstance(value, (numbers.Integral, np.bool_)):
        if not -(1 << 63) <= int(value) < 1 << 64:
            raise Error(f"the attribute {name!r} has more than 64 bits")
        return name, int(value)
    if isinstance(value, numbers.Real):
        return name, float(value)
    return name, checked_text(f"the attribute {name!r}, which is no real number,", value)
