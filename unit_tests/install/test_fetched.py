"""FetchContent clones Sluice and calls add_subdirectory. test_subdirectory.py builds that way."""

import json
import os

from consumer_project import Consumer, ScratchTest, copy_of_the_sources, run


class Fetched(ScratchTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        # In a git hook, these variables name the checkout's own repository.
        for name in [name for name in os.environ if name.startswith("GIT_")]:
            del os.environ[name]
        os.environ["GIT_CONFIG_GLOBAL"] = os.devnull

        source = copy_of_the_sources(cls.scratch / "sluice")
        git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=")
        run(*git, "init", "--initial-branch=main")
        run(*git, "add", ".")
        run(*git, "commit", "--message=The sources")
        cls.consumer = Consumer(
            cls.scratch / "consumer", "FetchContent", f"-DSOURCE={source.as_uri()}"
        )

    def test_both_targets_come_from_the_clone(self):
        self.consumer.configure("-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", kokkos=True)
        commands = json.loads((self.consumer.build / "compile_commands.json").read_text())
        for program in ("pointers", "views"):
            [command] = (e["command"] for e in commands if f"/{program}.dir/" in e["command"])
            self.assertIn(f"-I{self.consumer.build}/_deps/sluice-src/core/include", command)
