"""Reads a column's numbers, times and flags. What could mean two things is refused."""

import math
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache, partial
from zoneinfo import ZoneInfo

from dateutil import parser

_PLACEHOLDERS = {"", "null", "none", "nil", "nan", "nat", "undefined", "n/a", "na", "n.a.", "#n/a"}
_PLACEHOLDERS |= {"<na>", "(none)", "(null)", "(blank)", "(empty)", "\\n", "[]"}
_PLACEHOLDERS |= {"n.a", "n/a.", "not applicable", "k.a.", "{}"}
_UNKNOWN = re.compile(r"\?+|unknown|unclear|not known|tb[acd]|pending|#[a-z/0]+[!?]", re.I)
_YES = "true yes y 1 1.0 1,0 x t wahr ja vrai oui sí si verdadero sim ✓ ✔ ✅ ☑ √"
_NO = "false no n 0 0.0 0,0 f falsch nein faux non falso não ✗ ✘ ✖ ✕ \xd7 ❌ ☐"
_FLAGS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)
_SIGNS = {"$": "USD CAD AUD NZD SGD HKD MXN", "€": "EUR", "£": "GBP", "¥": "JPY CNY", "₹": "INR"}
_SIGNS |= {"US$": "USD", "CA$": "CAD", "C$": "CAD", "AU$": "AUD", "A$": "AUD", "NZ$": "NZD"}
_SIGNS |= {"HK$": "HKD", "S$": "SGD", "MX$": "MXN", "R$": "BRL", "\uffe5": "JPY CNY", "₩": "KRW"}
_SIGNS |= {"kr": "SEK NOK DKK", "zł": "PLN", "₺": "TRY", "₪": "ILS", "CHF": "CHF", "ZAR": "ZAR"}
_MARKS = "|".join(map(re.escape, [*_SIGNS, *" ".join(_SIGNS.values()).split()]))
CURRENCY = re.compile(rf"(?<![A-Za-z])(?:{_MARKS})(?![A-Za-z])")
# A space or an apostrophe between two digits must be a thousands mark.
_DECORATION = re.compile(rf"(?<!\d)\s+|\s+(?!\d)|[\s'\u2019](?=\d{{3}}(?!\d))|{CURRENCY.pattern}")
_GROUPED = r"[-+]?(\d*|\d{{1,3}}({group}\d{{2,3}})*{group}\d{{3}})({mark}\d*)?([eE][-+]?\d+)?"
_NUMBER = {
    ".": re.compile(_GROUPED.format(group=",(?<!^0,)", mark=r"\.")),
    ",": re.compile(_GROUPED.format(group=r"\.(?<!^0\.)", mark=",")),
}
_DAY_AND_MONTH = re.compile(r"(?<![\d/.:-])(\d{1,2})([/.-])(\d{1,2})\2\d{2,4}\b")
_SHORT_YEAR = re.compile(r"(?<![\d/.:-])(\d\d)([/.-])(\d\d)\2(\d\d)\b")
_DOTTED_CLOCK = re.compile(r"(?<=\d[ T])(\d\d?)\.(\d\d)(?:\.(\d\d))?(?![\d.])")
# dateutil reads "GMT+2" as POSIX does, two hours behind. People and JavaScript mean two ahead.
_AHEAD_OF_UTC = re.compile(
    r"\(?(?<![a-z/])(?:GMT|UTC?|Z) ?([+-])(\d{1,2})(?::?(\d\d))?(?![\d.])(?:\).*| \(.*\))?", re.I
)
_NAME_AND_OFFSET = re.compile(r":\d\d ?(?:[AP]M )?(?![AP]M)[A-Z]+[+-]\d")
_NAME_AFTER_OFFSET = re.compile(r"(?<= [+-]\d{4}) [A-Z]{3,5}$")  # as Go prints a time
_PLACE = re.compile(r"(.*?) ?[\[(]?([A-Z][A-Za-z]+/[A-Z][\w/+-]+)[\])]?")
_ZONES = {"CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "WET": 0, "WEST": 1, "MEZ": 1, "MESZ": 2}
_ZONES |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "JST": 9}
_OFFSETS = {name: hours * 3600 for name, hours in _ZONES.items()}
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_UNCLEAR_ZONE = "has an unclear time zone; write its offset, as +01:00"
NO_ZONE = timezone(timedelta(0), "no zone")  # It is taken as UTC.


class Unreadable(ValueError):
    def __init__(self, cell: str, reason: str) -> None:
        self.cell, self.reason = cell, reason


def is_empty(cell: str) -> bool:
    return cell.casefold() in _PLACEHOLDERS or not cell.strip("-\u2013\u2014")


def is_unknown(cell: str) -> bool:
    """Unlike a placeholder, it must not be taken for "no" or for nothing spent."""
    return bool(_UNKNOWN.fullmatch(cell))


