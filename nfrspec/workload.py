"""One trial's calls, broken down by tool, by task and by where the time went.

Metrics, scorecards and `analyze` all read these, so that they agree. None means unknown.
"""

import json
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from nfrspec.clock import covered
from nfrspec.files import Json
from nfrspec.record import Action, ModelCall, Record

_ERRORS = ("error", "malformed", "denied")  # An injected fault or a rejection is not the agent's.
_canonical = json.JSONEncoder(sort_keys=True).encode


class Workload:
    def __init__(self, record: Record) -> None:
        self.record = record
        self._calls, self._actions = record.model_calls, record.actions

    @cached_property
    def errors(self) -> list[Action]:
        return [action for action in self._actions if action.status in _ERRORS]

    @cached_property
    def repeats(self) -> list[Action] | None:
        """Calls with the tool and arguments of an earlier one that no injected fault spoilt."""
        actions = [a for a in self._actions if a.arguments is not None or a.status != "malformed"]
        if any(action.arguments is None for action in actions):
            return None
        found: list[Action] = []
        seen: defaultdict[str, set[str]] = defaultdict(set)
        for action in actions:
            arguments = _canonical(action.arguments)
            if arguments in seen[action.tool]:
                found.append(action)
            if action.status != "fault":
                seen[action.tool].add(arguments)
        return found

    @cached_property
    def tokens(self) -> list[int | None]:
        """All the tokens of each model call."""
        return [_all_tokens(call) for call in self._calls]

    @cached_property
    def samples(self) -> dict[str, list[float]]:
        """The values of single calls, by the name of the metric that is their mean."""
        calls = [call for call in self._calls if call.finish != "error"]  # as traces mark them
        series: dict[str, list[float | None]] = {
            "llm_call_seconds": [call.seconds for call in calls],
            "ttft_seconds": [call.ttft_seconds for call in calls],
            "generation_speed": [_generation_speed(call) for call in calls],
            "context_use": [_context_use(call) for call in calls],
            "tool_round_trip_seconds": [action.seconds for action in self._actions],
            "processing_seconds": [*self._gaps()],
        }
        return {name: [v for v in values if v is not None] for name, values in series.items()}

    def _gaps(self) -> Iterable[float]:
        """From the end of each round of tool calls to the next model call, without waits."""
        starts = sorted(call.start for call in self._calls)
        last_end: dict[int, float] = {}
        for action in self._actions:
            if action.seconds is not None:
                end = round(action.start + action.seconds, 6)
                following = bisect_left(starts, end)
                last_end[following] = max(end, last_end.get(following, end))
        waits = [(wait.start, wait.start + wait.seconds) for wait in self.record.waits]
        for index, end in last_end.items():
            if index < len(starts):
                yield starts[index] - end - (_within(waits, end, starts[index]) if waits else 0)

    @cached_property
    def time_split(self) -> dict[str, float]:
        """Parts that add up to the wall time. A moment belongs to the first kind that covers it."""
        wall = self.record.ended.wall_seconds if self.record.ended else None
        if wall is None:
            return {}
        kinds: dict[str, list[tuple[float, float]]] = {"operator": [], "retry": [], "harness": []}
        for wait in self.record.waits:
            kinds[wait.kind].append((wait.start, wait.start + wait.seconds))
        kinds["model"] = [(c.start, c.start + c.seconds) for c in self._calls if c.seconds]
        kinds["tool"] = [(a.start, a.start + a.seconds) for a in self._actions if a.seconds]
        split, spans, so_far = {}, [], 0.0
        for kind, own in kinds.items():
            spans += own
            total = _within(spans, 0, wall) if own else so_far
            split[kind], so_far = round(max(total - so_far, 0.0), 6), total
        return split | {"uncovered": round(max(wall - so_far, 0.0), 6)}

    def by_tool(self) -> dict[str, Json]:
        """Counts and summed seconds, so that the rows of several trials can be added up."""
        groups: defaultdict[str, list[Action]] = defaultdict(list)
        for action in self._actions:
            groups[action.tool].append(action)
        repeated = None if self.repeats is None else [action.tool for action in self.repeats]
        return {
            tool: {
                "calls": len(actions),
                "errors": sum(action.status in _ERRORS for action in actions),
                "malformed": sum(action.status == "malformed" for action in actions),
                "repeats": None if repeated is None else repeated.count(tool),
                "seconds": _sum([a.seconds for a in actions if a.status in ("ok", "error")]),
            }
            for tool, actions in groups.items()
        }

    def by_task(self) -> dict[str, Json]:
        """Model calls by the part of the agent's work that made them; "" is no named part."""
        groups: defaultdict[str, list[ModelCall]] = defaultdict(list)
        for call in self._calls:
            groups[call.task].append(call)
        return {
            task: {
                "llm_calls": len(calls),
                "input_tokens": _sum([call.usage.input_tokens for call in calls]),
                "output_tokens": _sum([call.usage.output_tokens for call in calls]),
                "total_tokens": _sum([_all_tokens(call) for call in calls]),
                "llm_seconds": _sum([call.seconds for call in calls]),
            }
            for task, calls in groups.items()
        }

    def distributions(self) -> dict[str, Json]:
        return {name: _summary(sorted(values)) for name, values in self.samples.items() if values}


def _sum(values: Sequence[float | None]) -> float | None:
    """A sum with an unknown part is unknown."""
    return None if None in values else round(sum(filter(None, values)), 9)


def _all_tokens(call: ModelCall) -> int | None:
    """The server's own total may be the larger: some show thinking only there."""
    usage = call.usage
    if usage.input_tokens is None or usage.output_tokens is None:
        return usage.total_tokens
    return max(usage.input_tokens + usage.output_tokens, usage.total_tokens or 0)


def _within(spans: Iterable[tuple[float, float]], start: float, end: float) -> float:
    return covered([(max(a, start), min(b, end)) for a, b in spans if a < end and b > start])


def _generation_speed(call: ModelCall) -> float | None:
    tokens, first, last = call.usage.output_tokens or 0, call.ttft_seconds, call.last_token_seconds
    if tokens < 2:
        return None
    if call.usage.decode_seconds:
        return tokens / call.usage.decode_seconds
    return (tokens - 1) / (last - first) if first is not None and last and last > first else None


def _context_use(call: ModelCall) -> float | None:
    tokens = _all_tokens(call) if call.context_window else None
    return min(tokens / call.context_window, 1.0) if tokens and call.context_window else None


def _summary(ordered: Sequence[float]) -> Json:
    """Percentiles interpolate linearly between ranks, as NumPy's do."""

    def percentile(share: float) -> float:
        rank = share * (len(ordered) - 1)
        below, above = ordered[math.floor(rank)], ordered[math.ceil(rank)]
        return below + (above - below) * (rank % 1)

    shares = {"min": 0, "p50": 0.5, "p95": 0.95, "p99": 0.99, "max": 1}
    values = {"mean": sum(ordered) / len(ordered), "total": sum(ordered)}
    values |= {name: percentile(share) for name, share in shares.items()}
    return {"n": len(ordered)} | {name: round(value, 6) for name, value in values.items()}
