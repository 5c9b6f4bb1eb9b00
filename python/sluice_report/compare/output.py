"""Formats a comparison as text and as JSON."""

from __future__ import annotations

import json
from dataclasses import asdict

from ..text import counted, number_text, printable, size_text
from .change import P99, Change
from .cliffs import Cliff
from .comparison import FAILING_EVENTS, UNJUDGED_EVENTS, Comparison, Verdict

MOST_LISTED = 50
UNITS = {"bytes_per_second": ("", 1e9, "GB/s"), "iops": ("", 1, "IOPS"), P99: ("p99 ", 1, "us")}
ADVICE = (
    "These runs are too noisy to tell a regression from chance. Let 'sluice-report ab' run both "
    "builds in turns, measure them again with 'sluice bench --precision 2' on an idle machine, or "
    "raise --threshold if such a change is acceptable"
)


def comparison_json(comparison: Comparison) -> str:
    verdict = comparison.verdict
    return json.dumps(
        {
            "verdict": verdict.value,
            "passed": verdict is Verdict.PASS,
            "advice": ADVICE if verdict is Verdict.INCONCLUSIVE else None,
            "unsteady": comparison.unsteady,
            "threshold_percent": comparison.threshold,
            "common_rows": comparison.common_rows,
            "worse": [_change_object(change) for change in comparison.worse],
            "within_noise": [_change_object(change) for change in comparison.within_noise],
            "better": [_change_object(change) for change in comparison.better],
            "cliffs": [_cliff_object(cliff) for cliff in comparison.cliffs],
            "events": [asdict(event) for event in comparison.events],
            "context": {
                key: {"old": old, "new": new}
                for key, (old, new) in comparison.context_differences.items()
            },
        }
    )


def _change_object(change: Change) -> dict[str, object]:
    return {
        "name": change.new.name,
        "figure": change.figure,
        "old": change.before,
        "new": change.after,
        "change_percent": round(change.percent, 2) if change.before else None,
        "noise_percent": round(change.noise_percent, 2),
    }


def _cliff_object(cliff: Cliff) -> dict[str, object]:
    return {
        "series": cliff.series,
        "figure": cliff.first.figure,
        "begins": cliff.begins,
        "ends": cliff.ends,
        "last_good": cliff.last_good,
    }


def comparison_text(comparison: Comparison) -> str:
    """Failures come last, so that the tail of a log shows them."""
    differences = [
        f"{key}: {_context_value(old)} -> {_context_value(new)}"
        for key, (old, new) in comparison.context_differences.items()
    ]
    lines = _section("Machine and build", differences, len(differences))
    for kind in UNJUDGED_EVENTS:
        lines += _event_section(comparison, kind)
    lines += _change_section("Better", comparison.better)
    lines += _change_section("Beyond the threshold, but within the noise", comparison.within_noise)
    lines += _change_section("Worse", comparison.worse)
    lines += _section("Cliffs", [_cliff_line(cliff) for cliff in comparison.cliffs])
    for kind in FAILING_EVENTS:
        lines += _event_section(comparison, kind)
    if comparison.verdict is Verdict.INCONCLUSIVE:
        lines.append(ADVICE)
    elif comparison.unsteady:
        lines.append(
            "Some rows are too unsteady to judge well; try a quieter machine or longer runs"
        )
    return "\n".join(printable(line) for line in [*lines, _verdict(comparison)])


def _context_value(value: str | None) -> str:
    return "(absent)" if value is None else value


def _section(title: str, items: list[str], most: int = MOST_LISTED) -> list[str]:
    if not items:
        return []
    rest = [f"and {len(items) - most:,} more; --json lists all"] if len(items) > most else []
    return [title, *(f"  {item}" for item in items[:most] + rest), ""]


def _event_section(comparison: Comparison, kind: str) -> list[str]:
    events = [event for event in comparison.events if event.kind == kind]
    lines = [f"{event.name}  {event.detail}".rstrip() for event in events]
    return _section(kind.replace("_", " ").capitalize(), lines)


def _change_section(title: str, changes: list[Change]) -> list[str]:
    ordered = sorted(changes, key=lambda change: -round(abs(change.worsening), 3))
    return _section(
        title,
        [
            f"{change.new.name}  {_change_text(change)}, noise {change.noise_percent:.0f}%"
            for change in ordered
        ],
    )


def _change_text(change: Change) -> str:
    prefix, scale, unit = UNITS[change.figure]
    values = f"{number_text(change.before / scale)} -> {number_text(change.after / scale)}"
    amount = f"{change.percent:+.0f}%" if change.before else "from zero"
    return f"{prefix}{values} {unit} ({amount})"


def _cliff_line(cliff: Cliff) -> str:
    text = f"{cliff.series}  begins at {size_text(cliff.begins)}"
    if cliff.last_good is None:
        text += " (the smallest size)"
    if cliff.ends is not None:
        text += f" and ends after {size_text(cliff.ends)}"
    return f"{text}: {_change_text(cliff.first)}"


def _verdict(comparison: Comparison) -> str:
    if comparison.common_rows == 0:
        return "FAIL: the two files have no row in common"
    kinds = [event.kind for event in comparison.events]
    counts = {"worse": len(comparison.worse)}
    counts.update({kind.replace("_", " "): kinds.count(kind) for kind in FAILING_EVENTS})
    counts["within the noise"] = len(comparison.within_noise)
    findings = "".join(f"; {count:,} {kind}" for kind, count in counts.items() if count)
    return (
        f"{comparison.verdict.name}: {counted(comparison.common_rows, 'row')} "
        f"in common, threshold {comparison.threshold:g}%{findings}"
    )
