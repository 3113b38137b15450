"""The embedded cluster, with stand-ins for the controllers, the scheduler and the kubelet."""

from collections.abc import Callable, Sequence

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.model.controllers import settle
from nfrspec.plugins.domains.sre.model.objects import with_status
from nfrspec.plugins.domains.sre.model.world import World
from nfrspec.plugins.kubernetes.clusters.cluster import Write
from nfrspec.plugins.kubernetes.clusters.embedded import Embedded
from nfrspec.plugins.kubernetes.model.objects import Ref, State

_ROLLOUT, _PAUSE = 20, 100  # seconds that a change takes, and that pass after it


class StandIn(Embedded):
    """Its clock moves only when something changes, so that every trial can be repeated."""

    see: Callable[[State], World]  # The environment sets it.

    def __init__(self, objects: Sequence[Json], namespace: str, now: float) -> None:
        super().__init__(objects)
        self._namespace, self.now = namespace, now

    async def get(self, ref: Ref) -> Json:
        return with_status(self.see(self._state), await super().get(ref), self.now)

    async def list(self, kind: str, namespace: str = "", selector: str = "") -> Sequence[Json]:
        world, found = self.see(self._state), await super().list(kind, namespace, selector)
        return [with_status(world, obj, self.now) for obj in found]

    async def write(self, write: Write, dry_run: bool = False) -> Json:
        before, obj = self._state.get(write.ref), await super().write(write, dry_run)
        if self._state.get(write.ref) is not before:
            self.now += _ROLLOUT
            self._state = settle(self._state, self._namespace, self.now)
            self.see(self._state)
            self.now += _PAUSE
        return obj
