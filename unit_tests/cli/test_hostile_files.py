"""Small HDF5 files that could crash a reader, and filters of every kind."""

import os
import random
import resource
import zlib

import h5py
import numpy as np
from test_arrays import ArrayTest

FILTERS = {
    "plain": {},
    "gzip": {"compression": "gzip"},
    "shuffled": {"shuffle": True},
    "summed": {"fletcher32": True},
    "all": {"compression": "gzip", "shuffle": True, "fletcher32": True},
    "scaled": {"scaleoffset": 0},
    "scaled and gzip": {"scaleoffset": 0, "compression": "gzip"},
    "szip": {"compression": "szip"},
}


class Chunks(ArrayTest):
    def new_file(self):
        return h5py.File(self.directory / "u.h5", "w")

    def test_each_pipeline_reads_as_in_h5py(self):
        rng = random.Random(int(os.environ.get("SLUICE_SOAK_SEED", 1)))
        with self.new_file() as file:
            for name, filters in FILTERS.items():
                dtype, chunks = rng.choice(["u1", "i2", ">i4"]), (rng.randint(5, 9), 11)
                u = file.create_dataset(
                    name, (21, 33), dtype, chunks=chunks, fillvalue=3, **filters
                )
                u[9:] = np.reshape([rng.randrange(99) for _ in range(12 * 33)], (12, 33))
            for name, value in (("zeros", 0), ("ones", 255)):
                file.create_dataset(
                    name, data=np.full(300_001, value, "u1"), chunks=(300_001,), fletcher32=True
                )
            bits, creation = h5py.h5t.STD_I32LE.copy(), h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            bits.set_precision(20)
            creation.set_chunk((30,))
            creation.set_filter(h5py.h5z.FILTER_NBIT)
            h5py.h5d.create(file.id, b"bits", bits, h5py.h5s.create_simple((99,)), dcpl=creation)
            file["bits"][:] = np.arange(-50, 49)
        with h5py.File(self.directory / "u.h5") as file:
            for name in self.listing("u.h5", "--verify"):
                expected = file[name][...]
                self.assertEqual(
                    self.values("u.h5", name), expected.astype(expected.dtype.name).tobytes(), name
                )

    def test_a_chunk_of_another_size_than_declared_is_damage(self):
        for name, filters in FILTERS.items():
            for count in (8, 5000):
                with self.new_file() as file:
                    values = np.arange(count, dtype="i4")
                    other = file.create_dataset("other", data=values, chunks=(count,), **filters)
                    skipped, stored = other.id.read_direct_chunk((0,))
                    u = file.create_dataset("u", (4096,), "i4", chunks=(4096,), **filters)
                    # Some filters take the size from the dataset, and not from the chunk.
                    u.id.write_direct_chunk(
                        (0,), stored[: 40 if "scaled" in name else None], skipped
                    )
                self.assertIn("damage", self.listing("u.h5", "--verify", code=1)["u"], name)
                self.sluice(
                    "read", "u.h5", "--array", "u", "--output", "out", code=1, says="damaged"
                )

    def test_a_chunk_is_not_inflated_past_its_size(self):
        self.skip_if_sanitized()
        packer = zlib.compressobj(1)
        bomb = b"".join(packer.compress(bytes(1 << 24)) for _ in range(40)) + packer.flush()
        with self.new_file() as file:
            u = file.create_dataset("u", (1 << 20,), "u1", chunks=(1 << 20,), compression="gzip")
            u.id.write_direct_chunk((0,), bomb)

        def limit():
            resource.setrlimit(resource.RLIMIT_DATA, (400 << 20,) * 2)

        self.listing("u.h5", "--verify", code=1, says="does not inflate", preexec_fn=limit)

    def test_verify_reads_only_what_was_written(self):
        with self.new_file() as file:
            file.create_dataset("never", (1 << 50,), "f8")
            u = file.create_dataset(
                "sparse", (1 << 25, 1 << 25), "f8", chunks=(8, 64), compression=1
            )
            u[1 << 24, 5] = 1
            layout = h5py.VirtualLayout(u.shape, "f8")
            layout[:] = h5py.VirtualSource(".", "sparse", u.shape)
            file.create_virtual_dataset("virtual", layout)
        self.assertEqual(len(self.listing("u.h5", "--verify")), 3)
        with h5py.File(self.directory / "u.h5", "r+") as file:
            file["sparse"].id.write_direct_chunk((1 << 23, 64), b"no deflate")
        listed = self.listing("u.h5", "--verify", code=1)
        self.assertEqual(
            [name for name in listed if "damage" in listed[name]], ["sparse", "virtual"]
        )

    def test_chunks_past_the_limits_are_refused(self):
        with self.new_file() as file:
            file.create_dataset("tiny", (1 << 30,), "u1", chunks=(1,))
            file.create_dataset("huge", (1,), "u1", chunks=(1 << 31,), maxshape=(None,))
        for name in ("tiny", "huge"):
            self.sluice(
                "read", "u.h5", "--array", name, "--output", "out", code=2, says="the limit is"
            )

    def test_a_deep_hierarchy_is_listed(self):
        with self.new_file() as file:
            group = file.id
            for _ in range(20_000):
                child = h5py.h5g.create(file.id, None)
                group.links.create_hard(b"g", child, b".")
                group = child
            h5py.Group(group)["u"] = 5
        self.assertEqual(list(self.listing("u.h5", "--verify")), ["g/" * 20_000 + "u"])
