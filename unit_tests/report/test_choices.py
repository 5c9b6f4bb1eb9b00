"""Figures that the user chooses, experiments, and timelines."""

import json
import os
import struct
from xml.etree import ElementTree

from report_program import SLUICE, name, result, row
from test_plot import PlotTest, without_cpu


def grid(**parts):
    return [
        without_cpu(row(name(threads=threads, depth=depth, **parts), threads + depth / 100))
        for threads in (1, 2, 4, 8)
        for depth in (1, 16)
    ]


class Choices(PlotTest):
    def choose(self, document, *words, **expected):
        self.report("plot", self.save("a.json", document), "--out", "out", *words, **expected)

    def test_a_sweep_of_threads_is_a_curve_and_two_axes_are_a_heat_map(self):
        threads = [without_cpu(row(name("write", threads=count), count)) for count in (1, 2, 4)]
        self.plot(result(*grid(), *threads))
        self.assertEqual(self.figures(), ["heat-read-warm-4kib", "scaling-write-warm-4kib"])
        self.assert_shows("heat-read-warm-4kib", "GB/s by threads and depth", "8.16", "depth 16")
        self.assert_shows("heat-read-warm-4kib", "Cells are in GB/s.")
        self.assert_shows("scaling-write-warm-4kib", "Bandwidth against threads")

    def test_rows_axis_series_title_and_width(self):
        document = result(*grid(), *grid(space="hip"), *grid(path="naive"))
        words = ("--rows", "auto.*depth:16", "--x", "threads", "--series", "space")
        self.choose(document, *words, "--title", "$5 <b>", "--width", "column")
        (figure,) = self.figures()
        self.assert_shows(figure, "$5 <b>", "space cuda", "space hip", "auto, depth 16")
        self.assertNotIn("naive", self.words(figure))
        self.assertEqual(
            ElementTree.fromstring(self.output(f"{figure}.svg")).get("width"), "244.8pt"
        )

    def test_choices_that_cannot_be_drawn_are_refused(self):
        for words, says in (
            (("--rows", "nothing"), "matches no row"),
            (("--rows", "("), "no regular expression"),
            (("--x", "path"), "no row has a number for path; try size, threads, depth"),
            (("--series", "colour"), "no row has the part 'colour'"),
            (("--x", "depth", "--series", "depth"), "--series another"),
            (("--width", "1"), "3 to 20 inches"),
        ):
            self.choose(result(*grid()), *words, code=2, says=says)

    def test_one_command_turns_an_experiment_into_its_figures(self):
        experiment = os.path.join(os.path.dirname(__file__), "../../experiments/mixed.toml")
        quick = "--file-size 1M --threads 1,2 --duration 0.0005 --precision-limit 0.01".split()
        self.report("run", experiment, "--out", "out", "--", *quick)
        (figure,) = self.figures()
        self.assert_shows(figure, "Reads and writes of 4 KiB", "read_share 90", "threads")
        self.assertIn(b"sluice.options", self.output("results.json"))
        self.report("plot", "out/results.json", "--out", "map", "--x", "threads,read_share")
        self.report("run", "none.toml", "--out", "out", code=2, says="cannot open none.toml")
        self.report(
            "run", experiment, "--out", "out", "--label=a", "--label=b", code=2, says="once"
        )

    def test_a_run_that_fails_keeps_the_earlier_result(self):
        (self.directory / "e.toml").write_text(
            'suite = "read"\npath = "naive"\nspace = "host"\ncache = "warm"\n'
            'size = "4k"\nfile-size = "1M"\nduration = 0.001\n'
        )
        self.report("run", "e.toml", "--out", "out")
        earlier = self.output("results.json")
        self.report("run", "e.toml", "--out", "out", "--", "--require-route=staged", code=1)
        self.assertEqual(self.output("results.json"), earlier)
        self.assertIn(b"error_occurred", self.output("results-new.json"))
        (self.directory / "out/results.json").write_text("my notes")
        self.report("run", "e.toml", "--out", "out", code=2, says="results.json")
        self.assertEqual(self.output("results.json"), b"my notes")


class Timeline(PlotTest):
    def test_an_example_is_traced_replayed_and_drawn(self):
        (self.directory / "weights.bin").write_bytes(struct.pack("f", 1) * 20480)
        example = os.path.join(os.path.dirname(SLUICE), "sluice_example_in_stream")
        self.run_here(example, env={**os.environ, "SLUICE_TRACE": "t.json"})
        self.report("timeline", "t.json", "--out", "out")
        self.assert_shows("timeline", "2 requests moved 163,840 bytes", "background 0", "sync")
        self.report(
            "plot", self.bench("a.json", "--trace t.json --path auto,naive"), "--out", "out"
        )
        self.assertIn("bandwidth-replay-warm-160kib", self.figures())

    def test_labels_stay_text_and_a_cut_trace_is_drawn_as_far_as_it_goes(self):
        opening = {"ph": "M", "name": "process_name", "args": {"sluice_trace": 1}}
        request = {"ph": "X", "cat": "read", "name": "$a$ <i>\x1b", "tid": 1, "ts": 5, "dur": 9}
        events = [opening, {**request, "args": {"bytes": 7, "route": "naive"}}]
        text = "\n,".join(map(json.dumps, events))
        (self.directory / "t.json").write_text(f'\ufeff[{text}\r\n,{{"ph": "X", "na')
        self.report("timeline", "t.json", "--out", "out", says="cut off")
        self.assert_shows("timeline", "$a$ <i>\\x1b", "1 request moved 7 bytes, by naive")
        for content, says in (
            (json.dumps(result()), "no trace of Sluice's"),
            (f"[{text.replace('1}}', '2}}')}]", "has version 2"),
            (f"[{text.replace('9', 'null')}]", "event number 2"),
            (f"[{text}\n,?\n,{text}]", "is not JSON"),
        ):
            (self.directory / "t.json").write_text(content)
            self.report("timeline", "t.json", "--out", "out", code=2, says=says)
