"""Formats an A/B test as text and as JSON."""

from __future__ import annotations

import json
from dataclasses import asdict

from ..compare.comparison import Verdict
from ..compare.output import UNITS
from ..text import counted, number_text, printable
from .judging import Rates, Trial, geometric_mean

IF_HUNG = (
    "That build may have hung. Run its 'sluice bench' alone; if it is only slow, raise --time or "
    "make each run shorter"
)
IF_NOISY = (
    "The time ran out before every row was decided. Raise --time, make each run shorter, "
    "or raise --threshold"
)
# Failures come last, so that the tail of a log shows them.
ORDER = [Verdict.PASS, Verdict.INCONCLUSIVE, Verdict.FAIL]
WORDS = {Verdict.PASS: "pass", Verdict.INCONCLUSIVE: "undecided", Verdict.FAIL: "SLOWER"}


def trial_json(trial: Trial) -> str:
    return json.dumps(
        {
            "verdict": trial.verdict.value,
            "passed": trial.verdict is Verdict.PASS,
            "advice": _advice(trial),
            "threshold_percent": trial.threshold,
            "pairs": trial.pairs,
            "stopped": trial.stopped,
            "rows": [
                {
                    "name": row.name,
                    "figure": row.figure,
                    "verdict": row.verdict.value,
                    "change_percent": round(row.percent, 2),
                    "old": row.old,
                    "new": row.new,
                }
                for row in trial.rows.values()
            ],
            "events": [asdict(event) for event in trial.events],
        }
    )


def trial_text(trial: Trial) -> str:
    lines = [_row_line(row) for row in sorted(trial.rows.values(), key=_rank)]
    for event in trial.events:
        lines.append(f"{event.kind.replace('_', ' ').capitalize()}: {event.name}")
        lines += [f"  {line}" for line in event.detail.splitlines()]
    lines += filter(None, [trial.stopped, _advice(trial)])
    lines.append(
        f"{trial.verdict.name}: {counted(len(trial.rows), 'row')}, "
        f"{counted(trial.pairs, 'pair')} of runs, threshold {trial.threshold:g}%"
    )
    return "\n".join(map(printable, lines))


def _advice(trial: Trial) -> str | None:
    if trial.verdict is not Verdict.INCONCLUSIVE:
        return None
    return IF_HUNG if trial.may_have_hung else IF_NOISY


def _rank(row: Rates) -> int:
    return ORDER.index(row.verdict)


def _row_line(row: Rates) -> str:
    _, scale, unit = UNITS[row.figure]
    old, new = (number_text(geometric_mean(rates) / scale) for rates in (row.old, row.new))
    deviation = row.deviation_percent
    spread = "" if deviation is None else f", pairs differ by {deviation:.1f}%"
    return f"{WORDS[row.verdict]:10}{row.name}  {old} -> {new} {unit} ({row.percent:+.1f}%{spread})"
