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

from .compare.comparison import Verdict, compare
from .compare.output import comparison_json, comparison_text
from .errors import Refusal
from .process import MESSAGES, OUTPUT, prepare_process, print_line
from .reader import read_run
from .text import printable
from .traces import read_trace
from .wishes import wishes_of

DONE, FAILED, NO_ANSWER, UNAVAILABLE, INCONCLUSIVE = 0, 1, 2, 3, 4
VERDICT_CODES = {Verdict.PASS: DONE, Verdict.FAIL: FAILED, Verdict.INCONCLUSIVE: INCONCLUSIVE}


def main() -> int:
    """The launcher deals with every exception that this does not expect."""
    prepare_process()
    words = sys.argv[1:]
    own = words.index("--") if words[:1] == ["run"] and "--" in words else len(words)
    arguments = _parser().parse_args(words[:own], argparse.Namespace(for_bench=words[own + 1 :]))
    try:
        return int(arguments.carry_out(arguments))
    except Refusal as refusal:
        _say(str(refusal))
        return NO_ANSWER
    except OSError as error:
        _say(str(error))
        # From `compare`, FAILED would read as a regression.
        return (
            FAILED if arguments.command != "compare" and error.errno != errno.ENOMEM else NO_ANSWER
        )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sluice-report", description="Draw and compare the results of 'sluice bench'."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    plot = commands.add_parser("plot", help="write figures, tables and one HTML page")
    plot.add_argument("results", nargs="+", metavar="RESULT.json", help="shown side by side")
    plot.set_defaults(carry_out=_plot)

    run = commands.add_parser("run", help="run an experiment, and plot its result")
    run.add_argument("experiment", metavar="EXPERIMENT.toml")
    run.epilog = "Words after -- go to 'sluice bench'."
    run.set_defaults(carry_out=_run)

    timeline = commands.add_parser("timeline", help="draw a trace from SLUICE_TRACE")
    timeline.add_argument("trace", metavar="TRACE.json")
    timeline.set_defaults(carry_out=_timeline)

    for command in (plot, run):
        command.add_argument("--rows", metavar="REGEX", help="draw only rows whose names match")
        command.add_argument("--x", metavar="PART[,PART]", help="of the names; two give a heat map")
        command.add_argument("--series", metavar="PART", help="what tells a panel's curves apart")
    for command in (plot, run, timeline):
        command.add_argument("--out", required=True, metavar="DIR", help="made if it is missing")
        command.add_argument("--title", help="of every figure")
        command.add_argument("--width", metavar="column|page|INCHES")

    gate = commands.add_parser(
        "compare", help="exit with 1 if NEW is worse than OLD, or 4 if that is inconclusive"
    )
    gate.epilog = (
        "Exit codes: 0 pass; 1 fail; 2 no comparison was made; 4 inconclusive: a row is worse by "
        "more than the threshold, and the runs are too noisy to clear it."
    )
    gate.add_argument("old", metavar="OLD.json")
    gate.add_argument("new", metavar="NEW.json")
    gate.add_argument(
        "--threshold",
        type=_percent,
        default=10.0,
        metavar="PERCENT",
        help="by how much a rate may fall, or a p99 rise (default: 10)",
    )
    gate.add_argument("--json", action="store_true", help="print one JSON object")
    gate.set_defaults(carry_out=_compare)
    return parser


def _percent(text: str) -> float:
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage; write it like 10 or 2.5")
    return value


def _compare(arguments: argparse.Namespace) -> int:
    # The rows hold no cycles, and looking for some takes a third of the time on a large file.
    gc.disable()
    comparison = compare(read_run(arguments.old), read_run(arguments.new), arguments.threshold)
    print_line(OUTPUT, (comparison_json if arguments.json else comparison_text)(comparison))
    return VERDICT_CODES[comparison.verdict]


def _plot(arguments: argparse.Namespace) -> int:
    runs = [read_run(file) for file in arguments.results]
    wishes = wishes_of(vars(arguments), runs[0].context)
    if not _can_draw():
        return UNAVAILABLE
    from .plot.report import write_report

    return _done(write_report(runs, arguments.out, wishes))


def _run(arguments: argparse.Namespace) -> int:
    # Before the benchmark, which may take long.
    wishes_of(vars(arguments), {})
    if not _can_draw():
        return UNAVAILABLE
    from .plot.folder import prepare_folder

    places = [os.path.dirname(os.path.realpath(sys.argv[0])), *os.get_exec_path()]
    program = shutil.which("sluice", path=os.pathsep.join(places))
    if program is None:
        raise Refusal("the program sluice is neither beside this one nor on PATH")
    result = str(prepare_folder(arguments.out) / "results.json")
    options = [f"--experiment={arguments.experiment}", f"--out={result}", *arguments.for_bench]
    if status := subprocess.call([program, "bench", *options]):
        return status if status > 0 else 128 - status
    arguments.results = [result]
    try:
        return _plot(arguments)
    except Refusal as refusal:
        raise Refusal(
            f"{refusal}; if that is from [plot] in {arguments.experiment}, "
            f"give 'sluice-report plot {result}' the right option, and measure nothing again"
        ) from None


def _timeline(arguments: argparse.Namespace) -> int:
    wishes = wishes_of(vars(arguments), {})
    gc.disable()
    trace = read_trace(arguments.trace)
    if not _can_draw():
        return UNAVAILABLE
    from .plot.timeline import write_timeline

    return _done(write_timeline(trace, arguments.trace, arguments.out, wishes))


def _can_draw() -> bool:
    """Only drawing loads them, so that `compare` starts quickly and runs where they are missing."""
    try:
        importlib.import_module(".plot.report", __package__)
    except ImportError as error:
        _say(
            f"plot needs matplotlib and SciPy in {sys.executable}, and cannot load them "
            f"({error}); if they are missing, install python3-matplotlib and python3-scipy"
        )
        return False
    return True


def _done(messages: list[str]) -> int:
    for message in messages:
        _say(message)
    return DONE


def _say(message: str) -> None:
    # The exit code must not depend on whether anybody can read this.
    with contextlib.suppress(OSError):
        print_line(MESSAGES, f"sluice-report: {printable(message)}")
