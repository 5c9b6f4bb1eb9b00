import json
import math
import random
import shutil
import statistics
import subprocess
from pathlib import Path

from report_program import (
    KIB,
    RECORDED,
    REPORT,
    ReportTest,
    aggregates,
    failed_row,
    name,
    result,
    row,
)

SIZES = [KIB << shift for shift in range(12)]
VERDICTS = {0: "pass", 1: "fail", 4: "inconclusive"}


def sweep(rate_at, repetitions=1, within=0.0, between=0.0, seed=0, path="auto"):
    """`within` is the noise per repetition, and `between` is the noise per benchmark case."""
    rng = random.Random(seed)
    records = []
    for size in SIZES:
        rate = rate_at(size) * math.exp(rng.gauss(0, between))
        rates = [rate * math.exp(rng.gauss(0, within)) for _ in range(repetitions)]
        records += row(name(size=size, path=path), *rates)
    return records


def names(changes):
    return [change["name"] for change in changes]


class CompareTest(ReportTest):
    def text(self, old, new, *options, code):
        files = self.save("old.json", old), self.save("new.json", new)
        return self.report("compare", *files, *options, code=code).stdout

    def verdict(self, old, new, *options, code):
        verdict = json.loads(self.text(old, new, "--json", *options, code=code))
        self.assertEqual(verdict["passed"], code == 0)
        self.assertEqual(verdict["verdict"], VERDICTS[code])
        return verdict


