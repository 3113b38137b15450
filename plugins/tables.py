"""Reads JSON, JSON Lines and CSV as programs and spreadsheets really save them."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from nfrspec.api import InputError, Json, Problem, read_text
from nfrspec.plugins.cells import Unreadable, read_flags, read_numbers, read_times

T = TypeVar("T")
MAX_BYTES = 512 * 1024 * 1024
_HEADER_WITHIN = 30  # rows
_SPACE = re.compile(r"[\s\ufeff]*")
_NO_VALUE = {"", "null", "none", "n/a", "na", "#n/a", "nan", "-", "\\n"}


def parse_json(text: str, path: Path) -> list[tuple[int, Any]]:
    """Every value in JSON or JSON Lines, with the line on which it starts."""
    decoder, values = json.JSONDecoder(), []
    line, counted = 1, 0
    at = _skip_space(text, 0)
    while at < len(text):
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, end = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise InputError(Problem(f"not valid JSON: {error.msg}", path, error.lineno)) from error
        except (RecursionError, ValueError) as error:
            message = "JSON nested too deeply, or with an enormous number"
            raise InputError(Problem(message, path, line)) from error
        values.append((line, value))
        at = _skip_space(text, end)
    return values


def _skip_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def read_json(path: Path) -> list[Any]:
    """The values in a file: one for JSON, one a line for JSON Lines."""
    return [value for _, value in parse_json(read_text(path, MAX_BYTES), path)]


def spelling(name: str) -> str:
    """What is left of a column's name when case, spaces and punctuation do not matter."""
    return re.sub(r"[\W_]", "", name).casefold()


@dataclass(frozen=True)
class Table:
    """Rows by column name, as written. Numbers and dates are read a whole column at a time."""

    path: Path
    columns: Sequence[str]
    rows: Sequence[Json]
    lines: Sequence[int]  # where each row starts
    delimiter: str = ""

    def column(self, *names: str) -> str | None:
        """The first of these that the table has, in any spelling."""
        present = {spelling(column): column for column in self.columns}
        return next((present[key] for key in map(spelling, names) if key in present), None)

    def texts(self, column: str | None) -> list[str]:
        cells = (row.get(column) if column else None for row in self.rows)
        return [_text(cell) for cell in cells]

    def numbers(self, column: str | None) -> list[float | None]:
        # Spreadsheets that write decimal commas separate their cells with something else.
        point_is_usual = self.delimiter in ("", ",")
        return self._read(column, lambda cells: read_numbers(cells, point_is_usual))

    def times(self, column: str | None, day_first: bool | None = None) -> list[datetime | None]:
        """Times without a zone are taken as UTC."""
        return self._read(column, lambda cells: read_times(cells, day_first))

    def flags(self, column: str | None) -> list[bool | None]:
        return self._read(column, read_flags)

    def problem(self, row: int, message: str) -> Problem:
        return Problem(message, self.path, self.lines[row])

    def _read(self, column: str | None, read: Callable[[list[str]], list[T]]) -> list[T | None]:
        texts = self.texts(column)
        filled = [text for text in dict.fromkeys(texts) if text.casefold() not in _NO_VALUE]
        try:
            values = dict(zip(filled, read(filled), strict=True))
        except Unreadable as error:
            message = f"'{error.cell[:60]}' in the column '{column}' {error.reason}"
            raise InputError(self.problem(texts.index(error.cell), message)) from error
        return [values.get(text) for text in texts]


def _text(cell: Any) -> str:
    if isinstance(cell, list):
        return "; ".join(map(_text, cell))
    return "" if cell is None else str(cell).strip()


def read_table(path: Path, expected: Iterable[str] = ()) -> Table:
    return parse_table(read_text(path, MAX_BYTES), path, expected)


def parse_table(text: str, path: Path, expected: Iterable[str] = ()) -> Table:
    """Read CSV with any delimiter, or JSON objects. `expected` names help to find the header."""
    if re.match(r"\s*(\{|\[\s*[{\]])", text):
        return _json_table(text, path)
    csv.field_size_limit(MAX_BYTES)
    wanted = set(map(spelling, expected))

    def fit(cells: list[str]) -> tuple[int, int]:
        names = set(map(spelling, cells)) - {""}
        return len(names & wanted), sum(not name.isdigit() and len(name) < 80 for name in names)

    headers = [
        (fit(cells), -line, delimiter, cells)
        for delimiter in ",;\t|"
        for line, cells in _first_rows(text, delimiter)
    ]
    if not headers:
        raise InputError(Problem("the file is empty", path))
    _, line, delimiter, header = max(headers, key=lambda found: found[:2])
    return _csv_table(text, path, delimiter, -line, [cell.strip() for cell in header])


def _first_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Rows that may be the header: those up to the first one that holds a number or a date."""
    for line, cells in islice(_rows(text[:1_000_000], delimiter, strict=False), _HEADER_WITHIN):
        yield line, cells
        if sum(map(bool, cells)) > 2 and any(cell[:1].isdigit() for cell in cells):
            return


def _rows(text: str, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(line) from error


def _csv_table(text: str, path: Path, delimiter: str, header_line: int, header: list[str]) -> Table:
    columns = [name for name in header if name]
    if repeated := [name for name in columns if columns.count(name) > 1]:
        raise InputError(Problem(f"two columns are named '{repeated[0]}'", path, header_line))
    rows, lines = [], []
    try:
        for line, cells in _rows(text, delimiter, strict=True):
            if line <= header_line or _repeats(header, cells):
                continue
            if "".join(cells[len(header) :]).strip():
                message = f"this row has more cells than the header; quote cells with {delimiter!r}"
                raise InputError(Problem(message, path, line))
            rows.append(row := dict(zip(header, cells, strict=False)))
            row.pop("", None)
            lines.append(line)
    except csv.Error as error:
        message = "a quote in this row is not closed, or is not doubled"
        raise InputError(Problem(message, path, error.args[0])) from error
    return Table(path, columns, rows, lines, delimiter)


def _repeats(header: list[str], cells: list[str]) -> bool:
    return cells[0].strip() == header[0] and [cell.strip() for cell in cells] == header


def _json_table(text: str, path: Path) -> Table:
    found = [
        (line, row)
        for line, value in parse_json(text, path)
        for row in (value if isinstance(value, list) else [value])
    ]
    for line, row in found:
        if not isinstance(row, dict):
            raise InputError(Problem("expected a JSON object for each row", path, line))
    # Rows may spell a key differently; the first spelling stands for all.
    names: dict[str, str] = {}
    rows = [{names.setdefault(spelling(k), k): v for k, v in row.items()} for _, row in found]
    return Table(path, list(names.values()), rows, [line for line, _ in found])
