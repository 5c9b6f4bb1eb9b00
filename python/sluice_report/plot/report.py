"""Makes all the files of a report."""

from __future__ import annotations

import itertools
import re
from functools import partial

from ..results import Run
from ..text import counted
from ..wishes import Wishes
from .caption import caption
from .charts import Chart, plan_charts
from .csv_table import csv_table
from .drawing import figure_of, render
from .entries import entries_of, grouped, label_runs
from .folder import prepare_folder, store
from .latex import latex_tables
from .page import Picture, page
from .tables import suite_tables

# Of one topic, suite and cache state. A sweep over everything would otherwise take hours to draw.
MOST_CHARTS = 12
LONGEST_WORD = 24


def write_report(results: list[Run], out: str, wishes: Wishes) -> list[str]:
    """Returns what to tell the user."""
    folder = prepare_folder(out)
    runs = label_runs(results)
    entries = entries_of(runs)
    planned = plan_charts(entries, wishes)
    kinds = grouped(planned, lambda chart: (chart.topic, *chart.words[:2]))
    charts = [chart for kind in kinds.values() for chart in kind[:MOST_CHARTS]]

    notices = [f"{label} has no rows." for label, run in runs.items() if not run.rows]
    notices += [
        f"The machine was busy during {label}: {run.context['sluice.busy']}."
        for label, run in runs.items()
        if "sluice.busy" in run.context
    ]
    if failed := sum(entry.row.error is not None for entry in entries):
        notices.append(f"{counted(failed, 'row')} failed; the tables give the errors.")
    if left_out := len(planned) - len(charts):
        notices.append(f"{counted(left_out, 'figure')} left out; the tables hold every row.")

    files: dict[str, bytes] = {}
    pictures = []
    for chart in charts:
        stem = _free_stem(chart, files)
        formats = render(partial(figure_of, chart))
        files.update({f"{stem}.{extension}": data for extension, data in formats.items()})
        pictures.append(Picture(chart.topic, f"{chart.title}. {caption(chart)}", formats["svg"]))
    tables = suite_tables(entries)
    files["results.csv"] = csv_table(entries).encode()
    files["results.tex"] = latex_tables(tables).encode()
    files["index.html"] = page(runs, pictures, tables, notices).encode()
    store(folder, files)
    return [*notices, f"wrote {folder / 'index.html'}, with {counted(len(charts), 'figure')}"]


def _free_stem(chart: Chart, files: dict[str, bytes]) -> str:
    words = (re.sub("[^A-Za-z0-9]", "", word)[:LONGEST_WORD] for word in chart.words)
    # In lower case, for the file systems that ignore it.
    stem = "-".join([chart.topic, *filter(None, words)]).lower()
    candidates = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in candidates if f"{name}.svg" not in files)
