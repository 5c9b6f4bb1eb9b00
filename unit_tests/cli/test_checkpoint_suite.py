from program import SPACES, ProgramTest, strict_json

QUICK = ("--suite", "checkpoint", "--file-size", "4M", "--size", "2M", "--duration", "0.00001")


class CheckpointSuite(ProgramTest):
    def test_every_row_is_checked_and_no_folder_stays(self):
        self.skip_without_hdf5()
        (self.directory / ".sluice-bench-killed").mkdir()
        self.file(".sluice-bench-killed/step", 10)
        table = self.sluice("bench", *QUICK, "--space", SPACES[0], "--out", "out.json").stdout
        rows = strict_json(self.contents("out.json"))["benchmarks"]
        rows = [row for row in rows if row["suite"] == "checkpoint"]
        snapshots = ["host"] if SPACES[0] == "host" else ["pinned", "device"]
        expected = {(path, "stall", form) for path in ("auto", "copy") for form in snapshots}
        for work in ("durable", "restore"):
            expected |= {
                ("auto", work, "left"),
                ("auto", work, "right"),
                ("libhdf5", work, "right"),
            }
        compressed = ("compressed", "compressed-10-bits")
        works = ("stall", "durable", "restore")
        expected |= {("auto", work, form) for work in works for form in compressed}
        parts = ("blocks", "structs", "arrays")
        expected |= {("auto", work, form) for work in ("stall", "restore") for form in parts}
        expected |= {("auto", "stall", "series"), ("libhdf5", "durable", "series")}
        if SPACES[0] != "host":
            expected.add(("copy", "stall", "device-interior"))
        if SPACES[0] == "host" or "kernels on it need" not in table:
            expected |= {("auto", "loop", "right"), ("auto", "loop", "series")}
            for loop in (row for row in rows if row["work"] == "loop"):
                self.assertGreater(loop["loop_slowdown_percent"], -100)
        self.assertEqual(
            {(row["path"], row["work"], row["form"]) for row in rows},
            expected | {("auto", "durable", "raw")},
        )
        for row in rows:
            self.assertEqual(row["verified"], 1)
            stored = 2 << 20 if row["form"] in parts else 60**3 * 8
            moved = 0 if row["work"] == "stall" else row["iterations"] * stored
            ratio = row.get("compression_ratio", 1)
            self.assertEqual(ratio > 1.05, row["form"] in (*compressed, "series"))
            self.assertAlmostEqual(
                sum(row.get("routes", {}).values()), moved / ratio, delta=0.1 * moved * (ratio > 1)
            )
        self.assertIn(f"checkpoint 2 MiB from {SPACES[0]}, warm, work:stall", table)
        self.assertEqual(self.names(), ["out.json"])

    def test_it_never_touches_a_file_that_is_named(self):
        data = self.file("data", 2 << 20)
        refused = self.sluice("bench", "data", *QUICK[:2], "--space", "host", code=3)
        self.assertIn("not one directory", refused.stdout)
        self.assertEqual(self.contents("data"), data)
