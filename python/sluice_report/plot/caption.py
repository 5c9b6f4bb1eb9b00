"""The caption under a figure: what its marks mean, and how its values were computed."""

from __future__ import annotations

from ..text import counted
from .charts import Chart, Form
from .entries import BUSY, CACHE_UNPROVEN, INCOMPLETE, VIRTUAL_DISK, Entry
from .quantities import FEWEST_FOR_INTERVAL, confidence

MEANINGS = {
    "emulated": "Emulated: a software controller answered, not a drive.",
    "compatibility mode": "Compatibility mode: cuFile or hipFile went through host memory.",
    "route unknown": "Route unknown: cuFile or hipFile did not tell whether it read directly.",
    "O_DIRECT unproven": "O_DIRECT unproven: the file system may have served it from a cache.",
    CACHE_UNPROVEN: "Cache unproven: nothing showed whether the data was cached.",
    VIRTUAL_DISK: "Virtual disk: not a drive's figures.",
    BUSY: "Busy machine: other programs took CPU time during the run.",
    INCOMPLETE: "Incomplete run: it ended before its last row.",
}


def caption(chart: Chart) -> str:
    shape = {Form.HEAT: None, Form.CURVES: "bands are"}.get(chart.form, "whiskers are")
    sentences = [repetitions_note(chart.entries, shape), *marks_note(chart.entries)]
    if chart.form is Form.HEAT:
        # No axis of a heat map names the unit, and a title that the user gave may not either.
        sentences.insert(0, f"Cells are in {chart.quantity.unit}.")
    if chart.failed_rows:
        sentences.append(f"Not drawn: {counted(chart.failed_rows, 'failed row')}.")
    return " ".join(sentences)


def repetitions_note(entries: list[Entry], lead: str | None, tail: str = "") -> str:
    """A sentence on the repetitions and the confidence intervals.

    `lead` and `tail` go before and after the words about the intervals. If `lead` is None, the
    intervals are not mentioned.
    """
    counts = sorted({entry.row.repetitions for entry in entries})
    levels = sorted(filter(None, (confidence(entry.row) for entry in entries)))
    if counts == [1]:
        return "One repetition each, so no intervals."
    span = str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
    text = f"Medians of {span} repetitions"
    if lead is None:
        return f"{text}."
    if levels:
        least = "" if levels[0] == levels[-1] else "at least "
        if len(levels) < len(entries):
            tail += f", where {FEWEST_FOR_INTERVAL} or more repetitions were kept"
        return f"{text}; {lead} {least}{levels[0]:.0%} confidence intervals{tail}."
    if counts[-1] < FEWEST_FOR_INTERVAL:
        return f"{text}; intervals need {FEWEST_FOR_INTERVAL}."
    return f"{text}; no intervals, since only aggregates were kept."


def marks_note(entries: list[Entry]) -> list[str]:
    marks = {mark for entry in entries for mark in entry.route_marks + entry.run_marks}
    return [meaning for mark, meaning in MEANINGS.items() if mark in marks]
