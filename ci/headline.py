"""Prints the headline ratios of a result file from ci/gpu-check, each beside its target."""

import json
import sys
from pathlib import Path
from typing import Any, Optional

Row = dict[str, Any]
LARGE = 2 << 30


class Medians:
    def __init__(self, file: Path) -> None:
        rows = json.loads(file.read_bytes())["benchmarks"]
        self.rows: list[Row] = [row for row in rows if row.get("aggregate_name") == "median"]

    def best(self, **parts: object) -> Optional[float]:
        """The highest rate among the rows with these parts. `held` and `call` must be asked for."""
        wanted: dict[str, object] = {"held": False, "call": None, **parts}
        rates = [
            float(row["bytes_per_second"])
            for row in self.rows
            if all(
                {**row, "held": row.get("registration") == "held"}.get(key) == value
                for key, value in wanted.items()
            )
        ]
        return max(rates, default=None)


def show(case: str, ours: Optional[float], theirs: Optional[float], target: float) -> None:
    if ours is None or theirs is None:
        print(f"{case:50} not measured")
        return
    verdict = "met" if ours / theirs >= target else "MISSED"
    rates = f"{ours / 1e9:6.2f} / {theirs / 1e9:5.2f} GB/s"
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


def main() -> None:
    medians = Medians(Path(sys.argv[1]))
    gpu = next(row["space"] for row in medians.rows if row["suite"] == "ceiling")

    def warm(path: str, held: bool = False) -> Optional[float]:
        return medians.best(path=path, space=gpu, cache="warm", size=LARGE, held=held)

    def cold(path: str, space: str) -> Optional[float]:
        return medians.best(path=path, space=space, cache="cold")

    show("warm auto / ceiling", warm("auto"), warm("copy"), 0.95)
    show("warm auto / cuFile at its best", warm("auto"), warm("cufile"), 1.15)
    show("warm auto / naive", warm("auto"), warm("naive"), 10)
    show("warm mapped, held / ceiling", warm("mapped", held=True), warm("copy"), 0.98)
    for held in (False, True):
        show_worst_size(medians, gpu, held)
    show("cold auto / cuFile at its best", cold("auto", gpu), cold("cufile", gpu), 1.2)
    show("  or / cold direct into host", cold("auto", gpu), cold("direct", "host"), 0.95)


if __name__ == "__main__":
    main()
