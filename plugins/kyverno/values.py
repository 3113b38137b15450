"""The kinds of value that Kyverno finds in text: wildcards, numbers, durations, versions."""

import json
import operator
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from fractions import Fraction
from typing import Any

from nfrspec.plugins.kubernetes.model.quantities import DIGITS, quantity
from nfrspec.plugins.kyverno.budget import spend, spend_on_text

# Longer signs come first, so that a search by prefix finds them.
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "!=": operator.ne,
    "==": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
    "!": operator.ne,
    "=": operator.eq,
    "": operator.eq,
}
_SECONDS = {"h": Fraction(3600), "m": Fraction(60), "s": Fraction(1), "ms": Fraction(1, 10**3)}
_SECONDS |= {"us": Fraction(1, 10**6), "µs": Fraction(1, 10**6), "ns": Fraction(1, 10**9)}
_SPAN = re.compile(rf"({DIGITS})(ns|us|µs|ms|s|m|h)")
_DURATION = re.compile(rf"[+-]?(?:0|(?:{_SPAN.pattern}){{1,20}})")
_VERSION = re.compile(r"(\d{1,20})\.(\d{1,20})\.(\d{1,20})(?:-([\w.-]{1,99}))?(?:\+[\w.-]+)?", re.A)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def text(value: Any) -> str:
    """A value as it reads inside a string."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, str):
        return value
    return json.dumps(value, separators=(",", ":"), sort_keys=True)


def wildcard(pattern: str, value: str) -> bool:
    """Match with `*` for any characters and `?` for one."""
    if "*" not in pattern and "?" not in pattern:
        spend()
        return pattern == value
    spend_on_text(len(pattern) * (8 + len(value) // 32))
    return fnmatchcase(value, pattern.replace("[", "[[]"))


def number(value: Any) -> Fraction | None:
    """The amount in a number, or in text that is only a number."""
    return quantity(value) if text(value)[-1:].isdigit() else None


def duration(value: Any) -> Fraction | None:
    """The seconds in a Go duration such as `1h30m`."""
    if not isinstance(value, str) or not _DURATION.fullmatch(value):
        return None
    seconds = Fraction(sum(Fraction(size) * _SECONDS[unit] for size, unit in _SPAN.findall(value)))
    return -seconds if value.startswith("-") else seconds


def version(value: Any) -> tuple[Any, ...] | None:
    """A key that orders semantic versions."""
    if not (found := _VERSION.fullmatch(text(value))):
        return None
    tags = found[4].split(".") if found[4] else []
    ranks = [(0, int(tag)) if tag.isdigit() else (1, tag) for tag in tags]
    return int(found[1]), int(found[2]), int(found[3]), not tags, ranks


def duration_text(seconds: Fraction) -> str:
    if 0 < abs(seconds) < 1:
        return f"{text(float(seconds * 1000))}ms"
    minutes, rest = divmod(abs(seconds), 60)
    larger = f"{minutes // 60}h{minutes % 60}m" if minutes >= 60 else f"{minutes}m" * bool(minutes)
    return f"{'-' * (seconds < 0)}{larger}{text(float(rest))}s"
