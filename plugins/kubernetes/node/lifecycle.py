"""A pod's status and events as a kubelet reports them: pure functions of its ailment and the time.

The pod needs a `creationTimestamp` and a `nodeName`. Its earlier status, if it has one, is carried
on, so restarts stay counted after a cure.
"""

from collections.abc import Iterator
from datetime import datetime
from time import gmtime, strftime
from typing import NamedTuple

from nfrspec.api import Json, digest
from nfrspec.plugins.kubernetes.node.applications import Ailment
from nfrspec.plugins.support.json_tree import dig

_FIRST_BACK_OFF, _LONGEST_BACK_OFF, _BACK_OFF_FORGOTTEN_AFTER = 10, 300, 600  # seconds
_PROBE_PERIOD = 10  # A run that is shorter is over before anybody sees it.
_ORDER = ("Pulled", "Created", "Started")
_CANNOT_START = {
    "mount": "ContainerCreating",
    "image": "ImagePullBackOff",
    "config": "CreateContainerConfigError",
}


class Cycle(NamedTuple):
    """Where a container stands that crashes again and again."""

    restarts: int
    started: float  # its latest run
    previous: float  # when the run before that one started
    back_off: float  # seconds that it waits after the latest run


def stamp(time: float) -> str:
    return strftime("%Y-%m-%dT%H:%M:%SZ", gmtime(int(time)))


def time_of(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def status_of(pod: Json, ailment: Ailment | None, now: float) -> Json:
    old, (inits, mains) = pod.get("status") or {}, _containers(pod, ailment, now)
    finished = all("terminated" in status["state"] for status in mains)
    initialized = all(status["ready"] for status in inits)
    ready = initialized and all(status["ready"] for status in mains)
    if finished:
        failed = any(status["state"]["terminated"]["exitCode"] for status in mains)
        phase = "Failed" if failed else "Succeeded"
    else:
        begun = all("waiting" not in status["state"] or status["lastState"] for status in mains)
        phase = "Running" if initialized and begun else "Pending"
    holding = {"PodScheduled": True, "Initialized": initialized}
    holding |= dict.fromkeys(("ContainersReady", "Ready"), ready)
    address = old.get("podIP") or _address(pod)
    return old | {
        "phase": phase,
        "conditions": _conditions(old, holding, now if "startTime" in old else _born(pod)),
        "startTime": pod["metadata"]["creationTimestamp"],
        "podIP": address,
        "podIPs": [{"ip": address}],
        "containerStatuses": mains,
        **({"initContainerStatuses": inits} if inits else {}),
    }


def events_of(pod: Json, ailment: Ailment | None, now: float) -> list[Json]:
    """Each has the same name whenever it is asked for, and a count that grows."""
    metadata, found = pod["metadata"], []
    subject = {key: metadata[key] for key in ("namespace", "name", "uid") if key in metadata}
    for kind, reason, message, first, last, count in _happenings(pod, ailment, now):
        order = _ORDER.index(reason) if reason in _ORDER else len(_ORDER)  # within one second
        name = f"{metadata['name']}.f{order}{digest([_born(pod), reason, message])[:14]}"
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "name": name,
                "namespace": metadata["namespace"],
                "creationTimestamp": stamp(first),
            },
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", **subject},
            "source": {"component": "kubelet", "host": pod["spec"]["nodeName"]},
            "firstTimestamp": stamp(first),
            "lastTimestamp": stamp(last),
        }
        found.append(event | {"type": kind, "reason": reason, "message": message, "count": count})
    return found


def cycle_of(pod: Json, ailment: Ailment, now: float) -> Cycle:
    """The first restart is at once. Then the pause doubles, unless a run lasted long."""
    cycle = Cycle(0, _onset(pod, ailment), 0, 0)
    restarts = pod["spec"].get("restartPolicy") != "Never"
    while restarts and (again := cycle.started + max(ailment.runs_for, 1) + cycle.back_off) <= now:
        pause = min(max(cycle.back_off * 2, _FIRST_BACK_OFF), _LONGEST_BACK_OFF)
        lasted = ailment.runs_for >= _BACK_OFF_FORGOTTEN_AFTER
        cycle = Cycle(cycle.restarts + 1, again, cycle.started, 0 if lasted else pause)
    return cycle


