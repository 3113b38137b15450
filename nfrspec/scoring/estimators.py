"""Chooses the statistic and the bounds that a criterion's values get."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nfrspec.rubric.load import SHARES, Criterion
from nfrspec.scoring import stats
from nfrspec.scoring.observations import Rows, Trials
from nfrspec.scoring.spans import span
from nfrspec.scoring.stats import Estimate, Floats

Estimator = Callable[[float], Estimate]  # given a multiple of the evidence

# Where nothing limits a metric, no trial is taken to lie beyond the larger of these.
TIMES_THE_MEAN = 30
TIMES_THE_THRESHOLD = 5


def estimator(criterion: Criterion, trials: Trials, rows: Rows, values: Floats) -> Estimator | None:
    """None if there is no value to go by."""
    rows, values = rows[~np.isnan(values)], values[~np.isnan(values)]
    stat, confidence = criterion.stat, trials.rubric.confidence
    if by_tries := stat.startswith("pass"):
        rows, values = _chances(stat, trials, rows, values)
    if not len(rows):
        return None
    if stat in ("max", "min"):
        extreme = float(values.max() if stat == "max" else values.min())
        return lambda _: Estimate(extreme, math.nan, math.nan, len(values), "observed")
    reduce = trials.units(rows, repeats=not by_tries)
    if (quantile := criterion.percentile) is not None:
        return lambda scale: stats.percentile(values, quantile, reduce, confidence, scale)
    return _mean(criterion.metric, trials, reduce(values), confidence, criterion.threshold)


def ratio(
    criterion: Criterion, trials: Trials, rows: Rows, above: Floats, below: Floats
) -> Estimator:
    """One sum over another, from a bound on each. The two share the risk."""
    reduce, each = trials.units(rows), 1 - (1 - trials.rubric.confidence) / 2
    allowed = criterion.threshold * float(below[np.isfinite(below)].max(initial=1))
    parts = (
        _mean(criterion.metric, trials, reduce(above), each, allowed),
        _mean(criterion.per, trials, reduce(below), each, 0),
    )

    def over(top: float, bottom: float) -> float:
        return top / bottom if bottom > 0 and math.isfinite(top) else math.inf

    def estimate(scale: float) -> Estimate:
        top, bottom = (part(scale) for part in parts)
        low, high = over(top.low, bottom.high) if top.low else 0, over(top.high, bottom.low)
        return replace(top, value=over(top.value, bottom.value), low=low, high=high)

    return estimate


def _mean(
    name: str, trials: Trials, units: Floats, confidence: float, threshold: float
) -> Estimator:
    rubric = trials.rubric
    if rubric.metrics[name].unit in SHARES:
        return lambda scale: stats.share(units, confidence, scale)
    low, high = span(name, rubric, trials.limits)
    once = span(name, rubric, {}, count=1)  # What was never seen may still happen once.
    assumed = math.isinf(high) or math.isinf(low) or bool(units.min() < low)
    if math.isinf(high):
        high = _assumed_end(units, threshold, once[1])
    if math.isinf(low) or units.min() < low:
        low = -_assumed_end(-units, threshold, -once[0])
    ends = min(low, float(units.min())), max(high, float(units.max()))

    def estimate(scale: float) -> Estimate:
        found = stats.mean(units, ends, confidence, scale)
        return replace(found, assumes=ends) if assumed else found

    return estimate


def _assumed_end(units: Floats, threshold: float, once: float) -> float:
    """It rises with every value, so that a worse trial never narrows the bound."""
    typical = float(np.maximum(units, 0).mean())
    single = once if math.isfinite(once) else 0
    return max(TIMES_THE_MEAN * typical, TIMES_THE_THRESHOLD * abs(threshold), single)


def _chances(stat: str, trials: Trials, rows: Rows, values: Floats) -> tuple[Rows, Floats]:
    """pass@k or pass^k of each scenario and condition with enough repeats, at one of its rows."""
    k, chance = int(stat[5:]), stats.pass_at if stat[4] == "@" else stats.pass_all
    groups: dict[int, tuple[int, list[float]]] = {}
    cases = trials.codes("scenario", "condition")[rows].tolist()
    for case, row, value in zip(cases, rows.tolist(), values.tolist(), strict=True):
        groups.setdefault(case, (row, []))[1].append(value)
    found = {row: chance(k, tries) for row, tries in groups.values() if len(tries) >= k}
    return np.array(list(found), np.intp), np.array(list(found.values()), float)
