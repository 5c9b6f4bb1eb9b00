"""The command line and the exit codes."""

from __future__ import annotations

import argparse
import contextlib
import errno
import gc
import math
import sys

from .compare.comparison import compare
from .compare.output import comparison_json, comparison_text
from .errors import Refusal
from .process import MESSAGES, OUTPUT, prepare_process, print_line
from .reader import read_run
from .text import printable

DONE, FAILED, NO_ANSWER, UNAVAILABLE = 0, 1, 2, 3


def main() -> int:
    """The launcher deals with every exception that this does not expect."""
    prepare_process()
    arguments = _parser().parse_args()
    try:
        return _compare(arguments) if arguments.command == "compare" else _plot(arguments)
    except Refusal as refusal:
        _say(str(refusal))
        return NO_ANSWER
    except OSError as error:
        _say(str(error))
        # From `compare`, FAILED would read as a regression.
        return FAILED if arguments.command == "plot" and error.errno != errno.ENOMEM else NO_ANSWER


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sluice-report", description="Draw and compare the results of 'sluice bench'."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    plot = commands.add_parser("plot", help="write figures, tables and one HTML page")
    plot.add_argument("results", nargs="+", metavar="RESULT.json", help="shown side by side")
    plot.add_argument("--out", required=True, metavar="DIR", help="made if it is missing")

    gate = commands.add_parser("compare", help="exit with 1 if NEW is worse than OLD")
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
    return DONE if comparison.passed else FAILED


def _plot(arguments: argparse.Namespace) -> int:
    runs = [read_run(file) for file in arguments.results]
    try:
        # Only here, so that `compare` starts quickly and runs where these libraries are missing.
        from .plot.report import write_report
    except ImportError as error:
        _say(
            f"plot needs matplotlib and SciPy in {sys.executable}, and cannot load them "
            f"({error}); if they are missing, install python3-matplotlib and python3-scipy"
        )
        return UNAVAILABLE
    for message in write_report(runs, arguments.out):
        _say(message)
    return DONE


def _say(message: str) -> None:
    # The exit code must not depend on whether anybody can read this.
    with contextlib.suppress(OSError):
        print_line(MESSAGES, f"sluice-report: {printable(message)}")
