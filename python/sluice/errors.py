"""Sluice's exception, and the argument checks that raise it."""

import operator
from collections.abc import Mapping
from errno import ENOENT
from typing import SupportsIndex


class Error(Exception):
    """The exception that Sluice raises for every failure.

    For a missing file, the exception is also a `FileNotFoundError`. After a failed transfer, Sluice
    no longer touches the transfer's memory, but the memory or the file may hold part of the bytes.

    The attribute `kind` is one of these strings:

    - ``invalid_argument``: the call can never work as written.
    - ``unavailable``: this machine, target or memory space cannot do what was asked.
    - ``out_of_range``: the request runs past the end of the target.
    - ``io``: the operating system or the drive reported a failure.
    - ``replaced``: the name now refers to another file, or a file of arrays has been written to.
    - ``out_of_memory``: an allocation failed.
    - ``runtime``: another CUDA or HIP call failed.
    - ``wrong_bytes``: a check failed, as it does for a damaged file.
    - ``timeout``: an NVMe controller did not answer in time, and has been disabled.
    - ``controller``: an NVMe controller is gone or broken, and has been disabled.
    - ``cancelled``: `Request.cancel` stopped the transfer.

    Args:
        message: A sentence for the user.
        kind: The cause of the failure.
        errno: The Linux error number, or 0.
    """

    __module__ = "sluice"

    def __init__(self, message: str, kind: str = "invalid_argument", errno: int = 0) -> None:
        super().__init__(message)
        #: The cause of the failure, from the list above.
        self.kind = kind
        #: The Linux error number behind the failure, or 0.
        self.errno = errno


class MissingFile(Error, FileNotFoundError):
    """Also a `FileNotFoundError`, which programs written for other loaders catch."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "io", ENOENT)


class Mismatch(Error, RuntimeError):
    """A file does not match a module. Also a `RuntimeError`, as `load_state_dict` raises."""


def error_for(message: str, kind: str, errno: int) -> Error:
    return MissingFile(message) if (kind, errno) == ("io", ENOENT) else Error(message, kind, errno)


def require_dict(what: str, value: object) -> None:
    if not isinstance(value, Mapping):
        raise Error(f"{what} must be a dict, and is {type(value).__name__}")


def checked_count(what: str, value: SupportsIndex, bits: int = 64) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise Error(f"{what} must be an integer, and is {value!r}") from None
    if not 0 <= number < 1 << bits:
        raise Error(f"{what} is {number}, outside 0 to 2**{bits} - 1")
    return number


def checked_text(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise Error(f"{what} must be a str, and is {type(value).__name__}")
    try:
        value.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        raise Error(f"{what} {value!r} cannot be written in UTF-8") from None
    return value
