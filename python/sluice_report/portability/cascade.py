"""The cascade plot: each method's efficiencies from its best platform to its worst."""

from __future__ import annotations

import string
from typing import Any

from matplotlib.ticker import PercentFormatter

from ..plot.caption import marks_note
from ..plot.drawing import LINE, PAGE_WIDTH, titled_figure
from ..plot.styles import FAINT, Style, literal, styles_for
from ..plot_options import PlotOptions
from .metric import BASES, Method, Problem, pennycook

LABEL_LETTERS_PER_INCH = 6


def cascade_figure(problem: Problem, basis: str, options: PlotOptions) -> Any:
    width = options.width or PAGE_WIDTH
    labels = [
        literal(method.label, int(width * LABEL_LETTERS_PER_INCH)) for method in problem.methods
    ]
    heights = (2.0, (LINE * max(label.count("\n") for label in labels) + 0.2) * len(labels))
    note = _note(problem)
    title = f"Performance portability: {problem.title}"
    figure, foot = titled_figure(options, title, note, width, sum(heights) + 0.55)
    lines, order = figure.subplots(2, sharex=True, gridspec_kw={"height_ratios": heights})
    styles = styles_for(
        [method.path for method in problem.methods], [method.entries for method in problem.methods]
    )
    for place, (method, style) in enumerate(zip(problem.methods, styles)):
        _draw_method(lines, order, place, _ranked(method, basis), style)
    count = len(problem.platforms)
    lines.set_ylim(0, max(1.05, lines.dataLim.ymax * 1.05))
    lines.yaxis.set_major_formatter(PercentFormatter(1))
    usual = f"efficiency against {BASES[basis]}"
    lines.set_ylabel(literal(usual if options.ylabel is None else options.ylabel, 34))
    lines.grid(True)
    order.set_xlim(0.3, count + 0.5)
    order.set_xticks(range(1, count + 1))
    order.set_xlabel(literal("platforms" if options.xlabel is None else options.xlabel, 60))
    order.set_ylim(len(labels) - 0.5, -0.5)
    order.set_yticks(range(len(labels)), labels, fontsize=7.5)
    order.tick_params(axis="y", length=0, pad=7)
    order.spines["left"].set_visible(False)
    figure.tight_layout(pad=0.6, h_pad=0.4, rect=(0, foot, 1, 1))
    return figure


def _letter(number: int) -> str:
    return string.ascii_uppercase[number] if number < 26 else str(number + 1)


def _ranked(method: Method, basis: str) -> list[tuple[float, str]]:
    known = [
        (cell.efficiency[basis], _letter(number))
        for number, cell in enumerate(method.cells)
        if basis in cell.efficiency
    ]
    return sorted(known, key=lambda item: -item[0])


def _draw_method(
    lines: Any, order: Any, place: int, ranked: list[tuple[float, str]], style: Style
) -> None:
    values = [value for value, _ in ranked]
    counts = range(1, len(values) + 1)
    fill = "white" if style.is_marked else style.colour
    keywords = {"color": style.colour, "marker": style.marker, "markerfacecolor": fill}
    lines.plot(counts, values, clip_on=False, **keywords)
    metric = [pennycook(values[:count]) for count in counts]
    lines.plot(counts, metric, color=style.colour, linestyle=(0, (3, 1.5)), linewidth=0.9)
    # The marker beside the method's name serves as its legend.
    order.plot(0.3, place, clip_on=False, **keywords)
    for count, (value, letter) in zip(counts, ranked):
        order.barh(place, 0.94, 0.8, count - 0.47, color=FAINT if value else "white")
        order.text(count, place, letter if value else f"({letter})", ha="center", va="center")


def _note(problem: Problem) -> str:
    names = "; ".join(f"{_letter(number)}: {name}" for number, name in enumerate(problem.platforms))
    entries = [entry for method in problem.methods for entry in method.entries]
    text = (
        "Solid: the efficiency on a path's n-th best platform. Dashed: Pennycook's metric over its "
        f"n best. A platform in brackets is unsupported. {names}."
    )
    return " ".join([text, *marks_note(entries)])
