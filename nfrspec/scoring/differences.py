"""Paired differences: two agents, or two versions of one, on the same trials."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nfrspec.rubric.load import Rubric
from nfrspec.scoring import stats
from nfrspec.scoring.observations import Trials
from nfrspec.scoring.stats import Floats
from nfrspec.scoring.table import CONTENT, counted, numbers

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


class Pairs:
    """The trials that two tables share: the same scenario, condition and repeat."""

    def __init__(self, first: pd.DataFrame, second: pd.DataFrame, rubric: Rubric) -> None:
        # A trial that stands in several phases would pair with itself over and over.
        left, right = (
            side[_SAME_TRIAL].assign(at=range(len(side))).drop_duplicates(_SAME_TRIAL, keep="last")
            for side in (first, second)
        )
        found = left.merge(right, on=_SAME_TRIAL)
        found = found[~found["scenario"].isin(changed_scenarios(first, second))]
        self._trials = Trials(first, rubric)
        self._sides = (first, found["at_x"].to_numpy()), (second, found["at_y"].to_numpy())
        self._counted = np.logical_and(*(counted(t).to_numpy()[at] for t, at in self._sides))
        self.scenarios: list[str] = found["scenario"].tolist()

    def sides(self, metric: str) -> list[Floats]:
        """Each side's value in every pair, with NaN for what is missing."""
        return [np.asarray(numbers(side[metric]), np.float64)[at] for side, at in self._sides]

    def values(self, metric: str) -> tuple[Floats, Floats]:
        """Each side's, for every unit of the claim in which both have a finite one."""
        before, after = self.sides(metric)
        harm = self._trials.rubric.metrics[metric].harm
        rows = np.flatnonzero(np.isfinite(before) & np.isfinite(after) & (self._counted | harm))
        reduce = self._trials.units(self._sides[0][1][rows])
        return reduce(before[rows]), reduce(after[rows])


def difference(before: Floats, after: Floats, confidence: float) -> Difference:
    change = stats.shift(after - before, confidence)
    return Difference(float(before.mean()), float(after.mean()), change)


def changed_scenarios(first: pd.DataFrame, second: pd.DataFrame) -> list[str]:
    """The ids that two runs give to different scenarios. One without a hash goes by its id."""
    before, after = (dict(zip(t["scenario"], t[CONTENT], strict=True)) for t in (first, second))
    return [name for name, sha in before.items() if sha and after.get(name) not in (None, "", sha)]
