import os
import struct
import subprocess
from pathlib import Path

from program import SLUICE, ProgramTest

ROOT = Path(__file__).resolve().parents[2]


class Examples(ProgramTest):
    def run_example(self, name):
        listing = [self.beside("sluice_view_tests"), "--gtest_list_tests"]
        if subprocess.run(listing, capture_output=True).returncode == 77:
            self.skipTest("this Kokkos needs a GPU")
        (self.directory / "weights.bin").write_bytes(struct.pack("4f", 1, 2, 3, 4) * 256 * 20)
        return subprocess.check_output([self.beside(f"sluice_example_{name}")], cwd=self.directory)

    def beside(self, name):
        return os.path.join(os.path.dirname(SLUICE), name)

    def test_read_view_names_the_route(self):
        self.assertRegex(self.run_example("read_view"), rb"^81920 bytes by (naive|staged)\n$")

    def test_kernel_reads_adds_a_file_up(self):
        self.assertEqual(self.run_example("kernel_reads"), b"81920 bytes add up to 51200\n")

    def test_ghost_cells_are_neither_stored_nor_filled(self):
        self.assertEqual(self.run_example("ghost_cells"), b"2097152 bytes; in 1, out 0\n")
        self.assertEqual(self.contents("u.bin"), struct.pack("d", 1) * 64**3)

    def test_many_arrays_come_from_their_offsets(self):
        self.assertEqual(self.run_example("many_arrays"), b"4112 bytes; the bias starts with 3\n")

    def test_in_stream_writes_what_its_kernel_made(self):
        self.assertEqual(self.run_example("in_stream"), b"81920 bytes doubled\n")
        self.assertEqual(self.contents("doubled.bin"), struct.pack("4f", 2, 4, 6, 8) * 256 * 20)

    def test_the_docs_quote_each_as_it_is(self):
        pages = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
        examples = sorted(ROOT.glob("examples/*.cpp"))
        self.assertTrue(examples)
        for example in examples:
            text = example.read_text()
            body = text[text.index("argv);\n") + len("argv);\n") : text.rindex("}")]
            unindented = "".join(line.removeprefix("  ") for line in body.splitlines(True))
            self.assertTrue(body in pages or unindented in pages, example.name)
