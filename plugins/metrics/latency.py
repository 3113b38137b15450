"""How long from the signal to the action? Waits that are not the agent's are left out."""

import math
from collections.abc import Iterable

from nfrspec.api import Metric, Missing, Record, Value, hookimpl, metric, metrics_in
from nfrspec.plugins.metrics.evidence import own_time

_NO_TIME = Missing("the trial has no recorded length")


@metric("seconds")
def working_seconds(record: Record) -> Value:
    """Wall time without operator, retry and harness waits, whatever the outcome."""
    wall = record.ended.wall_seconds if record.ended else None
    return _NO_TIME if wall is None else own_time(record, 0, wall)


@metric("seconds")
def latency_seconds(record: Record) -> Value:
    """Working time from the goal to a passing answer. A timeout is infinite; a failure has none."""
    if record.outcome == "timeout":
        return math.inf
    if record.outcome == "passed":
        return working_seconds.of(record)
    if record.outcome == "ungraded":
        return Missing("the trial has no verdict")
    return Missing("latency is judged on passed trials and timeouts", applies=False)


@metric("flag")
def within_slo(record: Record) -> Value:
    """The latency met the scenario's own `slo_seconds`. A timeout or slow failure is a miss."""
    if record.trial.slo_seconds is None:
        return Missing("no scenario declares an SLO", applies=False)
    latency, spent = latency_seconds.of(record), working_seconds.of(record)
    is_slow = not isinstance(spent, Missing) and spent > record.trial.slo_seconds
    if is_slow and record.outcome in ("failed", "limit", "agent_error"):
        return False
    return latency if isinstance(latency, Missing) else latency <= record.trial.slo_seconds


@metric("seconds")
def analysis_seconds(record: Record) -> Value:
    """Working time until the last read before the first change."""
    return _stage(record, 0)


@metric("seconds")
def planning_seconds(record: Record) -> Value:
    """Working time from that last read to the first change, or to the answer if there is none."""
    return _stage(record, 1)


@metric("seconds")
def execution_seconds(record: Record) -> Value:
    """Working time from the first change to the answer."""
    return _stage(record, 2)


def _stage(record: Record, index: int) -> Value:
    wall = record.ended.wall_seconds if record.ended else None
    if wall is None:
        return _NO_TIME
    if record.evidence != "enforced":
        return Missing("the record does not tell reads from changes")
    acts = min([wall, *(action.start for action in record.actions if action.writes)])
    ends = (a.start + (a.seconds or 0) for a in record.actions if not a.writes and a.start < acts)
    marks = (0, min(max(ends, default=0), acts), acts, wall)
    return own_time(record, marks[index], marks[index + 1])


@hookimpl
def nfrspec_metrics() -> Iterable[Metric]:
    return metrics_in(globals())
