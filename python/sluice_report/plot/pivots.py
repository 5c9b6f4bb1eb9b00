"""Tables for a paper: a line per method, and a column per size, machine or space."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from ..plot_options import PlotOptions
from ..results import Value
from ..text import value_text
from .caption import marks_note, repetitions_note
from .entries import (
    RUN,
    Entry,
    batches,
    column_marks,
    grouped,
    marked,
    parts_text,
    position,
    shared_parts,
    shared_run_marks,
    with_own_marks,
)
from .methods import Baselines, main_quantity
from .quantities import PERCENTILES, Quantity
from .tables import Table

# The first of these parts that varies gives the columns, unless the user names a part.
COLUMN_PARTS = ("size", RUN, "threads", "depth", "space", "target")
MOST_COLUMNS, MOST_LATENCY_COLUMNS = 7, 3


def pivot_tables(
    entries: list[Entry], options: PlotOptions, baselines: Baselines | None
) -> list[Table]:
    tables: list[Table] = []
    hidden = [key for key in (RUN, "target") if len({entry.part(key) for entry in entries}) == 1]
    for group in grouped(entries, lambda entry: entry.topic).values():
        measured = [entry for entry in group if entry.row.error is None]
        quantity = main_quantity(group)
        if quantity is not None and baselines is not None:
            relative = baselines.relative(quantity)
            if rated := {entry for entry in measured if relative.samples(entry.row)}:
                quantity = relative
                group = [entry for entry in group if entry in rated or entry.row.error is not None]
        shown = [quantity] if quantity else []
        heading = "Rows that failed" if quantity is None else _title(quantity)
        tables += _pivots(group, options, hidden, shown, heading, MOST_COLUMNS)
        if timed := [each for each in measured if PERCENTILES[0].samples(each.row)]:
            heading = "Latency in µs (p50 / p99 / p99.9)"
            latencies = _pivots(
                timed, options, hidden, list(PERCENTILES), heading, MOST_LATENCY_COLUMNS
            )
            tables += [replace(each, key=f"latency {each.key}") for each in latencies]
    return tables


def _title(quantity: Quantity) -> str:
    if quantity.is_relative or quantity.unit == quantity.title:
        return quantity.unit[0].upper() + quantity.unit[1:]
    return f"{quantity.title} ({quantity.unit})"


def _pivots(
    entries: list[Entry],
    options: PlotOptions,
    hidden: list[str],
    shown: list[Quantity],
    heading: str,
    most_columns: int,
) -> Iterator[Table]:
    asked = (*([RUN] if options.series == RUN else []), *options.axes[:1])
    # A part that some rows lack would leave most cells empty.
    usual = (key for key in COLUMN_PARTS if all(key in entry.parts for entry in entries))
    across = next((k for k in (*asked, *usual) if len({e.part(k) for e in entries}) > 1), "")
    columns = grouped(sorted(entries, key=lambda e: position(e, across)), lambda e: e.part(across))
    for values in batches(list(columns), most_columns):
        chosen = [entry for entry in entries if entry.part(across) in values]
        shared, run_marks = shared_parts(chosen, "path", across), shared_run_marks(chosen)
        in_heading = dict(zip(values, column_marks([columns[value] for value in values])))
        lines = grouped(chosen, lambda entry: tuple(entry.parts_without(across, *shared).items()))
        rows = [
            [
                with_own_marks(dict(parts), line, lambda e: run_marks + in_heading[e.part(across)]),
                *map(_cells(line, across, shown), values),
            ]
            for parts, line in lines.items()
        ]
        told = {k: v for k, v in shared.items() if k not in ("suite", *hidden)}
        about = [f"{chosen[0].suite} suite", parts_text(told)]
        title = f"{heading}: {', '.join(filter(None, about))}."
        errors = dict.fromkeys(f"FAILED: {e.row.error}." for e in chosen if e.row.error is not None)
        yield Table(
            " ".join(filter(None, [title, _notes(chosen, shown), *errors])),
            ["path", *(marked(_heading(across, v, shown), in_heading[v]) for v in values)],
            rows,
            range(1, len(values) + 1),
            " ".join(str(word) for word in chosen[0].topic if word),
        )


def _cells(line: list[Entry], across: str, shown: list[Quantity]) -> Callable[[object], str]:
    by_value: dict[object, Entry] = {entry.part(across): entry for entry in line}

    def cell(value: object) -> str:
        entry = by_value.get(value)
        if entry is not None and entry.row.error is not None:
            return "failed"
        estimates = [(each, entry and each.estimate(entry.row)) for each in shown]
        return " / ".join(each.text(found.median) for each, found in estimates if found) or "–"

    return cell


def _heading(across: str, value: Value | None, shown: list[Quantity]) -> str:
    if not across:
        return shown[0].unit if len(shown) == 1 else ""
    if value is None:
        return f"default {across}"
    return value_text(across, value) if across in ("size", "space") else parts_text({across: value})


def _notes(entries: list[Entry], shown: list[Quantity]) -> str:
    measured = [entry for entry in entries if entry.row.error is None]
    if not measured:
        return ""
    estimates = (quantity.estimate(entry.row) for entry in measured for quantity in shown)
    widths = [
        max(abs(end / each.median - 1) for end in each.interval)
        for each in estimates
        if each and each.interval and each.median
    ]
    reach = f", the widest ±{max(widths):.0%}" if widths else ""
    return " ".join([repetitions_note(measured, "they have", reach), *marks_note(measured)])
