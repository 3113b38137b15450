"""Paired differences: two agents, or two versions of one, on the same trials."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nfrspec import stats
from nfrspec.rubric import Rubric
from nfrspec.samples import counted, to_units
from nfrspec.table import numbers

_SAME_TRIAL = ["scenario", "condition", "repeat"]


@dataclass(frozen=True)
class Difference:
    first: float  # the means over the pairs
    second: float
    estimate: stats.Estimate  # of second minus first

    @property
    def sign(self) -> int:
        """1 if the second is higher beyond noise, -1 if lower, 0 if they cannot be told apart."""
        return int(self.estimate.low > 0) - int(self.estimate.high < 0)


def difference(
    first: pd.DataFrame,
    second: pd.DataFrame,
    metric: str,
    rubric: Rubric,
    confidence: float | None = None,
) -> Difference | None:
    """Compare a metric over the trials in which both have a finite value, if there are any."""
    pairs = _values(first, metric, rubric).merge(_values(second, metric, rubric), on=_SAME_TRIAL)
    if pairs.empty:
        return None
    confidence, reduce = confidence or rubric.confidence, to_units(rubric, pairs["scenario"])
    before, after = pairs["x_x"].to_numpy(float), pairs["x_y"].to_numpy(float)
    if rubric.metrics[metric].unit == "flag":
        rose, fell = np.maximum(after - before, 0), np.maximum(before - after, 0)
        estimate = stats.paired_difference(reduce(rose), reduce(fell), confidence)
    else:
        estimate = stats.mean(reduce(after - before), confidence, signed=True)
    return Difference(float(reduce(before).mean()), float(reduce(after).mean()), estimate)


def _values(table: pd.DataFrame, metric: str, rubric: Rubric) -> pd.DataFrame:
    rows = table[_SAME_TRIAL].assign(x=numbers(table[metric]))
    rows = rows[(counted(table) | rubric.metrics[metric].harm) & (rows["x"].abs() < np.inf)]
    # A trial that stands in several phases would pair with itself over and over.
    return rows.drop_duplicates(_SAME_TRIAL, keep="last")
