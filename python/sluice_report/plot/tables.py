"""The HTML page's tables, which list every row, as plain text cells."""

from __future__ import annotations

from dataclasses import dataclass

from ..text import routes_text, value_text
from .entries import RUN, Entry, grouped, parts_text, shared_parts, shared_run_marks
from .quantities import IOPS, PERCENTILES, QUANTITIES, Quantity


@dataclass
class Table:
    title: str
    headings: list[str]
    rows: list[list[str]]
    # The columns that hold numbers.
    numeric: range = range(0)
    # Words for the table's LaTeX label.
    key: str = ""


def suite_tables(entries: list[Entry]) -> list[Table]:
    names_runs = len({entry.run_label for entry in entries}) > 1
    tables = []
    for group in grouped(entries, lambda entry: entry.suite).values():
        counts = any(entry.counts_requests for entry in group)
        rates = [q for q in QUANTITIES if q not in PERCENTILES and (counts or q is not IOPS)]
        tables.append(_table(group, rates, names_runs, ""))
        # Latencies get their own table, since a combined table would be wider than a page.
        if timed := [each for each in group if any(q.samples(each.row) for q in PERCENTILES)]:
            tables.append(_table(timed, list(PERCENTILES), names_runs, "Latency: "))
    return tables


def _table(entries: list[Entry], shown: list[Quantity], names_runs: bool, prefix: str) -> Table:
    # Parts that all rows share go to the title. Rare parts share a column, to keep the table
    # narrow.
    first = entries[0].parts_without("suite", RUN)
    shared = shared_parts(entries, "suite", RUN, "path")
    keys = [k for k in first if k not in shared and all(k in e.row.parts for e in entries)]
    options = [parts_text(entry.parts_without("suite", RUN, *shared, *keys)) for entry in entries]

    columns = [("run", [entry.run_label for entry in entries])] if names_runs else []
    columns += [(key, [value_text(key, entry.row.parts[key]) for entry in entries]) for key in keys]
    columns += [("options", options)] if any(options) else []
    figures = [(each.unit, [_figure_cell(each, entry) for entry in entries]) for each in shown]
    figures = [(unit, cells) for unit, cells in figures if any(cells)]
    numeric = range(len(columns), len(columns) + len(figures) + 1)
    columns += [*figures, ("n", [str(entry.row.repetitions or "") for entry in entries])]
    common = shared_run_marks(entries)
    columns.append(("route", [_route_cell(entry, common) for entry in entries]))

    title = ", ".join(filter(None, [entries[0].suite, parts_text(shared), *common]))
    headings, cells = zip(*columns)
    return Table(prefix + title, list(headings), [list(row) for row in zip(*cells)], numeric)


def _figure_cell(quantity: Quantity, entry: Entry) -> str:
    estimate = quantity.estimate(entry.row)
    if estimate is None:
        return ""
    interval = f" ({'–'.join(map(quantity.text, estimate.interval))})" if estimate.interval else ""
    return quantity.text(estimate.median) + interval


def _route_cell(entry: Entry, in_title: list[str]) -> str:
    if entry.row.error is not None:
        return f"FAILED: {entry.row.error}"
    marks = [mark for mark in entry.run_marks if mark not in in_title]
    return ", ".join([routes_text(entry.row.routes), *marks])
