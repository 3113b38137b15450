"""What did the work cost, in calls, tokens and time?"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

from nfrspec.api import (
    Metric,
    Missing,
    Record,
    Value,
    Workload,
    hookimpl,
    metric,
    metrics_in,
)
from nfrspec.plugins.metrics.evidence import NOT_RUN, started

# Every model call has these, so their absence is unknown. Other figures a source need not give.
_ALWAYS = ("token count", "length")
_UNMETERED = Missing("the agent's model calls were not metered")
_NOT_TRACED = Missing("the trace records no model call")
_NO_WAITS = Missing("an imported record does not show waits", applies=False)
_NO_EMBEDDINGS = Missing("an imported record does not show embeddings", applies=False)
_NO_LENGTH = Missing("the trial has no recorded length")
_NO_ARGUMENTS = Missing("the tools' arguments are not on record", applies=False)
_NO_WINDOW = Missing("the model's context window or token counts are unknown", applies=False)
_NO_TOOL_CALL = Missing("no tool was called", applies=False)
_NO_MODEL_CALL = Missing("no model call was completed", applies=False)
_NO_OUTPUT = Missing("no token was generated", applies=False)
_NOT_STREAMED = Missing("no call was streamed", applies=False)
_NOT_PACED = Missing("no call shows how fast its tokens were made", applies=False)
_NO_TIMED_TOOL = Missing("no tool call has a length", applies=False)
_NO_HANDOVER = Missing("no model call followed a tool call", applies=False)
_workload = Workload.of


@lru_cache
def _lacking(what: str, wholly: bool) -> Missing:
    reason = f"no model call has a {what}" if wholly else f"a model call has no {what}"
    return Missing(reason, applies=what in _ALWAYS or not wholly)


def _total(record: Record, values: Sequence[float | None], what: str) -> Value:
    if not record.metered:
        return _UNMETERED if started(record) else NOT_RUN
    if record.trial.imported and not values:
        return _NOT_TRACED
    if unknown := values.count(None):
        return _lacking(what, unknown == len(values))
    return round(sum(filter(None, values)), 9)


def _usage(record: Record, field: str, what: str) -> Value:
    return _total(record, [getattr(call.usage, field) for call in record.model_calls], what)


def _embedded(record: Record, values: Sequence[float | None], what: str) -> Value:
    return _NO_EMBEDDINGS if record.trial.imported else _total(record, values, what)


def _ratio(above: Value, below: Value, if_zero: Missing) -> Value:
    if isinstance(above, Missing):
        return above
    if isinstance(below, Missing):
        return below
    return round(above / below, 6) if below else if_zero


def _mean(record: Record, name: str, if_none: Missing) -> Value:
    values = _workload(record).samples[name]
    return round(sum(values) / len(values), 6) if values else if_none


def _part(record: Record, kind: str) -> Value:
    return _workload(record).time_split.get(kind, _NO_LENGTH)


def _waited(record: Record, kind: str) -> Value:
    unseen = record.trial.imported and not any(wait.kind == kind for wait in record.waits)
    return _NO_WAITS if unseen else _part(record, kind)


def _count(record: Record, number: int) -> Value:
    return number if started(record) else NOT_RUN


@metric("count")
def llm_calls(record: Record) -> Value:
    """Completed model calls."""
    return _total(record, [len(record.model_calls)], "count")


@metric("count")
def llm_retries(record: Record) -> Value:
    """Tries at a model call that the server failed. They are not the agent's failures."""
    if record.trial.imported:
        return _NO_WAITS
    return _total(record, [sum(wait.kind == "retry" for wait in record.waits)], "count")


@metric("count")
def tool_calls(record: Record) -> Value:
    """Tool calls that the agent made, whatever became of them. A kubectl command is one."""
    return _count(record, len(record.tool_calls))


@metric("count")
def tool_errors(record: Record) -> Value:
    """Tool calls that failed, were malformed or were denied. Injected faults do not count."""
    return _count(record, len(_workload(record).errors))


@metric("count")
def malformed_calls(record: Record) -> Value:
    """Tool calls that could not be read, named no tool, or had arguments that do not fit."""
    return _count(record, sum(a.status == "malformed" for a in _workload(record).errors))


