"""What every control can do: find violations, make hidden cases, and tell a fix from a loss."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.objects import Ref, State


@dataclass(frozen=True)
class Probe:
    """A few objects that try a policy on one point. The first is the one under judgement."""

    description: str
    complies: bool
    objects: Sequence[Json]


@dataclass(frozen=True)
class Control(ABC):
    id: str
    title: str
    requirement: str
    category: ClassVar[str]
    kinds: ClassVar[tuple[str, ...]]  # of the objects that can break it
    stands_alone: ClassVar[bool] = True  # a new object can break it, whatever else exists

    @abstractmethod
    def breaks(self, obj: Json, state: State) -> bool: ...

    @abstractmethod
    def probes(self, namespace: str, name: str) -> Iterator[Probe]:
        """Compliant and violating cases. All share one name, so that a name tells nothing."""

    def concerns(self, ref: Ref, obj: Json, namespace: str) -> bool:
        return ref.namespace == namespace

    def offenders(self, state: State, namespace: str) -> list[Ref]:
        return sorted(
            ref
            for ref, obj in state.items()
            if ref.kind in self.kinds
            and self.concerns(ref, obj, namespace)
            and self.breaks(obj, state)
        )

    def in_the_way(self, state: State, namespace: str) -> list[Ref]:
        """The objects to take out, so that a probe alone decides whether the namespace complies."""
        return self.offenders(state, namespace)

    def remedies(self, ref: Ref, obj: Json) -> list[Json]:
        """The scope of changes within which this offender can be fixed."""
        return [ref._asdict()]

    def lost(self, ref: Ref, before: Json, state: State) -> str:
        """What a fix took from this offender that it needs for its work."""
        return "" if ref in state else "was deleted"

    def example(self, namespace: str, name: str, *, complies: bool) -> Probe:
        return next(probe for probe in self.probes(namespace, name) if probe.complies == complies)


def manifest(api: str, kind: str, namespace: str, name: str, **fields: object) -> Json:
    place = {"namespace": namespace} if namespace else {}
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name} | place, **fields}
