"""An endpoint's faults are never the agent's, and the agent's limits are never the endpoint's."""

import time
from email.utils import formatdate
from pathlib import Path

import pytest

from nfrspec.plugins.backends.failures import failure
from nfrspec.plugins.support.processes.run import free_port
from nfrspec.trial import meter
from tests.model_server import (
    ModelServer,
    Raw,
    call,
    delta,
    error,
    events,
    incident,
    say,
    side_by_side,
)

PRICES = {"input": 1000, "output": 10000}  # 0.2 for a call of the scripted server
HALF = events(delta(content="UNFINISHED"), done=False)
FAULTS = {
    "throttled": error(429),
    "broken": error(500),
    "cut": Raw(HALF.parts, cut=True),
    "ends-early": HALF,
    "error-in-stream": events(delta(content="a"), {"error": {"message": "engine died"}}),
    "aborted": events(delta("abort", content="a")),
    "not-the-api": Raw([b"<html>Sign in</html>"]),
    "garbled": Raw([b"data: {oops\n\n"]),
    "silence": Raw([30]),
    "only-keep-alives": Raw([b": ping\n\n", 0.05] * 600),
}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(meter, "FIRST_BACKOFF_SECONDS", 0.002)
    monkeypatch.setattr(meter, "PATIENCE_SECONDS", 5)


def test_a_fault_is_retried_and_is_not_the_agents(run, serve):
    backends = {
        name: ModelServer(serve, fault, say("RESOLVED")).backend(timeout_seconds=0.4, retries=9)
        for name, fault in FAULTS.items()
    }
    result = run(side_by_side(backends, limits={"steps": 1}))
    seen = {
        row["agent"]: (row["outcome"], row["input_tokens"], int(row["llm_retries"]) > 0)
        for row in result.rows
    }
    assert seen == dict.fromkeys(FAULTS, ("passed", "100", True))
    assert {ended["answer"] for ended in result.events("Ended")} == {"RESOLVED"}


def test_retry_after_is_kept_and_stops_the_clock(run, serve):
    model = ModelServer(serve, error(429, Retry_After="1.1"), say("RESOLVED"))
    row = run(incident(model.backend(), limits={"seconds": 1})).row
    assert row["outcome"] == "passed"
    assert float(row["retry_seconds"]) >= 1.1 > float(row["latency_seconds"])


def test_retry_after_may_be_a_date_or_nonsense():
    assert 30 < failure(429, "", formatdate(time.time() + 60, usegmt=True)).retry_after <= 60
    assert [failure(503, "", text).retry_after for text in ("", "soon", "-1", "nan")] == [None] * 4


def test_retries_are_bounded_and_a_lost_trial_is_no_failure(run, serve):
    model = ModelServer(serve, error(500))
    result = run(incident(model.backend(retries=1)), code=3)
    assert (result.row["outcome"], result.row["passed"]) == ("infra_error", "")
    assert len(model.requests) == 2 * 3  # tries of a call, and attempts at a trial
    assert "answered 500: it broke (tried 2 times)" in result.err


def test_a_failing_endpoint_is_given_up_and_others_finish(run, serve, monkeypatch):
    monkeypatch.setattr(meter, "PATIENCE_SECONDS", 0.3)
    broken = ModelServer(serve, error(503, Retry_After="3600"))
    backends = {
        "model": ModelServer(serve, say("RESOLVED")).backend(),
        "broken": broken.backend(retries=1000),
        "gone": broken.backend(base_url=f"http://127.0.0.1:{free_port()}", retries=0),
    }
    result = run(side_by_side(backends, repeats=20), code=3)
    outcomes = {(row["agent"], row["outcome"]) for row in result.rows}
    assert outcomes == {("model", "passed"), ("broken", "infra_error"), ("gone", "infra_error")}
    assert "given up after" in result.err and "cannot reach the model server" in result.err
    assert len(broken.requests) < 40
    assert [result.card["agents"][name]["level"] for name in ("broken", "gone")] == [1, 1]


def test_a_server_that_keeps_a_finished_stream_open_costs_no_retry(run, serve):
    model = ModelServer(serve, Raw([*events(delta("stop", content="RESOLVED")).parts, 30]))
    row = run(incident(model.backend())).row
    assert (row["outcome"], row["llm_retries"]) == ("passed", "0")
    assert float(row["llm_seconds"]) < 20


@pytest.mark.parametrize(
    ("limits", "calls"), [({"steps": 4}, "4"), ({"tokens": 250}, "3"), ({"cost": 0.3}, "2")]
)
def test_a_limit_ends_the_trial(run, serve, limits, calls):
    model = ModelServer(serve, call("get_alerts"))
    row = run(incident(model.backend(prices=PRICES), limits=limits)).row
    assert (row["outcome"], row["passed"], row["llm_calls"]) == ("limit", "false", calls)


@pytest.mark.parametrize(
    "reply", [events(*[delta(content="on and "), 0.05] * 600), say("RESOLVED", wait=0.3)]
)
def test_a_model_that_is_alive_but_slow_times_out(run, serve, reply):
    model = ModelServer(serve, reply)
    assert run(incident(model.backend(), limits={"seconds": 0.2})).row["outcome"] == "timeout"
    assert len(model.requests) == 1


def test_overflow_is_the_agents_limit(run, serve):
    model = ModelServer(serve, error(400, "This model's maximum context length is 8 tokens."))
    assert run(incident(model.backend())).row["outcome"] == "limit"
    assert len(model.requests) == 1


def test_cached_tokens_have_their_own_price(run, serve):
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    usage["prompt_tokens_details"] = {"cached_tokens": 80}
    model = ModelServer(serve, say("RESOLVED", usage))
    row = run(incident(model.backend(prices=PRICES | {"cached_input": 100}))).row
    assert float(row["cost"]) == pytest.approx(0.02 + 0.008 + 0.1)


def test_the_budget_stops_a_run_that_can_be_resumed(run, serve):
    model = ModelServer(serve, say("RESOLVED"))
    spec = incident(model.backend(prices=PRICES), repeats=5, concurrency=1, budget=0.3)
    stopped = run(spec, out="run", code=3)
    assert "budget of 0.3 is spent" in stopped.err
    assert [row["passed"] for row in stopped.rows] == ["true", "true", "", "", ""]
    run(spec, out="run", code=3)
    assert len(model.requests) == 2
    assert {row["passed"] for row in run(spec, "--set", "budget=2", out="run").rows} == {"true"}
    assert len(model.requests) == 5


def test_a_busy_runner_says_so(run, serve):
    hog = """
import time
from nfrspec.api import Factory, hookimpl
from nfrspec.plugins.agents.model.strategies import React

class Hog(React):
    async def run(self, session):
        time.sleep(0.12)
        return await super().run(session)

@hookimpl
def nfrspec_agents():
    return [Factory("hog", "Blocks the event loop.", Hog)]
"""
    Path("hog.py").write_text(hog)
    backend = ModelServer(serve, say("RESOLVED")).backend()
    result = run(incident(backend, "hog", plugins=["hog.py"], repeats=8, concurrency=1))
    assert "too busy for exact timings of tiny" in result.err
