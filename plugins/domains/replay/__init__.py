"""Recorded incidents: tools that give recorded replies and have declared effects."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager

from nfrspec.api import (
    SCENARIO_SOURCES,
    VARY_OPTION,
    Domain,
    Environment,
    Factory,
    Json,
    Scenario,
    altered_numbers,
    hookimpl,
    load_scenarios,
    object_schema,
    scenario_schema,
)
from nfrspec.plugins.domains.replay.answers import LABELLED
from nfrspec.plugins.domains.replay.checks import check_case
from nfrspec.plugins.domains.replay.draws import instance
from nfrspec.plugins.domains.replay.incident import Incident, effects, solution

_SHOWN_OR_COMPARED = ("draw", "state", "tools", "drifts", "wrong_action", "expect", "solution")


class Replay(Domain):
    simulated = ("recorded incidents",)

    def __init__(self, options: Json) -> None:
        self._options, self._vary = options, options.get("vary", False)

    def scenarios(self) -> Sequence[Scenario]:
        bundled = "incidents-varied.yaml" if self._vary else "incidents.yaml"
        return load_scenarios(self._options, scenario_schema("replay"), self._scenario, bundled)

    @asynccontextmanager
    async def open(self, scenario: Scenario, seed: int) -> AsyncIterator[Environment]:
        yield Incident(instance(scenario.data, seed if self._vary else 0))

    def _scenario(self, case: Json) -> Scenario:
        check_case(case)
        # Replies take any JSON, so no schema can say that 1.10 was meant as text.
        shown = (case.get(key) for key in _SHOWN_OR_COMPARED)
        found = (str(problem) for part in shown for problem in altered_numbers(part))
        self.notes = list(dict.fromkeys([*self.notes, *found]))
        tools = case.get("tools", {})
        return Scenario(
            id=case["id"],
            data=case | {"vary": True} if self._vary else case,
            tools=list(tools),
            task="incident",
            category=case.get("category", ""),
            change_rules=any("breaks_rule" in e for tool in tools.values() for e in effects(tool)),
            drifts=list(case.get("drifts", ())),
            wrong_action="wrong_action" in case,
            unanswered={f"right_{label}": False for label in LABELLED if label in case["expect"]},
            solvable=solution(instance(case, 0)) is not None,
        )


@hookimpl
def nfrspec_domains() -> Iterable[Factory[Domain]]:
    schema = object_schema(SCENARIO_SOURCES | {"vary": VARY_OPTION})
    return [Factory("replay", "Recorded incidents, written in YAML.", Replay, schema)]
