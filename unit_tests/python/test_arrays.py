import json
import os
import random
from pathlib import Path

import h5py
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import sluice
from helpers import fails

PLAIN_TYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()


def write_hdf5(name, values, **creation):
    with h5py.File(name, "w") as file:
        file.create_dataset("u", data=values, **creation)


def read_hdf5(name):
    with h5py.File(name) as file:
        return file["u"][()]


OTHERS = {
    "u.h5": (write_hdf5, read_hdf5),
    "u.npy": (np.save, np.load),
    "u.safetensors": (
        lambda name, values: safetensors.numpy.save_file({"u": values.copy(order="C")}, name),
        lambda name: safetensors.numpy.load_file(name)["u"],
    ),
}


def assert_equal(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tobytes() == expected.tobytes()


def any_array(rng, dtype, shape):
    """Returns an array with a random axis order, gaps and negative strides."""
    order = rng.sample(range(len(shape)), len(shape))
    steps = [rng.choice([1, 1, 1, 2, -1]) for _ in shape]
    whole = [shape[axis] * abs(steps[axis]) for axis in order]
    values = np.random.default_rng(rng.getrandbits(32)).integers(0, 120, whole).astype(dtype)
    return values.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]


def any_index(rng, shape):
    def part(extent):
        if extent and rng.random() < 0.2:
            return rng.randrange(-extent, extent)
        return slice(*(rng.choice([None, rng.randint(-extent, extent + 1)]) for _ in range(2)))

    parts = [part(extent) for extent in shape]
    cut = rng.randint(0, len(parts))
    return rng.choice([(*parts[:cut],), (..., *parts[cut:]), (*parts,)])


@pytest.mark.parametrize("name", OTHERS)
@pytest.mark.parametrize("in_slabs", [False, True])
def test_each_value_keeps_its_index_both_ways(name, in_slabs, monkeypatch):
    if in_slabs:
        for limit in ("_FIRST_BATCH", "_LARGEST_BATCH", "_LARGEST_DECODED"):
            monkeypatch.setattr(sluice.loading, limit, 200)
    write, read = OTHERS[name]
    rng = random.Random(17)
    for _ in range(80):
        shape = [rng.choice([0, 1, 2, 5, 9, 17, 23, 30]) for _ in range(rng.randint(0, 3))]
        values = any_array(rng, rng.choice(PLAIN_TYPES), shape)
        assert sluice.save(name, {"u": values}).bytes == values.nbytes
        assert_equal(np.asarray(read(name)), values)
        if rng.random() < 0.6:
            write(name, values)
        if name == "u.h5" and values.size > 1 and rng.random() < 0.4:
            chunks = tuple(rng.randint(1, extent) for extent in shape)
            write_hdf5(name, values, chunks=chunks, compression="gzip")
        assert_equal(sluice.load(name)["u"], values)
        index = any_index(rng, shape)
        expected = np.asarray(values[index])
        assert_equal(sluice.load(name, slices={"u": index})["u"], expected)
        roomy = np.zeros([extent + 1 for extent in expected.shape], expected.dtype, order="F")
        inner = roomy[(*(slice(1, None) for _ in expected.shape), ...)]
        sluice.ArrayFile(name).read_into({"u": inner}, slices={"u": index})
        assert_equal(inner, expected)
        assert np.count_nonzero(roomy) == np.count_nonzero(expected)


@pytest.mark.parametrize("name", ["u.h5", "u.safetensors"])
@pytest.mark.parametrize(
    "dtype", "bfloat16 float8_e4m3fn float8_e5m2fnuz float8_e8m0fnu float4_e2m1fn".split()
)
def test_the_small_floats_are_those_of_ml_dtypes(name, dtype):
    values = np.array([[0.5, 1, 2, 4], [4, 1, 1, 2]]).astype(getattr(ml_dtypes, dtype))
    sluice.save(name, {"u": values})
    assert sluice.ArrayFile(name)["u"] == ("u", (2, 4), dtype, True)
    assert_equal(sluice.load(name)["u"], values)
    assert_equal(sluice.load(name, slices={"u": np.s_[1, 2:]})["u"], values[1, 2:])


def test_odd_arrays_are_saved_by_their_values():
    records = np.array([(1, 2.5), (3, 4.5)], "u1,f4")
    arrays = {
        "swapped": np.arange(5, dtype=">i4"),
        "spread": np.broadcast_to(np.arange(3.0), (4, 3)),
        "field": records["f1"],
        "complex": np.array([1 + 2j]),
        "group/number": 2.5,
        "list": [[1, 2], [3, 4]],
        "buffer": b"bytes",
    }
    sluice.save("u.h5", arrays, {"time": np.float32(0.25), "step": 7, "name": "é", "big": 1 << 63})
    found = sluice.load("u.h5")
    assert found.pop("buffer").tobytes() == arrays.pop("buffer")
    assert {name: one.tolist() for name, one in found.items()} == {
        name: np.asarray(one).tolist() for name, one in arrays.items()
    }
    expected = {"time": 0.25, "step": 7, "name": "é", "big": 1 << 63}
    assert sluice.ArrayFile("u.h5").attributes == expected == dict(h5py.File("u.h5").attrs)


