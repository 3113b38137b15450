"""Expands a spec into trials."""

import random
from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

from nfrspec.base.errors import InputError, Problem, Problems, unknown
from nfrspec.base.files import digest
from nfrspec.base.patterns import matches
from nfrspec.planning.spec import Spec
from nfrspec.record.events import Trial

MAX_TRIALS = 200_000
T = TypeVar("T")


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
    simulated = [label for part in parts if part for label in part.simulated]
    simulated += ["an agent that was told the answers"] * contender.agent.told_the_answer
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
        simulated=tuple(simulated),
    )


def share_of(trials: Sequence[Trial], index: int, count: int) -> list[Trial]:
    """One shard's trials. Those that are paired across agents stay together, on one machine."""
    cells = dict.fromkeys((trial.scenario, trial.condition, trial.repeat) for trial in trials)
    own = set(list(cells)[index - 1 :: count])
    return [trial for trial in trials if (trial.scenario, trial.condition, trial.repeat) in own]


def evenly(trials: Sequence[Trial], seed: int) -> list[Trial]:
    """Repeat by repeat, in an order whose every beginning is a fair sample of the plan.

    Kinds of work and conditions keep their shares, and scenarios come by lot. Agents share it.
    """
    draw = random.Random(seed)
    rounds: dict[int, dict[object, dict[str, dict[str, list[Trial]]]]] = {}
    for trial in trials:
        kind = rounds.setdefault(trial.repeat, {}).setdefault((trial.domain, trial.task), {})
        kind.setdefault(trial.condition, {}).setdefault(trial.scenario, []).append(trial)

    def mixed(conditions: dict[str, dict[str, list[Trial]]]) -> list[list[Trial]]:
        return _interleaved(draw.sample([*c.values()], len(c)) for c in conditions.values())

    cells = (cell for kinds in rounds.values() for cell in _interleaved(map(mixed, kinds.values())))
    return [trial for cell in cells for trial in cell]


def _interleaved(lists: Iterable[list[T]]) -> list[T]:
    """Each list is spread over the whole length."""
    placed = [((at + 0.5) / len(each), item) for each in lists for at, item in enumerate(each)]
    return [item for _, item in sorted(placed, key=lambda pair: pair[0])]
