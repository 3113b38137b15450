"""Reads the values of a row, however an export spells and wraps them."""

import json
import math
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from nfrspec.api import Json
from nfrspec.plugins.support.tables.read import as_text, spelling
from nfrspec.plugins.support.tables.values import Unreadable, read_numbers, read_times

_NOTHING = (None, "", "null", "\\N", "n/a", "N/A")
_spelling = lru_cache(maxsize=4096)(spelling)


class Fields:
    """An object's values under any spelling of their keys: `startTime`, `start_time`."""

    def __init__(self, row: Json) -> None:
        self._keys = {_spelling(key) for key in row}
        # pandas writes NaN, which differs from itself, for an empty cell.
        filled = {k: v for k, v in row.items() if v not in _NOTHING and v == v}
        self._values = {_spelling(key): value for key, value in filled.items()}
        self._dotted = [(*key.split(".", 1), value) for key, value in filled.items() if "." in key]

    def has(self, *names: str) -> bool:
        return not self._keys.isdisjoint(names)

    def get(self, *names: str) -> Any:
        """The first of these that has a value. Names are in lower case, without separators."""
        for name in names:
            if name in self._values:
                return self._values[name]
        return None

    def text(self, *names: str) -> str:
        return as_text(self.get(*names))

    def parts(self, name: str) -> Json:
        """What a table holds in the columns `name.*`."""
        return {key: value for group, key, value in self._dotted if _spelling(group) == name}

    def group(self, name: str) -> Json:
        """An object, whether it stands whole or in columns."""
        return mapping(self.get(name)) | self.parts(name)


def decoded(value: Any) -> Any:
    """Exports often hold JSON inside a string, and sometimes twice over."""
    for _ in range(2):
        if isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
            with suppress(ValueError):
                value = json.loads(value)
    return value


def mapping(value: Any) -> Json:
    value = decoded(value)
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[Json]:
    value = decoded(value)
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]


def flattened(tree: Json, prefix: str = "") -> Json:
    """Nested objects as one, with dotted keys."""
    flat: Json = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def amount(value: Any) -> float | None:
    """A count, a price or a length of time, which may be quoted."""
    if value in _NOTHING:
        return None
    number = value if isinstance(value, int | float) else read_numbers([str(value)])[0]
    if not math.isfinite(number) or number < 0:
        raise Unreadable(str(value), "is negative or not a number")
    return number


def required(start: float | None) -> float:
    if start is None:
        raise Unreadable("", "has no start time")
    return start


def moment(value: Any) -> float | None:
    """Unix time, from a date or from a count of seconds, milli-, micro- or nanoseconds."""
    if value is None:
        return None
    text = str(value).strip('" ')
    if "-" in text:
        with suppress(ValueError):
            value = datetime.fromisoformat(text)
    time: datetime = value if isinstance(value, datetime) else read_times([text])[0]
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
