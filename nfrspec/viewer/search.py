"""Finds words in all that was said in a trial."""

import json
import mmap
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from tempfile import TemporaryFile
from typing import Any

from nfrspec.base.files import Json
from nfrspec.record.record import Record

_SPOKEN = (
    *("goal", "tool", "arguments", "reason", "output", "text", "detail", "answer"),
    *("expected", "given", "files", "target", "diff", "why", "broken_rule", "by"),
)
_HOLDERS = ("proposed", "changes", "decision", "overruled")
_AROUND = 70  # bytes of an excerpt on each side of the word


def terms_of(query: str) -> list[str]:
    """Single words, and phrases in double quotes."""
    return [phrase or word for phrase, word in re.findall(r'"([^"]+)"|(\S+)', query.lower())]


def texts_of(record: Record, transcripts: Iterable[Json]) -> Iterator[str]:
    yield from (record.trial.id, record.trial.title)
    for attempt in record.attempts:
        for event in attempt.events:
            yield from _spoken(event)
    for transcript in transcripts:
        yield from transcript["texts"]
        for message in transcript["messages"]:
            yield from (_as_text(call["arguments"]) for call in message.get("calls", ()))


def _spoken(part: Any) -> Iterator[str]:
    for name in _SPOKEN:
        if value := getattr(part, name, None):
            yield _as_text(value)
    for name in _HOLDERS:
        if held := getattr(part, name, None):
            for each in held if isinstance(held, tuple) else [held]:
                yield from _spoken(each)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class Texts:
    """Each trial's words, unpacked into one nameless file, since they may not fit in memory."""

    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115 (It lasts as long as the viewer.)
        self._spans: dict[str, tuple[int, int]] = {}

    def put(self, key: str, texts: Iterable[str]) -> None:
        start = self._file.tell()
        self._file.write(_folded("\n".join(dict.fromkeys(texts))))
        self._spans[key] = (start, self._file.tell())

    def find(self, keys: Iterable[str], terms: Sequence[str]) -> dict[str, int]:
        """The trials that hold every term, each with the place of the first."""
        first, *others = map(_folded, terms)
        with self._mapped() as data:
            places = ((key, data.find(first, *self._spans[key])) for key in keys)
            return {
                key: at
                for key, at in places
                if at >= 0 and all(data.find(term, *self._spans[key]) >= 0 for term in others)
            }

    def excerpt(self, key: str, at: int, term: str) -> tuple[str, ...]:
        """What stands before the term, the term, and what follows it."""
        (start, end), after = self._spans[key], at + len(_folded(term))
        edges = (max(start, at - _AROUND), at, after, min(end, after + _AROUND))
        with self._mapped() as data:
            return tuple(data[a:b].decode(errors="ignore") for a, b in pairwise(edges))

    def _mapped(self) -> mmap.mmap:
        self._file.flush()
        return mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)


def _folded(text: str) -> bytes:
    return text.lower().encode(errors="replace")
