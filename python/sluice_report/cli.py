"""The command line and the exit codes."""

from __future__ import annotations

import argparse
import contextlib
import errno
import gc
import importlib
import math
import os
import shutil
import subprocess
import sys
import time
from typing import Any

from .compare.comparison import Verdict, compare
from .compare.output import comparison_json, comparison_text
from .errors import InputError
from .plot_options import plot_options_of
from .process import MESSAGES, OUTPUT, prepare_process, print_line
from .reader import read_run
from .text import printable
from .traces import read_trace

DONE, FAILED, NO_ANSWER, UNAVAILABLE, INCONCLUSIVE = 0, 1, 2, 3, 4
AB_SECONDS, AB_THRESHOLD, COMPARE_THRESHOLD = 60, 5.0, 10.0
VERDICT_CODES = {Verdict.PASS: DONE, Verdict.FAIL: FAILED, Verdict.INCONCLUSIVE: INCONCLUSIVE}


def main() -> int:
    """Runs the program. The launcher handles every exception that is not caught here."""
    prepare_process()
    words = sys.argv[1:]
    own = words.index("--") if words[:1] in (["run"], ["ab"]) and "--" in words else len(words)
    arguments = _parser().parse_args(words[:own], argparse.Namespace(for_bench=words[own + 1 :]))
    try:
        return int(arguments.handler(arguments))
    except InputError as error:
        _say(str(error))
        return NO_ANSWER
    except OSError as error:
        _say(str(error))
        # From `compare` or `ab`, FAILED would be read as a regression.
        is_gate = arguments.command in ("compare", "ab")
        return NO_ANSWER if is_gate or error.errno == errno.ENOMEM else FAILED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sluice-report", description="Draw and compare the results of 'sluice bench'."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    plot = commands.add_parser("plot", help="write figures, tables and one HTML page")
    plot.add_argument("results", nargs="+", metavar="RESULT.json", help="shown side by side")
    plot.set_defaults(handler=_plot)

    run = commands.add_parser("run", help="run an experiment, and plot its result")
    run.add_argument("experiment", metavar="EXPERIMENT.toml")
    run.epilog = "Words after -- go to 'sluice bench'."
    run.set_defaults(handler=_run)

    timeline = commands.add_parser("timeline", help="draw a trace from SLUICE_TRACE")
    timeline.add_argument("trace", metavar="TRACE.json")
    timeline.set_defaults(handler=_timeline)

    portability = commands.add_parser("portability", help="each path's efficiency on each platform")
    portability.add_argument("results", nargs="+", metavar="RESULT.json")
    portability.add_argument("--out", metavar="DIR", help="for the CSV, the LaTeX and the figures")
    portability.set_defaults(handler=_portability)

    for command in (plot, run, timeline):
        command.add_argument("--out", required=True, metavar="DIR", help="made if it is missing")
    for command in (plot, run, portability):
        command.add_argument("--rows", metavar="REGEX", help="only the rows whose names match")
        command.add_argument("--label", action="append", help="a result's name; once for each")
        command.add_argument("--xlabel", metavar="TEXT", help="of the horizontal axis")
        command.add_argument("--ylabel", metavar="TEXT", help="of the vertical axis")
    for command in (plot, run):
        command.add_argument("--x", metavar="PART[,PART]", help="of the names; two give a heat map")
        command.add_argument("--series", metavar="PART|run", help="what tells curves apart")
        command.add_argument("--normalize", metavar="ceiling|PART:VALUE", help="what to divide by")
        command.add_argument("--log", metavar="x|y|xy|none", help="the logarithmic axes")
    for command in (plot, run, portability, timeline):
        command.add_argument("--title", metavar="TEXT", help="of every figure; '' for none")
        command.add_argument("--caption", metavar="TEXT", help="under every figure; '' for none")
        command.add_argument("--width", metavar="column|page|INCHES")
        command.add_argument("--height", metavar="INCHES")
    _add_gates(commands)
    return parser


def _add_gates(commands: Any) -> None:
    codes = "Exit codes: 0 pass; 1 fail; 2 no comparison was made; 4 inconclusive"
    files = commands.add_parser(
        "compare", help="exit with 1 if NEW is worse than OLD, or 4 if that is inconclusive"
    )
    files.epilog = (
        f"{codes}: a row is worse by more than the threshold, and the runs are too noisy to "
        "clear it."
    )
    files.add_argument("old", metavar="OLD.json")
    files.add_argument("new", metavar="NEW.json")
    files.set_defaults(handler=_compare)

    builds = commands.add_parser("ab", help="run two builds in turns, and judge the new one")
    builds.epilog = f"Words after -- go to 'sluice bench'. {codes}: the time ran out."
    builds.add_argument("old", metavar="OLD_PROGRAM")
    builds.add_argument("new", metavar="NEW_PROGRAM")
    builds.add_argument("--experiment", required=True, metavar="FILE.toml")
    builds.add_argument(
        "--time", type=float, default=AB_SECONDS, metavar="SECONDS", help=f"default: {AB_SECONDS}"
    )
    builds.set_defaults(handler=_ab)

    for gate, usual, meaning in (
        (files, COMPARE_THRESHOLD, "by how much a rate may fall, or a p99 rise"),
        (builds, AB_THRESHOLD, "the fall of a rate that is to be caught"),
    ):
        text = f"{meaning} (default: {usual:g})"
        gate.add_argument("--threshold", type=_percent, default=usual, metavar="PERCENT", help=text)
        gate.add_argument("--json", action="store_true", help="print one JSON object")


