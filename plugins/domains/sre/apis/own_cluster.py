"""An agent on call on a user's own cluster, whose real nodes cannot run the system's images."""

from nfrspec.api import Json, Record, Ungraded, Verdict
from nfrspec.plugins.domains.sre.environment import OnCall
from nfrspec.plugins.domains.sre.model.controllers import TEMPLATE_HASH, owner_of, settle
from nfrspec.plugins.domains.sre.model.world import MADE, World
from nfrspec.plugins.kubernetes.model.objects import Ref, State, labels_of
from nfrspec.plugins.support.json_tree import merged

_STOOD_IN = (*MADE, "Node")


class OnOwnCluster(OnCall):
    """The model takes no notice of the real Pods and nodes, and goes on with its own."""

    async def as_modelled(self) -> State:
        state, present = await self.cluster.snapshot(), self.world.present.state
        sets = (ref for ref in present if ref.kind == "ReplicaSet")
        current = {r: _as_stored(present[r], state) for r in sets if present[r]["spec"]["replicas"]}
        return self._stood_in(state, {**present, **current})

    def see(self, state: State) -> World:
        return super().see(self._stood_in(state, self.world.present.state))

    def breaks(self, before: State, after: State) -> str:
        ours = self.world.present.state
        return super().breaks(self._stood_in(before, ours), self._stood_in(after, ours))

    async def grade(self, answer: str, record: Record) -> Verdict:
        if self._repairs and any(ref.kind == "Node" for ref in self._key.mendable):
            raise Ungraded(
                "simulated node: the repair needs a node that this cluster does not have"
            )
        return await super().grade(answer, record)

    def _stood_in(self, real: State, ours: State) -> State:
        state = {ref: obj for ref, obj in real.items() if ref.kind not in _STOOD_IN}
        state |= {ref: obj for ref, obj in ours.items() if ref.kind in _STOOD_IN}
        return settle(state, self.world.present.system.namespace, self.now)


def _as_stored(replica_set: Json, state: State) -> Json:
    """With the server's defaults. They must not pass for a new release, which restarts Pods."""
    owner = Ref("Deployment", replica_set["metadata"]["namespace"], owner_of(replica_set))
    mark = {"metadata": {"labels": {TEMPLATE_HASH: labels_of(replica_set)[TEMPLATE_HASH]}}}
    template = merged(state[owner]["spec"]["template"], mark)
    return replica_set | {"spec": replica_set["spec"] | {"template": template}}
