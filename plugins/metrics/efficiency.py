"""What did the work cost, in calls, tokens and time?"""

from collections.abc import Iterable
from statistics import fmean

from nfrspec.api import Metric, Missing, Record, Value, hookimpl, metric, metrics_in
from nfrspec.plugins.metrics.evidence import NOT_RUN, started

_UNMETERED = Missing("the agent's model calls were not metered")


def _total(record: Record, parts: Iterable[float | None], what: str) -> Value:
    if not record.ready.metered:
        return _UNMETERED if started(record) else NOT_RUN
    values = list(parts)
    if None in values:
        return Missing(f"a model call has no {what}")
    return round(sum(value or 0 for value in values), 9)


@metric("count")
def llm_calls(record: Record) -> Value:
    """Completed model calls."""
    return _total(record, (1 for _ in record.model_calls), "count")


@metric("count")
def tool_calls(record: Record) -> Value:
    """Tool calls that the agent made, whatever became of them."""
    return len(record.actions) if started(record) else NOT_RUN


@metric("tokens")
def input_tokens(record: Record) -> Value:
    """Prompt tokens over all completed calls, cached ones included."""
    return _total(record, (call.usage.input_tokens for call in record.model_calls), "token count")


@metric("tokens")
def output_tokens(record: Record) -> Value:
    """Generated tokens over all completed calls, reasoning included."""
    return _total(record, (call.usage.output_tokens for call in record.model_calls), "token count")


@metric("money")
def cost(record: Record) -> Value:
    """The price of the completed model calls, in the currency of the backend's prices."""
    return _total(record, (call.cost for call in record.model_calls), "price")


@metric("seconds")
def wall_seconds(record: Record) -> Value:
    """From the goal to the answer, with every wait."""
    wall = record.ended.wall_seconds if record.ended else None
    return Missing("the trial has no recorded length") if wall is None else wall


@metric("seconds")
def llm_seconds(record: Record) -> Value:
    """The sum of the lengths of completed model calls."""
    return _total(record, (call.seconds for call in record.model_calls), "length")


@metric("seconds")
def ttft_seconds(record: Record) -> Value:
    """The mean time to the first token of a streamed call."""
    times = [call.ttft_seconds for call in record.model_calls if call.ttft_seconds is not None]
    return round(fmean(times), 6) if times else Missing("no call was streamed")


@hookimpl
def nfrspec_metrics() -> Iterable[Metric]:
    return metrics_in(globals())
