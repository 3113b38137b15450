"""Arithmetic on spans of time."""

from collections.abc import Iterable
from math import inf


def covered(spans: Iterable[tuple[float, float]], since: float = -inf, until: float = inf) -> float:
    """The length of the union of (start, end) spans: overlapping time counts once."""
    total, reached = 0.0, since
    for start, end in sorted(spans):
        if start >= until:
            break
        end = end if end < until else until
        if end > reached and end > start:
            total += end - (start if start > reached else reached)
            reached = end
    return total
