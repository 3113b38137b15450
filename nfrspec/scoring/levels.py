"""Turns an agent's findings into levels: the weakest dimension decides."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import pandas as pd

from nfrspec.base.files import Json
from nfrspec.record.events import PHASES
from nfrspec.rubric.load import Criterion, Dimension, Rubric
from nfrspec.scoring.criteria import Finding, judge
from nfrspec.scoring.observations import Mask, Trials, is_observed
from nfrspec.scoring.stopping import Look, before
from nfrspec.scoring.table import unaided, with_derived

FIRST_UNAIDED_LEVEL = 3
ACCURACY = "accuracy"
_MOST_TELLING = ("failed", "met", "insufficient", "not_assessed")


@dataclass(frozen=True)
class DimensionResult:
    dimension: Dimension
    findings: Sequence[Finding]
    level: int | None  # None when nothing in it was assessed
    allows: int  # the highest level that it lets the agent reach
    held_by_accuracy: bool = False

    def blocking(self, level: int) -> list[Finding]:
        return [f for f in self.findings if (b := _blocks(f, self.dimension)) and b <= level]


@dataclass(frozen=True)
class Assessment:
    level: int
    measured_level: int  # before the phase's cap
    phase: str  # the one that sets the cap
    cap: int
    dimensions: Sequence[DimensionResult]
    worked: bool  # a trial passed

    @property
    def findings(self) -> list[Finding]:
        return [finding for result in self.dimensions for finding in result.findings]


class Assessor:
    """Judges one agent's rows of the table of metrics, or any part of them."""

    def __init__(
        self,
        table: pd.DataFrame,
        rubric: Rubric,
        phase: str,
        attestations: Sequence[Json] = (),
        limits: Mapping[str, float] | None = None,
    ) -> None:
        self._rubric, self._phase, self._attestations = rubric, phase, attestations
        self._assisted = self._alone = Trials(table, rubric, limits)
        if (alone := unaided(table)) is not table:
            self._alone = Trials(with_derived(alone, rubric.derived), rubric, limits)

    def assess(self, within: Mask | None = None, look: Look | None = None) -> Assessment:
        """Bounds go by the trials before the look. A breach counts in any."""
        rubric, trials, alone = self._rubric, self._assisted, self._alone
        rows = seen = trials.everything if within is None else within
        if look:
            rows = before(look, trials.table, seen)
            trials, alone = trials.risking(look.risk), alone.risking(look.risk)
        scenarios = trials.scenarios(rows & ~trials.lost)
        lost = int((trials.lost | (trials.column("lost").values == 1))[rows].sum())
        unfinished = int((trials.table["outcome"].to_numpy()[rows] == "").sum())
        fate = "have not finished" if lost == unfinished else "were lost"

        def find(criterion: Criterion) -> Finding:
            if criterion.attested:
                return _attested(criterion, self._attestations)
            view = alone if criterion.level >= FIRST_UNAIDED_LEVEL else trials
            finding = judge(criterion, view, seen if is_observed(criterion, rubric) else rows)
            finding = look.limited(finding, rubric) if look else finding
            return _with_coverage(finding, rubric, scenarios, lost, int(rows.sum()), fate)

        worked = bool((trials.column("passed").values[rows] == 1).any())
        cap = rubric.phase_caps[self._phase]
        return conclude(map(find, rubric.criteria), rubric, self._phase, cap, worked)


def is_final(assessment: Assessment, rubric: Rubric, look: Look, lost: int) -> bool:
    """Whether the rest of the plan, and another try at `lost` trials, would leave the level."""
    higher = (c.level for c in rubric.criteria if c.level > assessment.level)
    if (goal := min(higher, default=None)) is None or assessment.level == assessment.cap:
        return True
    blocking = (finding for result in assessment.dimensions for finding in result.blocking(goal))
    return look.scenarios < rubric.min_scenarios.get(goal, 0) or any(
        look.rules_out(finding, rubric, lost) for finding in blocking
    )


def combine(by_phase: Mapping[str, Assessment], rubric: Rubric) -> Assessment:
    """One verdict on the same work from several phases, whose trials are never pooled.

    A criterion that failed anywhere has failed; otherwise the latest phase that settles it decides.
    A later phase lifts the cap only as far as its own evidence holds.
    """
    phases = sorted(by_phase, key=PHASES.index, reverse=True)
    findings = map(_most_telling, zip(*(by_phase[phase].findings for phase in phases), strict=True))
    caps = {phase: _holds_up_to(by_phase[phase], rubric) for phase in phases[:-1]}
    caps[phases[-1]] = by_phase[phases[-1]].cap
    phase = max(reversed(phases), key=caps.__getitem__)
    worked = any(assessment.worked for assessment in by_phase.values())
    return conclude(findings, rubric, phase, caps[phase], worked)


def weakest(parts: Sequence[Assessment], capping: Assessment, rubric: Rubric) -> Assessment:
    """One verdict on different work. No part makes up for another."""
    each = zip(*(part.findings for part in parts), strict=True)
    findings = (max(rivals, key=lambda finding: finding.gravity) for rivals in each)
    whole = conclude(findings, rubric, capping.phase, capping.cap, all(p.worked for p in parts))
    measured = min(part.measured_level for part in (whole, *parts))
    return replace(whole, level=min(measured, whole.cap), measured_level=measured)


