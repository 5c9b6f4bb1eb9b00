"""A result file in memory."""

from __future__ import annotations

import statistics
from dataclasses import dataclass, field
from functools import cached_property
from typing import Dict, Union

Value = Union[int, str]
Parts = Dict[str, Value]


def name_parts(name: str) -> Parts:
    """Splits `SUITE/KEY:VALUE/...` into its parts (parameters). No two names split alike."""
    suite, *pieces = name.split("/")
    words = {"suite": suite}
    last = "suite"
    for piece in pieces:
        key, colon, word = piece.partition(":")
        if colon and key not in words:
            words[key], last = word, key
        else:
            words[last] += "/" + piece
    return {key: int(word) if _is_count(word) else word for key, word in words.items()}


def _is_count(word: str) -> bool:
    return word.isascii() and word.isdigit() and len(word) <= 20 and str(int(word)) == word


@dataclass
class Row:
    """One benchmark case, which the program calls a row, with all of its repetitions."""

    name: str
    repetitions: int = 0
    # By figure: a value for each repetition, or the median alone if the file kept only aggregates.
    samples: dict[str, list[float]] = field(default_factory=dict)
    # By figure: the coefficient of variation, if the file kept only aggregates.
    variation: dict[str, float] = field(default_factory=dict)
    # The relative uncertainty of the median rate, if the run used --precision.
    precision: float | None = None
    # By route: its share of the bytes.
    routes: dict[str, float] = field(default_factory=dict)
    # Empty unless the ranks took different routes.
    rank_routes: list[str] = field(default_factory=list)
    # Whether nothing confirmed the warm or cold cache state in the row's name.
    is_cache_unproven: bool = False
    error: str | None = None

    @cached_property
    def parts(self) -> Parts:
        return name_parts(self.name)

    @property
    def rate(self) -> str:
        """The figure that says how fast this row is."""
        return "bytes_per_second" if any(self.samples.get("bytes_per_second", ())) else "iops"

    def median(self, figure: str) -> float:
        return statistics.median(self.samples[figure])


@dataclass
class Omission:
    """Rows that could not run. `name` holds only the parts that those rows share."""

    name: str
    reason: str


class Reasons:
    """Finds why a row is missing: the omission whose parts all occur in the row's name."""

    def __init__(self, omissions: list[Omission]) -> None:
        self._by_keys: dict[tuple[str, ...], dict[tuple[Value | None, ...], str]] = {}
        for omission in omissions:
            parts = name_parts(omission.name)
            self._by_keys.setdefault(tuple(parts), {})[tuple(parts.values())] = omission.reason

    def covering(self, parts: Parts) -> str | None:
        for keys in sorted(self._by_keys, key=len, reverse=True):
            reason = self._by_keys[keys].get(tuple(parts.get(key) for key in keys))
            if reason is not None:
                return reason
        return None


@dataclass
class Run:
    file: str
    # Values that are not text in the file are given as JSON.
    context: dict[str, str]
    rows: dict[str, Row]
    unavailable: list[Omission]

    @property
    def why_incomplete(self) -> str | None:
        return self.context.get("sluice.incomplete")
