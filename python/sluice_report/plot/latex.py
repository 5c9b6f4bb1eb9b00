"""Formats tables as LaTeX files to include. They need no package, and are all ASCII."""

from __future__ import annotations

import re
import unicodedata

from ..text import printable, slugs
from .entries import batches
from .tables import Table

ROWS_ON_A_PAGE = 30
# In characters: the width of one column of a two-column paper, the width of the page, and the gap
# between two cells.
COLUMN_LETTERS, PAGE_LETTERS, GAP = 52, 106, 2
NARROWEST_NAMES = 20
# LaTeX can hold only a limited number of unplaced floats.
MOST_WAITING = 12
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
    # After a line break, LaTeX would read these two as arguments of the break.
    "[": "{[}",
    "*": "{*}",
    "µ": r"$\mu$",
    "–": "--",
    "→": r"$\to$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    **{
        letter: rf"{{\{command}}}"
        for letter, command in zip("ßæÆœŒøØłŁı", "ss ae AE oe OE o O l L i".split())
    },
}
# LaTeX's command for each combining accent of Unicode.
ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc")
)


def latex_tables(tables: list[Table], folder: str) -> str:
    """Formats `tables`, whose first column must hold names.

    Each label contains the folder's name and the table's key, so that one paper can include several
    reports.
    """
    floats: dict[str, str] = {}
    for table in tables:
        for rows in batches(table.rows, ROWS_ON_A_PAGE):
            label = next(name for name in slugs([folder, *table.key.split()]) if name not in floats)
            is_due = len(floats) % MOST_WAITING == MOST_WAITING - 1
            floats[label] = _float(table, rows, label) + ("\\clearpage\n" if is_due else "")
    return "\n".join(floats.values())


def latex_notices(latex: str) -> list[str]:
    codes = ", ".join(sorted(set(re.findall(r"\(U\+[0-9A-F]+\)", latex))))
    return [f"The LaTeX has {codes} in place of letters that need a package."] if codes else []


def _float(table: Table, rows: list[list[str]], label: str) -> str:
    names, *others = (max(map(len, column)) + GAP for column in zip(table.headings, *rows))
    is_narrow = min(names, 2 * NARROWEST_NAMES) + sum(others) <= COLUMN_LETTERS
    room = max((COLUMN_LETTERS if is_narrow else PAGE_LETTERS) - sum(others), NARROWEST_NAMES)
    # A letter is about half an em wide.
    first = "l" if names <= room else f"p{{{room // 2 - 1}em}}"
    kind = "table" if is_narrow else "table*"
    lines = [
        rf"\begin{{{kind}}}",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{_escaped(table.title)}}}",
        rf"\label{{tab:{label}}}",
        r"\smallskip",
        rf"\begin{{tabular}}{{{first}{'r' * len(others)}}}",
        r"\hline",
        _line(table.headings, first),
        r"\hline",
        *(_line(row, first) for row in rows),
        r"\hline",
        r"\end{tabular}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def _line(cells: list[str], first_column: str) -> str:
    ragged = "" if first_column == "l" else r"\rightskip=0pt plus 8em \hangindent=1em "
    return ragged + " & ".join(map(_escaped, cells)) + r" \\"


def _escaped(text: str) -> str:
    # Two hyphens would join into a dash.
    pieces = re.split("(?<=-)(?=-)", unicodedata.normalize("NFC", printable(text)))
    return "{}".join("".join(map(_character, piece)) for piece in pieces)


def _character(each: str) -> str:
    letter, *accents = list(unicodedata.normalize("NFD", each))
    if letter.isascii() and len(accents) == 1 and accents[0] in ACCENTS:
        return rf"\{ACCENTS[accents[0]]}{{{letter}}}"
    return REPLACEMENTS.get(each, each if each.isascii() else f"(U+{ord(each):04X})")
