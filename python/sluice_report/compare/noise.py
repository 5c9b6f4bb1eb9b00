"""How far a figure may move between two runs of one build.

Changes and spreads are logarithms of ratios. There are two witnesses. A row's repetitions show how
steady it is, but miss whatever lasts for a whole run. That shows in how the changes of all the rows
scatter. `ci/false_alarms.py` measures what the constants achieve.
"""

from __future__ import annotations

import itertools
import math
from statistics import NormalDist, fmean, median

from ..results import Row
from .change import Change, logarithm

# Of an alarm for a pair of files, if noise were normal. All of its figures share this.
CHANCE = 0.003
# Whatever the witnesses say, no more than this is put down to noise.
RATE_LIMIT, P99_LIMIT = math.log(4), math.log(30)
# Chance makes some figures better. If hardly any is, a fall to a half is not put down to it.
LEAST_LIMIT, GAIN_WEIGHT = math.log(1.9), 20
# A p99 rests on a few requests, and strays this much farther than a rate.
P99_STRAY = 1.5
# The degrees of freedom that an assumed spread counts for, beside a measured one.
ASSUMED_FREEDOM = 2

# With repetitions. A regression scatters the rows too, so scatter widens the noise only so far.
SCATTER_WEIGHT = 1.75
MOST_WIDENING = 3.5

# With --precision: a 95 % interval in standard errors, and the least that lasts for a whole run.
INTERVAL_ERRORS = 1.96
LEAST_RUN_SPREAD = 0.015
FEWEST_PRECISE = 10
# In place of CHANCE. The noise of such rows mostly lies under the threshold, which prevents more.
PRECISE_CHANCE = 0.02

# Odd repetitions count for no more than this many times the spread of the others.
ODD_WEIGHT = 3.0

# With one repetition: the spread of a rate's change until other rows show it, how much farther than
# a normal distribution single timings stray, and how much more than the rates the p99s scatter.
ASSUMED_SPREAD = 0.12
HEAVY_TAIL = 2.0
P99_SCATTER = 4.0

LEAST_VARIANCE = 1e-8
MOST_ROWS_IN_SCATTER = 400


def estimate_noise(changes: list[Change]) -> None:
    """Sets the noise of each change. They must be all those of one pair of files."""
    if not changes:
        return
    precise: list[Change] = []
    repeated: list[Change] = []
    single: list[Change] = []
    for change in changes:
        (precise if _is_precise(change) else repeated if _freedom(change) else single).append(
            change
        )
    margin, precise_margin = (
        -NormalDist().inv_cdf(chance / len(changes)) for chance in (CHANCE, PRECISE_CHANCE)
    )
    one_sided = max(LEAST_LIMIT, GAIN_WEIGHT * max(-change.worsening for change in changes))
    for change, spread in _precise_spreads(precise):
        change.noise = min(precise_margin * spread, _limit(change))
    for change, spread in _repeated_spreads(repeated):
        change.noise = min(margin * spread, _limit(change))
    for change, spread in _single_spreads(single):
        change.noise = min(margin * spread, _limit(change), one_sided)


def is_at_limit(change: Change) -> bool:
    """Whether the witnesses showed more noise than may be allowed for."""
    return change.noise == _limit(change)


def _limit(change: Change) -> float:
    return RATE_LIMIT if change.is_rate else P99_LIMIT


def _is_precise(change: Change) -> bool:
    rows = (change.old, change.new)
    are_known = all(row.precision is not None and row.repetitions >= FEWEST_PRECISE for row in rows)
    return change.is_rate and are_known


def _precise_spreads(changes: list[Change]) -> list[tuple[Change, float]]:
    """Each median's own error is known. The other rows show if a run adds more than usual to it."""
    # Among a few rows, the one that has fallen would make the scatter that excuses it.
    others = sorted(changes, key=lambda change: change.worsening)[:-1]
    scatter = _scatter(others)
    found = []
    for change in changes:
        errors = ((row.precision or 0) / INTERVAL_ERRORS for row in (change.old, change.new))
        least = math.hypot(LEAST_RUN_SPREAD, *errors)
        seen = math.sqrt(_blend(scatter**2, max(len(others) - 1, 0), least**2))
        found.append((change, max(least, seen)))
    return found


