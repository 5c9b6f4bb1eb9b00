"""Files as users have them: archives, non-numeric members, links, and netCDF's names."""

import os
import pickle
import time
import warnings
import zipfile
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import sluice
import torch
from helpers import fails

U = np.arange(24.0).reshape(2, 3, 4)


def assert_equal(found, expected):
    assert sorted(found) == sorted(expected)
    for name, values in expected.items():
        assert np.array_equal(torch.from_dlpack(found[name]).cpu().numpy(), values), name


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(device, save):
    large = np.random.default_rng(1).integers(99, size=(700, 900))
    arrays = {"u": U, "f": np.asfortranarray(large), "a/b": large.astype(">i2"), "s": np.float32(2)}
    save("a.npz", **arrays, none=np.zeros((0, 3)))
    assert_equal(sluice.load("a.npz", device), {**arrays, "none": np.zeros((0, 3))})
    box = (slice(600, 650), slice(3, 9))
    for name in ("f", "a/b"):
        found = sluice.load("a.npz", device, names=[name], slices={name: box}, dtype="float32")
        assert_equal(found, {name: large[box]})
    np.savez("empty.npz")
    assert sluice.load("empty.npz") == {}


def test_npz_with_the_wide_fields_of_a_large_archive(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    np.savez("a.npz", u=U, v=-U)
    assert b"PK\6\6" in Path("a.npz").read_bytes()
    assert_equal(sluice.load("a.npz"), {"u": U, "v": -U})


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damage_to_npz_never_gives_other_values(save):
    save("a.npz", u=U, v=-U)
    intact = Path("a.npz").read_bytes()
    for at in range(len(intact)):
        for damaged in (
            intact[:at],
            intact[:at] + bytes([intact[at] ^ 1 << at % 8]) + intact[at + 1 :],
        ):
            Path("b.npz").write_bytes(damaged)
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("error")
                    found = sluice.load("b.npz")
            except sluice.Error:
                continue
            assert_equal(found, {"u": U, "v": -U})


def test_an_entry_that_swallows_the_next_one_is_damage():
    np.savez("a.npz", u=U, v=-U)
    damaged = bytearray(Path("a.npz").read_bytes())
    damaged[damaged.index(b"PK\1\2") + 31] ^= 1
    Path("a.npz").write_bytes(damaged)
    with fails("its directory is not intact", "wrong_bytes"):
        sluice.load("a.npz")


def test_rows_of_a_deflated_member_come_in_any_order():
    values = np.arange(60_000).reshape(200, 300)
    np.savez_compressed("a.npz", u=values)
    with sluice.ArrayFile("a.npz") as file:
        for row in (5, 6, 7, 150, 7, 199, 0):
            assert np.array_equal(file.load(slices={"u": row})["u"], values[row])


def test_a_shape_beyond_its_own_limit_is_damage():
    with h5py.File("a.h5", "w", libver="earliest") as file:
        file.create_dataset("u", data=np.ones(12345), compression="gzip")
    extent = (12345).to_bytes(8, "little")
    intact = Path("a.h5").read_bytes()
    Path("a.h5").write_bytes(intact.replace(2 * extent, (99999).to_bytes(8, "little") + extent))
    with fails("damaged", "wrong_bytes"):
        sluice.load("a.h5")


def test_packed_bytes_have_no_default_fill_value():
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("x", 1)
        file.createVariable("t", "i1", ("x",)).scale_factor = 0.5
        file["t"][:] = -63.5
    assert sluice.load("a.nc")["t"].tolist() == [-63.5]


def test_members_that_are_no_numbers_are_left_out_with_a_warning():
    records = np.zeros(2, "i4,f8")
    with h5py.File("a.h5", "w") as file:
        file.update(u=U, title="first run", table=records, gone=h5py.ExternalLink("no.h5", "/u"))
    np.savez("a.npz", u=U, title="first run", table=records, gone=np.array([None]))
    for name in ("a.h5", "a.npz"):
        with pytest.warns(sluice.LeftOutWarning) as caught:
            assert_equal(sluice.load(name), {"u": U})
        assert len(caught) == 1 and caught[0].filename == __file__
        assert all(
            f"'{one}' in {name}" in str(caught[0].message) for one in ("title", "table", "gone")
        )
        with fails("holds strings"):
            sluice.load(name, names=["u", "title"])


def test_links_to_files_beside_a_master_file(device):
    os.mkdir("run")
    with h5py.File("run/data.h5", "w") as file:
        file.create_dataset("entry/frames", data=U, compression="gzip")
        file["entry/more/v"] = -U
    sluice.save("run/own.h5", {"u": U})
    sluice.save("secret.h5", {"u": U})
    with h5py.File("run/master.h5", "w") as file:
        file["frames"] = h5py.ExternalLink("data.h5", "/entry/frames")
        file["group"] = h5py.ExternalLink("data.h5", "entry/")
        file["own"] = h5py.ExternalLink("own.h5", "/")
        file["soft"] = h5py.SoftLink("/group/more/v")
        file["outside"] = h5py.ExternalLink("../secret.h5", "u")
        file["loop"] = h5py.ExternalLink("master.h5", "loop")
    expected = {"frames": U, "group/frames": U, "group/more/v": -U, "own/u": U, "soft": -U}
    with pytest.warns(sluice.LeftOutWarning, match="(?s)files deep.*outside the folder"):
        assert_equal(sluice.load("run/master.h5", device), expected)
    assert_equal(
        sluice.load("run/master.h5", names=["outside"], outside_sources=True), {"outside": U}
    )
    with sluice.ArrayFile("run/master.h5") as file:
        assert file["own/u"].is_checksummed


def test_the_filters_of_hdf5plugin_come_with_its_import(run_python, monkeypatch):
    # Importing netCDF4 has set this variable.
    monkeypatch.delenv("HDF5_PLUGIN_PATH", raising=False)
    run_python(
        """
        import h5py, hdf5plugin, numpy, sluice
        with h5py.File("a.h5", "w") as file:
            file.create_dataset("u", data=numpy.arange(9999), **hdf5plugin.Bitshuffle())
        assert sluice.load("a.h5")["u"].tolist() == list(range(9999))
        """
    )


def test_netcdf_has_its_dimensions_attributes_and_meant_values(device):
    with netCDF4.Dataset("a.nc", "w") as file:
        file.setncatts({"title": "", "levels": [1, 2]})
        for name, length in (("time", None), ("y", 3), ("x", 4)):
            file.createDimension(name, length)
        file.createVariable("x", "f4", ("x",))[:] = range(4)
        packed = file.createVariable("t", "i2", ("time", "y", "x"), zlib=True, fill_value=-1)
        packed.setncatts({"units": "K", "valid_range": [0, 99], "scale_factor": np.float32(0.5)})
        packed[:] = np.ma.masked_equal(U, 5)
        file.createGroup("inner").createVariable("v", "f8", ("x", "y"))[:] = U[0].T
    with sluice.ArrayFile("a.nc") as file:
        assert file.attributes == {"title": "", "levels": [1, 2]}
        names = {name: file[name].dimensions for name in file}
        assert names == {"t": ("time", "y", "x"), "x": ("x",), "inner/v": ("x", "y")}
        assert file["x"].attributes == {}
        info = file["t"]
        found = torch.from_dlpack(file.load(device)["t"]).cpu().numpy()
    assert info.attributes == {
        "units": "K",
        "valid_range": [0, 99],
        "scale_factor": 0.5,
        "_FillValue": -1,
    }
    assert pickle.loads(pickle.dumps(info)) == ("t", U.shape, "float32", False)
    assert found.dtype == "f4" and np.array_equal(
        found, np.where(U == 5, np.nan, U), equal_nan=True
    )
    assert sluice.load("a.nc", raw=True)["t"][0, 0].tolist() == [0, 2, 4, 6]


def test_vectors_as_attributes():
    given = {"origin": [0.5, 1], "cells": np.array([3, 4]), "none": ()}
    sluice.save("a.h5", {"u": U}, given)
    with sluice.ArrayFile("a.h5") as file, h5py.File("a.h5") as theirs:
        assert file.attributes == {name: list(values) for name, values in given.items()}
        assert theirs.attrs["cells"].tolist() == [3, 4]
        assert (file["u"].attributes, file["u"].dimensions) == ({}, ("", "", ""))
    with fails("safetensors cannot hold the vector 'cells'"):
        sluice.save("a.safetensors", {"u": U}, given)


def test_the_same_arrays_give_the_same_bytes():
    arrays = {f"g{n % 3}/inner/u{n}": U * n for n in range(40)}
    kinds = [("a.h5", False), ("b.h5", True), ("a.safetensors", False)]

    def saved(given, attributes):
        for name, compress in kinds:
            sluice.save(name, given, attributes, compress=compress)
        return [Path(name).read_bytes() for name, _ in kinds]

    first = saved(arrays, {"a": 1, "b": "text"})
    time.sleep(1.1)
    assert saved(dict(reversed(arrays.items())), {"b": "text", "a": 1}) == first


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_reversed_and_broadcast_dlpack_objects_are_saved():
    arrays = {"reversed": U[:, ::-1], "broadcast": np.broadcast_to(U[0, 0], (5, 4))}
    sluice.save("a.h5", {name: OnlyDlpack(one) for name, one in arrays.items()})
    assert_equal(sluice.load("a.h5"), arrays)
