"""Warnings on rubrics and plans that are valid, but cannot be what their author wants."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations

import pandas as pd

from nfrspec.criteria import judge
from nfrspec.expressions import Expression
from nfrspec.levels import ACCURACY
from nfrspec.metrics import CORE_METRICS
from nfrspec.record import Ended, Missing, Note, Record, Trial
from nfrspec.rubric import Criterion, Rubric
from nfrspec.samples import fits_no_trial
from nfrspec.spec import Spec
from nfrspec.table import measure


def doubts(rubric: Rubric) -> Iterator[str]:
    for dimension in rubric.dimensions:
        for lower, higher in permutations(dimension.criteria, 2):
            if lower.level < higher.level and _is_looser(higher, lower):
                yield (
                    f"{dimension.id}: '{higher.metric}' is looser at Level {higher.level} "
                    f"({_bound(higher)}) than at Level {lower.level} ({_bound(lower)}), which "
                    "still has to be met"
                )
    for lower_level, higher_level in permutations(rubric.min_scenarios, 2):
        fewer = rubric.min_scenarios[higher_level] < rubric.min_scenarios[lower_level]
        if lower_level < higher_level and fewer:
            yield f"min_scenarios is lower at Level {higher_level} than at Level {lower_level}"
    asked = {c.level for dimension in rubric.dimensions for c in dimension.criteria}
    for level in sorted(set(range(2, rubric.top_level)) - asked):
        yield f"Level {level} has no criterion, so it comes only with a higher level"
    if all(dimension.id != ACCURACY for dimension in rubric.dimensions):
        yield f"without a dimension named '{ACCURACY}', one passed trial counts as doing the work"


def _is_looser(one: Criterion, other: Criterion) -> bool:
    def subject(criterion: Criterion) -> object:
        return criterion.metric, criterion.stat, getattr(criterion.where, "text", criterion.where)

    if subject(one) != subject(other):
        return False
    if one.at_least is not None and other.at_least is not None:
        return one.at_least < other.at_least
    return one.at_most is not None and other.at_most is not None and one.at_most > other.at_most


def _bound(criterion: Criterion) -> str:
    if criterion.at_most is not None:
        return f"at most {criterion.at_most:g}"
    return f"at least {criterion.at_least:g}"


def unfitting(rubric: Rubric, tables: Sequence[pd.DataFrame]) -> Iterator[str]:
    """A `where` that picks nothing is often a misspelling, which `if_applicable` would hide."""
    for criterion in (c for dimension in rubric.dimensions for c in dimension.criteria):
        if criterion.where and all(fits_no_trial(criterion, table) for table in tables):
            where = getattr(criterion.where, "text", criterion.where)
            yield f"no trial fits `where: {where}`, of the criterion on '{criterion.metric}'"


def out_of_reach(spec: Spec, trials: Sequence[Trial]) -> Iterator[str]:
    """The levels that even a flawless agent could not earn with these trials, and why."""
    rubric = spec.rubric
    own = [trial for trial in trials if trial.agent == trials[0].agent]
    if not own:
        return
    flawless = (Note("", "disturbance"), Ended("passed"))
    table = measure((Record(t, flawless) for t in own), {m.name: m for m in CORE_METRICS})
    scenarios = len({trial.scenario for trial in own})
    criteria = [criterion for dimension in rubric.dimensions for criterion in dimension.criteria]
    for level in range(2, rubric.top_level + 1):
        reasons = [_shortfall(c, rubric, table) for c in criteria if c.level == level]
        worst = max(filter(None, reasons), key=lambda reason: reason[0], default=None)
        needs = [worst[1]] if worst else []
        if scenarios < (least := rubric.min_scenarios.get(level, 0)):
            needs.append(f"it needs {least} scenarios, and there are {scenarios}")
        if needs:
            yield f"too few trials for any agent to reach Level {level}: {'; '.join(needs)}"
    if (cap := rubric.phase_caps[spec.phase]) < rubric.top_level:
        yield f"{spec.phase} evidence awards Level {cap} at most; a higher one is only measured"


def _shortfall(criterion: Criterion, rubric: Rubric, table: pd.DataFrame) -> tuple[int, str] | None:
    if criterion.attested:
        return None
    is_share = rubric.metrics[criterion.metric].unit in ("flag", "share")
    best = criterion.at_least is not None or criterion.stat == "drop"
    if not (is_share or criterion.stat == "median" or criterion.stat[1].isdigit()):
        return None  # What a mean needs depends on its spread.
    value = best if is_share else criterion.at_most or criterion.at_least or 0
    where = criterion.where
    if isinstance(where, Expression) and not set(where.names) <= set(table.columns):
        criterion = replace(criterion, where=None)
    column: list[object | Missing] = [value] * len(table)
    finding = judge(
        criterion, rubric, table.assign(**{criterion.metric: pd.Series(column, table.index)})
    )
    if finding.status != "insufficient" or not finding.estimate or not finding.more_needed:
        return None
    has, more = finding.estimate.n, finding.more_needed
    unit = "scenarios" if rubric.claim == "similar" else "trials an agent"
    if criterion.stat == "drop" and rubric.claim == "suite":
        unit = "trials under each condition"
    return more, f"'{criterion.metric}' {_bound(criterion)} needs {has + more} {unit}, not {has}"
