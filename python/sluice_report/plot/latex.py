"""The tables as LaTeX to \\input. They need no package, and are all ASCII."""

from __future__ import annotations

import re

from ..text import printable
from .entries import batches
from .tables import Table

ROWS_ON_A_PAGE = 30
LONGEST_UNWRAPPED = 28
REPLACEMENTS = {
    **{special: "\\" + special for special in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    # After the end of a line, these two would be read as its arguments.
    "[": "{[}",
    "*": "{*}",
    "µ": r"$\mu$",
    "–": "--",
}


def latex_tables(tables: list[Table]) -> str:
    head = "% Medians of n repetitions, with confidence intervals in brackets.\n"
    return head + "".join(
        _float(table, rows) for table in tables for rows in batches(table.rows, ROWS_ON_A_PAGE)
    )


def _float(table: Table, rows: list[list[str]]) -> str:
    columns = "".join(_column(i in table.numeric, cells) for i, cells in enumerate(zip(*rows)))
    lines = [
        "",
        r"\begin{table*}",
        r"\centering\scriptsize\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{_escaped(table.title)}}}",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\hline",
        _line(table.headings),
        r"\hline",
        *map(_line, rows),
        r"\hline",
        r"\end{tabular}",
        r"\end{table*}",
        # LaTeX holds only so many tables that wait for a place.
        r"\clearpage" if len(table.rows) > ROWS_ON_A_PAGE else "",
    ]
    return "\n".join(lines).rstrip() + "\n"


def _column(is_numeric: bool, cells: tuple[str, ...]) -> str:
    if is_numeric:
        return "r"
    return "l" if max(map(len, cells)) <= LONGEST_UNWRAPPED else "p{13em}"


def _line(cells: list[str]) -> str:
    texts = (_ragged(cell) if len(cell) > LONGEST_UNWRAPPED else _escaped(cell) for cell in cells)
    return " & ".join(texts) + r" \\"


def _ragged(cell: str) -> str:
    return r"\rightskip=0pt plus 8em " + _escaped(cell)


def _escaped(text: str) -> str:
    # Two hyphens would join into a dash.
    pieces = re.split("(?<=-)(?=-)", printable(text))
    return "{}".join("".join(map(_character, piece)) for piece in pieces)


def _character(each: str) -> str:
    return REPLACEMENTS.get(each, each if each.isascii() else f"(U+{ord(each):04X})")
