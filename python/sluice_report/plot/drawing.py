"""Lays a chart's panels out, and renders it in each format."""

from __future__ import annotations

import io
import warnings
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

from .caption import caption
from .charts import Chart, Form
from .looks import GREY, SETTINGS, literal
from .panels import LABEL_WIDTH, draw_bars, draw_curves, draw_percentiles, scale_values

PAINTERS = {Form.CURVES: draw_curves, Form.BARS: draw_bars, Form.PERCENTILES: draw_percentiles}
# With no dates, the same results give the same bytes.
METADATA = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}

# In inches. One panel fills the text width of a two-column paper.
PAGE_WIDTH = 7.0
LINE = 0.15
CAPTION_CHARACTERS_PER_INCH = 18


def render(chart: Chart) -> dict[str, bytes]:
    """The figure's bytes, by file extension."""
    files = {}
    # From the defaults, since a user's own settings could send the labels through TeX.
    with style.context(["default", SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = _figure(chart)
        for extension, metadata in METADATA.items():
            buffer = io.BytesIO()
            figure.savefig(buffer, format=extension, metadata=metadata)
            files[extension] = buffer.getvalue()
    return files


def _figure(chart: Chart) -> Any:
    count = len(chart.panels)
    is_curves = chart.form is Form.CURVES
    columns = 3 if is_curves and count in (3, 5, 6) else min(count, 2)
    rows = -(-count // columns)
    width = PAGE_WIDTH if count == 1 else columns * (3.9 if is_curves else 5.6)
    note = literal(caption(chart), int(width * CAPTION_CHARACTERS_PER_INCH))
    foot = LINE * _lines(note) + 0.05
    height = rows * _panel_height(chart) + 0.3 + foot

    figure = Figure(figsize=(width, height))
    figure.suptitle(literal(chart.title, 80), x=0.01, y=1 - 0.08 / height, ha="left", weight="bold")
    figure.text(0.01, 0.06 / height, note, fontsize=6.8, color=GREY, va="bottom")
    along = "y" if is_curves else "x"
    first = None
    for number, panel in enumerate(chart.panels, 1):
        axes = figure.add_subplot(rows, columns, number, **{f"share{along}": first})
        first = first or axes
        title = panel.title + "".join(f" [{mark}]" for mark in panel.marks)
        axes.set_title(literal(title, _title_width(chart)), loc="left")
        PAINTERS[chart.form](axes, chart, panel)
    scale_values(first, chart, along)
    # Once, and not for each format.
    figure.tight_layout(pad=0.6, w_pad=2, h_pad=1.5, rect=(0, foot / height, 1, 1))
    return figure


def _title_width(chart: Chart) -> int:
    return 56 if len(chart.panels) == 1 else 36


def _panel_height(chart: Chart) -> float:
    title = max(_lines(literal(panel.title, _title_width(chart))) for panel in chart.panels)
    labels = [
        [_lines(literal(series.label, LABEL_WIDTH)) for series in panel.series]
        for panel in chart.panels
    ]
    ceilings = max(len(panel.ceilings) for panel in chart.panels)
    if chart.form is Form.CURVES:
        legend = max(sum(lines) for lines in labels) + ceilings
        body = 2.3 + LINE * (legend / 2 if len(chart.panels) == 1 else legend)
    else:
        row = max(0.24, 0.135 * max(max(lines) for lines in labels))
        body = row * max(map(len, labels)) + LINE * max(ceilings, 1)
    return body + LINE * title + 0.7


def _lines(text: str) -> int:
    return text.count("\n") + 1
