"""What a `Storage` and an `ArrayFile` share: a native handle, which closing lets go of."""

from __future__ import annotations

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

    def close(self) -> None:
        """Requests that are in flight go on."""
        self._handle = None

    def _opened(self) -> Handle:
        handle = self._handle
        if handle is None:
            raise Error(f"{self.name} has been closed")
        return handle
