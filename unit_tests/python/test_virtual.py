"""Virtual datasets give their sources' values, or an error that names the source."""

import os
import random
from pathlib import Path

import h5py
import numpy as np
import pytest
import sluice
from helpers import fails

UNLIMITED = h5py.h5s.UNLIMITED


def write(name, values, **creation):
    with h5py.File(name, "w") as file:
        file.create_dataset("x", data=values, **creation)


def join(name, sources, count=4):
    layout = h5py.VirtualLayout((len(sources), count), "i8")
    for row, source in enumerate(sources):
        layout[row] = h5py.VirtualSource(source, "x", (count,))
    with h5py.File(name, "w") as file:
        file.create_virtual_dataset("x", layout)


def assert_as_h5py(name, index=...):
    with h5py.File(name) as file:
        expected = file["x"][index]
    found = sluice.load(name, slices={"x": index})["x"]
    assert (found.dtype.name, found.shape) == (expected.dtype.name, expected.shape)
    assert found.tolist() == expected.tolist()


def test_any_mappings_read_as_in_h5py():
    rng = random.Random(int(os.environ.get("SLUICE_SOAK_SEED", 1)))

    def stretch(count):
        step = rng.randint(1, 3)
        first = rng.randint(0, 20 - count * step)
        return slice(first, first + count * step, step)

    for _ in range(100):
        layout = h5py.VirtualLayout((20, 20), rng.choice(["f8", "i4", ">i4"]))
        for number in range(3):
            values = (np.arange(400) + 1000 * number).astype(rng.choice(["i2", "f8", ">i8"]))
            creation = rng.choice([{}, {"chunks": (3, 7), "compression": "gzip"}])
            write(f"{number}%.h5", values.reshape(20, 20), **creation)
            source = h5py.VirtualSource(f"{number}%%.h5", "x", (20, 20))
            rows, columns = rng.randint(1, 6), rng.randint(1, 6)
            shape = rng.choice([(rows, columns), (columns, rows)])
            layout[stretch(rows), stretch(columns)] = source[tuple(map(stretch, shape))]
        with h5py.File("all.h5", "w") as file:
            file.create_virtual_dataset("x", layout, fillvalue=-1)
        assert_as_h5py("all.h5")
        assert_as_h5py("all.h5", np.s_[rng.randrange(9) : 15, 3 : rng.randint(4, 20)])


