"""Named arrays in HDF5, NumPy and safetensors files."""

from __future__ import annotations

import functools
import numbers
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from . import _native
from .allocation import allocator_for, memory_to_save, type_name_of
from .closable import Closable, absolute_name
from .errors import Error, checked_text, require_dict
from .loading import Allocator, Choice, read_into, read_new
from .memory import Memory, is_tensor, memory_of, overlaps, streams_of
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

# Maps the name of an array to a NumPy index or a `Shard`.
Slices = Mapping[str, Any]
Attribute = int | float | str | list[int] | list[float]
_Found = TypeVar("_Found")


class _Heading(NamedTuple):
    #: The name of the array in its file.
    name: str
    #: The extent of each axis.
    shape: tuple[int, ...]
    #: The name of the type that a load returns, such as ``"float32"``.
    dtype: str
    #: Whether a read verifies the array's checksums.
    is_checksummed: bool


class ArrayInfo(_Heading):
    """A named tuple that describes one stored array, as ``file[name]`` returns it.

    The object keeps the file open. A pickled copy has only the four fields of the tuple, without
    `attributes` and `dimensions`.
    """

    _stored: _native.StoredArray

    @property
    def attributes(self) -> dict[str, Attribute]:
        """The array's own attributes, which only HDF5 has. Each access reads them from the file."""
        return self._stored.attributes()

    @property
    def dimensions(self) -> tuple[str, ...]:
        """The netCDF name of each axis. An axis without a name has the empty string."""
        return tuple(self._stored.dimensions())

    def __reduce__(self) -> tuple[type[_Heading], tuple[object, ...]]:
        return _Heading, tuple(self)


class LeftOutWarning(UserWarning):
    """Warns that a load skipped members of the file that are not numeric arrays.

    Examples are strings, records and links that cannot be followed. The load returns all other
    arrays.
    """


