"""The cluster between two changes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.model.incident import Incident
from nfrspec.plugins.domains.sre.model.network import Network, Route
from nfrspec.plugins.domains.sre.model.pods import Pod, pod_in
from nfrspec.plugins.domains.sre.systems.system import System
from nfrspec.plugins.kubernetes.model.objects import State
from nfrspec.plugins.kubernetes.node.lifecycle import time_of

_SURROUNDINGS = ("ConfigMap", "Secret", "Service")  # that decide a Pod's fate


@dataclass(frozen=True, eq=False)
class Moment:
    incident: Incident
    system: System
    at: float
    state: State
    pods: Mapping[str, Pod]

    def then(self, state: State, at: float, system: System | None = None) -> "Moment":
        system, pods = system or self.system, {}
        around = [(r, id(o)) for r, o in state.items() if r.kind in _SURROUNDINGS]
        before = [(r, id(o)) for r, o in self.state.items() if r.kind in _SURROUNDINGS]
        calm = system is self.system and around == before
        for ref, obj in state.items():
            if ref.kind != "Pod":
                continue
            earlier, created = self.pods.get(ref.name), obj["metadata"].get("creationTimestamp")
            if earlier and earlier.obj is obj and calm:
                pods[ref.name] = earlier
            else:
                born = earlier.born if earlier else time_of(created) if created else at
                pod = pod_in(self.incident, system, state, obj, born, earlier)
                pods[ref.name] = earlier if earlier and earlier.is_as(pod) else pod
        return Moment(self.incident, system, at, state, pods)

    @cached_property
    def serving(self) -> Mapping[str, Sequence[Pod]]:
        """The ready Pods of each service that has any."""
        found = defaultdict[str, list[Pod]](list)
        for pod in self.pods.values():
            if pod.ready and pod.service:
                found[pod.service.name].append(pod)
        return dict(found)

    @cached_property
    def deployments(self) -> Sequence[tuple[Json, Sequence[Pod]]]:
        owned = defaultdict[str, list[Pod]](list)
        for pod in self.pods.values():
            owned[pod.workload].append(pod)
        return [(obj, owned[r.name]) for r, obj in self.state.items() if r.kind == "Deployment"]

    @cached_property
    def network(self) -> Network:
        return Network(self.system, self.state, self.pods)

    @cached_property
    def routes(self) -> Mapping[tuple[str, str], Route]:
        """By the calling Pod's name, which is empty for users, and the callee's."""
        services, route = self.system.services, self.network.route
        found = {("", entry): route(None, services[entry]) for entry in self.system.traffic}
        for name, pods in self.serving.items():
            for callee in services[name].calls:
                found |= {(pod.name, callee): route(pod, services[callee]) for pod in pods}
        return found
