"""One episode gives the same figures in every shape that users hold."""

import base64
import csv
import gzip
import io
import json
import re
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from tests.traces import ZERO, analyzed, at, episode, headline, only, save

EPISODE = (2, 1, 300, 30, 10.5)
TRACE_ID = "0af7651916cd43dd8448eb211c80319c"


def renamed(rows, **names):
    return [{names.get(key, key): value for key, value in row.items()} for row in rows]


def blob_rows():
    rows = renamed(episode(), model="providedModelName")
    text = re.sub(r"(\d)T(\d\d:\d\d:[\d.]+)\+00:00", r"\1 \2", json.dumps(rows))
    return [
        {re.sub("[A-Z]", lambda m: f"_{m[0].lower()}", key): value for key, value in row.items()}
        for row in json.loads(text)
    ]


def as_csv(rows, delimiter=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, list({k: 0 for row in rows for k in row}), delimiter=delimiter)
    writer.writeheader()
    for row in rows:
        writer.writerow({k: json.dumps(v) if isinstance(v, dict) else v for k, v in row.items()})
    return text.getvalue()


def spans(convention):
    """The episode as (id, parent, start, end, attributes), in microseconds."""
    kind, model, tool, given, made = {
        "genai": (
            *("gen_ai.operation.name", "chat", "execute_tool"),
            *("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"),
        ),
        "openinference": (
            *("openinference.span.kind", "LLM", "TOOL"),
            *("llm.token_count.prompt", "llm.token_count.completion"),
        ),
        "openllmetry": (
            *("llm.request.type", "chat", None),
            *("gen_ai.usage.prompt_tokens", "gen_ai.usage.completion_tokens"),
        ),
    }[convention]
    zero = int(ZERO.timestamp()) * 10**6
    rows = [
        (1, None, 0, 10.5, {}),
        (2, 1, 0, 4, {kind: model, given: 100, made: 10}),
        (3, 1, 4, 6, {kind: tool} if tool else {"traceloop.span.kind": "tool"}),
        (4, 1, 6.25, 10.5, {kind: model, given: 200, made: 20}),
    ]
    return [(i, p, zero + int(a * 1e6), zero + int(b * 1e6), own) for i, p, a, b, own in rows]


def otlp(convention, spell=bytes.hex, outer="resourceSpans", inner="scopeSpans"):
    def typed(value):
        return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}

    listed = [
        {
            "traceId": spell(bytes.fromhex(TRACE_ID)),
            "spanId": spell(id.to_bytes(8)),
            "parentSpanId": spell(parent.to_bytes(8)) if parent else "",
            "name": f"step {id}",
            "startTimeUnixNano": str(start * 1000),
            "endTimeUnixNano": str(end * 1000),
            "attributes": [{"key": k, "value": typed(v)} for k, v in attributes.items()],
        }
        for id, parent, start, end, attributes in spans(convention)
    ]
    return {outer: [{"resource": {}, inner: [{"spans": listed}]}]}


def tempo(convention):
    def spell(raw):
        return base64.b64encode(raw).decode()

    return otlp(convention, spell, "batches", "instrumentationLibrarySpans")


def jaeger(convention):
    listed = [
        {
            "traceID": TRACE_ID,
            "spanID": f"{id:016x}",
            "operationName": f"step {id}",
            "references": [{"refType": "CHILD_OF", "spanID": f"{parent:016x}"}] if parent else [],
            "startTime": start,
            "duration": end - start,
            "tags": [{"key": k, "type": "string", "value": v} for k, v in attributes.items()],
        }
        for id, parent, start, end, attributes in spans(convention)
    ]
    return {"data": [{"traceID": TRACE_ID, "spans": listed}]}


def sdk(convention):
    return [
        {
            "name": f"step {id}",
            "context": {"trace_id": int(TRACE_ID, 16), "span_id": id},
            "parent": {"span_id": parent},
            "start_time": start * 1000,
            "end_time": end * 1000,
            "attributes": attributes,
        }
        for id, parent, start, end, attributes in spans(convention)
    ]


LANGFUSE = {
    "dump.json": episode(),
    "v1.json": {"data": episode(), "meta": {"page": 1, "totalPages": 1}},
    "v1-trace.json": {"id": "t1", "latency": 10500, "observations": episode()},
    "v2.json": {"data": renamed(episode(), model="providedModelName"), "meta": {}},
    "legacy-usage.json": renamed(episode(), usageDetails="usage"),
    "download.json": {"trace": {"id": "t1", "observations": episode()}, "observations": episode()},
    "blob.jsonl": "\n".join(map(json.dumps, blob_rows())),
    "pandas.json": [row | {"completionStartTime": float("nan")} for row in episode()],
    "blob.csv": as_csv(blob_rows()),
    "table.csv": as_csv(episode()),
    "semicolons.csv": "\ufeffMy export\r\n" + as_csv(episode(), ";"),
}


