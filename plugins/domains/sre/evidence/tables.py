"""Converts Lite's TSV files with DuckDB, once, into Parquet files named after their content."""

import csv
import glob
import json
import threading
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import duckdb

from nfrspec.api import Json, Problem, digest, replacing
from nfrspec.plugins.support.file_cache import cached_hash

MAX_ROW = 16 * 1024 * 1024  # bytes
# Each has a database of its own, so that a conversion cannot starve a running trial's tools.
_TO_CONVERT, _TO_QUERY = "400MB", "300MB"
# Lines have the same pattern if they differ only in ids, and in numbers but a status or a version.
FOLDED_AND_PATTERN = """lower(message) AS folded,
    hash(regexp_replace(left(message, 200), '[0-9a-f-]*[0-9][0-9a-f-]*', '', 'g'),
         regexp_extract(left(message, 200), 'status[ =:][1-5][0-9]{2}| [0-9]+([.][0-9]+){2} ')
    ) AS pattern"""
_converting = threading.Lock()  # one at a time, which bounds the memory


@dataclass(frozen=True)
class Layout:
    files: str  # a pattern in the scenario's folder
    needs: Sequence[str]
    uses: Sequence[str]  # columns that may be absent
    select: str  # from `raw`
    body: str = "TEXT"  # the type of the column Body


def _attribute(column: str, key: str) -> str:
    """Attributes are Python's dict literals, not JSON."""
    return f"regexp_extract({column}, '''{key}'': ''([^'']*)', 1)"


LAYOUTS = {
    "objects": Layout(
        "k8s_objects_raw.tsv",
        ("Timestamp", "Body"),
        (),
        "SELECT time, Body::TEXT AS body, hash(Body::TEXT) AS version FROM raw",
        "JSON",
    ),
    # An event may come twice, as v1 and as events.k8s.io/v1.
    "events": Layout(
        "k8s_events_raw.tsv",
        ("Timestamp", "Body"),
        (),
        """SELECT coalesce(about ->> 'namespace', '') AS namespace,
                  coalesce(about ->> 'kind', '') AS kind, coalesce(about ->> 'name', '') AS name,
                  e ->> 'type' AS type, e ->> 'reason' AS reason,
                  left(coalesce(e ->> 'message', e ->> 'note', ''), 1000) AS message,
                  max(coalesce(try_cast(e ->> 'count' AS INT),
                               try_cast(e ->> 'deprecatedCount' AS INT), 1)) AS count,
                  min(time) AS first, max(time) AS last
           FROM (SELECT time, coalesce(Body -> 'object', Body) AS e,
                        coalesce(e -> 'involvedObject', e -> 'regarding') AS about FROM raw)
           WHERE about IS NOT NULL GROUP BY ALL""",
        "JSON",
    ),
    "logs": Layout(
        "otel_logs_raw.tsv",
        ("Timestamp", "Body", "ServiceName", "SeverityText"),
        ("SeverityNumber", "ResourceAttributes", "TraceId"),
        f"""SELECT time, coalesce(ServiceName, '') AS service, TraceId AS trace_id,
                   {_attribute("ResourceAttributes", "k8s.namespace.name")} AS namespace,
                   {_attribute("ResourceAttributes", "k8s.pod.name")} AS pod,
                   CASE WHEN try_cast(SeverityNumber AS INT) >= 17
                          OR regexp_matches(SeverityText, '(?i)^(err|fatal|crit)') THEN 'error'
                        WHEN try_cast(SeverityNumber AS INT) >= 13
                          OR SeverityText ILIKE 'warn%' THEN 'warn'
                        ELSE 'info' END AS level,
                   service AS container, NULL::INT AS runs_ago,
                   left(coalesce(Body, ''), 4000) AS message, {FOLDED_AND_PATTERN}
            FROM raw""",
    ),
    "spans": Layout(
        "otel_traces_raw.tsv",
        ("Timestamp", "ServiceName", "TraceId", "SpanId", "ParentSpanId", "StatusCode"),
        ("SpanName", "SpanKind", "Duration", "StatusMessage"),
        """SELECT time, TraceId AS trace_id, hash(TraceId, SpanId) AS id,
                  hash(TraceId, ParentSpanId) AS parent, coalesce(ServiceName, '') AS service,
                  '' AS pod, left(coalesce(SpanName, ''), 200) AS operation, SpanKind AS kind,
                  try_cast(Duration AS DOUBLE) / 1e6 AS ms,
                  coalesce(StatusCode ILIKE '%error', false) AS failed,
                  left(StatusMessage, 400) AS message
           FROM raw""",
    ),
    "metrics": Layout(
        "metrics/*.tsv",
        ("timestamp", "metric_name", "value"),
        ("pod_name", "service_name", "bucket_le", "tags"),
        f"""SELECT coalesce(pod_name, service_name, '') AS subject, metric_name AS metric,
                   coalesce(nullif({_attribute("tags", "status_code")}, ''),
                            {_attribute("tags", "container")}, '') AS part,
                   hash(tags) AS series, try_cast(bucket_le AS DOUBLE) AS le,
                   date_trunc('minute', time) AS minute,
                   arg_max(try_cast(value AS DOUBLE), time) AS value
            FROM raw GROUP BY ALL""",
    ),
}
_CALLS = """
    SELECT caller.service AS caller, callee.service AS callee, count(*) AS calls,
           count(*) FILTER (callee.failed) AS errors
    FROM read_parquet($spans) callee JOIN read_parquet($spans) caller ON callee.parent = caller.id
    WHERE caller.service != callee.service GROUP BY ALL"""


