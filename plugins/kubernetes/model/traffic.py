"""What a cluster's NetworkPolicies let through."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.model.objects import (
    Ref,
    State,
    containers,
    labels_of,
    pod_spec,
    pod_template,
    selects,
)
from nfrspec.plugins.support.json_tree import dig

_DNS_LABELS = {"k8s-app": "kube-dns"}


class Peer(NamedTuple):
    """The pods of one workload."""

    namespace: str
    labels: Json
    ports: Mapping[str | int, int]  # those that it declares, by number and by name

    @classmethod
    def of(cls, workload: Json) -> "Peer":
        declared = [p for c in containers(pod_spec(workload) or {}) for p in c.get("ports") or ()]
        ports = {
            key: port["containerPort"]
            for port in declared
            for key in filter(None, (port["containerPort"], port.get("name")))
        }
        return cls(workload["metadata"]["namespace"], labels_of(pod_template(workload)), ports)


class Traffic:
    def __init__(self, state: State) -> None:
        self._state = state
        self._policies = [
            (ref.namespace, obj.get("spec") or {})
            for ref, obj in state.items()
            if ref.kind == "NetworkPolicy"
        ]

    def admits(self, source: Peer | None, target: Peer, port: int, protocol: str = "TCP") -> bool:
        """Whether a connection gets through. A source of None is outside the cluster."""
        leaves = source is None or self._lets("Egress", source, target, target, port, protocol)
        return leaves and self._lets("Ingress", target, source, target, port, protocol)

    def resolves_names(self, source: Peer) -> bool:
        server = Peer("kube-system", _DNS_LABELS, {"dns": 53})
        return self._lets("Egress", source, server, server, 53, "UDP")

    def _lets(
        self, way: str, own: Peer, other: Peer | None, target: Peer, port: int, protocol: str
    ) -> bool:
        specs, side = list(self._governing(way, own)), "from" if way == "Ingress" else "to"
        return not specs or any(
            any(_opens(entry, target, port, protocol) for entry in rule.get("ports") or [None])
            and (not rule.get(side) or any(self._fits(e, own, other) for e in rule[side]))
            for spec in specs
            for rule in spec.get(way.lower()) or ()
        )

    def _governing(self, way: str, own: Peer) -> Iterator[Json]:
        for namespace, spec in self._policies:
            ways = spec.get("policyTypes") or ["Ingress", *["Egress"] * bool(spec.get("egress"))]
            here = namespace == own.namespace and way in ways
            if here and selects(spec.get("podSelector") or {}, own.labels):
                yield spec

    def _fits(self, entry: Json, own: Peer, other: Peer | None) -> bool:
        if other is None or "ipBlock" in entry:  # Pods have no addresses here.
            return bool(dig(entry, "ipBlock", "cidr") == "0.0.0.0/0")
        home = {"kubernetes.io/metadata.name": other.namespace}
        home |= labels_of(self._state.get(Ref("Namespace", "", other.namespace)))
        places = entry.get("namespaceSelector")
        there = other.namespace == own.namespace if places is None else selects(places, home)
        return there and selects(entry.get("podSelector") or {}, other.labels)


def _opens(entry: Json | None, target: Peer, port: int, protocol: str) -> bool:
    if entry is None:
        return True
    given: str | int = entry.get("port") or port
    first = target.ports.get(given, 0) if isinstance(given, str) else given
    last: int = entry.get("endPort") or first
    return (entry.get("protocol") or "TCP") == protocol and first <= port <= last
