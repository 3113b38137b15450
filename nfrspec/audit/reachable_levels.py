"""Says which levels a plan is too small to award."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from nfrspec.audit.rubric_checks import threshold_of
from nfrspec.interfaces.metric import CORE_METRICS
from nfrspec.planning.spec import Spec
from nfrspec.record.choices import twins_among
from nfrspec.record.events import Ended, Missing, Note, Trial
from nfrspec.record.record import Record
from nfrspec.rubric.expressions import Expression
from nfrspec.rubric.load import Criterion, Rubric
from nfrspec.scoring.criteria import judge
from nfrspec.scoring.observations import Trials
from nfrspec.scoring.table import TWIN, measure


def out_of_reach(spec: Spec, trials: Sequence[Trial]) -> Iterator[str]:
    """The levels that even a flawless agent could not earn with these trials, and why."""
    rubric = spec.rubric
    if not trials:
        return
    table = flawless_table(spec, trials)
    for level in range(2, rubric.top_level + 1):
        if needs := needs_of(level, rubric, table):
            yield f"too few trials for any agent to reach Level {level}: {'; '.join(needs)}"
    if (cap := rubric.phase_caps[spec.phase]) < rubric.top_level:
        yield f"{spec.phase} evidence awards Level {cap} at most; a higher one is only measured"


def flawless_table(spec: Spec, trials: Sequence[Trial]) -> pd.DataFrame:
    """One agent's planned trials, all passed."""
    own = [trial for trial in trials if trial.agent == trials[0].agent]
    flawless = (Note("", "disturbance"), Ended("passed"))
    table = measure((Record(t, flawless) for t in own), {m.name: m for m in CORE_METRICS})
    twins = twins_among((name, case.scenario.data) for name, case in spec.cases.items())
    table[TWIN] = [twins.get(trial.scenario, trial.scenario) for trial in own]
    return table


def needs_of(level: int, rubric: Rubric, table: pd.DataFrame) -> list[str]:
    """What these trials lack for the criteria of one level."""
    reasons = [_shortfall(c, rubric, table) for c in rubric.criteria if c.level == level]
    worst = max(filter(None, reasons), key=lambda reason: reason[0], default=None)
    needs = [worst[1]] if worst else []
    if (scenarios := table[TWIN].nunique()) < (least := rubric.min_scenarios.get(level, 0)):
        needs.append(f"it needs {least} scenarios, and there are {scenarios}")
    return needs


def _shortfall(criterion: Criterion, rubric: Rubric, table: pd.DataFrame) -> tuple[int, str] | None:
    if criterion.attested or criterion.per:
        return None
    is_share = rubric.metrics[criterion.metric].unit in ("flag", "share")
    best = criterion.at_least is not None or criterion.stat == "drop"
    if not (is_share or criterion.percentile):
        return None  # What a mean needs depends on its spread.
    value = best if is_share else criterion.at_most or criterion.at_least or 0
    where = criterion.where
    if isinstance(where, Expression) and not set(where.names) <= set(table.columns):
        criterion = replace(criterion, where=None)
    column: list[object | Missing] = [value] * len(table)
    table = table.assign(**{criterion.metric: pd.Series(column, table.index)})
    finding = judge(criterion, Trials(table, replace(rubric, derived={})))
    if finding.status != "insufficient" or not finding.estimate or not finding.more_needed:
        return None
    has, more = finding.estimate.n, finding.more_needed
    unit = "scenarios" if rubric.claim == "similar" else "trials an agent"
    if criterion.stat == "drop" and rubric.claim == "suite":
        unit = "trials under each condition"
    return (
        more,
        f"'{criterion.metric}' {threshold_of(criterion)} needs {has + more} {unit}, not {has}",
    )
