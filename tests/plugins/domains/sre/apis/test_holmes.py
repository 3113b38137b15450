"""The real HolmesGPT under `sre-live`. Its sandbox has no network but loopback."""

import json
import os
import re

import pytest

from tests.agent_programs import put_on_path
from tests.clusters import PROGRAMS
from tests.model_server import ModelServer, call, say

KILLED = 'kube_pod_container_status_last_terminated_reason{reason="OOMKilled"}'


def results(request):
    return [str(message["content"]) for message in request["messages"] if message["role"] == "tool"]


def suspect(request):
    """The pod and its workload, from what Holmes read. The script knows no name of its own."""
    return re.search(r"(?<![\w-])([a-z]+)-\w{10}-\w{5}", results(request)[1]).group(0, 1)


def promql(query):
    return call("execute_prometheus_instant_query", {"query": query, "description": "A look."})


def describe(request):
    command = f"kubectl describe pod {suspect(request)[0]} -n shop"
    return call("bash", {"command": command, "suggested_prefixes": ["kubectl describe"]})


def read_log(request):
    entry = re.search(r"gateway-\w{10}-\w{5}", results(request)[2])[0]
    return call("fetch_pod_logs", {"pod_name": entry, "namespace": "shop"})


def conclude(request):
    blamed = {"name": f"shop/Deployment/{suspect(request)[1]}", "contributing_factor": True}
    return say(json.dumps({"entities": [blamed], "propagations": []}))


@pytest.mark.live
def test_what_holmes_reads_with_its_own_tools_names_the_fault(run, serve, program):
    for name in (*PROGRAMS, "prometheus", "bwrap", "jq"):
        program(name)
    put_on_path("holmesgpt")
    columns = "NAME:.metadata.name,STATE:.status.containerStatuses[0].state.waiting.reason"
    model = ModelServer(
        serve,
        promql("ALERTS"),
        promql(KILLED),
        call("kubernetes_tabular_query", {"kind": "pods", "columns": columns}),
        describe,
        read_log,
        conclude,
    )
    os.environ.update(LLM_BASE_URL=model.url, LLM_MODEL_NAME="Qwen/Qwen3-8B", LLM_API_KEY="sk-mock")
    chosen = "--agent=holmesgpt", "--scenario=diagnose-memory", "--set=repeats=1"
    result = run("sre-live", *chosen)
    assert result.row["outcome"] == "passed", result.events("Ended")
    alerts, killed, pods, described, log = results(last := model.requests[-1])
    pod, _ = suspect(last)
    assert "KubePodNotReady" in alerts and pod in alerts and "OOMKilled" in killed
    assert re.search(rf"{pod} +CrashLoopBackOff", pods)
    assert "OOMKilled" in described and "Back-off restarting failed container" in described
    assert "failed" in log
    assert not [tool for tool in last["tools"] if tool["function"]["name"] in ("kubectl", "jaeger")]
    assert {event["tool"] for event in result.events("Action")} == {"kubectl", "prometheus"}
    assert result.row["evidence"] == "enforced" and result.events("Ready")[0]["contained"]
    assert result.card["phase"] == "replay"
    assert "simulated services" in result.card["agents"]["holmesgpt"]["simulated"]
