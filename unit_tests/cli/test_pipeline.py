from program import SPACES, ProgramTest, strict_json

QUICK = ("--suite", "pipeline", "--duration", "0.0001", "--out", "results.json")


class Pipeline(ProgramTest):
    def bench(self, *words):
        self.table = self.sluice("bench", *QUICK, *words, code=(0, 3)).stdout
        results = strict_json(self.contents("results.json"))
        self.reasons = " ".join(one["reason"] for one in results["context"]["sluice.unavailable"])
        if not results["benchmarks"] and "Kokkos" in self.reasons:
            self.skipTest(self.reasons)
        return results["benchmarks"]

    def test_every_path_solves_a_matrix_with_a_short_last_tile(self):
        sizes = ("--size", "1100k", "--file-size", "2M", "--piece", "256k")
        rows = self.bench(*sizes, "--space", ",".join(SPACES))
        self.assertLessEqual({"auto", "naive", "staged", "mapped"}, {row["path"] for row in rows})
        self.assertEqual({row["space"] for row in rows}, set(SPACES))
        for row in rows:
            with self.subTest(row=row["name"]):
                self.assertEqual(row["verified"], 1)
                self.assertEqual(row["ring_bytes"], (1 if "overlap" in row else 3) * 256 * 1024)
                self.assertTrue(0 <= row["io_hidden_fraction"] <= 1)
                passes = sum(row["routes"].values()) / row["iterations"] / row["size"]
                self.assertAlmostEqual(passes, 8, delta=0.02)
        self.assertIn("hidden %", self.table)
        self.assertEqual(self.sluice("table", "results.json").stdout, self.table)

    def test_a_matrix_that_is_too_small_is_unavailable(self):
        self.assertEqual(self.bench("--size", "4k", "--file-size", "1M", "--space", "host"), [])
        self.assertIn("give it from 256 KiB", self.reasons)

    def test_a_file_of_the_users_is_not_overwritten_unasked(self):
        data = self.file("mine", 1 << 20)
        self.sluice("bench", "mine", *QUICK, code=2, says="the pipeline suite would destroy")
        self.assertEqual(self.contents("mine"), data)
