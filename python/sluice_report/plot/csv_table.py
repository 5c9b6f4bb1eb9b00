"""The CSV table: one line per row of each run, with plain numbers."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Sequence

from ..text import printable, routes_text
from .entries import Entry
from .quantities import QUANTITIES, confidence

FORMULA_STARTS = ("=", "+", "-", "@")


def csv_table(entries: list[Entry]) -> str:
    keys = list(dict.fromkeys(key for entry in entries for key in entry.row.parts))
    figures = [quantity.key + end for quantity in QUANTITIES for end in ("", "_low", "_high")]
    headings = ["run", "name", *keys, "route", "marks", "repetitions", "confidence", *figures]
    return csv_text([[*headings, "error"], *(_cells(entry, keys) for entry in entries)])


def csv_text(lines: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([_escape_formula(cell) for cell in line] for line in lines)
    return text.getvalue()


def _cells(entry: Entry, keys: list[str]) -> list[object]:
    row = entry.row
    cells: list[object] = [entry.run_label, row.name, *map(entry.part, keys)]
    cells += [routes_text(row.routes), "; ".join(entry.route_marks + entry.run_marks)]
    cells += [row.repetitions, confidence(row)]
    for quantity in QUANTITIES:
        estimate = quantity.estimate(row)
        cells.append(estimate and estimate.median)
        cells += estimate.interval if estimate and estimate.interval else (None, None)
    return [*cells, row.error]


def _escape_formula(cell: object) -> object:
    """Puts an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return "'" + text if text.lstrip().startswith(FORMULA_STARTS) else text
