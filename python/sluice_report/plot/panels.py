"""Draws one panel as curves, bars, a heat map or percentiles."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import offset_copy

from ..text import number_text, value_text
from .ceilings import is_bounded
from .charts import NARROW, Chart, Form, Panel, Series
from .entries import LINEAR_PARTS, position
from .quantities import BANDWIDTH, IOPS, PERCENTILES, Estimate, Quantity
from .styles import FAINT, GREY, literal, styles_of

LABEL_WIDTH = 52
MOST_TICKS = 6
# A ceiling is drawn only up to this multiple of the longest bar. Beyond that, the bars would be too
# short to compare.
FARTHEST_CEILING = 5
CEILING_DASHES = [(5, 2), (1, 1.5), (5, 1.5, 1, 1.5), (10, 2)]
PERCENTILE_MARKERS = "osD"


def is_narrow(chart: Chart) -> bool:
    width = chart.options.width
    return width is not None and width / columns_of(chart) < NARROW


def columns_of(chart: Chart) -> int:
    count = len(chart.panels)
    usual = 3 if chart.form is Form.CURVES and count in (3, 5, 6) else min(count, 2)
    width = chart.options.width
    return usual if width is None else max(min(usual, int(width // 3.3)), 1)


def label_width(chart: Chart) -> int:
    return 28 if is_narrow(chart) and chart.form is not Form.CURVES else LABEL_WIDTH


def legend_columns(chart: Chart) -> int:
    return 2 if len(chart.panels) == 1 and not is_narrow(chart) else 1


def draw_curves(axes: Any, chart: Chart, panel: Panel) -> None:
    legend = []
    for number, series in enumerate(panel.ceilings):
        style = _ceiling_style(number)
        if len(series.entries) > 1:
            line = _curve(axes, chart, series, **style)
        else:
            line = axes.axhline(_estimates(BANDWIDTH, series)[0].median, **style)
        legend.append((line, series.label))
    for series, each in zip(panel.series, styles_of(panel.series)):
        line = _curve(
            axes,
            chart,
            series,
            color=each.colour,
            linestyle=(0, each.dashes),
            marker=each.marker,
            # `auto` often takes a named path's route, and must still show from under its curve.
            markersize=6 if series.entries[0].part("path") == "auto" else 4,
            markerfacecolor="white" if each.is_marked else each.colour,
        )
        legend.append((line, series.label))

    places = _places(chart)
    most_ticks = MOST_TICKS + (4 if legend_columns(chart) > 1 else 0)
    # A sweep of sizes cannot be read on a linear axis, so `--log y` leaves this axis as it is.
    log = chart.options.log
    is_log = "x" in log or (log != "none" and chart.axis not in LINEAR_PARTS)
    if not is_log or places[0] == 0:
        ticks = _ticks(places, most_ticks + 2, float)
    else:
        axes.set_xscale("log", base=2)
        axes.set_xlim(places[0] / 1.25, places[-1] * 1.25)
        ticks = _ticks(places, most_ticks, math.log2)
    axes.set_xticks([float(tick) for tick in ticks], [value_text(chart.axis, t) for t in ticks])
    axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    _name_axes(axes, chart, chart.axis, chart.quantity.unit)
    if chart.quantity.is_relative:
        axes.axhline(1, **_ceiling_style(0))
    axes.grid(True)
    _legend(axes, legend, columns=legend_columns(chart), is_centred=True)


def draw_heat(axes: Any, chart: Chart, panel: Panel) -> None:
    """Each cell shows its number, so that no meaning is conveyed by colour alone."""
    places = _places(chart)
    highest = max(_medians(chart))
    grid = [[math.nan] * len(places) for _ in panel.series]
    for line, series in enumerate(panel.series):
        for entry, estimate in zip(series.entries, _estimates(chart.quantity, series)):
            column = places.index(position(entry, chart.axis))
            grid[line][column] = estimate.median
            colour = "black" if estimate.median > 0.55 * highest else "white"
            text = chart.quantity.text(estimate.median)
            axes.text(column, line, text, ha="center", va="center", color=colour, fontsize=6.5)
    edges = [[at - 0.5 for at in range(count + 1)] for count in (len(places), len(grid))]
    axes.pcolormesh(*edges, grid, cmap="viridis", vmin=0, vmax=highest, ec="white", linewidth=0.5)
    axes.set_xticks(range(len(places)), [value_text(chart.axis, place) for place in places])
    _label_rows(axes, chart, panel, chart.axis)
    axes.grid(False)


def draw_bars(axes: Any, chart: Chart, panel: Panel) -> None:
    for place, (series, style) in enumerate(zip(panel.series, styles_of(panel.series))):
        (estimate,) = _estimates(chart.quantity, series)
        hatch = {"facecolor": "white", "hatch": "//////"} if style.is_marked else {}
        keywords = {"facecolor": style.colour, "edgecolor": style.colour, **hatch}
        axes.barh(place, estimate.median, height=0.66, **keywords)
        if estimate.interval:
            axes.plot(estimate.interval, [place] * 2, color="black", marker="|", linewidth=0.8)
        axes.annotate(
            chart.quantity.text(estimate.median),
            (estimate.interval[1] if estimate.interval else estimate.median, place),
            xytext=(4, 0),
            textcoords="offset points",
            va="center",
            fontsize=7,
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.5},
        )
    legend = []
    for number, series in enumerate(panel.ceilings):
        (estimate,) = _estimates(BANDWIDTH, series)
        label = f"{series.label}: {number_text(estimate.median)} GB/s"
        if estimate.median <= FARTHEST_CEILING * max(_medians(chart)):
            run = series.entries[0].run_label
            places = [
                place
                for place, bar in enumerate(each.entries[0] for each in panel.series)
                if bar.run_label == run and is_bounded(bar)
            ]
            # Draw the ceiling as one line, with gaps beside the bars that it does not bound.
            heights = [place + step for place in places for step in (-0.5, 0.5, math.nan)]
            (line,) = axes.plot([estimate.median] * len(heights), heights, **_ceiling_style(number))
            legend.append((line, label))
        else:
            legend.append((axes.plot([], [], linestyle="none")[0], f"{label}, off the scale"))
    if chart.quantity.is_relative:
        axes.axvline(1, **_ceiling_style(0))
    _label_rows(axes, chart, panel, chart.quantity.unit)
    _legend(axes, legend, columns=1)


def draw_percentiles(axes: Any, chart: Chart, panel: Panel) -> None:
    legend = {}
    for place, (series, style) in enumerate(zip(panel.series, styles_of(panel.series))):
        axes.axhline(place, color=FAINT, linewidth=0.6, zorder=0)
        for step, (quantity, marker) in enumerate(zip(PERCENTILES, PERCENTILE_MARKERS), -1):
            # Offset the percentiles, so that equal values and their intervals do not hide each
            # other.
            height = place + 0.2 * step
            for estimate in _estimates(quantity, series):
                if estimate.interval:
                    axes.plot(
                        estimate.interval, [height] * 2, color=GREY, marker="|", linewidth=0.7
                    )
                keywords = {"marker": marker, "linestyle": "none"}
                fill = "white" if style.is_marked else style.colour
                axes.plot(
                    estimate.median, height, color=style.colour, markerfacecolor=fill, **keywords
                )
                (legend[quantity.title],) = axes.plot([], [], color="black", **keywords)
    _label_rows(axes, chart, panel, "µs")
    _legend(axes, [(line, title) for title, line in legend.items()], columns=3)


def scale_values(axes: Any, chart: Chart, along: str) -> None:
    """Scales the shared value axis, "x" or "y". Call it once all panels are drawn."""
    axis = getattr(axes, f"{along}axis")
    values = _medians(chart)
    for value in _extremes(chart):
        axes.update_datalim([(value, value)], updatex=along == "x", updatey=along == "y")
    axes.autoscale_view()
    decades = math.log10(max(values) / min(values)) if min(values) > 0 else 0
    # Bar lengths, and fractions of the ceiling, can be read only on an axis that starts at zero.
    suits_log = decades > 1 and chart.form is not Form.BARS and chart.quantity.key != BANDWIDTH.key
    if max(values) > 0 and (along in chart.options.log if chart.options.log else suits_log):
        axes.set(**{f"{along}scale": "log"})
        for each in axes.figure.axes:
            each.margins(**{along: 0.15 if chart.form is Form.BARS else 0.06})
        axis.set_major_locator(LogLocator(subs=(1,) if decades > 2 else (1, 2, 5), numticks=12))
        axis.set_minor_formatter(NullFormatter())
    else:
        farthest = max(getattr(each.dataLim, f"{along}max") for each in axes.figure.axes)
        room = 1.16 if chart.form is Form.BARS else 1.06
        axes.set(**{f"{along}lim": (0, room * farthest or 1)})
    plain = FuncFormatter(lambda value, _: f"{value:,.10g}")
    axis.set_major_formatter(EngFormatter() if chart.quantity is IOPS else plain)


def _places(chart: Chart) -> list[int]:
    return sorted({position(entry, chart.axis) for entry in chart.entries})


def _medians(chart: Chart) -> list[float]:
    return [estimate.median for estimate in _all_estimates(chart)]


def _extremes(chart: Chart) -> list[float]:
    """The lowest and highest value in all panels, including those in other figures."""
    values = [end for each in _all_estimates(chart) for end in each.interval or [each.median]]
    reach = FARTHEST_CEILING * max(_medians(chart)) if chart.form is Form.BARS else math.inf
    ceilings = [series for panel in chart.all_panels for series in panel.ceilings]
    values += [
        e.median for each in ceilings for e in _estimates(BANDWIDTH, each) if e.median <= reach
    ]
    return [min(values), max(values)]


def _all_estimates(chart: Chart) -> list[Estimate]:
    return [
        estimate
        for panel in chart.all_panels
        for series in panel.series
        for quantity in (PERCENTILES if chart.form is Form.PERCENTILES else (chart.quantity,))
        for estimate in _estimates(quantity, series)
    ]


def _estimates(quantity: Quantity, series: Series) -> list[Estimate]:
    found = (quantity.estimate(entry.row) for entry in series.entries)
    return [estimate for estimate in found if estimate is not None]


def _curve(axes: Any, chart: Chart, series: Series, **keywords: Any) -> Any:
    places = [float(position(entry, chart.axis)) for entry in series.entries]
    estimates = _estimates(chart.quantity, series)
    if any(estimate.interval for estimate in estimates):
        lows, highs = zip(*(estimate.interval or (math.nan, math.nan) for estimate in estimates))
        axes.fill_between(places, lows, highs, color=keywords["color"], alpha=0.15, linewidth=0)
    return axes.plot(places, [estimate.median for estimate in estimates], **keywords)[0]


def _ceiling_style(number: int) -> dict[str, Any]:
    dashes = CEILING_DASHES[number % len(CEILING_DASHES)]
    return {"color": "black", "linestyle": (0, dashes), "linewidth": 1.1, "zorder": 2.5}


def _name_axes(axes: Any, chart: Chart, across: str, upward: str) -> None:
    xlabel, ylabel = chart.options.xlabel, chart.options.ylabel
    axes.set_xlabel(literal(across if xlabel is None else xlabel, LABEL_WIDTH))
    axes.set_ylabel(literal(upward if ylabel is None else ylabel, 32))


def _ticks(places: list[int], most: int, scale: Callable[[int], float]) -> list[int]:
    """The places that lie far enough apart on an axis of this scale to be labelled."""
    least_gap = (scale(places[-1]) - scale(places[0])) / most
    chosen = places[:1]
    for place in places[1:]:
        if scale(place) - scale(chosen[-1]) >= least_gap:
            chosen.append(place)
    return chosen


def _label_rows(axes: Any, chart: Chart, panel: Panel, unit: str) -> None:
    labels = [literal(series.label, label_width(chart)) for series in panel.series]
    axes.set_yticks(range(len(labels)), labels, fontsize=7.5)
    axes.set_ylim(max(len(each.series) for each in chart.panels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    _name_axes(axes, chart, unit, "")
    axes.grid(True, axis="x")


def _legend(
    axes: Any, items: list[tuple[Any, str]], columns: int, is_centred: bool = False
) -> None:
    """Draws the legend. Under bars with long labels, a centred one could overflow the figure."""
    if not items:
        return
    # A fixed distance under the axis, whatever the panel's height.
    legend = axes.legend(
        [line for line, _ in items],
        ["-"] * len(items),
        loc="upper center" if is_centred else "upper right",
        bbox_to_anchor=(0.5 if is_centred else 1, 0),
        bbox_transform=offset_copy(axes.transAxes, axes.figure, y=-30, units="points"),
        borderaxespad=0,
        handlelength=3,
        ncol=columns,
    )
    # Set the labels afterwards, since matplotlib drops a label that begins with an underscore.
    for text, (_, label) in zip(legend.get_texts(), items):
        text.set_text(literal(label, LABEL_WIDTH))
