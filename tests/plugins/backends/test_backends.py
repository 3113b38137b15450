"""Options, the check before the first trial, sweeps, and servers that a run starts."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from nfrspec.api import read_text
from nfrspec.plugins.support.local_server import _identity
from nfrspec.plugins.support.processes.run import free_port
from tests.model_server import ModelServer, Raw, call, document, error, incident, say, side_by_side
from tests.plugins.backends.test_replies import captured

KEY = "sk-very-secret-0123456789"
SERVER = """
import json, os, sys
from http.server import BaseHTTPRequestHandler, HTTPServer

class Handler(BaseHTTPRequestHandler):
    loading = 2

    def do_GET(self):
        Handler.loading -= 1
        self.reply(503 if Handler.loading > 0 else 200, {"data": [{"id": sys.argv[2]}]})

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.reply(200, {"choices": [{"message": {"content": os.environ["ANSWER"]}}]})

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

print(sys.argv[2], os.getpid(), file=open("starts", "a"), flush=True)
HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def listing(*names):
    return {"/v1/models": document({"data": [{"id": name} for name in names]})}


def everything(result):
    paths = filter(Path.is_file, result.folder.rglob("*"))
    files = (read_text(path) for path in paths)  # It unpacks the transcripts.
    return "".join([result.out, result.err, *files])


def test_sampling_options_reach_the_server_and_each_repeat_has_its_seed(run, serve):
    model = ModelServer(serve, say("RESOLVED"))
    extra = {"top_k": 4, "stream_options": {"continuous_usage_stats": True}, "top_p": None}
    backend = model.backend(temperature=0, top_p=0.5, max_tokens=9, extra_body=extra)
    run(incident(backend, repeats=2))
    first, second = model.requests
    assert (first["temperature"], first["max_tokens"], first["top_k"]) == (0, 9, 4)
    assert first["stream_options"] == {"include_usage": True, "continuous_usage_stats": True}
    assert "top_p" not in first and first["seed"] != second["seed"]
    assert "Authorization" not in model.headers[0]


def test_without_streaming_there_is_no_time_to_first_token(run, serve):
    model = ModelServer(serve, say("RESOLVED"))
    result = run(incident(model.backend(stream=False, seed=7)))
    assert (result.row["input_tokens"], result.row["ttft_seconds"]) == ("100", "")
    assert model.requests[0]["seed"] == 7 and "one fixed seed" in result.err


def test_missing_counts_are_unknown_and_said(run, serve):
    model = ModelServer(serve, say("RESOLVED", usage=None))
    result = run(incident(model.backend(prices={"input": 1, "output": 1})))
    assert (result.row["input_tokens"], result.row["cost"]) == ("", "")
    assert "left token counts out" in result.err


def test_azure_gets_its_header_and_keeps_its_query(run, serve):
    pages = {"/openai/deployments/mine/models": listing("gpt-4o")["/v1/models"]}
    model = ModelServer(serve, say("RESOLVED"), pages=pages)
    address = f"{model.root}/openai/deployments/mine/?api-version=2024-10-21"
    run(incident(model.backend(base_url=address, api_key=KEY, headers={"X-Team": "sre"})))
    assert model.paths == ["/openai/deployments/mine/chat/completions?api-version=2024-10-21"]
    assert (model.headers[0]["api-key"], model.headers[0]["X-Team"]) == (KEY, "sre")


def test_https_needs_a_trusted_certificate_and_survives_a_cut(run, serve):
    context, certificate = _identity()

    def over_tls(handler):
        class Secure(handler):
            def __init__(self, plain, *rest):
                with suppress(OSError), context.wrap_socket(plain, server_side=True) as secure:
                    super().__init__(secure, *rest)

        return serve(Secure).replace("http", "https")

    cut = Raw([b'data: {"choices'], cut=True)
    model = ModelServer(over_tls, cut, call("get_alerts"), say("RESOLVED"))
    refused = run(incident(model.backend()), code=3).err
    assert "CERTIFICATE_VERIFY_FAILED" in refused and "SSL_CERT_FILE" in refused
    Path("ours.pem").write_text(certificate)
    os.environ["SSL_CERT_FILE"] = "ours.pem"
    row = run(incident(model.backend())).row
    assert (row["outcome"], row["input_tokens"], row["llm_retries"]) == ("passed", "200", "1")


@pytest.mark.parametrize("key", [KEY, "k3y"])
def test_a_key_that_the_server_quotes_reaches_nothing(run, serve, key):
    model = ModelServer(serve, error(401, f"wrong key {key}"))
    result = run(incident(model.backend(api_key=key)), code=3)
    assert "wrong key [redacted]; check the backend's api_key" in result.err
    assert key not in everything(result)


@pytest.mark.parametrize(
    ("options", "pages", "words"),
    [
        ({"model": "tinny"}, listing("tiny"), "did you mean 'tiny'"),
        ({"api_key": KEY}, {"/v1/models": error(401, KEY)}, "refuses this api_key"),
        ({"api_key": KEY}, {"/v1/models": error(400, "API key not valid")}, "refuses this"),
        ({}, {"/v1/models": error(401)}, "wants an api_key"),
        ({"api_key": f"{KEY}\n{KEY}"}, {}, "on one line"),
        ({"base_url": "127.0.0.1:8000"}, {}, "starts with http://"),
        ({"model": ["a", {"name": "a"}]}, {}, "repeated model 'a'"),
        ({"server": {"command": ["no-such-server"]}}, {}, "cannot find the program"),
        ({"use": "ollama"}, {"/v1/api/version": document({"version": "0.11.4"})}, "0.13 or later"),
    ],
)
def test_a_wrong_backend_is_refused_before_the_first_trial(run, serve, options, pages, words):
    model = ModelServer(serve, say("RESOLVED"), pages=pages)
    result = run(incident(model.backend(**options)), code=2)
    assert words in result.err and "spec.yaml:" in result.err and KEY not in result.err
    assert not model.requests


