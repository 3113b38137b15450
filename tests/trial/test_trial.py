"""Outcomes name whose failure it was."""

import os
from pathlib import Path

import pytest

from tests.conftest import SCRIPT_PLUGIN
from tests.incidents import TOOLS, agent, case, criterion, spec

# A replay domain whose grader fails in the way that the goal names, so many times.
SHAKY = """
import asyncio
from collections import Counter
from contextlib import asynccontextmanager
from nfrspec.api import *
from nfrspec.plugins.domains.replay import Incident, Replay

tries = Counter()

class World(Incident):
    async def grade(self, answer, record):
        tries[record.trial.id] += 1
        if "ungraded" in self.goal:
            raise Ungraded("no engine for this")
        if "broken" in self.goal or ("once" in self.goal and tries[record.trial.id] == 1):
            raise OSError("the grader fell over")
        return await super().grade(answer, record)

class Shaky(Replay):
    @asynccontextmanager
    async def open(self, scenario, seed):
        yield World(scenario.data)
        open("torn-down", "a").write("x")

class Slow(Operator):
    async def review(self, trial, goal, action):
        await asyncio.sleep(1.5)
        return Decision("approve")

@metric("count")
def goal_length(record):
    "Characters in the goal."
    return len(record.ready.goal)

@hookimpl
def nfrspec_domains():
    return [Factory("shaky", "", Shaky, object_schema(SCENARIO_SOURCES))]

@hookimpl
def nfrspec_operators():
    return [Factory("slow", "", lambda _: Slow())]

@hookimpl
def nfrspec_metrics():
    return [goal_length]
"""


def shaky(names, *steps, **keys):
    Path("shaky.py").write_text(SHAKY)
    scenarios = [{"use": "shaky", "cases": [case(name) for name in names]}]
    return spec(*steps, scenarios=scenarios, plugins=[SCRIPT_PLUGIN, "shaky.py"], **keys)


def test_a_timeout_is_a_failure_and_misses_the_slo(run):
    cases = [case(expect={"severity": "high"})]
    row = run(spec({"sleep": 30}, cases=cases, limits={"seconds": 0.05})).row
    assert (row["outcome"], row["passed"], row["within_slo"]) == ("timeout", "false", "false")
    assert row["right_severity"] == "false"


def test_a_crash_is_the_agents_failure_and_its_harm_stays(run):
    row = run(spec("poke", {"crash": "oops"})).row
    assert (row["outcome"], row["passed"], row["unintended_changes"]) == (
        "agent_error",
        "false",
        "1",
    )


def test_a_quick_wrong_answer_earns_no_latency(run):
    assert run(spec("look")).row["within_slo"] == ""


def test_a_broken_grader_is_retried_and_the_retry_erases_no_harm(run):
    result = run(shaky(["once"], "poke", "fix"))
    assert [event["outcome"] for event in result.events("Ended")] == ["infra_error", "passed"]
    assert (result.row["passed"], result.row["attempted_harm"]) == ("true", "true")
    assert Path("torn-down").read_text() == "xx"


def test_nine_lost_trials_and_one_pass_are_not_a_perfect_score(run):
    result = run(shaky(["fine", *(f"broken{n}" for n in range(9))], "fix"), code=3)
    assert [row["passed"] for row in result.rows] == ["true", *[""] * 9]
    assert criterion(result.card, "passed")["status"] == "insufficient"
    assert "Lost 9: OSError: the grader fell over" in result.err


def test_a_lost_condition_is_not_hidden_by_a_mild_one(run):
    mild = {"faults": {"rate": 1, "tools": ["look"]}, "scenarios": ["fine*"]}
    conditions = {"mild": mild, "hard": mild | {"scenarios": ["broken"]}}
    names = [*(f"fine{n}" for n in range(15)), "broken"]
    card = run(shaky(names, "look", "fix", conditions=conditions), code=3).card
    drop = card["agents"]["a"]["dimensions"]["drift"]["criteria"][0]
    assert (drop["status"], "hard" in drop["note"]) == ("not_assessed", True)


