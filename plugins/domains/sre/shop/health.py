"""The shop's health, as a pure function of its objects. No restart or wait can change it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from nfrspec.api import Json, digest
from nfrspec.plugins.domains.sre.shop import blueprint as shop
from nfrspec.plugins.domains.sre.shop.pods import Workload, find, of_kind, workloads
from nfrspec.plugins.kubernetes.objects import State, dig, labels_of, selects

USERS = "users"  # who call the entry
_ANYWHERE = {"ipBlock": {"cidr": "0.0.0.0/0"}}


class Call(NamedTuple):
    error: str = ""  # empty if it arrives
    culprit: str = ""  # the end that is at fault


@dataclass(frozen=True)
class Health:
    state: State
    graph: shop.Graph

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """Of the few objects that differ from the blueprint, as digesting all of them is slow."""
        usual = shop.healthy(self.graph == shop.REWIRED)
        odd = [obj for ref, obj in sorted(self.state.items()) if obj != usual.get(ref)]
        return hash((frozenset(self.state), digest(odd)))

    @cached_property
    def workloads(self) -> Sequence[Workload]:
        return workloads(self.state)

    @cached_property
    def running(self) -> Mapping[str, Workload]:
        """A ready workload for each service that has one."""
        return {w.service: w for w in self.workloads if w.ready and w.service in self.graph}

    @cached_property
    def calls(self) -> Mapping[tuple[str, str], Call]:
        pairs = [(caller, callee) for caller in self.running for callee in self.graph[caller]]
        return {pair: self._call(*pair) for pair in [(USERS, shop.ENTRY), *pairs]}

    def flagged(self, service: str) -> bool:
        flag = dig(find(self.state, "ConfigMap", shop.FLAGS), "data", f"{service}Failure")
        return service in shop.FLAGGED and flag == "on"

    def fails(self, caller: str, callee: str) -> bool:
        return bool(self.calls[caller, callee].error) or self.erring(callee)

    def erring(self, service: str) -> bool:
        """It runs, and answers with errors."""
        return service in self.running and (
            self.flagged(service) or any(self.fails(service, to) for to in self.graph[service])
        )

    @cached_property
    def origins(self) -> list[str]:
        """The services in which trouble starts. The shop is healthy when there are none."""
        found = {name for name in self.graph if name not in self.running or self.flagged(name)}
        found |= {workload.name for workload in self.workloads if workload.ailment}
        return sorted(found | {call.culprit for call in self.calls.values() if call.error})

    def _call(self, caller: str, callee: str) -> Call:
        source, address = self.running.get(caller), f"{callee}:{shop.PORT}"
        if source:
            variable = shop.address_variable(callee)
            given = (
                e.get("value") for e in source.container.get("env") or () if e["name"] == variable
            )
            address = next(given, None) or ""
            if source.template["spec"].get("dnsPolicy") in ("Default", "None"):
                return Call(f"lookup {callee} on 192.0.2.53:53: no such host", caller)
        host, _, port = address.rpartition("://")[2].partition(":")
        host = host.removesuffix(".cluster.local").removesuffix(".svc")
        host = host.removesuffix(f".{shop.NAMESPACE}")
        error = next(self._obstacles(source, host, port, callee), "")
        return Call(error, callee if (host, port) == (callee, str(shop.PORT)) else caller)

    def _obstacles(
        self, source: Workload | None, host: str, port: str, callee: str
    ) -> Iterator[str]:
        if not (service := find(self.state, "Service", host)):
            yield f"lookup {host}: no such host"
            return
        selector, ports = service["spec"].get("selector"), service["spec"].get("ports") or ()
        ready = [w for w in self.workloads if w.ready and selector]
        backends = [w for w in ready if selector.items() <= labels_of(w.template).items()]
        targets = [p.get("targetPort", p["port"]) for p in ports if str(p["port"]) == port]
        if not backends or not {shop.PORT, "http"} & {*targets}:
            yield f"dial tcp {host}:{port}: connection refused"
        for backend in backends:
            blocked = source and not self._allowed("Egress", source, backend)
            if blocked or not self._allowed("Ingress", backend, source):
                yield f"dial tcp {host}:{port}: i/o timeout"
            if backend.service != callee:
                yield f"{host}:{port} answered 404"

    def _allowed(self, direction: str, own: Workload, peer: Workload | None) -> bool:
        """Whether the network policies that select a workload let this traffic through."""
        rules, side = direction.lower(), "from" if direction == "Ingress" else "to"
        policies = [
            spec
            for spec in (policy.get("spec", {}) for policy in of_kind(self.state, "NetworkPolicy"))
            if direction in spec.get("policyTypes", ["Ingress", *["Egress"] * ("egress" in spec)])
            and selects(spec.get("podSelector") or {}, labels_of(own.template))
        ]
        allowing = (
            _admits(rule, side, peer) for spec in policies for rule in spec.get(rules) or ()
        )
        return not policies or any(allowing)


def _admits(rule: Json, side: str, peer: Workload | None) -> bool:
    def fits(entry: Json) -> bool:
        if peer is None or "ipBlock" in entry:
            return entry == _ANYWHERE
        home = {"kubernetes.io/metadata.name": shop.NAMESPACE}
        return selects(entry.get("namespaceSelector") or {}, home) and selects(
            entry.get("podSelector") or {}, labels_of(peer.template)
        )

    ports = {entry.get("port", shop.PORT) for entry in rule.get("ports") or [{}]}
    return bool(ports & {shop.PORT, "http"}) and any(map(fits, rule.get(side) or [_ANYWHERE]))
