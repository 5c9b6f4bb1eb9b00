"""Compares compressed arrays in Sluice, h5py, TensorStore, ADIOS2 and nvCOMP.

The values are turbulence.py's fields as float32 with 10 bits of mantissa, 1 GiB in all. Rates count
these uncompressed bytes. A save is timed until it is durable. A read is timed from opening the file
until the values are on the GPU, where they are checked. The methods run in turn, and each figure is
a median. `host` keeps the values in host memory, and needs a GPU only to generate them. The files
go to the current folder. Use taskset to run on fewer cores.
"""

import argparse
import os
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import sluice
import torch
import turbulence
from against_array_readers import evict, warm
from torch import Tensor

Fields = dict[str, Tensor]
CORES = len(os.sched_getaffinity(0))


class Method(NamedTuple):
    """A library's save and read. Both take the method's folder and the fields on their device."""

    save: Callable[[Path, Fields], object]
    read: Callable[[Path, Fields], object]


def files_in(folder: Path) -> list[str]:
    return [str(one) for one in folder.rglob("*") if one.is_file()]


def raw() -> Method:
    def whole(fields: Fields) -> Any:
        return next(iter(fields.values()))._base

    def save(folder: Path, fields: Fields) -> None:
        with sluice.Storage(folder / "u", "replace") as storage:
            storage.write(whole(fields))
            storage.commit()

    def read(folder: Path, fields: Fields) -> None:
        with sluice.Storage(folder / "u") as storage:
            storage.read(whole(fields))

    return Method(save, read)


def read_by_sluice(folder: Path, fields: Fields) -> None:
    with sluice.ArrayFile(folder / "u.h5") as file:
        file.read_into(fields)


def by_sluice() -> Method:
    return Method(
        lambda to, fields: sluice.save(to / "u.h5", fields, compress=True), read_by_sluice
    )


def through_host(mirror: Fields, save: Callable[..., None], read: Callable[..., None]) -> Method:
    """Adapts a library that takes NumPy arrays. The mirror is pinned, and allocated beforehand."""
    arrays = {name: one.numpy() for name, one in mirror.items()}

    def save_all(folder: Path, fields: Fields) -> None:
        for name, field in fields.items():
            mirror[name].copy_(field)
        save(folder, arrays)
        for name in files_in(folder):
            with open(name, "rb") as file:
                os.fsync(file.fileno())

    def read_all(folder: Path, fields: Fields) -> None:
        read(folder, arrays)
        for name, field in fields.items():
            field.copy_(mirror[name])

    return Method(save_all, read_all)


def by_h5py(mirror: Fields, **options: object) -> Method:
    def save(folder: Path, arrays: dict[str, Any]) -> None:
        with h5py.File(folder / "u.h5", "w") as file:
            for name, array in arrays.items():
                file.create_dataset(name, data=array, **options)

    def read(folder: Path, arrays: dict[str, Any]) -> None:
        with h5py.File(folder / "u.h5") as file:
            for name, array in arrays.items():
                file[name].read_direct(array)

    return through_host(mirror, save, read)


def by_tensorstore(mirror: Fields, compressor: str) -> Method:
    import tensorstore

    limits = {"data_copy_concurrency": {"limit": CORES}, "file_io_concurrency": {"limit": 16}}
    context = tensorstore.Context(limits)
    blosc = {"cname": compressor, "clevel": 1, "shuffle": "shuffle", "typesize": 4}
    metadata = {
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [32, 256, 256]}},
        "codecs": [{"name": "bytes"}, {"name": "blosc", "configuration": blosc}],
    }

    def store(path: Path, **options: object) -> Any:
        spec = {"driver": "zarr3", "kvstore": f"file://{path.absolute()}", "metadata": metadata}
        return tensorstore.open(spec, context=context, **options).result()

    def save(folder: Path, arrays: dict[str, Any]) -> None:
        writes = [
            store(folder / name, create=True, dtype=one.dtype, shape=one.shape).write(
                one, can_reference_source_data_indefinitely=True
            )
            for name, one in arrays.items()
        ]
        for write in writes:
            write.result()

    def read(folder: Path, arrays: dict[str, Any]) -> None:
        reads = [
            tensorstore.array(one, copy=False, write=True).write(store(folder / name))
            for name, one in arrays.items()
        ]
        for one in reads:
            one.result()

    return through_host(mirror, save, read)


def by_adios2(mirror: Fields) -> Method:
    """ADIOS2 stores the fields uncompressed, because its wheel has no Blosc."""
    import adios2

    def save(folder: Path, arrays: dict[str, Any]) -> None:
        with adios2.Stream(str(folder / "u.bp"), "w") as stream:
            for name, one in arrays.items():
                stream.write(name, one, one.shape, [0] * one.ndim, one.shape)

    def read(folder: Path, arrays: dict[str, Any]) -> None:
        with adios2.FileReader(str(folder / "u.bp")) as reader:
            for name, one in arrays.items():
                reader.read_in_buffer(name, one, defer_read=True)
            reader.read_complete()

    return through_host(mirror, save, read)


