import json

from report_program import REPORT, ReportTest, aggregates, name, result, row

GOOD = result(row(name(), 24, 25, 23), gpu="Ünïcode", caches=[{"size": 16, "level": 1}])


def with_record(**keys):
    return json.dumps(result(row(name(), 5, **keys)))


class BadInput(ReportTest):
    def test_each_gets_its_cause_and_exit_2(self):
        good = self.save("good.json", GOOD)
        cases = [
            ("", "is empty"),
            (json.dumps(GOOD)[:-40], "is cut off"),
            ("\0\xff\x7fELF", "is not JSON"),
            ("[" * 100000, "is not JSON"),
            ("[1, 2]", "is not a result of 'sluice bench'"),
            ('{"context": {}, "benchmarks": []}', "is not a result of 'sluice bench'"),
            (json.dumps(result(schema="2")), "has schema 2"),
            (json.dumps({"context": GOOD["context"]}), "'benchmarks' is missing"),
            (json.dumps(result([{"name": 7}])), "'run_name' is missing"),
            (with_record(bytes_per_second=float("nan")), "'bytes_per_second' is NaN"),
            (with_record(bytes_per_second="fast"), "'bytes_per_second' is \"fast\""),
            (with_record(verified="1"), "'verified' is \"1\""),
            (with_record(p99_us=-1), "'p99_us' is -1"),
            (json.dumps(result(row("read" + "/" * 10000, 5))), "longer than 8192 characters"),
            (with_record(routes=[]), "'routes' is not an object"),
            (json.dumps(result(row(name(), 5), row(name(), 5, p99=[9]))), "_us' is null"),
            (
                json.dumps(result(*(aggregates(row(name(), rate, rate)) for rate in (4, 24)))),
                "more than one median",
            ),
        ]
        for text, cause in cases:
            with self.subTest(cause=cause):
                (self.directory / "bad.json").write_text(text, "latin-1")
                refused = self.report("compare", good, "bad.json", "--json", code=2, says=cause)
                self.assertIn("bad.json", refused.stderr)
                self.assertEqual(refused.stdout, "")
                self.report("plot", good, "bad.json", "--out", "out", code=2, says=cause)
                self.assertFalse((self.directory / "out").exists())

    def test_endless_data_is_refused_by_its_start(self):
        limited = ("prlimit", f"--as={1 << 30}", REPORT)
        refused = self.run_here(*limited, "compare", "/dev/zero", "/dev/zero", code=2)
        self.assertIn("/dev/zero: is not a result", refused.stderr)

    def test_what_is_not_a_file(self):
        self.report("compare", "missing.json", "missing.json", code=2, says="No such file")
        self.report("compare", ".", ".", code=2, says="Is a directory")

    def test_bad_usage(self):
        good = self.save("good.json", GOOD)
        for threshold in ("nan", "-5", "ten"):
            self.report(
                "compare", good, good, f"--threshold={threshold}", code=2, says="percentage"
            )
        self.report("compare", good, good, good, code=2, says="unrecognized arguments")
        self.report("plot", good, code=2, says="--out")
        self.report(code=2, says="usage")


class SavedAgain(ReportTest):
    def test_an_editor_changes_nothing(self):
        old = self.save("old.json", {**GOOD, "benchmarks": row(name(), 48, 49, 47)})
        expected = self.report("compare", old, self.save("new.json", GOOD), code=1).stdout
        text = json.dumps(GOOD, indent="\t", sort_keys=True, ensure_ascii=False)
        text = text.replace(": 16", ": 16.0")
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            with self.subTest(encoding=encoding):
                (self.directory / "new.json").write_bytes(
                    text.replace("\n", "\r\n").encode(encoding)
                )
                self.assertEqual(self.report("compare", old, "new.json", code=1).stdout, expected)
