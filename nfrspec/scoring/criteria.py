"""Decides one criterion from one agent's trials."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from nfrspec.base.files import Json
from nfrspec.record.events import BASELINE, Missing
from nfrspec.rubric.load import Criterion, Rubric
from nfrspec.scoring import stats
from nfrspec.scoring.estimators import Estimator, estimator, ratio
from nfrspec.scoring.observations import Mask, Rows, Trials, is_observed, sample
from nfrspec.scoring.spans import span
from nfrspec.scoring.stats import Estimate, Floats

Status = Literal["met", "failed", "insufficient", "not_assessed"]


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
    scarce: bool = False  # it is open for want of evidence, and not for wide bounds
    suspect: bool = False  # it fails if what was lost or is unknown counts against the agent

    @property
    def waived(self) -> bool:
        return self.criterion.if_applicable and not self.applies

    @property
    def gravity(self) -> int:
        """Higher is worse for the agent."""
        blocks_at_once = self.status == "insufficient" or self.scarce
        steps = (self.status == "met", self.status == "not_assessed", blocks_at_once, self.suspect)
        ranks = [rank for rank, holds in enumerate(steps, 1) if holds]
        return 0 if self.waived else 5 if self.status == "failed" else max(ranks)

    def withheld(self, note: str) -> "Finding":
        return replace(self, status="insufficient", note=note, more_needed=None, scarce=True)

    def noting(self, note: str) -> "Finding":
        return replace(self, note="; ".join(filter(None, [self.note, note])))


def judge(criterion: Criterion, trials: Trials, within: Mask | None = None) -> Finding:
    """From all of the trials, or from those `within` a mask."""
    within = trials.everything if within is None else within
    if not (within & (trials.fits(criterion) != 0)).any():
        return Finding(criterion, "not_assessed", note="no trial fits it", applies=False)
    if criterion.stat == "drop":
        return _judge_drop(criterion, trials, within)
    finding = (_judge_ratio if criterion.per else _judge_sample)(criterion, trials, within)
    if finding.status == "met" and flatters(criterion, trials.rubric):
        return finding.withheld(
            f"{criterion.stat} of a true-or-false metric shows only its best trials"
        )
    return finding


def meets(criterion: Criterion, value: float) -> bool:
    capped = criterion.at_most is not None
    return value <= criterion.threshold if capped else value >= criterion.threshold


def flatters(criterion: Criterion, rubric: Rubric) -> bool:
    """Whether it reads a flag at its good end, where a few good trials meet any threshold."""
    place = {"max": 1.0, "min": 0.0}.get(criterion.stat, criterion.percentile)
    if place is None or rubric.metrics[criterion.metric].unit != "flag":
        return False
    return place > 0.5 if criterion.at_most is None else place < 0.5


def _judge_sample(criterion: Criterion, trials: Trials, within: Mask) -> Finding:
    found = sample(criterion, trials, within)
    rows, known = found.rows, ~np.isnan(found.seen)
    if not known.any():
        return _unassessed(criterion, trials, within, rows)
    plain, cautious = (estimator(criterion, trials, rows, v) for v in (found.seen, found.feared))
    if cautious is None:
        note = f"{criterion.stat} needs at least {criterion.stat[5:]} repeats"
        return Finding(criterion, "not_assessed", note=note, applies=False)
    finding = _decide(criterion, trials.rubric, plain or cautious, cautious)
    if found.forfeited and finding.status != "failed" and not finding.observed:
        finding = replace(finding, estimate=cautious(1))  # The retries' own rate would flatter.
    against = tuple(trials.table.index[rows[found.adverse]].tolist())
    finding = replace(finding, against=against, scenarios=trials.scenarios(rows[known]))
    return _with_gaps(finding, trials, rows, found.unknown, found.forfeited)


def _judge_ratio(criterion: Criterion, trials: Trials, within: Mask) -> Finding:
    top, bottom = trials.column(criterion.metric), trials.column(criterion.per)
    fits = trials.fits(criterion)
    rows = np.flatnonzero(within & (fits != 0) & ~top.void & ~bottom.void)
    above, below = ((np.where(c.unearned, 0, c.values) * fits)[rows] for c in (top, bottom))
    lost, forfeited = trials.lost[rows], trials.forfeited(rows)
    known = ~lost & ~np.isnan(above + below)
    if not known.any():
        return _unassessed(criterion, trials, within, rows)
    if not (above[known].any() or below[known].any()):
        note = f"'{criterion.per}' is 0 in every trial"
        return Finding(
            criterion, "not_assessed", note=note, applies=trials.is_result(criterion.per)
        )

    def feared(name: str, values: Floats, is_burden: bool) -> Floats:
        """A lost trial keeps what it spent, and earns nothing."""
        if not is_burden:
            return np.where(lost | np.isnan(values) | forfeited & trials.is_result(name), 0, values)
        return np.where(
            np.isnan(values),
            np.where(lost & ~trials.started[rows], 0, span(name, trials.rubric, {})[1]),
            values,
        )

    capped = criterion.at_most is not None
    worst = feared(criterion.metric, above, capped), feared(criterion.per, below, not capped)
    plain = ratio(criterion, trials, rows[known], above[known], below[known])
    finding = _decide(criterion, trials.rubric, plain, ratio(criterion, trials, rows, *worst))
    finding = replace(finding, scenarios=trials.scenarios(rows[known]))
    return _with_gaps(finding, trials, rows, int((~lost & ~known).sum()), int(forfeited.sum()))


def _unassessed(criterion: Criterion, trials: Trials, within: Mask, rows: Rows) -> Finding:
    """Where losses or failures left nothing to go by, that holds the agent as a miss would."""
    lost, unearned = trials.lost[rows], trials.column(criterion.metric).unearned[rows]
    if len(rows) and lost.all():
        note = "its trials were lost"
        return Finding(criterion, "not_assessed", note=note, scarce=True, suspect=True)
    shown = rows[~lost] if len(rows) else np.flatnonzero(within)
    names = filter(None, (criterion.metric, criterion.per))
    cells = (cell for name in names for cell in trials.table[name].to_numpy()[shown])
    reasons = Counter(cell.reason for cell in cells if isinstance(cell, Missing))
    note = reasons.most_common(1)[0][0] if reasons else "it is unknown which trials fit it"
    scarce = bool(len(rows) and (unearned | lost).all())
    return Finding(criterion, "not_assessed", note=note, applies=bool(len(rows)), scarce=scarce)


def _with_gaps(
    finding: Finding, trials: Trials, rows: Rows, unknown: int, forfeited: int
) -> Finding:
    """Say what is missing from a criterion's own trials, and withhold it if too much is."""
    if finding.status == "failed":
        return finding
    total, lost, most = len(rows), int(trials.lost[rows].sum()), trials.rubric.max_lost
    if lost / total > most:
        verb = "was" if lost == 1 else "were"
        return finding.withheld(f"{lost} of its {total} trials {verb} lost, more than {most:.0%}")
    if unknown:
        finding = finding.noting(f"unknown in {unknown} of {total - lost} trials")
    if forfeited:
        finding = finding.noting(f"{forfeited} trials with a lost attempt count as failures")
    if lost and finding.status != "met":
        finding = finding.noting(f"{lost} lost trials could hide a miss")
    hopeless = finding.status != "met" and finding.more_needed is None and finding.note
    if hopeless or (unknown and (finding.observed or unknown / (total - lost) > most)):
        return finding.withheld(finding.note)
    return finding


