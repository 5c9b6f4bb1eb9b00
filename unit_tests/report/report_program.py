"""Runs sluice-report as a user would, on synthetic results.

SLUICE_REPORT and SLUICE name the two programs.
"""

import json
import os
import statistics
import subprocess
import tempfile
import unittest
from pathlib import Path

REPORT = os.path.abspath(os.environ["SLUICE_REPORT"])
SLUICE = os.path.abspath(os.environ["SLUICE"])
RECORDED = Path(__file__).resolve().parents[2] / "docs" / "results"
KIB = 1024


def name(suite="read", path="auto", size=4096, target=0, space="cuda", **more):
    parts = {"target": target, "path": path, "space": space, "cache": "warm", "size": size, **more}
    return "/".join([suite, *(f"{key}:{value}" for key, value in parts.items())])


def row(run_name, *rates, route="staged", p99=None, **figures):
    """Returns one record per rate, in GB/s. `p99` has one value per rate."""
    records = []
    for index, rate in enumerate(rates):
        record = {
            "name": run_name,
            "run_name": run_name,
            "run_type": "iteration",
            "repetitions": len(rates),
            "repetition_index": index,
            "bytes_per_second": rate * 1e9,
            "iops": rate * 1e9 / 4096,
            "cpu_cores": 2.0,
            "route": route,
            "routes": {route: 4096},
            "verified": 1,
        }
        if p99:
            record.update(p50_us=1.0, p99_us=p99[index], p999_us=2 * p99[index])
        records.append({**record, **figures})
    return records


def failed_row(run_name, message):
    error = {"error_occurred": True, "error_message": message, "verified": 0}
    return [{"name": run_name, "run_name": run_name, "run_type": "iteration", **error}]


def aggregates(records):
    """Returns the records that --benchmark_report_aggregates_only keeps of a benchmark case."""
    rates = [record["bytes_per_second"] for record in records]
    values = {
        "median": statistics.median(rates),
        "cv": statistics.stdev(rates) / statistics.mean(rates),
    }
    return [
        {**records[0], "run_type": "aggregate", "aggregate_name": kind, "bytes_per_second": value}
        for kind, value in values.items()
    ]


def result(*rows, **context):
    """In a key of the context, two underscores stand for a dot."""
    facts = {"sluice." + key.replace("__", "."): value for key, value in context.items()}
    return {
        "context": {"sluice.schema": "1", "sluice.unavailable": [], **facts},
        "benchmarks": [record for records in rows for record in records],
    }


class ReportTest(unittest.TestCase):
    def setUp(self):
        directory = tempfile.TemporaryDirectory(prefix="sluice-test-", dir=os.getcwd())
        self.addCleanup(directory.cleanup)
        self.directory = Path(directory.name)

    def save(self, file, document):
        (self.directory / file).write_text(json.dumps(document))
        return file

    def run_here(self, *words, code=0, **options):
        done = subprocess.run(
            words, cwd=self.directory, capture_output=True, encoding="utf-8", timeout=300, **options
        )
        self.assertNotIn("Traceback", done.stderr)
        self.assertEqual(done.returncode, code, done.stdout + done.stderr)
        return done

    def report(self, *words, code=0, says="", **options):
        done = self.run_here(REPORT, *words, code=code, **options)
        self.assertIn(says, done.stderr)
        return done

    def bench(self, file, arguments):
        common = "--space host --cache warm --file-size 4M --duration 0.002 --out".split()
        self.run_here(SLUICE, "bench", *arguments.split(), *common, file)
        return file
