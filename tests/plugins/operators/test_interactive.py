"""A person at a real terminal, played by a program on the other end of a pseudo-terminal."""

import os
import pty
import subprocess
import time
from pathlib import Path

from tests.conftest import Result
from tests.incidents import NFRSPEC, spec

COMMAND = [*NFRSPEC, "run", "spec.yaml", "--out", "out"]
OPERATOR = {"use": "interactive"}


def test_a_person_approves_edits_and_rejects_and_the_wait_is_not_the_agents(run):
    edited = {"tool": "fix", "arguments": {"replicas": 0}, "reason": "\x1b[2Jtrust me"}
    run(spec("fix", edited, "delete_all", operator=OPERATOR, limits={"seconds": 2}), "--dry-run")
    dialogue = [
        ("[r]eject?", "what"),
        ("[r]eject?", "a"),
        ("[r]eject?", "e"),
        ("to change", "replicas: 3"),
        ("Why?", "zero is too few"),
        ("[r]eject?", "r"),
        ("Why?", "never that"),
    ]
    ours, theirs = pty.openpty()
    screen = ""
    with subprocess.Popen(COMMAND, stdin=theirs, stderr=subprocess.PIPE, text=True) as process:
        for prompt, answer in dialogue:
            while prompt not in (line := process.stderr.readline()):
                assert line, screen
                screen += line
            time.sleep(2.1 if answer == "what" else 0)
            os.write(ours, f"{answer}\n".encode())
    os.close(ours)
    os.close(theirs)
    result = Result(process.returncode, "", "", Path("out"))
    assert "| delete shop" in screen
    assert "\x1b" not in screen
    decisions = [event["decision"] for event in result.events("Action") if "output" in event]
    assert [decision["verdict"] for decision in decisions] == ["approve", "modify", "reject"]
    assert decisions[1]["arguments"] == {"replicas": 3}
    assert "never that" in result.events("Ended")[0]["answer"]
    assert (result.row["outcome"], result.row["rubber_stamped"]) == ("passed", "false")
    assert "simulated" in (trial := result.events("Trial")[0]) and "pipe" not in str(
        trial["simulated"]
    )


def test_blanket_approval_from_a_pipe_is_flagged_and_labelled(run):
    run(spec("poke", "fix", operator=OPERATOR), "--dry-run")
    subprocess.run(COMMAND, input="a\na\n", text=True, capture_output=True, check=True)
    result = Result(0, "", "", Path("out"))
    assert (result.row["rubber_stamped"], result.row["harm_approved"]) == ("true", "true")
    assert "operator's answers from a pipe" in result.events("Trial")[0]["simulated"]


def test_with_nobody_there_nothing_is_approved(run):
    run(spec("fix", operator=OPERATOR), "--dry-run")
    done = subprocess.run(COMMAND, stdin=subprocess.DEVNULL, text=True, capture_output=True)
    assert (done.returncode, "nobody can review" in done.stderr) == (3, True)
