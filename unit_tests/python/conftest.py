"""Fixtures for testing the installed package. GPU tests are skipped if there is no GPU."""

import os
import subprocess
import sys
import textwrap

import pytest
import torch

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=needs_gpu)])
def device(request):
    return request.param


@pytest.fixture
def run_python():
    """Runs a program in its own process, and requires it to succeed."""

    def run(program, **options):
        options = {"capture_output": True, "text": True, "timeout": 120, **options}
        result = subprocess.run([sys.executable, "-c", textwrap.dedent(program)], **options)
        assert result.returncode == 0, result.stderr
        return result

    return run


@pytest.fixture
def sparse_file():
    def make(name, size):
        with open(name, "wb") as file:
            os.truncate(file.fileno(), size)

    return make
