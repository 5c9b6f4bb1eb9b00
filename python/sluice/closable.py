"""What a `Storage` and an `ArrayFile` share: a native handle, which closing lets go of."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from .errors import Error

Handle = TypeVar("Handle")
Self = TypeVar("Self", bound="Closable[Any]")


class Closable(Generic[Handle]):
    name: str
    _handle: Handle | None

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """Another process opens the file again."""
        self._opened()
        return self._opener(), ()

    def close(self) -> None:
        """Requests that are in flight go on."""
        self._handle = None

    def _opened(self) -> Handle:
        handle = self._handle
        if handle is None:
            raise Error(f"{self.name} has been closed")
        return handle

    def _opener(self) -> Callable[[], Any]:
        raise NotImplementedError


def lasting_name(name: str) -> str:
    """It means the same file after a change of the current folder."""
    return name if name.startswith("/") else f"{os.getcwd()}/{name}"
