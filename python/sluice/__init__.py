"""Moves arrays and models between storage and GPU memory."""

import importlib
from typing import TYPE_CHECKING

from ._native import __version__
from .allocation import DeviceArray
from .arrays import ArrayFile, ArrayInfo, LeftOutWarning, load, save
from .errors import Error
from .requests import Options, Receipt, Request, wait_all
from .selection import Shard
from .storage import Storage

__all__ = [
    "ArrayFile",
    "ArrayInfo",
    "DeviceArray",
    "Error",
    "LeftOutWarning",
    "Options",
    "Receipt",
    "Request",
    "Shard",
    "Storage",
    "__version__",
    "load",
    "save",
    "wait_all",
]

if TYPE_CHECKING:
    from . import torch as torch  # noqa: F401
else:

    def __getattr__(name):
        # PyTorch is optional, and takes seconds to import.
        if name == "torch":
            return importlib.import_module("sluice.torch")
        raise AttributeError(f"module 'sluice' has no attribute {name!r}")
