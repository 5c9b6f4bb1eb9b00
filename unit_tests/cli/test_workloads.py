import json
import os
import signal
import struct
import subprocess

from program import SPACES, ProgramTest, strict_json
from tripwire import preloading, tripwire

QUICK = ("--space", ",".join(SPACES), "--duration", "0.0001", "--benchmark_format=json")
IOLOG = """fio version 3 iolog
0 data add
1 data open
2 data read 1099511627776 4096
3 data write 1099511627876 1000
4 other write 0 70000
5 other sync 0 0
6 data trim 0 4096
100006 other read 512 8192
100007 data close
"""


class WorkloadTest(ProgramTest):
    def bench(self, *words, **expected):
        result = strict_json(self.sluice("bench", *QUICK, *words, **expected).stdout)
        self.reasons = " ".join(one["reason"] for one in result["context"]["sluice.unavailable"])
        return [row for row in result["benchmarks"] if row["suite"] != "ceiling"]


class Mixed(WorkloadTest):
    def test_every_path_takes_skewed_and_unaligned_mixes(self):
        mixes = (
            "--read-share",
            "0,70,100",
            "--distribution",
            "zipf:1.2,sequential",
            "--alignment",
            "1",
        )
        rows = self.bench(
            "--suite", "mixed", "--file-size", "1M", "--size", 3000, "--threads", 3, *mixes
        )
        self.assertTrue(all(row["verified"] == 1 and row["p99_us"] > 0 for row in rows))
        paths = {
            share: {r["path"] for r in rows if r["read_share"] == share} for share in (70, 100)
        }
        self.assertLessEqual({"auto", "naive", "staged"}, paths[70])
        self.assertEqual(paths[100] - paths[70], {"mapped"})

    def test_its_requests_have_the_share_the_skew_and_the_alignment(self):
        self.file("mine", 1000 * 512)
        words = ("--suite", "mixed", "--path", "naive", "--size", 512, "--threads", 100, "mine")
        mix = (
            "--distribution",
            "zipf:2",
            "--read-share",
            25,
            "--alignment",
            8,
            "--repetitions",
            20,
        )
        self.bench(*words, *mix, "--overwrite", env={**os.environ, "SLUICE_TRACE": "t.json"})
        events = [one for one in json.loads(self.contents("t.json")) if "ranges" in one["args"]]
        offsets = [int(one["args"]["ranges"].split("+")[0]) for one in events]
        self.assertGreater(len(events), 2000)
        self.assertAlmostEqual(
            sum(one["cat"] == "read" for one in events) / len(events), 0.25, delta=0.05
        )
        self.assertEqual({offset % 16 for offset in offsets}, {0, 8})
        # The most popular location gets a share of 1 / (1 + 1/4 + 1/9 + ...) of the requests.
        self.assertAlmostEqual(
            sum(offset < 512 for offset in offsets) / len(events), 0.608, delta=0.06
        )

    def test_rows_in_sequence_do_not_all_start_at_the_same_place(self):
        words = ("--suite", "mixed", "--distribution", "sequential", "--file-size", "64M")
        self.bench(*words, "--threads", 1, env={**os.environ, "SLUICE_TRACE": "t.json"})
        events = [one["args"] for one in json.loads(self.contents("t.json"))]
        offsets = [int(one["ranges"].split("+")[0]) for one in events if one.get("bytes") == 4096]
        self.assertGreater(max(offsets), 16 << 20)

    def test_only_a_mix_with_writes_needs_permission(self):
        data = self.file("mine", 1 << 20)
        self.sluice(
            "bench", "mine", "--suite", "mixed", code=2, says="the mixed suite would destroy"
        )
        self.assertTrue(
            self.bench("mine", "--suite", "mixed", "--read-share", 100, "--path", "auto")
        )
        self.assertEqual(self.contents("mine"), data)
        self.sluice("bench", "--distribution", "zipf:0", code=2, says="zipf:S with S above 0")

    def test_a_write_that_is_lost_or_strays_fails_the_row(self):
        words = (
            "--suite",
            "mixed",
            "--path",
            "naive",
            "--size",
            1001,
            "--file-size",
            "64M",
            "--threads",
            1,
        )
        for fault, says in (("lose", "not what was written"), ("overrun", "a write beside it")):
            prefix = [*preloading("faulty_writes"), f"FAULTY_WRITES={fault}"]
            self.bench(*words, "--read-share", 0, code=1, says=says, prefix=prefix)


