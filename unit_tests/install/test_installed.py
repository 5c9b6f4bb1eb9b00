import json
import re
from pathlib import Path

from consumer_project import (
    BUILD,
    CHECKOUT,
    CMAKE,
    DATA,
    VERSION,
    BothApis,
    Consumer,
    ScratchTest,
    cache_of,
    files_under,
    run,
)


def install(prefix):
    # Keep the manifest of an earlier, real installation: the user needs it to uninstall.
    manifest, kept = BUILD / "install_manifest.txt", BUILD / "install_manifest.kept"
    if manifest.exists():
        manifest.rename(kept)
    try:
        run(CMAKE, "--install", BUILD, "--prefix", prefix)
    finally:
        manifest.unlink(missing_ok=True)
        if kept.exists():
            kept.rename(manifest)


class Installed(BothApis, ScratchTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        install(cls.scratch / "first")
        cls.prefix = (cls.scratch / "first").rename(cls.scratch / "moved")
        [cls.package] = cls.prefix.glob("lib*/**/cmake/Sluice")
        cls.consumer = Consumer(
            cls.scratch / "consumer", "find_package", f"-DSluice_ROOT={cls.prefix}", "-DWANTED="
        )

    def start(self, program, *words):
        return run(self.prefix / "bin" / program, *words, cwd=self.scratch, env={})

    def test_the_consumer_uses_the_moved_prefix(self):
        self.consumer.configure(kokkos=False)
        self.assertEqual(Path(cache_of(self.consumer.build)["Sluice_DIR"]), self.package)

    def test_the_headers_are_the_public_ones(self):
        public = files_under(CHECKOUT / "core" / "include")
        self.assertEqual(files_under(self.prefix / "include"), public)

    def test_the_package_names_no_path_of_this_machine(self):
        for file in self.package.iterdir():
            text = file.read_text()
            self.assertNotIn(str(CHECKOUT) + "/", text, file)
            self.assertNotRegex(text, r'[";:]/[\w./-]*/lib[\w+-]+\.(so|a)\b', file)

    def test_a_request_that_cannot_be_met_is_refused(self):
        for wanted, says in (
            ("COMPONENTS;kokkos", "Set Kokkos_ROOT"),
            ("COMPONENTS;gears", "Sluice_FOUND to FALSE"),
        ):
            said = self.consumer.configure(f"-DWANTED={wanted}", kokkos=False, code=1)
            self.assertIn(says, " ".join(said.split()))

    def test_a_request_for_this_version_or_an_earlier_one_is_met(self):
        for wanted in ("0.1", "0.2", f"{VERSION};EXACT"):
            self.consumer.configure(f"-DWANTED={wanted}", kokkos=False)
            self.assertEqual(Path(cache_of(self.consumer.build)["Sluice_DIR"]), self.package)

    def test_a_request_for_a_newer_version_is_rejected(self):
        major, minor, patch = map(int, VERSION.split("."))
        for wanted in (f"{major}.{minor}.{patch + 1}", f"{major}.{minor + 1}", f"{major + 1}"):
            said = self.consumer.configure(f"-DWANTED={wanted}", kokkos=False, code=1)
            self.assertIn(f'requested version "{wanted}"', " ".join(said.split()))

    def test_the_version_is_the_same_everywhere(self):
        self.assertEqual(self.start("sluice", "--version"), f"sluice {VERSION}\n")
        for file, pattern in (
            ("CHANGELOG.md", r"^## ([\d.]+)"),
            ("CITATION.cff", r"^version: (.*)"),
            ("docs/module.md", r"/usr/src/sluice-([\d.]+)"),
            ("docs/module.md", r"dkms install sluice/([\d.]+)"),
            ("kmod/dkms.conf", r"^PACKAGE_VERSION=(.*)"),
        ):
            first = re.search(pattern, (CHECKOUT / file).read_text(), re.MULTILINE)
            self.assertEqual(first[1], VERSION, file)

    def test_the_program_needs_no_gpu_driver_and_nothing_from_the_build(self):
        dynamic = run("readelf", "--dynamic", self.prefix / "bin" / "sluice")
        self.assertIn("libc.so", dynamic)
        for unwanted in ("libcuda.so", "/stubs", str(BUILD)):
            self.assertNotIn(unwanted, dynamic)
        loaded = run("ldd", self.prefix / "bin" / "sluice", env={})
        for cudart in re.findall(r"libcudart\S* => (.*) \(", loaded):
            self.assertIn(self.prefix.resolve(), Path(cudart).resolve().parents)

    def test_both_programs_work_in_an_empty_environment(self):
        (self.scratch / "in.bin").write_bytes(DATA)
        self.start("sluice", "read", "in.bin", "--output", "copy.bin")
        self.assertEqual((self.scratch / "copy.bin").read_bytes(), DATA)

        row = "--suite read --path naive --space host --cache warm --size 64k --file-size 1M"
        self.start("sluice", "bench", *row.split(), "--duration", "0.01", "--out", "a.json")
        verdict = self.start("sluice-report", "compare", "a.json", "a.json", "--json")
        self.assertTrue(json.JSONDecoder().raw_decode(verdict, verdict.index("{"))[0]["passed"])
        modules = {m for m in files_under(CHECKOUT / "python/sluice_report") if m.endswith(".py")}
        self.assertIn("cli.py", modules)
        self.assertLessEqual(modules, files_under(self.prefix / "share/sluice/sluice_report"))
