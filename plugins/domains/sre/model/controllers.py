"""Stands in for the scheduler and the workload controllers, where there are no real ones.

It gives the state that they would come to, with every rollout finished: all of a Deployment's
Pods are of its present template, whether or not they get ready.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any
from zlib import crc32

from nfrspec.api import Json, digest
from nfrspec.plugins.domains.sre.model.incident import CHANGE_CAUSE
from nfrspec.plugins.domains.sre.systems.objects import NODE_SIZE, addresses
from nfrspec.plugins.domains.sre.systems.system import System
from nfrspec.plugins.kubernetes.clusters.cluster import Write
from nfrspec.plugins.kubernetes.model.objects import Ref, State, labels_of, ref_of, selects
from nfrspec.plugins.kubernetes.model.quantities import quantity
from nfrspec.plugins.kubernetes.node.lifecycle import stamp
from nfrspec.plugins.support.json_tree import dig

REVISION, TEMPLATE_HASH = "deployment.kubernetes.io/revision", "pod-template-hash"
_MOST_PODS = 20  # that are simulated, of one Deployment
_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@lru_cache(maxsize=512)
def _parsed(text: str) -> float | None:
    return None if (size := quantity(text)) is None else float(size)


def amount(value: Any, otherwise: float = math.inf) -> float:
    return otherwise if (size := _parsed(str(value))) is None else size


def wanted(deployment: Json) -> int:
    return int(min(deployment["spec"].get("replicas", 1), _MOST_PODS))


def owner_of(obj: Json) -> str:
    for owner in obj["metadata"].get("ownerReferences") or ():
        if owner.get("controller"):
            return str(owner["name"])
    return ""


def revision_of(replica_set: Json) -> int:
    number = str(dig(replica_set, "metadata", "annotations", REVISION))
    return int(number) if number.isdecimal() else 0


def by_kind(state: State, namespace: str) -> defaultdict[str, list[Json]]:
    found = defaultdict[str, list[Json]](list)
    for ref, obj in state.items():
        if ref.namespace == namespace or ref.kind == "Node":
            found[ref.kind].append(obj)
    return found


def _by_owner(objects: Sequence[Json]) -> defaultdict[str, list[Json]]:
    found = defaultdict[str, list[Json]](list)
    for obj in objects:
        found[owner_of(obj)].append(obj)
    return found


def settle(
    state: State, namespace: str, at: float, placed: Mapping[str, str] | None = None
) -> State:
    """Objects that need no change stay the very same. `placed` is given while history is made."""
    kinds = by_kind(state, namespace)
    sets, pods = _by_owner(kinds["ReplicaSet"]), _by_owner(kinds["Pod"])
    kept, needs = sets.pop("", []), []
    for deployment in sorted(kinds["Deployment"], key=lambda obj: obj["metadata"]["name"]):
        *earlier, current = rolled(deployment, sets[deployment["metadata"]["name"]], at)
        kept += [*earlier, current]
        needs.append((current, pods[current["metadata"]["name"]]))
    others = [pod for pod in kinds["Pod"] if not _of_a_replica_set(pod)]
    running = [*others, *_within_quota(needs, kinds["ResourceQuota"], at, placed is not None)]
    kept += _scheduled(running, kinds["Node"], state, placed or {})
    made = ("ReplicaSet", "Pod")
    rest = {r: obj for r, obj in state.items() if r.kind not in made or r.namespace != namespace}
    return rest | {ref_of(obj): obj for obj in kept}


def _of_a_replica_set(pod: Json) -> bool:
    owners = pod["metadata"].get("ownerReferences") or ()
    return any(owner["kind"] == "ReplicaSet" and owner.get("controller") for owner in owners)


def rolled(deployment: Json, sets: Sequence[Json], at: float) -> list[Json]:
    """A Deployment's ReplicaSets, with that of its present template last."""
    template, active = (
        deployment["spec"]["template"],
        [s for s in sets if s["spec"].get("replicas")],
    )
    if len(active) == 1 and active[0] is sets[-1] and template_of(active[0]) == template:
        return [*sets[:-1], _scaled(active[0], wanted(deployment))]  # Nothing is being rolled out.
    ordered = sorted(sets, key=revision_of)
    same = (one for one in reversed(ordered) if template_of(one) == template)
    current = next(same, None) or _replica_set(deployment, at)
    if deployment["spec"].get("paused") and ordered:
        current = ordered[-1]
    earlier = [_scaled(one, 0) for one in ordered if one is not current]
    if not ordered or current is not ordered[-1]:
        notes = {REVISION: str(revision_of(ordered[-1]) + 1 if ordered else 1)}
        if cause := dig(deployment, "metadata", "annotations", CHANGE_CAUSE):
            notes[CHANGE_CAUSE] = cause
        current = current | {"metadata": current["metadata"] | {"annotations": notes}}
    return [*earlier, _scaled(current, wanted(deployment))]


