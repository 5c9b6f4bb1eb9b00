"""Runs the two builds, a process at a time, until there is a verdict or the time is up."""

from __future__ import annotations

import contextlib
import os
import random
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..compare.comparison import Event, Verdict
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
                    trial.may_have_hung = late.timeout > 2 * longest
                    break
            if trial.stopped:
                break
            _add_pair(trial, outcomes, time.monotonic() - began)
    # The earlier runs of a build that hangs must not let it pass.
    if not trial.may_have_hung:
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
        raise InputError(f"neither build can run the experiment: {_why_not(outcomes['new'])}")
    for build in BUILDS:
        if status := outcomes[build].status:
            how = f"exit code {status}" if status > 0 else signal.strsignal(-status)
            trial.events.append(
                Event("crashed", f"the {build} build ({how})", outcomes[build].output)
            )
    if trial.verdict is not Verdict.FAIL:
        old, new = (_result_of(build, outcomes[build]) for build in BUILDS)
        trial.add(old, new, seconds)


def _why_not(outcome: _Outcome) -> str:
    causes = [" ".join(outcome.output.splitlines()[-3:])]
    # After bad usage there is no result.
    with contextlib.suppress(InputError):
        omissions = read_run(str(outcome.result)).unavailable
        causes += dict.fromkeys(each.reason for each in omissions)
    return "; ".join(causes)


def _result_of(build: str, outcome: _Outcome) -> Run:
    try:
        return replace(read_run(str(outcome.result)), file=f"the {build} build")
    except InputError as error:
        cause = str(error).removeprefix(f"{outcome.result}: ")
        raise InputError(f"the output of the {build} build {cause}") from None
