"""Compares two runs row by row, and decides the verdict."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from enum import Enum

from ..results import Reasons, Row, Run
from ..text import routes_text
from .change import P99, Change
from .cliffs import Cliff, find_cliffs
from .noise import estimate_noise, is_at_limit

# These context keys differ between any two runs, and describe neither the machine nor the build.
VOLATILE_CONTEXT = ("date", "load_avg")
# A row's routes have changed if one route gains or loses this share of the bytes.
SHIFTED_SHARE = 0.1
# They have also changed if a route with this share of the bytes appears or disappears.
NOTABLE_SHARE = 0.01
FAILING_EVENTS = ("failed", "route_changed", "unavailable", "vanished", "incomplete")
# These events leave a row without a baseline.
UNJUDGED_EVENTS = ("added", "recovered")


class Verdict(Enum):
    PASS = "pass"
    FAIL = "fail"
    # A figure is worse by more than the threshold, and noise could explain that.
    INCONCLUSIVE = "inconclusive"


@dataclass
class Event:
    """Something that happened to a row, other than a change in a figure."""

    kind: str
    name: str
    detail: str = ""


@dataclass
class Comparison:
    old: Run
    new: Run
    threshold: float
    common_rows: int = 0
    events: list[Event] = field(default_factory=list)
    # These three lists hold only changes beyond the threshold.
    worse: list[Change] = field(default_factory=list)
    within_noise: list[Change] = field(default_factory=list)
    better: list[Change] = field(default_factory=list)
    cliffs: list[Cliff] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        """Noise can turn a failure into an inconclusive result, but never into a pass."""
        broken = any(event.kind in FAILING_EVENTS for event in self.events)
        if self.common_rows == 0 or self.worse or broken:
            return Verdict.FAIL
        return Verdict.INCONCLUSIVE if self.within_noise else Verdict.PASS

    @property
    def unsteady(self) -> bool:
        """Whether the noise of some worsened figure is at its upper limit."""
        return any(map(is_at_limit, self.worse + self.within_noise))

    @property
    def context_differences(self) -> dict[str, tuple[str | None, str | None]]:
        old, new = self.old.context, self.new.context
        return {
            key: (old.get(key), new.get(key))
            for key in sorted({*old, *new})
            if old.get(key) != new.get(key) and key not in VOLATILE_CONTEXT
        }


def compare(old: Run, new: Run, threshold: float) -> Comparison:
    result = Comparison(old, new, threshold, len(old.rows.keys() & new.rows.keys()))
    result.events += _lost_rows(old, new)
    for run in (old, new):
        if run.why_incomplete is not None:
            result.events.append(Event("incomplete", run.file, run.why_incomplete))
    changes: list[Change] = []
    for name, row in new.rows.items():
        before = old.rows.get(name)
        if row.error is not None:
            result.events.append(Event("failed", name, row.error))
        elif before is None:
            result.events.append(Event("added", name))
        elif before.error is not None:
            result.events.append(Event("recovered", name, before.error))
        else:
            _compare_row(before, row, changes, result.events)

    # A rise from zero has no ratio: it says nothing about the noise, and no noise excuses it.
    estimate_noise([change for change in changes if change.before > 0])
    for change in changes:
        percent = abs(change.percent)
        if percent <= threshold or math.isclose(percent, threshold):
            continue
        if change.is_worse:
            is_proven = change.worsening > change.noise
            (result.worse if is_proven else result.within_noise).append(change)
        elif -change.worsening > change.noise:
            result.better.append(change)
    result.cliffs = find_cliffs(changes, result.worse)
    return result


def _compare_row(old: Row, new: Row, changes: list[Change], events: list[Event]) -> None:
    if _route_changed(old.routes, new.routes):
        detail = f"{routes_text(old.routes)} -> {routes_text(new.routes)}"
        events.append(Event("route_changed", new.name, detail))
    elif old.rank_routes != new.rank_routes:
        sides = (", ".join(row.rank_routes) or "all alike" for row in (old, new))
        events.append(Event("route_changed", new.name, "by rank: " + " -> ".join(sides)))
    has_bytes = "bytes_per_second" in old.samples and old.median("bytes_per_second") > 0
    for figure in ("bytes_per_second" if has_bytes else "iops", P99):
        if figure not in old.samples:
            continue
        before = old.median(figure)
        if figure in new.samples:
            change = Change(figure, old, new, before, new.median(figure))
            if before > 0 or change.is_worse:
                changes.append(change)
        elif before > 0:
            events.append(Event("vanished", new.name, f"it no longer has {figure}"))


def _route_changed(old: dict[str, float], new: dict[str, float]) -> bool:
    return any(
        abs(old.get(route, 0) - new.get(route, 0))
        >= (SHIFTED_SHARE if route in old and route in new else NOTABLE_SHARE)
        for route in {*old, *new}
    )


def _lost_rows(old: Run, new: Run) -> list[Event]:
    reasons = Reasons(new.unavailable)
    events = []
    for name, row in old.rows.items():
        if name not in new.rows:
            reason = reasons.covering(row.parts)
            events.append(
                Event("vanished" if reason is None else "unavailable", name, reason or "")
            )
    return events
