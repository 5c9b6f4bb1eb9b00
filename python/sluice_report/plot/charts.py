"""Decides which figures there are, and what stands in each. It draws nothing.

A chart has one suite and cache state. Each of its panels has one run, target and space. All other
parts of a name, whatever they are, go to the axis, the title or a series' label.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from enum import Enum

from ..errors import Refusal
from ..results import Parts, Value
from ..text import routes_text, size_text, value_text
from ..wishes import Wishes
from .entries import ROUTE_MARKS, Entry, batches, grouped, parts_text
from .quantities import BANDWIDTH, CPU_COST, IOPS, PERCENTILES, REGISTRATION, SOLVE, Quantity

PLACING_PARTS = ("suite", "cache", "target", "space")
# Only here is one request timed against one copy of its size. Elsewhere many are under way.
SIZED_CEILING_SUITES = ("read", "write")
# The parts that become an axis unasked. Of two, the earlier runs along the bottom.
SWEPT_PARTS = ("threads", "teams", "batch", "segment", "capacity", "read_share", "piece", "depth")
# These may be zero, so their axis is not logarithmic.
LINEAR_PARTS = ("read_share",)
FEWEST_IN_A_SWEEP = 3
MOST_CURVES, MOST_BARS, MOST_PANELS = 10, 24, 6


class Form(Enum):
    CURVES = "curves"
    BARS = "bars"
    # Each series is one line of the map.
    HEAT = "heat"
    PERCENTILES = "percentiles"


@dataclass
class Series:
    label: str
    # In the order of the axis, for a curve; otherwise one.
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
    # Words for its file name.
    words: list[str]
    title: str
    form: Form
    quantity: Quantity
    # The part of the name that varies along a curve.
    axis: str
    panels: list[Panel]
    failed_rows: int
    # In inches, if the user has chosen one.
    width: float | None = None


def plan_charts(entries: list[Entry], wishes: Wishes) -> list[Chart]:
    planner = _Planner(entries)
    bounded = {(each.run_label, each.part("space")) for each in entries if not each.is_ceiling}
    shown = [
        each
        for each in entries
        if each.row.error is None
        and not (each.is_ceiling and (each.run_label, each.part("space")) in bounded)
    ]
    if wishes.rows:
        shown = [each for each in shown if wishes.rows.search(each.row.name)]
        if not shown:
            raise Refusal(f"--rows {wishes.rows.pattern!r} matches no row that can be drawn")
    if wishes.axes or wishes.series:
        charts = _chosen_charts(planner, shown, wishes)
    else:
        groups = grouped(shown, _job).values()
        charts = [chart for group in groups for chart in _usual_charts(planner, group)]
    return [replace(each, title=wishes.title or each.title, width=wishes.width) for each in charts]


def _usual_charts(planner: _Planner, group: list[Entry]) -> list[Chart]:
    sweeps = [
        chart
        for rivals in grouped(_split_curves("size", group)[1], lambda e: e.part("size")).values()
        for axes in _swept_parts(rivals)
        for chart in planner.along(axes, "".join(axes[1:]), rivals)
    ]
    drawn = {e for chart in sweeps for p in chart.panels for s in p.series for e in s.entries}
    rest = [entry for entry in group if entry not in drawn]
    return [
        *planner.against_size("bandwidth", BANDWIDTH, rest),
        *sweeps,
        *planner.latency(group),
        *planner.against_depth(rest),
        *planner.at_each_size("solve", SOLVE, Form.BARS, _having(SOLVE, group)),
        *planner.against_size("registration", REGISTRATION, group),
        *planner.against_size("cpu", CPU_COST, rest),
    ]


def _swept_parts(entries: list[Entry]) -> list[tuple[str, ...]]:
    """The axes of each figure: two parts that were swept together, or else each by itself."""
    longest = {key: max(map(len, _along(key, entries)), default=0) for key in SWEPT_PARTS}
    for pair in itertools.combinations([key for key in SWEPT_PARTS if longest[key] > 1], 2):
        is_grid = any(all(has_place(entry, key) for key in pair) for entry in entries)
        if is_grid and max(longest[key] for key in pair) >= FEWEST_IN_A_SWEEP:
            return [pair]
    # Depth has a figure of its own.
    return [(k,) for k in SWEPT_PARTS if longest[k] >= FEWEST_IN_A_SWEEP and k != "depth"]


def _chosen_charts(planner: _Planner, entries: list[Entry], wishes: Wishes) -> list[Chart]:
    axes = wishes.axes or ("size",)
    series = wishes.series or "".join(axes[1:])
    known = dict.fromkeys(key for entry in entries for key in entry.row.parts)
    if series and series not in known:
        raise Refusal(f"no row has the part {series!r}; they have {', '.join(known)}")
    fixed = [key for key in ("suite", "cache", "size") if key not in (*axes, series)]
    groups = grouped(entries, lambda entry: tuple(map(entry.part, fixed))).values()
    charts = [chart for group in groups for chart in planner.along(axes, series, group)]
    if not charts:
        numbers = [key for key in known if any(has_place(entry, key) for entry in entries)]
        raise Refusal(f"no row has a number for {' and '.join(axes)}; try {', '.join(numbers)}")
    return charts


def _job(entry: Entry) -> tuple[str, Value | None]:
    return entry.suite, entry.part("cache")


def _having(quantity: Quantity, entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if quantity.samples(entry.row)]


def position(entry: Entry, axis: str) -> int:
    """Zero for a row that has no place on a logarithmic axis."""
    value = entry.part(axis)
    return value if isinstance(value, int) else 0


def has_place(entry: Entry, axis: str) -> bool:
    return position(entry, axis) > 0 or (axis in LINEAR_PARTS and entry.part(axis) == 0)


def _along(axis: str, entries: list[Entry]) -> list[list[Entry]]:
    """Groups the rows that differ in nothing but `axis`."""
    groups = grouped(
        (entry for entry in entries if has_place(entry, axis)),
        lambda entry: (entry.run_label, tuple(entry.parts_without(axis).items())),
    )
    return [sorted(group, key=lambda entry: position(entry, axis)) for group in groups.values()]


def _split_curves(axis: str, entries: list[Entry]) -> tuple[list[list[Entry]], list[Entry]]:
    """The curves, and the rows that lie on none."""
    curves = [group for group in _along(axis, entries) if len(group) > 1]
    on_curves = {entry for curve in curves for entry in curve}
    return curves, [entry for entry in entries if entry not in on_curves]


def _panelfuls(members: list[list[Entry]], axis: str) -> list[list[list[Entry]]]:
    """Divides too many series by one part of their names, if one will do."""
    most = MOST_CURVES if axis else MOST_BARS
    if len(members) <= most:
        return [members]
    keys = dict.fromkeys(key for each in members for key in each[0].parts_without("path", axis))
    divisions = [list(grouped(members, lambda each: each[0].part(key)).values()) for key in keys]
    fitting = [groups for groups in divisions if max(map(len, groups)) <= most]
    return min([*fitting, batches(members, most)], key=lambda groups: len(groups) > MOST_PANELS)


def _alike_but(series: str, axis: str, members: list[list[Entry]]) -> list[list[list[Entry]]]:
    alike = grouped(members, lambda each: tuple(each[0].parts_without(series, axis).items()))
    return list(alike.values())


class _Planner:
    def __init__(self, entries: list[Entry]) -> None:
        self._names_runs = len({entry.run_label for entry in entries}) > 1
        self._names_targets = len({e.part("target") for e in entries if not e.is_ceiling}) > 1
        self._failed = grouped((each for each in entries if each.row.error is not None), _job)
        ceilings = _having(BANDWIDTH, [entry for entry in entries if entry.is_ceiling])
        self._ceilings = grouped(_along("size", ceilings), lambda curve: self._link(curve[0]))

    def against_size(self, topic: str, quantity: Quantity, group: list[Entry]) -> list[Chart]:
        entries = _having(quantity, group)
        curves, lone = _split_curves("size", entries)
        # A row on no curve is shown with all its rivals of that size.
        sizes = {entry.part("size") for entry in lone}
        rivals = [entry for entry in entries if entry.part("size") in sizes]
        return self._charts(topic, quantity, Form.CURVES, "size", curves) + self.at_each_size(
            topic, quantity, Form.BARS, rivals
        )

    def against_depth(self, group: list[Entry]) -> list[Chart]:
        charts = []
        for entries in grouped(_having(IOPS, group), lambda entry: entry.part("size")).values():
            curves, lone = _split_curves("depth", entries)
            if curves:
                charts += self._charts("iops", IOPS, Form.CURVES, "depth", _along("depth", entries))
            counted = [entry for entry in lone if entry.counts_requests]
            if any(not curves or position(entry, "depth") == 0 for entry in counted):
                charts += self.at_each_size("iops", IOPS, Form.BARS, entries)
        return charts

    def along(self, axes: tuple[str, ...], series: str, entries: list[Entry]) -> list[Chart]:
        """With `series`, each panel has the rows that differ only in that and along the axis."""
        placed = [entry for entry in entries if all(has_place(entry, axis) for axis in axes)]
        quantity = IOPS if all(entry.counts_requests for entry in placed) else BANDWIDTH
        curves = _along(axes[0], _having(quantity, placed))
        curves.sort(key=lambda curve: position(curve[0], series))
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
            for rivals in grouped(entries, lambda entry: entry.part("size")).values()
            for chart in self._charts(topic, quantity, form, "", [[entry] for entry in rivals])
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
        if not members:
            return []
        placing = [key for key in ("space", "target") if key != series]
        places = grouped(members, lambda each: tuple(map(each[0].part, placing)))
        panels = [
            self._panel(batch, axis, series, quantity is BANDWIDTH and form is not Form.HEAT)
            for place in places.values()
            for of_run in grouped(place, lambda each: each[0].run_label).values()
            for batch in (_alike_but(series, axis, of_run) if series else _panelfuls(of_run, axis))
        ]
        example = members[0][0]
        job = example.parts_without(axis, series)
        details = [value_text(key, job[key]) for key in ("cache", "size") if job.get(key)]
        subject = "Latency" if form is Form.PERCENTILES else quantity.title
        if form is Form.HEAT:
            subject = f"{quantity.unit} by {axis} and {series}"
        elif axis:
            subject += f" against {axis}"
        title = ", ".join([f"{subject}: {example.suite} suite", *details])
        failed = len(self._failed.get(_job(example), ()))
        return [
            Chart(topic, [example.suite, *details], title, form, quantity, axis, batch, failed)
            for batch in batches(panels, MOST_PANELS)
        ]

    def _panel(self, members: list[list[Entry]], axis: str, series: str, is_bounded: bool) -> Panel:
        example = members[0][0]
        told = [key for key in (*PLACING_PARTS, "size", axis) if key != series]
        own = [each[0].parts_without(*told) for each in members]
        shared = {
            key: value
            for key, value in own[0].items()
            if key != (series or "path") and all(parts.get(key) == value for parts in own)
        }
        lines = [
            Series(_label({k: v for k, v in parts.items() if k not in shared}, entries), entries)
            for parts, entries in zip(own, members)
        ]
        ceilings = self._ceilings_over(members, axis) if is_bounded and series != "space" else []
        marks = list(dict.fromkeys(mark for each in members for mark in each[0].run_marks))
        return Panel(self._title(example, shared, series), marks, lines, ceilings)

    def _title(self, example: Entry, shared: Parts, series: str) -> str:
        space = str(example.part("space") or "")
        gpu = example.run.context.get("sluice.gpu", "none")
        place = space if space == "host" or gpu == "none" else f"{space} on {gpu}"
        clauses = [place if series != "space" else "", parts_text(shared)]
        if self._names_targets and series != "target":
            name = example.target_fact("name")
            clauses.append(f"target {example.part('target')}" + (f" ({name})" if name else ""))
        title = ", ".join(clause for clause in clauses if clause)
        return f"{example.run_label}: {title}" if self._names_runs else title

    @staticmethod
    def _link(entry: Entry) -> tuple[str, Value | None, bool]:
        return entry.run_label, entry.part("space"), entry.is_outbound

    def _ceilings_over(self, members: list[list[Entry]], axis: str) -> list[Series]:
        example = members[0][0]
        if example.is_ceiling:
            return []
        sizes = {entry.part("size") for entries in members for entry in entries}
        curves = self._ceilings.get(self._link(example), [])
        # Each target of a run may have measured the link again.
        own = [curve for curve in curves if curve[0].part("target") == example.part("target")]
        found = []
        for curve in own or curves:
            told = ("suite", "cache", "space", "size", "path", "direction")
            extra = curve[0].parts_without(*told, *(["target"] if own or len(curves) < 2 else []))
            label = ", ".join(filter(None, ["ceiling", parts_text(extra)]))
            alike = [entry for entry in curve if entry.part("size") in sizes]
            if example.suite in SIZED_CEILING_SUITES and len(alike) > (1 if axis else 0):
                found.append(Series(label, alike))
            else:
                largest = size_text(position(curve[-1], "size"))
                found.append(Series(f"{label} (a copy of {largest})", curve[-1:]))
        return found


def _label(parts: Parts, entries: list[Entry]) -> str:
    """The parts, then the routes unless the path or a mark says the same, then the marks."""
    label = parts_text(parts)
    routes = list(dict.fromkeys(route for entry in entries for route in entry.row.routes))
    if len(routes) > 1 or (routes[0] != entries[0].part("path") and routes[0] not in ROUTE_MARKS):
        label += " → " + (
            " or ".join(routes) if entries[1:] else routes_text(entries[0].row.routes)
        )
    marks = dict.fromkeys(mark for entry in entries for mark in entry.route_marks)
    return label + "".join(f" [{mark}]" for mark in marks)