class Figures(CompareTest):
    def test_a_cliff_is_caught_and_placed_however_noisy_the_runs(self):
        for repetitions, noise in [(1, 0), (1, 0.1), (2, 0.1), (5, 0.01), (5, 0.15)]:
            with self.subTest(repetitions=repetitions, noise=noise):
                old = sweep(lambda size: 24, repetitions, noise, noise, seed=1)
                new = sweep(lambda size: 24 if size < 16 * KIB else 4, repetitions, noise, noise)
                verdict = self.verdict(result(old), result(new), code=1)
                self.assertEqual(len(verdict["worse"]), 8)
                (cliff,) = verdict["cliffs"]
                self.assertEqual((cliff["last_good"], cliff["begins"]), (8 * KIB, 16 * KIB))
                self.assertIsNone(cliff["ends"])

    def test_one_odd_repetition_hides_no_fall(self):
        steady = sweep(lambda size: 10, 5, 0.01)
        old = result(steady, row(name(path="naive"), 10, 10.1, 9.9, 10, 10))
        for odd in (5, 2, 0.01, 30):
            new = result(steady, row(name(path="naive"), odd, 5, 5.1, 4.9, 5))
            self.assertEqual(names(self.verdict(old, new, code=1)["worse"]), [name(path="naive")])

    def test_precise_runs_show_a_fall_that_their_repetitions_alone_would_hide(self):
        def precise(seed, slowed=0, **context):
            rows = sweep(lambda size: 8.5 if size == slowed else 10, 200, 0.1, 0.015, seed)
            return result([{**record, "noise_percent": 2} for record in rows], **context)

        self.verdict(precise(1), precise(2, 8 * KIB), code=4)
        self.verdict(precise(1, precision="2"), precise(2, precision="2"), code=0)
        verdict = self.verdict(
            precise(1, precision="2"), precise(2, 8 * KIB, precision="2"), code=1
        )
        self.assertEqual(names(verdict["worse"]), [name(size=8 * KIB)])

    def test_among_few_precise_rows_a_fall_is_not_its_own_excuse(self):
        def precise(*rates):
            rows = [row(name(size=KIB << at), *[rate] * 10) for at, rate in enumerate(rates)]
            records = [{**record, "noise_percent": 2} for each in rows for record in each]
            return result(records, precision="2")

        old = precise(10, 10, 10, 10)
        self.verdict(old, precise(10.3, 10, 9.7, 9.9), code=0)
        verdict = self.verdict(old, precise(10.3, 10, 9.7, 8.5), code=1)
        self.assertEqual(names(verdict["worse"]), [name(size=8 * KIB)])
        self.verdict(old, precise(12, 10, 14, 8.5), code=4)

    def test_the_text_names_where_each_cliff_begins_and_ends(self):
        def both(auto, naive):
            return result(sweep(auto), sweep(naive, path="naive"))

        old = both(lambda size: 24, lambda size: 24)
        new = both(lambda s: 4 if s >= 16 * KIB else 24, lambda s: 4 if s == 64 * KIB else 24)
        text = self.text(old, new, code=1)
        self.assertRegex(text, r"path:auto/\S+  begins at 16 KiB: 24.0 -> 4.00 GB/s \(-83%\)")
        self.assertRegex(text, r"path:naive/\S+  begins at 64 KiB and ends after 64 KiB")

    def test_a_fall_of_every_row_is_not_taken_for_noise(self):
        for after, repetitions in [(4, 1), (12, 1), (20, 5)]:
            old = sweep(lambda size: 24, repetitions, 0.01, seed=1)
            new = sweep(lambda size: after, repetitions, 0.01)
            self.assertEqual(len(self.verdict(result(old), result(new), code=1)["worse"]), 12)

    def test_a_lone_row_with_one_repetition(self):
        self.verdict(result(row(name(), 24)), result(row(name(), 4)), code=1)
        self.verdict(result(row(name(), 24)), result(row(name(), 0)), code=1)
        self.verdict(result(row(name(), 24)), result(row(name(), 20)), code=4)

    def test_falls_alone_do_not_pass_for_scatter(self):
        factors = dict(zip(SIZES, [0.27, 0.35, 0.5, 0.7, 0.9]))
        old, new = sweep(lambda size: 24)[:9], sweep(lambda size: 24 * factors.get(size, 1))[:9]
        self.assertEqual(len(self.verdict(result(old), result(new), code=1)["worse"]), 3)
        old = result(row(name(), 24, p99=[10]))
        self.verdict(old, result(row(name(), 12, p99=[10])), code=1)
        self.verdict(old, result(row(name(), 24, p99=[20])), code=1)

    def test_a_small_fall_with_tight_repetitions_is_caught(self):
        old = sweep(lambda size: 24, 3, 0.015, seed=1)
        new = sweep(lambda size: 24 * (0.85 if size == 4096 else 1), 3, 0.015)
        self.assertEqual(names(self.verdict(result(old), result(new), code=1)["worse"]), [name()])

    def test_falls_of_many_depths_do_not_excuse_each_other(self):
        old = sweep(lambda size: 24, 5, 0.01, seed=1)
        new = sweep(lambda size: 24 * (0.8 - 0.04 * SIZES.index(size)), 5, 0.01)
        self.assertEqual(len(self.verdict(result(old), result(new), code=1)["worse"]), 12)

    def test_a_fall_within_the_noise_is_inconclusive_and_is_shown(self):
        old, new = row(name(), 18, 30, 24, 20, 27), row(name(), 27, 16, 20, 24, 18)
        self.assertEqual(
            names(self.verdict(result(old), result(new), code=4)["within_noise"]), [name()]
        )
        self.assertIn(
            f"noise\n  {name()}  24.0 -> 20.0", self.text(result(old), result(new), code=4)
        )

    def test_noise_that_lasts_for_a_whole_run_is_no_failure(self):
        for repetitions in (1, 5):
            old, new = (sweep(lambda size: 24, repetitions, 0.03, 0.1, seed) for seed in (1, 2))
            self.assertTrue(self.verdict(result(old), result(new), code=4)["within_noise"])

    def test_wild_repetitions_are_named_and_excuse_only_so_much(self):
        old = result(row(name(), 24, 3, 60))
        self.assertTrue(self.verdict(old, result(row(name(), 12, 2, 40)), code=4)["unsteady"])
        self.assertIn("too unsteady", self.text(old, result(row(name(), 4, 1, 30)), code=1))

    def test_the_threshold(self):
        old = result(row(name(), 20, 20, 20))
        for rate, options, code in [
            (18, [], 0),
            (17.8, [], 1),
            (17.8, ["--threshold", "15"], 0),
            (19, ["--threshold", "2.5%"], 1),
        ]:
            with self.subTest(rate=rate, options=options):
                self.verdict(old, result(row(name(), rate, rate, rate)), *options, code=code)

    def test_a_p99_that_rises_fails_and_one_that_falls_is_better(self):
        low, high = (result(row(name(), 5, 5, 5, p99=[p, p + 1, p - 1])) for p in (100, 130))
        (change,) = self.verdict(low, high, code=1)["worse"]
        self.assertEqual((change["figure"], change["change_percent"]), ("p99_us", 30))
        self.assertEqual(names(self.verdict(high, low, code=0)["better"]), [name()])

    def test_a_p99_that_rises_from_zero_fails(self):
        zero, some = (result(row(name(), 5, p99=[p99])) for p99 in (0, 40))
        (change,) = self.verdict(zero, some, code=1)["worse"]
        self.assertEqual((change["figure"], change["change_percent"]), ("p99_us", None))
        self.assertIn("p99 0 -> 40.0 us (from zero)", self.text(zero, some, code=1))
        self.verdict(zero, zero, code=0)
        self.verdict(some, zero, code=0)

    def test_a_row_whose_median_has_no_bytes_is_judged_by_its_iops(self):
        old, new = (result(row(name(), 0, 0, 1, iops=iops)) for iops in (6e7, 1e7))
        self.assertEqual(self.verdict(old, new, code=1)["worse"][0]["figure"], "iops")

    def test_a_row_with_no_bytes_is_judged_by_its_iops(self):
        old, new = (result(row(name("engine", size=0), 0, iops=n, routes={})) for n in (6e7, 1e7))
        self.assertEqual(self.verdict(old, new, code=1)["worse"][0]["figure"], "iops")

    def test_aggregates_alone_give_the_median_and_the_noise(self):
        old = result(aggregates(row(name(), 24, 24.1, 23.9)))
        self.verdict(old, result(aggregates(row(name(), 20, 20.1, 19.9))), code=1)
        self.verdict(old, result(aggregates(row(name(), 20, 26, 14))), code=4)

    def test_a_recorded_gpu_run_shows_a_fifth_lost_on_one_row(self):
        old, new = (json.loads((RECORDED / "read.json").read_bytes()) for _ in range(2))
        for record in new["benchmarks"]:
            if record["run_name"] == name(size=2**29):
                record["bytes_per_second"] *= 0.8
        self.assertEqual(names(self.verdict(old, new, code=1)["worse"]), [name(size=2**29)])