class Table:
    """Times methods on a set of fields, which are slices of one tensor."""

    def __init__(self, names: list[str], values: Tensor) -> None:
        self.values, self.found = values, torch.empty_like(values)
        self.fields, self.targets = dict(zip(names, values)), dict(zip(names, self.found))
        host = torch.empty(values.shape, dtype=values.dtype, pin_memory=values.is_cuda)
        self.mirror = dict(zip(names, host)) if values.is_cuda else self.targets
        self.samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def time(self, name: str, work: str, call: Callable[[], object]) -> None:
        if self.values.is_cuda:
            torch.cuda.synchronize()
        start, cpu = time.perf_counter(), time.process_time()
        call()
        self.samples[name][f"{work}, GB/s"].append(
            self.values.nbytes / (time.perf_counter() - start) / 1e9
        )
        if work == "save":
            self.samples[name]["its CPU seconds"].append(time.process_time() - cpu)

    def save(self, name: str, method: Method) -> None:
        shutil.rmtree(name, ignore_errors=True)
        os.mkdir(name)
        os.sync()
        self.time(name, "save", partial(method.save, Path(name), self.fields))
        size = sum(map(os.path.getsize, files_in(Path(name))))
        self.samples[name]["ratio"].append(self.values.nbytes / size)

    def read(self, name: str, method: Method, folder: str, cache: str) -> None:
        for one in (self.found, *self.mirror.values()):
            one.zero_()
        for file in files_in(Path(folder)):
            evict(file) if cache == "cold" else warm(file)
        self.time(name, cache, partial(method.read, Path(folder), self.targets))
        if not self.found.equal(self.values):
            raise SystemExit(f"{name} gave wrong values")

    def run(self, methods: dict[str, Method], rounds: int) -> None:
        for _ in range(rounds):
            for name, method in methods.items():
                self.save(name, method)
                for cache in ("cold", "warm", "warm", "warm"):
                    self.read(name, method, name, cache)

    def show(self) -> None:
        for name, figures in self.samples.items():
            cells = (f"{key} {statistics.median(all):.3g}" for key, all in figures.items())
            print(f"{name}: " + "; ".join(cells), flush=True)


def with_h5py(table: Table, rounds: int) -> None:
    """Times h5py and Sluice on files that h5py wrote, with h5py's default chunks."""
    kinds: dict[str, dict[str, object]] = {
        "gzip": {"shuffle": True, "compression": "gzip", "compression_opts": 4},
        "no filter": {"chunks": True},
    }
    for kind, options in kinds.items():
        name, method = f"h5py, {kind}", by_h5py(table.mirror, **options)
        table.save(name, method)
        table.read(name, method, name, "warm")
        for cache in ["cold"] + ["warm"] * 3 * rounds:
            table.read(f"Sluice on that of {name}", by_sluice(), name, cache)


def link_rate(values: Tensor) -> float:
    from deflate_kernels import best_seconds

    pinned, target = values.cpu().pin_memory(), torch.empty_like(values)
    return float(values.nbytes) / best_seconds(lambda: target.copy_(pinned)) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tables", nargs="+", choices=["kernels", "sluice", "tensorstore", "adios2", "h5py", "host"]
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--fields", type=Path, help="a file that keeps them from run to run")
    arguments = parser.parse_args()
    # PyTorch's threads would spin on the cores for a while after clearing the targets.
    torch.set_num_threads(1)
    wanted, kept = arguments.tables, arguments.fields
    device = "cpu" if "host" in wanted else "cuda"
    fields = torch.load(kept, device) if kept and kept.exists() else turbulence.simulate()
    if kept and not kept.exists():
        torch.save(fields, kept)
    doubles = torch.stack(list(fields.values())).to(device)
    table = Table(list(fields), turbulence.with_10_bits(doubles))
    if "kernels" in wanted:
        from deflate_kernels import compare_kernels

        noise = torch.randn(1 << 29, device="cuda").bfloat16()
        compare_kernels(
            {
                "float64": doubles,
                "float32": doubles.float(),
                "10 bits": table.values,
                "bfloat16 noise": noise,
            }
        )
    methods = {"raw": raw(), "Sluice": by_sluice()} if {"sluice", "host"} & {*wanted} else {}
    for compressor in ("zstd", "lz4") if "tensorstore" in wanted else ():
        methods[f"TensorStore, {compressor}"] = by_tensorstore(table.mirror, compressor)
    if "adios2" in wanted:
        methods["ADIOS2"] = by_adios2(table.mirror)
    if device == "cuda":
        print(f"{CORES} cores; the link gives {link_rate(table.values):.1f} GB/s")
    with tempfile.TemporaryDirectory(dir=os.getcwd()) as folder:
        os.chdir(folder)
        table.run(methods, arguments.rounds)
        if {"h5py", "host"} & {*wanted}:
            with_h5py(table, arguments.rounds)
    table.show()


if __name__ == "__main__":
    main()
