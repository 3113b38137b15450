"""Evidence from the model, in the same tables as a recording's."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import cached_property, lru_cache
from typing import Any

from nfrspec.api import Json, Problem
from nfrspec.plugins.domains.sre.entities import Entity
from nfrspec.plugins.domains.sre.evidence.objects import History, Version, tidied
from nfrspec.plugins.domains.sre.evidence.snapshot import Snapshot
from nfrspec.plugins.domains.sre.evidence.tables import FOLDED_AND_PATTERN, query_rows
from nfrspec.plugins.domains.sre.model import alerts, logs, traces
from nfrspec.plugins.domains.sre.model.incident import HOUR, MINUTE
from nfrspec.plugins.domains.sre.model.metrics import Scraper
from nfrspec.plugins.domains.sre.model.objects import events, with_status
from nfrspec.plugins.domains.sre.model.pods import Pod
from nfrspec.plugins.domains.sre.model.world import World
from nfrspec.plugins.kubernetes.model.objects import containers
from nfrspec.plugins.kubernetes.node.lifecycle import cycle_of, stamp, time_of

_TIME = "make_timestamp((r[1]::DOUBLE * 1e6)::BIGINT)"
# Each selects a table's columns from `r`, a row as a list of texts.
_COLUMNS = {
    "logs": f"""{_TIME} AS time, r[2] AS service, '' AS trace_id, r[3] AS namespace, r[4] AS pod,
        r[5] AS container, r[6]::INT AS runs_ago, coalesce(nullif(r[7], ''), 'info') AS level,
        r[8] AS message, {FOLDED_AND_PATTERN}""",
    "spans": f"""{_TIME} AS time, r[2] AS trace_id, r[3] AS id, r[4] AS parent, r[5] AS service,
        r[6] AS pod, r[7] AS operation, r[8] AS kind, r[9]::DOUBLE AS ms, r[10] != '' AS failed,
        nullif(r[10], '') AS message""",
    "metrics": f"""{_TIME} AS minute, r[2] AS subject, r[3] AS metric, r[4] AS part,
        part AS series, r[5]::DOUBLE AS le, r[6]::DOUBLE AS value""",
}
_SMALL = 10  # services, whose evidence takes only milliseconds
_PARTS = (
    "status_code",
    "resource",
    "reason",
    "phase",
    "client",
    "mode",
)  # labels that split a metric


def warm_up() -> None:
    """DuckDB's first query is slow, and must not be an agent's."""
    query_rows("FROM t", "r", "[]")


@lru_cache(maxsize=16)
def snapshot_of(world: World, now: int) -> Snapshot:
    return Snapshot(Simulation(world, now))


def prepare(world: World, now: float) -> None:
    """Work a large system's evidence out ahead, so that it is not on the agent's clock."""
    if len(world.incident.system.services) > _SMALL:
        snapshot_of(world, int(now)).prepare()


def _time(at: float) -> datetime:
    return datetime(1970, 1, 1) + timedelta(seconds=at)


class Simulation:
    keeps_runs = True

    def __init__(self, world: World, now: float) -> None:
        self._world, self._now = world, now
        self._texts: dict[str, str] = {}

    def ask(self, table: str, sql: str, **values: Any) -> list[Json]:
        if table == "metrics":  # There are too many to work them all out.
            rows = json.dumps(list(self._samples(values["name"], values["metric"].lower())))
        elif not (rows := self._texts.get(table, "")):
            rows = self._texts[table] = json.dumps(self._logs if table == "logs" else self._spans)
        return query_rows(sql, _COLUMNS[table], rows, **values)

    def gaps(self, part: str) -> Sequence[Problem]:
        missing = part == "spans" and "no-traces" in self._world.drifts
        return [Problem("the traces are missing, so there are no spans")] * missing

    @cached_property
    def objects(self) -> dict[Entity, History]:
        world, incident = self._world, self._world.incident
        versions = defaultdict[Any, list[Version]](list)
        for at, ref, obj, was in world.revisions:
            if was and not versions[ref]:
                versions[ref].append(Version(_time(incident.founded), tidied(was)))
            versions[ref].append(Version(_time(at), obj and tidied(obj), was and tidied(was)))
        found = {}
        for ref in sorted({**world.present.state, **versions}):
            obj = world.present.state.get(ref)
            latest = obj and tidied(with_status(world, obj, self._now))
            past = versions.get(ref) or [Version(_time(incident.founded), latest)]
            found[Entity.of(ref)] = History(
                [version for version in past if version.body]
                or [past[0]._replace(body=past[0].was)],
                created=ref in versions and ref not in incident.objects,
                deleted=obj is None,
                ended=None if obj else past[-1].at,
                present=latest,
                compared=not incident.lived_in,
            )
        return found

    @cached_property
    def events(self) -> list[Json]:
        return [
            {"object": Entity(*(event["involvedObject"][key] for key in Entity._fields))}
            | {key: event[key] for key in ("type", "reason", "message", "count")}
            | {key: _time(time_of(event[f"{key}Timestamp"])) for key in ("first", "last")}
            for event in events(self._world, self._now)
        ]

    @cached_property
    def alerts(self) -> list[Json]:
        """Rules are evaluated once a minute."""
        world, found = self._world, dict[str, Json]()
        start, *turns = world.turns(self._now)
        for at in (start, *sorted({min(-(-at // MINUTE) * MINUTE, self._now) for at in turns})):
            ending = {key for key, alert in found.items() if alert["state"] == "firing"}
            for name, labels, description, since in alerts.firing(world, at):
                if (key := f"{name} {labels}") not in ending:
                    began = at if at > start else max(since, at - 6 * HOUR)
                    found[key] = {"alert": name, "state": "firing", "since": stamp(began)}
                    found[key] |= {"labels": labels, "description": description}
                ending.discard(key)
            for key in ending:
                found[key] |= {"state": "resolved", "until": stamp(at)}
        return list(found.values())

    @cached_property
    def calls(self) -> list[tuple[str, str]]:
        """Every call is traced at some time, so no span need be read."""
        services = () if self.gaps("spans") else self._world.present.system.deployed.values()
        return [(service.name, callee) for service in services for callee in service.calls]

    @cached_property
    def passed_on(self) -> set[str]:
        failed = [span for span in self._spans if span.error]
        callers = {span.parent for span in failed if span.kind == "Server"}
        return {span.service for span in failed if span.id in callers}

    @cached_property
    def errors(self) -> dict[str, dict[str, int]]:
        return {
            "spans": Counter(span.service for span in self._spans if span.error),
            "logs": Counter(row[1] for row in self._logs if row[6] == "error"),
        }

    @cached_property
    def _spans(self) -> list[traces.Span]:
        return traces.spans(self._world, self._world.start, self._now)

    @cached_property
    def _logs(self) -> list[tuple[Any, ...]]:
        """Those of Pods that are gone are kept too."""
        world, last_seen = self._world, dict[str, tuple[Pod, float]]()
        ends = [*(moment.at for moment in world.moments[1:]), self._now]
        for moment, end in zip(world.moments, ends, strict=True):
            last_seen |= {
                name: (pod, end) for name, pod in moment.pods.items() if end > world.start
            }
        home = world.present.system.namespace
        return [
            (line.time, pod.workload, home, name, container, runs_ago, line.level, line.text)
            for name, (pod, end) in last_seen.items()
            for container, runs_ago, since, until in _runs(pod, end)
            for line in logs.written(world, name, container, since, until)
        ]

    def _samples(self, name: str, metric: str) -> Iterator[tuple[Any, ...]]:
        scraper = Scraper(lambda subject: name in ("", subject) or subject.startswith(f"{name}-"))
        minutes = self._world.minutes(self._world.start, self._now)
        for at in minutes if metric else minutes[-1:]:
            for series, labels, value, subject in scraper.scrape(self._world, at):
                if metric in series:
                    part = " ".join(labels[key] for key in _PARTS if key in labels)
                    part = labels["node"] if series == "kube_pod_info" else part
                    yield at, subject, series, part, labels.get("le"), float(value)


def _runs(pod: Pod, end: float) -> Iterator[tuple[str, int, float, float]]:
    """The last two runs of each container that has run: its name, how many runs ago, and when."""
    fate, main = pod.fate, pod.container["name"]
    if not pod.node or (fate and fate.kind in ("mount", "image", "config")):
        return
    name = (fate and fate.container) or main
    if fate and fate.kind in ("crash", "liveness"):
        cycle = cycle_of(pod.dated, fate, end)
        yield name, 0, cycle.started, min(cycle.started + fate.runs_for, end)
        if cycle.restarts:
            yield name, 1, cycle.previous, cycle.previous + fate.runs_for
    elif name in (container["name"] for container in containers(pod.obj["spec"])):
        yield name, 0, pod.born, end
