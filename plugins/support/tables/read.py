"""Reads JSON, JSON Lines, CSV, Excel and Parquet as programs and spreadsheets save them."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from nfrspec.api import InputError, Json, Problem, read_text
from nfrspec.plugins.support.tables.parquet import is_parquet, json_lines
from nfrspec.plugins.support.tables.values import (
    Unreadable,
    is_empty,
    is_unknown,
    read_counts,
    read_flags,
    read_numbers,
    read_times,
)
from nfrspec.plugins.support.tables.workbooks import is_workbook, sheets

T = TypeVar("T")
MAX_BYTES = 512 * 1024 * 1024
_HEADER_WITHIN = 30  # rows
_LONGEST_SNIFFED = 2000  # The sniffer's time grows with the square of this.
_DELIMITERS = ",;\t|"
_ROW = re.compile(rf'(?:(?<![^\n{_DELIMITERS}])"[^"]*"|[^\n])+')  # A quoted cell may span lines.
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00\u200b\ufeff]")  # what a paste or a terminal leaves
_BETWEEN = re.compile(r"[,;|\n]| (?:[/&+]|and) |' '")
_SPACE = re.compile(r"[\s\ufeff]*")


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
            message = f"not valid JSON: {_cause(text, error)}"
            raise InputError(Problem(message, path, error.lineno)) from error
        except (RecursionError, ValueError) as error:
            message = "JSON nested too deeply, or with an enormous number"
            raise InputError(Problem(message, path, line)) from error
        values.append((line, value))
        at = _skip_space(text, end)
    return values


def _cause(text: str, error: json.JSONDecodeError) -> str:
    before, after = text[: error.pos].rstrip(), text[error.pos :].lstrip()
    if not after or error.msg.startswith("Unterminated"):
        return "the file ends too early"
    if after.startswith(("//", "/*", "#", "```")):
        return "take out the comment, or the Markdown fence"
    if before.endswith(",") and after[0] in "]}":
        return f"take out the comma before {after[0]}"
    return f"{error.msg.removesuffix(' at')} at {after[0]!r}"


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
        return [as_text(cell) for cell in cells]

    def words(self, column: str | None) -> list[str]:
        """As `texts`, with "" for a placeholder such as N/A."""
        return ["" if is_empty(text) else text for text in self.texts(column)]

    def lists(self, column: str | None) -> list[list[str]]:
        """Names with commas, bars, line ends or the like between, or a list as code prints it."""
        cells = (
            re.sub(r"^[\[{(](.*)[\]})]$", r"\1", text, flags=re.S) for text in self.words(column)
        )
        parts = ((part.strip(" \t\"'") for part in _BETWEEN.split(cell)) for cell in cells)
        return [[name for name in names if not is_empty(name)] for names in parts]

    def counts(self, column: str | None) -> list[float | None]:
        """Whole numbers, so that `1.200` and `1,200` are both more than a thousand."""
        return self._read(column, read_counts)

    def numbers(self, column: str | None) -> list[float | None]:
        # Spreadsheets that write decimal commas separate their cells with something else.
        point_is_usual = self.delimiter in ("", ",")
        return self._read(column, lambda cells: read_numbers(cells, point_is_usual))

    def times(self, column: str | None, day_first: bool | None = None) -> list[datetime | None]:
        """Times without a zone are taken as UTC."""
        return self._read(column, lambda cells: read_times(cells, day_first))

    def flags(self, column: str | None) -> list[bool | None]:
        return self._read(column, read_flags, blank=lambda text: is_empty(text) or is_unknown(text))

    def problem(self, row: int, message: str) -> Problem:
        return Problem(message, self.path, self.lines[row])

    def _read(
        self,
        column: str | None,
        read: Callable[[list[str]], list[T]],
        blank: Callable[[str], bool] = is_empty,
    ) -> list[T | None]:
        texts = self.texts(column)
        filled = [text for text in dict.fromkeys(texts) if not blank(text)]
        try:
            values = dict(zip(filled, read(filled), strict=True))
        except Unreadable as error:
            message = f"'{error.cell[:60]}' in the column '{column}' {error.reason}"
            raise InputError(self.problem(texts.index(error.cell), message)) from error
        return [values.get(text) for text in texts]


def as_text(cell: Any) -> str:
    if isinstance(cell, list):
        return "; ".join(map(as_text, cell))
    text = "" if cell is None else _INVISIBLE.sub("", str(cell)).replace("\xa0", " ").strip()
    return unicodedata.normalize("NFC", text)  # macOS writes an accent apart from its letter.


def table_text(path: Path, expected: Iterable[str] = ()) -> str:
    """A file's text. Of a workbook, it is the sheet that has the expected columns, as CSV."""
    if is_parquet(path):
        return json_lines(path, MAX_BYTES)
    if not is_workbook(path):
        return read_text(path, MAX_BYTES)
    texts, wanted = sheets(path), set(map(spelling, expected))
    fits = {name: _header(text, wanted)[0] for name, text in texts.items() if text.strip(",\n")}
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        message = f"the sheets '{best[0]}' and '{best[1]}' fit equally; put the rows in one sheet"
        raise InputError(Problem(message, path))
    return texts[best[0]] if best else ""


