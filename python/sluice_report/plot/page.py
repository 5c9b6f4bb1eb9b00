"""The HTML page. It has no script, and loads nothing."""

from __future__ import annotations

import base64
import html
import math
from dataclasses import dataclass

from ..results import Run
from ..text import counted, printable
from .entries import grouped
from .tables import Table

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1a1a1a; background: white;
       max-width: 72rem; margin: 2rem auto; padding: 0 1rem; }
h2 { border-bottom: 1px solid #ccc; margin-top: 2.2rem; }
nav a { margin-right: 1rem; color: #0072B2; }
img { display: block; max-width: 100%; height: auto; zoom: 1.25; }
figure { margin: 1.5rem 0; }
figcaption { color: #555; font: 12px ui-monospace, monospace; }
summary { cursor: pointer; font-weight: 600; margin: .6rem 0; }
details { overflow-x: auto; }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }
th, td { padding: .15rem .6rem; text-align: left; vertical-align: top; }
td { overflow-wrap: break-word; max-width: 44rem; }
th { border-bottom: 1px solid #888; }
tbody tr:nth-child(even) { background: #f4f4f4; }
.number { text-align: right; white-space: nowrap; }
.notice { border-left: 4px solid #D55E00; padding-left: .7rem; }
"""
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
SECTIONS = {
    "time": "Time",
    "bandwidth": "Bandwidth",
    "scaling": "Scaling",
    "heat": "Heat maps",
    "latency": "Latency",
    "iops": "IOPS",
    "solve": "Time to solution",
    "registration": "Registration",
    "cpu": "CPU cost",
}
HEADLINE_FACTS = ("sluice.cpu", "sluice.gpu", "sluice.commit", "date")
MOST_OPEN_ROWS = 40


@dataclass
class Picture:
    topic: str
    # The name of the picture's files, without the extension.
    stem: str
    description: str
    svg: bytes


def page(
    runs: dict[str, Run],
    summary: Table | None,
    pictures: list[Picture],
    tables: list[Table],
    notices: list[str],
) -> str:
    by_topic = grouped(pictures, lambda picture: picture.topic)
    sections = {"Summary": [_details(summary, math.inf)] if summary else []}
    sections |= {
        title: [_image(picture) for picture in by_topic[topic]]
        for topic, title in SECTIONS.items()
        if topic in by_topic
    }
    legend = "<p>Medians of n repetitions, with confidence intervals in brackets.</p>"
    sections["Tables"] = [legend, *map(_details, tables)] if tables else []
    sections["Unavailable"] = [_details(table) for table in _omissions(runs)]
    sections["Machine and build"] = [_details(_context(runs))]
    filled = [(title, body) for title, body in sections.items() if body]
    links = (f'<a href="#s{number}">{title}</a>' for number, (title, _) in enumerate(filled))
    lines = [
        "<!DOCTYPE html>",
        '<html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
        f"<title>Sluice report</title><style>{STYLE}</style></head><body>",
        "<h1>Sluice report</h1>",
        *(_headline(label, run) for label, run in runs.items()),
        *(f'<p class="notice">{_escaped(notice)}</p>' for notice in notices),
        f"<nav>{' '.join(links)}</nav>",
    ]
    for number, (title, body) in enumerate(filled):
        lines += [f'<h2 id="s{number}">{title}</h2>', *body]
    return "\n".join([*lines, "</body></html>", ""])


def _headline(label: str, run: Run) -> str:
    facts = [run.context[key] for key in HEADLINE_FACTS if run.context.get(key, "none") != "none"]
    summary = " · ".join([counted(len(run.rows), "row"), *facts])
    return f"<p><b>{_escaped(label)}</b>: {_escaped(summary)}</p>"


def _image(picture: Picture) -> str:
    source = "data:image/svg+xml;base64," + base64.b64encode(picture.svg).decode()
    image = f'<img alt="{_escaped(picture.description)}" src="{source}">'
    return f"<figure>{image}<figcaption>{picture.stem}.pdf</figcaption></figure>"


def _omissions(runs: dict[str, Run]) -> list[Table]:
    return [
        Table(label, ["name", "reason"], [[each.name, each.reason] for each in run.unavailable])
        for label, run in runs.items()
        if run.unavailable
    ]


def _context(runs: dict[str, Run]) -> Table:
    keys = sorted({key for run in runs.values() for key in run.context})
    rows = [[key, *(run.context.get(key, "") for run in runs.values())] for key in keys]
    return Table("context", ["key", *runs], rows)


def _details(table: Table, most_open: float = MOST_OPEN_ROWS) -> str:
    def line(tag: str, cells: list[str]) -> str:
        kinds = (' class="number"' if i in table.numeric else "" for i in range(len(cells)))
        return "".join(f"<{tag}{kind}>{_escaped(cell)}</{tag}>" for kind, cell in zip(kinds, cells))

    return "\n".join(
        [
            "<details open>" if len(table.rows) <= most_open else "<details>",
            f"<summary>{_escaped(table.title)} ({counted(len(table.rows), 'row')})</summary>",
            f"<table><thead><tr>{line('th', table.headings)}</tr></thead><tbody>",
            *(f"<tr>{line('td', cells)}</tr>" for cells in table.rows),
            "</tbody></table></details>",
        ]
    )


def _escaped(text: str) -> str:
    return html.escape(printable(text))
