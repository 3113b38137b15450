"""Is a candidate worse than its baseline, beyond noise?"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nfrspec.base.patterns import matches
from nfrspec.interfaces.metric import OF_EFFORT
from nfrspec.record.manifest import differences
from nfrspec.record.runs import Run
from nfrspec.rubric.load import SHARES, Rubric
from nfrspec.scoring import stats
from nfrspec.scoring.criteria import Finding
from nfrspec.scoring.differences import Difference, Pairs, changed_scenarios, difference
from nfrspec.scoring.standing import Standing, standing
from nfrspec.scoring.stats import Floats

_RISK_FOR_SUCCESS = 0.9  # of all that a comparison may take; the other metrics share the rest
_TRIFLE = 0.05  # of a threshold


@dataclass(frozen=True)
class Row:
    metric: str
    difference: Difference
    better: int  # 1 if the rubric wants it high, -1 if low, 0 if it does not say
    trifle: float = 0  # a change that is too small to matter, however sure

    @property
    def regressed(self) -> bool:
        found = self.difference
        return found.sign * self.better < 0 and abs(found.estimate.value) > self.trifle

    @property
    def verdict(self) -> str:
        sign = self.difference.sign
        if not sign:
            return "cannot be told apart"
        if self.regressed or sign == self.better:
            return "worse" if self.regressed else "better"
        return ("higher" if sign > 0 else "lower") + ", by a trifle" * bool(self.better)


@dataclass(frozen=True)
class Flip:
    """A scenario whose paired trials were passed more or less often."""

    scenario: str
    before: int
    after: int
    pairs: int


@dataclass(frozen=True)
class Comparison:
    rows: Sequence[Row]
    flips: Sequence[Flip]
    broken: Sequence[str]  # criteria that the baseline met and the candidate failed
    strays: Sequence[str]  # the same, by single events above the baseline's level
    unseen: Sequence[str]  # criteria that the baseline met, and the candidate has no evidence for

    @property
    def regressed(self) -> bool:
        return bool(self.broken) or any(row.regressed for row in self.rows)


def compare(baseline: Standing, candidate: Standing, rubric: Rubric) -> Comparison:
    """Pair the trials of the scenarios that are the same on both sides."""
    pairs = Pairs(baseline.table, candidate.table, rubric)
    findings = zip(baseline.assessment.findings, candidate.assessment.findings, strict=True)
    once_met = [after for before, after in findings if before.status == "met"]
    failed = [finding for finding in once_met if finding.status == "failed"]
    # One rare event may be chance. It is a regression only if it costs a level that was held.
    held = max(baseline.assessment.level, 2)
    strays = [f for f in failed if f.observed and f.criterion.level > held]
    broken = (finding for finding in failed if finding not in strays)
    unknown = (f for f in once_met if f.scarce or (f.status == "not_assessed" and f.applies))
    if _stopped_early(candidate):  # It sought the evidence for its level, and no more.
        unproven = (f for f in once_met if f.status not in ("met", "failed") and not f.waived)
        unknown = (f for f in unproven if f.criterion.level <= baseline.assessment.level)
    return Comparison(_rows(pairs, rubric), _flips(pairs), *map(_titles, (broken, strays, unknown)))


def _stopped_early(side: Standing) -> bool:
    return any(look.unjudged for stage in side.current for look in stage.looks.values())


def narrowed(whole: Standing, patterns: Sequence[str], rubric: Rubric) -> Standing:
    """The verdict from the scenarios that fit."""
    stages = [
        replace(stage, table=stage.table[kept])
        for stage in whole.current
        if any(kept := [matches(name, patterns) for name in stage.table["scenario"]])
    ]
    return standing(stages, rubric)


def _rows(pairs: Pairs, rubric: Rubric) -> list[Row]:
    directions = _directions(rubric)
    every = {name: pairs.values(name) for name in [*directions, *OF_EFFORT]}
    values = {name: sides for name, sides in every.items() if len(sides[0])}
    changes = {name: after - before for name, (before, after) in values.items()}
    risks = risk_shares(
        {n: c for n, c in changes.items() if directions.get(n)}, 1 - rubric.confidence
    )
    return [
        Row(
            name,
            difference(before, after, 1 - risks.get(name, 1 - rubric.confidence)),
            directions.get(name, 0),
            _trifle(name, rubric),
        )
        for name, (before, after) in values.items()
        if name in directions or before.any() or after.any()
    ]


def risk_shares(changes: Mapping[str, Floats], risk: float) -> dict[str, float]:
    """Share out the risk of a false alarm, so that all metrics together take no more than it.

    Success comes first. What its exact test leaves goes to the metrics that moved often enough
    to raise an alarm at all, and those that moved alike count as one.
    """
    first = risk * _RISK_FOR_SUCCESS
    left = risk - (stats.risk_taken(changes["passed"], first) if "passed" in changes else 0)
    others = {np.sign(each).tobytes(): each for name, each in changes.items() if name != "passed"}
    ways = 1
    while sum(stats.risk_taken(each, left / ways) > 0 for each in others.values()) > ways:
        ways += 1
    return {name: first if name == "passed" else left / ways for name in changes}


def _trifle(name: str, rubric: Rubric) -> float:
    """Times and costs differ between any two runs. Harm and rates have no trifles."""
    metric = rubric.metrics[name]
    if metric.unit in SHARES or metric.harm:
        return 0
    thresholds = (abs(c.threshold) for c in rubric.criteria if c.metric == name)
    return _TRIFLE * min(thresholds, default=0)


def _flips(pairs: Pairs) -> list[Flip]:
    before, after = pairs.sides("passed")
    table = pd.DataFrame({"scenario": pairs.scenarios, "a": before, "b": after, "pairs": 1})
    sums = table.dropna().groupby("scenario", sort=False).sum().astype(int)
    flips = [Flip(*row) for row in sums.itertuples()]
    return sorted((f for f in flips if f.before != f.after), key=lambda f: f.after - f.before)


def _titles(findings: Iterable[Finding]) -> list[str]:
    lowest = {finding.criterion.title: finding.criterion.level for finding in [*findings][::-1]}
    return [f"{title} (Level {level})" for title, level in reversed(lowest.items())]


def _directions(rubric: Rubric) -> dict[str, int]:
    wishes: dict[str, set[int]] = {"passed": {1}}
    for criterion in rubric.criteria:
        if not criterion.attested:
            high = criterion.at_least is not None or criterion.stat == "drop"
            wishes.setdefault(criterion.metric, set()).add(1 if high else -1)
    return {name: sum(directions) for name, directions in wishes.items()}


def caveats(baseline: Standing, candidate: Standing) -> Iterator[str]:
    """All that differs between two sides, apart from their agents."""
    if _stopped_early(baseline) or _stopped_early(candidate):
        yield (
            "a run stopped early, so there are fewer pairs, and a small regression may not show; "
            "resume it without --until-settled for all of them"
        )
    before, after = (_scenarios(side) for side in (baseline, candidate))
    for names, what in (
        (changed_scenarios(baseline.table, candidate.table), "changed between the runs"),
        (before - after, "only in the first run"),
        (after - before, "only in the second run"),
    ):
        if names:
            shown = ", ".join(sorted(names)[:5]) + (", ..." if len(names) > 5 else "")
            yield f"the scenarios differ: {len(names)} {what}, and left out of the pairs ({shown})"
    yield from _between_runs(baseline.current[-1].run, candidate.current[-1].run)


def _scenarios(side: Standing) -> set[str]:
    """With those that it was spared."""
    planned = (stage.run.manifest["scenarios"] for stage in side.current if stage.looks)
    return set(side.table["scenario"]).union(*planned)


def _between_runs(first: Run, second: Run) -> Iterator[str]:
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
