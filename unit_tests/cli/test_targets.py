"""Several targets in one run, and runs that require a particular route."""

import random

from program import SPACES, ProgramTest, strict_json

QUICK = ["--duration", "0.002", "--file-size", "12M", "--out", "out.json"]


class TargetsTest(ProgramTest):
    def rows(self, *words, **options):
        self.last = self.sluice("bench", *words, *QUICK, **options)
        self.saved = strict_json(self.contents("out.json"))
        return [row for row in self.saved["benchmarks"] if row["suite"] != "ceiling"]

    def test_together_is_one_striped_target_in_every_suite(self):
        words = [".", ".", ".", "--targets", "Together", "--stripe", "64k", "--cache", "warm"]
        words += ["--space", ",".join(SPACES)]
        rows = self.rows(*words, "--suite", "read,write,mapping,pipeline,engine", "--size", "1M")
        self.assertIn("targets 0 to 2, stripe 64 KiB", self.last.stdout)
        self.assertIn("stripe 64 KiB", self.sluice("table", "out.json").stdout)
        self.assertIn("sluice.target.2.name", self.saved["context"])
        self.assertIn("--targets each", str(self.saved["context"]["sluice.unavailable"]))
        # With a host-only Kokkos, kernels can read only into host memory.
        words[-1] = ",".join({*SPACES, "host"})
        rows += self.rows(*words, "--suite", "random,latency,kernel", "--size", "8k")
        suites = {"read", "write", "mapping", "random", "latency", "kernel"}
        self.assertLessEqual(suites, {row["suite"] for row in rows})
        for row in rows:
            self.assertEqual((row["members"], row["stripe"], row["verified"]), (3, 65536, 1), row)

    def test_each_is_the_default_and_users_files_stay_as_they_are(self):
        data = [self.file(name, 3 << 20, seed) for seed, name in enumerate("ab")]
        words = ["a", "emulated:b", "--suite", "read", "--space", "host", "--path", "staged"]
        words += ["--cache", "warm"]
        routes = {(row["target"], row["route"]) for row in self.rows(*words)}
        self.assertEqual(routes, {(0, "staged"), (1, "emulated")})
        for row in self.rows(*words, "--targets", "together"):
            self.assertEqual(row["size"], 6 << 20)
            self.assertEqual(row["routes"]["staged"], row["routes"]["emulated"])
        self.assertEqual([self.contents(name) for name in "ab"], data)

    def test_bad_requests_are_refused(self):
        self.file("a", 1 << 20)
        together = ["bench", "--targets", "together"]
        self.sluice(*together, "a", "./a", code=2, says="same file")
        self.sluice(*together, ".", ".", "--stripe", "1000", code=2, says="multiple of")
        self.sluice(*together, ".", ".", "--stripe", "0", code=2, says="multiple of")
        self.sluice(*together, ".", "a", "--suite", "write", code=2, says="--overwrite")
        self.sluice(*together, ".", "a", "--out", "a", code=2, says="target itself")
        self.file("b", 5000)
        self.sluice(*together, "a", "b", code=2, says="b holds 5000 bytes")
        self.sluice("bench", "--stripe", "1M", code=2, says="--targets together")
        self.sluice("bench", "--targets", "all", code=2, says="together")
        self.sluice("bench", "--numa", "1000", code=3, says="no NUMA node 1000")
        self.assertEqual(self.contents("a"), random.Random(1).randbytes(1 << 20))

    def test_a_required_route_fails_the_rows_that_leave_it(self):
        words = ["--space", "host", "--cache", "warm", "--require-route"]
        rows = self.rows(*words, "Staged", "--path", "staged,mapped", "--size", "1M", code=1)
        for row in rows:
            self.assertEqual("error_occurred" in row, row["path"] == "mapped")
        self.assertIn("took the route mapped", self.last.stdout)
        self.assertTrue(self.rows(*words, "staged", "--path", "staged", "--size", "1M"))
        absent = ["emulated:.", "--path", "mapped", "--suite", "ceiling,read,engine"]
        self.rows(*words, "mapped", *absent, code=3, says="route mapped is available")
        self.sluice("bench", "--require-route", "fast", code=2, says="o-direct")
        self.sluice("bench", *words, "dma", "--suite", "ceiling", code=2, says="check nothing")

    def test_a_few_bounced_bytes_are_off_the_route_too(self):
        words = ["--space", "host", "--cache", "warm", "--path", "direct"]
        words += ["--require-route", "o-direct", "--size"]
        if not self.rows(*words, "1M", code=(0, 3)):
            self.skipTest("no O_DIRECT here")
        self.rows(*words, (8 << 20) + 1, code=1, says="1 of 8388609 bytes took the route staged")
