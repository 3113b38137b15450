"""The simulated system's programs, as the simulated kubelet meets them."""

from collections.abc import Callable, Iterable

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.model import logs, metrics
from nfrspec.plugins.domains.sre.model.world import World
from nfrspec.plugins.kubernetes.model.objects import State
from nfrspec.plugins.kubernetes.node.applications import Ailment, Applications, Line, Usage


class Programs(Applications):
    """Pods outside the system's namespace simply run."""

    def __init__(self, world: World) -> None:
        self._namespace = world.present.system.namespace
        self.see: Callable[[State], World] = lambda state: world  # The trial takes this over.

    def ailment(self, pod: Json, state: State, now: float) -> Ailment | None:
        known = self._is_ours(pod) and self.see(state).present.pods.get(pod["metadata"]["name"])
        return known.fate if known else None

    def logs(
        self, pod: Json, container: str, state: State, start: float, end: float
    ) -> Iterable[Line]:
        if not self._is_ours(pod):
            return ()
        written = logs.written(self.see(state), pod["metadata"]["name"], container, start, end)
        return [
            Line(line.time, f"{line.level} {line.text}" if line.level else line.text)
            for line in written
        ]

    def usage(self, pod: Json, container: str, state: State, now: float) -> Usage:
        if not self._is_ours(pod) or container != pod["spec"]["containers"][0]["name"]:
            return super().usage(pod, container, state, now)
        return metrics.usage(self.see(state), pod["metadata"]["name"], now)

    def _is_ours(self, pod: Json) -> bool:
        return bool(pod["metadata"]["namespace"] == self._namespace)
