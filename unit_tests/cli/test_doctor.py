import os
import shutil
import subprocess

from doctor_program import DoctorTest
from program import SLUICE, SPACES, strict_json


class Doctor(DoctorTest):
    def test_it_tries_every_path_and_leaves_nothing(self):
        self.doctor(env={**os.environ, "HOME": str(self.directory)})
        self.assertEqual(os.listdir(self.directory), [])
        self.assertEqual(len(self.report["paths"]), 7 * 7)
        self.assert_check("transfers", "ok", "256 KiB")
        for space in SPACES:
            self.assertEqual(self.path("staged", space)["route"], "staged")
        self.assertIn("CUDA spaces only", self.path("cufile")["reason"])

    def test_it_agrees_with_read_and_does_not_change_the_target(self):
        stored = self.file("data", 8192)
        before = (self.directory / "data").stat().st_mtime_ns
        for target in ("data", "emulated:data"):
            self.doctor(target)
            for row in (row for row in self.report["paths"] if row["space"] == "host"):
                read = ["read", target, "--path", row["path"], "--output", os.devnull, "--json"]
                result = self.sluice(*read, code=0 if row["available"] else 3)
                if row["available"]:
                    self.assertEqual(row["route"], strict_json(result.stdout)["route"])
        self.sluice("doctor", "data", "--record", "./data", code=2, says="replace the target")
        self.assertEqual(self.contents("data"), stored)
        self.assertEqual((self.directory / "data").stat().st_mtime_ns, before)

    def test_the_software_controller_serves_a_scratch_file(self):
        self.doctor("emulated:.")
        self.assertEqual(self.path("direct")["route"], "emulated")

    def test_an_empty_file_is_asked_and_not_tried(self):
        self.file("empty", 0)
        self.doctor("empty")
        self.assert_check("transfers", "unknown", "asked and not tried")
        self.assertEqual([self.path("naive")[key] for key in ("available", "tried")], [True, False])

    def test_a_target_that_is_no_use_fails_and_hides_nothing_else(self):
        os.mkfifo(self.directory / "pipe")
        for target, words in [("missing", "No such file"), ("pipe", "FIFO")]:
            self.doctor(target, code=1, says=words)
            self.assert_check("target", "failed", words)
            self.assert_check("o-direct", "unknown", "not tried")
            self.assertIn("memlock", [check["name"] for check in self.report["checks"]])
            self.assertFalse(any(row["available"] for row in self.report["paths"]))
        self.assertEqual(self.sluice("doctor", "nvme:x", code=2, says="PCI address").stdout, "")

    def test_a_hostile_name_stays_text(self):
        name = os.fsdecode(b"a\x1b[2J\nok\xff\xc2\x9b\x7f")
        for code in (1, 0):
            result = self.sluice("doctor", name, code=code)
            self.assertIn("a\\x1b[2J\\x0aok\ufffd\\x9b\\x7f", result.stdout)
            self.assertNotRegex(result.stdout + result.stderr, "[\x1b\x9b\x7f]")
            self.doctor(name, code=code)
            self.assert_check("target", "failed" if code else "ok", "a\x1b[2J\nok\ufffd")
            (self.directory / name).mkdir(exist_ok=True)

    def test_tmpfs_has_no_o_direct_and_a_full_disk_is_no_failure(self):
        self.doctor("small", prefix=self.on_small_disk("size=1m"))
        self.assert_check("o-direct", "warning", "tmpfs")
        self.assertFalse(self.path("direct")["available"])
        self.doctor("small", prefix=self.on_small_disk("size=4k"), code=3)
        self.assert_check("target", "warning", "No space left")

    def test_a_user_without_root_memlock_or_a_directory_to_write_to(self):
        # Runs a copy by a relative path, since the other user may lack access to parent folders.
        shutil.copy(SLUICE, self.directory / "sluice")
        self.file("secret", 100)
        (self.directory / "secret").chmod(0)
        self.directory.chmod(0o555)
        self.addCleanup(self.directory.chmod, 0o700)
        prefix = ["prlimit", "--memlock=65536"]
        if os.geteuid() == 0:
            prefix += ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        prefix += ["sh", "-c", 'shift && exec ./sluice "$@"', "sh"]
        starting = [*prefix, SLUICE, "--version"]
        if subprocess.run(starting, cwd=self.directory, capture_output=True).returncode:
            self.skipTest("the program cannot be started as another user")
        self.doctor(prefix=prefix)
        self.assert_check("memlock", "warning", "the limit is 64 KiB, too little")
        self.assert_check("target", "warning", "takes no scratch file")
        self.assert_check("transfers", "ok", "right bytes")
        self.doctor("secret", prefix=prefix, code=3, says="Permission denied")
