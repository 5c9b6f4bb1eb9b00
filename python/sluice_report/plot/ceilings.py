"""Matches rows with the row of the `ceiling` suite (a plain copy) that bounds their rate."""

from __future__ import annotations

from ..results import Value
from .entries import Entry, along, grouped, position
from .quantities import BANDWIDTH

# Only these suites time one request at a time, and so compare with a copy of the same size. The
# other suites have many requests in flight.
SIZED_SUITES = ("read", "write")
# Rows with these values end on the drive or stay within the device, so no copy bounds them.
UNBOUNDED_WORK = ("write", "durable", "loop", "stall")
UNBOUNDED_PATHS = ("resident", "cached")


def is_bounded(entry: Entry) -> bool:
    """Whether the row's bytes only move between the page cache and its memory space."""
    return (
        not entry.is_ceiling
        and entry.part("cache") == "warm"
        and entry.part("sync") != "data"
        and entry.part("path") not in UNBOUNDED_PATHS
        and (entry.part("work") not in UNBOUNDED_WORK or entry.suite == "kernel")
    )


class Ceilings:
    def __init__(self, entries: list[Entry]) -> None:
        copies = [each for each in entries if each.is_ceiling and BANDWIDTH.samples(each.row)]
        self._curves = grouped(along("size", copies), lambda curve: _ceiling_key(curve[0]))

    def curves_over(self, entry: Entry) -> list[list[Entry]]:
        """The row's ceiling curves, each by ascending size. A run may have one per target."""
        curves = self._curves.get(_ceiling_key(entry), []) if is_bounded(entry) else []
        return [each for each in curves if each[0].part("target") == entry.part("target")] or curves

    def rate_over(self, entry: Entry) -> float | None:
        """The ceiling of the row in GB/s, if it has one."""
        curves = self.curves_over(entry)
        curves = [each for each in curves if each[0].part("ranks") == entry.part("ranks")]
        if not curves:
            return None
        by_size = {position(each, "size"): each for each in curves[0]}
        sized = by_size.get(position(entry, "size")) if entry.suite in SIZED_SUITES else None
        estimate = BANDWIDTH.estimate((sized or curves[0][-1]).row)
        return estimate.median if estimate else None

    def share_of(self, entry: Entry) -> float | None:
        """The row's median bandwidth divided by its ceiling, if it has both."""
        ceiling = self.rate_over(entry) if BANDWIDTH.samples(entry.row) else None
        return entry.row.median(entry.row.rate) / 1e9 / ceiling if ceiling else None


def _ceiling_key(entry: Entry) -> tuple[str, Value | None, bool]:
    return entry.run_label, entry.part("space"), entry.is_outbound
