"""Each call and each token counts once, and what is unknown stays unknown."""

import json
from itertools import product

import pytest

from tests.traces import analyzed, at, episode, generation, headline, only, row, save


def otel(id, parent=None, start=0, end=1, **attributes):
    attributes = {f"gen_ai.{k}".replace("__", "."): v for k, v in attributes.items()}
    context = {"trace_id": "0xab", "span_id": id}
    times = {"start_time": at(start), "end_time": at(end)}
    return {"name": id, "context": context, "parent_id": parent, "attributes": attributes} | times


def tokens(given, made):
    return {"usage__input_tokens": given, "usage__output_tokens": made, "request__model": "m"}


@pytest.mark.parametrize(
    ("details", "counts"),
    [
        ({"input": 10, "input_cache_read": 90, "output": 5, "total": 105}, (100, 5, 90, None)),
        ({"input": 10, "input_cached_tokens": 90, "output": 5}, (100, 5, 90, None)),
        ({"input": 100, "input_cached_tokens": 90, "output": 5, "total": 105}, (100, 5, 90, None)),
        (
            {
                "input": 1,
                "cache_read_input_tokens": 9,
                "cache_creation_input_tokens": 5,
                "output": 2,
            },
            (15, 2, 9, None),
        ),
        ({"input": 9, "output": 2, "output_reasoning": 7, "total": 18}, (9, 9, None, 7)),
        (
            {
                "input": "22118",
                "output": "1970",
                "output_reasoning_tokens": "956",
                "total": "24088",
            },
            (22118, 1970, None, 956),
        ),
        (
            {"input": 1, "input_cache_read": 9, "output": 8, "output_reasoning": 3, "total": 18},
            (10, 8, 9, 3),
        ),
        (
            {
                "input": 9,
                "prompt_details.cache_input": 9,
                "output": 8,
                "completion_details.reasoning": 3,
            },
            (9, 8, None, 3),
        ),
        (
            {
                "prompt_tokens": 9,
                "completion_tokens": 8,
                "prompt_tokens_details": {"cached_tokens": 4},
            },
            (9, 8, 4, None),
        ),
        ({"input": 9, "total": 9}, (9, None, None, None)),
        ({"input": 0, "output": 0, "total": 0}, (None,) * 4),
        (None, (None,) * 4),
    ],
)
def test_langfuse_usage(cli, details, counts):
    trace = only(cli, [generation("g", usageDetails=details)])
    assert tuple(trace[f"{k}_tokens"] for k in ("input", "output", "cached", "reasoning")) == counts


@pytest.mark.parametrize("given", [130213, 5])
def test_cache_is_part_of_the_input_unless_it_cannot_be(cli, given):
    cache = {"usage__cache_read__input_tokens": 128955, "usage__cache_creation__input_tokens": 1253}
    assert only(cli, [otel("a", **tokens(given, 1), **cache)])["input_tokens"] == 130213


def test_a_spans_own_counts_hold_where_langfuse_added_the_cache_again(cli):
    stored = {"input": 130213, "input_cached_tokens": 128955, "output": 1, "total": 259169}
    span = otel("a", **tokens(130213, 1), usage__cache_read__input_tokens=128955)
    trace = only(cli, [generation("g", usageDetails=stored, metadata=span)])
    assert (trace["input_tokens"], trace["total_tokens"]) == (130213, 130214)


@pytest.mark.parametrize(
    ("total", "counts"), [(150, (100, 50)), (170, (100, 70)), (180, (130, 50))]
)
def test_the_total_shows_when_a_part_was_counted_apart(cli, total, counts):
    parts = {"usage__reasoning_tokens": 20, "usage__cache_read_input_tokens": 30}
    span = otel("a", **tokens(100, 50), **parts, usage__total_tokens=total)
    assert headline(only(cli, [span]))[2:4] == counts


def test_tokens_that_only_the_total_shows_are_flagged(cli):
    trace = only(cli, [generation("g", usageDetails={"input": 20, "output": 198, "total": 623})])
    assert trace["output_tokens"] == 198 and "405" in trace["notes"][0]


def test_one_call_without_usage_makes_the_total_unknown(cli):
    trace = only(cli, [generation("a"), generation("b", tokens=())])
    assert trace["input_tokens"] is None and "at least 100" in trace["notes"][0]