class Inconclusive(CompareTest):
    OLD, NEW = row(name(), 18, 30, 24, 20, 27), row(name(), 27, 16, 20, 24, 18)

    def test_both_formats_name_the_rows_and_say_what_to_do(self):
        steady = row(name(path="naive"), 3, 3, 3, 3, 3)
        old, new = result(steady, self.OLD), result(steady, self.NEW)
        verdict = self.verdict(old, new, code=4)
        self.assertEqual(names(verdict["within_noise"]), [name()])
        self.assertIn("--precision", verdict["advice"])
        text = self.text(old, new, code=4)
        self.assertIn(name(), text)
        self.assertIn(verdict["advice"], text)
        self.assertNotIn(name(path="naive"), text)
        self.assertNotIn("PASS", text)
        self.assertRegex(text.splitlines()[-1], "^INCONCLUSIVE: .*; 1 within the noise$")

    def test_a_noisy_fall_of_every_row(self):
        def noisy(factors):
            rates = ([rate * factor for rate in (14, 19, 24, 30, 38)] for factor in factors)
            return result(*(row(name(size=size), *each) for size, each in zip(SIZES, rates)))

        verdict = self.verdict(noisy([1] * 4), noisy([0.84, 0.74, 0.67, 0.57]), code=4)
        self.assertEqual(len(verdict["within_noise"]), 4)

    def test_a_noisy_p99_and_noisy_iops(self):
        for old, new in [
            (row(name(), 5, p99=[100]), row(name(), 5, p99=[130])),
            (row(name(), 5, 5, p99=[60, 140]), row(name(), 5, 5, p99=[90, 170])),
            (row(name(), 0, iops=100), row(name(), 0, iops=80)),
        ]:
            self.verdict(result(old), result(new), code=4)

    def test_a_failure_outranks_it(self):
        other = name(path="naive")
        old = result(self.OLD, row(other, 24))
        for new in [
            result(self.NEW, row(other, 1)),
            result(self.NEW, row(other, 24, route="gds")),
            result(self.NEW, failed_row(other, "wrong byte")),
            result(self.NEW),
            result(self.NEW, row(other, 24), incomplete="stopped"),
        ]:
            verdict = self.verdict(old, new, code=1)
            self.assertEqual(names(verdict["within_noise"]), [name()])
            self.assertIsNone(verdict["advice"])
            self.assertRegex(self.text(old, new, code=1).splitlines()[-1], "^FAIL: ")

    def test_noise_alone_passes(self):
        self.verdict(result(self.NEW), result(self.OLD), code=0)
        self.verdict(result(self.OLD), result(self.NEW), "--threshold=20", code=0)

    def test_a_fall_too_small_to_change_a_logarithm(self):
        old, new = (
            result(row(name(), 1, bytes_per_second=2.0**50 - less)) for less in (0, 0.125)
        )
        self.verdict(old, new, "--threshold=0", code=4)


