"""Runs the particle and AMR examples under MPI."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
from heat_model import saved_steps
from program import ProgramTest
from test_ranks import launcher
from viewers import read_series


def positions_after(steps):
    born = np.arange(steps)
    x = (steps - 1 - born) * (1 + born % 7) / 256 % 1
    return np.column_stack([x, born % 8 / 8, born % 5 / 8])


def mesh_after(steps):
    tree, blocks = [(0, 0, 0)], np.zeros((1, 8, 8))
    i, j = np.indices((8, 8)) + 1
    for parent in range(steps // 10):
        blocks += 10 * (np.array(tree)[:, :1, None] + i + 16 * j)
        level, x, y = tree[parent]
        children = [(level + 1, 2 * x + child % 2, 2 * y + child // 2) for child in range(4)]
        tree[parent] = children[0]
        tree += children[1:]
        blocks = np.concatenate([blocks, np.zeros((3, 8, 8))])
    return tree, blocks


class CodesOnRanks(ProgramTest):
    def setUp(self):
        super().setUp()
        self.skip_without_hdf5()

    def resume(self, name, ranks, start):
        """Runs 30 more steps, and opens the last checkpoint."""
        command = [*launcher(ranks), self.example(name), str(start + 30)]
        ran = subprocess.run(command, cwd=self.directory, timeout=120, capture_output=True)
        self.assertEqual((ran.stdout, ran.stderr), (b"starting at step %d\n" % start, b""))
        return h5py.File(self.directory / f"run/step-{start + 30:010}.h5")

    def resume_blocks(self, ranks, start):
        with self.resume("amr_blocks", ranks, start) as file:
            tree, blocks = mesh_after(start + 30)
            np.testing.assert_array_equal(file["tree"], tree)
            np.testing.assert_array_equal(file["u"], blocks)
        self.assertEqual(len(os.listdir(self.directory / "run")), 4)

    def test_particles_go_on_with_any_number_of_ranks(self):
        for turn, ranks in enumerate((4, 3, 1, 5)):
            with self.resume("particles", ranks, 30 * turn) as file:
                order = np.argsort(file["id"])
                expected = positions_after(30 * turn + 30)
                np.testing.assert_array_equal(file["position"][...][order], expected)
        steps = read_series(self.directory / "out/particles.xdmf")
        self.assertEqual(list(steps), list(range(10, 130, 10)))
        for step, arrays in steps.items():
            places, ids = arrays["id"]
            np.testing.assert_array_equal(places[np.argsort(ids)], positions_after(int(step)))

    def test_blocks_go_on_with_any_number_of_ranks(self):
        for turn, ranks in enumerate((5, 2, 1, 3)):
            self.resume_blocks(ranks, 30 * turn)

    def test_kills_at_random_moments_leave_a_checkpoint_with_its_data_files(self):
        rng = random.Random(1)
        command = [*launcher(4), self.example("amr_blocks"), str(10**9)]
        self.resume_blocks(4, 0)
        for _ in range(6):
            before = saved_steps(self.directory)[-1]
            pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE)
            with subprocess.Popen(command, cwd=self.directory, **pipes) as job:
                self.assertEqual(job.stdout.readline(), b"starting at step %d\n" % before)
                time.sleep(rng.uniform(0, 0.1))
                for task in Path(f"/proc/{job.pid}/task").glob("*/children"):
                    for child in task.read_text().split():
                        os.kill(int(child), signal.SIGKILL)
                job.communicate()
        self.resume_blocks(3, saved_steps(self.directory)[-1])
