"""The note under a figure: what its marks mean, and how its values were found."""

from __future__ import annotations

from ..text import counted
from .charts import Chart, Form
from .entries import CACHE_UNPROVEN, INCOMPLETE, VIRTUAL_DISK
from .quantities import FEWEST_FOR_INTERVAL, confidence

MEANINGS = {
    "emulated": "Emulated: a software controller answered, not a drive.",
    "compatibility mode": "Compatibility mode: cuFile or hipFile went through host memory.",
    "route unknown": "Route unknown: cuFile or hipFile did not tell whether it read directly.",
    "O_DIRECT unproven": "O_DIRECT unproven: the file system may have served it from a cache.",
    CACHE_UNPROVEN: "Cache unproven: nothing showed whether the data was cached.",
    VIRTUAL_DISK: "Virtual disk: not a drive's figures.",
    INCOMPLETE: "Incomplete run: it ended before its last row.",
}


def caption(chart: Chart) -> str:
    entries = [
        entry for panel in chart.panels for series in panel.series for entry in series.entries
    ]
    counts = sorted({entry.row.repetitions for entry in entries})
    levels = sorted(filter(None, (confidence(entry.row) for entry in entries)))
    if counts == [1]:
        text = "One repetition each, so no intervals."
    else:
        span = str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
        text = f"Medians of {span} repetitions"
        if chart.form is Form.HEAT:
            text += "."
        elif levels:
            shape = "bands" if chart.form is Form.CURVES else "whiskers"
            least = "" if levels[0] == levels[-1] else "at least "
            text += f"; {shape} are {least}{levels[0]:.0%} confidence intervals."
        elif counts[-1] < FEWEST_FOR_INTERVAL:
            text += f"; intervals need {FEWEST_FOR_INTERVAL}."
        else:
            text += "; no intervals, since only aggregates were kept."
    marks = {mark for entry in entries for mark in entry.route_marks + entry.run_marks}
    sentences = [text, *(meaning for mark, meaning in MEANINGS.items() if mark in marks)]
    if chart.form is Form.HEAT:
        # No axis names it, and a title of the user's may not.
        sentences.insert(0, f"Cells are in {chart.quantity.unit}.")
    if chart.failed_rows:
        sentences.append(f"Not drawn: {counted(chart.failed_rows, 'failed row')}.")
    return " ".join(sentences)