def _percent(text: str) -> float:
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage; write it like 10 or 2.5")
    return value


def _compare(arguments: argparse.Namespace) -> int:
    # The rows have no reference cycles, and garbage collection takes a third of the time on a large
    # file.
    gc.disable()
    comparison = compare(read_run(arguments.old), read_run(arguments.new), arguments.threshold)
    print_line(OUTPUT, (comparison_json if arguments.json else comparison_text)(comparison))
    return VERDICT_CODES[comparison.verdict]


def _ab(arguments: argparse.Namespace) -> int:
    deadline = time.monotonic() + arguments.time
    if not 0 < arguments.threshold < 100 or not 0 < arguments.time < math.inf:
        raise InputError("ab takes a --threshold between 0 and 100, and a --time above 0")
    if not _can_load(".ab.judging", "ab", ["scipy"]):
        return UNAVAILABLE
    from .ab.output import trial_json, trial_text
    from .ab.running import run_trial

    options = [f"--experiment={arguments.experiment}", *arguments.for_bench]
    trial = run_trial([arguments.old, arguments.new], options, arguments.threshold, deadline)
    print_line(OUTPUT, (trial_json if arguments.json else trial_text)(trial))
    return VERDICT_CODES[trial.verdict]


def _portability(arguments: argparse.Namespace) -> int:
    runs = [read_run(file) for file in arguments.results]
    options = plot_options_of(vars(arguments))
    if not _can_draw():
        return UNAVAILABLE
    from .portability.report import write_portability

    text, notices = write_portability(runs, arguments.out, options)
    print_line(OUTPUT, text)
    return _done(notices)


def _plot(arguments: argparse.Namespace) -> int:
    runs = [read_run(file) for file in arguments.results]
    options = plot_options_of(vars(arguments), runs)
    if not _can_draw():
        return UNAVAILABLE
    from .plot.report import write_report

    return _done(write_report(runs, arguments.out, options))


def _run(arguments: argparse.Namespace) -> int:
    # Check the plot options before the benchmark, which may take long.
    plot_options_of(vars(arguments))
    if not _can_draw():
        return UNAVAILABLE
    from .plot.folder import prepare_folder

    places = [os.path.dirname(os.path.realpath(sys.argv[0])), *os.get_exec_path()]
    program = shutil.which("sluice", path=os.pathsep.join(places))
    if program is None:
        raise InputError("the program sluice is neither beside this one nor on PATH")
    result = prepare_folder(arguments.out) / "results.json"
    if result.exists() and result.stat().st_size > 0:
        # Only an earlier result may be replaced.
        read_run(str(result))
    # A run that fails or is interrupted must leave the earlier report its data.
    pending = result.with_name("results-new.json")
    options = [f"--experiment={arguments.experiment}", f"--out={pending}", *arguments.for_bench]
    if status := subprocess.call([program, "bench", *options]):
        return status if status > 0 else 128 - status
    arguments.results = [str(pending.replace(result))]
    try:
        return _plot(arguments)
    except InputError as error:
        raise InputError(
            f"{error}. The result is saved: draw it with 'sluice-report plot {result}', "
            "whose options override those of the experiment"
        ) from None


def _timeline(arguments: argparse.Namespace) -> int:
    options = plot_options_of(vars(arguments))
    gc.disable()
    trace = read_trace(arguments.trace)
    if not _can_draw():
        return UNAVAILABLE
    from .plot.timeline import write_timeline

    return _done(write_timeline(trace, arguments.trace, arguments.out, options))


def _can_draw() -> bool:
    return _can_load(".plot.report", "drawing", ["matplotlib", "scipy"])


def _can_load(module: str, work: str, libraries: list[str]) -> bool:
    """Imports `module` on demand, so that `compare` starts quickly and needs no `libraries`."""
    try:
        importlib.import_module(module, __package__)
    except ImportError as error:
        packages = " and ".join(f"python3-{name}" for name in libraries)
        _say(
            f"{work} needs {' and '.join(libraries)} in {sys.executable}, which fails ({error}); "
            f"if that is missing, install {packages}"
        )
        return False
    return True


def _done(messages: list[str]) -> int:
    for message in messages:
        _say(message)
    return DONE


def _say(message: str) -> None:
    # The exit code must not depend on whether standard error can be written.
    with contextlib.suppress(OSError):
        print_line(MESSAGES, f"sluice-report: {printable(message)}")
