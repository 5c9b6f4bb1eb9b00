"""Finds cliffs: the ranges of request sizes over which a regression extends."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from .change import Change


@dataclass
class Cliff:
    # The name of the cliff's rows, without their size.
    series: str
    first: Change
    begins: int
    # None if the cliff lasts to the largest size measured.
    ends: int | None
    # The next smaller size, which is not affected; None if none was measured.
    last_good: int | None


def find_cliffs(changes: list[Change], worse: list[Change]) -> list[Cliff]:
    if not worse:
        return []
    sweeps: dict[tuple[str, str], dict[int, Change]] = {}
    for change in changes:
        size = change.old.parts.get("size")
        if isinstance(size, int):
            series = (change.old.name + "/").replace(f"/size:{size}/", "/", 1)[:-1]
            sweeps.setdefault((series, change.figure), {})[size] = change
    proven = {id(change) for change in worse}
    return [
        cliff
        for (series, _), sweep in sweeps.items()
        if len(sweep) > 1
        for cliff in _cliffs_in(series, sweep, proven)
    ]


def _cliffs_in(series: str, sweep: dict[int, Change], proven: set[int]) -> Iterator[Cliff]:
    depths = [change.worsening for change in sweep.values() if id(change) in proven]
    if not depths:
        return
    # A noisy size belongs to the cliff if it worsened nearly as much as its neighbours.
    edge = min(median(depths) / 2, *depths)
    sizes = sorted(sweep)
    last_good = None
    for fallen, group in itertools.groupby(sizes, lambda size: sweep[size].worsening >= edge):
        span = list(group)
        if not fallen:
            last_good = span[-1]
        elif any(id(sweep[size]) in proven for size in span):
            ends = None if span[-1] == sizes[-1] else span[-1]
            yield Cliff(series, sweep[span[0]], span[0], ends, last_good)
