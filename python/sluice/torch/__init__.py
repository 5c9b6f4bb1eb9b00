"""PyTorch's tensors and modules, with the calls of `safetensors.torch`."""

from .files import load_file, load_model, save_file, save_file_async
from .opened import safe_open

__all__ = ["load_file", "load_model", "safe_open", "save_file", "save_file_async"]
