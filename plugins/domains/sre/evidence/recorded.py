"""Evidence from a folder in ITBench-Lite's format."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from nfrspec.api import InputError, Json, Problem
from nfrspec.plugins.domains.sre.entities import Entity
from nfrspec.plugins.domains.sre.evidence.objects import History, histories
from nfrspec.plugins.domains.sre.evidence.tables import LAYOUTS, Table, convert, derive_calls, query
from nfrspec.plugins.support.tables.read import read_json


class Recording:
    """Only the files that `LAYOUTS` names and the alerts are ever opened, never the label."""

    keeps_runs = False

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

    def gaps(self, part: str) -> Sequence[Problem]:
        if part == "alerts":
            present, flaws = bool(self._alert_files[0]), self._alert_files[1]
        else:
            present, flaws = bool(self.table(part).path), [*self.table(part).flaws]
        found = [replace(f, file=Path(f.file or "").relative_to(self.folder)) for f in flaws]
        files = LAYOUTS[part].files if part in LAYOUTS else "alerts*.json"
        return found + [Problem(f"missing, so there are no {part}", Path(files))] * (not present)

    @cached_property
    def objects(self) -> dict[Entity, History]:
        versions = self.ask("objects", "SELECT version, list(time) AS times FROM t GROUP BY 1")
        latest = """FROM t SEMI JOIN (SELECT version, max(time) AS time FROM t GROUP BY 1)
                    USING (version, time)"""
        bodies = {row["version"]: row["body"] for row in self.ask("objects", latest)}
        return histories((bodies.pop(row["version"]), row["times"]) for row in versions)

    @cached_property
    def events(self) -> list[Json]:
        rows = self.ask("events", "FROM t")
        return [{"object": Entity(*map(r.pop, ("namespace", "kind", "name"))), **r} for r in rows]

    @cached_property
    def calls(self) -> list[tuple[str, str]]:
        return [(call["caller"], call["callee"]) for call in self._calls]

    @cached_property
    def passed_on(self) -> set[str]:
        return {call["caller"] for call in self._calls if call["errors"]}

    @cached_property
    def _calls(self) -> list[Json]:
        spans = self.table("spans").path
        return query("FROM t ORDER BY ALL", derive_calls(spans)) if spans else []

    @cached_property
    def errors(self) -> dict[str, dict[str, int]]:
        sql = "SELECT service, count(*) n FROM t WHERE {} AND service != '' GROUP BY 1 ORDER BY 1"
        tests = {"spans": "failed", "logs": "level = 'error'"}
        found = {name: self.ask(name, sql.format(tests[name])) for name in tests}
        return {name: {row["service"]: row["n"] for row in rows} for name, rows in found.items()}

    @cached_property
    def alerts(self) -> list[Json]:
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
        return list(found.values())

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


def _alerts(file: Path) -> list[Json]:
    """A file holds a list of alerts, or Prometheus's whole reply."""
    match read_json(file):
        case [{"data": {"alerts": list(alerts)}}] | [list(alerts)]:
            if all(isinstance(a, dict) and isinstance(a.get("labels"), dict) for a in alerts):
                return alerts
    raise InputError(Problem("left out: expected a list of alerts with `labels`", file, 1))
