"""Turns a trace file's text into rows, whether it is JSON or a table."""

import ast
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from nfrspec.plugins.support.tables.read import Table, parse_json, parse_table, spelling
from nfrspec.plugins.support.tables.values import is_empty

_TIMES = ("startTime", "endTime", "completionStartTime", "firstTokenTime")
COLUMN_NAMES = ("id", "traceId", "context.span_id", "type", "run_type", "name", "value", *_TIMES)
_COUNTS = re.compile(
    r"(input|output|total)usage|(prompt|completion|input|output|total)tokens"
    r"|(provided)?usage(details)?(input|output|total).*|attributes.*(tokencount.+|usage.*tokens)"
)
_AMOUNTS = re.compile(r"(calculated)?totalcost|costdetailstotal|attributesllmcosttotal|latencyms")


def rows_in(text: str, path: Path) -> list[tuple[int, Any]]:
    """Each with its line."""
    if re.match(r"\s*[{\[]", text) or ".json" in path.name.lower():
        return [(line, _by_rows(value)) for line, value in parse_json(text, path)]
    table = parse_table(text, path, COLUMN_NAMES)
    for row in table.rows:
        row.update({column: _cell(cell.strip()) for column, cell in row.items()})
    if table.column("startTime") and table.column("id", "spanId", "context.span_id"):
        _read_columns(table)
    return list(zip(table.lines, table.rows, strict=True))


def _by_rows(value: Any) -> Any:
    """pandas writes a table as JSON column by column, or with the header apart, unless told."""
    match value:
        case {"columns": list(names), "data": list(rows)} if "start_time" in names:
            return [dict(zip(names, row, strict=True)) for row in rows]
        case {"start_time": dict(places), "name": dict()}:
            return [{name: cells.get(place) for name, cells in value.items()} for place in places]
    return value


def _cell(text: str) -> Any:
    if re.fullmatch(r'"[^"\\]*"', text):  # Some exports write every cell as JSON.
        text = text[1:-1]
    if text.startswith(("{'", "[{'")):  # pandas writes an object as Python prints it.
        with suppress(ValueError, SyntaxError, MemoryError):
            return ast.literal_eval(text)
    return None if is_empty(text) else text


def _read_columns(table: Table) -> None:
    """A cell such as 1.200 or 03/04/2026 is only clear beside the others of its column."""
    times = [column for column in map(table.column, _TIMES) if column]
    read: dict[str, list[Any]] = {column: table.times(column) for column in times}
    for column in table.columns:
        if _COUNTS.fullmatch(spelling(column)):
            read[column] = table.counts(column)
        elif _AMOUNTS.fullmatch(spelling(column)):
            read[column] = table.numbers(column)
    for column, values in read.items():
        for row, value in zip(table.rows, values, strict=True):
            row[column] = value
