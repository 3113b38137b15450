"""What would become of each Deployment's Pods. It stands in for the scheduler and the kubelet."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.shop import blueprint as shop
from nfrspec.plugins.kubernetes.objects import Ref, State, containers, dig, labels_of, selects
from nfrspec.plugins.kubernetes.quantities import quantity

_MOST_PODS = 3  # that are simulated, of one Deployment
_MEMORY_NEEDED = 96 * 2**20
_IMAGE = re.compile(rf"{re.escape(shop.REGISTRY)}/([a-z]+):(.+)")
_TOOLBOX = "busybox"


class Ailment(NamedTuple):
    state: str  # as `kubectl get pods` shows it
    reason: str  # of the event
    message: str


@dataclass(frozen=True)
class Workload:
    name: str
    template: Json
    wanted: int
    pods: int
    ailment: Ailment | None

    @property
    def container(self) -> Json:
        first: Json = self.template["spec"]["containers"][0]
        return first

    @property
    def service(self) -> str:
        """Which of the shop's programs it runs, whatever its name."""
        image = _IMAGE.fullmatch(self.container.get("image", ""))
        return image[1] if image else ""

    @property
    def ready(self) -> bool:
        return self.pods > 0 and (not self.ailment or self.ailment.state == "NoQuota")


def of_kind(state: State, kind: str) -> list[Json]:
    return [obj for ref, obj in state.items() if ref[:2] == (kind, shop.NAMESPACE)]


def find(state: State, kind: str, name: str) -> Json | None:
    return state.get(Ref(kind, shop.NAMESPACE, name))


def workloads(state: State) -> list[Workload]:
    quotas = (dig(q, "spec", "hard", "requests.memory") for q in of_kind(state, "ResourceQuota"))
    room = min((_bytes(hard, math.inf) for hard in quotas), default=math.inf)
    found = []
    for obj in sorted(of_kind(state, "Deployment"), key=lambda obj: obj["metadata"]["name"]):
        template, wanted = obj["spec"]["template"], min(obj["spec"].get("replicas", 1), _MOST_PODS)
        asked = (dig(c, "resources", "requests", "memory") for c in template["spec"]["containers"])
        each = sum(_bytes(amount, 0) for amount in asked)
        pods = sum(n * each <= room for n in range(1, wanted + 1))
        room -= pods * each
        ailment = next(_ailments(template["spec"], state), None) if pods else None
        if pods < wanted and not ailment:
            message = "pods are forbidden: exceeded quota, limited: requests.memory"
            ailment = Ailment("NoQuota", "FailedCreate", message)
        found.append(Workload(obj["metadata"]["name"], template, wanted, pods, ailment))
    return found


def _bytes(amount: Any, otherwise: float) -> float:
    return otherwise if (size := quantity(str(amount))) is None else float(size)


def _ailments(spec: Json, state: State) -> Iterator[Ailment]:
    """In the order in which a Pod would meet them."""
    for cause in _unschedulable(spec, state):
        yield Ailment("Pending", "FailedScheduling", f"0/2 nodes are available: {cause}")
    for container in containers(spec):
        image = container.get("image", "")
        ours = _IMAGE.fullmatch(image)
        version = ours[2].removesuffix("-arm64") if ours and ours[1] in shop.REWIRED else ""
        if version not in shop.VERSIONS and not image.startswith(_TOOLBOX):
            yield Ailment(
                "ImagePullBackOff", "Failed", f'Failed to pull image "{image}": not found'
            )
        for source in container.get("envFrom") or ():
            if (name := dig(source, "configMapRef", "name")) and not find(state, "ConfigMap", name):
                yield Ailment(
                    "CreateContainerConfigError", "Failed", f'configmap "{name}" not found'
                )
    for container in spec.get("initContainers") or ():
        script = " ".join([*(container.get("command") or ()), *(container.get("args") or ())])
        if awaited := re.search(r"nc -z (\S+)", script):
            if not find(state, "Service", awaited[1]):
                yield Ailment(
                    "PodInitializing", "Started", f"Started container {container['name']}"
                )
        elif not re.fullmatch(r"(\S*sh -c )?(true|exit 0|echo [^;&|]*|sleep \d{1,2}|)", script):
            yield _crash(f"init container {container['name']} exited with code 1")
    yield from _failures_to_run(spec["containers"][0])


def _unschedulable(spec: Json, state: State) -> Iterator[str]:
    wanted = dict(spec.get("nodeSelector") or {})
    if "nodeName" in spec:
        wanted["kubernetes.io/hostname"] = spec["nodeName"]
    if not any(wanted.items() <= labels.items() for labels in shop.NODES.values()):
        yield "2 node(s) didn't match Pod's node affinity/selector"
    rules = "affinity", "podAntiAffinity", "requiredDuringSchedulingIgnoredDuringExecution"
    others = [obj["spec"]["template"] for obj in of_kind(state, "Deployment")]
    for term in dig(spec, *rules) or ():
        selector = term.get("labelSelector")
        shunned = (o for o in others if selector is not None and selects(selector, labels_of(o)))
        if any(other["spec"] is not spec for other in shunned):
            yield "2 node(s) didn't match pod anti-affinity rules"
    for volume in spec.get("volumes") or ():
        claim = dig(volume, "persistentVolumeClaim", "claimName")
        if claim and not find(state, "PersistentVolumeClaim", claim):
            yield f'persistentvolumeclaim "{claim}" not found'


def _failures_to_run(container: Json) -> Iterator[Ailment]:
    program = (container.get("command") or [shop.COMMAND])[0]
    if container.get("image", "").endswith("-arm64"):
        yield _crash(f"exec {program}: exec format error")
    if program != shop.COMMAND:
        yield _crash(f'exec: "{program}": no such file or directory')
    if _bytes(dig(container, "resources", "limits", "memory"), math.inf) < _MEMORY_NEEDED:
        yield _crash("OOMKilled")
    probe = container.get("readinessProbe") or {}
    if request := probe.get("httpGet") or probe.get("tcpSocket"):
        if request.get("port") not in (shop.PORT, "http"):
            yield Ailment("Running", "Unhealthy", "Readiness probe failed: connection refused")
        if request.get("path", shop.HEALTH_PATH) != shop.HEALTH_PATH:
            yield Ailment("Running", "Unhealthy", "Readiness probe failed: status code 404")


def _crash(cause: str) -> Ailment:
    return Ailment("CrashLoopBackOff", "BackOff", f"Back-off restarting failed container: {cause}")
