"""Reference results for the heat examples, and a helper that kills an example in mid-run."""

import os
import signal
import subprocess
import time

import h5py
import numpy as np


def after_steps(steps):
    i, j, k = np.indices((30, 30, 30)) + 1.0
    u = i + 2 * j + 4 * k
    for _ in range(steps):
        walled = np.pad(u, 1)
        around = sum(np.roll(walled, shift, axis) for axis in range(3) for shift in (1, -1))
        u = 0.25 * u + 0.125 * around[1:-1, 1:-1, 1:-1]
    return u


def saved_steps(directory):
    return sorted(int(path.stem[5:]) for path in directory.glob("run/step-*.h5"))


def expect_saved(directory, step):
    with h5py.File(directory / f"run/step-{step:010}.h5") as file:
        np.testing.assert_equal(file.attrs["step"], step)
        np.testing.assert_allclose(file["u"][...], after_steps(step), rtol=1e-12)


def kill_after_a_save(command, directory, victim=lambda started: started.pid):
    """Kills the command after a save, and returns the step of its newest checkpoint."""
    before = max(saved_steps(directory), default=0)
    quiet = dict(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    with subprocess.Popen([*command, str(10**9)], cwd=directory, **quiet) as started:
        deadline = time.monotonic() + 120
        while max(saved_steps(directory), default=0) <= before and time.monotonic() < deadline:
            if started.poll() is not None:
                raise AssertionError(f"it has ended by itself, with {started.returncode}")
            time.sleep(0.002)
        os.kill(victim(started), signal.SIGKILL)
    return saved_steps(directory)[-1]
