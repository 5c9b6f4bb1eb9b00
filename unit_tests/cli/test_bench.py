import itertools
import mmap
import os
import signal
import subprocess
import time

from program import SLUICE, SPACES, ProgramTest, strict_json
from tripwire import tripwire

MIB = 1 << 20
QUICK = ("--file-size", "16M", "--duration", "0.002", "--out", "results.json")
ON_HOST = ("--space", "host")


class Bench(ProgramTest):
    def bench(self, *words, **expected):
        self.table = self.sluice("bench", *QUICK, *words, **expected).stdout
        return self.rows()

    def rows(self):
        results = strict_json(self.contents("results.json"))
        self.context = results["context"]
        return results["benchmarks"]

    def reasons(self):
        return " ".join(entry["reason"] for entry in self.context["sluice.unavailable"])

    def test_rows_follow_the_contract(self):
        rows = self.bench(
            "--suite", "Ceiling,read,write", "--size", "4M", "--space", ",".join(SPACES)
        )
        self.assertEqual(self.context["sluice.schema"], "1")
        for key in (
            "version",
            "commit",
            "command_line",
            "kernel",
            "cpu",
            "gpu",
            "driver",
            "kokkos",
        ):
            self.assertTrue(self.context["sluice." + key], key)
        self.assertEqual(len({row["name"] for row in rows}), len(rows))
        for row in rows:
            with self.subTest(row=row["name"]):
                suite, *parts = row["name"].split("/")
                self.assertEqual(row["suite"], suite)
                for key, value in (part.split(":") for part in parts):
                    self.assertEqual(row[key], int(value) if value.isdigit() else value)
                self.assertFalse({"threads", "depth", "piece"} & set(row))
                self.assertEqual((row["verified"], row["label"]), (1, "route=" + row["route"]))
                self.assertAlmostEqual(
                    row["bytes_per_second"] * row["real_time"] / 1e9 / row["size"], 1
                )
                if suite != "ceiling":
                    moved = row["size"] * row["iterations"]
                    self.assertEqual(sum(row["routes"].values()), moved)
                    self.assertAlmostEqual(
                        row["cached_fraction"], row["cache"] == "warm", delta=0.02
                    )
                if row["cache"] == "cold":
                    self.assertGreater(row["storage_read_bytes"], 0.97 * moved)
        for space in SPACES:
            mine = [row for row in rows if row["space"] == space]
            self.assertEqual({row["suite"] for row in mine}, {"ceiling", "read", "write"})
            for key, values in (
                ("registration", {"each", "held"}),
                ("call", {"first"}),
                ("sync", {"none", "data"}),
            ):
                self.assertEqual({row[key] for row in mine if key in row}, values)
            self.assertRegex(self.table, rf"read 4 MiB into {space}, warm.*\(ceiling [\d.]+ GB/s\)")
        self.assertRegex(self.table, r"staged +[\d.]+ +\d+% +[\d.]+  staged")
        self.assertIn("mapped only reads", self.table.split("unavailable")[1])
        self.assertEqual(self.names(), ["results.json"])

    def test_sweeps_give_one_row_for_each_setting_that_a_path_has(self):
        sweep = (
            "--size",
            "4k:16k",
            "--threads",
            "default,3",
            "--path",
            "naive,staged",
            "--cache",
            "warm",
        )
        rows = self.bench("--suite", "read", *sweep, *ON_HOST)
        found = sorted((row["path"], row.get("threads", 0), row["size"]) for row in rows)
        ways = (("naive", 0), ("staged", 0), ("staged", 3))
        self.assertEqual(found, [(*way, size) for way in ways for size in (4096, 8192, 16384)])

    def test_a_users_file_is_never_changed_grown_or_removed(self):
        data = self.file("mine", MIB + 5)
        before = os.stat(self.directory / "mine").st_mtime_ns
        rows = self.bench("mine", "--size", "512k:2M", *ON_HOST)
        self.assertEqual({row["size"] for row in rows}, {MIB // 2, MIB})
        self.assertIn("larger than the target", self.reasons())
        self.assertEqual({row["size"] for row in self.bench("mine", *ON_HOST)}, {MIB + 5})
        self.sluice("bench", "mine", "--suite", "write", code=2, says="--overwrite")
        self.sluice("bench", "mine", "--out", "mine", code=2, says="the target itself")
        self.assertEqual(self.contents("mine"), data)
        self.assertEqual(os.stat(self.directory / "mine").st_mtime_ns, before)

        self.bench("mine", "--suite", "write", "--overwrite", "--size", "1M", *ON_HOST)
        self.assertNotEqual(self.contents("mine"), data)
        self.assertEqual(self.contents("mine")[MIB:], data[MIB:])

    def test_holes_and_tmpfs_are_never_called_cold(self):
        with open(self.directory / "holes", "wb") as holes:
            holes.truncate(16 * MIB)
        for target, suite in itertools.product(
            ("holes", "/dev/shm"), ("read", "random", "latency")
        ):
            self.assertEqual(
                self.bench(target, "--suite", suite, "--cache", "cold", *ON_HOST, code=3), []
            )
            self.assertIn("cannot be made cold", self.reasons())
            self.assertNotIn("/proc/self", self.reasons())
        self.assertEqual(
            self.bench("holes", "--suite", "read", "--path", "direct", *ON_HOST, code=3), []
        )

    def test_a_range_that_starts_partly_cached_is_not_cold_whatever_is_read_ahead(self):
        with open(self.directory / "held", "w+b", buffering=0) as file:
            for _ in range(4096):
                file.write(os.urandom(4096))
            os.fsync(file.fileno())
            # Linux does not evict pages that are mapped.
            tail = MIB // 16
            held = [mmap.mmap(file.fileno(), tail, offset=end * MIB - tail) for end in range(1, 17)]
        self.assertTrue(all(mapping[:] for mapping in held))
        words = ["--suite", "read", "--path", "naive", "--cache", "cold", "--size", "1M"]
        self.assertEqual(self.bench("held", *words, *ON_HOST, code=3), [])
        self.assertIn("cannot be made cold", self.reasons())

    def test_results_that_cannot_be_printed_are_a_failure(self):
        full = ("sh", "-c", '"$@" >/dev/full', "sh")
        self.bench("--benchmark_format=json", *ON_HOST, prefix=full, code=1, says="standard output")

    def test_nothing_to_run_is_not_success(self):
        self.assertEqual(
            len(self.bench("--suite", "ceiling,read", "--path", "cufile", *ON_HOST)), 2
        )
        (self.directory / "results.json").unlink()
        self.assertEqual(self.bench("--path", "cufile", *ON_HOST, code=3), [])
        self.assertEqual(
            self.bench("--benchmark_filter=nothing", *ON_HOST, code=2, says="matches no row"), []
        )

    def test_googles_flags_work(self):
        flags = ("--benchmark_filter=path:naive.*warm.*size:4096$", "--benchmark_repetitions=3")
        more = (
            "--benchmark_report_aggregates_only=true",
            "--benchmark_enable_random_interleaving=true",
        )
        rows = self.bench(
            "--size",
            "4k,40k",
            *flags,
            *more,
            "--benchmark_context=rack=7",
            "--benchmark_format=json",
            *ON_HOST,
        )
        self.assertEqual(
            [row["aggregate_name"] for row in rows], ["mean", "median", "stddev", "cv"]
        )
        self.assertEqual(self.context["rack"], "7")
        self.assertEqual(strict_json(self.table)["benchmarks"], rows)

    def test_bad_usage_is_refused_before_anything_is_touched(self):
        self.bench("--suite", "ceiling", *ON_HOST)
        kept = self.contents("results.json")
        for words, says in (
            (("--size", "0"), "above 0"),
            (("--size", "1M:1k"), "backwards"),
            (("--threads", "0"), "--threads"),
            (("--threads", "257"), "from 1 to 256"),
            (("--depth", "4097"), "from 1 to 4096"),
            (("--batch", "16777217"), "to 16777216"),
            (("--teams", "65537"), "to 65536"),
            (("--suite", "reed"), "choose from"),
            (("--repetitions", "0"), "--repetitions"),
            (("--benchmark_filter=(",), "no regular expression"),
            (("--benchmark_nonsense",), "--benchmark_nonsense"),
        ):
            with self.subTest(words=words):
                self.sluice("bench", *QUICK, *words, code=2, says=says)
                self.assertEqual(self.contents("results.json"), kept)
        self.sluice("bench", "--out", "no/such.json", code=1, says="No such file")

    def test_a_sweep_past_the_limit_is_refused_even_if_no_row_could_run(self):
        counts = ",".join(map(str, range(1, 201)))
        for more in (
            ("--threads", counts, "--depth", counts),
            ("--threads", counts, "--size", "1:8000p"),
        ):
            self.sluice("bench", *QUICK, *more, *ON_HOST, code=2, says="more than 20000 rows")
            self.assertEqual(self.names(), [])

    def test_odd_names_stay_text(self):
        name = os.fsdecode(b'a "b" {c} %s \xff')
        self.file(name, 4096)
        self.bench(name, "--path", "naive", "--cache", "warm", *ON_HOST)
        self.assertEqual(self.context["sluice.target.0.name"], 'a "b" {c} %s \ufffd')

    def test_one_eviction_does_not_make_a_warm_row_unavailable(self):
        self.file("data", 16 * MIB)
        words = "data --suite read --path naive --space host --cache warm --size 16M"
        words += " --duration 0.002 --out results.json"
        # The first read only warms the row up, and the second is timed.
        command = [*tripwire("transfer", signal.SIGSTOP, turn=2), SLUICE, "bench", *words.split()]
        with subprocess.Popen(command, cwd=self.directory, stdout=subprocess.DEVNULL) as run:
            os.waitpid(run.pid, os.WUNTRACED)
            with open(self.directory / "data") as data:
                os.fsync(data)
                os.posix_fadvise(data.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            run.send_signal(signal.SIGCONT)
            self.assertEqual(run.wait(timeout=60), 0)
        self.assertLess(self.rows()[0]["storage_read_bytes"], 2 * MIB)

    def stop_in_second_row(self, number, *words, **options):
        """Returns the rest of standard error."""
        sweep = ("--file-size", "16M", "--duration", "0.1", "--out", "results.json", *words)
        with subprocess.Popen(
            [SLUICE, "bench", *sweep, *ON_HOST],
            cwd=self.directory,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        ) as run:
            next(line for line in run.stderr if line.startswith("[2/"))
            run.send_signal(number)
            self.assertEqual(run.wait(timeout=60), 128 + number)
            return run.stderr.read()

    def test_a_signal_finalizes_kokkos(self):
        kernels = ("--suite", "kernel")
        if self.sluice("bench", *kernels, *ON_HOST, "--list", code=(0, 3)).returncode:
            self.skipTest("this Kokkos needs a GPU")
        tool = os.path.join(os.path.dirname(SLUICE), "libsluice_finalize_tool.so")
        # Kokkos 3 knows only the second name.
        names = dict.fromkeys(("KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"), tool)
        said = self.stop_in_second_row(signal.SIGTERM, *kernels, env=os.environ | names)
        self.assertIn("Kokkos was finalized", said)

    def test_a_signal_amid_a_later_repetition_keeps_the_earlier_ones(self):
        # With so small a file, each repetition has many passes.
        words = "--suite read --path naive --space host --cache warm --size 4k --file-size 64k"
        words += " --duration 0.02 --repetitions 5000 --out results.json"
        command = [SLUICE, "bench", *words.split()]
        with subprocess.Popen(command, cwd=self.directory, stderr=subprocess.PIPE) as run:
            run.stderr.readline()
            time.sleep(3)
            run.send_signal(signal.SIGINT)
            self.assertEqual(run.wait(timeout=60), 130, run.stderr.read())
        self.assertEqual({row["verified"] for row in self.rows()}, {1})

    def test_a_signal_leaves_valid_json_with_what_finished(self):
        for number in (signal.SIGINT, signal.SIGTERM):
            self.stop_in_second_row(number, "--size", "4k:1M")
            rows = self.rows()
            self.assertTrue(2 <= len(rows) < 50, len(rows))
            self.assertTrue(all(row["verified"] == 1 for row in rows))
            self.assertEqual(self.names(), ["results.json"])
