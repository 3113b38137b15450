"""Says what a plan is likely to award, cost and take, before it runs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from nfrspec.audit.reachable_levels import flawless_table, needs_of
from nfrspec.planning.spec import Spec
from nfrspec.record.events import ModelCall, Ready, Started, Trial
from nfrspec.record.record import Record
from nfrspec.record.runs import Run
from nfrspec.scoring.criteria import judge
from nfrspec.scoring.observations import Trials, rubric_at
from nfrspec.scoring.stopping import risk_at_the_end

DRAWS = 200


def chances(
    spec: Spec, trials: Sequence[Trial], rates: Sequence[float], until_settled: bool
) -> dict[float, dict[int, float]]:
    """For each true rate of success, the chance of each level or a higher one.

    Runs are simulated, and judged by the rubric's own criteria on `passed`. In all else the agent
    is taken to be flawless.
    """
    table, rubric = flawless_table(spec, trials), replace(spec.rubric, derived={})
    if until_settled:
        rubric = rubric_at(rubric, risk_at_the_end(len(table)))
    levels, cap = sorted({c.level for c in rubric.criteria}), rubric.phase_caps[spec.phase]
    barred = min([cap + 1, *(level for level in levels if needs_of(level, rubric, table))])
    plan, known = Trials(table, rubric), set(table.columns)
    criteria = [
        criterion
        for criterion in sorted(rubric.criteria, key=lambda criterion: criterion.level)
        if criterion.level < barred
        if criterion.metric == "passed" and not criterion.per and criterion.picks_by <= known
    ]
    required = {id(c): d.required_from for d in rubric.dimensions for c in d.criteria}

    def first_missed(rate: float, seed: int) -> int:
        passes = np.random.default_rng(seed).random(len(table)) < rate
        run, missed = plan.supposing("passed", passes.astype(float)), barred if passes.any() else 2
        for criterion in criteria:
            if criterion.level >= missed:
                break
            finding = judge(criterion, run)
            if finding.status != "met" and not finding.waived:
                grace = required[id(criterion)] if finding.status == "not_assessed" else 0
                missed = min(missed, max(criterion.level, grace))
        return missed

    runs = {rate: [first_missed(rate, seed) for seed in range(DRAWS)] for rate in rates}
    return {
        rate: {level: fmean(level < missed for missed in each) for level in levels}
        for rate, each in runs.items()
    }


def outlay(spec: Spec, trials: Sequence[Trial], earlier: Sequence[Run]) -> Iterator[str]:
    """A line for each agent, from its finished trials in earlier runs, and one for the whole."""
    seen: dict[str, dict[str, list[tuple[float, float]]]] = {}
    for run in earlier:
        for record in run.records(key for key, outcome in run.outcomes.items() if outcome):
            if record.outcome != "infra_error":
                own = seen.setdefault(record.trial.agent, {})
                own.setdefault(record.trial.scenario, []).append(_spent(record))
    totals, agents = [], dict.fromkeys(trial.agent for trial in trials)
    for agent in agents:
        if agent not in seen:
            yield f"{agent}: unknown, since no trial of that name finished there"
            continue
        means = {scenario: np.mean(each, axis=0) for scenario, each in seen[agent].items()}
        typical = np.mean(list(means.values()), axis=0)
        scenarios = (trial.scenario for trial in trials if trial.agent == agent)
        planned = np.array([means.get(scenario, typical) for scenario in scenarios])
        cost, seconds = planned.sum(axis=0)
        totals.append((cost, seconds))
        basis = f"{sum(map(len, seen[agent].values())):,} trials of {len(means):,} scenarios"
        yield f"{agent}: {_amounts(cost, seconds)} of trials, going by {basis}"
    if len(totals) == len(agents):
        cost, seconds = np.sum(totals, axis=0)
        locked = any(spec.cases[trial.scenario].domain.locks for trial in trials)
        at_once = 1 if locked else min(spec.concurrency, len(trials))
        yield f"in all: {_amounts(cost, seconds / at_once)}, with {at_once} at a time"
        if spec.budget is not None and cost > spec.budget:
            yield f"the budget of {spec.budget:g} covers about {spec.budget / cost:.0%} of that"


def _spent(record: Record) -> tuple[float, float]:
    """The cost and seconds of all of its attempts. NaN is unknown."""
    cost = seconds = 0.0
    for attempt in record.attempts:
        if attempt.of(Ready) and not attempt.metered:
            cost += np.nan if attempt.ready.stated_price is None else attempt.ready.stated_price
        else:
            cost += sum(np.nan if c.cost is None else c.cost for c in attempt.of(ModelCall))
        if (started := attempt.of(Started)) and attempt.ready.time:
            seconds += attempt.ready.time - started[0].time
        seconds += (attempt.ended and attempt.ended.wall_seconds) or 0
    return cost, seconds


def _amounts(cost: float, seconds: float) -> str:
    price = "an unknown cost" if np.isnan(cost) else f"a cost of about {cost:,.2f}"
    size, unit = (3600, "h") if seconds > 5400 else (60, "min") if seconds > 90 else (1, "s")
    return f"{price}, and about {seconds / size:,.1f} {unit}"
