"""Keeps secrets out of everything that is written or printed."""

import json
import os
import re
from typing import Any
from urllib.parse import quote, unquote

MASK = "[redacted]"
_SECRET_NAME = re.compile(
    r"(?i:(^|[_-]|api)key|token|secret|password|passwd|credentials?|authorization)$|[a-z]Key$"
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@|[?&](?:api[_-]?key|key|token)=([^&\s]+)")
# Local servers want some key, and their guides suggest these. Hiding them would hide plain words.
_PLACEHOLDERS = {"ollama", "unused", "lm-studio", "not-needed", "anything", "password", "secret"}
_SHORTEST = 6
_known: set[str] = set()


def keep_secret(value: str) -> None:
    """Mask this value from now on, in records, run files and messages."""
    value = value.strip()
    if len(value) >= _SHORTEST and value.lower() not in _PLACEHOLDERS:
        _known.update((value, json.dumps(value)[1:-1], quote(value, safe="")))


def learn_environment() -> None:
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name):
            keep_secret(value)
        _learn_urls(value)


def _learn_urls(text: str) -> None:
    for match in _URL_PASSWORD.finditer(text):
        keep_secret(match[1] or match[2])
        keep_secret(unquote(match[1] or match[2]))


def masked_options(node: Any, name: str = "") -> Any:
    """A copy of plugin options without their secrets, which are remembered for `redact`."""
    if name == "cases":  # A scenario's `key` or `password` is part of its story.
        return redact_all(node)
    if isinstance(node, dict):
        return {key: masked_options(value, key) for key, value in node.items()}
    if isinstance(node, list):
        return [masked_options(item) for item in node]
    if not isinstance(node, str) or not node:
        return node
    if _SECRET_NAME.search(name):
        keep_secret(re.sub(r"^(Bearer|Basic) ", "", node))
        return MASK
    _learn_urls(node)
    return redact(_URL_PASSWORD.sub(lambda m: m[0].replace(m[1] or m[2], MASK), node))


def holds_secret(text: str) -> bool:
    return any(secret in text for secret in tuple(_known))


def redact(text: str) -> str:
    for secret in sorted((s for s in tuple(_known) if s in text), key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text


def redact_all(node: Any) -> Any:
    """Redact every string in a JSON value."""
    if isinstance(node, dict):
        return {redact_all(key): redact_all(value) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [redact_all(item) for item in node]
    return redact(node) if isinstance(node, str) else node


def excerpt(text: str, limit: int) -> str:
    """Shorten text for the record. It is redacted first, so that no secret is cut in half."""
    if len(text) <= limit:
        return text
    return f"{redact(text)[:limit]} [cut from {len(text):,} characters]"
