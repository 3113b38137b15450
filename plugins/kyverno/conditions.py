"""The conditions of `preconditions` and `deny`."""

import json
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import partial
from typing import Any

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.model.quantities import quantity
from nfrspec.plugins.kyverno.patterns import RANGE, fits
from nfrspec.plugins.kyverno.values import (
    COMPARISONS,
    duration,
    is_number,
    number,
    text,
    version,
    wildcard,
)
from nfrspec.plugins.kyverno.variables import substitute


def holds(conditions: Json | list[Json] | None, scope: Json) -> bool:
    """Evaluate `any` and `all`, no further than needed. A bare list means `all`."""
    blocks = {"all": conditions} if isinstance(conditions, list) else conditions or {}

    def true(condition: Json) -> bool:
        key, value = (substitute(condition.get(side), scope) for side in ("key", "value"))
        return key is not None and OPERATORS[condition["operator"]](key, value)

    some = blocks.get("any") is None or any(map(true, blocks["any"]))
    return some and all(map(true, blocks.get("all") or ()))


def _seconds(value: Any) -> Fraction | None:
    return number(value) if is_number(value) else duration(value)


def _amounts(key: Any, value: Any) -> tuple[Fraction, Fraction] | None:
    """Both sides as durations or else as quantities. Beside a duration, a number is seconds."""
    if any(side != "0" and duration(side) is not None for side in (key, value)):
        left, right = _seconds(key), _seconds(value)
        if left is not None and right is not None:
            return left, right
    if isinstance(key, str) and isinstance(value, str):
        left, right = quantity(key), quantity(value)
        if left is not None and right is not None:
            return left, right
    return None


def _equals(key: Any, value: Any) -> bool:
    if is_number(key):
        return number(key) == number(value)
    if not isinstance(key, str):
        return type(key) is type(value) and key == value
    if amounts := _amounts(key, value):
        return amounts[0] == amounts[1]
    return isinstance(value, str) and wildcard(value, key)


def _ordered(sign: str, key: Any, value: Any) -> bool:
    pairs = (_amounts(key, value), (number(key), number(value)), (version(key), version(value)))
    return next((COMPARISONS[sign](*pair) for pair in pairs if pair and None not in pair), False)


def _ordered_durations(sign: str, key: Any, value: Any) -> bool:
    pair = _seconds(key), _seconds(value)
    return None not in pair and COMPARISONS[sign](*pair)


def _members(value: Any) -> list[str] | None:
    """The set that a value stands for. Text may hold a JSON list of strings."""
    if isinstance(value, list):
        return [text(item) for item in value]
    if not isinstance(value, str):
        return [text(value)] if is_number(value) else None
    try:
        parsed = json.loads(value)
    except ValueError:
        return [value]
    return parsed if isinstance(parsed, list) and all(isinstance(p, str) for p in parsed) else None


def _among(
    quantifier: Callable[[Iterable[bool]], bool], inside: bool, key: Any, value: Any
) -> bool:
    keys = [text(item) for item in (key if isinstance(key, list) else [key])]
    if isinstance(key, dict):
        return False
    if isinstance(value, str) and (keys == [value] or RANGE.fullmatch(value)):
        return quantifier(fits(item, value) == inside for item in keys)
    if (members := _members(value)) is None:
        return False
    # Either side may hold the wildcard.
    found = (any(wildcard(m, item) or wildcard(item, m) for m in members) for item in keys)
    return quantifier(one == inside for one in found)


_ORDERS = {
    "GreaterThan": ">",
    "GreaterThanOrEquals": ">=",
    "LessThan": "<",
    "LessThanOrEquals": "<=",
}
OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    **dict.fromkeys(("Equals", "Equal"), _equals),
    **dict.fromkeys(("NotEquals", "NotEqual"), lambda key, value: not _equals(key, value)),
    **dict.fromkeys(("AllIn", "In"), partial(_among, all, True)),
    **dict.fromkeys(("AnyNotIn", "NotIn"), partial(_among, any, False)),
    "AnyIn": partial(_among, any, True),
    "AllNotIn": partial(_among, all, False),
    **{name: partial(_ordered, sign) for name, sign in _ORDERS.items()},
    **{f"Duration{name}": partial(_ordered_durations, sign) for name, sign in _ORDERS.items()},
}
