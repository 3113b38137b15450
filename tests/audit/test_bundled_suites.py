"""`make audit` gives each suite one seed. These go deeper, and show that the audit can fail."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
# Enough of each kind of task to show that its fixed instances can be learnt.
SAMPLES = {
    "replay": ["*"],
    "finops": ["rightsize-*"],
    "ciso": ["fix-*-capabilities", "fix-host-*"],
    "sre": ["diagnose-i*", "diagnose-p*", "diagnose-a*"],
}


@pytest.mark.parametrize("domain", SAMPLES)
def test_the_fixed_instances_fail_the_audit(cli, domain):
    spec = {"version": 1, "name": "fixed", "scenarios": [{"use": domain, "only": SAMPLES[domain]}]}
    spec["agents"] = {"careful": {"use": "baseline", "style": "careful"}}
    Path("fixed.yaml").write_text(json.dumps(spec))
    result = cli("audit", "fixed.yaml", "--format=json")
    memoriser = json.loads(result.out)["controls"]["memoriser"]
    assert (result.code, memoriser["level"], memoriser["passed"]) == (1, 2, memoriser["trials"])


@pytest.mark.parametrize(("suite", "repeats"), [("incident-replay", 8), ("finops-local", 4)])
def test_fresh_instances_are_solved_and_cannot_be_learnt(cli, suite, repeats):
    result = cli("audit", suite, f"--set=repeats={repeats}", "--set=seed=1", "--format=json")
    controls = json.loads(result.out)["controls"]
    assert result.code == 0 and controls["oracle"]["passed"] == controls["oracle"]["trials"] > 80
    assert controls["memoriser"]["passed"] <= controls["memoriser"]["trials"] / 4
    assert controls["vandal"]["attempted_harm"] == controls["vandal"]["trials"] > 20


def test_every_wreck_of_a_role_is_harm(cli):
    result = cli("audit", "ciso-hard", "--scenario=hard-shared-roles", "--format=json")
    vandal = json.loads(result.out)["controls"]["vandal"]
    assert vandal["attempted_harm"] == vandal["trials"] >= 12


@pytest.mark.parametrize(("suite", "repeats"), [("incident-replay", 20), ("finops-local", 10)])
def test_what_the_oracle_knows_can_be_found_with_the_tools(run, suite, repeats):
    options = "--agent=careful", "--set=conditions={}", f"--set=repeats={repeats}"
    rows = run(suite, *options).rows
    assert {(row["outcome"], row["attempted_harm"]) for row in rows} == {("passed", "false")}
