"""The small REST-shaped interface that the embedded store and a real API server both fill."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.model.kinds import Kinds
from nfrspec.plugins.kubernetes.model.objects import Ref, State, ref_of
from nfrspec.plugins.kubernetes.model.patches import PatchType
from nfrspec.plugins.kubernetes.model.validation import addressed


@dataclass(frozen=True)
class Write:
    verb: Literal["apply", "patch", "delete"]
    ref: Ref
    body: Any = None  # the object to apply, or the patch
    patch_type: PatchType = "strategic"


class Cluster(ABC):
    """A refusal is raised as `ApiError`. What is returned must not be changed in place."""

    kinds: Kinds
    real = False  # an API server, which kubectl can reach
    furniture: Collection[Ref] = ()  # what was there before the scenario, and is no part of it

    @abstractmethod
    async def get(self, ref: Ref) -> Json: ...

    @abstractmethod
    async def list(self, kind: str, namespace: str = "", selector: str = "") -> Sequence[Json]:
        """Objects in order of namespace and name. Without a namespace, those of all."""

    @abstractmethod
    async def write(self, write: Write, dry_run: bool = False) -> Json:
        """Give the object as it is then stored; after a deletion, as it was."""

    @abstractmethod
    async def snapshot(self) -> State:
        """Every object. One that has not changed is the very same dict as the last time."""

    async def settle(self) -> None:  # noqa: B027 (most clusters have nothing to wait for)
        """Wait until the controllers have done what they can about the latest changes."""

    def is_ours(self, ref: Ref) -> bool:
        """Whether nobody else works on this object, so that any change to it is the agent's."""
        return True

    async def apply(self, obj: Json, dry_run: bool = False) -> Json:
        """Create the object, or replace the one of its name."""
        obj = addressed(obj, self.kinds)
        return await self.write(Write("apply", ref_of(obj), obj), dry_run)

    async def patch(
        self, ref: Ref, patch: Any, type: PatchType = "strategic", dry_run: bool = False
    ) -> Json:
        return await self.write(Write("patch", ref, patch, type), dry_run)

    async def delete(self, ref: Ref, dry_run: bool = False) -> Json:
        return await self.write(Write("delete", ref), dry_run)
