import re
import struct
import subprocess
from pathlib import Path

import h5py
import heat_model
import numpy as np
from program import ProgramTest

ROOT = Path(__file__).resolve().parents[2]


class Examples(ProgramTest):
    def run_example(self, name, *words):
        (self.directory / "weights.bin").write_bytes(struct.pack("4f", 1, 2, 3, 4) * 256 * 20)
        return subprocess.check_output([self.example(name), *words], cwd=self.directory)

    def test_save_and_load_leaves_a_file_for_numpy(self):
        self.assertEqual(self.run_example("save_and_load"), b"300 by 200\n")
        self.assertEqual(np.load(self.directory / "u.npy").shape, (300, 200))

    def test_named_arrays_reads_a_box_and_a_number(self):
        self.skip_without_hdf5()
        self.assertEqual(self.run_example("named_arrays"), b"at time 0.25, u is 1.5\n")

    def test_compressed_arrays_takes_little_room(self):
        self.skip_without_hdf5()
        self.assertEqual(self.run_example("compressed_arrays"), b"u is stored as 3.14062\n")
        for name in ("output.h5", "run/step-0000000001.h5"):
            self.assertLess(len(self.contents(name)), 64**3 // 8)

    def test_converted_arrays_stores_rounded_floats(self):
        self.assertEqual(self.run_example("converted_arrays"), b"3.14062 is stored as float32\n")

    def test_without_kokkos_reads_a_matrix_by_columns(self):
        self.assertEqual(self.run_example("without_kokkos"), b"the first column is 0, 3\n")
        np.testing.assert_array_equal(
            np.load(self.directory / "matrix.npy"), [[0, 1, 2], [3, 4, 5]]
        )

    def test_heat_resumes_where_it_was_killed(self):
        self.skip_without_hdf5()
        for _ in range(2):
            step = heat_model.kill_after_a_save([self.example("heat")], self.directory)
        self.assertEqual(self.run_example("heat", str(step + 20)), b"starting at step %d\n" % step)
        self.assertEqual(heat_model.saved_steps(self.directory), [step + 10, step + 20])
        heat_model.expect_saved(self.directory, step + 20)

    def test_heat_does_not_resume_from_a_file_with_no_checksums(self):
        self.skip_without_hdf5()
        (self.directory / "run").mkdir()
        with h5py.File(self.directory / "run/step-0000000010.h5", "w") as file:
            file.create_dataset("u", data=heat_model.after_steps(10), compression="gzip")
        ran = subprocess.run([self.example("heat"), "20"], cwd=self.directory, capture_output=True)
        self.assertIn(b"has no checksums", ran.stderr)
        self.assertEqual((ran.stdout, heat_model.saved_steps(self.directory)), (b"", [10]))

    def test_kernel_reads_adds_a_file_up(self):
        self.assertEqual(self.run_example("kernel_reads"), b"81920 bytes add up to 51200\n")

    def test_cached_rows_finds_each_row_and_reads_each_line_once(self):
        table = np.random.default_rng(1).random((1009, 32), np.float32)
        np.save(self.directory / "embeddings.npy", table)
        self.assertEqual(self.run_example("cached_rows"), b"99968 hits, 32 misses\n")
        found = np.load(self.directory / "found.npy")
        np.testing.assert_array_equal(found, table[np.arange(100_000) ** 2 % 1009])

    def test_cached_graph_finds_the_levels_of_a_tree(self):
        self.skip_without_hdf5()
        vertices = np.arange(4095)
        with h5py.File(self.directory / "graph.h5", "w") as graph:
            graph["starts"] = np.minimum(2 * np.arange(4096), 4094)
            graph["targets"] = vertices[1:].astype(np.int32)
        self.assertEqual(self.run_example("cached_graph"), b"16376 bytes of edges were read\n")
        levels = np.load(self.directory / "levels.npy")
        np.testing.assert_array_equal(levels, np.log2(vertices + 1).astype(int) + 1)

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
            opening = "quote from here.\n" if "quote from here" in text else "argv);\n"
            body = text[text.index(opening) + len(opening) : text.rindex("}")]
            body = body.partition("  // To here.")[0]
            unindented = "".join(line.removeprefix("  ") for line in body.splitlines(True))
            self.assertTrue(body in pages or unindented in pages, example.name)

    def test_the_tutorial_quotes_its_programs_in_full_and_no_other_code(self):
        page = (ROOT / "docs/tutorial.md").read_text()
        blocks = re.findall(r"^```(?:cpp|cmake)\n(.*?)^```", page, re.M | re.S)
        files = {file: file.read_text() for file in ROOT.glob("examples/tutorial/*.*")}
        self.assertTrue(files)
        for file, text in files.items():
            self.assertTrue(file.suffix == ".hpp" or text in blocks, file.name)
        for paragraph in "\n".join(blocks).split("\n\n"):
            self.assertTrue(any(paragraph in text for text in files.values()), paragraph)
