"""Confidence bounds. Each of `low` and `high` is one-sided, at the given confidence."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, stdtrit

Floats = NDArray[np.float64]
MOST_UNITS = 1_000_000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    n: int
    method: str


def lower_bound(successes: float, n: float, confidence: float) -> float:
    """Clopper-Pearson. A fractional count is rounded against the claim."""
    whole = math.floor(successes + 1e-9)
    return float(betaincinv(whole, n - whole + 1, 1 - confidence)) if whole > 0 else 0.0


def upper_bound(successes: float, n: float, confidence: float) -> float:
    return 1 - lower_bound(n - successes, n, confidence)


def share(units: Floats, confidence: float, scale: float = 1) -> Estimate:
    """The mean of independent values between 0 and 1.

    `scale`, here and below, asks what the bounds would be with that many times the evidence.
    """
    total, n = float(units.sum()) * scale, len(units) * scale
    low, high = lower_bound(total, n, confidence), upper_bound(total, n, confidence)
    return Estimate(float(units.mean()), low, high, len(units), "exact binomial")


def mean(units: Floats, confidence: float, scale: float = 1, signed: bool = False) -> Estimate:
    """Student's t, widened so that constant data never gives a zero-width interval."""
    value, n = float(units.mean()), len(units) * scale
    if math.isinf(value):
        return Estimate(value, value, value, len(units), "approximate (t)")
    margin = math.inf
    if len(units) > 1:
        margin = float(stdtrit(n - 1, confidence) * units.std(ddof=1) / math.sqrt(n))
        # This share of trials could differ although none was seen to, by about their own size.
        margin = max(margin, upper_bound(0, n, confidence) * (abs(value) or 1.0))
    low = max(value - margin, 0.0) if units.min() >= 0 and not signed else value - margin
    return Estimate(value, low, value + margin, len(units), "approximate (t)")


def percentile(
    values: Floats,
    quantile: float,
    to_units: Callable[[Floats], Floats],
    confidence: float,
    scale: float = 1,
) -> Estimate:
    """The nearest-rank percentile, bounded by counting the values on each side of a cut."""
    cuts = np.unique(values)

    def within(index: int) -> Estimate:
        return share(to_units((values <= cuts[index]).astype(float)), confidence, scale)

    def first(reaches: Callable[[Estimate], bool]) -> float:
        index = bisect_left(range(len(cuts)), True, key=lambda i: reaches(within(i)))
        return float(cuts[index]) if index < len(cuts) else math.inf

    n = within(0).n
    nothing_below = upper_bound(0, n * scale, confidence) < quantile
    return Estimate(
        value=first(lambda estimate: estimate.value >= quantile - 1e-12),
        low=first(lambda estimate: estimate.high >= quantile) if nothing_below else -math.inf,
        high=first(lambda estimate: estimate.low >= quantile),
        n=n,
        method="exact, by exceedances",
    )


def paired_difference(
    wins: Floats, losses: Floats, confidence: float, scale: float = 1
) -> Estimate:
    """Wins minus losses over the same pairs, from exact bounds on both kinds of discordant pair."""
    each = 1 - (1 - confidence) / 2  # Two bounds share the risk.
    won, lost = share(wins, each, scale), share(losses, each, scale)
    low, high = won.low - lost.high, won.high - lost.low
    return Estimate(won.value - lost.value, low, high, len(wins), "exact, on discordant pairs")


def pass_at(k: int, results: Sequence[float]) -> float:
    """The chance that at least one of k tries passes, estimated without bias."""
    return 1 - pass_all(k, [1 - result for result in results])


def pass_all(k: int, results: Sequence[float]) -> float:
    """The chance that all of k tries pass, estimated without bias."""
    return math.comb(round(sum(results)), k) / math.comb(len(results), k)


def units_to_settle(n: int, settled: Callable[[float], bool]) -> int | None:
    """How many more units like these would settle a question; None if no number would."""
    enough = n * 2
    while not settled(enough / n):
        enough *= 2
        if enough > MOST_UNITS:
            return None
    return max(bisect_left(range(n, enough), True, key=lambda total: settled(total / n)), 1)
