"""The official SDKs, on their defaults, as clients of the metering proxy.

They run as an agent in the test's own process, so that they are loaded once.
"""

import json
from pathlib import Path

import pytest

from tests.model_server import (
    EMBEDDED_TOKENS,
    SEAL,
    ModelServer,
    call,
    document,
    error,
    events,
    incident,
    say,
)
from tests.plugins.backends.sdk_agent import LOOPS

pytestmark = pytest.mark.slow
PLUGIN = str(Path(__file__).with_name("sdk_agent.py"))
PRICES = {"input": 1000, "output": 10_000}  # 0.2 for a call of the scripted server
WAYS = [(api, stream) for api in LOOPS for stream in (False, True)]


def spec(backend, agents, **keys):
    entries = {name: {"use": "sdk", "backend": "model"} | how for name, how in agents.items()}
    return incident(backend, plugins=[PLUGIN], **keys) | {"agents": entries}


def looping():
    return {f"{api}-{stream}": {"does": api, "stream": stream} for api, stream in WAYS}


def answers(result):
    return [event.get("answer") for event in result.events("Ended")]


def test_each_sdk_solves_a_scenario_with_the_servers_own_tokens(run, serve):
    def model(request):
        told = "errors above 5%" in json.dumps(request)
        return say("RESOLVED") if told else call("get_alerts", thinking="Hm.")

    server = ModelServer(serve, model)
    result = run(spec(server.backend(api_key="the-real-key", prices=PRICES), looping()))
    seen = {(r["outcome"], r["llm_calls"], r["tool_calls"], r["cost"]) for r in result.rows}
    assert seen == {("passed", "2", "1", "0.4")}
    for kind, tokens in server.usage.items():
        assert sum(int(row[kind]) for row in result.rows) == tokens
    assert [bool(row["ttft_seconds"]) for row in result.rows] == [stream for _, stream in WAYS]
    assert set(server.paths) == {"/v1/chat/completions", "/v1/responses", "/v1/messages"}
    assert {request["model"] for request in server.requests} == {"tiny"}
    assert sum(SEAL in json.dumps(request) for request in server.requests) == 4
    for path, headers in zip(server.paths, server.headers, strict=True):
        wanted = ["the-real-key"], ["a-feature"]
        given = headers.get_all("x-api-key"), headers.get_all("anthropic-beta")
        assert given == (wanted if path.endswith("messages") else (None, None))


def test_a_backend_that_knows_only_complete_serves_each_sdk(run):
    result = run(spec({"use": "plain"}, looping()))
    assert set(answers(result)) == {"RESOLVED: errors above 5%, and my state came back"}
    assert {(row["llm_calls"], row["total_tokens"]) for row in result.rows} == {("2", "66")}


def test_each_model_has_its_own_price_and_embeddings_are_counted_apart(run, serve):
    server = ModelServer(serve, say("RESOLVED"))
    others = [
        {"name": "cheap", "prices": {"input": 100, "output": 1000}},
        {"name": "vectors", "prices": {"input": 1000, "output": 0}},
        "unpriced",
    ]
    agents = {
        "priced": {"does": "mix", "models": ["better", "cheap", "openai/cheap", "tiny"]},
        "unpriced": {"does": "mix", "models": ["unpriced"]},
    }
    backend = server.backend(prices=PRICES, other_models=others)
    result = run(spec(backend, agents, limits={"steps": 4}, concurrency=1))
    assert [r["model"] for r in server.requests] == ["tiny", "cheap", "cheap", "tiny", "unpriced"]
    assert [request["model"] for request in server.embedded] == ["vectors"] * 2
    priced, unpriced = result.rows
    assert (priced["llm_calls"], priced["input_tokens"], priced["cost"]) == ("4", "400", "0.44")
    embedded = [float(priced[f"embedding_{what}"]) for what in ("calls", "tokens", "cost")]
    assert embedded == [1, EMBEDDED_TOKENS, EMBEDDED_TOKENS / 1000]
    assert unpriced["cost"] == "" and "`other_models`" in result.err


def test_each_sdk_reads_a_refusal_and_the_backend_goes_on(run, serve):
    refusal = {"message": "Unknown parameter", "type": "invalid_request_error", "code": "odd"}
    server = ModelServer(serve, document({"error": refusal}, 400))
    result = run(spec(server.backend(), looping()))
    assert [row["outcome"] for row in result.rows] == ["agent_error"] * len(WAYS)
    for event in result.events("Ended"):
        assert "BadRequestError" in event["detail"] and "400: Unknown param" in event["detail"]


@pytest.mark.parametrize("api", ["responses", "messages"])
def test_a_stream_that_fails_before_its_first_output_is_tried_again(run, serve, api):
    opening = {"type": "response.created" if api == "responses" else "ping"}
    failing = events(opening, 0.02, {"type": "error", "error": {"type": "overloaded_error"}})
    server = ModelServer(serve, failing, say("RESOLVED"))
    result = run(spec(server.backend(), {"a": {"does": api, "stream": True}}))
    assert (answers(result), result.row["llm_retries"]) == (["RESOLVED"], "1")


def test_an_api_that_the_server_lacks_is_not_the_agents_failure(run, serve):
    server = ModelServer(serve, error(404, "Not Found"))
    result = run(spec(server.backend(), {"a": {"does": "responses", "stream": False}}), code=3)
    assert result.row["outcome"] == "infra_error" and "calls /responses" in result.err
