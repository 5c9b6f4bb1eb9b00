from program import SPACES, ProgramTest, strict_json

MIB = 1 << 20
QUICK = ("--duration", "0.002", "--benchmark_format=json")


class Controllers(ProgramTest):
    def rows(self, *words):
        return strict_json(self.sluice("bench", *QUICK, *words).stdout)["benchmarks"]

    def test_read_and_write_say_emulated_on_every_space(self):
        data = self.file("in", 3 * MIB + 1)
        for space in SPACES:
            for path in ("auto", "staged"):
                old = self.file("disk", 4 * MIB + 100, seed=2)
                way = ("emulated:disk", "--path", path, "--space", space, "--offset", 77, "--json")
                wrote = self.sluice("write", *way, "--input", "in", "--overwrite", "--verify")
                self.assertEqual(strict_json(wrote.stdout)["routes"], {"emulated": len(data)})
                self.assertEqual(self.contents("disk"), old[:77] + data + old[77 + len(data) :])
                self.sluice("read", *way, "--output", "out")
                self.assertEqual(self.contents("out"), self.contents("disk")[77:])

    def test_identify(self):
        self.file("disk", 1025)
        identity = strict_json(self.sluice("identify", "emulated:disk", "--json").stdout)
        self.assertEqual(identity["model"], "Sluice software controller")
        self.assertEqual(identity["max_transfer_bytes"], MIB)
        (namespace,) = identity["namespaces"]
        self.assertEqual(
            (namespace["id"], namespace["block_size"], namespace["blocks"]), (1, 512, 3)
        )
        self.assertIn("3 blocks of 512 bytes", self.sluice("identify", "emulated:disk").stdout)

    def test_bad_input_is_named_and_nothing_is_written(self):
        data = self.file("disk", 1000)
        self.file("in", 600, seed=2)
        write = ("write", "emulated:disk", "--input", "in")
        for words, code, says in (
            (write, 2, "--overwrite"),
            ((*write, "--overwrite", "--offset", 401), 1, "it holds only 1000"),
            ((*write, "--overwrite", "--path", "naive"), 3, "use direct or staged"),
            (("write", "emulated:new", "--input", "in", "--overwrite"), 1, "No such file"),
            (("write", "nvme:typo", "--input", "in", "--overwrite"), 2, "not a PCI address"),
            (("read", "emulated:disk", "--output", "disk"), 2, "the target itself"),
            (("read", "in", "--output", "emulated:disk"), 2, "only a file"),
            (("bench", "emulated:disk", "--suite", "write"), 2, "--overwrite"),
            (("identify", "disk"), 2, "emulated:disk"),
            (("bind", "typo", "--to", "vfio"), 2, "lspci"),
        ):
            with self.subTest(words=words):
                self.sluice(*words, code=code, says=says)
                self.assertEqual((self.names(), self.contents("disk")), (["disk", "in"], data))

    def test_every_suite_runs_on_files_and_on_the_software_controller(self):
        suites = ("read", "write", "random", "latency", "engine")
        rows = self.rows(
            *(".", "emulated:.", "--suite", ",".join(suites), "--file-size", "16M", "--size", "8k"),
            *("--depth", "1,4", "--path", "auto,staged,direct", "--space", ",".join(SPACES)),
        )
        for target in (0, 1):
            self.assertEqual({row["suite"] for row in rows if row["target"] == target}, set(suites))
        for row in rows:
            with self.subTest(row=row["name"]):
                self.assertEqual(row["verified"], 1)
                self.assertAlmostEqual(row["iops"] * row["real_time"] / 1e9, 1)
                if row["path"] not in ("pread", "io_uring"):
                    emulated = row["target"] == 1 or row["suite"] == "engine"
                    self.assertEqual(row["route"] == "emulated", emulated)
                if row["suite"] in ("random", "latency"):
                    self.assertTrue(0 < row["p50_us"] <= row["p99_us"] <= row["p999_us"])
                    self.assertEqual(sum(row["routes"].values()), row["size"] * row["iterations"])
