"""Checks that Sluice exchanges files with h5py, NumPy and safetensors, in both directions."""

import json
import os
import random
import struct
import subprocess
import zlib

import h5py
import numpy as np
from program import SPACES, ProgramTest, strict_json

try:
    import safetensors
    import safetensors.numpy
except ImportError:
    safetensors = None

TYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()


def random_array(rng, dtype, shape):
    bits = np.frombuffer(rng.randbytes(int(np.prod(shape)) * np.dtype(dtype).itemsize), np.uint8)
    return (bits % 2 if dtype == "?" else bits).view(dtype).reshape(shape)


def put_hdf5(rng, path, values):
    options = {}
    if values.ndim > 0 and values.size > 0 and rng.random() < 0.5:
        options["chunks"] = tuple(rng.randint(-(-n // 3), n) for n in values.shape)
        options["compression"] = rng.choice([None, "gzip"])
    with h5py.File(path, "w", userblock_size=rng.choice([0, 512, 4096])) as file:
        file.create_dataset("u", data=in_any_byte_order(rng, values), **options)


def in_any_byte_order(rng, values):
    if rng.random() < 0.7:
        return values
    return values.byteswap().view(values.dtype.newbyteorder())


def put_npy(rng, path, values):
    stored = np.array(in_any_byte_order(rng, values), order=rng.choice("CF"))
    with open(path, "wb") as file:
        np.lib.format.write_array(file, stored, version=(rng.randint(1, 3), 0))


def get_hdf5(path):
    with h5py.File(path) as file:
        return file["u"][...]


WRITERS = {
    "h5": put_hdf5,
    "npy": put_npy,
    "safetensors": lambda _, path, values: safetensors.numpy.save_file({"u": values}, path),
}
READERS = {
    "h5": get_hdf5,
    "npy": np.load,
    "safetensors": lambda path: safetensors.numpy.load_file(path)["u"],
}


class ArrayTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.skip_without_hdf5()

    def copy(self, lines, *flags):
        command = [self.beside("sluice_copy_array"), *flags]
        subprocess.check_output(command, input="\n".join(lines), text=True, cwd=self.directory)

    def values(self, file, name):
        self.sluice("read", file, "--array", name, "--output", "out.bin", "--space", SPACES[0])
        return self.contents("out.bin")

    def listing(self, file, *words, **options):
        printed = strict_json(self.sluice("inspect", file, "--json", *words, **options).stdout)
        self.attributes = printed["attributes"]
        return {array["name"]: array for array in printed["arrays"]}


class OtherLibraries(ArrayTest):
    def expect_exchanged(self, formats):
        rng = random.Random(int(os.environ.get("SLUICE_SOAK_SEED", 1)))
        lines, cases = [], []
        for number in range(120):
            source, target = rng.choice(formats), rng.choice(formats)
            dtype = rng.choice(TYPES[:-2] if "safetensors" in (source, target) else TYPES)
            rank = rng.choice([0, 1, 2, 2, 3, 3, 4, 8])
            shape = [rng.randint(1, round(30_000 ** (1 / rank))) for _ in range(rank)]
            if rank > 0 and rng.random() < 0.05:
                shape[rng.randrange(rank)] = 0
            values = random_array(rng, dtype, shape)
            WRITERS[source](rng, self.directory / f"in{number}.{source}", values)
            start = [rng.choice([0, rng.randint(0, n // 2)]) for n in shape]
            end = [n - rng.choice([0, rng.randint(0, n // 3)]) for n in shape]
            box = values[(*map(slice, start, end), ...)]
            order, ghosts = rng.sample(range(rank), rank), rng.randint(0, 1)
            axes = " ".join(map(str, np.ravel([start, box.shape, order], order="F")))
            output = f"out{number}.{target}"
            lines.append(f"{rng.choice(SPACES)} in{number}.{source} {output} {ghosts} {axes}")
            cases.append((output, target, box, order, ghosts))
        self.copy(lines)
        for line, (output, target, box, order, ghosts) in zip(lines, cases):
            strides, reach = [0] * box.ndim, box.itemsize
            for axis in order:
                strides[axis], reach = reach, reach * (box.shape[axis] + ghosts)
            memory = np.ndarray(box.shape, box.dtype, self.contents(output + ".memory"), 0, strides)
            for found in (memory, READERS[target](self.directory / output)):
                self.assertEqual((found.dtype, found.shape), (box.dtype, box.shape), line)
                self.assertTrue(found.tobytes() == box.tobytes(), line)

    def test_h5py_and_numpy(self):
        self.expect_exchanged(["h5", "npy"])

    def test_h5py_and_zlib_read_what_the_kernels_compress(self):
        rng = np.random.default_rng(int(os.environ.get("SLUICE_SOAK_SEED", 1)))
        lines, cases = [], []
        for number in range(40):
            rank = rng.integers(1, 5)
            most = round(rng.choice([300, 30_000, 3_000_000], p=[0.3, 0.5, 0.2]) ** (1 / rank))
            shape = rng.integers(1, most + 1, rank)
            steps = rng.normal(size=shape) * rng.choice([0, 0.01, 1, 100])
            values = (np.cumsum(steps, rng.integers(rank)) % 100).astype(rng.choice(TYPES))
            with h5py.File(self.directory / f"in{number}.h5", "w") as file:
                file.create_dataset("u", data=values, chunks=True, shuffle=number % 2 == 0)
            axes = np.ravel([[0] * rank, shape, rng.permutation(rank)], order="F")
            lines.append(f"cuda in{number}.h5 {number}.gzip.h5 1 {' '.join(map(str, axes))}")
            cases.append(values)
        self.copy(lines, *([] if "cuda" in SPACES else ["--simulated-gpu"]))
        for number, values in enumerate(cases):
            with h5py.File(self.directory / f"{number}.gzip.h5") as file:
                self.assertTrue(file["u"][...].tobytes() == values.tobytes(), lines[number])
                stream = zlib.decompressobj()
                stream.decompress(file["u"].id.read_direct_chunk((0,) * values.ndim)[1])
                self.assertTrue(stream.eof and not stream.unused_data, lines[number])

    def test_safetensors(self):
        if safetensors is None:
            self.skipTest("the package safetensors is missing")
        self.expect_exchanged(["safetensors", "safetensors", "h5", "npy"])

    def test_short_floats_pass_through_hdf5_bit_for_bit(self):
        if safetensors is None:
            self.skipTest("the package safetensors is missing")
        data = bytes(range(256))
        for dtype, name, row, cells in (
            ("BF16", "bfloat16", 16, 16),
            ("F8_E4M3", "float8_e4m3fn", 32, 32),
            ("F8_E5M2", "float8_e5m2", 32, 32),
            ("F8_E8M0", "float8_e8m0fnu", 32, 32),
            ("F4", "float4_e2m1fn", 64, 32),
        ):
            entry = {"dtype": dtype, "shape": [8, row]}
            header = json.dumps({"u": {**entry, "data_offsets": [0, 256]}}).encode()
            (self.directory / "in").write_bytes(struct.pack("<Q", len(header)) + header + data)
            box = f"0 0 8 0 0 {cells} 1"
            self.copy([f"host in mid.h5 {box}", f"host mid.h5 out.safetensors {box}"])
            listed = self.listing("mid.h5")["u"]
            self.assertEqual((listed["dtype"], listed["shape"]), (name, [8, row]))
            self.assertEqual(self.values("mid.h5", "u"), data)
            ((_, found),) = safetensors.deserialize(self.contents("out.safetensors"))
            self.assertEqual(found, {**entry, "data": data})

    def test_a_file_that_another_tool_has_changed_is_not_called_damaged(self):
        np.save(self.directory / "in.npy", np.arange(6.0))
        self.copy([f"host in.npy u.{ending} 0 0 6 0" for ending in ("h5", "safetensors")])
        sealed = self.contents("u.h5")
        h5py.File(self.directory / "u.h5", "r+").close()
        self.assertTrue(self.contents("u.h5") == sealed[: sealed.rindex(b"SLUICE")])
        with h5py.File(self.directory / "u.h5", "r+") as file:
            file.copy("u", "copy")
            file["copy"][0] = 9
            file.attrs["note"] = "added"
        listed = self.listing("u.h5", "--verify")
        self.assertEqual([listed[name]["verified"] for name in ("u", "copy")], [True, False])
        self.assertEqual(self.attributes, {"note": "added"})
        if safetensors is not None:
            with safetensors.safe_open(self.directory / "u.safetensors", "np") as file:
                tuned = safetensors.numpy.save({"u": file.get_tensor("u") + 1}, file.metadata())
                (self.directory / "tuned").write_bytes(tuned)
                self.assertEqual(self.values("tuned", "u"), np.arange(1.0, 7).tobytes())
                # One of these headers has the same length as the original header.
                for length in range(1, 64, 8):
                    more = {"u": np.arange(6.0), "v" * length: np.zeros(1)}
                    safetensors.numpy.save_file(more, self.directory / "more", file.metadata())
                    self.assertFalse(self.listing("more")["u"]["checksummed"])


class Hdf5Features(ArrayTest):
    def test_each_reads_as_h5py_reads_it(self):
        ramp = np.arange(600, dtype="f4").reshape(20, 30)
        with h5py.File(self.directory / "source.h5", "w") as file:
            file["ramp"] = ramp
        with h5py.File(self.directory / "all.h5", "w", userblock_size=4096) as file:
            file["a/b/plain"] = ramp
            file["soft"] = h5py.SoftLink("/a/b/plain")
            file["latest"] = h5py.SoftLink("/a/b")
            file["dangling"] = h5py.SoftLink("/nowhere")
            file["a/loop"] = file["a"]
            file["enum"] = np.array([2, 1], h5py.enum_dtype({"one": 1, "two": 2}, ">i2"))
            file.create_dataset("unwritten", (5, 3), "i4", fillvalue=7)
            file.create_dataset("partly", (20, 30), "f4", chunks=(4, 4), fillvalue=-1)[3:9] = 5
            file.create_dataset("packed", data=ramp, compression=9, shuffle=True, fletcher32=True)
            compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            compact.set_layout(h5py.h5d.COMPACT)
            file.create_dataset("compact", data=ramp, dcpl=compact)
            layout = h5py.VirtualLayout((25, 30), "f4")
            layout[2:22] = h5py.VirtualSource("source.h5", "ramp", ramp.shape)
            file.create_virtual_dataset("virtual", layout, fillvalue=3)
            file.attrs.update(time=0.5, count=np.int8(-3), text="größe", fixed=np.bytes_("ab"))
        listed = self.listing("all.h5", "--verify")
        self.assertEqual(self.attributes, dict(time=0.5, count=-3, text="größe", fixed="ab"))
        self.assertEqual(len(listed), 8)
        with h5py.File(self.directory / "all.h5") as file:
            for name in listed:
                expected = file[name][...]
                self.assertEqual(listed[name]["dtype"], expected.dtype.name)
                self.assertFalse(listed[name]["checksummed"])
                self.assertEqual(
                    self.values("all.h5", name), expected.astype(expected.dtype.name).tobytes()
                )
        for name in ("latest/plain", "a/loop/b/plain"):
            self.assertEqual(self.values("all.h5", name), ramp.tobytes())
        self.sluice("read", "all.h5", "--array", "virtual", "--output", "source.h5", code=2)
        for name, route in (("virtual", "decoded"), ("packed", "staged"), ("/a/b/plain", "naive")):
            words = ["read", "all.h5", "--array", name, "--output", "/dev/null", "--json"]
            self.assertEqual(list(strict_json(self.sluice(*words).stdout)["routes"]), [route])

    def test_a_packed_netcdf_variable_is_verified_too(self):
        with h5py.File(self.directory / "v.nc", "w") as file:
            file.create_dataset("v", data=np.arange(999, dtype="i2"), fletcher32=True)
            file["v"].attrs["scale_factor"] = 0.01
            offset = file["v"].id.get_chunk_info(0).byte_offset
        self.sluice("inspect", "v.nc", "--verify")
        with open(self.directory / "v.nc", "r+b") as file:
            file.seek(offset + 8)
            file.write(b"damage")
        self.assertIn("DAMAGED", self.sluice("inspect", "v.nc", "--verify", code=1).stdout)

    def test_what_is_no_array_of_numbers_is_listed_and_refused_by_name(self):
        self.file("private", 8)
        with h5py.File(self.directory / "odd.h5", "w") as file:
            file["strings"] = ["a", "b"]
            file["records"] = np.zeros(2, [("x", "f4"), ("y", "i4")])
            file["no shape"] = h5py.Empty("f4")
            file["9 axes"] = np.zeros((1,) * 9)
            file["a link"] = h5py.ExternalLink("other.h5", "/u")
            file.create_dataset("other files", (8,), "u1", external=[("private", 0, 8)])
            file["\x1b[2J"] = 1
        for name in self.listing("odd.h5", "--verify").keys() - {"\x1b[2J"}:
            words = ["read", "odd.h5", "--array", name, "--output", "out"]
            self.assertEqual(self.sluice(*words, code=2).stderr.count(name), 2, name)
        self.assertIn(r"'\x1b[2J'", self.sluice("inspect", "odd.h5").stdout)
        self.assertEqual(self.names(), ["odd.h5", "private"])

    def test_a_file_that_is_rewritten_in_place_is_seen_afresh(self):
        program = self.beside("sluice_copy_array")
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
        with subprocess.Popen(program, cwd=self.directory, **pipes) as copier:
            for count in (1000, 1200):
                with h5py.File(self.directory / "live.h5", "w") as file:
                    file.create_dataset("u", data=np.full(count, count), compression="gzip")
                copier.stdin.write(f"host live.h5 out.npy 0 0 {count} 0\n")
                self.assertEqual(copier.stdout.readline(), "out.npy\n")
                self.assertEqual(list(np.load(self.directory / "out.npy")), [count] * count)

    def test_a_filter_that_is_missing_is_named(self):
        with h5py.File(self.directory / "u.h5", "w") as file:
            stored = file.create_dataset(
                "u", (8,), "u1", compression=32001, allow_unknown_filter=True
            )
            stored.id.write_direct_chunk((0,), b"any bytes")
        words = ["read", "u.h5", "--array", "u", "--output", "out"]
        nowhere = {**os.environ, "HDF5_PLUGIN_PATH": str(self.directory)}
        self.sluice(*words, code=3, says="32001", env=nowhere)
        self.assertIn("32001", self.listing("u.h5", "--verify", env=nowhere)["u"]["unreadable"])


class Inspect(ArrayTest):
    def test_verify_finds_a_flipped_bit_and_read_keeps_its_old_output(self):
        np.save(self.directory / "in.npy", np.arange(50_000))
        self.copy(["host in.npy u.h5 0 0 50000 0"])
        self.assertRegex(
            self.sluice("inspect", "u.h5", "--verify").stdout, r"'u' +int64 +\(50000,\) +verified\n"
        )
        stored = bytearray(self.contents("u.h5"))
        stored[200_000] ^= 1
        (self.directory / "u.h5").write_bytes(stored)
        self.assertTrue(self.listing("u.h5")["u"]["checksummed"])
        listed = self.listing("u.h5", "--verify", code=1, says="'u' in u.h5 is damaged")
        self.assertFalse(listed["u"]["verified"])
        old = self.file("out", 5)
        self.sluice("read", "u.h5", "--array", "u", "--output", "out", code=1, says="checksum")
        self.assertEqual(self.contents("out"), old)

    def test_read_refuses_its_own_input_for_an_output_and_a_range(self):
        np.save(self.directory / "u.npy", np.arange(3))
        self.sluice("read", "u.npy", "--array", "u", "--output", "./u.npy", code=2)
        self.sluice("read", "u.npy", "--array", "u", "--output", "out", "--size", 1, code=2)
        self.assertEqual(list(np.load(self.directory / "u.npy")), [0, 1, 2])
