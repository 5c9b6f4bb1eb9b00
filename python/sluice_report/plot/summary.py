"""The summary table: which method was fastest for each job, and by how much."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import List

from ..text import number_text, value_text
from .ceilings import Ceilings
from .entries import RUN, Entry, grouped, label_of, parts_text, position
from .methods import SETTINGS, best_of_each_method, job_of, main_quantity, method_of, rate_of
from .quantities import BANDWIDTH
from .tables import Table

HEADINGS = ["job", "fastest", "figure", "of the ceiling", "over the next route", "over the slowest"]


# The best row of each method, fastest first.
Ranking = List[Entry]


def summary_table(entries: list[Entry], shown: list[Entry]) -> Table | None:
    """Consecutive sizes with the same fastest method share a line."""
    ceilings = Ceilings(entries)
    names_runs = len({entry.run_label for entry in entries}) > 1
    hidden = [] if len({entry.part("target") for entry in shown}) > 1 else ["target"]
    # A plain copy is an upper bound, not a method.
    compared = [e for e in shown if e.row.error is None and e.part("path") != "copy" and rate_of(e)]
    lines = []
    for sweep in grouped(compared, lambda entry: job_of(entry, "size")).values():
        by_size = grouped(sorted(sweep, key=lambda e: position(e, "size")), job_of)
        rankings = [each for each in map(_ranking, by_size.values()) if len(each) > 1]
        for _, alike in itertools.groupby(rankings, lambda ranking: _effective_method(ranking[0])):
            line = _line(list(alike), ceilings, hidden)
            lines.append([sweep[0].run_label, *line] if names_runs else line)
    headings = [RUN, *HEADINGS] if names_runs else HEADINGS
    numeric = range(headings.index("figure"), headings.index("over the next route"))
    return Table("The fastest way for each job", headings, lines, numeric) if lines else None


def _ranking(rows: list[Entry]) -> Ranking:
    return list(best_of_each_method(rows).values())


def _effective_method(entry: Entry) -> object:
    """A key that is equal for `auto` and the named path whose route and code `auto` used."""
    is_named = entry.part("path") not in ("auto", *entry.row.routes)
    return {
        **method_of(entry),
        "path": entry.part("path") if is_named else "",
    }, entry.row.routes.keys()


def _names(entries: list[Entry]) -> str:
    """The methods' names, each with the settings at which it was fastest."""
    settings = ({key: each.parts[key] for key in SETTINGS if key in each.parts} for each in entries)
    labels = (label_of({**method_of(each), **own}, [each]) for each, own in zip(entries, settings))
    return "; ".join(dict.fromkeys(labels))


def _line(rankings: list[Ranking], ceilings: Ceilings, hidden: list[str]) -> list[str]:
    winners = [ranking[0] for ranking in rankings]
    first = winners[0]
    sizes = [value_text("size", each.part("size") or 0) for each in (first, winners[-1])]
    rest = parts_text(dict(job_of(first, "suite", "size", RUN, *hidden)))
    job = [first.suite, " to ".join(dict.fromkeys(sizes)), rest, *first.run_marks]
    quantity = main_quantity(winners) or BANDWIDTH
    medians = [each.median for each in map(quantity.estimate, (e.row for e in winners)) if each]
    shares = [share for share in map(ceilings.share_of, winners) if share is not None]
    return [
        ", ".join(filter(None, job)),
        _names(winners),
        f"{_span(medians, quantity.text)} {quantity.unit}",
        _span(shares, "{:.0%}".format),
        _lead(
            (each[0], others[0])
            for each in rankings
            if (
                others := [
                    one for one in each if _effective_method(one) != _effective_method(each[0])
                ]
            )
        ),
        _lead((each[0], each[-1]) for each in rankings),
    ]


def _lead(found: Iterable[tuple[Entry, Entry]]) -> str:
    pairs = list(found)
    ratios = [rate_of(winner) / rate_of(other) for winner, other in pairs]
    return f"{_span(ratios, number_text)} × {_names([o for _, o in pairs])}" if pairs else ""


def _span(values: list[float], text: Callable[[float], str]) -> str:
    return " to ".join(dict.fromkeys(map(text, (min(values), max(values))))) if values else ""
