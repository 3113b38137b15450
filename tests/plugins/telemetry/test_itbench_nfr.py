import json
from pathlib import Path

import pytest

from tests.traces import analyzed, episode, generation, row, save

MAKE = "make: Entering directory '/etc/2.opa'\r\n\x1b[0;32mok\x1b[0m\r\n{}\r\nmake: Leaving\r\n"


@pytest.mark.parametrize(
    ("log", "passed"),
    [
        (MAKE.format('{"pass": true, "details": "a } and \\"pass\\": false"}'), True),
        (MAKE.format('{\n "pass": false,\n "details": [{"pass": true}]\n}'), False),
        (MAKE.format('{"details": [{"pass": false}], "pass": true}'), True),
        ("/tmp/result.json\n{'pass': True}", True),
        ("make: *** [evaluate] Error 2", None),
    ],
)
def test_the_verdict_comes_from_evaluate_log(cli, log, passed):
    save("ciso_traces/2.opa/observations_dump.json", episode())
    save("ciso_traces/2.opa/evaluate.log", log)
    for path in ("ciso_traces", "ciso_traces/2.opa/observations_dump.json"):
        (trace,) = analyzed(cli, path)
        assert (trace["scenario"], trace["passed"]) == ("2.opa", passed)


def test_the_latest_server_figures_are_taken_in_both_spellings(cli):
    for scenario in "ab":
        save(f"c/{scenario}/observations_dump.json", episode())
    save("c/a/vllm_metrics_20260101_090000.json", {"num_requests": 99})
    newer = {"num_requests": 0, "max_kv_cache_usage_perc": 25, "avg_ttft_seconds": float("nan")}
    save("c/a/vllm_metrics_20260102_090000.json", newer)
    other = {"requests_completed": 2, "peak_gpu_cache_usage": 0.25, "avg_ttft_seconds": 0.5}
    save("c/b/vllm_metrics_1.json", other)
    names = ("server_requests", "server_kv_cache_peak", "server_ttft_seconds")
    assert [[t[n] for n in names] for t in analyzed(cli, "c")] == [[0, 0.25, None], [2, 0.25, 0.5]]


def test_a_failure_without_a_dump_does_not_vanish(cli):
    save("c/crashed/evaluate.log", '{"pass": false}')
    (trace,) = analyzed(cli, "c")
    assert (trace["passed"], trace["llm_calls"], trace["tool_calls"]) == (False, None, None)


def test_a_bad_file_beside_a_dump_costs_only_its_figures(cli):
    save("c/a/observations_dump.json", episode())
    save("c/a/vllm_metrics_1.json", "{")
    assert analyzed(cli, "c", code=2)[0]["llm_calls"] == 2


def test_incidents_are_scenarios(cli):
    for number in (1, 23):
        save(f"benchmark_results/observations_incident_{number}.json", episode())
    scenarios = [trace["scenario"] for trace in analyzed(cli, "benchmark_results")]
    assert scenarios == ["incident_1", "incident_23"]


def exported(cli, path, *options):
    assert cli("analyze", path, "--out", "out", "--export", "itbench-nfr", *options).code == 0
    (file,) = Path("out/answers").rglob("analysis.json")
    return json.loads(file.read_text())


def test_analysis_json(cli):
    calling = {"calling": "tool_name='ls' arguments={}"}
    thinking = {"input": 100, "output": 10, "completion_details.reasoning": 5}
    rows = [
        row("root", end=20, latency=20),
        row("task", "AGENT", 0, 15, "root", metadata={"attributes": {"task_id": "diagnose"}}),
        row("a", "TOOL", 0, 2, "task", name="ls._use", input=calling | {"tool_string": "First"}),
        generation("g1", 0.5, 1.5, "a", usageDetails=thinking),
        row("b", "TOOL", 2, 6, "task", name="ls._use", input=calling | {"tool_string": "Again"}),
        row("c", start=6, end=6, parent="task", name="Tool Usage Error"),
        generation("g2", 7, 16, "root", usageDetails=thinking | {"input": 330}),
    ]
    found = exported(cli, save("c/a/observations_dump.json", rows), "--context-window", 1000)
    assert found["end_to_end_latency_ms"] == 20000
    assert found["token_usage_per_task"] == {"diagnose": 110, "unassigned": 340}
    assert found["llm_stats"] == {
        "total_calls": 2,
        "total_reasoning_tokens": 10,
        "total_input_tokens": 430,
        "total_output_tokens": 20,
        "total_usage": 450,
        "planning_overhead_percent": 50,
    }
    assert found["repeated_tool_calls"] == {"ls": {calling["calling"]: 1}}
    assert list(found["tool_reuse_rate"].values()) == [2, 1, 50, {"ls": 50}]
    assert list(found["tool_error_rate"].values()) == [2, 1, 33.3333]
    assert found["context_window_utilization"]["max"] == 0.34
    assert list(found["throughput"].values()) == [2, 1]
    assert (found["llm_execution_stats"]["p50"], found["trtt_stats"]["total"]) == (5000, 6000)
    assert found["processing_stats"]["avg"] == 1000


@pytest.mark.corpus
def test_analysis_json_of_a_real_dump(cli, corpus):
    found = exported(cli, corpus / "traces/itbench-sre-agent")
    assert (
        found["llm_stats"]["total_usage"] == sum(found["token_usage_per_task"].values()) == 243758
    )
    assert found["throughput"]["ultimate_tokens_per_sec"] == pytest.approx(54.267, abs=0.001)
    assert found["tool_reuse_rate"]["total_usages"] == 9
    assert list(found["tool_error_rate"].values()) == [9, 2, 18.1818]
    assert found["context_window_utilization"]["max"] is None
