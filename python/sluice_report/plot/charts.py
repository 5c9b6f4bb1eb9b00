"""Decides which figures there are, and what each shows. It draws nothing.

A chart has one topic. Each panel shows one run, target and space, unless one of those distinguishes
the series. Every other part of a row's name goes to the axis, the title or the label of a series.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from enum import Enum

from ..errors import InputError
from ..plot_options import PlotOptions
from ..results import Parts
from ..text import size_text, value_text
from .ceilings import SIZED_SUITES, Ceilings, is_bounded
from .entries import (
    RUN,
    Entry,
    along,
    batches,
    grouped,
    has_place,
    parts_text,
    position,
    shared_parts,
    shared_run_marks,
    with_own_marks,
)
from .methods import Baselines, main_quantity
from .quantities import BANDWIDTH, CPU_COST, IOPS, PERCENTILES, REGISTRATION, SOLVE, TIME, Quantity

PLACING_PARTS = ("suite", "cache", "work", "target", "space", RUN)
# The parts that become an axis by default. If two are swept, the earlier is the horizontal axis.
SWEPT_PARTS = ("threads", "teams", "batch", "segment", "capacity", "read_share", "piece", "depth")
FEWEST_IN_A_SWEEP = 3
MOST_CURVES, MOST_BARS, MOST_PANELS = 10, 24, 6
# A figure narrower than NARROW inches has one panel, with at most MOST_NARROW_BARS bars.
NARROW, MOST_NARROW_BARS = 4.5, 12


class Form(Enum):
    CURVES = "curves"
    BARS = "bars"
    # Each series is one line of the heat map.
    HEAT = "heat"
    PERCENTILES = "percentiles"


@dataclass
class Series:
    label: str
    # For a curve, its points in the order of the axis. Otherwise a single entry.
    entries: list[Entry]


@dataclass
class Panel:
    title: str
    marks: list[str]
    series: list[Series]
    ceilings: list[Series]


@dataclass
class Chart:
    topic: str
    # Words for the chart's file name.
    words: list[str]
    title: str
    form: Form
    quantity: Quantity
    # The part of the name that varies along a curve.
    axis: str
    panels: list[Panel]
    failed_rows: int
    options: PlotOptions
    # This chart's panels and those that overflowed into other charts. They all share one scale.
    all_panels: list[Panel]

    @property
    def entries(self) -> list[Entry]:
        return [entry for panel in self.panels for each in panel.series for entry in each.entries]


def plan_charts(
    entries: list[Entry], chosen: list[Entry], options: PlotOptions, baselines: Baselines | None
) -> list[Chart]:
    """Plans the charts of the `chosen` rows. The other `entries` still supply ceilings."""
    planner = _Planner(entries, options, baselines)
    bounded = {(each.run_label, each.part("space")) for each in entries if not each.is_ceiling}
    shown = [
        each
        for each in chosen
        if each.row.error is None
        and not (each.is_ceiling and (each.run_label, each.part("space")) in bounded)
    ]
    if options.rows and not shown:
        raise InputError(f"--rows {options.rows.pattern!r} matches no row that can be drawn")
    if options.axes or options.series:
        charts = _chosen_charts(planner, shown, options)
    else:
        groups = grouped(shown, lambda entry: entry.topic).values()
        charts = [chart for group in groups for chart in _usual_charts(planner, group)]
    if baselines is not None and not charts:
        raise InputError(
            f"--normalize {options.normalize}: no row that is drawn has such a baseline"
        )
    return charts


def _usual_charts(planner: _Planner, group: list[Entry]) -> list[Chart]:
    times = planner.against_size("time", TIME, group)
    if group[0].part("work") == "stall":
        # The bytes are not stored during a stall, so a rate would mislead.
        return times
    sweeps = [
        chart
        for compared in grouped(_split_curves("size", group)[1], lambda e: e.part("size")).values()
        for axes in _swept_parts(compared)
        for chart in planner.along(axes, "".join(axes[1:]), compared)
    ]
    drawn = {entry for chart in sweeps for entry in chart.entries}
    rest = [entry for entry in group if entry not in drawn]
    return [
        *times,
        *planner.against_size("bandwidth", BANDWIDTH, rest),
        *sweeps,
        *planner.latency(group),
        *planner.against_depth(rest),
        *planner.at_each_size("solve", SOLVE, Form.BARS, _having(SOLVE, group)),
        *planner.against_size("registration", REGISTRATION, group),
        *planner.against_size("cpu", CPU_COST, rest),
    ]


def _swept_parts(entries: list[Entry]) -> list[tuple[str, ...]]:
    """The axes of each figure: two parts that were swept together, or else each part alone."""
    longest = {key: max(map(len, along(key, entries)), default=0) for key in SWEPT_PARTS}
    for pair in itertools.combinations([key for key in SWEPT_PARTS if longest[key] > 1], 2):
        is_grid = any(all(has_place(entry, key) for key in pair) for entry in entries)
        if is_grid and max(longest[key] for key in pair) >= FEWEST_IN_A_SWEEP:
            return [pair]
    # Depth has a figure of its own.
    return [(k,) for k in SWEPT_PARTS if longest[k] >= FEWEST_IN_A_SWEEP and k != "depth"]


def _chosen_charts(planner: _Planner, entries: list[Entry], options: PlotOptions) -> list[Chart]:
    axes = options.axes or ("size",)
    series = options.series or "".join(axes[1:])
    known = dict.fromkeys(key for entry in entries for key in entry.parts)
    if series and series not in known:
        raise InputError(f"no row has the part {series!r}; they have {', '.join(known)}")
    fixed = [key for key in ("suite", "cache", "work", "size") if key not in (*axes, series)]
    groups = grouped(entries, lambda entry: tuple(map(entry.part, fixed))).values()
    charts = [chart for group in groups for chart in planner.along(axes, series, group)]
    if not any(all(has_place(entry, axis) for axis in axes) for entry in entries):
        numbers = [key for key in known if any(has_place(entry, key) for entry in entries)]
        raise InputError(f"no row has a number for {' and '.join(axes)}; try {', '.join(numbers)}")
    return charts


def _having(quantity: Quantity, entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if quantity.samples(entry.row)]


def _split_curves(axis: str, entries: list[Entry]) -> tuple[list[list[Entry]], list[Entry]]:
    """Returns the curves along `axis`, and the rows that are on no curve."""
    curves = [group for group in along(axis, entries) if len(group) > 1]
    on_curves = {entry for curve in curves for entry in curve}
    return curves, [entry for entry in entries if entry not in on_curves]


def _split_into_panels(members: list[list[Entry]], axis: str, most: int) -> list[list[list[Entry]]]:
    """Splits more than `most` series into panels, by one part of their names if possible."""
    if len(members) <= most:
        return [members]
    keys = dict.fromkeys(
        key for each in members for key in each[0].parts_without("path", RUN, axis)
    )
    divisions = [
        list(grouped(members, lambda each: each[0].part(key)).values()) for key in (*keys, "path")
    ]
    fitting = [groups for groups in divisions if max(map(len, groups)) <= most]
    return min([*fitting, batches(members, most)], key=lambda groups: len(groups) > MOST_PANELS)


def _group_by_other_parts(
    series: str, axis: str, members: list[list[Entry]]
) -> list[list[list[Entry]]]:
    """Groups the series that differ only in `series` and `axis`.

    A part that only some series have, such as `registration`, does not split a group.
    """
    keys = members[0][0].parts_without(series, axis)
    common = [key for key in keys if all(key in each[0].parts for each in members)]
    return list(grouped(members, lambda each: tuple(map(each[0].part, common))).values())


class _Planner:
    def __init__(
        self, entries: list[Entry], options: PlotOptions, baselines: Baselines | None
    ) -> None:
        self._names_runs = len({entry.run_label for entry in entries}) > 1
        self._names_targets = len({e.part("target") for e in entries if not e.is_ceiling}) > 1
        self._failed = grouped((e for e in entries if e.row.error is not None), lambda e: e.topic)
        self._ceilings = Ceilings(entries)
        self._options = options
        self._baselines = baselines
        self._is_narrow = options.width is not None and options.width < NARROW

    def against_size(self, topic: str, quantity: Quantity, group: list[Entry]) -> list[Chart]:
        entries = _having(quantity, group)
        curves, lone = _split_curves("size", entries)
        # A row on no curve is shown as a bar, beside all other rows of its size.
        sizes = {entry.part("size") for entry in lone}
        compared = [entry for entry in entries if entry.part("size") in sizes]
        return self._charts(topic, quantity, Form.CURVES, "size", curves) + self.at_each_size(
            topic, quantity, Form.BARS, compared
        )

    def against_depth(self, group: list[Entry]) -> list[Chart]:
        charts = []
        for entries in grouped(_having(IOPS, group), lambda entry: entry.part("size")).values():
            curves, lone = _split_curves("depth", entries)
            if curves:
                charts += self._charts("iops", IOPS, Form.CURVES, "depth", along("depth", entries))
            counted = [entry for entry in lone if entry.counts_requests]
            if any(not curves or position(entry, "depth") == 0 for entry in counted):
                charts += self.at_each_size("iops", IOPS, Form.BARS, entries)
        return charts

    def along(self, axes: tuple[str, ...], series: str, entries: list[Entry]) -> list[Chart]:
        """The part `series` distinguishes a panel's curves. Curves of one point become bars."""
        placed = [entry for entry in entries if all(has_place(entry, axis) for axis in axes)]
        quantity = main_quantity(placed)
        if quantity is None:
            return []
        curves = along(axes[0], _having(quantity, placed))
        curves.sort(key=lambda curve: position(curve[0], series))
        if not self._options.axes and len({entry.part(axes[0]) for entry in placed}) == 1:
            return self._charts("scaling", quantity, Form.BARS, "", curves, series)
        topic, form = ("heat", Form.HEAT) if axes[1:] else ("scaling", Form.CURVES)
        return self._charts(topic, quantity, form, axes[0], curves, series)

    def latency(self, group: list[Entry]) -> list[Chart]:
        timed = [each for each in group if any(q.samples(each.row) for q in PERCENTILES)]
        return self.at_each_size("latency", PERCENTILES[0], Form.PERCENTILES, timed)

    def at_each_size(
        self, topic: str, quantity: Quantity, form: Form, entries: list[Entry]
    ) -> list[Chart]:
        return [
            chart
            for compared in grouped(entries, lambda entry: entry.part("size")).values()
            for chart in self._charts(topic, quantity, form, "", [[entry] for entry in compared])
        ]

    def _charts(
        self,
        topic: str,
        quantity: Quantity,
        form: Form,
        axis: str,
        members: list[list[Entry]],
        series: str = "",
    ) -> list[Chart]:
        subject = "Latency" if form is Form.PERCENTILES else quantity.title
        has_ceilings = quantity is BANDWIDTH and form is not Form.HEAT and series != "space"
        if self._baselines is not None:
            quantity, has_ceilings = self._baselines.relative(quantity), False
            members = [kept for each in members if (kept := _having(quantity, each))]
        if not members or (quantity.is_relative and form is Form.PERCENTILES):
            return []
        placing = [key for key in ("space", "target", RUN) if key != series]
        panels = [
            self._panel(batch, axis, series, has_ceilings)
            for place in grouped(members, lambda each: tuple(map(each[0].part, placing))).values()
            for batch in self._divided(place, form, axis, series)
        ]
        example = members[0][0]
        job = example.parts_without(axis, series)
        details = [value_text(key, job[key]) for key in ("cache", "work", "size") if job.get(key)]
        if form is Form.HEAT:
            subject = f"{quantity.unit} by {axis} and {series}"
        elif axis:
            subject += f" against {axis}"
        title = ", ".join([f"{subject}: {example.suite} suite", *details])
        words, failed = [example.suite, *details], len(self._failed.get(example.topic, ()))
        return [
            Chart(topic, words, title, form, quantity, axis, batch, failed, self._options, panels)
            for batch in batches(panels, 1 if self._is_narrow else MOST_PANELS)
        ]

    def _divided(
        self, members: list[list[Entry]], form: Form, axis: str, series: str
    ) -> list[list[list[Entry]]]:
        if series == RUN:
            # Colours distinguish paths and dashes distinguish machines, so one panel can show both.
            alike = grouped(members, lambda each: tuple(each[0].parts_without(RUN, axis).items()))
            groups = [[each for group in alike.values() for each in group]]
        else:
            groups = _group_by_other_parts(series, axis, members) if series else [members]
        if form is Form.HEAT:
            return groups
        most = MOST_CURVES if axis else MOST_NARROW_BARS if self._is_narrow else MOST_BARS
        return [batch for group in groups for batch in _split_into_panels(group, axis, most)]

    def _panel(
        self, members: list[list[Entry]], axis: str, series: str, has_ceilings: bool
    ) -> Panel:
        told = [key for key in (*PLACING_PARTS, "size", axis) if key != series]
        naming = ("path", RUN) if series == RUN else (series or "path",)
        shared = shared_parts([each[0] for each in members], *told, *naming)
        rows = [entry for entries in members for entry in entries]
        # A mark that holds for only some of the machines goes on their labels.
        marks = shared_run_marks(rows)
        lines = [
            Series(
                with_own_marks(each[0].parts_without(*told, *shared), each, lambda _: marks), each
            )
            for each in members
        ]
        bounded = grouped(filter(is_bounded, rows), lambda entry: entry.run_label)
        ceilings = [
            ceiling
            for of_run in (bounded.values() if has_ceilings else ())
            for ceiling in self._ceilings_over(of_run, axis, series == RUN)
        ]
        return Panel(self._title(rows, shared, series), marks, lines, ceilings)

    def _title(self, rows: list[Entry], shared: Parts, series: str) -> str:
        example = rows[0]
        space = str(example.part("space") or "")
        gpu, *others = {entry.run.context.get("sluice.gpu", "none") for entry in rows}
        place = space if space == "host" or gpu == "none" or others else f"{space} on {gpu}"
        clauses = [place if series != "space" else "", parts_text(shared)]
        if self._names_targets and series != "target":
            name = example.target_fact("name")
            clauses.append(f"target {example.part('target')}" + (f" ({name})" if name else ""))
        title = ", ".join(clause for clause in clauses if clause)
        return f"{example.run_label}: {title}" if self._names_runs and series != RUN else title

    def _ceilings_over(self, rows: list[Entry], axis: str, names_run: bool) -> list[Series]:
        example, sizes = rows[0], {entry.part("size") for entry in rows}
        curves = self._ceilings.curves_over(example)
        told = [
            "suite",
            "cache",
            "space",
            "size",
            "path",
            "direction",
            *([] if names_run else [RUN]),
        ]
        told += ["target"] if len({curve[0].part("target") for curve in curves}) < 2 else []
        found = []
        for curve in curves:
            label = ", ".join(filter(None, ["ceiling", parts_text(curve[0].parts_without(*told))]))
            alike = [entry for entry in curve if entry.part("size") in sizes]
            if example.suite in SIZED_SUITES and len(alike) > (1 if axis else 0):
                found.append(Series(label, alike))
            else:
                largest = size_text(position(curve[-1], "size"))
                found.append(Series(f"{label} (a copy of {largest})", curve[-1:]))
        return found
