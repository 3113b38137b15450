"""Turns events into lines of JSON and back."""

import dataclasses
import json
import math
import re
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
_HEAD = re.compile(
    rb'\{"trial":"([^"\\]+)","attempt":(\d+),"event":"(Action(?=","id")|Wait|Ready)"(?:,"id":(\d+))?'
)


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


def parse(line: bytes) -> Json:
    entry: Json = _DECODER.decode(line.decode())
    return entry


def skim(line: bytes) -> Json:
    """All that an index needs of a line. Most lines have that in their first few keys."""
    if head := _HEAD.match(line):
        trial, attempt, kind, number = head.groups(b"0")
        return {
            "trial": trial.decode(),
            "attempt": int(attempt),
            "event": kind.decode(),
            "id": int(number),
        }
    return parse(line)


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


_DECODER = json.JSONDecoder()
_ENCODER = json.JSONEncoder(separators=(",", ":"), default=_as_json, skipkeys=True)


def _build(kind: type, entry: Json) -> Any:
    """Fill the object in directly: a frozen class's own constructor takes three times as long."""
    built: Any = object.__new__(kind)
    fields = vars(built)
    fields.update(_defaults(kind))
    for name in entry.keys() & fields.keys():
        fields[name] = _NESTED[name](entry[name]) if name in _NESTED else entry[name]
    if absent := _required(kind) - entry.keys():
        raise KeyError(*absent)
    return built


@cache
def _required(kind: type) -> set[str]:
    return {name for name, default in _defaults(kind).items() if default is dataclasses.MISSING}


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
