"""Expands a spec into trials."""

from collections.abc import Collection, Sequence

from nfrspec.errors import InputError, Problem, Problems, unknown
from nfrspec.files import digest
from nfrspec.permissions import matches
from nfrspec.record import Trial
from nfrspec.spec import Spec

MAX_TRIALS = 200_000


def plan(spec: Spec, agents: Sequence[str] = (), scenarios: Sequence[str] = ()) -> list[Trial]:
    """Every trial of the agents and scenarios that fit these patterns, or of all."""
    problems = Problems()
    chosen_agents = _choose("agent", spec.contenders, agents, problems)
    chosen_scenarios = _choose("scenario", spec.cases, scenarios, problems)
    problems.raise_if_any()
    cells = [
        (scenario, name)
        for scenario in chosen_scenarios
        for name, condition in spec.conditions.items()
        if condition.applies_to(spec.cases[scenario].scenario)
    ]
    size = len(chosen_agents) * len(cells) * spec.repeats
    if size > MAX_TRIALS:
        message = f"the spec expands to {size:,} trials, past the limit of {MAX_TRIALS:,}"
        raise InputError(Problem(message, spec.path))
    # Agents take turns, so that a slow hour or an early stop touches all of them alike.
    return [
        _trial(spec, agent, scenario, condition, repeat)
        for repeat in range(1, spec.repeats + 1)
        for scenario, condition in cells
        for agent in chosen_agents
    ]


def _choose(
    what: str, names: Collection[str], patterns: Sequence[str], problems: Problems
) -> list[str]:
    def fits(name: str, pattern: str) -> bool:
        return name == pattern or matches(name, [pattern, f"{pattern}@*"])

    for pattern in patterns:
        if not any(fits(name, pattern) for name in names):
            problems.append(Problem(unknown(what, pattern, names), f"--{what}"))
    return [name for name in names if not patterns or any(fits(name, p) for p in patterns)]


def _trial(spec: Spec, agent: str, scenario_id: str, condition: str, repeat: int) -> Trial:
    contender, case = spec.contenders[agent], spec.cases[scenario_id]
    scenario, backend = case.scenario, contender.backend
    parts = (contender.agent, backend, case.domain, spec.operator)
    return Trial(
        agent=agent,
        scenario=scenario.id,
        condition=condition,
        repeat=repeat,
        # The agent is no part of the seed, which pairs comparisons. The condition is, because
        # the bounds take one agent's trials to be independent.
        seed=int(digest([spec.seed, scenario.id, condition, repeat]), 16) % 2**31,
        title=scenario.title,
        domain=case.domain_name,
        task=scenario.task,
        category=scenario.category,
        difficulty=scenario.difficulty,
        model=backend.model if backend else "",
        family=backend.family if backend else "",
        size=backend.size if backend else "",
        slo_seconds=scenario.slo_seconds,
        change_rules=scenario.change_rules,
        drifts=spec.conditions[condition].drifts,
        version=contender.version,
        simulated=tuple(label for part in parts if part for label in part.simulated),
    )


def share_of(trials: Sequence[Trial], index: int, count: int) -> list[Trial]:
    """One shard's trials. Those that are paired across agents stay together, on one machine."""
    cells = dict.fromkeys((trial.scenario, trial.condition, trial.repeat) for trial in trials)
    own = set(list(cells)[index - 1 :: count])
    return [trial for trial in trials if (trial.scenario, trial.condition, trial.repeat) in own]
