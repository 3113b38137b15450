"""The domain `finops`: anomalies in generated bills or in one's own, and rightsizing."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from nfrspec.api import (
    Environment,
    InputError,
    Json,
    Problems,
    Scenario,
    digest,
    load_scenarios,
    path_at,
    plain,
    problem_at,
    scenario_schema,
    unknown,
)
from nfrspec.plugins.domains.finops import anomaly, estates, generator, lifelike, rightsizing, tools
from nfrspec.plugins.domains.finops.anomaly import Investigation, Resource, doubts, resources
from nfrspec.plugins.domains.finops.bills import APPLICATION, COLUMN_NAMES, FAMILY, Bill
from nfrspec.plugins.domains.finops.rightsizing import Rightsizing, deployment, is_target
from nfrspec.plugins.domains.finops.sizing import amount
from nfrspec.plugins.domains.finops.tools import BILL, Evidence
from nfrspec.plugins.kubernetes.domain import ClusterDomain
from nfrspec.plugins.kubernetes.model.manifests import load_objects
from nfrspec.plugins.support.tables.read import table_text

Drawn = tuple[Evidence, Sequence[Resource]]  # with its causes


class FinOps(ClusterDomain):
    def __init__(self, options: Json) -> None:
        super().__init__(options)
        self.phase = "replay"  # On any cluster: no pod runs, and the usage is the scenario's word.
        self._options, self._vary = options, options.get("vary", False)
        self._evidence: dict[str, Evidence] = {}
        self._objects: dict[str, list[Json]] = {}
        self._drawing = asyncio.Lock()

    def scenarios(self) -> Sequence[Scenario]:
        found = load_scenarios(self._options, scenario_schema("finops"), self._scenario, "finops")
        labels = {
            "bill": ("recorded incidents",),
            "generate": ("generated bills",),
            "workloads": ("declared usage", *self.clusters.simulated),
        }
        used = [key for key in labels if any(key in scenario.data for scenario in found)]
        self.simulated = tuple(label for key in used for label in labels[key])
        return [replace(s, data=s.data | {"vary": True}) if self._vary else s for s in found]

    @asynccontextmanager
    async def open(self, scenario: Scenario, seed: int) -> AsyncIterator[Environment]:
        case = scenario.data
        if "workloads" in case and self._vary:
            case = estates.varied(case, seed)
            async with self.clusters.open(_deployments(case, case["workloads"])) as cluster:
                yield Rightsizing(cluster, case, usage_seed=seed)
        elif "workloads" in case:
            async with self.clusters.open(self._objects[scenario.id]) as cluster:
                yield Rightsizing(cluster, case)
        elif "generate" in case:
            draw = partial(self._drawn, json.dumps(case["generate"]), seed)
            yield _Drawn(scenario.id, await draw(focus=False), partial(draw, focus=True))
        else:
            yield Investigation(scenario.id, self._evidence[scenario.id], resources(case["causes"]))

    async def _drawn(self, recipe: str, seed: int, focus: bool) -> Drawn:
        async with self._drawing:  # One at a time, so that agents share the parsed bill.
            return await asyncio.to_thread(_draw, recipe, seed, focus, self._vary)

    def _scenario(self, case: Json) -> Scenario:
        scenario = Scenario(
            case["id"],
            case,
            tools.NAMES,
            task="anomaly",
            category=case.get("category", ""),
            unanswered=anomaly.UNANSWERED,
            solvable=True,
        )
        if "generate" in case:
            return replace(scenario, drifts=["telemetry-schema"])
        if "bill" in case:
            self._evidence[scenario.id] = evidence = _own_bill(case)
            content = digest(evidence.bill and evidence.bill.text)
            return replace(scenario, data=case | {"bill": content})
        workloads = _workloads(case)
        self._objects[scenario.id] = _deployments(case, workloads)
        return replace(
            scenario,
            data=case | {"workloads": workloads},
            task="rightsizing",
            tools=[rightsizing.USAGE, *self.clusters.tools],
            drifts=rightsizing.DRIFTS,
            wrong_action=True,
            unanswered=rightsizing.UNANSWERED,
        )


class _Drawn(Investigation):
    """An anomaly in a bill drawn from the trial's seed. Its one drift turns the bill into FOCUS."""

    def __init__(self, name: str, drawn: Drawn, as_focus: Callable[[], Awaitable[Drawn]]) -> None:
        super().__init__(name, *drawn)
        self._as_focus = as_focus

    async def drift(self, kind: str) -> None:
        self.evidence, _ = await self._as_focus()


@lru_cache(maxsize=8)
def _draw(recipe: str, seed: int, focus: bool, vary: bool) -> Drawn:
    """Agents take turns at a seed, so they meet the same bill in a row."""
    drawn = (lifelike if vary else generator).generate(json.loads(recipe), seed)
    bill = Bill(drawn.as_focus() if focus else drawn.as_lite(), Path(BILL), day_first=False)
    return Evidence(bill, drawn.alert, (APPLICATION, FAMILY), ranked=not vary), drawn.causes


def _own_bill(case: Json) -> Evidence:
    path = path_at(case, "bill")
    bill = Bill(table_text(path, COLUMN_NAMES), path, case.get("day_first"))
    alert: Json = {key: case[key] for key in ("date", "account_id") if key in case}
    types = case.get("types", bill.types)
    if not types:
        raise InputError(problem_at(case, "bill", "name the columns of resources under `types`"))
    Problems(
        problem_at(types, index, unknown("column or tag", name, bill.fields))
        for index, name in enumerate(types)
        if not bill.has(name)
    ).raise_if_any()
    evidence = Evidence(bill, alert, types)
    Problems(doubts(evidence, case["causes"])).raise_if_any()
    return evidence


def _workloads(case: Json) -> list[Json]:
    Problems(
        problem_at(workload[key], name, f"{name} must be a quantity above 0, such as 250m or 1Gi")
        for workload in case["workloads"]
        for key in ("requests", "limits", "peak")
        for name, value in workload.get(key, {}).items()
        if amount(value) <= 0
    ).raise_if_any()
    workloads = [{"namespace": case["namespace"]} | plain(w) for w in case["workloads"]]
    if not any(is_target(case, workload) for workload in workloads):
        raise InputError(problem_at(case, "workloads", "no workload is left to rightsize"))
    return workloads


def _deployments(case: Json, workloads: list[Json]) -> list[Json]:
    try:
        return load_objects(map(deployment, workloads))
    except InputError as error:
        problems = (problem_at(case, "workloads", problem.message) for problem in error.problems)
        raise InputError(*problems) from error
