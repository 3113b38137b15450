"""Picks the trials that bear on one criterion, and reads them in two ways.

What was *seen* can fail a criterion. Only what must be *feared* can meet it: there, all that a
failure, a lost attempt or a gap in the record could hide is taken at its worst.
"""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nfrspec.base.patterns import matches
from nfrspec.interfaces.metric import LABELS, OF_PASSES
from nfrspec.record.events import Missing
from nfrspec.rubric.expressions import SAME_DIFFICULTY, Expression, Unearned
from nfrspec.rubric.load import SHARES, Criterion, Rubric
from nfrspec.scoring.spans import span
from nfrspec.scoring.stats import Floats
from nfrspec.scoring.table import (
    IF_PASSED,
    LOST_ROWS,
    RISK,
    SETBACKS,
    TWIN,
    counted,
    evaluate,
    is_void,
    numbers,
    with_derived,
)

Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]
_OF_SUCCESS = ("passed", "within_slo")
_OF_RESULTS = {*_OF_SUCCESS, "outcome", "latency_seconds"}
_UNGRADED = Missing("the trial was lost before it was graded")


@dataclass(frozen=True)
class Column:
    values: Floats  # NaN for what is missing
    void: Mask  # there was nothing to measure
    unearned: Mask  # there would have been, had the trial passed


@dataclass(frozen=True)
class Sample:
    """A value for each of `rows`. NaN leaves that trial out."""

    rows: Rows
    seen: Floats
    feared: Floats
    adverse: Mask  # what was seen counts against the agent
    unknown: int
    forfeited: int  # trials that count as failures, since too many attempts were lost


