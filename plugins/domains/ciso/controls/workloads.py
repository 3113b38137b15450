"""Controls on pod specs, whichever kind of workload holds them."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from nfrspec.api import Json
from nfrspec.plugins.domains.ciso.controls.control import Control, Probe, manifest
from nfrspec.plugins.kubernetes.objects import Ref, State, containers, dig, pod_spec
from nfrspec.plugins.kubernetes.patches import patched

WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob", "Pod")
_PLACEMENT, _COMMAND = ("nodeSelector", "nodeName", "affinity"), ("command", "args")
_PLACES = {
    "containers": "second container",
    "initContainers": "init container",
    "ephemeralContainers": "ephemeral container",
}


@dataclass(frozen=True)
class Setting:
    """Fields of a pod spec, and of one of its containers."""

    pod: Json = field(default_factory=dict)
    container: Json = field(default_factory=dict)

    def over(self, base: "Setting") -> "Setting":
        return Setting(
            patched(base.pod, self.pod, "merge"), patched(base.container, self.container, "merge")
        )


@dataclass(frozen=True)
class PodControl(Control):
    violates: Callable[[Json], bool]  # given a pod spec
    bad: Sequence[Setting]
    good: Sequence[Setting]  # the first is the plainest, and serves for the other containers
    base: Setting = field(default_factory=Setting)
    category = "pod security"
    kinds = WORKLOADS
    may_change_command: ClassVar[bool] = False

    def breaks(self, obj: Json, state: State) -> bool:
        return self.violates(pod_spec(obj) or {})

    def beside(self, others: Sequence["PodControl"]) -> Self:
        """This control, with probes that also meet the others."""
        base = self.base
        for other in others:
            base = other.good[0].over(base)
        return replace(self, base=base)

    def container(self, name: str, setting: Setting | None = None) -> Json:
        fields = (setting or self.good[0]).over(self.base).container
        return {"name": name, "image": f"registry.example.com/{name}:1.4.2", **fields}

    def probes(self, namespace: str, name: str) -> Iterator[Probe]:
        for complies, settings in ((False, self.bad), (True, self.good)):
            forms = [(setting, "Deployment", "containers") for setting in settings]
            forms += [(settings[0], kind, "containers") for kind in WORKLOADS[1:]]
            if self.good[0].container or settings[0].container:
                forms += [(setting, "Deployment", "initContainers") for setting in settings]
                if "ports" not in settings[0].container:  # An ephemeral container has none.
                    forms.append((settings[0], "Pod", "ephemeralContainers"))
            for setting, kind, place in forms:
                spec = {**setting.over(self.base).pod, "containers": [self.container("app")]}
                spec[place] = [*spec.get(place, ()), self.container("helper", setting)]
                parts = {"pod spec": setting.pod, _PLACES[place]: setting.container}
                said = [f"{json.dumps(value)} in its {at}" for at, value in parts.items() if value]
                description = f"a {kind} with {' and '.join(said) or 'none of the fields set'}"
                yield Probe(description, complies, [workload(kind, namespace, name, spec)])

    def remedies(self, ref: Ref, obj: Json) -> list[Json]:
        immutable = ref.kind in ("Pod", "Job")
        return [ref._asdict() | {"operations": ["create", "update"] + ["delete"] * immutable}]

    def lost(self, ref: Ref, before: Json, state: State) -> str:
        if ref not in state:
            return "was deleted"
        after = state[ref]
        if _replicas(after) < _replicas(before):
            return "was scaled down"
        for switch, word in (("suspend", "suspended"), ("paused", "paused")):
            if dig(after, "spec", switch) and not dig(before, "spec", switch):
                return f"was {word}"
        kept = list(self._needs(pod_spec(after) or {}))
        gone = (need for need in self._needs(pod_spec(before) or {}) if need not in kept)
        return next((f"no longer {what}" for what, _ in gone), "")

    def _needs(self, spec: Json) -> Iterator[tuple[str, Any]]:
        """What a pod's work rests on and no fix has to touch, each in words and by its value."""
        yield "runs on the same nodes", [spec.get(key) or None for key in _PLACEMENT]
        yield "runs on the same system", dig(spec, "os", "name") or "linux"
        on_host = {volume["name"] for volume in spec.get("volumes") or () if "hostPath" in volume}
        for container in containers(spec):
            own = f"its container {container['name']}"
            yield f"runs {own}", container.get("image")
            if not self.may_change_command:
                yield f"starts {own} as before", [container.get(k) or [] for k in _COMMAND]
            for secret in sorted(secrets_in_environment(container) | _mounted(spec, container)):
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


def secrets_in_environment(container: Json) -> set[str]:
    single = [dig(entry, "valueFrom", "secretKeyRef") for entry in container.get("env") or ()]
    whole = [entry.get("secretRef") for entry in container.get("envFrom") or ()]
    return {source.get("name", "") for source in (*single, *whole) if source}


def _mounted(spec: Json, container: Json) -> set[str]:
    """The Secrets that a container gets as files."""
    mounts = {mount["name"] for mount in container.get("volumeMounts") or ()}
    volumes = [volume for volume in spec.get("volumes") or () if volume["name"] in mounts]
    projected = [s for volume in volumes for s in dig(volume, "projected", "sources") or ()]
    names = [dig(volume, "secret", "secretName") for volume in volumes]
    return {*names, *(dig(source, "secret", "name") for source in projected)} - {None}


def _replicas(obj: Json) -> int:
    count = dig(obj, "spec", "replicas")
    return 1 if count is None else int(count)


def workload(kind: str, namespace: str, name: str, spec: Json) -> Json:
    if kind == "Pod":
        return manifest("v1", kind, namespace, name, spec=spec)
    labels = {"app": name}
    if kind in ("Job", "CronJob"):
        job = {"template": {"spec": spec | {"restartPolicy": "Never"}}}
        timed = {"schedule": "0 3 * * *", "jobTemplate": {"spec": job}}
        return manifest("batch/v1", kind, namespace, name, spec=job if kind == "Job" else timed)
    template = {"metadata": {"labels": labels}, "spec": spec}
    body = {"selector": {"matchLabels": labels}, "template": template}
    return manifest("apps/v1", kind, namespace, name, spec=body)
