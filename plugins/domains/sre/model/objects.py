"""Objects with their status, and events, as a cluster would report them."""

from collections.abc import Iterator

from nfrspec.api import Json, digest
from nfrspec.plugins.domains.sre.model.controllers import owner_of, wanted, why_pending
from nfrspec.plugins.domains.sre.model.incident import HOUR
from nfrspec.plugins.domains.sre.model.pods import Pod
from nfrspec.plugins.domains.sre.model.world import World
from nfrspec.plugins.domains.sre.systems.objects import node
from nfrspec.plugins.kubernetes.model.objects import Ref, ref_of
from nfrspec.plugins.kubernetes.node.lifecycle import events_of, stamp, status_of
from nfrspec.plugins.support.json_tree import dig

_EVENTS_KEPT = HOUR


def pod_status(world: World, pod: Pod, at: float) -> Json:
    if pod.node:
        return status_of(pod.dated, pod.fate, at) if pod.fate else pod.sound_status
    message = why_pending(pod.obj, world.moment(at).state)
    unplaced = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    return {"phase": "Pending", "conditions": [unplaced | {"message": message}]}


def with_status(world: World, obj: Json, at: float) -> Json:
    ref, present = ref_of(obj), world.present
    if ref not in present.state:
        return obj
    if ref.kind == "Pod":
        return obj | {"status": pod_status(world, present.pods[ref.name], at)}
    if ref.kind == "Node":
        return obj | {"status": node(ref.name)["status"]}
    if ref.kind == "PersistentVolumeClaim":
        return obj | {
            "status": {"phase": "Bound", "capacity": dig(obj, "spec", "resources", "requests")}
        }
    if ref.kind != "Deployment":
        return obj
    pods = next(
        pods for owner, pods in present.deployments if owner["metadata"]["name"] == ref.name
    )
    ready = sum(pod.ready for pod in pods)
    available = {"type": "Available", "status": str(ready > 0 or not wanted(obj))}
    return obj | {
        "status": {"replicas": len(pods), "readyReplicas": ready, "conditions": [available]}
    }


def events(world: World, at: float) -> Iterator[Json]:
    """Those of the last hour."""
    present, since = world.present, at - _EVENTS_KEPT
    for pod in present.pods.values():
        if not pod.node:
            message = why_pending(pod.obj, present.state)
            yield _event(ref_of(pod.obj), "Warning", "FailedScheduling", message, pod.born, at)
        elif pod.ailment or pod.born > since:
            yield from events_of(pod.dated, pod.fate, at) if pod.fate else pod.sound_events
    for deployment, pods in present.deployments:
        if len(pods) < wanted(deployment):
            ref = ref_of(deployment)
            began = max((r.at for r in world.revisions if r.ref == ref), default=world.start)
            message = "Error creating: pods are forbidden: exceeded quota, limited: requests.memory"
            yield _event(ref, "Warning", "FailedCreate", message, max(began, world.start), at)
    for before, after in zip(world.moments, world.moments[1:], strict=False):
        for ref, obj in after.state.items() if after.at > max(since, world.start) else ():
            if ref.kind == "ReplicaSet" and obj is not (old := before.state.get(ref)):
                was, now = (dig(side, "spec", "replicas") or 0 for side in (old, obj))
                message = f"Scaled {'up' if now > was else 'down'} replica set {ref.name}"
                if was != now:
                    owner = Ref("Deployment", ref.namespace, owner_of(obj))
                    message += f" from {was} to {now}"
                    yield _event(owner, "Normal", "ScalingReplicaSet", message, after.at, after.at)


def _event(about: Ref, kind: str, reason: str, message: str, first: float, last: float) -> Json:
    name = f"{about.name}.{digest([about, message, first])[:16]}"
    api = "v1" if about.kind == "Pod" else "apps/v1"
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name, "namespace": about.namespace, "creationTimestamp": stamp(first)},
        "involvedObject": {"apiVersion": api, **about._asdict()},
        "firstTimestamp": stamp(first),
        "lastTimestamp": stamp(last),
    } | {"type": kind, "reason": reason, "message": message, "count": 1}