def _repeated_spreads(changes: list[Change]) -> list[tuple[Change, float]]:
    found = []
    # The p99s inherit it: what unsettled the rates has unsettled them too.
    widening = 1.0
    for group, stray in zip(_rates_and_p99s(changes), (1.0, P99_STRAY)):
        if not group:
            continue
        variances = [_variance(change) for change in group]
        # A few repetitions can agree by luck, so each row borrows from the typical one.
        typical = median(variances)
        # Not divided by the repetitions: more of them do not average out what lasts for a run.
        spreads = [
            math.sqrt(2 * _blend(variance, _freedom(change), typical))
            for change, variance in zip(group, variances)
        ]
        seen = SCATTER_WEIGHT * _scatter(group) / median(spreads)
        widening = max(widening, min(seen, MOST_WIDENING))
        found += [(change, spread * widening * stray) for change, spread in zip(group, spreads)]
    return found


def _single_spreads(changes: list[Change]) -> list[tuple[Change, float]]:
    rates, p99s = _rates_and_p99s(changes)
    rate_scatter = _scatter(rates)
    p99_scatter = max(_scatter(p99s), P99_SCATTER * rate_scatter)
    found = []
    for group, scatter, stray in ((rates, rate_scatter, 1.0), (p99s, p99_scatter, P99_STRAY)):
        variance = _blend(scatter**2, len(group) - 1, (ASSUMED_SPREAD * stray) ** 2)
        found += [(change, HEAVY_TAIL * math.sqrt(variance)) for change in group]
    return found


def _rates_and_p99s(changes: list[Change]) -> tuple[list[Change], list[Change]]:
    return [each for each in changes if each.is_rate], [
        each for each in changes if not each.is_rate
    ]


def _blend(variance: float, freedom: int, assumed: float) -> float:
    return (variance * freedom + assumed * ASSUMED_FREEDOM) / (freedom + ASSUMED_FREEDOM)


def _freedom(change: Change) -> int:
    return change.old.repetitions + change.new.repetitions - 2


def _variance(change: Change) -> float:
    """Of one repetition, pooled over both files."""
    squares = _squares(change.old, change.figure) + _squares(change.new, change.figure)
    return max(squares / _freedom(change), LEAST_VARIANCE)


def _squares(row: Row, figure: str) -> float:
    if figure in row.variation:
        return (row.repetitions - 1) * math.log1p(row.variation[figure] ** 2)
    values = [logarithm(value) for value in row.samples[figure]]
    middle = median(values)
    values.sort(key=lambda value: abs(value - middle))
    usual = values[: len(values) - (len(values) + 1) // 4]
    if len(usual) < 2:
        return _squares_around_mean(values)
    of_the_usual = _squares_around_mean(usual) * (len(values) - 1) / (len(usual) - 1)
    return min(_squares_around_mean(values), ODD_WEIGHT**2 * of_the_usual)


def _squares_around_mean(values: list[float]) -> float:
    centre = fmean(values)
    return sum((value - centre) ** 2 for value in values)


def _scatter(changes: list[Change]) -> float:
    """The spread of the changes, from the lower quartile of the gaps between any two.

    Rows that fall together have small gaps, so neither a cliff nor a fall of all counts as noise.
    """
    values = sorted(change.worsening for change in changes)
    values = values[:: 1 + len(values) // MOST_ROWS_IN_SCATTER]
    gaps = sorted(high - low for low, high in itertools.combinations(values, 2))
    normal_quartile = math.sqrt(2) * NormalDist().inv_cdf(5 / 8)
    return gaps[len(gaps) // 4] / normal_quartile if gaps else 0.0
