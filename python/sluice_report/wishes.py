"""What the user has chosen about the figures, on the command line or in an experiment."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from .errors import Refusal

KEYS = ("rows", "x", "series", "title", "width")
# In inches: those of a two-column paper.
WIDTHS = {"column": 3.4, "page": 7.0}
NARROWEST, WIDEST = 3.0, 20.0


@dataclass(frozen=True)
class Wishes:
    rows: re.Pattern[str] | None = None
    # Parts of the rows' names: one for curves, or two for a heat map.
    axes: tuple[str, ...] = ()
    series: str = ""
    title: str = ""
    width: float | None = None


def wishes_of(given: Mapping[str, str | None], context: Mapping[str, str]) -> Wishes:
    """`context` is a result's, which has what its experiment asked for."""
    own = {key: given.get(key) for key in KEYS}
    text = {k: context.get(f"sluice.plot.{k}", "") if v is None else v for k, v in own.items()}
    axes = tuple(filter(None, map(str.strip, text["x"].split(","))))
    if own["x"] and own["series"] is None and (len(axes) == 2 or text["series"] in axes):
        # The experiment's series went with its own axis.
        text["series"] = ""
    if len(axes) > 2 or len({*axes, text["series"]}) <= len(axes):
        raise Refusal("--x takes one or two parts of the rows' names, and --series another")
    if text["series"] and len(axes) == 2:
        raise Refusal("a heat map has no --series")
    return Wishes(_rows(text["rows"]), axes, text["series"], text["title"], _width(text["width"]))


def _rows(text: str) -> re.Pattern[str] | None:
    try:
        return re.compile(text) if text else None
    except (re.error, OverflowError, RecursionError) as error:
        raise Refusal(f"--rows: {text!r} is no regular expression: {error}") from None


def _width(text: str) -> float | None:
    try:
        width = WIDTHS.get(text.lower()) or float(text.removesuffix("in")) if text else None
    except ValueError:
        width = math.nan
    if width is not None and not NARROWEST <= width <= WIDEST:
        raise Refusal(
            f"--width: {text!r} is not column, page, or {NARROWEST:g} to {WIDEST:g} inches"
        )
    return width