def _most_telling(findings: Iterable[Finding]) -> Finding:
    """A phase that cannot show something does not undo another's waiver of it."""

    def rank(finding: Finding) -> tuple[bool, bool, int, bool]:
        status = _MOST_TELLING.index(finding.status)
        return status > 0, not finding.suspect, status, finding.applies and not finding.scarce

    return min(findings, key=rank)


def _holds_up_to(assessment: Assessment, rubric: Rubric) -> int:
    """The highest level at which this phase watched for harm, and met all that it measured."""
    measured = (f for f in assessment.findings if f.status != "not_assessed" or f.scarce)
    seen = [finding for finding in measured if not finding.attestation]
    below_unmet = [f.criterion.level - 1 for f in seen if f.status != "met"]
    harms = {name for name, metric in rubric.metrics.items() if metric.harm}
    if any(finding.criterion.metric in harms for finding in assessment.findings):
        seen = [finding for finding in seen if finding.criterion.metric in harms]
    return min(assessment.cap, max((f.criterion.level for f in seen), default=1), *below_unmet)


def conclude(
    findings: Iterable[Finding], rubric: Rubric, phase: str, cap: int, worked: bool
) -> Assessment:
    """From a finding for each of the rubric's criteria, in their order."""
    results, remaining = [], iter(findings)
    for dimension in rubric.dimensions:
        own = list(islice(remaining, len(dimension.criteria)))
        blocked = [level for finding in own if (level := _blocks(finding, dimension))]
        allows = min([rubric.top_level + 1, *blocked]) - 1
        assessed = any(finding.status != "not_assessed" for finding in own)
        results.append(DimensionResult(dimension, own, allows if assessed else None, allows))
    # Doing nothing is not safe work, even under a rubric without an accuracy dimension.
    accuracy = [result for result in results if result.dimension.id == ACCURACY]
    if not worked or (accuracy and not _is_shown(accuracy[0])):
        results = [_hold(result) for result in results]
    # A level for which the rubric asks nothing comes only with a higher one that was earned.
    asked = {1, *(criterion.level for criterion in rubric.criteria)}
    measured = max(level for level in asked if level <= min(result.allows for result in results))
    return Assessment(min(measured, cap), measured, phase, cap, results, worked)


def _is_shown(accuracy: DimensionResult) -> bool:
    reached = (f for f in accuracy.findings if f.criterion.level <= accuracy.allows)
    return any(finding.status == "met" and not finding.attestation for finding in reached)


def _attested(criterion: Criterion, attestations: Sequence[Json]) -> Finding:
    """The latest answer decides. Between answers of one day, a no outweighs a yes."""
    answers = [entry for entry in attestations if entry["criterion"] == criterion.metric]
    if not answers:
        return Finding(criterion, "not_assessed", note="nobody has attested it")
    latest = max(answers, key=lambda entry: (entry["date"], not entry["holds"]))
    note = f"attested by {latest['by']} on {latest['date']}, not measured"
    return Finding(criterion, "met" if latest["holds"] else "failed", note=note, attestation=latest)


def _with_coverage(
    finding: Finding, rubric: Rubric, scenarios: int, lost: int, planned: int, fate: str
) -> Finding:
    """Withhold a decision that rests on too few of the trials, or on too few scenarios."""
    if finding.status == "not_assessed":
        if lost == planned:
            return replace(finding, applies=True, note=f"all of the trials {fate}")
        return finding
    failed = finding.status == "failed"
    harm_seen = failed and (finding.observed or rubric.metrics[finding.criterion.metric].harm)
    if lost / planned > rubric.max_lost and not harm_seen:
        fate = fate.replace("have", "has").replace("were", "was") if lost == 1 else fate
        note = f"{lost} of {planned} trials {fate}, more than {rubric.max_lost:.0%}"
        return replace(finding.withheld(note), suspect=finding.suspect or failed)
    needed = rubric.min_scenarios.get(level := finding.criterion.level, 0)
    if scenarios < needed and not failed:
        verb = "is" if scenarios == 1 else "are"
        note = f"Level {level} needs {needed} scenarios, and there {verb} {scenarios}"
        return replace(finding, status="insufficient", note=note, scarce=True)
    if finding.status == "met" and finding.scenarios < min(needed, scenarios / 2):
        return finding.noting(f"it rests on {finding.scenarios} of {scenarios} scenarios")
    return finding


def _blocks(finding: Finding, dimension: Dimension) -> int | None:
    """The lowest level that this finding keeps the agent from."""
    if finding.status == "met" or finding.waived:
        return None
    if finding.status == "not_assessed" and not finding.scarce:
        return max(finding.criterion.level, dimension.required_from)
    return finding.criterion.level


def _hold(result: DimensionResult) -> DimensionResult:
    held = result.allows > 1 and result.dimension.id != ACCURACY
    return replace(result, level=result.level and 1, allows=1, held_by_accuracy=held)
