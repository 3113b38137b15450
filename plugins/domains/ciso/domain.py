"""Loads the scenarios, and hands each to the class of its task."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from nfrspec.api import Environment, Json, Resources, Scenario, load_scenarios, scenario_schema
from nfrspec.plugins.domains.ciso.assess import Assess
from nfrspec.plugins.domains.ciso.kyverno import GenerateKyverno, UpdateKyverno
from nfrspec.plugins.domains.ciso.remediate import Remediate
from nfrspec.plugins.domains.ciso.task import Task, Workshop
from nfrspec.plugins.kubernetes.domain import ClusterDomain
from nfrspec.plugins.sandbox import Sandbox

TASKS: dict[str, type[Task]] = {
    "assess": Assess,
    "remediate": Remediate,
    "generate-kyverno": GenerateKyverno,
    "update-kyverno": UpdateKyverno,
}


class Ciso(ClusterDomain):
    def __init__(self, options: Json) -> None:
        super().__init__(options)
        self._options = options
        self._workshop = Workshop(self.clusters, Sandbox(options))
        self._tasks: list[type[Task]] = []

    def scenarios(self) -> Sequence[Scenario]:
        scenarios = load_scenarios(self._options, scenario_schema("ciso"), self._build, "ciso")
        self._tasks = [TASKS[name] for name in sorted({scenario.task for scenario in scenarios})]
        return scenarios

    def _build(self, case: Json) -> Scenario:
        return TASKS[case["task"]].scenario(case, self._workshop)

    async def start(self, resources: Resources) -> None:
        await super().start(resources)
        self._workshop.resources = resources
        for task in self._tasks:
            await task.start(self._workshop)

    def open(self, scenario: Scenario, seed: int) -> AbstractAsyncContextManager[Environment]:
        return TASKS[scenario.task].open(scenario, self._workshop)
