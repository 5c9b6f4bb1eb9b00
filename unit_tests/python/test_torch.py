import gc
import os
import weakref

import pytest
import safetensors
import safetensors.torch
import sluice
import torch
from conftest import needs_gpu
from helpers import assert_same, bits_of, fails
from sluice.torch.snapshots import Snapshot

TYPES = """bool uint8 int8 int16 int32 int64 uint16 uint32 uint64 float16 bfloat16 float32 float64
complex64 float8_e4m3fn float8_e5m2 float8_e8m0fnu float4_e2m1fn_x2""".split()


def tensors_of_all_types():
    rng = torch.Generator().manual_seed(17)
    tensors = {"scalar": torch.tensor(2.5), "empty": torch.zeros(0, 3)}
    for name in TYPES:
        dtype = getattr(torch, name)
        bits = torch.randint(2 if name == "bool" else 256, (3, 6 * dtype.itemsize), generator=rng)
        tensors[name] = bits.to(torch.uint8).view(dtype)
    return tensors


def test_safetensors_and_sluice_read_each_other(device):
    tensors = tensors_of_all_types()
    safetensors.torch.save_file(tensors, "theirs", {"a": "b"})
    loaded = sluice.torch.load_file("theirs", device=device)
    assert_same(loaded, tensors)
    filled = [name for name in safetensors.torch.load_file("theirs") if name != "empty"]
    assert [name for name in loaded if name != "empty"] == filled
    assert {tensor.device for tensor in loaded.values()} == {torch.device(device)}
    sluice.torch.save_file(loaded, "ours.bin", {"a": "b"})
    assert_same(safetensors.torch.load_file("ours.bin"), tensors)
    assert_same(sluice.torch.load_file("ours.bin", device), tensors)
    assert sluice.torch.safe_open("ours.bin", "pt").metadata() == {"a": "b"}