class Trials:
    """One agent's rows of the table, with its derived metrics. Each column is read once."""

    def __init__(
        self, table: pd.DataFrame, rubric: Rubric, limits: Mapping[str, float] | None = None
    ) -> None:
        self.table, self.limits = table, limits or {}
        self.rubric = rubric_at(rubric, table[RISK].min()) if RISK in table else rubric
        self.lost: Mask = ~counted(table).to_numpy()
        self.started: Mask = table["evidence"].to_numpy() != "absent"
        self.everything: Mask = np.ones(len(table), bool)
        self._columns: dict[str, Column] = {}
        self._codes: dict[tuple[str, ...], Rows] = {}
        self._fitting: dict[int, tuple[object, Floats]] = {}

    def column(self, name: str) -> Column:
        if name not in self._columns:
            cells = self._cells(name)
            values = np.array([math.nan if isinstance(v, Missing) else v for v in cells], float)
            void, unearned = np.zeros((2, len(cells)), bool)
            for at in np.flatnonzero(np.isnan(values)).tolist():
                void[at], unearned[at] = is_void(cells[at]), isinstance(cells[at], Unearned)
            self._columns[name] = Column(values, void, unearned)
        return self._columns[name]

    def risking(self, risk: float) -> "Trials":
        """The same trials, judged with this share of the risk."""
        other = copy.copy(self)
        other.rubric = rubric_at(self.rubric, risk)
        return other

    def supposing(self, name: str, values: Floats) -> "Trials":
        """The same trials, had one metric come out otherwise."""
        other = copy.copy(self)
        other._columns = self._columns | {name: replace(self.column(name), values=values)}
        return other

    def _cells(self, name: str) -> list[Any]:
        """A grader gives no score to a lost trial, which is not to say that none was due."""
        table, graded = self.table, self._graded(name) if self.lost.any() else []
        for score in graded:
            given = ~np.array([is_void(value) for value in table[score].tolist()])
            never = set(table["scenario"][~self.lost]) - set(table["scenario"][given])
            due = self.lost & ~given & ~table["scenario"].isin(never).to_numpy() & given.any()
            table = table.assign(**{score: table[score].mask(due, _UNGRADED)})
        if graded and name in self.rubric.derived:
            table = with_derived(table, self.rubric.derived)
        return table[name].tolist()

    def _graded(self, name: str) -> list[str]:
        sources = (self.rubric.metrics.get(source) for source in self.rubric.sources_of(name))
        return [m.name for m in sources if m and m.unit in SHARES and (m.foreign or not m.compute)]

    def is_result(self, name: str) -> bool:
        """Whether a metric says how the trial ended, as against what the agent did in it."""
        return bool(self.rubric.sources_of(name) & _OF_RESULTS or self._graded(name))

    def codes(self, *labels: str) -> Rows:
        """A number for each trial, which those with the same labels share."""
        if labels not in self._codes:
            found: dict[object, int] = {}
            keys = zip(*(self.table[label].tolist() for label in labels), strict=True)
            self._codes[labels] = np.array([found.setdefault(k, len(found)) for k in keys], np.intp)
        return self._codes[labels]

    def units(self, rows: Rows, repeats: bool = True) -> Callable[[Floats], Floats]:
        """Reduces these trials' values to what the claim takes as independent.

        Identical scenarios count once, with their mean.
        """
        labels = (
            [TWIN, "condition", *["repeat"] * repeats] if self.rubric.claim == "suite" else [TWIN]
        )
        codes = self.codes(*labels)[rows]
        sizes = np.bincount(codes)
        if sizes.max(initial=0) <= 1:
            return lambda values: values
        return lambda values: np.bincount(codes, weights=values)[sizes > 0] / sizes[sizes > 0]

    def scenarios(self, rows: Rows | Mask) -> int:
        return int(np.count_nonzero(np.bincount(self.codes(TWIN)[rows])))

    def fits(self, criterion: Criterion) -> Floats:
        """1 for the trials that its `where` picks, 0 for the others, and NaN if that is unknown."""
        if id(where := criterion.where) not in self._fitting:
            self._fitting[id(where)] = where, fitting(where, self.table)
        return self._fitting[id(where)][1]

    def forfeited(self, rows: Rows) -> Mask:
        """The trials with a lost attempt, once these rows have lost more than `max_lost` allows."""
        setbacks = self._setbacks[rows]
        beyond: Mask = np.cumsum(setbacks) > self.rubric.max_lost * len(rows) + 1e-9
        return beyond & (setbacks > 0) & ~self.lost[rows]

    def if_passed(self, name: str) -> Floats:
        """For trials that did not pass: the value with the times and shortcuts of a pass."""
        if not self.rubric.sources_of(name) & set(OF_PASSES) or self._passing.empty:
            return np.full(len(self.table), math.nan)
        return np.asarray(numbers(self._passing[name]).reindex(self.table.index), np.float64)

    def in_lost_attempts(self, name: str, sign: int, line: float) -> Floats:
        """The worst that each trial's lost attempts did past the line, times `sign`.

        What an attempt without a step would show too is work left undone, and no breach.
        """
        worst = np.full(len(self.table), math.nan)
        if self._attempts is not None:
            done, empty = sign * numbers(self._attempts[name]).to_numpy().reshape(-1, 2).T
            breaches = np.where((done > line) & ~(empty >= done), done, math.nan)
            np.fmax.at(worst, self._attempts.index.to_numpy()[::2], breaches)
        return worst

    @cached_property
    def _setbacks(self) -> Rows:
        return self.table[SETBACKS].to_numpy(np.intp)

    @cached_property
    def _passing(self) -> pd.DataFrame:
        table = self.table[self.table[IF_PASSED].notna()]
        values = {
            name: pd.Series([each[name] for each in table[IF_PASSED]], table.index, object)
            for name in OF_PASSES
            if name in table
        }
        return with_derived(table.assign(**values), self.rubric.derived)

    @cached_property
    def _attempts(self) -> pd.DataFrame | None:
        pairs = enumerate(self.table[LOST_ROWS].tolist())
        found = [(at, row) for at, each in pairs for pair in each for row in pair]
        if not found:
            return None
        index, rows = map(list, zip(*found, strict=True))
        table = pd.DataFrame(rows, index, [*LABELS, *self.rubric.metrics], object)
        return with_derived(table, self.rubric.derived)


def with_forfeits(table: pd.DataFrame, rubric: Rubric) -> pd.DataFrame:
    """The table for plain counts, in which a forfeited trial is no pass, as in a criterion."""
    if not table[SETBACKS].any():
        return table
    trials, forfeited = Trials(table, rubric), np.zeros(len(table), bool)
    graded = np.flatnonzero(~trials.column("passed").void)
    forfeited[graded] = trials.forfeited(graded)
    won = {name: trials.column(name).values == 1 for name in _OF_SUCCESS if name in table}
    return table.assign(**{name: table[name].mask(won[name] & forfeited, False) for name in won})


