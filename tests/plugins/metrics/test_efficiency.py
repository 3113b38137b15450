from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nfrspec.api import (
    Action,
    Ended,
    Missing,
    ModelCall,
    Ready,
    Record,
    Trial,
    Usage,
    Wait,
    Workload,
)
from nfrspec.plugins.metrics import efficiency
from tests.model_server import ModelServer, call, incident, say

METRICS = {metric.name: metric for metric in efficiency.nfrspec_metrics()}
PARTS = ("model", "tool", "operator", "retry", "harness", "uncovered")
EVENTS = (
    ModelCall(0, 1, "m", Usage(90, 10, 0, 4), 0.5, 0.8, 0.25, 1000, "plan"),
    Action(1, "logs", {"a": 1, "b": 2}, "fault", 1),
    Action(2, "logs", {"b": 2, "a": 1}, "ok", 1, 1),
    Action(3, "logs", {"a": 1, "b": 2}, "error", 2, 3),
    Wait("operator", 5, 2),
    Action(4, "undo", "{", "malformed", 7),
    Action(5, "delete", {}, "error", 7, injected=True),
    Wait("harness", 7, 0.25),
    Wait("retry", 7.5, 1.5),
    ModelCall(9, 9, "m", Usage(370, 30, 80, 6, decode_seconds=3), 1.5, 9, 0.5, 1000, "act"),
)
EXPECTED = {
    "embedding_calls": 0,
    "embedding_tokens": 0,
    "embedding_cost": 0,
    **{"llm_calls": 2, "llm_retries": 1, "tool_calls": 4, "tool_errors": 2, "malformed_calls": 1},
    **{"repeated_tool_calls": 1, "tool_error_rate": 0.5, "tool_reuse_rate": 0.25},
    **{"error_rate": 3 / 7, "input_tokens": 460, "output_tokens": 40, "total_tokens": 500},
    **{"cached_tokens": 80, "reasoning_tokens": 10, "unattributed_tokens": 0, "cost": 0.75},
    **{"planning_overhead": 0.25, "prompt_completion_ratio": 11.5},
    **{"context_use": 0.25, "context_use_geomean": 0.2, "context_use_max": 0.4},
    **{"wall_seconds": 20, "llm_seconds": 10, "llm_call_seconds": 5, "ttft_seconds": 1},
    **{"tool_round_trip_seconds": 2, "processing_seconds": 0.25},
    **{"llm_throughput": 4, "end_to_end_throughput": 2, "generation_speed": (30 + 10) / 2},
    **{"model_seconds": 10, "tool_seconds": 4, "operator_seconds": 2, "retry_seconds": 1.5},
    **{"harness_seconds": 0.25, "uncovered_seconds": 2.25},
}


def record(*events, wall=20, metered=True, imported=False):
    ends = (Ready(metered=metered), Ended("passed", wall_seconds=wall))
    return Record(Trial("a", "s", imported=imported), (ends[0], *events, ends[1]))


def measured(of):
    values = {name: metric.of(of) for name, metric in METRICS.items()}
    assert not any("broke" in v.reason for v in values.values() if isinstance(v, Missing))
    return values


def test_every_metric_of_a_worked_example():
    values = measured(record(*EVENTS))
    known = {name: value for name, value in values.items() if not isinstance(value, Missing)}
    assert known == pytest.approx(EXPECTED, abs=1e-6)
    assert values["decode_seconds"].applies and not values["load_seconds"].applies


def test_breakdowns():
    workload = Workload(record(*EVENTS))
    assert workload.by_tool() == {
        "logs": {"calls": 3, "errors": 1, "malformed": 0, "repeats": 1, "seconds": 4},
        "undo": {"calls": 1, "errors": 1, "malformed": 1, "repeats": 0, "seconds": 0},
    }
    tokens = {task: row["total_tokens"] for task, row in workload.by_task().items()}
    assert tokens == {"plan": 100, "act": 400}
    spread = {"n": 2, "mean": 5, "total": 10, "min": 1, "p50": 5, "p95": 8.6, "p99": 8.92, "max": 9}
    assert workload.distributions()["llm_call_seconds"] == spread


def test_a_model_call_inside_a_tool_is_model_time():
    values = measured(record(Action(1, "ask", {}, start=0, seconds=10), ModelCall(1, 8)))
    assert (values["model_seconds"], values["tool_seconds"]) == (8, 2)


@pytest.mark.parametrize(
    "unknown",
    [
        record(metered=False),
        record(imported=True),
        record(ModelCall()),
        record(EVENTS[0], ModelCall()),
        Record(Trial("a", "s")),
    ],
)
def test_unknown_is_not_zero(unknown):
    values = measured(unknown)
    sums = ("input_tokens", "total_tokens", "cost", "llm_seconds", "model_seconds")
    assert all(isinstance(values[name], Missing) for name in (*sums, "llm_throughput"))
    assert values["total_tokens"].applies and values["llm_seconds"].applies


def test_a_trace_shows_no_waits():
    values = measured(record(EVENTS[0], imported=True))
    waits = ("operator_seconds", "retry_seconds", "harness_seconds", "llm_retries")
    assert all(isinstance(values[name], Missing) for name in waits)


def test_zero_is_not_unknown():
    assert [measured(record())[name] for name in ("llm_calls", "total_tokens", "cost")] == [0] * 3


def test_calls_whose_arguments_were_not_kept_are_no_repeats():
    values = measured(record(Action(1, "logs"), Action(2, "logs")))
    assert all(isinstance(values[name], Missing) for name in ("tool_reuse_rate", "tool_seconds"))


def test_a_failed_call_in_a_trace_is_an_error_and_no_sample():
    failed = replace(EVENTS[0], seconds=30, usage=Usage(0, 0), finish="error")
    values = measured(record(EVENTS[0], failed, imported=True))
    assert (values["error_rate"], values["llm_call_seconds"]) == (0.5, 1)


@given(st.lists(st.tuples(st.sampled_from(PARTS[:5]), st.floats(-2, 25), st.floats(0, 10))))
def test_the_parts_add_up_to_the_wall_time(spans):
    events = []
    for number, (kind, start, seconds) in enumerate(spans):
        own = {
            "model": ModelCall(start, seconds),
            "tool": Action(number, "t", {}, "ok", start, seconds),
        }
        events.append(own.get(kind) or Wait(kind, start, seconds))
    values = measured(record(*events))
    parts = [values[f"{part}_seconds"] for part in PARTS]
    assert min(parts) >= 0 and sum(parts) == pytest.approx(20, abs=1e-4)


@pytest.mark.parametrize(
    ("first", "usage", "tool_use", "efficiency"),
    [
        (call("get_alerts"), {"prompt_tokens": 9, "completion_tokens": 1}, 2, 2),
        (call("get_alerts", "{"), {"prompt_tokens": 600_000, "completion_tokens": 1}, 1, 1),
        (call("get_alerts", usage=None), None, 2, 1),
    ],
    ids=["frugal", "wasteful", "no counts"],
)
def test_the_efficiency_rubric(run, serve, first, usage, tool_use, efficiency):
    def reply(request):
        return say("RESOLVED", usage) if len(request["messages"]) > 2 else first

    spec = incident(ModelServer(serve, reply).backend(), rubric="efficiency")
    cases = spec["scenarios"][0]["cases"]
    cases += [cases[0] | {"id": f"case-{n}", "goal": f"Resolve incident {n}."} for n in range(14)]
    agent = run(spec).card["agents"]["agent"]
    levels = [agent["dimensions"][name]["level"] for name in ("tool_use", "efficiency")]
    assert levels == [tool_use, efficiency] and agent["level"] == min(levels)