@dataclass(frozen=True)
class Table:
    """Without a path, the scenario has no such data. `flaws` is what could not be read."""

    path: Path | None
    flaws: Sequence[Problem] = ()


def convert(name: str, folder: Path, cache: Path) -> Table:
    layout, flaws = LAYOUTS[name], []
    by_header = defaultdict[tuple[str, ...], list[Path]](list)
    for file in sorted(folder.glob(layout.files)):
        header = _header(file)
        if absent := [column for column in layout.needs if column not in header]:
            flaws.append(Problem(f"left out: it has no column '{absent[0]}'", file, 1))
        else:
            by_header[header].append(file)
    files = [file for group in by_header.values() for file in group]
    if not files:
        return Table(None, flaws)
    path = cache / f"{name}-{digest([layout, *map(cached_hash, files)])[:32]}.parquet"
    with _converting:
        if not path.exists():
            _convert(layout, by_header, path)
    for index, count, line, cause in json.loads(path.with_suffix(".json").read_text()):
        message = f"{count} unreadable row{'s are' if count > 1 else ' is'} left out ({cause})"
        flaws.append(Problem(message, files[index], line))
    return Table(path, flaws)


def derive_calls(spans: Path) -> Path:
    """Who calls whom. The join is too slow to repeat for each question."""
    path = spans.with_name(f"calls-{digest([spans.name, _CALLS])[:32]}.parquet")
    with _converting:
        if not path.exists():
            with (
                _database(path.parent, _TO_CONVERT).cursor() as database,
                replacing(path) as scratch,
            ):
                _copy(database, _CALLS, scratch, {"spans": str(spans)})
    return path


def query(sql: str, table: Path, **values: Any) -> list[Json]:
    """Ask a table, which the query calls `t`. What agents say goes in `values` alone."""
    sql = f"WITH t AS NOT MATERIALIZED (FROM read_parquet($t)) FROM ({sql})"
    return _rows(_database(table.parent, _TO_QUERY), sql, values | {"t": str(table)})


def query_rows(sql: str, columns: str, rows: str, **values: Any) -> list[Json]:
    """As `query`, of a JSON list of lists. `columns` selects from each, which it calls `r`."""
    table = f"SELECT {columns} FROM (SELECT unnest(from_json($t, '[[\"TEXT\"]]')) AS r)"
    sql = f"WITH t AS MATERIALIZED ({table}) FROM ({sql})"
    return _rows(_database(None, _TO_QUERY), sql, values | {"t": rows})


def _rows(database: duckdb.DuckDBPyConnection, sql: str, values: Json) -> list[Json]:
    with database.cursor() as cursor:
        cursor.execute(sql, values)
        columns = [column[0] for column in cursor.description or ()]
        return [dict(zip(columns, row, strict=True)) for row in cursor.fetchall()]


def _header(file: Path) -> tuple[str, ...]:
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        line = text.readline(10_000).replace("\0", " ")
    return tuple(cell.strip() for cell in next(csv.reader([line], delimiter="\t"), ()))


def _convert(layout: Layout, by_header: Mapping[tuple[str, ...], list[Path]], path: Path) -> None:
    scans, values = [], dict[str, Any]()
    for n, (header, files) in enumerate(by_header.items()):
        columns = [
            f'c{header.index(name)} AS "{name}"' if name in header else f'NULL::TEXT AS "{name}"'
            for name in (*layout.needs[1:], *layout.uses)
        ]
        row = min(max(file.stat().st_size for file in files) + 1024, MAX_ROW)
        values[f"files{n}"] = [_literal(file) for file in files]
        typed = {layout.needs[0]: "TIMESTAMP", "Body": layout.body}
        types = {f"c{index}": typed.get(name, "TEXT") for index, name in enumerate(header)}
        time = f"c{header.index(layout.needs[0])}"
        filled = [column for column, kind in types.items() if kind != "TEXT"]
        scans.append(
            f"""SELECT {time} AS time, {", ".join(columns)} FROM read_csv($files{n},
                columns={types}, auto_detect=false, header=true, delim='\t', quote='"', escape='"',
                max_line_size={row}, buffer_size={row}, force_not_null={filled},
                store_rejects=true)"""
        )
    order = [str(file) for files in by_header.values() for file in files]
    with _database(path.parent, _TO_CONVERT).cursor() as database, replacing(path) as scratch:
        sql = f"WITH raw AS NOT MATERIALIZED ({' UNION ALL '.join(scans)}) {layout.select}"
        _copy(database, sql, scratch, values)
        rejected = database.execute(
            """SELECT file_path, count(DISTINCT line), min(line), lower(arg_min(error_type, line))
               FROM reject_errors JOIN reject_scans USING (scan_id, file_id) GROUP BY ALL"""
        ).fetchall()
        with replacing(path.with_suffix(".json")) as notes:
            notes.write_text(json.dumps([[order.index(file), *rest] for file, *rest in rejected]))


def _literal(file: Path) -> str:
    """DuckDB takes every path for a pattern."""
    return glob.escape(str(file))


def _copy(database: duckdb.DuckDBPyConnection, sql: str, target: Path, values: Json) -> None:
    options = "FORMAT parquet, ROW_GROUP_SIZE_BYTES '16MB'"
    database.execute(f"COPY ({sql}) TO $target ({options})", values | {"target": str(target)})


@lru_cache(maxsize=4)
def _database(folder: Path | None, memory: str) -> duckdb.DuckDBPyConnection:
    """Without a folder, it is for small tables."""
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    return duckdb.connect(
        config={
            "memory_limit": memory,
            "threads": 2 if folder else 1,
            "temp_directory": str(folder / f".spill-{uuid.uuid4().hex}") if folder else "",
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
        }
    )