class ArrayFile(Closable[_native.ArrayFile]):
    """An open HDF5, ``.npy``, ``.npz`` or safetensors file, or a sharded model.

    The content of the file determines its format. The constructor first waits for any background
    saves of the same file by this process.

    Use the object in a ``with`` block, or call `close`. A forked child can keep using the object
    for host memory. An unpickled copy opens the file again.

    Args:
        path: The file. For a sharded model, its index or its folder.
        check: If False, no checksum is verified. Use this for a file that another program has
            changed in place, since the checksums would report that change as damage.
        raw: If True, a packed netCDF variable is returned as stored, without applying its
            ``scale_factor`` and ``add_offset``.
        outside_sources: If True, an HDF5 virtual dataset or link may take values from files outside
            the folder of `path`.

    Raises:
        Error: ``io`` if the file cannot be opened, and ``wrong_bytes`` if the file is damaged or
            has no known format.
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
        #: The `Receipt` of the last `load` or `read_into` on this object.
        self.receipt = NOTHING_MOVED
        if plugins := getattr(sys.modules.get("hdf5plugin"), "PLUGIN_PATH", None):
            _use_plugins(plugins)
        _native.await_saves(self.name)
        self._handle = _native.ArrayFile.open(
            self.name, bool(check), bool(raw), bool(outside_sources)
        )
        self._opening = absolute_name(self.name), check, raw, outside_sources

    @classmethod
    def _with_arrays(
        cls, path: FileName, arrays: Sequence[tuple[str, str, Sequence[int], int]]
    ) -> ArrayFile:
        """Opens a file of any format, in which the caller has located row-major arrays.

        Each entry of `arrays` is a name, a type, a shape and a byte offset.
        """
        file = cls.__new__(cls)
        file.name, file.receipt = file_name(path), NOTHING_MOVED
        file._handle = _native.ArrayFile.with_arrays(file.name, arrays)
        return file

    def __iter__(self) -> Iterator[str]:
        """Iterates over the names of the arrays, in sorted order."""
        return (stored.name for stored in self._opened().arrays())

    def __contains__(self, name: str) -> bool:
        """Returns whether the file has an array of this name.

        Args:
            name: The name to look for.
        """
        return self._opened().contains(checked_text("a name", name))

    def __getitem__(self, name: str) -> ArrayInfo:
        """Describes one array without reading its values.

        Args:
            name: The name of the array. For ``u.npy``, the name is ``"u"``.

        Raises:
            Error: ``invalid_argument`` if the file has no such array. For an array that Sluice
                cannot read, the error gives the reason.
        """
        stored = self._find(name).converted()
        info = ArrayInfo(name, tuple(stored.shape), stored.dtype, stored.is_checksummed)
        info._stored = stored
        return info

    @property
    def attributes(self) -> dict[str, Attribute]:
        """The file's attributes, which are strings, numbers and lists of numbers.

        safetensors stores only strings, so a number saved in that format comes back as a string.
        """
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
        """Reads arrays into new memory, as `sluice.load` does, and sets `receipt`.

        The call blocks until all values have arrived. The arrays do not depend on the file
        afterwards.

        Args:
            device: ``"cpu"``, ``"cuda"`` for the current GPU, or ``"cuda:NUMBER"``.
            names: The arrays to read. By default, all numeric arrays are read.
            slices: Maps the name of an array to the part to read, as for `sluice.load`.
            dtype: The type to which every array is converted. By default, nothing is converted.
            options: How to move the bytes.
            progress: Whether a load that takes over a second shows a progress bar on a terminal.

        Returns:
            A dict from name to row-major array, in the order in which the arrays are stored.

        Raises:
            Error: As `sluice.load`, and ``replaced`` if the file has been replaced or written to
                since it was opened.
        """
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
        """Fills existing arrays, each from the stored array of the same name.

        The read starts after the work that is already in each destination's current stream. The
        call blocks until all values have arrived, and any stream can then use them.

        All names, shapes and types are checked before any destination changes. If the read itself
        fails, the destinations may be partly filled.

        Args:
            destinations: Maps a name to a writable NumPy array, PyTorch tensor, buffer or DLPack
                object. A destination may have any order of axes and any gaps, but no negative
                strides. Destinations must not overlap.
            slices: Maps the name of an array to the part to read, as for `sluice.load`. The
                destination then has the shape of that part.
            convert: If True, values are converted to the type of their destination. If False, the
                destination must have the stored type.
            options: How to move the bytes.
            progress: Whether a read that takes over a second shows a progress bar on a terminal.

        Returns:
            The receipt of the read, which is also stored in `receipt`.

        Raises:
            Error: ``invalid_argument`` for an unknown name, an unsuitable destination, or a value
                that does not fit the destination's type. ``wrong_bytes`` if the file is damaged.
                ``replaced`` if the file has been replaced or written to since it was opened.
        """
        require_dict("destinations", destinations)
        converted = (lambda name, _: memories[name].dtype) if convert else None
        choice = self._choose(destinations, slices, converted)
        memories: dict[str, Memory] = {
            name: with_array_name(name, memory_of, array, is_destination=True)
            for name, array in destinations.items()
        }
        for name, other in overlaps(memories):
            raise Error(f"the destinations of {name!r} and {other!r} share their memory")
        self.receipt = read_into(choice, memories, options, progress)
        return self.receipt

    def _opener(self) -> Callable[[], ArrayFile]:
        name, check, raw, outside = self._opening
        return functools.partial(ArrayFile, name, check=check, raw=raw, outside_sources=outside)

    def _find(self, name: str) -> _native.StoredArray:
        return self._opened().find(checked_text("a name", name))

    def _choose(
        self,
        names: Iterable[str] | None,
        slices: Slices | None,
        converted: Callable[[str, str], str] | None = None,
    ) -> Choice:
        """Looks up the arrays and slices of a read. See `Choice` for `converted`."""
        if names is not None:
            names = [names] if isinstance(names, str) or not isinstance(names, Iterable) else names
            names = list(dict.fromkeys(checked_text("a name", name) for name in names))
        chosen = _native.ChosenArrays(self._opened(), names, converted is not None)
        if chosen.left_out:
            _warn_of(chosen.left_out)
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
    """Reads the arrays of a file into new memory.

    The call blocks until all values have arrived, and any stream can then use them. The arrays do
    not depend on the file afterwards. Ctrl-C cancels the load.

    Args:
        path: An HDF5, ``.npy``, ``.npz`` or safetensors file. For a sharded model, its index or its
            folder.
        device: ``"cpu"`` returns NumPy arrays. ``"cuda"`` (the current GPU) or ``"cuda:NUMBER"``
            returns `DeviceArray` objects.
        names: The arrays to read. By default, all numeric arrays are read, and a `LeftOutWarning`
            names the file's other members.
        slices: Maps the name of an array to the part to read. A part is a `Shard`, or a NumPy index
            made of integers, ``...`` and slices without a step.
        dtype: The type to which every array is converted: a name, or a type of NumPy, ml_dtypes or
            PyTorch. By default, each array keeps its stored type.
        options: How to move the bytes.
        progress: Whether a load that takes over a second shows a progress bar on a terminal.
        raw: If True, a packed netCDF variable is returned as stored, without applying its
            ``scale_factor`` and ``add_offset``.
        outside_sources: If True, an HDF5 virtual dataset or link may take values from files outside
            the folder of `path`.

    Returns:
        A dict from name to row-major array, in the order in which the arrays are stored. For
        ``u.npy``, the key is ``"u"``.

    Raises:
        Error: ``invalid_argument`` for an unknown name, an invalid slice, or a value that does not
            fit `dtype`. ``io`` if the file cannot be read, and ``wrong_bytes`` if it is damaged.
            ``unavailable`` if the device cannot be used, and ``out_of_memory`` if the arrays do not
            fit.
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
    compress: bool = False,
    keep_bits: int | Mapping[str, int] | None = None,
    options: Options | None = None,
) -> Receipt:
    """Writes arrays to a file, which replaces any earlier file atomically.

    The save starts after the work that is already in each array's current stream, and after this
    process's earlier saves of the same file. The call blocks until the file is durable. No other
    thread may change the arrays during the call. If the save fails or Ctrl-C cancels it, the
    earlier file stays in place.

    Args:
        path: The file. Its extension selects the format: ``.h5``, ``.npy`` or ``.safetensors``. A
            symbolic link is followed.
        arrays: Maps a name to a NumPy array, PyTorch tensor, buffer or DLPack object of any layout.
            A ``.npy`` file takes one array, with or without a dict around it.
        attributes: Strings, numbers and lists of numbers to store with the file. safetensors cannot
            store lists, and ``.npy`` cannot store attributes.
        compress: Whether to compress the arrays losslessly. Only HDF5 supports compression.
        keep_bits: Rounds floating-point values to this many mantissa bits, so that they compress
            better. A number applies to all arrays, which must then all be floating-point. A dict
            applies to the arrays that it names. The arrays in memory do not change.
        options: How to move the bytes.

    Returns:
        The receipt of the write.

    Raises:
        Error: ``invalid_argument`` if the format cannot store an array or an attribute as
            requested, and ``io`` if the file cannot be written.
    """
    if not isinstance(arrays, Mapping):
        if not file_name(path).lower().endswith(".npy"):
            raise Error("only a .npy file takes an array with no name; pass a dict")
        arrays = {"array": arrays}
    memories = {
        name: with_array_name(name, _any_memory_to_save, array) for name, array in arrays.items()
    }
    attributes = {} if attributes is None else attributes
    if not isinstance(compress, (bool, np.bool_)):
        raise Error(f"compress is True or False, and not {compress!r}")
    return finish(
        start_save(
            path,
            memories,
            attributes,
            options,
            is_as_safetensors=False,
            compress=bool(compress),
            kept_bits=_kept_bits(keep_bits, memories),
        )
    )


