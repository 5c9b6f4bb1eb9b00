"""Builds the libraries that tests preload into the program, and the command prefixes for them."""

import atexit
import functools
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path


@functools.cache
def _library(name: str) -> Path:
    if not shutil.which("c++"):
        raise unittest.SkipTest("needs a C++ compiler")
    folder = tempfile.mkdtemp(prefix="sluice-test-")
    atexit.register(shutil.rmtree, folder)
    library = Path(folder, f"{name}.so")
    source = Path(__file__).with_name(f"{name}.cpp")
    subprocess.run(["c++", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    return library


def preloading(name: str) -> list[str]:
    """Returns a command prefix that preloads the library built from NAME.cpp."""
    return [
        "env",
        f"LD_PRELOAD={_library(name)}",
        f"ASAN_OPTIONS={os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0",
    ]


def tripwire(call: str, signal: int, turn: int = 1) -> list[str]:
    """Returns a command prefix that raises `signal` at `call`: transfer, sync, rename or flush."""
    settings = [f"TRIPWIRE_CALL={call}", f"TRIPWIRE_SIGNAL={signal:d}", f"TRIPWIRE_TURN={turn}"]
    return [*preloading("tripwire"), *settings]
