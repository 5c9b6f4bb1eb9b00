import os
import struct
import subprocess

from program import SLUICE, ProgramTest


class Readme(ProgramTest):
    def test_the_example_reads_a_file_and_names_the_route(self):
        if not self.kokkos_can_start():
            self.skipTest("this Kokkos needs a GPU")
        (self.directory / "weights.bin").write_bytes(struct.pack("4f", 1, 2, 3, 4))
        output = subprocess.check_output([self.beside("sluice_readme_example")], cwd=self.directory)
        self.assertRegex(output, rb"^16 bytes by (naive|staged)\n$")

    def test_the_kernel_example_adds_a_file_up(self):
        if not self.kokkos_can_start():
            self.skipTest("this Kokkos needs a GPU")
        (self.directory / "weights.bin").write_bytes(struct.pack("4f", 1, 2, 3, 4) * 256 * 20)
        output = subprocess.check_output([self.beside("sluice_kernel_example")], cwd=self.directory)
        self.assertEqual(output, b"81920 bytes add up to 51200\n")

    def beside(self, name):
        return os.path.join(os.path.dirname(SLUICE), name)

    def kokkos_can_start(self):
        listing = [self.beside("sluice_view_tests"), "--gtest_list_tests"]
        return subprocess.run(listing, capture_output=True).returncode != 77