def start_save(
    path: FileName,
    memories: Mapping[str, Memory],
    attributes: Mapping[str, object],
    options: Options | None,
    *,
    is_as_safetensors: bool,
    compress: bool = False,
    kept_bits: Mapping[str, int] | None = None,
) -> Request:
    """Starts a save in the background. The request keeps `memories` alive."""
    require_dict("attributes", attributes)
    name = file_name(path)
    bits = kept_bits or {}
    arrays = [
        (checked_text("a name", key), memory.layout, bits.get(key))
        for key, memory in memories.items()
    ]
    values = [_attribute(key, value) for key, value in attributes.items()]
    tuning, streams = native_options(options), streams_of(memories.values())
    _native.await_saves(name)
    save = _native.write_arrays(
        name, is_as_safetensors, compress, arrays, values, tuning, streams, memories
    )
    return finished_at_exit(Request(save))


def with_array_name(
    name: str, find: Callable[..., _Found], *arguments: Any, **keywords: Any
) -> _Found:
    """Calls `find`, and puts the array's name in front of the message of any `Error`."""
    try:
        return find(*arguments, **keywords)
    except Error as error:
        raise Error(f"{name!r}: {error}", error.kind, error.errno) from None


@functools.cache
def _use_plugins(folder: str) -> None:
    """Adds hdf5plugin's filters to Sluice's libhdf5. hdf5plugin registers them only with h5py."""
    _native.add_hdf5_plugin_folder(folder)


def _warn_of(reasons: list[str]) -> None:
    most = 10
    more = [f"and {len(reasons) - most} more"] if len(reasons) > most else []
    # Attribute the warning to the first caller outside this package.
    level, frame = 1, sys._getframe()
    while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn("\n  ".join(["left out:", *reasons[:most], *more]), LeftOutWarning, level)


def _kept_bits(given: object, memories: Mapping[str, Memory]) -> dict[str, int]:
    if given is None:
        return {}
    by_name = given if isinstance(given, Mapping) else dict.fromkeys(memories, given)
    for name, bits in by_name.items():
        if name not in memories:
            raise Error(f"keep_bits names {name!r}, which is none of the arrays")
        is_count = isinstance(bits, numbers.Integral) and not isinstance(bits, bool)
        if not is_count or not 0 <= bits <= 64:
            raise Error(f"keep_bits is a number from 0 to 64, and not {bits!r}")
    return {name: int(bits) for name, bits in by_name.items()}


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
    if isinstance(value, (list, tuple, np.ndarray)):
        vector = np.asarray(value, dtype=object)
        if vector.ndim == 1 and all(isinstance(one, numbers.Real) for one in vector):
            if not all(isinstance(one, numbers.Integral) for one in vector):
                return name, [float(one) for one in vector]
            if not all(-(1 << 63) <= int(one) < 1 << 63 for one in vector):
                raise Error(f"the attribute {name!r} has numbers that do not fit int64")
            return name, [int(one) for one in vector]
    return name, checked_text(f"the attribute {name!r}, which is no real number,", value)