def read_table(path: Path, expected: Iterable[str] = ()) -> Table:
    expected = list(expected)
    return parse_table(table_text(path, expected), path, expected)


def parse_table(text: str, path: Path, expected: Iterable[str] = ()) -> Table:
    """Read CSV with any delimiter, or JSON objects. `expected` names help to find the header."""
    if re.match(r"\s*((//|```).*\n\s*)?(\{|\[\s*[{\]])", text):
        return _json_table(text, path)
    if not (header := _header(text, set(map(spelling, expected)))[1]):
        raise InputError(Problem("the file is empty", path))
    first_line = text.count("\n", 0, header.start()) + 1
    return _csv_table(text[header.start() :], path, _delimiter(header[0]), first_line)


def _header(text: str, wanted: set[str]) -> tuple[int, re.Match[str] | None]:
    """The first row with the most wanted names, and how many. No library knows it from a title."""

    def fit(row: re.Match[str]) -> tuple[int, bool]:
        names = set(map(spelling, re.split(f"[{_DELIMITERS}]", row[0]))) - {""}
        return len(names & wanted), len(names) > 1

    rows = (row for row in _ROW.finditer(text, 0, 1_000_000) if spelling(row[0]))
    best = max(islice(rows, _HEADER_WITHIN), key=fit, default=None)
    return fit(best)[0] if best else 0, best


def _delimiter(header: str) -> str:
    """The sniffer sees the header alone, since a title or a list in a cell would mislead it."""
    sniffer = csv.Sniffer()
    sniffer.preferred = sorted(_DELIMITERS, key=header.count, reverse=True)
    try:
        return sniffer.sniff(header[:_LONGEST_SNIFFED], _DELIMITERS).delimiter
    except csv.Error:  # There is only one column.
        return ","


def _rows(text: str, path: Path, delimiter: str, first: int) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(MAX_BYTES)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = first
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        message = "a quote in this row is not closed, or is not doubled"
        raise InputError(Problem(message, path, line)) from error


def _csv_table(text: str, path: Path, delimiter: str, header_line: int) -> Table:
    found = _rows(text, path, delimiter, header_line)
    header = [cell.strip() for cell in next(found)[1]]
    # pandas writes a column that is also its index twice, which does no harm.
    twice = [(n, name) for n, name in enumerate(header) if name and header.index(name) < n]
    rows, lines = [], []
    for line, cells in found:
        if _repeats(header, cells):
            continue
        if "".join(cells[len(header) :]).strip():
            message = f"this row has more cells than the header; quote cells with {delimiter!r}"
            raise InputError(Problem(message, path, line))
        for place, name in twice:
            if place < len(cells) and cells[place] != cells[header.index(name)]:
                raise InputError(Problem(f"two columns are named '{name}'", path, header_line))
        rows.append(row := dict(zip(header, cells, strict=False)))
        row.pop("", None)
        lines.append(line)
    return Table(path, [name for name in dict.fromkeys(header) if name], rows, lines, delimiter)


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
