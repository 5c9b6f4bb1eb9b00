"""The files of a checkpoint: one of safetensors for each rank, and their `.metadata`."""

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
# Behind the pickle, where its readers do not look: the id of its last data file, and the checksum
# of all bytes before that checksum.
_SEAL = re.compile(rb"\nsluice 1 (?P<id>[0-9a-f]{24}) (?P<checksum>[0-9a-f]{64})")
_SEAL_BYTES = len("\nsluice 1  ") + 24 + 64

_start_lock = threading.Lock()
_commit_lock = threading.Lock()
_last_start = 0
# For each folder, the start of the last save that this process has put in place there.
_committed: dict[Path, int] = {}


def start_of_save() -> int:
    """The time in nanoseconds, which never stands still or goes back within a process."""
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
    """That of a save that began later sorts behind it."""
    return f"data-{began:016x}{secrets.token_hex(4)}.safetensors"


def is_data_file(name: str) -> bool:
    return _DATA_FILE.fullmatch(name) is not None


def name_of_values(index: MetadataIndex) -> str:
    return f"{index.fqn}{list(index.offset or ())}"


def name_of_bytes(index: MetadataIndex) -> str:
    """For an item that is stored as its planner or `torch.save` gave it."""
    return f"{name_of_values(index)} as bytes"


def numbered(number: int, name: str) -> str:
    return f"{number:08} {name}"


def numbered_names(stored: Iterable[str]) -> dict[str, str]:
    """By what they are without their numbers."""
    return {name.partition(" ")[2]: name for name in stored}


@contextlib.contextmanager
def failing_as_sluice() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except OSError as error:
        raise error_for(str(error), "io", error.errno or 0) from None


def make(folder: Path) -> None:
    """Durably, with its parents."""
    with failing_as_sluice():
        new = [one for one in (folder, *folder.parents) if not one.exists()]
        folder.mkdir(parents=True, exist_ok=True)
        for one in new:
            descriptor = os.open(one.parent, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def commit(folder: Path, began: int, metadata: Metadata, files: set[str]) -> None:
    """Puts a checkpoint in place all at once, unless a later save has overtaken it."""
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
    """Returns the files that it outdates."""
    last = max(_ids_of(files).values(), default="0" * 24)
    sealed = pickle.dumps(metadata) + f"\nsluice 1 {last} ".encode()
    sealed += hashlib.sha256(sealed).hexdigest().encode()
    with failing_as_sluice():
        present = set(os.listdir(folder))
        # A client of NFS may list a folder as it was some seconds ago.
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
    """The earlier checkpoint's files, and those of saves before it that never ended.

    A save that began later may still be running.
    """
    seal = _SEAL.fullmatch(earlier_metadata[-_SEAL_BYTES:])
    if seal is None:
        return [name for name in names if _DATA_FILE_OF_PYTORCH.fullmatch(name)]
    return [name for name, one in _ids_of(names).items() if one <= seal["id"].decode()]


def read_metadata(file: Path) -> Metadata:
    with failing_as_sluice():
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
