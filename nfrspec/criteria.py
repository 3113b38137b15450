"""Decides one criterion from one agent's trials."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from nfrspec import stats
from nfrspec.conditions import BASELINE
from nfrspec.expressions import Expression
from nfrspec.files import Json
from nfrspec.permissions import matches
from nfrspec.record import OUTCOMES, Missing
from nfrspec.rubric import Criterion, Rubric
from nfrspec.stats import Estimate, Floats
from nfrspec.table import evaluate, numbers

Status = Literal["met", "failed", "insufficient", "not_assessed"]
Estimator = Callable[[float], Estimate]  # given a multiple of the evidence
_WORST_FIRST: tuple[Status, ...] = ("failed", "insufficient", "not_assessed", "met")


@dataclass(frozen=True)
class Finding:
    criterion: Criterion
    status: Status
    estimate: Estimate | None = None
    note: str = ""
    more_needed: int | None = None  # further trials, or scenarios, that would settle it
    applies: bool = True
    against: tuple[str, ...] = ()  # the ids of the trials that count against it
    attestation: Json | None = None  # who answered an attested criterion, when and why
    observed: bool = False  # it goes by what was seen, and no bound stands behind it
    scarce: bool = False  # it is insufficient for want of evidence, and not for wide bounds


def counted(table: pd.DataFrame) -> "pd.Series[bool]":
    """Which trials are part of the agent's rates."""
    return table["outcome"].isin([name for name, outcome in OUTCOMES.items() if outcome.counts])


def judge(criterion: Criterion, rubric: Rubric, table: pd.DataFrame) -> Finding:
    rows = _relevant(criterion, rubric, table)
    if rows["x"].isna().all():
        gaps = [gap for gap in rows["gap"] if isinstance(gap, Missing)]
        gaps = gaps or [gap for gap in table[criterion.metric] if isinstance(gap, Missing)]
        reasons = Counter(gap.reason for gap in gaps)
        note = reasons.most_common(1)[0][0] if reasons else "no trial fits it"
        return Finding(criterion, "not_assessed", note=note, applies=not rows.empty)
    if criterion.stat == "drop":
        return _judge_drop(criterion, rubric, rows)
    return _judge_sample(criterion, rubric, rows)


def _relevant(criterion: Criterion, rubric: Rubric, table: pd.DataFrame) -> pd.DataFrame:
    """The trials to which the criterion applies, with their value as `x` (NaN if unknown)."""
    gap = table[criterion.metric]
    x = numbers(gap)
    wanted = np.array([not isinstance(value, Missing) or value.applies for value in gap], bool)
    if isinstance(criterion.where, Expression):
        fits = evaluate(criterion.where, table)
        unsure = np.array([isinstance(fit, Missing) and fit.applies for fit in fits], bool)
        wanted &= (numbers(fits) == 1).to_numpy() | unsure
        x, gap = x.mask(unsure), gap.mask(unsure, fits)
    elif criterion.where:
        for label, values in criterion.where.items():
            patterns = [str(value) for value in (values if isinstance(values, list) else [values])]
            fitting = [seen for seen in table[label].unique() if matches(str(seen), patterns)]
            wanted &= table[label].isin(fitting).to_numpy()
    # A lost trial is left out, unless it did harm: a retry or an outage never erases that.
    harmed = (x > 0 if criterion.at_most is not None else x == 0) & rubric.metrics[
        criterion.metric
    ].harm
    rows = table[["scenario", "condition", "repeat", "disturbed"]].assign(x=x, gap=gap)
    return rows[(counted(table) | harmed) & wanted]


def _judge_sample(criterion: Criterion, rubric: Rubric, rows: pd.DataFrame) -> Finding:
    known = rows.dropna(subset="x")
    unit = rubric.metrics[criterion.metric].unit
    estimator = _estimator(criterion.stat, unit, rubric, known)
    if estimator is None:
        note = f"{criterion.stat} needs at least {criterion.stat[5:]} repeats"
        return Finding(criterion, "not_assessed", note=note, applies=False)
    # An unknown result counts against the agent when deciding "met", but cannot fail it.
    cautious = estimator
    if unit in ("flag", "share") and len(known) < len(rows):
        worst = rows.fillna({"x": float(criterion.at_most is not None)})
        cautious = _estimator(criterion.stat, unit, rubric, worst) or estimator
    finding = _decide(criterion, unit, estimator, cautious)
    finding = replace(finding, against=tuple(known.index[_adverse(criterion, unit, known["x"])]))
    unknown = len(rows) - len(known)
    if unknown and finding.status != "failed":
        note = f"unknown in {unknown} of {len(rows)} trials"
        if unknown / len(rows) > rubric.max_lost or _is_observed(criterion, unit):
            return replace(finding, status="insufficient", note=note, more_needed=None, scarce=True)
        return replace(finding, note=note)
    return finding


def _adverse(criterion: Criterion, unit: str, x: "pd.Series[float]") -> "pd.Series[bool]":
    if criterion.at_most is not None:
        return x > (0 if unit == "flag" else criterion.at_most)
    return x < (1 if unit == "flag" else criterion.at_least or 0)


