"""Whatever stops a run, the same command resumes it, and each trial counts once."""

import json
import random
import resource
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conftest import Result
from tests.incidents import NFRSPEC, agent, case, spec

VERDICT = ("agent", "scenario", "condition", "repeat", "outcome", "tool_calls", "attempted_harm")
FOLDER = Path("out")


def workload(pause=0.0):
    agents = {"a": agent("look", {"sleep": pause}, "fix"), "b": agent({"sleep": pause}, "poke")}
    conditions = {"flaky": {"faults": {"rate": 0.4}}}
    return spec(cases=5, repeats=2, agents=agents, conditions=conditions)


def verdicts(result):
    return [[row[key] for key in VERDICT] for row in result.rows]


def finished():
    records = FOLDER / "records.jsonl"
    return records.read_text().count('"event":"Ended"') if records.exists() else 0


@contextmanager
def running_until(trials):
    """The command on spec.yaml in a process of its own, once so many trials are done."""
    command = [*NFRSPEC, "run", "spec.yaml", "--out", FOLDER]
    with subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN),  # as a shell's `&` does
    ) as process:
        try:
            while finished() < trials:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.005)
            yield process
        finally:
            process.kill()


def assert_each_ended_once(result):
    assert set(Counter(event["trial"] for event in result.events("Ended")).values()) == {1}


def test_repeated_kills_change_no_total(run):
    undisturbed, dice = run(workload(0.1)), random.Random(11)
    for done in (1, 6, 12, 18):
        with running_until(done):
            time.sleep(dice.uniform(0, 0.05))
    resumed = run("spec.yaml", out=FOLDER)
    assert verdicts(resumed) == verdicts(undisturbed)
    assert_each_ended_once(resumed)
    assert len(resumed.events("Started")) > len(resumed.rows)  # The killed attempts are on record.


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_writes_its_scorecard_and_refuses_a_second_writer(run, number):
    agents = {"a": agent("fix", by_scenario={"slow": {"steps": [{"sleep": 600}]}})}
    run(spec(cases=[case("quick"), case("slow")], agents=agents), "--dry-run")
    with running_until(1) as process:
        assert "another nfrspec is writing" in run("spec.yaml", out=FOLDER, code=2).err
        process.send_signal(number)
        assert process.wait() == 130
    assert [row["outcome"] for row in Result(130, "", "", FOLDER).rows] == ["passed", ""]


def test_a_file_cut_at_any_byte_resumes_to_the_same_totals(run):
    whole = run(workload())
    data = (whole.folder / "records.jsonl").read_bytes()
    planned = data.index(b"\n", data.rindex(b'"event":"Trial"')) + 1

    @settings(max_examples=6)
    @given(st.integers(planned, len(data)))
    def resumes(size):
        shutil.copytree(whole.folder, FOLDER, dirs_exist_ok=True)
        (FOLDER / "records.jsonl").write_bytes(data[:size])
        resumed = run("spec.yaml", out=FOLDER)
        assert verdicts(resumed) == verdicts(whole)
        assert_each_ended_once(resumed)

    resumes()


def test_a_full_disk_loses_nothing(run):
    whole = run(workload())
    room = (whole.folder / "records.jsonl").stat().st_size * 3 // 4
    full = subprocess.run(
        [*NFRSPEC, "run", "spec.yaml", "--out", FOLDER],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        capture_output=True,
        text=True,
    )
    assert full.returncode == 3
    assert "resume with --out out" in full.stderr
    assert "Traceback" not in full.stderr
    assert 0 < finished() < len(whole.rows)
    assert verdicts(run("spec.yaml", out=FOLDER)) == verdicts(whole)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"repeats": 3}, "repeats was added"),
        ({"agents": {"a": agent("look")}}, "agents.a.steps.0.tool changed from fix to look"),
        ({"cases": [case("case0", goal="Other.")]}, "the scenario case0 changed"),
    ],
)
def test_a_changed_spec_says_what_changed_and_mixes_nothing(run, change, message):
    first = run(spec("fix"), out=FOLDER)
    before = {path: path.read_bytes() for path in first.folder.iterdir()}
    assert message in run(spec("fix", **change), out=FOLDER, code=2).err
    assert {path: path.read_bytes() for path in first.folder.iterdir()} == before


def test_a_finished_run_runs_nothing_again_whatever_its_concurrency(run):
    run(spec("fix"), out=FOLDER)
    assert len(run(spec("fix", concurrency=9), out=FOLDER).events("Started")) == 1


def test_shards_merge_into_the_whole_run(run, cli):
    whole = run(workload())
    shards = [run("spec.yaml", "--shard", f"{n}/3").folder for n in (1, 2, 3)]
    assert cli("score", *shards, "--out", "merged").code == 0
    assert verdicts(Result(0, "", "", Path("merged"))) == verdicts(whole)
    assert cli("compare", whole.folder, "merged").code == 0
    assert "another run's folder" in cli("score", *shards, "--out", whole.folder).err
    assert "2 of 3 shards" in cli("score", *shards[:2], "--out", "part").err
    again = run("spec.yaml", "--shard", "1/3").folder
    assert "give each shard once" in cli("score", *shards, again, "--out", "twice").err
    other = run("spec.yaml", "--shard", "2/3", "--set", "seed=9").folder
    assert "seed was added" in cli("score", shards[0], other, "--out", "mixed").err


def test_a_damaged_record_is_named(run, cli):
    folder = run(spec("fix")).folder
    first, *rest = (folder / "records.jsonl").read_text().splitlines(keepends=True)
    (folder / "records.jsonl").write_text("".join([first, "{oops\n", *rest]))
    result = cli("score", folder)
    assert (result.code, "records.jsonl:2: damaged record" in result.err) == (2, True)


def test_a_newer_format_is_refused(run, cli):
    path = run(spec("fix")).folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    result = cli("score", path.parent)
    assert (result.code, "upgrade nfrspec" in result.err) == (2, True)


def test_a_folder_that_kept_the_repeated_rows_of_its_log_resumes(run):
    """As the first version wrote it."""
    rows = "action,time,decision\nFix,2026-03-14,approved\nFix,2026-03-1{},approved\n"
    log = {"use": "decision-log", "path": "log.csv", "agent": "a"}
    keys = {"phase": "monitoring", "telemetry": [log]}
    Path("log.csv").write_text(rows.format(5))
    path = run(keys, out=FOLDER).folder / "manifest.json"
    Path("log.csv").write_text(rows.format(4))
    manifest = json.loads(path.read_text())
    manifest["inputs"] = json.loads((run(keys).folder / "manifest.json").read_text())["inputs"]
    del manifest["offered"]
    path.write_text(json.dumps(manifest))
    for _ in range(2):
        assert len(run(keys, out=FOLDER).rows) == 2
    Path("log.csv").write_text(rows.format(6))
    assert "a different run" in run(keys, out=FOLDER, code=2).err