class Replay(WorkloadTest):
    def replay(self, text, *words, **expected):
        (self.directory / "log").write_bytes(text if isinstance(text, bytes) else text.encode())
        return self.bench("--trace", "log", "--file-size", "2M", *words, **expected)

    def test_an_iolog_runs_on_every_path_at_either_pace_and_not_on_its_files(self):
        data = self.file("data", 10_000)
        rows = self.replay(IOLOG, "--pace", "flat,recorded", says="1 trims are left out")
        self.assertLessEqual({"auto", "naive", "staged"}, {row["path"] for row in rows})
        for row in rows:
            self.assertEqual((row["size"], row["requests_replayed"]), (83_288, 4))
            self.assertEqual(sum(row["routes"].values()), 83_288 * row["iterations"])
            self.assertAlmostEqual(row["iops"] * 83_288 / row["bytes_per_second"], 4, places=3)
            if row["pace"] == "recorded":
                self.assertLess(row["iops"], 4 * 10)
        self.assertEqual((self.names(), self.contents("data")), (["data", "log"], data))
        self.assertEqual(self.replay(IOLOG, "data", "--overwrite", code=3), [])
        self.assertIn("only on scratch files", self.reasons)

    def test_an_iolog_saved_in_any_usual_way_is_the_same(self):
        older = "".join(line.partition(" ")[2] for line in IOLOG.splitlines(True)[1:])
        for text in (
            "\ufeff" + IOLOG.replace("\n", "\r\n"),
            "fio version 2 iolog\n" + older.replace(" ", "\t") + "\ndata wait 5 0",
            IOLOG + "100008 data rea",
            IOLOG.replace("other", "my other file"),
        ):
            self.assertEqual(
                {row["size"] for row in self.replay(text, "--path", "naive")}, {83_288}
            )

    def test_other_files_are_refused_with_the_cause(self):
        for text, says in (
            (b"", "it is empty"),
            (IOLOG.encode("utf-16"), "neither a trace"),
            (IOLOG.replace("4096", "4k", 1).encode(), "in line 4, '4k' is no whole number"),
            (IOLOG.replace("write", "erase").encode(), "in line 5, 'erase' is no action"),
            (2 * IOLOG.encode(), "in line 11, a second log starts"),
            (b"fio version 2 iolog\ndata add\n", "no reads and no writes"),
            (b'{"context": {}}', "no trace of Sluice's"),
            (b'[{"ph": "M", "args": {"sluice_trace": 2}}]', "its version is 2"),
            (b"[" * 1000, "nested too deeply"),
        ):
            (self.directory / "log").write_bytes(text)
            self.sluice("bench", "--trace", "log", code=2, says=says)
        self.sluice("bench", "--suite", "replay", code=2, says="--trace")

    def test_a_long_trace_takes_several_passes_keeps_its_pauses_and_counts_once(self):
        lines = [f"f {'read' if i % 9 else 'write'} {i * 7 % 9999} 16\n" for i in range(66_000)]
        lines.insert(65_536, "f wait 1000000 0\n")
        words = ("--path", "auto", "--space", "host", "--pace", "recorded")
        (row, *_) = self.replay("fio version 2 iolog\n" + "".join(lines), *words)
        self.assertEqual((row["iterations"], sum(row["routes"].values())), (1, 16 * 66_000))
        self.assertLess(row["iops"], 66_000)

    def test_a_sparse_trace_needs_little_room(self):
        lines = "".join(f"f read {i << 25} 4096\n" for i in range(20_000))
        self.assertEqual(self.replay("fio version 2 iolog\n" + lines, code=3), [])
        self.assertIn(f"a --file-size of {20_000 * 4096}", self.reasons)

    def test_the_work_between_a_call_and_its_wait_is_no_latency(self):
        call = {"call": "async", "id": 1, "thread": 1, "submitted": 0, "ranges": "0+4096"}
        events = [
            {"ph": "M", "args": {"sluice_trace": 1}},
            {"cat": "read", "args": {**call, "target": "f", "route": "naive"}},
            {"cat": "wait", "tid": 1, "ts": 500_000, "args": {"id": 1}},
        ]
        words = ("--path", "naive", "--space", "host", "--pace", "recorded", "--out", "a.json")
        (row,) = (row for row in self.replay(json.dumps(events), *words) if row["space"] == "host")
        self.assertLess(row["p50_us"], 1e6 / row["iops"] - 250_000)
        rows = self.bench("--like", "a.json", "--suite", "read", "--size", "4k")
        self.assertEqual({row["suite"] for row in rows}, {"read"})