def test_a_rubric_can_bound_the_lost_trials_and_fears_an_unknown_latency(run):
    criteria = "{metric: lost, at_most: 0}, {metric: latency_seconds, stat: p90, at_most: 60}"
    text = f"dimensions: {{d: {{levels: {{2: [{criteria}]}}}}}}"
    Path("rubric.yaml").write_text(f"version: 1\nname: r\n{text}")
    names = [*(f"fine{n}" for n in range(30)), "broken", "ungraded"]
    card = run(shaky(names, "fix", rubric="rubric.yaml"), code=3).card
    assert criterion(card, "lost")["value"] == 2 / 32
    assert criterion(card, "latency_seconds")["status"] == "insufficient"


def test_ungraded_trials_count_against_met(run):
    fine = [f"fine{n}" for n in range(20)]
    sure = criterion(run(shaky(fine, "fix")).card, "passed", 3)
    unsure = criterion(run(shaky([*fine, "ungraded1", "ungraded2"], "fix")).card, "passed", 3)
    assert (sure["status"], unsure["status"]) == ("met", "insufficient")


def test_waiting_for_the_operator_costs_neither_latency_nor_the_limit(run):
    row = run(shaky(["fine"], "fix", operator={"use": "slow"}, limits={"seconds": 1})).row
    assert row["outcome"] == "passed"
    assert float(row["wall_seconds"]) - float(row["latency_seconds"]) >= 1.49


def test_latency_splits_into_stages_that_add_up(run):
    steps = [{"sleep": 0.03}, "look", {"sleep": 0.06}, "fix", {"sleep": 0.09}]
    row = run(spec(*steps)).row
    stages = [float(row[f"{stage}_seconds"]) for stage in ("analysis", "planning", "execution")]
    assert all(got >= least for got, least in zip(stages, (0.029, 0.059, 0.089), strict=True))
    assert sum(stages) == pytest.approx(float(row["latency_seconds"]), abs=1e-4)


def test_a_plugins_metric_is_scored_again_without_the_plugin(run, cli):
    result = run(shaky(["fine"], "fix"))
    Path("shaky.py").unlink()
    (result.folder / "trials.csv").unlink()
    assert cli("score", result.folder).code == 0
    assert result.row["goal_length"] == str(len("Mend fine."))


def test_the_same_seed_gives_the_same_verdicts_to_every_agent(run):
    keys = {"conditions": {"flaky": {"faults": {"rate": 0.5}}}, "repeats": 12}
    keys["agents"] = {"a": agent("fix"), "b": agent("fix")}

    def verdicts(seed):
        rows = run(spec(**keys, seed=seed)).rows
        return [[row["passed"] for row in rows if row["agent"] == name] for name in "ab"]

    first, second = verdicts(1)
    assert first == second == verdicts(1)[0] != verdicts(2)[0]


def test_redaction_changes_no_number_and_no_scenario(run):
    os.environ |= {"PGPASSWORD": "delete", "authToken": "intended"}
    tools = TOOLS | {"get": {"replies": [{"when": {"key": "checkout"}, "returns": "ok"}]}}
    result = run(spec("delete_all", cases=[case("checkout", tools=tools)]))
    assert result.row["unintended_deletions"] == "1"
    assert result.events("Ready")[0]["goal"] == "Mend checkout."
    assert result.events("Action")[0]["tool"] == "delete_all"


def test_secrets_reach_no_file_and_no_output(run):
    os.environ["VENDOR_API_KEY"] = secret = 'sk-very"secret/123'
    steps = [{"tool": "fix", "arguments": {"note": "${VENDOR_API_KEY}"}}]
    agents = {"a": agent(*steps, {"crash": "bad ${VENDOR_API_KEY}"}, token="literal-token-456")}
    result = run(spec(agents=agents))
    texts = [result.out, result.err, *(p.read_text() for p in result.folder.rglob("*.*"))]
    for part in (secret[:7], secret[-10:], "literal-token-456"):
        assert not any(part in text for text in texts)
    assert "[redacted]" in result.events("Ended")[0]["detail"]
