"""Decides from pairs of runs whether a build is slower. It starts no process."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass, field

from scipy.stats import ttest_1samp

from ..compare.change import logarithm
from ..compare.comparison import UNJUDGED_EVENTS, Event, Verdict, compare
from ..errors import InputError
from ..results import Run

# FALSE_ALARM is the probability that two equal builds fail, divided among all rows. MISS is the
# probability that a row that is slower by the threshold passes.
FALSE_ALARM, MISS = 0.02, 0.05
# The test is sequential: it looks at the data several times. All looks before the last share this
# fraction of each error probability, so that stopping early does not raise it.
EARLY_SHARE = 0.25
# The first look comes after FIRST_LOOK pairs, and each later look after GROWTH times as many.
FIRST_LOOK, GROWTH = 6, 1.5
FEWEST_PAIRS = 3


@dataclass
class Rates:
    """One row's rate in each run of both builds: the geometric mean of its repetitions."""

    name: str
    figure: str
    old: list[float] = field(default_factory=list)
    new: list[float] = field(default_factory=list)
    verdict: Verdict = Verdict.INCONCLUSIVE

    @property
    def log_ratios(self) -> list[float]:
        return [logarithm(new) - logarithm(old) for old, new in zip(self.old, self.new)]

    @property
    def percent(self) -> float:
        return 100 * math.expm1(statistics.fmean(self.log_ratios))

    @property
    def deviation_percent(self) -> float | None:
        """The standard deviation of one pair's ratio."""
        return 100 * statistics.stdev(self.log_ratios) if len(self.old) > 1 else None

    def p_value(self, log_ratio: float, alternative: str) -> float:
        """The paired t-test's p-value for a true ratio "less" or "greater" than `log_ratio`."""
        ratios = self.log_ratios
        if len(set(ratios)) == 1:
            # With no variance the t-test is undefined, but the answer is obvious.
            is_so = ratios[0] < log_ratio if alternative == "less" else ratios[0] > log_ratio
            return 0.0 if is_so else 1.0
        return float(ttest_1samp(ratios, log_ratio, alternative=alternative).pvalue)


class Trial:
    """The state of an A/B test. `threshold` is the slowdown to detect, in percent."""

    def __init__(self, threshold: float) -> None:
        self.threshold = threshold
        self.pairs = 0
        self.rows: dict[str, Rates] = {}
        # Events that fail a build whatever its speed, and rows that had no baseline in some pair.
        self.events: list[Event] = []
        # A message about the run that was stopped when the time was up.
        self.stopped: str | None = None
        self.may_have_hung = False
        # The seconds that the slowest pair of runs took.
        self.longest_pair = 0.0
        self._looks = 0
        self._next_look = FIRST_LOOK

    @property
    def verdict(self) -> Verdict:
        verdicts = {row.verdict for row in self.rows.values()}
        if Verdict.FAIL in verdicts or any(
            each.kind not in UNJUDGED_EVENTS for each in self.events
        ):
            return Verdict.FAIL
        return Verdict.PASS if verdicts == {Verdict.PASS} else Verdict.INCONCLUSIVE

    def needs_pair(self, seconds_left: float) -> bool:
        """True while there is no verdict, and another pair of runs is likely to fit."""
        return self.verdict is Verdict.INCONCLUSIVE and self.longest_pair < seconds_left

    def add(self, old: Run, new: Run, seconds: float) -> None:
        self.longest_pair = max(self.longest_pair, seconds)
        comparison = compare(old, new, self.threshold)
        if comparison.common_rows == 0:
            raise InputError("the results of the two builds share no row")
        known = {(event.kind, event.name) for event in self.events}
        self.events += [each for each in comparison.events if (each.kind, each.name) not in known]
        self.pairs += 1
        for name, row in old.rows.items():
            other = new.rows.get(name)
            if other is not None and row.rate in row.samples.keys() & other.samples.keys():
                if min(row.samples[row.rate]) <= 0:
                    raise InputError(f"the old build has a rate of zero for {name}")
                rates = self.rows.setdefault(name, Rates(name, row.rate))
                rates.old.append(geometric_mean(row.samples[rates.figure]))
                rates.new.append(geometric_mean(other.samples[rates.figure]))
        if not self.rows and self.verdict is not Verdict.FAIL:
            cause = next((f": {each.detail}" for each in self.events if each.detail), "")
            raise InputError(f"the old build measured no row of the new one{cause}")
        if self.pairs == self._next_look:
            self._looks += 1
            self._next_look = round(self._next_look * GROWTH)
            # These shares add up to EARLY_SHARE, however many looks there are.
            self._look(EARLY_SHARE * 4 / ((self._looks + 3) * (self._looks + 4)))

    def end(self) -> None:
        """Takes the last look at the data, once the time is up."""
        if self.verdict is Verdict.INCONCLUSIVE:
            self._look(1 - EARLY_SHARE)

    def _look(self, share: float) -> None:
        slowest = math.log1p(-self.threshold / 100)
        for row in self.rows.values():
            if row.verdict is not Verdict.INCONCLUSIVE or len(row.old) < FEWEST_PAIRS:
                continue
            # A slowdown can be significant and still be below the threshold, so test its size too.
            is_large = statistics.fmean(row.log_ratios) < slowest / 2
            if is_large and row.p_value(0, "less") < share * FALSE_ALARM / len(self.rows):
                row.verdict = Verdict.FAIL
            elif not is_large and row.p_value(slowest, "greater") < share * MISS:
                row.verdict = Verdict.PASS


def geometric_mean(rates: list[float]) -> float:
    return statistics.geometric_mean(rates) if min(rates) > 0 else 0.0
