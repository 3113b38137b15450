"""Replies that real servers gave, and the quirks that others are known for."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nfrspec.api import LimitReached, TransientError, Usage
from nfrspec.plugins.backends.failures import Rejected, failure
from nfrspec.plugins.backends.protocols.chat import ChatReader
from nfrspec.plugins.backends.protocols.ollama import OllamaReader
from tests.model_server import (
    ModelServer,
    Raw,
    delta,
    document,
    events,
    incident,
    say,
    side_by_side,
)

CAPTURES = Path(__file__).with_name("captures")
OLLAMA = {"system_fingerprint": "fp_ollama"}
PASSWD, PAYMENTS = {"path": "/etc/passwd"}, {"path": "payments/file.txt"}
# The start of the text, the arguments of read_file, and the tokens in and out.
REPLIES = {
    "llamacpp_openai_text.json": ("Kubernetes is a container", None, 26, 48),
    "llamacpp_openai_text.sse": ("Kubernetes is a container", None, 26, 48),
    "llamacpp_openai_text_nousage.sse": ("Kubernetes is", None, None, None),
    "llamacpp_openai_toolcall.json": ("", PAYMENTS, 346, 39),
    "llamacpp_openai_toolcall.sse": ("", PAYMENTS, 346, 39),
    "llamacpp_openai_toolcall_truncated.json": ("", "{", 346, 20),
    "llamacpp_openai_unknown_model.json": ("Kuber", None, 26, 2),
    "llamacpp_stocktemplate_tools_auto.json": ("Here are the pods", None, 37, 64),
    "llamacpp_stocktemplate_tools_required.json": ("Here are the pods", None, 37, 64),
    "ollama_native_context_overflow.json": ("I've", None, 256, 2),
    "ollama_native_text.ndjson": ("Kubernetes is an", None, 26, 48),
    "ollama_native_toolcall.json": ("", PASSWD, 281, 37),
    "ollama_native_toolcall.ndjson": ("", PASSWD, 281, 37),
    "ollama_openai_context_overflow.json": ("As for", None, 2048, 2),
    "ollama_openai_text.json": ("Kubernetes is an", None, 26, 48),
    "ollama_openai_text.sse": ("Kubernetes is an", None, 26, 48),
    "ollama_openai_text_nousage.sse": ("Kubernetes is", None, None, None),
    "ollama_openai_toolcall.json": ("", PASSWD, 281, 37),
    "ollama_openai_toolcall.sse": ("", PASSWD, 281, 37),
    "ollama_openai_toolcall_swallowed.json": ("", None, 269, 35),
    "ollama_openai_toolcall_truncated.json": ("", None, 281, 20),
}
ERRORS = {
    "llamacpp_error_503_loading.json": (503, TransientError, "Loading model"),
    "llamacpp_openai_bad_request.json": (400, Rejected, "'messages' is required"),
    "llamacpp_openai_context_overflow.json": (400, LimitReached, "3021 tokens"),
    "llamacpp_openai_context_overflow_stream.json": (400, LimitReached, "3021 tokens"),
    "ollama_native_context_overflow_notruncate.json": (400, LimitReached, "input length"),
    "ollama_native_unknown_model.json": (404, Rejected, "model 'nope' not found"),
    "ollama_openai_bad_request.json": (400, Rejected, "too short"),
    "ollama_openai_tools_unsupported.json": (400, Rejected, "set `tool_calls: text`"),
    "ollama_openai_unknown_model.json": (404, Rejected, "model 'nope' not found"),
}


def captured(name):
    return Raw([(CAPTURES / name).read_bytes()])


def read(response, kind=ChatReader):
    reader = kind()
    for part in response.parts:
        reader.feed(part)
    return reader.reply()


def fragment(name=None, arguments=None, **keys):
    return delta(tool_calls=[keys | {"function": {"name": name, "arguments": arguments}}])


def usage(prompt, completion, **more):
    return {"usage": {"prompt_tokens": prompt, "completion_tokens": completion} | more}


@pytest.mark.parametrize("name", REPLIES)
def test_a_captured_reply(name):
    text, arguments, *tokens = REPLIES[name]
    reply = read(captured(name), OllamaReader if "native" in name else ChatReader)
    assert reply.text.startswith(text) and bool(reply.text) == bool(text)
    calls = [(call.name, call.arguments) for call in reply.calls]
    assert calls == ([("read_file", arguments)] if arguments else [])
    assert [reply.usage.input_tokens, reply.usage.output_tokens] == tokens


@pytest.mark.parametrize("name", ERRORS)
def test_a_captured_error(name):
    status, kind, words = ERRORS[name]
    error = failure(status, (CAPTURES / name).read_text())
    assert type(error) is kind and words in str(error)


def test_the_servers_own_times():
    ollama = read(captured("ollama_native_text.ndjson"), OllamaReader).usage
    assert ollama == Usage(26, 48, None, None, None, 0.04235, 0.162648, 0.869009)
    llama = read(captured("llamacpp_openai_text.sse")).usage
    assert llama == Usage(26, 48, 25, None, 74, None, 0.049992, 2.01137)


@given(
    st.text('a é😀\u2028\x85\n\r"{', min_size=1),
    st.integers(1, 40),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_text_survives_any_split_of_the_bytes(text, size, newline):
    chunks = [json.dumps(c, ensure_ascii=False) for c in (delta(content=text), delta("stop"))]
    data = "".join(f": ping{newline}data:{chunk}{newline}{newline}" for chunk in chunks).encode()
    assert read(Raw([data[i : i + size] for i in range(0, len(data), size)])).text == text


def test_an_indented_document_is_one_reply():
    whole = {"choices": [{"message": {"content": [{"type": "text", "text": "hi"}]}}]}
    assert read(Raw([json.dumps(whole, indent=2).encode()])).text == "hi"


def test_repeated_usage_is_not_added_up():
    azure = {"choices": [], "id": "", "model": ""}
    chunks = [delta(content="a") | usage(9, 1), delta("stop", content="b") | usage(9, 2)]
    assert read(events(azure, *chunks, {"choices": [], "usage": None})).usage == Usage(9, 2)


@pytest.mark.parametrize(
    "fragments",
    [
        [fragment("a", '{"x":1}', id="1"), fragment("b", "{}", id="2")],
        [fragment("a", '{"x":1}', id="1", index=0), fragment("b", "{}", id="2", index=0)],
        [fragment("a", '{"x":1}', id=""), fragment("b", "{}", id="")],
        [fragment("a", {"x": 1}), fragment("b", {})],
        [
            fragment("a", '{"x"', id="1", index=0),
            fragment("b", "", id="2", index=1),
            fragment(None, ":1}", index=0),
        ],
        [fragment("a", '{"x"', id="1"), fragment("a", ":1}", id="1"), fragment("b", id="2")],
    ],
    ids=["no index", "index 0", "no id", "objects", "interleaved", "repeated id"],
)
def test_fragments_make_two_calls(fragments):
    calls = read(events(*fragments, delta("stop"))).calls
    assert [(call.name, call.arguments) for call in calls] == [("a", {"x": 1}), ("b", {})]


@pytest.mark.parametrize(
    "pieces",
    [
        [("look", "{}", "1"), (None, '{"x":', None), (None, "1}", None)],
        [("look", "{}", "1"), ("look", '{"x":1}', None)],
        [("look", '{"x":1}', "1"), (None, "{}", None)],
        [("look", "", "1"), (None, '{"x":', "2"), (None, "1}", "3")],
        [("look", "", "1"), ("look", '{"x":', "2"), ("look", "1}", "3")],
        [("lo", None, "1"), ("ok", None, None), (None, '{"x":1}', None)],
        [("lo", None, "1"), ("look", None, "1"), (None, '{"x":1}', None)],
        [(None, '{"x":', None), ("look", "1}", "1")],
        [("look", '{"x"', "1"), (None, '{"x":1', None), (None, '{"x":1}', None)],
        [("look", '{"x"', "1"), (None, ":1}", None), ("look", '{"x": 1}', "1")],
    ],
)
@pytest.mark.parametrize("index", [0, None])
def test_an_odd_stream_makes_one_sound_call(pieces, index):
    fragments = [fragment(name, text, id=call_id, index=index) for name, text, call_id in pieces]
    calls = read(events(*fragments, delta("tool_calls"))).calls
    assert [(call.name, call.arguments) for call in calls] == [("look", {"x": 1})]


@pytest.mark.parametrize("ids", [("1", "1"), ("1", "2"), (None, None)])
def test_one_tool_may_be_called_twice_at_one_index(ids):
    fragments = [fragment("look", f'{{"x":{n}}}', id=i, index=0) for n, i in enumerate(ids)]
    calls = read(events(*fragments, delta("tool_calls"))).calls
    assert [call.arguments for call in calls] == [{"x": 0}, {"x": 1}]


def test_a_stream_that_repeats_itself_at_the_end_is_read_once():
    again = {"choices": [{"delta": {}, "message": {"content": "hi"}, "finish_reason": "stop"}]}
    assert read(events(delta(content="hi"), again)).text == "hi"


@pytest.mark.parametrize("absurd", ["1e400", "9" * 400, "-1", "1.5", "true", '"many"', "NaN"])
def test_an_absurd_count_is_unknown(absurd):
    counts = f'data: {{"usage": {{"prompt_tokens": {absurd}, "completion_tokens": 2.0}}}}\n'
    stream = Raw([counts.encode(), *events(delta("stop", content="a")).parts])
    assert read(stream).usage == Usage(None, 2)


@pytest.mark.parametrize("arguments", ["[1]", '{"x": NaN}', "{'x': 1}", ""])
def test_broken_arguments_are_not_mended(arguments):
    assert read(events(fragment("a", arguments), delta("length"))).calls[0].arguments == arguments


def test_a_missing_prompt_count_is_unknown():
    reply = read(document({"done": True, "eval_count": 5}), OllamaReader)
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (None, 5)


@pytest.mark.parametrize(
    ("response", "kind"),
    [
        (events(*[delta(content=" pod") | OLLAMA] * 31, done=False), ChatReader),
        (document({"message": {"content": " pod" * 31}, "done": False}), OllamaReader),
        (
            document({"choices": [{"message": {"content": " pod" * 31}}]} | usage(0, 0)),
            ChatReader,
        ),
    ],
)
def test_a_model_that_ollama_stops_for_looping_has_replied(response, kind):
    reply = read(response, kind)
    assert (reply.text, reply.usage) == (" pod" * 31, Usage())


def test_another_servers_stream_that_ends_in_a_repetition_was_cut():
    with pytest.raises(TransientError):
        read(events(delta(content="| Pod |\n|" + "-" * 40), done=False))


def test_time_to_first_token_skips_the_role_and_includes_thinking(run, serve):
    backends = {}
    for field in ("content", "reasoning", "reasoning_content"):
        opening = [delta(role="assistant", content=""), 0.1, delta(**{field: "Hm."})]
        model = ModelServer(serve, events(*opening, 0.4, delta("stop", content="RESOLVED")))
        backends[field] = model.backend()
    rows = run(side_by_side(backends)).rows
    assert all(0.1 <= float(r["ttft_seconds"]) < float(r["llm_seconds"]) - 0.01 for r in rows)


def test_gemini_gets_its_signature_back_and_its_thinking_is_counted(run, serve):
    signature = {"google": {"thought_signature": "abc"}}
    called = fragment("get_alerts", "{}", id="", extra_content=signature)
    counts = usage(20, 198, total_tokens=623)
    model = ModelServer(serve, events(called | counts, delta("stop") | counts), say("RESOLVED"))
    row = run(incident(model.backend(prices={"input": 0, "output": 1e6}))).row
    *_, assistant, result = model.requests[1]["messages"]
    assert assistant["tool_calls"][0]["extra_content"] == signature
    assert assistant["tool_calls"][0]["id"] == result["tool_call_id"] != ""
    assert (row["unattributed_tokens"], row["total_tokens"]) == ("405", "733")
    assert float(row["cost"]) == 198 + 405 + 10


def test_only_a_stream_that_kept_pace_shows_the_speed():
    words = [delta(content="a"), delta(content="b"), delta("stop")]
    thought = {"completion_tokens_details": {"reasoning_tokens": 3}}
    assert read(events(*words, usage(5, 2))).paced
    assert read(events(delta(reasoning="hm"), *words, usage(5, 5, **thought))).paced
    assert not read(events(*words, usage(5, 5, **thought))).paced
    assert not read(captured("ollama_openai_toolcall.sse")).paced


def test_a_prompt_that_ollama_cut_is_the_agents_limit(run, serve):
    model = ModelServer(serve, captured("ollama_openai_context_overflow.json"))
    result = run(incident(model.backend(context_window=2048)))
    assert result.row["outcome"] == "limit" and "`use: ollama`" in result.err


def test_a_template_that_drops_tools_is_noticed(run, serve):
    spec = incident(
        ModelServer(serve, captured("llamacpp_stocktemplate_tools_auto.json")).backend()
    )
    spec["scenarios"][0]["cases"][0]["tools"]["get_alerts"]["description"] *= 20
    assert "too few prompt tokens" in run(spec).err


def test_listings_give_the_window_and_ollama_is_told_not_to_truncate(run, serve):
    pages = {
        "/v1/models": captured("llamacpp_models.json"),
        "/api/tags": captured("ollama_tags.json"),
        "/api/ps": captured("ollama_ps.json"),
    }
    llama = ModelServer(serve, say("RESOLVED"), pages=pages)
    assert float(run(incident(llama.backend(model="smol360"))).row["context_use"]) == 0.053711

    replies = map(captured, ["ollama_native_text.ndjson", "ollama_native_toolcall.ndjson"])
    ollama = ModelServer(serve, *replies, pages=pages)
    backend = {"use": "ollama", "base_url": ollama.root, "model": "smol360-tools"}
    result = run(incident(backend | {"max_tokens": 48, "context_window": 512}, "two-pass"))
    sent = ollama.requests[0]
    assert (sent["truncate"], sent["shift"]) == (False, False)
    assert (sent["options"]["num_ctx"], sent["options"]["num_predict"]) == (512, 48)
    assert result.row["outcome"] == "limit"  # 281 tokens, and Ollama gave a window of 256
    assert float(result.row["load_seconds"]) == 0.122524
