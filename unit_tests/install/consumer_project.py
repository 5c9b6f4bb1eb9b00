"""Builds and runs consumer/ outside the checkout. SLUICE_BUILD names a finished build."""

import os
import random
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
BUILD = Path(os.environ["SLUICE_BUILD"])
CMAKE = Path(os.environ["CMAKE_COMMAND"])
DATA = random.Random(1).randbytes(100_003)
BENCHMARK_DEPENDENCIES = "benchmark CLI11 tomlplusplus GTest Python3 KokkosKernels MPI".split()
# A CUDA Kokkos links the driver into each program that uses it.
NO_DRIVER = "views: error while loading shared libraries: libcuda.so.1"


def run(*command, code=0, **options):
    """Runs the command, and returns its standard output and standard error as one text."""
    result = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    if result.returncode == 77 or NO_DRIVER in result.stdout:
        raise unittest.SkipTest(f"built, but not run: {result.stdout.strip()}")
    if result.returncode != code:
        raise AssertionError(f"{command} ended with {result.returncode}:\n{result.stdout[-4000:]}")
    return result.stdout


def files_under(folder):
    return {str(file.relative_to(folder)) for file in folder.rglob("*") if not file.is_dir()}


def cache_of(build):
    lines = (build / "CMakeCache.txt").read_text().splitlines()
    entries = (line.partition("=") for line in lines if line[:1] not in ("", "#", "/"))
    return {name.partition(":")[0]: value for name, _, value in entries}


VERSION = cache_of(BUILD)["CMAKE_PROJECT_VERSION"]


class ScratchTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory(prefix="sluice-install-")
        cls.addClassCleanup(scratch.cleanup)
        cls.scratch = Path(scratch.name)


class Consumer:
    """A copy of consumer/. The tests of a class share one, so the library is compiled once."""

    def __init__(self, folder, way, *arguments):
        self.folder = folder
        self.build = folder / "build"
        self.arguments = [f"-DWAY={way}", *arguments]
        shutil.copytree(HERE / "consumer", folder)

    def configure(self, *arguments, kokkos, code=0):
        return run(
            CMAKE,
            *("-S", self.folder, "-B", self.build, "--no-warn-unused-cli"),
            *("-C", BUILD / "unit_tests" / "install" / "settings.cmake"),
            *("-DCMAKE_UNITY_BUILD=ON", "-DCMAKE_UNITY_BUILD_BATCH_SIZE=0"),
            *(f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in BENCHMARK_DEPENDENCIES),
            *(f"-DWITH_KOKKOS={kokkos}", f"-DCMAKE_DISABLE_FIND_PACKAGE_Kokkos={not kokkos}"),
            *self.arguments,
            *arguments,
            code=code,
        )

    def result_of(self, program):
        """Builds the program, runs it on DATA, and returns the bytes that it wrote."""
        self.configure(kokkos=program == "views")
        run(CMAKE, "--build", self.build, "--target", program)
        (self.folder / "in.bin").write_bytes(DATA)
        (self.folder / "out.bin").unlink(missing_ok=True)
        said = run(self.build / program, cwd=self.folder)
        assert said.endswith(f"{len(DATA)} bytes\n"), said
        return (self.folder / "out.bin").read_bytes()


class BothApis:
    """Builds and runs a program on each API. The class that inherits these sets `consumer`."""

    def test_the_pointer_api_needs_no_kokkos(self):
        self.assertEqual(self.consumer.result_of("pointers"), DATA[::-1])

    def test_the_view_api(self):
        self.assertEqual(self.consumer.result_of("views"), bytes(byte ^ 0xFF for byte in DATA))


def copy_of_the_sources(folder):
    """Copies the working tree, with its uncommitted changes and without its build folders."""
    for name in ("backends", "bench", "cmake", "core", "kmod", "packaging", "python", "unit_tests"):
        shutil.copytree(CHECKOUT / name, folder / name)
    shutil.copy(CHECKOUT / "CMakeLists.txt", folder)
    return folder
