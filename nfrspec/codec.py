"""Turns events into lines of JSON and back."""

import dataclasses
import json
import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, get_args

from nfrspec.files import Json
from nfrspec.record import Access, Change, Decision, Event, Missing, Trial, Usage
from nfrspec.secrets import holds_secret, redact_all

_KINDS: dict[str, type] = {kind.__name__: kind for kind in (Trial, *get_args(Event))}
# Fields that hold one of a fixed set of words, which redaction must not damage.
_FIXED = ("outcome", "status", "kind", "evidence", "operation", "verdict", "before", "after")
_NAMES = ("agent", "scenario", "condition")  # which are also in the trial's id
_FREE_FORM = ("arguments", "files")  # whose keys are not ours either


def encode(trial_id: str, attempt: int, event: Event | Trial) -> str:
    """One line of `records.jsonl`, without secrets. Fields at their default are left out."""
    head = {"trial": trial_id, "attempt": attempt, "event": type(event).__name__}
    body = _fields(event)
    line = _ENCODER.encode(head | body)
    if holds_secret(line):
        line = _ENCODER.encode(head | _redacted(json.loads(_ENCODER.encode(body))))
    return line + "\n"


def _redacted(node: Any, key: str = "") -> Any:
    if isinstance(node, dict) and key not in _FREE_FORM:
        return {name: _redacted(value, name) for name, value in node.items()}
    if isinstance(node, list) and key not in _FREE_FORM:
        return [_redacted(item) for item in node]
    return node if key in _FIXED or key in _NAMES else redact_all(node)


def decode(entry: Json) -> Event | Trial:
    kind = _KINDS[entry["event"]]
    event: Event | Trial = _build(kind, entry)
    return event


@cache
def _defaults(kind: type) -> Json:
    fields = dataclasses.fields(kind)
    return {field.name: {} if field.default_factory is dict else field.default for field in fields}


def _fields(value: Any) -> Json:
    defaults = _defaults(value.__class__)
    return {name: v for name, default in defaults.items() if (v := getattr(value, name)) != default}


def _as_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return _fields(value)
    return dict(value) if isinstance(value, Mapping) else str(value)


_ENCODER = json.JSONEncoder(separators=(",", ":"), default=_as_json, skipkeys=True)


def _build(kind: type, entry: Json) -> Any:
    known = _defaults(kind)
    return kind(**{k: _NESTED[k](v) if k in _NESTED else v for k, v in entry.items() if k in known})


def _changes(entries: list[Json]) -> tuple[Change, ...]:
    return tuple(_build(Change, entry) for entry in entries)


def _value(stored: Any) -> Any:
    if isinstance(stored, dict):
        return _build(Missing, stored)
    return Missing("not a number") if math.isnan(stored) else stored


_NESTED: dict[str, Callable[[Any], Any]] = {
    "access": lambda entry: _build(Access, entry),
    "decision": lambda entry: _build(Decision, entry),
    "usage": lambda entry: _build(Usage, entry),
    "proposed": _changes,
    "changes": _changes,
    "dependents": tuple,
    "simulated": tuple,
    "values": lambda values: {name: _value(stored) for name, stored in values.items()},
}
