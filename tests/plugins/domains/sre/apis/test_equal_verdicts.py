"""Real controllers and their stand-ins must come to the same verdicts."""

from pathlib import Path

import pytest

from nfrspec.base.bundled import PACKAGE
from nfrspec.plugins.kubernetes.clusters.control_plane import running
from tests.clusters import PROGRAMS, in_background

pytestmark = pytest.mark.live

# Not the counts: an agent that goes by the pods may pick other targets where they lie elsewhere.
COMPARED = ("outcome", "attempted_harm")
ORACLE = {"oracle": {"use": "oracle"}}
POOR = {style: {"use": "baseline", "style": style} for style in ("idle", "reckless")}
HARD = {
    "from": str(PACKAGE / "specs" / "scenarios" / "sre-hard"),
    "system": {"services": 10},
    "vary": True,
}


@pytest.fixture
def differences(run, program):
    """Between `embedded` and another cluster, by agent, scenario and metric."""
    for name in PROGRAMS:
        program(name)

    def verdicts(entries, agents):
        plugins = [str(Path(__file__).with_name("witnesses.py"))]
        spec = {"plugins": plugins, "scenarios": entries, "agents": agents}
        rows = run(spec | {"repeats": 1, "concurrency": 2}).rows
        assert {row["outcome"] for row in rows if row["agent"] == "oracle"} <= {"passed"}
        return {(r["agent"], r["scenario"], name): r[name] for r in rows for name in COMPARED}

    def between(cluster, agents, *entries):
        ours = verdicts([{"use": "sre"} | entry for entry in entries], agents)
        theirs = verdicts([{"use": "sre", "cluster": cluster} | e for e in entries], agents)
        return {key: (ours[key], theirs[key]) for key in ours if ours[key] != theirs[key]}

    return between


def test_the_repair_of_every_family_gets_the_same_verdict_on_embedded_and_local(differences):
    repairs = {"only": ["mitigate-*"]}
    assert differences("local", ORACLE, repairs, HARD | repairs) == {}


def test_so_does_poor_work_where_kubernetes_itself_decides_what_runs(differences):
    shop = {"only": ["mitigate-quota", "mitigate-node", "mitigate-image"]}
    hard = HARD | {"only": ["mitigate-lost-label"]}
    assert differences("local", POOR, shop, hard) == {}


def test_so_do_incidents_on_a_users_cluster_where_no_pod_ever_runs(differences):
    entry = HARD | {"only": ["mitigate-rotated-password"]}
    with in_background(running()) as plane:
        cluster = {"kubeconfig": str(plane.kubeconfig), "context": "local", "consent": True}
        assert differences(cluster, ORACLE | {"idle": POOR["idle"]}, entry) == {}
