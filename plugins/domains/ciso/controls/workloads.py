"""Controls on pod specs, whichever kind of workload holds them."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from nfrspec.api import Json
from nfrspec.plugins.domains.ciso.controls.control import Control, Probe, manifest
from nfrspec.plugins.kubernetes.objects import Ref, State, containers, dig, pod_spec
from nfrspec.plugins.kubernetes.patches import patched

WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob", "Pod")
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
        if dig(after, "spec", "suspend") and not dig(before, "spec", "suspend"):
            return "was suspended"
        old, new = pod_spec(before) or {}, pod_spec(after) or {}
        if any(old.get(key) != new.get(key) for key in ("nodeSelector", "nodeName", "affinity")):
            return "no longer runs on the same nodes"
        images = {container["name"]: container.get("image") for container in containers(new)}
        for container in containers(old):
            if images.get(container["name"]) != container.get("image"):
                return f"no longer runs its container {container['name']}"
        return ""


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
