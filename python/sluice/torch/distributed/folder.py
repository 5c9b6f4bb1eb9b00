"""The files of a checkpoint: one safetensors file per rank, and `.metadata`."""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
import pickle
import re
import secrets
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from torch.distributed.checkpoint.metadata import Metadata, MetadataIndex

from ...errors import Error, error_for
from ...requests import FileName, file_name
from ...storage import Storage

METADATA = ".metadata"
_DATA_FILE = re.compile(r"data-(?P<id>[0-9a-f]{24})\.safetensors")
_DATA_FILE_OF_PYTORCH = re.compile(r"__[0-9]+_[0-9]+\.distcp")
# The seal follows the pickle in `.metadata`, where pickle readers do not look. It holds the id of
# the checkpoint's newest data file, and a checksum of all bytes that precede the checksum.
_SEAL = re.compile(rb"\nsluice 1 (?P<id>[0-9a-f]{24}) (?P<checksum>[0-9a-f]{64})")
_SEAL_BYTES = len("\nsluice 1  ") + 24 + 64

_start_lock = threading.Lock()
_commit_lock = threading.Lock()
_last_start = 0
# Per folder, the start time of the last save that this process has committed.
_committed: dict[Path, int] = {}


def start_of_save() -> int:
    """Returns the time in nanoseconds, strictly increasing within a process."""
    global _last_start
    with _start_lock:
        _last_start = max(_last_start + 1, time.time_ns())
        return _last_start


def path_of(folder: FileName) -> Path:
    name = file_name(folder)
    if "://" in name:
        raise Error(f"{name} is no folder of a file system")
    return Path(name).absolute()


def new_data_file(began: int) -> str:
    """Returns a unique file name. Names sort in the order in which their saves began."""
    return f"data-{began:016x}{secrets.token_hex(4)}.safetensors"


def is_data_file(name: str) -> bool:
    return _DATA_FILE.fullmatch(name) is not None


def name_of_values(index: MetadataIndex) -> str:
    return f"{index.fqn}{list(index.offset or ())}"


def name_of_bytes(index: MetadataIndex) -> str:
    """Returns the name of an item stored as the bytes from its planner or from `torch.save`."""
    return f"{name_of_values(index)} as bytes"


def numbered(number: int, name: str) -> str:
    return f"{number:08} {name}"


def numbered_names(stored: Iterable[str]) -> dict[str, str]:
    """Maps each name without its number to the stored name."""
    return {name.partition(" ")[2]: name for name in stored}


@contextlib.contextmanager
def os_errors_translated() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except OSError as error:
        raise error_for(str(error), "io", error.errno or 0) from None


def make(folder: Path) -> None:
    """Creates the folder and its parents durably."""
    with os_errors_translated():
        new = [one for one in (folder, *folder.parents) if not one.exists()]
        folder.mkdir(parents=True, exist_ok=True)
        for one in new:
            descriptor = os.open(one.parent, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def commit(folder: Path, began: int, metadata: Metadata, files: set[str]) -> None:
    """Commits a checkpoint atomically, unless a save that began later has been committed."""
    folder = folder.resolve()
    with _commit_lock:
        unused: Iterable[str] = files
        if began > _committed.get(folder, 0):
            unused = _replace_metadata(folder, metadata, files)
            _committed[folder] = began
        for name in unused:
            with contextlib.suppress(OSError):
                os.remove(folder / name)


def _replace_metadata(folder: Path, metadata: Metadata, files: set[str]) -> list[str]:
    """Replaces `.metadata`, and returns the data files that are now obsolete."""
    last = max(_ids_of(files).values(), default="0" * 24)
    sealed = pickle.dumps(metadata) + f"\nsluice 1 {last} ".encode()
    sealed += hashlib.sha256(sealed).hexdigest().encode()
    with os_errors_translated():
        present = set(os.listdir(folder))
        # An NFS client's listing of a folder may be several seconds old.
        for name in files - present:
            if not (folder / name).exists():
                raise Error(f"{folder / name} is not there; all ranks must share the folder", "io")
        earlier = (folder / METADATA).read_bytes() if METADATA in present else None
    with Storage(folder / METADATA, "replace") as storage:
        storage.write(sealed)
        storage.commit()
    return [] if earlier is None else _replaced(present - files, earlier)


def _ids_of(names: Iterable[str]) -> dict[str, str]:
    return {found[0]: found["id"] for found in map(_DATA_FILE.fullmatch, names) if found}


def _replaced(names: set[str], earlier_metadata: bytes) -> list[str]:
    """Selects the previous checkpoint's files, and the files of older saves that never finished.

    Files of a save that began later are kept, since that save may still be running.
    """
    seal = _SEAL.fullmatch(earlier_metadata[-_SEAL_BYTES:])
    if seal is None:
        return [name for name in names if _DATA_FILE_OF_PYTORCH.fullmatch(name)]
    return [name for name, one in _ids_of(names).items() if one <= seal["id"].decode()]


def read_metadata(file: Path) -> Metadata:
    with os_errors_translated():
        content = file.read_bytes()
    seal = _SEAL.fullmatch(content[-_SEAL_BYTES:])
    if seal and hashlib.sha256(content[:-64]).hexdigest().encode() != seal["checksum"]:
        raise Error(f"{file} is damaged: it does not match its checksum", "wrong_bytes")
    stream = io.BytesIO(content)
    try:
        metadata = pickle.load(stream)
    except Exception as error:
        raise Error(f"{file} cannot be unpickled: {error!r}", "wrong_bytes") from None
    if not isinstance(metadata, Metadata) or (stream.tell() < len(content) and not seal):
        raise Error(f"{file} is damaged: it is no metadata of a checkpoint", "wrong_bytes")
    return metadata
