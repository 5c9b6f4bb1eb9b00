"""Type conversions during I/O, checked against NumPy, ml_dtypes, PyTorch and netCDF4."""

import h5py
import ml_dtypes
import netCDF4
import numpy as np
import pytest
import sluice
import sluice.torch
import torch
from helpers import assert_same, fails

SHORT_FLOATS = ["float16", "bfloat16"] + [
    f"float8_{name}" for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
]


def loaded(values, dtype, device):
    sluice.save("a.h5", {"u": values})
    found = sluice.load("a.h5", device, dtype=dtype)["u"]
    if device == "cpu":
        return found
    sluice.save("b.h5", {"u": found})
    return sluice.load("b.h5")["u"]


def assert_same_floats(found, expected):
    assert found.dtype == expected.dtype
    found, expected = found.astype("f8"), expected.astype("f8")
    np.testing.assert_array_equal(found, expected)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("name", SHORT_FLOATS)
def test_every_short_float_and_every_tie_between_two(name, device):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    codes = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    assert_same_floats(loaded(codes, "float64", device), codes.astype("f8"))
    exact = codes.astype("f4")
    given = [exact]
    if name != "float8_e8m0fnu":
        finite = np.unique(exact[np.isfinite(exact)]).astype("f8")
        ties = ((finite[1:] + finite[:-1]) / 2).astype("f4")
        given += [ties, np.nextafter(ties, np.float32(0)), np.nextafter(ties, np.float32("inf"))]
    given = np.concatenate(given)
    assert_same_floats(loaded(given, dtype, device), given.astype(dtype))


@pytest.mark.parametrize(
    "value, dtype",
    [(65520.0, "float16"), (np.inf, "float8_e4m3fn"), (3.0, "float8_e8m0fnu"), (0.5, np.int64)],
)
def test_a_value_that_does_not_fit_is_named(value, dtype, device):
    with fails(f"has the value {value:g} at the index (1, 0), which does not fit"):
        loaded(np.array([[1, 2], [value, value]]), dtype, device)


def test_slices_the_other_byte_order_and_existing_arrays():
    values = np.arange(60, dtype=">i4").reshape(3, 4, 5)
    np.save("u.npy", np.asfortranarray(values))
    part = sluice.load("u.npy", slices={"u": np.s_[1, :, 2:]}, dtype=complex)["u"]
    assert (part.dtype, part.tolist()) == ("complex128", values[1, :, 2:].tolist())
    existing = np.zeros((5, 4, 3), "f2").T
    with fails("is int32 of the shape (3, 4, 5), but its destination is float16"):
        sluice.ArrayFile("u.npy").read_into({"u": existing})
    sluice.ArrayFile("u.npy").read_into({"u": existing}, convert=True)
    assert existing.tolist() == values.tolist()


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "f2", "f8", "c8", "c16"])
def test_big_endian_hdf5_needs_no_decoding(dtype):
    values = (np.arange(60) * (1 - 2j if "c" in dtype else 2)).astype(">" + dtype)
    with h5py.File("u.h5", "w") as file:
        file["u"] = values
    with sluice.ArrayFile("u.h5") as file:
        assert file.load()["u"].tolist() == values.tolist()
        assert "decoded" not in file.receipt.routes


@pytest.mark.parametrize("dtype", ["text", "U3", object, ">f4", 3, "float_8"])
def test_a_dtype_that_is_none_is_refused(dtype):
    sluice.save("u.npy", np.ones(2))
    with pytest.raises(sluice.Error, match="dtype must|only arrays of numbers"):
        sluice.load("u.npy", dtype=dtype)


@pytest.mark.parametrize("fill", [-9999, None])
@pytest.mark.parametrize("unpacked", [np.float32, np.float64])
def test_packed_netcdf_variables_are_unpacked_as_netcdf_does(unpacked, fill, device):
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("x", 1000)
        variable = file.createVariable("t", "i2", ("x",), fill_value=fill)
        variable.setncatts({"scale_factor": unpacked(0.0123), "add_offset": unpacked(273.15)})
        variable[:900] = np.linspace(0, 600, 900)
        expected = variable[:].filled(np.nan)
    found = sluice.load("a.nc", device, dtype=unpacked)["t"]
    assert_same_floats(torch.from_dlpack(found).cpu().numpy(), expected)


def test_a_packed_variable_is_described_and_loses_no_integer():
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("x", 2)
        file.createVariable("n", "i8", ("x",))[:] = [5, 2**53 + 1]
        file["n"].add_offset = 1
    assert sluice.ArrayFile("a.nc")["n"].shape == (2,)
    assert sluice.load("a.nc", dtype="i8", slices={"n": 0})["n"] == 6
    with fails("at the index (1,), which does not fit int64"):
        sluice.load("a.nc", dtype="i8")


def test_a_refusal_names_the_stored_type():
    sluice.save("w.npy", np.zeros((2, 4), "f4"))
    with fails("4-bit values are only ever copied"):
        sluice.load("w.npy", dtype="float4_e2m1fn")
    with fails("'w' is float32 of the shape (2, 4)"):
        sluice.ArrayFile("w.npy").read_into({"w": np.zeros((4, 2))}, convert=True)


def test_pytorch_converts_only_floats(device):
    tensors = {"w": torch.randn(33, 7), "ids": torch.arange(5), "b": torch.randn(9).half()}
    sluice.torch.save_file(tensors, "m.safetensors")
    found = sluice.torch.load_file("m.safetensors", device, dtype=torch.bfloat16)
    assert_same(found, {**tensors, "w": tensors["w"].bfloat16(), "b": tensors["b"].bfloat16()})
    with fails("dtype must be a floating-point type"):
        sluice.torch.load_file("m.safetensors", dtype=torch.int32)
