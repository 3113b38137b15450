import csv
import io
import json
import os
from pathlib import Path

import pytest

from tests.traces import analyzed, episode, generation, row, save


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[\n{"id": ', "bad.json:2: not valid JSON"),
        ("", "bad.json: the file is empty"),
        ('{"name": "package"}', "bad.json: no trace in a format"),
        ([row("a", startTime="soon")], "'soon' in the span 'a' is not a date"),
        ([generation("a", tokens=(-1, 1))], "'-1' in the span 'a' is negative"),
        ([{"spanId": "a", "startTimeUnixNano": 1, "attributes": [1]}], "has the wrong shape"),
    ],
)
def test_a_bad_file_is_named_and_stops_nothing(cli, text, message):
    result = cli(
        "analyze", save("bad.json", text), save("good.json", episode()), "--format", "json"
    )
    printed = json.loads(result.out)
    assert result.code == 2 and message in result.err and message in printed["errors"][0]
    assert [trace["id"] for trace in printed["traces"]] == ["t1"]


def test_a_missing_path_and_an_empty_folder(cli):
    Path("empty").mkdir()
    result = cli("analyze", "absent.json", "empty")
    assert result.code == 2 and result.out == ""
    assert "absent.json: cannot read" in result.err and "empty: this folder holds no" in result.err


def test_other_files_in_a_folder_are_skipped_aloud(cli):
    save("t/trace.json", episode())
    save("t/analysis.json", {"llm_stats": {}})
    save("t/run.log", "text")
    result = cli("analyze", "t")
    assert result.code == 0 and "hold no trace: t/analysis.json\n" in result.err


def test_a_trace_in_two_files_counts_once(cli):
    assert len(analyzed(cli, save("a.json", episode()), save("b.json", episode()))) == 1


def test_folders_stand_side_by_side(cli):
    save("react/ciso_traces/opa/observations_dump.json", episode())
    save("react/ciso_traces/kyverno/observations_dump.json", episode())
    save("plan/ciso_traces/opa/observations_dump.json", episode()[:2])
    out = cli("analyze", "react/ciso_traces", "plan/ciso_traces").out
    lines = [line.split() for line in out.splitlines()]
    assert lines[0] == ["scenario", "metric", "react/ciso_traces", "plan/ciso_traces"]
    assert ["input_tokens", "300", "100"] in lines and ["input_tokens", "300", "-"] in lines


def test_folders_that_share_no_scenario_are_compared_whole(cli):
    save("a/t.json", episode("x") + episode("y")[1:2])
    save("b/t.json", [generation("other")])
    result = cli("analyze", "a", "b")
    assert ["input_tokens", "200", "100"] in map(str.split, result.out.splitlines())
    assert "share no scenario" in result.err


def test_text_stays_text_and_secrets_stay_out(cli):
    os.environ["SOME_API_KEY"] = "sk-very-secret"
    save(
        "t.json",
        [row("a", "TOOL", name="=HYPERLINK(sk-very-secret)\x1b[2J", input="sk-very-secret")],
    )
    result = cli("analyze", "t.json", "--format", "csv", "--out", "out", "--export", "itbench-nfr")
    (printed,) = csv.DictReader(io.StringIO(result.out))
    assert printed["scenario"].startswith("'=HYPERLINK([redacted])") and not printed["input_tokens"]
    written = "".join(path.read_text() for path in Path("out").rglob("*.*"))
    assert "very-secret" not in written + result.out + result.err
    assert "\x1b" not in cli("analyze", "t.json").out


def test_out_writes_a_run_that_score_opens(cli):
    save("mine/t.json", episode("a") + episode("b"))
    assert len(analyzed(cli, "mine", "--out", "out")) == 2
    result = cli("score", "out")
    result.folder = Path("out")
    agent = result.card["agents"]["mine"]
    assert result.code == 0 and agent["level"] == 1
    assert all(dimension["level"] is None for dimension in agent["dimensions"].values())
    seen = [
        (r["repeat"], r["evidence"], r["input_tokens"], r["unintended_changes"])
        for r in result.rows
    ]
    assert seen == [("1", "self-reported", "300", ""), ("2", "self-reported", "300", "")]
    assert cli("analyze", "mine", "--out", "out").code == 0


def test_out_never_replaces_a_real_run(cli):
    save("out/manifest.json", {"format": 1})
    result = cli("analyze", save("t.json", episode()), "--out", "out")
    assert result.code == 2 and "holds a run" in result.err
    assert os.listdir("out") == ["manifest.json"]  # noqa: PTH208


def test_context_windows(cli):
    save("t.json", episode())
    assert analyzed(cli, "t.json")[0]["context_use_max"] is None
    sizes = ("--context-window", "9", "--context-window", "tiny=1000")
    assert analyzed(cli, "t.json", *sizes)[0]["context_use_max"] == 0.22
    assert "did you mean 'tiny'" in cli("analyze", "t.json", "--context-window", "tinny=9").err