def test_a_list_need_not_spell_the_model_out(run, serve):
    cases = {
        "prefix": ({}, listing("models/tiny")),
        "tag": ({"model": "smol360"}, {"/v1/models": captured("ollama_models.json")}),
        "unchecked": ({"check_model": False}, listing("other")),
        "routed": ({"model": "org/tiny:nitro"}, listing("org/tiny")),
        "other-key": ({"check_model": False}, {"/v1/models": error(401)}),
        "narrow-key": ({}, {"/v1/models": error(403, "Missing scopes: api.model.read")}),
        "no-list": ({}, {"/v1/models": document("not a list")}),
    }
    backends = {
        name: ModelServer(serve, say("RESOLVED"), pages=pages).backend(**options)
        for name, (options, pages) in cases.items()
    }
    assert [row["passed"] for row in run(side_by_side(backends)).rows] == ["true"] * 7


def test_a_sweep_runs_model_by_model(run, serve):
    model = ModelServer(serve, call("get_alerts"), say("RESOLVED"))
    models = ["small", {"name": "org/large:70b", "size": "70B", "temperature": 1}]
    rows = run(incident(model.backend(model=models, family="f", size="1B"), repeats=2)).rows
    assert {(row["agent"], row["family"], row["size"]) for row in rows} == {
        ("agent@small", "f", "1B"),
        ("agent@org/large:70b", "f", "70B"),
    }
    asked = [(request["model"], request.get("temperature")) for request in model.requests]
    assert asked == [("small", None)] * 3 + [("org/large:70b", 1)] * 2


@pytest.mark.parametrize(("fresh", "starts"), [(False, "ab"), (True, "aabb")])
def test_a_server_is_started_awaited_and_stopped(run, fresh, starts):
    port = free_port()
    server = {
        "command": [sys.executable, "-Sc", SERVER, str(port), "{model}"],
        "env": {"ANSWER": "RESOLVED"},
        "fresh_per_scenario": fresh,
    }
    backend = {"use": "openai", "base_url": f"http://127.0.0.1:{port}", "model": ["a", "b"]}
    spec = incident(backend | {"server": server})
    cases = spec["scenarios"][0]["cases"]
    cases.append(cases[0] | {"id": "other"})
    assert [row["passed"] for row in run(spec).rows] == ["true"] * 4
    started = [line.split() for line in Path("starts").read_text().splitlines()]
    assert "".join(name for name, _ in started) == starts
    for _, pid in started:
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


@pytest.mark.parametrize(
    ("script", "seconds", "words"),
    [
        ("echo out of memory; exit 4", 60, "sh ended with 4; it last wrote: out of memory"),
        ("exec sleep 60", 0.2, "within 0.2 s"),
    ],
)
def test_a_server_that_does_not_come_up_loses_its_trials(run, script, seconds, words):
    server = {"command": ["sh", "-c", script], "startup_seconds": seconds}
    address = f"http://127.0.0.1:{free_port()}"
    spec = incident({"use": "openai", "base_url": address, "model": "a", "server": server})
    assert words in run(spec, code=3).err


def test_another_server_on_the_port_is_not_measured(run, serve):
    model = ModelServer(serve, say("RESOLVED"))
    result = run(incident(model.backend(server={"command": ["true"]})), code=3)
    assert "another server already answers" in result.err and not model.requests


def test_ollama_loads_a_model_off_the_clock_and_its_tag_gives_family_and_size(run, serve):
    reply = document({"message": {"content": "RESOLVED"}, "done": True})
    model = ModelServer(serve, reply, pages={"/api/generate": Raw([1.0, b"{}"])})
    result = run(incident({"use": "ollama", "base_url": model.root, "model": "qwen2.5:0.5b-q8"}))
    assert [result.row[key] for key in ("passed", "family", "size")] == ["true", "qwen2.5", "0.5B"]
    assert "to load qwen2.5:0.5b-q8, before its trials" in result.err


@pytest.mark.parametrize(
    ("name", "key"), [("OPENAI_MODEL_NAME", "LLM_API_KEY"), ("LLM_MODEL_NAME", "OPENAI_API_KEY")]
)
def test_a_dotenv_in_itbenchs_spellings_adds_model_agents(run, serve, name, key):
    model = ModelServer(serve, say("I cannot."))
    Path(".env").write_text(f'LLM_BASE_URL = "{model.url}"\n{name} = \'tiny\'\n{key} = "{KEY}"\n')
    agents = ("--agent", "react", "--agent", "plan-execute", "--set", "repeats=1")
    result = run("ciso-local", *agents, "--scenario", "generate-privileged")
    assert {(row["agent"], row["model"], row["outcome"]) for row in result.rows} == {
        ("react", "tiny", "failed"),
        ("plan-execute", "tiny", "failed"),
    }
    assert model.headers[0]["Authorization"] == f"Bearer {KEY}" and KEY not in everything(result)


def test_a_key_and_a_model_without_an_address_guess_no_host(cli):
    Path(".env").write_text(f"OPENAI_API_KEY={KEY}\nOPENAI_MODEL_NAME=gpt-4o\n")
    result = cli("run", "ciso-local", "--dry-run")
    assert "(react, plan-execute): to add it, set LLM_BASE_URL in .env" in result.err
    assert "agent react" not in result.out
