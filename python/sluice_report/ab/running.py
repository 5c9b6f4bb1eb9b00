"""Runs the two builds, a process at a time, until there is a verdict or the time is up."""

from __future__ import annotations

import os
import random
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from ..compare.comparison import Event
from ..errors import InputError
from ..reader import read_run
from ..results import Run
from .judging import Trial

BUILDS = ("old", "new")
# The exit codes of 'sluice bench' for bad usage, and for a machine that lacks what it needs.
CANNOT_RUN = (2, 3)
LONGEST_OUTPUT = 4000
# The seconds that a stopped process gets to remove its scratch files.
GRACE = 2


class _Outcome(NamedTuple):
    # The exit code, or minus the number of the signal.
    status: int
    output: str
    result: Path


def run_trial(programs: list[str], options: list[str], threshold: float, deadline: float) -> Trial:
    """`programs` is [old, new], and `deadline` is a value of `time.monotonic`."""
    commands = {build: [_found(one), "bench", *options] for build, one in zip(BUILDS, programs)}
    trial = Trial(threshold)
    with tempfile.TemporaryDirectory(prefix="sluice-ab-") as folder:
        while trial.needs_pair(deadline - time.monotonic()):
            began = time.monotonic()
            outcomes = {}
            for build in random.sample(BUILDS, len(BUILDS)):
                try:
                    outcomes[build] = _run(commands[build], Path(folder, build), deadline)
                except subprocess.TimeoutExpired as late:
                    longest = trial.longest_pair
                    trial.stopped = f"The {build} build was stopped after {late.timeout:.1f} s"
                    trial.stopped += f"; a whole pair took at most {longest:.1f} s" * (longest > 0)
                    if late.timeout > 2 * longest:
                        # The build may have hung, so its earlier runs must not let it pass.
                        return trial
                    break
            if trial.stopped:
                break
            _add_pair(trial, outcomes, time.monotonic() - began)
    trial.end()
    return trial


def _found(program: str) -> str:
    path = shutil.which(program)
    if path is None:
        raise InputError(f"{program} is no program; name each build's bin/sluice")
    return path


def _run(command: list[str], result: Path, deadline: float) -> _Outcome:
    with open(result, "wb") as out, tempfile.TemporaryFile("w+", errors="replace") as messages:
        process = subprocess.Popen(
            [*command, "--benchmark_format=json"],
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=messages,
            start_new_session=True,
        )
        try:
            status = process.wait(deadline - time.monotonic())
        except BaseException:
            _stop(process)
            raise
        messages.seek(0)
        return _Outcome(status, messages.read()[-LONGEST_OUTPUT:].strip(), result)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Stops the process group, since the program may be a script that starts the benchmark."""
    os.killpg(process.pid, signal.SIGTERM)
    try:
        process.wait(GRACE)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _add_pair(trial: Trial, outcomes: dict[str, _Outcome], seconds: float) -> None:
    if all(outcome.status in CANNOT_RUN for outcome in outcomes.values()):
        cause = " ".join(outcomes["new"].output.splitlines()[-3:])
        raise InputError(f"neither build can run the experiment: {cause}")
    for build in BUILDS:
        if status := outcomes[build].status:
            how = f"exit code {status}" if status > 0 else signal.strsignal(-status)
            trial.events.append(
                Event("crashed", f"the {build} build ({how})", outcomes[build].output)
            )
    if not trial.events:
        old, new = (_result_of(build, outcomes[build]) for build in BUILDS)
        trial.add(old, new, seconds)


def _result_of(build: str, outcome: _Outcome) -> Run:
    try:
        return read_run(str(outcome.result))
    except InputError as error:
        cause = str(error).removeprefix(f"{outcome.result}: ")
        raise InputError(f"the output of the {build} build {cause}") from None
