"""Reads a column's numbers, times and flags. What could mean two things is refused."""

import math
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from dateutil import parser

_FLAGS = {
    **dict.fromkeys(("true", "yes", "y", "1", "x", "t", "wahr", "ja", "vrai", "oui"), True),
    **dict.fromkeys(("false", "no", "n", "0", "f", "falsch", "nein", "faux", "non"), False),
}
_DECORATION = re.compile(r"[\s'\u2019$€£¥₹]|\b(USD|EUR|GBP|CHF|JPY|INR|CAD|AUD)\b")
_GROUPED = r"[-+]?(\d*|\d{{1,3}}({group}\d{{2,3}})*{group}\d{{3}})({mark}\d*)?([eE][-+]?\d+)?"
_NUMBER = {
    ".": re.compile(_GROUPED.format(group=",(?<!^0,)", mark=r"\.")),
    ",": re.compile(_GROUPED.format(group=r"\.(?<!^0\.)", mark=",")),
}
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2\d{2,4}\b")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)


class Unreadable(ValueError):
    def __init__(self, cell: str, reason: str) -> None:
        self.cell, self.reason = cell, reason


def read_flags(cells: Sequence[str]) -> list[bool]:
    for cell in cells:
        if cell.casefold() not in _FLAGS:
            raise Unreadable(cell, "is neither yes nor no")
    return [_FLAGS[cell.casefold()] for cell in cells]


def read_numbers(cells: Sequence[str], point_is_usual: bool = True) -> list[float]:
    """One decimal mark holds for the whole column, so its clear cells settle the unclear ones."""
    readings = {mark: [_number(cell, mark) for cell in cells] for mark in ".,"}
    for cell, by_point, by_comma in zip(cells, *readings.values(), strict=True):
        if by_point is None and by_comma is None:
            raise Unreadable(cell, "is not a number")
    whole = [
        [v for v in values if v is not None] for values in readings.values() if None not in values
    ]
    if not whole:
        odd = cells[readings["."].index(None)]
        raise Unreadable(odd, "has a decimal comma, and other cells have a decimal point")
    for cell, first, second in zip(cells, whole[0], whole[-1], strict=True):
        if first != second and not (point_is_usual and "," not in cell):
            raise Unreadable(cell, f"could be {first:g} or {second:g}; leave out thousands marks")
    return whole[0]


def _number(cell: str, mark: str) -> float | None:
    text = _DECORATION.sub("", cell).replace("\u2212", "-")
    text = re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", text)
    scale, text = (0.01, text[:-1]) if text.endswith("%") else (1, text)
    if _NUMBER[mark].fullmatch(text):
        with suppress(ValueError):
            value = float(text.replace("," if mark == "." else ".", "").replace(",", ".")) * scale
            return value if math.isfinite(value) else None
    return None


def read_times(cells: Sequence[str], day_first: bool | None = None) -> list[datetime]:
    day_first = _day_comes_first(cells) if day_first is None else day_first
    times = (_time(cell, day_first) for cell in cells)
    return [time if time.tzinfo else time.replace(tzinfo=UTC) for time in times]


def _day_comes_first(cells: Sequence[str]) -> bool:
    dates = [date for cell in cells if (date := _DAY_AND_MONTH.match(cell))]
    days = [date for date in dates if int(date[1]) > 12 or date[2] == "."]
    months = [date for date in dates if int(date[3]) > 12]
    if days and months:
        raise Unreadable(
            months[0].string, "has the month first, and other cells have the day first"
        )
    if not days and not months:
        for date in dates:
            if int(date[1]) != int(date[3]):
                reason = "could have the day or the month first; write dates as YYYY-MM-DD"
                raise Unreadable(date.string, reason)
    return bool(days)


@lru_cache(maxsize=1024)  # Tables repeat each other's days, and dateutil is slow.
def _time(cell: str, day_first: bool) -> datetime:
    try:
        if re.fullmatch(r"\d{5}([.,]\d+)?", cell):
            days = float(cell.replace(",", "."))
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(days * 86400))
        if stamp := re.fullmatch(r"(\d{10}|\d{13}|\d{16}|\d{19})(\.\d+)?", cell):
            return datetime.fromtimestamp(float(cell) / 10 ** (len(stamp[1]) - 10), UTC)
        with suppress(ValueError):
            return datetime.fromisoformat(cell)
        day_first = day_first and bool(_DAY_AND_MONTH.match(cell))
        with warnings.catch_warnings(action="error"):  # It only warns of a zone that it ignores.
            # It also fills in what is missing, which two different defaults bring to light.
            defaults = (datetime(2000, 1, 1), datetime(2004, 3, 3))
            first, second = (parser.parse(cell, default=d, dayfirst=day_first) for d in defaults)
        if first == second:
            return first
    except (ValueError, OverflowError, OSError, Warning):
        pass
    raise Unreadable(cell, "is not a date such as 2026-03-31 or 2026-03-31 14:05+01:00")
