"""The conventions that netCDF-4 and MATLAB add to HDF5 files."""

import h5py
import netCDF4
import numpy as np
import pytest
import sluice
from helpers import fails


def variables_in(group):
    for name, variable in group.variables.items():
        variable.set_auto_mask(False)
        yield f"{group.path}/{name}".lstrip("/"), variable[...]
    for child in group.groups.values():
        yield from variables_in(child)


@pytest.mark.parametrize("name", ["a.nc", "no_extension"])
def test_netcdf_variables_are_those_that_netcdf_gives(name):
    with netCDF4.Dataset(name, "w") as file:
        for dimension, length in {"time": None, "depth": 4, "x": 3, "more": None}.items():
            file.createDimension(dimension, length)
        file.createVariable("depth", "i4", ("time", "depth"))[:] = np.arange(8).reshape(2, 4)
        file.createVariable("time", "f8", ("time",))[:1] = 5
        file.createVariable("never", "f4", ("time", "x"), fill_value=-1)
        file.createVariable("x", "i2", ("x", "more"))[:, :3] = 7
        file.createVariable("both", "u1", ("more", "time"), zlib=True)[:3, :5] = 1
        file.createGroup("inner").createVariable("long", "i8", ("time",))[:5] = range(5)
        file.createVariable("bytes", "i1", ("x",))[:] = [-1, 0, 1]
        file["bytes"].setncatts({"_Unsigned": "true"})
        file["depth"].setncatts({"scale_factor": np.int32(1), "add_offset": np.int32(0)})
    found = sluice.load(name)
    with netCDF4.Dataset(name) as file:
        expected = dict(variables_in(file))
    assert sorted(found) == sorted(expected)
    for key, values in expected.items():
        assert (found[key].dtype, found[key].tolist()) == (values.dtype, values.tolist()), key
    part = sluice.load(name, names=["time"], slices={"time": np.s_[3:]})["time"]
    assert part.tolist() == expected["time"][3:].tolist()
    assert "/more" not in sluice.ArrayFile(name)


def test_packed_values_are_unpacked_unless_raw():
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("x", 2)
        file.createVariable("t", "i2", ("x",)).scale_factor = 0.5
        file["t"][:] = [1, 2]
    found = sluice.load("a.nc")["t"]
    assert (found.dtype, found.tolist()) == (np.float64, [1, 2])
    assert sluice.load("a.nc", raw=True)["t"].tolist() == [2, 4]
    with h5py.File("cosmos.h5", "w", track_order=True) as file:
        file.create_dataset("t", data=[1, 2]).attrs["scale_factor"] = 0.5
    assert sluice.load("cosmos.h5")["t"].tolist() == [1, 2]


def test_short_records_with_no_fill_value_are_refused():
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("time", None)
        file.createVariable("long", "i4", ("time",))[:3] = 1
        file.createVariable("short", "i4", ("time",), fill_value=False)[:1] = 1
    with fails("only 1 of its 3 records"):
        sluice.load("a.nc")


def test_an_empty_matlab_array_is_empty():
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        for name in ("single", "cell"):
            shape = file.create_dataset(name, data=np.array([0, 3], "u8"))
            shape.attrs.update(MATLAB_class=np.bytes_(name), MATLAB_empty=np.uint8(1))
    empty = sluice.load("a.mat", names=["single"])["single"]
    assert (empty.dtype, empty.shape) == (np.float32, (3, 0))
    with fails("empty MATLAB 'cell'"):
        sluice.load("a.mat", names=["cell"])
