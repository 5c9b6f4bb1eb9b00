"""Reads a trace that SLUICE_TRACE has written, even if it is truncated."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .errors import InputError

VERSION = 1
KINDS = ("read", "write", "sync", "wait")
# A viewer saves the array as the member "traceEvents" of an object.
OPENING = re.compile(r'\s*(\{.{0,4096}?"traceEvents"\s*:\s*)?\[', re.DOTALL)
SEPARATOR = re.compile(r"[\s,]*")
EARLY_LETTERS = 1 << 16


class Slice(NamedTuple):
    kind: str
    label: str
    track: int
    # In seconds.
    start: float
    end: float
    moved: float
    route: str


@dataclass
class Trace:
    slices: list[Slice] = field(default_factory=list)
    track_names: dict[int, str] = field(default_factory=dict)
    is_cut_off: bool = False


def read_trace(file: str) -> Trace:
    trace = Trace()
    try:
        for number, event in enumerate(_events(_text(file), trace), 1):
            try:
                _take(event, trace)
            except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
                raise InputError(f"its event number {number} is none that Sluice writes") from None
        if not trace.slices:
            raise InputError("has no requests")
    except InputError as cause:
        raise InputError(f"{file}: {cause}") from None
    return trace


def _text(file: str) -> str:
    try:
        with open(file, encoding="utf-8-sig", errors="replace") as stream:
            start = stream.read(EARLY_LETTERS)
            if '"sluice_trace"' not in start or not OPENING.match(start):
                raise InputError("is no trace of Sluice's, in UTF-8")
            return start + stream.read()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None


def _events(text: str, trace: Trace) -> Iterator[Any]:
    """Yields the events one at a time, since parsing all at once takes far more memory."""
    decode = json.JSONDecoder().raw_decode
    at = _past(OPENING, text, 0)
    while not text.startswith("]", at := _past(SEPARATOR, text, at)):
        try:
            event, at = decode(text, at)
        except (ValueError, RecursionError) as error:
            if text.find('"ph"', getattr(error, "pos", at) + 1) >= 0 and "\n" in text[at:].strip():
                raise InputError(f"is not JSON: {error}") from None
            trace.is_cut_off = True
            return
        yield event


def _past(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at


def _take(event: Any, trace: Trace) -> None:
    details = event.get("args", {})
    if details.get("sluice_trace", VERSION) != VERSION:
        raise InputError(
            f"has version {details['sluice_trace']!r:.40}, and this one reads {VERSION}"
        )
    if event.get("name") == "thread_name" and event["ph"] == "M":
        trace.track_names[int(event["tid"])] = str(details["name"])
    elif (kind := "wait" if event.get("cat") == "timeout" else event.get("cat")) in KINDS:
        start, length = float(event["ts"]) / 1e6, float(event["dur"]) / 1e6
        moved = float(details.get("bytes", 0))
        if not all(0 <= number < 1e18 for number in (start, length, moved)):
            raise ValueError
        label, route = (sys.intern(str(each)) for each in (event["name"], details.get("route", "")))
        kind = sys.intern(kind)
        trace.slices.append(
            Slice(kind, label, int(event["tid"]), start, start + length, moved, route)
        )