@pytest.mark.parametrize("name", LANGFUSE)
def test_langfuse_shapes(cli, name):
    trace = only(cli, LANGFUSE[name], name)
    assert (trace["id"], headline(trace), trace["notes"]) == ("t1", EPISODE, [])


@pytest.mark.parametrize("convention", ["genai", "openinference", "openllmetry"])
@pytest.mark.parametrize("shape", [otlp, tempo, jaeger, sdk])
def test_opentelemetry_shapes(cli, shape, convention):
    trace = only(cli, shape(convention))
    assert (trace["id"], headline(trace), trace["notes"]) == (TRACE_ID, EPISODE, [])


def langsmith_runs():
    def run(id, kind, start, end, given=0, made=0, **more):
        parent = None if id == "t1" else "t1"
        own = {"id": id, "name": id, "trace_id": "t1", "parent_run_id": parent, "run_type": kind}
        times = {"start_time": at(start)[:-6], "end_time": at(end)[:-6]}
        return own | times | {"prompt_tokens": given, "completion_tokens": made} | more

    usage = {"input_tokens": 200, "output_tokens": 20, "input_token_details": {"cache_read": 50}}
    reply = {"generations": [[{"message": {"kwargs": {"usage_metadata": usage}}}]]}
    return [
        run("t1", "chain", 0, 10.5, 300, 30),
        run("g1", "llm", 0, 4, 100, 10, prompt_token_details={"cache_read": 10}),
        run("get_alerts", "tool", 4, 6, error="TimeoutError()"),
        run("g2", "llm", 6.25, 10.5, outputs=reply),
    ]


def phoenix_table():
    kinds, tokens = ["AGENT", "LLM", "TOOL", "LLM"], "attributes.llm.token_count"
    columns = {
        "name": [row["name"] for row in episode()],
        "span_kind": kinds,
        "parent_id": [None, "a", "a", "a"],
        "start_time": pd.to_datetime([row["startTime"] for row in episode()], format="ISO8601"),
        "end_time": pd.to_datetime([row["endTime"] for row in episode()], format="ISO8601"),
        "status_code": ["OK", "OK", "ERROR", "OK"],
        "context.span_id": list("abcd"),
        "context.trace_id": "t1",
        f"{tokens}.prompt": [None, 100, None, 200],
        f"{tokens}.completion": [None, 10, None, 20],
        "attributes.gen_ai": [n and {"usage": {"cached_tokens": n}} for n in (None, 10, None, 50)],
    }
    return pd.DataFrame(columns).set_index("context.span_id", drop=False)


def as_parquet(table, name):
    table.to_json("rows", orient="records", date_format="iso")
    duckdb.connect().read_json("rows").write_parquet(name)


def nested(runs):
    return runs[0] | {"child_runs": runs[1:]}


WRITERS = {
    "runs.json": lambda name: save(name, {"runs": langsmith_runs(), "cursors": {"next": None}}),
    "run-tree.json": lambda name: save(name, nested(langsmith_runs())),
    "runs.csv": lambda name: pd.DataFrame(langsmith_runs()).to_csv(name),
    "records.json": lambda name: phoenix_table().to_json(name, orient="records", date_format="iso"),
    "columns.json": lambda name: phoenix_table().to_json(name, date_format="iso"),
    "split.json": lambda name: phoenix_table().to_json(name, orient="split", date_format="iso"),
    "spans.csv": lambda name: phoenix_table().to_csv(name),
    "spans.xlsx": lambda name: phoenix_table().map(str).to_excel(name),
    "spans.parquet": lambda name: as_parquet(phoenix_table(), name),
}


