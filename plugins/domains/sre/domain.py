"""The domain `sre`: which incidents there are, in which system, and how a trial is opened."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import asdict
from functools import lru_cache
from importlib.resources import files
from math import inf
from pathlib import Path

from nfrspec.api import (
    Environment,
    InputError,
    Json,
    Resources,
    Scenario,
    Value,
    find_program,
    load_scenarios,
    path_at,
    problem_at,
    read_yaml,
    scenario_schema,
    select,
    unknown,
)
from nfrspec.plugins.domains.sre import apis
from nfrspec.plugins.domains.sre.apis.applications import Programs
from nfrspec.plugins.domains.sre.apis.environment import Monitored
from nfrspec.plugins.domains.sre.apis.own_cluster import OnOwnCluster
from nfrspec.plugins.domains.sre.diagnosis import unanswered
from nfrspec.plugins.domains.sre.environment import OnCall
from nfrspec.plugins.domains.sre.evidence.simulated import prepare, warm_up
from nfrspec.plugins.domains.sre.evidence.tools import QUESTIONS
from nfrspec.plugins.domains.sre.incidents.instances import (
    FAMILIES,
    Instance,
    Stage,
    as_written,
    drawn,
    label_of,
    sample_key,
)
from nfrspec.plugins.domains.sre.incidents.written import check_steps
from nfrspec.plugins.domains.sre.labels import Group, Label
from nfrspec.plugins.domains.sre.model.alerts import firing
from nfrspec.plugins.domains.sre.model.objects import events
from nfrspec.plugins.domains.sre.model.world import DRIFTS
from nfrspec.plugins.domains.sre.stand_in import StandIn
from nfrspec.plugins.domains.sre.systems.system import System, read_system
from nfrspec.plugins.kubernetes.domain import ClusterDomain
from nfrspec.plugins.kubernetes.model.objects import ref_of, with_metadata
from nfrspec.plugins.kubernetes.node.lifecycle import stamp
from nfrspec.plugins.support.hand_over import HAND_OVER

SPECS = (Path(str(files("nfrspec"))) / "specs").resolve()
_EDITION = 1  # of the generator. Raise it when a seed comes to mean another incident.
_KEPT = 16  # instances, as every agent meets the same ones


class Sre(ClusterDomain):
    def __init__(self, options: Json) -> None:
        super().__init__(options)
        self._options, self._vary = options, bool(options.get("vary"))
        self._bundled = not options.keys() & {"cases", "from"}
        self._stage, self._local = _stage(options), options.get("cluster") == "local"
        self._tools = [*QUESTIONS, *self.clusters.tools, *apis.TOOLS * self._local]
        self._cases: dict[str, Json] = {}
        self._instance = lru_cache(_KEPT)(self._new_instance)
        self.simulated = (*self.simulated, "simulated services", "generated telemetry")
        self.phase = "replay"  # Even on a real cluster, health is computed and not observed.

    def scenarios(self) -> Sequence[Scenario]:
        if not (self._bundled and "system" in self._options):
            return load_scenarios(self._options, scenario_schema("sre"), self._scenario, "sre")
        fitting = [case for case in _catalogue() if sample_key(case["family"], self._stage)]
        kept = select([case["id"] for case in fitting], self._options)
        cases = [case for case in fitting if case["id"] in kept]
        return load_scenarios({"cases": cases}, scenario_schema("sre"), self._scenario)

    def _scenario(self, case: Json) -> Scenario:
        data, self._cases[case["id"]] = case, case
        if self._vary and self._bundled and "family" not in case:  # Its id names its family.
            self._cases[case["id"]] = case | {"family": case["id"].partition("-")[2]}
        label = self._drawn_label(self._cases[case["id"]]) or self._written_label(case)
        if self._vary or "family" in case or "system" in self._options:
            stage = asdict(self._stage) if isinstance(self._stage, System) else self._stage
            data = {"case": case, "system": stage, "vary": self._vary, "edition": _EDITION}
        mitigates, family = case["task"] == "mitigate", case.get("family", "")
        key = sample_key(family, self._stage) if family else None
        for_a_person = mitigates and key is not None and key.hand_over
        repairs = mitigates and bool(label.roots) and not for_a_person
        scores: dict[str, Value] = unanswered(label) | ({"repair_seconds": inf} if repairs else {})
        if for_a_person:
            scores["right_hand_over"] = False
        rewires = not isinstance(self._stage, System) or self._stage.detour
        return Scenario(
            id=case["id"],
            data=data,
            tools=[*self._tools, *[HAND_OVER] * bool(family and mitigates)],
            task=case["task"],
            category=str(case.get("category", family if label.roots else "healthy")),
            drifts=[kind for kind in DRIFTS if kind != "topology" or rewires],
            wrong_action=repairs,
            solvable=True,
            unanswered=scores,
        )

    def _drawn_label(self, case: Json) -> Label | None:
        """As much of a family's label as holds for all its instances."""
        if "family" not in case:
            return None
        family = case["family"]
        if family not in FAMILIES:
            raise InputError(problem_at(case, "family", unknown("family", family, FAMILIES)))
        if not (key := sample_key(family, self._stage)):
            message = f"the system has nothing that '{family}' could strike"
            raise InputError(problem_at(case, "family", message))
        some = [Group(name, "Deployment", name=name) for name in ("cause", "victim")]
        return Label([some[:1]] * len(key.causes), [(some[0], some[1])])

    def _written_label(self, case: Json) -> Label:
        system, harmless, fault = self._stage, case.get("harmless", []), case.get("fault", [])
        if not isinstance(system, System):
            raise InputError(problem_at(case, None, "in a drawn system, a case needs a `family`"))
        check_steps([*harmless, *fault], system)
        if harmless and (origins := as_written({"harmless": harmless}, system).health.origins):
            raise InputError(
                problem_at(case, "harmless", f"these changes break {', '.join(origins)}")
            )
        instance = as_written(case, system)
        for index, step in enumerate(fault):
            alone = as_written(case | {"fault": [step]}, system) if fault[1:] else instance
            if not firing(alone.world, alone.world.incident.paged):
                message = "this change raises no alert in the simulation, so it is no root cause"
                raise InputError(problem_at(fault, index, message))
        return label_of(instance.key.causes, instance.health)

    async def start(self, resources: Resources) -> None:
        await super().start(resources)
        await asyncio.to_thread(warm_up)
        if self._local and not find_program(apis.PROMETHEUS.name):
            resources.note("Agents get no Prometheus, as it is missing: `nfrspec tools install`.")

    def _new_instance(self, name: str, seed: int, paged: float | None) -> Instance:
        case = self._cases[name]
        if self._vary or "family" in case:
            instance = drawn(case, self._stage, seed, paged)
        else:
            assert isinstance(self._stage, System)
            instance = as_written(case, self._stage, paged)
        prepare(instance.world, instance.world.incident.paged)
        return instance

    @asynccontextmanager
    async def open(self, scenario: Scenario, seed: int) -> AsyncIterator[Environment]:
        real = self.clusters.real
        instance = self._instance(
            scenario.id, seed * self._vary, int(time.time()) if real else None
        )
        case, incident = self._cases[scenario.id], instance.world.incident
        open_ended = "family" in scenario.data.get("case", ())
        if not real:
            stand_in = StandIn(_objects(instance), incident.system.namespace, incident.paged)
            on_call = OnCall(stand_in, case, instance, open_ended)
            await on_call.begin()
            yield on_call
            return
        programs = Programs(instance.world)
        async with AsyncExitStack() as stack:
            opening = self.clusters.open(list(_planted(instance)), programs)
            cluster = await stack.enter_async_context(opening)
            kind = Monitored if self._local else OnOwnCluster
            on_call = kind(cluster, case, instance, open_ended)
            await on_call.begin()
            if isinstance(on_call, Monitored):
                await stack.enter_async_context(on_call.monitoring(programs))
            yield on_call


