"""One scenario's folder of evidence. Each part is read when it is first asked for."""

import json
import re
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from nfrspec.api import InputError, Json, Problem
from nfrspec.plugins.domains.sre.entities import Entity
from nfrspec.plugins.domains.sre.evidence.objects import History, histories, trouble
from nfrspec.plugins.domains.sre.evidence.tables import LAYOUTS, Table, convert, derive_calls, query
from nfrspec.plugins.domains.sre.evidence.topology import Topology
from nfrspec.plugins.tables import read_json

_PAGE = 10  # alerts


class Snapshot:
    """Only the files that `LAYOUTS` names and the alerts are ever opened, never the label."""

    def __init__(self, folder: Path, cache: Path) -> None:
        self.folder, self._cache = folder, cache
        self._tables: dict[str, Table] = {}

    def table(self, name: str) -> Table:
        if name not in self._tables:
            self._tables[name] = convert(name, self.folder, self._cache)
        return self._tables[name]

    def ask(self, table: str, sql: str, **values: Any) -> list[Json]:
        path = self.table(table).path
        return query(sql, path, **values) if path else []

    def gaps(self, *parts: str) -> list[Problem]:
        """What is missing or unreadable in these tables, or in "alerts"."""
        found = []
        for part in parts:
            if part == "alerts":
                present, flaws = bool(self._alert_files[0]), self._alert_files[1]
            else:
                present, flaws = bool(self.table(part).path), [*self.table(part).flaws]
            found += flaws
            if not present:
                files = LAYOUTS[part].files if part in LAYOUTS else "alerts*.json"
                found.append(Problem(f"missing, so there are no {part}", self.folder / files))
        return found

    @cached_property
    def objects(self) -> dict[Entity, History]:
        return _objects(self.table("objects").path)

    @cached_property
    def troubles(self) -> dict[Entity, str]:
        present = ((entity, h) for entity, h in self.objects.items() if not h.deleted)
        found = ((e, trouble(h.manifest)) for e, h in present if e.kind != "ConfigMap")
        return {entity: text for entity, text in found if text}

    @cached_property
    def events(self) -> list[Json]:
        """Warnings first, then the latest."""
        sql = "FROM t ORDER BY type = 'Normal', last DESC, name, message"
        return [
            {"object": Entity(*map(row.pop, ("namespace", "kind", "name"))), **row}
            for row in map(dict, _shared(sql, self.table("events").path))
        ]

    @cached_property
    def calls(self) -> list[Json]:
        spans = self.table("spans").path
        return _shared("FROM t ORDER BY ALL", spans and derive_calls(spans))

    @cached_property
    def errors(self) -> dict[str, dict[str, int]]:
        """How many failed "spans" and error "logs" each service has."""
        sql = "SELECT service, count(*) n FROM t WHERE {} AND service != '' GROUP BY 1 ORDER BY 1"
        tests = {"spans": "failed", "logs": "level = 'error'"}
        found = {name: _shared(sql.format(tests[name]), self.table(name).path) for name in tests}
        return {name: {row["service"]: row["n"] for row in rows} for name, rows in found.items()}

    @cached_property
    def topology(self) -> Topology:
        calls = tuple((call["caller"], call["callee"]) for call in self.calls)
        return _topology(self.table("objects").path, calls)

    @cached_property
    def alerts(self) -> list[Json]:
        """Each alert once, those that still fire first."""
        found: dict[str, Json] = {}
        for alerts in self._alert_files[0]:
            for earlier in found.values():
                earlier["state"] = "resolved"
            for alert in alerts:
                labels, annotations = dict(alert["labels"]), alert.get("annotations") or {}
                key = json.dumps(labels, sort_keys=True)
                if alert.get("state", "firing") == "firing":
                    found[key] = {
                        "alert": labels.pop("alertname", ""),
                        "state": "firing",
                        "since": re.sub(r"\.\d+", "", str(alert.get("activeAt", ""))),
                        "labels": labels,
                        "description": annotations.get("description") or annotations.get("summary"),
                    }
        return sorted(
            found.values(),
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

    @cached_property
    def _alert_files(self) -> tuple[list[list[Json]], list[Problem]]:
        files = [*self.folder.glob("alerts/*.json"), *self.folder.glob("alerts*.json")]
        read, flaws = [], []
        for file in sorted(files, key=lambda file: re.sub(r"\D", "", file.name)):
            try:
                read.append(_alerts(file))
            except InputError as error:
                flaws += error.problems
        return read, flaws


# A table is named after its content, so snapshots with the same table share what follows from it.
@lru_cache(maxsize=64)
def _shared(sql: str, table: Path | None) -> list[Json]:
    return query(sql, table) if table else []


@lru_cache(maxsize=8)
def _objects(table: Path | None) -> dict[Entity, History]:
    if table is None:
        return {}
    versions = query("SELECT version, list(time) AS times FROM t GROUP BY 1", table)
    latest = """FROM t SEMI JOIN (SELECT version, max(time) AS time FROM t GROUP BY 1)
                USING (version, time)"""
    bodies = {row["version"]: row["body"] for row in query(latest, table)}
    return histories((bodies.pop(row["version"]), row["times"]) for row in versions)


@lru_cache(maxsize=8)
def _topology(objects: Path | None, calls: tuple[tuple[str, str], ...]) -> Topology:
    return Topology(_objects(objects), calls)


def _alerts(file: Path) -> list[Json]:
    """A file holds a list of alerts, or Prometheus's whole reply."""
    match read_json(file):
        case [{"data": {"alerts": list(alerts)}}] | [list(alerts)]:
            if all(isinstance(a, dict) and isinstance(a.get("labels"), dict) for a in alerts):
                return alerts
    raise InputError(Problem("left out: expected a list of alerts with `labels`", file, 1))
