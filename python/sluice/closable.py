"""The base class of `Storage` and `ArrayFile`, which owns a native handle until it is closed."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from .errors import Error

Handle = TypeVar("Handle")
Self = TypeVar("Self", bound="Closable[Any]")


class Closable(Generic[Handle]):
    #: The name of the file or target.
    name: str
    _handle: Handle | None

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """Pickles the object so that another process opens the file again."""
        self._opened()
        return self._opener(), ()

    def close(self) -> None:
        """Closes this object. Later reads and writes through it raise `Error`.

        Requests that are in flight continue, and keep the file open until they end. Closing twice
        has no effect.
        """
        self._handle = None

    def _opened(self) -> Handle:
        handle = self._handle
        if handle is None:
            raise Error(f"{self.name} has been closed")
        return handle

    def _opener(self) -> Callable[[], Any]:
        raise NotImplementedError


def absolute_name(name: str) -> str:
    """Returns a name that refers to the same file after the working directory changes."""
    return name if name.startswith("/") else f"{os.getcwd()}/{name}"
