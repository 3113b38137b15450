"""Glob patterns, as specs and rubrics write them."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def matches(value: str, patterns: str | Iterable[str]) -> bool:
    """Whether a name fits one of the glob patterns, in any letter case."""
    if isinstance(patterns, str):
        return patterns == "*" or fnmatchcase(value.lower(), patterns.lower())
    return any(matches(value, pattern) for pattern in patterns)