def test_names_and_shards_choose_what_is_read():
    weight = np.arange(48.0).reshape(6, 8)
    sluice.save("u.safetensors", {"weight": weight, "bias": np.ones(3), "other": np.ones(3)})
    file = sluice.ArrayFile("u.safetensors")
    assert list(file) == ["bias", "other", "weight"] and "bias" in file and "none" not in file
    for dim in (0, 1, -1):
        found = file.load(names=["weight", "bias"], slices={"weight": sluice.Shard(dim, 1, 2)})
        assert list(found) == ["bias", "weight"]
        assert_equal(found["weight"], np.split(weight, 2, dim)[1])
    for index, words in [
        (sluice.Shard(2, 0, 2), "no such dimension"),
        (sluice.Shard(0, 2, 2), "no such rank"),
        (np.s_[::2], "cannot have a step"),
        (6, "out of range"),
        ((0, 0, 0), "too many"),
        ([0, 1], "cannot take"),
        (True, "only integers"),
    ]:
        with fails(words):
            file.load(slices={"weight": index})
    with fails("a name must be a str"):
        file.load(names=5)
    with fails("slices must be a dict"):
        file.load(slices=np.s_[:1])
    for choice in ({"names": ["wieght"]}, {"slices": {"wieght": 0}}):
        with fails("has no array 'wieght'"):
            file.load(**choice)


def test_a_failed_save_leaves_the_old_file(capfd):
    sluice.save("u.h5", {"u": np.arange(3)})
    before = Path("u.h5").read_bytes()
    for bad, words in [
        (np.array(["text"]), "only arrays of numbers"),
        (np.array([None]), "does not hold its values"),
        (np.zeros(1, "M8[s]"), "only arrays of numbers"),
        (np.ma.masked_array([1.0], [True]), "mask"),
        (np.zeros([1] * 9), "above the limit of 8"),
        ([[1], [2, 3]], "'bad'"),
    ]:
        with fails(words):
            sluice.save("u.h5", {"good": np.ones(3), "bad": bad})
    with fails("must be a str"):
        sluice.save("u.h5", {1: np.ones(3)})
    with fails("no real number"):
        sluice.save("u.h5", {"u": np.ones(3)}, {"list": [1, "a"]})
    with fails("attributes must be a dict"):
        sluice.save("u.h5", {"u": np.ones(3)}, ["a"])
    with fails("pass a dict"):
        sluice.save("u.h5", np.ones(3))
    with fails("names no format"):
        sluice.save("u.txt", {"u": np.ones(3)})
    assert os.listdir() == ["u.h5"] and Path("u.h5").read_bytes() == before
    assert capfd.readouterr().err == ""


def test_a_destination_that_does_not_fit_stops_all():
    sluice.save("u.h5", {"a": np.ones(3), "b": np.ones((2, 3))})
    first = np.zeros(3)
    for second in (np.zeros((3, 2)), np.zeros((2, 3), "f4"), np.zeros((2, 3), ">f8"), np.zeros(6)):
        with fails("'b' is float64 of the shape (2, 3), but its destination is"):
            sluice.ArrayFile("u.h5").read_into({"a": first, "b": second})
    assert not first.any()
    rows = np.zeros((2, 3))
    with fails("'b' and 'a' share their memory"):
        sluice.ArrayFile("u.h5").read_into({"a": rows[1], "b": rows})
    woven = np.zeros((3, 3))
    sluice.ArrayFile("u.h5").read_into({"a": woven[:, 0], "b": woven[:, 1:].T})
    assert woven.all()


def test_bad_files_name_their_cause():
    sluice.save("u.safetensors", {"u": np.zeros(1000)})
    whole = Path("u.safetensors").read_bytes()
    for content, words in [
        (b"", "empty"),
        (whole[:-1], "cut off"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (whole[:-1] + b"\x01", "'u' in bad is damaged"),
    ]:
        Path("bad").write_bytes(content)
        with fails(words, "wrong_bytes"):
            sluice.load("bad")
    assert sluice.ArrayFile("bad", check=False).load()["u"][-1] != 0
    np.save("objects.npy", np.array([None]))
    with fails("objects"):
        sluice.load("objects.npy")
    with fails("unknown device 'gpu'"):
        sluice.load("u.safetensors", device="gpu")
    with sluice.ArrayFile("u.safetensors") as file:
        pass
    with fails("has been closed"):
        file.load()


def test_an_array_that_fits_in_no_memory():
    with h5py.File("u.h5", "w") as file:
        file.create_dataset("u", (1 << 28, 1 << 28), "f8", chunks=(8, 8))
    with fails("no room for 'u'", "out_of_memory"):
        sluice.load("u.h5")
    assert sluice.load("u.h5", slices={"u": np.s_[-2:, 5]})["u"].tolist() == [0, 0]


def test_a_sharded_model_by_its_folder():
    arrays = {name: np.full(4, number) for number, name in enumerate("abc")}
    shards = {"a": "1-of-2.safetensors", "b": "2-of-2.safetensors", "c": "1-of-2.safetensors"}
    for shard in set(shards.values()):
        safetensors.numpy.save_file({n: arrays[n] for n in arrays if shards[n] == shard}, shard)
    Path("model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert {name: one[0] for name, one in sluice.load(".").items()} == {"a": 0, "b": 1, "c": 2}
    os.remove("2-of-2.safetensors")
    with fails("2-of-2.safetensors", "io"):
        sluice.load(".")
