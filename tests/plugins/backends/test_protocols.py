"""The three APIs give the same trial, the same tokens and the same cost."""

from dataclasses import replace

import pytest

from nfrspec.api import Message, Offer, Prices, Request, ToolCall, TransientError, Usage
from nfrspec.plugins.backends.base import APIS as PROTOCOLS
from nfrspec.plugins.backends.protocols.messages import MessagesReader
from nfrspec.plugins.backends.protocols.reader import ErrorInReply
from nfrspec.plugins.backends.protocols.responses import ResponsesReader
from tests.model_server import (
    APIS,
    SEAL,
    ModelServer,
    call,
    delta,
    document,
    events,
    incident,
    say,
    side_by_side,
)
from tests.plugins.backends.test_replies import fragment, read

USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 50,
    "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300},
    "completion_tokens_details": {"reasoning_tokens": 20},
}
PRICES = {"input": 1000, "output": 10_000, "cached_input": 100, "cache_write": 1250}
COUNTS = ("input", "output", "cached", "cache_write", "reasoning", "total")
each_protocol = pytest.mark.parametrize("api", PROTOCOLS.values(), ids=PROTOCOLS)


def message_events(*events_between, start=None, end=None, reason="end_turn"):
    begun = {"type": "message_start", "message": {"usage": start}}
    ended = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": end}
    return events(begun, *events_between, ended, {"type": "message_stop"}, done=False)


def test_tokens_cost_and_timing_agree_in_every_api_streamed_or_whole(run, serve):
    restart = call("restart", {"service": "checkout"}, USAGE, 0.05, thinking="Hm.")
    backends = {
        f"{name}-{stream}": ModelServer(serve, restart, say("RESOLVED", USAGE, 0.05)).backend(
            **options, stream=stream, prices=PRICES
        )
        for name, options in APIS.items()
        for stream in (True, False)
    }
    rows = run(side_by_side(backends)).rows
    assert len(rows) == 6
    for row in rows:
        assert (row["outcome"], row["tool_calls"], row["tool_errors"]) == ("passed", "1", "0")
        assert [int(row[f"{n}_tokens"]) for n in COUNTS] == [2000, 100, 1200, 600, 40, 2100]
        assert float(row["cost"]) == pytest.approx(2 * (0.1 + 0.06 + 0.375 + 0.5))
        if row["agent"].endswith("True"):  # The events that open a stream are no output.
            assert float(row["ttft_seconds"]) >= 0.05
        else:
            assert row["ttft_seconds"] == ""


def test_sealed_thinking_goes_back_in_its_place(run, serve):
    script = call("functions.get_alerts", thinking="Let me look."), say("RESOLVED")
    servers = {name: ModelServer(serve, *script) for name in APIS}
    backends = {name: servers[name].backend(**APIS[name], api_key="key") for name in APIS}
    run(side_by_side(backends))

    *_, said, _ = servers["chat"].requests[1]["messages"]
    assert said["reasoning_content"] == "Let me look."
    assert said["tool_calls"][0]["function"]["name"] == "functions_get_alerts"

    sent = servers["responses"].requests[1]
    *_, thought, made, result = sent["input"]
    assert (thought["encrypted_content"], made["name"]) == (SEAL, "functions_get_alerts")
    assert (result["type"], result["call_id"]) == ("function_call_output", made["call_id"])
    assert sent["store"] is False and "seed" not in sent

    sent, headers = servers["messages"].requests[1], servers["messages"].headers[1]
    _, (thought, made), (result,) = (turn["content"] for turn in sent["messages"])
    assert thought == {"type": "thinking", "thinking": "Let me look.", "signature": SEAL}
    assert (made["input"], result["tool_use_id"]) == ({}, made["id"])
    assert sent["system"] and sent["max_tokens"]
    assert (headers["x-api-key"], headers["anthropic-version"]) == ("key", "2023-06-01")


def test_thinking_goes_back_with_a_reworded_message_and_a_made_up_result_does_not(run, serve):
    written = 'TOOL_CALL: {"tool": "get_alerts"}\nTOOL_RESULT: invented'
    servers = {n: ModelServer(serve, say(written, thinking="Hm."), say("RESOLVED")) for n in APIS}
    run(side_by_side({n: servers[n].backend(**APIS[n], tool_calls="text") for n in APIS}))
    for server in servers.values():
        assert "Hm." in str(server.requests[1]) and "invented" not in str(server.requests[1])


def test_chat_servers_get_their_reasoning_back_under_their_own_names(run, serve):
    text, sealed = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted"}
    details = [text | {"text": "a"}, text | {"text": "b"}, text | {"signature": "s"}]
    details += [sealed | {"data": "x"}, sealed | {"data": "y"}]
    thoughts = [[{"type": "thinking", "thinking": [{"type": "text", "text": t}]}] for t in "ab"]
    cases = {
        "reasoning_content": (["a", None, "b"], "ab"),
        "reasoning": ([""], ""),
        "reasoning_details": (
            [[piece] for piece in details],
            [text | {"text": "ab", "signature": "s"}, *details[3:]],
        ),
        "content": (thoughts, [{"type": "thinking", "thinking": [{"type": "text", "text": "ab"}]}]),
    }
    called = fragment("get_alerts", "{}", id="1"), delta("tool_calls")
    servers = {
        key: ModelServer(serve, events(*(delta(**{key: p}) for p in pieces), *called), say("done"))
        for key, (pieces, _) in cases.items()
    }
    run(side_by_side({key: server.backend() for key, server in servers.items()}))
    for key, server in servers.items():
        said = server.requests[1]["messages"][-2]
        assert said[key] == cases[key][1]
        assert set(said) == {"role", "content", "tool_calls", key}


