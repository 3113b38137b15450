"""`validate.podSecurity`: the Pod Security Standards of Kubernetes 1.25 to 1.32."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from nfrspec.api import Json, Ungraded
from nfrspec.plugins.kyverno.autogen import template_path
from nfrspec.plugins.kyverno.results import Outcome
from nfrspec.plugins.kyverno.values import text, wildcard

CONTAINER_LISTS = ("initContainers", "containers", "ephemeralContainers")
_OLDEST, _LATEST = 25, 32
_APPARMOR = "container.apparmor.security.beta.kubernetes.io/"
_CONFINED = "RuntimeDefault Localhost"
_VOLUMES = (
    "name configMap csi downwardAPI emptyDir ephemeral persistentVolumeClaim projected secret"
)
_CAPABILITIES = (
    "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID "
    "SETPCAP SETUID SYS_CHROOT"
)
_SYSCTLS = (
    "kernel.shm_rmid_forced net.ipv4.ip_local_port_range net.ipv4.ip_unprivileged_port_start "
    "net.ipv4.tcp_syncookies net.ipv4.ping_group_range"
)
# Control, field of a pod or a container, and the values that it may have if it is set.
_BASELINE = (
    ("HostProcess", "securityContext.windowsOptions.hostProcess", "false"),
    *(("Host Namespaces", field, "false") for field in ("hostNetwork", "hostPID", "hostIPC")),
    ("Privileged Containers", "securityContext.privileged", "false"),
    ("Capabilities", "securityContext.capabilities.add", _CAPABILITIES),
    ("HostPath Volumes", "volumes[*].hostPath", ""),
    ("Host Ports", "ports[*].hostPort", "0"),
    ("AppArmor", "securityContext.appArmorProfile.type", _CONFINED),
    (
        "SELinux",
        "securityContext.seLinuxOptions.type",
        "container_t container_init_t container_kvm_t",
    ),
    ("SELinux", "securityContext.seLinuxOptions.user", ""),
    ("SELinux", "securityContext.seLinuxOptions.role", ""),
    ("/proc Mount Type", "securityContext.procMount", "Default"),
    ("Seccomp", "securityContext.seccompProfile.type", _CONFINED),
    ("Sysctls", "securityContext.sysctls[*].name", _SYSCTLS),
)
_ALLOWED_SINCE = {
    ("Sysctls", "net.ipv4.ip_local_reserved_ports"): 27,
    ("Sysctls", "net.ipv4.tcp_fin_timeout"): 29,
    **{("Sysctls", f"net.ipv4.tcp_keepalive_{end}"): 29 for end in ("time", "intvl", "probes")},
    ("SELinux", "container_engine_t"): 31,
    **{("Sysctls", f"net.ipv4.tcp_{end}"): 32 for end in ("rmem", "wmem")},
}
CONTROLS = (
    *dict.fromkeys(control for control, _, _ in _BASELINE),
    *("Volume Types", "Privilege Escalation", "Running as Non-root", "Running as Non-root user"),
)


class _Breach(NamedTuple):
    control: str
    field: str
    value: Any = None
    image: str | None = None  # none for a field of the pod itself


def check_pod_security(settings: Json, resource: Json) -> Outcome:
    asked = settings.get("version", "latest")
    minor = _LATEST if asked == "latest" else int(asked.removeprefix("v1."))
    if not _OLDEST <= minor <= _LATEST:
        raise Ungraded(f"podSecurity version {asked} is not supported")
    pod = pod_of(resource)
    if "spec" not in pod:
        return "error", f"a {resource['kind']} holds no pod"
    breaches = [] if settings["level"] == "privileged" else list(_baseline(pod, minor))
    if settings["level"] == "restricted":
        breaches += _restricted(pod["spec"])
    left = [b for b in breaches if not any(_exempts(e, b) for e in settings.get("exclude", ()))]
    reason = ", ".join(dict.fromkeys(f"{breach.control} at {breach.field}" for breach in left))
    return ("fail" if left else "pass"), reason


def pod_of(resource: Json) -> Json:
    """A pod or a controller's pod template. Empty for other resources."""
    for pod in _values(resource, ".".join(template_path(resource["kind"]))):
        if _values(pod, "spec.containers"):
            return dict(pod)
    return {}


