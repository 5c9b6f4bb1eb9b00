"""Loads and saves PyTorch tensors and modules, with the file functions of `safetensors.torch`."""

from .files import load_file, save_file, save_file_async
from .modules import load_model, save_model
from .opened import safe_open
from .pretrained import from_pretrained
from .snapshots import release_snapshots

__all__ = [
    "from_pretrained",
    "load_file",
    "load_model",
    "release_snapshots",
    "safe_open",
    "save_file",
    "save_file_async",
    "save_model",
]
