"""Checks that a spec's sections fit one another. The document may still have the wrong shape."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from nfrspec.base.errors import Problem, unknown
from nfrspec.base.files import Json
from nfrspec.base.patterns import matches
from nfrspec.documents.parse import problem_at
from nfrspec.interfaces.domain import Scenario
from nfrspec.interfaces.operator import Operator
from nfrspec.interfaces.telemetry import Telemetry
from nfrspec.planning.conditions import Condition
from nfrspec.planning.spec import Case
from nfrspec.record.events import BASELINE, PHASES


def as_list(node: Any) -> list[Any]:
    return node if isinstance(node, list) else []


def entries(document: Json, section: str) -> list[tuple[Any, Json]]:
    """The well-shaped entries of a section, with their names or positions."""
    node = document.get(section)
    pairs = node.items() if isinstance(node, dict) else enumerate(as_list(node))
    return [(key, entry) for key, entry in pairs if isinstance(entry, dict)]


def unknown_names(
    document: Json, scenarios: Sequence[Scenario], operator: Operator | None
) -> Iterator[Problem]:
    """The tools, drifts and scenarios that the spec names, and no scenario has."""
    tools = {tool for scenario in scenarios for tool in scenario.tools}
    for _, toolset in entries(document, "toolsets"):
        yield from _unmatched(toolset.get("tools"), "tool", tools)
    for patterns in operator.named_tools if operator else ():
        yield from _unmatched(patterns, "tool", tools)
    drifts = {kind for scenario in scenarios for kind in scenario.drifts}
    for _, entry in entries(document, "conditions"):
        if isinstance(entry.get("faults"), dict):
            yield from _unmatched(entry["faults"].get("tools"), "tool", tools)
        yield from _unmatched(entry.get("scenarios"), "scenario", [s.id for s in scenarios])
        if isinstance(drift := entry.get("drift"), str) and drift not in drifts:
            yield problem_at(entry, "drift", unknown("drift", drift, drifts))


def _unmatched(patterns: Any, what: str, known: Collection[str]) -> Iterator[Problem]:
    for index, pattern in enumerate(as_list(patterns)):
        if isinstance(pattern, str) and not any(matches(name, pattern) for name in known):
            yield problem_at(patterns, index, unknown(what, pattern, known))


def unfit_conditions(document: Json, scenarios: Sequence[Scenario]) -> Iterator[Problem]:
    for name, entry in entries(document, "conditions"):
        if message := _fault_of(name, Condition.parse(entry), scenarios):
            yield problem_at(document["conditions"], name, message)


def _fault_of(name: str, condition: Condition, scenarios: Sequence[Scenario]) -> str:
    if name == BASELINE and condition != Condition():
        return "the baseline is undisturbed and takes no options; use another name"
    if name != BASELINE and not (condition.drifts or condition.wrong_action):
        return f"the condition '{name}' needs drift, faults or wrong_action"
    if condition.wrong_action and not condition.after_actions:
        return "a wrong action comes after at least 1 action, so that the agent hears of it"
    if not any(map(condition.applies_to, scenarios)):
        return f"no scenario supports the condition '{name}'"
    return ""


def nothing_to_run(
    document: Json,
    cases: Mapping[str, Case],
    telemetry: Mapping[str, Telemetry],
    skipped: Sequence[str],
) -> Iterator[Problem]:
    brings_records = any(source.phase for source in telemetry.values())
    for section in ("scenarios", "agents"):
        if not document.get(section) and (cases or not brings_records):
            message = " ".join([f"the spec has no {section} to run.", *skipped])
            yield problem_at(document, section, message)
    if document.get("scenarios") and not cases:
        yield problem_at(document, "scenarios", "these entries hold no scenario")


def overstated_phase(
    document: Json, cases: Mapping[str, Case], telemetry: Mapping[str, Telemetry]
) -> Iterator[Problem]:
    bearing = {(f"the {c.domain_name} scenarios", c.domain.phase) for c in cases.values()}
    brought = {(f"the records of {n}", s.phase) for n, s in telemetry.items() if s.phase}
    claimed = document.get("phase", "replay")
    for what, phase in bearing | brought:
        if claimed in PHASES and PHASES.index(claimed) > PHASES.index(phase):
            message = f"{what} are evidence for the phase '{phase}' at most, not '{claimed}'"
            yield problem_at(document, "phase", message)
