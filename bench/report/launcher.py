#!@SLUICE_REPORT_PYTHON@
"""Starts sluice-report from PREFIX/bin, with its package in PREFIX/share/sluice or from pip."""

import os
import sys

NO_ANSWER, INTERRUPTED = 2, 130


def start() -> int:
    prefix = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
    sys.path[0] = os.path.join(prefix, "share", "sluice")
    from sluice_report.cli import main

    return main()


def exit_code() -> int:
    """Python's default exit code for an exception is 1, which CI would read as a regression."""
    try:
        return start()
    except KeyboardInterrupt:
        return INTERRUPTED
    except MemoryError:
        cause = "out of memory"
    except Exception as error:
        cause = ascii(f"{type(error).__name__}: {error}")[1:-1]
    # Print outside the handlers: only here has the exception released the memory of its frames.
    try:
        os.write(2, f"sluice-report: {cause}\n".encode())
    except OSError:
        pass
    return NO_ANSWER


if __name__ == "__main__":
    sys.exit(exit_code())
