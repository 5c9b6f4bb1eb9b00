"""Compares Sluice's compression kernels with nvCOMP's Deflate, within a GPU's memory.

CuPy compiles the kernels from this checkout. Both sides get 1 GiB, and nvCOMP's input is already
shuffled. Each figure is the best of five runs, and every result is decoded and compared.
"""

import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cupy
import numpy as np
import torch
from torch import Tensor

SOURCES = Path(__file__).parents[2] / "core/src"
CHUNK_BYTES = 1 << 20
BLOCKS_IN_CHUNK = 32
# `DeflateChunk` and `DeflateArguments` of kernels/deflate_format.hpp.
CHUNK = np.dtype(
    [(name, "u8") for name in ("values", "stored", "workspace", "results")]
    + [(name, "u4") for name in ("count", "held", "width", "stream_bytes", "index_bytes")]
    + [("distances", "u2", 2), ("end_team", "u4")],
    align=True,
)
IN_LAUNCH = 60
ARGUMENTS = np.dtype([("chunks", CHUNK, IN_LAUNCH)])
# As many streams as a save uses.
STREAMS = 6
CHUNKS = 17 * IN_LAUNCH


def best_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(5):
        torch.cuda.synchronize()
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def show(name: str, size: int, stored: int, encoding: float, decoding: float) -> None:
    rates = f"encodes {size / encoding / 1e9:.0f} GB/s, decodes {size / decoding / 1e9:.0f}"
    print(f"  {name}: ratio {size / stored:.2f}, {rates}", flush=True)


def by_sluice(module: Any, values: Tensor, width: int) -> None:
    def room(each: int) -> tuple[Tensor, Any]:
        memory = torch.empty((CHUNKS, each), dtype=torch.uint8, device="cuda")
        return memory, memory.data_ptr() + each * np.arange(CHUNKS)

    chunks = np.zeros(CHUNKS, CHUNK)
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(STREAMS)]

    def launch(*names: str) -> None:
        for number, arguments in enumerate(chunks.view(ARGUMENTS).reshape(-1, 1)):
            with streams[number % STREAMS]:
                for name in names:
                    kernel = module.get_function(f"sluice_{name}_blocks")
                    kernel((IN_LAUNCH * BLOCKS_IN_CHUNK,), (256,), (arguments,))

    _workspace, chunks["workspace"] = room(2 * (CHUNK_BYTES + 4096))
    stored, chunks["stored"] = room(CHUNK_BYTES + 4096)
    results, chunks["results"] = room(8 * BLOCKS_IN_CHUNK)
    chunks["values"] = values.data_ptr() + CHUNK_BYTES * np.arange(CHUNKS)
    chunks["count"] = chunks["held"] = CHUNK_BYTES // width
    chunks["width"], chunks["distances"] = width, (256, 0)
    chunks["end_team"] = (np.arange(CHUNKS) % IN_LAUNCH + 1) * BLOCKS_IN_CHUNK
    best_seconds(lambda: launch("deflate"))
    sums = results.cpu().numpy().view("u2").reshape(CHUNKS, -1, 4).sum(1)
    chunks["stream_bytes"] = sums[:, 0] + 8
    chunks["index_bytes"] = sums[:, 1] + 4 * BLOCKS_IN_CHUNK
    encoding = best_seconds(lambda: launch("deflate", "gather"))
    decoded, chunks["values"] = room(CHUNK_BYTES)
    decoding = best_seconds(lambda: launch("inflate"))
    first = zlib.decompress(stored[0, : chunks["stream_bytes"][0]].cpu().numpy().tobytes())
    if not decoded.view(-1).equal(values) or first != bytes(
        shuffled(values, width)[0].cpu().numpy()
    ):
        raise SystemExit("Sluice's kernels gave wrong values")
    size = int(chunks["stream_bytes"].sum() + chunks["index_bytes"].sum())
    show("Sluice", len(values), size, encoding, decoding)


def shuffled(values: Tensor, width: int) -> Tensor:
    return values.view(CHUNKS, -1, width).transpose(1, 2).reshape(CHUNKS, -1).contiguous()


def by_nvcomp(values: Tensor, width: int, level: int) -> None:
    from nvidia import nvcomp

    planes = shuffled(values, width).view(-1)
    source = nvcomp.as_array(planes)
    codec = nvcomp.Codec(algorithm="Deflate", algorithm_type=level)
    encoded = codec.encode(source)
    size = encoded.buffer_size
    room = nvcomp.as_array(
        torch.empty(codec.get_max_comp_buffer_size(source), dtype=torch.uint8, device="cuda")
    )
    encoding = best_seconds(lambda: codec.encode(source, out=room))
    decoded = torch.empty_like(planes)
    target, plan = nvcomp.as_array(decoded), codec.decompression_config(encoded)
    decoding = best_seconds(lambda: codec.decode(encoded, out=target, decompression_config=plan))
    if not decoded.equal(planes):
        raise SystemExit("nvCOMP gave wrong values")
    show(f"nvCOMP {nvcomp.__version__}, type {level}", len(values), size, encoding, decoding)


def compare_kernels(kinds: dict[str, Tensor]) -> None:
    source = (SOURCES / "kernels/entry_points.cu").read_text()
    options = ("-std=c++20", "-default-device", f"-I{SOURCES}")
    module = cupy.RawModule(code=source, options=options)
    for name, field in kinds.items():
        print(name)
        values = field.view(-1).view(torch.uint8)[: CHUNKS * CHUNK_BYTES]
        by_sluice(module, values, field.element_size())
        for level in (0, 1):
            by_nvcomp(values, field.element_size(), level)
