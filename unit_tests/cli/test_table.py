import json

from program import SPACES, ProgramTest, strict_json

QUICK = ("--file-size", "8M", "--size", "1M", "--duration", "0.002", "--cache", "warm")


class Table(ProgramTest):
    def bench(self, out, *words):
        return self.sluice("bench", *QUICK, "--space", SPACES[0], "--out", out, *words).stdout

    def test_one_run_gives_the_table_that_bench_printed(self):
        for more in ((), ("--repetitions", 3, "--benchmark_report_aggregates_only")):
            printed = self.bench("a.json", "--suite", "read,random,mapping,ceiling", *more)
            self.assertEqual(self.sluice("table", "a.json").stdout, printed)

    def test_runs_on_different_targets_stand_under_one_heading(self):
        self.bench("a.json", "--path", "mapped")
        self.bench("b.json", "--path", "staged", "emulated:.")
        table = self.sluice("table", "a.json", "b.json").stdout
        self.assertEqual(table.count("read 1 MiB into"), 1)
        self.assertRegex(table, r"mapped in a.json \(\.\) .* mapped\n")
        self.assertRegex(table, r"staged in b.json \(emulated:\.\) .* emulated\n")

    def test_a_file_that_an_editor_saved_again_gives_the_same_table(self):
        printed = self.bench("a.json", "--path", "staged")
        text = json.dumps(strict_json(self.contents("a.json")), indent=2, sort_keys=True)
        (self.directory / "a.json").write_text("\ufeff" + text, "utf-8", newline="\r\n")
        self.assertEqual(self.sluice("table", "a.json").stdout, printed)

    def test_other_files_are_refused_by_name(self):
        self.bench("a.json", "--path", "staged")
        whole = self.contents("a.json")
        newer = whole.replace(b'"sluice.schema": "1"', b'"sluice.schema": "2"')
        for content in (b"", whole[:-40], b"[1]", b'{"context": {}, "benchmarks": []}', newer):
            (self.directory / "b.json").write_bytes(content)
            self.sluice("table", "a.json", "b.json", code=2, says="b.json is not a whole result")
        self.sluice("table", "c.json", code=2, says="cannot open c.json")

    def test_absurd_files_are_refused_with_the_cause(self):
        self.bench("a.json", "--path", "staged")
        saved = strict_json(self.contents("a.json"))
        first = saved["benchmarks"][0]

        def with_row(**keys):
            return json.dumps({**saved, "benchmarks": [{**first, **keys}]})

        deep = '[{"a":' * 100_000 + "0" + "}]" * 100_000
        for text, why in (
            (json.dumps(saved).replace('"1"', deep), "nested too deeply"),
            (with_row(route="?").replace('"?"', deep), "nested too deeply"),
            (with_row(more=[0] * 1_100_000), "more than 1000000 values"),
            (with_row(run_name="read" + "/path" * 200_000), "parts"),
            (with_row(iops="fast"), "has a value of the wrong type"),
            (with_row(path="p" * 10_000), "length of a name"),
            (
                with_row(
                    run_name=first["run_name"] + "/ranks:2", ranks=2, slowest_rank=0, fastest_rank=1
                ),
                "lacks 'slowest_rank_bytes_per_second'",
            ),
        ):
            with self.subTest(why=why):
                (self.directory / "b.json").write_text(text)
                self.sluice("table", "b.json", code=2, says=why)

    def test_a_file_far_larger_than_the_memory_allowed(self):
        self.skip_if_sanitized()
        printed = self.bench("a.json", "--path", "staged")
        limited = ("prlimit", f"--data={96 << 20}")
        saved = strict_json(self.contents("a.json"))
        passed_over = {"name": "x" * 1000, "run_type": "aggregate", "aggregate_name": "mean"}
        large = {**saved, "benchmarks": saved["benchmarks"] + [passed_over] * 100_000}
        (self.directory / "b.json").write_text(json.dumps(large))
        self.assertEqual(self.sluice("table", "b.json", prefix=limited).stdout, printed)
        wide = {**saved, "more": [{"key": "value"}] * 490_000}
        (self.directory / "b.json").write_text(json.dumps(wide))
        self.sluice("table", "b.json", prefix=limited, code=2, says="out of memory")

    def test_it_shows_the_spread_small_rates_a_passed_ceiling_and_a_busy_machine(self):
        self.bench("a.json", "--path", "staged")
        saved = strict_json(self.contents("a.json"))
        first = {row["suite"]: row for row in reversed(saved["benchmarks"])}
        rates = [3e6 * (1 + step / 100) for step in (-30, -2, -1, 0, 0, 0, 1, 2, 30)]
        rows = [{**first["read"], "bytes_per_second": rate, "iops": rate} for rate in rates]
        saved["benchmarks"] = [*rows, {**first["ceiling"], "bytes_per_second": 2e6}]
        saved["context"]["sluice.busy"] = "others used 3.0 of its 4 CPUs"
        (self.directory / "b.json").write_text(json.dumps(saved))
        table = self.sluice("table", "b.json").stdout
        self.assertRegex(table, r"MB/s +\+-% .*\n  staged +3\.00 +2\.0 +150%")
        self.assertIn("above the ceiling", table)
        self.assertIn("busy, so these figures may be low: others used 3.0", table)

    def test_what_is_unavailable_names_its_axis(self):
        words = ("--suite", "random", "--path", "auto", "--size", "4k", "--batch", 1 << 20)
        table = self.bench("a.json", *words)
        self.assertRegex(table, r"suite random; .*; batch 1048576.*\n +a batch may take")
        self.assertNotIn("pread", table)

    def test_mapping_rows_are_checked(self):
        self.bench("a.json", "--suite", "mapping")
        rows = strict_json(self.contents("a.json"))["benchmarks"]
        self.assertIn("mapped", {row["route"] for row in rows})
        self.assertNotIn("direct", {row["route"] for row in rows})
        self.assertTrue(all(row["verified"] == 1 and row["iops"] > 0 for row in rows))
