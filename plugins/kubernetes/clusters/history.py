"""Pods, ReplicaSets and Events from before the trial, and how real controllers take them over."""

from collections import defaultdict

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.model.objects import Ref, State
from nfrspec.plugins.support.json_tree import dig

_ORDER = {"Namespace": 0, "Node": 0, "ResourceQuota": 2, "ReplicaSet": 3, "Deployment": 4}
_USUAL, _LAST = 1, 5


def is_history(obj: Json) -> bool:
    """Whether it stands for what controllers and nodes made before the trial: it says when."""
    made = obj["kind"] in ("Pod", "ReplicaSet", "Event")
    return made and bool(obj["metadata"].get("creationTimestamp"))


def stages(objects: list[Json]) -> list[list[Json]]:
    """Owners come after the Pods and ReplicaSets that they are to adopt, and not to make anew."""
    if not any(map(is_history, objects)):
        return [objects]
    found = defaultdict[int, list[Json]](list)
    for obj in objects:
        stage = 0 if dig(obj, "spec", "nodeName") else _ORDER.get(obj["kind"], _USUAL)
        found[_LAST if obj["kind"] == "Event" or _is_retired(obj) else stage].append(obj)
    return [found[stage] for stage in sorted(found)]


def transplanted(obj: Json, state: State) -> Json:
    """With this cluster's ids for the objects that it names. An owner yet to come adopts it."""
    metadata = {k: v for k, v in obj["metadata"].items() if k not in ("uid", "resourceVersion")}

    def tied(reference: Json) -> Json:
        named = state.get(Ref(reference["kind"], metadata["namespace"], reference["name"]))
        return reference | {"uid": dig(named, "metadata", "uid") or ""}

    owners = [owner for owner in map(tied, metadata.get("ownerReferences", ())) if owner["uid"]]
    obj = obj | {"metadata": metadata | {"ownerReferences": owners}}
    if obj["kind"] == "Event":
        return obj | {"involvedObject": tied(obj["involvedObject"])}
    if _is_retired(obj):  # which spares its controller a write
        return obj | {"status": {"replicas": 0, "observedGeneration": 1}}
    return {"status": {"phase": "Pending"}} | obj if obj["kind"] == "Pod" else obj


def _is_retired(obj: Json) -> bool:
    return bool(obj["kind"] == "ReplicaSet" and obj["spec"].get("replicas") == 0)
