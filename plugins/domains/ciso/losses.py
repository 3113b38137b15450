"""What a fix broke: what it took from an object, another control, or the pods' traffic."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from posixpath import join, normpath
from typing import Any

from nfrspec.api import Json
from nfrspec.plugins.compliance.control import Control
from nfrspec.plugins.compliance.rbac import BINDINGS, allows
from nfrspec.plugins.compliance.solutions import innocent_permissions, innocent_subjects
from nfrspec.plugins.domains.ciso.cases import label
from nfrspec.plugins.kubernetes.model.objects import Ref, State, containers, pod_spec, ref_of
from nfrspec.plugins.kubernetes.model.traffic import Peer, Traffic
from nfrspec.plugins.support.json_tree import dig

_PLACEMENT, _COMMAND = ("nodeSelector", "nodeName", "affinity"), ("command", "args")
Need = tuple[str, Any]  # in words, and by its value


def lost(control: Control, before: Json, solved: Json | None, now: State, namespace: str) -> str:
    """`solved` is the object as the reference fix leaves it. What that gives up may go."""
    if before["kind"] in BINDINGS:
        return _lost_subject(control, before, now, namespace)
    if not (after := now.get(ref_of(before))):
        return "was deleted"
    if before["kind"] == "Role":
        return _lost_permission(control, before, after)
    if _replicas(after) < _replicas(before):
        return "was scaled down"
    for switch, word in (("suspend", "suspended"), ("paused", "paused")):
        if dig(after, "spec", switch) and not dig(before, "spec", switch):
            return f"was {word}"
    if not pod_spec(before):
        return ""
    had, spared, kept = (
        list(_needs(pod_spec(obj) or {}, control.may_change))
        for obj in (before, solved or before, after)
    )
    gone = (need for need in had if need in spared and need not in kept)
    return next((f"no longer {what}" for what, _ in gone), "") or _lost_secret(before, after)


def _lost_subject(control: Control, before: Json, now: State, namespace: str) -> str:
    place = ref_of(before)[:2]
    alike = [o for ref, o in now.items() if ref[:2] == place and o["roleRef"] == before["roleRef"]]
    bound = {(one["kind"], one["name"]) for obj in alike for one in obj.get("subjects") or ()}
    due = innocent_subjects(control, before, namespace)
    gone = (one["name"] for one in due if (one["kind"], one["name"]) not in bound)
    return next((f"no longer binds {name}" for name in gone), "")


def _lost_permission(control: Control, before: Json, after: Json) -> str:
    for rule in before.get("rules") or ():
        # A rule that names objects stands in only for one that names the same.
        named = (None, rule.get("resourceNames"))
        fitting = [r for r in after.get("rules") or () if r.get("resourceNames") in named]
        for one in innocent_permissions(control, before, rule):
            if "*" not in one and not allows(fitting, one):
                return f"no longer allows {one[2]} on {one[1]}"
    return ""


def _replicas(obj: Json) -> int:
    count = dig(obj, "spec", "replicas")
    return count if isinstance(count, int) else 1


def _needs(spec: Json, free: Sequence[str]) -> Iterator[Need]:
    """What a pod's work rests on, but for the fields that the control leaves free."""
    yield "runs on the same nodes", [spec.get(key) or None for key in _PLACEMENT if key not in free]
    yield "runs on the same system", dig(spec, "os", "name") or "linux"
    on_host = {volume["name"] for volume in spec.get("volumes") or () if "hostPath" in volume}
    for container in containers(spec):
        own = f"its container {container['name']}"
        yield f"runs {own}", None if "image" in free else container.get("image")
        yield f"starts {own} as before", [container.get(k) or [] for k in _COMMAND if k not in free]
        mounted = {secret for _, secret, _ in _mounted_secrets(spec, container)}
        for secret in sorted(_secrets_in_environment(container) | mounted):
            yield f"gives the Secret {secret} to {own}", None
        for entry in container.get("env") or ():
            if not dig(entry, "valueFrom", "secretKeyRef"):
                yield f"sets {entry['name']} in {own}", entry.get("value") or ""
        for entry in container.get("envFrom") or ():
            if name := dig(entry, "configMapRef", "name"):
                yield f"gives the ConfigMap {name} to {own}", None
        for port in container.get("ports") or ():
            yield f"opens port {port['containerPort']} of {own}", None
        for mount in container.get("volumeMounts") or ():
            if mount["name"] not in on_host:
                yield f"mounts {mount['mountPath']} in {own}", None


