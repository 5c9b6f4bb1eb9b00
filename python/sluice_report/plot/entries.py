"""The rows of all the runs, with what a reader must be told about each."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ..results import Parts, Row, Run, Value
from ..text import value_text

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
MOST_MEMBERS = 64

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
    def is_ceiling(self) -> bool:
        return self.suite == "ceiling"

    @property
    def is_outbound(self) -> bool:
        return self.suite == "write" or self.part("direction") == "out"

    @property
    def counts_requests(self) -> bool:
        """Whether its requests are small or empty, so that their number is what matters."""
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
        return marks if self.run.why_incomplete is None else [*marks, INCOMPLETE]

    def part(self, key: str) -> Value | None:
        return self.row.parts.get(key)

    def parts_without(self, *keys: str) -> Parts:
        return {key: value for key, value in self.row.parts.items() if key not in keys}

    def target_fact(self, key: str) -> str | None:
        return self.run.context.get(f"sluice.target.{self.part('target')}.{key}")


def label_runs(runs: list[Run]) -> dict[str, Run]:
    """By the shortest kind of label that tells them all apart."""
    labels = [Path(run.file).stem for run in runs]
    if len(set(labels)) < len(runs):
        labels = [run.file for run in runs]
    if len(set(labels)) < len(runs):
        labels = [f"{number}: {label}" for number, label in enumerate(labels, 1)]
    return dict(zip(labels, runs))


def entries_of(runs: dict[str, Run]) -> list[Entry]:
    return [Entry(run, label, row) for label, run in runs.items() for row in run.rows.values()]


def parts_text(parts: Parts) -> str:
    """Such as "mapped, registration held, piece 4 MiB"."""
    return ", ".join(
        str(value) if key == "path" else f"{key} {value_text(key, value)}"
        for key, value in parts.items()
    )


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def batches(items: list[Item], most: int) -> list[list[Item]]:
    """As few as hold at most `most` each, and of like length."""
    count = -(-len(items) // most)
    return [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]
