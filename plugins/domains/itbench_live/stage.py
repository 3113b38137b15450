"""What the two kinds of live scenario share."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from nfrspec.api import Environment, Json, Resources, Scenario
from nfrspec.plugins.kubernetes.clusters.cluster import Cluster
from nfrspec.plugins.support.sandbox.bubblewrap import Sandbox


@dataclass(frozen=True)
class Stage:
    """One trial's means. What goes on `teardown` is run however the trial ends."""

    folder: Path  # private, and empty at first
    kubeconfig: Path
    inputs: Json
    scope: list[Json]
    wait_seconds: float
    settle_seconds: float
    sandbox: Sandbox
    resources: Resources
    teardown: AsyncExitStack
    # Takes the kubeconfig that the checkout made for agents, and gives the cluster to govern.
    attach: Callable[[str], Awaitable[Cluster]]


class LiveScenario(ABC):
    scenario: Scenario
    runs_scripts = False
    wipes_policies = False  # Undoing it may delete every ClusterPolicy.

    def check_place(self, kubeconfig: Path, server: str) -> None:  # noqa: B027
        """Raise `InputError` if its targets would act on another cluster than this one."""

    @abstractmethod
    async def undo(self, stage: Stage) -> None:
        """Also after a set-up that failed, and for one of a run that was killed."""

    @abstractmethod
    async def set_up(self, stage: Stage) -> Environment: ...
