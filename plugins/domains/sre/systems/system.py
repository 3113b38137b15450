"""An application as it is meant to be."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from nfrspec.api import (
    InputError,
    Json,
    Problem,
    Problems,
    check,
    plain,
    problem_at,
    read_yaml,
    scenario_schema,
    unknown,
)
from nfrspec.plugins.kubernetes.model.objects import Ref
from nfrspec.plugins.kubernetes.model.quantities import quantity

_SECTIONS = ("services", "stores", "providers")
_STORE = {"size": "1Gi", "replicas": 1}
_RANGES = {
    "memory": ("16Mi", "64Gi"),
    "cpu": ("100m", "32"),
    "size": ("16Mi", "1Pi"),
    "memory_quota": ("16Mi", "1Pi"),
}
_WORKER_RATE = 1.0  # jobs a second, of a service that nothing calls


@dataclass(frozen=True)
class Service:
    name: str
    calls: Sequence[str] = ()
    replicas: int = 2
    port: int = 8080
    memory: str = "256Mi"  # its limit
    cpu: str = ""
    tls: bool = False
    synced: bool = False  # a reconciler keeps its addresses equal to those in a ConfigMap
    size: str = ""  # of a store's volume
    host: str = ""  # of a provider, which runs outside the cluster
    version: str = "1.4.1"
    latency_ms: float = 10  # of its own work
    busy: float = 0.25  # the share of its CPU and connections that usual traffic takes
    settings: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Configuration:
    read_by: Sequence[str] = ()
    data: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Alerting:
    error_rate: float = 0.05
    latency_ms: float = 1000
    services: Sequence[str] = ()  # whose requests are watched; by default all


@dataclass(frozen=True, eq=False)
class System:
    name: str
    namespace: str
    services: Mapping[str, Service]  # with its stores and providers
    traffic: Mapping[str, float]  # requests a second, from users
    configuration: Mapping[str, Configuration] = field(default_factory=dict)
    alerts: Alerting = Alerting()
    memory_quota: str = ""
    quota_name: str = "memory"
    nodes: int = 2
    passwords: bool = False  # its stores ask for one

    @property
    def registry(self) -> str:
        return f"registry.example/{self.name}"

    def ref(self, kind: str, name: str) -> Ref:
        return Ref(kind, "" if kind == "Node" else self.namespace, name)

    @cached_property
    def deployed(self) -> Mapping[str, Service]:
        return {name: service for name, service in self.services.items() if not service.host}

    @cached_property
    def callees_first(self) -> Sequence[str]:
        graph = {name: service.calls for name, service in self.services.items()}
        return list(TopologicalSorter(graph).static_order())

    @cached_property
    def callers(self) -> Mapping[str, Sequence[str]]:
        found: dict[str, list[str]] = {name: [] for name in self.services}
        for name, service in self.services.items():
            for callee in service.calls:
                found[callee].append(name)
        return found

    @cached_property
    def sources(self) -> Mapping[str, float]:
        """Where work starts: at the entries, and in workers."""
        workers = (name for name in self.deployed if not self.callers[name])
        return dict.fromkeys(workers, _WORKER_RATE) | dict(self.traffic)

    @cached_property
    def usual(self) -> Mapping[str, float]:
        """Requests a second. A service calls each of its callees once for every request."""
        rates: dict[str, float] = {}
        for name in reversed(self.callees_first):
            rates[name] = self.sources.get(name, 0) + sum(rates[by] for by in self.callers[name])
        return rates

    @cached_property
    def depth(self) -> Mapping[str, int]:
        """The fewest hops from an entry, of each service that users depend on."""
        hops = dict.fromkeys(self.traffic, 0)
        for name in (queue := list(hops)):
            further = [callee for callee in self.services[name].calls if callee not in hops]
            hops |= dict.fromkeys(further, hops[name] + 1)
            queue += further
        return hops

    @cached_property
    def detour(self) -> tuple[str, str, str] | None:
        """The call that the drift `topology` reroutes: its caller, the new service, its callee."""
        calls = [
            (-len(self.callers[callee]), len(caller.calls), caller.name, callee)
            for caller in self.deployed.values()
            for callee in caller.calls
            if not (self.services[callee].size or self.services[callee].host or caller.synced)
        ]
        free = [name for name in ("search", "relay", "facade") if name not in self.services]
        return (min(calls)[2], free[0], min(calls)[3]) if calls and free else None

    @cached_property
    def rewired(self) -> "System":
        assert self.detour
        caller, between, callee = self.detour
        old = self.services[caller]
        changed = replace(old, calls=[between if to == callee else to for to in old.calls])
        added = Service(between, [callee], version=old.version)
        return replace(self, services={between: added, **self.services, caller: changed})


def read_system(path: Path) -> System:
    document = read_yaml(path)
    Problems(check(document, scenario_schema("../system"))).raise_if_any()
    Problems(_mistakes(document)).raise_if_any()
    given = plain(document)
    services = {
        name: _service(name, (_STORE if section == "stores" else {}) | (body or {}))
        for section in _SECTIONS
        for name, body in given.get(section, {}).items()
    }
    system = System(
        given["name"],
        given.get("namespace", given["name"]),
        services,
        given["traffic"],
        {name: Configuration(**body) for name, body in given.get("configuration", {}).items()},
        Alerting(**given.get("alerts", {})),
        str(given.get("memory_quota", "")),
        nodes=given.get("nodes", 2 + len(services) // 12),
    )
    try:
        _ = system.callees_first
    except CycleError as error:
        circle = error.args[1][::-1]
        message = f"calls may not go round in a circle: {' calls '.join(circle)}"
        raise InputError(problem_at(document["services"], circle[0], message)) from error
    return system


def _service(name: str, body: Json) -> Service:
    quantities: Json = {key: str(body[key]) for key in body.keys() & _RANGES}
    return Service(name, **body | quantities)


def _out_of_range(body: Json) -> Iterator[Problem]:
    for key in (key for key in _RANGES if key in body):
        least, size, most = (
            quantity(n) or 0 for n in (_RANGES[key][0], body[key], _RANGES[key][1])
        )
        if not least <= size <= most:
            message = "'{}' must be a quantity from {} to {}".format(key, *_RANGES[key])
            yield problem_at(body, key, f"{message}, not {str(body[key])[:40]}")


def _mistakes(document: Json) -> Iterator[Problem]:
    known: set[str] = set()
    yield from _out_of_range(document)
    for section in (document.get(name, {}) for name in _SECTIONS):
        for name in known & section.keys():
            yield problem_at(section, name, f"'{name}' is defined twice")
        known |= section.keys()
        for body in section.values():
            yield from _out_of_range(body or {})
    services = document["services"]
    lists = [((body or {}).get("calls", ()), known) for body in services.values()]
    lists += [(c.get("read_by", ()), services) for c in document.get("configuration", {}).values()]
    lists.append((document.get("alerts", {}).get("services", ()), services))
    for names, allowed in lists:
        for index, name in enumerate(names):
            if name not in allowed:
                yield problem_at(names, index, unknown("service", name, allowed))
    for name in document.get("configuration", {}):
        owner, _, suffix = name.rpartition("-")
        if suffix == "values" and (services.get(owner) or {}).get("synced"):
            message = f"the name '{name}' is taken by the addresses of '{owner}', which is synced"
            yield problem_at(document["configuration"], name, message)
    for name in document["traffic"]:
        if name not in services:
            yield problem_at(document["traffic"], name, unknown("service", name, services))
