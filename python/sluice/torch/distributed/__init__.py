"""Storage for `torch.distributed.checkpoint`, in a form that PyTorch's own reader opens too."""

from .reader import StorageReader
from .writer import StorageWriter

__all__ = ["StorageReader", "StorageWriter"]
