"""The read-ahead of `safe_open`, which must never change a result."""

import gc
import os
import pickle
import random
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import sluice
import torch
from helpers import assert_same, fails

LAYERS = 40
KINDS = {"down": (64, 256), "norm": (64,), "up": (256, 64)}
BY_NUMBERS = [f"layers.{layer}.{kind}" for layer in range(LAYERS) for kind in KINDS]


@pytest.fixture
def tensors():
    rng = torch.Generator().manual_seed(3)
    made = {name: torch.randn(KINDS[name.split(".")[2]], generator=rng) for name in BY_NUMBERS}
    made = {name: one.double() if "norm" in name else one for name, one in made.items()}
    sluice.torch.save_file(made, "u")
    return made


class Allocations:
    """Tracks the tensors that Sluice allocates, and allows `limit` bytes in total."""

    def __init__(self, monkeypatch):
        self.made, self.bytes, self.limit = [], 0, float("inf")
        self._empty = torch.empty_strided
        monkeypatch.setattr(torch, "empty_strided", self._allocate)

    def _allocate(self, *shape, **kind):
        tensor = self._empty(*shape, **kind)
        if self.alive() + tensor.nbytes > self.limit:
            raise torch.OutOfMemoryError("out of memory")
        self.made.append(weakref.ref(tensor))
        self.bytes += tensor.nbytes
        return tensor

    def alive(self):
        return sum(one.nbytes for one in (made() for made in self.made) if one is not None)


@pytest.fixture
def allocations(monkeypatch):
    gc.disable()
    yield Allocations(monkeypatch)
    gc.enable()


@pytest.mark.parametrize("order", ["keys", "offset_keys", "numbers"])
def test_tensors_are_there_before_they_are_asked_for(tensors, allocations, device, order):
    loaded, were_there = {}, 0
    with sluice.torch.safe_open("u", "pt", device) as file:
        for name in BY_NUMBERS if order == "numbers" else getattr(file, order)():
            earlier = [made() for made in allocations.made]
            loaded[name] = file.get_tensor(name)
            were_there += any(one is loaded[name] for one in earlier)
            del earlier
    assert_same(loaded, tensors)
    assert were_there > 0.8 * len(tensors)
    assert allocations.bytes < 1.2 * sum(one.nbytes for one in tensors.values())


def test_the_slices_of_a_rank_are_read_ahead_and_no_more(tensors, allocations, device):
    indices = {"down": (slice(None), slice(64, 128)), "norm": ..., "up": slice(64, 128)}
    asked = most_ahead = 0
    with sluice.torch.safe_open("u", "pt", device) as file:
        for name in file.keys():
            index = indices[name.split(".")[2]]
            part = file.get_slice(name)[index]
            assert torch.equal(part.cpu(), tensors[name][index])
            asked += part.nbytes
            most_ahead = max(most_ahead, allocations.bytes - asked)
    assert allocations.bytes == asked and most_ahead > asked / 4


def test_other_orders_read_little_more_than_is_asked_for(tensors, allocations):
    with sluice.torch.safe_open("u") as file:
        assert file.get_tensor("layers.7.up").nbytes == allocations.bytes
    for names in (random.Random(1).sample(BY_NUMBERS, 100), BY_NUMBERS[::-1], BY_NUMBERS[::2]):
        allocations.bytes = 0
        with sluice.torch.safe_open("u") as file:
            asked = sum(file.get_tensor(name).nbytes for name in names)
        assert allocations.bytes < 2 * asked


def test_any_requests_from_several_threads_get_their_own_values(tensors, device):
    rng = random.Random(2)
    indices = [..., ..., ..., slice(3, 40), 5, slice(None, None, 2)]
    names = [name for name in BY_NUMBERS * 3 for _ in range(rng.choice([0, 1, 1, 1, 1, 2]))]
    with sluice.torch.safe_open("u", "pt", device) as file:

        def check(name, index):
            part = file.get_slice(name)[index]
            assert torch.equal(part.cpu(), tensors[name][index])
            part.zero_()

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(check, names, [rng.choice(indices) for _ in names]))
            list(threads.map(check, names, [...] * len(names)))


def test_it_is_bounded_and_frees_all_on_closing(tensors, allocations, monkeypatch):
    monkeypatch.setattr(sluice.torch.read_ahead, "_MOST_BYTES", 1 << 19)
    with sluice.torch.safe_open("u") as file:
        slices = file.get_slice("layers.0.up")
        for name in file.keys()[:60]:
            file.get_tensor(name)
            assert allocations.alive() <= 1 << 19
        assert allocations.alive() > 0
    assert allocations.alive() == 0
    assert torch.equal(slices[3], tensors["layers.0.up"][3])


def test_it_gives_way_when_memory_is_short(tensors, allocations):
    with sluice.torch.safe_open("u") as file:
        names = file.keys()
        for name in names[:30]:
            file.get_tensor(name)
        allocations.limit = allocations.alive()
        assert allocations.limit > 1 << 18
        assert torch.equal(file.get_tensor(names[0]), tensors[names[0]])
        allocations.limit = 1 << 16
        for name in names[30:]:
            assert torch.equal(file.get_tensor(name), tensors[name])


def test_damage_fails_only_its_own_tensor(tensors, device):
    with open("u", "r+b") as stream:
        stream.seek(stream.read().index(tensors["layers.30.up"].numpy().tobytes()))
        stream.write(b"wrong")
    with sluice.torch.safe_open("u", "pt", device) as file:
        for name in file.keys():
            if name == "layers.30.up":
                with fails(name, "wrong_bytes"):
                    file.get_tensor(name)
            else:
                assert torch.equal(file.get_tensor(name).cpu(), tensors[name])


def test_a_tensor_is_made_in_the_mode_of_its_call(tensors):
    with sluice.torch.safe_open("u") as file:
        with torch.inference_mode():
            assert all(file.get_tensor(name).is_inference() for name in file.keys()[:20])
        assert not file.get_tensor(file.keys()[20]).is_inference()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_other_processes_go_on_with_an_open_file(tensors):
    with sluice.torch.safe_open("u") as file:
        names = file.keys()
        for name in names[:30]:
            file.get_tensor(name)
        if (child := os.fork()) == 0:
            values = {name: file.get_tensor(name).numpy() for name in names[30:]}
            os._exit(any((values[name] != tensors[name].numpy()).any() for name in values))
        assert os.waitpid(child, 0)[1] == 0
        os.chdir("/")
        copy, slices = pickle.loads(pickle.dumps((file, file.get_slice(names[0]))))
    assert_same(copy.get_tensors(), tensors)
    assert torch.equal(slices[1], tensors[names[0]][1])


def test_prefetch_hands_each_tensor_out_once(tensors, device):
    with sluice.torch.safe_open("u", "pt", device) as file:
        assert_same(dict(file.prefetch(threads=2)), tensors)
        with file.prefetch({"layers.1.up": slice(8, 16), "layers.0.up": None}) as loader:
            assert (loader.names(), len(loader)) == (["layers.0.up", "layers.1.up"], 2)
            assert torch.equal(loader.take("layers.1.up").cpu(), tensors["layers.1.up"][8:16])
            with fails("has been taken"):
                loader.take("layers.1.up")
        assert list(loader) == []
        with fails("cannot have a step"):
            file.prefetch({"layers.1.up": slice(0, 8, 2)})
        meta = file.get_tensor_meta("layers.1.norm")
    assert (meta.dtype, meta.shape, meta.data_offsets) == ("F64", [64], (512, 1024))