@pytest.mark.parametrize("name", WRITERS)
def test_langsmith_and_phoenix(cli, name):
    WRITERS[name](name)
    (trace,) = analyzed(cli, ".")
    assert (trace["id"], headline(trace), trace["notes"]) == ("t1", EPISODE, [])
    assert (trace["tool_errors"], trace["cached_tokens"]) == (1, 60)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"id": "a", "trace_id": "t", "parent_span_id": None, "type": "tool"}, "in no format"),
        ({"id": "a", "trace_id": "t", "type": "tool"}, "in no format"),
        ({"spanID": "a", "traceID": "t", "operationName": "", "serviceName": "s"}, "in no format"),
        ({"span_id": "a", "trace_id": "t", "labels": {}}, "in no format"),
        ({"span_id": "a", "attributes": {"mlflow.spanType": '"LLM"'}}, "MLflow"),
        ({"traceID": "t", "spanSets": []}, "search results"),
    ],
)
def test_a_format_that_is_not_known_is_refused(cli, value, message):
    result = cli("analyze", save("other.json", [*episode(), value | {"start_time": at(0)}]))
    assert result.code == 2 and message in result.err


def test_tempos_and_jaegers_newer_replies(cli):
    assert headline(only(cli, {"result": otlp("genai")})) == EPISODE
    assert "longer reply" in only(cli, {"trace": otlp("genai"), "status": "PARTIAL"})["notes"][0]


def test_a_tables_numbers_and_dates_are_read_by_column(cli):
    header = "id;traceId;type;startTime;endTime;inputUsage;outputUsage;totalCost\n"
    rows = (
        "a;t;GENERATION;13/04/2026 09:00:00;13/04/2026 09:00:05;1.200;3,400;0,25\n"
        "b;u;GENERATION;01/05/2026 09:00:00;01/05/2026 09:00:02;N/A;12;1,500\n"
    )
    first, second = analyzed(cli, save("t.csv", header + rows))
    assert (*headline(first), second["cost"]) == (1, 0, 1200, 3400, 5, 1.5)
    result = cli("analyze", save("t.csv", header + rows.replace("1.200", "1.2")))
    assert "t.csv:2: '1.2' in the column 'inputUsage' is not a whole number" in result.err


def test_gzip(cli):
    Path("blob.csv.gz").write_bytes(gzip.compress(LANGFUSE["blob.csv"].encode()))
    assert headline(*analyzed(cli, ".")) == EPISODE


def test_a_page_is_pointed_out_until_all_are_given(cli):
    for page, rows in ((1, episode()[:2]), (2, episode()[2:])):
        save(f"p{page}.json", {"data": rows, "meta": {"page": page, "totalPages": 2}})
    (second,) = analyzed(cli, "p2.json")
    assert "page 2 of 2" in second["notes"][0] and "missing parent: 2" in second["notes"][1]
    (whole,) = analyzed(cli, "p1.json", "p2.json")
    assert (headline(whole), whole["notes"]) == (EPISODE, [])
    assert "longer reply" in only(cli, {"data": episode(), "meta": {"cursor": "x"}})["notes"][0]


def test_a_score_named_passed_is_the_verdict(cli):
    save("export/observations/1.json", episode("a") + episode("b") + episode("c"))
    save("export/observations/2.jsonl", "")
    scores = [("a", "passed", 1), ("b", "passed", 0), ("b", "passed", 1), ("c", "toxicity", 1)]
    rows = [{"id": "s", "trace_id": t, "name": name, "value": v} for t, name, v in scores]
    save("export/scores/1.csv", as_csv(rows))
    assert [trace["passed"] for trace in analyzed(cli, "export")] == [True, False, None]


@pytest.mark.corpus
def test_real_files_give_the_expected_figures(cli, corpus):
    expected = json.loads((corpus / "traces/expected.json").read_text())
    assert len(expected["traces"]) >= 14
    for name, right in expected["traces"].items():
        traces = analyzed(cli, corpus / "traces" / name)
        known = [
            [v for v in column if v is not None]
            for column in zip(*map(headline, traces), strict=True)
        ]
        *counts, wall = (sum(column) if column else None for column in known)
        # Its remark allows 11: two attempts failed before they reached a tool.
        tools = 11 if name.startswith("itbench") else right["tool_calls"]
        assert counts == [
            right["llm_calls"],
            tools,
            right["input_tokens"],
            right["output_tokens"],
        ], name
        seconds = right.get("sum_of_trace_wall_seconds", right["wall_seconds"])
        assert (len(traces), wall) == (right["traces"], pytest.approx(seconds, abs=0.002)), name
    names = {"mean_ttft_seconds": "ttft_seconds", "prefix_cache_hit_ratio": "prefix_cache_hit_rate"}
    for name, right in expected["scrapes"].items():
        result = cli("analyze", corpus / "traces" / name, "--format", "json")
        (scrape,) = json.loads(result.out)["scrapes"]
        del right["remark"]
        assert {key: scrape[f"server_{names.get(key, key)}"] for key in right} == right
