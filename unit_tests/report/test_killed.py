"""What an interrupted `plot` leaves in its folder."""

import os
import signal
import sys

from report_program import REPORT, ReportTest, result

# Runs the program, and sends it a signal at one of its renames.
SIGNAL_AT_RENAME = """
import os, runpy, sys
signal, renames_left = int(sys.argv.pop(1)), int(sys.argv.pop(1))
def count(event, arguments):
    global renames_left
    if event == "os.rename" and ".sluice-report-" in str(arguments[0]):
        renames_left -= 1
        if renames_left == 0:
            os.kill(os.getpid(), signal)
sys.addaudithook(count)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


class Killed(ReportTest):
    def plot(self, note: str, *starter: str, code: int = 0) -> None:
        file = self.save(f"{note}.json", result(note=note))
        self.run_here(*starter, REPORT, "plot", file, "--out", "out", code=code)

    def hidden(self) -> set[str]:
        return {path.name for path in (self.directory / "out").glob(".sluice-report-*")}

    def signalling(self, number: int, rename: int) -> list[str]:
        return [sys.executable, "-c", SIGNAL_AT_RENAME, str(number), str(rename)]

    def test_the_next_report_clears_up_and_replaces_a_half_made_one(self) -> None:
        self.plot("first")
        for rename in (1, 4):
            self.plot("killed", *self.signalling(signal.SIGKILL, rename), code=-signal.SIGKILL)
            self.assertEqual(len(self.hidden()), 1)
            self.plot("next")
            self.assertEqual(self.hidden(), set())

    def test_sigterm_leaves_nothing(self) -> None:
        self.plot("stopped", *self.signalling(signal.SIGTERM, 1), code=143)
        self.assertEqual(os.listdir(self.directory / "out"), [])

    def test_a_users_files_under_such_names_stay(self) -> None:
        mine = [".sluice-report-old/index.html", ".sluice-report-20240101/notes.txt"]
        paths = [self.directory / "out" / each for each in (*mine, ".sluice-report")]
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("mine")
        self.plot("refused", code=2)
        self.assertEqual([path.read_text() for path in paths], ["mine"] * 3)
