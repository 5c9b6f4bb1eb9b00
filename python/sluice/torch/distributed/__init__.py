"""Storage for `torch.distributed.checkpoint`, in a format that PyTorch's own reader also opens."""

from .reader import StorageReader
from .writer import StorageWriter

__all__ = ["StorageReader", "StorageWriter"]