def read_flags(cells: Sequence[str]) -> list[bool]:
    words = [cell.casefold().removesuffix("\ufe0f") for cell in cells]  # It draws a mark in colour.
    for cell, word in zip(cells, words, strict=True):
        if word not in _FLAGS:
            raise Unreadable(cell, "is neither yes nor no")
    if "x" in words and any(_FLAGS[word] for word in set(words) - {"x"}):
        cross = cells[words.index("x")]
        raise Unreadable(cross, "could be yes or no, since other cells say yes in another way")
    return [_FLAGS[word] for word in words]


def read_counts(cells: Sequence[str]) -> list[float]:
    grouped = re.compile(r"[1-9]\d{0,2}(([.,])\d{3})(\2\d{3})*")
    counts = read_numbers([re.sub("[.,]", "", c) if grouped.fullmatch(c) else c for c in cells])
    for cell, count in zip(cells, counts, strict=True):
        if count % 1:
            raise Unreadable(cell, "is not a whole number")
    return counts


def same_currency(one: str, other: str) -> bool:
    """Each is a code or a sign, and a sign may stand for several currencies."""
    return not set(_SIGNS.get(one, one).split()).isdisjoint(_SIGNS.get(other, other).split())


def _check_one_currency(cells: Sequence[str]) -> None:
    seen: dict[str, None] = {}
    for cell in cells:
        for mark in CURRENCY.findall(cell):
            if other := next((known for known in seen if not same_currency(known, mark)), None):
                raise Unreadable(cell, f"is in {mark}, and other cells are in {other}")
            seen[mark] = None


def read_numbers(cells: Sequence[str], point_is_usual: bool = True) -> list[float]:
    """One decimal mark holds for the whole column, so its clear cells settle the unclear ones."""
    _check_one_currency(cells)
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
    if text == "-":  # An accountant's zero, as in "$ -"
        return 0.0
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
    return [time if time.tzinfo else time.replace(tzinfo=NO_ZONE) for time in times]


def _check_year_comes_last(cells: Sequence[str]) -> None:
    """26-03-14 may be in 2026 or in 2014. The reading that spans fewer years is the likelier."""
    dates = [_SHORT_YEAR.search(cell) for cell in cells if _DAY_AND_MONTH.search(cell)]
    short = [date for date in dates if date and int(date[3]) <= 12 and 0 < int(date[4]) <= 31]
    if short and len(short) == len(dates):
        first, last = ([int(date[part]) for date in short] for part in (1, 4))
        doubt = (max(last) - min(last)) - (max(first) - min(first))
        if doubt > 0 or (doubt == 0 and short[0][2] == "-"):
            reason = "could have the year first or last; write dates as YYYY-MM-DD"
            raise Unreadable(short[0].string, reason)


def _day_comes_first(cells: Sequence[str]) -> bool:
    _check_year_comes_last(cells)
    dates = [date for cell in cells if (date := _DAY_AND_MONTH.search(cell))]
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
    if re.match(r"\d\d? \d\d? \d|\d{6}\b", cell):
        raise Unreadable(cell, "could have its parts in any order; write dates as YYYY-MM-DD")
    text = _DOTTED_CLOCK.sub(lambda m: ":".join(filter(None, m.groups())), cell)
    text = _NAME_AFTER_OFFSET.sub("", text.replace("\u2212", "-").replace(" @ ", " "))
    text = _AHEAD_OF_UTC.sub(lambda m: f" {m[1]}{int(m[2]):02}:{m[3] or '00'}", text)
    if _NAME_AND_OFFSET.search(text):
        raise Unreadable(cell, _UNCLEAR_ZONE)
    try:
        if re.fullmatch(r"\d{5}([.,]\d+)?", cell):
            days = float(cell.replace(",", "."))
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(days * 86400))
        if stamp := re.fullmatch(r"(\d{10}|\d{13}|\d{16}|\d{19})(\.\d+)?", cell):
            return datetime.fromtimestamp(float(cell) / 10 ** (len(stamp[1]) - 10), UTC)
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        if place := _PLACE.fullmatch(cell):
            time = _time(place[1], day_first)
            return time if time.tzinfo else time.replace(tzinfo=ZoneInfo(place[2]))
        day_first = day_first and bool(_DAY_AND_MONTH.search(cell))
        with warnings.catch_warnings(action="error"):  # It only warns of a zone that it ignores.
            # It also fills in what is missing, which two different defaults bring to light.
            defaults = (datetime(2000, 1, 1), datetime(2004, 3, 3))
            read = partial(parser.parse, text, dayfirst=day_first, tzinfos=_OFFSETS)
            first, second = (read(default=default) for default in defaults)
        if first == second:
            return first
    except (ValueError, OverflowError, OSError, LookupError):
        pass
    except Warning:
        raise Unreadable(cell, _UNCLEAR_ZONE) from None
    raise Unreadable(cell, "is not a date such as 2026-03-31 or 2026-03-31 14:05+01:00")