def test_a_refused_call_counts_and_has_no_tokens(cli):
    trace = only(cli, [generation("a", tokens=(), level="ERROR"), generation("b")])
    assert (*headline(trace), trace["error_rate"]) == (2, 0, 100, 10, 1, 0.5)


def test_a_trace_without_calls_has_unknown_tokens(cli):
    assert headline(only(cli, [row("root")])) == (0, 0, None, None, 1)


@pytest.mark.parametrize("latency", [1.509, 1509])
def test_time_comes_from_timestamps(cli, latency):
    assert only(cli, [generation("g", 0, 1.509, latency=latency)])["llm_seconds"] == 1.509


def test_a_call_logged_afterwards_has_no_speed(cli):
    trace = only(cli, [generation("g", 0, 0.001)])
    assert trace["llm_throughput"] is None and "logged afterwards" in trace["notes"][0]


def test_an_agent_that_repeats_its_childrens_totals(cli):
    agent = otel("a", operation__name="invoke_agent", **tokens(113, 11))
    calls = [otel("b", "a", **tokens(56, 5)), otel("c", "a", **tokens(57, 6))]
    assert headline(only(cli, [agent, *calls])) == (2, 0, 113, 11, 1)


def test_totals_on_a_span_of_no_kind_above_an_agent(cli):
    spans = [
        otel("run", usage__input_tokens=56, usage__output_tokens=5),
        otel("agent", "run", operation__name="invoke_agent"),
        otel("OpenAI._prepare_chat", "agent", operation__name="chat"),
        otel("call", "agent", usage__input_tokens=56, usage__output_tokens=5),
    ]
    trace = only(cli, spans)
    assert (headline(trace), list(trace["tasks"])) == ((1, 0, 56, 5, 1), ["agent"])


def test_calls_without_arguments_can_be_repeats(cli):
    rows = [row(id, "TOOL", name="ls", input={}) for id in "ab"]
    assert only(cli, rows)["repeated_tool_calls"] == 1


def test_three_nested_spans_are_one_call(cli):
    spans = [
        otel("a", **tokens(50, 5)),
        otel("http", "a"),
        otel("b", "http", operation__name="chat", **tokens(50, 5)),
        otel("c", "b", operation__name="chat"),
        otel("outer", "a", operation__name="execute_tool", tool__name="ask"),
        otel("inner", "outer", operation__name="execute_tool", tool__name="ask"),
        otel("d", "inner", **tokens(7, 1)),
        otel("e", "inner", operation__name="embeddings", **tokens(999, 0)),
    ]
    assert headline(only(cli, spans)) == (2, 1, 57, 6, 1)


@pytest.mark.parametrize(("delay", "counts"), [(0.001, (1, 0, 62, 85)), (0.5, (2, 0, 76, 128))])
def test_a_span_with_fewer_tokens_than_its_child_is_a_call_if_it_had_the_time(cli, delay, counts):
    # Langfuse estimates a wrapper's tokens from its text.
    rows = [generation("a", tokens=(14, 43)), generation("b", delay, 1, "a", (62, 85))]
    assert headline(only(cli, rows))[:4] == counts


@pytest.mark.parametrize(
    ("end", "parent", "seconds"), [(9, "g", (1, 8)), (9.01, None, (1, 8)), (12, "g", (12, 0))]
)
def test_a_tool_that_a_calls_span_waited_for_is_not_model_time(cli, end, parent, seconds):
    trace = only(cli, [generation("g", 0, end), row("search", "TOOL", 1, 9, parent)])
    assert (trace["llm_seconds"], trace["tool_seconds"]) == seconds


def test_an_embedding_that_is_typed_as_a_generation_is_no_call(cli):
    rows = [generation("e", tokens=(7,), model="text-embedding-3-small"), generation("g")]
    assert headline(only(cli, rows)) == (1, 0, 100, 10, 1)


def test_events_of_one_call_are_one_call(cli):
    rows = [
        generation("a", 1, 9, name="backend.chat.start-1", tokens=(100,)),
        generation("b", 3, 9, name="backend.chat.success-1", tokens=()),
        generation("c", 3, 9, name="backend.chat.finish-1", tokens=()),
    ]
    trace = only(cli, rows)
    assert (trace["llm_calls"], trace["input_tokens"], trace["llm_seconds"]) == (1, 100, 2)


