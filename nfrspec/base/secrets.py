"""Keeps secrets out of everything that is written or printed."""

import json
import os
import re
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

MASK = "[redacted]"
SECRET_WORDS = (
    r"pass(?:wor)?d|passphrase|secret|token|credentials?|authorization|cookie"
    r"|(?:api|access|secret|private)[_-]?key"
)
_SECRET_NAME = re.compile(
    rf"(?:{SECRET_WORDS})$|(?:^|[_-])(?:(?:{SECRET_WORDS})[_-]|(?:pass|pat|auth)$)|^(?-i:Pwd|pwd)$",
    re.IGNORECASE,
)
_SOME_KEY = re.compile(r"(?i:(^|[_-])key)$|[a-z]Key$")  # which may as well be a key to sort by
_NOT_THE_SECRET = re.compile(r"[_-](file|path|dir|url|name|type|env|id)$", re.IGNORECASE)
_URL_SECRET = re.compile(
    rf"://[^/\s:@]*:([^/\s]+)@|[?&][\w-]*(?:key|sig|signature|{SECRET_WORDS})=([^&\s]+)", re.I
)
_SETTING = re.compile(r"""\b([\w-]{1,60})["']? ?[:=] ?["']?([^\s"';&,]+)""")
_RANDOM_LINE = re.compile(r"(?=.*\d)[\w+/=-]{16,}")
# A weak password may also be the name of a tool, a namespace or a metric.
_WORDLIKE = re.compile(r"(?=.{,19}$)[A-Za-z]+([_-][A-Za-z]+)?")
# Local servers want some key, and their guides suggest these. Hiding them would hide plain words.
_PLACEHOLDERS = {"ollama", "unused", "lm-studio", "not-needed", "anything", "password", "secret"}
_SHORTEST = 6


@dataclass(frozen=True)
class Masker:
    """Hides the secrets that a plugin knows by their shape, wherever they appear.

    `mask` gets each text that holds `mark`, and each mapping, and returns it without them.
    """

    name: str
    mark: str
    mask: Callable[[Any], Any]


_known: set[str] = set()
maskers: dict[str, Masker] = {}


def keep_secret(value: str) -> None:
    """Mask this value from now on, in records, run files and messages."""
    value = value.strip()
    if len(value) >= _SHORTEST and value.lower() not in _PLACEHOLDERS:
        _known.update((value, json.dumps(value)[1:-1], quote(value, safe="")))
        _known.add(b64encode(value.encode(errors="replace")).decode())


def keep_with_parts(value: str) -> None:
    """A program repeats one line of a key, or the password of a connection string."""
    lines = (line for line in value.splitlines() if _RANDOM_LINE.fullmatch(line.strip()))
    named = (part for name, part in _SETTING.findall(value) if names_secret(name))
    for secret in (value, *lines, *named):
        keep_secret(secret)


def names_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name) or _SOME_KEY.search(name)) and not (
        _NOT_THE_SECRET.search(name)
    )


def learn_environment() -> None:
    """Plugins and their libraries may read a key that the spec never names."""
    for name, value in os.environ.items():
        if names_secret(name) and (_SECRET_NAME.search(name) or not _WORDLIKE.fullmatch(value)):
            keep_with_parts(value)
        without_url_secrets(value)


def without_url_secrets(text: str) -> str:
    """Mask the passwords and keys in addresses, here and from now on."""

    def mask(match: re.Match[str]) -> str:
        if "${" in (secret := match[1] or match[2]):
            return match[0]
        keep_secret(secret)
        keep_secret(unquote(secret))
        return match[0].replace(secret, MASK)

    return _URL_SECRET.sub(mask, text)


def holds_secret(text: str) -> bool:
    return any(secret in text for secret in (*_known, *(m.mark for m in maskers.values())))


def redact(text: str) -> str:
    """For free text."""
    for masker in maskers.values():
        text = masker.mask(text) if masker.mark in text else text
    return _without([secret for secret in tuple(_known) if secret in text], text)


def redact_name(text: str) -> str:
    """For text that is read back, where a secret that looks like a word is taken for that word."""
    return _without([s for s in tuple(_known) if s in text and not _WORDLIKE.fullmatch(s)], text)


def _without(secrets: list[str], text: str) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text


def masked_by_shape(mapping: dict[str, Any]) -> dict[str, Any]:
    for masker in maskers.values():
        mapping = masker.mask(mapping)
    return mapping


def redact_all(node: Any) -> Any:
    """Redact every text in a JSON value."""
    if isinstance(node, dict):
        return {redact_name(str(k)): redact_all(v) for k, v in masked_by_shape(node).items()}
    if isinstance(node, list | tuple):
        return [redact_all(item) for item in node]
    return redact(node) if isinstance(node, str) else node


def excerpt(text: str, limit: int) -> str:
    """Shorten text for the record. It is redacted first, so that no secret is cut in half."""
    if len(text) <= limit:
        return text
    return f"{redact(text)[:limit]} [cut from {len(text):,} characters]"