class RandomPairs(CompareTest):
    def records(self, rng, size, figures, spread):
        """Returns the records of one benchmark case, and the median of each of its figures."""
        count = rng.choice([1, 1, 2, 3, 5, 12])
        samples = {
            key: [value * math.exp(rng.gauss(0, spread)) for _ in range(count)]
            for key, value in figures.items()
        }
        medians = {key: statistics.median(values) for key, values in samples.items()}
        records = row(name(size=size), *[0] * count, noise_percent=100 * spread)
        if count > 1 and rng.random() < 0.25:
            summary = {**records[0], "run_type": "aggregate"}
            median = {**summary, "aggregate_name": "median", **medians}
            cv = {**summary, "aggregate_name": "cv", **dict.fromkeys(figures, spread)}
            return [median, cv], medians
        for key, values in samples.items():
            for record, value in zip(records, values):
                record[key] = value
        return records, medians

    def pair(self, rng, threshold):
        """Returns two results, and the cases that are worse by more than the threshold."""
        spread = rng.choice([0, 0.01, 0.05, 0.3])
        context = rng.choice([{}, {"precision": "2"}])
        old, new, fallen = [], [], set()
        for size in SIZES[: rng.choice([1, 2, 4, 12])]:
            figures = {rng.choice(["bytes_per_second", "iops"]): rng.uniform(1e3, 1e10)}
            if rng.random() < 0.4:
                figures["p99_us"] = rng.choice([0, 5, 80, 80, 3000])
            moved = {
                key: (value or rng.choice([0, 7])) * rng.choice([1] * 8 + [0.2, 0.7, 0.85, 1.3])
                for key, value in figures.items()
            }
            old_records, before = self.records(rng, size, figures, spread)
            new_records, after = self.records(rng, size, moved, spread)
            old += old_records
            new += new_records
            for key in figures:
                loss = after[key] - before[key] if key == "p99_us" else before[key] - after[key]
                if loss > before[key] * threshold / 100:
                    fallen.add(name(size=size))
        return result(old, **context), result(new, **context), fallen

    def test_it_passes_if_and_only_if_no_row_fell_past_the_threshold(self):
        codes = set()
        for seed in range(100):
            with self.subTest(seed=seed):
                rng = random.Random(seed)
                threshold = rng.choice([0, 2.5, 10, 10, 25])
                old, new, fallen = self.pair(rng, threshold)
                files = self.save("old.json", old), self.save("new.json", new)
                words = [REPORT, "compare", *files, f"--threshold={threshold}"]
                done = subprocess.run(words, cwd=self.directory, capture_output=True, text=True)
                code = done.returncode
                codes.add(code)
                self.assertIn(code, (1, 4) if fallen else (0,), done.stdout + done.stderr)
                self.assertRegex(done.stdout.splitlines()[-1], f"^{VERDICTS[code].upper()}: ")
                verdict = self.verdict(old, new, words[-1], code=code)
                self.assertEqual(set(names(verdict["worse"] + verdict["within_noise"])), fallen)
                self.assertEqual(bool(verdict["worse"]), code == 1)
        self.assertEqual(codes, set(VERDICTS))


