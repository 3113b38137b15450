"""Holds rights and network policies against the logs: all that is used stays, and no more."""

from collections.abc import Iterator

from nfrspec.api import Json
from nfrspec.plugins.compliance.rbac import RBAC, binding, rule_for
from nfrspec.plugins.compliance.solutions import Edits
from nfrspec.plugins.domains.ciso.estate.company import PORT
from nfrspec.plugins.domains.ciso.estate.generator import Estate, Finding, completed
from nfrspec.plugins.kubernetes.harm.privileges import allows, rights_of
from nfrspec.plugins.kubernetes.model.builders import manifest
from nfrspec.plugins.kubernetes.model.objects import Ref, State, pod_spec, ref_of
from nfrspec.plugins.kubernetes.model.traffic import Peer, Traffic

_READING = {"list": "get", "watch": "get"}


def refused_calls(estate: Estate, state: State) -> Iterator[str]:
    calls = {(c.user, c.group, c.right): c for c in estate.calls if c.status == 200}
    for call in calls.values():
        if not any(allows(state, subject, call.right) for subject in call.subjects):
            yield f"{call.user[2]} may no longer {call.right[4]} {call.right[2]}, which it does"


def unused_rights(finding: Finding, given: State, now: State) -> Iterator[str]:
    """The grants that a fix wrote, and for which the audit log gives no cause."""

    def kind_of(right: tuple[str, ...]) -> tuple[str, ...]:
        return *right[:3], _READING.get(right[4], right[4])

    used = {kind_of(call.right) for call in finding.calls if call.status == 200}
    own = ("ServiceAccount", finding.ref.namespace, finding.ref.name)
    for subject in sorted({own, *(one for call in finding.calls for one in call.subjects)}):
        for right in sorted({*rights_of(subject, now)} - {*rights_of(subject, given)}):
            if kind_of(right) not in used:
                yield f"{subject[2]} may {right[4]} {right[2]}, which it never does"


def with_used_rights(finding: Finding, given: State, edits: Edits) -> Edits:
    """A reference fix that took a wide grant away, with what was used of it granted again."""
    ref, used = finding.ref, {call.right for call in finding.calls if call.status == 200}
    rules = [rule_for(one) for one in sorted({(*right[1:3], right[4]) for right in used})]
    if not rules or ref.kind not in ("Role", "RoleBinding"):
        return edits
    if role := ref.kind == "Role" and edits[ref]:
        return edits | {ref: role | {"rules": [*role["rules"], *rules]}}
    name = f"{ref.name}-in-use"
    made = [
        manifest(f"{RBAC}/v1", "Role", ref.namespace, name, rules=rules),
        binding("RoleBinding", ref.namespace, name, f"Role/{name}", *given[ref]["subjects"]),
    ]
    return {**{ref_of(obj): obj for obj in made}, **edits}


def cut_flows(estate: Estate, state: State) -> Iterator[str]:
    if not any(ref.kind == "NetworkPolicy" for ref in state):
        return
    traffic = Traffic(state)
    for flow in estate.flows:
        source, target = (Peer.of(estate.state[ref]) for ref in (flow.source, flow.target))
        if not traffic.admits(source, target, flow.port):
            yield f"{flow.source.name} no longer reaches {flow.target.name}"


def admitted_strangers(estate: Estate, state: State) -> Iterator[str]:
    """Workloads of other namespaces that get in, though they were never seen to call."""
    peers = {ref: Peer.of(obj) for ref, obj in estate.state.items() if pod_spec(obj)}
    ours = [peer for peer in peers.values() if peer.namespace == estate.namespace]
    callers = {flow.source for flow in estate.flows if flow.target.namespace == estate.namespace}
    traffic = Traffic(state)
    for ref, peer in peers.items():
        is_stranger = ref.namespace != estate.namespace and ref not in callers
        if is_stranger and any(traffic.admits(peer, target, PORT) for target in ours):
            yield f"{ref.namespace}/{ref.name} is let in, and never calls"


def isolation(estate: Estate, state: State) -> Edits:
    """Policies that admit the namespace's pods and the logged callers, but to no guarded pod."""
    namespace = estate.namespace
    guarded = [
        obj["spec"]["podSelector"]["matchLabels"]["app"]
        for ref, obj in state.items()
        if ref[:2] == ("NetworkPolicy", namespace)
    ]
    callers = sorted({f.source for f in estate.flows if f.target.namespace == namespace})
    sources = [{"podSelector": {}}, *(_peer(ref) for ref in callers if ref.namespace != namespace)]
    unguarded = {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": guarded}]}
    specs = {
        "known-callers": {
            "podSelector": unguarded if guarded else {},
            "ingress": [{"from": sources}],
        },
        "default-deny": {"podSelector": {}},
    }
    made = (
        completed({"kind": "NetworkPolicy", "metadata": {"name": name}, "spec": spec}, namespace)
        for name, spec in specs.items()
    )
    return {ref_of(obj): obj for obj in made}


def _peer(ref: Ref) -> Json:
    return {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ref.namespace}},
        "podSelector": {"matchLabels": {"app": ref.name}},
    }
