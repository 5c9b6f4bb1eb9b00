"""Prints the headline ratios of the folder of results from ci/gpu-check, each beside its target."""

import json
import sys
from pathlib import Path
from typing import Any, Optional

Row = dict[str, Any]


class Medians:
    def __init__(self, file: Path, figure: str = "bytes_per_second") -> None:
        self.figure = figure
        rows = json.loads(file.read_bytes())["benchmarks"]
        self.rows: list[Row] = [row for row in rows if row.get("aggregate_name") == "median"]

    def best(self, **parts: object) -> Optional[float]:
        """The highest rate among the rows with these parts. Special rows must be asked for."""
        wanted: dict[str, object] = {
            "held": False,
            "call": None,
            "batch": None,
            "buffering": None,
            "teams": None,
            "work": None,
            "overlap": None,
            "form": None,
            **parts,
        }
        rates = [
            float(row[self.figure])
            for row in self.rows
            if all(
                {**row, "held": row.get("registration") == "held"}.get(key) == value
                for key, value in wanted.items()
            )
        ]
        return max(rates, default=None)


def show(
    case: str, ours: Optional[float], theirs: Optional[float], target: float, unit: str = "GB/s"
) -> None:
    if ours is None or theirs is None:
        print(f"{case:50} not measured")
        return
    verdict = "met" if ours / theirs >= target else "MISSED"
    scale = 1e9 if unit == "GB/s" else 1e6
    rates = f"{ours / scale:6.2f} / {theirs / scale:5.2f} {unit:4}"
    print(f"{case:50} {rates} = {ours / theirs:5.2f}  target {target:<5} {verdict}")


def show_worst_size(medians: Medians, gpu: str, held: bool) -> None:
    """`auto` against the best named path, given the same Registration or none."""
    pairs = []
    for size in {row["size"] for row in medians.rows}:
        where = {"suite": "read", "space": gpu, "cache": "warm", "size": size}
        auto = medians.best(path="auto", held=held, **where)
        named = [
            medians.best(path=path, held=holding, **where)
            for path in ("naive", "staged", "mapped", "cufile")
            for holding in {False, held}
        ]
        if auto is not None:
            best = max(rate or 0.0 for rate in named)
            pairs.append((auto / best, size, auto, best))
    _, size, auto, best = min(pairs)
    show(f"warm auto{' held' * held} / best named, worst: {size >> 10} KiB", auto, best, 0.9)


def show_reads(large: Medians, medians: Medians) -> None:
    gpu = next(row["space"] for row in medians.rows if row["suite"] == "ceiling")

    def warm(path: str, held: bool = False) -> Optional[float]:
        return large.best(path=path, held=held)

    def cold(path: str, space: str) -> Optional[float]:
        return medians.best(path=path, space=space, cache="cold")

    show("warm auto / ceiling", warm("auto"), warm("copy"), 0.97)
    show("warm auto / cuFile at its best", warm("auto"), warm("cufile"), 1.15)
    show("warm auto / naive", warm("auto"), warm("naive"), 10)
    show("warm auto, held / ceiling", warm("auto", held=True), warm("copy"), 0.98)
    for held in (False, True):
        show_worst_size(medians, gpu, held)
    show("cold auto / cuFile at its best", cold("auto", gpu), cold("cufile", gpu), 1.2)
    show("  or / cold direct into host", cold("auto", gpu), cold("direct", "host"), 0.95)


def show_segments(folder: Path) -> None:
    rates = Medians(folder / "segments.json")
    ceiling = rates.best(suite="ceiling")
    show("one range / ceiling", rates.best(suite="read"), ceiling, 0.97)
    show("  the first of a process", rates.best(call="first"), ceiling, 0.8)
    for cores, target in ((8, 0.8), (4, 0.55), (1, 0.55)):
        few = Medians(folder / f"cores-{cores}.json")
        case = f"  on {cores} cores" if cores > 1 else "  mapped, on 1 core"
        show(case, few.best(suite="read"), few.best(suite="ceiling"), target)
    for form, segment, target in (
        ("requests", 8192, 0.9),
        ("requests", 256, 0.6),
        ("list", 256, 0.9),
        ("list", 16, 0.45),
    ):
        rate = rates.best(form=form, segment=segment << 10)
        show(f"{form} of {segment} KiB / ceiling", rate, ceiling, target)
    show("the interior of a cube / ceiling", rates.best(form="interior"), ceiling, 0.9)
    show("enqueue_read / ceiling", rates.best(form="enqueue"), ceiling, 0.8)
    call = Medians(folder / "segments.json", "call_us").best(form="enqueue")
    show_figure("  its call", call, "us", 2000)


def show_arrays(file: Path, cores: str) -> None:
    rates = Medians(file)
    for work, form, target in (
        ("read", "right-ghosts", 0.9),
        ("read", "left-ghosts", 0.9),
        ("read", "field", 0.5),
        ("read", "float32", 0.85),
        ("write", "right-ghosts", 0.95),
        ("write", "left-ghosts", 0.95),
    ):
        if (raw := rates.best(work=work, form="raw")) is not None:
            show(
                f"array {work}, {form}{cores} / raw", rates.best(work=work, form=form), raw, target
            )


