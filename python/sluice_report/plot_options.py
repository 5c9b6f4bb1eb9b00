"""The user's plot options, from the command line or from an experiment file."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .errors import InputError
from .results import Run

KEYS = tuple("rows x series normalize log title caption xlabel ylabel width height".split())
LOGS = ("x", "y", "xy", "none")
# The widths of a two-column paper, in inches.
WIDTHS = {"column": 3.4, "page": 7.0}
NARROWEST, LOWEST, LARGEST = 3.0, 1.5, 20.0


@dataclass(frozen=True)
class PlotOptions:
    rows: re.Pattern[str] | None = None
    # Parts of the rows' names: one for curves, or two for a heat map.
    axes: tuple[str, ...] = ()
    series: str = ""
    # "ceiling", or a part of the baselines' names, such as "path:naive".
    normalize: str = ""
    # Which axes are logarithmic. If empty, each figure decides.
    log: str = ""
    # For each text, None means the default, and "" leaves the text out.
    title: str | None = None
    caption: str | None = None
    xlabel: str | None = None
    ylabel: str | None = None
    # In inches.
    width: float | None = None
    height: float | None = None
    # The names of the runs, in their order.
    labels: tuple[str, ...] = ()


def plot_options_of(given: Mapping[str, Any], runs: Sequence[Run] = ()) -> PlotOptions:
    """Merges the command line (`given`) over the experiment's options that all `runs` share."""
    own = {key: given.get(key) for key in KEYS}
    chosen = {key: _stored(key, runs) if value is None else value for key, value in own.items()}
    text = {key: value or "" for key, value in chosen.items()}
    axes = tuple(filter(None, map(str.strip, text["x"].split(","))))
    if own["x"] and own["series"] is None and (len(axes) == 2 or text["series"] in axes):
        # Drop the experiment's series, which was chosen for the experiment's own axis.
        text["series"] = ""
    if len(axes) > 2 or len({*axes, text["series"]}) <= len(axes):
        raise InputError("--x takes one or two parts of the rows' names, and --series another")
    if text["series"] and len(axes) == 2:
        raise InputError("a heat map has no --series")
    if text["normalize"] not in ("", "ceiling") and ":" not in text["normalize"]:
        raise InputError("--normalize takes ceiling, or a part of a name, such as path:naive")
    if text["log"] not in ("", *LOGS):
        raise InputError(f"--log takes one of {', '.join(LOGS)}")
    width = WIDTHS.get(text["width"].lower())
    return PlotOptions(
        _rows(text["rows"]),
        axes,
        text["series"],
        text["normalize"],
        text["log"],
        chosen["title"],
        chosen["caption"],
        chosen["xlabel"],
        chosen["ylabel"],
        width or _inches("--width", text["width"], NARROWEST, "column, page, or "),
        _inches("--height", text["height"], LOWEST, ""),
        _labels(given.get("label") or [], len(given.get("results", [None]))),
    )


def _stored(key: str, runs: Sequence[Run]) -> str | None:
    values = {run.context.get(f"sluice.plot.{key}") for run in runs}
    return values.pop() if len(values) == 1 else None


def _labels(labels: list[str], results: int) -> tuple[str, ...]:
    if not all(map(str.strip, labels)):
        raise InputError("a --label cannot be empty")
    if labels and not len(set(labels)) == len(labels) == results:
        raise InputError("give --label once for each result, with a different name each time")
    return tuple(labels)


def _rows(text: str) -> re.Pattern[str] | None:
    try:
        return re.compile(text) if text else None
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"--rows: {text!r} is no regular expression: {error}") from None


def _inches(option: str, text: str, least: float, names: str) -> float | None:
    try:
        inches = float(text.removesuffix("in")) if text else None
    except ValueError:
        inches = math.nan
    if inches is not None and not least <= inches <= LARGEST:
        raise InputError(f"{option}: {text!r} is not {names}{least:g} to {LARGEST:g} inches")
    return inches
