"""The real SDK and the reader, against a double of the server."""

import os
import threading
import time
from datetime import UTC, datetime

import jsonschema
import pytest
import yaml

from nfrspec.plugins.support.processes.run import free_port
from tests.langfuse_server import SECRET, LangfuseServer
from tests.model_server import ModelServer, call, say
from tests.traces import at, episode, watched

USAGE = {
    "prompt_tokens": 100,
    "completion_tokens": 10,
    "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 25},
    "completion_tokens_details": {"reasoning_tokens": 4},
}


def reading(langfuse, **read):
    return {"telemetry": [langfuse.source(send=False, read=read)]}


def stock(langfuse):
    for trace, tag, late in (("a", "prod", 0), ("b", "prod", 3600), ("c", "test", 0)):
        moved = {"startTime": at(late), "endTime": at(late + 1)} if late else {}
        langfuse.rows += [row | moved | {"tags": [tag]} for row in episode(trace)]
    langfuse.scores.append({"traceId": "a", "name": "passed", "value": 1, "dataType": "BOOLEAN"})


@pytest.mark.parametrize(("version", "takes_lists"), [(1, False), (2, True)])
def test_a_trial_goes_there_and_comes_back_the_same(run, serve, version, takes_lists):
    os.environ.update(NO_PROXY="fd00::/8", ALL_PROXY="socks5://127.0.0.1:9")  # Neither applies.
    langfuse = LangfuseServer(serve, version, takes_lists)
    replies = call("get_alerts", usage=USAGE, wait=0.01), say(f"RESOLVED {SECRET}", USAGE, 0.01)
    sent = run(watched(langfuse.source(tags=["nightly"]), ModelServer(serve, *replies).backend()))
    assert [row["type"] for row in langfuse.rows] == ["AGENT", "GENERATION", "GENERATION", "TOOL"]
    assert sum(langfuse.rows[1]["usageDetails"].values()) == 110  # Langfuse adds the keys up.
    scores = {score["name"]: score["value"] for score in langfuse.scores}
    assert (scores["passed"], scores["input_tokens"], scores["unintended_changes"]) == (1, 200, 0)
    files = "".join(path.read_text() for path in sent.folder.glob("*.*"))
    assert SECRET not in str(langfuse.rows) + files and "failed" not in sent.err
    back = run(reading(langfuse, tags=["nightly", "a"], wait_seconds=1)).row
    for name in ("scenario", "passed", "llm_calls", "tool_calls", "input_tokens", "cached_tokens"):
        assert back[name] == sent.row[name]
    for name in ("wall_seconds", "ttft_seconds", "output_tokens", "reasoning_tokens"):
        assert float(back[name]) == pytest.approx(float(sent.row[name]), abs=1e-4)
    assert back["cache_write_tokens"] == sent.row["cache_write_tokens"] == "50"
    assert (back["evidence"], back["unintended_changes"]) == ("self-reported", "")


@pytest.mark.parametrize(
    ("version", "read", "verdicts"),
    [
        (2, {"ids": ["c", "a"]}, ["", "true"]),
        (2, {"tags": ["prod"], "from": at(60)}, [""]),
        (2, {"to": at(60)}, ["true", ""]),
        (1, {"tags": ["prod"], "from": at(60)}, [""]),
        (1, {"to": at(60)}, ["true", ""]),
    ],
)
def test_selection(run, serve, version, read, verdicts):
    stock(langfuse := LangfuseServer(serve, version))
    rows = run(reading(langfuse, **read)).rows
    assert [(row["passed"], row["input_tokens"]) for row in rows] == [(v, "300") for v in verdicts]


def test_429_is_honoured(run, serve):
    stock(langfuse := LangfuseServer(serve))
    times = []

    def throttle(*_):
        times.append(time.monotonic())
        return (429, {"Retry-After": 1}) if len(times) == 1 else None

    langfuse.interfere = throttle
    assert run(reading(langfuse, ids=["a"])).row["llm_calls"] == "2"
    assert times[1] - times[0] >= 1


def test_polls_until_the_trace_is_whole(run, serve):
    langfuse, now = LangfuseServer(serve), datetime.now(UTC).isoformat()
    root, *children = (row | {"startTime": now, "endTime": now} for row in episode())
    arrivals = [children[:1], [], children[1:2], [root], children[2:]]

    def deliver(_, route):
        if route == "v3/scores" and arrivals:
            langfuse.rows += arrivals.pop(0)

    langfuse.interfere = deliver
    result = run(reading(langfuse, ids=["t1"], wait_seconds=4))
    assert result.row["input_tokens"] == "300" and "whole" not in result.err


