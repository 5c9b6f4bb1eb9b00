"""Helpers for the tests of `sluice doctor`."""

from program import ProgramTest, strict_json


class DoctorTest(ProgramTest):
    def doctor(self, *words, **options):
        """Runs `sluice doctor`, and keeps the report for the methods below."""
        self.report = strict_json(self.sluice("doctor", *words, "--json", **options).stdout)
        for check in self.report["checks"]:
            self.assertTrue(check["detail"], check)
            self.assertEqual(check["fix"] == "", check["status"] in ("ok", "skipped"), check)
        for path in self.report["paths"]:
            self.assertEqual(path["reason"] == "", path["available"] and path["tried"], path)

    def assert_check(self, name, status, words, subject=None):
        """Asserts the status and text of the only check with this name and subject."""
        checks = [each for each in self.report["checks"] if each["name"] == name]
        (check,) = [each for each in checks if subject in (None, each["subject"])]
        self.assertEqual(check["status"], status, check)
        self.assertIn(words, check["detail"] + " " + check["fix"])

    def path(self, path, space="host"):
        (row,) = [
            row for row in self.report["paths"] if (row["path"], row["space"]) == (path, space)
        ]
        return row
