"""Warm reads into a GPU: Sluice against KvikIO, cuFile and safetensors, on one file in one run.

Usage: python3 bench/compare/against_peers.py [SLUICE]

It needs the packages kvikio-cu13, safetensors and torch, and 2 GiB in the current folder. Each peer
first finds its best settings. Then all take turns, and every read is checked, outside its time.
"""

import concurrent.futures
import itertools
import json
import os
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import kvikio
import kvikio.defaults
import kvikio.mmap
import safetensors
import safetensors.torch
import torch

TENSORS, TENSOR_BYTES, HEADER_BYTES = 16, 128 << 20, 4096
SIZE = TENSORS * TENSOR_BYTES
ROUNDS = 5
THREADS = (4, 8, 16, 32)
Rate = Callable[[], float]


class Weights:
    """A safetensors file, whose data the other libraries read as plain bytes."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.expected = torch.randint(256, (SIZE,), dtype=torch.uint8, device="cuda")
        self.destination = torch.empty_like(self.expected)
        self.names = [f"{index:02}" for index in range(TENSORS)]
        entry: dict[str, Any] = {"dtype": "U8", "shape": [TENSOR_BYTES]}
        header = {
            name: {**entry, "data_offsets": [index * TENSOR_BYTES, (index + 1) * TENSOR_BYTES]}
            for index, name in enumerate(self.names)
        }
        with open(file, "wb") as stream:
            stream.write(struct.pack("<Q", HEADER_BYTES - 8))
            stream.write(json.dumps(header).encode().ljust(HEADER_BYTES - 8))
            stream.write(self.expected.cpu().numpy().data)
            stream.flush()
            os.fsync(stream.fileno())

    def rate(self, read: Callable[[], list[Any]]) -> float:
        """`read` returns tensors that hold all the data, in order."""
        torch.bitwise_not(self.expected, out=self.destination)
        torch.cuda.synchronize()
        start = time.perf_counter()
        tensors = read()
        torch.cuda.synchronize()
        seconds = time.perf_counter() - start
        if not torch.equal(torch.cat(tensors), self.expected):
            sys.exit("a peer read wrong bytes")
        # PyTorch will reuse this memory, so it must not keep the right values.
        for tensor in tensors:
            tensor.zero_()
        return SIZE / seconds


def kvikio_rate(weights: Weights, settings: dict[str, Any], maps: bool = False) -> float:
    with kvikio.defaults.set(settings):
        opened = kvikio.mmap.Mmap(weights.file) if maps else kvikio.CuFile(weights.file)

        def read() -> list[Any]:
            opened.pread(weights.destination, SIZE, HEADER_BYTES).get()
            return [weights.destination]

        # The first read starts KvikIO's threads and pins their buffers. Sluice's times exclude such
        # setup too.
        weights.rate(read)
        rate = weights.rate(read)
        opened.close()
        return rate


def safetensors_rate(weights: Weights, threads: int) -> float:
    def read() -> list[Any]:
        if threads == 1:
            loaded = safetensors.torch.load_file(weights.file, device="cuda")
            return [loaded[name] for name in weights.names]
        with safetensors.safe_open(weights.file, "pt", device="cuda") as opened:
            with concurrent.futures.ThreadPoolExecutor(threads) as pool:
                return list(pool.map(opened.get_tensor, weights.names))

    return weights.rate(read)


def sluice_rates(program: str, file: str) -> dict[str, float]:
    words = (
        f"--suite read --space cuda --cache warm --size {SIZE} --path auto,cufile --duration 0.1"
    )
    words += " --threads default,4,8,32 --benchmark_format=json"
    words += " --benchmark_filter=auto.*size:[0-9]+(/registration:held)?$|cufile"
    run = subprocess.run([program, "bench", *words.split(), "--", file], capture_output=True)
    if run.returncode != 0:
        sys.exit(run.stderr.decode(errors="replace"))
    rates: dict[str, float] = {}
    for row in json.loads(run.stdout)["benchmarks"]:
        name = "Sluice, with a Registration" if row.get("registration") == "held" else "Sluice"
        if row["path"] == "cufile":
            name = f"cuFile at its best ({row['route']})"
        rates[name] = max(rates.get(name, 0), row["bytes_per_second"])
    return rates


def best_of(candidates: dict[str, Rate]) -> dict[str, Rate]:
    name = max(candidates, key=lambda each: candidates[each]())
    return {name: candidates[name]}


def peers_of(weights: Weights) -> dict[str, Rate]:
    tuned: dict[str, Rate] = {}
    for maps, threads, task in itertools.product((False, True), THREADS, (1, 4, 16)):
        settings = {
            "compat_mode": kvikio.CompatMode.ON,
            "num_threads": threads,
            "task_size": task << 20,
        }
        name = f"KvikIO at its best ({'Mmap' if maps else 'CuFile'}, {threads} threads, {task} MiB)"
        tuned[name] = partial(kvikio_rate, weights, settings, maps)
    loaders: dict[str, Rate] = {
        f"safetensors at its best ({threads} threads)": partial(safetensors_rate, weights, threads)
        for threads in (1, 4, 16)
    }
    return {
        "KvikIO's defaults": partial(kvikio_rate, weights, {}),
        **best_of(tuned),
        **best_of(loaders),
    }


def main() -> None:
    program = [*sys.argv[1:], "build/bin/sluice"][0]
    with tempfile.NamedTemporaryFile(suffix=".safetensors", dir=".") as scratch:
        peers = peers_of(Weights(scratch.name))
        rates: dict[str, list[float]] = {}
        for _ in range(ROUNDS):
            turn = sluice_rates(program, scratch.name)
            turn.update({name: rate() for name, rate in peers.items()})
            for name, value in turn.items():
                rates.setdefault(name, []).append(value)
    versions = f"KvikIO {kvikio.__version__}, safetensors {safetensors.__version__}"
    print(f"{versions}, {torch.cuda.get_device_name()}")
    for name, values in rates.items():
        ratio = statistics.median(ours / theirs for ours, theirs in zip(rates["Sluice"], values))
        spread = f"({min(values) / 1e9:.1f} to {max(values) / 1e9:.1f})"
        rate = f"{statistics.median(values) / 1e9:5.1f} GB/s"
        print(f"{name:52} {rate} {spread:16} Sluice is {ratio:.2f} x")


if __name__ == "__main__":
    main()
