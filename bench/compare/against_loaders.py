"""Compares model loading and saving in Sluice, safetensors, InstantTensor and fastsafetensors.

The script needs those packages (safetensors 0.9 or later), PyTorch, and 6 GB in the current folder.
Each setting of each loader runs in a new process. The first load is reported separately, since
later loads find PyTorch's allocator warm. A time runs from opening the file until every tensor is
usable. Every load is checked afterwards.

"MiB kept" is the device memory in use after the first load, beyond the tensors themselves. "MiB
peak" adds the temporary memory of one more load, which is not timed.
"""

import argparse
import importlib.metadata
import json
import multiprocessing
import os
import re
import resource
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import fastsafetensors
import instanttensor
import safetensors
import safetensors.torch
import sluice.torch
import torch

Tensors = dict[str, Any]
# Leaving a loader's context is not timed.
Loader = Callable[[str, str], AbstractContextManager[Tensors]]
Figures = dict[str, float]

MIB = 1 << 20
MODELS = {
    "252 tensors": [size * MIB for size in (16, 4, 4, 16, 36, 36, 36)] * 36,
    "7168 tensors": [MIB // 2] * 7168,
}
LATER_LOADS = 3
# These loaders bypass the page cache, so they run only cold.
UNCACHED = ("InstantTensor URING", "InstantTensor AIO")
# In GB/s. A loader that stays below this in its second load is timed no further.
SLOW_RATE = 8


def whole_file(load_file: Callable[[str, str], Tensors]) -> Loader:
    return lambda file, device: nullcontext(load_file(file, device))


@contextmanager
def prefetching(threads: int, file: str, device: str) -> Iterator[Tensors]:
    with safetensors.safe_open(file, "pt", device=device) as opened:
        yield dict(opened.prefetch(threads=threads))


@contextmanager
def instant(backend: str, file: str, device: str) -> Iterator[Tensors]:
    chosen = instanttensor.Backend[backend]
    with instanttensor.safe_open(file, "pt", device, backend=chosen) as opened:
        yield dict(opened.tensors())


@contextmanager
def fast(block: int, file: str, device: str) -> Iterator[Tensors]:
    loader = fastsafetensors.SafeTensorsFileLoader(None, device, nogds=True, bbuf_size_kb=256 << 10)
    loader.add_filenames({0: [file]})
    buffers = loader.copy_files_to_device(max_copy_block_size=block * MIB)
    yield {name: buffers.get_tensor(name) for name in loader.get_keys()}
    buffers.close()
    loader.close()


@contextmanager
def one_at_a_time(safe_open: Any, file: str, device: str) -> Iterator[Tensors]:
    with safe_open(file, "pt", device=device) as opened:
        yield {name: opened.get_tensor(name) for name in opened.keys()}


# These calls are compared with Sluice's `load_file`. Each has a target, as a fraction of the rate
# of `load_file`.
OTHER_CALLS: dict[str, tuple[Loader, str]] = {
    "Sluice, a tensor at a time": (partial(one_at_a_time, sluice.torch.safe_open), "0.85; 0.6"),
    **{
        f"Sluice, into {dtype}": (whole_file(partial(sluice.torch.load_file, dtype=dtype)), "0.8")
        for dtype in ("float32", "float16")
    },
}
# This loader reads the file that Sluice saved. All others read the file that safetensors saved.
CHECKSUMMED = "Sluice, checksummed"
LOADERS: dict[str, Loader] = {
    "Sluice": whole_file(sluice.torch.load_file),
    CHECKSUMMED: whole_file(sluice.torch.load_file),
    **{name: loader for name, (loader, _) in OTHER_CALLS.items()},
    "safetensors, a tensor at a time": partial(one_at_a_time, safetensors.safe_open),
    "safetensors load_file": whole_file(safetensors.torch.load_file),
    **{f"safetensors prefetch, {count} threads": partial(prefetching, count) for count in (8, 16)},
    **{
        f"InstantTensor {backend}": partial(instant, backend)
        for backend in ("MMAP", "URING_BUFFERED", "URING", "AIO")
    },
    **{f"fastsafetensors, blocks of {size} MiB": partial(fast, size) for size in (32, 256)},
}


class Model:
    def __init__(self, sizes: list[int], file: str, device: str) -> None:
        self.sizes = {f"model.layers.{number}.weight": size for number, size in enumerate(sizes)}
        self.bytes = sum(sizes)
        self.file = file
        self.device = device

    def tensors(self) -> Iterator[tuple[str, Any]]:
        """Yields tensors whose bytes never repeat. All values are below 2, and so fit float16."""
        start = 0
        for name, size in self.sizes.items():
            words = torch.arange(start, start + size // 8, device=self.device)
            yield name, (words * 0x5851F42D4C957F2D & ~0x4000400040004000).view(torch.bfloat16)
            start += size // 8

    def check(self, loaded: Tensors) -> None:
        for name, expected in self.tensors():
            found, expected = loaded[name], expected.to(loaded[name].dtype)
            if not torch.equal(found.view(torch.int16), expected.view(torch.int16)):
                raise ValueError(f"{name} has wrong bytes")
            # The allocator will reuse this memory, so it must not keep the right values.
            loaded[name].zero_()

    def synchronize(self) -> None:
        if self.device != "cpu":
            torch.cuda.synchronize()

    def used_memory(self) -> int:
        return 0 if self.device == "cpu" else -int(torch.cuda.mem_get_info(self.device)[0])

    def rate_of(self, work: Callable[[], object]) -> float:
        self.synchronize()
        start = time.perf_counter()
        work()
        self.synchronize()
        return self.bytes / (time.perf_counter() - start) / 1e9

    def load(self, loader: Loader) -> Figures:
        self.synchronize()
        memory, blocks = self.used_memory(), resource.getrusage(resource.RUSAGE_SELF).ru_inblock
        start = time.perf_counter()
        with loader(self.file, self.device) as loaded:
            self.synchronize()
            rate = self.bytes / (time.perf_counter() - start) / 1e9
            extra = max(self.used_memory() - memory - sum(one.nbytes for one in loaded.values()), 0)
            blocks = resource.getrusage(resource.RUSAGE_SELF).ru_inblock - blocks
            self.check(loaded)
        return {"rate": rate, "extra": extra / MIB, "from_drive": blocks * 512 / self.bytes}

    def temporary_memory(self, loader: Loader) -> float:
        """A load's temporary device memory in MiB: its peak minus what it holds at the end."""
        if self.device == "cpu":
            return 0
        torch.cuda.empty_cache()
        has_ended = threading.Event()

        def watch() -> int:
            most = self.used_memory()
            while not has_ended.wait(0.0002):
                most = max(most, self.used_memory())
            return most

        with ThreadPoolExecutor(1) as thread:
            most = thread.submit(watch)
            try:
                with loader(self.file, self.device):
                    self.synchronize()
                    at_end = self.used_memory()
            finally:
                has_ended.set()
        return max(most.result() - at_end, 0) / MIB

    def set_cache(self, is_warm: bool) -> None:
        with open(self.file, "rb", buffering=0) as file:
            if not is_warm:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            while is_warm and file.read(16 * MIB):
                pass


def save_durably(tensors: Tensors, file: str) -> None:
    safetensors.torch.save_file(tensors, file)
    for name in (file, os.path.dirname(file)):
        descriptor = os.open(name, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def measure_saves(model: Model) -> Figures:
    """Times saves. It leaves safetensors' file behind, since models are published in that form."""
    tensors = dict(model.tensors())
    savers: dict[str, Callable[[Tensors, str], object]]
    savers = {"Sluice": sluice.torch.save_file, "safetensors": save_durably}
    rates: dict[str, list[float]] = {name: [] for name in savers}
    for _ in range(2):
        for name, save in savers.items():
            if os.path.exists(model.file):
                os.remove(model.file)
            rates[name].append(model.rate_of(partial(save, tensors, model.file)))
            model.check(safetensors.torch.load_file(model.file, model.device))
    return {name: statistics.mean(values) for name, values in rates.items()}


def save_checksummed(model: Model) -> Figures:
    sluice.torch.save_file(dict(model.tensors()), model.file)
    return {}


def measure_ceiling(model: Model) -> Figures:
    source = torch.ones(model.bytes, dtype=torch.uint8, pin_memory=model.device != "cpu")
    copy = partial(torch.empty_like(source, device=model.device).copy_, source)
    return {"rate": statistics.median(model.rate_of(copy) for _ in range(5))}


def measure_loads(model: Model, name: str, is_warm: bool) -> Figures:
    torch.zeros(1, device=model.device)
    model.set_cache(is_warm)
    first = model.load(LOADERS[name])
    if not is_warm:
        return {"cold": first["rate"]} if first["from_drive"] > 0.95 else {}
    later = [model.load(LOADERS[name])["rate"]]
    figures = {"first": first["rate"], "MiB kept": first["extra"]}
    if later[0] > SLOW_RATE or name.startswith("Sluice"):
        later += [model.load(LOADERS[name])["rate"] for _ in range(LATER_LOADS - 1)]
        figures["MiB peak"] = first["extra"] + model.temporary_memory(LOADERS[name])
    return {**figures, "later": statistics.median(later)}


def in_new_process(measure: Callable[..., Figures], *arguments: object) -> Figures:
    """Runs `measure` in a fork, which needs no new imports. The parent never starts the GPU, so the
    fork can.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(measure, *arguments).result()


def compare(model: Model, wanted: str, with_cold: bool) -> dict[str, Figures]:
    rows = {"ceiling": in_new_process(measure_ceiling, model)}
    in_new_process(save_checksummed, model)
    rows[CHECKSUMMED] = in_new_process(measure_loads, model, CHECKSUMMED, True)
    rows["save"] = in_new_process(measure_saves, model)
    names = [name for name in LOADERS if name == "Sluice" or re.search(wanted, name)]
    for is_warm in (True, False) if with_cold else (True,):
        for name in names:
            if name == CHECKSUMMED or (is_warm and name in UNCACHED):
                continue
            try:
                rows.setdefault(name, {}).update(
                    in_new_process(measure_loads, model, name, is_warm)
                )
            except Exception as error:
                if name.startswith("Sluice"):
                    raise
                print(f"{name} failed: {error!r}", file=sys.stderr)
    return rows


def show(rows: dict[str, Figures]) -> None:
    columns = ("first", "later", "cold", "MiB kept", "MiB peak")
    print(f"{'GB/s':42}" + "".join(f"{column:>10}" for column in columns))
    names = [name for name in LOADERS if name in rows]
    for name in names:
        cells = (f"{rows[name][key]:.2f}" if key in rows[name] else "-" for key in columns)
        print(f"{name:42}" + "".join(f"{cell:>10}" for cell in cells))
    later = rows["Sluice"]["later"]
    print(f"later / the ceiling: {later / rows['ceiling']['rate']:.2f}  (target 0.85)")
    peers = [rows[name] for name in names if not name.startswith("Sluice")]
    for key, target in (("later", 1.25), ("first", 1.2), ("cold", 1)):
        best = max((peer.get(key, 0) for peer in peers), default=0)
        for name in ("Sluice", CHECKSUMMED):
            if best and key in rows[name]:
                ratio = rows[name][key] / best
                print(f"{name}: {key} / the best peer's: {ratio:.2f}  (target {target})")
    for name, (_, share) in OTHER_CALLS.items():
        if name in rows:
            print(f"{name} / load_file: {rows[name]['later'] / later:.2f}  (target {share})")
    if failed := [name for name in LOADERS if not rows.get(name)]:
        print(f"INCOMPLETE: these ratios leave out {'; '.join(failed)}")
    saves = rows["save"]
    print(f"durable save / safetensors': {saves['Sluice'] / saves['safetensors']:.2f}  (target 2)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0", help="on cpu, safetensors only maps a file")
    parser.add_argument("--share", type=float, default=1, help="of each model's tensors")
    parser.add_argument("--only", default="", help="a pattern for the loaders; default: all")
    parser.add_argument("--cold", action="store_true", help="also load with nothing cached")
    parser.add_argument("--out", help="a file for the figures, as JSON")
    given = parser.parse_args()
    packages = ("sluice-io", "torch", "safetensors", "instanttensor", "fastsafetensors")
    results: dict[str, Any] = {name: importlib.metadata.version(name) for name in packages}
    print(", ".join(f"{name} {version}" for name, version in results.items()))
    for title, sizes in MODELS.items():
        with tempfile.TemporaryDirectory(dir=os.getcwd()) as folder:
            some = sizes[: round(len(sizes) * given.share)]
            model = Model(some, f"{folder}/model.safetensors", given.device)
            print(f"\n{len(some)} tensors, {model.bytes / 1e9:.2f} GB", flush=True)
            results[title] = compare(model, given.only, given.cold)
            show(results[title])
    if given.out:
        with open(given.out, "w") as out:
            json.dump(results, out, indent=1)


if __name__ == "__main__":
    main()