def _born(pod: Json) -> float:
    return time_of(pod["metadata"]["creationTimestamp"])


def _onset(pod: Json, ailment: Ailment) -> float:
    return max(_born(pod), ailment.since)


def _address(pod: Json) -> str:
    number = int(digest([pod["metadata"]["namespace"], pod["metadata"]["name"]])[:8], 16)
    return f"10.{244 + number % 4}.{number // 4 % 256}.{2 + number // 1024 % 252}"


def _in_order(pod: Json) -> list[Json]:
    return [*(pod["spec"].get("initContainers") or ()), *pod["spec"]["containers"]]


def _victim(pod: Json, ailment: Ailment) -> Json:
    usual = _in_order(pod)[0] if ailment.kind == "stuck" else pod["spec"]["containers"][0]
    return next((each for each in _in_order(pod) if each["name"] == ailment.container), usual)


def _containers(pod: Json, ailment: Ailment | None, now: float) -> tuple[list[Json], list[Json]]:
    """The statuses of the init containers and of the others."""
    lists = (
        dig(pod, "status", key) or () for key in ("initContainerStatuses", "containerStatuses")
    )
    earlier = {status["name"]: status for statuses in lists for status in statuses}
    inits, statuses = pod["spec"].get("initContainers") or [], list[Json]()
    owners = pod["metadata"].get("ownerReferences") or ()
    in_a_job = any(owner["kind"] == "Job" for owner in owners)
    for container in _in_order(pod):
        old, is_init = earlier.get(container["name"], {}), container in inits
        if ailment and ailment.kind == "mount":
            fields = _waiting("PodInitializing" if inits else _CANNOT_START["mount"])
        elif not all(status["ready"] for status in statuses[: len(inits)]):
            fields = _waiting("PodInitializing")
        elif ailment and container is _victim(pod, ailment):
            fields = _ailing(pod, container, ailment, old, now)
        elif container.get("restartPolicy") != "Always" if is_init else in_a_job:
            fields = {"state": _ended(0, "Completed", _born(pod), _born(pod)), "ready": is_init}
        else:
            fields = _running(pod, old, now)
        kept = {"restartCount": old.get("restartCount", 0), "lastState": old.get("lastState", {})}
        names = {"name": container["name"], "image": container.get("image", ""), "imageID": ""}
        statuses.append(names | kept | fields | {"started": "running" in fields["state"]})
    return statuses[: len(inits)], statuses[len(inits) :]


def _waiting(reason: str, message: str = "") -> Json:
    said = {"message": message} if message else {}
    return {"state": {"waiting": {"reason": reason, **said}}, "ready": False}


def _ended(code: int, reason: str, start: float, end: float, message: str = "") -> Json:
    times = {"startedAt": stamp(start), "finishedAt": stamp(end)}
    said = {"message": message} if message else {}
    return {"terminated": {"exitCode": code, "reason": reason, **times, **said}}


def _running(pod: Json, old: Json, now: float) -> Json:
    since = dig(old, "state", "running", "startedAt") or stamp(now if old else _born(pod))
    revived = dig(old, "state", "waiting", "reason") == "CrashLoopBackOff"
    counted = {"restartCount": old["restartCount"] + 1} if revived else {}
    return {"state": {"running": {"startedAt": since}}, "ready": True, **counted}


def _ailing(pod: Json, container: Json, ailment: Ailment, old: Json, now: float) -> Json:
    if ailment.kind == "image":
        return _waiting(_CANNOT_START["image"], f'Back-off pulling image "{container["image"]}"')
    if ailment.kind == "config":
        return _waiting(_CANNOT_START["config"], ailment.message)
    if ailment.kind in ("stuck", "unready"):
        return _running(pod, old, now) | {"ready": False}
    cycle, name = cycle_of(pod, ailment, now), pod["metadata"]["name"]
    counted = {"restartCount": max(cycle.restarts, old.get("restartCount", 0))}
    if ailment.runs_for >= _PROBE_PERIOD and now < cycle.started + ailment.runs_for:
        since = cycle.started if cycle.restarts else _born(pod)
        last = {"lastState": _death(ailment, cycle.previous)} if cycle.restarts else {}
        serving = ailment.kind == "crash" and container in pod["spec"]["containers"]
        return (
            {"state": {"running": {"startedAt": stamp(since)}}, "ready": serving} | counted | last
        )
    if pod["spec"].get("restartPolicy") == "Never":
        return {"state": _death(ailment, cycle.started), "ready": False}
    minutes, seconds = divmod(int(max(cycle.back_off, _FIRST_BACK_OFF)), 60)
    pause = f"{minutes}m{seconds}s" if minutes else f"{seconds}s"
    message = f"back-off {pause} restarting failed container={container['name']} pod={name}"
    last = {"lastState": _death(ailment, cycle.started)}
    return _waiting("CrashLoopBackOff", message) | counted | last


