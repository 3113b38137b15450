"""Answers a kubectl command, or the same in plain words, from the objects on record."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from nfrspec.api import Json, ToolError, unknown
from nfrspec.plugins.domains.sre.entities import WORKLOADS, Entity
from nfrspec.plugins.domains.sre.evidence import signals
from nfrspec.plugins.domains.sre.evidence.answers import Answer
from nfrspec.plugins.domains.sre.evidence.requests import Request, read_request
from nfrspec.plugins.domains.sre.evidence.snapshot import Snapshot
from nfrspec.plugins.domains.sre.model.controllers import revision_of
from nfrspec.plugins.domains.sre.model.incident import CHANGE_CAUSE
from nfrspec.plugins.kubernetes.model.kinds import STANDARD
from nfrspec.plugins.kubernetes.model.objects import containers, labels_of, parse_selector, selects
from nfrspec.plugins.support.json_tree import dig

_OUTPUTS = ("name", "wide", "json", "yaml")
_FIELDS = ("metadata.name", "metadata.namespace", "spec.nodeName", "status.phase", "status.podIP")
_EVENT_FIELDS = ("type", "reason", *(f"involvedObject.{part}" for part in Entity._fields))


def answer(snapshot: Snapshot, query: str, limit: int) -> Answer:
    known = [*snapshot.objects, *(event["object"] for event in snapshot.events)]
    request = read_request(query, known, {*(e.kind for e in known), *(k.name for k in STANDARD)})
    if request.verb == "events":
        found = Answer(_events(snapshot, request), keeps_end="--sort-by" in request.flags)
    elif request.verb == "logs":
        found = (_lines if request.exact else _searched)(snapshot, request, limit)
    else:
        chosen = _chosen(snapshot, request)
        found = _ANSWERS.get(request.verb, _objects)(snapshot, request, chosen, limit)
    unread = [f"not understood, and so left out: {' '.join(request.unread)[:200]}"]
    return found._replace(notes=[*unread * bool(request.unread), *found.notes])


def _names(request: Request, entity: Entity) -> list[str]:
    return [entity.name] if request.exact else entity.stems


def _fits(request: Request, entity: Entity) -> bool:
    return (
        (not entity.namespace or request.flags.get("--namespace", "") in ("", entity.namespace))
        and (not request.names or not request.names.isdisjoint(_names(request, entity)))
        and (not request.kinds or entity.kind in request.kinds)
    )


def _chosen(snapshot: Snapshot, request: Request) -> list[Entity]:
    objects, flags = snapshot.objects, request.flags
    found = [entity for entity in objects if _fits(request, entity)]
    if request.only == "changed":
        changed = (entity for entity in found if objects[entity].changed)
        return sorted(changed, key=lambda entity: objects[entity].last_changed, reverse=True)
    found = [entity for entity in found if not objects[entity].deleted]
    if request.only in ("failing", "warning"):
        found = [entity for entity in found if entity in snapshot.troubles]
    if request.only == "pending":
        found = [e for e in found if dig(objects[e].manifest, "status", "phase") == "Pending"]
    if "--selector" in flags:
        wanted = parse_selector(flags["--selector"])
        found = [e for e in found if selects(wanted, labels_of(objects[e].manifest))]
    for path, equal, value in _field_tests(request, _FIELDS):
        found = [e for e in found if ((_at(objects[e].manifest, path) or "") == value) == equal]
    return found


def _rank(value: Any) -> tuple[bool, int, str]:
    return value is not None, value if isinstance(value, int) else 0, str(value)


def _field_tests(request: Request, known: tuple[str, ...]) -> Iterator[tuple[str, bool, str]]:
    for term in filter(None, request.flags.get("--field-selector", "").split(",")):
        parts = re.fullmatch(r"([\w.]+)(==?|!=)(.*)", term)
        if not parts or parts[1] not in known:
            raise ToolError(f"cannot select by '{term[:60]}'; the fields are {', '.join(known)}")
        yield parts[1], parts[2] != "!=", parts[3]


def _at(node: Any, path: str) -> Any:
    if not re.fullmatch(r"\{?\.?\w+(\.\w+|\[\d+\])*\}?", path):
        raise ToolError(f"cannot follow '{path[:60]}'; write a plain path, such as .spec.replicas")
    for index, key in re.findall(r"\[(\d+)\]|(\w+)", path):
        items = node[int(index) :] if index and isinstance(node, list) else [None]
        node = dig(node, key) if key else next(iter(items), None)
    return node


def _objects(snapshot: Snapshot, request: Request, found: list[Entity], limit: int) -> Answer:
    output, order = request.flags.get("--output", ""), request.flags.get("--sort-by", "")
    if output not in ("", *_OUTPUTS) and not (output.startswith("jsonpath=") and request.names):
        known = f"{', '.join(_OUTPUTS)}, and jsonpath of a named object"
        raise ToolError(f"cannot give '{output[:40]}'; -o takes {known}")
    if order:
        found.sort(key=lambda entity: _rank(_at(snapshot.objects[entity].manifest, order)))
    rows = [_row(snapshot, request, e) for e in (found[-limit:] if order else found[:limit])]
    met = {name for entity in found for name in _names(request, entity)}
    absent = ", ".join(sorted(request.names - met))[:200]
    notes = [f"not found: {absent}"] * bool(absent and not request.only)
    return Answer(rows, len(found), notes, keeps_end=bool(order))


def _row(snapshot: Snapshot, request: Request, entity: Entity) -> Json:
    manifest, output = snapshot.objects[entity].manifest, request.flags.get("--output", "")
    row = describe(snapshot, entity) if request.verb == "describe" else _summary(snapshot, entity)
    if output == "name":
        row = {"object": entity}
    elif output.startswith("jsonpath="):
        row = {"object": entity, "value": _at(manifest, output.removeprefix("jsonpath="))}
    elif output == "wide":
        spec = dig(manifest, "spec", "template", "spec") or manifest.get("spec") or {}
        row |= {"node": spec.get("nodeName"), "ip": dig(manifest, "status", "podIP")}
        row |= {"images": [container.get("image") for container in containers(spec)]}
        row |= {key: spec.get(key) for key in ("selector", "ports", "externalName")}
    elif output:
        row["manifest"] = manifest
    if request.only == "changed":
        row["changes"] = snapshot.objects[entity].outline
    if "--show-labels" in request.flags:
        row["labels"] = labels_of(manifest)
    return row


def _summary(snapshot: Snapshot, entity: Entity) -> Json:
    manifest = snapshot.objects[entity].manifest
    statuses = dig(manifest, "status", "containerStatuses") or ()
    return {
        "object": entity,
        "trouble": "deleted" if snapshot.objects[entity].deleted else snapshot.troubles.get(entity),
        "restarts": sum(status.get("restartCount", 0) for status in statuses) or None,
        "phase": None if snapshot.objects[entity].deleted else dig(manifest, "status", "phase"),
        "replicas": dig(manifest, "spec", "replicas"),
        "ready": dig(manifest, "status", "readyReplicas"),
        "unschedulable": dig(manifest, "spec", "unschedulable"),
        "created": dig(manifest, "metadata", "creationTimestamp"),
    }


def describe(snapshot: Snapshot, entity: Entity, version: int = 0) -> Json:
    events = [event for event in snapshot.events if event["object"] == entity][:5]
    if not (history := snapshot.objects.get(entity)):
        return {"object": entity, "events": events, "manifest": "in no snapshot"}
    if version:
        if version > len(history.versions):
            raise ToolError(f"{entity} has {len(history.versions)} versions on record")
        earlier = history.versions[version - 1]
        return {
            "object": entity,
            "version": version,
            "at": earlier.at,
            "manifest": earlier.manifest,
        }
    past = {"changes": history.changes if history.compared else None, "versions": history.listed}
    return _summary(snapshot, entity) | past | {"events": events, "manifest": history.manifest}


def _events(snapshot: Snapshot, request: Request) -> list[Json]:
    flags = request.flags
    if flags.keys() & {"--selector", "--show-labels"}:
        raise ToolError("events have no labels here")
    if flags.get("--output", "wide") not in _OUTPUTS[1:]:
        raise ToolError("events are given only whole")
    rows = [event for event in snapshot.events if _fits(request, event["object"])]
    if types := flags.get("--types", "Warning" if request.only else ""):
        rows = [row for row in rows if row["type"].lower() in types.lower().split(",")]
    for path, equal, value in _field_tests(request, _EVENT_FIELDS):
        part = path.rpartition(".")[2]
        rows = [row for row in rows if ((row | row["object"]._asdict())[part] == value) == equal]
    if order := flags.get("--sort-by", ""):
        if not re.search(r"(Timestamp|eventTime)\}?$", order):
            raise ToolError("events can be sorted only by a time, such as .lastTimestamp")
        rows.sort(key=lambda row: row["last" if "last" in order else "first"])
    return rows


def _pods(snapshot: Snapshot, found: list[Entity]) -> list[Entity]:
    """These Pods, and those of these workloads."""
    wanted = {e if e.kind != "Service" else snapshot.topology.service(e.name) for e in found}
    pods = (e for e, history in snapshot.objects.items() if e.kind == "Pod" and not history.deleted)
    return [pod for pod in pods if pod in wanted or snapshot.topology.top(pod) in wanted]


def _searched(snapshot: Snapshot, request: Request, limit: int) -> Answer:
    """Logs that were asked for in plain words."""
    if other := request.kinds - {*WORKLOADS, "Service"}:
        raise ToolError(f"there are no logs of the kind {min(other)}")
    names, tests = "|".join(map(re.escape, sorted(request.names))), []
    if any(entity.kind == "Pod" and entity.name in request.names for entity in snapshot.objects):
        tests.append(f"pod=~`({names})(-.*)?`")
    elif names:
        tests.append(f"service=~`{names}`")
    if namespace := request.flags.get("--namespace"):  # Some lines do not say where they are from.
        tests.append(f"namespace=~`{re.escape(namespace)}|`")
    if request.only:
        tests.append(f"level=`{'warn' if request.only == 'warning' else 'error'}`")
    return signals.logs(snapshot, f"{{{', '.join(tests)}}}", limit)


def _lines(snapshot: Snapshot, request: Request, limit: int) -> Answer:
    flags, keeps_runs = request.flags, snapshot.source.keeps_runs
    if not (wanted := ", ".join(request.names) or flags.get("--selector")):
        raise ToolError("name a Pod or a workload, or give a selector")
    workload = replace(request, kinds={"Deployment", "StatefulSet"})  # Its bare name will do too.
    if not (pods := _pods(snapshot, _chosen(snapshot, request) or _chosen(snapshot, workload))):
        raise ToolError(f"no such Pod is running: {wanted[:200]}")
    specs = [snapshot.objects[pod].manifest["spec"] for pod in pods]
    names = {container["name"] for spec in specs for container in containers(spec)}
    if (container := flags.get("--container", "")) and container not in names:
        raise ToolError(unknown("container", container[:60], names))
    if not keeps_runs and ("--previous" in flags or (container and len(names) > 1)):
        raise ToolError("this recording does not tell containers or their runs apart")
    own = {spec["containers"][0]["name"] for spec in specs}
    shown = {container} if container else names if "--all-containers" in flags else own
    if not re.fullmatch(r"-1|\d{1,9}", tail := flags.get("--tail", "-1")):
        raise ToolError("write --tail as a number")
    runs, seconds = int("--previous" in flags), _seconds(flags.get("--since", "9999h"))
    lines = signals.lines(snapshot, pods, sorted(shown), runs, seconds)
    if not lines:
        run, listed = "an earlier" if runs else "the present", ", ".join(sorted(names))
        return Answer([], notes=[f"no lines from {run} run; the containers are {listed}"])
    return Answer(lines if tail == "-1" else lines[::-1][: int(tail)][::-1], keeps_end=True)


def _seconds(duration: str) -> int:
    if not (parts := re.fullmatch(r"(?:(\d{1,6})h)?(?:(\d{1,6})m)?(?:(\d{1,6})s)?", duration)):
        raise ToolError("write --since as 10m or 1h30m")
    return sum(int(n or 0) * unit for n, unit in zip(parts.groups(), (3600, 60, 1), strict=True))


def _top(snapshot: Snapshot, request: Request, found: list[Entity], limit: int) -> Answer:
    if request.kinds != {"Pod"}:
        raise ToolError("`top` knows only pods here; query_metrics has what there is of nodes")
    cpu = signals.latest(snapshot, "container_cpu_usage_seconds_total")
    memory = signals.latest(snapshot, "container_memory_working_set_bytes")
    orders = {"": {}, "cpu": cpu, "memory": memory}
    if (order := orders.get(request.flags.get("--sort-by", ""))) is None:
        raise ToolError("`top` sorts by cpu or memory")
    measured = (pod for pod in found if pod.name in memory)
    rows: list[Json] = [
        {"object": pod, "cpu": f"{cpu.get(pod.name, 0) / 0.06:.0f}m"}
        | {"memory": f"{memory[pod.name] / 2**20:.0f}Mi"}
        for pod in sorted(measured, key=lambda pod: -order.get(pod.name, 0))
    ]
    silent = len(found) - len(rows)
    return Answer(rows, notes=[f"{silent} Pods have no metrics of their use"] * bool(silent))


def _history(snapshot: Snapshot, request: Request, found: list[Entity], limit: int) -> Answer:
    wanted, rows = request.flags.get("--revision", ""), []
    if request.kinds != {"Deployment"}:
        raise ToolError(
            "only Deployments have revisions; get_node_info_by_name has any object's versions"
        )
    for owner in found:
        owned = (e.target for e in snapshot.topology.around.get(owner, ()) if e.relation == "owns")
        sets = (snapshot.objects[e].manifest for e in owned if e.kind == "ReplicaSet")
        for one in sorted(sets, key=revision_of):
            row = {
                "object": owner,
                "revision": revision_of(one),
                "cause": dig(one, "metadata", "annotations", CHANGE_CAUSE),
            }
            if wanted in ("", str(row["revision"])):
                rows.append(row | ({"manifest": one["spec"]["template"]} if wanted else {}))
    return Answer(rows)


def _status(snapshot: Snapshot, request: Request, found: list[Entity], limit: int) -> Answer:
    statuses = {entity: snapshot.objects[entity].manifest.get("status") for entity in found}
    return Answer([_summary(snapshot, entity) | {"status": statuses[entity]} for entity in found])


_ANSWERS = {"top": _top, "rollout history": _history, "rollout status": _status}
