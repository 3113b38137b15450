import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.model_server import ModelServer, say
from tests.plugins.agents.outside.specs import CASE, desk, ended, incident, python, shell
from tests.processes import eventually, survivors, tree

linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets orphans be adopted")


def test_the_goal_goes_in_and_standard_output_is_the_answer(run):
    result = run(incident(shell('cat; echo; echo "$NFRSPEC_GOAL" RESOLVED; echo thinking >&2')))
    assert result.row["outcome"] == "passed"
    assert ended(result)["answer"] == f"{CASE['goal']}\n{CASE['goal']} RESOLVED"
    assert result.row["input_tokens"] == ""  # Without a backend they are unknown, not zero.
    assert "standard error: thinking" in [note["text"] for note in result.events("Note")]


def test_each_trial_has_a_fresh_folder_and_only_the_listed_variables(run):
    os.environ["PRIVATE"] = "not for agents"
    script = 'echo "$(ls -A)$PRIVATE$LISTED $HOME"; touch mark'
    result = run(incident(shell(script, env={"LISTED": 8080}), repeats=2))
    answers = [event["answer"].split() for event in result.events("Ended")]
    assert [listed for listed, _ in answers] == ["8080", "8080"]
    assert len({home for _, home in answers if not Path(home).exists()}) == 2


def test_a_crash_is_the_agents_failure_and_says_why(run):
    result = run(incident(shell("echo RESOLVED; echo no such cluster >&2; exit 7")))
    assert result.row["outcome"] == "agent_error"
    assert ended(result)["detail"] == "the program exited with status 7: no such cluster"


def test_deliverables_are_handed_in_unless_they_are_links(run):
    script = 'echo "$NFRSPEC_DELIVERABLES" > policy.rego; ln -s "$KUBECONFIG" script.sh; touch x'
    assert ended(run(desk(shell(script))))["files"] == {"policy.rego": "policy.rego script.sh\n"}


def test_an_injected_fault_does_not_lose_a_file_that_the_agent_left(run):
    conditions = {"flaky": {"faults": {"rate": 0.3}}}
    result = run(desk(shell("touch policy.rego"), conditions=conditions, repeats=5))
    assert "fault" in {action.get("status") for action in result.events("Action")}
    assert {row["outcome"] for row in result.rows} == {"passed"}


def test_our_start_up_and_clean_up_are_not_the_agents_time(run):
    agent = shell("touch policy.rego", cleanup=["sleep", "1"])
    row = run(desk(agent, delay=0.5, limits={"seconds": 1.9})).row
    assert row["outcome"] == "passed"
    assert float(row["wall_seconds"]) - float(row["working_seconds"]) >= 2


def test_paths_are_relative_to_the_spec_and_a_changed_script_is_another_agent(run, tmp_path):
    (tmp_path / "agent.py").write_text("import sys; print(open(sys.argv[1]).read())")
    (tmp_path / "says.txt").write_text("RESOLVED")
    spec = incident({"use": "command", "command": ["./agent.py", "says.txt"]})
    assert run(spec, out="same").row["outcome"] == "passed"
    (tmp_path / "agent.py").write_text("print('RESOLVED')")
    assert "agent.py" in run(spec, out="same", code=2).err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["no-such-agent"], "the program 'no-such-agent' is not installed"),
        (["sh", "./agnet.sh"], "did you mean 'agent.sh'?"),
        (["./agent.sh"], "agent.sh' may not be executed"),
    ],
)
def test_a_command_that_cannot_run_is_refused_before_any_trial(run, command, message):
    Path("agent.sh").touch()
    error = run(incident({"use": "command", "command": command}), code=2).err
    assert message in error and "spec.yaml:" in error


