import math

from program import SPACES, ProgramTest, strict_json

QUICK = ("--duration", "0.0001", "--space", ",".join(SPACES), "--out", "results.json")
WAYS = {"resident", "cached", "mapped", "direct"}
MIB = 1 << 20


class CacheSuites(ProgramTest):
    def bench(self, suite, *words):
        self.table = self.sluice("bench", "--suite", suite, *QUICK, *words, code=(0, 3)).stdout
        results = strict_json(self.contents("results.json"))
        self.reasons = " ".join(one["reason"] for one in results["context"]["sluice.unavailable"])
        if "Kokkos cannot start" in self.reasons:
            self.skipTest(self.reasons)
        self.assertEqual(self.sluice("table", "results.json").stdout, self.table)
        return results["benchmarks"]

    def test_every_way_gathers_rows_and_the_hits_are_those_of_their_distribution(self):
        rows = self.bench("cache", "--file-size", "2M", "--size", "512", "--capacity", "2M,256k")
        self.assertEqual({row["path"] for row in rows}, WAYS)
        # The hit rate of an ideal cache that holds the most popular eighth of 4,096 rows.
        best = {"uniform": 1 / 8, "zipf:1": (math.log(512) + 0.577) / (math.log(4096) + 0.577)}
        for row in rows:
            with self.subTest(row=row["name"]):
                self.assertEqual(row["verified"], 1)
                read = sum(row["routes"].values()) / (row["iterations"] * 512)
                if row["path"] != "cached":
                    self.assertEqual(read, 0 if row["path"] == "resident" else 1)
                    continue
                self.assertAlmostEqual(row["read_over_used"], read)
                self.assertAlmostEqual(row["hit_fraction"], 1 - read)
                if row["capacity"] == 2 * MIB:
                    self.assertEqual(row["hit_fraction"], 1)
                elif row["space"] == "host":
                    self.assertAlmostEqual(
                        row["hit_fraction"], best[row["distribution"]], delta=0.1
                    )
        self.assertIn("cached (256 KiB)", self.table)

    def test_every_way_solves_a_graph(self):
        rows = self.bench("graph", "--file-size", "1M", "--size", "256k")
        found = {(row["path"], row["work"]) for row in rows if row["verified"] == 1}
        self.assertEqual(found, {(way, work) for way in WAYS for work in ("bfs", "components")})
        forms = {row["form"] for row in rows if row["path"] == "cached" and row["verified"] == 1}
        self.assertEqual(forms, {"rows", "values"})
        for row in rows:
            self.assertGreater(row["rounds"], 2)
            self.assertGreater(row["edges_used"], 0.9 * 65536)
            self.assertEqual(row.get("capacity"), 65536 if row["path"] == "cached" else None)

    def test_sizes_that_do_not_suit_are_unavailable(self):
        self.assertEqual(self.bench("cache,graph", "--file-size", "1M", "--size", "100"), [])
        self.assertIn("a multiple of 16", self.reasons)
        self.assertIn("a power of two", self.reasons)
        self.bench("cache", "--file-size", "1M", "--size", "4k", "--capacity", "4k")
        self.assertIn("room for two lines", self.reasons)

    def test_a_file_of_the_users_is_not_overwritten_unasked(self):
        data = self.file("mine", MIB)
        words = ("bench", "mine", "--suite", "graph", *QUICK)
        self.sluice(*words, code=2, says="the graph suite would destroy")
        self.assertEqual(self.contents("mine"), data)
