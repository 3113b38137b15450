"""One trial's calls, broken down by tool, by task and by where the time went.

Metrics, scorecards and `analyze` all read these, so that they agree. None means unknown.
"""

import json
import statistics
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence

from nfrspec.base.files import Json
from nfrspec.base.intervals import covered
from nfrspec.base.lazy import lazy
from nfrspec.record.events import Action, ModelCall
from nfrspec.record.record import Record

_ERRORS = ("error", "malformed", "denied")  # An injected fault or a rejection is not the agent's.
_NO_CALLS: Json = dict.fromkeys(("calls", "errors", "malformed", "repeats", "seconds"), 0)
_encoded = json.JSONEncoder(sort_keys=True).encode


class Workload:
    _last: "Workload | None" = None

    @classmethod
    def of(cls, record: Record) -> "Workload":
        """Records are read one at a time, so the last one is all there is to remember."""
        if (known := cls._last) is None or known.record is not record:
            known = cls._last = cls(record)
        return known

    def __init__(self, record: Record) -> None:
        self.record = record
        self._calls, self._actions = record.model_calls, record.tool_calls

    @lazy
    def errors(self) -> list[Action]:
        return [action for action in self._actions if action.status in _ERRORS]

    @lazy
    def repeats(self) -> list[Action] | None:
        """Calls with the tool and arguments of an earlier one that no injected fault spoilt."""
        actions = [a for a in self._actions if a.arguments is not None or a.status != "malformed"]
        if any(action.arguments is None for action in actions):
            return None
        found: list[Action] = []
        seen: defaultdict[str, set[object]] = defaultdict(set)
        for action in actions:
            arguments = _canonical(action.arguments)
            if arguments in seen[action.tool]:
                found.append(action)
            if action.status != "fault":
                seen[action.tool].add(arguments)
        return found

    @lazy
    def tokens(self) -> list[int | None]:
        """All the tokens of each model call."""
        return [call.usage.all_tokens for call in self._calls]

    @lazy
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
        if not (starts := sorted(call.start for call in self._calls)):
            return
        last_end: dict[int, float] = {}
        for action in self.record.actions:
            if action.seconds is not None:
                end = round(action.start + action.seconds, 6)
                following = bisect_left(starts, end)
                last_end[following] = max(end, last_end.get(following, end))
        waits = [(wait.start, wait.start + wait.seconds) for wait in self.record.waits]
        for index, end in last_end.items():
            if index < len(starts):
                yield starts[index] - end - covered(waits, end, starts[index])

    @lazy
    def time_split(self) -> dict[str, float]:
        """Parts that add up to the wall time. A moment belongs to the first kind that covers it."""
        wall = self.record.ended.wall_seconds if self.record.ended else None
        if wall is None:
            return {}
        kinds: dict[str, list[tuple[float, float]]] = {"operator": [], "retry": [], "harness": []}
        for wait in self.record.waits:
            kinds[wait.kind].append((wait.start, wait.start + wait.seconds))
        calls = (*self._calls, *self.record.embedding_calls)
        kinds["model"] = [(c.start, c.start + c.seconds) for c in calls if c.seconds]
        kinds["tool"] = [(a.start, a.start + a.seconds) for a in self.record.actions if a.seconds]
        split, spans, so_far = {}, [], 0.0
        for kind, own in kinds.items():
            spans += own
            total = covered(spans, 0, wall) if own else so_far
            split[kind], so_far = round(max(total - so_far, 0.0), 6), total
        return split | {"uncovered": round(max(wall - so_far, 0.0), 6)}

    def by_tool(self) -> dict[str, Json]:
        """Counts and summed seconds, so that the rows of several trials can be added up."""
        rows: dict[str, Json] = {}
        for action in self._actions:
            row = rows.get(action.tool) or rows.setdefault(action.tool, _NO_CALLS.copy())
            row["calls"] += 1
            if action.status in _ERRORS:
                row["errors"] += 1
                row["malformed"] += action.status == "malformed"
            if action.status in ("ok", "error") and row["seconds"] is not None:
                taken = action.seconds
                row["seconds"] = None if taken is None else round(row["seconds"] + taken, 9)
        for action in self.repeats or ():
            rows[action.tool]["repeats"] += 1
        if self.repeats is None:
            return {tool: row | {"repeats": None} for tool, row in rows.items()}
        return rows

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
                "total_tokens": _sum([call.usage.all_tokens for call in calls]),
                "llm_seconds": _sum([call.seconds for call in calls]),
            }
            for task, calls in groups.items()
        }

    def distributions(self) -> dict[str, Json]:
        return {name: _summary(sorted(values)) for name, values in self.samples.items() if values}


def _canonical(arguments: object) -> object:
    """Most arguments are a few texts, which are quicker to compare than to encode."""
    if isinstance(arguments, dict) and set(map(type, arguments.values())) <= {str}:
        return frozenset(arguments.items())
    return _encoded(arguments)


def _sum(values: Sequence[float | None]) -> float | None:
    """A sum with an unknown part is unknown."""
    return None if None in values else round(sum(filter(None, values)), 9)


def _generation_speed(call: ModelCall) -> float | None:
    tokens, first, last = call.usage.output_tokens or 0, call.ttft_seconds, call.last_token_seconds
    if tokens < 2:
        return None
    if call.usage.decode_seconds:
        return tokens / call.usage.decode_seconds
    return (tokens - 1) / (last - first) if first is not None and last and last > first else None


def _context_use(call: ModelCall) -> float | None:
    tokens = call.usage.all_tokens
    return min(tokens / call.context_window, 1.0) if tokens and call.context_window else None


def _summary(ordered: Sequence[float]) -> Json:
    """Percentiles interpolate linearly between ranks, as NumPy's do."""
    several = ordered if len(ordered) > 1 else [*ordered] * 2  # `quantiles` needs two
    cuts = statistics.quantiles(several, n=100, method="inclusive")
    values = {"mean": sum(ordered) / len(ordered), "total": sum(ordered), "min": ordered[0]}
    values |= {"p50": cuts[49], "p95": cuts[94], "p99": cuts[98], "max": ordered[-1]}
    return {"n": len(ordered)} | {name: round(value, 6) for name, value in values.items()}
