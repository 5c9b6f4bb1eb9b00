"""Colours, markers and fonts. No meaning is conveyed by colour alone."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from dataclasses import dataclass

from ..text import printable
from .charts import Series
from .entries import Entry

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN = "#0072B2", "#E69F00", "#009E73"
PURPLE, SKY, VERMILION = "#CC79A7", "#56B4E9", "#D55E00"
GREY, FAINT = "#555555", "#E4E4E4"
PATHS = {
    "auto": (BLUE, "o"),
    "naive": (ORANGE, "v"),
    "staged": (SKY, "s"),
    "mapped": (GREEN, "^"),
    "direct": (PURPLE, "p"),
    "cufile": (VERMILION, "D"),
    "hipfile": (VERMILION, "d"),
    # The baselines use colours from Paul Tol's palette.
    "cached": ("#332288", "P"),
    "resident": ("#999933", "X"),
    "libhdf5": ("#882255", "<"),
    "pread": ("#882255", ">"),
}
OTHER_PATH = (GREY, "h")
# These distinguish several series of one path.
DASHES = [(), (3, 1.5), (1, 1.2), (5, 1.2, 1, 1.2)]
MARKERS = "os^vDP<>X*"

SETTINGS = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "figure.titlesize": 10,
    "legend.fontsize": 7.5,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "grid.linewidth": 0.6,
    "hatch.linewidth": 0.6,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "savefig.dpi": 180,
    # Keep text as text: publishers reject Type 3 fonts, and readers search.
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    # A fixed salt, so that the same results produce identical files.
    "svg.hashsalt": "sluice",
}
LONGEST_LABEL = 400


@dataclass(frozen=True)
class Style:
    colour: str
    marker: str
    dashes: tuple[float, ...]
    # The series has a caveat, such as an emulated route, and is drawn hollow or hatched.
    is_marked: bool


def styles_of(all_series: list[Series]) -> list[Style]:
    paths = [str(series.entries[0].part("path")) for series in all_series]
    return styles_for(paths, [series.entries for series in all_series])


def styles_for(paths: list[str], rows: list[list[Entry]]) -> list[Style]:
    """A path has the same colour in every figure, and its series differ in dashes and marker."""
    styles = []
    seen: Counter[str] = Counter()
    for path, entries in zip(paths, rows):
        colour, own = PATHS.get(path, OTHER_PATH)
        variant, markers = seen[colour], own + MARKERS.replace(own, "")
        seen[colour] += 1
        is_marked = any(entry.route_marks for entry in entries)
        marker, dashes = markers[variant % len(markers)], DASHES[variant % len(DASHES)]
        styles.append(Style(colour, marker, dashes, is_marked))
    return styles


def literal(text: str, width: int) -> str:
    """Wraps text, and keeps matplotlib from reading it as mathematics."""
    text = printable(text)
    if len(text) > LONGEST_LABEL:
        text = text[: LONGEST_LABEL // 2] + " … " + text[-LONGEST_LABEL // 2 :]
    # Keep each mark on one line. The text has no NUL left, so NUL can stand for a mark's spaces.
    text = re.sub(r"\[[a-z ]+\]", lambda mark: mark[0].replace(" ", "\0"), text)
    return textwrap.fill(text, width, break_on_hyphens=False).replace("\0", " ").replace("$", r"\$")
