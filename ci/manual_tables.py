"""Writes the manual's tables from docs/results. With --check it fails if one is out of date.

Usage: python3 ci/manual_tables.py [--check]
In the manual, the comment <!-- table: NAME --> precedes a table. Its heading stays, and the
function of that name gives its lines.
"""

import json
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from headline import Medians

DOCS = Path(__file__).resolve().parents[1] / "docs"
TABLE = re.compile(r"(<!-- table: (\w+) -->\n\|.*\n\|.*\n)(?:\|.*\n)*")
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
Lines = Iterator[list[str]]
TABLES: dict[str, Callable[[], Lines]] = {}


def table(lines: Callable[[], Lines]) -> None:
    TABLES[lines.__name__] = lines


@cache
def medians(result: str, key: str) -> Medians:
    return Medians(DOCS / "results" / f"{result}.json", key)


def figure(result: str, key: str, **parts: object) -> float:
    """The highest median among the benchmark cases with these parameters."""
    found = medians(result, key).best(**parts)
    if found is None:
        sys.exit(f"results/{result}.json has no row with {parts}")
    return found


def rate(result: str, **parts: object) -> float:
    """In GB/s."""
    return figure(result, "bytes_per_second", **parts) / 1e9


def milliseconds(result: str, **parts: object) -> float:
    return 1e3 / figure(result, "iops", **parts)


def ceiling(result: str) -> float:
    return rate(result, suite="ceiling", space="cuda", direction="in")


@table
def headline() -> Lines:
    results = ("headline-h100", "headline-h200")
    for name, path, held in (
        ("Peak copy bandwidth", "copy", False),
        ("`sluice::read` with default options, on 16 cores", "auto", False),
        ("`sluice::read` with a `Registration`, on 1 core", "auto", True),
        ("cuFile in compatibility mode, at its best thread count", "cufile", False),
        ("One thread with `pread` and a plain copy", "naive", False),
    ):
        yield [name, *(f"{rate(result, path=path, held=held):.1f}" for result in results)]


@table
def highlights() -> Lines:
    def time(work: str, form: str, path: str = "auto") -> str:
        result = "series" if form == "series" else "checkpoint"
        return f"{milliseconds(result, work=work, form=form, path=path):,.0f}"

    write = time("durable", "right", "libhdf5")
    name = "Time that a checkpoint stops the program"
    yield [name, time("stall", "pinned"), write, "host mirror, `H5Dwrite` and sync"]
    name = "Time until the checkpoint is on the disk"
    yield [name, time("durable", "right"), write, "the same"]
    name, read = "Time to restore it from the page cache", time("restore", "right", "libhdf5")
    yield [name, time("restore", "right"), read, "`H5Dread` and a copy"]
    name = "Time until a compressed output step is on the disk"
    gzip = time("durable", "series", "libhdf5")
    yield [name, time("loop", "series"), gzip, "host mirror and libhdf5's gzip"]


@table
def cold_reads() -> Lines:
    for name, path, space in (
        ("`auto` into `cuda`", "auto", "cuda"),
        ("cuFile in compatibility mode into `cuda`, at its best thread count", "cufile", "cuda"),
        ("`direct` into `host`", "direct", "host"),
    ):
        yield [name, f"{rate('read', path=path, space=space, cache='cold'):.2f}"]


def _rate_and_fraction(result: str, **parts: object) -> list[str]:
    ours = rate(result, **parts)
    return [f"{ours:.1f}", f"{ours / ceiling(result):.2f}"]


@table
def segments() -> Lines:
    cases: list[tuple[str, dict[str, object]]] = [
        ("One contiguous range", {"suite": "read"}),
        ("One range, as the first read of a process", {"call": "first"}),
        ("Concurrent `read_async` calls of 8 MiB", {"form": "requests", "segment": 8 * MIB}),
        ("Concurrent `read_async` calls of 256 KiB", {"form": "requests", "segment": 256 * KIB}),
        ("`read_segments` with segments of 256 KiB", {"form": "list", "segment": 256 * KIB}),
        ("`read_segments` with segments of 16 KiB", {"form": "list", "segment": 16 * KIB}),
        ("The interior of a cube of 644³ doubles", {"form": "interior"}),
        ("`enqueue_read` of 1 GiB", {"form": "enqueue"}),
    ]
    for name, parts in cases:
        h100, h200 = (_rate_and_fraction(f"segments-{gpu}", **parts) for gpu in ("h100", "h200"))
        yield [name, *h100, *h200]


