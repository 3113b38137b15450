"""The evidence of one incident, wherever it comes from. Each part is read when first asked for."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

from nfrspec.api import Json, Problem
from nfrspec.plugins.domains.sre.entities import Entity
from nfrspec.plugins.domains.sre.evidence.objects import History, trouble
from nfrspec.plugins.domains.sre.evidence.topology import Topology

_PAGE = 10  # alerts


class Source(Protocol):
    """A recording or a simulation."""

    keeps_runs: bool  # Its logs tell a container's runs apart.

    def ask(self, table: str, sql: str, **values: Any) -> list[Json]:
        """Query "logs", "spans" or "metrics", as `t`. What agents say goes in `values` alone."""

    def gaps(self, part: str) -> Sequence[Problem]:
        """What is missing or unreadable in a table, or in "objects", "events" or "alerts"."""

    @property
    def objects(self) -> Mapping[Entity, History]: ...

    @property
    def events(self) -> Sequence[Json]: ...

    @property
    def alerts(self) -> Sequence[Json]:
        """Each alert once."""

    @property
    def calls(self) -> Sequence[tuple[str, str]]:
        """Each caller and callee in the traces."""

    @property
    def passed_on(self) -> Collection[str]:
        """The services that have called one that failed."""

    @property
    def errors(self) -> Mapping[str, Mapping[str, int]]:
        """How many failed "spans" and error "logs" each service has."""


class Snapshot:
    def __init__(self, source: Source) -> None:
        self.source = source

    def gaps(self, *parts: str) -> list[Problem]:
        return [gap for part in parts for gap in self.source.gaps(part)]

    def prepare(self) -> None:
        """Work out what most questions need, before the agent's clock starts."""
        _ = self.topology, self.troubles, self.events, self.alerts, self.source.errors

    @property
    def objects(self) -> Mapping[Entity, History]:
        return self.source.objects

    @cached_property
    def troubles(self) -> dict[Entity, str]:
        present = ((entity, h) for entity, h in self.objects.items() if not h.deleted)
        found = ((e, trouble(h.manifest)) for e, h in present if e.kind != "ConfigMap")
        return {entity: text for entity, text in found if text}

    @cached_property
    def events(self) -> list[Json]:
        """Warnings first, then the latest."""
        events = sorted(self.source.events, key=lambda e: (e["object"].name, e["message"]))
        return sorted(events, key=lambda e: (e["type"] == "Normal", -e["last"].timestamp()))

    @cached_property
    def topology(self) -> Topology:
        return Topology(self.objects, self.source.calls)

    @cached_property
    def alerts(self) -> list[Json]:
        """Those that still fire come first."""
        return sorted(
            self.source.alerts,
            key=lambda a: (a["labels"].get("severity") == "none", a["state"], a["since"]),
        )

    @property
    def page(self) -> str:
        """What a pager would say. It is all that an agent without tools learns."""
        subjects = ("namespace", "service_name", "service", "deployment", "pod")
        lines = [
            " ".join(
                ["-", a["alert"], *(f"{k}={a['labels'][k]}" for k in subjects if k in a["labels"])]
            )
            for a in self.alerts
            if a["labels"].get("severity") != "none"
        ]
        lines = [line[:200] for line in dict.fromkeys(lines)]
        more = [f"- and {len(lines) - _PAGE} more"] * (len(lines) > _PAGE)
        return "\n".join(["Alerts:", *lines[:_PAGE], *more]) if lines else "No alert is on record."
