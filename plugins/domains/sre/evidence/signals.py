"""Questions to logs, traces and metrics."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import duckdb

from nfrspec.api import Json, ToolError, unknown
from nfrspec.plugins.domains.sre.evidence.snapshot import Snapshot

_QUOTED = r'("(?:[^"\\]|\\.)*"|`[^`]*`|\'[^\']*\')'
_LABELS = {
    **dict.fromkeys(("service", "service_name", "app", "job", "container"), "service"),
    **dict.fromkeys(("level", "severity", "detected_level"), "level"),
    **{name: name for name in ("namespace", "pod", "trace_id")},
}
_LOG_SYNTAX = '{service="cart", level="error"} |= "timeout" != "retry" |~ "code 5.."'
_COUNTER = ("_total", "_count", "_sum", "_bucket")
_MAX_POINTS = 12


def logs(snapshot: Snapshot, query: str, limit: int) -> tuple[list[Json], int]:
    """Lines that differ only in their numbers and ids are one result."""
    tests = list(_log_tests(query))
    where = " AND ".join(["true", *(test.format(f"$v{n}") for n, (test, _) in enumerate(tests))])
    sql = f"""
        WITH kinds AS (
            SELECT service, level, pattern, count(*) AS count, min(time) AS first,
                   max(time) AS last, count(*) OVER () AS total
            FROM t WHERE {where} GROUP BY service, level, pattern
            ORDER BY level = 'info', level, count DESC, service, pattern LIMIT $limit)
        SELECT service, level, count, first, last, total,
               (SELECT min(left(message, 500)) FROM t WHERE {where}
                AND (t.service, t.pattern, t.time) = (kinds.service, kinds.pattern, last)) message
        FROM kinds ORDER BY level = 'info', level, count DESC, service, pattern"""
    try:
        values = {f"v{n}": value for n, (_, value) in enumerate(tests)}
        return _counted(snapshot.ask("logs", sql, limit=limit, **values))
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


def _counted(rows: list[Json]) -> tuple[list[Json], int]:
    return rows, max([row.pop("total") for row in rows], default=0)


def operations(
    snapshot: Snapshot, service: str, operation: str, limit: int
) -> tuple[list[Json], int]:
    sql = """
        SELECT service, operation, kind, count(*) AS spans, count(*) FILTER (failed) AS errors,
               round(quantile_disc(ms, 0.5), 1) AS p50_ms, round(quantile_disc(ms, 0.95), 1) p95_ms,
               min(time) FILTER (failed) AS first_error,
               max(message) FILTER (failed) AS error,
               coalesce(max(trace_id) FILTER (failed), max(trace_id)) AS trace_id,
               count(*) OVER () AS total
        FROM t WHERE lower($service) IN ('', lower(service))
                 AND contains(lower(operation), lower($operation))
        GROUP BY service, operation, kind
        ORDER BY errors DESC, p95_ms DESC, service, operation, kind LIMIT $limit"""
    rows = snapshot.ask("spans", sql, service=service, operation=operation, limit=limit)
    if service and not rows:
        known = [row["service"] for row in snapshot.ask("spans", "SELECT DISTINCT service FROM t")]
        if known and service not in known:
            raise ToolError(f"no spans: {unknown('service', service, known)}")
    return _counted(rows)


def trace(snapshot: Snapshot, trace_id: str, limit: int) -> tuple[list[Json], int]:
    sql = """
        WITH spans AS MATERIALIZED (FROM t WHERE trace_id = $id)
        SELECT s.time, s.service, s.operation, s.kind, p.service AS called_by, round(s.ms, 1) AS ms,
               s.failed, s.message, count(*) OVER () AS total
        FROM spans s LEFT JOIN spans p ON s.parent = p.id ORDER BY s.time, s.id LIMIT $limit"""
    return _counted(snapshot.ask("spans", sql, id=trace_id, limit=limit))


def metrics(snapshot: Snapshot, name: str, metric: str) -> list[Json]:
    """Without a metric, what there is. Otherwise its course for each Pod or service."""
    where = """(subject = $name OR starts_with(subject, $name || '-') OR $name = '')
               AND contains(lower(metric), lower($metric))"""
    if not metric:
        sql = f"""SELECT metric, list(DISTINCT subject ORDER BY subject)[:5] AS "of",
                         count(DISTINCT subject) AS subjects
                  FROM t WHERE {where} GROUP BY metric ORDER BY metric"""
        return snapshot.ask("metrics", sql, name=name, metric=metric)
    counter = " OR ".join(f"ends_with(metric, '{suffix}')" for suffix in _COUNTER)
    sql = f"""
        SELECT subject, metric, CASE WHEN le IS NULL THEN part ELSE '' END AS part, minute, le,
               sum(amount) AS amount
        FROM (SELECT subject, metric, part, minute, le, value - lag(value) OVER w AS rise,
                     CASE WHEN NOT ({counter}) THEN value
                          ELSE if(rise < 0, value, rise)
                               / date_diff('minute', lag(minute) OVER w, minute) END AS amount
              FROM t WHERE {where} AND isfinite(value)
              WINDOW w AS (PARTITION BY subject, metric, series, le ORDER BY minute))
        WHERE amount IS NOT NULL GROUP BY ALL ORDER BY ALL"""
    series = defaultdict[tuple[str, str, str], dict[str, list[Json]]](lambda: defaultdict(list))
    for row in snapshot.ask("metrics", sql, name=name, metric=metric):
        series[row["subject"], row["metric"], row["part"]][f"{row['minute']:%H:%M}"].append(row)
    return [_course(*key, minutes) for key, minutes in series.items()]


def _course(subject: str, metric: str, part: str, minutes: dict[str, list[Json]]) -> Json:
    histogram = any(rows[0]["le"] is not None for rows in minutes.values())
    found = {at: _p95(rows) if histogram else rows[0]["amount"] for at, rows in minutes.items()}
    points = [(at, float(f"{value:.4g}")) for at, value in found.items() if value is not None]
    step = -(-len(points) // _MAX_POINTS) or 1
    shown = "p95" if histogram else "increase a minute" if metric.endswith(_COUNTER) else "value"
    return {
        "of": subject,
        "metric": metric,
        "part": part,
        "shows": shown + (f", the highest of every {step} minutes" if step > 1 else ""),
        "points": dict(
            max(points[n : n + step], key=lambda point: point[1])
            for n in range(0, len(points), step)
        ),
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