@table
def cores() -> Lines:
    for name, count in (("8 cores", 8), ("4 cores", 4), ("1 core, by the path `mapped`", 1)):
        yield [name, *_rate_and_fraction(f"cores-{count}", suite="read")]


ARRAY_WORK = (("arrays", "read"), ("arrays-cold", "read"), ("arrays", "write"))


@table
def arrays() -> Lines:
    for name, form in (
        ("Raw bytes, with no format and no checksums", "raw"),
        ("`LayoutRight` with ghost cells", "right-ghosts"),
        ("`LayoutLeft` with ghost cells, transposed by the GPU", "left-ghosts"),
        ("`LayoutLeft`, stored as compressed float32 with 10 bits", "compressed-10-bits"),
    ):
        yield [name, *(f"{rate(result, work=work, form=form):.1f}" for result, work in ARRAY_WORK)]
    for name, form in (
        ("One member of an array of structs", "field"),
        ("Stored as float32, converted to doubles", "float32"),
    ):
        yield [name, f"{rate('arrays', work='read', form=form):.1f}", "", ""]


@table
def checkpoint() -> Lines:
    for name, work, form, path in (
        ("Stall of `save`, with a snapshot in pinned memory", "stall", "pinned", "auto"),
        ("Baseline: one copy to pinned memory", "stall", "pinned", "copy"),
        ("Stall of `save`, compressed without loss", "stall", "compressed", "auto"),
        ("Stall of `save`, with a snapshot on the GPU", "stall", "device", "auto"),
        ("Baseline: one contiguous copy within the GPU", "stall", "device", "copy"),
        ("Baseline: CUDA's 3-D copy of the interior", "stall", "device-interior", "copy"),
        ("`save` until durable, from `LayoutRight`", "durable", "right", "auto"),
        ("`save` until durable, from `LayoutLeft`", "durable", "left", "auto"),
        ("Baseline: a durable write of raw bytes", "durable", "raw", "auto"),
        ("Baseline: a host mirror, `H5Dwrite` and a sync", "durable", "right", "libhdf5"),
        ("Warm `restore` into `LayoutRight`", "restore", "right", "auto"),
        ("Warm `restore` into `LayoutLeft`", "restore", "left", "auto"),
        ("Baseline: `H5Dread` and a copy", "restore", "right", "libhdf5"),
    ):
        yield [name, f"{milliseconds('checkpoint', work=work, form=form, path=path):,.1f}"]


@table
def particles_and_blocks() -> Lines:
    for name, result, form in (
        ("4,096 blocks of 32³ doubles with ghost cells", "blocks", "blocks"),
        ("32 Mi particles of 8 floats, as an array of structs", "particles", "structs"),
        ("The same particles as 8 arrays", "particles", "arrays"),
    ):
        line = [name]
        for work, baseline in (
            ("stall", rate(result, work="stall", form="pinned")),
            ("restore", rate(result, work="read", form="raw")),
        ):
            line.append(f"{milliseconds(result, work=work, form=form):.1f}")
            line.append(f"{baseline / rate(result, work=work, form=form):.2f}")
        yield line


@table
def series() -> Lines:
    for name, work in (
        ("Stall of `write`", "stall"),
        ("`write` until durable, beside a compute-bound loop", "loop"),
        ("Baseline: a host mirror and libhdf5's shuffle and gzip 1, until durable", "durable"),
    ):
        yield [name, f"{milliseconds('series', work=work, form='series'):,.1f}"]


@table
def kernel() -> Lines:
    def both(key: str, scale: float, unit: str, **parts: object) -> list[str]:
        found = (figure("kernel", key, path=p, held=True, **parts) for p in ("direct", "mapped"))
        return [f"{one / scale:.1f} {unit}" for one in found]

    yield ["512 B", *both("iops", 1e6, "M/s", size=512)]
    yield ["4 KiB", *both("bytes_per_second", 1e9, "GB/s", size=4 * KIB)]
    yield ["192 KiB", *both("bytes_per_second", 1e9, "GB/s", size=192 * KIB)]
    yield [
        "4 KiB, median latency of one read at a time",
        *both("p50_us", 1, "µs", size=4 * KIB, teams=1),
    ]
    for kind in ("single", "double"):
        ours = rate("kernel", size=4 * KIB, teams=8, held=True, buffering=kind)
        yield [
            f"4 KiB on 8 teams that hash the data, with {kind} buffering",
            f"{ours:.1f} GB/s",
            "",
        ]


