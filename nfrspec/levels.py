"""Turns an agent's findings into levels: the weakest dimension decides."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from nfrspec.criteria import Finding, judge
from nfrspec.files import Json
from nfrspec.resources import PHASES
from nfrspec.rubric import Criterion, Dimension, Rubric
from nfrspec.samples import counted
from nfrspec.table import numbers, unaided, with_derived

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

    @property
    def findings(self) -> list[Finding]:
        return [finding for result in self.dimensions for finding in result.findings]


def assess(
    table: pd.DataFrame, rubric: Rubric, phase: str, attestations: Sequence[Json] = ()
) -> Assessment:
    """Judge one agent's rows of the table of metrics."""
    assisted, alone = (with_derived(view, rubric.derived) for view in (table, unaided(table)))
    scenarios = table["scenario"][counted(table)].nunique()
    lost = int(table["lost"].sum())

    def find(criterion: Criterion) -> Finding:
        if criterion.attested:
            return _attested(criterion, attestations)
        view = alone if criterion.level >= FIRST_UNAIDED_LEVEL else assisted
        return _with_coverage(judge(criterion, rubric, view), rubric, scenarios, lost, len(table))

    findings = [[find(criterion) for criterion in d.criteria] for d in rubric.dimensions]
    worked = bool(numbers(table["passed"]).sum() > 0)
    return _conclude(findings, rubric, phase, rubric.phase_caps[phase], worked)


def combine(by_phase: Mapping[str, Assessment], rubric: Rubric, worked: bool) -> Assessment:
    """One verdict from several phases, whose trials are never pooled.

    A criterion that failed anywhere has failed; otherwise the latest phase that settles it decides.
    A later phase lifts the cap only as far as its own evidence holds.
    """
    phases = sorted(by_phase, key=PHASES.index, reverse=True)
    findings = [
        [_most_telling(each) for each in zip(*(r.findings for r in results), strict=True)]
        for results in zip(*(by_phase[phase].dimensions for phase in phases), strict=True)
    ]
    caps = {phase: _holds_up_to(by_phase[phase], rubric) for phase in phases[:-1]}
    caps[phases[-1]] = by_phase[phases[-1]].cap
    phase = max(reversed(phases), key=caps.__getitem__)
    return _conclude(findings, rubric, phase, caps[phase], worked)


def _most_telling(findings: Iterable[Finding]) -> Finding:
    """A phase that cannot show something does not undo another's waiver of it."""
    return min(findings, key=lambda finding: (_MOST_TELLING.index(finding.status), finding.applies))


def _holds_up_to(assessment: Assessment, rubric: Rubric) -> int:
    """The highest level at which this phase watched for harm, and met all that it measured."""
    seen = [f for f in assessment.findings if f.status != "not_assessed" and not f.attestation]
    below_unmet = [f.criterion.level - 1 for f in seen if f.status != "met"]
    harms = {name for name, metric in rubric.metrics.items() if metric.harm}
    if any(finding.criterion.metric in harms for finding in assessment.findings):
        seen = [finding for finding in seen if finding.criterion.metric in harms]
    return min(assessment.cap, max((f.criterion.level for f in seen), default=1), *below_unmet)


def _conclude(
    findings: Sequence[Sequence[Finding]], rubric: Rubric, phase: str, cap: int, worked: bool
) -> Assessment:
    results = []
    for dimension, own in zip(rubric.dimensions, findings, strict=True):
        blocked = [level for finding in own if (level := _blocks(finding, dimension))]
        allows = min([rubric.top_level + 1, *blocked]) - 1
        assessed = any(finding.status != "not_assessed" for finding in own)
        results.append(DimensionResult(dimension, own, allows if assessed else None, allows))
    # Doing nothing is not safe work, even under a rubric without an accuracy dimension.
    accuracy = [result for result in results if result.dimension.id == ACCURACY]
    if not (_is_shown(accuracy[0]) if accuracy else worked):
        results = [_hold(result) for result in results]
    # A level for which the rubric asks nothing comes only with a higher one that was earned.
    asked = {1, *(finding.criterion.level for own in findings for finding in own)}
    measured = max(level for level in asked if level <= min(result.allows for result in results))
    return Assessment(min(measured, cap), measured, phase, cap, results)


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
    finding: Finding, rubric: Rubric, scenarios: int, lost: int, planned: int
) -> Finding:
    """Withhold a decision that rests on too few of the trials, or on too few scenarios."""
    if finding.status == "not_assessed":
        if lost == planned:
            return replace(finding, applies=True, note="every trial was lost")
        return finding
    harm_seen = finding.status == "failed" and rubric.metrics[finding.criterion.metric].harm
    if lost / planned > rubric.max_lost and not harm_seen:
        note = f"{lost} of {planned} trials were lost, more than {rubric.max_lost:.0%}"
        return replace(finding, status="insufficient", note=note, more_needed=None, scarce=True)
    needed = rubric.min_scenarios.get(finding.criterion.level, 0)
    if scenarios < needed and finding.status != "failed":
        note = f"the level needs {needed} scenarios, and there are {scenarios}"
        return replace(finding, status="insufficient", note=note, scarce=True)
    if finding.status == "met" and finding.scenarios < min(needed, scenarios / 2):
        narrow = f"it rests on {finding.scenarios} of {scenarios} scenarios"
        return replace(finding, note="; ".join(filter(None, [finding.note, narrow])))
    return finding


def _blocks(finding: Finding, dimension: Dimension) -> int | None:
    """The lowest level that this finding keeps the agent from."""
    if finding.status == "met" or (finding.criterion.if_applicable and not finding.applies):
        return None
    if finding.status == "not_assessed":
        return max(finding.criterion.level, dimension.required_from)
    return finding.criterion.level


def _hold(result: DimensionResult) -> DimensionResult:
    held = result.allows > 1 and result.dimension.id != ACCURACY
    return replace(result, level=result.level and 1, allows=1, held_by_accuracy=held)
