"""A real model on real servers. It fails its tasks, which is a valid result."""

# ruff: noqa: F811 (imported fixtures)

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from nfrspec.plugins.support.processes.run import free_port
from tests.model_server import APIS, incident, side_by_side
from tests.plugins.backends.test_sdks import looping, spec
from tests.real_model import WINDOW, llama_command, llama_server, ollama, small_model  # noqa: F401

pytestmark = pytest.mark.live
AGENTS = {name: {"use": name, "backend": "model"} for name in ("react", "plan-execute", "two-pass")}
SMALL = {"model": "smol", "max_tokens": 40, "temperature": 0, "timeout_seconds": 600}
PATIENT = {"concurrency": 1, "limits": {"steps": 3, "seconds": 900}}
BRIEF = {"concurrency": 1, "limits": {"steps": 1, "seconds": 900}}


def total(result, metric):
    return sum(float(row[metric]) for row in result.rows)


@pytest.fixture
def tapped(serve, ollama):
    """Ollama has no counters, so a relay keeps the last line of each of its replies."""
    last_lines = []

    class Tap(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            url = ollama.url + self.path
            with httpx.stream(self.command, url, content=body, timeout=600) as response:
                self.send_response(response.status_code)
                self.end_headers()
                for line in response.iter_lines():
                    if self.path == "/api/chat" and json.loads(line).get("done"):
                        last_lines.append(json.loads(line))
                    self.wfile.write(f"{line}\n".encode())

        do_GET = do_POST

    return serve(Tap), last_lines


def test_ollama_counts_and_times_equal_the_servers_own(run, tapped):
    url, said = tapped
    result = run(incident({"use": "ollama", "base_url": url} | SMALL, agents=AGENTS, **PATIENT))
    assert {row["outcome"] for row in result.rows} <= {"passed", "failed", "limit"}
    assert total(result, "llm_calls") == len(said) >= 5
    assert total(result, "input_tokens") == sum(line["prompt_eval_count"] for line in said)
    assert total(result, "output_tokens") == sum(line["eval_count"] for line in said)
    for metric, key in [("load", "load"), ("prefill", "prompt_eval"), ("decode", "eval")]:
        seconds = sum(line[f"{key}_duration"] for line in said) / 1e9
        assert total(result, f"{metric}_seconds") == pytest.approx(seconds, abs=1e-4)
    assert {call["context_window"] for call in result.events("ModelCall")} == {WINDOW}


@pytest.mark.parametrize("place", ["goal", "history"])
def test_ollama_never_truncates(run, ollama, place):
    backend = {"use": "ollama", "base_url": ollama.url, "context_window": 256} | SMALL
    # Each of the two prompts would fit alone, so Ollama's way out would be to drop the first.
    words = "The pod is slow today. "
    prompts = {"draft": words * (70 if place == "goal" else 20), "check": words * 20}
    row = run(incident(backend, {"use": "two-pass", "prompts": prompts}, **PATIENT)).row
    assert (row["outcome"], row["llm_calls"]) == ("limit", "0" if place == "goal" else "1")


def test_ollama_model_without_tools_gets_the_text_protocol(run, ollama):
    backend = {"use": "ollama", "base_url": ollama.url} | SMALL | {"model": "smol-plain"}
    result = run(incident(backend, **PATIENT))
    assert "has no native tool calls" in result.err
    assert int(result.row["llm_calls"]) >= 1


def test_ollama_refuses_a_misspelt_model(run, ollama):
    result = run(incident({"use": "ollama", "base_url": ollama.url, "model": "smoll"}), code=2)
    assert "did you mean 'smol:latest'" in result.err


def counters(llama_server):
    """The tokens that llama.cpp has processed and generated so far."""
    families = text_string_to_metric_families(httpx.get(f"{llama_server.url}/metrics").text)
    values = {sample.name: sample.value for family in families for sample in family.samples}
    return values["llamacpp:prompt_tokens_total"], values["llamacpp:tokens_predicted_total"]


@contextmanager
def matching_counters(llama_server):
    """Gives a list for the runs, whose tokens must be those by which the counters rise."""
    before, results = counters(llama_server), []
    yield results
    processed = sum(total(r, "input_tokens") - total(r, "cached_tokens") for r in results)
    generated = sum(total(r, "output_tokens") for r in results)
    assert counters(llama_server) == (before[0] + processed, before[1] + generated) != before


@pytest.mark.parametrize("api", APIS)
def test_llama_server_counts_equal_its_counters(run, llama_server, api):
    backend = {"use": "openai", "base_url": f"{llama_server.url}/v1"} | SMALL | APIS[api]
    agents = AGENTS if api == "chat" else {name: AGENTS[name] for name in ("react", "two-pass")}
    with matching_counters(llama_server) as results:
        results.append(result := run(incident(backend, agents=agents, **PATIENT)))
    assert "native tool calls" not in result.err
    assert {call["context_window"] for call in result.events("ModelCall")} == {WINDOW}
    assert all(call["ttft_seconds"] > 0 for call in result.events("ModelCall"))


def test_the_sdks_are_metered_as_llama_server_counts(run, llama_server):
    backend = {"use": "openai", "base_url": f"{llama_server.url}/v1"} | SMALL
    # The SDK's helper for streams needs indexes that llama.cpp's events lack.
    agents = looping() | {"responses-True": {"does": "responses", "stream": "without the helper"}}
    with matching_counters(llama_server) as results:
        results.append(result := run(spec(backend, agents, **BRIEF)))
    assert {row["outcome"] for row in result.rows} <= {"passed", "failed", "limit"}


def test_ollama_serves_each_api_with_the_same_prompt_count(run, ollama):
    backends = {
        api: {"use": "openai", "base_url": f"{ollama.url}/v1"} | SMALL | options
        for api, options in APIS.items()
    }
    built_in = run(side_by_side(backends, **BRIEF))
    native = {"use": "ollama", "base_url": ollama.url} | SMALL
    through_sdks = run(spec(native, looping(), **BRIEF))
    for result in (built_in, through_sdks):
        assert {row["outcome"] for row in result.rows} <= {"passed", "failed", "limit"}
        assert min(int(row["output_tokens"]) for row in result.rows) > 0
        assert len({row["input_tokens"] for row in result.rows}) == 1


def test_llama_server_started_by_the_run_with_a_template_that_drops_tools(run, small_model):
    port = free_port()
    backend = {"use": "openai", "base_url": f"http://127.0.0.1:{port}/v1"} | SMALL
    backend["server"] = {"command": llama_command(small_model, port)}
    result = run(incident(backend, **PATIENT))
    assert "has no native tool calls" in result.err
    assert int(result.row["llm_calls"]) >= 1
    with pytest.raises(httpx.ConnectError):
        httpx.get(backend["base_url"])
