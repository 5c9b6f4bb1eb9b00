"""Measures how often `sluice-report compare` fails two runs of one build.

Usage: python3 ci/false_alarms.py run FOLDER [PAIRS]   makes the runs (default: 20 pairs a case)
       python3 ci/false_alarms.py count FOLDER         compares them; they may come from elsewhere

FOLDER has a folder of result files for each case. In the order of their names, the first two make a
pair, then the next two: no run is used twice. SLUICE_BIN names the folder of the programs,
SLUICE_SPACE the space, and SLUICE_CASES the cases to run, with commas between them.
"Alarms" counts the pairs that fail (exit code 1), and "inconclusive" those with exit code 4.
"Caught" counts the pairs that fail once one row of the second run is made 15 % slower.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

PROGRAMS = Path(os.environ.get("SLUICE_BIN", Path(__file__).resolve().parents[1] / "build" / "bin"))
SPACE = os.environ.get("SLUICE_SPACE", "host")
COMMON = f"--space {SPACE} --benchmark_filter=-call:first"
CASES = {
    "read-1": "--file-size 16M --size 1M --duration 0.005",
    "read-5": "--file-size 16M --suite read --cache warm --size 16k,256k,4M --path naive,staged "
    "--duration 0.005 --repetitions 5 --benchmark_enable_random_interleaving",
    "latency-1": "--file-size 16M --suite latency --cache warm --path auto,naive,staged "
    "--registration each --depth 1,4 --duration 0.02",
    "emulated-3": "emulated:. --file-size 16M --suite latency,engine --cache warm --path direct "
    "--depth 1,32 --duration 0.01 --repetitions 3",
    "precise": "--file-size 256M --suite read --cache warm --size 256k,4M --path naive,auto "
    "--registration each --duration 0.01 --precision 2 --precision-limit 1.5",
}
CHOSEN = os.environ.get("SLUICE_CASES", ",".join(CASES)).split(",")
SLOWDOWN = 0.15


def make_runs(folder: Path, pairs: int) -> None:
    for case in CHOSEN:
        (folder / case).mkdir(parents=True)
    # In rounds, so that other runs pass between the two of a pair.
    for number in range(2 * pairs):
        for case in CHOSEN:
            words = [*CASES[case].split(), *COMMON.split(), "--out", f"{case}/{number:04}.json"]
            run = subprocess.run(
                [PROGRAMS.resolve() / "sluice", "bench", *words], cwd=folder, capture_output=True
            )
            if run.returncode != 0:
                sys.exit(run.stderr.decode(errors="replace"))


def compare(old: Path, new: Path, *options: str) -> Any:
    command = [str(PROGRAMS / "sluice-report"), "compare", str(old), str(new), "--json", *options]
    run = subprocess.run(command, stdout=subprocess.PIPE)
    if not run.stdout:
        sys.exit(run.returncode)
    return json.loads(run.stdout)


def catches_a_slowdown(old: Path, new: Path, turn: int) -> bool:
    result = json.loads(new.read_bytes())
    names = list(dict.fromkeys(row["run_name"] for row in result["benchmarks"]))
    slowed = names[turn % len(names)]
    for row in result["benchmarks"]:
        if row["run_name"] == slowed:
            row.update({key: row[key] * (1 - SLOWDOWN) for key in ("bytes_per_second", "iops")})
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(result, file)
        file.flush()
        return any(change["name"] == slowed for change in compare(old, Path(file.name))["worse"])


def count_alarms(folder: Path) -> None:
    cases = sorted({file.parent for file in folder.glob("*/*.json")})
    if not cases:
        sys.exit(f"{folder} has no folders of result files")
    print(f"{'case':14}pairs  alarms  inconclusive  caught  median noise of a rate  mean load")
    for case in cases:
        files = sorted(case.glob("*.json"))
        pairs = list(zip(files[::2], files[1::2]))
        verdicts = [compare(old, new) for old, new in pairs]
        alarms = sum(verdict["verdict"] == "fail" for verdict in verdicts)
        inconclusive = sum(verdict["verdict"] == "inconclusive" for verdict in verdicts)
        # The price of few alarms: how large a fall would not have failed.
        listings = (compare(old, new, "--threshold=0") for old, new in pairs)
        falls = [change for each in listings for change in each["within_noise"] + each["worse"]]
        noises = [change["noise_percent"] for change in falls if change["figure"] != "p99_us"]
        noise = f"{statistics.median(noises):.0f}%" if noises else "-"
        loads = (json.loads(file.read_bytes())["context"]["load_avg"][0] for file in files)
        caught = sum(catches_a_slowdown(*pair, turn) for turn, pair in enumerate(pairs))
        counts = f"{len(verdicts):5}{alarms:8}{inconclusive:14}{caught:8}"
        print(f"{case.name:14}{counts}{noise:>24}{statistics.mean(loads):11.1f}")


def main() -> None:
    words = sys.argv[1:]
    if words[:1] == ["run"] and len(words) in (2, 3) and all(map(str.isdecimal, words[2:])):
        folder = Path(words[1])
        if any((folder / case).exists() for case in CASES):
            sys.exit(f"{folder} holds runs already")
        make_runs(folder, int(words[2]) if words[2:] else 20)
    elif words[:1] == ["count"] and len(words) == 2:
        count_alarms(Path(words[1]))
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main()
