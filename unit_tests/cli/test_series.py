import random
import subprocess
import time
from xml.etree import ElementTree

import numpy as np
import xarray
from program import ProgramTest
from viewers import read_series

ODD_NAME = '<p> & "größe"'


class Series(ProgramTest):
    def setUp(self):
        super().setUp()
        self.skip_without_hdf5()

    def command(self, ranks, steps, name="out/flow"):
        return [self.beside("sluice_write_series"), name, str(ranks), *map(str, steps)]

    def write(self, *words):
        return subprocess.run(
            self.command(*words), cwd=self.directory, check=True, capture_output=True, text=True
        )

    def viewed_times(self, ranks, name="out/flow"):
        """Checks each value against the coordinates that VTK assigns to it."""
        steps = read_series(self.directory / f"{name}.xdmf")
        for moment, arrays in steps.items():
            particles = sum(rank + round(2 * moment) for rank in range(ranks))
            sizes = {"rho": 140, ODD_NAME: 140, "cells": 72, "velocity": 140, "plane": 35}
            sizes |= {"ρ": 18} | ({"mark": particles} if particles > 0 else {})
            self.assertEqual({key: len(arrays[key][1]) for key in arrays}, sizes)
            for key, (places, values) in arrays.items():
                expected = places @ [1, 10, 100] + 1000 * moment
                if key == "velocity":
                    expected = expected[:, None] + [0, 0.25, 0.5]
                if key == "ρ":
                    expected = expected[:, None] * [1, 1, 0] + [0, 0.25, 0]
                np.testing.assert_array_equal(values, expected, key)
        return list(steps)

    def open_all(self, **options):
        return xarray.open_mfdataset(str(self.directory / "out/flow-*.h5"), **options)

    def test_vtk_has_each_value_in_its_place(self):
        for ranks, name in (1, "out/flow"), (3, "a b/<R&D>"), (4, "über"):
            self.write(ranks, [0, 1, 4], name)
            self.assertEqual(self.viewed_times(ranks, name), [0, 0.5, 2])

    def test_xarray_has_a_time_series_with_named_axes(self):
        for ranks in 1, 3:
            self.write(ranks, [2, 3, 5])
            with self.open_all(drop_variables=["dust", "mark"]) as data:
                self.assertEqual(list(data.time), [1, 1.5, 2.5])
                self.assertEqual([data[axis].units for axis in ("time", "x_cell")], ["s", "m"])
                self.assertEqual(data[ODD_NAME].units, "</Attribute>\n&amp;")
                self.assertEqual(data.rho.dims, ("time", "z", "y", "x"))
                self.assertEqual(data.velocity.dims, ("time", "z", "y", "x", "c"))
                for name, suffix in ("rho", ""), (ODD_NAME, ""), ("cells", "_cell"):
                    x, y, z = (data[axis + suffix] for axis in "xyz")
                    np.testing.assert_array_equal(
                        data[name], 1000 * data.time + 100 * z + 10 * y + x
                    )
            with xarray.open_dataset(self.directory / "out/flow-0000000002.h5") as data:
                self.assertEqual(data.mark.dims, data.dust.dims[:2])
                np.testing.assert_array_equal(data.mark, data.dust.values @ [1, 10, 100] + 1000)

    def test_units_stay_text(self):
        self.write(1, [1])
        index = ElementTree.parse(self.directory / "out/flow.xdmf")
        found = [element.get("Value") for element in index.iter("Information")]
        self.assertEqual(found, ["</Attribute> &amp;"])

    def test_the_series_follows_a_restart(self):
        self.write(2, [0, 2, 4, 6, 8])
        self.assertIn("2 later steps", self.write(2, [4, 5]).stderr)
        self.assertEqual(self.viewed_times(2), [0, 1, 2, 2.5])
        with self.open_all(drop_variables=["dust", "mark"]) as data:
            self.assertEqual(list(data.time), [0, 1, 2, 2.5])
        (self.directory / "out/flow-0000000002.h5").unlink()
        self.write(2, [6])
        self.assertEqual(self.viewed_times(2), [0, 2, 2.5, 3])
        left = [path.name for path in self.directory.glob("out/*") if path.suffix != ".h5"]
        self.assertCountEqual(left, ["flow.xdmf", "flow-0000000008.h5.superseded"])

    def test_a_superseded_file_can_be_taken_back(self):
        self.write(2, [0, 2])
        self.assertIn("of 1 later step ", self.write(2, [0]).stderr)
        file = self.directory / "out/flow-0000000002.h5"
        file.with_suffix(".h5.superseded").rename(file)
        self.write(2, [4])
        with self.open_all(drop_variables=["dust", "mark"]) as data:
            self.assertEqual(list(data.time), [0, 1, 2])
        self.assertEqual(self.viewed_times(2), [0, 2])

    def test_an_index_that_is_not_whole_is_kept(self):
        index = self.directory / "out/flow.xdmf"
        self.write(1, [0, 1, 2])
        cut = index.read_text()[:-200]
        index.write_text(cut)
        self.assertIn("kept as flow.xdmf.superseded", self.write(1, [3]).stderr)
        self.assertEqual(self.viewed_times(1), [0, 0.5, 1.5])
        index.write_text("<Xdmf/>")
        self.write(1, [4])
        kept = sorted(self.directory.glob("out/flow.xdmf.*"))
        self.assertEqual([one.read_text() for one in kept], [cut, "<Xdmf/>"])

    def test_a_second_job_is_refused(self):
        endless = self.command(1, [1, 0] * 50_000)
        with subprocess.Popen(endless, cwd=self.directory, stderr=subprocess.PIPE) as job:
            job.stderr.readline()
            second = subprocess.run(self.command(1, [7]), cwd=self.directory, capture_output=True)
            job.kill()
        self.assertIn(b"writes the series 'flow'", second.stderr)
        self.assertFalse((self.directory / "out/flow-0000000007.h5").exists())

    def test_vtk_shows_steps_of_any_form(self):
        self.write(1, [], "forms")
        steps = read_series(self.directory / "forms.xdmf")
        shown = {
            moment: {key: values[-1] for key, (_, values) in arrays.items()}
            for moment, arrays in steps.items()
        }
        self.assertEqual(shown, {0: {}, 1: {"line": 2008}, 2: {"line": 3008, "plane": 3608}})

    def test_the_index_is_valid_after_a_kill_at_any_moment(self):
        rng = random.Random(1)
        self.write(3, [0, 1])
        for _ in range(12):
            steps = [rng.randrange(1, 6) for _ in range(5000)]
            with subprocess.Popen(
                self.command(3, steps), cwd=self.directory, stderr=subprocess.PIPE
            ) as job:
                job.stderr.readline()
                time.sleep(rng.uniform(0, 0.05))
                job.kill()
            self.assertEqual(self.viewed_times(3)[0], 0)
            self.write(3, [7])
            files = sorted(self.directory.glob("out/*.h5"))
            self.assertEqual(self.viewed_times(3), [int(one.stem[5:]) / 2 for one in files])
            self.assertEqual(list(self.directory.glob("out/.*")), [])

    def test_the_next_job_finishes_going_back(self):
        self.write(3, [0, 1, 2, 3])
        (index,) = self.directory.glob("out/*.xdmf")
        index.with_name(f".{index.name}.back").write_text("2")
        self.write(3, [7])
        self.assertEqual(self.viewed_times(3), [0, 0.5, 3.5])
        self.assertEqual(len(list(self.directory.glob("out/*.h5"))), 3)
        self.assertEqual(len(list(self.directory.glob("out/*.superseded"))), 2)
        self.assertEqual(list(self.directory.glob("out/.*")), [])

    def test_the_example_is_within_its_error_bound(self):
        subprocess.run([self.example("series")], cwd=self.directory, check=True)
        with self.open_all() as data:
            self.assertEqual((data.rho.shape, data.rho.units), ((5, 16, 32, 64), "kg m-3"))
            exact = 3 + np.sin(data.x - data.time) * (1 + data.y / 4) + data.z / 2
            self.assertLess(float(abs(data.rho / exact - 1).max()), 1.01 * 2**-11)
