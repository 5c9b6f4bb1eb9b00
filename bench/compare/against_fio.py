"""Cold `direct` reads, durable writes and mixes of host memory, against fio at its best.

Usage: python3 bench/compare/against_fio.py DIRECTORY [SLUICE [JOB]]

Both work on one scratch file of 2 GiB in that directory, and together write about 150 GiB to it.
fio registers up to 512 MiB of buffers, which takes root or that much 'ulimit -l'.
JOB is read, write or mixed; without it, all run.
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
THREADS = min(len(os.sched_getaffinity(0)), 16)
WHOLE = f"--path direct --size {SIZE} --duration 0.01"
QUEUED = [
    f"--ioengine=io_uring --direct=1 --fixedbufs --registerfiles --bs={block} --iodepth={depth}"
    for block, depth in itertools.product(("128k", "512k", "1M", "4M"), (8, 32, 128))
]


@dataclass
class Job:
    title: str
    suite: str
    sluice_options: str
    fio_options: str
    fio_settings: list[str]


def mix(size: str, path: str, cache: str, fio_way: str) -> Job:
    return Job(
        f"70 % reads and 30 % writes of {size}, {cache}, from {THREADS} threads",
        "mixed",
        f"--path {path} --cache {cache} --size {size} --read-share 70 --threads {THREADS} "
        "--duration 0.5 --overwrite",
        f"--rw=randrw --rwmixread=70 --bs={size} --numjobs={THREADS} --thread --group_reporting "
        f"--norandommap --randrepeat=0 --invalidate=0 {fio_way} --time_based --runtime=500ms",
        ["--ioengine=psync", "--ioengine=psync --fadvise_hint=0"],
    )


JOBS = [
    Job("cold reads", "read", f"{WHOLE} --cache cold", "--rw=read --readonly", QUEUED),
    Job(
        "durable writes",
        "write",
        f"{WHOLE} --sync data --overwrite",
        "--rw=write --end_fsync=1 --overwrite=1",
        [*QUEUED, "--ioengine=psync --bs=1M"],
    ),
    mix("4k", "auto", "warm", "--pre_read=1"),
    mix("256k", "auto", "warm", "--pre_read=1"),
    mix("4k", "direct", "cold", "--direct=1"),
]


def json_of(*command: str) -> Any:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed: {done.stderr.strip()}")
    return json.loads(done.stdout)


def fio_rate(file: str, job: Job, setting: str) -> float:
    # fio treats a colon as a separator of file names.
    name = file.replace(":", "\\:")
    words = f"--name=peer --size={SIZE} {job.fio_options} {setting}".split()
    report = json_of("fio", *words, f"--filename={name}", "--output-format=json")
    return sum(float(report["jobs"][0][direction]["bw_bytes"]) for direction in ("read", "write"))


def sluice_rate(file: str, job: Job, program: str) -> float:
    row = f"--suite {job.suite} --space host {job.sluice_options}"
    report = json_of(program, "bench", *row.split(), "--benchmark_format=json", "--", file)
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
    print(f"  sluice: {statistics.median(ours) / 1e9:.2f} GB/s")
    print(f"  ratio: {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})")


def main() -> None:
    jobs = [job for job in JOBS if sys.argv[3:] in ([], [job.suite])]
    if len(sys.argv) < 2 or not jobs or not os.path.isdir(sys.argv[1]):
        sys.exit(__doc__)
    directory, program = [*sys.argv[1:], "build/bin/sluice"][:2]
    with tempfile.NamedTemporaryFile(dir=directory, prefix="sluice-against-fio-") as scratch:
        for _ in range(SIZE // MIB):
            scratch.write(os.urandom(MIB))
        scratch.flush()
        os.fsync(scratch.fileno())
        for job in jobs:
            compare(scratch.name, job, program)


if __name__ == "__main__":
    main()
