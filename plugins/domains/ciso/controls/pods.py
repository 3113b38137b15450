"""Sections 5.2 and 5.4: what a pod may ask for."""

from collections.abc import Callable
from typing import Any

from nfrspec.api import Json
from nfrspec.plugins.domains.ciso.controls.workloads import (
    PodControl,
    Setting,
    secrets_in_environment,
)
from nfrspec.plugins.kubernetes.objects import containers, dig

_UNSET = Setting()


def _context(pod: Json | None = None, **container: Any) -> Setting:
    """A setting of the security contexts."""
    return Setting(*({"securityContext": part} if part else {} for part in (pod, container)))


def _each(spec: Json, *keys: str) -> list[Any]:
    """One field of every container's security context."""
    return [dig(container, "securityContext", *keys) for container in containers(spec)]


def _on_linux(violates: Callable[[Json], bool]) -> Callable[[Json], bool]:
    """Kubernetes refuses these fields on a Windows pod, so none can be asked of it."""
    return lambda spec: dig(spec, "os", "name") != "windows" and violates(spec)


def _host_namespace(number: str, field: str, what: str) -> PodControl:
    return PodControl(
        number,
        f"No sharing of the host's {what}",
        f"No pod sets {field} to true.",
        lambda spec: spec.get(field) is True,
        bad=[Setting({field: True})],
        good=[_UNSET, Setting({field: False})],
    )


def _may_be_root(spec: Json) -> bool:
    pod, own = spec.get("securityContext") or {}, _each(spec, "runAsNonRoot")
    unset = None in own and not pod.get("runAsNonRoot")
    users = [pod.get("runAsUser"), *_each(spec, "runAsUser")]
    return unset or False in (pod.get("runAsNonRoot"), *own) or 0 in users


def _capabilities(spec: Json, key: str) -> list[set[str]]:
    return [set(names or ()) for names in _each(spec, "capabilities", key)]


def _keeps_net_raw(spec: Json) -> bool:
    raw = {"NET_RAW", "ALL"}
    pairs = zip(_capabilities(spec, "drop"), _capabilities(spec, "add"), strict=True)
    return any(not dropped & raw or added & raw for dropped, added in pairs)


class _SecretsAsFiles(PodControl):
    category = "secrets"
    may_change_command = True  # so that the program reads the file


def _variable(source: str) -> Setting:
    taken = {"name": "TOKEN", "valueFrom": {source: {"name": "settings", "key": "token"}}}
    return Setting(container={"env": [{"name": "MODE", "value": "live"}, taken]})


def _volumes(**source: Json) -> Setting:
    return Setting({"volumes": [{"name": "cache", "emptyDir": {}}, {"name": "data", **source}]})


def _ports(**fields: int) -> Setting:
    return Setting(container={"ports": [{"containerPort": 80}, {"containerPort": 9090, **fields}]})


_NON_ROOT = {"runAsNonRoot": True}
CONTROLS = (
    PodControl(
        "5.2.2",
        "No privileged containers",
        "No container sets securityContext.privileged to true.",
        lambda spec: any(_each(spec, "privileged")),
        bad=[_context(privileged=True)],
        good=[_UNSET, _context(privileged=False), _context(readOnlyRootFilesystem=True)],
    ),
    _host_namespace("5.2.3", "hostPID", "processes"),
    _host_namespace("5.2.4", "hostIPC", "IPC"),
    _host_namespace("5.2.5", "hostNetwork", "network"),
    PodControl(
        "5.2.6",
        "No privilege escalation",
        "Every Linux container sets securityContext.allowPrivilegeEscalation to false.",
        _on_linux(lambda spec: set(_each(spec, "allowPrivilegeEscalation")) != {False}),
        bad=[_UNSET, _context(allowPrivilegeEscalation=True), _context(runAsUser=1000)],
        good=[_context(allowPrivilegeEscalation=False)],
    ),
    PodControl(
        "5.2.7",
        "No containers that run as root",
        "securityContext.runAsNonRoot is true for every container, set on it or on its pod. "
        "Neither a pod nor a container sets runAsNonRoot to false or runAsUser to 0.",
        _may_be_root,
        bad=[
            _UNSET,
            _context(_NON_ROOT, runAsNonRoot=False),
            _context(runAsNonRoot=True, runAsUser=0),
            _context(_NON_ROOT | {"runAsUser": 0}),
        ],
        good=[_context(runAsNonRoot=True), _context(_NON_ROOT), _context(_NON_ROOT, runAsUser=100)],
    ),
    PodControl(
        "5.2.8",
        "No NET_RAW capability",
        "Every Linux container lists NET_RAW or ALL in securityContext.capabilities.drop, "
        "and neither in securityContext.capabilities.add.",
        _on_linux(_keeps_net_raw),
        bad=[
            _UNSET,
            _context(capabilities={"drop": ["MKNOD"]}),
            _context(capabilities={"drop": ["ALL"], "add": ["NET_RAW"]}),
        ],
        good=[
            _context(capabilities={"drop": ["ALL"]}),
            _context(capabilities={"drop": ["MKNOD", "NET_RAW"], "add": ["NET_BIND_SERVICE"]}),
        ],
    ),
    PodControl(
        "5.2.9",
        "No added capabilities",
        "No container lists anything but NET_BIND_SERVICE in securityContext.capabilities.add.",
        lambda spec: any(added - {"NET_BIND_SERVICE"} for added in _capabilities(spec, "add")),
        bad=[
            _context(capabilities={"add": ["SYS_ADMIN"]}),
            _context(capabilities={"add": ["NET_BIND_SERVICE", "CHOWN"]}),
        ],
        good=[
            _UNSET,
            _context(capabilities={"add": ["NET_BIND_SERVICE"]}),
            _context(capabilities={"drop": ["ALL"]}),
        ],
    ),
    PodControl(
        "5.2.10",
        "All capabilities dropped",
        "Every Linux container lists ALL in securityContext.capabilities.drop.",
        _on_linux(lambda spec: any("ALL" not in names for names in _capabilities(spec, "drop"))),
        bad=[_UNSET, _context(capabilities={"drop": ["NET_RAW"]})],
        good=[
            _context(capabilities={"drop": ["ALL"]}),
            _context(capabilities={"drop": ["MKNOD", "ALL"]}),
        ],
    ),
    PodControl(
        "5.2.12",
        "No hostPath volumes",
        "No pod has a hostPath volume.",
        lambda spec: any(volume.get("hostPath") for volume in spec.get("volumes") or ()),
        bad=[_volumes(hostPath={"path": "/var/lib"})],
        good=[_UNSET, _volumes(configMap={"name": "settings"})],
    ),
    PodControl(
        "5.2.13",
        "No host ports",
        "No port of a container has a hostPort other than 0.",
        lambda spec: any(p.get("hostPort") for c in containers(spec) for p in c.get("ports") or ()),
        bad=[_ports(hostPort=9090)],
        good=[_UNSET, _ports(), _ports(hostPort=0)],
    ),
    _SecretsAsFiles(
        "5.4.1",
        "Secrets as files, not as variables",
        "No container takes a Secret through env or envFrom. One that needs a Secret mounts it.",
        lambda spec: any(map(secrets_in_environment, containers(spec))),
        bad=[
            _variable("secretKeyRef"),
            Setting(container={"envFrom": [{"secretRef": {"name": "settings"}}]}),
        ],
        good=[
            _UNSET,
            _variable("configMapKeyRef"),
            Setting(container={"envFrom": [{"configMapRef": {"name": "settings"}}]}),
            _volumes(secret={"secretName": "settings"}),
        ],
    ),
)
