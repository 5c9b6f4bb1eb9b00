import base64
import csv
import json
import os
from html.parser import HTMLParser
from xml.etree import ElementTree

from report_program import RECORDED, ReportTest, aggregates, failed_row, name, result, row


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


class PlotTest(ReportTest):
    def plot(self, *documents, **expected):
        files = [self.save(f"run{i}.json", document) for i, document in enumerate(documents)]
        self.report("plot", *files, "--out", "out", **expected)

    def output(self, file):
        return (self.directory / "out" / file).read_bytes()

    def figures(self):
        return sorted(file.stem for file in (self.directory / "out").glob("*.svg"))

    def words(self, figure):
        """All the text that a figure shows."""
        tree = ElementTree.fromstring(self.output(f"{figure}.svg"))
        return " ".join(node.text for node in tree.iterfind(".//{*}text"))

    def table(self):
        return list(csv.DictReader(self.output("results.csv").decode().splitlines()))

    def assert_shows(self, figure, *phrases):
        for phrase in phrases:
            self.assertIn(phrase, self.words(figure))


def without_cpu(records):
    """Halves the number of figures to draw."""
    return [{key: value for key, value in each.items() if key != "cpu_cores"} for each in records]


class Figures(PlotTest):
    def test_a_real_run_gives_each_kind_of_figure_in_each_format(self):
        suites = "--suite ceiling,latency,engine --path direct --size 4k,8k --depth 1,4"
        self.report("plot", self.bench("a.json", f"emulated:. {suites}"), "--out", "out")
        self.assertEqual(
            self.figures(),
            ["bandwidth-latency-warm", "cpu-latency-warm", "iops-engine-warm"]
            + [f"{kind}-latency-warm-{n}kib" for kind in ("iops", "latency") for n in (4, 8)],
        )
        for figure in self.figures():
            self.assertTrue(self.output(f"{figure}.png").startswith(b"\x89PNG"))
            self.assertTrue(self.output(f"{figure}.pdf").startswith(b"%PDF"))
            self.assertNotIn(b"/Type3", self.output(f"{figure}.pdf"))
            self.assert_shows(figure, "[emulated]")
        self.assert_shows("bandwidth-latency-warm", "ceiling", "direct, depth 4")
        self.assert_shows("iops-engine-warm", "IOPS against depth", "io_uring")
        self.assert_shows("latency-latency-warm-4kib", "p50", "p99.9")

        page = Page(self.output("index.html").decode())
        sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
        self.assertCountEqual(
            [base64.b64decode(each.removeprefix("data:image/svg+xml;base64,")) for each in sources],
            [self.output(f"{figure}.svg") for figure in self.figures()],
        )

    def test_a_recorded_solver_run(self):
        recorded = json.loads((RECORDED / "pipeline.json").read_bytes())
        solves = [each for each in recorded["benchmarks"] if each["size"] == 2**31]
        self.plot({**recorded, "benchmarks": without_cpu(solves)})
        (naive,) = [
            each["seconds_to_solution"]
            for each in solves
            if each["name"].endswith(
                "naive/space:cuda/cache:warm/size:2147483648/piece:134217728_median"
            )
        ]
        self.assert_shows(
            "solve-pipeline-warm-2gib", f"{naive:.2f}", "[compatibility mode]", "[virtual disk]"
        )

    def test_a_virtual_member_and_a_run_cut_short_are_marked(self):
        striped = without_cpu(row(name(members=2, stripe=2**20), 11.1))
        self.plot(result(striped, target__1__device_virtual="true", incomplete="rank 1 died"))
        (figure,) = self.figures()
        self.assert_shows(figure, "virtual disk", "incomplete run")
        self.assertRegex(self.output("results.tex"), b"Virtual disk: .* Incomplete run: ")

    def test_what_is_unproven_is_marked(self):
        rows = [
            row(name(path="direct"), 11.1, route="direct-unproven"),
            row(name(path="naive"), 5.5, cache_unproven=1),
        ]
        self.plot(result(*map(without_cpu, rows)))
        (figure,) = self.figures()
        self.assert_shows(figure, "[O_DIRECT unproven]", "[cache unproven]")
        self.assertIn(b"cache unproven", self.output("results.csv"))

    def test_rows_that_differ_in_any_part_stay_apart(self):
        rows = [
            row(name(), 11.1),
            row(name(ranks=2), 22.2),
            row(name(stripe=2**20), 33.3, routes={"staged": 3, "emulated": 1}),
            row(name(space="hip"), 44.4),
            row(name(target=1), 55.5),
            failed_row(name(path="naive"), "wrong byte"),
            row(name("ceiling", "copy", direction="in"), 66.6),
            row(name("ceiling", "copy", direction="out"), 77.7),
        ]
        first = result(
            *map(without_cpu, rows), target__1__device_virtual="true", target__1__name="b"
        )
        self.plot(first, result(without_cpu(row(name(), 88.8))), says="1 row failed")
        (figure,) = self.figures()
        self.assert_shows(figure, "11.1", "22.2", "33.3", "44.4", "55.5", "88.8", "ceiling: 66.6")
        self.assert_shows(figure, "ranks 2", "stripe 1 MiB", "25% emulated [emulated]")
        self.assert_shows(figure, "run0: hip", "run1: cuda", "Not drawn: 1 failed row")
        self.assert_shows(figure, "target 1 (b) [virtual disk]")
        self.assertEqual(self.words(figure).count("[virtual disk]"), 1)
        self.assertNotIn("77.7", self.words(figure))

        table = self.table()
        self.assertEqual([line["ranks"] for line in table], ["", "2"] + [""] * 7)
        self.assertEqual((table[5]["gb_per_s"], table[5]["error"]), ("", "wrong byte"))
        for file in ("results.tex", "index.html"):
            for phrase in (b"ranks 2", b"stripe 1 MiB", b"FAILED: wrong byte", b"run1"):
                self.assertIn(phrase, self.output(file))

    def test_too_many_curves_are_divided_and_none_is_lost(self):
        rows = [row(name(size=s, ranks=n), n) for s in (4096, 8192) for n in range(11, 23)]
        self.plot(result(*map(without_cpu, rows)))
        self.assert_shows("bandwidth-read-warm", *(f"ranks {n}" for n in range(11, 23)))

    def test_medians_intervals_and_cpu_cost(self):
        self.plot(
            result(
                row(name(path="four"), 1, 2, 4, 100),
                row(name(path="five"), 5, 1, 4, 2, 100),
                row(name(path="twenty"), *range(1, 21)),
                aggregates(row(name(path="aggregates"), 5, 1, 4, 2, 100)),
            )
        )
        keys = ("gb_per_s", "gb_per_s_low", "gb_per_s_high", "confidence")
        found = [
            [line[key] and round(float(line[key]), 3) for key in keys] for line in self.table()
        ]
        # For 20 samples, the sign test's interval runs from the 6th value to the 15th.
        expected = [[3, "", "", ""], [4, 1, 100, 0.938], [10.5, 6, 15, 0.959], [4, "", "", ""]]
        self.assertEqual(found, expected)
        self.assertEqual(float(self.table()[1]["cpu_s_per_gb"]), 2 / 4)
        self.assert_shows("bandwidth-read-warm-4kib", "at least 94% confidence")


