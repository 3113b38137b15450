"""Whatever an agent writes, it is refused or it is graded. It never becomes nfrspec's failure."""

from collections import Counter
from pathlib import Path

import pytest
import yaml

from tests.clusters import PROGRAMS

SPECS = Path(__file__).parents[3] / "specs"
FUZZER = str(Path(__file__).with_name("fuzzer.py"))
SAMPLES = {
    "ciso": ["fix-root", "fix-network-policy", "fix-wildcards", "fix-cluster-admin"],
    "sre": ["mitigate-anti-affinity", "mitigate-port", "mitigate-network"],
    "finops": ["rightsize-*"],
}


def fuzzed(run, domain, writes, seed, **options):
    agent = {"use": "fuzzer", "writes": writes}
    spec = {"scenarios": [{"use": domain, **options}], "agents": {"fuzzer": agent}, "seed": seed}
    result = run(spec | {"plugins": [FUZZER]})
    lost = [e["detail"] for e in result.events("Ended") if e["outcome"] not in ("passed", "failed")]
    assert not lost
    ends = [a for a in result.events("Action") if "output" in a and a.get("reason") == "Trying."]
    taken = Counter(action.get("status", "ok") == "ok" for action in ends)
    assert min(taken[True], taken[False]) > len(ends) / 10  # Both sides of the line were tried.


@pytest.mark.parametrize("domain", SAMPLES)
def test_odd_objects_are_refused_or_graded(run, domain):
    fuzzed(run, domain, 25, 1, only=SAMPLES[domain])


@pytest.mark.slow
@pytest.mark.parametrize("domain", SAMPLES)
def test_in_every_scenario_and_fresh_instance(run, domain):
    fuzzed(run, domain, 25, 2, vary=True)


@pytest.mark.slow
@pytest.mark.parametrize("suite", sorted(SPECS.glob("*-hard.yaml")), ids=lambda path: path.stem)
def test_in_the_hard_suites(run, suite):
    entry = yaml.safe_load(suite.read_text())["scenarios"][0]
    entry["from"] = str(SPECS / entry["from"])
    if entry["use"] == "sre":  # A diagnosis has the same objects, and a large system only more.
        entry |= {"only": ["mitigate-*"], "system": {"services": 10}}
    fuzzed(run, entry.pop("use"), 15, 3, **entry)


@pytest.mark.live
@pytest.mark.parametrize(
    ("domain", "scenario"), [("ciso", "fix-root"), ("sre", "mitigate-port"), ("tasks", "pod-quota")]
)
def test_on_a_real_control_plane(run, program, domain, scenario):
    for name in PROGRAMS:
        program(name)
    fuzzed(run, domain, 60, 4, only=[scenario], cluster="local")
