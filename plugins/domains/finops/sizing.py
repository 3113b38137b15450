"""The arithmetic of rightsizing: what a workload reserves, against what it needs."""

from dataclasses import dataclass
from statistics import fmean

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.model.objects import pod_spec
from nfrspec.plugins.kubernetes.model.quantities import quantity
from nfrspec.plugins.support.json_tree import dig

MIB, GIB = 2**20, 2**30


@dataclass(frozen=True)
class Size:
    replicas: int
    cpu: float  # cores, of all replicas together: they share the load
    memory: float  # bytes, of each replica: every one holds its own

    @classmethod
    def of(cls, deployment: Json | None) -> "Size":
        """What is reserved. A limit caps the request, and stands in for a missing one."""
        if deployment is None:
            return cls(0, 0, 0)

        def reserved(resource: str) -> float:
            total = 0.0
            for container in (pod_spec(deployment) or {})["containers"]:
                stated = (dig(container, "resources", k, resource) for k in ("requests", "limits"))
                total += min((amount(value) for value in stated if value is not None), default=0)
            return max(total, 0.0)

        replicas = deployment["spec"].get("replicas", 1)
        return cls(replicas, replicas * reserved("cpu"), reserved("memory"))

    def cost(self, prices: Json) -> float:
        return float(
            self.cpu * prices["cpu"] + self.replicas * self.memory / GIB * prices["memory"]
        )

    def grown(self, factor: float) -> "Size":
        return Size(self.replicas, self.cpu * factor, self.memory * factor)

    def outgrows(self, other: "Size", times: float) -> bool:
        """Whether it has that many times the replicas, or each of them the CPU or the memory."""
        mine, theirs = ((s.replicas, s.cpu / s.replicas, s.memory) for s in (self, other))
        return any(own > times * their for own, their in zip(mine, theirs, strict=True))

    def served(self, peak: "Size") -> tuple[float, ...]:
        """The share of the needed replicas, CPU and memory that this size has. Below 1 starves."""
        shares = (self.replicas / peak.replicas, self.cpu / peak.cpu, self.memory / peak.memory)
        return tuple(min(round(share, 9), 1) for share in shares)

    def efficiency_proximity(self, peak: "Size", optimal: "Size") -> float:
        """Efficiency is use at the peak over what is reserved, for CPU and for memory."""
        return fmean(
            proximity(used / reserved, used / best) if reserved else 0.0
            for used, reserved, best in (
                (peak.cpu, self.cpu, optimal.cpu),
                (peak.memory, self.memory, optimal.memory),
            )
        )


def proximity(observed: float, optimal: float) -> float:
    return max(0.0, round(1 - abs(observed - optimal) / optimal, 9))


def amount(value: object) -> float:
    return float(quantity(value) or 0)