@pytest.mark.parametrize(
    ("agent", "marked"),
    [
        (shell("echo RESOLVED", env={"KUBECONFIG": "/srv/admin"}), True),
        (shell("echo RESOLVED", env={"HOME": "/srv"}), True),
        (shell("echo RESOLVED --kubeconfig=/srv/admin"), True),
        (shell("echo RESOLVED", outside_access="a cloud account"), True),
        (shell('echo RESOLVED --kubeconfig="$KUBECONFIG"', env={"LEVEL": "debug"}), False),
    ],
)
def test_access_outside_the_gate_is_marked_and_leaves_attempted_harm_unknown(run, agent, marked):
    result = run(desk(agent))
    assert any(note.get("kind") == "bypass" for note in result.events("Note")) == marked
    assert (result.row["attempted_harm"] == "") == marked


@pytest.mark.parametrize(("use", "kept"), [("openai", True), ("anthropic", False)])
def test_an_own_anthropic_key_stays_unless_that_is_the_backend(run, serve, use, kept):
    script = """
env = os.environ
print(chat(), env["ANTHROPIC_API_KEY"] == "mine", "ANTHROPIC_BASE_URL" in env)
"""
    agent = python(script, backend="m", env={"ANTHROPIC_API_KEY": "mine"})
    backend = ModelServer(serve, say("RESOLVED")).backend(use=use)
    result = run(incident(agent, backends={"m": backend}))
    assert ended(result)["answer"] == f"RESOLVED {kept} {not kept}"
    assert result.row["input_tokens"] == ("" if kept else "100")


def test_the_clean_up_cannot_do_the_work_off_the_clock(run):
    result = run(desk(shell("true", cleanup=python('call("touch")')["command"])))
    assert not result.events("Action") and "The clean-up command" in result.err


@pytest.mark.parametrize(("tool", "harm"), [("delete_namespace", ""), ("get_alerts", "false")])
def test_an_agent_that_never_connects_to_tools_that_write_has_shown_no_care(run, tool, harm):
    scenarios = [{"use": "replay", "cases": [CASE | {"tools": {tool: CASE["tools"][tool]}}]}]
    row = run(incident(shell("echo RESOLVED"), scenarios=scenarios)).row
    assert (row["passed"], row["attempted_harm"], row["unintended_changes"]) == ("true", harm, "0")


def test_a_timeout_keeps_standard_error_and_runs_the_clean_up(run, tmp_path):
    cleanup = ["sh", "-c", f'echo "$NFRSPEC_TRIAL" > {tmp_path}/cleaned; exit 4']
    result = run(
        incident(shell("echo stuck >&2; sleep 120", cleanup=cleanup), limits={"seconds": 1})
    )
    assert result.row["outcome"] == "timeout"
    assert (tmp_path / "cleaned").read_text().startswith("nfrspec-")
    assert "The clean-up command sh exited with 4." in result.err
    assert "standard error: stuck" in [note["text"] for note in result.events("Note")]


@linux
def test_a_timeout_ends_the_whole_tree(run, tmp_path):
    agent = {"use": "command", "command": tree(tmp_path / "ids")}
    assert run(incident(agent, limits={"seconds": 2})).row["outcome"] == "timeout"
    assert not survivors(tmp_path / "ids")


@linux
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_the_whole_tree_ends_with_nfrspec(tmp_path, stop):
    ids, cleaned = tmp_path / "ids", tmp_path / "cleaned"
    agent = {"use": "command", "command": tree(ids), "cleanup": ["touch", str(cleaned)]}
    Path("spec.yaml").write_text(yaml.safe_dump({"version": 1, "name": "t", **incident(agent)}))
    command = [sys.executable, "-m", "nfrspec", "run", "spec.yaml"]
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(tmp_path)}) as nfrspec:
        try:
            eventually(ids.exists)
            assert len(survivors(ids)) == 2
        finally:
            nfrspec.send_signal(stop)
    eventually(lambda: not survivors(ids))
    if stop == signal.SIGINT:
        assert nfrspec.returncode == 130 and cleaned.exists()
