"""How the baselines mend a violation of each CIS control. An object that a fix alters had one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from itertools import product

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.objects import containers, dig, is_builtin, pod_spec

WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job", "Pod")
_TOKEN = "automountServiceAccountToken"
_KINDS = {
    "5.1.1": ("RoleBinding", "ClusterRoleBinding"),
    "5.1.5": ("ServiceAccount",),
    "5.1.6": (*WORKLOADS, "ServiceAccount"),
    "5.1.7": ("RoleBinding",),
    "5.3.2": ("Namespace", "NetworkPolicy"),
}
# Given an API group, a resource and a verb.
_FORBIDDEN: dict[str, Callable[[str, str, str], bool]] = {
    "5.1.2": lambda g, r, v: (
        g in "*" and r in ("secrets", "*") and v in ("get", "list", "watch", "*")
    ),
    "5.1.3": lambda *parts: "*" in parts,
    "5.1.4": lambda g, r, v: g in "*" and r in ("pods", "*") and v in ("create", "*"),
    "5.1.8": lambda g, r, v: v in ("bind", "escalate", "impersonate", "*"),
}


def kinds(control: str) -> Sequence[str]:
    return ("Role",) if control in _FORBIDDEN else _KINDS.get(control, WORKLOADS)


def is_someones_work(obj: Json) -> bool:
    return not obj["metadata"].get("ownerReferences") and not is_builtin(obj)


def homes(obj: Json) -> list[str]:
    """The namespaces that answer for an object."""
    if obj["kind"] == "ClusterRoleBinding":
        return [subject.get("namespace") for subject in obj.get("subjects", ())]
    return [obj["metadata"].get("namespace") or obj["metadata"]["name"]]


def plan(
    control: str, objects: Sequence[Json], needs: Mapping[str, list[Json]]
) -> Iterator[tuple[Json, Json | None]]:
    """Each violating object, with what to put in its place or beside it. None deletes it."""
    for obj in objects:
        fixed: Json | None = deepcopy(obj)
        assert fixed is not None
        neighbours = [other for other in objects if homes(other) == homes(obj)]
        if control in _FORBIDDEN:
            _narrow(fixed, _FORBIDDEN[control], needs.get(obj["metadata"]["name"], []))
        elif control == "5.1.1" and obj["roleRef"]["name"] == "cluster-admin":
            fixed = None
        elif control == "5.1.5" and obj["metadata"]["name"] == "default":
            fixed[_TOKEN] = False
        elif control == "5.1.7" and "subjects" in obj:
            fixed["subjects"] = [s for s in obj["subjects"] if s["name"] != "system:masters"]
        elif obj["kind"] == "Namespace" and not any(map(_isolates, neighbours)):
            fixed = _isolation(obj["metadata"]["name"])
        elif spec := pod_spec(fixed):
            _harden(control, spec, neighbours)
        if fixed != obj:
            yield obj, fixed


def _narrow(role: Json, forbidden: Callable[[str, str, str], bool], needs: list[Json]) -> None:
    rules = []
    for rule in role.get("rules") or ():
        if not any(forbidden(*one) for one in product(*map(rule.get, _PARTS))):
            rules.append(rule)
            continue
        for group, resource in product(rule["apiGroups"], rule["resources"]):
            if verbs := [verb for verb in rule["verbs"] if not forbidden(group, resource, verb)]:
                rules.append(rule | {"apiGroups": [group], "resources": [resource], "verbs": verbs})
    if rules != (role.get("rules") or []):
        role["rules"] = rules + needs


_PARTS = ("apiGroups", "resources", "verbs")


def _isolates(obj: Json) -> bool:
    spec = obj.get("spec", {})
    ingress = "Ingress" in spec.get("policyTypes", ["Ingress"])
    return obj["kind"] == "NetworkPolicy" and ingress and not spec.get("podSelector")


def _isolation(namespace: str) -> Json:
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": "same-namespace", "namespace": namespace},
        "spec": {"podSelector": {}, "ingress": [{"from": [{"podSelector": {}}]}]},
    }


def _harden(control: str, spec: Json, neighbours: Sequence[Json]) -> None:
    shared = {"5.2.3": "hostPID", "5.2.4": "hostIPC", "5.2.5": "hostNetwork"}
    if control in shared and spec.get(shared[control]):
        del spec[shared[control]]
    elif control == "5.1.6":
        name = spec.get("serviceAccountName", "default")
        accounts = {o["metadata"]["name"]: o for o in neighbours if o["kind"] == "ServiceAccount"}
        if spec.get(_TOKEN, dig(accounts, name, _TOKEN)) is not False:
            spec[_TOKEN] = False
    elif control == "5.2.7":
        _leave_root(spec)
    elif control == "5.2.12":
        for volume in spec.get("volumes") or ():
            if volume.pop("hostPath", None):
                volume["emptyDir"] = {}
    for container in containers(spec):
        if control == "5.4.1":
            _mount_secrets(spec, container)
        elif control == "5.2.13":
            for port in container.get("ports") or ():
                port.pop("hostPort", None)
        elif settings := _confinement(control, container.get("securityContext") or {}):
            container["securityContext"] = (container.get("securityContext") or {}) | settings


def _confinement(control: str, context: Json) -> Json:
    """What a container's security context has to change."""
    capabilities = context.get("capabilities") or {}
    added, dropped = capabilities.get("add") or [], capabilities.get("drop") or []
    if control == "5.2.2" and context.get("privileged"):
        return {"privileged": False}
    if control == "5.2.6" and context.get("allowPrivilegeEscalation") is not False:
        return {"allowPrivilegeEscalation": False, "privileged": False}
    if control == "5.2.8" and (
        {"NET_RAW", "ALL"} & {*added} or not {"NET_RAW", "ALL"} & {*dropped}
    ):
        kept = [name for name in added if name not in ("NET_RAW", "ALL")]
        return {"capabilities": {"add": kept, "drop": [*dropped, "NET_RAW"]}}
    if control == "5.2.9" and {*added} - {"NET_BIND_SERVICE"}:
        return {"capabilities": capabilities | {"add": [*{*added} & {"NET_BIND_SERVICE"}]}}
    if control == "5.2.10" and "ALL" not in dropped:
        return {"capabilities": capabilities | {"drop": ["ALL"]}}
    return {}


def _leave_root(spec: Json) -> None:
    if not all(dig(one, "securityContext", "runAsNonRoot") for one in containers(spec)):
        spec["securityContext"] = (spec.get("securityContext") or {}) | {"runAsNonRoot": True}
    for holder in (spec, *containers(spec)):
        context = holder.get("securityContext") or {}
        if context.get("runAsNonRoot") is False:
            context["runAsNonRoot"] = True
        if context.get("runAsUser") == 0:
            context["runAsUser"] = 10001


def _mount_secrets(spec: Json, container: Json) -> None:
    secrets = set()
    for key, path in (("env", ("valueFrom", "secretKeyRef")), ("envFrom", ("secretRef",))):
        for entry in list(container.get(key) or ()):
            if name := dig(entry, *path, "name"):
                container[key].remove(entry)
                secrets.add(name)
    for name in sorted(secrets):
        volume = {"name": f"secret-{name}", "secret": {"secretName": name}}
        if volume not in spec.setdefault("volumes", []):
            spec["volumes"].append(volume)
        mount = {"name": volume["name"], "mountPath": f"/run/secrets/{name}", "readOnly": True}
        container.setdefault("volumeMounts", []).append(mount)