ASKED = {"id": "c1", "function": {"name": "search", "arguments": '{"q": 1}'}}
OUTPUTS = [
    {"tool_calls": [ASKED]},
    json.dumps({"choices": [{"message": {"tool_calls": [ASKED]}}]}),
    {"output": [{"type": "function_call", "call_id": "c1", "name": "search", "arguments": "{}"}]},
    {"content": [{"type": "tool_use", "id": "c1", "name": "search"}], "tool_calls": [ASKED]},
]


def test_an_untyped_tool_counts_if_something_shows_that_it_ran(cli):
    sequels = [
        row("search", start=1, end=2),
        row("dispatch", "CHAIN", 1, 2, input=[{"name": "search", "args": {}}]),
        generation("h", 1, 2, input=[{"role": "tool", "tool_call_id": "c1"}]),
        generation("h", 1, 2),
    ]
    rows = [
        entry | {"traceId": f"t{number}"}
        for number, (output, later) in enumerate(product(OUTPUTS, sequels))
        for entry in (generation("g", output=output), later)
    ]
    traces = analyzed(cli, save("traces.json", rows))
    seen = [(t["tool_calls"], "no sign that they ran" in str(t["notes"])) for t in traces]
    assert seen == [(1, False), (1, False), (1, False), (0, True)] * len(OUTPUTS)


def test_errors_are_found_by_status_and_once(cli):
    rows = [
        row("a", "TOOL", output="0 errors, nothing failed"),
        row("b", "TOOL", level="ERROR", output={"return_code": 1, "stderr": "no"}),
        row("c", "TOOL", output={"return_code": 0, "stderr": "warning"}),
        row("d", "TOOL"),
        row("e", parent="d", name="Tool Usage Error"),
        row("f", name="Tool Usage Error"),
    ]
    trace = only(cli, rows)
    assert (trace["tool_calls"], trace["tool_errors"]) == (5, 3)


def test_time_that_no_call_covers_is_pointed_out(cli):
    trace = only(cli, [row("root", end=60), generation("g", 0, 20, "root")])
    assert trace["uncovered_seconds"] == 40 and "40.0 s of 60.0 s" in trace["notes"][0]


def test_a_root_without_an_end(cli):
    root, *rest = episode()
    trace = only(cli, [root | {"endTime": None}, *rest])
    assert trace["wall_seconds"] == 10.5 and "no end" in trace["notes"][0]
    assert only(cli, [row("root", end=None)])["wall_seconds"] is None


def chat(id, start=0, end=3, name="chat", **attributes):
    return otel(id, None, start, end, **tokens(500, 40), **attributes) | {"name": name}


@pytest.mark.parametrize(
    ("second", "ids", "calls", "note"),
    [
        ({"start": 0.4, "end": 2.5}, "aa", 1, "a second time"),
        ({"start": 3.1, "end": 3.1}, "aa", 1, "a second time"),
        ({}, "", 1, "a second time"),
        ({"start": 0.01, "end": 2.99, "name": "ChatCompletion"}, "", 1, "a second time"),
        ({"start": 0.01, "end": 2.99}, "", 2, "may be copies"),
        ({"start": 0.2, "name": "litellm", "response__model": "openai/m-2026"}, "", 1, "second"),
        ({"input__messages": "Another question"}, "", 2, "may be copies"),
        ({}, "ab", 2, ""),
        ({"start": 3, "end": 6}, "aa", 2, ""),
        ({"start": 3, "end": 6, "name": "ChatCompletion"}, "", 2, ""),
    ],
)
def test_a_call_that_was_logged_twice_counts_once(cli, second, ids, calls, note):
    one, two = [{"response__id": id} for id in ids] or [{}, {}]
    trace = only(cli, [chat("x", **one), chat("y", **second, **two)])
    assert (trace["llm_calls"], trace["input_tokens"]) == (calls, 500 * calls)
    assert note in trace["notes"][0] if note else not trace["notes"]


def test_a_copy_without_usage_and_a_copy_in_another_trace(cli):
    blind = otel("y", None, 0.01, 3, request__model="m")
    trace = only(cli, [chat("x"), blind])
    assert trace["input_tokens"] is None and "may be copies" in trace["notes"][-1]
    apart = chat("y", response__id="a") | {"context": {"trace_id": "0xcd", "span_id": "y"}}
    _, second = analyzed(cli, save("t.json", [chat("x", response__id="a"), apart]))
    assert "also in the trace ab" in second["notes"][0]


