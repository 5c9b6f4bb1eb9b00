"""Draws a trace: what each thread did when, and the resulting bandwidth."""

from __future__ import annotations

import heapq
import itertools
from collections import Counter
from functools import partial
from typing import Any

from matplotlib.patches import Patch

from ..plot_options import PlotOptions
from ..text import counted, routes_text
from ..traces import KINDS, Slice, Trace
from .drawing import PAGE_WIDTH, render, titled_figure
from .folder import prepare_folder, store
from .styles import BLUE, GREEN, GREY, ORANGE, literal

# The colour and bar height of each kind. The heights differ, so that colour is not the only cue.
STYLES = {"read": (BLUE, 0.8), "write": (ORANGE, 0.6), "sync": (GREEN, 0.4), "wait": (GREY, 0.15)}
# The time axis has this many steps. Bars less than a step apart are merged, which bounds their
# number.
STEPS = 1000
RATE_STEPS = 200
MOST_TRACKS, MOST_LABELS = 24, 40
LETTERS_PER_INCH = 15


def write_timeline(trace: Trace, name: str, out: str, options: PlotOptions) -> list[str]:
    """Writes the timeline to the folder `out`, and returns the messages for the user."""
    folder = prepare_folder(out)
    store(folder, render("timeline", partial(_figure, trace, name, options)))
    notices = [f"{name} is cut off, and is drawn as far as it goes"] if trace.is_cut_off else []
    return [*notices, f"wrote {folder / 'timeline.png'}, and the same as PDF and SVG"]


class _Clock:
    def __init__(self, slices: list[Slice]) -> None:
        self.start = min(each.start for each in slices)
        self.seconds = max(max(each.end for each in slices) - self.start, 1e-6)
        units = (("s", 1.0), ("ms", 1e3), ("µs", 1e6))
        self.unit, scale = next((u for u in units if self.seconds * u[1] >= 2), units[-1])
        self.length = self.seconds * scale

    def share(self, time: float) -> float:
        return (time - self.start) / self.seconds


def _figure(trace: Trace, title: str, options: PlotOptions) -> Any:
    width = options.width or PAGE_WIDTH
    lines, names = _lines(trace)
    clock = _Clock(trace.slices)
    heights = (0.22 * len(names) + 0.2, 1.2)
    figure, foot = titled_figure(options, title, _note(trace), width, sum(heights) + 0.9)
    tracks, rates = figure.subplots(2, sharex=True, gridspec_kw={"height_ratios": heights})
    _draw_bars(tracks, trace.slices, lines, clock)
    _draw_labels(tracks, trace.slices, lines, clock, width)
    tracks.set_yticks(range(len(names)), [literal(name[:24], 24) for name in names])
    tracks.set_ylim(len(names) - 0.5, -0.5)
    tracks.tick_params(axis="y", length=0)
    kinds = {each.kind for each in trace.slices}
    patches = [Patch(color=STYLES[kind][0], label=kind) for kind in KINDS if kind in kinds]
    tracks.legend(handles=patches, loc="lower right", bbox_to_anchor=(1, 1), ncol=len(patches))
    _draw_rates(rates, trace.slices, clock)
    figure.tight_layout(pad=0.6, rect=(0, foot, 1, 1))
    return figure


def _lines(trace: Trace) -> tuple[dict[int, int], list[str]]:
    """Returns each track's line, and the lines' names. Excess tracks share the last line."""
    tracks = sorted({each.track for each in trace.slices})
    names = [trace.track_names.get(track, f"thread {track}") for track in tracks[:MOST_TRACKS]]
    if len(tracks) > MOST_TRACKS:
        names[-1] = f"{len(tracks) - MOST_TRACKS + 1} more"
    return {track: min(line, MOST_TRACKS - 1) for line, track in enumerate(tracks)}, names


def _draw_bars(axes: Any, slices: list[Slice], lines: dict[int, int], clock: _Clock) -> None:
    taken: dict[tuple[str, int], bytearray] = {}
    for each in slices:
        first, last = (min(int(clock.share(t) * STEPS), STEPS - 1) for t in (each.start, each.end))
        if (key := (each.kind, lines[each.track])) not in taken:
            taken[key] = bytearray(STEPS)
        taken[key][first : last + 1] = b"\1" * (last + 1 - first)
    step = clock.length / STEPS
    for kind, line in sorted(taken, key=lambda key: KINDS.index(key[0])):
        bars, at = [], 0
        for is_taken, run in itertools.groupby(taken[kind, line]):
            length = len(list(run))
            bars += [(at * step, length * step)] if is_taken else []
            at += length
        colour, height = STYLES[kind]
        axes.broken_barh(bars, (line - height / 2, height), color=colour, linewidth=0)


def _draw_labels(
    axes: Any, slices: list[Slice], lines: dict[int, int], clock: _Clock, width: float
) -> None:
    labelled = (each for each in slices if each.label != each.kind)
    for each in heapq.nlargest(MOST_LABELS, labelled, key=lambda one: one.end - one.start):
        start, end = clock.share(each.start), clock.share(each.end)
        if (room := int((end - start) * (width - 1) * LETTERS_PER_INCH)) >= 2:
            text = each.label if len(each.label) <= room else each.label[: room - 1] + "…"
            place = ((start + end) / 2 * clock.length, lines[each.track])
            colour = "white" if each.kind == "read" else "black"
            style = {"ha": "center", "va": "center", "color": colour, "fontsize": 6.5}
            axes.text(*place, literal(text, 1000), clip_on=True, **style)


def _draw_rates(axes: Any, slices: list[Slice], clock: _Clock) -> None:
    edges = [clock.length * step / RATE_STEPS for step in range(RATE_STEPS + 1)]
    for kind, dashes in (("read", "-"), ("write", "--")):
        moved = [0.0] * RATE_STEPS
        for each in slices:
            if each.kind == kind:
                start, end = clock.share(each.start), clock.share(each.end)
                _spread(each.moved, start * RATE_STEPS, end * RATE_STEPS, moved)
        if any(moved):
            rates = [count * RATE_STEPS / clock.seconds / 1e9 for count in moved]
            axes.stairs(rates, edges, color=STYLES[kind][0], linestyle=dashes, linewidth=1.1)
    axes.set(xlim=(0, clock.length), ylim=(0, None), xlabel=f"time in {clock.unit}", ylabel="GB/s")
    axes.grid(True)


def _spread(count: float, start: float, end: float, steps: list[float]) -> None:
    first, last = (min(int(place), len(steps) - 1) for place in (start, end))
    if first == last:
        steps[first] += count
        return
    for step in range(first, last + 1):
        steps[step] += count * (min(end, step + 1) - max(start, step)) / (end - start)


def _note(trace: Trace) -> str:
    requests = [each for each in trace.slices if each.kind in ("read", "write")]
    moved: Counter[str] = Counter()
    for each in requests:
        moved[each.route] += int(each.moved)
    total = sum(moved.values())
    routes = routes_text({route: count / total for route, count in moved.items() if count})
    sentences = [f"{counted(len(requests), 'request')} moved {total:,} bytes"]
    sentences[0] += f", by {routes}." if total else "."
    if failed := sum(each.route == "failed" for each in requests):
        sentences.append(f"{failed:,} failed or were cancelled.")
    sentences.append("A request's bytes are spread evenly over its time.")
    return " ".join(sentences + ["The trace is cut off."] * trace.is_cut_off)
