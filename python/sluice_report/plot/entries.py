"""The rows of all runs, each with its marks: caveats such as "emulated" or "virtual disk"."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from ..errors import InputError
from ..results import Parts, Row, Run, Value
from ..text import routes_text, value_text

ROUTE_MARKS = {
    "emulated": "emulated",
    "cufile-compat": "compatibility mode",
    "cufile-unknown": "route unknown",
    "hipfile-compat": "compatibility mode",
    "hipfile-unknown": "route unknown",
    "direct-unproven": "O_DIRECT unproven",
}
CACHE_UNPROVEN = "cache unproven"
VIRTUAL_DISK = "virtual disk"
INCOMPLETE = "incomplete run"
BUSY = "busy machine"
MOST_MEMBERS = 64
# An extra part that every entry has: the label of its run.
RUN = "run"
# These parts may be zero, so their axis is not logarithmic.
LINEAR_PARTS = ("read_share",)

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Entry:
    run: Run
    run_label: str
    row: Row

    @property
    def suite(self) -> str:
        return str(self.row.parts["suite"])

    @property
    def topic(self) -> tuple[str, Value | None, Value | None]:
        """The suite, cache state and work. Rows of different topics share no figure or table."""
        return self.suite, self.part("cache"), self.part("work")

    @cached_property
    def parts(self) -> Parts:
        return {RUN: self.run_label, **self.row.parts}

    @property
    def is_ceiling(self) -> bool:
        return self.suite == "ceiling"

    @property
    def is_outbound(self) -> bool:
        return "write" in (self.suite, self.part("work")) or self.part("direction") == "out"

    @property
    def counts_requests(self) -> bool:
        """Whether the row's requests are small or empty, so that IOPS is the figure to show."""
        return "p50_us" in self.row.samples or self.row.rate == "iops"

    @property
    def route_marks(self) -> list[str]:
        marks = [mark for route, mark in ROUTE_MARKS.items() if route in self.row.routes]
        return [*marks, CACHE_UNPROVEN] if self.row.is_cache_unproven else marks

    @property
    def run_marks(self) -> list[str]:
        members = self.part("members")
        targets = (
            range(min(members, MOST_MEMBERS)) if isinstance(members, int) else [self.part("target")]
        )
        is_virtual = any(
            self.run.context.get(f"sluice.target.{target}.device_virtual") == "true"
            for target in targets
        )
        marks = [VIRTUAL_DISK] if is_virtual and not self.is_ceiling else []
        marks += [BUSY] if "sluice.busy" in self.run.context else []
        return marks if self.run.why_incomplete is None else [*marks, INCOMPLETE]

    def part(self, key: str) -> Value | None:
        return self.parts.get(key)

    def parts_without(self, *keys: str) -> Parts:
        return {key: value for key, value in self.parts.items() if key not in keys}

    def target_fact(self, key: str) -> str | None:
        return self.run.context.get(f"sluice.target.{self.part('target')}.{key}")


def label_runs(runs: list[Run], given: tuple[str, ...]) -> dict[str, Run]:
    """Names the runs with the user's labels, or else with the shortest names that are unique."""
    if given:
        return dict(zip(given, runs))
    labels = [Path(run.file).stem for run in runs]
    if len(set(labels)) < len(runs):
        labels = [run.file for run in runs]
    if len(set(labels)) < len(runs):
        labels = [f"{number}: {label}" for number, label in enumerate(labels, 1)]
    return dict(zip(labels, runs))


def entries_of(runs: dict[str, Run]) -> list[Entry]:
    return [Entry(run, label, row) for label, run in runs.items() for row in run.rows.values()]


def chosen_entries(entries: list[Entry], rows: re.Pattern[str] | None) -> list[Entry]:
    """The entries that match `rows`, sorted by parts: numbers ascending, words as first seen."""
    chosen = [each for each in entries if rows is None or rows.search(each.row.name)]
    if rows is not None and not chosen:
        raise InputError(f"--rows {rows.pattern!r} matches no row")
    # Sort, because a result file has its rows in the order in which they ended.
    ranks: dict[str, dict[Value | None, int]] = {}
    for entry in chosen:
        for key, value in entry.parts.items():
            # A path's plain call (`registration:each`) sorts before its variants.
            known = ranks.setdefault(key, {None: -1, "each": 0})
            known.setdefault(value, value if isinstance(value, int) else len(known))
    return sorted(
        chosen, key=lambda entry: [known[entry.part(key)] for key, known in ranks.items()]
    )


def position(entry: Entry, axis: str) -> int:
    """The row's coordinate on `axis`, or 0 if that part is missing or is not a number."""
    value = entry.part(axis)
    return value if isinstance(value, int) else 0


def has_place(entry: Entry, axis: str) -> bool:
    return position(entry, axis) > 0 or (axis in LINEAR_PARTS and entry.part(axis) == 0)


def along(axis: str, entries: list[Entry]) -> list[list[Entry]]:
    """Groups the rows that differ in nothing but `axis`."""
    groups = grouped(
        (entry for entry in entries if has_place(entry, axis)),
        lambda entry: tuple(entry.parts_without(axis).items()),
    )
    return [sorted(group, key=lambda entry: position(entry, axis)) for group in groups.values()]


def label_of(parts: Parts, entries: list[Entry]) -> str:
    """A label: the parts, the routes (unless the path or a mark implies them), and the marks."""
    label = parts_text(parts)
    routes = list(dict.fromkeys(route for entry in entries for route in entry.row.routes))
    if routes[1:] or not {*routes} <= {entries[0].part("path"), *ROUTE_MARKS}:
        label += " → " + (
            " or ".join(routes) if entries[1:] else routes_text(entries[0].row.routes)
        )
    return marked(label, (mark for entry in entries for mark in entry.route_marks))


def with_own_marks(parts: Parts, entries: list[Entry], above: Callable[[Entry], list[str]]) -> str:
    """`label_of`, followed by the run marks that no title or heading `above` an entry shows."""
    marks = (mark for entry in entries for mark in entry.run_marks if mark not in above(entry))
    return marked(label_of(parts, entries), marks)


def marked(label: str, marks: Iterable[str]) -> str:
    """Appends each mark to `label` once, in brackets."""
    return label + "".join(f" [{mark}]" for mark in dict.fromkeys(marks))


def shared_parts(entries: list[Entry], *ignored: str) -> Parts:
    first = entries[0].parts_without(*ignored)
    return {
        key: value for key, value in first.items() if all(e.part(key) == value for e in entries)
    }


def shared_run_marks(entries: list[Entry]) -> list[str]:
    if not entries:
        return []
    return [mark for mark in entries[0].run_marks if all(mark in e.run_marks for e in entries)]


def column_marks(columns: list[list[Entry]]) -> list[list[str]]:
    """For each column of a table, the run marks that hold for all of it, but not for the table."""
    everywhere = shared_run_marks([entry for column in columns for entry in column])
    return [[m for m in shared_run_marks(column) if m not in everywhere] for column in columns]


def parts_text(parts: Parts) -> str:
    """Formats parts, such as "mapped, registration held, piece 4 MiB"."""
    return ", ".join(
        str(value) if key in ("path", RUN) else f"{key} {value_text(key, value)}"
        for key, value in parts.items()
    )


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def batches(items: list[Item], most: int) -> list[list[Item]]:
    """Splits `items` evenly into the fewest lists of at most `most` items."""
    count = -(-len(items) // most)
    return [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]
