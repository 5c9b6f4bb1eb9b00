"""Compares array reads from Python.

On the host, Sluice is compared with NumPy, h5py and safetensors. On a GPU, it is compared with its
own raw reads. The methods of one table run in turn, and each figure is a median. A time runs from
opening the file until the values are usable, and every result is checked afterwards. The script
needs 5 GB in the current folder, and PyTorch for the GPU.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import h5py
import numpy as np
import safetensors.numpy
import sluice

Methods = dict[str, Callable[[], Any]]


def compare(
    title: str,
    methods: Methods,
    is_right: Callable[[Any], bool],
    repetitions: int,
    before: Callable[[], Any] = lambda: None,
) -> None:
    """Prints each method's speed relative to the first method. The first round is a warm-up."""
    times: dict[str, list[float]] = {name: [] for name in methods}
    for _ in range(1 + repetitions):
        for name, method in methods.items():
            before()
            start = time.perf_counter()
            result = method()
            times[name].append(time.perf_counter() - start)
            if not is_right(result):
                raise SystemExit(f"{title}: {name} gave wrong values")
            del result
    medians = {name: statistics.median(seconds[1:]) for name, seconds in times.items()}
    first = next(iter(medians.values()))
    cells = (f"{name} {each * 1e3:.3f} ms ({first / each:.2f} x)" for name, each in medians.items())
    print(f"{title}: " + ", ".join(cells), flush=True)


def evict(name: str) -> None:
    with open(name, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def warm(name: str) -> None:
    with open(name, "rb") as file:
        while file.read(8 << 20):
            pass


def by_h5py(name: str, key: str = "u") -> Any:
    with h5py.File(name) as file:
        return file[key][...]


def whole_by_sluice(name: str) -> Any:
    return sluice.load(name)["u"]


def by_sluice(name: str, key: str) -> Any:
    return sluice.load(name, names=[key])[key]


def on_host() -> None:
    peers: dict[str, Callable[[str], Any]] = {
        "u.npy": np.load,
        "u.h5": by_h5py,
        "u.safetensors": lambda name: safetensors.numpy.load_file(name)["u"],
    }
    for size in (10**3, 10**6, 10**7, 10**9):
        values = np.random.default_rng(1).random(size // 8)
        is_right = partial(np.array_equal, values)
        for name, peer in peers.items():
            sluice.save(name, {"u": values})
            warm(name)
            methods: Methods = {
                "peer": partial(peer, name),
                "sluice": partial(whole_by_sluice, name),
            }
            compare(
                f"{name}, {size:.0e} bytes", methods, is_right, max(3, min(500, 10**9 // size))
            )
            os.remove(name)


def among_many() -> None:
    values = np.arange(4.0)
    is_right = partial(np.array_equal, values)
    with h5py.File("many.h5", "w") as file:
        for number in range(100_000):
            file[str(number)] = values
    readers: dict[str, Callable[[str, str], Any]] = {"h5py": by_h5py, "sluice": by_sluice}
    methods: Methods = {name: partial(read, "many.h5", "77777") for name, read in readers.items()}
    compare("one array of 100,000", methods, is_right, 50)
    methods = {}
    for depth in (100, 1000):
        with h5py.File(f"{depth}.h5", "w") as file:
            file["g/" * depth + "u"] = values
        methods[f"{depth} deep"] = partial(sluice.load, f"{depth}.h5")
    compare("all of a file", methods, lambda arrays: is_right(*arrays.values()), 9)


def on_gpu(side: int, is_cold: bool) -> None:
    import torch

    values = torch.rand(side, side, side, dtype=torch.float64, device="cuda")
    sluice.save("u.h5", {"u": values})
    with h5py.File("u.h5") as file:
        offset = file["u"].id.get_offset()
    plain = torch.empty_like(values)
    transposed = torch.empty_like(values).permute(2, 1, 0)

    def raw() -> Any:
        with sluice.Storage("u.h5") as storage:
            storage.read(plain, offset)
        return plain

    def into(destination: Any) -> Any:
        with sluice.ArrayFile("u.h5") as file:
            file.read_into({"u": destination})
        return destination

    def before() -> None:
        plain.zero_()
        transposed.zero_()
        torch.cuda.synchronize()
        if is_cold:
            evict("u.h5")

    methods: Methods = {
        "raw": raw,
        "row-major": partial(into, plain),
        "transposed": partial(into, transposed),
        "new array": lambda: torch.from_dlpack(sluice.load("u.h5", "cuda")["u"]),
    }
    warm("u.h5")
    title = f"{side}^3 doubles, {'cold' if is_cold else 'warm'}"
    compare(title, methods, partial(torch.equal, values), 3 if is_cold else 9, before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=["host", "many", "warm", "cold"])
    parser.add_argument("--side", type=int, default=645, help="of the GPU's cube of doubles")
    arguments = parser.parse_args()
    tables: Methods = {
        "host": on_host,
        "many": among_many,
        "warm": partial(on_gpu, arguments.side, False),
        "cold": partial(on_gpu, arguments.side, True),
    }
    with tempfile.TemporaryDirectory(dir=os.getcwd()) as folder:
        os.chdir(folder)
        for table in arguments.tables:
            tables[table]()


if __name__ == "__main__":
    main()