def _death(ailment: Ailment, start: float) -> Json:
    killed = ailment.kind == "liveness" or ailment.reason == "OOMKilled"
    said = ailment.message if ailment.reason == "StartError" else ""  # Else it is in the log.
    code = 137 if killed else 128 if said else ailment.exit_code
    return _ended(code, ailment.reason, start, start + ailment.runs_for, said)


def _conditions(old: Json, holding: dict[str, bool], when: float) -> list[Json]:
    conditions = {entry["type"]: entry for entry in old.get("conditions") or ()}
    for kind, holds in holding.items():
        if dig(conditions.get(kind), "status") != str(holds):
            why = "ContainersNotInitialized" if kind == "Initialized" else "ContainersNotReady"
            entry = {"type": kind, "status": str(holds), "lastTransitionTime": stamp(when)}
            conditions[kind] = entry | ({} if holds else {"reason": why})
    return list(conditions.values())


def _happenings(
    pod: Json, ailment: Ailment | None, now: float
) -> Iterator[tuple[str, str, str, float, float, int]]:
    """Each event's type, reason and message, its first and last time, and its count."""
    born, crashing = _born(pod), ailment is not None and ailment.kind in ("crash", "liveness")
    inits, mains = _containers(pod, ailment, now)
    for status in (*inits, *mains):
        if "waiting" in status["state"] and not status["lastState"]:
            continue
        run = dig(status, "state", "running") or dig(status, "lastState", "terminated")
        when = born, time_of(run["startedAt"]) if run else born, status["restartCount"] + 1
        present = f'Container image "{status["image"]}" already present on machine'
        yield "Normal", "Pulled", present, *when
        yield "Normal", "Created", f"Created container: {status['name']}", *when
        if dig(status, "lastState", "terminated", "reason") != "StartError":
            yield "Normal", "Started", f"Started container {status['name']}", *when
    if ailment:
        onset = _onset(pod, ailment)
        repeats = int(max(now - onset, 0) // _PROBE_PERIOD)
        ongoing = onset, onset + repeats * _PROBE_PERIOD, repeats + 1
        victim = next(s for s in (*inits, *mains) if s["name"] == _victim(pod, ailment)["name"])
        if not crashing or victim["lastState"]:
            yield from ((*complaint, *ongoing) for complaint in _complaints(pod, ailment))


def _complaints(pod: Json, ailment: Ailment) -> Iterator[tuple[str, str, str]]:
    container, cause, metadata = _victim(pod, ailment), ailment.message, pod["metadata"]
    name, image = container["name"], container.get("image", "")
    if ailment.kind == "mount":
        yield "Warning", "FailedMount", cause
    if ailment.kind == "image":
        yield "Warning", "Failed", f'Failed to pull image "{image}": {cause or "not found"}'
        yield "Normal", "BackOff", f'Back-off pulling image "{image}"'
        yield "Warning", "Failed", "Error: ImagePullBackOff"
    if ailment.kind == "config" or ailment.reason == "StartError":
        yield "Warning", "Failed", f"Error: {cause}"
    if ailment.kind == "unready":
        yield "Warning", "Unhealthy", f"Readiness probe failed: {cause}"
    if ailment.kind == "liveness":
        yield "Warning", "Unhealthy", f"Liveness probe failed: {cause}"
        yield "Normal", "Killing", f"Container {name} failed liveness probe, will be restarted"
    if ailment.kind in ("crash", "liveness") and ailment.runs_for < _BACK_OFF_FORGOTTEN_AFTER:
        where = f"{metadata['name']}_{metadata['namespace']}"
        yield "Warning", "BackOff", f"Back-off restarting failed container {name} in pod {where}"