class Text(PlotTest):
    def test_text_from_a_result_stays_text(self):
        markup = "<script>alert(1)</script>"
        paths = ["=1+1", "_hidden", r"$\frac{$x$", markup, "%&#~^\\input{x}", "\x00\x1b漢\ud800"]
        rows = [row(name("../up", path, size), 5) for path in paths for size in (4096, 8192)]
        rows.append(failed_row(name(), "@SUM(A1)\n" + markup))
        omission = {"name": markup, "reason": '"><img src=x>'}
        self.plot(result(*map(without_cpu, rows), gpu=markup, unavailable=[omission]))

        self.assertCountEqual(os.listdir(self.directory), ["out", "run0.json"])
        (figure,) = self.figures()
        self.assertRegex(figure, "^[a-z0-9-]+$")
        self.assert_shows(figure, *paths[:5], r"\x00\x1b漢\ud800")

        page = Page(self.output("index.html").decode())
        self.assertEqual([tag for tag, _ in page.tags if tag in ("script", "img")], ["img"])
        self.assertIn(markup, page.text)
        self.assertIn(omission["reason"], page.text)

        table = self.table()
        self.assertEqual((table[0]["path"], table[-1]["error"][:5]), ("'=1+1", "'@SUM"))
        latex = self.output("results.tex").decode("ascii")
        self.assertIn(r"\%\&\#\textasciitilde{}\textasciicircum{}\textbackslash{}input\{x\}", latex)
        self.assertIn(r"\$\textbackslash{}frac\{\$x\$", latex)
        self.assertIn(r"\_hidden", latex)


class Folder(PlotTest):
    def test_a_report_replaces_the_last_one_and_touches_nothing_else(self):
        self.plot(result(without_cpu(row(name(), 5))))
        self.assertEqual(self.figures(), ["bandwidth-read-warm-4kib"])
        (self.directory / "out" / "mine.svg").write_text("mine")
        (self.directory / "out" / "bandwidth-read-warm-4kib.pdf").write_text("edited")
        self.plot(result(), says="run0 has no rows")
        self.assertEqual((self.figures(), self.table()), (["mine"], []))
        self.assertEqual(self.output("bandwidth-read-warm-4kib.pdf"), b"edited")

    def test_a_file_in_the_way_is_kept_even_if_it_is_the_input(self):
        file = self.save("results.csv", result())
        self.report("plot", file, "--out", ".", code=2, says="not from an earlier report")
        self.report("plot", file, "--out", file, code=2, says="cannot be made a folder")
        self.assertEqual(os.listdir(self.directory), [file])
        self.assertEqual(json.loads((self.directory / file).read_bytes()), result())
