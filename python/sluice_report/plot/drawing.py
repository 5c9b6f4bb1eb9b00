"""Lays a chart's panels out, and renders it in each format."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font

from ..errors import InputError
from ..plot_options import PlotOptions
from ..text import printable
from .caption import caption
from .charts import Chart, Form, Panel
from .panels import (
    columns_of,
    draw_bars,
    draw_curves,
    draw_heat,
    draw_percentiles,
    is_narrow,
    label_width,
    legend_columns,
    scale_values,
)
from .styles import GREY, SETTINGS, literal

PAINTERS = {
    Form.CURVES: draw_curves,
    Form.BARS: draw_bars,
    Form.HEAT: draw_heat,
    Form.PERCENTILES: draw_percentiles,
}
# Without dates, the same results produce identical files.
METADATA = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}

# In inches. One panel fills the text width of a two-column paper.
PAGE_WIDTH = 7.0
LINE = 0.15
CAPTION_CHARACTERS_PER_INCH = 18
TITLE_CHARACTERS_PER_INCH = 11.5


def render(stem: str, make_figure: Callable[[], Any]) -> dict[str, bytes]:
    """Returns the figure in each format, by file name."""
    files = {}
    # Start from matplotlib's defaults, since a user's settings could send the labels through TeX.
    with style.context(["default", SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        warnings.filterwarnings("error", "Tight layout not applied")
        try:
            figure = make_figure()
        except UserWarning:
            raise InputError(
                "a figure's texts leave no room for its data; raise --width or --height, "
                "or choose fewer --rows"
            ) from None
        for extension, metadata in METADATA.items():
            buffer = io.BytesIO()
            figure.savefig(buffer, format=extension, metadata=metadata)
            files[f"{stem}.{extension}"] = buffer.getvalue()
    return files


def glyph_notices(options: PlotOptions, run_labels: Iterable[str]) -> list[str]:
    texts = (options.title, options.caption, options.xlabel, options.ylabel, *run_labels)
    known = get_font(findfont("DejaVu Sans")).get_charmap()
    lacking = {each for text in texts for each in printable(text or "") if ord(each) not in known}
    letters = "".join(sorted(lacking))
    return [f"The font lacks {letters}, so PDF and PNG figures show boxes."] if lacking else []


def titled_figure(
    options: PlotOptions, title: str, note: str, width: float, body: float
) -> tuple[Any, float]:
    """Creates a figure with a title and a caption (`note`), unless the user has given others.

    Also returns the fraction of the figure's height that the caption takes.
    """
    note = note if options.caption is None else options.caption
    note = literal(note, int(width * CAPTION_CHARACTERS_PER_INCH))
    title = title if options.title is None else options.title
    title = literal(title, min(int(width * TITLE_CHARACTERS_PER_INCH), 80))
    foot = LINE * _lines(note) + 0.05 if note else 0
    height = options.height or body + (0.13 + 0.17 * _lines(title) if title else 0) + foot
    figure = Figure(figsize=(width, height))
    if title:
        figure.suptitle(title, x=0.01, y=1 - 0.08 / height, ha="left", weight="bold")
    figure.text(0.01, 0.06 / height, note, fontsize=6.8, color=GREY, va="bottom")
    return figure, foot / height


def figure_of(chart: Chart) -> Any:
    count = len(chart.panels)
    is_curves = chart.form is Form.CURVES
    columns = columns_of(chart)
    rows = -(-count // columns)
    options = chart.options
    width = options.width or (PAGE_WIDTH if count == 1 else columns * (3.9 if is_curves else 5.6))
    body = rows * _panel_height(chart)
    figure, foot = titled_figure(options, chart.title, caption(chart), width, body)
    along = "y" if is_curves else "x"
    first = None
    for number, panel in enumerate(chart.panels, 1):
        axes = figure.add_subplot(rows, columns, number, **{f"share{along}": first})
        first = first or axes
        axes.set_title(_panel_title(chart, panel), loc="left")
        PAINTERS[chart.form](axes, chart, panel)
    if chart.form is not Form.HEAT:
        scale_values(first, chart, along)
    # Lay the figure out once here, instead of once per format.
    figure.tight_layout(pad=0.6, w_pad=2, h_pad=1.5, rect=(0, foot, 1, 1))
    return figure


def _panel_title(chart: Chart, panel: Panel) -> str:
    """If the figure's title is turned off, a single panel's title keeps only its marks."""
    is_bare = chart.options.title == "" and len(chart.all_panels) == 1
    words = ["" if is_bare else panel.title, *(f"[{mark}]" for mark in panel.marks)]
    return literal(" ".join(filter(None, words)), _title_width(chart))


def _title_width(chart: Chart) -> int:
    if is_narrow(chart):
        return 36 if chart.form is Form.CURVES else 24
    return 56 if len(chart.panels) == 1 else 36


def _panel_height(chart: Chart) -> float:
    title = max(_lines(_panel_title(chart, panel)) for panel in chart.panels)
    labels = [
        [_lines(literal(series.label, label_width(chart))) for series in panel.series]
        for panel in chart.panels
    ]
    ceilings = max(len(panel.ceilings) for panel in chart.panels)
    if chart.form is Form.CURVES:
        legend = max(sum(lines) for lines in labels) + ceilings
        body = (1.6 if is_narrow(chart) else 2.3) + LINE * legend / legend_columns(chart)
    else:
        row = max(0.24, 0.135 * max(max(lines) for lines in labels))
        body = row * max(map(len, labels)) + LINE * max(ceilings, 1)
    return body + LINE * title + 0.7


def _lines(text: str) -> int:
    return text.count("\n") + 1
