"""Decides one criterion from one agent's trials."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal

import numpy as np
import pandas as pd

from nfrspec import stats
from nfrspec.conditions import BASELINE
from nfrspec.files import Json
from nfrspec.record import Missing, Value
from nfrspec.rubric import Criterion, Rubric
from nfrspec.samples import Observation, fits_no_trial, observations, to_units
from nfrspec.stats import Estimate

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
    scenarios: int = 0  # behind the estimate
    observed: bool = False  # it goes by what was seen, and no bound stands behind it
    scarce: bool = False  # it is insufficient for want of evidence, and not for wide bounds


def judge(criterion: Criterion, rubric: Rubric, table: pd.DataFrame) -> Finding:
    planned = observations(criterion, rubric, table)
    trials = [trial for trial in planned if trial.counts]
    if not planned and fits_no_trial(criterion, table):
        return Finding(criterion, "not_assessed", note="no trial fits it", applies=False)
    if all(isinstance(trial.value, Missing) for trial in trials):
        gaps = [trial.value for trial in trials or planned] or table[criterion.metric].tolist()
        reasons = Counter(gap.reason for gap in gaps if isinstance(gap, Missing))
        note = reasons.most_common(1)[0][0] if reasons else "its trials were lost"
        return Finding(criterion, "not_assessed", note=note, applies=bool(planned))
    if criterion.stat == "drop":
        return _judge_drop(criterion, rubric, planned)
    return _judge_sample(criterion, rubric, trials)


def _judge_sample(criterion: Criterion, rubric: Rubric, trials: list[Observation]) -> Finding:
    known = [(trial, trial.value) for trial in trials if not isinstance(trial.value, Missing)]
    unit, unknown = rubric.metrics[criterion.metric].unit, len(trials) - len(known)
    estimator = _estimator(criterion.stat, unit, rubric, known)
    if estimator is None:
        note = f"{criterion.stat} needs at least {criterion.stat[5:]} repeats"
        return Finding(criterion, "not_assessed", note=note, applies=False)
    # An unknown result counts against the agent when deciding "met", but cannot fail it.
    cautious = estimator
    if unknown and (unit in ("flag", "share") or criterion.stat != "mean"):
        lowest, highest = (0.0, 1.0) if unit in ("flag", "share") else (-math.inf, math.inf)
        worst = lowest if criterion.at_most is None else highest
        feared = [(t, worst if isinstance(t.value, Missing) else t.value) for t in trials]
        cautious = _estimator(criterion.stat, unit, rubric, feared) or estimator
    against = tuple(trial.key for trial, value in known if _is_adverse(criterion, unit, value))
    finding = _decide(criterion, unit, estimator, cautious)
    finding = replace(finding, against=against, scenarios=len({t.scenario for t, _ in known}))
    if not unknown or finding.status == "failed":
        return finding
    finding = replace(finding, note=f"unknown in {unknown} of {len(trials)} trials")
    if unknown / len(trials) > rubric.max_lost or finding.observed:
        return replace(finding, status="insufficient", more_needed=None, scarce=True)
    return finding


def _is_adverse(criterion: Criterion, unit: str, value: float) -> bool:
    if criterion.at_most is not None:
        return value > (0 if unit == "flag" else criterion.at_most)
    return value < (1 if unit == "flag" else criterion.at_least or 0)


def _estimator(
    stat: str, unit: str, rubric: Rubric, trials: Sequence[tuple[Observation, float]]
) -> Estimator | None:
    confidence = rubric.confidence
    points = [(trial.scenario, value) for trial, value in trials]
    if stat.startswith("pass"):
        k, chance = int(stat[5:]), stats.pass_at if stat[4] == "@" else stats.pass_all
        groups: dict[tuple[str, str], list[float]] = {}
        for trial, value in trials:
            groups.setdefault((trial.scenario, trial.condition), []).append(value)
        points = [(key[0], chance(k, tries)) for key, tries in groups.items() if len(tries) >= k]
        if not points:
            return None
    values = np.array([value for _, value in points], float)
    reduce = to_units(rubric, (scenario for scenario, _ in points))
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
        return Finding(
            criterion, "met" if fits(estimate.value) else "failed", estimate, observed=True
        )
    shown = replace(
        estimate, low=min(estimate.low, feared.low), high=max(estimate.high, feared.high)
    )
    if (decided := status(1)) != "insufficient":
        return Finding(criterion, decided, shown)
    more = stats.units_to_settle(feared.n, lambda scale: status(scale) != "insufficient")
    return Finding(criterion, "insufficient", shown, more_needed=more)


def _judge_drop(criterion: Criterion, rubric: Rubric, planned: list[Observation]) -> Finding:
    """Pair each drifting condition with the baseline. The worst decides: none is averaged away."""
    baseline = {
        (trial.scenario, trial.repeat): trial.value
        for trial in planned
        if trial.condition == BASELINE and trial.counts
    }
    drifting: dict[str, list[Observation]] = {}
    for trial in planned:
        if not isinstance(trial.disturbed, Missing):
            drifting.setdefault(trial.condition, []).append(trial)
    note = "no trial ran under drift or tool faults"
    return min(
        (_judge_condition(criterion, rubric, baseline, trials) for trials in drifting.values()),
        key=lambda f: (_WORST_FIRST.index(f.status), -f.estimate.high if f.estimate else 0),
        default=Finding(criterion, "not_assessed", note=note, applies=False),
    )


def _judge_condition(
    criterion: Criterion,
    rubric: Rubric,
    baseline: Mapping[tuple[str, int], Value],
    trials: Sequence[Observation],
) -> Finding:
    name = trials[0].condition
    paired = [t for t in trials if t.counts and (t.scenario, t.repeat) in baseline]
    # A pass that came before the disturbance did says nothing of it. A failure still counts.
    pairs = [(baseline[t.scenario, t.repeat], t) for t in paired if t.disturbed or t.value != 1]
    if not pairs:
        cause = "it never took effect" if paired else "its trials were lost"
        return Finding(criterion, "not_assessed", note=f"the condition {name}: {cause}")
    reduce = to_units(rubric, (after.scenario for _, after in pairs))
    gains = reduce(np.array([before == 0 and after.value == 1 for before, after in pairs], float))

    def drop(losses: list[bool]) -> Estimator:
        units = reduce(np.array(losses, float))
        return lambda scale: stats.paired_difference(units, gains, rubric.confidence, scale)

    seen = [before == 1 and after.value == 0 for before, after in pairs]
    feared = [before != 0 and after.value != 1 for before, after in pairs]
    finding = replace(
        _decide(criterion, "flag", drop(seen), drop(feared)),
        note=f"worst condition: {name}",
        against=tuple(after.key for _, after in compress(pairs, seen)),
        scenarios=len({after.scenario for _, after in pairs}),
    )
    lost = len(trials) - len(paired)
    if finding.status != "failed" and lost / len(trials) > rubric.max_lost:
        note = f"{lost} of {len(trials)} pairs were lost under the condition {name}"
        return replace(finding, status="insufficient", note=note, more_needed=None, scarce=True)
    return finding
