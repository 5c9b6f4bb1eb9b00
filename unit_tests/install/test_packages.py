"""The Debian packages, unpacked. ci/fresh-debian installs them for real."""

import re
import shutil
import unittest

from consumer_project import (
    BUILD,
    CHECKOUT,
    CMAKE,
    VERSION,
    BothApis,
    Consumer,
    ScratchTest,
    files_under,
    run,
)


@unittest.skipUnless(shutil.which("dpkg-shlibdeps"), "needs dpkg-dev")
class Packages(BothApis, ScratchTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cpack = (CMAKE.with_name("cpack"), "--config", BUILD / "CPackConfig.cmake")
        try:
            run(*cpack, "-B", cls.scratch, cwd=cls.scratch)
        except AssertionError as error:
            if "no Debian package owns" not in " ".join(str(error).split()):
                raise
            raise unittest.SkipTest("this build uses libraries from outside Debian") from None
        cls.debs = {}
        for name in ("sluice", "sluice-dkms"):
            [cls.debs[name]] = cls.scratch.glob(f"{name}_*.deb")
            run("dpkg-deb", "--raw-extract", cls.debs[name], cls.scratch / name)
        cls.prefix = cls.scratch / "sluice" / "usr"
        cls.consumer = Consumer(
            cls.scratch / "consumer", "find_package", f"-DSluice_ROOT={cls.prefix}"
        )

    def field(self, package, name):
        return run("dpkg-deb", "--field", self.debs[package], name).strip()

    def depends(self, package):
        return {entry.split()[0] for entry in self.field(package, "Depends").split(",")}

    def test_both_packages_have_the_project_version(self):
        for package in self.debs:
            self.assertEqual(self.field(package, "Version"), VERSION)

    def test_each_library_of_the_program_is_inside_or_a_dependency(self):
        dynamic = run("readelf", "--dynamic", self.prefix / "bin" / "sluice")
        needed = re.findall(r"NEEDED.*\[(.*)\]", dynamic)
        self.assertIn("libc.so.6", needed)
        provided = run("dpkg-query", "--listfiles", *self.depends("sluice")).splitlines()
        names = {path.rpartition("/")[2] for path in [*provided, *files_under(self.prefix)]}
        self.assertLessEqual(set(needed), names)

    def test_it_depends_on_what_consumers_and_the_report_need(self):
        wanted = "libfmt-dev libhwloc-dev liburing-dev python3 python3-matplotlib python3-scipy"
        self.assertLessEqual(set(wanted.split()), self.depends("sluice"))

    def test_the_dkms_package_has_all_that_the_module_is_built_from(self):
        self.assertEqual(self.depends("sluice-dkms"), {"dkms"})
        sources = self.scratch / "sluice-dkms" / "usr" / "src" / f"sluice-{VERSION}"
        self.assertIn(f"PACKAGE_VERSION={VERSION}\n", (sources / "dkms.conf").read_text())
        objects = re.findall(r"^sluice-y := (.*)", (sources / "Kbuild").read_text(), re.MULTILINE)
        wanted = {name.replace(".o", ".c") for name in objects[0].split()} | {"probes.c"}
        wanted |= {header.name for header in (CHECKOUT / "kmod").glob("sluice*.h")}
        self.assertLessEqual(wanted, files_under(sources))
