"""What the two kinds of live scenario share."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from nfrspec.api import Environment, Json, Resources, Scenario
from nfrspec.plugins.kubernetes.cluster import Cluster
from nfrspec.plugins.sandbox import Sandbox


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
    undo_with: Callable[[Callable[[], Awaitable[object]]], object]
    # Takes the kubeconfig that the checkout made for agents, and gives the cluster to govern.
    attach: Callable[[str], Awaitable[Cluster]]


class LiveScenario(ABC):
    scenario: Scenario
    runs_scripts = False

    @abstractmethod
    async def set_up(self, stage: Stage) -> Environment: ...
