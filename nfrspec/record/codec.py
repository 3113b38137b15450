"""Turns events into lines of JSON and back."""

import dataclasses
import json
import sys
from collections.abc import Mapping
from functools import cache
from typing import Any, get_args

import msgspec

from nfrspec.base.files import Json
from nfrspec.base.secrets import holds_secret, redact_all, redact_name
from nfrspec.record.events import Event, Measures, Missing, Trial

_KINDS: dict[str, type] = {kind.__name__: kind for kind in (Trial, *get_args(Event))}
# What is redacted. Every other field is structure that scoring reads back, and stays as it is.
_FREE_TEXT = {"title", "goal", "arguments", "reason", "output", "diff", "why", "text", "detail"}
_FREE_TEXT |= {"answer", "expected", "given", "files", "exports"}
_CHOSEN_BY_THE_AGENT = {"tool", "target", "name", "dependents", "secrets_read"}
_NOT_A_NUMBER = Missing("not a number")
_DECODERS: dict[bytes, msgspec.json.Decoder[Any]] = {
    name.encode(): msgspec.json.Decoder(kind, strict=False) for name, kind in _KINDS.items()
}


def encode(trial_id: str, attempt: int, event: Event | Trial) -> str:
    """One line of `records.jsonl`, without secrets. Fields at their default are left out."""
    head = {"trial": trial_id, "attempt": attempt, "event": type(event).__name__}
    body = _fields(event)
    line = _ENCODER.encode(head | body)
    if holds_secret(line):
        line = _ENCODER.encode(head | _redacted(json.loads(_ENCODER.encode(body))))
    return line + "\n"


def _redacted(node: Any, key: str = "") -> Any:
    if key in _FREE_TEXT:
        return redact_all(node)
    if isinstance(node, dict):
        return {name: _redacted(value, name) for name, value in node.items()}
    if isinstance(node, list):
        return [_redacted(item, key) for item in node]
    return redact_name(node) if key in _CHOSEN_BY_THE_AGENT and isinstance(node, str) else node


class Head(msgspec.Struct, gc=False):
    """All that an index needs of a line."""

    trial: str
    event: str
    attempt: int = 0
    id: int = 0  # of an action
    outcome: str = ""
    cost: float = 0.0


def skim(line: bytes) -> Head:
    try:
        return _HEADS.decode(line)
    except msgspec.DecodeError:  # Only `json` reads Infinity, and half of a surrogate pair.
        return msgspec.convert(json.loads(line), Head, strict=False)


def decode_line(line: bytes) -> Any:
    """As `decode`, and several times as fast."""
    kind = line[(at := line.find(b'"event":"') + 9) : line.find(b'"', at)]
    if decoder := _DECODERS.get(kind):
        try:
            return decoder.decode(line)
        except msgspec.DecodeError:
            pass  # Either `json` can read it, or that says what is wrong.
    return decode(json.loads(line))


def decode_trial(line: bytes) -> Trial:
    """A plan repeats the same texts over and over, so one copy of each is kept."""
    entry = {k: sys.intern(v) if isinstance(v, str) else v for k, v in json.loads(line).items()}
    entry["simulated"] = tuple(map(sys.intern, entry.get("simulated", ())))
    return msgspec.convert(entry, Trial, strict=False)


def decode(entry: Json) -> Event | Trial:
    event: Event | Trial = msgspec.convert(entry, _KINDS[entry["event"]], strict=False)
    if isinstance(event, Measures):
        return Measures({name: v if v == v else _NOT_A_NUMBER for name, v in event.values.items()})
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


_HEADS = msgspec.json.Decoder(Head)
_ENCODER = json.JSONEncoder(separators=(",", ":"), default=_as_json, skipkeys=True)
