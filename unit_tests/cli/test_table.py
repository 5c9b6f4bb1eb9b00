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
        self.assertRegex(table, r"mapped on target 0 \(\.\) .* mapped\n")
        self.assertRegex(table, r"staged on target 1 \(emulated:\.\) .* emulated\n")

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

    def test_mapping_rows_are_checked(self):
        self.bench("a.json", "--suite", "mapping")
        rows = strict_json(self.contents("a.json"))["benchmarks"]
        self.assertIn("mapped", {row["route"] for row in rows})
        self.assertNotIn("direct", {row["route"] for row in rows})
        self.assertTrue(all(row["verified"] == 1 and row["iops"] > 0 for row in rows))
