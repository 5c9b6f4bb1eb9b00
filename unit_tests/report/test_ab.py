"""Tests `ab` on scripts that mock two builds, and once on the real program."""

import json
import os
import sys

from report_program import SLUICE, ReportTest, failed_row, name, result, row

BUILD = """#!{python} -S
import json, os, random, sys, time
with open("order", "a+") as log:
    log.write("{build} ")
    turn = log.tell()
rng = random.Random(turn)
result = json.loads({result!r})
for record in result["benchmarks"]:
    if "bytes_per_second" in record:
        record["bytes_per_second"] *= rng.gauss(1, {noise})
{action}
print(json.dumps(result))
"""
STEADY = result(row(name(), 10), row(name(path="naive"), 3))


class Ab(ReportTest):
    def build(self, build, document=STEADY, noise=0.005, action=""):
        text = BUILD.format(
            python=sys.executable,
            build=build,
            result=json.dumps(document),
            noise=noise,
            action=action,
        )
        (self.directory / build).write_text(text)
        os.chmod(self.directory / build, 0o755)

    def ab(self, *words, **expected):
        return self.report("ab", "./old", "./new", "--experiment", "e.toml", *words, **expected)

    def test_equal_builds_pass_in_shuffled_pairs(self):
        # Without noise, the first interim analysis gives the verdict, whatever the order.
        self.build("old", noise=0)
        self.build("new", noise=0)
        for _ in range(4):
            self.assertEqual(json.loads(self.ab("--json").stdout)["pairs"], 6)
        words = (self.directory / "order").read_text().split()
        orders = set(zip(words[::2], words[1::2]))
        self.assertEqual(orders, {("old", "new"), ("new", "old")})

    def test_a_slowdown_of_the_threshold_fails_and_a_small_one_or_a_gain_passes(self):
        self.build("old")
        for factor, code, verdict in ((0.95, 1, "fail"), (0.99, 0, "pass"), (1.3, 0, "pass")):
            self.build("new", result(row(name(), 10 * factor), row(name(path="naive"), 3)))
            found = json.loads(self.ab("--json", code=code).stdout)
            self.assertEqual((found["verdict"], found["rows"][0]["verdict"]), (verdict, verdict))
            self.assertAlmostEqual(
                found["rows"][0]["change_percent"], 100 * factor - 100, delta=1.5
            )
        self.assertRegex(self.ab("--threshold=1").stdout, "PASS: 2 rows, .* threshold 1%")

    def test_time_that_runs_out_is_inconclusive_and_ends_a_build_that_hangs(self):
        self.build("old")
        self.build(
            "new", action="open('pid', 'w').write(str(os.getpid())); time.sleep(200 * (turn > 32))"
        )
        # The first four pairs finish, and would have been enough to pass.
        said = self.ab("--time", "8", code=4).stdout
        self.assertRegex(said, "The new build was stopped after .*\nThat build may have hung")
        with self.assertRaises(ProcessLookupError):
            os.kill(int((self.directory / "pid").read_text()), 0)

    def test_a_crash_fails_with_its_output(self):
        self.build("old")
        self.build("new", action="os.write(2, b'one\\n\\x1b[2J\\xff'); os.abort()")
        text = self.ab(code=1).stdout
        self.assertIn("Crashed: the new build (Aborted)\n  one\n  \\x1b[2J", text)
        self.assertTrue(text.splitlines()[-1].startswith("FAIL"))

    def test_another_route_or_a_lost_row_fails_at_once(self):
        self.build("old")
        for rows, words in (
            ([row(name(), 10, route="gds"), row(name(path="naive"), 3)], "staged -> gds"),
            ([row(name(), 10)], "Vanished"),
        ):
            self.build("new", result(*rows))
            self.assertRegex(self.ab(code=1).stdout, f"(?s){words}.*1 pair of runs")

    def test_a_row_without_a_baseline_is_named_once(self):
        self.build("new")
        failed = failed_row(name(path="naive"), "wrong bytes")
        for rows, kind in (([failed], "recovered"), ([], "added")):
            self.build("old", result(row(name(), 10), *rows))
            events = json.loads(self.ab("--json").stdout)["events"]
            self.assertEqual([(e["kind"], e["name"]) for e in events], [(kind, name(path="naive"))])
        self.build("new", result(row(name(path="naive"), 3)))
        self.build("old", result(failed))
        self.ab(code=2, says="the old build measured no row of the new one: wrong bytes")
        self.build("old", result(row(name(path="naive"), 0)))
        self.ab(code=2, says="the old build has a rate of zero")

    def test_builds_are_called_by_their_names_and_say_what_they_lack(self):
        self.build("old")
        self.build("new", result(row(name(), 10), row(name(path="naive"), 3), incomplete="killed"))
        self.assertIn("Incomplete: the new build\n", self.ab(code=1).stdout)
        lacking = result(unavailable=[{"name": "read/space:cuda", "reason": "no driver"}])
        for build in ("old", "new"):
            self.build(build, lacking, action="print(json.dumps(result)); sys.exit(3)")
        self.ab(code=2, says="no driver")

    def test_what_cannot_be_compared_is_refused(self):
        self.build("old")
        self.ab(code=2, says="./new is no program")
        self.build("new", result(row(name("write"), 1)))
        self.ab(code=2, says="share no row")
        self.build("new", result(row(name(), 1), schema="2"))
        self.ab(code=2, says="the output of the new build has schema 2")
        self.ab("--threshold=100", code=2, says="between 0 and 100")
        words = ("ab", SLUICE, SLUICE, "--experiment", "none.toml")
        self.report(
            *words, code=2, says="neither build can run the experiment: sluice: cannot open"
        )

    def test_the_program_against_itself(self):
        experiment = os.path.join(os.path.dirname(__file__), "../../experiments/gate.toml")
        quick = "--space host --file-size 8M --duration 0.001 --repetitions 2".split()
        words = ("ab", SLUICE, SLUICE, "--experiment", experiment, "--threshold=99.9", "--json")
        found = json.loads(self.report(*words, "--", *quick).stdout)
        self.assertEqual(len(found["rows"]), 4)
        self.assertEqual({len(each["new"]) for each in found["rows"]}, {found["pairs"]})
