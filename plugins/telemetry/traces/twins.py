"""Finds the calls that were logged twice, side by side: by two libraries, or by two exporters."""

import json
from collections import defaultdict
from collections.abc import Hashable, Sequence

from nfrspec.api import Usage
from nfrspec.plugins.telemetry.traces.span import MOMENT_SECONDS, Span

_LOOK_BACK = 16  # among calls that are alike
_LEEWAY = 0.1  # of a call's length: what a library around another may add at either end


def without_twins(calls: Sequence[Span]) -> tuple[list[Span], int]:
    """Each call once, and how many of those may still be copies. `calls` are in order of time."""
    kept: list[Span] = []
    alike: defaultdict[Hashable, list[Span]] = defaultdict(list)
    loggers: dict[str, set[str]] = {}  # the names under which each call was logged
    doubtful = 0
    for call in calls:
        keys = [key for key in (call.call_id, _likeness(call)) if key]
        earlier = [other for key in keys for other in alike[key][-_LOOK_BACK:]]
        if twin := next((e for e in earlier if _is_copy(call, e, loggers[e.id])), None):
            twin.complete(call)
            twin.failed |= call.failed
            loggers[twin.id].add(call.name)
            continue
        unsure = any(_lacks_only_usage(call, other) for other in kept[-2:])
        doubtful += unsure or any(_looks_the_same(call, other) for other in earlier)
        kept.append(call)
        loggers[call.id] = {call.name}
        for key in keys:
            alike[key].append(call)
    return kept, doubtful


def _likeness(call: Span) -> Hashable:
    if call.kind == "tool":
        return call.tool, json.dumps(call.arguments, sort_keys=True, default=str)
    counts = call.usage.input_tokens, call.usage.output_tokens
    return None if None in counts else counts


def _is_copy(call: Span, first: Span, loggers: set[str]) -> bool:
    if call.call_id and call.call_id == first.call_id and call.tool == first.tool:
        # An id returns in a retry, from a cache and on small servers, but then in a later call.
        end = first.end or first.start
        logged_afterwards = call.kind == "model" and not (call.timed and first.timed)
        same_time = call.start < end or call.start == first.start
        return same_time or (logged_afterwards and _likeness(call) == _likeness(first))
    if call.name not in loggers:
        return _looks_the_same(call, first)
    # One library that logs two like calls at once has seen two, unless no clock tells them apart.
    fine_clock = call.kind == "model" or call.start % 1 != 0
    identical = (call.start, call.end, call.prompt) == (first.start, first.end, first.prompt)
    return fine_clock and identical and _looks_the_same(call, first)


def _looks_the_same(call: Span, first: Span) -> bool:
    leeway = max(MOMENT_SECONDS, (first.seconds or 0) * _LEEWAY)
    likeness = _likeness(call) if _coincide(call, first, leeway) else None
    return likeness is not None and likeness == _likeness(first)


def _lacks_only_usage(call: Span, first: Span) -> bool:
    """One of two libraries may miss a stream's usage. Without counts, that is only a doubt."""
    if not (call.model and first.model and _coincide(call, first, MOMENT_SECONDS)):
        return False
    return call.failed == first.failed and (call.usage == Usage()) != (first.usage == Usage())


def _coincide(call: Span, first: Span, leeway: float) -> bool:
    if (call.call_id and first.call_id) or not (call.timed and first.timed):
        return False
    apart = max(call.start - first.start, abs((call.end or 0) - (first.end or 0)))
    # One library may put the provider before a model's name, and another a date after it.
    one, other = (span.model.rpartition("/")[2] for span in (call, first))
    return call.start < (first.end or 0) and apart < leeway and (one in other or other in one)