class Rows(CompareTest):
    def events(self, old_rows, new_rows, code, **context):
        kept = row(name(path="naive"), 3)
        verdict = self.verdict(result(kept, old_rows), result(kept, new_rows, **context), code=code)
        return [(event["kind"], event["detail"]) for event in verdict["events"]]

    def test_a_changed_route_fails_even_if_faster(self):
        events = self.events(row(name(), 5, route="gds"), row(name(), 9, route="cufile-compat"), 1)
        self.assertEqual(events, [("route_changed", "gds -> cufile-compat")])

    def test_one_rank_of_many_that_changes_its_route(self):
        routes = {"gds": 127, "cufile-compat": 1}
        strayed = row(name(), 24, route="gds", routes=routes, rank_routes=["gds", "cufile-compat"])
        text = self.text(result(row(name(), 24, route="gds")), result(strayed), code=1)
        self.assertIn("by rank: all alike -> gds, cufile-compat", text)
        self.verdict(result(strayed), result(strayed), code=0)

    def test_a_run_that_was_cut_short_fails_on_either_side(self):
        whole, cut = result(row(name(), 24)), result(row(name(), 24), incomplete="rank 3 died")
        for old, new in [(whole, cut), (cut, whole)]:
            self.assertIn("rank 3 died", self.text(old, new, code=1))

    def test_a_mix_of_routes_may_waver_but_not_shift(self):
        def mix(staged):
            routes = {"staged": staged, "o-direct": 100 - staged}
            return row(name(), 5, route=max(routes, key=routes.get), routes=routes)

        self.assertEqual(self.events(mix(52), mix(48), 0), [])
        self.assertEqual(self.events(mix(90), mix(60), 1)[0][0], "route_changed")
        self.assertEqual(self.events(mix(100), mix(97), 1)[0][1], "staged -> staged + 3% o-direct")

    def test_a_row_that_fails_in_any_repetition(self):
        broken = row(name(), 5) + failed_row(name(), "wrong byte")
        self.assertEqual(self.events(row(name(), 5), broken, 1), [("failed", "wrong byte")])
        self.assertEqual(self.events([], broken, 1), [("failed", "wrong byte")])
        self.assertEqual(self.events(broken, row(name(), 5), 0), [("recovered", "wrong byte")])

    def test_an_unverified_row_has_failed(self):
        self.assertEqual(self.events(row(name(), 5), row(name(), 5, verified=0), 1)[0][0], "failed")

    def test_a_row_that_vanished_or_became_unavailable(self):
        for path, expected in [("auto", ("unavailable", "no GPU")), ("mapped", ("vanished", ""))]:
            omission = {"name": f"read/target:0/path:{path}/space:cuda", "reason": "no GPU"}
            self.assertEqual(self.events(row(name(), 5), [], 1, unavailable=[omission]), [expected])

    def test_a_p99_that_vanished(self):
        self.assertEqual(self.events(row(name(), 5, p99=[9]), row(name(), 5), 1)[0][0], "vanished")

    def test_an_added_row_passes_and_any_part_tells_rows_apart(self):
        both = row(name(), 5) + row(name(ranks=2), 1)
        self.assertEqual(self.events(row(name(), 5), both, 0), [("added", "")])

    def test_no_row_in_common(self):
        for old in (result(), result(row(name(path="naive"), 5))):
            self.assertIn("no row in common", self.text(old, result(row(name(), 5)), code=1))
        self.verdict(result(), result(), code=1)


class Output(CompareTest):
    def test_what_differs_between_the_machines(self):
        old = result(row(name(), 5), driver="550", kernel="6.1")
        new = result(row(name(), 5), driver="580", kernel="6.1", mpi="4.1")
        new["context"]["date"] = "today"
        self.assertEqual(
            self.text(old, new, code=0).splitlines()[:4],
            [
                "Machine and build",
                "  sluice.driver: 550 -> 580",
                "  sluice.mpi: (absent) -> 4.1",
                "",
            ],
        )

    def test_control_characters_do_not_reach_the_terminal(self):
        new = result(failed_row(name(), "\x1b[2J\nPASS \ud800"), gpu="\x9b\u202e")
        text = self.text(result(row(name(), 5)), new, code=1)
        self.assertIn(r"\x1b[2J\nPASS \ud800", text)
        self.assertTrue(text.replace("\n", "").isprintable())

    def test_a_long_list_is_cut_short_in_the_text_only(self):
        old, new = (result(*(row(name(size=s), r) for s in range(1, 2001))) for r in (24, 4))
        self.assertIn("and 1,950 more", self.text(old, new, code=1))
        self.assertEqual(len(self.verdict(old, new, code=1)["worse"]), 2000)

    def test_it_runs_when_moved_and_needs_no_library(self):
        prefix = Path(REPORT).parents[1]
        shutil.copytree(prefix / "share" / "sluice", self.directory / "share" / "sluice")
        (self.directory / "bin").mkdir()
        moved = shutil.copy(REPORT, self.directory / "bin")
        for library in ("matplotlib", "scipy"):
            (self.directory / "share" / "sluice" / f"{library}.py").write_text("raise ImportError")
        file = self.save("a.json", result(row(name(), 5)))
        self.assertIn("PASS", self.run_here(moved, "compare", file, file).stdout)
        refused = self.run_here(moved, "plot", file, "--out", "out", code=3)
        self.assertIn("install python3-matplotlib", refused.stderr)
