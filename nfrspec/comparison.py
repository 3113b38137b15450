"""Is a candidate worse than its baseline, beyond noise?"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from nfrspec.criteria import Finding
from nfrspec.manifest import differences
from nfrspec.pairing import Difference, difference
from nfrspec.rubric import Rubric
from nfrspec.runs import Run
from nfrspec.scoring import Standing

_FOR_INTEREST = (
    "working_seconds",
    "llm_calls",
    "tool_calls",
    "input_tokens",
    "output_tokens",
    "cost",
)


@dataclass(frozen=True)
class Row:
    metric: str
    difference: Difference
    better: int  # 1 if the rubric wants it high, -1 if low, 0 if it does not say

    @property
    def regressed(self) -> bool:
        return self.difference.sign * self.better < 0

    @property
    def verdict(self) -> str:
        sign = self.difference.sign
        if not sign:
            return "cannot be told apart"
        if not self.better:
            return "higher" if sign > 0 else "lower"
        return "worse" if self.regressed else "better"


@dataclass(frozen=True)
class Comparison:
    rows: Sequence[Row]
    broken: Sequence[str]  # criteria that the baseline met and the candidate failed
    unseen: Sequence[str]  # criteria that the baseline met, and the candidate has no evidence for

    @property
    def regressed(self) -> bool:
        return bool(self.broken) or any(row.regressed for row in self.rows)


def compare(baseline: Standing, candidate: Standing, rubric: Rubric) -> Comparison:
    """Pair the trials of the scenarios that are the same on both sides."""
    changed = _changed_scenarios(baseline.current[0].run, candidate.current[0].run)
    first, second = (s.table[~s.table["scenario"].isin(changed)] for s in (baseline, candidate))
    directions = _directions(rubric)
    # Exact bounds on flags have risk to spare. Those on means do not, so they share theirs.
    means = sum(rubric.metrics[name].unit != "flag" for name in directions)
    shared = 1 - (1 - rubric.confidence) / max(means, 1)
    rows = []
    for name in dict.fromkeys([*directions, *_FOR_INTEREST]):
        confidence = None if rubric.metrics[name].unit == "flag" else shared
        found = difference(first, second, name, rubric, confidence)
        if found and (name in directions or found.first or found.second):
            rows.append(Row(name, found, directions.get(name, 0)))
    findings = zip(baseline.assessment.findings, candidate.assessment.findings, strict=True)
    once_met = [after for before, after in findings if before.status == "met"]
    failed = (finding for finding in once_met if finding.status == "failed")
    unknown = (f for f in once_met if f.scarce or (f.status == "not_assessed" and f.applies))
    return Comparison(rows, _titles(failed), _titles(unknown))


def _titles(findings: Iterable[Finding]) -> list[str]:
    lowest = {finding.criterion.title: finding.criterion.level for finding in [*findings][::-1]}
    return [f"{title} (Level {level})" for title, level in reversed(lowest.items())]


def _directions(rubric: Rubric) -> dict[str, int]:
    wishes: dict[str, set[int]] = {"passed": {1}}
    for criterion in (c for dimension in rubric.dimensions for c in dimension.criteria):
        if not criterion.attested:
            high = criterion.at_least is not None or criterion.stat == "drop"
            wishes.setdefault(criterion.metric, set()).add(1 if high else -1)
    return {name: sum(directions) for name, directions in wishes.items()}


def _changed_scenarios(first: Run, second: Run) -> list[str]:
    before, after = (run.manifest.get("scenarios", {}) for run in (first, second))
    return [name for name in before if after.get(name, before[name]) != before[name]]


def caveats(first: Run, second: Run) -> Iterator[str]:
    """All that differs between two runs, apart from their agents."""
    before, after = ({trial.scenario for trial in run.trials.values()} for run in (first, second))
    for names, what in (
        (_changed_scenarios(first, second), "changed between the runs"),
        (before - after, "only in the first run"),
        (after - before, "only in the second run"),
    ):
        if names:
            shown = ", ".join(sorted(names)[:5]) + (", ..." if len(names) > 5 else "")
            yield f"the scenarios differ: {len(names)} {what}, and left out of the pairs ({shown})"
    if first.manifest["rubric"] != second.manifest["rubric"]:
        yield "the rubrics differ: both runs are scored here under one"
    setting = ("phase", "seed", "limits", "conditions", "operator")
    sides = [
        {k: v for k, v in r.manifest.get("spec", {}).items() if k in setting}
        for r in (first, second)
    ]
    for change in differences({"spec": sides[0]}, {"spec": sides[1]})[:5]:
        yield f"the specs differ: {change}"
    for name, version in first.engines.items():
        if second.engines.get(name) != version:
            yield f"the engines differ: {name} {version} is not in the second run"
