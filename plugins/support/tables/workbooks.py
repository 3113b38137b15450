"""Turns an Excel workbook's sheets into CSV text, so that one reader serves both."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from pathlib import Path
from typing import Any

from nfrspec.api import InputError, Problem, describe, read_bytes
from nfrspec.plugins.support.tables.values import CURRENCY

_MOST_UNPACKED = 128 * 1024 * 1024
_MOST_CELLS = 4_000_000
_OLD_EXCEL = bytes.fromhex("d0cf11e0a1b11ae1")


def is_workbook(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(8).startswith((b"PK\x03\x04", _OLD_EXCEL))


def sheets(path: Path) -> dict[str, str]:
    """The visible sheets, by name. A row's number is its line."""
    from openpyxl import load_workbook

    data = io.BytesIO(read_bytes(path, _MOST_UNPACKED))
    try:
        if sum(part.file_size for part in zipfile.ZipFile(data).infolist()) > _MOST_UNPACKED:
            raise ValueError(f"it unpacks to more than {_MOST_UNPACKED >> 20} MB")
        with warnings.catch_warnings(action="ignore"):  # of styles that it does not know
            values, written = (load_workbook(data, data_only=only) for only in (True, False))
    except Exception as error:
        advice = "save it as .xlsx without a password, or as CSV"
        message = f"cannot read this as an Excel workbook ({describe(error)}); {advice}"
        raise InputError(Problem(message, path)) from error
    visible = (sheet for sheet in values.worksheets if sheet.sheet_state == "visible")
    return {sheet.title: _csv(sheet, written[sheet.title], path) for sheet in visible}


def _csv(sheet: Any, written: Any, path: Path) -> str:
    if sheet.max_row * sheet.max_column > _MOST_CELLS:
        message = f"the sheet '{sheet.title}' is past the limit of {_MOST_CELLS:,} cells; use CSV"
        raise InputError(Problem(message, path))
    rows = [list(_texts(row, written, path)) for row in sheet.iter_rows()]
    for merged in sheet.merged_cells.ranges:  # One value that stands for several rows
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _texts(row: Any, written: Any, path: Path) -> Iterator[str]:
    for cell in row:
        value = cell.value
        if value is None and cell.data_type == "n" and written[cell.coordinate].data_type == "f":
            message = f"the formula in {cell.coordinate} has no value; open the file, and save it"
            raise InputError(Problem(message, path, cell.row))
        if isinstance(value, datetime):
            yield (value.date() if value.time() == time() else value).isoformat()
        elif isinstance(value, int | float) and not isinstance(value, bool):
            shown = re.sub(r"\[\$([^]-]*)[^]]*\]", r"\1", cell.number_format)  # as in [$€-407]
            currency = CURRENCY.search(shown)
            yield f"{currency[0]} {value}" if currency else str(value)
        else:
            yield "" if value is None else str(value)