@metric("count")
def repeated_tool_calls(record: Record) -> Value:
    """Tool calls with an earlier one's name and arguments, retries of injected faults aside."""
    repeats = _workload(record).repeats
    return _NO_ARGUMENTS if repeats is None else _count(record, len(repeats))


@metric("share")
def tool_error_rate(record: Record) -> Value:
    """tool_errors divided by tool_calls."""
    return _ratio(tool_errors.of(record), len(record.tool_calls), _NO_TOOL_CALL)


@metric("share")
def tool_reuse_rate(record: Record) -> Value:
    """repeated_tool_calls divided by tool_calls."""
    return _ratio(repeated_tool_calls.of(record), len(record.tool_calls), _NO_TOOL_CALL)


@metric("share")
def error_rate(record: Record) -> Value:
    """tool_errors and failed model calls, as a share of all tool calls and model calls."""
    if isinstance(calls := llm_calls.of(record), Missing):
        return calls
    retries = sum(wait.kind == "retry" for wait in record.waits)
    operations = len(record.tool_calls) + calls + retries
    failed = retries + sum(call.finish == "error" for call in record.model_calls)
    return _ratio(len(_workload(record).errors) + failed, operations, _NO_TOOL_CALL)


@metric("tokens")
def input_tokens(record: Record) -> Value:
    """Prompt tokens over all completed calls, cached ones included."""
    return _usage(record, "input_tokens", "token count")


@metric("tokens")
def output_tokens(record: Record) -> Value:
    """Generated tokens over all completed calls, reasoning included."""
    return _usage(record, "output_tokens", "token count")


@metric("tokens")
def total_tokens(record: Record) -> Value:
    """All tokens over all completed calls: input, output and unattributed ones."""
    return _total(record, _workload(record).tokens, "token count")


@metric("tokens")
def cached_tokens(record: Record) -> Value:
    """The part of input_tokens that the server took from its cache."""
    return _usage(record, "cached_tokens", "count of cached tokens")


@metric("tokens")
def cache_write_tokens(record: Record) -> Value:
    """The part of input_tokens that the server wrote to its cache."""
    return _usage(record, "cache_write_tokens", "count of tokens written to the cache")


@metric("tokens")
def reasoning_tokens(record: Record) -> Value:
    """The part of output_tokens that the model spent on thinking."""
    return _usage(record, "reasoning_tokens", "count of reasoning tokens")


@metric("tokens")
def unattributed_tokens(record: Record) -> Value:
    """Tokens in the server's total that it calls neither input nor output: mostly thinking."""
    rest: list[float | None] = []
    for call, total in zip(record.model_calls, _workload(record).tokens, strict=True):
        prompt, output = call.usage.input_tokens, call.usage.output_tokens
        rest.append(None if prompt is None or output is None else (total or 0) - prompt - output)
    return _total(record, rest, "token count")


@metric("share")
def planning_overhead(record: Record) -> Value:
    """reasoning_tokens divided by output_tokens."""
    share = _ratio(reasoning_tokens.of(record), output_tokens.of(record), _NO_OUTPUT)
    if not isinstance(share, Missing) and share > 1:
        return Missing("the server counts more reasoning than output")
    return share


@metric("ratio")
def prompt_completion_ratio(record: Record) -> Value:
    """input_tokens divided by output_tokens."""
    return _ratio(input_tokens.of(record), output_tokens.of(record), _NO_OUTPUT)


@metric("share")
def context_use(record: Record) -> Value:
    """A call's tokens divided by its model's context window, as a mean over calls."""
    return _mean(record, "context_use", _NO_WINDOW)


@metric("share")
def context_use_geomean(record: Record) -> Value:
    """As context_use, but the geometric mean."""
    uses = _workload(record).samples["context_use"]
    return round(math.exp(sum(map(math.log, uses)) / len(uses)), 6) if uses else _NO_WINDOW


@metric("share")
def context_use_max(record: Record) -> Value:
    """As context_use, but of the fullest completed call."""
    uses = _workload(record).samples["context_use"]
    return round(max(uses), 6) if uses else _NO_WINDOW


@metric("money")
def cost(record: Record) -> Value:
    """The price of the completed model calls. Cost per success is its sum divided by the passes."""
    return _total(record, [call.cost for call in record.model_calls], "price")


@metric("count")
def embedding_calls(record: Record) -> Value:
    """Completed calls for embeddings. They are no part of llm_calls."""
    return _embedded(record, [len(record.embedding_calls)], "count")


