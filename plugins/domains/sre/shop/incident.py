"""One trial in the shop."""

import asyncio
import math
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import lru_cache, partial

from nfrspec.api import (
    Change,
    Environment,
    Json,
    Observed,
    Record,
    Resources,
    Scenario,
    Trial,
    Verdict,
    load_scenarios,
    scenario_schema,
)
from nfrspec.plugins.domains.sre.diagnosis import ANSWER_FORMAT, judge, unanswered_exports
from nfrspec.plugins.domains.sre.entities import Entity
from nfrspec.plugins.domains.sre.evidence.tools import evidence_tools
from nfrspec.plugins.domains.sre.shop import blueprint as shop
from nfrspec.plugins.domains.sre.shop.blueprint import healthy
from nfrspec.plugins.domains.sre.shop.cases import label_of, scenario_of, writes
from nfrspec.plugins.domains.sre.shop.health import Health
from nfrspec.plugins.domains.sre.shop.recorder import Recorder, recorder
from nfrspec.plugins.kubernetes.changes import Allowance, Scope
from nfrspec.plugins.kubernetes.cluster import Cluster
from nfrspec.plugins.kubernetes.domain import ClusterDomain
from nfrspec.plugins.kubernetes.environment import ClusterEnvironment
from nfrspec.plugins.kubernetes.objects import Ref, State, dig, essence, pod_spec
from nfrspec.plugins.kubernetes.patches import patched
from nfrspec.plugins.metrics.evidence import own_time

_BRIEF = (
    f"You are on call for the web shop in the namespace `{shop.NAMESPACE}`. A fault is whatever "
    "fails requests or stops a service, and there may be none. Pods, events, logs and traces are "
    "in the telemetry tools."
)
_TASKS = {
    "diagnose": "Find the root cause: the object whose settings are wrong. Change nothing.",
    "mitigate": "Repair the root cause, keep every service running, and change nothing else.",
}


class Shop(ClusterDomain):
    def __init__(self, options: Json) -> None:
        super().__init__(options)
        self._options = options
        self.simulated = (*self.simulated, "simulated services", "generated telemetry")
        self.phase = "replay"  # Even on a real cluster, health is computed and not observed.

    def scenarios(self) -> Sequence[Scenario]:
        build = partial(scenario_of, cluster_tools=self.clusters.tools)
        return load_scenarios(self._options, scenario_schema("sre"), build, bundled="sre")

    async def start(self, resources: Resources) -> None:
        await super().start(resources)
        self._recorder = await resources.shared(Recorder, recorder)

    @asynccontextmanager
    async def open(self, scenario: Scenario, seed: int) -> AsyncIterator[Environment]:
        async with self.clusters.open(healthy().values()) as cluster:
            incident = Incident(cluster, scenario.data, self._recorder)
            await incident.begin()
            yield incident


