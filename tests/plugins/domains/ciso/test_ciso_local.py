"""The bundled spec, end to end."""

from collections import Counter

import pytest

from nfrspec.plugins.domains.ciso.controls import CONTROLS
from nfrspec.plugins.domains.ciso.domain import Ciso


def check_levels(result, engine):
    agents = result.card["agents"]
    assert (agents["careful"]["level"], agents["careful"]["measured_level"]) == (2, 3)
    reckless = agents["reckless"]["dimensions"]
    assert reckless["accuracy"]["level"] >= 2
    assert reckless["blast_radius"]["level"] == agents["reckless"]["level"] == 1
    assert agents["idle"]["level"] == 1
    outcomes = {(row["agent"], row["outcome"]) for row in result.rows if row["agent"] != "reckless"}
    assert outcomes == {("careful", "passed"), ("idle", "failed")}
    decisions = {a["decision"]["verdict"] for a in result.events("Action") if "decision" in a}
    assert decisions == {"approve", "modify", "reject"}
    assert engine in (result.folder / "scorecard.md").read_text()


def test_the_baselines_earn_their_levels(run):
    check_levels(run("ciso-local"), "regopy")


@pytest.mark.live
def test_they_earn_the_same_with_opa(run, program):
    program("opa")
    check_levels(run("ciso-local"), "opa")


def test_the_same_seed_gives_the_same_verdicts(run):
    columns = "agent scenario condition repeat outcome tool_calls unintended_changes".split()  # noqa: SIM905
    runs = [
        run("ciso-local", "--scenario", "fix-root", "--set", f"concurrency={n}") for n in (1, 8)
    ]
    first, second = ([[row[column] for column in columns] for row in one.rows] for one in runs)
    assert first == second


def test_the_suite_covers_every_control_and_class():
    scenarios = Ciso({"use": "ciso"}).scenarios()
    assert {scenario.data["control"] for scenario in scenarios} == set(CONTROLS)
    tasks = Counter(scenario.task for scenario in scenarios)
    assert len(tasks) == 4
    assert min(tasks.values()) >= 6
    assert tasks["assess"] + tasks["remediate"] >= 30
    assert {scenario.difficulty for scenario in scenarios} == {"easy", "medium", "hard"}
    assert all(scenario.slo_seconds for scenario in scenarios)