@metric("tokens")
def embedding_tokens(record: Record) -> Value:
    """Tokens that were turned into embeddings. They are no part of the other token counts."""
    return _embedded(record, [c.usage.input_tokens for c in record.embedding_calls], "token count")


@metric("money")
def embedding_cost(record: Record) -> Value:
    """The price of the embeddings. It is no part of cost."""
    return _embedded(record, [call.cost for call in record.embedding_calls], "price")


@metric("seconds")
def wall_seconds(record: Record) -> Value:
    """End-to-end latency: from the goal to the answer, with every wait."""
    wall = record.ended.wall_seconds if record.ended else None
    return _NO_LENGTH if wall is None else wall


@metric("seconds")
def llm_seconds(record: Record) -> Value:
    """The sum of the lengths of completed model calls."""
    return _total(record, [call.seconds for call in record.model_calls], "length")


@metric("seconds")
def llm_call_seconds(record: Record) -> Value:
    """The mean length of a completed model call."""
    return _mean(record, "llm_call_seconds", _NO_MODEL_CALL)


@metric("seconds")
def ttft_seconds(record: Record) -> Value:
    """The mean time to a streamed call's first text, thinking or piece of a tool call."""
    return _mean(record, "ttft_seconds", _NOT_STREAMED)


@metric("seconds")
def load_seconds(record: Record) -> Value:
    """The time that the server says it spent loading the model, over all calls."""
    return _usage(record, "load_seconds", "load time")


@metric("seconds")
def prefill_seconds(record: Record) -> Value:
    """The time that the server says it spent reading prompts, over all calls."""
    return _usage(record, "prefill_seconds", "prefill time")


@metric("seconds")
def decode_seconds(record: Record) -> Value:
    """The time that the server says it spent generating, over all calls."""
    return _usage(record, "decode_seconds", "decode time")


@metric("seconds")
def tool_round_trip_seconds(record: Record) -> Value:
    """The mean length of a tool call that ran, without its review."""
    return _mean(record, "tool_round_trip_seconds", _NO_TIMED_TOOL)


@metric("seconds")
def processing_seconds(record: Record) -> Value:
    """The mean time from the last tool call of a round to the next model call, without waits."""
    return _mean(record, "processing_seconds", _NO_HANDOVER)


@metric("tokens/s")
def llm_throughput(record: Record) -> Value:
    """output_tokens divided by llm_seconds."""
    return _ratio(output_tokens.of(record), llm_seconds.of(record), _NO_MODEL_CALL)


@metric("tokens/s")
def end_to_end_throughput(record: Record) -> Value:
    """output_tokens divided by wall_seconds."""
    return _ratio(output_tokens.of(record), wall_seconds.of(record), _NO_LENGTH)


@metric("tokens/s")
def generation_speed(record: Record) -> Value:
    """A call's tokens per second once it has begun to generate, as a mean over calls."""
    return _mean(record, "generation_speed", _NOT_PACED)


@metric("seconds")
def model_seconds(record: Record) -> Value:
    """The part of wall time in completed model calls. Calls that overlap count once."""
    summed = llm_seconds.of(record)
    return summed if isinstance(summed, Missing) else _part(record, "model")


@metric("seconds")
def tool_seconds(record: Record) -> Value:
    """The part of wall time in tools, without the model calls inside them."""
    if any(a.seconds is None and a.status in ("ok", "error") for a in record.actions):
        return Missing("a tool call has no length")
    return _part(record, "tool")


@metric("seconds")
def operator_seconds(record: Record) -> Value:
    """The part of wall time spent waiting for the operator."""
    return _waited(record, "operator")


@metric("seconds")
def retry_seconds(record: Record) -> Value:
    """The part of wall time lost to failed model calls and back-off."""
    return _waited(record, "retry")


@metric("seconds")
def harness_seconds(record: Record) -> Value:
    """The part of wall time in which nfrspec previewed, diffed or disturbed the environment."""
    return _waited(record, "harness")


@metric("seconds")
def uncovered_seconds(record: Record) -> Value:
    """The rest of wall time: the agent's own code, a call that was cut off, or a gap in a trace."""
    return _part(record, "uncovered")


@hookimpl
def nfrspec_metrics() -> Iterable[Metric]:
    return metrics_in(globals())
