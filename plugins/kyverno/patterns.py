"""Holds a resource against a `pattern`: its anchors, wildcards and operators."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from nfrspec.api import Json
from nfrspec.plugins.kubernetes.model.quantities import quantity
from nfrspec.plugins.kyverno.budget import spend
from nfrspec.plugins.kyverno.results import Outcome
from nfrspec.plugins.kyverno.values import (
    COMPARISONS,
    duration,
    is_number,
    number,
    text,
    wildcard,
)

PASS: Outcome = ("pass", "")
RANGE = re.compile(r"([+-]?\d+(?:\.\d+)?[A-Za-z]*)(!?)-([+-]?\d+(?:\.\d+)?[A-Za-z]*)")
_ANCHOR = re.compile(r"([=^X<+]?\()(.+)\)")
_WILDCARD_KEYS = ("/metadata/labels/", "/metadata/annotations/")


def anchor_of(key: str) -> tuple[str, str]:
    """Split `=(name)` into `=(` and `name`. A plain key has no anchor."""
    found = _ANCHOR.fullmatch(key.strip())
    return (found[1], found[2]) if found else ("", key)


def anchors_in(pattern: Any) -> Iterator[tuple[str, Any]]:
    """Every anchor in a pattern, with what stands under it."""
    if isinstance(pattern, list):
        for item in pattern:
            yield from anchors_in(item)
    elif isinstance(pattern, dict):
        for key, child in pattern.items():
            spend()
            if anchor := anchor_of(key)[0]:
                yield anchor, child
            yield from anchors_in(child)


def match_any(value: Any, patterns: list[Any]) -> Outcome:
    """One pattern that passes is enough. The rule is skipped only if all of them are."""
    outcomes = [match(value, pattern) for pattern in patterns]
    if not outcomes or PASS in outcomes:
        return PASS
    failures = [reason for status, reason in outcomes if status == "fail"]
    return ("fail", " and ".join(failures)) if failures else outcomes[0]


def match(value: Any, pattern: Any, path: str = "/") -> Outcome:
    spend()
    if isinstance(pattern, dict):
        return _match_mapping(value, pattern, path) if isinstance(value, dict) else _failure(path)
    if isinstance(pattern, list):
        if not pattern or not isinstance(value, list):
            return _failure(path)
        # Only a list's first pattern counts, and it applies to every item.
        return _together(match(item, pattern[0], f"{path}{i}/") for i, item in enumerate(value))
    items = value if isinstance(value, list) else [value]
    return PASS if all(fits(item, pattern) for item in items) else _failure(path)


def _failure(path: str) -> Outcome:
    return "fail", f"failed at {path}"


def _together(outcomes: Iterable[Outcome]) -> Outcome:
    """Among siblings a failure outweighs a pass, and a pass outweighs a skip."""
    return min(outcomes, key=lambda o: ("fail", "pass", "skip").index(o[0]), default=PASS)


def _match_mapping(value: Json, pattern: Json, path: str) -> Outcome:
    anchored: list[Outcome] = []
    rest: list[tuple[str, str, Any]] = []
    for key, child in sorted(pattern.items()):
        anchor, name = anchor_of(key)
        names = [n for n in value if wildcard(name, n)] if path.endswith(_WILDCARD_KEYS) else []
        for field in names or [name]:
            if anchor not in ("", "<("):
                anchored.append(_match_field(value, anchor, field, child, path))
            else:
                # What may skip the rule goes before what may only fail it.
                early = anchor or any(anchors_in(child))
                rest.insert(0 if early else len(rest), (anchor, field, child))
    outcome = _together(anchored)
    for anchor, field, child in rest:
        if outcome == PASS:
            outcome = _match_field(value, anchor, field, child, path)
    return outcome


def _match_field(parent: Json, anchor: str, name: str, pattern: Any, path: str) -> Outcome:
    value, path = parent.get(name), f"{path}{name}/"
    skip: Outcome = ("skip", f"the condition at {path} is not met")
    if anchor and name not in parent:
        return skip if anchor == "(" else PASS
    if anchor in ("(", "<("):
        return PASS if match(value, pattern, path) == PASS else skip
    if anchor == "X(":
        return _failure(path)
    if anchor == "^(":
        items = value if isinstance(value, list) else []
        found = all(any(match(item, one, path) == PASS for item in items) for one in pattern)
        return PASS if found else _failure(path)
    if not anchor and pattern == "*":
        return _failure(path) if value is None else PASS
    return match(value, pattern, path)


def fits(value: Any, pattern: Any) -> bool:
    """Whether one value fits one scalar pattern, such as `true`, `?*` or `>=2 & <5`."""
    spend()
    if isinstance(value, dict | list):
        return False
    if pattern is None:
        return not value
    if isinstance(pattern, bool):
        return value is pattern
    if is_number(pattern):
        return number(value) == number(pattern)
    return value == pattern or any(
        all(_fits_term(value, term.strip()) for term in choice.split("&"))
        for choice in pattern.split("|")
    )


def _fits_term(value: Any, term: str) -> bool:
    spend()
    if found := RANGE.fullmatch(term):
        low, outside, high = found.groups()
        if outside:
            return _fits_term(value, f"<{low}") or _fits_term(value, f">{high}")
        return _fits_term(value, f">={low}") and _fits_term(value, f"<={high}")
    sign = next(s for s in (">=", "<=", ">", "<", "!", "") if term.startswith(s))
    operand = term.removeprefix(sign).strip()
    for parse in (duration, quantity):
        # An absent field counts as zero.
        left, right = parse("0" if value is None else text(value)), parse(operand)
        if left is not None and right is not None:
            return COMPARISONS[sign](left, right)
    if value is None or sign not in ("", "!"):
        return False
    return wildcard(operand, text(value)) == (sign == "")
