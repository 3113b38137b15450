"""Tells from a cluster's objects whether its controllers still have something to do."""

from collections import defaultdict
from collections.abc import Sequence

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.model.objects import State
from nfrspec.plugins.kubernetes.node.kubelet import is_active
from nfrspec.plugins.support.json_tree import dig

_WORKLOADS = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet")


def is_settled(state: State) -> bool:
    """Each pod is placed and each rollout is over, or else it is known why not."""
    owned = defaultdict[str, list[Json]](list)
    for obj in state.values():
        for owner in obj["metadata"].get("ownerReferences") or ():
            owned[owner["uid"]].append(obj)
    return all(_is_done(ref.kind, obj, owned) for ref, obj in state.items() if "spec" in obj)


def is_noticed(obj: Json) -> bool:
    """Whether its controller has seen it as it now is."""
    if obj["kind"] == "ResourceQuota":
        return bool(dig(obj, "status", "hard") == dig(obj, "spec", "hard"))
    seen = dig(obj, "status", "observedGeneration") == obj["metadata"].get("generation")
    return seen or obj["kind"] not in _WORKLOADS


def refused(state: State) -> list[Json]:
    """The ReplicaSets that were not let create a pod, without the condition that says so."""
    return [
        obj | {"status": obj["status"] | {"conditions": []}}
        for ref, obj in state.items()
        if ref.kind == "ReplicaSet" and _condition(obj, "ReplicaFailure")
    ]


def _is_done(kind: str, obj: Json, owned: dict[str, list[Json]]) -> bool:
    spec, status = obj["spec"], obj.get("status") or {}
    if kind == "Pod":
        unplaced = not spec.get("nodeName") and _condition(obj, "PodScheduled") == "False"
        return unplaced or "startTime" in status or not is_active(obj)
    if kind == "Job":
        return bool(status.get("conditions") or status.get("active"))
    if kind not in _WORKLOADS or not is_noticed(obj):
        return is_noticed(obj)
    children = owned[obj["metadata"]["uid"]]
    sets = [child for child in children if child["kind"] == "ReplicaSet"]
    pods = _pods([*children, *(pod for each in sets for pod in owned[each["metadata"]["uid"]])])
    ready = sum(_condition(pod, "Ready") == "True" for pod in pods)
    if ready != status.get("numberReady", status.get("readyReplicas", 0)):
        return False
    wanted = spec.get("replicas", status.get("desiredNumberScheduled"))
    if any(_condition(each, "ReplicaFailure") for each in (obj, *sets)) or spec.get("paused"):
        return True
    updated = status.get("updatedReplicas", 0) if kind == "Deployment" else wanted
    return bool(len(pods) == wanted == updated or (ready < len(pods) and kind != "ReplicaSet"))


def _pods(objects: Sequence[Json]) -> list[Json]:
    return [obj for obj in objects if obj["kind"] == "Pod" and is_active(obj)]


def _condition(obj: Json, kind: str) -> str:
    conditions = dig(obj, "status", "conditions") or ()
    return next((str(each["status"]) for each in conditions if each["type"] == kind), "")