def show_checkpoint(file: Path) -> None:
    rates = Medians(file)
    ceiling = rates.best(suite="ceiling", direction="in")

    def rate(work: str, form: str, path: str = "auto") -> Optional[float]:
        return rates.best(work=work, form=form, path=path)

    # The targets bound times, and these are rates.
    for form, copy, case, most in (
        ("pinned", "pinned", "stall, pinned / one copy to it", 1.15),
        ("device", "device", "stall, device / one copy with no gaps", 2),
        ("device", "device-interior", "  / one 3-D copy of the interior", 2),
    ):
        show(case, rate("stall", form), rate("stall", copy, "copy"), round(1 / most, 2))
    for form in ("right", "left"):
        show(f"durable, {form} / raw", rate("durable", form), rate("durable", "raw"), 0.95)
        show("  / H5Dwrite", rate("durable", form), rate("durable", "right", "libhdf5"), 1)
    slowdown = Medians(file, "loop_slowdown_percent").best(work="loop", form="right")
    show_figure("a loop beside the save is slower by", slowdown, "%", 3)
    show("restore / ceiling", rate("restore", "right"), ceiling, 0.85)
    show("  / H5Dread", rate("restore", "right"), rate("restore", "right", "libhdf5"), 8)
    show("  into the other layout / ceiling", rate("restore", "left"), ceiling, 0.85)


def show_codes(file: Path, forms: list[str], longest_stall: float) -> None:
    rates = Medians(file)
    copy, raw = rates.best(work="stall", form="pinned"), rates.best(work="read", form="raw")
    for form in forms:
        stall = rates.best(work="stall", form=form)
        show(f"stall, {form} / one copy", stall, copy, round(1 / longest_stall, 2))
        show(f"restore, {form} / raw", rates.best(work="restore", form=form), raw, 0.75)


def show_series(file: Path) -> None:
    rates = Medians(file)
    stall = rates.best(work="stall", form="series")
    show_figure("the stall of a series, per GiB", stall and 1000 * 2**30 / stall, "ms", 20)
    ours, theirs = (rates.best(work=work, form="series") for work in ("loop", "durable"))
    show("  durable / libhdf5's gzip", ours, theirs, 50)


def show_load(rates: Medians) -> None:
    ceiling = rates.best(suite="ceiling", direction="in")
    for row in rates.rows:
        if row["suite"] == "load" and ceiling is not None:
            case = f"load with no allocation, {row['form']}, {row['segment'] >> 10} KiB each"
            print(f"{case:50} {row['bytes_per_second'] / ceiling:.2f} of the ceiling")


def show_engine(engine: Medians, random: Medians) -> None:
    no_ops = engine.best(path="io_uring")
    show("engine / io_uring's no-ops", engine.best(path="direct"), no_ops, 5, "M/s")
    for threads in (1, None):
        ours, pread = (
            random.best(suite="random", path=path, threads=threads) for path in ("auto", "pread")
        )
        show(f"emulated 4 KiB / pread, threads: {threads or 'all'}", ours, pread, 0.8, "M/s")
    queued = random.best(suite="latency", path="direct", depth=32)
    show("  one thread at depth 32", queued, random.best(path="pread", threads=1), 0.8, "M/s")


def show_figure(case: str, figure: Optional[float], unit: str, target: float) -> None:
    if figure is None:
        print(f"{case:50} not measured")
        return
    value = figure / 1e6 if unit == "M/s" else figure
    met = value >= target if unit == "M/s" else value <= target
    print(f"{case:50} {value:6.2f} {unit:21} target {target:<5} {'met' if met else 'MISSED'}")


def show_small_reads(kernel: Path, batch: Path) -> None:
    rates, reads, times = (Medians(kernel, key) for key in ("bytes_per_second", "iops", "p50_us"))
    batches = Medians(batch, "iops")
    single = max(batches.best(path=path) or 0.0 for path in ("naive", "staged"))
    for held in (True, False):
        print("with a Registration:" if held else "without one:")
        issued = {"path": "direct", "held": held}
        show_figure("  kernel, 512 B", reads.best(size=512, **issued), "M/s", 40)
        show(
            "  kernel, 4 KiB / ceiling",
            rates.best(size=4096, **issued),
            rates.best(path="copy"),
            0.85,
        )
        show_figure(
            "  kernel, 4 KiB one at a time", times.best(size=4096, teams=1, **issued), "us", 8
        )
        rate = batches.best(batch=65536, held=held)
        show_figure("  read_batch, 65536 of 4 KiB", rate, "M/s", 8)
        show("    / one pread and copy each", rate, single, 15, "M/s")
    bare, held_rate = (reads.best(size=512, path="direct", held=held) for held in (False, True))
    show("kernel, 512 B: without one / with one", bare, held_rate, 0.8, "M/s")
    bare, held_rate = (batches.best(batch=65536, held=held) for held in (False, True))
    show("read_batch: without one / with one", bare, held_rate, 0.8, "M/s")


