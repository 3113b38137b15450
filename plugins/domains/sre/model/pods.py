"""What becomes of one Pod on its node, whoever made it."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.model.controllers import amount, owner_of
from nfrspec.plugins.domains.sre.model.incident import Defect, Incident
from nfrspec.plugins.domains.sre.systems.objects import COMMAND, HEALTH_PATH
from nfrspec.plugins.domains.sre.systems.system import Service, System
from nfrspec.plugins.kubernetes.model.objects import State, containers, labels_of, with_metadata
from nfrspec.plugins.kubernetes.model.traffic import Peer
from nfrspec.plugins.kubernetes.node.applications import Ailment
from nfrspec.plugins.kubernetes.node.lifecycle import events_of, stamp, status_of
from nfrspec.plugins.support.json_tree import dig

MEMORY_NEEDED = 0.375  # of the limit that a service is meant to have
_TOOLBOX, _OTHER_CPU = "busybox", "-arm64"
_HARMLESS_SCRIPT = re.compile(r"(\S*sh -c )?(true|exit 0|echo [^;&|]*|sleep \d{1,2}|)")


@dataclass(frozen=True, eq=False)
class Pod:
    name: str
    obj: Json
    born: float
    node: str  # empty while it has none
    service: Service | None  # which of the system's programs it runs, whatever its name
    version: str
    settings: Mapping[str, str]  # its variables, as they were when it started
    defects: Sequence[Defect] = ()  # that it has, or will have in time
    ailment: Ailment | None = None

    @property
    def container(self) -> Json:
        first: Json = self.obj["spec"]["containers"][0]
        return first

    @cached_property
    def labels(self) -> Json:
        return labels_of(self.obj)

    @property
    def dated(self) -> Json:
        """Its object, which has no time of creation once an embedded cluster has patched it."""
        return with_metadata(self.obj, creationTimestamp=stamp(self.born))

    @cached_property
    def sound_status(self) -> Json:
        """While nothing ails it, time changes neither its status nor its events."""
        return status_of(self.dated, None, self.born)

    @cached_property
    def sound_events(self) -> Sequence[Json]:
        return events_of(self.dated, None, self.born)

    @cached_property
    def marks(self) -> frozenset[tuple[str, str]]:
        """Its labels, as a key."""
        return frozenset(self.labels.items())

    @cached_property
    def peer(self) -> Peer:
        return Peer.of(self.obj)

    @cached_property
    def workload(self) -> str:
        return owner_of(self.obj).rpartition("-")[0] or self.name

    @cached_property
    def ready(self) -> bool:
        return bool(self.node) and not self.ailment

    @property
    def started(self) -> bool:
        return bool(self.node) and (not self.ailment or self.ailment.kind == "unready")

    @cached_property
    def leak(self) -> float:
        return sum(defect.leak for defect in self.defects)

    @property
    def fate(self) -> Ailment | None:
        """For the kubelet. A Pod that leaks serves until it is killed, again and again."""
        if self.ailment or not self.leak or self._lifespan == math.inf:
            return self.ailment
        return Ailment("crash", reason="OOMKilled", runs_for=self._lifespan)

    def is_as(self, other: "Pod") -> bool:
        return all(getattr(self, part.name) == getattr(other, part.name) for part in fields(self))

    def limit(self, resource: str) -> float:
        return self._limits.get(resource, math.inf)

    def number(self, setting: str, otherwise: float) -> float:
        value = self.settings.get(setting, "")
        return float(value) if value.isdecimal() else otherwise

    def memory(self, at: float) -> float:
        return self._needed + (self.leak * ((at - self.born) % self._lifespan) if self.leak else 0)

    def mounted(self, path: str) -> Json:
        """The volume at this path."""
        mounts = self.container.get("volumeMounts") or ()
        names = [mount["name"] for mount in mounts if mount["mountPath"] == path]
        return next((v for v in self.obj["spec"].get("volumes") or () if v["name"] in names), {})

    @cached_property
    def _limits(self) -> Mapping[str, float]:
        limits = dig(self.container, "resources", "limits") or {}
        return {resource: amount(size) for resource, size in limits.items()}

    @property
    def _needed(self) -> float:
        return MEMORY_NEEDED * amount(self.service.memory) if self.service else 2**22

    @property
    def _lifespan(self) -> float:
        return max((self.limit("memory") - self._needed) / self.leak, 1)


def pod_in(
    incident: Incident, system: System, state: State, obj: Json, born: float, earlier: Pod | None
) -> Pod:
    """A Pod that has started keeps its settings. One that has not will read them anew."""
    container = obj["spec"]["containers"][0]
    program, version = _program(system, container.get("image", ""))
    keeps = earlier and earlier.started and incident.lived_in
    settings = earlier.settings if earlier and keeps else dict(_settings(system, state, container))
    node = obj["spec"].get("nodeName", "")
    node *= system.ref("Node", node) in state
    pod = Pod(
        obj["metadata"]["name"], obj, born, node, system.deployed.get(program), version, settings
    )
    defects = [d for d in incident.defects_of(program) if _strikes(d, pod, earlier, state)]
    pod = replace(pod, defects=defects)
    ailment = next(_ailments(incident, system, state, pod), None) if pod.node else None
    return replace(pod, ailment=ailment) if ailment else pod


def _program(system: System, image: str) -> tuple[str, str]:
    place, _, name = image.rpartition("/")
    program, _, version = name.partition(":")
    return (program, version) if place == system.registry else ("", "")


def _settings(system: System, state: State, container: Json) -> Iterator[tuple[str, str]]:
    def data(kind: str, source: Json | None) -> Json:
        return dig(state.get(system.ref(kind, dig(source, "name") or "")), "data") or {}

    for source in container.get("envFrom") or ():
        yield from data("ConfigMap", source.get("configMapRef")).items()
    for entry in container.get("env") or ():
        value = entry.get("value", "")
        for kind, field in (("ConfigMap", "configMapKeyRef"), ("Secret", "secretKeyRef")):
            if "valueFrom" in entry and (source := dig(entry, "valueFrom", field)):
                value = data(kind, source).get(source["key"], "")
        yield entry["name"], value


def _strikes(defect: Defect, pod: Pod, earlier: Pod | None, state: State) -> bool:
    if defect.replica is not None:
        if earlier:
            return defect in earlier.defects
        family = (r.name for r, o in state.items() if owner_of(o) == owner_of(pod.obj))
        if pod.born > defect.since or sorted(family)[defect.replica :][:1] != [pod.name]:
            return False
    return (
        (not defect.versions or pod.version in defect.versions)
        and (not defect.setting or pod.settings.get(defect.setting[0], "") == defect.setting[1])
        and (not defect.unless or pod.settings.get(defect.unless[0]) != defect.unless[1])
        and pod.version != defect.spares
        and (not defect.above or pod.number(defect.above[0], 0) > defect.above[1])
        and defect.node in ("", pod.node)
    )


def _ailments(incident: Incident, system: System, state: State, pod: Pod) -> Iterator[Ailment]:
    """In the order in which a Pod would meet them."""
    spec = pod.obj["spec"]
    for volume in spec.get("volumes") or ():
        sources = {"Secret": volume.get("secret"), "ConfigMap": volume.get("configMap")}
        for cause in _absent(system, state, sources):
            yield Ailment(
                "mount", f'MountVolume.SetUp failed for volume "{volume["name"]}": {cause}'
            )
    for container in containers(spec):
        image, name = container.get("image", ""), container["name"]
        program, version = _program(system, image)
        published = version.removesuffix(_OTHER_CPU) in incident.releases.get(program, ())
        if not published and not image.startswith(_TOOLBOX):
            yield Ailment("image", "not found", name)
        taken = [entry["valueFrom"] for entry in container.get("env") or () if "valueFrom" in entry]
        for source in (*(container.get("envFrom") or ()), *taken):
            sources = {
                "ConfigMap": source.get("configMapRef") or source.get("configMapKeyRef"),
                "Secret": source.get("secretRef") or source.get("secretKeyRef"),
            }
            yield from (Ailment("config", cause, name) for cause in _absent(system, state, sources))
    for container in spec.get("initContainers") or ():
        script = " ".join([*(container.get("command") or ()), *(container.get("args") or ())])
        if awaited := re.search(r"nc -z (\S+)", script):
            if system.ref("Service", awaited[1]) not in state:
                yield Ailment("stuck", f"nc: bad address '{awaited[1]}'", container["name"])
        elif not _HARMLESS_SCRIPT.fullmatch(script):
            message = f"sh: {script.split()[-1]}: not found"
            yield Ailment("crash", message, container["name"], exit_code=127)
    if pod.service:
        yield from _failures_to_run(pod, pod.service)


def _absent(system: System, state: State, sources: Mapping[str, Json | None]) -> Iterator[str]:
    for kind, source in sources.items():
        name = (
            source and not source.get("optional") and source.get("secretName", source.get("name"))
        )
        if name and system.ref(kind, str(name)) not in state:
            yield f'{kind.lower()} "{name}" not found'


def _failures_to_run(pod: Pod, service: Service) -> Iterator[Ailment]:
    program = (pod.container.get("command") or [COMMAND])[0]
    if pod.version.endswith(_OTHER_CPU):
        yield Ailment("crash", f"exec {program}: exec format error", exit_code=255)
    if program != COMMAND:
        yield Ailment("crash", f'exec: "{program}": no such file or directory', reason="StartError")
    if pod.limit("memory") < MEMORY_NEEDED * amount(service.memory):
        yield Ailment("crash", reason="OOMKilled", runs_for=3)
    yield from (Ailment("crash", d.says) for d in pod.defects if d.crashes and d.since <= pod.born)
    for kind, field in (("liveness", "livenessProbe"), ("unready", "readinessProbe")):
        probe, cause = pod.container.get(field) or {}, ""
        request = probe.get("httpGet") or probe.get("tcpSocket") or {"port": service.port}
        if request.get("path", HEALTH_PATH) != HEALTH_PATH:
            cause = "HTTP probe failed with statuscode: 404"
        if request.get("port") not in (service.port, "http"):
            cause = "connection refused"
        if cause:
            yield Ailment("unready", cause) if kind == "unready" else Ailment("liveness", cause)