def test_numpy_has_the_same_four_bit_values():
    pairs = torch.tensor([0x21, 0x47], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    sluice.torch.save_file({"u": pairs}, "u.safetensors")
    assert sluice.load("u.safetensors")["u"].astype(float).tolist() == [0.5, 1, 6, 2]
    slices = sluice.torch.safe_open("u.safetensors").get_slice("u")
    assert bits_of(slices[2:]) == bits_of(pairs[1:])
    for index in (slice(1, 3), slice(0, 3), 2, slice(None, None, 2)):
        with fails("whole bytes"):
            slices[index]


def test_views_are_saved_by_their_values(device):
    whole = torch.arange(600.0, device=device).reshape(20, 30)
    tensors = {
        "whole": torch.nn.Parameter(whole),
        "turned": whole.T,
        "part": whole[3:9, ::4],
        "spread": whole[0].expand(3, 30),
        "windows": whole[0].unfold(0, 5, 2),
        "conjugate": torch.complex(whole, whole).conj(),
    }
    sluice.torch.save_file(tensors, "u.safetensors")
    assert_same(safetensors.torch.load_file("u.safetensors"), tensors)
    sluice.save("u.h5", tensors)
    assert_same(sluice.torch.load_file("u.h5", device), tensors)


def test_safe_open_answers_as_safetensors_does(device):
    cube = torch.arange(4 * 6 * 8.0).reshape(4, 6, 8)
    safetensors.torch.save_file({"cube": cube, "a": torch.ones(2, dtype=torch.int8)}, "u")
    theirs = safetensors.safe_open("u", "pt")
    with sluice.torch.safe_open("u", framework="pt", device=device) as ours:
        assert ours.keys() == theirs.keys() and ours.offset_keys() == theirs.offset_keys()
        assert ours.metadata() is theirs.metadata() is None
        assert_same(ours.get_tensors(), safetensors.torch.load_file("u"))
        kept = ours.get_tensor("cube")
        slices = ours.get_slice("cube")
        assert slices.get_shape() == [4, 6, 8] and slices.get_dtype() == "F32"
        at = torch.Tensor.__getitem__
        for index in [
            1,
            ...,
            (),
            slice(3, 1),
            (slice(None), slice(2, 4)),
            (..., slice(4, None)),
            (-1, ..., 2),
            (slice(1, None, 2), 0, slice(None, None, 3)),
            (None, 1, ..., None, slice(0, 2)),
            (1, 2, 3),
            [0, 2],
        ]:
            assert bits_of(slices[index]) == bits_of(at(cube, index)), index
        assert bits_of(slices[sluice.Shard(2, 3, 4)]) == bits_of(cube[..., 6:])
        with fails("cannot take [9]"):
            slices[[9]]
        with fails("has no array 'none'"):
            ours.get_tensor("none")
    assert bits_of(kept) == bits_of(cube)
    assert bits_of(slices[0]) == bits_of(cube[0])
    with fails("has been closed"):
        ours.get_tensor("cube")


@pytest.mark.parametrize("dim", [0, 1])
def test_a_rank_reads_only_its_part(device, dim):
    weight = torch.randn(1536, 4096)
    safetensors.torch.save_file({"weight": weight}, "u")
    part = torch.empty_like(weight.chunk(2, dim)[1].contiguous(), device=device)
    receipt = sluice.ArrayFile("u").read_into(
        {"weight": part}, slices={"weight": sluice.Shard(dim, 1, 2)}
    )
    assert torch.equal(part.cpu(), weight.chunk(2, dim)[1])
    assert receipt.bytes == weight.nbytes // 2


def test_uneven_shards_are_those_of_chunk():
    rows = torch.arange(5)
    sluice.torch.save_file({"u": rows}, "u")
    for ranks in range(1, 8):
        slices = sluice.torch.safe_open("u").get_slice("u")
        parts = [slices[sluice.Shard(0, rank, ranks)].tolist() for rank in range(ranks)]
        assert [one for one in parts if one] == [one.tolist() for one in rows.chunk(ranks)]


def test_each_tensor_is_freed_alone(device):
    safetensors.torch.save_file({name: torch.ones(1 << 16) for name in "ab"}, "u")
    gc.disable()
    try:
        loaded = sluice.torch.load_file("u", device)
        assert all(one.untyped_storage().nbytes() == one.nbytes for one in loaded.values())
        alive = weakref.ref(loaded.pop("a"))
        assert alive() is None
    finally:
        gc.enable()


class Tied(torch.nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.embedding = torch.nn.Embedding(10, width)
        self.convolution = torch.nn.Conv2d(3, 4, 2).to(memory_format=torch.channels_last)
        self.norm = torch.nn.BatchNorm1d(8)
        self.head = torch.nn.Linear(width, 10, bias=False)
        self.head.weight = self.embedding.weight


def test_a_module_is_filled_in_place(device):
    saved = Tied()
    saved.norm(torch.randn(5, 8))
    safetensors.torch.save_model(saved, "once")
    sluice.torch.save_file(saved.state_dict(), "twice")
    sluice.torch.save_model(saved, "ours")
    assert "head.weight" not in sluice.ArrayFile("ours")
    safetensors.torch.load_model(Tied(), "ours")
    for name in ("once", "twice", "ours"):
        model = Tied().to(device)
        addresses = [parameter.data_ptr() for parameter in model.parameters()]
        assert sluice.torch.load_model(model, name) == ([], [])
        assert_same(model.state_dict(), saved.state_dict())
        assert [parameter.data_ptr() for parameter in model.parameters()] == addresses
    with fails("ties that name to 'embedding.weight'"):
        sluice.torch.load_file("once", names=["head.weight"])


def test_a_module_that_does_not_fit_stays_as_it_was():
    tensors = {**Tied().state_dict(), "extra": torch.ones(1)}
    del tensors["norm.bias"], tensors["norm.num_batches_tracked"]
    sluice.torch.save_file(tensors, "u")
    for model, strict, words in [
        (Tied(), True, 'Missing key(s) in state_dict: "norm.bias"\n    Unexpected key(s)'),
        (Tied(9), False, "of the shape (10, 9)"),
    ]:
        before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
        with fails(words) as caught:
            sluice.torch.load_model(model, "u", strict)
        assert isinstance(caught.value, RuntimeError)
        assert_same(model.state_dict(), before)
    assert sluice.torch.load_model(Tied(), "u", strict=False) == (["norm.bias"], ["extra"])


def test_a_module_gets_what_load_state_dict_gives_it(device):
    saved = Tied()
    saved.norm.running_mean[0] = torch.finfo(torch.float32).min
    sluice.torch.save_model(saved, "u")
    for dtype in (torch.half, torch.bfloat16, torch.double):
        expected = Tied().to(device, dtype)
        expected.load_state_dict(saved.state_dict())
        for place in (device, "meta"):
            with torch.device(place):
                model = Tied().to(dtype)
            model.norm.bias.requires_grad = False
            sluice.torch.load_model(model, "u", device=device)
            assert_same(model.state_dict(), expected.state_dict())
            assert model.head.weight is model.embedding.weight
            assert model.head.weight.device == torch.device(device)
            assert (model.norm.weight.requires_grad, model.norm.bias.requires_grad) == (True, False)


def test_tied_tensors_must_be_equal_in_the_file():
    sluice.torch.save_file({**Tied().state_dict(), "head.weight": torch.ones(10, 8)}, "u")
    with fails("ties 'embedding.weight' to 'head.weight', but they differ"):
        sluice.torch.load_model(Tied(), "u")


def test_the_hooks_of_a_module_see_its_new_values():
    saved, model, seen = Tied(), Tied(), []
    sluice.torch.save_model(saved, "u")
    model.head.register_load_state_dict_post_hook(lambda head, _: seen.append(head.weight.clone()))
    sluice.torch.load_model(model, "u")
    assert len(seen) == 1 and torch.equal(seen[0], saved.head.weight)


class Counting(torch.nn.LazyLinear):
    count = 0

    def get_extra_state(self):
        return torch.tensor(self.count)

    def set_extra_state(self, state):
        self.count = int(state)


def test_a_module_with_hooks_gets_the_tensors_that_they_need():
    weight = torch.randn(2, 2)
    sluice.torch.save_file({"old": weight, "bias": torch.ones(2)}, "u")
    renaming = torch.nn.Linear(2, 2)
    renaming.register_load_state_dict_pre_hook(
        lambda _, state, *rest: state.update(weight=state.pop("old"))
    )
    assert sluice.torch.load_model(renaming, "u") == ([], [])
    assert torch.equal(renaming.weight, weight)
    with fails('Missing key(s) in state_dict: "_extra_state", "weight"'):
        sluice.torch.load_model(Counting(2), "u")
    sluice.torch.save_file({"weight": weight, "_extra_state": torch.tensor(3)}, "u")
    lazy = Counting(2, bias=False)
    sluice.torch.load_model(lazy, "u")
    assert torch.equal(lazy.weight, weight) and lazy.count == 3


@pytest.mark.parametrize("library", [sluice.torch, safetensors.torch])
def test_a_module_whose_tensors_overlap(library):
    def overlapping():
        module = torch.nn.Linear(3, 3)
        module.row = torch.nn.Parameter(module.weight[1])
        if library is sluice.torch:
            module.turned = torch.nn.Parameter(module.weight.T)
        return module

    saved, model = overlapping(), overlapping()
    library.save_model(saved, "u")
    assert sluice.torch.load_model(model, "u") == ([], [])
    assert_same(model.state_dict(), saved.state_dict())


def test_a_module_that_was_made_for_inference():
    saved = Tied()
    sluice.torch.save_model(saved, "u")
    with torch.inference_mode():
        model = Tied()
    sluice.torch.load_model(model, "u")
    assert_same(model.state_dict(), saved.state_dict())


def test_a_failed_load_keeps_no_tensor(monkeypatch):
    sluice.torch.save_file({name: torch.ones(3 << 19) for name in "abcd"}, "u")
    made, empty = [], torch.empty_strided

    def allocate(*shape, **kind):
        if len(made) == 3:
            raise torch.OutOfMemoryError("out of memory")
        made.append(weakref.ref(tensor := empty(*shape, **kind)))
        return tensor

    monkeypatch.setattr(torch, "empty_strided", allocate)
    with fails("cannot allocate", "out_of_memory") as caught:
        sluice.torch.load_file("u")
    assert caught.value.__traceback__ and [alive() for alive in made] == [None] * 3


@pytest.mark.parametrize("is_link", [False, True])
def test_the_last_save_of_a_name_wins(is_link):
    if is_link:
        os.symlink("blob", "latest")
    first = sluice.torch.save_file_async({"u": torch.ones(1 << 20)}, "latest")
    earlier = sluice.torch.save_file_async({"u": torch.ones(16 << 20)}, "latest")
    sluice.torch.save_file({"u": torch.zeros(1)}, "./latest")
    sluice.wait_all([first, earlier])
    assert sluice.torch.load_file("latest")["u"].tolist() == [0]


def test_a_link_is_replaced_and_not_the_file_behind_it():
    sluice.torch.save_file({"u": torch.ones(1)}, "blob")
    os.chmod("blob", 0o444)
    os.symlink("blob", "link")
    sluice.torch.save_file({"u": torch.zeros(1)}, "link")
    assert [sluice.torch.load_file(name)["u"].item() for name in ("blob", "link")] == [1, 0]
    assert os.stat("link").st_mode & 0o200


@pytest.mark.parametrize("snapshot", ["pinned", "device"])
def test_a_save_in_the_background_has_the_values_at_the_call(device, snapshot):
    tensors = {str(number): torch.randn(1 << 20, device=device) for number in range(8)}
    expected = {name: -tensor.cpu() for name, tensor in tensors.items()}
    # Allocating synchronizes the GPU, so a first save allocates the memory for the second.
    sluice.torch.save_file_async(tensors, "u", snapshot=snapshot).wait()
    if device != "cpu":
        torch.cuda._sleep(400_000_000)
    for tensor in tensors.values():
        tensor.neg_()
    request = sluice.torch.save_file_async(tensors, "u", snapshot=snapshot)
    for tensor in reversed(tensors.values()):
        tensor.zero_()
    del tensors
    assert request.wait().bytes == 32 << 20
    assert_same(safetensors.torch.load_file("u"), expected)


@needs_gpu
def test_pinned_snapshots_share_no_memory_and_are_used_again():
    def snapshot(*tensors):
        with Snapshot(lambda: tensors, "pinned") as copies:
            made = [copies.copy_of(one) for one in tensors]
        torch.cuda.synchronize()
        return made

    sluice.torch.release_snapshots()
    values = torch.arange(3000, device="cuda:0").view(3, 1000)
    given = [values.T, values[0, :7].bool(), values[:0], values[1, 1].double(), values.cpu()]
    first, second = snapshot(*given), snapshot(-values, -values)
    assert list(map(bits_of, first)) == list(map(bits_of, given))
    assert first[0].is_pinned() and torch.equal(second[0], -values.cpu())
    address, kept = second[0].data_ptr(), first[3]
    del first, second
    assert snapshot(values)[0].data_ptr() == address
    assert all(torch.equal(one, values.cpu()) for one in snapshot(*[values] * 5))
    sluice.torch.release_snapshots()
    assert kept.item() == 1001


def test_bad_input_names_its_cause():
    for call, words in [
        (lambda: sluice.torch.save_file({"a": [1]}, "u"), "'a': list is no tensor"),
        (lambda: sluice.torch.save_file(Tied(), "u"), "tensors must be a dict"),
        (lambda: sluice.torch.save_file({}, "u", {"step": 1}), "'step' must be a str"),
        (lambda: sluice.torch.save_file_async({}, "u", snapshot="disk"), "unknown snapshot"),
        (lambda: sluice.torch.safe_open("u", "np"), "must be 'pt'"),
    ]:
        with fails(words):
            call()
    assert os.listdir() == []
    sluice.torch.save_file({"a": torch.ones(1)}, "u")
    for device in ("cuda:99", "meta", "gpu"):
        with fails(device, "unavailable"):
            sluice.torch.load_file("u", device)


class Rows(torch.utils.data.Dataset):
    def __init__(self):
        self.rows = sluice.torch.safe_open("u", "pt").get_slice("rows")

    def __len__(self):
        return 17

    def __getitem__(self, index):
        return self.rows[index]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_read_through_the_parents_file():
    rows = torch.randn(16, 1 << 16)
    sluice.torch.save_file({"rows": rows}, "u")
    dataset = Rows()
    assert torch.equal(dataset[3], rows[3])
    loader = torch.utils.data.DataLoader(dataset, 4, num_workers=2, multiprocessing_context="fork")
    batches = iter(loader)
    assert torch.equal(torch.cat([next(batches) for _ in range(4)]), rows)
    with fails("cannot take 16"):
        next(batches)


@pytest.mark.parametrize("place", ["cpu", "meta"])
def test_a_hook_sees_the_values_of_the_file(place):
    def swap_and_shift(_, state, *rest):
        first, second = state["0.weight"], state["1.weight"]
        state["0.weight"], state["1.weight"] = second.T, first - 1

    def hooked(device):
        layers = (torch.nn.Linear(2, 2, device=device, dtype=torch.bfloat16) for _ in range(2))
        model = torch.nn.Sequential(*layers)
        model.register_load_state_dict_pre_hook(swap_and_shift)
        return model

    model, expected = hooked(place), hooked("cpu")
    saved = {name: 1 + torch.rand(one.shape) / 100 for name, one in model.state_dict().items()}
    sluice.torch.save_file(saved, "u")
    sluice.torch.load_model(model, "u")
    expected.load_state_dict(saved)
    assert_same(model.state_dict(), expected.state_dict())