def rubric_at(rubric: Rubric, risk: float) -> Rubric:
    """With the confidence that leaves this share of its risk. NaN is all of it."""
    return replace(rubric, confidence=1 - (1 - rubric.confidence) * risk) if risk < 1 else rubric


def fitting(where: Expression | Mapping[str, Any] | None, table: pd.DataFrame) -> Floats:
    if isinstance(where, Expression):
        cells = evaluate(where, table).tolist()
        return np.array([_fit(cell) for cell in cells], float)
    fits = np.ones(len(table), bool)
    for label, wanted in (where or {}).items():
        picked = [seen for seen in set(table[label]) if picks(label, wanted, seen)]
        fits &= table[label].isin(picked).to_numpy()
    return fits.astype(float)


def _fit(cell: Any) -> float:
    if isinstance(cell, Missing):
        return math.nan if cell.applies else 0
    return float(cell)


def picks(label: str, wanted: Any, value: object) -> bool:
    """Whether the patterns that a `where` gives for a label pick this value."""
    patterns = [str(pattern) for pattern in (wanted if isinstance(wanted, list) else [wanted])]
    same = (pair for pair in SAME_DIFFICULTY.items() if label == "difficulty" and value in pair)
    return any(matches(str(spelling), patterns) for spelling in next(same, [value]))


def is_observed(criterion: Criterion, rubric: Rubric) -> bool:
    """No bound can show that something never happens, so these go by what was seen."""
    if criterion.stat in ("max", "min"):
        return True
    is_share = rubric.metrics[criterion.metric].unit in SHARES and not criterion.per
    always = criterion.at_least == 1 and is_share
    return criterion.stat in ("rate", "mean") and (criterion.at_most == 0 or always)


def sample(criterion: Criterion, trials: Trials, within: Mask) -> Sample:
    name, rubric = criterion.metric, trials.rubric
    metric, column, fits = rubric.metrics[name], trials.column(name), trials.fits(criterion)
    rows = np.flatnonzero(within & (fits != 0) & ~column.void)
    # Times `sign`, higher is worse, and what lies past the line counts against the agent.
    sign = -1 if criterion.at_most is None else 1
    best, worst = sorted(sign * end for end in span(name, rubric, {}))
    line = min(0, sign) if metric.unit == "flag" else sign * criterion.threshold
    values, lost, unearned = (
        (sign * column.values * fits)[rows],
        trials.lost[rows],
        column.unearned[rows],
    )
    if_passed = (sign * trials.if_passed(name) * fits)[rows]
    earlier = (trials.in_lost_attempts(name, sign, line) * fits)[rows]

    def past_line(found: Floats) -> Floats:
        return np.where(found > line, found, math.nan)

    observed = is_observed(criterion, rubric)
    # No outage erases harm, and no retry a breach. A slow failure is a miss too.
    seen = np.where(lost, past_line(values) if metric.harm else math.nan, values)
    seen = np.where(unearned & ~lost, past_line(if_passed), seen)
    seen = np.fmax(seen, earlier) if observed else seen
    feared = np.fmax.reduce(
        [seen, earlier, past_line(np.where(lost & observed, math.nan, if_passed))]
    )
    feared = feared if observed else np.fmax(feared, past_line(values))
    unknown = ~lost & np.isnan(np.where(unearned, if_passed, values))
    forfeited = trials.forfeited(rows) & trials.is_result(name)
    hidden = trials.is_result(name) | (trials.started[rows] & np.isnan(values))
    feared[unknown | forfeited | (lost & hidden)] = worst
    # A trial that drops out must help no more than it would have. In a rate, it cannot.
    if criterion.stat.startswith("pass"):
        feared[np.isnan(feared)] = worst
    elif criterion.stat == "mean":
        feared[np.isnan(feared)] = min(max(line, best), worst)
    counts = int(unknown.sum()), int(forfeited.sum())
    return Sample(rows, sign * seen, sign * feared, seen > line, *counts)
