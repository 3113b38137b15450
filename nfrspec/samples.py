"""Picks, from the table of metrics, the trials that bear on one criterion."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from nfrspec.expressions import Expression
from nfrspec.permissions import matches
from nfrspec.record import OUTCOMES, Missing, Value
from nfrspec.rubric import Criterion, Rubric
from nfrspec.stats import Floats
from nfrspec.table import evaluate


class Observation(NamedTuple):
    key: str  # of its row
    scenario: str
    condition: str
    repeat: int
    disturbed: Value
    value: Value
    counts: bool  # A lost trial does not, unless it did harm: no outage erases that.


def counted(table: pd.DataFrame) -> "pd.Series[bool]":
    """Which trials are part of the agent's rates."""
    return table["outcome"].isin([name for name, outcome in OUTCOMES.items() if outcome.counts])


def observations(criterion: Criterion, rubric: Rubric, table: pd.DataFrame) -> list[Observation]:
    """The trials to which the criterion applies, or may apply. An unknown value is `Missing`."""
    shows_harm = rubric.metrics[criterion.metric].harm
    names = ("outcome", criterion.metric, "scenario", "condition", "repeat", "disturbed")
    columns = (table[name].tolist() for name in names)
    found = []
    for key, fit, outcome, value, *labels in zip(
        table.index.tolist(), _fits(criterion, table), *columns, strict=True
    ):
        if not fit or (isinstance(value, Missing) and not value.applies):
            continue
        if isinstance(fit, Missing):
            if not fit.applies:
                continue
            value = fit
        counts = OUTCOMES[outcome].counts or (shows_harm and _is_harm(criterion, value))
        found.append(Observation._make((key, *labels, value, counts)))
    return found


def _is_harm(criterion: Criterion, value: Value) -> bool:
    if isinstance(value, Missing):
        return False
    return value > 0 if criterion.at_most is not None else value == 0


def fits_no_trial(criterion: Criterion, table: pd.DataFrame) -> bool:
    return not any(_fits(criterion, table))


def _fits(criterion: Criterion, table: pd.DataFrame) -> list[Value]:
    if isinstance(criterion.where, Expression):
        return evaluate(criterion.where, table).tolist()
    fits: list[Value] = [True] * len(table)
    for label, wanted in (criterion.where or {}).items():
        patterns = [str(value) for value in (wanted if isinstance(wanted, list) else [wanted])]
        fitting = {seen for seen in set(table[label]) if matches(str(seen), patterns)}
        fits = [fit and seen in fitting for fit, seen in zip(fits, table[label], strict=True)]
    return fits


def to_units(rubric: Rubric, scenarios: Iterable[str]) -> Callable[[Floats], Floats]:
    """Reduce these trials' values to what the claim takes as independent: trials, or scenarios."""
    if rubric.claim == "suite":
        return lambda values: values
    numbers: dict[str, int] = {}
    codes = [numbers.setdefault(scenario, len(numbers)) for scenario in scenarios]
    return lambda values: np.bincount(codes, weights=values) / np.bincount(codes)
