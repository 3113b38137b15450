"""Loads the scenarios, and hands each to the class of its task."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace

from nfrspec.api import (
    Environment,
    InputError,
    Json,
    Resources,
    Scenario,
    load_scenarios,
    problem_at,
    scenario_schema,
)
from nfrspec.plugins.domains.ciso.assess import Assess
from nfrspec.plugins.domains.ciso.hosts.ansible import Inventory
from nfrspec.plugins.domains.ciso.hosts.assess import AssessHost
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
    "assess-host": AssessHost,
}
_KEYS = ("id", "title", "task", "control", "difficulty", "slo_seconds", "note")


class Ciso(ClusterDomain):
    def __init__(self, options: Json) -> None:
        super().__init__(options)
        self._options = options
        sandbox, inventory = Sandbox(options), None
        if "host" in options:
            if sandbox.enabled:
                message = "to reach your host, agents' playbooks must run here with all your rights"
                raise InputError(problem_at(options, "host", f"{message}; say `sandbox: none`"))
            inventory, self.locks = Inventory(options["host"]), (*self.locks, "ciso host")
        self._workshop = Workshop(self.clusters, sandbox, inventory)
        self._tasks: list[type[Task]] = []

    def scenarios(self) -> Sequence[Scenario]:
        scenarios = load_scenarios(self._options, scenario_schema("ciso"), self._build, "ciso")
        self._tasks = [TASKS[name] for name in sorted({scenario.task for scenario in scenarios})]
        if AssessHost in self._tasks:
            on_cluster = self.simulated if len(self._tasks) > 1 else ()
            self.simulated, self.phase = (*on_cluster, "generated hosts"), "replay"
        return scenarios

    def _build(self, case: Json) -> Scenario:
        task = TASKS[case["task"]]
        if strays := [key for key in case if key not in (*_KEYS, *task.keys)]:
            message = f"'{strays[0]}' has no meaning for the task {case['task']}"
            raise InputError(problem_at(case, strays[0], message))
        labels = ("title", "task", "difficulty", "slo_seconds")
        scenario = task.scenario(case, self._workshop)
        return replace(scenario, **{key: case[key] for key in labels if key in case})

    async def start(self, resources: Resources) -> None:
        await super().start(resources)
        self._workshop.resources = resources
        for task in self._tasks:
            await task.start(self._workshop)

    def open(self, scenario: Scenario, seed: int) -> AbstractAsyncContextManager[Environment]:
        return TASKS[scenario.task].open(scenario, self._workshop)