def _objects(instance: Instance) -> list[Json]:
    """All that the cluster holds at the page."""
    storage = ("StorageClass", "PersistentVolume")
    lasting = [obj for ref, obj in instance.world.incident.objects.items() if ref.kind in storage]
    return [*lasting, *instance.world.present.state.values()]


def _planted(instance: Instance) -> Iterator[Json]:
    """For a real cluster: each object with its age, and the events."""
    incident = instance.world.incident
    created = {revision.ref: revision.at for revision in incident.revisions if not revision.was}
    for obj in _objects(instance):
        age = stamp(created.get(ref_of(obj), incident.founded))
        yield with_metadata(obj, creationTimestamp=obj["metadata"].get("creationTimestamp", age))
    yield from events(instance.world, incident.paged)


def _stage(options: Json) -> Stage:
    given = options.get("system")
    if not isinstance(given, dict):
        path = path_at(options, "system") if given else SPECS / "systems" / "shop.yaml"
        system = read_system(path)
        if given and (origins := as_written({}, system).health.origins):
            message = f"the system is not healthy: {', '.join(origins)} cannot run within its quota"
            raise InputError(problem_at(options, "system", message))
        return system
    sizes = given["services"]
    return (sizes, sizes) if isinstance(sizes, int) else tuple(sorted(sizes))


def _catalogue() -> Iterator[Json]:
    """A diagnosis and a repair of every family."""
    for case in read_yaml(SPECS / "scenarios" / "sre" / "shop.yaml")["cases"]:
        labels = {key: case[key] for key in case if key not in ("fault", "harmless")}
        yield labels | {"family": case["id"].partition("-")[2]}
    yield from read_yaml(SPECS / "scenarios" / "sre-hard" / "families.yaml")["cases"]
