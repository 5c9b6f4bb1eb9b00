"""Chunked HDF5: other readers open what Sluice compresses, and Sluice reads what h5py writes."""

import os
import shutil
import subprocess
import zlib

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
import sluice
import torch
from helpers import fails

TYPES = ["?", "i1", "u2", "i4", "u8", "f2", "f4", "f8", "c8", "c16"]


def any_values(random, most):
    shape = []
    for _ in range(random.integers(0, 4)):
        shape.append(int(random.integers(1, 30)))
    shape.append(max(1, int(random.integers(most)) // int(np.prod(shape))))
    random.shuffle(shape)
    steps = random.normal(size=shape) * random.choice([0, 0.01, 1, 100])
    return np.abs(np.cumsum(steps, axis=random.integers(len(shape))) % 100).astype(
        random.choice(TYPES)
    )


def on_host(array):
    return array if isinstance(array, np.ndarray) else torch.from_dlpack(array).cpu().numpy()


def assert_loads(name, values, device, random):
    assert np.array_equal(on_host(sluice.load(name, device)["u"]), values)
    box = tuple(slice(*sorted(random.choice(n + 1, 2, replace=False))) for n in values.shape)
    assert np.array_equal(on_host(sluice.load(name, device, slices={"u": box})["u"]), values[box])


@pytest.mark.parametrize("seed", range(25))
def test_h5py_and_zlib_read_whatever_is_compressed(device, seed):
    random = np.random.default_rng(seed)
    values = any_values(random, random.choice([50, 20_000, 900_000]))
    given = np.asfortranarray(values) if seed % 3 == 0 else values
    sluice.save("a.h5", {"u": torch.from_numpy(given).to(device)}, compress=True)
    with h5py.File("a.h5") as file:
        dataset = file["u"]
        assert (dataset.compression, dataset.shuffle) == ("gzip", True)
        assert dataset.dtype == values.dtype and np.array_equal(dataset[...], values)
        for number in range(dataset.id.get_num_chunks()):
            stream = zlib.decompressobj()
            stored = dataset.id.read_direct_chunk(dataset.id.get_chunk_info(number).chunk_offset)[1]
            assert len(stream.decompress(stored)) == np.prod(dataset.chunks) * values.itemsize
            assert stream.eof and not stream.unused_data
    assert_loads("a.h5", values, device, random)


FILTERS = [
    {},
    {"shuffle": True},
    {"fletcher32": True},
    {"compression": "gzip"},
    {"compression": "gzip", "shuffle": True, "fletcher32": True},
    {"compression": "lzf", "shuffle": True},
    dict(hdf5plugin.Zstd()),
    dict(hdf5plugin.LZ4()),
    dict(hdf5plugin.Blosc()),
]


@pytest.mark.parametrize("seed", range(72))
def test_whatever_h5py_stores_in_chunks_is_read(device, seed):
    random = np.random.default_rng(seed)
    values = any_values(random, random.choice([3000, 200_000]))
    chunks = tuple(int(random.integers(n // 40 + 1, n + 1)) for n in values.shape)
    # In the newer file format, each kind of maxshape gets a different kind of chunk index.
    largest = [random.choice([n, n, 2 * n, None]) if seed % 2 else n for n in values.shape]
    stored = values.dtype.newbyteorder(">" if seed % 5 == 0 else "<")
    options = {"libver": ("earliest", "v110") if seed % 4 < 2 else "v110"}
    with h5py.File("a.h5", "w", userblock_size=512 * (seed % 7 == 0), **options) as file:
        dataset = file.create_dataset(
            "u", values.shape, stored, chunks=chunks, maxshape=largest, **FILTERS[seed // 8]
        )
        written = len(values) if seed % 3 else len(values) // 2
        dataset[:written] = values[:written]
        values[written:] = 0
    assert_loads("a.h5", values, device, random)


@pytest.mark.parametrize("version", ["earliest", "v110"])
def test_thousands_of_chunks_and_a_fill_value(device, version):
    random = np.random.default_rng(1)
    values = random.integers(1000, size=(130, 90, 512)).astype("i4")
    with h5py.File("a.h5", "w", libver=(version, "v110")) as file:
        dataset = file.create_dataset("u", values.shape, "i4", chunks=(1, 2, 512), fillvalue=-7)
        for row in random.permutation(130):
            dataset[row] = values[row]
        sparse = file.create_dataset("v", values.shape, "i4", chunks=(1, 2, 512), fillvalue=-7)
        sparse[120, 3] = 1
        expected = sparse[...]
    for _ in range(3):
        assert_loads("a.h5", values, device, random)
    assert np.array_equal(on_host(sluice.load("a.h5", device)["v"]), expected)


def test_an_index_of_several_pages_opens_in_h5py_and_can_be_changed():
    # 1,100 chunks, of which only a few are touched in memory.
    values = np.zeros((1100, 1 << 20), "u1")
    values[::99, 5] = 7
    sluice.save("a.h5", {"u": values}, compress=True)
    assert os.path.getsize("a.h5") < values.nbytes / 100
    with h5py.File("a.h5", "r+") as file:
        assert [file["u"][row, 5] for row in (0, 1, 1089, 1099)] == [7, 0, 7, 0]
        file["u"][1050, :3] = [1, 2, 3]
    assert sluice.load("a.h5", slices={"u": (1089, slice(5, 7))})["u"].tolist() == [7, 0]
    with fails("does not match its checksum", "wrong_bytes"):
        sluice.load("a.h5", slices={"u": 1050})
    with sluice.ArrayFile("a.h5", check=False) as file:
        assert file.load(slices={"u": (1050, slice(3))})["u"].tolist() == [1, 2, 3]


def test_netcdf_and_h5dump_need_no_plugin():
    values = np.arange(600_000, dtype="f4").reshape(600, 1000)
    arrays = {"u": values, "scalar": np.float64(3), "none": np.zeros((0, 2))}
    sluice.save("a.h5", arrays, compress=True)
    with netCDF4.Dataset("a.h5") as file:
        assert np.array_equal(file["u"][:], values) and file["scalar"][...] == 3
    if shutil.which("h5dump") is None:
        pytest.skip("there is no h5dump")
    subprocess.run(["h5dump", "-d", "u", "-b", "LE", "-o", "u.bin", "a.h5"], check=True)
    assert np.array_equal(np.fromfile("u.bin", "f4"), values.ravel())


def test_a_copy_by_another_program_is_read_without_checksums(device):
    values = np.arange(600_000, dtype="f4")
    sluice.save("a.h5", {"u": values}, compress=True)
    with h5py.File("a.h5", "r+") as file:
        file.copy("u", "copy")
    with sluice.ArrayFile("a.h5") as file:
        assert (file["u"].is_checksummed, file["copy"].is_checksummed) == (True, False)
        assert all(np.array_equal(on_host(one), values) for one in file.load(device).values())


@pytest.mark.parametrize("bits", [0, 3, 10, 22])
def test_keep_bits_stays_within_its_bound(device, bits):
    random = np.random.default_rng(bits)
    values = (random.normal(size=100_000) * 10.0 ** random.integers(-30, 30, 100_000)).astype("f4")
    special = np.array([np.nan, np.inf, -np.inf, np.finfo("f4").max, 0], "f4")
    arrays = {"u": values, "special": special}
    given = {name: torch.from_numpy(one).to(device) for name, one in arrays.items()}
    sluice.save(
        "a.h5", {**given, "n": np.arange(3)}, compress=True, keep_bits=dict.fromkeys(given, bits)
    )
    found = sluice.load("a.h5")
    assert np.all(np.abs(found["u"].astype("f8") - values) <= np.abs(values) * 2.0 ** -(bits + 1))
    assert not np.any(found["u"].view("u4") % (1 << 23 - bits))
    assert found["special"][:3].tobytes() == special[:3].tobytes()
    assert np.isfinite(found["special"][3]) and found["special"][4] == 0


def test_what_cannot_be_rounded_or_compressed_is_refused_by_name():
    arrays = {"u": np.ones(3), "ids": np.arange(3)}
    with fails("keep_bits rounds IEEE floats, but 'ids' is stored as int64"):
        sluice.save("a.h5", arrays, keep_bits=10)
    with fails("keep_bits names 'v'"):
        sluice.save("a.h5", arrays, keep_bits={"v": 10})
    for bits in (-1, 2.5, True, "10"):
        with fails("keep_bits is a number from 0 to 64"):
            sluice.save("a.h5", arrays, keep_bits=bits)
    with fails("compress is True or False"):
        sluice.save("a.h5", arrays, compress="gzip")
    with fails("'u' cannot be compressed, since safetensors has no compression"):
        sluice.save("a.safetensors", arrays, compress=True)
    assert os.listdir() == []


@pytest.mark.parametrize("options", FILTERS[3:7])
def test_a_chunk_of_another_size_is_wrong_bytes(device, options):
    with h5py.File("a.h5", "w") as file:
        for name, size in (("short", 1000), ("long", 50 << 20)):
            other = file.create_dataset(
                name + "-", data=np.zeros(size, "u1"), chunks=size, **options
            )
            dataset = file.create_dataset(name, (10_000,), "u1", chunks=10_000, **options)
            dataset.id.write_direct_chunk((0,), other.id.read_direct_chunk((0,))[1])
    for name in ("short", "long"):
        with fails("the dataset declares", "wrong_bytes"):
            sluice.load("a.h5", device, names=[name])


def test_damage_to_an_index_of_chunks_never_takes_the_reader_down():
    with h5py.File("a.h5", "w", libver="earliest") as file:
        file.create_dataset("u", data=np.arange(4000), chunks=20, compression="lzf")
    with open("a.h5", "rb") as file:
        intact = file.read()
    nodes = [at for at in range(len(intact)) if intact.startswith(b"TREE\1", at)]
    random, refused = np.random.default_rng(1), 0
    for _ in range(500):
        damaged = bytearray(intact)
        damaged[random.choice(nodes) + random.integers(150)] ^= 1 << random.integers(8)
        with open("b.h5", "wb") as file:
            file.write(damaged)
        try:
            assert sluice.load("b.h5")["u"].shape == (4000,)
        except sluice.Error as error:
            assert error.kind == "wrong_bytes"
            refused += 1
    assert refused > 200