class Traces(WorkloadTest):
    def trace(self, *command, name="t.json"):
        environment = {**os.environ, "SLUICE_TRACE": name}
        return subprocess.run(command, cwd=self.directory, env=environment, capture_output=True)

    def run_example(self, example, **how):
        (self.directory / "weights.bin").write_bytes(struct.pack("4f", 1, 2, 3, 4) * 256 * 20)
        return self.trace(self.example(example), **how)

    def events(self):
        return [event for event in strict_json(self.contents("t.json")) if event["ph"] == "X"]

    def test_requests_have_their_label_ranges_route_and_times_and_can_be_replayed(self):
        self.assertEqual(self.run_example("in_stream").returncode, 0)
        requests = [event for event in self.events() if "ranges" in event["args"]]
        self.assertEqual([event["cat"] for event in requests], ["read", "write"])
        waited_for = {event["args"]["id"] for event in self.events() if event["cat"] == "wait"}
        for event in requests:
            details = event["args"]
            self.assertEqual((event["name"], details["call"]), ("w", "enqueued"))
            self.assertEqual((details["ranges"], details["bytes"]), ("0+81920", 81920))
            self.assertIn(details["route"], ("naive", "staged"))
            self.assertLessEqual(details["submitted"], event["ts"])
            self.assertIn(details["id"], waited_for)
        self.assertIn("sync", {event["cat"] for event in self.events()})
        rows = self.bench("--trace", "t.json", "--file-size", "2M")
        self.assertEqual({(row["size"], row["verified"]) for row in rows}, {(2 * 81920, 1)})

    def test_a_checkpoint_in_the_background_belongs_to_the_call_that_began_it(self):
        self.assertEqual(self.trace(self.example("heat"), "20").returncode, 0)
        writes = [event for event in self.events() if event["cat"] == "write"]
        callers = {(one["args"]["call"], one["args"]["thread"]) for one in writes}
        self.assertEqual(callers, {("async", writes[0]["pid"])})
        waited_for = {event["args"]["id"] for event in self.events() if event["cat"] == "wait"}
        self.assertLessEqual({one["args"]["id"] for one in writes}, waited_for)
        self.assertTrue(self.bench("--trace", "t.json", "--file-size", "16M", "--path", "auto"))

    def test_a_write_that_went_past_the_page_cache_does_so_again(self):
        opening = {"ph": "M", "name": "process_name", "args": {"sluice_trace": 1}}
        call = {"call": "blocking", "id": 0, "thread": 1, "target": "u", "path": "auto"}
        moved = {"route": "staged", "bytes": 1 << 20, "ranges": "0+1048576"}
        for uncached, share in (({}, 0), ({"uncached": 1 << 20}, 1)):
            write = {"ph": "X", "cat": "write", "ts": 1, "args": {**call, **moved, **uncached}}
            (self.directory / "t.json").write_text(json.dumps([opening, write]))
            rows = self.bench("--trace", "t.json", "--file-size", "2M", "--path", "auto,direct")
            shares = {row["path"]: row["uncached_fraction"] for row in rows}
            self.assertEqual(shares["auto"], share * shares.get("direct", 0))

    def test_a_trace_that_is_cut_off_or_saved_again_is_read_as_far_as_it_goes(self):
        self.run_example("many_arrays")
        whole = self.contents("t.json")
        self.assertEqual(self.events()[0]["args"]["ranges"].count("+"), 2)
        again = json.dumps({"traceEvents": json.loads(whole)}, indent=1).encode("utf-8-sig")
        for content, says in ((whole[:-2] + b',{"ph":"X","ca', "cut off"), (again, "")):
            (self.directory / "t.json").write_bytes(content)
            rows = self.bench("--trace", "t.json", "--file-size", "2M", "--path", "auto", says=says)
            self.assertEqual({row["size"] for row in rows}, {4112})

    def test_a_kill_loses_no_request_that_has_ended(self):
        self.file("in", 5000)
        words = (self.beside("sluice"), "read", "in", "--output", "out")
        self.assertEqual(self.trace(*tripwire("sync", signal.SIGKILL), *words).returncode, -9)
        self.assertEqual([event["cat"] for event in self.events()], ["read", "write"])

    def test_it_replaces_only_an_earlier_trace_that_nobody_needs(self):
        data = self.file("mine", 100)
        ran = self.run_example("many_arrays", name="mine")
        self.assertEqual((ran.returncode, self.contents("mine")), (0, data))
        self.assertIn(b"is not an earlier trace", ran.stderr)
        for _ in range(2):
            self.run_example("many_arrays")
        self.assertEqual(len(self.events()), 1)
        trace = self.contents("t.json")
        self.trace("flock", "t.json", self.example("many_arrays"))
        self.assertEqual(len(list(self.directory.glob("t.*.json"))), 1)
        self.assertEqual(
            self.trace(self.beside("sluice"), "bench", "--trace", "t.json").returncode, 2
        )
        self.assertEqual(self.contents("t.json"), trace)

    def assert_stopped(self, ran, says):
        self.assertEqual(ran.returncode, 0, ran.stderr)
        self.assertEqual(ran.stderr.count(b"SLUICE_TRACE records nothing more"), 1, ran.stderr)
        self.assertIn(says, ran.stderr)

    def copy(self, *prefix, output="out", **how):
        """Reads 100 bytes, writes them and syncs."""
        self.file("in", 100)
        return self.trace(*prefix, self.beside("sluice"), "read", "in", "--output", output, **how)

    def copies_paused_at_their_sync(self, count):
        self.file("in", 100)
        words = (*tripwire("sync", signal.SIGSTOP), self.beside("sluice"), "read", "in", "--output")
        programs = [
            subprocess.Popen(
                [*words, f"out{number}"],
                cwd=self.directory,
                env={**os.environ, "SLUICE_TRACE": "t.json"},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            )
            for number in range(count)
        ]
        for program in programs:
            self.addCleanup(program.kill)
            os.waitpid(program.pid, os.WUNTRACED)
        return programs

    def resume(self, program):
        program.send_signal(signal.SIGCONT)
        printed = program.communicate()[1]
        return subprocess.CompletedProcess(program.args, program.returncode, stderr=printed)

    def test_data_that_is_empty_or_mentions_a_trace_stays(self):
        (self.directory / "link").symlink_to("mine")
        for data in (b"", b'{"sluice_trace": 1}', b'[{"ph":"M","args":{"sluice_trace":1}}]'):
            for name in ("mine", "link"):
                (self.directory / "mine").write_bytes(data)
                self.assert_stopped(self.copy(name=name), b"is not an earlier trace")
                self.assertEqual(self.contents("mine"), data)
        (self.directory / "mine").unlink()
        os.mkfifo(self.directory / "pipe")
        for name in ("link", "pipe"):
            self.assert_stopped(self.copy(name=name), b"is not an earlier trace")
        self.assertEqual(self.names(), ["in", "link", "out", "pipe"])

    def test_data_under_the_name_of_a_process_stays(self):
        self.copy()
        script = ("sh", "-c", 'echo mine > t.$$.json; exec "$@"', "sh")
        self.assert_stopped(self.copy("flock", "t.json", *script), b"is not an earlier trace")
        self.assertEqual([one.read_text() for one in self.directory.glob("t.*.json")], ["mine\n"])

    def test_an_earlier_trace_is_replaced_through_a_link(self):
        opening = '[{"ph":"M","name":"process_name","args":{"name":"sluice","sluice_trace":1}'
        (self.directory / "t.json").write_text(opening + ',"pid":7}\n' + ",{}\n" * 999 + "]\n")
        os.utime(self.directory / "t.json", (0, 0))
        (self.directory / "link").symlink_to("t.json")
        self.assertNotIn(b"SLUICE_TRACE", self.copy(name="link").stderr)
        self.assertEqual({event["cat"] for event in self.events()}, {"read", "write", "sync"})

    def test_a_file_that_the_program_saves_under_its_name_stays(self):
        self.assert_stopped(self.copy(output="t.json"), b"t.json")
        self.assertEqual(self.contents("t.json"), self.contents("in"))
        self.assert_stopped(self.trace(self.example("save_and_load"), name="u.npy"), b"u.npy")
        self.assertEqual(self.contents("u.npy")[:6], b"\x93NUMPY")

    def test_a_target_that_the_program_creates_under_its_name_stays(self):
        data = self.file("in", 100)
        ran = self.trace(self.beside("sluice"), "write", "t.json", "--input", "in")
        self.assert_stopped(ran, b"t.json")
        self.assertEqual(self.contents("t.json"), data)

    def test_it_stops_when_something_else_writes_to_its_file(self):
        file = self.directory / "t.json"
        for mode in ("wb", "r+b", "ab"):
            file.unlink(missing_ok=True)
            (program,) = self.copies_paused_at_their_sync(1)
            with file.open(mode) as stream:
                stream.write(b"mine")
            data = file.read_bytes()
            self.assert_stopped(self.resume(program), b"has been written to")
            self.assertEqual(file.read_bytes(), data)

    def test_a_limit_on_file_sizes_stops_it_and_not_the_program(self):
        program = self.example("many_arrays")
        self.run_example("many_arrays")
        self.assert_stopped(self.trace("prlimit", "--fsize=200", program), b"ulimit -f")
        self.assertEqual(self.events(), [])
        self.assert_stopped(self.trace("prlimit", "--fsize=0", program, name="new"), b"ulimit -f")
        # The limit also prevents writing the error message.
        script = 'ulimit -f 0; exec "$0" 2> log'
        self.assertEqual(self.trace("sh", "-c", script, program).returncode, 0)
        self.assertEqual(self.names(), ["log", "t.json", "weights.bin"])

    def test_a_full_disk_leaves_it_whole(self):
        words = ("--suite", "mixed", "--path", "naive", "--file-size", "1M", "--repetitions", "50")
        script = ("sh", "-c", '"$@" && cp small/t.json .', "sh")
        prefix = (*self.on_small_disk("size=4k"), *script)
        ran = self.trace(
            *prefix, self.beside("sluice"), "bench", *QUICK, *words, name="small/t.json"
        )
        self.assert_stopped(ran, b"No space left")
        self.assertTrue(self.events())

    def test_ranks_that_start_together_each_get_one(self):
        # The second round finds an earlier trace.
        for _ in range(2):
            for rank in self.copies_paused_at_their_sync(8):
                self.assertNotIn(b"SLUICE_TRACE", self.resume(rank).stderr)
            traces = [strict_json(one.read_bytes()) for one in self.directory.glob("t.*json")]
            self.assertEqual(len({events[-1]["pid"] for events in traces}), 8)
            for one in self.directory.glob("t.*.json"):
                one.unlink()
            os.utime(self.directory / "t.json", (0, 0))
