"""Whose failure an error is, in the words of many servers, and what the run does about it."""

import json

import pytest

from nfrspec.api import InfraError, LimitReached, PermanentError, TransientError
from nfrspec.plugins.backends.failures import Filtered, Rejected, UnreadableCall, failure
from nfrspec.trial import meter
from tests.model_server import (
    ModelServer,
    call,
    delta,
    document,
    error,
    events,
    incident,
    say,
    side_by_side,
)

WORDINGS = {
    LimitReached: [
        (400, "This model's maximum context length is 4096 tokens."),
        (400, "The input token count (9) exceeds the maximum number of tokens"),
        (400, "The prompt (length 9) is longer than the maximum model length of 8"),
        (400, "Input tokens exceed the configured limit of 272000 tokens."),
        (400, "Input is too long for requested model."),
        (400, "prompt is too long: 210000 tokens > 200000 maximum"),
        (400, "input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000"),
        (400, "Please reduce the length of the messages or completion."),
        (400, "This model's maximum prompt length is 131072 but the request contains 140000"),
        (400, "Prompt contains 40000 tokens, too large for model with 32768 maximum context"),
        (400, "Range of input length should be [1, 30720]"),
        (400, "The number of tokens to keep is greater than the context length"),
        (400, "too many tokens: the total cannot exceed 4081"),
        (400, "max_tokens must be at least 1, got -120."),
        (400, "The conversation does not fit in the model's memory window"),
        (400, "Invalid 'messages[3].content': string too long."),
        (413, "<html>413</html>"),
        (422, "`inputs` tokens + `max_new_tokens` must be <= 2048"),
        (422, "`inputs` must have less than 1024 tokens. Given: 1500"),
        (500, "Context size has been exceeded."),
    ],
    TransientError: [
        (500, "context deadline exceeded"),
        (500, "Request exceeded the time limit"),
        (500, "CUDA out of memory: the request is too large"),
        (503, "Too many requests; tokens exceed capacity"),
        (429, "Too many tokens, please wait before trying again."),
        (429, "You exceeded your current quota, please check your plan and billing details."),
        (408, "timed out"),
        (529, "Overloaded"),
    ],
    UnreadableCall: [
        (500, "error parsing tool call: raw='{', err=unexpected end"),
        (500, "XML syntax error on line 3: unexpected EOF"),
        (500, "failed to parse JSON: unexpected end of JSON input"),
        (500, "empty function name"),
        (500, "failed to parse cogito JSON tool call"),
        (400, "Failed to call a function. Please adjust your prompt."),
    ],
    PermanentError: [
        (429, "insufficient_quota"),
        (429, "Quota exceeded: GenerateRequestsPerDayPerProjectPerModel"),
        (402, "Insufficient Balance"),
        (400, "Your credit balance is too low to access the API."),
        (401, "no"),
        (400, "API key expired. Please renew the API key."),
    ],
    Filtered: [(400, "content_filter"), (403, "Your input was flagged for violence")],
    InfraError: [(403, "<html>Blocked</html>")],
    Rejected: [
        (400, "max_tokens is too large: 99999. This model supports at most 16384."),
        (400, "Invalid 'tools': array too long. The request may have 128."),
        (400, "failed to parse JSON body"),
        (413, "Request too large on tokens per minute (TPM): Limit 6000, Requested 9000"),
        (429, "Request too large on tokens per min (TPM): Limit 30000, Requested 31000"),
    ],
}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(meter, "FIRST_BACKOFF_SECONDS", 0.001)


@pytest.mark.parametrize("kind", WORDINGS)
def test_whose_failure_an_error_is(kind):
    def judged(status, message):
        return type(failure(status, json.dumps([{"error": {"message": message}}])))

    assert [case for case in WORDINGS[kind] if judged(*case) is not kind] == []


def test_a_gateway_shows_its_providers_words():
    raw = json.dumps({"error": {"message": "the signature is missing"}})
    body = json.dumps({"error": {"message": "Provider returned error", "metadata": {"raw": raw}}})
    assert str(failure(400, body)).endswith("Provider returned error: the signature is missing")


@pytest.mark.parametrize(
    ("body", "seconds"), [('[{"retryDelay": "25s"}]', 25), ("Please try again in 250ms.", 0.25)]
)
def test_the_wait_may_stand_in_the_body(body, seconds):
    assert failure(429, body).retry_after == seconds


