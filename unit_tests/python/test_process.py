"""Tests the installed package, and its interaction with the interpreter."""

import ast
import importlib.metadata
import os
import pty
import re
import subprocess
import sys
import termios
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
import sluice
import torch
from helpers import CHECKOUT, examples_in, fails

INSTALLED = Path(sluice.__file__).parent
CARRIED = INSTALLED.with_name("sluice_io.libs")


def test_it_needs_neither_a_gpu_nor_pytorch(run_python):
    assert CHECKOUT / "python" not in INSTALLED.parents
    run_python("import sys, sluice; assert 'torch' not in sys.modules")
    libraries = subprocess.check_output(["ldd", sluice._native.__file__], text=True)
    assert not re.search("libcuda|kokkos", libraries)
    if not torch.cuda.is_available():
        sluice.save("u.npy", np.ones(1))
        with fails("CUDA finds no", "unavailable"):
            sluice.load("u.npy", device="cuda:0")


@pytest.mark.skipif(not CARRIED.exists(), reason="this is not the wheel of packaging/wheel")
def test_the_wheel_is_small_and_has_a_current_hdf5_and_all_licences():
    wheel = importlib.metadata.distribution("sluice-io")
    assert "manylinux_2_28" in wheel.read_text("WHEEL") and wheel.version == sluice.__version__
    licensed = {name.split("/")[0] for name in wheel.metadata.get_all("License-File")}
    for name in (library.name.split("-")[0] for library in CARRIED.iterdir()):
        assert {name.replace("libsz", "libaec"), name.removeprefix("lib")} & licensed
    files = [*CARRIED.iterdir(), *INSTALLED.glob("*.so")]
    assert sum(len(zlib.compress(file.read_bytes())) for file in files) < 14e6
    with h5py.File("u.h5", "w", libver="latest") as file:
        for name, largest in {"fixed": (90, 50), "rows": (None, 50), "all": (None, None)}.items():
            values = np.arange(4500.0).reshape(90, 50)
            file.create_dataset(name, data=values, chunks=(8, 8), maxshape=largest, compression=4)
    assert [(one == values).all() for one in sluice.load("u.h5").values()] == [True] * 3


def test_the_stub_names_what_the_extension_has():
    def names_in(body):
        named = (node.target if isinstance(node, ast.AnnAssign) else node for node in body)
        return public(getattr(node, "name", getattr(node, "id", "_")) for node in named)

    def public(names):
        return {name for name in names if not name.startswith("_")}

    stub = ast.parse((INSTALLED / "_native.pyi").read_text()).body
    assert (INSTALLED / "py.typed").exists() and names_in(stub) == public(dir(sluice._native))
    for node in (node for node in stub if isinstance(node, ast.ClassDef)):
        assert names_in(node.body) == public(dir(getattr(sluice._native, node.name)))


def test_the_report_comes_with_it():
    result = CHECKOUT / "docs/results/segments-h200.json"
    report = [Path(sys.executable).with_name("sluice-report"), "compare", result, result]
    assert subprocess.check_output(report, text=True).startswith("PASS")


@pytest.mark.parametrize("page", ["python.md", "pytorch.md"])
def test_the_examples_in_the_manual_run(run_python, page):
    examples = examples_in(page)
    assert len(examples) >= 2
    run_python(f"for example in {examples!r}: exec(example, {{}})")


def test_other_threads_run_and_ctrl_c_ends_a_read(run_python, sparse_file):
    sparse_file("data", 1 << 30)
    run_python(
        """
        import os, signal, threading, time, numpy, sluice

        # A shell's background job ignores SIGINT.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        buffer = numpy.zeros(1 << 30, "u1")
        buffer[:: 1 << 20] = 1

        def interrupt():
            while buffer[:: 1 << 20].all():
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt).start()
        try:
            sluice.Storage("emulated@10:data").read(buffer)
        except KeyboardInterrupt:
            left = buffer[:: 1 << 20].sum()
            time.sleep(0.3)
        assert 900 < left < 1024 and left == buffer[:: 1 << 20].sum()
        """
    )


def test_the_interpreter_ends_well_beside_transfers(run_python, sparse_file):
    sparse_file("data", 1 << 20)
    result = run_python(
        """
        import threading, time, sluice

        def for_ever(move, size):
            request = move(bytearray(size))
            while True:
                request = move(bytearray(size))

        sluice.save("u.npy", [1])
        storage, other = sluice.Storage("data"), sluice.Storage("other", "create")
        load = lambda _: sluice.load("u.npy")
        for move in (storage.read, storage.read_async, other.write_async, load):
            for size in (9, 1 << 20):
                threading.Thread(target=for_ever, args=[move, size], daemon=True).start()
        time.sleep(0.1)
        request = sluice.Storage("emulated@5:data", "update").write_async(b"x" * (1 << 20))
        """
    )
    assert result.stderr == "" and Path("data").read_bytes() == b"x" * (1 << 20)


def test_a_forked_process_ends_its_writes(run_python, sparse_file):
    sparse_file("data", 1 << 20)
    result = run_python(
        """
        import multiprocessing, sluice

        def work():
            global requests
            slow = sluice.Storage("emulated@5:data", "update")
            requests = slow.write_async(b"x" * (1 << 20)), slow.write_async(b"y", 1 << 30)

        child = multiprocessing.get_context("fork").Process(target=work)
        child.start()
        child.join()
        """
    )
    assert Path("data").read_bytes() == b"x" * (1 << 20)
    assert result.stderr.count("a request that nobody waited for failed") == 1


def test_only_ctrl_c_cancels_a_request_that_is_waited_for(run_python, sparse_file):
    sparse_file("data", 2 << 20)
    run_python(
        """
        import signal, sys, sluice

        signal.signal(signal.SIGALRM, lambda *_: sys.exit(0))
        request = sluice.Storage("emulated@4:data", "update").write_async(
            b"x" * (2 << 20), options=sluice.Options(piece=4096)
        )
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        request.wait()
        sys.exit(1)
        """
    )
    assert Path("data").read_bytes() == b"x" * (2 << 20)


def test_a_child_reads_hdf5_whatever_other_threads_were_doing(run_python):
    sluice.save("u.h5", {str(number): [number] for number in range(200)})
    run_python(
        """
        import os, signal, threading, sluice

        def open_for_ever():
            while True:
                sluice.ArrayFile("u.h5")

        threading.Thread(target=open_for_ever, daemon=True).start()
        for _ in range(10):
            if os.fork() == 0:
                signal.alarm(20)
                os._exit(int(sluice.load("u.h5")["7"][0]))
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
        """
    )


@pytest.mark.parametrize("on_terminal", [True, False])
def test_a_long_load_shows_progress_only_on_a_terminal(run_python, on_terminal):
    sluice.save("u.npy", np.zeros(1 << 20))
    reader, writer = pty.openpty() if on_terminal else os.pipe()
    if on_terminal:
        termios.tcsetwinsize(writer, (24, 80))
    program = """
        import multiprocessing, os, sluice
        sluice.progress._SECONDS_BEFORE_BAR = 1000
        sluice.load("u.npy")
        sluice.progress._SECONDS_BEFORE_BAR = 0
        sluice.load("u.npy", progress=False)
        os.write(2, b"|")
        sluice.load("u.npy")
        multiprocessing.set_start_method("spawn")
    """
    run_python(program, capture_output=False, stderr=writer)
    shown = os.read(reader, 4096).decode()
    assert shown.startswith("|")
    assert ("8.39M/8.39M" in shown) == on_terminal and (shown == "|") != on_terminal