def _decide(criterion: Criterion, rubric: Rubric, plain: Estimator, cautious: Estimator) -> Finding:
    capped, fits = criterion.at_most is not None, partial(meets, criterion)

    def is_missed(estimate: Estimate) -> bool:
        return not fits(estimate.low if capped else estimate.high)

    def status(scale: float) -> Status:
        if is_missed(plain(scale)):
            return "failed"
        feared = cautious(scale)
        return "met" if fits(feared.high if capped else feared.low) else "insufficient"

    seen, feared = plain(1), cautious(1)
    if is_observed(criterion, rubric):
        clear: Status = "met" if fits(feared.value) else "insufficient"
        decided = clear if fits(seen.value) else "failed"
        finding = Finding(criterion, decided, seen, observed=True, suspect=decided != "met")
        hidden = decided == "insufficient"
        return (
            finding.withheld("a trial that did not pass could hide a breach") if hidden else finding
        )
    if capped:
        shown = replace(seen, high=max(seen.value, feared.high), assumes=feared.assumes)
    else:
        shown = replace(seen, low=min(seen.value, feared.low), assumes=feared.assumes)
    if (decided := status(1)) != "insufficient":
        return Finding(criterion, decided, shown)
    more = stats.units_to_settle(feared.n, lambda scale: status(scale) != "insufficient")
    return Finding(criterion, "insufficient", shown, more_needed=more, suspect=is_missed(feared))


