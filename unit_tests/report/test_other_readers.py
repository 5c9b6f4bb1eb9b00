"""Checks that third-party tools read the program's result files unchanged."""

import importlib.util
import json
import re
import sys
import unittest
from pathlib import Path

from report_program import ReportTest, name

GOOGLES_COMPARE = Path("/usr/share/benchmark/compare.py")
SWEEP = "--suite read --path naive,staged --size 4k,64k --benchmark_filter=-call:first"
ROWS = {name(path=p, size=s, space="host") for p in ("naive", "staged") for s in (4096, 65536)}


class OtherReaders(ReportTest):
    @unittest.skipUnless(importlib.util.find_spec("pandas"), "needs python3-pandas")
    def test_pandas_gets_typed_columns_and_the_same_medians(self):
        import pandas

        file = self.directory / self.bench("a.json", f"{SWEEP} --repetitions 3")
        frame = pandas.DataFrame(pandas.read_json(file, typ="series")["benchmarks"])
        self.assertEqual(frame["size"].dtype, "int64")
        self.assertEqual(set(frame["run_name"]), ROWS)
        repetitions = frame[frame["run_type"] == "iteration"]
        medians = repetitions.groupby(["path", "size"])["bytes_per_second"].median()
        written = frame[frame["aggregate_name"] == "median"].set_index(["path", "size"])
        pandas.testing.assert_series_equal(medians, written["bytes_per_second"].sort_index())

        self.report("plot", file, "--out", "out")
        table = pandas.read_csv(self.directory / "out" / "results.csv", index_col=["path", "size"])
        reported = table["gb_per_s"].sort_index() * 1e9
        pandas.testing.assert_series_equal(medians, reported, check_names=False)

    @unittest.skipUnless(GOOGLES_COMPARE.exists(), "needs libbenchmark-tools")
    def test_googles_compare_gives_each_rows_change(self):
        for repetitions, suffix in ((1, ""), (3, "_median")):
            files = [self.bench(f, f"{SWEEP} --repetitions {repetitions}") for f in ("a", "b")]
            output = self.run_here(
                sys.executable, GOOGLES_COMPARE, "--no-color", "benchmarks", *files
            ).stdout
            old, new = (self.times(file) for file in files)
            for row in ROWS:
                printed = re.search(rf"^{row}{suffix} +([-+][\d.]+) ", output, re.MULTILINE)
                self.assertIsNotNone(printed, output)
                expected = new[row + suffix] / old[row + suffix] - 1
                self.assertAlmostEqual(float(printed[1]), expected, places=3)
            self.assertEqual("U Test" in output, repetitions > 1)

    def times(self, file):
        records = json.loads((self.directory / file).read_bytes())["benchmarks"]
        return {record["name"]: record["real_time"] for record in records}
