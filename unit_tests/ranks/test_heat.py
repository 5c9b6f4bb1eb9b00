"""Tests checkpoints under MPI with the heat example."""

import subprocess
from pathlib import Path

import heat_model
from program import ProgramTest
from test_ranks import launcher


def last_rank(started):
    tasks = Path(f"/proc/{started.pid}/task").glob("*/children")
    return max(int(child) for task in tasks for child in task.read_text().split())


class HeatOnRanks(ProgramTest):
    def setUp(self):
        super().setUp()
        self.skip_without_hdf5()
        self.program = self.example("heat_on_ranks")

    def resume(self, count, start):
        command = [*launcher(count), self.program, str(start + 10)]
        printed = subprocess.check_output(command, cwd=self.directory, timeout=120, text=True)
        self.assertEqual(printed, f"starting at step {start}\n" * count)
        heat_model.expect_saved(self.directory, start + 10)
        return start + 10

    def test_each_number_of_ranks_goes_on_from_another(self):
        step = 0
        for count in (4, 3, 8, 1, 2):
            step = self.resume(count, step)
        self.assertEqual(heat_model.saved_steps(self.directory), [40, 50])

    def test_when_one_rank_dies_all_resume_from_the_same_step(self):
        command = [*launcher(3), self.program]
        self.resume(2, heat_model.kill_after_a_save(command, self.directory, last_rank))
        self.assertEqual(len(list((self.directory / "run").glob(".*"))), 0)