def test_scalars_long_strides_and_nested_sources():
    write("one.h5", np.int64(7))
    with h5py.File("sparse.h5", "w") as file:
        file.create_dataset("x", (1 << 40,), "i8", chunks=(64,))[3 << 38] = 5
    layout = h5py.VirtualLayout((4,), "i8")
    layout[:] = h5py.VirtualSource("sparse.h5", "x", (1 << 40,))[:: 1 << 38]
    with h5py.File("inner.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    join("outer.h5", ["inner.h5"])
    assert sluice.load("outer.h5")["x"].tolist() == [[0, 0, 0, 5]]
    for shape in [(), (1,)]:
        scalar, creation = h5py.h5s.create_simple(()), h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        space = h5py.h5s.create_simple(shape)
        creation.set_virtual(space, b"one.h5", b"x", scalar)
        with h5py.File("scalar.h5", "w") as file:
            h5py.h5d.create(file.id, b"x", h5py.h5t.NATIVE_INT64, space, dcpl=creation)
        assert sluice.load("scalar.h5")["x"].sum() == 7
    join("loop.h5", ["."], 4)
    with pytest.raises(sluice.Error, match="takes values from 'x' in '.'"):
        sluice.load("loop.h5")


def growing(name, mappings):
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    for first, source, is_numbered in mappings:
        target = h5py.h5s.create_simple((0,), (UNLIMITED,))
        target.select_hyperslab((first,), (UNLIMITED,), (2 * len(mappings),), (2,))
        selection = h5py.h5s.create_simple((2,), (UNLIMITED,))
        if not is_numbered:
            selection.select_hyperslab((0,), (1,), (1,), (UNLIMITED,))
        creation.set_virtual(target, source.encode(), b"x", selection)
    with h5py.File(name, "w") as file:
        space = h5py.h5s.create_simple((0,), (UNLIMITED,))
        h5py.h5d.create(file.id, b"x", h5py.h5t.NATIVE_INT64, space, dcpl=creation)


def test_mappings_without_an_end_reach_as_far_as_their_sources():
    write("a.h5", np.arange(1, 6))
    write("b.h5", np.arange(11, 15))
    growing("all.h5", [(0, "a.h5", False), (2, "b.h5", False)])
    assert_as_h5py("all.h5")
    for name in ("a0", "a1", "b0", "b1"):
        write(f"{name}.h5", [ord(letter) for letter in name])
    growing("numbered.h5", [(0, "a%b.h5", True), (2, "b%b.h5", True)])
    assert_as_h5py("numbered.h5")
    growing("single.h5", [(0, "a%b.h5", True)])
    write("a2.h5", [1, 2])
    for name, source in (
        ("all.h5", "b.h5"),
        ("numbered.h5", "b1.h5"),
        ("single.h5", "a1.h5"),
        ("single.h5", "a0.h5"),
    ):
        os.remove(source)
        with fails(f"in '{source}'", "io"):
            sluice.load(name)


def test_a_source_that_cannot_give_its_values_is_named():
    join("all.h5", ["a.h5", "b.h5"])
    write("a.h5", np.arange(4))
    with fails("in 'b.h5': cannot open that file", "io"):
        sluice.load("all.h5")
    assert_as_h5py("all.h5", np.s_[:1])
    with h5py.File("b.h5", "w"), fails("in 'b.h5': cannot read", "io"):
        sluice.load("all.h5")
    with fails("in 'b.h5': cannot open that dataset", "io"):
        sluice.load("all.h5")
    write("b.h5", np.arange(3))
    with fails("in 'b.h5': the source has another shape", "wrong_bytes"):
        sluice.load("all.h5")
    os.truncate("b.h5", 1000)
    with fails("in 'b.h5': the source is cut off", "wrong_bytes"):
        sluice.load("all.h5")


def test_a_source_that_sluice_wrote_is_checked():
    values = np.arange(5000)
    sluice.save("a.h5", {"x": values})
    join("all.h5", ["a.h5"], values.size)
    assert_as_h5py("all.h5")
    stored = bytearray(Path("a.h5").read_bytes())
    stored[stored.index(values[4000:].tobytes())] ^= 1
    Path("a.h5").write_bytes(stored)
    assert_as_h5py("all.h5", np.s_[:, 1500:2500])
    with fails("in 'a.h5': the source is damaged", "wrong_bytes"):
        sluice.load("all.h5", slices={"x": np.s_[:, 3999:4001]})


def test_more_sources_than_descriptors(run_python):
    for number in range(100):
        write(f"{number}.h5", np.full(4, number))
    join("all.h5", [f"{number}.h5" for number in range(100)])
    run_python(
        """
        import resource, sluice
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
        assert sluice.load("all.h5")["x"][:, 3].tolist() == list(range(100))
        """
    )


def test_only_names_within_the_folder_are_followed():
    os.makedirs("data/parts")
    write("private.h5", np.arange(4))
    write("data/parts/a.h5", np.arange(4))
    os.symlink("../private.h5", "data/link.h5")
    inside = ["parts/a.h5", "link.h5", "data/parts/a.h5", "/moved/link.h5"]
    join("data/all.h5", [*inside, os.path.abspath("data/parts/a.h5"), "../data/link.h5"])
    assert sluice.load("data/all.h5")["x"].tolist() == [[0, 1, 2, 3]] * 6
    for name in ("../private.h5", "private.h5", os.path.abspath("private.h5")):
        join("data/all.h5", [name])
        with fails("outside the folder"):
            sluice.load("data/all.h5")
        assert sluice.load("data/all.h5", outside_sources=True)["x"].sum() == 6
