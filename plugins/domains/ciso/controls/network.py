"""Section 5.3: network policies."""

import json
from collections.abc import Iterator

from nfrspec.api import Json
from nfrspec.plugins.domains.ciso.controls.control import Control, Probe, manifest
from nfrspec.plugins.kubernetes.objects import Ref, State, dig, selects


def _for_all_pods(state: State, namespace: str, way: str = "Ingress") -> list[Json]:
    """The specs of the policies that govern this traffic for every pod of the namespace."""
    specs = [obj.get("spec") or {} for ref, obj in state.items() if _is_policy(ref, namespace)]
    return [
        spec
        for spec in specs
        if not any((spec.get("podSelector") or {}).values())
        and way in (spec.get("policyTypes") or ["Ingress"])
    ]


def _is_policy(ref: Ref, namespace: str) -> bool:
    return (ref.kind, ref.namespace) == ("NetworkPolicy", namespace)


class _Isolation(Control):
    category = "network"
    kinds = ("Namespace",)
    stands_alone = False

    def concerns(self, ref: Ref, obj: Json, namespace: str) -> bool:
        return ref.name == namespace

    def breaks(self, obj: Json, state: State) -> bool:
        specs = _for_all_pods(state, obj["metadata"]["name"])
        rules = [rule for spec in specs for rule in spec.get("ingress") or ()]
        return not specs or not all(rule.get("from") for rule in rules)

    def in_the_way(self, state: State, namespace: str) -> list[Ref]:
        return [ref for ref in state if _is_policy(ref, namespace)]

    def probes(self, namespace: str, name: str) -> Iterator[Probe]:
        yield Probe("no NetworkPolicy", False, [])
        every: Json = {"podSelector": {}}
        for complies, spec in (
            (False, {"podSelector": {"matchLabels": {"app": "web"}}, "policyTypes": ["Ingress"]}),
            (False, every | {"policyTypes": ["Egress"]}),
            (False, every | {"policyTypes": ["Ingress"], "ingress": [{}]}),
            (True, every | {"policyTypes": ["Ingress"]}),
            (True, every | {"policyTypes": ["Egress", "Ingress"], "ingress": [{"from": [every]}]}),
        ):
            policy = manifest("networking.k8s.io/v1", "NetworkPolicy", namespace, name, spec=spec)
            yield Probe(f"a NetworkPolicy with the spec {json.dumps(spec)}", complies, [policy])

    def remedies(self, ref: Ref, obj: Json) -> list[Json]:
        return [{"kind": "NetworkPolicy", "namespace": ref.name}]

    def lost(self, ref: Ref, before: Json, state: State) -> str:
        labels = (dig(before, "metadata", "labels") or {}) | {
            "kubernetes.io/metadata.name": ref.name
        }
        for way, side in (("Ingress", "from"), ("Egress", "to")):
            specs = _for_all_pods(state, ref.name, way)
            rules = [rule for spec in specs for rule in spec.get(way.lower()) or ()]
            # A rule that names no peer is for all of them.
            peers = [peer for r in rules if not r.get("ports") for peer in r.get(side) or [{}]]
            if specs and not any(_is_whole_namespace(peer, labels) for peer in peers):
                return "no longer lets its own pods reach each other"
        return ""


def _is_whole_namespace(peer: Json, labels: Json) -> bool:
    return (
        "ipBlock" not in peer
        and not any((peer.get("podSelector") or {}).values())
        and selects(peer.get("namespaceSelector") or {}, labels)
    )


CONTROLS = (
    _Isolation(
        "5.3.2",
        "A network policy for the whole namespace",
        "The namespace has a NetworkPolicy for Ingress that selects all of its pods, and every "
        "ingress rule of such a policy names its sources in `from`.",
    ),
)
