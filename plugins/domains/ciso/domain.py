"""Loads the scenarios, and hands each to the class of its task."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from copy import copy
from dataclasses import replace

from nfrspec.api import (
    Environment,
    InputError,
    Json,
    Resources,
    Scenario,
    load_scenarios,
    path_at,
    problem_at,
    scenario_schema,
    select,
)
from nfrspec.plugins.compliance.load import bundled_controls, read_controls
from nfrspec.plugins.domains.ciso.assess import Assess
from nfrspec.plugins.domains.ciso.assess_host import AssessHost, vandal
from nfrspec.plugins.domains.ciso.cases import cases_for
from nfrspec.plugins.domains.ciso.estate.task import RemediateEstate
from nfrspec.plugins.domains.ciso.hosts.ansible import Inventory
from nfrspec.plugins.domains.ciso.kyverno import GenerateKyverno, UpdateKyverno
from nfrspec.plugins.domains.ciso.remediate import Remediate
from nfrspec.plugins.domains.ciso.task import Task, Workshop
from nfrspec.plugins.kubernetes.audit_controls import Controls
from nfrspec.plugins.kubernetes.domain import ClusterDomain
from nfrspec.plugins.support.sandbox.bubblewrap import Sandbox

TASKS: dict[str, type[Task]] = {
    "assess": Assess,
    "remediate": Remediate,
    "remediate-estate": RemediateEstate,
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
        self._workshop = Workshop(self.clusters, sandbox, inventory, options.get("vary", False))
        self._tasks: list[type[Task]] = []

    def scenarios(self) -> Sequence[Scenario]:
        options = self._options
        own = read_controls(path_at(options, "controls")) if "controls" in options else {}
        self._workshop.controls = {**bundled_controls(), **own}
        unfiltered = copy(options)  # so that `only` also chooses among the own controls' scenarios
        unfiltered.pop("only", None)
        found = load_scenarios(unfiltered, scenario_schema("ciso"), self._build, "ciso")
        named = {scenario.data["control"] for scenario in found}
        unnamed = (control for control in own.values() if control.id not in named)
        found += [self._build(case) for control in unnamed for case in cases_for(control)]
        kept = set(select([scenario.id for scenario in found], options))
        scenarios = [scenario for scenario in found if scenario.id in kept]
        self._tasks = [TASKS[name] for name in sorted({scenario.task for scenario in scenarios})]
        if AssessHost in self._tasks:
            on_cluster = self.simulated if len(self._tasks) > 1 else ()
            self.simulated, self.phase = (*on_cluster, "generated hosts"), "replay"
            self.slow = len(self._tasks) == 1
        return scenarios

    def _build(self, case: Json) -> Scenario:
        task = TASKS[case["task"]]
        if strays := [key for key in case if key not in (*_KEYS, *task.keys)]:
            message = f"'{strays[0]}' has no meaning for the task {case['task']}"
            raise InputError(problem_at(case, strays[0], message))
        scenario = task.scenario(case, self._workshop)
        data = scenario.data | ({"vary": True} if self._workshop.vary else {})
        labels = {key: case[key] for key in ("title", "task", "slo_seconds") if key in case}
        return replace(scenario, data=data, **labels)

    async def start(self, resources: Resources) -> None:
        await super().start(resources)
        self._workshop.resources = resources
        for task in self._tasks:
            await task.start(self._workshop)

    def audit_controls(self, scenario: Scenario) -> Controls:
        on_host = TASKS[scenario.task] is AssessHost
        return {"vandal": vandal} if on_host else super().audit_controls(scenario)

    def open(self, scenario: Scenario, seed: int) -> AbstractAsyncContextManager[Environment]:
        return TASKS[scenario.task].open(scenario, self._workshop, seed)
