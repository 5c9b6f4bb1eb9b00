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
from ..errors import Refusal
from ..reader import read_run
from ..results import Run
from .judging import Trial

BUILDS = ("old", "new")
# The exit codes of 'sluice bench' for bad usage, and for a machine that lacks what it needs.
REFUSALS = (2, 3)
LONGEST_OUTPUT = 4000
# In seconds: what a process gets to remove its scratch files.
GRACE = 2


class _Ending(NamedTuple):
    # Negative for a signal.
    status: int
    output: str
    result: Path


def run_trial(programs: list[str], options: list[str], threshold: float, deadline: float) -> Trial:
    """`programs` are the old and the new one, and `deadline` is by `time.monotonic`."""
    commands = {build: [_found(one), "bench", *options] for build, one in zip(BUILDS, programs)}
    trial = Trial(threshold)
    with tempfile.TemporaryDirectory(prefix="sluice-ab-") as folder:
        while trial.needs_pair(deadline - time.monotonic()):
            began = time.monotonic()
            endings = {}
            for build in random.sample(BUILDS, len(BUILDS)):
                try:
                    endings[build] = _run(commands[build], Path(folder, build), deadline)
                except subprocess.TimeoutExpired as late:
                    longest = trial.longest_pair
                    trial.stopped = f"The {build} build was stopped after {late.timeout:.1f} s"
                    trial.stopped += f"; a whole pair took at most {longest:.1f} s" * (longest > 0)
                    if late.timeout > 2 * longest:
                        # It may have hung, and then its earlier runs must not let it pass.
                        return trial
                    break
            if trial.stopped:
                break
            _add_pair(trial, endings, time.monotonic() - began)
    trial.end()
    return trial


def _found(program: str) -> str:
    path = shutil.which(program)
    if path is None:
        raise Refusal(f"{program} is no program; name each build's bin/sluice")
    return path


def _run(command: list[str], result: Path, deadline: float) -> _Ending:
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
        return _Ending(status, messages.read()[-LONGEST_OUTPUT:].strip(), result)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """With its children, since the program may be a script that starts the benchmark."""
    os.killpg(process.pid, signal.SIGTERM)
    try:
        process.wait(GRACE)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _add_pair(trial: Trial, endings: dict[str, _Ending], seconds: float) -> None:
    if all(ending.status in REFUSALS for ending in endings.values()):
        cause = " ".join(endings["new"].output.splitlines()[-3:])
        raise Refusal(f"neither build can run the experiment: {cause}")
    for build in BUILDS:
        if status := endings[build].status:
            how = f"exit code {status}" if status > 0 else signal.strsignal(-status)
            trial.events.append(
                Event("crashed", f"the {build} build ({how})", endings[build].output)
            )
    if not trial.events:
        old, new = (_result_of(build, endings[build]) for build in BUILDS)
        trial.add(old, new, seconds)


def _result_of(build: str, ending: _Ending) -> Run:
    try:
        return read_run(str(ending.result))
    except Refusal as refusal:
        cause = str(refusal).removeprefix(f"{ending.result}: ")
        raise Refusal(f"the output of the {build} build {cause}") from None