def test_ollama_gets_its_thinking_back(run, serve):
    message = {"thinking": "Hm.", "tool_calls": [{"function": {"name": "get_alerts"}}]}
    replies = (document({"message": m, "done": True}) for m in (message, {"content": "RESOLVED"}))
    model = ModelServer(serve, *replies)
    run(incident({"use": "ollama", "base_url": model.root, "model": "tiny"}))
    assert model.requests[1]["messages"][-2]["thinking"] == "Hm."


def test_anthropics_address_needs_no_version_and_an_alias_finds_its_dated_model(run, serve):
    listed = document({"data": [{"id": "tiny-20250929", "max_input_tokens": 1100}]})
    model = ModelServer(serve, say("RESOLVED"), pages={"/v1/models": listed})
    row = run(incident(model.backend(use="anthropic", base_url=model.root))).row
    assert (model.paths, row["context_use"]) == (["/v1/messages"], "0.1")


@each_protocol
def test_a_request_is_read_back_as_it_was_written(api):
    look, fix = ToolCall("1", "look", {"at": "pods"}), ToolCall("2", "fix", {})
    messages = [
        Message("system", "Be brief."),
        Message("user", "Mend it."),
        Message("assistant", "Both.", [look, fix]),
        Message("tool", "three pods", answers=look),
        Message("tool", "fixed", answers=fix),
        Message("user", "And?"),
        Message("assistant", "Done."),
    ]
    request = Request(messages, [Offer("look", "Look.", {"type": "object"})])
    again = api.request(api.body(request, True))
    assert [replace(m, calls=m.calls or ()) for m in again.messages] == messages
    assert again.tools == request.tools


@each_protocol
@pytest.mark.parametrize("odd", [None, 3, "text", [None, 3, {"role": [], "content": {}}], {"a": 1}])
def test_any_request_can_be_read(api, odd):
    turn = {"role": "assistant", "content": odd, "tool_calls": odd}
    for given in (odd, [turn]):
        sent = {"messages": given, "input": given, "tools": odd, "system": odd}
        assert all(isinstance(message.text, str) for message in api.request(sent).messages)


def test_messages_counts_are_running_totals_that_leave_the_cache_out():
    text = {"type": "content_block_delta", "index": 0, "delta": {"text": "hi"}}
    start = {"input_tokens": 10, "cache_creation_input_tokens": 90, "output_tokens": 1}
    start["cache_creation"] = {"ephemeral_1h_input_tokens": 40}
    end = {"input_tokens": 0, "output_tokens": 5}
    usage = read(message_events(text, start=start, end=end), MessagesReader).usage
    assert usage == Usage(100, 5, cache_write_tokens=90, long_cache_write_tokens=40)
    assert Prices(1e6, 0, None, 1.25e6, 2e6).of(usage) == 10 + 50 * 1.25 + 40 * 2
    assert Prices(1e6, 0).of(usage) == 100
    assert read(message_events(text, start=start), MessagesReader).usage.output_tokens is None


@pytest.mark.parametrize(
    ("reason", "finish"),
    [("max_tokens", "length"), ("refusal", "content_filter"), ("stop_sequence", "stop")],
)
def test_why_a_message_ended(reason, finish):
    assert read(message_events(reason=reason), MessagesReader).finish == finish


def test_a_response_is_read_from_its_items_and_its_answer_is_the_final_one():
    def said(text, phase):
        item = {"type": "message", "phase": phase, "content": [{"text": text}]}
        return {"type": "response.output_item.done", "item": item}

    cut = {"output": [], "incomplete_details": {"reason": "max_output_tokens"}}
    items = said("Let me see.", "commentary"), said("It is the cart.", "final_answer")
    reply = read(events(*items, {"type": "response.incomplete", "response": cut}), ResponsesReader)
    assert (reply.text, reply.finish, reply.usage) == ("It is the cart.", "length", Usage())


@pytest.mark.parametrize(
    ("reader", "event", "status"),
    [
        (MessagesReader, {"type": "error", "error": {"type": "overloaded_error"}}, 500),
        (MessagesReader, {"type": "error", "error": {"type": "rate_limit_error"}}, 429),
        (ResponsesReader, {"type": "error", "code": "invalid_prompt", "message": "no"}, 400),
        (
            ResponsesReader,
            {"type": "response.failed", "response": {"error": {"code": "rate_limit_exceeded"}}},
            429,
        ),
    ],
)
def test_an_error_in_a_stream_has_a_status(reader, event, status):
    with pytest.raises(ErrorInReply) as raised:
        read(events(event), reader)
    assert raised.value.status == status


@pytest.mark.parametrize(
    ("reader", "event"),
    [
        (MessagesReader, {"type": "content_block_delta", "index": 0, "delta": {"text": "half"}}),
        (ResponsesReader, {"type": "response.output_text.delta", "delta": "half"}),
    ],
)
def test_a_stream_without_its_last_event_is_no_reply(reader, event):
    with pytest.raises(TransientError):
        read(events(event, done=False), reader)
