"""Reads the weights of a transformers model. transformers finds the files and builds the model."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from ..arrays import ArrayFile
from ..errors import Error
from ..requests import FileName, Options, file_name, native_options
from .opened import TensorSlices, safe_open
from .prefetched import PrefetchLoader
from .read_ahead import in_natural_order
from .tensors import Device, spare_bytes, tensor_allocator

# Before transformers takes the first weight, it reserves memory for the entire model, possibly in a
# wider type. So the weights start loading early only if they fit in the GPU this many times.
_PREFETCH_MEMORY_FACTOR = 4
# transformers has no hook for a reader, so two of its functions are replaced during a call.
_replacing = threading.RLock()


def from_pretrained(
    model_class: Any,
    name: FileName,
    device: Device = "cpu",
    *,
    options: Options | None = None,
    **keywords: Any,
) -> Any:
    """Calls ``model_class.from_pretrained``, and lets Sluice read the safetensors weights.

    The call blocks until the model is loaded. It needs transformers 5 and accelerate. transformers
    reads other formats, such as ``.bin`` files, itself.

    During the call, Sluice replaces two functions of ``transformers.modeling_utils`` for the
    calling thread, and sets the environment variable ``HF_DEACTIVATE_ASYNC_LOAD``. Calls from
    several threads run one at a time.

    Args:
        model_class: A model class of transformers, such as ``AutoModelForCausalLM``.
        name: The model's name or folder, as transformers takes it.
        device: The one device that gets the entire model.
        options: How to move the bytes.
        **keywords: Passed on to ``model_class.from_pretrained``. ``device_map`` is not allowed.

    Returns:
        What ``model_class.from_pretrained`` returns.

    Raises:
        sluice.Error: ``invalid_argument`` for ``device_map`` or an unsuitable `model_class`, and
            otherwise as `load_file`. Errors of transformers pass through unchanged.
    """
    from transformers import modeling_utils

    native_options(options)
    tensor_allocator(device)
    if "device_map" in keywords:
        raise Error("from_pretrained takes one device as its third argument, and no device_map")
    if not (isinstance(model_class, type) and hasattr(model_class, "from_pretrained")):
        raise Error(f"{model_class!r} is no class of a model in transformers")
    with _replacing, contextlib.ExitStack() as stack:
        weights = _Weights("cpu" if device is None else device, options, stack)
        resolve = modeling_utils._get_resolved_checkpoint_files

        def resolve_and_start(*arguments: Any, **named: Any) -> Any:
            found = resolve(*arguments, **named)
            weights.start([one for one in found[0] or () if one.endswith(".safetensors")])
            return found

        replaced = partial(_replaced_on_this_thread, modeling_utils)
        stack.enter_context(replaced("_get_resolved_checkpoint_files", resolve_and_start))
        stack.enter_context(replaced("safe_open", weights.open))
        stack.enter_context(_without_loading_threads())
        place = {"": weights.device}
        return model_class.from_pretrained(file_name(name), device_map=place, **keywords)


@contextlib.contextmanager
def _replaced_on_this_thread(
    module: object, name: str, replacement: Callable[..., Any]
) -> Iterator[None]:
    original, thread = getattr(module, name), threading.get_ident()

    def either(*arguments: Any, **keywords: Any) -> Any:
        chosen = replacement if threading.get_ident() == thread else original
        return chosen(*arguments, **keywords)

    setattr(module, name, either)
    try:
        yield
    finally:
        setattr(module, name, original)


@contextlib.contextmanager
def _without_loading_threads() -> Iterator[None]:
    """Disables the loading threads of transformers, which would only contend for the GIL."""
    switch = "HF_DEACTIVATE_ASYNC_LOAD"
    if switch in os.environ:
        yield
        return
    os.environ[switch] = "1"
    try:
        yield
    finally:
        del os.environ[switch]


class _Weights:
    """The weight files of one call. `stack` frees the tensors that transformers has not taken."""

    def __init__(
        self, device: Device, options: Options | None, stack: contextlib.ExitStack
    ) -> None:
        self.device = device
        self._options = options
        self._stack = stack
        self._started: dict[str, PrefetchLoader] = {}

    def start(self, paths: list[str]) -> None:
        """Starts the reads if memory allows, so that they overlap with building the modules."""
        room = _PREFETCH_MEMORY_FACTOR * sum(map(os.path.getsize, filter(os.path.exists, paths)))
        if spare_bytes(tensor_allocator(self.device), room) < room:
            return
        for path in paths:
            with ArrayFile(path) as file:
                plan = dict.fromkeys(in_natural_order(file))
                loader = PrefetchLoader(file, plan, self.device, self._options, in_plan_order=True)
            self._started[path] = self._stack.enter_context(loader)

    def open(self, path: str, **_settings: object) -> safe_open:
        file = _File(path, "pt", self.device, options=self._options)
        file.started = self._started.get(path)
        return self._stack.enter_context(file)


class _File(safe_open):
    started: PrefetchLoader | None = None

    def get_slice(self, name: str) -> TensorSlices:
        slices = _Slices(self._opened(), name)
        slices.started = self.started
        return slices


class _Slices(TensorSlices):
    started: PrefetchLoader | None = None

    def __getitem__(self, index: Any) -> torch.Tensor:
        if self.started is not None and index is ... and self._name in self.started:
            return self.started.take(self._name)
        return super().__getitem__(index)
