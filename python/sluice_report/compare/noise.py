"""Estimates how far a figure may move between two runs of one build, as a log ratio.

docs/report.md states the rule. The noise only decides between a failure and an inconclusive result.
"""

from __future__ import annotations

import math
from statistics import median

from ..results import Row
from .change import Change, logarithm

# noise = max(DEVIATIONS * standard deviation, GAINS * the largest improvement of any row)
DEVIATIONS, GAINS = 3, 2
# The standard deviation that is assumed for a row with one repetition.
ASSUMED_DEVIATION = 0.085
# The upper limits of the noise: a larger change is never attributed to chance.
RATE_LIMIT, P99_LIMIT = math.log(4), math.log(30)
# For a normal distribution: the standard deviation divided by the median absolute deviation, and
# the half-width of a 95 % interval in standard deviations.
MAD_TO_DEVIATION, INTERVAL_DEVIATIONS = 1.4826, 1.96
FEWEST_PRECISE = 10


def estimate_noise(changes: list[Change]) -> None:
    """Sets the noise of each change. `changes` must be all the changes of one pair of files."""
    for is_rate in (True, False):
        group = [change for change in changes if change.is_rate == is_rate]
        # Chance moves figures both ways, so the largest gain measures the drift between the two
        # runs.
        largest_gain = max((-change.worsening for change in group), default=0)
        for change in group:
            deviation = math.hypot(_deviation(change.old, change), _deviation(change.new, change))
            drift = GAINS * largest_gain if change.is_worse else 0
            change.noise = min(max(DEVIATIONS * deviation, drift), _limit(change))


def is_at_limit(change: Change) -> bool:
    """Whether the change's noise was capped at its upper limit."""
    return change.noise == _limit(change)


def _limit(change: Change) -> float:
    return RATE_LIMIT if change.is_rate else P99_LIMIT


def _deviation(row: Row, change: Change) -> float:
    if change.is_rate and row.precision is not None and row.repetitions >= FEWEST_PRECISE:
        return row.precision / INTERVAL_DEVIATIONS
    if change.figure in row.variation:
        return row.variation[change.figure]
    values = [logarithm(value) for value in row.samples[change.figure]]
    if len(values) == 1:
        return ASSUMED_DEVIATION
    middle = median(values)
    return MAD_TO_DEVIATION * median(abs(value - middle) for value in values)
