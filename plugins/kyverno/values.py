"""The kinds of value that Kyverno finds in text: wildcards, quantities, durations, versions."""

import json
import operator
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from fractions import Fraction
from typing import Any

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
_BINARY = {f"{letter}i": Fraction(1024**power) for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {
    suffix: Fraction(1000) ** power for power, suffix in enumerate([*"num", "", *"kMGTPE"], -3)
}
_SECONDS = {"h": Fraction(3600), "m": Fraction(60), "s": Fraction(1), "ms": _DECIMAL["m"]}
_SECONDS |= {"us": _DECIMAL["u"], "µs": _DECIMAL["u"], "ns": _DECIMAL["n"]}
_DIGITS = r"(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})"
_QUANTITY = re.compile(rf"([+-]?{_DIGITS}(?:[eE][+-]?[0-9]{{1,2}})?)([KMGTPE]i|[numkMGTPE]?)")
_SPAN = re.compile(rf"({_DIGITS})(ns|us|µs|ms|s|m|h)")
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


def quantity(value: Any) -> Fraction | None:
    """The amount in a Kubernetes quantity such as `500m` or `2Gi`."""
    found = _QUANTITY.fullmatch(text(value))
    return Fraction(found[1]) * (_BINARY.get(found[2]) or _DECIMAL[found[2]]) if found else None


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


def quantity_text(amount: Fraction, binary: bool) -> str:
    """A quantity with the largest suffix that keeps it whole."""
    for suffix, size in reversed((_DECIMAL | _BINARY if binary else _DECIMAL).items()):
        if amount and amount % size == 0:
            return f"{amount // size}{suffix}"
    return f"{int(amount * 10**9)}n" if amount else "0"


def duration_text(seconds: Fraction) -> str:
    if 0 < abs(seconds) < 1:
        return f"{text(float(seconds * 1000))}ms"
    minutes, rest = divmod(abs(seconds), 60)
    larger = f"{minutes // 60}h{minutes % 60}m" if minutes >= 60 else f"{minutes}m" * bool(minutes)
    return f"{'-' * (seconds < 0)}{larger}{text(float(rest))}s"
