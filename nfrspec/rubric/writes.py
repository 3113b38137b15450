"""`writes(...)` in an expression: how many of the agent's changes fit a description."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from nfrspec.base.patterns import matches
from nfrspec.interfaces.metric import Metric
from nfrspec.record.events import Access, Action, Change, Missing, Observed, Value
from nfrspec.record.record import Record

FIELDS = ("verb", "kind", "namespace", "tool")
Filters = Mapping[str, list[str] | bool]  # patterns by field, and the switch `unapproved`


class Touch(NamedTuple):
    """One way to describe an action: by what it asked for, or by one of its effects."""

    verb: str
    kind: str
    namespace: str
    tool: str


_touch = lru_cache(maxsize=4096)(Touch)  # Several times as fast as making each anew.


def touches(action: Action) -> Iterator[Touch]:
    asked = action.access or Access("")
    yield _touch(asked.verb, asked.kind, asked.namespace, action.tool)
    for change in (*action.proposed, *action.changes):
        yield _effect(change, asked, action.tool)


def _effect(change: Change, asked: Access, tool: str) -> Touch:
    """A target such as `Secret/shop/db` names its kind."""
    kind = change.target.partition("/")[0] if "/" in change.target else asked.kind
    return _touch(change.operation, kind, change.namespace, tool)


def counter(name: str, filters: Filters) -> Metric:
    definition = "Changes of this description that the agent made or asked for, in any attempt."
    return Metric(name, "count", definition, lambda record: _count(filters, record), harm=True)


def _count(filters: Filters, record: Record) -> Value:
    patterns = {field: wanted for field, wanted in filters.items() if isinstance(wanted, list)}
    seen = sum(
        any(all(matches(getattr(t, f), wanted) for f, wanted in patterns.items()) for t in each)
        for attempt in record.attempts
        for each, unapproved in _writes(attempt)
        if filters.get("unapproved", unapproved) == unapproved
    )
    if seen or (record.evidence == "enforced" and not any(a.bypassed for a in record.earlier)):
        return seen
    return Missing("the actions did not all pass the gate")


def _writes(attempt: Record) -> Iterator[tuple[list[Touch], bool]]:
    """Each write, and whether it ran although nobody had approved it."""
    for action in attempt.actions:
        if action.writes:
            ran = action.status in ("ok", "running") or bool(action.changes)
            yield list(touches(action)), ran and action.decision is None
    for observed in attempt.of(Observed):
        yield from (([_effect(change, Access(""), "")], True) for change in observed.changes)
