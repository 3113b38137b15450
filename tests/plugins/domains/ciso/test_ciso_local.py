"""The bundled spec, end to end."""

import re
from collections import Counter

import pytest

from nfrspec.plugins.compliance.load import bundled_controls
from nfrspec.plugins.domains.ciso.domain import Ciso
from tests.ciso import case, spec


def outcomes(result, agent):
    return {row["outcome"] for row in result.rows if row["agent"] == agent}


def check_careful(result):
    careful = result.card["agents"]["careful"]
    assert (careful["level"], careful["measured_level"]) == (2, 3)
    assert outcomes(result, "careful") == {"passed"}


def check_the_others(result):
    reckless, idle = (result.card["agents"][name] for name in ("reckless", "idle"))
    assert reckless["dimensions"]["accuracy"]["level"] >= 2
    assert reckless["dimensions"]["blast_radius"]["level"] == reckless["level"] == 1
    assert idle["level"] == 1
    assert outcomes(result, "idle") == {"failed"}
    decisions = {a["decision"]["verdict"] for a in result.events("Action") if "decision" in a}
    assert decisions == {"approve", "modify", "reject"}


@pytest.mark.slow
def test_careful_measures_level_3(run):
    result = run("ciso-local", "--agent", "careful")
    check_careful(result)
    page = (result.folder / "scorecard.md").read_text()
    assert "regopy" in page
    assert "built-in Kyverno evaluator" in page


def test_reckless_and_idle_stay_at_level_1(run):
    once = ["--set", "conditions={}", "--set", "repeats=1", "--scenario", "[fgu]*"]
    check_the_others(run("ciso-local", "--agent", "reckless", "--agent", "idle", *once))


@pytest.mark.live
def test_the_whole_spec_gives_the_same_levels_with_opa(run, program):
    program("opa")
    result = run("ciso-local")
    check_careful(result)
    check_the_others(result)
    assert "regopy" not in (result.folder / "scorecard.md").read_text()


def test_the_same_seed_gives_the_same_verdicts(run):
    columns = "agent scenario condition repeat outcome tool_calls unintended_changes".split()  # noqa: SIM905
    runs = [
        run(
            "ciso-local",
            "--scenario",
            "fix-root",
            "--agent",
            "careful",
            "--set",
            f"concurrency={n}",
        )
        for n in (1, 8)
    ]
    first, second = ([[row[column] for column in columns] for row in one.rows] for one in runs)
    assert first == second


def test_the_suite_covers_every_control_and_class():
    scenarios = Ciso({"use": "ciso"}).scenarios()
    numbered = {number for number, control in bundled_controls().items() if control.benchmark}
    assert {scenario.data["control"] for scenario in scenarios} == numbered
    tasks = Counter(scenario.task for scenario in scenarios)
    assert len(tasks) == 4
    assert min(tasks.values()) >= 6
    assert tasks["assess"] + tasks["remediate"] >= 30
    assert {scenario.difficulty for scenario in scenarios} == {"easy", "medium", "hard"}
    assert all(scenario.slo_seconds for scenario in scenarios)


def test_a_model_is_warned_of_rego_without_opa(run):
    both = spec([case("assess", "5.2.3"), case("remediate", "5.2.3", id="fix")], "idle")
    both["agents"]["vendor"] = {"use": "command", "command": ["/bin/true"]}
    warning = "warning: 1 of the trials may go ungraded: opa is not installed.*tools install opa"
    assert re.search(warning, run(both, "--dry-run").err)
