from program import SPACES, ProgramTest, strict_json

QUICK = ("--suite", "arrays", "--file-size", "4M", "--size", "1M", "--duration", "0.00001")
COMPRESSED = {"compressed", "compressed-10-bits"}
WRITTEN = COMPRESSED | {"raw", "right", "left", "right-ghosts", "left-ghosts", "field", "float32"}


class ArraysSuite(ProgramTest):
    def test_every_form_runs_by_every_path_and_is_checked(self):
        words = ("--space", SPACES[0], "--path", "auto,mapped", "--repetitions", "1")
        table = self.sluice("bench", *QUICK, *words, "--out", "out.json").stdout
        rows = strict_json(self.contents("out.json"))["benchmarks"]
        rows = [row for row in rows if row["suite"] == "arrays"]
        read = WRITTEN | {"left-unchecked"}
        self.assertEqual(
            {(row["path"], row["work"], row["form"]) for row in rows},
            {(path, "read", form) for path in ("auto", "mapped") for form in read}
            | {("auto", "write", form) for form in WRITTEN},
        )
        for row in rows:
            self.assertEqual(row["verified"], 1)
            self.assertEqual(row.get("compression_ratio", 0) > 1.05, row["form"] in COMPRESSED)
            if row["path"] == "mapped":
                self.assertEqual(list(row["routes"]), ["mapped"])
        self.assertIn("mapped only reads", table)
        self.assertEqual(self.names(), ["out.json"])
