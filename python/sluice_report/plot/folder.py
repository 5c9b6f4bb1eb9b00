"""Puts a report into a folder. It replaces or removes only what an earlier report left there."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Container, Iterable, Iterator

from ..errors import InputError
from ..text import slugs

# Lists the files of the last report, in the format of sha256sum.
MANIFEST = ".sluice-report"
MANIFEST_LINE = re.compile(r"[0-9a-f]{64}  .+")
# A report is written to a staging folder first, so that a full disk leaves the earlier report
# intact.
STAGING_PREFIX = f"{MANIFEST}-"
STAGING_FOLDER = re.compile(re.escape(STAGING_PREFIX) + r"[a-z0-9_]{8}")
STAGED_FILE = re.compile(re.escape(MANIFEST) + r"(\.both)?|[a-z0-9-]+\.(html|csv|tex|svg|pdf|png)")


def prepare_folder(name: str) -> Path:
    try:
        os.makedirs(name, exist_ok=True)
    except OSError as error:
        raise InputError(f"--out {name}: cannot be made a folder: {error.strerror}") from None
    return Path(name)


def free_stem(words: list[str], files: Container[str]) -> str:
    """A file name for a figure, without its extension, that is not yet used in `files`."""
    return next(name for name in slugs(words) if f"{name}.svg" not in files)


def store(folder: Path, files: dict[str, bytes]) -> None:
    with _locked(folder):
        _clear_abandoned_staging(folder)
        with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=folder) as staging:
            _replace_report(folder, Path(staging), files)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Locks the folder, so that any staging folder found in it must be from a dead process."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _clear_abandoned_staging(folder: Path) -> None:
    for entry in folder.iterdir():
        # Another user's folder is left alone, and so is a link or a file with such a name.
        with contextlib.suppress(OSError):
            if STAGING_FOLDER.fullmatch(entry.name) and all(map(_is_staged, entry.iterdir())):
                shutil.rmtree(entry)


def _is_staged(file: Path) -> bool:
    return STAGED_FILE.fullmatch(file.name) is not None and file.is_file()


def _replace_report(folder: Path, staging: Path, files: dict[str, bytes]) -> None:
    for name, data in files.items():
        (staging / name).write_bytes(data)
    earlier = _unchanged_files(folder)
    for name in files:
        if os.path.lexists(folder / name) and name not in earlier:
            raise _in_the_way(folder / name)
    lines = [_manifest_line(name, data) for name, data in files.items()]
    # While the files change, the manifest lists both reports, so that a kill leaves none unlisted.
    both = staging / f"{MANIFEST}.both"
    _write_lines(both, [*earlier.values(), *lines])
    _write_lines(staging / MANIFEST, lines)
    both.replace(folder / MANIFEST)
    for name in files:
        (staging / name).replace(folder / name)
    for name in earlier.keys() - files.keys():
        (folder / name).unlink()
    (staging / MANIFEST).replace(folder / MANIFEST)


def _unchanged_files(folder: Path) -> dict[str, str]:
    """The earlier report's files that nobody has edited, each with its line of the manifest."""
    lines = _read_manifest(folder / MANIFEST)
    listed = {line.partition("  ")[2] for line in lines}
    present = {
        file.name: _manifest_line(file.name, file.read_bytes())
        for file in folder.iterdir()
        if file.name in listed and file.is_file()
    }
    return {name: line for name, line in present.items() if line in lines}


def _read_manifest(manifest: Path) -> set[str]:
    if not os.path.lexists(manifest):
        return set()
    if manifest.is_file():
        lines = manifest.read_text("ascii", errors="replace").splitlines()
        if all(map(MANIFEST_LINE.fullmatch, lines)):
            return set(lines)
    raise _in_the_way(manifest)


def _in_the_way(file: Path) -> InputError:
    return InputError(
        f"{file} is not from an earlier report, or was edited since; "
        "move it away, or choose another --out"
    )


def _write_lines(file: Path, lines: Iterable[str]) -> None:
    file.write_text("".join(line + "\n" for line in lines), "ascii")


def _manifest_line(name: str, data: bytes) -> str:
    return f"{hashlib.sha256(data).hexdigest()}  {name}"