@table
def batches() -> Lines:
    for count in (65536, 16384, 4096):
        found = figure("batch", "iops", batch=count, held=True)
        yield [f"`read_batch` of {count:,} rows", f"{found / 1e6:.1f}"]
    single = max(figure("batch", "iops", path=path) for path in ("naive", "staged"))
    yield [
        "One `pread` and copy per row, at the best thread count",
        f"{single / 1e6:.2f}",
    ]


@table
def cached_rows() -> Lines:
    for name, path, capacity in (
        ("A View in GPU memory", "resident", None),
        ("A `CachedArray` that holds the whole table", "cached", 4 * GIB),
        ("A `CachedArray` that holds 1/8 of it", "cached", 512 * MIB),
        ("A `CachedArray` that holds 1/128 of it", "cached", 32 * MIB),
        ("A `KernelReader`", "direct", None),
        ("A file mapping, read in place", "mapped", None),
    ):
        rates = [
            rate("cache", path=path, capacity=capacity, size=size, distribution=distribution)
            for size in (512, 4 * KIB)
            for distribution in ("uniform", "zipf:1")
        ]
        yield [name, *(f"{one:,.{int(one < 1000)}f}" for one in rates)]


@table
def graph() -> Lines:
    for name, path, form in (
        ("A View in GPU memory", "resident", None),
        ("A file mapping, read in place", "mapped", None),
        ("A `CachedArray` with lines of 512 B, copied as rows", "cached", "rows"),
        ("A `KernelReader` with commands of 512 B", "direct", None),
        ("A `CachedArray` with lines of 4 KiB, indexed edge by edge", "cached", "values"),
    ):
        search, components = (
            milliseconds("graph", path=path, form=form, work=work) for work in ("bfs", "components")
        )
        waste = f"{_read_over_used(path, form):.2f}" if path in ("cached", "direct") else ""
        yield [name, f"{search:.0f}", waste, f"{components:.0f}"]


def _read_over_used(path: str, form: str | None) -> float:
    """The bytes that one search read, over those of the edges that it used (4 bytes each)."""
    rows = json.loads((DOCS / "results" / "graph.json").read_bytes())["benchmarks"]
    row = next(r for r in rows if (r["path"], r.get("form"), r["work"]) == (path, form, "bfs"))
    return float(sum(row["routes"].values()) / row["iterations"] / (4 * row["edges_used"]))


@table
def solver() -> Lines:
    rows: list[tuple[str, dict[str, object]]] = [
        ("`naive`, with no overlap", {"path": "naive", "overlap": "none"}),
        ("`naive`, with several tiles being read at once", {"path": "naive"}),
        ("cuFile (compatibility mode)", {"path": "cufile"}),
        ("`auto`", {"path": "auto"}),
        ("`auto` with a `Registration`", {"path": "auto", "held": True}),
    ]
    keys = ("seconds_to_solution", "io_seconds", "compute_seconds")
    for name, parts in rows:
        yield [name, *(f"{figure('pipeline', key, size=2 * GIB, **parts):.2f}" for key in keys)]
    for name, overlap in (("", None), (" and no overlap", "none")):
        times = (figure("balanced", key, work="balanced", overlap=overlap) for key in keys)
        yield [f"`auto` with balanced work{name}", *(f"{time:.2f}" for time in times)]


@table
def stripes() -> Lines:
    for name, result, held in (
        ("One software controller, limited to 200 MB/s", "one-held", False),
        ("Four such controllers in stripes", "four-held", False),
        ("Four files in stripes", "stripes", False),
        ("Four files in stripes, with a `Registration`", "stripes", True),
    ):
        yield [name, f"{rate(result, path='auto', held=held):.2f}"]
    for name, held in (("", False), (", with a `Registration`", True)):
        yield [
            f"Two ranks that share the GPU{name}",
            f"{rate('ranks', path='auto', held=held):.2f}",
        ]
    yield ["Peak copy bandwidth", f"{ceiling('stripes'):.2f}"]


def _filled(found: re.Match[str]) -> str:
    lines = ("".join(f"| {cell} " if cell else "| " for cell in one) for one in TABLES[found[2]]())
    return found[1] + "".join(f"{line}|\n" for line in lines)


def main() -> None:
    if sys.argv[1:] not in ([], ["--check"]):
        sys.exit(__doc__)
    for page in [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]:
        text = page.read_text("utf-8")
        if (filled := TABLE.sub(_filled, text)) == text:
            continue
        if sys.argv[1:]:
            sys.exit(f"{page.name} differs from its results; run python3 ci/manual_tables.py")
        page.write_text(filled, "utf-8")


if __name__ == "__main__":
    main()
