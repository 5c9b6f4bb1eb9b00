"""Cold `direct` reads and durable writes of host memory, against fio at its best.

Usage: python3 bench/compare/against_fio.py DIRECTORY [SLUICE]

Both work on one scratch file of 2 GiB in that directory, and together write about 150 GiB to it.
fio registers up to 512 MiB of buffers, which takes root or that much 'ulimit -l'.
A shared disk's speed drifts, so the two take turns and the figure is the median of the pairs.
"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from typing import Any

PAIRS = 15
MIB = 1 << 20
SIZE = 2048 * MIB
QUEUED = [
    f"--ioengine=io_uring --direct=1 --fixedbufs --registerfiles --bs={block} --iodepth={depth}"
    for block, depth in itertools.product(("128k", "512k", "1M", "4M"), (8, 32, 128))
]


@dataclass
class Job:
    title: str
    direction: str
    sluice_options: str
    fio_options: str
    fio_settings: list[str]


JOBS = [
    Job("cold reads", "read", "--cache cold", "--readonly", QUEUED),
    Job(
        "durable writes",
        "write",
        "--sync data --overwrite",
        "--end_fsync=1 --overwrite=1",
        [*QUEUED, "--ioengine=psync --bs=1M"],
    ),
]


def json_of(*command: str) -> Any:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed: {done.stderr.strip()}")
    return json.loads(done.stdout)


def fio_rate(file: str, job: Job, setting: str) -> float:
    # fio takes a colon to separate file names.
    name = file.replace(":", "\\:")
    words = f"--name=peer --rw={job.direction} --size={SIZE} {job.fio_options} {setting}".split()
    report = json_of("fio", *words, f"--filename={name}", "--output-format=json")
    return float(report["jobs"][0][job.direction]["bw_bytes"])


def sluice_rate(file: str, job: Job, program: str) -> float:
    row = f"--suite {job.direction} --path direct --space host --size {SIZE} {job.sluice_options}"
    report = json_of(
        program, "bench", *row.split(), "--duration", "0.01", "--benchmark_format=json", "--", file
    )
    return float(report["benchmarks"][0]["bytes_per_second"])


def compare(file: str, job: Job, program: str) -> None:
    best = max(
        job.fio_settings,
        key=lambda setting: statistics.median(fio_rate(file, job, setting) for _ in range(3)),
    )
    ours, theirs = [], []
    for pair in range(PAIRS):
        if pair % 2:
            ours.append(sluice_rate(file, job, program))
        theirs.append(fio_rate(file, job, best))
        if not pair % 2:
            ours.append(sluice_rate(file, job, program))
    ratios = sorted(a / b for a, b in zip(ours, theirs))
    print(job.title)
    print(f"  fio {best}: {statistics.median(theirs) / 1e9:.2f} GB/s")
    print(f"  sluice direct: {statistics.median(ours) / 1e9:.2f} GB/s")
    print(f"  ratio: {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})")


def main() -> None:
    if not 2 <= len(sys.argv) <= 3 or not os.path.isdir(sys.argv[1]):
        sys.exit(__doc__)
    directory, program = [*sys.argv[1:], "build/bin/sluice"][:2]
    with tempfile.NamedTemporaryFile(dir=directory, prefix="sluice-against-fio-") as scratch:
        for _ in range(SIZE // MIB):
            scratch.write(os.urandom(MIB))
        scratch.flush()
        os.fsync(scratch.fileno())
        for job in JOBS:
            compare(scratch.name, job, program)


if __name__ == "__main__":
    main()
