"""Figures and tables as a paper needs them."""

import re
from xml.etree import ElementTree

from report_program import KIB, failed_row, name, result, row
from test_plot import Page, PlotTest, without_cpu

SIZES = (4 * KIB, 64 * KIB, 1024 * KIB)
AUTO, NAIVE = "#0072b2", "#e69f00"


def sweep(path, *rates, **parts):
    route = {"auto": "staged"}.get(path, path)
    rows = [row(name(path=path, size=s, **parts), r, route=route) for s, r in zip(SIZES, rates)]
    return [record for each in rows for record in without_cpu(each)]


def machine(scale):
    copies = [row(name("ceiling", "copy", size, direction="in"), 50 * scale) for size in SIZES]
    return result(sweep("auto", 5, 20, 40 * scale), sweep("naive", 10, 4, 2), *copies)


class Paper(PlotTest):
    def draw(self, *documents, words="", more=(), **expected):
        files = [self.save(f"run{i}.json", document) for i, document in enumerate(documents)]
        self.report("plot", *files, "--out", "out", *words.split(), *more, **expected)

    def svg(self, figure=None):
        (figure,) = [figure] if figure else self.figures()
        return self.output(f"{figure}.svg").decode()

    def inches(self, figure):
        tree = ElementTree.fromstring(self.svg(figure))
        return [round(float(tree.get(key)[:-2]) / 72, 2) for key in ("width", "height")]

    def latex(self):
        return self.output("results.tex").decode()

    def test_machines_share_a_panel_and_a_path_keeps_its_colour(self):
        labels = [word for number in range(4) for word in ("--label", f"M{number}")]
        self.draw(*map(machine, (1, 0.9, 0.8, 0.5)), words="--series run", more=labels)
        self.assertEqual(self.svg().count('id="axes_'), 1)
        self.assert_shows(*self.figures(), "M0, auto", "M3, naive", "ceiling, M3")
        colours = set(re.findall("#[0-9a-f]{6}", self.svg()))
        self.assertEqual({c for c in colours if c[1:3] != c[3:5]}, {AUTO, NAIVE})
        self.assertIn(r"path & M0 & M1 & M2 & M3 \\", self.latex())

    def test_a_part_of_one_path_alone_splits_no_panel(self):
        rows = sweep("staged", 1, 2, 3), sweep("mapped", 2, 3, 4, registration="each")
        self.draw(result(*rows), words="--x size --series path")
        self.assertEqual(self.svg().count('id="axes_'), 1)

    def test_values_relative_to_the_ceiling_a_path_or_a_machine(self):
        for choice, unit, cells in (
            ("ceiling", "fraction of the ceiling", "0.10 & 0.40 & 0.80"),
            ("path:naive", "bandwidth relative to naive", "0.50 & 5.00 & 20.00"),
        ):
            self.draw(machine(1), words=f"--normalize {choice}")
            self.assert_shows(*self.figures(), unit)
            self.assertIn(cells, self.latex())
        self.draw(machine(1), machine(0.5), words="--normalize run:run0 --rows auto")
        self.assertIn("1.00 & 1.00 & 0.50", self.latex())
        self.draw(machine(1), words="--normalize path:gds", code=2, says="no measured row has")
        self.draw(machine(1), words="--normalize naive", code=2, says="such as path:naive")
        self.draw(result(sweep("auto", 1)), words="--normalize ceiling", code=2, says="baseline")

    def test_a_job_has_one_baseline_and_a_row_with_none_is_named(self):
        rows = [
            row(name(path="naive", threads=4), 1),
            row(name(path="naive"), 2),
            row(name(threads=4), 8),
            row(name(form="left"), 8),
        ]
        self.draw(result(*rows), words="--normalize path:naive", says="1 row not drawn")
        self.assertEqual(re.findall(r"& ([0-9.]+) ", self.latex()), ["1.00", "0.50", "4.00"])

    def test_a_normalised_table_keeps_its_failed_rows(self):
        failed = failed_row(name(path="mapped"), "wrong bytes")
        rows = sweep("auto", 8), sweep("naive", 2), failed
        self.draw(result(*rows), words="--normalize path:naive", says="1 row failed")
        self.assertRegex(self.latex(), r"(?s)FAILED: wrong bytes.*& 4.00 .*mapped & failed")

    def test_only_the_busy_machine_of_a_panel_is_marked(self):
        idle, busy = (result(sweep("auto", 1, 2), **facts) for facts in ({}, {"busy": "1 CPU"}))
        self.draw(idle, busy, words="--series run")
        words = self.words(*self.figures())
        self.assertEqual(words.count("[busy machine]"), 1)
        self.assertIn("run1, auto → staged [busy machine]", words)
        self.assertIn(r"path & run0 & run1 {[}busy machine] \\", self.latex())
        self.assertEqual(self.latex().count("busy machine]"), 1)
        said = self.report("portability", "run0.json", "run1.json").stdout
        self.assertRegex(said, r"path +run0 +run1 \[busy machine\] +PP")

    def test_a_caption_claims_no_interval_for_a_value_that_has_none(self):
        many, few = (result(row(name(), *range(1, count))) for count in (9, 4))
        self.draw(many, few, words="--series run")
        self.assertIn("where 5 or more repetitions were kept", self.latex())
        self.draw(many, many, words="--series run")
        self.assertNotIn("were kept", self.latex())

    def test_latex_spells_accented_letters_and_tells_of_the_others(self):
        labels = ("--label", "Mu\u0308ller Łódź", "--label", "α")
        self.draw(machine(1), machine(2), words="--series run", more=labels, says="has (U+03B1)")
        self.assertIn(r"M\"{u}ller {\L}\'{o}d\'{z} & (U+03B1)", self.latex())

    def test_the_order_of_the_results_does_not_decide_whose_options_apply(self):
        titled, plain = result(sweep("auto", 1, 2), plot__title="Mine"), result(sweep("auto", 3, 4))
        for results in ((titled, plain), (plain, titled), (titled, titled)):
            self.draw(*results)
            self.assertEqual("Mine" in self.words(*self.figures()), plain not in results)

    def test_a_logarithmic_rate_keeps_the_sizes_apart(self):
        for log, has_middle_size in (("y", True), ("none", False)):
            self.draw(machine(1), words=f"--log {log}")
            self.assertEqual("64 KiB" in self.words(*self.figures()), has_middle_size)

    def test_panels_that_become_figures_keep_their_names_and_one_scale(self):
        results = [result(sweep("auto", rate)) for rate in (3.2, 1.1)]
        words = "--width column --label Alpha --label 東京"
        self.draw(*results, words=words, more=("--title", ""), says="The font lacks 京東")
        for figure, label in zip(self.figures(), ("Alpha", "東京")):
            self.assert_shows(figure, label, "0 1 2 3 GB/s")

    def test_texts_size_and_axes_are_the_users(self):
        texts = ("--title", "", "--caption", "", "--xlabel", "$bytes$", "--ylabel", "")
        self.draw(machine(1), words="--width column --height 2.5 --log xy", more=texts)
        (figure,) = self.figures()
        self.assertEqual(self.inches(figure), [3.4, 2.5])
        self.assert_shows(figure, "$bytes$", "2 5 10 20 50")
        self.assertNotRegex(self.words(figure), "Bandwidth|GB/s|repetition|cuda")
        self.draw(machine(1), words="--log z", code=2, says="x, y, xy, none")
        self.draw(
            *[machine(1)] * 5, words="--series run --width 3 --height 1.5", code=2, says="room"
        )

    def test_no_figure_for_a_column_is_taller_than_a_page(self):
        spaces = [sweep("auto", 1, 2, space=space) for space in ("host", "cuda", "hip")]
        bars = [row(name("load", path=f"a-long-name-of-a-path-{n}", ranks=n), n) for n in range(30)]
        self.draw(result(*spaces, *map(without_cpu, bars)), words="--width column")
        self.assertLess(max(self.inches(figure)[1] for figure in self.figures()), 7.5)

    def test_a_stall_is_a_time_and_only_warm_reads_stand_under_the_ceiling(self):
        rows = [
            row(name("checkpoint", work="stall"), 54, iops=25),
            row(name(cache="cold"), 2),
            row(name("arrays", work="write"), 2),
            row(name("arrays", work="read"), 20),
            *(row(name("ceiling", "copy", direction=way), 50) for way in ("in", "out")),
        ]
        self.draw(result(*map(without_cpu, rows)))
        bounded = [figure for figure in self.figures() if "ceiling" in self.words(figure)]
        self.assertEqual((len(self.figures()), bounded), (4, ["bandwidth-arrays-warm-read-4kib"]))
        self.assert_shows("time-checkpoint-warm-stall-4kib", "40.0", "ms")
        self.assertRegex(self.latex(), r"(?s)Time \(ms\): checkpoint.*& 40.0 ")

    def test_latex_is_pivoted_labelled_and_filtered(self):
        self.draw(machine(1), words="--rows ^read.*(4096|65536)")
        self.assertEqual(re.findall(r"\\label\{(.*)\}", self.latex()), ["tab:out-read-warm"])
        cells = re.findall(r"(.*&.*) \\\\", self.latex())
        self.assertEqual(
            cells,
            ["path & 4 KiB & 64 KiB", r"auto $\to$ staged & 5.00 & 20.0", "naive & 10.0 & 4.00"],
        )
        self.assertEqual(len(self.table()), 9)

    def test_the_summary_passes_over_no_path(self):
        rows = sweep("auto", 8), sweep("staged", 10), sweep("naive", 4), sweep("mapped", 2)
        self.draw(result(*rows, busy="others used 1 CPU"))
        text = Page(self.output("index.html").decode()).text
        self.assertIn("busy machinestaged10.0 GB/s2.50 × naive5.00 × mapped", text)
        self.assertIn("Busy machine", self.latex())

    def test_the_page_opens_with_what_won(self):
        self.draw(machine(1))
        text = Page(self.output("index.html").decode()).text
        summary = text[text.index("The fastest way") : text.index("bandwidth-read-warm.pdf")]
        self.assertRegex(summary, "4 KiB.*naive10.0 GB/s20%2.00 × auto")
        self.assertRegex(
            summary, "64 KiB to 1 MiB.*20.0 to 40.0 GB/s40% to 80%5.00 to 20.0 × naive"
        )