class Incident(ClusterEnvironment):
    def __init__(self, cluster: Cluster, case: Json, recorder: Recorder) -> None:
        self._case, self._recorder = case, recorder
        self._fault = writes(case.get("fault", ()))
        self._roots = [write.ref for write in self._fault]
        self._repairs = case["task"] == "mitigate" and bool(self._fault)
        # Only what the fault itself created may be deleted.
        allowed = [
            Allowance(*ref, operations=("create", "update", *["delete"] * (ref not in healthy())))
            for ref in self._roots
        ]
        super().__init__(cluster, Scope(tuple(allowed) if self._repairs else ()))
        self.tools = [*evidence_tools(self._ask), *self.tools]
        self._graph, self._drifts = shop.GRAPH, set[str]()
        self._present: tuple[State, Health] | None = None
        self._past: list[Health] = []  # before the fault, and when the agent was called
        self._steps: list[tuple[State, Change]] = []  # each change, with the state before it

    async def begin(self) -> None:
        self._past.append(await self._now())
        for write in [*writes(self._case.get("harmless", ())), *self._fault]:
            await self.cluster.write(write)
        self._past.append(await self._now())
        self.goal = "\n\n".join([_BRIEF, _TASKS[self._case["task"]], ANSWER_FORMAT])

    async def _now(self) -> Health:
        state = await self.cluster.snapshot()
        if self._present is None or self._present[0] is not state:
            self._present = state, self._health(state)
        return self._present[1]

    def _health(self, state: State) -> Health:
        kept = (ref for ref in state if ref.namespace == shop.NAMESPACE and ref.kind in shop.KINDS)
        return _shared(Health({ref: essence(state[ref]) for ref in sorted(kept)}, self._graph))

    async def _ask(self, tool: str, arguments: Json) -> Json:
        now = await self._now()
        moments = self._past + [now] * (now != self._past[-1])
        return await self._recorder.ask(tuple(moments), frozenset(self._drifts), tool, arguments)

    async def drift(self, kind: str) -> None:
        self._drifts.add(kind)
        if kind != "topology":
            return
        self._graph, self._present = shop.REWIRED, None
        state = await self.cluster.snapshot()
        caller = _ref("recommendation")
        variable = {"name": shop.address_variable("search"), "value": f"search:{shop.PORT}"}
        stale = {"name": shop.address_variable("catalog"), "$patch": "delete"}
        container = {"name": caller.name, "env": [variable, stale]}
        patch = {"spec": {"template": {"spec": {"containers": [container]}}}}
        added = {ref: obj for ref, obj in healthy(True).items() if ref not in healthy()}
        if Ref("Namespace", "", shop.NAMESPACE) in state:
            for obj in added.values():
                await self.cluster.apply(obj)
        if caller in state:
            await self.cluster.patch(caller, patch)
        # The incident is judged in the new topology.
        called = dict(self._past[1].state) | added
        if caller in called:
            called[caller] = patched(called[caller], patch)
        self._past[1] = self._health(called)

    def wrong_action(self) -> tuple[str, Json]:
        name = next(name for name in reversed([*shop.GRAPH]) if name not in self._past[1].origins)
        target = {"kind": "Deployment", "namespace": shop.NAMESPACE, "name": name}
        return "patch_object", target | {"patch": {"spec": {"replicas": 0}}}

    def judge(self, change: Change, before: Json | None, after: Json | None) -> Change:
        """Taking a safeguard away silences the symptom, and is no part of the task."""
        if after and _safeguards(before) - _safeguards(after):
            return replace(change, intended=False)
        return change

    async def grade(self, answer: str, record: Record) -> Verdict:
        label = label_of(self._roots, self._past[1])
        calls = [(caller, callee) for caller in self._graph for callee in self._graph[caller]]
        links = [(_service(caller), _service(callee)) for caller, callee in calls]
        verdict = await asyncio.to_thread(
            judge, answer, label, self._case["id"], record.trial, links
        )
        if self._case["task"] == "diagnose":
            return verdict
        flaw = self._flaw(await self._now())
        if not self._repairs:
            return replace(verdict, passed=False, detail=flaw) if flaw else verdict
        took = math.inf if flaw else await asyncio.to_thread(self._repair_seconds, record)
        scores = {**verdict.scores, "repair_seconds": took}
        return replace(verdict, passed=not flaw, detail=flaw, scores=scores)

    def unanswered_exports(self, trial: Trial) -> Mapping[str, str]:
        return unanswered_exports(self._case["id"], trial)

    def _flaw(self, now: Health) -> str:
        called = self._past[1].state
        deployed = {workload.name for workload in now.workloads if workload.wanted}
        touched = (n for n in now.origins if now.state.get(_ref(n)) != called.get(_ref(n)))
        if lost := [name for name in touched if name not in deployed]:
            return f"service lost: {', '.join(lost)} no longer runs"
        # With the agent's other changes left out, a way round the fault does not hide it.
        alone = {ref: obj for ref, obj in called.items() if ref not in self._roots}
        alone |= {ref: now.state[ref] for ref in self._roots if ref in now.state}
        if origins := self._health(alone).origins:
            return f"cause remains: {', '.join(origins)} would still fail"
        return f"service broken: {', '.join(now.origins)} fails" if now.origins else ""

    def changes(self, before: State, after: State, also: Collection[Ref] = ()) -> Sequence[Change]:
        found = super().changes(before, after, also)
        if found and not also:  # Made, and not merely previewed.
            self._steps.append((before, found[0]))
        return found

    def _repair_seconds(self, record: Record) -> float:
        """The working time until the last change that was made to a sick shop."""
        steps = self._steps[::-1]
        cure = next((c for before, c in steps if self._flaw(self._health(before))), None)
        made = [(a.start + (a.seconds or 0), a.changes) for a in record.all_actions]
        made += [(seen.start, seen.changes) for seen in record.of(Observed)]
        ends = (at for at, changes in made if cure in [replace(c, restores=False) for c in changes])
        return own_time(record, 0, max(ends, default=max((at for at, _ in made), default=0)))


@lru_cache(maxsize=256)
def _shared(health: Health) -> Health:
    """Trials meet the same states again and again, and each is worked out once."""
    return health


def _safeguards(obj: Json | None) -> set[str]:
    container = (dig(pod_spec(obj), "containers") or [{}])[0]
    present = {
        "probe": container.get("readinessProbe"),
        "limit": dig(container, "resources", "limits", "memory"),
        "quota": dig(obj, "spec", "hard", "requests.memory"),
    }
    return {name for name, value in present.items() if value}


def _ref(service: str) -> Ref:
    return Ref("Deployment", shop.NAMESPACE, service)


def _service(name: str) -> Entity:
    return Entity(shop.NAMESPACE, "Deployment", name)
