"""Cold `direct` reads into host memory, against fio at its best, on one file of 2 GiB or more.

Usage: python3 ci/against_fio.py FILE [SLUICE]

A shared disk's speed drifts, so the two take turns and the figure is the median of the pairs.
"""

import itertools
import json
import statistics
import subprocess
import sys
from typing import Any

PAIRS = 15
SIZE = "2G"


def json_of(*command: str) -> Any:
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def fio_rate(file: str, block: str, depth: int) -> float:
    # fio takes a colon to separate file names.
    name = file.replace(":", "\\:")
    job = f"--name=cold --readonly --rw=read --direct=1 --ioengine=io_uring --size={SIZE}".split()
    tuning = [f"--bs={block}", f"--iodepth={depth}", "--fixedbufs", "--registerfiles"]
    report = json_of("fio", *job, *tuning, f"--filename={name}", "--output-format=json")
    return float(report["jobs"][0]["read"]["bw_bytes"])


def sluice_rate(file: str, program: str) -> float:
    row = f"--suite read --path direct --space host --cache cold --size {SIZE} --duration 0.01"
    report = json_of(program, "bench", *row.split(), "--benchmark_format=json", "--", file)
    return float(report["benchmarks"][0]["bytes_per_second"])


def main() -> None:
    if not 2 <= len(sys.argv) <= 3:
        sys.exit(__doc__)
    file, program = [*sys.argv[1:], "build/bin/sluice"][:2]
    settings = itertools.product(("128k", "512k", "1M", "4M"), (8, 32, 128))
    block, depth = max(
        settings, key=lambda setting: statistics.median(fio_rate(file, *setting) for _ in range(3))
    )
    ours, theirs = [], []
    for pair in range(PAIRS):
        if pair % 2:
            ours.append(sluice_rate(file, program))
        theirs.append(fio_rate(file, block, depth))
        if not pair % 2:
            ours.append(sluice_rate(file, program))
    ratios = sorted(a / b for a, b in zip(ours, theirs))
    print(f"fio at {block} x {depth}: {statistics.median(theirs) / 1e9:.2f} GB/s")
    print(f"sluice direct: {statistics.median(ours) / 1e9:.2f} GB/s")
    print(f"ratio: {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})")


if __name__ == "__main__":
    main()
