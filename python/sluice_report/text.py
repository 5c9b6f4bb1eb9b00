"""Formats values for people to read."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator

from .results import Value

SIZE_PARTS = ("size", "piece", "segment", "capacity", "alignment", "stripe")
LONGEST_WORD = 24


def printable(text: str) -> str:
    """Escapes control characters, which a terminal would obey and XML forbids."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def size_text(count: int) -> str:
    """Formats a size exactly, so that two sizes never look alike."""
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count == 0 or count % 1024:
            return f"{count} {unit}"
        count //= 1024
    return f"{count} TiB"


def value_text(key: str, value: Value) -> str:
    return size_text(value) if key in SIZE_PARTS and isinstance(value, int) else str(value)


def number_text(value: float) -> str:
    """Three significant digits or more, with no exponent."""
    decimals = 2 - math.floor(math.log10(value)) if value > 0 else 0
    return f"{value:,.{max(decimals, 0)}f}"


def count_text(value: float) -> str:
    """Such as "78.9 M"."""
    for scale, prefix in ((1e6, "M"), (1e3, "k")):
        if value >= scale:
            return f"{number_text(value / scale)} {prefix}"
    return number_text(value)


def routes_text(routes: dict[str, float]) -> str:
    """Such as "staged + 12% o-direct"."""
    ordered = sorted(routes, key=lambda route: (-routes[route], route))
    shares = [f"{routes[route]:.0%}" if routes[route] >= 0.01 else "<1%" for route in ordered]
    return " + ".join(ordered[:1] + [f"{s} {route}" for s, route in zip(shares[1:], ordered[1:])])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def slugs(words: list[str]) -> Iterator[str]:
    """Yields "read-warm", "read-warm-2" and so on, in lower case for case-blind file systems."""
    plain = (re.sub("[^A-Za-z0-9]", "", word)[:LONGEST_WORD] for word in words)
    stem = "-".join(filter(None, plain)).lower()
    return itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
