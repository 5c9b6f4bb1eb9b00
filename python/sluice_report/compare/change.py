"""The change in one figure of one row between two result files."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ..results import Row

P99 = "p99_us"


@dataclass
class Change:
    figure: str
    old: Row
    new: Row
    before: float
    after: float
    # The largest worsening that chance could explain.
    noise: float = 0.0

    @property
    def is_rate(self) -> bool:
        return self.figure != P99

    @property
    def is_worse(self) -> bool:
        return self.after < self.before if self.is_rate else self.after > self.before

    @property
    def worsening(self) -> float:
        """The logarithm of how many times worse the figure is; below zero if it is better."""
        growth = logarithm(self.after) - logarithm(self.before)
        return -growth if self.is_rate else growth

    @property
    def percent(self) -> float:
        """Infinite for a p99 that rises from zero."""
        return 100 * (self.after - self.before) / self.before if self.before else math.inf

    @property
    def noise_percent(self) -> float:
        """By how many percent the figure could worsen by chance."""
        return 100 * (-math.expm1(-self.noise) if self.is_rate else math.expm1(self.noise))


def logarithm(value: float) -> float:
    """The natural logarithm, with a finite value for zero."""
    return math.log(value) if value > 0 else -100.0
