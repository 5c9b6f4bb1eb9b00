"""The program under other programs' settings, at a limit, and on a limited file system."""

import itertools
import os
import signal
import subprocess

from program import SLUICE, ProgramTest, strict_json
from tripwire import preloading, tripwire

QUICK = "bench --space host --file-size 4M --size 4k --duration 0.002 --out out.json".split()


class OtherProgramsSettings(ProgramTest):
    def assert_each_is_ignored(self, settings: str, *words: str) -> None:
        def rows_and_messages(*setting: str) -> tuple[list[str], list[str]]:
            (self.directory / "out.json").unlink(missing_ok=True)
            said = self.sluice(*QUICK, *words, prefix=("env", *setting)).stderr.splitlines()
            rows = strict_json(self.contents("out.json"))["benchmarks"]
            return [row["name"] for row in rows], [line for line in said if line[:1] != "["]

        expected = rows_and_messages()
        for setting in settings.split():
            with self.subTest(setting=setting):
                self.assertEqual(rows_and_messages(setting), expected)

    def test_google_benchmarks(self) -> None:
        self.assert_each_is_ignored(
            """BENCHMARK_FORMAT=yaml BENCHMARK_OUT_FORMAT=xml BENCHMARK_TIME_UNIT=minutes V=3
            BENCHMARK_COLOR= BENCHMARK_PERF_COUNTERS=BRANCHES BENCHMARK_MIN_WARMUP_TIME=1e9
            BENCHMARK_MIN_TIME=5x BENCHMARK_REPETITIONS=many BENCHMARK_DRY_RUN=1
            BENCHMARK_LIST_TESTS=1 BENCHMARK_OUT=theirs.json BENCHMARK_CONTEXT=a""",
            *"--suite read --path naive --cache warm".split(),
        )
        self.assertEqual(self.names(), ["out.json"])

    def test_kokkoss(self) -> None:
        kernels = "--suite kernel --teams 1 --cache warm".split()
        if not self.sluice(*QUICK, *kernels, "--list", code=(0, 3)).stdout:
            self.skipTest("this Kokkos needs a GPU")
        self.assert_each_is_ignored(
            """KOKKOS_NUM_THREADS=all KOKKOS_DEVICE_ID=gpu0 KOKKOS_NUMA= KOKKOS_NUM_DEVICES=x
            KOKKOS_DISABLE_WARNINGS=no KOKKOS_MAP_DEVICE_ID_BY=luck KOKKOS_VISIBLE_DEVICES=9""",
            *kernels,
        )


class FewDescriptors(ProgramTest):
    def test_bench_works_or_names_the_limit(self) -> None:
        self.skip_if_sanitized()
        words = (*QUICK, "--suite", "read", "--path", "naive", "--cache", "warm")
        codes = set()
        for limit in (4, 5, 6, 7, 256):
            run = self.sluice(*words, prefix=("prlimit", f"--nofile={limit}"), code=(0, 1))
            self.assertEqual("Too many open files" in run.stderr, run.returncode == 1, run.stderr)
            self.assertNotIn("/proc/self", run.stderr)
            codes.add(run.returncode)
        self.assertEqual(codes, {0, 1})


class SmallFiles(ProgramTest):
    def test_bench_names_the_limit_and_the_folder(self) -> None:
        says = "the scratch file in . past the 100000 bytes that 'ulimit -f' allows"
        self.sluice(*QUICK, prefix=("prlimit", "--fsize=100000"), code=1, says=says)


class MeagreFileSystem(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        self.skip_if_sanitized()
        self.preload_prefix = preloading("limited_file_system")

    def test_bench_measures_the_paths_that_map_nothing(self) -> None:
        self.sluice(*QUICK, "--suite", "read,write", prefix=self.preload_prefix)
        rows = strict_json(self.contents("out.json"))["benchmarks"]
        for suite in ("read", "write"):
            paths = {row["path"] for row in rows if row["suite"] == suite and row["verified"]}
            self.assertLessEqual({"auto", "naive", "staged"}, paths)
            self.assertNotIn("mapped", paths)

    def test_a_killed_bench_leaves_no_scratch_file(self) -> None:
        command = [*self.preload_prefix, SLUICE, *QUICK[:-4], "--duration", "1"]
        with subprocess.Popen(command, cwd=self.directory, stderr=subprocess.PIPE) as run:
            next(line for line in run.stderr if line.startswith(b"[1/"))
            run.kill()
        self.assertEqual(self.names(), [])


class ClosedDescriptors(ProgramTest):
    def test_no_file_takes_their_numbers(self) -> None:
        data = self.file("in", 1 << 20)
        (self.directory / "copy").touch()
        commands = (
            ("write", "copy", "--input", "in"),
            ("read", "in", "--output", "out"),
            ("bench", "copy", *QUICK[1:], "--suite", "read", "--path", "naive", "--cache", "warm"),
        )
        for closed, words in itertools.product(([0], [1], [2], [0, 1, 2]), commands):
            closing = ["sh", "-c", 'exec "$@"' + "".join(f" {fd}>&-" for fd in closed), "sh"]
            command = [*closing, *tripwire("sync", signal.SIGSTOP), SLUICE, *words]
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            with self.subTest(closed=closed, command=words[0]):
                with subprocess.Popen(command, cwd=self.directory, **quiet) as run:
                    self.assertTrue(os.WIFSTOPPED(os.waitpid(run.pid, os.WUNTRACED)[1]))
                    try:
                        files = {os.readlink(f"/proc/{run.pid}/fd/{fd}") for fd in closed}
                    finally:
                        run.send_signal(signal.SIGCONT)
                self.assertEqual((run.returncode, files), (0, {os.devnull}))
        self.assertEqual((self.contents("copy"), self.contents("out")), (data, data))
