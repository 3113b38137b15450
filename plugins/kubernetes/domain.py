"""The `cluster:` option, and the base of every domain that has it."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from nfrspec.api import (
    Domain,
    InfraError,
    InputError,
    Json,
    Resources,
    Scenario,
    object_schema,
    path_at,
    problem_at,
)
from nfrspec.plugins.kubernetes.access import tools
from nfrspec.plugins.kubernetes.audit_controls import CONTROLS, Controls
from nfrspec.plugins.kubernetes.clusters.cluster import Cluster
from nfrspec.plugins.kubernetes.clusters.embedded import Embedded
from nfrspec.plugins.kubernetes.clusters.kubeconfigs import server_in
from nfrspec.plugins.kubernetes.node.applications import Applications

if TYPE_CHECKING:
    from nfrspec.plugins.kubernetes.clusters.remote import Remote

REAL_TOOLS = (*tools.NAMES, "kubectl")
KUBECONFIG_SCHEMA = object_schema(
    {
        "kubeconfig": {"type": "string", "description": "The path of the cluster's kubeconfig."},
        "context": {"type": "string", "description": "The context in it. None is assumed."},
        "consent": {
            "type": "boolean",
            "description": "Must be true: agents may change or delete anything in this cluster.",
        },
    },
    "kubeconfig",
    "context",
)
CLUSTER_OPTION: Json = {
    "cluster": {
        "description": "Where the scenarios run: embedded (the default), local, or your own.",
        "if": {"type": "object"},
        "then": KUBECONFIG_SCHEMA,
        "else": {"enum": ["embedded", "local"]},
    }
}


class Clusters:
    """Gives each trial a cluster that holds its objects. This one gives an embedded one."""

    phase = "replay"
    real = False
    simulated: Sequence[str] = ("embedded cluster",)
    tools: Sequence[str] = tools.NAMES
    locks: Sequence[str] = ()

    async def start(self, resources: Resources) -> None:
        """An embedded cluster needs nothing."""

    @asynccontextmanager
    async def open(
        self, objects: Iterable[Json], applications: Applications | None = None
    ) -> AsyncIterator[Cluster]:
        """Only simulated nodes ask the `applications`. By default, pods simply run."""
        yield Embedded(objects)


class LocalClusters(Clusters):
    phase, real, tools = "staging", True, REAL_TOOLS
    simulated = ("local control plane with nodes that run no containers",)

    async def start(self, resources: Resources) -> None:
        from nfrspec.plugins.kubernetes.clusters.pool import pooled

        self._pool = await resources.shared(pooled, lambda: pooled(resources))

    @asynccontextmanager
    async def open(
        self, objects: Iterable[Json], applications: Applications | None = None
    ) -> AsyncIterator[Cluster]:
        async with self._pool.open(list(objects), applications) as cluster:
            yield cluster


class UserClusters(Clusters):
    phase, real, tools = "staging", True, REAL_TOOLS
    simulated = ()

    def __init__(self, option: Json) -> None:
        if option.get("consent") is not True:
            message = (
                "agents under test may change or delete anything that this context can reach; "
                "say `consent: true` if you accept that"
            )
            raise InputError(problem_at(option, "consent", message))
        self._option = option
        self.locks = (f"cluster {server_in(option)}",)

    async def start(self, resources: Resources) -> None:
        self._resources = resources
        self._cluster = await resources.shared(self.locks, self._held)

    @asynccontextmanager
    async def _held(self) -> AsyncIterator["Remote"]:
        from nfrspec.plugins.kubernetes.clusters.lease import locked
        from nfrspec.plugins.kubernetes.clusters.remote import attached

        async with AsyncExitStack() as stack:
            reach = attached(path_at(self._option, "kubeconfig"), self._option["context"])
            cluster = await stack.enter_async_context(reach)
            await stack.enter_async_context(locked(cluster))
            await cluster.stored()  # Without the right to list everything, fail before the trials.
            version = await cluster.call("GET", "/version")
            self._resources.engine("Kubernetes", version["gitVersion"])
            yield cluster

    @asynccontextmanager
    async def open(
        self, objects: Iterable[Json], applications: Applications | None = None
    ) -> AsyncIterator[Cluster]:
        from nfrspec.plugins.kubernetes.clusters.seeding import borrowed

        if self._cluster.locked_out:
            raise InfraError(self._cluster.locked_out)
        async with borrowed(self._cluster, list(objects), self._resources):
            yield self._cluster


class ClusterDomain(Domain):
    def __init__(self, options: Json) -> None:
        option = options.get("cluster", "embedded")
        self.clusters = (
            UserClusters(option)
            if isinstance(option, dict)
            else {"embedded": Clusters, "local": LocalClusters}[option]()
        )
        self.phase, self.locks = self.clusters.phase, self.clusters.locks
        self.simulated = self.clusters.simulated

    @property
    def replayable(self) -> bool:
        shares_more = set(self.locks) - set(self.clusters.locks)  # such as a real host
        return not (isinstance(self.clusters, UserClusters) or shares_more)

    async def start(self, resources: Resources) -> None:
        await self.clusters.start(resources)

    def audit_controls(self, scenario: Scenario) -> Controls:
        return CONTROLS if "patch_object" in scenario.tools else {}
