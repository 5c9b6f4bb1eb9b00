"""Makes all the files of a report."""

from __future__ import annotations

from functools import partial

from ..plot_options import PlotOptions
from ..results import Run
from ..text import counted
from .caption import caption
from .charts import plan_charts
from .csv_table import csv_table
from .drawing import figure_of, glyph_notices, render
from .entries import chosen_entries, entries_of, grouped, label_runs
from .folder import free_stem, prepare_folder, store
from .latex import latex_notices, latex_tables
from .methods import Baselines
from .page import Picture, page
from .pivots import pivot_tables
from .summary import summary_table
from .tables import suite_tables

# The limit per topic, suite and cache state. Without it, a full sweep would take hours to draw.
MOST_CHARTS = 12


def write_report(results: list[Run], out: str, options: PlotOptions) -> list[str]:
    """Writes the report to the folder `out`, and returns the messages for the user."""
    folder = prepare_folder(out)
    runs = label_runs(results, options.labels)
    entries = entries_of(runs)
    chosen = chosen_entries(entries, options.rows)
    baselines = Baselines(entries, options.normalize, options.axes) if options.normalize else None
    planned = plan_charts(entries, chosen, options, baselines)
    kinds = grouped(planned, lambda chart: (chart.topic, *chart.words[:2]))
    charts = [chart for kind in kinds.values() for chart in kind[:MOST_CHARTS]]

    notices = [f"{label} has no rows." for label, run in runs.items() if not run.rows]
    notices += [
        f"The machine was busy during the run {label!r}: {run.context['sluice.busy']}."
        for label, run in runs.items()
        if "sluice.busy" in run.context
    ]
    if failed := sum(entry.row.error is not None for entry in entries):
        notices.append(f"{counted(failed, 'row')} failed; the tables give the errors.")
    if left_out := len(planned) - len(charts):
        notices.append(f"{counted(left_out, 'figure')} left out; the tables hold every row.")
    drawn = {entry for chart in planned for entry in chart.entries}
    if lacking := sum(e not in drawn and not e.is_ceiling and e.row.error is None for e in chosen):
        notices.append(f"{counted(lacking, 'row')} not drawn, for want of the axis or a baseline.")
    latex = latex_tables(pivot_tables(chosen, options, baselines), folder.resolve().name)
    notices += glyph_notices(options, runs) + latex_notices(latex)

    files: dict[str, bytes] = {}
    pictures = []
    for chart in charts:
        stem = free_stem([chart.topic, *chart.words], files)
        files |= render(stem, partial(figure_of, chart))
        description = f"{chart.title}. {caption(chart)}"
        pictures.append(Picture(chart.topic, stem, description, files[f"{stem}.svg"]))
    summary = summary_table(entries, chosen)
    files["results.csv"] = csv_table(entries).encode()
    files["results.tex"] = latex.encode()
    files["index.html"] = page(runs, summary, pictures, suite_tables(entries), notices).encode()
    store(folder, files)
    return [*notices, f"wrote {folder / 'index.html'}, with {counted(len(charts), 'figure')}"]