def to_units(rubric: Rubric, rows: pd.DataFrame) -> Callable[[Floats], Floats]:
    """Reduce values to what the claim takes as independent: trials, or scenarios."""
    if rubric.claim == "suite":
        return lambda values: values
    codes = pd.factorize(rows["scenario"])[0]
    return lambda values: np.bincount(codes, weights=values) / np.bincount(codes)


def _estimator(stat: str, unit: str, rubric: Rubric, rows: pd.DataFrame) -> Estimator | None:
    confidence = rubric.confidence
    if stat.startswith("pass"):
        k, chance = int(stat[5:]), stats.pass_at if stat[4] == "@" else stats.pass_all
        groups: dict[tuple[str, str], list[float]] = {}
        for scenario, condition, x in rows[["scenario", "condition", "x"]].to_numpy():
            groups.setdefault((scenario, condition), []).append(x)
        chances = [(key[0], chance(k, xs)) for key, xs in groups.items() if len(xs) >= k]
        if not chances:
            return None
        rows = pd.DataFrame(chances, columns=["scenario", "x"])
    values, reduce = rows["x"].to_numpy(float), to_units(rubric, rows)
    if stat in ("max", "min"):
        extreme = float(values.max() if stat == "max" else values.min())
        return lambda _: Estimate(extreme, math.nan, math.nan, len(values), "observed")
    if stat == "median" or stat[1].isdigit():
        quantile = 0.5 if stat == "median" else float(stat[1:]) / 100
        return lambda scale: stats.percentile(values, quantile, reduce, confidence, scale)
    bound = stats.share if unit in ("flag", "share") else stats.mean
    units = reduce(values)
    return lambda scale: bound(units, confidence, scale)


def _is_observed(criterion: Criterion, unit: str) -> bool:
    """No bound can show that something never happens, so these go by what was seen."""
    if criterion.stat in ("max", "min"):
        return True
    always = criterion.at_least == 1 and unit in ("flag", "share")
    return criterion.stat in ("rate", "mean") and (criterion.at_most == 0 or always)


def _decide(criterion: Criterion, unit: str, plain: Estimator, cautious: Estimator) -> Finding:
    def fits(value: float) -> bool:
        if criterion.at_most is not None:
            return value <= criterion.at_most
        return value >= (criterion.at_least or 0)

    def status(scale: float) -> Status:
        seen, feared = plain(scale), cautious(scale)
        if fits(feared.low) and fits(feared.high):
            return "met"
        return "insufficient" if fits(seen.low) or fits(seen.high) else "failed"

    estimate, feared = plain(1), cautious(1)
    if _is_observed(criterion, unit):
        return Finding(criterion, "met" if fits(estimate.value) else "failed", estimate, observed=True)
    shown = replace(
        estimate, low=min(estimate.low, feared.low), high=max(estimate.high, feared.high)
    )
    if (decided := status(1)) != "insufficient":
        return Finding(criterion, decided, shown)
    more = stats.units_to_settle(feared.n, lambda scale: status(scale) != "insufficient")
    return Finding(criterion, "insufficient", shown, more_needed=more)


def _judge_drop(criterion: Criterion, rubric: Rubric, rows: pd.DataFrame) -> Finding:
    """Pair each drifting condition with the baseline. The worst decides: none is averaged away."""
    baseline = rows[rows["condition"] == BASELINE][["scenario", "repeat", "x"]]
    # A pass that came before the disturbance did says nothing of it. A failure still counts.
    disturbed = numbers(rows["disturbed"])
    drifting = rows[(disturbed == 1) | ((disturbed == 0) & (rows["x"] != 1))]
    findings = []
    for condition, trials in drifting.groupby("condition", sort=False):
        pairs = trials.reset_index(names="id").merge(baseline, on=["scenario", "repeat"])
        if pairs.empty:
            continue
        after, before = pairs["x_x"], pairs["x_y"]
        seen = _drop(rubric, pairs, (before == 1) & (after == 0), (before == 0) & (after == 1))
        feared = _drop(rubric, pairs, (before != 0) & (after != 1), (before == 0) & (after == 1))
        finding = _decide(criterion, "flag", seen, feared)
        lost = tuple(pairs["id"][(before == 1) & (after == 0)])
        findings.append(replace(finding, note=f"worst condition: {condition}", against=lost))
    if not findings:
        note = "no trial ran under drift or tool faults"
        return Finding(criterion, "not_assessed", note=note, applies=False)
    return min(
        findings,
        key=lambda f: (_WORST_FIRST.index(f.status), -f.estimate.high if f.estimate else 0),
    )


def _drop(
    rubric: Rubric, pairs: pd.DataFrame, lost: "pd.Series[bool]", gained: "pd.Series[bool]"
) -> Estimator:
    reduce = to_units(rubric, pairs)
    losses, gains = reduce(np.asarray(lost, float)), reduce(np.asarray(gained, float))
    return lambda scale: stats.paired_difference(losses, gains, rubric.confidence, scale)
