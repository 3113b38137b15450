"""Where a call goes: through names, Services and network policies, to Pods."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.model.pods import Pod
from nfrspec.plugins.domains.sre.systems.objects import variable
from nfrspec.plugins.domains.sre.systems.system import Service, System
from nfrspec.plugins.kubernetes.model.objects import State, selects
from nfrspec.plugins.kubernetes.model.traffic import Traffic
from nfrspec.plugins.support.json_tree import dig


class Leg(NamedTuple):
    """One way that a call may take. Without a Pod or an error, it leaves for a provider."""

    pod: Pod | None
    error: str = ""


@dataclass(frozen=True, eq=False)
class Route:
    legs: Sequence[Leg]  # each as likely as another
    misdirected: bool  # The caller has the wrong address, or cannot look it up.

    @cached_property
    def open(self) -> float:
        """The share of calls that arrive."""
        return sum(not leg.error for leg in self.legs) / len(self.legs)


class Network:
    def __init__(self, system: System, state: State, pods: Mapping[str, Pod]) -> None:
        self._system, self._state, self._traffic = system, state, Traffic(state)
        self._labelled = defaultdict[tuple[str, str], list[Pod]](list)
        for pod in (pod for pod in pods.values() if pod.ready):
            for label in pod.labels.items():
                self._labelled[label].append(pod)
        policies = (obj for ref, obj in state.items() if ref.kind == "NetworkPolicy")
        self._guards = [dig(policy, "spec", "podSelector") or {} for policy in policies]
        self._guarded = cache(self._is_guarded)
        self._routes: dict[tuple[object, ...], Route] = {}

    def route(self, source: Pod | None, callee: Service) -> Route:
        """Without a source, the call is a user's."""
        address = right = f"{callee.name}:{callee.port}"
        if source:
            address = source.settings.get(variable(callee.name), "")
            if source.obj["spec"].get("dnsPolicy") in ("Default", "None"):
                lost = f"lookup {callee.name} on 192.0.2.53:53: no such host"
                return Route([Leg(None, lost)], True)
        if (key := (source and source.marks, callee.name, address)) not in self._routes:
            host, _, port = address.rpartition("://")[2].rstrip("/").partition(":")
            host = host.removesuffix(".cluster.local").removesuffix(".svc")
            host = host.removesuffix(f".{self._system.namespace}")
            legs = self._legs(source, host, port, callee)
            self._routes[key] = Route(legs, f"{host}:{port}" != right)
        return self._routes[key]

    def backends(self, service: Json) -> list[Pod]:
        if not (selector := service["spec"].get("selector")):
            return []
        some = self._labelled.get(min(selector.items()), ())
        return [pod for pod in some if selector.items() <= pod.labels.items()]

    def _legs(self, source: Pod | None, host: str, port: str, callee: Service) -> list[Leg]:
        service = self._state.get(self._system.ref("Service", host))
        if service and callee.host and service["spec"].get("externalName") == callee.host:
            return [Leg(None)]
        if not service or "externalName" in service["spec"]:
            return [Leg(None, f"lookup {host}: no such host")]
        refused = f"dial tcp {host}:{port}: connection refused"
        ports = service["spec"].get("ports") or ()
        targets = {p.get("targetPort", p["port"]) for p in ports if str(p["port"]) == port}
        legs = []
        for pod in self.backends(service):
            listens = pod.service.port if pod.service else 0
            if not listens or not {listens, "http"} & targets:
                legs.append(Leg(pod, refused))
            elif not self._admits(source, pod, listens):
                legs.append(Leg(pod, f"dial tcp {host}:{port}: i/o timeout"))
            else:
                right = pod.service and pod.service.name == callee.name
                legs.append(Leg(pod, "" if right else f"{host}:{port} answered 404"))
        return legs or [Leg(None, refused)]

    def _admits(self, source: Pod | None, target: Pod, port: int) -> bool:
        if not (self._guarded(target.marks) or (source and self._guarded(source.marks))):
            return True
        return self._traffic.admits(source.peer if source else None, target.peer, port)

    def _is_guarded(self, labels: frozenset[tuple[str, str]]) -> bool:
        return any(selects(selector, dict(labels)) for selector in self._guards)