def test_a_trace_that_stays_partial_or_absent(run, serve):
    langfuse = LangfuseServer(serve)
    langfuse.rows += episode()[1:]
    assert "Not known to be whole" in run(reading(langfuse, ids=["t1"], wait_seconds=0.1)).err
    assert "has no trace t2" in run(reading(langfuse, ids=["t2"], wait_seconds=0), code=2).err


@pytest.mark.parametrize("fault", ["down", "keys", "refuses", "hangs"])
def test_a_broken_server_costs_no_trial(run, serve, fault):
    langfuse, released = LangfuseServer(serve), threading.Event()
    options = {
        "down": {"base_url": f"http://127.0.0.1:{free_port()}"},
        "keys": {"secret_key": "sk-lf-wrong"},
        "hangs": {"timeout_seconds": 0.5},
    }.get(fault, {})

    def interfere(method, _):
        if method == "POST" and fault == "hangs":
            released.wait(30)
        return (400,) if method == "POST" else None

    langfuse.interfere = interfere
    result = run(watched(langfuse.source(**options), repeats=2))
    released.set()
    assert [row["passed"] for row in result.rows] == ["true", "true"]
    assert "the telemetry source langfuse failed" in str(result.card["notes"])


def test_a_server_that_cannot_be_read_stops_only_a_spec_without_trials(run, serve):
    stock(langfuse := LangfuseServer(serve))
    langfuse.interfere = lambda *_: (400,)
    source = langfuse.source(send=False, read={"ids": ["a"]})
    assert "answered" in run({"telemetry": [source]}, code=3).err
    for _ in ("at first", "resumed, with the server back"):
        result = run(watched(source), out="same")
        assert result.row["passed"] == "true" and "gave nothing" in str(result.card["notes"])
        langfuse.interfere = lambda *_: None
    assert [row["agent"] for row in run(watched(source), out="both").rows] == ["a", "langfuse"]
    langfuse.interfere = lambda *_: (400,)
    assert len(run(watched(source), out="both").rows) == 2


def test_a_proxy_carries_everything_and_a_dead_one_is_named(run, serve):
    langfuse = LangfuseServer(serve)
    source = langfuse.source(base_url="http://langfuse.test")
    os.environ.update(http_proxy=langfuse.url, no_proxy="fd00::/8")
    assert "langfuse failed" not in str(run(watched(source)).card["notes"])
    assert len(langfuse.rows) == 2 and langfuse.scores[0]["name"] == "passed"
    os.environ["http_proxy"] = dead = f"http://127.0.0.1:{free_port()}"
    assert f"through the proxy {dead}" in str(run(watched(source)).card["notes"])


def test_no_host_is_guessed(run):
    os.environ.update(LANGFUSE_PUBLIC_KEY="pk-lf-1", LANGFUSE_SECRET_KEY=SECRET)
    assert "LANGFUSE_BASE_URL" in run(watched({"use": "langfuse"}), "--dry-run", code=2).err


def as_json_schema(node):
    """OpenAPI 3.0 says `nullable` where JSON Schema has a type."""
    if isinstance(node, list):
        return [as_json_schema(item) for item in node]
    if not isinstance(node, dict):
        return node
    plain = {key: as_json_schema(value) for key, value in node.items()}
    return {"anyOf": [plain, {"type": "null"}]} if node.get("nullable") is True else plain


@pytest.mark.corpus
def test_the_double_and_the_reader_keep_to_the_openapi_file(run, serve, corpus):
    api = yaml.load((corpus / "langfuse-api/openapi.yml").read_text(), yaml.CSafeLoader)
    components, seen = as_json_schema(api["components"]), set()

    def check(value, schema):
        jsonschema.Draft4Validator({"allOf": [schema], "components": components}).validate(value)

    for version in (1, 2):
        langfuse = LangfuseServer(serve, version)
        run(watched(langfuse.source()))
        for score in langfuse.scores:
            check(score, {"$ref": "#/components/schemas/CreateScoreRequest"})
        stock(langfuse)
        run(reading(langfuse, tags=["prod"], to=at(7200), **{"from": at(0)}))
        run(reading(langfuse, tags=["nfrspec"], wait_seconds=1))
        for route, query, reply in langfuse.exchanges:
            seen.add(route := "traces/{traceId}" if route.startswith("traces/") else route)
            operation = api["paths"][f"/api/public/{route}"]["get"]
            assert query.keys() <= {parameter["name"] for parameter in operation["parameters"]}
            check(reply, operation["responses"]["200"]["content"]["application/json"]["schema"])
    assert seen == {"v2/observations", "v3/scores", "traces", "traces/{traceId}"}
