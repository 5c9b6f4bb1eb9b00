"""Runs the sluice program as a user would.

SLUICE names the program, and SLUICE_TEST_SPACES lists the memory spaces to test.
"""

import json
import os
import random
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

SLUICE = os.path.abspath(os.environ["SLUICE"])
SPACES = os.environ.get("SLUICE_TEST_SPACES", "host").split(",")


def strict_json(text):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    return json.loads(text, parse_constant=refuse)


class ProgramTest(unittest.TestCase):
    def setUp(self):
        # Avoids the temporary directory, which is often a tmpfs without O_DIRECT.
        directory = tempfile.TemporaryDirectory(prefix="sluice-test-", dir=os.getcwd())
        self.addCleanup(directory.cleanup)
        self.directory = Path(directory.name)

    def file(self, name, size, seed=1):
        data = random.Random(seed).randbytes(size)
        (self.directory / name).write_bytes(data)
        return data

    def contents(self, name):
        return (self.directory / name).read_bytes()

    def names(self):
        return sorted(os.listdir(self.directory))

    def sluice(self, *words, code=0, says="", prefix=(), **options):
        """Asserts the exit code (or one of several) and a part of the message."""
        result = subprocess.run(
            [*prefix, SLUICE, *map(str, words)],
            cwd=self.directory,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=300,
            **options,
        )
        codes = code if isinstance(code, tuple) else (code,)
        self.assertIn(result.returncode, codes, result.stderr)
        self.assertIn(says, result.stderr)
        return result

    def beside(self, name):
        return os.path.join(os.path.dirname(SLUICE), name)

    def example(self, name):
        listing = [self.beside("sluice_view_tests"), "--gtest_list_tests"]
        if subprocess.run(listing, capture_output=True).returncode == 77:
            self.skipTest("this Kokkos needs a GPU")
        return self.beside(f"sluice_example_{name}")

    def skip_without_hdf5(self):
        if b"built without libhdf5" in Path(SLUICE).read_bytes():
            self.skipTest("built without libhdf5")

    def skip_if_sanitized(self) -> None:
        if re.search(rb"__(asan|ubsan)_", Path(SLUICE).read_bytes()):
            self.skipTest("a sanitizer needs memory and descriptors of its own")

    def on_small_disk(self, mount_options):
        """Returns a command prefix that runs the program with a private tmpfs on ./small."""
        (self.directory / "small").mkdir(exist_ok=True)
        mount = f"mount -t tmpfs -o {mount_options} none small"
        script = mount + ' && { "$@"; status=$?; ls -A small; exit $status; }'
        prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
        if subprocess.run([*prefix, "true"], cwd=self.directory, capture_output=True).returncode:
            self.skipTest("cannot mount a tmpfs in a user namespace")
        return prefix
