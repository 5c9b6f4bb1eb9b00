"""The quantities that can be plotted, each as a median with its confidence interval."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from scipy.stats import binom

from ..results import Row
from ..text import count_text, number_text

CONFIDENCE = 0.95
# The range of five repetitions contains the true median with 94 % probability. The range of four
# does so with only 88 %.
FEWEST_FOR_INTERVAL = 5
# In these suites a program waits for each request (a save, a restore or a search), so its time is
# shown.
TIMED_SUITES = ("checkpoint", "graph")


@dataclass(frozen=True)
class Estimate:
    median: float
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Quantity:
    # A word for file names and CSV headings.
    key: str
    title: str
    unit: str
    samples: Callable[[Row], list[float]]
    text: Callable[[float], str] = number_text
    # Whether the values are ratios to a baseline.
    is_relative: bool = False

    def estimate(self, row: Row) -> Estimate | None:
        values = sorted(self.samples(row))
        if not values:
            return None
        if len(values) < FEWEST_FOR_INTERVAL:
            return Estimate(statistics.median(values), None)
        left_out, _ = _order_statistics(len(values))
        return Estimate(statistics.median(values), (values[left_out], values[-1 - left_out]))


def confidence(row: Row) -> float | None:
    """The confidence level of a row's intervals; None if it has none."""
    count = len(row.samples.get(row.rate, ()))
    return _order_statistics(count)[1] if count >= FEWEST_FOR_INTERVAL else None


@lru_cache(maxsize=None)
def _order_statistics(count: int) -> tuple[int, float]:
    """Returns how many values to drop at each end, and the confidence level that results.

    Each value falls below the true median with probability 1/2, whatever the distribution.
    """
    left_out = max(int(binom.ppf((1 - CONFIDENCE) / 2, count, 0.5)) - 1, 0)
    return left_out, 1 - 2 * float(binom.cdf(left_out, count, 0.5))


def _figure(key: str) -> Callable[[Row], list[float]]:
    return lambda row: row.samples.get(key, [])


def _gigabytes_per_second(row: Row) -> list[float]:
    # A `mapping` row has a size, but moves no bytes.
    if row.rate != "bytes_per_second" or row.parts["suite"] == "mapping":
        return []
    return [rate / 1e9 for rate in row.samples[row.rate]]


def _cpu_seconds_per_gigabyte(row: Row) -> list[float]:
    pairs = zip(row.samples.get("cpu_cores", []), _gigabytes_per_second(row))
    return [cores / rate for cores, rate in pairs if rate > 0]


def _registration_microseconds(row: Row) -> list[float]:
    rates = row.samples.get("iops", []) if row.parts["suite"] == "mapping" else []
    return [1e6 / rate for rate in rates if rate > 0]


def _milliseconds(row: Row) -> list[float]:
    rates = row.samples.get("iops", []) if row.parts["suite"] in TIMED_SUITES else []
    return [1e3 / rate for rate in rates if rate > 0]


BANDWIDTH = Quantity("gb_per_s", "Bandwidth", "GB/s", _gigabytes_per_second)
IOPS = Quantity("iops", "IOPS", "IOPS", _figure("iops"), count_text)
CPU_COST = Quantity("cpu_s_per_gb", "CPU cost", "CPU seconds per GB", _cpu_seconds_per_gigabyte)
SOLVE = Quantity("solve_s", "Time to solution", "seconds", _figure("seconds_to_solution"))
TIME = Quantity("time_ms", "Time", "ms", _milliseconds)
REGISTRATION = Quantity("registration_us", "Registration", "µs each", _registration_microseconds)
PERCENTILES = (
    Quantity("p50_us", "p50", "p50 µs", _figure("p50_us")),
    Quantity("p99_us", "p99", "p99 µs", _figure("p99_us")),
    Quantity("p999_us", "p99.9", "p99.9 µs", _figure("p999_us")),
)
QUANTITIES = (BANDWIDTH, IOPS, *PERCENTILES, CPU_COST, SOLVE, REGISTRATION, TIME)
