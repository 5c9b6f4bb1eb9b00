"""Reads and checks a result file. Nothing else in the program touches its JSON."""

from __future__ import annotations

import json
from typing import Any, Dict

from .errors import InputError
from .results import Omission, Row, Run

SCHEMA = "1"
FIGURES = (
    "bytes_per_second",
    "iops",
    "p50_us",
    "p99_us",
    "p999_us",
    "cpu_cores",
    "seconds_to_solution",
)
# A figure outside this range is not a real measurement, and ratios of such figures overflow.
SMALLEST, LARGEST = 1e-30, 1e30
# A result has one of these keys near its start, even if an editor has reordered its JSON.
EARLY_KEYS, EARLY_BYTES = (b'"sluice.schema"', b'"run_name"'), 4 << 20
LONGEST_NAME = 8192
NO_RESULT = "is not a result of 'sluice bench': it has no sluice.schema in its context"

Record = Dict[str, Any]


def read_run(file: str) -> Run:
    try:
        return _run(file, _document(file))
    except InputError as cause:
        raise InputError(f"{file}: {cause}") from None


def _content(file: str) -> bytes:
    """Reads the file. A large non-result is rejected by its start, before it fills memory."""
    with open(file, "rb") as stream:
        start = stream.read(EARLY_BYTES)
        # With the zero bytes removed, the keys are also found in UTF-16.
        letters = start.replace(b"\0", b"")
        if len(start) == EARLY_BYTES and not any(key in letters for key in EARLY_KEYS):
            raise InputError(NO_RESULT)
        return start + stream.read()


def _document(file: str) -> Any:
    try:
        data = _content(file)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if not data or data.isspace():
        raise InputError("is empty")
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"is cut off, or is not JSON: {error}") from None


def _run(file: str, document: Any) -> Run:
    context = document.get("context") if isinstance(document, dict) else None
    if not isinstance(context, dict) or "sluice.schema" not in context:
        raise InputError(NO_RESULT)
    schema = _as_text(context["sluice.schema"])
    if schema != SCHEMA:
        raise InputError(
            f"has schema {schema}, and this version reads {SCHEMA}; use a newer Sluice"
        )

    by_name: dict[str, list[Record]] = {}
    for record in _records(document.get("benchmarks"), "benchmarks"):
        by_name.setdefault(_name(record, "run_name"), []).append(record)
    unavailable = [
        Omission(_name(record, "name"), _text(record, "reason"))
        for record in _records(context.pop("sluice.unavailable", []), "sluice.unavailable")
    ]
    rows = {}
    for name, records in by_name.items():
        try:
            rows[name] = _row(name, records, "sluice.precision" in context)
        except InputError as cause:
            raise InputError(f"{name}: {cause}") from None
    return Run(file, {key: _as_text(context[key]) for key in sorted(context)}, rows, unavailable)


def _row(name: str, records: list[Record], is_precise: bool) -> Row:
    for record in records:
        if record.get("error_occurred"):
            return Row(name, error=_as_text(record.get("error_message", "failed")))
        if _number(record, "verified") != 1 and record.get("aggregate_name") in (None, "median"):
            return Row(name, error="its bytes were not verified")

    measured = [record for record in records if record.get("run_type") != "aggregate"]
    row = Row(name, len(measured))
    if not measured:
        aggregates = {_text(record, "aggregate_name"): record for record in records}
        if "median" not in aggregates:
            raise InputError("has neither repetitions nor a median")
        if sum(record["aggregate_name"] == "median" for record in records) > 1:
            raise InputError("has more than one median; keep each run in a file of its own")
        measured = [aggregates["median"]]
        row.repetitions = max(1, int(_number(measured[0], "repetitions")))
        spread = aggregates.get("cv", {})
        row.variation = {key: _number(spread, key) for key in FIGURES if key in spread}

    # A figure that any repetition has must be in all of them, or it could go unjudged.
    keys = measured[0] if len(measured) == 1 else set().union(*measured)
    for key in FIGURES:
        if key in keys:
            row.samples[key] = [_number(record, key) for record in measured]
    if "bytes_per_second" not in row.samples and "iops" not in row.samples:
        raise InputError("has neither a rate nor an error")
    if is_precise and "noise_percent" in measured[0]:
        row.precision = _number(measured[0], "noise_percent") / 100
    row.is_cache_unproven = any(record.get("cache_unproven") for record in measured)
    for record in measured:
        for route, share in _route_shares(record).items():
            row.routes[route] = row.routes.get(route, 0) + share / len(measured)
        by_rank = record.get("rank_routes", row.rank_routes)
        if not isinstance(by_rank, list):
            raise InputError("'rank_routes' is not a list")
        row.rank_routes = [_as_text(route) for route in by_rank]
    return row


def _route_shares(record: Record) -> dict[str, float]:
    route = _text(record, "route")
    carried = record.get("routes", {})
    if not isinstance(carried, dict):
        raise InputError("'routes' is not an object")
    # A row with one route, or one that moves no bytes, gets the route that it names.
    if len(carried) < 2 or not carried.get(route):
        return {route: 1}
    counts = {name: _number(carried, name) for name in sorted(carried)}
    total = sum(counts.values())
    return {name: count / total for name, count in counts.items() if count}


def _records(value: Any, key: str) -> list[Record]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise InputError(f"'{key}' is missing, or is not a list of objects")
    return value


def _text(record: Record, key: str) -> str:
    value = record.get(key)
    if not isinstance(value, str):
        raise InputError(f"an entry's '{key}' is missing, or is not text")
    return value


def _name(record: Record, key: str) -> str:
    name = _text(record, key)
    if len(name) > LONGEST_NAME:
        raise InputError(f"an entry's '{key}' is longer than {LONGEST_NAME} characters")
    return name


def _number(record: Record, key: str) -> float:
    value: Any = record.get(key)
    if type(value) not in (float, int) or not (SMALLEST < value < LARGEST or value == 0):
        raise InputError(f"'{key}' is {json.dumps(value):.40}, which is not a measured number")
    return float(value)


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    # An editor may have saved 16 as 16.0.
    return json.dumps(json.loads(json.dumps(value), parse_float=_plain_number), sort_keys=True)


def _plain_number(text: str) -> float:
    return int(text[:-2]) if text.endswith(".0") else float(text)