def test_a_rate_limit_is_waited_out_beyond_the_retries(run, serve):
    model = ModelServer(serve, *[error(429)] * 5, say("RESOLVED"))
    result = run(incident(model.backend(retries=1)))
    assert [event["outcome"] for event in result.events("Ended")] == ["passed"]
    assert result.row["llm_retries"] == "5"


def test_an_error_that_never_mends_stops_the_backend_with_advice(run, serve):
    refusals = {
        "add credit": error(429, "insufficient_quota"),
        "check the backend's api_key": error(401, "revoked"),
        "set `api: responses`": error(400, "To use function tools, use /v1/responses."),
        "`tool_calls: text`": error(400, '"auto" tool choice requires --enable-auto-tool-choice'),
        "check the backend's model": error(404, "The model `tiny` does not exist"),
        "check the backend's base_url": error(404, "Not Found"),
        "extra_body": error(400, "Unsupported value: 'temperature' does not support 0"),
        "given up after 4 refusals": lambda request: error(400, f"no: {request['seed']}"),
    }
    servers = [ModelServer(serve, refusal) for refusal in refusals.values()]
    backends = {f"b{number}": server.backend() for number, server in enumerate(servers)}
    result = run(side_by_side(backends, repeats=3, concurrency=1), code=3)
    details = "\n".join(event["detail"] for event in result.events("Ended"))
    assert [advice for advice in refusals if advice not in details] == []
    assert [len(server.requests) for server in servers] == [1] * 7 + [4]


def test_a_refusal_of_some_prompts_stops_nothing(run, serve):
    model = ModelServer(serve, say("RESOLVED"), *[error(400, "odd")] * 6, say("RESOLVED"))
    rows = run(incident(model.backend(), repeats=4, concurrency=1), code=3).rows
    assert [row["outcome"] for row in rows] == ["passed", "infra_error", "infra_error", "passed"]


def test_a_field_that_the_user_never_asked_for_is_left_out_once_refused(run, serve):
    def strict(request):
        fault = {"type": "extra_forbidden", "loc": ["body", "seed"], "msg": "not permitted"}
        return document({"detail": [fault]}, 422) if "seed" in request else say("RESOLVED")

    ours, theirs = ModelServer(serve, strict), ModelServer(serve, strict)
    result = run(side_by_side({"ours": ours.backend(), "theirs": theirs.backend(seed=1)}), code=3)
    assert [row["outcome"] for row in result.rows] == ["passed", "infra_error"]
    assert "refuses `seed`" in result.err and len(theirs.requests) == 1


def test_a_reply_that_is_no_answer_is_never_graded(run, serve):
    gateway = delta("error")
    gateway["choices"][0]["native_finish_reason"] = "MALFORMED_FUNCTION_CALL"
    cases = {
        "gemini": (events(delta("function_call_filter: MALFORMED_FUNCTION_CALL")), "passed 1 0"),
        "gateway": (events(gateway), "passed 1 0"),
        "no-resource": (events(delta("insufficient_system_resource", content="a")), "passed 0 1"),
        "nothing": (events(delta(role="assistant", content="")), "passed 0 1"),
        "filter": (events(delta("content_filter", content="RESOLVED")), "agent_error 0 0"),
        "filter-400": (error(400, "content_filter"), "agent_error 0 0"),
        "window": (events(delta("model_context_window_exceeded", content="a")), "limit 0 0"),
    }
    backends = {n: ModelServer(serve, c[0], say("RESOLVED")).backend() for n, c in cases.items()}
    result = run(side_by_side(backends))
    seen = [
        " ".join(map(r.get, ("outcome", "malformed_calls", "llm_retries"))) for r in result.rows
    ]
    assert seen == [expected for _, expected in cases.values()]
    assert sum("content filter" in event.get("detail", "") for event in result.events("Ended")) == 2


def test_any_refusal_of_a_prompt_that_outgrew_a_known_window_is_the_agents_limit(run, serve):
    model = ModelServer(serve, call("get_alerts"), error(400, "Ungültige Anfrage"))
    spec = incident(model.backend(context_window=200))
    spec["scenarios"][0]["cases"][0]["tools"]["get_alerts"]["returns"] *= 100
    assert run(spec).row["outcome"] == "limit"
