"""Reads and merges nested JSON."""

from collections.abc import Iterator
from typing import Any, TypeVar

T = TypeVar("T")


def dig(node: Any, *keys: str) -> Any:
    """The value under these keys, or None."""
    for key in keys:
        node = node.get(key) if isinstance(node, dict) else None
    return node


def walk(node: Any, kind: type[T]) -> Iterator[T]:
    """Every value of this type, at any depth, parents first."""
    waiting = [node]
    while waiting:
        if isinstance(node := waiting.pop(), kind):
            yield node
        if isinstance(node, dict):
            waiting += reversed(node.values())
        elif isinstance(node, list):
            waiting += reversed(node)


def merged(base: Any, patch: Any, keep_nulls: bool = False) -> Any:
    """A JSON merge patch (RFC 7386), in which null removes a key unless `keep_nulls`."""
    if not isinstance(patch, dict):
        return patch
    base = base if isinstance(base, dict) else {}
    whole = base | {key: merged(base.get(key), value, keep_nulls) for key, value in patch.items()}
    return {k: value for k, value in whole.items() if keep_nulls or patch.get(k, True) is not None}
