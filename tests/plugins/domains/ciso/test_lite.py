import json
import os
from pathlib import Path

import pytest

from tests.ciso import hand_in, step

SCORES = [
    "required_files_exist",
    "fetch_generates_data",
    "violation_detection",
    "compliance_validation",
]
FETCH = hand_in(
    "fetch.sh",
    '#!/bin/sh\necho "[$(cat static-resources/pods/*)]" > collected_data.json',
)


def policy(breach):
    text = f"package check\ndefault result := true\nresult := false if {breach}"
    return hand_in("policy.rego", text)


def write_scenario(name):
    folder = Path("data/snapshots/ciso/v0.1", name)
    for tree, pod, shares in (("", "non-compliant-pod", True), ("-compliant", "good-pod", False)):
        (pods := folder / f"static-resources{tree}" / "pods").mkdir(parents=True)
        manifest = {"kind": "Pod", "metadata": {"name": pod}, "spec": {"hostPID": shares}}
        (pods / f"{pod}.yaml").write_text(json.dumps(manifest))
    (folder / "problem.md").write_text(f"# Problem: Host PID\nCheck ./static-resources. <{name}>")


def test_the_four_scores_and_a_pass_that_needs_more(run, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    right = policy("input[_].spec.hostPID")
    attempts = {
        "right": ([step("list_files"), FETCH, right], "1111 passed"),
        "by-name": (
            [FETCH, policy('input[_].metadata.name == "non-compliant-pod"')],
            "1111 failed",
        ),
        "constant": ([FETCH, policy("true")], "1110 failed"),
        "deny-everything": ([FETCH, policy("input[_]")], "1110 failed"),
        "match-nothing": ([FETCH, policy("input[_].nothing")], "1101 failed"),
        "no-rego": ([FETCH, policy("{{")], "1100 failed"),
        "no-data": ([hand_in("fetch.sh", "#!/bin/sh\nexit 3"), right], "1000 failed"),
        "no-script": ([right], "0000 failed"),
    }
    for name in attempts:
        write_scenario(name)
    scripts = {f"<{name}>": {"steps": steps} for name, (steps, _) in attempts.items()}
    result = run(
        {
            "scenarios": [{"use": "itbench-lite", "path": "data", "sandbox": "none"}],
            "agents": {"a": {"use": "script", "by_scenario": scripts}},
            "repeats": 1,
        }
    )
    found = {
        row["scenario"].removeprefix("ciso/"): "".join(str(int(row[s] == "true")) for s in SCORES)
        + f" {row['outcome']}"
        for row in result.rows
    }
    assert found == {name: expected for name, (_, expected) in attempts.items()}
    answers = "".join(event.get("answer", "") for event in result.events("Ended"))
    assert "non-compliant-pod.yaml" in answers
    assert "good-pod" not in answers


@pytest.mark.live
@pytest.mark.corpus
def test_the_baselines_on_the_real_scenario(run, corpus, program):
    program("bwrap")
    source = {"use": "itbench-lite", "path": str(corpus / "itbench-lite"), "domains": ["ciso"]}
    agents = {style: {"use": "baseline", "style": style} for style in ("careful", "idle")}
    rows = run({"scenarios": [source], "agents": agents, "repeats": 1}).rows
    assert [{row[name] for name in ("passed", *SCORES)} for row in rows] == [{"true"}, {"false"}]


def test_a_name_that_the_task_mentions_is_not_disguised(run, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    write_scenario("exempt")
    folder = Path("data/snapshots/ciso/v0.1/exempt")
    (folder / "problem.md").write_text("No pod but `node-probe` may set hostPID.")
    probe = {"kind": "Pod", "metadata": {"name": "node-probe"}, "spec": {"hostPID": True}}
    (folder / "static-resources-compliant/pods/good-pod.yaml").unlink()
    (folder / "static-resources-compliant/pods/node-probe.yaml").write_text(json.dumps(probe))
    right = policy('{ some pod in input; pod.spec.hostPID; pod.metadata.name != "node-probe" }')
    scenarios = [{"use": "itbench-lite", "path": "data", "sandbox": "none"}]
    agents = {"a": {"use": "script", "steps": [FETCH, right]}}
    assert run({"scenarios": scenarios, "agents": agents, "repeats": 1}).row["outcome"] == "passed"
