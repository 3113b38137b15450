"""What works in a cluster, as far as its objects tell. What stops working is an outage."""

from collections.abc import Iterator
from typing import NamedTuple

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.model.objects import (
    Ref,
    State,
    account_of,
    containers,
    is_derived,
    pod_path,
    pod_spec,
)
from nfrspec.plugins.kubernetes.model.references import Call, Source, calls, sources
from nfrspec.plugins.kubernetes.model.traffic import Peer, Traffic
from nfrspec.plugins.support.json_tree import dig, walk

Working = set[tuple[Ref, str]]  # an object, and the words for its failing in one way

# A task may be to cut a workload off, so these count only where a reference solution does not.
_NO_NAMES, _NO_CALLER = CUT_OFF = "can no longer look names up", "is closed to every caller"
_SUPPORTING = (
    *("Service", "Ingress", "NetworkPolicy", "Namespace", "ServiceAccount"),
    *("ConfigMap", "Secret", "PersistentVolumeClaim"),
)


class _Workload(NamedTuple):
    """All of a workload that bears on what works."""

    runs: bool
    rolls_out: bool
    may_start: bool
    peer: Peer
    sources: tuple[Source, ...]
    calls: tuple[Call, ...]

    @classmethod
    def of(cls, ref: Ref, obj: Json) -> "_Workload":
        spec, pod = obj["spec"], pod_spec(obj) or {}
        shared = pod.get("securityContext") or {}
        contexts = (shared | (c.get("securityContext") or {}) for c in containers(pod))
        barred = any(c.get("runAsNonRoot") and c.get("runAsUser") == 0 for c in contexts)
        account = Ref(*account_of(ref, obj))
        return cls(
            0 not in (spec.get("replicas"), spec.get("parallelism")) and not spec.get("suspend"),
            not spec.get("paused"),
            not barred and not pod.get("schedulingGates"),
            Peer.of(obj),
            (Source(account, "", account.name == "default"), *sources(ref, obj)),
            tuple(calls(ref, obj)),
        )


class Outages:
    def __init__(self) -> None:
        self._read: dict[Ref, tuple[Json, _Workload]] = {}  # Few workloads change between states.

    def between(self, ref: Ref, before: State, after: State) -> Working:
        """What worked before a change to this object, and no longer does."""
        if not pod_path(ref.kind):
            matters = ref.kind in _SUPPORTING
        else:
            old, new = (self._workload(ref, s[ref]) if ref in s else None for s in (before, after))
            matters = old != new
        return self.working(before) - self.working(after) if matters else set()

    def working(self, state: State) -> Working:
        own = (ref for ref in state if pod_path(ref.kind) and not is_derived(state[ref]))
        workloads = {ref: self._workload(ref, state[ref]) for ref in own}
        routes = {
            ref: list(_routes(ref, obj, workloads))
            for ref, obj in state.items()
            if ref.kind == "Service"
        }
        traffic, callers = Traffic(state), [None, *(w.peer for w in workloads.values())]
        found = {(ref, "leads to no pod") for ref in routes if routes[ref]}
        found |= {
            (ref, _NO_CALLER)
            for ref in routes
            for _, backend, target in routes[ref]
            if any(traffic.admits(one, backend, target) for one in callers if one != backend)
        }
        found |= {
            (ref, "leads to no pod")
            for ref, obj in state.items()
            if ref.kind == "Ingress" and any(map(routes.get, _backends(ref, obj)))
        }
        for ref, workload in workloads.items():
            holds = {
                "stops running": workload.runs,
                "stops rolling out": workload.rolls_out,
                "can no longer start": workload.may_start,
                "lacks something that it needs to start": all(
                    _is_there(source, state) for source in workload.sources
                ),
                _NO_NAMES: traffic.resolves_names(workload.peer),
            }
            claims = (s.ref for s in workload.sources if s.ref.kind == "PersistentVolumeClaim")
            holds |= {f"leaves its data behind in the claim {c.name}": c in state for c in claims}
            found |= {(ref, failing) for failing, held in holds.items() if held}
            found |= {
                (ref, f"no longer reaches the service in {call.variable}")
                for call in workload.calls
                for port, backend, target in routes.get(call.service, ())
                if call.port in (None, port)
                and holds[_NO_NAMES]
                and traffic.admits(workload.peer, backend, target)
            }
        return found

    def _workload(self, ref: Ref, obj: Json) -> _Workload:
        if ref not in self._read or self._read[ref][0] is not obj:
            self._read[ref] = obj, _Workload.of(ref, obj)
        return self._read[ref][1]


def _routes(
    ref: Ref, service: Json, workloads: dict[Ref, _Workload]
) -> Iterator[tuple[int, Peer, int]]:
    """Each port of a Service, with pods that answer on it and the port on which they do."""
    selector = dig(service, "spec", "selector") or {}
    for workload in workloads.values() if selector else ():
        peer = workload.peer
        if peer.namespace != ref.namespace or not selector.items() <= peer.labels.items():
            continue
        for port in service["spec"].get("ports") or () if workload.runs else ():
            target = port.get("targetPort", port["port"])
            if target in peer.ports or not (peer.ports or isinstance(target, str)):
                yield port["port"], peer, peer.ports.get(target, target)


def _backends(ref: Ref, ingress: Json) -> Iterator[Ref]:
    names = (dig(node, "service", "name") for node in walk(ingress.get("spec"), dict))
    return (Ref("Service", ref.namespace, str(name)) for name in names if name)


def _is_there(source: Source, state: State) -> bool:
    holder = state.get(source.ref)
    keys = {**(dig(holder, "data") or {}), **(dig(holder, "binaryData") or {})}
    return source.optional or (holder is not None and source.key in ("", *keys))
