"""What the ways in need of a trial's environment."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Protocol

from nfrspec.api import Change, Json
from nfrspec.plugins.kubernetes.access.secret_values import SecretValue
from nfrspec.plugins.kubernetes.clusters.cluster import Cluster
from nfrspec.plugins.kubernetes.model.objects import Ref, State


class World(Protocol):
    cluster: Cluster
    initial: State
    latest: State

    async def foresee(self, outcomes: Mapping[Ref, Json | None]) -> Sequence[Change]: ...

    def aim_at(self, refs: Collection[Ref], deleting: bool = False) -> None: ...

    def reveal(self, values: Iterable[SecretValue]) -> None: ...

    def forge(self, ref: Ref, made: bool = False) -> Change: ...
