"""Follows docs/tutorial.md as a reader would, in an empty home folder, and checks the results.

Every command of the page runs, except for those that build and install Sluice: the finished build
in SLUICE_BUILD is installed instead. A `console` block's output must be what the page shows.
"""

import os
import re
import subprocess
import unittest

import h5py
import heat_model
import numpy as np
import xarray
from consumer_project import BUILD, CHECKOUT, CMAKE, ScratchTest, cache_of
from test_installed import install
from viewers import read_series

INSTALLING = ["ci/quickstart", "cmake --install build --prefix ~/sluice"]
# The shortest measurement shows as well as a long one that a benchmark's options work.
SHORT_BENCHMARKS = """sluice() {
  if [[ $1 == bench ]]; then set -- "$@" --duration 0.001; fi
  command sluice "$@"
}"""
OUTPUT_STEPS = range(0, 401, 50)
TIME_STEP = 0.125
ERROR_OF_10_BITS = 2**-11 + 2**-23


def commands_of_the_page():
    """Yields each command, with the output that it must print, or with None for any output."""
    page = (CHECKOUT / "docs/tutorial.md").read_text()
    for language, block in re.findall(r"^```(sh|console)\n(.*?)^```", page, re.M | re.S):
        if language == "sh":
            yield from ((line, None) for line in block.splitlines())
        else:
            yield from re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M)


def environment_of_the_reader(home):
    """The reader's project gets this build's toolchain, dependencies and warnings."""
    is_strict = cache_of(BUILD)["SLUICE_WARNINGS_AS_ERRORS"] == "ON"
    return os.environ | {
        "HOME": str(home),
        "PATH": f"{CMAKE.parent}:{os.environ['PATH']}",
        "CMAKE_TOOLCHAIN_FILE": str(BUILD / "unit_tests/install/settings.cmake"),
        "CXXFLAGS": "-Wall -Wextra" + " -Werror" * is_strict,
    }


def state_at(folder, step):
    with h5py.File(folder / f"run/step-{step:010}.h5") as file:
        return {name: file[name][...] for name in ("u", "position", "temperature")}


class Tutorial(ScratchTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        if b"built without libhdf5" in (BUILD / "bin/sluice").read_bytes():
            raise unittest.SkipTest("built without libhdf5")
        listing = [BUILD / "bin/sluice_view_tests", "--gtest_list_tests"]
        if subprocess.run(listing, capture_output=True).returncode == 77:
            raise unittest.SkipTest("this Kokkos needs a GPU")
        install(cls.scratch / "sluice")
        cls.project = cls.scratch / "heat"

        cls.commands = [one for one in commands_of_the_page() if one[0] not in INSTALLING]
        # One shell runs all commands, since some change its folder or its PATH.
        lines = [f"{command}\nprintf '\\0'" for command, _ in cls.commands]
        shell = subprocess.run(
            ["bash", "-ec", "\n".join([SHORT_BENCHMARKS, *lines])],
            cwd=CHECKOUT,
            env=environment_of_the_reader(cls.scratch),
            capture_output=True,
            text=True,
        )
        cls.printed = shell.stdout.split("\0")
        if shell.returncode != 0:
            failed, _ = cls.commands[len(cls.printed) - 1]
            raise AssertionError(f"{failed}:\n{cls.printed[-1]}{shell.stderr[-4000:]}")

    def new_folder(self, name):
        folder = self.scratch / name
        folder.mkdir()
        return folder

    def solve(self, program, steps, folder):
        command = [self.project / "build" / program, str(steps)]
        return subprocess.check_output(command, cwd=folder, text=True)

    def test_the_commands_print_what_the_page_shows(self):
        self.assertTrue(any(shown for _, shown in self.commands))
        for (command, shown), printed in zip(self.commands, self.printed):
            if shown is not None:
                self.assertEqual(printed, shown, command)

    def test_a_resumed_run_equals_an_uninterrupted_one(self):
        folder = self.new_folder("uninterrupted")
        self.solve("with_checkpoints", 400, folder)
        np.testing.assert_equal(state_at(self.project, 400), state_at(folder, 400))

    def test_a_killed_run_resumes_and_leaves_no_gap_in_its_output(self):
        killed, uninterrupted = self.new_folder("killed"), self.new_folder("not killed")
        step = heat_model.kill_after_a_save([self.project / "build/with_output"], killed)
        last = step + 200
        self.assertIn(f"starting at step {step}\n", self.solve("with_output", last, killed))
        self.solve("with_checkpoints", last, uninterrupted)
        np.testing.assert_equal(state_at(killed, last), state_at(uninterrupted, last))
        with xarray.open_mfdataset(str(killed / "out/heat-*.h5")) as data:
            np.testing.assert_array_equal(data.time / TIME_STEP, range(0, last + 1, 50))

    def test_vtk_shows_the_grid_and_the_tracers_in_their_places(self):
        series = read_series(self.project / "out/heat.xdmf")
        self.assertEqual(list(series), [TIME_STEP * step for step in OUTPUT_STEPS])
        places, values = series[0]["u"]
        np.testing.assert_allclose(values, places @ [1, 2, 4], rtol=ERROR_OF_10_BITS)

        state, shown = state_at(self.project, 400), series[400 * TIME_STEP]
        places, values = shown["u"]
        i, j, k = places.astype(int).T - 1
        self.assertEqual(values.size, state["u"].size)
        np.testing.assert_allclose(values, state["u"][i, j, k], rtol=ERROR_OF_10_BITS)
        places, values = shown["temperature"]
        np.testing.assert_allclose(places, state["position"], rtol=2**-23)
        np.testing.assert_array_equal(values, state["temperature"])
        self.assertGreater(abs(places - series[0]["temperature"][0]).max(), 1)

    def test_the_grid_is_compressed(self):
        with h5py.File(self.project / "out/heat-0000000400.h5") as file:
            u = file["u"]
            self.assertEqual((u.dtype, u.compression), (np.float32, "gzip"))
            self.assertLess(u.id.get_storage_size(), u.nbytes / 3)

    def test_the_benchmarks_give_their_tables_and_a_report(self):
        printed = "".join(self.printed)
        self.assertRegex(printed, r"read 64 MiB into host, warm \(ceiling [\d.]+ GB/s\)")
        self.assertRegex(printed, r"work:durable\n(.+\n)+  auto right ")
        self.assertIn("bandwidth-read-warm", (self.project / "report/index.html").read_text())
