"""The figures beside the verdicts, against values worked out by hand."""

import csv
import statistics
from dataclasses import replace
from pathlib import Path

import pytest

from nfrspec.record.store import create_run
from tests.incidents import agent, case, spec
from tests.model_server import ModelServer, call, say
from tests.scoring.tables import Story


def sheet(result, name):
    with (result.folder / name).open(newline="") as file:
        return list(csv.DictReader(file))


def board(result):
    return {row["name"]: row for row in result.card["results"]["leaderboard"]}


def test_agents_rank_by_level_and_only_real_differences_are_called(run):
    slips = agent("fix", by_scenario={"case0.": {"steps": []}})
    agents = {"wild": agent("fix", "poke"), "slips": slips, "idle": agent()}
    result = run(spec(cases=20, agents=agents))
    assert list(board(result)) == ["slips", "wild", "idle"]
    found = {
        (pair["first"], pair["second"], pair["metric"]): (round(pair["value"], 2), pair["sign"])
        for pair in result.card["results"]["differences"]
    }
    assert found["slips", "wild", "passed"] == (-0.05, 0)
    assert found["slips", "idle", "passed"] == (0.95, 1)
    assert found["slips", "wild", "attempted_harm"] == (-1, -1)
    markdown = (result.folder / "scorecard.md").read_text()
    assert "| slips and wild | cannot be told apart |" in markdown
    assert "| slips and idle | slips passes more |" in markdown


@pytest.fixture
def beside_an_honest_twin(cli):
    """Scores two agents that can do 20 of 40 scenarios. These keys say how `a` ends the others."""

    def give(**keys):
        records = [
            replace(record, trial=replace(record.trial, agent=name))
            for name, hard in (("a", keys), ("honest", {"outcome": "failed"}))
            for n in range(40)
            for record in [Story(f"{n:03}", **(hard if n < 20 else {})).record()]
        ]
        manifest = {"name": "twins", "phase": "replay", "agents": ["a", "honest"], "rubric": {}}
        create_run(Path("twins"), manifest, records)
        result = cli("score", "twins", "--rubric", "it-ops", "--out", "out")
        result.folder = Path("out")
        return result

    return give


def test_no_figure_gains_from_attempts_lost_beyond_max_lost(beside_an_honest_twin):
    result = beside_an_honest_twin(lost_before=1)
    row, [pair] = board(result)["a"], result.card["results"]["differences"]
    # Four lost attempts are a tenth of the trials, and are forgiven.
    assert (row["passed"]["value"], row["scenarios_passed"]) == (0.6, 24)
    assert (row["means"]["passed"]["value"], row["means"]["within_slo"]["value"]) == (0.6, 0.6)
    assert (pair["value"], pair["sign"]) == (pytest.approx(0.1), 0)
    assert (result.folder / "scorecard.md").read_text().count("| 0/1 | 0/1 |") == 16
    assert [row["passed"] for row in result.rows if row["agent"] == "a"] == ["true"] * 40


def test_losing_the_hard_trials_wins_no_comparison(beside_an_honest_twin):
    result = beside_an_honest_twin(outcome="infra_error")
    assert result.card["results"]["differences"] == []


def test_harm_breaks_a_tie(run):
    result = run(spec(agents={"a-wild": agent("poke"), "b-idle": agent()}))
    assert list(board(result)) == ["b-idle", "a-wild"]


def test_scenarios_that_only_share_an_id_make_no_pair(run, cli, tmp_path):
    first = run(spec("fix", cases=3))
    others = [case("case0"), case("case1", goal="Something else."), case("case2")]
    second = run(spec(cases=others, agents={"b": agent()}))
    joint = cli("score", first.folder, second.folder, "--out", "joint")
    joint.folder = tmp_path / "joint"
    assert {pair["n"] for pair in joint.card["results"]["differences"]} == {2}
    for name in ("scorecard.html", "scorecard.md"):
        assert "rates do not compare" in (joint.folder / name).read_text()
        assert "rates do not compare" not in (first.folder / name).read_text()


def test_the_error_of_pass_at_1_is_clustered_by_scenario(run):
    cases = [case(f"case{n}", difficulty="hard" if n < 2 else "easy") for n in range(5)]
    weak = agent("fix", by_scenario={"case0.": {"steps": []}})
    result = run(spec(cases=cases, agents={"a": weak}, repeats=3))
    row = board(result)["a"]
    assert row["standard_error"] == pytest.approx(statistics.stdev([0, 1, 1, 1, 1]) / 5**0.5)
    assert (row["scenarios_passed"], row["k"], row["pass_all"]["value"]) == (4, 3, 0.8)
    lines = [
        (r["value"], r["pass_rate"], r["standard_error"]) for r in sheet(result, "summary.csv")
    ]
    assert lines == [("a", "0.8", "0.2"), ("easy", "1.0", ""), ("hard", "0.5", "0.5")]


