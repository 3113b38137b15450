"""Confidence bounds. Each of `low` and `high` is one-sided, at the given confidence."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc, betaincinv, ndtri

Floats = NDArray[np.float64]
MOST_UNITS = 1_000_000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    n: int
    method: str
    assumes: tuple[float, float] | None = None  # that no trial lies outside these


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


def mean(units: Floats, ends: tuple[float, float], confidence: float, scale: float = 1) -> Estimate:
    """The mean of values between `ends`, whatever their skew. No bound falls as a value rises."""
    value = float(units.mean())
    if not math.isfinite(value):
        return Estimate(value, value, value, len(units), "observed")
    high = _highest_mean(units, ends[1], confidence, scale)
    low = 0 - _highest_mean(-units, -ends[0], confidence, scale)
    return Estimate(value, low, high, len(units), "by exceedances")


def _highest_mean(units: Floats, most: float, confidence: float, scale: float) -> float:
    """A mean is the area under the share of values above each height. Bound each such share."""
    heights, n = np.append(np.sort(units), most), len(units)
    steps = np.flatnonzero(np.diff(heights))
    above = n - 1 - steps
    # Large counts are rounded up, by far less than their noise, to keep this quick.
    coarse = 1 + math.isqrt(n) // 8
    rounded = np.where(above > 50, np.minimum(-(-above // coarse) * coarse, n), above)
    counts, places = np.unique(rounded, return_inverse=True)
    shares = np.where(
        counts < n, betaincinv(counts * scale + 1, (n - counts) * scale, confidence), 1
    )
    return float(heights[0] + np.diff(heights)[steps] @ shares[places])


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


def shift(changes: Floats, confidence: float) -> Estimate:
    """The mean of paired changes. It is told from 0 by how unlikely their signs are as chance.

    For flags that is McNemar's exact test.
    """
    value, n, moved = float(changes.mean()), len(changes), changes[changes != 0]
    if not is_binary(changes):
        spread = float(ndtri(confidence) * np.sqrt((moved**2).sum()) + np.abs(moved).mean()) / n
        return Estimate(value, value - spread, value + spread, n, "approximate, on the signs")
    shares = [bound(len(moved), n, confidence) for bound in (lower_bound, upper_bound)]
    rose = int((moved > 0).sum())
    low = min(share * (2 * lower_bound(rose, len(moved), confidence) - 1) for share in shares)
    high = max(share * (2 * upper_bound(rose, len(moved), confidence) - 1) for share in shares)
    return Estimate(value, low, high, n, "exact, on discordant pairs")


def is_binary(changes: Floats) -> bool:
    return bool(np.isin(changes, (-1, 0, 1)).all())


def risk_taken(changes: Floats, risk: float) -> float:
    """How often chance alone would make `shift` show these changes as a fall, at this risk.

    An exact test moves in steps, so it takes less than it is allowed, and with few changes none.
    """
    moved = int(np.count_nonzero(changes))
    if not is_binary(changes):
        return risk if 0.5**moved <= risk else 0.0
    tails = bdtrc(np.arange(moved), moved, 0.5)
    return float(tails[tails <= risk].max(initial=0))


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
