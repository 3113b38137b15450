"""Questions to logs, traces and metrics."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise

import duckdb

from nfrspec.api import Json, ToolError, unknown
from nfrspec.plugins.domains.sre.entities import Entity
from nfrspec.plugins.domains.sre.evidence.answers import Answer
from nfrspec.plugins.domains.sre.evidence.snapshot import Snapshot

_QUOTED = r'("(?:[^"\\]|\\.)*"|`[^`]*`|\'[^\']*\')'
_LABELS = {
    **dict.fromkeys(("service", "service_name", "app", "job"), "service"),
    **dict.fromkeys(("level", "severity", "detected_level"), "level"),
    **{name: name for name in ("namespace", "pod", "container", "trace_id")},
}
_LOG_SYNTAX = '{service="cart", level="error"} |= "timeout" != "retry" |~ "code 5.."'
_COUNTER = ("_total", "_count", "_sum", "_bucket")
_MAX_POINTS = 12
_ABOUT = """(subject = $name OR starts_with(subject, $name || '-') OR $name = '')
            AND contains(lower(metric), lower($metric))"""
_Minutes = dict[datetime, list[Json]]


def logs(snapshot: Snapshot, query: str, limit: int) -> Answer:
    """Lines that differ only in their numbers and ids are one result."""
    tests = list(_log_tests(query))
    where = " AND ".join(["true", *(test.format(f"$v{n}") for n, (test, _) in enumerate(tests))])
    sql = f"""
        WITH kinds AS (
            SELECT service, level, pattern, count(*) AS count, min(time) AS first,
                   max(time) AS last, count(*) OVER () AS total,
                   list(DISTINCT pod ORDER BY pod) FILTER (pod != '')[:3] AS pods
            FROM t WHERE {where} GROUP BY service, level, pattern
            ORDER BY level = 'info', level, count DESC, service, pattern LIMIT $limit)
        SELECT service, pods, level, count, first, last, total,
               (SELECT min(left(message, 500)) FROM t WHERE {where}
                AND (t.service, t.pattern, t.time) = (kinds.service, kinds.pattern, last)) message
        FROM kinds ORDER BY level = 'info', level, count DESC, service, pattern"""
    try:
        values = {f"v{n}": value for n, (_, value) in enumerate(tests)}
        return _counted(snapshot.source.ask("logs", sql, limit=limit, **values))
    except duckdb.InvalidInputException as error:
        raise ToolError(f"not a valid regular expression: {str(error)[:200]}") from error


def _log_tests(query: str) -> Iterator[tuple[str, str]]:
    """SQL conditions, each with its value, from LogQL or from plain words."""
    parts = re.fullmatch(rf"(?s)\s*(?:\{{((?:{_QUOTED}|[^}}])*+)\}})?(?P<rest>.*)", query)
    assert parts
    selector, rest = parts[1] or "", parts["rest"].strip()
    matcher, line_filter = rf"(\w+)\s*(=~|!~|!=|=)\s*{_QUOTED}", rf"(\|=|\|~|!=|!~)\s*{_QUOTED}"
    words = not re.match(r"[|!{]", rest) and not re.search(r"\w\(\{", rest)
    left = re.sub(matcher, "", selector) + ("" if words else re.sub(line_filter, "", rest))
    if left.strip(", \n"):
        raise ToolError(f"cannot read '{left.strip()[:60]}'; write words, or {_LOG_SYNTAX}")
    for label, operator, value in re.findall(matcher, selector):
        if label not in _LABELS:
            raise ToolError(unknown("label", label, _LABELS))
        test = "regexp_full_match({}, {{}}, 'i')" if "~" in operator else "{} = lower({{}})"
        yield "NOT " * ("!" in operator) + test.format(_LABELS[label]), _unquoted(value)
    if words:
        for word in rest.lower().split():
            yield "(contains(folded, {0}) OR {0} IN (service, level))", word.strip("\"'")
        return
    for operator, value in re.findall(line_filter, rest):
        test = (
            "regexp_matches(folded, {}, 'i')" if "~" in operator else "contains(folded, lower({}))"
        )
        yield "NOT " * ("!" in operator) + test, _unquoted(value)


def _unquoted(text: str) -> str:
    try:
        return str(json.loads(text))
    except ValueError:
        return text[1:-1]


def _counted(rows: list[Json]) -> Answer:
    return Answer(rows, max([row.pop("total") for row in rows], default=0))


def lines(
    snapshot: Snapshot, pods: list[Entity], containers: list[str], runs_ago: int, seconds: int
) -> list[Json]:
    """Oldest first. `seconds` count back from the latest line of any Pod."""
    sql = """
        SELECT time, pod, container, level, left(message, 500) AS message FROM t
        WHERE (list_contains($pods, pod) OR (pod = '' AND list_contains($services, service)))
          AND (runs_ago IS NULL OR (runs_ago = $runs_ago AND list_contains($containers, container)))
          AND time >= (SELECT max(time) FROM t) - to_seconds($seconds)
        ORDER BY time DESC, pod DESC, message DESC LIMIT 10000"""
    names = {"pods": [pod.name for pod in pods], "services": [pod.stems[-1] for pod in pods]}
    wanted = {"containers": containers, "runs_ago": runs_ago, "seconds": seconds}
    return snapshot.source.ask("logs", sql, **names, **wanted)[::-1]


def operations(snapshot: Snapshot, service: str, operation: str, limit: int) -> Answer:
    sql = """
        SELECT service, operation, kind, count(*) AS spans, count(*) FILTER (failed) AS errors,
               round(quantile_disc(ms, 0.5), 1) AS p50_ms, round(quantile_disc(ms, 0.95), 1) p95_ms,
               min(time) FILTER (failed) AS first_error, max(time) FILTER (failed) AS last_error,
               arg_max(message, (time, message)) FILTER (failed) AS error,
               arg_max(trace_id, (failed, time, trace_id)) AS trace_id,
               count(*) OVER () AS total
        FROM t WHERE lower($service) IN ('', lower(service))
                 AND contains(lower(operation), lower($operation))
        GROUP BY service, operation, kind
        ORDER BY errors DESC, p95_ms DESC, service, operation, kind LIMIT $limit"""
    rows = snapshot.source.ask("spans", sql, service=service, operation=operation, limit=limit)
    if service and not rows:
        known = [
            row["service"] for row in snapshot.source.ask("spans", "SELECT DISTINCT service FROM t")
        ]
        if known and service not in known:
            raise ToolError(f"no spans: {unknown('service', service, known)}")
    return _counted(rows)


def trace(snapshot: Snapshot, trace_id: str, service: str, operation: str, limit: int) -> Answer:
    sql = """
        WITH spans AS MATERIALIZED (FROM t WHERE trace_id = $id)
        SELECT s.time, s.service, s.pod, s.operation, s.kind, p.service AS called_by,
               round(s.ms, 1) AS ms, s.failed, s.message, count(*) OVER () AS total
        FROM spans s LEFT JOIN spans p ON s.parent = p.id
        WHERE lower($service) IN ('', lower(s.service))
          AND contains(lower(s.operation), lower($operation))
        ORDER BY NOT s.failed, s.time, s.id LIMIT $limit"""
    wanted = {"id": trace_id, "service": service, "operation": operation}
    return _counted(snapshot.source.ask("spans", sql, limit=limit, **wanted))


def metrics(snapshot: Snapshot, name: str, metric: str) -> list[Json]:
    """Without a metric, what there is. Otherwise its course for each Pod or service."""
    if metric and (courses := _series(snapshot, name, metric)):
        return [_course(*key, minutes) for key, minutes in courses.items()]
    sql = f"""SELECT metric, list(DISTINCT subject ORDER BY subject)[:3] AS "of",
                     count(DISTINCT subject) AS subjects
              FROM t WHERE {_ABOUT} GROUP BY metric ORDER BY metric"""
    if not (listed := snapshot.source.ask("metrics", sql, name=name, metric="")):
        raise ToolError(f"there are no metrics of '{name[:60]}'")
    if metric:
        names = ", ".join(row["metric"] for row in listed)[:2000]
        raise ToolError(
            f"no course of a metric with '{metric[:60]}' in its name; there are {names}"
        )
    return listed


def latest(snapshot: Snapshot, metric: str) -> dict[str, float]:
    """For each subject that still reports it: a gauge's value, or a counter's rise in a minute."""
    found = _series(snapshot, "", metric)
    last = max((at for minutes in found.values() for at in minutes), default=datetime.min)
    recent = ((key[0], minutes.get(last)) for key, minutes in found.items())
    return {subject: rows[0]["amount"] for subject, rows in recent if rows}


def _series(snapshot: Snapshot, name: str, metric: str) -> dict[tuple[str, str, str], _Minutes]:
    counter = " OR ".join(f"ends_with(metric, '{suffix}')" for suffix in _COUNTER)
    sql = f"""
        SELECT subject, metric, CASE WHEN le IS NULL THEN part ELSE '' END AS part, minute, le,
               sum(amount) AS amount
        FROM (SELECT subject, metric, part, minute, le, value - lag(value) OVER w AS rise,
                     CASE WHEN NOT ({counter}) THEN value
                          ELSE if(rise < 0, value, rise)
                               / date_diff('minute', lag(minute) OVER w, minute) END AS amount
              FROM t WHERE {_ABOUT} AND isfinite(value)
              WINDOW w AS (PARTITION BY subject, metric, series, le ORDER BY minute))
        WHERE amount IS NOT NULL GROUP BY ALL ORDER BY ALL"""
    series = defaultdict[tuple[str, str, str], _Minutes](lambda: defaultdict(list))
    for row in snapshot.source.ask("metrics", sql, name=name, metric=metric):
        series[row["subject"], row["metric"], row["part"]][row["minute"]].append(row)
    return series


def _course(subject: str, metric: str, part: str, minutes: _Minutes) -> Json:
    histogram = any(rows[0]["le"] is not None for rows in minutes.values())
    found = {at: _p95(rows) if histogram else rows[0]["amount"] for at, rows in minutes.items()}
    points = [
        (f"{at:%H:%M}", float(f"{value:.4g}")) for at, value in found.items() if value is not None
    ]
    step = -(-len(points) // _MAX_POINTS) or 1
    shown = "p95" if histogram else "increase a minute" if metric.endswith(_COUNTER) else "value"
    return {
        "of": subject,
        "metric": metric,
        "part": part,
        "shows": shown
        + (f", the highest of every {step} minutes, and the last" if step > 1 else ""),
        "points": dict(
            max(points[n : n + step], key=lambda point: point[1])
            for n in range(0, len(points), step)
        )
        | dict(points[-1:]),
    }


def _p95(buckets: list[Json]) -> float | None:
    """As Prometheus's histogram_quantile: linear within the bucket, and capped at the last."""
    rank = 0.95 * buckets[-1]["amount"]
    bounds = [(0.0, 0.0), *((b["le"], b["amount"]) for b in buckets if b["le"] is not None)]
    for (low, below), (high, within) in pairwise(bounds):
        if below < rank <= within:
            share = (rank - below) / (within - below)
            return float(low if high == float("inf") else low + (high - low) * share)
    return None
