"""The `cluster:` option, and the base of every domain that has it."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager

from nfrspec.api import Domain, Json, Resources
from nfrspec.plugins.kubernetes import tools
from nfrspec.plugins.kubernetes.cluster import Cluster
from nfrspec.plugins.kubernetes.embedded import Embedded

CLUSTER_OPTION: Json = {
    "cluster": {"enum": ["embedded"], "description": "Where the scenarios run. Default: embedded."}
}


class Clusters:
    """Gives each trial a cluster that holds its objects: by default, an embedded one."""

    phase = "replay"
    real = False
    simulated: Sequence[str] = ("embedded cluster",)
    tools: Sequence[str] = tools.NAMES
    locks: Sequence[str] = ()

    async def start(self, resources: Resources) -> None:
        """An embedded cluster needs nothing."""

    @asynccontextmanager
    async def open(self, objects: Iterable[Json]) -> AsyncIterator[Cluster]:
        yield Embedded(objects)


class ClusterDomain(Domain):
    def __init__(self, options: Json) -> None:
        self.clusters = Clusters()
        self.phase, self.locks = self.clusters.phase, self.clusters.locks
        self.simulated = self.clusters.simulated

    async def start(self, resources: Resources) -> None:
        await self.clusters.start(resources)
