"""Writes the portability results as text, CSV, LaTeX and figures."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ..errors import InputError
from ..plot.caption import marks_note
from ..plot.csv_table import csv_text
from ..plot.drawing import glyph_notices, render
from ..plot.entries import chosen_entries, column_marks, entries_of, label_runs, marked
from ..plot.folder import free_stem, prepare_folder, store
from ..plot.latex import latex_notices, latex_tables
from ..plot.methods import rate_of
from ..plot.tables import Table
from ..plot_options import PlotOptions
from ..results import Run
from ..text import counted, printable, routes_text, value_text
from .cascade import cascade_figure
from .metric import BASES, MEASURED, Cell, Problem, problems_of

MOST_DRAWN = 12
CSV_HEADINGS = """problem path platform state reason name route marks figure rate
efficiency_ceiling efficiency_best portability_ceiling portability_best""".split()


def write_portability(
    runs: list[Run], out: str | None, options: PlotOptions
) -> tuple[str, list[str]]:
    """Returns the tables as text, and the other messages for the user."""
    labelled = label_runs(runs, options.labels)
    entries = entries_of(labelled)
    compared = [entry for entry in chosen_entries(entries, options.rows) if not entry.is_ceiling]
    if missing := labelled.keys() - {entry.run_label for entry in compared}:
        raise InputError(f"the results share no row: {min(missing)} has none that could be rated")
    problems, others = problems_of(entries, compared)
    tables = [_table(problem, basis) for problem in problems for basis in problem.bases]
    notices = [f"{counted(others, 'job')} left out, which some platform did not run"] * (others > 0)
    if out is not None:
        folder = prepare_folder(out)
        latex = latex_tables(tables, folder.resolve().name)
        files = {
            "portability.csv": csv_text([CSV_HEADINGS, *_csv_lines(problems)]).encode(),
            "portability.tex": latex.encode(),
        }
        for problem in problems[:MOST_DRAWN]:
            for basis in problem.bases:
                stem = free_stem(["cascade", basis, *_words(problem)], files)
                files |= render(stem, partial(cascade_figure, problem, basis, options))
        store(folder, files)
        notices += glyph_notices(options, labelled) + latex_notices(latex)
        if len(problems) > MOST_DRAWN:
            notices.append(f"only the first {MOST_DRAWN} jobs are drawn; --rows chooses others")
        notices.append(f"wrote portability.csv, portability.tex and the cascade plots to {folder}")
    return "\n\n".join(map(_text, tables)), notices


def _words(problem: Problem) -> list[str]:
    return [value_text(key, value) for key, value in problem.parts.items()][:6]


def _table(problem: Problem, basis: str) -> Table:
    rows = [
        [
            method.label,
            *(_cell(each, basis) for each in method.cells),
            _percent(method.portability(basis)),
        ]
        for method in problem.methods
    ]
    title = (
        f"Efficiency against {BASES[basis]} in percent, and Pennycook's performance portability "
        f"(PP): {problem.title}."
    )
    notes = marks_note([entry for method in problem.methods for entry in method.entries])
    columns = zip(*(method.cells for method in problem.methods))
    marks = column_marks([[cell.entry for cell in cells if cell.entry] for cells in columns])
    headings = ["path", *map(marked, problem.platforms, marks), "PP"]
    key = " ".join(["pp", basis, *_words(problem)])
    return Table(" ".join([title, *notes]), headings, rows, range(1, len(headings)), key)


def _cell(cell: Cell, basis: str) -> str:
    return _percent(cell.efficiency.get(basis)) if cell.state == MEASURED else cell.state


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{100 * share:.1f}"


def _text(table: Table) -> str:
    cells = [list(map(printable, line)) for line in (table.headings, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    lines = [
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
        for first, *rest in cells
    ]
    return "\n".join([printable(table.title), *(f"  {line}" for line in lines)])


def _csv_lines(problems: list[Problem]) -> Iterator[list[object]]:
    for problem in problems:
        for method in problem.methods:
            metrics = [
                method.portability(each) if each in problem.bases else None for each in BASES
            ]
            for platform, cell in zip(problem.platforms, method.cells):
                about: list[object] = [None] * 5
                if entry := cell.entry:
                    marks = "; ".join(entry.route_marks + entry.run_marks)
                    row = entry.row
                    about = [row.name, routes_text(row.routes), marks, row.rate, rate_of(entry)]
                shares = [cell.efficiency.get(b) if b in problem.bases else None for b in BASES]
                heading = [problem.title, method.name, platform, cell.state, cell.reason]
                yield [*heading, *about, *shares, *metrics]
