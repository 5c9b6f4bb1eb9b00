import contextlib
import re
from pathlib import Path

import pytest
import sluice
import torch

CHECKOUT = Path(__file__).resolve().parents[2]


def examples_in(page):
    return re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs" / page).read_text(), re.DOTALL)


@contextlib.contextmanager
def fails(words, kind="invalid_argument"):
    with pytest.raises(sluice.Error, match=re.escape(words)) as caught:
        yield caught
    assert caught.value.kind == kind


def bits_of(tensor):
    values = tensor.detach().cpu().resolve_conj().clone(memory_format=torch.contiguous_format)
    return tensor.dtype, tensor.shape, bytes(values.reshape(-1).view(torch.uint8).numpy())


def assert_same(found, expected):
    assert sorted(found) == sorted(expected)
    for name, tensor in expected.items():
        assert bits_of(found[name]) == bits_of(tensor), name