def _values(node: Any, path: str) -> list[Any]:
    """All that is set under a dotted path, through any lists on the way."""
    if isinstance(node, list):
        return [value for item in node for value in _values(item, path)]
    if not path:
        return [] if node in (None, "") else [node]
    key, _, rest = path.partition(".")
    return _values(node.get(key.removesuffix("[*]")), rest) if isinstance(node, dict) else []


def _holders(spec: Json) -> Iterator[tuple[str, Json, str | None]]:
    """The pod and each container, with the path to it and its image."""
    yield "spec", spec, None
    for name in CONTAINER_LISTS:
        for container in _values(spec, name):
            yield f"spec.{name}[*]", container, container.get("image", "")


def _baseline(pod: Json, minor: int) -> Iterator[_Breach]:
    for place, holder, image in _holders(pod["spec"]):
        for control, field, allowed in _BASELINE:
            for value in map(text, _values(holder, field)):
                newly_allowed = _ALLOWED_SINCE.get((control, value), _LATEST + 1) <= minor
                if value not in allowed.split() and not newly_allowed:
                    yield _Breach(control, f"{place}.{field}", value, image)
    for annotations in _values(pod, "metadata.annotations"):
        for key, value in annotations.items():
            confined = value in ("", "runtime/default") or text(value).startswith("localhost/")
            if key.startswith(_APPARMOR) and not confined:
                yield _Breach("AppArmor", f"metadata.annotations[{key}]", value)


def _restricted(spec: Json) -> Iterator[_Breach]:
    for volume in _values(spec, "volumes"):
        for source in sorted(volume.keys() - set(_VOLUMES.split())):
            yield _Breach("Volume Types", f"spec.volumes[*].{source}")
    linux = _values(spec, "os.name") != ["windows"]
    for place, holder, image in _holders(spec):
        for control, field, value in _restricted_context(spec, holder, linux):
            yield _Breach(control, f"{place}.securityContext.{field}", value, image)


def _restricted_context(spec: Json, holder: Json, linux: bool) -> Iterator[tuple[str, str, Any]]:
    def own(field: str) -> list[Any]:
        return _values(holder, f"securityContext.{field}")

    def unset(field: str) -> bool:
        return holder is not spec and not own(field) + _values(spec, f"securityContext.{field}")

    if own("runAsUser") == [0]:
        yield "Running as Non-root user", "runAsUser", 0
    if own("runAsNonRoot") == [False] or unset("runAsNonRoot"):
        yield "Running as Non-root", "runAsNonRoot", False
    if holder is spec or not linux:
        return
    if unset("seccompProfile.type"):
        yield "Seccomp", "seccompProfile.type", None
    if (escalation := own("allowPrivilegeEscalation")) != [False]:
        yield "Privilege Escalation", "allowPrivilegeEscalation", next(iter(escalation), None)
    if "ALL" not in own("capabilities.drop"):
        yield "Capabilities", "capabilities.drop", None
    for added in own("capabilities.add"):
        if added != "NET_BIND_SERVICE":
            yield "Capabilities", "capabilities.add", added


def _exempts(exemption: Json, breach: _Breach) -> bool:
    """An exemption with images is for containers, and one without is for the pod's own fields."""
    images, values = exemption.get("images", ()), exemption.get("values") or ["*"]
    return (
        exemption["controlName"] == breach.control
        and (not images if breach.image is None else any(wildcard(i, breach.image) for i in images))
        and exemption.get("restrictedField", breach.field) == breach.field
        and (breach.value is None or any(wildcard(v, text(breach.value)) for v in values))
    )
