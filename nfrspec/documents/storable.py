"""A spec as a run's folder may hold it: with references in place of its secrets.

What comes from a variable is a secret, unless it goes to a place that is shown anyway. What is
typed in the spec is one if its place is named like a secret's.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nfrspec.base.files import Json
from nfrspec.base.secrets import (
    MASK,
    keep_secret,
    keep_with_parts,
    masked_by_shape,
    names_secret,
    redact,
    redact_name,
    without_url_secrets,
)
from nfrspec.documents.parse import origin_of

_OPTIONS = {"scenarios", "backends", "agents", "operator", "executor", "telemetry"}
_LABELS = {"use", "id", "name", "title", "version", "agent", "backend", "toolset", "style"}
_LABELS |= {"model", "family", "size", "from", "path", "only", "context", "namespace"}
_PASSED_ON = {"env", "headers", "command", "cleanup", "extra_body"}
_PLAIN_HEADER = re.compile(r"accept|content-type|user-agent|.*(version|beta|title|referer)", re.I)
_ADDRESS = re.compile(r"[a-z][a-z\d+]*://(?:(?P<user>[^/\s]*)@)?(?P<host>[^/?\s]*)(?P<rest>\S*)")
_OPAQUE = re.compile(r"(?<==)[^&]{12,}|(?=[\w-]*\d)[\w-]{16,}")  # in an address's path or query
_SCHEME = re.compile(r"^(Bearer|Basic|Token) ")
# One word of a command: TOKEN=x, or a header for curl
_SETTING = re.compile(r"([\w-]+)(=|: )((?:Bearer |Basic |Token )?[^\s$]+)")

Place = tuple[str | int, ...]


@dataclass(frozen=True)
class _Text:
    place: Place
    value: str
    variables: dict[str, str]  # those that went into it
    flag: str  # the word before it, in a list

    @property
    def key(self) -> str:
        return next((step for step in reversed(self.place) if isinstance(step, str)), "")

    @property
    def named_secret(self) -> bool:
        if "cases" in self.place:  # A scenario's `key` or `password` is part of its story.
            return False
        in_header = self.place[-2:-1] == ("headers",) and not _PLAIN_HEADER.fullmatch(self.key)
        return in_header or names_secret(self.key) or names_secret(self.flag)

    def shows(self, variable: str) -> bool:
        value = self.variables[variable]
        if self.named_secret or names_secret(variable):
            return False
        if self.place[0] not in _OPTIONS or os.path.exists(value):  # noqa: PTH110 (never raises)
            return True
        if _PASSED_ON.intersection(self.place):
            return False
        address = _ADDRESS.fullmatch(self.value)
        return self.key in _LABELS or bool(address and (value in address["host"] or "://" in value))


@dataclass(frozen=True)
class Storable:
    document: Json
    # By place: enough to notice that a variable has changed, and too little to guess it from.
    fingerprints: dict[str, str]


def storable(document: Json) -> Storable:
    """Also learns the spec's secrets, so that no message or record repeats one."""
    texts = list(_texts(document, ()))
    shown = {name for text in texts for name in text.variables if text.shows(name)}
    kept = {text.place: _with_references(text, shown) for text in texts}
    fingerprints = {
        ".".join(map(str, text.place)): hashlib.sha256(text.value.encode()).hexdigest()[:3]
        for text in texts
        # A key may be replaced between two sittings of a run.
        if text.variables.keys() - shown
        and not (text.named_secret or any(map(names_secret, text.variables)))
    }
    return Storable(_rebuilt(document, (), kept), fingerprints)


def _texts(node: Any, place: Place) -> Iterator[_Text]:
    for key, value in _items(node):
        if isinstance(value, str):
            origin = origin_of(node, key)
            variables = {name: os.environ[name] for name in (origin.variables if origin else ())}
            before = str(node[key - 1]) if isinstance(key, int) and key else ""
            flag = before if before.startswith("--") and "=" not in before else ""
            yield _Text((*place, key), value, variables, flag)
        yield from _texts(value, (*place, key))


def _items(node: Any) -> list[tuple[Any, Any]]:
    if isinstance(node, dict):
        return list(node.items())
    return list(enumerate(node)) if isinstance(node, list) else []


def _with_references(text: _Text, shown: set[str]) -> str:
    stored = text.value
    for name, value in sorted(text.variables.items(), key=lambda item: -len(item[1])):
        without_url_secrets(value)
        if address := _ADDRESS.fullmatch(value):
            for part in (address["user"] or "", *_OPAQUE.findall(address["rest"])):
                keep_secret(part)
        if name not in shown:
            keep_with_parts(_SCHEME.sub("", value))
            stored = stored.replace(value, f"${{{name}}}")
    flag, equals, typed = stored.partition("=") if stored.startswith("--") else ("", "", stored)
    if text.key in _PASSED_ON and not text.named_secret and (word := _SETTING.fullmatch(stored)):
        flag, equals, typed = word.groups()
    if (text.named_secret or names_secret(flag)) and typed and "${" not in typed:
        keep_secret(_SCHEME.sub("", typed))
        return flag + equals + MASK
    return without_url_secrets(stored)


def _rebuilt(node: Any, place: Place, kept: dict[Place, str]) -> Any:
    if isinstance(node, str):
        return (redact if "cases" in place else redact_name)(kept[place])
    rebuilt = {key: _rebuilt(value, (*place, key), kept) for key, value in _items(node)}
    if isinstance(node, dict):
        return masked_by_shape(rebuilt)
    return list(rebuilt.values()) if isinstance(node, list) else node


def as_stored_now(stored: Any, resolved: Any, present: Any) -> Any:
    """An earlier stored spec, with the present spelling of each text that is still the same.

    What is masked depends on the release and on the environment, and must not bar resuming.
    """
    if isinstance(stored, str) and isinstance(resolved, str):
        pattern = ".+".join(map(re.escape, stored.split(MASK)))
        return present if re.fullmatch(pattern, resolved, re.DOTALL) else stored
    now, theirs = dict(_items(present)), dict(_items(resolved))
    aligned = {k: as_stored_now(v, theirs.get(k), now.get(k, v)) for k, v in _items(stored)}
    if isinstance(stored, dict):
        return aligned
    return list(aligned.values()) if isinstance(stored, list) else stored
