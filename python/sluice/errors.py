"""The one exception, and the checks of plain arguments that raise it."""

import operator
from collections.abc import Mapping
from errno import ENOENT
from typing import SupportsIndex


class Error(Exception):
    """Every failure in Sluice. `kind` names its cause, and `errno` is Linux's code for it, or 0."""

    __module__ = "sluice"

    def __init__(self, message: str, kind: str = "invalid_argument", errno: int = 0) -> None:
        super().__init__(message)
        self.kind = kind
        self.errno = errno


class MissingFile(Error, FileNotFoundError):
    """Programs that were written for other loaders catch the second."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "io", ENOENT)


class Mismatch(Error, RuntimeError):
    """A file does not fit a module. Programs catch the second from `load_state_dict`."""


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
