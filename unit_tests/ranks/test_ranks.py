"""`sluice bench` under an MPI launcher, which SLUICE_MPIEXEC names."""

import itertools
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

from program import SLUICE, SPACES, ProgramTest, strict_json
from tripwire import tripwire

MIB = 1 << 20
QUICK = ["--duration", "0.002", "--file-size", "8M", "--cache", "warm", "--out", "out.json"]
ONE_ROW = ["--suite", "read", "--space", "host", "--path", "staged", "--size", "1M"]
# Open MPI settings for containers and small machines. Other launchers ignore them.
os.environ.update(
    OMPI_ALLOW_RUN_AS_ROOT="1",
    OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
    OMPI_MCA_rmaps_base_oversubscribe="1",
    PRTE_MCA_rmaps_default_mapping_policy=":oversubscribe",
    OMPI_MCA_pml="ob1",
    OMPI_MCA_btl="^openib,ofi,uct,tcp",
)


def launcher(count):
    return [os.environ["SLUICE_MPIEXEC"], "-n", str(count)]


class RanksTest(ProgramTest):
    def bench(self, count, *words, **options):
        self.last = self.sluice("bench", *words, *QUICK, prefix=launcher(count), **options)
        return self.saved()

    def saved(self):
        saved = strict_json(self.contents("out.json"))
        self.context = saved["context"]
        return saved["benchmarks"]

    def test_one_two_and_four_ranks_write_one_result(self):
        for count in (1, 2, 4):
            words = ["--suite", "ceiling,read,random", "--space", ",".join(SPACES), "--size", "64k"]
            words += ["--path", "auto,staged", "--repetitions", "2"]
            rows = self.bench(count, *words, "--benchmark_enable_random_interleaving")
            self.assertNotIn("sluice.incomplete", self.context)
            self.assertEqual(self.names(), ["out.json"])
            self.assertEqual(self.last.stdout.count(f"random 64 KiB into {SPACES[0]},"), 1)
            self.assertEqual({row["ranks"] for row in rows}, {count})
            for row in (row for row in rows if row["run_type"] == "iteration" and count > 1):
                self.assertEqual(row["iterations"] % count, 0)
                slowest = row["slowest_rank_bytes_per_second"]
                self.assertAlmostEqual(row["bytes_per_second"] / slowest, count)
                self.assertGreaterEqual(row["fastest_rank_bytes_per_second"], slowest)
                self.assertLess(max(row["slowest_rank"], row["fastest_rank"]), count)
                if row["suite"] != "ceiling":
                    self.assertEqual(sum(row["routes"].values()), row["iterations"] * 65536)
        self.assertIn("on 4 ranks", self.sluice("table", "out.json").stdout)

    def test_ranks_of_one_host_get_cpus_of_their_own(self):
        if len(os.sched_getaffinity(0)) < 2:
            self.skipTest("needs two CPUs")
        self.bench(2, *ONE_ROW)
        self.assertNotEqual(self.context["sluice.rank.0.cpus"], self.context["sluice.rank.1.cpus"])
        self.bench(2, *ONE_ROW, "--numa", "0")
        self.assertEqual(self.context["sluice.rank.1.numa_node"], "0")

    def test_names_take_the_rank_and_the_host_and_nothing_else(self):
        names = [f"100%-%s%{rank}-{socket.gethostname()}%" for rank in (0, 1)]
        for name in names:
            self.file(name, 2 * MIB)
        rows = self.bench(2, "100%-%s%%r-%h%", *ONE_ROW[:-2])
        self.assertEqual({row["size"] for row in rows}, {2 * MIB})
        self.assertEqual([self.context[f"sluice.rank.{rank}.target.0"] for rank in (0, 1)], names)

    def test_a_shared_file_is_used_in_parts(self):
        before = self.file("shared", 4 * MIB + 123)
        words = ["shared", "--overwrite", "--space", "host", "--suite"]
        rows = self.bench(2, *words, "write,read", "--sync", "none")
        self.assertEqual({row["size"] for row in rows}, {2 * MIB})
        after = self.contents("shared")
        for page in range(0, 4 * MIB, 4096):
            self.assertNotEqual(after[page : page + 4096], before[page : page + 4096])
        self.assertEqual(after[4 * MIB :], before[4 * MIB :])
        rows = self.bench(2, *words, "random,latency,kernel", "--size", "4k")
        self.assertIn("pread", {row["path"] for row in rows})

    def test_a_slow_rank_and_its_other_route_are_shown(self):
        words = [SLUICE, "bench", *ONE_ROW, *QUICK]
        command = [*launcher(1), *words, ".", ":", "-n", "1", *words, "emulated@5:."]
        output = subprocess.check_output(command, cwd=self.directory, text=True, timeout=120)
        self.assertIn("by rank: staged, emulated", output)
        for row in self.saved():
            self.assertEqual(row["rank_routes"], ["staged", "emulated"])
            self.assertLessEqual(row["bytes_per_second"], 2 * 5e6)
        self.assertIn("by rank: staged, emulated", self.sluice("table", "out.json").stdout)

        command = [*command, "--require-route", "staged"]
        command.insert(command.index(":"), "--require-route=staged")
        result = subprocess.run(command, cwd=self.directory, capture_output=True, timeout=120)
        self.assertEqual(result.returncode, 1)
        (row,) = self.saved()
        self.assertIn("rank 1: ", row["error_message"])
        self.assertIn("sluice.incomplete", self.context)

    def test_a_row_that_one_rank_cannot_run_is_left_out_with_its_reason(self):
        self.file("data0", 4 * MIB)
        self.file("data1", MIB)
        rows = self.bench(2, "data%r", *ONE_ROW, "--size", "2M")
        self.assertEqual({row["size"] for row in rows}, {MIB})
        reasons = [entry["reason"] for entry in self.context["sluice.unavailable"]]
        self.assertTrue(reasons and all(reason.startswith("rank 1: ") for reason in reasons))

    def test_a_rank_that_cannot_start_ends_the_job(self):
        self.file("data0", MIB)
        self.assertEqual(self.bench(2, "data%r", code=1, says="rank 1: cannot open data1"), [])
        self.assertIn("data1", self.context["sluice.incomplete"])
        self.assertEqual(self.last.stderr.count("cannot open"), 1)

    def test_a_mistake_leaves_the_users_files_alone(self):
        self.bench(1, *ONE_ROW)
        older = self.contents("out.json")
        self.file("data0", MIB)
        self.file("data00", MIB)
        data = self.file("data1", MIB)
        prefix = launcher(2)
        self.sluice("bench", "typo%r", *QUICK, prefix=prefix, code=1, says="typo0")
        self.sluice("bench", "data%r", "--out", "data1", prefix=prefix, code=2, says="itself")
        impatient = ["data1", "--out", "data1", "--rank-timeout", "0.000001"]
        self.sluice("bench", *impatient, prefix=prefix, code=(1, 2))
        self.sluice("bench", "data%r", "data%r0", "--list", *QUICK, prefix=prefix, code=1)
        self.assertEqual((self.contents("out.json"), self.contents("data1")), (older, data))
        names = self.sluice("bench", *ONE_ROW, "--list", prefix=prefix).stdout.split()
        self.assertTrue(names and len(names) == len(set(names)))

    def test_a_job_that_ends_before_its_first_row_keeps_an_earlier_result(self):
        self.bench(2, *ONE_ROW)
        earlier = self.contents("out.json")
        self.file("data0", MIB)
        self.bench(2, "data%r", code=1, says="rank 1: cannot open data1")
        self.assertEqual(self.contents("out.json"), earlier)
        words = [SLUICE, "bench", "data0", *QUICK, "--suite", "read", "--path", "naive"]
        words += ["--space", "host"]
        self.file("data0", 2 * MIB)
        for rank, number in itertools.product((0, 1), (signal.SIGKILL, signal.SIGTERM)):
            with self.subTest(rank=rank, signal=number):
                ranks = [words, words]
                ranks[rank] = [*tripwire("transfer", number), *words]
                command = [*launcher(1), *ranks[0], ":", "-n", "1", *ranks[1]]
                job = subprocess.run(command, cwd=self.directory, capture_output=True, timeout=120)
                self.assertNotEqual(job.returncode, 0)
                self.assertEqual(self.contents("out.json"), earlier)

    def test_other_data_is_not_replaced(self):
        data = self.file("out.json", 100)
        self.sluice("bench", *ONE_ROW, *QUICK, prefix=launcher(2), code=2, says="no result")
        self.assertEqual(self.contents("out.json"), data)

    def signal_a_rank(self, rank, number, *words):
        """Signals a rank once the first benchmark case is done. Returns the job's output."""
        noting = 'echo $$ >pid${OMPI_COMM_WORLD_RANK:-$PMI_RANK}; exec "$@"'
        words = [*ONE_ROW[:-1], "4k:1M", *QUICK[2:], "--duration", "0.2", *words]
        command = [*launcher(2), "sh", "-c", noting, "sh", SLUICE, "bench", *words]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=self.directory, **pipes) as job:
            self.assertTrue(any(line.startswith("[1/") for line in job.stderr))
            pids = [int(self.contents(f"pid{each}")) for each in (0, 1)]
            os.kill(pids[rank], number)
            said = job.communicate(timeout=120)[1]
        self.assertNotEqual(job.returncode, 0)
        self.saved()
        self.assertIn("sluice.incomplete", self.context)
        deadline = time.monotonic() + 60
        while any(is_alive(pid) for pid in pids):
            self.assertLess(time.monotonic(), deadline, "a rank is left behind")
            time.sleep(0.05)
        (self.directory / "out.json").unlink()
        return said

    def test_a_killed_rank_leaves_valid_json(self):
        for rank in (0, 1):
            self.assertIn(f"rank {rank}", self.signal_a_rank(rank, signal.SIGKILL))

    def test_an_interrupted_rank_ends_the_job(self):
        for rank in (0, 1):
            self.assertIn("interrupted", self.signal_a_rank(rank, signal.SIGTERM))

    def test_a_rank_that_stops_answering_is_not_waited_for(self):
        said = self.signal_a_rank(1, signal.SIGSTOP, "--rank-timeout", "3")
        self.assertIn("rank 1 did not answer within 3 s", said)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