def test_what_an_agents_total_hides_is_unknown_or_noted(cli):
    agent = otel("a", operation__name="invoke_agent", **tokens(130, 850))
    assert headline(only(cli, [agent]))[:4] == (None, None, 130, 850)
    trace = only(cli, [agent, otel("b", "a", **tokens(100, 800))])
    assert trace["input_tokens"] == 100 and "in no call, not counted: 80" in trace["notes"][0]


@pytest.mark.parametrize(("start", "calls"), [(0.5, 1), (1, 2)])
def test_a_tool_call_with_the_same_id_is_a_copy_unless_it_is_a_retry(cli, start, calls):
    pods = {"tool__name": "pods", "tool__call__id": "c1"}
    spans = [otel("a", **pods), otel("b", None, start, 2, **pods)]
    assert only(cli, spans)["tool_calls"] == calls


@pytest.mark.parametrize(
    ("message", "counts"),
    [
        ("GraphInterrupt: approve?", (1, 0)),
        ("(Interrupt(value='approve?'),)", (1, 0)),
        ("[]\n\nGraphInterrupt: []", (1, 0)),
        ("langgraph.errors.ParentCommand", (2, 0)),
        ("KeyError: no GraphInterrupt here", (2, 1)),
    ],
)
def test_a_pause_for_approval_is_no_error(cli, message, counts):
    first = row("a", "TOOL", name="scale", level="ERROR", statusMessage=message)
    trace = only(cli, [first, row("b", "TOOL", 1, 2, name="scale")])
    assert (trace["tool_calls"], trace["tool_errors"]) == counts


@pytest.mark.parametrize(
    ("others", "counts"),
    [
        ([otel("ls", "a", tool__name="ls")], (None, 1, 130, 850)),
        ([otel("b", "a", operation__name="chat")], (1, 0, 130, 850)),
        ([otel("b", "a", operation__name="invoke_agent", **tokens(130, 850))], (None, 0, 130, 850)),
        ([otel("b", None, 1, 2, **tokens(7, 1))], (None, 0, 137, 851)),
        ([otel("b", **tokens(130, 850))], (1, 0, 130, 850)),
    ],
)
def test_usage_that_only_an_agents_span_holds_is_counted(cli, others, counts):
    agent = otel("a", operation__name="invoke_agent", **tokens(130, 850))
    assert headline(only(cli, [agent, *others]))[:4] == counts


@pytest.mark.parametrize(
    "names",
    [
        "gen_ai.usage.cache_read.input_tokens gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_read_input_tokens gen_ai.usage.cache_creation.input_tokens",
        "llm.token_count.prompt_details.cache_read llm.token_count.prompt_details.cache_write",
        "ai.usage.cachedInputTokens ai.usage.inputTokenDetails.cacheWriteTokens",
    ],
)
def test_cache_writes_are_counted(cli, names):
    span = otel("a", **tokens(5, 1))
    span["attributes"] |= zip(names.split(), (800, 95), strict=True)
    trace = only(cli, [span])
    assert [trace[f"{k}_tokens"] for k in ("input", "cached", "cache_write")] == [900, 800, 95]


def test_vercels_spans(cli):
    def span(id, parent, operation, **usage):
        own = {f"ai.usage.{name}Tokens": count for name, count in usage.items()}
        return otel(id, parent) | {"attributes": own | {"ai.operationId": f"ai.{operation}"}}

    usage = {"input": 900, "output": 300, "reasoning": 200}
    spans = [span("a", None, "streamText", **usage), span("b", "a", "streamText.doStream", **usage)]
    trace = only(cli, [*spans, span("c", None, "embed.doEmbed", input=9)])
    assert (*headline(trace), trace["reasoning_tokens"]) == (1, 0, 900, 300, 1, 200)


def test_loops_and_long_chains_of_parents(cli):
    loop = [generation("a", parent="b"), row("b", parent="a"), row("self", parent="self")]
    chain = [row(f"s{n}", parent=f"s{n - 1}" if n else None) for n in range(2000)]
    assert only(cli, [*loop, *chain, generation("z", 1, 2, "s1999")])["llm_calls"] == 2