def _judge_drop(criterion: Criterion, trials: Trials, within: Mask) -> Finding:
    """Pair each drifting condition with the baseline. The worst decides: none is averaged away."""
    column, conditions = trials.column(criterion.metric), trials.table["condition"].to_numpy()
    picked = within & (trials.fits(criterion) != 0) & ~column.void
    cases, baseline = trials.codes("scenario", "repeat"), picked & (conditions == BASELINE)
    partners = np.full(len(cases), -1)
    partners[cases[baseline]] = np.flatnonzero(baseline)
    drifting = picked & ~trials.column("disturbed").void & (partners[cases] >= 0)
    findings = []
    for name in dict.fromkeys(conditions[drifting].tolist()):
        rows = np.flatnonzero(drifting & (conditions == name))
        findings.append(_judge_condition(criterion, trials, name, partners[cases[rows]], rows))
    note = "no trial ran under drift or tool faults"
    return max(
        findings,
        key=lambda finding: (finding.gravity, finding.estimate.high if finding.estimate else 0),
        default=Finding(criterion, "not_assessed", note=note, applies=False),
    )


def _judge_condition(
    criterion: Criterion, trials: Trials, name: str, first: Rows, second: Rows
) -> Finding:
    """Every pair counts, disturbed or not, since how long a trial runs depends on how it goes."""
    rubric, column = trials.rubric, trials.column(criterion.metric)
    values = np.where(trials.lost, math.nan, np.where(column.unearned, 0, column.values))
    before, after = values[first], values[second]
    paired = ~trials.lost[first] & ~trials.lost[second]
    struck = trials.column("disturbed").values[second] == 1
    if not paired.any():
        note = f"the condition {name}: its trials were lost"
        return Finding(criterion, "not_assessed", note=note, scarce=True, suspect=True)
    if np.isnan(before + after).all():
        return _unassessed(criterion, trials, trials.everything, second)

    def drop(kept: Mask, losses: Mask, gains: Mask) -> Estimator:
        lose, gain = (
            trials.units(second[kept])(each[kept].astype(np.float64)) for each in (losses, gains)
        )
        reach = float(struck[kept].mean()) or 1.0
        return lambda scale: _undiluted(
            stats.paired_difference(lose, gain, rubric.confidence, scale), reach
        )

    forfeited, losses = trials.forfeited(second), (before == 1) & (after == 0)
    gains, feared = (before == 0) & (after == 1), (before != 0) & ((after != 1) | forfeited)
    cautious = drop(np.ones_like(paired), feared, gains & ~forfeited)
    finding = replace(
        _decide(criterion, rubric, drop(paired, losses, gains), cautious),
        note=f"worst condition: {name}",
        against=tuple(trials.table.index[second[losses]].tolist()),
        scenarios=trials.scenarios(second[paired]),
    )
    if finding.status == "failed":
        return finding
    if (lost := int((~paired).sum())) / len(paired) > rubric.max_lost:
        return finding.withheld(
            f"{lost} of {len(paired)} pairs were lost under the condition {name}"
        )
    if not struck.any():
        return Finding(
            criterion, "not_assessed", note=f"the condition {name}: it never took effect"
        )
    tested = len(trials.units(second[struck])(after[struck]))
    if (
        finding.status == "met"
        and stats.upper_bound(0, tested, rubric.confidence) > criterion.threshold
    ):
        return finding.withheld(f"the condition {name} took effect in only {struck.sum()} trials")
    return finding


def _undiluted(drop: Estimate, reach: float) -> Estimate:
    """Once a drop is shown, it belongs to the share of trials that the condition reached."""
    if drop.low <= 0:
        return drop
    value, low, high = (min(figure / reach, 1.0) for figure in (drop.value, drop.low, drop.high))
    return replace(drop, value=value, low=low, high=high)