def show_pipeline(file: Path) -> None:
    rates = Medians(file)
    solves = [row for row in rates.rows if row["suite"] == "pipeline"]
    large = {"suite": "pipeline", "size": max(row["size"] for row in solves)}
    for held in (False, True):
        ours = rates.best(path="auto", held=held, **large)
        case = f"solve, auto{' held' * held} / naive"
        show(case, ours, rates.best(path="naive", **large), 8)
        show(
            "  / naive with no overlap", ours, rates.best(path="naive", overlap="none", **large), 8
        )
    for row in solves:
        case = f"{row['path']} {row.get('registration', '')} overlap:{row.get('overlap', 'ring')}"
        if row.get("work") == "balanced":
            halves = row["io_seconds"], row["compute_seconds"]
            ratios = " and ".join(f"{row['seconds_to_solution'] / half:.2f}" for half in halves)
            print(f"balanced {case:41} {ratios} x reading and computing alone (target 1.15)")
        elif row["path"] == "auto" and "registration" not in row:
            used, own = (
                row["device_bytes"] / 2**20,
                (row["ring_bytes"] + row["vector_bytes"]) / 2**20,
            )
            case = f"device memory, matrix of {row['size'] >> 20} MiB"
            print(f"{case:50} {used:.0f} MiB; the ring and the vectors are {own:.0f}")
    fresh = rates.best(suite="read", residency="fresh")
    show("fresh managed memory / ceiling", fresh, rates.best(suite="ceiling"), 0.5)


def show_cache(rates: Medians) -> None:
    whole = max(row.get("capacity", 0) for row in rates.rows)
    for distribution, target in (("uniform", 0.7), ("zipf:1", 0.45)):
        rows = {"size": 512, "distribution": distribution}
        hits, plain = rates.best(capacity=whole, **rows), rates.best(path="resident", **rows)
        show(f"hits of 512 B, {distribution} / a plain View", hits, plain, target)
    for size in (512, 4096):
        rows = {"size": size, "distribution": "zipf:1"}
        others = [rates.best(path=path, **rows) or 0 for path in ("mapped", "direct")]
        eighth = rates.best(capacity=whole // 8, **rows)
        show(f"Zipf rows of {size} B, an eighth cached / no cache", eighth, max(others) or None, 3)
    rows = {"size": 4096, "distribution": "uniform"}
    misses, reader = rates.best(capacity=whole // 128, **rows), rates.best(path="direct", **rows)
    show("misses of 4 KiB / KernelReader", misses, reader, 0.7)


def show_graph(rates: Medians) -> None:
    for work in ("bfs", "components"):
        cached = rates.best(path="cached", form="rows", work=work)
        mapped = rates.best(path="mapped", work=work)
        show(f"{work}, a quarter cached / mapped in place", cached, mapped, 1)


def main() -> None:
    read, engine, random, kernel, batch, pipeline = (
        Path(sys.argv[1], f"{name}.json")
        for name in ("read", "engine", "random", "kernel", "batch", "pipeline")
    )
    if read.exists():
        show_reads(Medians(read.with_name("headline.json")), Medians(read))
    if Path(sys.argv[1], "segments.json").exists():
        show_segments(Path(sys.argv[1]))
    for name, cores in (("arrays", ""), ("arrays-4", ", 4 cores")):
        if (file := Path(sys.argv[1], f"{name}.json")).exists():
            show_arrays(file, cores)
    checkpoint, load = (Path(sys.argv[1], f"{name}.json") for name in ("checkpoint", "load"))
    if checkpoint.exists():
        show_checkpoint(checkpoint)
    for name, forms, stall in (
        ("blocks", ["blocks"], 1.5),
        ("particles", ["structs", "arrays"], 1.3),
    ):
        if (file := Path(sys.argv[1], f"{name}.json")).exists():
            show_codes(file, forms, stall)
    if (file := Path(sys.argv[1], "series.json")).exists():
        show_series(file)
    if load.exists():
        show_load(Medians(load))
    one, four = (Path(sys.argv[1], f"{name}-held.json") for name in ("one", "four"))
    if one.exists():
        rates = [Medians(file).best(suite="read") for file in (four, one)]
        show("four held controllers / one", rates[0], rates[1], 3.8)
    if engine.exists():
        show_engine(Medians(engine, "iops"), Medians(random, "iops"))
    if kernel.exists():
        show_small_reads(kernel, batch)
    if pipeline.exists():
        show_pipeline(pipeline)
    for name, show_suite in (("cache", show_cache), ("graph", show_graph)):
        if (file := Path(sys.argv[1], f"{name}.json")).exists():
            show_suite(Medians(file))


if __name__ == "__main__":
    main()
