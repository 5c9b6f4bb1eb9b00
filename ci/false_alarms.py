"""Measures how often the gates fail a build against itself, and catch a planted slowdown.

Usage: python3 ci/false_alarms.py record FOLDER SECONDS PROGRAM EXPERIMENT.toml [-- OPTIONS]
       python3 ci/false_alarms.py count FOLDER...

`record` runs 'sluice-report ab PROGRAM PROGRAM' until SECONDS have passed, and keeps each verdict
and each run. `count` prints those live verdicts. It then replays the runs to the code of `ab` and
`compare`, with their recorded times and with the order in each pair drawn again. A planted slowdown
scales one row's rates in the new build. No run serves two trials in one line of the table.
"""

import argparse
import json
import random
import shlex
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

PACKAGES = Path(__file__).resolve().parents[1] / "python"
sys.path.insert(0, str(PACKAGES))

from sluice_report.ab.judging import Trial  # noqa: E402
from sluice_report.cli import AB_SECONDS, AB_THRESHOLD, COMPARE_THRESHOLD  # noqa: E402
from sluice_report.compare.comparison import Verdict, compare  # noqa: E402
from sluice_report.reader import read_run  # noqa: E402
from sluice_report.results import Run  # noqa: E402

REPORT = f"import sys; sys.path[0] = {str(PACKAGES)!r}; from sluice_report.cli import main; "
REPORT += "sys.exit(main())"
# The seconds that `ab` spends on importing SciPy.
START_UP = 1
# The old run, the new one, and the seconds of both.
Pair = tuple[Run, Run, float]


def record_trial(folder: Path, program: str, options: list[str]) -> None:
    """Gives `ab` a script that runs the program and keeps a copy of each complete result."""
    folder.mkdir(parents=True)
    script, runs = folder / "program", shlex.quote(str(folder.resolve()))
    script.write_text(
        "#!/bin/bash\nset -e -o pipefail\nbegan=${EPOCHREALTIME/[.,]}\n"
        f'{shlex.quote(program)} "$@" | tee {runs}/partial\n'
        f"mv {runs}/partial {runs}/$began-${{EPOCHREALTIME/[.,]}}.run\n"
    )
    script.chmod(0o755)
    command = [sys.executable, "-c", REPORT, "ab", str(script), str(script), "--json", *options]
    verdict = subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout
    if not verdict:
        sys.exit("ab gave no verdict")
    (folder / "verdict.json").write_bytes(verdict)


def record(folder: Path, seconds: float, program: str, options: list[str]) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        record_trial(folder / str(time.time_ns()), program, options)


def live_verdicts(folder: Path) -> Iterator[Verdict]:
    for file in folder.glob("*/verdict.json"):
        yield Verdict(json.loads(file.read_bytes())["verdict"])


def pairs_in(folder: Path) -> Iterator[Pair]:
    rng = random.Random(0)
    for trial in sorted(folder.iterdir()):
        runs = sorted(trial.glob("*.run"))
        for first, second in zip(runs[::2], runs[1::2]):
            microseconds = int(second.stem.split("-")[1]) - int(first.stem.split("-")[0])
            old, new = (read_run(str(file)) for file in rng.sample([first, second], 2))
            yield old, new, microseconds / 1e6


def slowed(run: Run, turn: int, percent: float) -> Run:
    row = run.rows[sorted(run.rows)[turn % len(run.rows)]]
    rates = [rate * (1 - percent / 100) for rate in row.samples[row.rate]]
    slow = replace(row, samples={**row.samples, row.rate: rates})
    return replace(run, rows={**run.rows, row.name: slow})


def ab_verdicts(folder: Path, percent: float) -> Iterator[Verdict]:
    trial, turn, left = Trial(AB_THRESHOLD), 0, float(AB_SECONDS - START_UP)
    for old, new, seconds in pairs_in(folder):
        left -= seconds
        if left >= 0:
            trial.add(old, slowed(new, turn, percent), seconds)
        if not trial.needs_pair(left):
            trial.end()
            yield trial.verdict
            trial, turn, left = Trial(AB_THRESHOLD), turn + 1, AB_SECONDS - START_UP


def compare_verdicts(folder: Path, percent: float) -> Iterator[Verdict]:
    for turn, (old, new, _) in enumerate(pairs_in(folder)):
        yield compare(old, slowed(new, turn, percent), COMPARE_THRESHOLD).verdict


def print_counts(folder: Path, gate: str, percent: int, verdicts: Iterable[Verdict]) -> None:
    seen = Counter(verdicts)
    counts = "{:6}{:6}{:14}".format(*(seen[verdict] for verdict in Verdict))
    print(f"{folder.name:24}{gate:18}{percent:7} %{counts}")


def count(folders: list[Path]) -> None:
    print(f"{'runs':24}{'gate':18}{'slowdown':>9}{'pass':>6}{'fail':>6}{'inconclusive':>14}")
    for folder in folders:
        print_counts(folder, "ab, live", 0, live_verdicts(folder))
        for gate, verdicts, planted in (("ab", ab_verdicts, 5), ("compare", compare_verdicts, 20)):
            for percent in (0, planted):
                print_counts(folder, f"{gate}, replayed", percent, verdicts(folder, percent))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__.partition("Usage: ")[2])
    commands = parser.add_subparsers(dest="command", required=True, prog=parser.prog)
    recording = commands.add_parser("record")
    for name, kind in (("folder", Path), ("seconds", float), ("program", str), ("experiment", str)):
        recording.add_argument(name, type=kind)
    recording.add_argument("options", nargs="*", help="for 'sluice bench', after --")
    commands.add_parser("count").add_argument("folders", nargs="+", type=Path)
    given = parser.parse_args()
    if given.command == "record":
        options = ["--experiment", given.experiment, "--", *given.options]
        record(given.folder, given.seconds, given.program, options)
    elif missing := [folder for folder in given.folders if not any(live_verdicts(folder))]:
        sys.exit(f"{missing[0]} holds no recorded trial")
    else:
        count(given.folders)


if __name__ == "__main__":
    main()
