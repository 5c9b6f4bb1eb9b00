"""Tests that need a GPU: streams, other frameworks, and running out of memory."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import sluice
import torch
from conftest import needs_gpu
from helpers import fails

pytestmark = needs_gpu
CYCLES = 400_000_000


@pytest.fixture
def ones():
    Path("ones").write_bytes(b"\x01" * 4096)
    return sluice.Storage("ones", "update")


def test_transfers_follow_pytorchs_current_stream(ones):
    tensor = torch.zeros(4096, dtype=torch.uint8, device="cuda")
    ones.read(tensor)
    tensor.fill_(0)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(CYCLES)
        tensor.fill_(2)
        request = ones.read_async(tensor)
        assert not torch.cuda.current_stream().query() and not request.test()
        request.wait()
        assert tensor.eq(1).all()
        torch.cuda._sleep(CYCLES)
        tensor.fill_(3)
        ones.write(tensor)
    assert Path("ones").read_bytes() == b"\x03" * 4096


def test_transfers_follow_cupys_current_stream(ones):
    cupy = pytest.importorskip("cupy")
    array = cupy.zeros(4096, cupy.uint8)
    ones.read(array)
    array.fill(0)
    stream = cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.Device().synchronize()
    with stream, torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
        torch.cuda._sleep(CYCLES)
        array.fill(2)
        ones.read(array)
        assert (array == 1).all()


def test_a_load_waits_for_the_last_user_of_its_memory():
    safetensors.torch.save_file({"u": torch.ones(1 << 20)}, "u")
    with torch.cuda.stream(torch.cuda.Stream()):
        sluice.torch.load_file("u", "cuda")
        earlier = torch.zeros(1 << 20, device="cuda")
        address = earlier.data_ptr()
        torch.cuda._sleep(CYCLES)
        earlier.fill_(2)
        del earlier
        loaded = sluice.torch.load_file("u", "cuda")["u"]
        assert loaded.data_ptr() == address and loaded.eq(1).all()


@pytest.mark.parametrize("consumer", ["torch", "cupy", "jax.numpy"])
def test_device_arrays_go_to_other_frameworks(consumer, ones, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    framework = pytest.importorskip(consumer)
    values = np.arange(12, dtype="f4").reshape(3, 4)
    sluice.save("u.h5", {"u": values})
    shared = framework.from_dlpack(sluice.load("u.h5", device="cuda:0")["u"])
    assert (shared + 1).tolist() == (values + 1).tolist()
    sluice.save("back.npy", shared + 1)
    assert np.array_equal(np.load("back.npy"), values + 1)
    if consumer == "jax.numpy":
        with fails("read-only"):
            ones.read(shared)


def test_a_gpu_that_is_out_of_memory_keeps_nothing():
    size = 2 * torch.cuda.mem_get_info()[1]
    spans = {"small": (0, 1 << 20), "vast": (1 << 20, size)}
    entries = {
        name: {"dtype": "U8", "shape": [end - start], "data_offsets": [start, end]}
        for name, (start, end) in spans.items()
    }
    header = json.dumps(entries).encode()
    with open("u", "wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.truncate(8 + len(header) + size)
    before = torch.cuda.memory_allocated()
    for load in (sluice.torch.load_file, sluice.load):
        with fails("memory", "out_of_memory"):
            load("u", "cuda:0")
        assert torch.cuda.memory_allocated() == before
        assert load("u", "cuda:0", names=["small"])["small"].shape == (1 << 20,)