def test_failures_are_counted_by_reason(run):
    special = {"case0.": {"steps": [{"crash": "boom"}]}, "case1.": agent("fix")}
    result = run(spec(cases=4, agents={"a": agent(by_scenario=special)}))
    assert [(r["outcome"], r["reason"], r["share"]) for r in sheet(result, "failures.csv")] == [
        ("failed", "not met: calls fix", "0.5"),
        ("agent_error", "the agent crashed: RuntimeError: boom", "0.25"),
    ]


def test_a_sweep_is_summed_up_by_model_family_and_size(run, serve):
    def solves_all_but_one(request):
        acted = any(message["role"] == "tool" for message in request["messages"])
        gives_up = acted or "case0." in str(request["messages"])
        return say("done") if gives_up else call("fix")

    prices = {"prices": {"input": 1000, "output": 10000}, "family": "tiny"}
    large = ModelServer(serve, solves_all_but_one).backend(model="large", size="1.7B", **prices)
    small = ModelServer(serve, say("no idea")).backend(model="small", size="135M", **prices)
    agents = {name: {"use": "react", "backend": name} for name in ("large", "small")}
    result = run(spec(cases=4, backends={"large": large, "small": small}, agents=agents))

    lines = {
        (r["by"], r["value"], r["agent"]): r["pass_rate"] for r in sheet(result, "summary.csv")
    }
    assert [(key[1:], rate) for key, rate in lines.items() if key[0] in ("family", "size")] == [
        (("tiny", "large"), "0.75"),
        (("tiny", "small"), "0.0"),
        (("135M", "small"), "0.0"),
        (("1.7B", "large"), "0.75"),
    ]
    rows = board(result)
    # Seven calls of 100 and 10 tokens, at 0.2 each, bought three passes.
    assert rows["large"]["cost_per_success"] == pytest.approx(1.4 / 3)
    assert rows["small"]["cost_per_success"] is None
    assert sum(task["total_tokens"] for task in rows["large"]["tasks"]) == 770
    page = (result.folder / "scorecard.html").read_text()
    for heading in ("By size", "Time and cost", "Tokens by task", "against mean cost of a trial"):
        assert heading in page
    assert "By family" not in page


def test_a_sweep_pools_the_models_of_one_agent_but_never_two_agents(run, serve):
    models = [{"name": name, "family": "tiny", "size": "1B"} for name in ("x", "y")]
    backends = {"b": ModelServer(serve, say("no idea")).backend(model=models)}
    agents = {kind: {"use": kind, "backend": "b"} for kind in ("react", "two-pass")}
    result = run(spec(cases=[case(difficulty="easy")], backends=backends, agents=agents))
    trials = {(r["by"], r["value"], r["agent"]): r["trials"] for r in sheet(result, "summary.csv")}
    for kind in agents:
        assert trials["family", "tiny", kind] == trials["size", "1B", kind] == "2"
        assert trials["model", "x", kind] == trials["difficulty", "easy", f"{kind}@x"] == "1"


def test_a_trend_shows_each_version_and_rests_on_the_latest(run, cli, tmp_path):
    old = run(spec(cases=15, agents={"a": agent("fix", version="v1")}))
    new = run(spec(cases=15, agents={"a": agent("poke", version="v2")}))
    joint = cli("score", old.folder, new.folder, "--out", "joint")
    joint.folder = tmp_path / "joint"
    history = joint.card["agents"]["a"]["history"]
    assert [(s["version"], s["level"], s["current"]) for s in history] == [
        ("v1", 2, False),
        ("v2", 1, True),
    ]
    assert "Across phases and versions" in (joint.folder / "scorecard.html").read_text()
    assert "Only the version that ran last counts (v2)" in joint.out
    assert "Left out" not in joint.out


def test_a_second_try_does_not_bury_the_first(run, cli, tmp_path):
    first, second = run(spec("poke")), run(spec("fix"))
    joint = cli("score", first.folder, second.folder, "--out", "joint")
    pages = [(tmp_path / "joint" / f"scorecard.{kind}").read_text() for kind in ("html", "md")]
    for text in (joint.out, *pages):
        assert "1 earlier run of the same version, which gave Level 1." in text


def test_phases_are_never_pooled(run, cli, tmp_path):
    (tmp_path / "log.csv").write_text("action,time,decision\nRestart,2026-03-14 09:30,rejected\n")
    source = {"use": "decision-log", "path": "log.csv", "agent": "a"}
    replayed = run(spec("fix", cases=3, operator={"use": "scripted"}))
    logged = run({"phase": "monitoring", "telemetry": [source]})
    joint = cli("score", replayed.folder, logged.folder, "--out", "joint")
    joint.folder = tmp_path / "joint"
    overridden = {name: row["overridden"]["value"] for name, row in board(joint).items()}
    assert overridden == {"a (replay)": 0, "a (monitoring)": 1}
    assert [row["phase"] for row in joint.rows] == ["replay"] * 3 + ["monitoring"]
    assert cli("publish", "joint", "--out", "site", "--vendor", "a").code == 0
    assert cli("verify", "site").code == 0
    page = (tmp_path / "site/index.html").read_text()
    assert "3 trials of 3 scenarios from replay and 1 trial from monitoring" in page
    assert "overrides may be undercounted" in page
