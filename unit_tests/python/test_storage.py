import array
import errno
import gc
import mmap
import os
import pickle
import random
import weakref
from pathlib import Path

import numpy as np
import pytest
import sluice
import torch
from helpers import fails

DATA = random.Random(1).randbytes(3 << 20)
SLOW = "emulated@20:data"


@pytest.fixture
def storage():
    Path("data").write_bytes(DATA)
    with sluice.Storage("data") as opened:
        yield opened


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


class OldDlpack:
    def __init__(self, array):
        self.__dlpack__ = lambda stream=None: array.__dlpack__(stream=stream)
        self.__dlpack_device__ = array.__dlpack_device__


@pytest.mark.parametrize("size", [0, 8, 4096, 2 << 20])
def test_any_buffer_is_read_into_and_written_from(storage, size):
    numbers = np.zeros(size // 8)
    tensor = torch.zeros(size // 2, dtype=torch.bfloat16)
    records = np.zeros(size // 8, "i4,f4")
    for buffer, content in [
        (plain := bytearray(size), plain),
        (words := array.array("i", bytes(size)), words),
        (numbers.reshape(1, -1), numbers),
        (OnlyDlpack(numbers), numbers),
        (OldDlpack(numbers), numbers),
        (records, records),
        (torch.nn.Parameter(tensor), tensor.view(torch.int16).numpy()),
        *([(mapping := mmap.mmap(-1, size), mapping)] if size else []),
    ]:
        numbers[:] = 0
        assert storage.read(buffer, offset=5).bytes == size
        assert bytes(content) == DATA[5 : 5 + size]
        with sluice.Storage("out", "replace") as out:
            assert out.write(buffer).bytes == size
            out.commit()
        assert Path("out").read_bytes() == DATA[5 : 5 + size]


def test_segments_and_requests_on_a_device(storage, device):
    parts = [torch.zeros(1000 + index, dtype=torch.uint8, device=device) for index in range(50)]
    offsets = [index * 9001 for index in reversed(range(50))]
    receipt = storage.read_segments(zip(parts[:25], offsets))
    receipt += sluice.wait_all(map(storage.read_async, parts[25:], offsets[25:]))
    assert receipt.bytes == sum(map(len, parts))
    for part, offset in zip(parts, offsets):
        assert bytes(part.cpu().numpy()) == DATA[offset : offset + len(part)]
    sluice.Storage("out", "create").write_segments([(parts[1], 2), (b"ab", 0)])
    assert Path("out").read_bytes() == b"ab" + DATA[offsets[1] :][:1001]


def test_the_receipt_names_the_route(storage):
    buffer = bytearray(4096)
    assert storage.read(buffer, options=sluice.Options(path="mapped")).routes == {"mapped": 4096}
    assert sluice.Storage("emulated:data").read(buffer).route == "emulated"
    assert storage.read(bytearray()).route is None


def test_stripes():
    with sluice.Storage.striped(["a", Path("b")], 1 << 16, "create") as stripes:
        stripes.write(DATA)
        stripes.sync()
        assert stripes.size() == len(DATA)
    assert Path("b").read_bytes()[:100] == DATA[1 << 16 :][:100]


def test_bad_destinations_are_refused_untouched(storage):
    frozen = np.zeros(8)
    frozen.flags.writeable = False
    for buffer in (bytes(8), frozen, OnlyDlpack(frozen), memoryview(bytearray(8)).toreadonly()):
        with fails("read-only"):
            storage.read(buffer)
    square = np.zeros((4, 4))
    strided = [square[:, :2], square.T, OnlyDlpack(square.T), torch.zeros(4, 4).T]
    for buffer in (*strided, memoryview(bytearray(8))[::2]):
        with fails("not contiguous"):
            storage.read(buffer)
    for buffer in (square[::-1], torch.zeros(1).expand(9)):
        with fails("strides are negative or make it overlap itself"):
            storage.read(buffer)
    assert not square.any() and not frozen.any()

    released = torch.zeros(100)
    released.untyped_storage().resize_(0)
    for buffer, words in [
        (np.array([None, 1]), "does not hold its values"),
        (np.zeros(2, [("a", "O")]), "does not hold its values"),
        (torch.zeros(4, device="meta"), "no memory"),
        (torch.zeros(4).to_sparse(), "sparse"),
        (torch.zeros(4, dtype=torch.complex64).conj(), "conjugates"),
        (released, "released"),
        ("text", "neither a buffer nor DLPack"),
        (None, "neither a buffer nor DLPack"),
    ]:
        with fails(words):
            storage.read(buffer)


def test_other_bad_input_names_its_cause(storage):
    buffer = bytearray(8)
    with fails("holds only", "out_of_range"):
        storage.read(buffer, len(DATA) - 1)
    for offset, words in ((-1, "offset is -1"), (1 << 64, "outside"), (1.0, "an integer")):
        with fails(words):
            storage.read(buffer, offset)
    with fails("reading only"):
        storage.write(buffer)
    with fails("segments 0 and 1 overlap"):
        storage.read_segments([(buffer, 0), (buffer, 8)])
    with fails("unknown path 'fast'"):
        storage.read(buffer, options=sluice.Options(path="fast"))
    with fails("must be a sluice.Options"):
        storage.read(buffer, options={"threads": 1})
    with fails("a pair of a buffer and an offset"):
        storage.read_segments([buffer])
    with fails("unknown mode 'w'"):
        sluice.Storage("data", "w")
    with fails("null byte"):
        sluice.Storage("data\0")
    with fails("not the name of a file"):
        sluice.Storage(3)
    with fails("missing\udcff", "io") as caught:
        sluice.Storage(b"missing\xff")
    assert isinstance(caught.value, FileNotFoundError)
    assert pickle.loads(pickle.dumps(caught.value)).errno == errno.ENOENT
    storage.close()
    with fails("has been closed"):
        storage.read(buffer)


def test_a_request_keeps_its_objects_until_its_end(storage):
    values = np.zeros(len(DATA), np.uint8)
    growing = bytearray(4096)
    alive = weakref.ref(values)
    with sluice.Storage(SLOW) as slow:
        request = slow.read_segments_async([(values, 0), (growing, 0)])
    del values
    gc.collect()
    assert alive() is not None
    with pytest.raises(BufferError):
        growing.clear()
    assert request.wait().bytes == len(DATA) + 4096
    assert request.test() and request.wait().route == "emulated"
    assert alive() is None and growing == DATA[:4096]


def test_a_dropped_request_has_ended(storage):
    buffer = bytearray(len(DATA))
    sluice.Storage(SLOW).read_async(buffer)
    assert buffer == DATA


def test_wait_all_finishes_the_others_first(storage):
    buffer = bytearray(len(DATA))
    requests = [storage.read_async(bytearray(9), 1 << 40), sluice.Storage(SLOW).read_async(buffer)]
    with fails("holds only", "out_of_range"):
        sluice.wait_all(requests)
    assert buffer == DATA


def test_a_request_can_be_cancelled(sparse_file):
    sparse_file("data", 1 << 30)
    request = sluice.Storage(SLOW).read_async(np.empty(1 << 30, np.uint8))
    request.cancel()
    with fails("cancelled", "cancelled"):
        request.wait()


def test_a_read_into_a_tensor_tells_autograd(storage):
    weight = torch.nn.Parameter(torch.ones(4))
    loss = (weight * weight).sum()
    storage.read(weight)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_replacement_that_is_not_committed_leaves_nothing(storage):
    with sluice.Storage("data", "replace") as out:
        out.write(b"new")
        out.discard()
    assert Path("data").read_bytes() == DATA and os.listdir() == ["data"]
