"""A span in no vendor's format, and the reading of the values that go into one."""

import json
import math
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Literal

from nfrspec.api import Json, Usage
from nfrspec.plugins.cells import Unreadable, read_numbers, read_times
from nfrspec.plugins.tables import spelling

Kind = Literal["model", "tool", "agent", "other"]
_NOTHING = (None, "", "null", "\\N")
_spelling = lru_cache(maxsize=4096)(spelling)


@dataclass(frozen=True)
class Requested:
    """A tool call that a model asked for."""

    name: str
    arguments: Any = None
    id: str = ""


@dataclass(slots=True)
class Span:
    trace: str
    id: str
    parent: str
    name: str
    start: float  # Unix time
    end: float | None
    kind: Kind = "other"
    failed: bool = False
    task: str = ""
    trace_name: str = ""
    # Of a model call
    model: str = ""
    usage: Usage = Usage()  # noqa: RUF009 (frozen)
    cost: float | None = None
    first_token: float | None = None
    requests: tuple[Requested, ...] = ()
    answered: frozenset[str] = frozenset()  # ids of the tool calls whose results its prompt holds
    # Of a tool call
    tool: str = ""
    arguments: Any = None
    output: str = ""
    dispatches: tuple[str, ...] = ()  # the tools that an untyped span was told to run

    @property
    def seconds(self) -> float | None:
        return (
            None if self.end is None or self.end < self.start else round(self.end - self.start, 6)
        )

    @property
    def detail(self) -> int:
        """How much it tells. Of two copies of a span, the fuller is kept."""
        told = (self.end, self.usage != Usage(), self.requests, self.arguments, self.output)
        return sum(map(bool, (*told, self.answered, self.dispatches, self.task, self.failed)))


@dataclass(frozen=True)
class Page:
    """A part of a longer reply. Paging by cursor gives no numbers."""

    number: int | None = None
    of: int | None = None


@dataclass
class Batch:
    """What one file or reply holds."""

    spans: list[Span] = field(default_factory=list)
    verdicts: list[tuple[str, bool]] = field(default_factory=list)  # by trace id
    page: Page | None = None


class Fields:
    """An object's values under any spelling of their keys: `startTime`, `start_time`."""

    def __init__(self, row: Json) -> None:
        self._keys = {_spelling(key) for key in row}
        # pandas writes NaN, which differs from itself, for an empty cell.
        self._values = {_spelling(k): v for k, v in row.items() if v not in _NOTHING and v == v}

    def has(self, *names: str) -> bool:
        return not self._keys.isdisjoint(names)

    def get(self, *names: str) -> Any:
        """The first of these that has a value. Names are in lower case, without separators."""
        for name in names:
            if name in self._values:
                return self._values[name]
        return None

    def text(self, *names: str) -> str:
        value = self.get(*names)
        return "" if value is None else str(value).strip()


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
