"""Finds the rows that can be compared: those that do the same job by different methods.

A method is a path with its VARIANTS. A job is the rest of a row's name, without the SETTINGS.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Tuple

from ..errors import InputError
from ..results import Parts, Row, Value
from .ceilings import Ceilings
from .entries import RUN, Entry, grouped, parts_text
from .quantities import BANDWIDTH, IOPS, SOLVE, TIME, Quantity

# Tuning parts. A method is represented by its fastest combination of these.
SETTINGS = ("threads", "depth", "piece", "teams", "batch")
# The parts that, together with the path, distinguish methods.
VARIANTS = ("registration", "buffering", "capacity", "overlap")
CEILING = "ceiling"

Job = Tuple[Tuple[str, Value], ...]


def method_of(entry: Entry) -> Parts:
    """The row's path and variants. `registration:each` is the plain call, and is left out."""
    keys = ("path", *VARIANTS, *(["form"] if entry.part("path") == "cached" else []))
    parts = {key: entry.parts[key] for key in keys if key in entry.parts}
    return {key: value for key, value in parts.items() if (key, value) != ("registration", "each")}


def method_name(entry: Entry) -> str:
    return parts_text(method_of(entry))


def job_of(entry: Entry, *ignored: str) -> Job:
    others = entry.parts_without("registration", *SETTINGS, *method_of(entry), *ignored)
    return tuple(others.items())


def rate_of(entry: Entry) -> float:
    return entry.row.median(entry.row.rate)


def best_of_each_method(entries: list[Entry]) -> dict[str, Entry]:
    """The fastest row of each method, fastest first. `entries` are measured rows of one job."""
    methods = grouped(entries, method_name)
    best = {name: max(rows, key=rate_of) for name, rows in methods.items()}
    return dict(sorted(best.items(), key=lambda item: -rate_of(item[1])))


def main_quantity(entries: list[Entry]) -> Quantity | None:
    """The quantity that best shows how fast these rows of one suite are."""
    measured = [entry for entry in entries if entry.row.error is None]
    for quantity in (SOLVE, TIME, IOPS, BANDWIDTH):
        is_fit = quantity is not IOPS or all(entry.counts_requests for entry in measured)
        if is_fit and measured and all(quantity.samples(entry.row) for entry in measured):
            return quantity
    return IOPS if measured else None


class Baselines:
    """What --normalize divides by: the ceiling, or the rows with `KEY:VALUE` in their names."""

    def __init__(self, entries: list[Entry], choice: str, axes: tuple[str, ...]) -> None:
        self._axes = axes
        self._ceilings = Ceilings(entries) if choice == CEILING else None
        self._key, _, self._value = choice.partition(":")
        named = [
            entry
            for entry in entries
            if entry.row.error is None and str(entry.part(self._key)) == self._value
        ]
        self._named = grouped(named, self._job)
        self._entries = {id(entry.row): entry for entry in entries}
        if not named and self._ceilings is None:
            raise InputError(f"--normalize: no measured row has {choice!r} in its name")

    def relative(self, quantity: Quantity) -> Quantity:
        """`quantity` divided by each row's baseline. A row with no baseline has no samples."""

        def samples(row: Row) -> list[float]:
            baseline = self._baseline(self._entries[id(row)], quantity)
            return [value / baseline for value in quantity.samples(row)] if baseline else []

        if self._ceilings is not None:
            unit = "fraction of the ceiling"
        else:
            name = self._value if self._key in ("path", RUN) else f"{self._key} {self._value}"
            unit = f"{'IOPS' if quantity is IOPS else quantity.title.lower()} relative to {name}"
        return replace(quantity, unit=unit, samples=samples, text="{:.2f}".format, is_relative=True)

    def _job(self, entry: Entry) -> Job:
        """The key that matches a row with its baseline.

        Paths differ in their settings, so for a baseline path the key ignores the settings.
        """
        return (
            job_of(entry) if self._key == "path" else tuple(entry.parts_without(self._key).items())
        )

    def _baseline(self, entry: Entry, quantity: Quantity) -> float | None:
        if self._ceilings is not None:
            return self._ceilings.rate_over(entry) if quantity is BANDWIDTH else None

        def rank(other: Entry) -> tuple[bool, int, float]:
            is_level = all(other.part(axis) == entry.part(axis) for axis in self._axes)
            return is_level, -len(other.parts), rate_of(other)

        nearest = max(self._named.get(self._job(entry), []), key=rank, default=None)
        estimate = nearest and quantity.estimate(nearest.row)
        return estimate.median if estimate else None
