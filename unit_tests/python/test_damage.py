"""Sluice's own files after h5py has had them open for writing."""

import os
import random
from pathlib import Path

import h5py
import numpy as np
import pytest
import safetensors.numpy
import sluice
from helpers import fails

ARRAYS = {"u": np.arange(1.0, 31).reshape(6, 5), "mesh/ids": np.arange(7, dtype="i2")}
ATTRIBUTES = {"time": 0.25, "note": "some text", "empty": "", "long": "long text " * 30}


def damaged_copies(intact):
    rng = random.Random(int(os.environ.get("SLUICE_SOAK_SEED", 1)))
    for at, byte in enumerate(intact):
        yield f"cut at {at}", intact[:at]
        yield f"flip at {at}", intact[:at] + bytes([byte ^ 1 << rng.randrange(8)]) + intact[
            at + 1 :
        ]
        for size in (4096, len(intact)) if byte else ():
            zeros = bytes(len(intact[at : at + size]))
            yield f"{size} zeros at {at}", intact[:at] + zeros + intact[at + size :]


def contents(name):
    with sluice.ArrayFile(name) as file:
        assert all(file[one].is_checksummed for one in file)
        arrays = {key: (one.dtype, one.shape, one.tobytes()) for key, one in file.load().items()}
        return arrays, file.attributes


@pytest.mark.parametrize("added", [{}, {"added": 7}])
def test_damage_gives_the_right_values_or_wrong_bytes(added):
    sluice.save("u.h5", ARRAYS, ATTRIBUTES)
    arrays, _ = contents("u.h5")
    with h5py.File("u.h5", "r+") as file:
        file.attrs.update(added)
    refused = 0
    with open("copy.h5", "wb", buffering=0) as copy:
        for damage, stored in damaged_copies(Path("u.h5").read_bytes()):
            os.pwrite(copy.fileno(), stored, 0)
            copy.truncate(len(stored))
            try:
                assert contents("copy.h5") == (arrays, {**ATTRIBUTES, **added}), damage
            except sluice.Error as error:
                assert error.kind == "wrong_bytes", (damage, error)
                refused += 1
    assert refused > 5000


def test_texts_that_h5py_has_changed_are_no_damage():
    for name in ("note", "long"):
        for change in (h5py.AttributeManager.modify, h5py.AttributeManager.create):
            for others in (ATTRIBUTES, {name: ATTRIBUTES[name]}):
                sluice.save("u.h5", ARRAYS, others)
                with h5py.File("u.h5", "r+") as file:
                    assert dict(file.attrs) == others
                    change(file.attrs, name, ATTRIBUTES[name].upper())
                assert contents("u.h5")[1] == {**others, name: ATTRIBUTES[name].upper()}


def test_what_a_newer_libhdf5_has_added_keeps_no_array_from_being_read():
    sluice.save("u.h5", ARRAYS)
    with h5py.File("u.h5", "r+", libver="latest") as file:
        file.create_dataset("z", data=np.ones(9), compression="gzip")
    assert (sluice.load("u.h5", names=["u"])["u"] == ARRAYS["u"]).all()


def test_a_damaged_text_of_another_program_fails_only_whoever_asks_for_it():
    with h5py.File("u.h5", "w") as file:
        file["u"] = ARRAYS["u"]
        file.attrs["note"] = "some text"
    stored = Path("u.h5").read_bytes()
    heap = stored.index(b"GCOL") + 16
    Path("u.h5").write_bytes(stored[:heap] + bytes(16) + stored[heap + 16 :])
    assert (sluice.load("u.h5")["u"] == ARRAYS["u"]).all()
    with fails("heap", "wrong_bytes"):
        sluice.ArrayFile("u.h5").attributes


def test_a_damaged_dataset_of_another_program_fails_only_whoever_asks_for_it():
    with h5py.File("u.h5", "w") as file:
        file.update({"u": ARRAYS["u"], "group/other": np.ones(3)})
        header = h5py.h5o.get_info(file["group/other"].id).addr
    with open("u.h5", "r+b") as file:
        os.pwrite(file.fileno(), bytes(16), header)
    assert (sluice.load("u.h5", names=["u"])["u"] == ARRAYS["u"]).all()
    for names in (["group/other"], None):
        with fails("is damaged", "wrong_bytes"):
            sluice.load("u.h5", names=names)


def test_metadata_with_old_checksums_can_be_saved_again():
    sluice.save("a.safetensors", ARRAYS, {"format": "np"})
    with safetensors.safe_open("a.safetensors", "np") as file:
        sluice.save("b.safetensors", {"v": np.ones(3)}, file.metadata())
    assert contents("b.safetensors")[1] == {"format": "np"}


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_a_file_under_a_live_writer_is_neither_read_old_nor_called_damaged(libver):
    with h5py.File("u.h5", "w", libver=libver) as file:
        with fails("open for writing", "io"):
            sluice.load("u.h5")
        file["u"] = np.zeros(4)
    opened = sluice.ArrayFile("u.h5")
    with h5py.File("u.h5", "r+") as file:
        file["u"][0] = 1
        with fails("open for writing", "io"):
            sluice.load("u.h5")
        with pytest.raises(sluice.Error, match="open for writing|written to"):
            opened.load()
    assert sluice.load("u.h5")["u"][0] == 1


def test_a_writer_that_takes_no_lock_is_known_by_its_mark():
    sluice.save("u.h5", ARRAYS)
    with h5py.File("u.h5", "r+", locking=False), fails("h5clear", "io"):
        sluice.load("u.h5")
