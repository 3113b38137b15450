"""A tool's answer is bounded, and says what was cut."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from nfrspec.api import Json
from nfrspec.plugins.domains.sre.entities import Entity

MAX_CHARACTERS = 8000
_VERBATIM = ("manifest", "from", "to", "value")


class Answer(NamedTuple):
    rows: Sequence[Json]
    total: int = 0  # how many rows there are, if these are only some
    notes: Sequence[str] = ()
    keeps_end: bool = False  # if they must be cut, as the latest come last


def bounded(answer: Answer, limit: int) -> Json:
    shown, room, notes = list[Json](), MAX_CHARACTERS, [*answer.notes]
    step, end = (-1, "last") if answer.keeps_end else (1, "first")
    for row in map(_plain, answer.rows[::step][:limit]):
        if not shown and len(json.dumps(row)) > room:
            row = _shortened(row, room)
            notes.append("long values are cut, where they end in [cut]")
        if (room := room - len(json.dumps(row)) - 2) < 0 and shown:
            break
        shown.append(row)
    if len(shown) < (total := max(answer.total, len(answer.rows))):
        why = f", as an answer holds {MAX_CHARACTERS} characters" * (room < 0)
        notes.append(f"cut to the {end} {len(shown)} of {total} results{why}; narrow the question")
    if not shown and not notes:
        notes.append("nothing matches")
    return {"results": shown[::step]} | ({"notes": notes} if notes else {})


def _plain(value: Any) -> Any:
    """As JSON, without the empty cells of a row."""
    if isinstance(value, Entity | datetime):
        return str(value) if isinstance(value, Entity) else f"{value:%Y-%m-%dT%H:%M:%S}"
    if isinstance(value, dict):
        return {
            key: item if key in _VERBATIM else _plain(item)
            for key, item in value.items()
            if item is not None and (key in _VERBATIM or item not in ("", []))
        }
    return list(map(_plain, value)) if isinstance(value, list) else value


def _shortened(row: Json, room: int) -> Json:
    """Cut the longest value until the row fits."""
    row = dict(row)
    while len(json.dumps(row)) > room:
        key = max(row, key=lambda key: len(json.dumps(row[key])))
        text = row[key] if isinstance(row[key], str) else json.dumps(row[key])
        row[key] = text[: min(len(text) * 3 // 4 - 6, room)] + "[cut]"
    return row
