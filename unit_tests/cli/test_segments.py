from program import SPACES, ProgramTest, strict_json

QUICK = ("--suite", "segments", "--file-size", "8M", "--size", "2M", "--duration", "0.001")


class Segments(ProgramTest):
    def bench(self, *words, **expected):
        self.table = self.sluice("bench", *QUICK, "--out", "out.json", *words, **expected).stdout
        results = strict_json(self.contents("out.json"))
        self.reasons = " ".join(one["reason"] for one in results["context"]["sluice.unavailable"])
        return results["benchmarks"]

    def test_every_form_is_checked_in_every_space(self):
        rows = self.bench("--space", ",".join(SPACES))
        forms = {("requests", 256 << 10), ("list", 256 << 10), ("list", 16 << 10)}
        self.assertEqual(
            {(row["space"], row["form"], row.get("segment")) for row in rows},
            {
                (space, *form)
                for space in SPACES
                for form in forms | {("interior", None), ("enqueue", None)}
            },
        )
        self.assertIn("a segment is larger than the request", self.reasons)
        self.assertTrue(all(row["verified"] == 1 for row in rows))
        self.assertTrue(all(row["call_us"] > 0 for row in rows if row["form"] == "enqueue"))
        self.assertIn("auto list of 16 KiB", self.table)
        self.assertIn("auto list of 16 KiB", self.sluice("table", "out.json").stdout)

    def test_an_interior_counts_only_its_own_bytes(self):
        (row,) = self.bench("--space", SPACES[0], "--benchmark_filter=interior")
        self.assertEqual(row["side"], 64)
        self.assertEqual(sum(row["routes"].values()), row["iterations"] * 60**3 * 8)

    def test_paths_and_segments_of_any_size_can_be_named(self):
        words = ("--space", "host", "--path", "staged,mapped", "--segment", "1001")
        rows = self.bench(*words, "--benchmark_filter=list")
        self.assertEqual(
            {(row["route"], row["segment"]) for row in rows}, {("staged", 1001), ("mapped", 1001)}
        )
