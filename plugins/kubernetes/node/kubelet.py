"""The work of all the kubelets of a cluster, as a function of its objects."""

from collections.abc import Iterator
from zlib import crc32

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.model.objects import Ref, State, is_going, ref_of
from nfrspec.plugins.kubernetes.node.applications import Applications
from nfrspec.plugins.kubernetes.node.lifecycle import events_of, stamp, status_of, time_of
from nfrspec.plugins.support.json_tree import dig

_CAPACITY = {"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "250"}
_EVENTS_KEPT = 3600  # seconds
_PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure")


def usual_nodes() -> list[Json]:
    """For a scenario that brings none. They are large, so that its pods fit."""
    platform = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    return [
        {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": platform | {"kubernetes.io/hostname": name}},
        }
        for name in ("node-1", "node-2")
    ]


def equipped(node: Json, version: str, now: float) -> Json:
    """What the scenario says of a node's status stands, and the rest is filled in."""
    given, name = node.get("status") or {}, node["metadata"]["name"]
    since = node["metadata"].get("creationTimestamp") or stamp(now)
    conditions = [
        {"type": kind, "status": str(kind == "Ready"), "lastTransitionTime": since}
        | {"reason": "KubeletReady" if kind == "Ready" else f"KubeletHasNo{kind}"}
        for kind in (*_PRESSURES, "Ready")
    ]
    address = {"type": "InternalIP", "address": _address(name)}
    capacity = _CAPACITY | given.get("capacity", {})
    info = {"operatingSystem": "linux", "architecture": "amd64", "kubeletVersion": version}
    filled = {
        "capacity": capacity,
        "allocatable": capacity | given.get("allocatable", {}),
        "nodeInfo": info | given.get("nodeInfo", {}),
    }
    return node | {"status": {"conditions": conditions, "addresses": [address]} | given | filled}


def reports(state: State, applications: Applications, now: float) -> Iterator[Json]:
    """Each object that is due to be written, as it should then be."""
    for ref, obj in state.items():
        if is_going(obj):
            continue
        if ref.kind == "Pod" and is_active(obj) and _node_of(obj) in state:
            ailment = applications.ailment(obj, state, now)
            status = status_of(obj, ailment, now) | {"hostIP": _address(_node_of(obj).name)}
            yield from _news(events_of(obj, ailment, now), state, now)
        elif ref.kind == "PersistentVolumeClaim":
            status = _claim_status(obj)
        elif ref.kind == "PersistentVolume" and dig(obj, "spec", "claimRef"):
            status = _volume_status(obj, state)
        else:
            continue
        if status != obj.get("status"):
            yield obj | {"status": status}


def stopped(state: State) -> list[Ref]:
    """The pods that wait only for their node to confirm that they are gone."""
    return [
        ref
        for ref, obj in state.items()
        if ref.kind == "Pod"
        and dig(obj, "metadata", "deletionGracePeriodSeconds") != 0
        and (is_going(obj) or (dig(obj, "spec", "nodeName") and _node_of(obj) not in state))
    ]


def is_active(pod: Json) -> bool:
    return not is_going(pod) and dig(pod, "status", "phase") not in ("Succeeded", "Failed")


def _address(node: str) -> str:
    return f"192.0.2.{1 + crc32(node.encode()) % 250}"


def _node_of(pod: Json) -> Ref:
    return Ref("Node", "", pod["spec"].get("nodeName", ""))


def _news(events: list[Json], state: State, now: float) -> Iterator[Json]:
    for event in events:
        known = state.get(ref_of(event))
        if known is None:
            yield from [event] * (time_of(event["lastTimestamp"]) > now - _EVENTS_KEPT)
        elif known.get("count", 0) < event["count"]:
            yield known | {key: event[key] for key in ("count", "lastTimestamp")}


def _claim_status(claim: Json) -> Json:
    """Every claim is granted, and so is its enlargement. No volume is made for it."""
    spec = claim["spec"]
    size = {"storage": dig(spec, "resources", "requests", "storage")}
    return {"phase": "Bound", "accessModes": spec.get("accessModes"), "capacity": size}


def _volume_status(volume: Json, state: State) -> Json:
    claim = volume["spec"]["claimRef"]
    held = Ref("PersistentVolumeClaim", claim.get("namespace", ""), claim.get("name", "")) in state
    return {**volume.get("status", {}), "phase": "Bound" if held else "Released"}