def template_of(replica_set: Json) -> Json:
    template: Json = replica_set["spec"]["template"]
    labels = {key: value for key, value in labels_of(template).items() if key != TEMPLATE_HASH}
    return template | {"metadata": template.get("metadata", {}) | {"labels": labels}}


def _scaled(replica_set: Json, replicas: int) -> Json:
    if replica_set["spec"].get("replicas") == replicas:
        return replica_set
    return replica_set | {"spec": replica_set["spec"] | {"replicas": replicas}}


def _letters(number: int, length: int) -> str:
    return "".join(_LETTERS[number // 27**place % 27] for place in range(length))


def _owned(kind: str, owner: Json, suffix: str, labels: Json, created: str, spec: Json) -> Json:
    name = owner["metadata"]["name"]
    uid = f"00000000-0000-4000-8000-{crc32(name.encode()):012x}"
    reference = {"apiVersion": "apps/v1", "kind": owner["kind"], "name": name, "uid": uid}
    metadata = {
        "name": f"{name}-{suffix}",
        "namespace": owner["metadata"]["namespace"],
        "labels": labels,
        "creationTimestamp": created,
        "ownerReferences": [reference | {"controller": True}],
    }
    api = "v1" if kind == "Pod" else "apps/v1"
    return {"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec}


def _replica_set(deployment: Json, at: float) -> Json:
    template, selector = deployment["spec"]["template"], deployment["spec"]["selector"]
    mark = {TEMPLATE_HASH: _letters(int(digest(template)[:16], 16), 10)}
    labels = labels_of(template) | mark
    spec = {
        "selector": selector | {"matchLabels": selector.get("matchLabels", {}) | mark},
        "template": template | {"metadata": template["metadata"] | {"labels": labels}},
    }
    return _owned("ReplicaSet", deployment, mark[TEMPLATE_HASH], labels, stamp(at), spec)


def _memory(spec: Json) -> float:
    asked = (dig(container, "resources", "requests", "memory") for container in spec["containers"])
    return sum(amount(request, 0) for request in asked)


def _within_quota(
    needs: Sequence[tuple[Json, list[Json]]], quotas: Sequence[Json], at: float, past: bool
) -> Iterator[Json]:
    """Workloads that have their Pods are served first."""
    limits = (dig(quota, "spec", "hard", "requests.memory") for quota in quotas)
    room = min(map(amount, limits), default=math.inf)
    for owner, pods in sorted(needs, key=lambda need: not need[1]):
        template, metadata = owner["spec"]["template"], owner["metadata"]
        each = _memory(template["spec"]) if quotas else 0
        count = sum(n * each <= room for n in range(1, owner["spec"]["replicas"] + 1))
        room -= count * each
        yield from pods[:count]
        for number in range(len(pods), count):
            suffix = _letters(crc32(f"{metadata['name']} {at} {number}".encode()), 5)
            created = metadata["creationTimestamp"] if past and not pods else stamp(at)
            pod = _owned("Pod", owner, suffix, labels_of(template), created, template["spec"])
            if notes := dig(template, "metadata", "annotations"):
                pod["metadata"]["annotations"] = notes
            yield pod


def _scheduled(
    pods: Sequence[Json], nodes: Sequence[Json], state: State, placed: Mapping[str, str]
) -> Iterator[Json]:
    names = {node["metadata"]["name"]: node for node in nodes}
    bound, waiting = defaultdict[str, list[Json]](list), []
    for pod in pods:
        home = names.get(pod["spec"].get("nodeName"))
        if home and not _evicted(pod, home, state):
            bound[home["metadata"]["name"]].append(pod)
            yield pod
        else:
            waiting.append(pod)
    for pod in waiting:
        spec = {key: value for key, value in pod["spec"].items() if key != "nodeName"}
        fitting = [n for n, node in names.items() if not _objection(pod, node, bound[n], state)]
        if pod["spec"].get("nodeName", "") not in ("", *names) or not fitting:
            yield pod | {"spec": spec} if pod["spec"].get("nodeName") in names else pod
            continue
        owner, meant = owner_of(pod), placed.get(labels_of(pod).get("app", ""), "")
        crowds = {n: (sum(owner_of(o) == owner for o in bound[n]), len(bound[n])) for n in fitting}
        if meant not in crowds or crowds[meant][0]:
            meant = min(fitting, key=lambda n: (n in placed.values(), crowds[n], n))
        bound[meant].append(pod := pod | {"spec": spec | {"nodeName": meant}})
        yield pod


def _evicted(pod: Json, node: Json, state: State) -> bool:
    tainted = node.get("spec") and _untolerated(pod, node, ("NoExecute",))
    return bool(tainted or _missing_claim(pod, state))


def why_pending(pod: Json, state: State) -> str:
    """As the scheduler would put it."""
    kinds = by_kind(state, pod["metadata"]["namespace"])
    causes: Counter[str] = Counter()
    for node in kinds["Node"]:
        there = [p for p in kinds["Pod"] if p["spec"].get("nodeName") == node["metadata"]["name"]]
        causes[_objection(pod, node, there, state)] += 1
    listed = ", ".join(f"{count} {cause}" for cause, count in causes.items() if cause)
    return f"0/{len(kinds['Node'])} nodes are available: {_missing_claim(pod, state) or listed}"


def takes_pods(node: Json) -> bool:
    return not (dig(node, "spec", "unschedulable") or _untolerated({"spec": {}}, node))


def _objection(pod: Json, node: Json, neighbours: Sequence[Json], state: State) -> str:
    spec, labels = pod["spec"], labels_of(node)
    if dig(node, "spec", "unschedulable"):
        return "node(s) were unschedulable"
    if _untolerated(pod, node):
        return "node(s) had untolerated taint(s)"
    terms = dig(spec, "affinity", "nodeAffinity", _REQUIRED, "nodeSelectorTerms") or [{}]
    chosen = (spec.get("nodeSelector") or {}).items() <= labels.items()
    if not (chosen and any(selects(term, labels) for term in terms)):
        return "node(s) didn't match Pod's node affinity/selector"
    for term in dig(spec, "affinity", "podAntiAffinity", _REQUIRED) or ():
        shunned = term.get("labelSelector")
        if shunned is not None and any(selects(shunned, labels_of(o)) for o in neighbours):
            return "node(s) didn't match pod anti-affinity rules"
    if _memory(spec) > amount(NODE_SIZE["memory"]):
        return "Insufficient memory"
    return _missing_claim(pod, state)


def _untolerated(
    pod: Json, node: Json, effects: Sequence[str] = ("NoSchedule", "NoExecute")
) -> bool:
    tolerated = {entry.get("key", "") for entry in pod["spec"].get("tolerations") or ()}
    taints = (t for t in dig(node, "spec", "taints") or () if t.get("effect") in effects)
    return any(not tolerated & {"", taint.get("key")} for taint in taints)


def _missing_claim(pod: Json, state: State) -> str:
    for volume in pod["spec"].get("volumes") or ():
        claim = dig(volume, "persistentVolumeClaim", "claimName")
        if claim and Ref("PersistentVolumeClaim", pod["metadata"]["namespace"], claim) not in state:
            return f'persistentvolumeclaim "{claim}" not found'
    return ""


def reconciling(system: System, state: State) -> Iterator[Write]:
    """What the reconciler writes, to make synced services follow their ConfigMaps."""
    for service in (service for service in system.deployed.values() if service.synced):
        ref = system.ref("Deployment", service.name)
        source = state.get(system.ref("ConfigMap", f"{service.name}-values"))
        if not source or ref not in state:
            continue
        container = state[ref]["spec"]["template"]["spec"]["containers"][0]
        present = {entry["name"]: entry.get("value") for entry in container.get("env") or ()}
        values = {name: dig(source, "data", name) or "" for name in addresses(system, service)}
        stale = (name for name in values if values[name] != (present.get(name) or ""))
        if env := [{"name": name, "value": values[name], "valueFrom": None} for name in stale]:
            pod = {"containers": [{"name": container["name"], "env": env}]}
            yield Write("patch", ref, {"spec": {"template": {"spec": pod}}})
