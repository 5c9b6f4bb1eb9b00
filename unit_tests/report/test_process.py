"""Tests sluice-report at resource limits, and started in various ways."""

import os

from report_program import REPORT, ReportTest, name, result, row

GOOD = result(row(name(), 5))


def redirected(redirections: str) -> list[str]:
    return ["sh", "-c", f'exec "$@" {redirections}', "sh", REPORT]


class NoRegression(ReportTest):
    """Only a regression may make `compare` exit with 1."""

    def setUp(self) -> None:
        super().setUp()
        self.good = self.save("good.json", GOOD)

    def test_out_of_memory(self) -> None:
        large = self.save("large.json", {**GOOD, "more": [[]] * 5_000_000})
        limited = ("prlimit", f"--as={200 << 20}", REPORT)
        self.run_here(*limited, "compare", self.good, self.good)
        self.assertIn(
            "out of memory", self.run_here(*limited, "compare", self.good, large, code=2).stderr
        )

    def test_output_that_cannot_be_written(self) -> None:
        words = ("compare", self.good, self.good)
        self.assertIn("No space", self.run_here(*redirected(">/dev/full"), *words, code=2).stderr)
        self.run_here(*redirected(">/dev/full 2>&1"), *words, code=2)
        self.run_here(*redirected("2>/dev/full"), "compare", "missing", "missing", code=2)

    def test_a_fault_while_it_starts(self) -> None:
        (self.directory / "statistics.py").write_text("raise RuntimeError('a broken module')")
        broken = {**os.environ, "PYTHONPATH": f"{os.devnull}:{self.directory}"}
        self.report("compare", self.good, self.good, code=2, says="a broken module", env=broken)

    def test_closed_descriptors(self) -> None:
        worse = self.save("worse.json", result(row(name(), 0.5)))
        for closed in (">&-", "2>&-", "<&- >&- 2>&-"):
            with self.subTest(closed=closed):
                self.run_here(*redirected(closed), "compare", self.good, self.good)
                self.run_here(*redirected(closed), "compare", self.good, worse, code=1)
                for words in (("compare", self.good, "missing"), ("compare",)):
                    self.assertEqual(self.run_here(*redirected(closed), *words, code=2).stdout, "")


class OtherProgramsSettings(ReportTest):
    def test_they_do_not_reach_matplotlib(self) -> None:
        theirs = {**os.environ, "MPLBACKEND": "plotter", "SOURCE_DATE_EPOCH": "yesterday"}
        self.report("plot", self.save("good.json", GOOD), "--out", "out", env=theirs, says="wrote")
