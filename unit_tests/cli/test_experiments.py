import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from program import ProgramTest, strict_json

EXPERIMENTS = Path(__file__).resolve().parents[2] / "experiments"
TOML = """# Zwei Größen
suite = "read"
target = ["my folder"]
path = ["naive", "staged"]
space = "host"
cache = "warm"
size = [4096, "8k"]
file-size = "1M"
duration = 0.001
benchmark_enable_random_interleaving = true
benchmark_filter = "size:(4096|8192)$"

[plot]
title = "It's $x$"
"""


class Experiments(ProgramTest):
    def setUp(self):
        super().setUp()
        (self.directory / "my folder").mkdir()

    def save(self, text, **how):
        (self.directory / "e.toml").write_text(text, **how)
        return "e.toml"

    def result(self, *words):
        return strict_json(self.sluice("bench", *words, "--benchmark_format=json").stdout)

    def names_of(self, result):
        return [row["name"] for row in result["benchmarks"]]

    def test_a_file_saved_in_any_usual_way_gives_the_same_rows(self):
        rows = self.sluice("bench", "--experiment", self.save(TOML), "--list").stdout
        self.assertEqual(len(rows.split()), 4)
        self.save(TOML, encoding="utf-8-sig", newline="\r\n")
        self.assertEqual(self.sluice("bench", "--experiment", "e.toml", "--list").stdout, rows)
        self.save(TOML, encoding="utf-16")
        self.sluice(
            "bench", "--experiment", "e.toml", code=2, says="e.toml, line 1: this is not TOML"
        )

    def test_a_result_runs_again_and_the_command_line_wins(self):
        words = [
            "bench",
            "--experiment",
            self.save(TOML),
            "--path",
            "mapped,naive",
            "--out",
            "it's.json",
        ]
        self.sluice(*words)
        first = strict_json(self.contents("it's.json"))
        self.assertEqual({row["path"] for row in first["benchmarks"]}, {"naive"})
        self.assertEqual(shlex.split(first["context"]["sluice.command_line"]), ["sluice", *words])
        os.remove(self.directory / "e.toml")
        again = self.result("--like", "it's.json")
        self.assertEqual(self.names_of(again), self.names_of(first))
        for key in ("options", "target.0.name", "plot.title"):
            self.assertEqual(again["context"][f"sluice.{key}"], first["context"][f"sluice.{key}"])
        self.assertEqual(strict_json(self.contents("it's.json")), first)
        self.assertEqual(len(self.result("--like", "it's.json", "--size", "8k")["benchmarks"]), 1)

    def test_no_file_can_allow_overwriting(self):
        self.file("mine", 1 << 20)
        words = ("--suite", "write", "--path", "naive", "--space", "host", "--duration", "0.001")
        self.sluice("bench", "mine", *words, "--overwrite", "--out", "a.json")
        data = self.contents("mine")
        self.sluice("bench", "--like", "a.json", code=2, says="add --overwrite")
        forged = strict_json(self.contents("a.json"))
        options = {**json.loads(forged["context"]["sluice.options"]), "overwrite": ["true"]}
        forged["context"]["sluice.options"] = json.dumps(options)
        (self.directory / "b.json").write_text(json.dumps(forged))
        self.sluice("bench", "--like", "b.json", code=2, says="only the command line")
        self.save('target = "mine"\nsuite = "write"\noverwrite = true\n')
        self.sluice("bench", "--experiment", "e.toml", code=2, says="line 3: only the command line")
        self.assertEqual(self.contents("mine"), data)

    def test_mistakes_are_named_with_their_line(self):
        for text, says in (
            (
                'suite = "read"\n\nfile_size = "1M"',
                "line 3: there is no key 'file_size'; the nearest is 'file-size'",
            ),
            ("[plot]\ntitel = 'a'", "line 2: there is no key 'titel'; the nearest is 'title'"),
            ('\nsize = "4x"', "line 2: --size"),
            ("size = 4k", "line 1: this is not TOML"),
            ("repetitions = [1, 2]", "line 1: "),
            ("path = []", "line 1: 'path' is an empty list"),
            ("[bench]\nsize = 1", "line 1: 'bench' takes text"),
            ("", "has no options"),
            ("#" * (2 << 20), "over 1 MiB"),
        ):
            with self.subTest(says=says):
                self.sluice("bench", "--experiment", self.save(text), code=2, says=says)
        older = json.loads((EXPERIMENTS.parent / "docs/results/ranks.json").read_bytes())
        del older["context"]["sluice.options"]
        (self.directory / "older.json").write_text(json.dumps(older))
        self.sluice("bench", "--like", "older.json", code=2, says="kept only its command line")

    def test_the_projects_own_experiments_are_understood(self):
        files = sorted(EXPERIMENTS.glob("*.toml"))
        self.assertGreater(len(files), 10)
        for file in files:
            words = ("--space", "host", "--size", "1M", "--file-size", "4M", "--list")
            self.sluice("bench", "--experiment", file, *words)


class Precision(ProgramTest):
    WORDS = ("--suite", "read", "--path", "naive,staged", "--space", "host", "--cache", "warm")

    def rows(self, *words):
        quick = ("--size", "4k", "--file-size", "1M", "--duration", "0.0005", "--out", "a.json")
        self.table = self.sluice("bench", *self.WORDS, *quick, *words).stdout
        rows = strict_json(self.contents("a.json"))["benchmarks"]
        return [row for row in rows if row.get("aggregate_name") == "median"]

    def test_rows_are_repeated_until_they_are_known_that_well(self):
        rows = self.rows("--precision", "60%")
        self.assertEqual(len(rows), 2)
        for row in rows:
            self.assertGreaterEqual(row["repetitions"], 10)
            self.assertLessEqual(row["noise_percent"], 60)
        self.assertEqual(self.sluice("table", "a.json").stdout, self.table)

    def test_the_limit_ends_a_row_that_cannot_be_and_a_busy_machine_is_named(self):
        cpu = str(min(os.sched_getaffinity(0)))
        rival = ["taskset", "-c", cpu, sys.executable, "-c", "while True: pass"]
        for _ in range(5):
            process = subprocess.Popen(rival)
            self.addCleanup(process.wait)
            self.addCleanup(process.kill)
        self.addCleanup(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        os.sched_setaffinity(0, {int(cpu)})
        rows = self.rows("--precision", "1e-9", "--precision-limit", "0.4")
        self.assertTrue(rows and all(row["noise_percent"] > 1e-9 for row in rows))
        self.assertRegex(self.table, r"busy.*others used [\d.]+ of its 1 CPUs")