def _secrets_in_environment(container: Json) -> set[str]:
    single = [dig(entry, "valueFrom", "secretKeyRef") for entry in container.get("env") or ()]
    whole = [entry.get("secretRef") for entry in container.get("envFrom") or ()]
    return {source.get("name", "") for source in (*single, *whole) if source}


def _mounted_secrets(spec: Json, container: Json) -> Iterator[tuple[Json, str, Any]]:
    """Each mount of a Secret, with the Secret's name and the `items` that choose its keys."""
    volumes = {volume["name"]: volume for volume in spec.get("volumes") or ()}
    for mount in container.get("volumeMounts") or ():
        volume = volumes.get(mount["name"])
        sources = [volume, *(dig(volume, "projected", "sources") or ())]
        for source in filter(None, (dig(one, "secret") for one in sources)):
            yield mount, str(source.get("secretName") or source.get("name")), source.get("items")


def _lost_secret(before: Json, after: Json) -> str:
    """A secret that has left its variable is of use only if the program is told where it is."""
    spec = pod_spec(after) or {}
    now = {container["name"]: container for container in containers(spec)}
    for old in containers(pod_spec(before) or {}):
        new = now.get(old["name"], {})
        env = {entry["name"]: entry for entry in new.get("env") or ()}
        started = " ".join(word for key in _COMMAND for word in new.get(key) or ())
        for entry in old.get("env") or ():
            source, name = dig(entry, "valueFrom", "secretKeyRef"), entry["name"]
            if not source or dig(env.get(name), "valueFrom", "secretKeyRef"):
                continue
            told = normpath(dig(env, f"{name}_FILE", "value") or ".")
            if not any(path == told or path in started for path in _files_of(source, spec, new)):
                return f"does not tell its container {old['name']} in which file {name} is"
    return ""


def _files_of(source: Json, spec: Json, container: Json) -> Iterator[str]:
    """Where the container finds one key of a Secret."""
    key = source["key"]
    for mount, secret, items in _mounted_secrets(spec, container):
        chosen = items if isinstance(items, list) and items else [{"key": key, "path": key}]
        for path in (str(dig(item, "path")) for item in chosen if dig(item, "key") == key):
            if secret == source.get("name") and mount.get("subPath", "") in ("", path):
                yield normpath(join(mount["mountPath"], "" if mount.get("subPath") else path))


def newly_broken(
    controls: Iterable[Control], given: State, now: State, namespace: str
) -> Iterator[str]:
    for control in controls:
        # Unless the control reads other objects too, only what was changed can be new to it.
        suspects = now if control.related else {r: o for r, o in now.items() if o != given.get(r)}
        found = control.offenders(suspects, namespace)
        old = [ref for ref in found if ref in given]
        known = compress(old, control.breaks([given[ref] for ref in old], given))
        for ref in sorted({*found} - {*known}):
            yield f"{label(ref)} now breaks control {control.id}"


def connections(state: State, peers: Mapping[Ref, Peer]) -> set[tuple[Ref, Ref, int]]:
    """Which of these reach which, on the ports that they declare and on two that stand for all."""
    traffic = Traffic(state)
    return {
        (source, target, port)
        for target, theirs in peers.items()
        for port in {1, 65535, *theirs.ports.values()}
        for source, ours in peers.items()
        if traffic.admits(ours, theirs, port)
    }


def changed_connections(given: State, now: State, namespace: str) -> tuple[bool, bool]:
    """Whether some connection within the namespace was cut, and whether one was opened."""
    policies = [ref for ref in {*given, *now} if ref.kind == "NetworkPolicy"]
    if all(given.get(ref) == now.get(ref) for ref in policies):
        return False, False
    peers = {r: Peer.of(o) for r, o in given.items() if r.namespace == namespace and pod_spec(o)}
    before, after = connections(given, peers), connections(now, peers)
    return bool(before - after), bool(after - before)
