"""Which existing files `bench --out` may replace."""

import json
import os
import signal
import subprocess

from program import SLUICE, ProgramTest, strict_json
from tripwire import tripwire

MIB = 1 << 20
QUICK = "bench in --space host --duration 0.002 --out out.json".split()
ONE_PATH = [*QUICK, *"--suite read --path naive --cache warm".split()]


class ResultFile(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        self.file("in", MIB)
        self.out = self.directory / "out.json"
        self.sluice(*ONE_PATH, "--seed", 7)
        self.earlier = self.out.read_bytes()

    def seed(self) -> str:
        return strict_json(self.out.read_bytes())["context"]["sluice.seed"]

    def test_other_data_is_refused_before_the_run(self) -> None:
        for content in (
            self.file("random", 5000),
            b"\n",
            b'Notes on "context" and "sluice.schema"',
            b'{"context": {"executable": "theirs"}, "benchmarks": [{"name": "BM_sort"}]}',
            b'{"sluice.schema": "1"}',
            b'{"context": ' + b"[" * MIB,
            self.earlier[:-40],
            self.earlier + self.earlier,
            self.earlier + bytes(10_000) + b"more",
        ):
            with self.subTest(content=content[:40], size=len(content)):
                self.out.write_bytes(content)
                refused = self.sluice(*ONE_PATH, code=2, says="no result of 'sluice bench'")
                self.assertNotIn("[1/", refused.stderr)
                self.assertEqual(self.out.read_bytes(), content)

    def test_a_huge_file_is_refused_by_its_start(self) -> None:
        size = 1 << 40
        for start, why in (
            (b"", "binary data"),
            (b'{"text": "' + b"a" * 40 * MIB, "more than 32 MiB"),
            (b'{"points": [' + b"{}," * 2 * MIB, "more than 1000000 values"),
        ):
            with self.subTest(why=why):
                self.out.write_bytes(start)
                os.truncate(self.out, size)
                self.sluice(*ONE_PATH, code=2, says=why)
                self.assertEqual(self.out.stat().st_size, size)

    def test_a_link_is_judged_by_its_file(self) -> None:
        data = self.file("data", 100)
        self.out.unlink()
        self.out.symlink_to("data")
        self.sluice(*ONE_PATH, code=2, says="no result")
        self.assertEqual(self.contents("data"), data)

    def test_an_empty_file_and_any_result_are_replaced(self) -> None:
        edited = json.dumps({**json.loads(self.earlier), "note": "mine"}, indent=4, sort_keys=True)
        newer = self.earlier.replace(b'"sluice.schema": "1"', b'"sluice.schema": "2"')
        for content in (b"", self.earlier, edited.encode("utf-8-sig"), newer):
            self.out.write_bytes(content)
            self.sluice(*ONE_PATH)
            self.assertEqual(self.seed(), "1")

    def test_data_that_comes_during_the_run_is_kept_and_the_table_is_printed(self) -> None:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        for call in ("transfer", "sync"):
            self.out.unlink()
            command = [*tripwire(call, signal.SIGSTOP), SLUICE, *ONE_PATH]
            with subprocess.Popen(command, cwd=self.directory, **pipes) as run:
                self.assertTrue(os.WIFSTOPPED(os.waitpid(run.pid, os.WUNTRACED)[1]))
                data = self.file("out.json", 100)
                run.send_signal(signal.SIGCONT)
                table, said = run.communicate(timeout=60)
            self.assertEqual((run.returncode, self.out.read_bytes()), (2, data), said)
            self.assertIn("naive", table)
            self.assertEqual(self.names(), ["in", "out.json"])

    def test_a_run_that_measured_nothing_is_saved_only_where_no_rows_are_lost(self) -> None:
        with open(self.directory / "holes", "wb") as holes:
            holes.truncate(MIB)
        only_ceilings = ["bench", "holes", *QUICK[2:], "--path", "naive", "--cache", "cold"]
        writes = [*QUICK, *"--suite write --overwrite --path naive".split()]
        for words, prefix, code in (
            ([*ONE_PATH, "--benchmark_filter=misspelt"], [], 2),
            ([*QUICK, "--suite", "read", "--path", "cufile"], [], 3),
            (only_ceilings, [], 3),
            (ONE_PATH, tripwire("transfer", signal.SIGTERM), 143),
            (writes, ["prlimit", f"--fsize={MIB // 2}"], 1),
        ):
            with self.subTest(words=words, code=code):
                self.out.write_bytes(self.earlier)
                self.sluice(*words, prefix=prefix, code=code, says="keeps its earlier result")
                self.assertEqual(self.out.read_bytes(), self.earlier)
                self.out.write_text(json.dumps({**json.loads(self.earlier), "benchmarks": []}))
                self.sluice(*words, prefix=prefix, code=code)
                self.assertEqual(self.seed(), "1")

    def test_a_failed_check_is_a_finding_and_is_saved(self) -> None:
        self.sluice(*ONE_PATH, "--require-route", "staged", code=1)
        for row in strict_json(self.out.read_bytes())["benchmarks"]:
            self.assertIn("--require-route", row["error_message"])
        self.assertEqual(self.seed(), "1")
